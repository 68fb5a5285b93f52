//! The files beside a skill's `SKILL.md`. Nothing outside its folder is read, and no hidden file, which may hold a key.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::files::{Content, Target};
use crate::util::text::clip;
use crate::workspace::Folder;

const MAX_LISTED: usize = 200;

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") && name != "."
}

/// The paths of the skill's other files, as one line.
pub fn list(folder: &Path) -> String {
    let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let files = entries
        .filter_entry(|entry| !is_hidden(entry.file_name()))
        .flatten()
        .filter(|entry| !entry.file_type().is_dir());
    let paths = files.filter_map(|entry| Some(entry.path().strip_prefix(folder).ok()?.display().to_string()));
    let mut listed: Vec<String> =
        paths.filter(|path| !path.eq_ignore_ascii_case("SKILL.md")).take(MAX_LISTED + 1).collect();
    if let Some(last) = listed.get_mut(MAX_LISTED) {
        "and more".clone_into(last);
    }
    listed.join(", ")
}

pub fn read(folder: &Path, file: &str) -> Result<Content, String> {
    let opened = Folder::open(folder).map_err(|error| format!("Cannot read the skill's files: {error}."))?;
    let is_there =
        |path: &PathBuf| !path.iter().any(is_hidden) && opened.entry(path).is_ok_and(|entry| entry.is_file());
    let Some(path) = opened.resolve(file.as_ref()).ok().filter(is_there) else {
        return Err(format!("The skill has no file `{}`. It has: {}.", clip(file, 200), list(folder)));
    };
    Target { folder: opened, given: file, path, is_users_only: false }.content()
}
