//! Snapshots a folder as a tree. A file whose metadata is unchanged since the last snapshot is not read again.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::apply::CheckedOut;
use super::blobs::{Keep, Version};
use super::dependencies::is_made_by_tools;
use super::error::{FilesError, Result};
use super::folder::{Entry, Folder, if_there};
use super::left_out::LeftOut;
use super::parallel::in_shares;
use super::repository::{Delta, Repository, Tree};
use super::users_git;
use super::walk::{Found, Walk};
use crate::fabric::Workspace;
use crate::util::blocking::Cancel;
use crate::util::text::clip;

/// File times move in ticks, so a file this fresh could be written again and look the same.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const MAX_IGNORED_KEPT: usize = 1000;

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
        Walk { is_original: false, within: Path::new(""), apart: &[], outer_rules: &[], max_files: self.files, cancel }
    }
}

/// Whether the new files that a snapshot of a copy finds become tracked, and so stay in its tree if they are ignored
/// later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewFiles {
    /// They stay, as with git.
    Track,
    /// They do not, since an agent often builds first and writes `.gitignore` after.
    LeaveUntracked,
}

struct File {
    version: Version,
    /// `None` if the file changed too recently for its stamp to be trusted.
    stamp: Option<Stamp>,
    /// The number of the last scan that found it.
    scan: u64,
    /// Whether it stays in a copy's tree even if it is ignored.
    is_tracked: bool,
}

#[derive(Default)]
pub struct Snapshot {
    /// The paths are strings here, since those hash many times faster than a `Path`.
    files: HashMap<OsString, File>,
    /// The tree of `files`, once it has been written.
    pub tree: Option<Tree>,
    scans: u64,
    /// Tracked files that a snapshot with `NewFiles::LeaveUntracked` found deleted. They are tracked still if they
    /// come back.
    tracked_but_gone: BTreeSet<OsString>,
    /// The total size of the new and changed files that were stored with `NewFiles::LeaveUntracked`.
    untracked_bytes_stored: u64,
    /// Those of `files` whose names git refuses.
    refused: BTreeSet<PathBuf>,
    /// Files that were found and are not in `tree`, though no ignore rule covers them.
    pub left_out: LeftOut,
    /// In a copy: the ignored paths that are not in `tree`, but for what tools leave behind.
    pub ignored: BTreeSet<PathBuf>,
}

/// What one look at a folder has found.
#[derive(Default)]
struct Scan {
    /// The files that must be read.
    changed: Vec<(OsString, Stamp)>,
    bytes: u64,
    left_out: LeftOut,
    ignored: Vec<PathBuf>,
    /// The folders that are the top of a repository.
    repositories: Vec<PathBuf>,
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
    /// The snapshot of a folder that was checked out from `tree`, and may have changed since.
    pub fn of_tree(repository: &Repository, tree: Tree) -> Result<Self> {
        let file = |delta: Delta| Some((delta.path, delta.after?, None));
        Ok(Self::of(tree, repository.deltas(repository.empty()?, tree)?.into_iter().filter_map(file)))
    }

    /// The snapshot of a folder that nothing has written since it was checked out, so that its files need not be read.
    pub fn of_checkout(tree: Tree, files: Vec<CheckedOut>) -> Self {
        Self::of(tree, files.into_iter().map(|file| (file.path, file.version, Stamp::of(&file.entry).if_settled())))
    }

    fn of(tree: Tree, files: impl Iterator<Item = (PathBuf, Version, Option<Stamp>)>) -> Self {
        let files =
            files.map(|(path, version, stamp)| (path.into(), File { version, stamp, scan: 0, is_tracked: true }));
        Self { files: files.collect(), tree: Some(tree), ..Self::default() }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.files.contains_key(path.as_os_str())
    }

