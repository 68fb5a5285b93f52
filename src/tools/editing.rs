//! `write_file` and `edit_file`.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::files::Target;
use super::line_ends::{in_style_of, is_mostly_crlf, with_ends_of};
use crate::util::text::{counted, cut, first_chars};
use crate::workspace::CommandDir;

/// Replacing a short text everywhere by a long one could otherwise fill the server's memory.
const LARGEST_RESULT: usize = 64 << 20;
/// These bound the search for a near miss.
const LINES_COMPARED: usize = 12;
const LINES_SEARCHED: usize = 20_000;
const CHARS_COMPARED: usize = 200;
const LINES_SHOWN: usize = 40;

pub struct Written {
    /// With its links resolved.
    pub path: PathBuf,
    /// For the model.
    pub message: String,
}

pub fn write(dir: &CommandDir, given: &str, content: &str) -> Result<Written, String> {
    let target = Target::new(dir, given)?;
    let styled = target.text().map(|old| in_style_of(&old, content));
    let text = styled.as_deref().unwrap_or(content);
    let kept = if text == content { "" } else { " It keeps its line ends and any byte-order mark." };
    save(dir, target, text, format!("Wrote {} to {given}.{kept}", counted(text.len(), "byte")))
}

fn save(dir: &CommandDir, target: Target, text: &str, message: String) -> Result<Written, String> {
    let Target { folder, path, given, .. } = &target;
    if given.ends_with('/') || given.ends_with("/.") || folder.entry(path).is_ok_and(|found| !found.is_file()) {
        return Err(format!("`{given}` is not a regular file. Choose another path."));
    }
    let roots: Vec<&str> = dir.roots.iter().map(|(root, _)| root.as_str()).collect();
    if roots.len() > 1 && !roots.iter().any(|root| path.starts_with(root)) {
        return Err(format!("`{given}` would be in no change. Start the path with one of: {}.", roots.join(", ")));
    }
    let write = || {
        folder.make_folder(path.parent().unwrap_or(Path::new("")))?;
        folder.replace_file(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| target.explain(&error))?;
    Ok(Written { path: target.path, message })
}

pub fn edit(dir: &CommandDir, given: &str, old: &str, new: &str, replace_all: bool) -> Result<Written, String> {
    let target = Target::new(dir, given)?;
    let text = target.text()?;
    if old.is_empty() {
        return Err("`old` is empty. Give the text to replace, or use write_file.".to_owned());
    }
    let places = places_of(old, &text);
    let message = match places.len() {
        0 => return Err(format!("`old` is not in {given}. {}", near_miss(old, &text))),
        1 => format!("Edited {given}."),
        many if replace_all => format!("Edited {given} in {many} places."),
        many => {
            let line_of = |place: &Range<usize>| (text[..place.start].matches('\n').count() + 1).to_string();
            let mut lines: Vec<String> = places.iter().take(10).map(line_of).collect();
            lines.dedup();
            let lines = lines.join(", ");
            return Err(format!(
                "`old` is in {given} {many} times. Add the lines around it, so that it occurs once, or set `replace_all`. \
                 The first are at line {lines}."
            ));
        }
    };
    if places.len().saturating_mul(new.len()) > LARGEST_RESULT {
        return Err(format!("That would make {given} too large."));
    }
    let mut edited = String::new();
    let mut done = 0;
    let mut line_end = 0;
    let usually_crlf = is_mostly_crlf(&text);
    for Range { start, end } in places {
        if line_end <= start {
            line_end = text[start..].find('\n').map_or(text.len(), |length| start + length + 1);
        }
        // New lines end as the one does in which the edit begins.
        let crlf = text[..line_end].strip_suffix('\n').map_or(usually_crlf, |line| line.ends_with('\r'));
        edited += &text[done..start];
        edited += &if old.contains('\r') { new.to_owned() } else { with_ends_of(&text[start..end], new, crlf) };
        done = end;
    }
    save(dir, target, &(edited + &text[done..]), message)
}

/// Where `old` is in `text`. Unless it has a `\r` itself, its `\n` matches either line end.
fn places_of(old: &str, text: &str) -> Vec<Range<usize>> {
    if old.contains('\r') {
        return text.match_indices(old).map(|(start, _)| start..start + old.len()).collect();
    }
    // The place of each dropped `\r`, in the text without them.
    let dropped: Vec<usize> = text.match_indices("\r\n").enumerate().map(|(before, (at, _))| at - before).collect();
    let in_text = |at: usize| at + dropped.partition_point(|dropped| *dropped < at);
    text.replace("\r\n", "\n").match_indices(old).map(|(start, _)| in_text(start)..in_text(start + old.len())).collect()
}

/// Shows the lines of `text` that are most like `old`, if any are much like it.
fn near_miss(old: &str, text: &str) -> String {
    let wanted: Vec<Pairs> = old.trim().lines().take(LINES_COMPARED).map(Pairs::of).collect();
    let lines: Vec<&str> = text.lines().take(LINES_SEARCHED).collect();
    let present: Vec<Pairs> = lines.iter().copied().map(Pairs::of).collect();
    let weight: usize = wanted.iter().map(|line| line.0.len()).sum();
    let likeness =
        |start: usize| wanted.iter().zip(&present[start..]).map(|(one, other)| one.shared_with(other)).sum::<usize>();
    // From the end, so that the first of equals wins. It must share over 60% of the pairs in `old`.
    match (0..lines.len()).rev().map(|start| (likeness(start), start)).max_by_key(|(likeness, _)| *likeness) {
        Some((likeness, start)) if likeness * 10 > weight * 6 => {
            let shown = lines[start..].iter().take(old.trim().lines().count().min(LINES_SHOWN));
            let shown: Vec<String> = shown.map(|line| cut(line, 500)).collect();
            format!(
                "Copy the text exactly, with its spacing. The nearest, from line {}, is:\n{}",
                start + 1,
                shown.join("\n")
            )
        }
        _ => "Read the file, and copy the text exactly, with its spacing.".to_owned(),
    }
}

/// The pairs of neighbouring bytes in a line without its spacing, sorted. They compare far faster than an edit distance.
struct Pairs(Vec<[u8; 2]>);

impl Pairs {
    fn of(line: &str) -> Self {
        let bare: Vec<u8> =
            first_chars(line.trim(), CHARS_COMPARED).bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        let mut pairs: Vec<[u8; 2]> = bare.windows(2).map(|pair| [pair[0], pair[1]]).collect();
        pairs.sort_unstable();
        Self(pairs)
    }

    fn shared_with(&self, other: &Self) -> usize {
        self.0.iter().filter(|pair| other.0.binary_search(pair).is_ok()).count()
    }
}
