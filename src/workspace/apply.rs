//! Writes the difference of two trees into a folder. A file is replaced whole, and only if it is still as expected,
//! so doing it again after a crash finishes the job.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Mode as Permissions;

use super::blobs::{self, EXECUTABLE, Keep, LINK, Version};
use super::error::Result;
use super::folder::{Entry, Folder, if_there};
use super::parallel::in_shares;
use super::repository::{Delta, Repository, Tree};
use super::root_prefix::root_prefix;
use super::walk::MAX_DEPTH;
use crate::util::blocking::Cancel;

/// The temporary name that a file is written under. It is the same on every try, so a retry after a crash also clears
/// the leftover. The hash keeps it from clashing with the names that people and agents give to files.
fn partial_name(version: Version) -> PathBuf {
    format!(".tenter-partial-{}", version.blob).into()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Writes nothing.
    DryRun,
    Write,
    /// Also syncs each file.
    Durable,
}

/// Permission bits, by a path that starts with its root's name. A tree knows only whether a file is executable.
pub type FileModes = std::collections::BTreeMap<String, u32>;

fn key_of(root: &str, path: &Path) -> String {
    format!("{root}/{}", path.display())
}

/// The modes of the first files of `root` that the step from `from` to `to` deletes, and that not everyone may read.
pub fn private_modes(repository: &Repository, from: Tree, to: Tree, root: &str, folder: &Folder) -> Result<FileModes> {
    // They must fit in an event.
    const MAX_KEPT: usize = 200;
    let deleted = repository.deltas_in(root, from, to)?.into_iter().filter(|delta| delta.after.is_none());
    let mode_of = |delta: Delta| Some((key_of(root, &delta.path), folder.entry(&delta.path).ok()?.bits()));
    Ok(deleted.filter_map(mode_of).filter(|(_, mode)| mode & 0o044 != 0o044).take(MAX_KEPT).collect())
}

/// Changes each root's folder from its part of `from` to its part of `to`. Returns the paths that [`apply`] does, as a
/// thread with these `roots` names them.
pub fn apply_to_roots(
    repository: &Repository,
    from: Tree,
    to: Tree,
    roots: &[String],
    folder_of: impl Fn(&str) -> Result<Folder>,
    mode: Mode,
    modes: &FileModes,
) -> Result<Vec<String>> {
    let mut in_the_way = Vec::new();
    for root in roots {
        let deltas = repository.deltas_in(root, from, to)?;
        let paths =
            apply(repository, &folder_of(root)?, &deltas, mode, |path| modes.get(&key_of(root, path)).copied())?;
        in_the_way.extend(paths.into_iter().map(|path| root_prefix(root, roots).join(path).display().to_string()));
    }
    Ok(in_the_way)
}

/// Applies `deltas` to `folder`. Returns the paths that were left alone because something unexpected is there, and with
/// `Mode::DryRun` also those that could not be written.
fn apply(
    repository: &Repository,
    folder: &Folder,
    deltas: &[Delta],
    mode: Mode,
    mode_of_new: impl Fn(&Path) -> Option<u32>,
) -> Result<Vec<String>> {
    let mut in_the_way = Vec::new();
    // Deletions first, since a folder may take the place of a file, or a file of a folder.
    let (deleted, written): (Vec<&Delta>, Vec<_>) = deltas.iter().partition(|delta| delta.after.is_none());
    for delta in deleted.iter().chain(&written) {
        repository.cancel.check()?;
        let path = &delta.path;
        let look = || repository.objects().version_at(folder, path, Keep::OnlyHash);
        let now = look()?;
        let is_done = match delta.after {
            _ if now == delta.after => true,
            _ if now != delta.before || (now.is_none() && is_blocked(folder, path, &deleted)) => false,
            _ if mode == Mode::DryRun => may_write_beside(folder, delta),
            Some(version) => {
                let partial = path.with_file_name(partial_name(version));
                stage(repository, folder, path, version, mode, mode_of_new(path))?;
                // Check the file again: staging waits for the disk, which is long enough for an editor to save.
                let is_untouched = look()? == now;
                match is_untouched {
                    true => folder.rename(&partial, path.file_name().unwrap_or_default())?,
                    false => folder.remove_file(&partial)?,
                }
                is_untouched
            }
            None => {
                folder.remove_file(path)?;
                let _ = path.ancestors().skip(1).try_for_each(|emptied| folder.remove_folder(emptied));
                true
            }
        };
        if !is_done {
            in_the_way.push(path.display().to_string());
        }
    }
    Ok(in_the_way)
}