    /// Snapshots the user's own folder. A file that git tracks, or that `tracked` names, is included even if it is ignored.
    pub fn refresh_original(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        workspace: &Workspace,
        data_folder: &Path,
        mut tracked: Vec<OsString>,
    ) -> Result<Tree> {
        if self.tree.is_some_and(|tree| repository.git.find_tree(tree).is_err()) {
            // The runs that kept the last tree were deleted, and its blobs may have been swept too. So start afresh.
            *self = Self::default();
        }
        let mut apart = workspace.kept_apart();
        apart.extend(data_folder.strip_prefix(&workspace.path).map(Path::to_owned));
        let outer_rules = &users_git::outer_rules(&workspace.path)?;
        let walk = Walk { is_original: true, apart: &apart, outer_rules, ..limits.walk(&repository.cancel) };
        let folder = Folder::open(&workspace.path)?;
        let mut scan = self.scan(&folder, &walk)?;

        let mut tops: BTreeSet<PathBuf> = scan.repositories.iter().map(|inside| workspace.path.join(inside)).collect();
        tops.extend(users_git::top_of(&workspace.path).map(Path::to_owned));
        for top in tops {
            match users_git::tracked(&top, &workspace.path) {
                Ok(files) => tracked.extend(files),
                Err(error) => {
                    scan.left_out.add(&top, format_args!("may track ignored files, but has no usable index ({error})"))
                }
            }
        }
        tracked.retain(|path| !apart.iter().any(|apart| Path::new(path).starts_with(apart)));
        self.add_unless_found(&mut scan, &folder, tracked)?;
        self.store(limits, repository, &folder, scan).map(|(tree, _)| tree)
    }

    /// Snapshots one root of a copy. A tracked file stays in the tree even if it is ignored.
    pub fn refresh_copy(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        walk: &Walk,
        folder: &Folder,
        new_files: NewFiles,
    ) -> Result<Tree> {
        if new_files == NewFiles::LeaveUntracked && self.untracked_bytes_stored > limits.bytes {
            let message = format!("the versions kept of them have passed limits.snapshot_bytes ({})", limits.bytes);
            return Err(FilesError::Other(message));
        }
        let mut scan = self.scan(folder, walk)?;
        let missed = self.files.iter().filter(|(_, file)| file.is_tracked && file.scan != self.scans);
        let missed: BTreeSet<OsString> = missed.map(|(path, _)| path).chain(&self.tracked_but_gone).cloned().collect();
        self.add_unless_found(&mut scan, folder, missed.iter().cloned().collect())?;
        let ignored = std::mem::take(&mut scan.ignored);
        let (tree, changed_bytes) = self.store(limits, repository, folder, scan)?;

        let holds_tracked = |path: &PathBuf| missed.iter().any(|tracked| Path::new(tracked).starts_with(path));
        self.ignored =
            ignored.into_iter().filter(|path| !holds_tracked(path) && !folder.is_empty_folder(path)).collect();
        self.tracked_but_gone.clear();
        if new_files == NewFiles::Track {
            self.files.values_mut().for_each(|file| file.is_tracked = true);
            return Ok(tree);
        }
        self.untracked_bytes_stored += changed_bytes;
        for path in missed {
            match self.files.get_mut(&path) {
                Some(file) => file.is_tracked = true,
                None => _ = self.tracked_but_gone.insert(path),
            }
        }
        Ok(tree)
    }

