//! Finds files in a config's folders.

use std::path::{Path, PathBuf};

/// The entries of a folder in name order, without hidden ones; none if it is absent.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let found = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<PathBuf> = found.filter(|path| !file_name(path).starts_with('.')).collect();
    found.sort();
    found
}

/// Finds `name` in `folder` in any letter case, so that a config which loads on macOS or Windows loads on Linux too.
pub(super) fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let exact = Some(folder.join(name)).filter(|path| path.exists());
    exact.or_else(|| entries(folder).into_iter().find(|path| file_name(path).eq_ignore_ascii_case(name)))
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The name of the folder that `file` is in.
pub(super) fn folder_name(file: &Path) -> String {
    let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    file.parent().map(file_name).unwrap_or_default()
}
