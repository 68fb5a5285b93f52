//! Edits and patches on the screen.

use std::path::{Component, Path};

use serde_json::Value as Json;
use similar::TextDiff;

use super::screen::{Screen, Tone};
use crate::util::text::{counted, escape_hidden};

const LARGEST_COMPARED: u64 = 1 << 20;

/// The lines of what a call of `edit_file` or `write_file` does, each with its sign. A rewrite is compared with the file in
/// `folder`, since only the server has the thread's.
pub fn of_call(tool: &str, arguments: &Json, folder: Option<&Path>) -> Option<Vec<String>> {
    let (old, new) = match tool {
        "edit_file" => (arguments["old"].as_str()?.to_owned(), arguments["new"].as_str()?),
        "write_file" => {
            (users_file(folder, arguments["path"].as_str()?).unwrap_or_default(), arguments["content"].as_str()?)
        }
        _ => return None,
    };
    let [old, new] = [&*old, new].map(|text| text.trim_start_matches('\u{feff}').lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_slices(&old, &new);
    let mut lines = Vec::new();
    for (i, group) in diff.grouped_ops(3).iter().enumerate() {
        lines.extend((i > 0).then(|| "@@".to_owned()));
        let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
        lines.extend(changes.map(|change| format!("{}{}", change.tag(), change.value())));
    }
    Some(lines)
}

fn users_file(folder: Option<&Path>, path: &str) -> Option<String> {
    let folder = folder?;
    let file = folder.join(path);
    let is_inside = file.starts_with(folder) && !file.components().any(|part| part == Component::ParentDir);
    file.symlink_metadata().ok().filter(|found| is_inside && found.is_file() && found.len() <= LARGEST_COMPARED)?;
    std::fs::read_to_string(file).ok()
}

/// The lines of a patch that a reader needs: for each file its name, and then its hunks.
pub fn of_patch(patch: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut is_in_hunks = false;
    for line in patch.lines() {
        if let Some(names) = line.strip_prefix("diff --git ") {
            let name = names.get(names.len() / 2 + 1..).unwrap_or(names);
            lines.push(format!("#{}", name.replacen("b/", "", 1)));
            is_in_hunks = false;
        } else if is_in_hunks || line.starts_with("@@") {
            lines.push(line.to_owned());
            is_in_hunks = true;
        } else if ["new file", "deleted file", "new mode", "GIT binary"].iter().any(|start| line.starts_with(start)) {
            lines.push(format!("@@ {}", line.replace("GIT binary patch", "binary").replace(" mode 100644", "")));
        }
    }
    lines
}

/// Shows at most `max` of the lines from [`of_call`] or [`of_patch`]. `rest` says how to see those that are left.
pub fn show(screen: &mut Screen, lead: &str, lines: &[String], max: usize, rest: &str) {
    for line in lines.iter().take(max) {
        let (tone, text) = match line.as_bytes().first() {
            Some(b'#') => (Tone::Heading, &line[1..]),
            Some(b'+') => (Tone::Good, &line[..]),
            Some(b'-') => (Tone::Bad, &line[..]),
            Some(b' ') => (Tone::Plain, &line[..]),
            _ => (Tone::Quiet, &line[..]),
        };
        screen.code(tone, lead, &escape_hidden(&text.replace('\t', "    ")));
    }
    if let left @ 1.. = lines.len().saturating_sub(max) {
        screen.row(Tone::Quiet, &format!("{lead}… {}{rest}", counted(left, "more line")));
    }
}
