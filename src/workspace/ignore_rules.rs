//! The patterns of one ignore file, matched as git matches them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::folder::MAX_PATH_BYTES;

/// The limit on the total size of the ignore files that apply to one folder.
pub const MAX_IGNORE_BYTES: usize = 1 << 20;

pub struct Rules {
    place: Place,
    patterns: Gitignore,
    pub text: String,
}

/// Where an ignore file lies, as seen from the workspace.
pub enum Place {
    /// In this folder of it.
    Within(PathBuf),
    /// In a folder from which this path leads down to the workspace.
    Above(PathBuf),
}

impl Rules {
    /// Fails with the reason if the file is over `room` bytes, or its patterns cannot be used.
    pub fn read(file: File, place: Place, room: usize) -> Result<Self, String> {
        let mut content = Vec::new();
        if file.take(room as u64 + 1).read_to_end(&mut content).map_err(|error| error.to_string())? > room {
            return Err("the ignore files for one folder may hold 1 MiB in all".to_owned());
        }
        let text = String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').to_owned();
        if text.lines().any(|line| line.len() > MAX_PATH_BYTES && !line.starts_with('#')) {
            return Err("one of its patterns is longer than any path".to_owned());
        }
        let mut rules = Self { patterns: compiled(text.lines())?, text, place };
        if let Place::Above(way_down) = &rules.place
            && ignores_all_of(&rules.patterns, way_down)
        {
            let spares_workspace = |line: &&str| compiled([*line]).is_ok_and(|alone| !ignores_all_of(&alone, way_down));
            rules.text = rules.text.lines().filter(spares_workspace).collect::<Vec<_>>().join("\n");
            rules.patterns = compiled(rules.text.lines())?;
        }
        Ok(rules)
    }

    /// Whether `path`, which is relative to the workspace, is ignored. `None` if no pattern matches it.
    pub fn verdict(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let found = match &self.place {
            _ if self.patterns.is_empty() => return None,
            Place::Within(folder) => self.patterns.matched(path.strip_prefix(folder).unwrap_or(path), is_folder),
            Place::Above(way_down) => self.patterns.matched(way_down.join(path), is_folder),
        };
        (!found.is_none()).then(|| found.is_ignore())
    }
}

/// Whether the patterns ignore `folder` or everything in it. The user has chosen that folder as a workspace, and surely did
/// not mean it to be empty.
fn ignores_all_of(patterns: &Gitignore, folder: &Path) -> bool {
    const ANY_NAME: &str = "\u{1}";
    folder.components().next().is_some()
        && patterns.matched_path_or_any_parents(folder.join(ANY_NAME), false).is_ignore()
}

fn compiled<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Gitignore, String> {
    let mut patterns = GitignoreBuilder::new(".");
    for line in lines {
        // Git too passes over a line that is no pattern.
        let _ = patterns.add_line(None, &with_plain_braces(line));
    }
    patterns.build().map_err(|_| "its patterns are too complex".to_owned())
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