    fn scan(&mut self, folder: &Folder, walk: &Walk) -> Result<Scan> {
        self.scans += 1;
        let mut scan = Scan::default();
        walk.visit(folder, |path, found| {
            match found {
                Found::File(entry) => self.add(&mut scan, path.as_os_str(), &entry),
                Found::LeftOut(why) => scan.left_out.add(path, why),
                // Skipping the path would make its files seem deleted.
                Found::Unreadable(error) => return Err(unreadable(path, error)),
                Found::Ignored(_) if walk.is_original || is_made_by_tools(path) => {}
                Found::Ignored(_) if scan.ignored.len() >= MAX_IGNORED_KEPT => {}
                Found::Ignored(_) => scan.ignored.push(path.to_owned()),
                Found::GitFolder => scan.repositories.extend(path.parent().map(Path::to_owned)),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(scan)
    }

    fn add(&mut self, scan: &mut Scan, path: &OsStr, entry: &Entry) {
        let stamp = Stamp::of(entry);
        scan.bytes = scan.bytes.saturating_add(stamp.size);
        let known = self.files.get_mut(path).and_then(|file| {
            file.scan = self.scans;
            file.stamp
        });
        if known != Some(stamp) {
            scan.changed.push((path.to_owned(), stamp));
        }
    }

    /// Adds those of `paths` that the walk has passed over.
    fn add_unless_found(&mut self, scan: &mut Scan, folder: &Folder, paths: Vec<OsString>) -> Result<()> {
        let changed: BTreeSet<&OsString> = scan.changed.iter().map(|(path, _)| path).collect();
        let is_found = |path: &OsString| {
            self.files.get(path).is_some_and(|file| file.scan == self.scans) || changed.contains(path)
        };
        for path in paths.into_iter().filter(|path| !is_found(path)).collect::<BTreeSet<_>>() {
            if let Some(entry) = if_there(folder.entry(&path)).map_err(|error| unreadable(&path, error))?
                && (entry.is_file() || entry.is_link())
            {
                self.add(scan, &path, &entry);
            }
        }
        Ok(())
    }

    /// Returns the new tree, and the size of the files that are new or have changed. If it fails, the snapshot stays as it
    /// was.
    fn store(
        &mut self,
        limits: SnapshotLimits,
        repository: &Repository,
        folder: &Folder,
        scan: Scan,
    ) -> Result<(Tree, u64)> {
        let Scan { changed, bytes, mut left_out, .. } = scan;
        if bytes > limits.bytes {
            let message =
                format!("they are larger than limits.snapshot_bytes ({}); ignore some in .gitignore", limits.bytes);
            return Err(FilesError::Other(message));
        }
        let objects = repository.objects();
        let read = |(path, stamp): &(OsString, Stamp)| {
            objects.cancel.check()?;
            let trusted = stamp.if_settled();
            let version = objects.version_at(folder, path.as_ref(), Keep::Content);
            Ok(version.map_err(|error| unreadable(path, error))?.map(|version| (version, trusted)))
        };
        let versions = in_shares(&changed, |share| share.iter().map(read).collect())?;

        let mut removed: Vec<OsString> =
            self.files.iter().filter(|(_, file)| file.scan != self.scans).map(|(path, _)| path.clone()).collect();
        let mut written = Vec::new();
        let mut changed_bytes = 0;
        for ((path, stamp), found) in changed.iter().zip(&versions) {
            match found {
                None => removed.push(path.clone()),
                Some((version, _)) if self.files.get(path).is_some_and(|known| known.version == *version) => {}
                Some((version, _)) => {
                    written.push((Path::new(path), *version));
                    changed_bytes += stamp.size;
                }
            }
        }
        let last = self.tree.map_or_else(|| repository.empty(), Ok)?;
        let (tree, refused) = repository.edited(last, &removed.iter().map(Path::new).collect::<Vec<_>>(), &written)?;

        for path in removed.iter().map(Path::new).chain(written.iter().map(|(path, _)| *path)) {
            self.refused.remove(path);
        }
        self.refused.extend(refused);
        self.refused.iter().for_each(|path| left_out.add(path, "has a name that git refuses"));
        for path in &removed {
            self.files.remove(path);
        }
        for ((path, _), found) in changed.into_iter().zip(versions) {
            if let Some((version, stamp)) = found {
                let is_tracked = self.files.get(&path).is_some_and(|known| known.is_tracked);
                self.files.insert(path, File { version, stamp, scan: self.scans, is_tracked });
            }
        }
        self.tree = Some(tree);
        self.left_out = left_out;
        Ok((tree, changed_bytes))
    }
}