/// Whether the file's folder can be written to. This is checked for every file before any is written, so that one
/// read-only folder cannot leave a change half made.
fn may_write_beside(folder: &Folder, Delta { path, after, .. }: &Delta) -> bool {
    let nearest = path.ancestors().skip(1).find(|above| folder.entry(above).is_ok_and(|above| above.is_folder()));
    let is_writable = nearest.is_some_and(|nearest| folder.folder(nearest).is_ok_and(|nearest| nearest.is_writable()));
    let partial = after.and_then(|version| folder.entry(path.with_file_name(partial_name(version))).ok());
    is_writable && !partial.is_some_and(|partial| partial.is_folder())
}

/// Whether a new file's path is taken by a folder, or a parent's path by a file or link, that the deletions do not
/// remove.
fn is_blocked(folder: &Folder, path: &Path, deleted: &[&Delta]) -> bool {
    let is_no_folder = |above: &&Path| folder.entry(above).is_ok_and(|found| !found.is_folder());
    path.ancestors().skip(1).filter(is_no_folder).chain([path]).any(|path| stays(folder, path, deleted))
}

/// Whether something is still at `path` after the deletions. A folder is removed if they empty it.
fn stays(folder: &Folder, path: &Path, deleted: &[&Delta]) -> bool {
    match folder.entry(path) {
        Ok(found) if found.is_folder() && path.components().count() <= MAX_DEPTH => {
            let Ok(names) = folder.folder(path).and_then(|inner| inner.names()) else { return true };
            let mut names = names.flatten().peekable();
            names.peek().is_none() || names.any(|name| stays(folder, &path.join(name), deleted))
        }
        Ok(_) => !deleted.iter().any(|delta| delta.path == path),
        Err(_) => false,
    }
}

/// Writes the new version beside `path`, under its partial name.
fn stage(
    repository: &Repository,
    folder: &Folder,
    path: &Path,
    version: Version,
    mode: Mode,
    if_new: Option<u32>,
) -> Result<()> {
    let partial = partial_name(version);
    let earlier = if_there(folder.entry(path))?.filter(|earlier| earlier.is_file());
    let parent = folder.make_folder(path.parent().unwrap_or(Path::new("")))?;
    let _ = parent.remove_file(&partial);
    let Some(file) = create(&repository.git, &repository.cancel, &parent, &partial, version)? else {
        return Ok(());
    };
    // A tree knows only whether a file is executable. The rest of its mode is the user's.
    if let Some(bits) = earlier.map(|earlier| earlier.bits()).or(if_new).map(|bits| bits & 0o666) {
        // Whoever may read an executable file may also run it.
        let bits = if version.mode == EXECUTABLE { bits | (bits & 0o444) >> 2 } else { bits };
        rustix::fs::fchmod(&file, Permissions::from_raw_mode(bits as _)).map_err(std::io::Error::from)?;
    }
    if mode == Mode::Durable {
        file.sync_all()?;
    }
    Ok(())
}

/// Creates the file or link `name`. Returns the open file, or `None` for a link.
fn create(
    git: &git2::Repository,
    cancel: &Cancel,
    parent: &Folder,
    name: &Path,
    version: Version,
) -> Result<Option<File>> {
    if version.mode == LINK {
        parent.make_link(name, OsStr::from_bytes(git.find_blob(version.blob)?.content()))?;
        return Ok(None);
    }
    let permissions = Permissions::from_raw_mode(if version.mode == EXECUTABLE { 0o777 } else { 0o666 });
    let mut file = parent.create_file(name, permissions)?;
    blobs::copy_out(git, version.blob, cancel, &mut file)?;
    Ok(Some(file))
}

/// A file that has just been checked out.
pub struct CheckedOut {
    pub path: PathBuf,
    pub version: Version,
    pub entry: Entry,
}

/// Fills a new, empty folder.
pub fn check_out(repository: &Repository, tree: Tree, folder: &Folder) -> Result<Vec<CheckedOut>> {
    let git_folder = repository.git.path();
    let cancel = &repository.cancel;
    in_shares(&repository.deltas(repository.empty()?, tree)?, |share| {
        // Threads cannot share a handle of libgit2's.
        let git = git2::Repository::open_bare(git_folder)?;
        let mut parent_path = Path::new("");
        let mut parent = folder.folder(parent_path)?;
        let mut written = Vec::new();
        for (path, version) in share.iter().filter_map(|delta| Some((&delta.path, delta.after?))) {
            cancel.check()?;
            if let Some(next) = path.parent().filter(|next| *next != parent_path) {
                parent = folder.make_folder(next)?;
                parent_path = next;
            }
            let name = path.file_name().unwrap_or_default();
            create(&git, cancel, &parent, name.as_ref(), version)?;
            written.push(CheckedOut { path: path.clone(), version, entry: parent.entry_named(name)? });
        }
        Ok(written)
    })
}
