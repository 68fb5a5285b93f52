//! Shows shared folders and caches in a copy where there are no namespaces, by links.
//!
//! A dependency folder can lead back to the user's own code, through a workspace link of npm's or an editable install of
//! Python's. A check would then test that code and not the change, so both are turned towards the copy.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use regex::Regex;
use rustix::fs::Mode;
use serde_json::json;
use walkdir::WalkDir;

use super::error::Result;
use super::folder::Folder;
use super::layout::RootToShow;
use super::scratch::remove_all;
use crate::util::blocking::Cancel;

pub fn link(root: &RootToShow, private: &Path, cancel: &Cancel) -> Result<()> {
    let must_copy = leads_back(root, cancel)?;
    for inside in &root.dependencies {
        let original = root.workspace.path.join(inside);
        if crate::process::is_python_environment(&original) {
            link_around(root, inside, &with_paths_of_copy(root, inside)?)?;
        } else if must_copy && original.is_dir() {
            let aside = private.join("copied");
            remove_all(&aside);
            copy_folder(root, inside, &aside, cancel)?;
            put(root, inside, || root.folder.move_in(&aside, inside))?;
        } else {
            link_around(root, inside, &[])?;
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

/// Links `inside`, but for the caches below it and the files that are `rewritten`. A folder that holds one of those cannot be
/// one link, so each of its entries gets its own.
fn link_around(root: &RootToShow, inside: &Path, rewritten: &[(PathBuf, String)]) -> io::Result<()> {
    let original = root.workspace.path.join(inside);
    if let Some((_, text)) = rewritten.iter().find(|(path, _)| path == inside) {
        let permissions = Mode::from_raw_mode(0o755);
        return put(root, inside, || root.folder.create_file(inside, permissions)?.write_all(text.as_bytes()));
    }
    let caches = || root.caches.iter().map(|(cache, _)| cache);
    if !caches().chain(rewritten.iter().map(|(path, _)| path)).any(|path| path.starts_with(inside)) {
        // A link to a neighbour, such as `lib64`, must lead to the neighbour here.
        let to_neighbour =
            original.read_link().ok().filter(|target| !rewritten.is_empty() && target.components().count() == 1);
        return put(root, inside, || root.folder.make_link(inside, to_neighbour.unwrap_or(original).as_os_str()));
    }
    if caches().all(|cache| cache != inside) {
        for entry in fs::read_dir(original).into_iter().flatten() {
            link_around(root, &inside.join(entry?.file_name()), rewritten)?;
        }
    }
    Ok(())
}

/// The scripts and the editable installs of a Python environment that name the workspace, each with the copy's path instead.
fn with_paths_of_copy(root: &RootToShow, environment: &Path) -> io::Result<Vec<(PathBuf, String)>> {
    const LARGEST_SCRIPT: u64 = 1 << 20;
    let top = &root.workspace.path;
    let names_top =
        Regex::new(&format!(r#"{}([/'"\s]|$)"#, regex::escape(&top.to_string_lossy()))).map_err(io::Error::other)?;
    let copy = root.copy_path.to_string_lossy();
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let packages = entries(top.join(environment).join("lib")).map(|python| python.join("site-packages"));
    let rewritten = |path: PathBuf| {
        path.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_SCRIPT)?;
        let text = fs::read_to_string(&path).ok()?;
        let new = names_top.replace_all(&text, |found: &regex::Captures| format!("{copy}{}", &found[1]));
        Some((path.strip_prefix(top).ok()?.to_owned(), new.into_owned())).filter(|(_, new)| *new != text)
    };
    Ok(packages.chain([top.join(environment).join("bin")]).flat_map(entries).filter_map(rewritten).collect())
}

/// Turns those of a check's `links` that lead into the user's folder towards its copy.
pub fn turn_links(links: &[PathBuf], workspace: &Path, copy: &Folder, copy_path: &Path) -> io::Result<()> {
    for link in links {
        if let Some(inside) =
            copy.read_link(link).ok().as_ref().and_then(|target| Path::new(target).strip_prefix(workspace).ok())
        {
            copy.remove_file(link).and_then(|()| copy.make_link(link, copy_path.join(inside).as_os_str()))?;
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

/// Writes the module that makes a Python whose environment is not shared import from the copy too. Returns its folder, for
/// `PYTHONPATH`.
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
