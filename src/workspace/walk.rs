//! Walks a folder in name order, skipping `.git` and whatever its ignore files ignore. Snapshots and file tools share
//! it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::error::{FilesError, Result};
use super::folder::{Entry, Folder, MAX_PATH_BYTES, if_there};
use super::ignore_rules::{MAX_IGNORE_BYTES, Place, Rules};
use super::users_git::GitFolders;
use crate::util::blocking::Cancel;

/// Depth is limited since each level holds a descriptor, and git recurses once for each.
pub const MAX_DEPTH: usize = 200;

/// What a walk finds at a path.
pub enum Found {
    /// A regular file or a link.
    File(Entry),
    /// Something that git cannot hold, and why.
    LeftOut(&'static str),
    Unreadable(io::Error),
    /// Nothing below it is visited. `Ignored` and `GitFolder` come before the rest of their folder, in no order.
    Ignored(Entry),
    /// The `.git` of a repository.
    GitFolder,
}

pub struct Walk<'a> {
    /// Whether it is the user's own folder, where `.git/info/exclude` counts and an ignore file may be a link.
    pub is_original: bool,
    /// Only this path and what lies below it are visited, even if it is ignored.
    pub within: &'a Path,
    /// Paths that are passed over.
    pub apart: &'a [PathBuf],
    /// The rules from outside the folder, which count where none inside it decides.
    pub outer_rules: &'a [Rules],
    /// How many files the walk may find before it fails. The limit on folders is twice this, and at least 10,000.
    pub max_files: usize,
    pub cancel: &'a Cancel,
}

type Visit<'a> = dyn FnMut(&Path, Found) -> Result<ControlFlow<()>> + 'a;

struct Walker<'a> {
    walk: &'a Walk<'a>,
    top: &'a Folder,
    visit: &'a mut Visit<'a>,
    /// The rules of each folder on the way down.
    ignores: Vec<Rules>,
    excludes: Vec<Rules>,
    files: usize,
    folders: usize,
}

impl Walk<'_> {
    pub fn visit(&self, top: &Folder, mut visit: impl FnMut(&Path, Found) -> Result<ControlFlow<()>>) -> Result<()> {
        let mut walker = Walker {
            walk: self,
            top,
            visit: &mut visit,
            ignores: Vec::new(),
            excludes: Vec::new(),
            files: 0,
            folders: 0,
        };
        walker.enter(top, Path::new("")).map(drop)
    }
}

impl Walker<'_> {
    fn enter(&mut self, folder: &Folder, path: &Path) -> Result<ControlFlow<()>> {
        let ignores = self.ignores.len();
        let excludes = self.excludes.len();
        self.ignores.extend(self.rules(folder, path, ".gitignore".as_ref())?);
        if self.walk.is_original {
            self.excludes.extend(self.rules(folder, path, &GitFolders::of(folder)?.shared.join("info/exclude"))?);
        }
        let is_deepest = path.components().count() >= MAX_DEPTH;
        for (name, path, entry) in self.list(folder, path)? {
            self.walk.cancel.check()?;
            let flow = match entry {
                Err(error) => (self.visit)(&path, Found::Unreadable(error))?,
                Ok(entry) if path.as_os_str().len() > MAX_PATH_BYTES || (is_deepest && entry.is_folder()) => {
                    (self.visit)(&path, Found::LeftOut("lies too deep"))?
                }
                Ok(entry) if entry.is_folder() => match folder.folder(&name) {
                    Ok(inner) => self.enter(&inner, &path)?,
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    Err(error) => (self.visit)(&path, Found::Unreadable(error))?,
                },
                Ok(entry) if entry.is_file() || entry.is_link() => (self.visit)(&path, Found::File(entry))?,
                Ok(_) => (self.visit)(&path, Found::LeftOut("is a pipe, a socket or a device"))?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        self.ignores.truncate(ignores);
        self.excludes.truncate(excludes);
        Ok(ControlFlow::Continue(()))
    }

    /// The entries to visit, sorted, each with its name and its path.
    fn list(&mut self, folder: &Folder, path: &Path) -> Result<Vec<(OsString, PathBuf, io::Result<Entry>)>> {
        let Walk { within, apart, max_files, cancel, .. } = self.walk;
        let mut listed = Vec::new();
        for name in folder.names()? {
            cancel.check()?;
            let name = name?;
            let path = path.join(&name);
            let is_all_within = within.as_os_str().is_empty();
            let leads_to_start = !is_all_within && within.starts_with(&path);
            if apart.contains(&path) || !(is_all_within || leads_to_start || path.starts_with(within)) {
                continue;
            }
            if name.eq_ignore_ascii_case(".git") {
                let _ = (self.visit)(&path, Found::GitFolder)?;
                continue;
            }
            let entry = folder.entry_named(&name);
            let is_folder = entry.as_ref().is_ok_and(Entry::is_folder);
            if entry.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                continue;
            }
            if !leads_to_start && self.is_ignored(&path, is_folder) {
                if let Ok(entry) = entry {
                    let _ = (self.visit)(&path, Found::Ignored(entry))?;
                }
                continue;
            }
            let count = if is_folder { &mut self.folders } else { &mut self.files };
            *count += 1;
            // Folders have a higher limit, so that a small limit on files is not hit by the folders that hold them.
            let max = if is_folder { max_files.saturating_mul(2).max(10_000) } else { *max_files };
            if *count > max {
                let why = format!("there are more than limits.snapshot_files ({max_files}); ignore some in .gitignore");
                return Err(FilesError::Other(why));
            }
            listed.push((name, path, entry));
        }
        listed.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Ok(listed)
    }

    /// As in git, the nearest ignore file with a pattern that matches the path decides.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let mut nearest_first =
            self.ignores.iter().rev().chain(self.excludes.iter().rev()).chain(self.walk.outer_rules);
        nearest_first.find_map(|rules| rules.verdict(path, is_folder)).unwrap_or(false)
    }

    /// Reads the ignore file `name`; `None` unless it is a regular file. Rules that cannot be used are an error, since
    /// they may be what keeps a secret out of a snapshot.
    fn rules(&self, folder: &Folder, path: &Path, name: &Path) -> Result<Option<Rules>> {
        let opened = match folder.entry(name) {
            _ if self.walk.is_original => folder.open_file_through_links(name),
            Ok(entry) if entry.is_link() => {
                self.top.resolve(&path.join(name)).and_then(|file| self.top.open_file(file))
            }
            Ok(entry) if !entry.is_file() => return Ok(None),
            found => found.and_then(|_| folder.open_file(name)),
        };
        let unusable = |why: &str| FilesError::Other(format!("cannot use {}: {why}", path.join(name).display()));
        let file = match if_there(opened) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(None),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::CrossesDevices) => {
                return Ok(None);
            }
            Err(error) => return Err(unusable(&error.to_string())),
        };
        let used: usize = self.ignores.iter().chain(&self.excludes).map(|rules| rules.text.len()).sum();
        let rules = Rules::read(file, Place::Within(path.to_owned()), MAX_IGNORE_BYTES.saturating_sub(used));
        rules.map(Some).map_err(|why| unusable(&why))
    }
}
