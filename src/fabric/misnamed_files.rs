//! Finds the files that are passed over since an editor gave them a second suffix.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::folders::{entries, file_name, find};
use super::parsed::ParsedConfig;
use super::problem::Problem;
use crate::failure::detail;

const ADDED_SUFFIXES: [&str; 5] = ["txt", "rtf", "docx", "md", "json"];

impl ParsedConfig {
    /// Names each file that is passed over for a second suffix. For `fabric.md` that is an error, since to go on would
    /// be to run without its policy.
    pub(super) fn report_added_suffixes(&mut self, folder: &Path, skill_dirs: &[PathBuf]) {
        let is_named = |path: &Path, name: &str| file_name(path).eq_ignore_ascii_case(name);
        let below = |folders: Vec<PathBuf>| {
            let walk = |folder| walkdir::WalkDir::new(folder).min_depth(1).max_depth(2).into_iter().flatten();
            folders.into_iter().flat_map(walk).map(walkdir::DirEntry::into_path).collect::<BTreeSet<_>>()
        };
        let skill_dirs = find(folder, "skills").into_iter().chain(skill_dirs.iter().cloned()).collect();
        let places = [
            (entries(folder).into_iter().collect(), Some("fabric.md")),
            (below(skill_dirs), Some("SKILL.md")),
            (below(["agents", "schemas"].iter().filter_map(|name| find(folder, name)).collect()), None),
        ];
        for (paths, only) in places {
            for path in paths {
                let meant = without_added_suffix(&path).filter(|meant| only.is_none_or(|name| is_named(meant, name)));
                let Some(meant) = meant else { continue };
                let misnamed = detail("", "misnamed_file", format!("{} is not read", file_name(&path)));
                let problem =
                    Problem::with_file(&path, misnamed.hinting(format!("rename it to {}", file_name(&meant))));
                self.problems.push(if only == Some("fabric.md") { problem } else { problem.into_warning() });
            }
        }
    }
}

/// The file that was meant, if `path` is like `fabric.md.txt` and that file is not there. Editors add such a suffix, and
/// file managers hide it.
pub fn without_added_suffix(path: &Path) -> Option<PathBuf> {
    let has_suffix = |path: &Path, suffixes: &[&str]| {
        path.extension().is_some_and(|suffix| suffixes.iter().any(|known| suffix.eq_ignore_ascii_case(known)))
    };
    let meant = path.with_extension("");
    (has_suffix(path, &ADDED_SUFFIXES) && has_suffix(&meant, &["md", "json"]) && !meant.exists()).then_some(meant)
}
