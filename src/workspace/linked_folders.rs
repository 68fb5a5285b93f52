//! Shows shared folders and caches in a copy where there are no namespaces, by links.
//!
//! A dependency folder can lead back to the user's own code, through a workspace link of npm's or an editable install of
//! Python's. A check would then test that code and not the change, so both are turned towards the copy.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde_json::json;
use walkdir::WalkDir;

use super::error::Result;
use super::layout::RootToShow;
use super::scratch::remove_all;
use crate::util::blocking::Cancel;

pub fn link(root: &RootToShow, private: &Path, cancel: &Cancel) -> Result<()> {
    let is_outermost =
        |inside: &&PathBuf| !root.dependencies.iter().any(|other| other != *inside && inside.starts_with(other));
    let shared: Vec<&PathBuf> = root.dependencies.iter().filter(is_outermost).collect();
    let must_copy = leads_back(root, cancel)?;
    for inside in shared {
        let original = root.workspace.path.join(inside);
        if must_copy && original.is_dir() && !crate::process::is_python_environment(&original) {
            let aside = private.join("copied");
            remove_all(&aside);
            copy_folder(root, inside, &aside, cancel)?;
            put(root, inside, || root.folder.move_in(&aside, inside))?;
        } else {
            link_around_caches(root, inside)?;
        }
    }
    for (inside, cache) in &root.caches {
        put(root, inside, || root.folder.make_link(inside, cache.as_os_str()))?;
    }
    Ok(())
}

/// Calls `make` unless something is at `inside` already, as after a restart. An empty folder is what a mount leaves.
fn put(root: &RootToShow, inside: &Path, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let _ = root.folder.remove_folder(inside);
    match root.folder.make_folder(inside.parent().unwrap_or(Path::new(""))).and_then(|_| make()) {
        Err(error)
            if [ErrorKind::AlreadyExists, ErrorKind::DirectoryNotEmpty, ErrorKind::NotADirectory]
                .contains(&error.kind()) =>
        {
            Ok(())
        }
        made => made,
    }
}

/// A folder with a cache below it cannot be one link, so each of its entries gets its own.
fn link_around_caches(root: &RootToShow, inside: &Path) -> io::Result<()> {
    let original = root.workspace.path.join(inside);
    let caches = || root.caches.iter().map(|(cache, _)| cache);
    if !caches().any(|cache| cache.starts_with(inside)) {
        return put(root, inside, || root.folder.make_link(inside, original.as_os_str()));
    }
    if caches().all(|cache| cache != inside) {
        for entry in fs::read_dir(original).into_iter().flatten() {
            link_around_caches(root, &inside.join(entry?.file_name()))?;
        }
    }
    Ok(())
}

/// Whether a link in a shared folder leads to the user's own code.
fn leads_back(root: &RootToShow, cancel: &Cancel) -> io::Result<bool> {
    let top = &root.workspace.path;
    for entry in root.dependencies.iter().flat_map(|inside| WalkDir::new(top.join(inside)).min_depth(1)).flatten() {
        cancel.check()?;
        if entry.path_is_symlink()
            && let Ok(target) = entry.path().canonicalize()
            && let Ok(inside) = target.strip_prefix(top)
            && !root.dependencies.iter().any(|shared| inside.starts_with(shared))
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Node resolves a module from the real place of the one that asks for it, so nothing less than a whole copy is sure.
fn copy_folder(root: &RootToShow, inside: &Path, to: &Path, cancel: &Cancel) -> io::Result<()> {
    let top = &root.workspace.path;
    let original = top.join(inside);
    let is_no_cache = |entry: &walkdir::DirEntry| root.caches.iter().all(|(cache, _)| top.join(cache) != entry.path());
    for entry in WalkDir::new(&original).into_iter().filter_entry(is_no_cache) {
        cancel.check()?;
        let entry = entry?;
        let new = to.join(entry.path().strip_prefix(&original).unwrap_or(entry.path()));
        if entry.depth() == 0 || entry.file_type().is_dir() {
            fs::create_dir_all(new)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), new)?;
        } else if let Some(target) = entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten() {
            let in_copy = target.strip_prefix(top).map(|inside| root.copy_path.join(inside));
            std::os::unix::fs::symlink(in_copy.unwrap_or(target), new)?;
        }
    }
    Ok(())
}

/// Writes the module that makes Python import from the copy, and returns its folder, for `PYTHONPATH`.
pub fn redirect_python(roots: &[RootToShow], private: &Path) -> Result<PathBuf> {
    let folder = private.join("python");
    fs::create_dir_all(&folder)?;
    let of_root = |root: &RootToShow| {
        let shared: Vec<_> = root.dependencies.iter().map(|inside| inside.to_string_lossy()).collect();
        json!({"original": root.workspace.path.to_string_lossy(), "copy": root.copy_path.to_string_lossy(), "shared": shared})
    };
    fs::write(folder.join("copies.json"), roots.iter().map(of_root).collect::<serde_json::Value>().to_string())?;
    fs::write(folder.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
    Ok(folder)
}
