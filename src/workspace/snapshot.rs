//! Snapshots a folder as a tree. A file whose metadata is unchanged since the last snapshot is not read again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::blobs::Keep;
use super::error::{FilesError, Result};
use super::folder::{Entry, Folder, if_there};
use super::repository::{Repository, Tree, Version};
use super::walk::{Found, Walk};
use crate::fabric::Workspace;
use crate::util::blocking::Cancel;
use crate::util::text::clip;

/// File times move in ticks, so a file this fresh could be written again and look the same.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const MAX_LEFT_OUT_NAMED: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    /// The inode's change time. Unlike the modification time, no program can set it.
    changed: Duration,
}

/// How much one snapshot may hold.
#[derive(Clone, Copy)]
pub struct SnapshotLimits {
    pub bytes: u64,
    pub files: usize,
}

impl SnapshotLimits {
    /// A walk of the whole of a copy.
    pub fn walk(self, cancel: &Cancel) -> Walk<'_> {
        Walk { is_original: false, within: Path::new(""), apart: &[], max_files: self.files, cancel }
    }
}

/// Whether the new files that a snapshot of a copy finds become tracked, and so stay in its tree if they are ignored
/// later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// They stay, as with git.
    Tracking,
    /// They do not, since an agent often builds first and writes `.gitignore` after.
    Passing,
}

/// Each file's version and stamp. A file has no stamp if it changed too recently for the stamp to be trusted.
/// The paths are strings here, since those compare many times faster than a `Path`.
type Files = BTreeMap<OsString, (Version, Option<Stamp>)>;

#[derive(Default)]
pub struct Snapshot {
    files: Files,
    /// The tree of `files`, once it has been written.
    pub tree: Option<Tree>,
    /// The files that the last `Look::Tracking` found. `None` if that is just `files`, as no `Look::Passing` has come
    /// since.
    tracked: Option<Vec<OsString>>,
    /// The total size of the new and changed files that were stored with `Look::Passing`.
    stored_in_passing: u64,
    /// Those of `files` whose names git refuses.
    refused: BTreeSet<PathBuf>,
    /// Files that were found and are not in `tree`, though no ignore rule covers them.
    pub left_out: LeftOut,
}

/// The first few paths that were passed over, each with the reason, and how many there were.
#[derive(Clone, Default)]
pub struct LeftOut {
    named: Vec<String>,
    count: usize,
}

impl LeftOut {
    pub fn add(&mut self, path: &Path, why: impl std::fmt::Display) {
        self.count += 1;
        if self.named.len() < MAX_LEFT_OUT_NAMED {
            self.named.push(format!("`{}` {why}", clip(&path.to_string_lossy(), 100)));
        }
    }

    /// The paths and reasons as one line of text, or `None` if nothing was left out.
    pub fn list(&self) -> Option<String> {
        let more = self.count - self.named.len();
        let rest = if more > 0 { format!("; and {more} more") } else { String::new() };
        (self.count > 0).then(|| self.named.join("; ") + &rest)
    }
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between platforms")]
    fn of(entry: &Entry) -> Self {
        let changed = Duration::new(entry.0.st_ctime as u64, entry.0.st_ctime_nsec as u32);
        Self { inode: entry.0.st_ino as u64, size: entry.size(), changed }
    }

    fn if_settled(self) -> Option<Self> {
        (SystemTime::UNIX_EPOCH + self.changed + CLOCK_TICK < SystemTime::now()).then_some(self)
    }
}

fn unreadable(path: impl AsRef<OsStr>, error: impl std::fmt::Display) -> FilesError {
    FilesError::Other(format!("cannot read {}: {error}", clip(&path.as_ref().to_string_lossy(), 200)))
}

impl Snapshot {
    /// The snapshot of a folder that was checked out from `tree`. Pass that folder as `unchanged` if nothing can have
    /// written there since, so that its files need not be read again.
    pub fn of_tree(repository: &Repository, tree: Tree, unchanged: Option<&Folder>) -> Result<Self> {
        let file = |delta: super::repository::Delta| {
            let stamp = unchanged.and_then(|folder| Stamp::of(&folder.entry(&delta.path).ok()?).if_settled());
            Some((delta.path.into(), (delta.after?, stamp)))
        };
        let files = repository.deltas(repository.empty()?, tree)?.into_iter().filter_map(file).collect();
        Ok(Self { files, tree: Some(tree), ..Self::default() })
    }

    /// Snapshots the user's own folder. A file that git tracks is included even if it is ignored.
    pub fn refresh_original(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        workspace: &Workspace,
        data_folder: &Path,
    ) -> Result<Tree> {
        if self.tree.is_some_and(|tree| repository.git.find_tree(tree).is_err()) {
            // The runs that kept the last tree were deleted, and its blobs may have been swept too. So start afresh.
            *self = Self::default();
        }
        let mut apart = workspace.kept_apart();
        apart.extend(data_folder.strip_prefix(&workspace.path).map(Path::to_owned));
        let walk = Walk { is_original: true, apart: &apart, ..limits.walk(&repository.cancel) };
        self.refresh(limits, repository, &Folder::open(&workspace.path)?, &walk, &tracked_in(workspace))
            .map(|(tree, _)| tree)
    }

