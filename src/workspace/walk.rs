//! Walks a folder in name order, skipping `.git` and whatever its ignore files ignore. Snapshots and file tools share
//! it.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::error::{FilesError, Result};
use super::folder::{Entry, Folder, if_there};
use crate::util::blocking::Cancel;

/// Depth is limited since each level holds a descriptor, and git recurses once for each.
pub const MAX_DEPTH: usize = 200;
/// The longest path that Linux takes. No pattern needs to be longer either.
pub const MAX_PATH_BYTES: usize = 4096;
/// The limit on the total size of the ignore files that apply to one folder.
const MAX_IGNORE_BYTES: usize = 1 << 20;

/// What a walk finds at a path.
pub enum Found {
    /// A regular file or a link.
    File(Entry),
    /// Something that git cannot hold, and why.
    LeftOut(&'static str),
    Unreadable(io::Error),
}

pub struct Walk<'a> {
    /// Whether it is the user's own folder, where `.git/info/exclude` counts and an ignore file may be a link.
    pub is_original: bool,
    /// Only this path and what lies below it are visited, even if it is ignored.
    pub within: &'a Path,
    /// Paths that are passed over.
    pub apart: &'a [PathBuf],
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

struct Rules {
    folder: PathBuf,
    patterns: Gitignore,
    bytes: usize,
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
            self.excludes.extend(self.rules(folder, path, &shared_git_folder(folder)?.join("info/exclude"))?);
        }
        let is_deepest = path.components().count() >= MAX_DEPTH;
        for (name, entry) in self.list(folder, path)? {
            self.walk.cancel.check()?;
            let path = path.join(&name);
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

    /// The entries to visit, sorted.
    fn list(&mut self, folder: &Folder, path: &Path) -> Result<Vec<(OsString, io::Result<Entry>)>> {
        let Walk { within, apart, max_files, cancel, .. } = self.walk;
        let mut listed = Vec::new();
        for name in folder.names()? {
            cancel.check()?;
            let name = name?;
            let path = path.join(&name);
            let leads_to_start = within.starts_with(&path);
            if name.eq_ignore_ascii_case(".git")
                || apart.contains(&path)
                || !(leads_to_start || path.starts_with(within))
            {
                continue;
            }
            let entry = folder.entry(&name);
            let is_folder = entry.as_ref().is_ok_and(Entry::is_folder);
            let is_gone = entry.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if is_gone || (!leads_to_start && self.is_ignored(&path, is_folder)) {
                continue;
            }
            let count = if is_folder { &mut self.folders } else { &mut self.files };
            *count += 1;
            // Folders have a higher limit, so that a small limit on files is not hit by the folders that hold them.
            if *count > if is_folder { max_files.saturating_mul(2).max(10_000) } else { *max_files } {
                let why = format!("there are more than limits.snapshot_files ({max_files}); ignore some in .gitignore");
                return Err(FilesError::Other(why));
            }
            listed.push((name, entry));
        }
        listed.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Ok(listed)
    }

    /// As in git, the nearest ignore file with a pattern that matches the path decides.
    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let nearest_first = self.ignores.iter().rev().chain(self.excludes.iter().rev());
        let mut verdicts = nearest_first
            .map(|rules| rules.patterns.matched(path.strip_prefix(&rules.folder).unwrap_or(path), is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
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
        let room = MAX_IGNORE_BYTES - self.ignores.iter().chain(&self.excludes).map(|rules| rules.bytes).sum::<usize>();
        let mut content = Vec::new();
        if file.take(room as u64 + 1).read_to_end(&mut content)? > room {
            return Err(unusable("the ignore files for one folder may hold 1 MiB in all"));
        }
        let mut patterns = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').lines() {
            if line.len() > MAX_PATH_BYTES && !line.starts_with('#') {
                return Err(unusable("one of its patterns is longer than any path"));
            }
            // Git too passes over a line that is no pattern.
            let _ = patterns.add_line(None, &with_plain_braces(line));
        }
        let patterns = patterns.build().map_err(|_| unusable("its patterns are too complex"))?;
        Ok(Some(Rules { folder: path.to_owned(), patterns, bytes: content.len() }))
    }
}

/// Finds the git folder that holds `info/exclude`, relative to one of the user's own folders. In a linked worktree or a
/// submodule, `.git` is a file that points to it.
fn shared_git_folder(folder: &Folder) -> io::Result<PathBuf> {
    let line_of = |file: &Path| match if_there(folder.open_file_through_links(file)) {
        Ok(Some(file)) => io::read_to_string(file.take(MAX_PATH_BYTES as u64)),
        Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error),
        _ => Ok(String::new()),
    };
    match line_of(".git".as_ref())?.trim_end().strip_prefix("gitdir: ").map(Path::new) {
        Some(own) => Ok(own.join(line_of(&own.join("commondir"))?.trim_end())),
        None => Ok(".git".into()),
    }
}

/// Escapes braces. Git takes them literally, but the `ignore` crate would read `{a,b}` as alternatives.
fn with_plain_braces(pattern: &str) -> String {
    let mut plain = String::new();
    let mut is_escaped = false;
    for letter in pattern.chars() {
        if matches!(letter, '{' | '}') && !is_escaped {
            plain.push('\\');
        }
        plain.push(letter);
        is_escaped = letter == '\\' && !is_escaped;
    }
    plain
}
