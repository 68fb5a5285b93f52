//! The marker files beside a copy, from which a restarted server learns how far the copy had got.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::error::Result;
use super::folder::{Folder, if_there};
use super::repository::Tree;
use super::scratch::remove_all;

/// The suffixes of two marker files that sit beside a copy. `ORIGIN` says that the copy is complete, and holds the hash
/// of the tree that it was made from. `SET_UP` says that the set-up commands have run.
///
/// A copy that release 0.1.0 made has the markers inside it, under exactly these names, which no root can have.
pub const ORIGIN: &str = ".origin";
pub const SET_UP: &str = ".set-up";

/// The path of `copy`, with `ending` added to its name.
pub fn beside(copy: &Path, ending: &str) -> PathBuf {
    let mut path = copy.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

/// The tree that the copy was made from, or `None` if the copy is missing or incomplete.
pub fn origin_of(copy: &Path) -> Result<Option<Tree>> {
    if let Some(origin) = if_there(std::fs::read_to_string(beside(copy, ORIGIN)))? {
        return Ok(origin.parse().ok());
    }
    // Release 0.1.0 kept the markers inside the copy. If they are there, write them beside it too.
    let Some(folder) = if_there(Folder::open(copy))? else { return Ok(None) };
    let Some(file) = if_there(folder.open_file(ORIGIN))? else { return Ok(None) };
    let origin = std::io::read_to_string(file.take(100))?;
    if if_there(folder.entry(SET_UP))?.is_some() {
        std::fs::write(beside(copy, SET_UP), "")?;
    }
    std::fs::write(beside(copy, ORIGIN), &origin)?;
    Ok(origin.parse().ok())
}

/// Records that `copy` is a whole checkout of `origin`.
pub fn mark_as_complete(copy: &Path, origin: Tree) -> Result<()> {
    // Write the marker by a rename, so that a crash cannot leave it empty.
    let partial = beside(copy, ".partial");
    std::fs::write(&partial, origin.to_string())?;
    Ok(std::fs::rename(partial, beside(copy, ORIGIN))?)
}

pub fn remove_copy(copy: &Path) {
    // Remove the markers first, so that half a copy never passes for a complete one.
    for path in [beside(copy, ORIGIN), beside(copy, SET_UP), copy.to_owned()] {
        remove_all(&path);
    }
}