    /// Snapshots one root of a copy. A tracked file stays in the tree even if it is ignored.
    pub fn refresh_copy(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        workspace: &Workspace,
        folder: &Folder,
        look: Look,
    ) -> Result<Tree> {
        let apart = workspace.kept_apart();
        let walk = Walk { apart: &apart, ..limits.walk(&repository.cancel) };
        let tracked = self.tracked.clone().unwrap_or_else(|| self.files.keys().cloned().collect());
        let stored = self.stored_in_passing;
        if look == Look::Passing && stored > limits.bytes {
            let message = format!("the versions kept of them have passed limits.snapshot_bytes ({})", limits.bytes);
            return Err(FilesError::Other(message));
        }
        let (tree, changed_bytes) = self.refresh(limits, repository, folder, &walk, &tracked)?;
        self.stored_in_passing = if look == Look::Passing { stored + changed_bytes } else { stored };
        self.tracked = (look == Look::Passing).then_some(tracked);
        Ok(tree)
    }

    /// Returns the new tree, and the size of the files that are new or have changed.
    fn refresh(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        folder: &Folder,
        walk: &Walk,
        never_ignored: &[OsString],
    ) -> Result<(Tree, u64)> {
        let mut stamps = BTreeMap::new();
        let mut left_out = LeftOut::default();
        walk.visit(folder, |path, found| {
            match found {
                Found::File(entry) => _ = stamps.insert(path.as_os_str().to_owned(), Stamp::of(&entry)),
                Found::LeftOut(why) => left_out.add(path, why),
                // Skipping the path would make its files seem deleted.
                Found::Unreadable(error) => return Err(unreadable(path, error)),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        for path in never_ignored {
            if !stamps.contains_key(path)
                && let Some(entry) = if_there(folder.entry(path)).map_err(|error| unreadable(path, error))?
                && (entry.is_file() || entry.is_link())
            {
                stamps.insert(path.clone(), Stamp::of(&entry));
            }
        }
        if stamps.values().fold(0_u64, |sum, stamp| sum.saturating_add(stamp.size)) > limits.bytes {
            return Err(FilesError::Other(format!(
                "they are larger than limits.snapshot_bytes ({}); ignore some in .gitignore",
                limits.bytes
            )));
        }

        let mut files = BTreeMap::new();
        let mut changed_bytes = 0;
        for (path, stamp) in stamps {
            repository.cancel.check()?;
            let file = match self.files.get(&path).filter(|(_, seen)| *seen == Some(stamp)) {
                Some(known) => *known,
                None => {
                    let trusted = stamp.if_settled();
                    let version = repository.version_at(folder, path.as_ref(), Keep::Content);
                    let Some(version) = version.map_err(|error| unreadable(&path, error))? else { continue };
                    if self.files.get(&path).is_none_or(|(known, _)| *known != version) {
                        changed_bytes += stamp.size;
                    }
                    (version, trusted)
                }
            };
            files.insert(path, file);
        }
        let (tree, refused) = self.tree_of(repository, &files)?;
        for path in &refused {
            left_out.add(path, "has a name that git refuses");
        }
        *self = Self { files, tree: Some(tree), refused, left_out, ..Self::default() };
        Ok((tree, changed_bytes))
    }

    /// The tree of `files`, made from the last one, and the paths that git refuses.
    fn tree_of(&self, repository: &Repository, files: &Files) -> Result<(Tree, BTreeSet<PathBuf>)> {
        let is_in_last_tree = |path: &Path, version: Version| {
            self.files.get(path.as_os_str()).is_some_and(|(known, _)| *known == version) && !self.refused.contains(path)
        };
        let versions = files.iter().map(|(path, (version, _))| (Path::new(path), *version));
        let written: Vec<_> = versions.filter(|(path, version)| !is_in_last_tree(path, *version)).collect();
        let removed: Vec<_> = self.files.keys().filter(|path| !files.contains_key(*path)).map(Path::new).collect();
        let last = self.tree.map_or_else(|| repository.empty(), Ok)?;
        repository.edited(last, &removed, &written)
    }
}

impl Workspace {
    /// The workspace's shared folders and caches, which no snapshot includes.
    fn kept_apart(&self) -> Vec<PathBuf> {
        let inside = self.share.iter().map(|shared| shared.strip_prefix(&self.path).unwrap_or(shared).to_owned());
        inside.chain(self.caches.iter().cloned()).collect()
    }
}

fn tracked_in(workspace: &Workspace) -> Vec<OsString> {
    let Ok(index) = git2::Index::open(&workspace.path.join(".git/index")) else { return Vec::new() };
    let paths = index.iter().map(|entry| PathBuf::from(OsStr::from_bytes(&entry.path)));
    let is_apart =
        |path: &PathBuf| workspace.share.iter().chain(&workspace.caches).any(|apart| path.starts_with(apart));
    paths.filter(|path| !is_apart(path)).map(OsString::from).collect()
}
