//! `list_files` and `grep`. They stop soon after a cancel, and say what they did not look at.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

use globset::{Glob, GlobSet};

use super::files::{Target, ToolText};
use super::line_pattern::LinePattern;
use crate::util::text::{cut, first_chars};
use crate::workspace::{CommandDir, Entry, Folder, Found, LeftOut, MAX_PATH_BYTES, Walk};

const MAX_LISTED: usize = 5000;
const MAX_LINE_BYTES: u64 = 16 << 20;
const LINE_CHARS_SHOWN: usize = 500;

#[derive(Default)]
struct Findings {
    lines: Vec<String>,
    passed_over: LeftOut,
}

impl Findings {
    fn is_full(&self) -> bool {
        self.lines.len() > MAX_LISTED
    }

    fn into_text(self, if_none: &str) -> String {
        let shown = &self.lines[..self.lines.len().min(MAX_LISTED)];
        let mut text = if shown.is_empty() { if_none.to_owned() } else { shown.join("\n") };
        if self.is_full() {
            let _ = write!(text, "\n[more than {MAX_LISTED}: narrow the path or the pattern]");
        }
        if let Some(passed_over) = self.passed_over.list() {
            let _ = write!(text, "\n[passed over: {passed_over}]");
        }
        text
    }
}

fn glob(pattern: &str) -> Result<GlobSet, String> {
    if pattern.len() > MAX_PATH_BYTES {
        return Err(format!("That glob is too long: it may have {MAX_PATH_BYTES} bytes."));
    }
    // A `GlobSet` returns an error for a pattern that is too complex, where a single matcher panics.
    let set = Glob::new(pattern).and_then(|glob| GlobSet::new([glob]));
    set.map_err(|error| format!("That is not a glob: {}.", first_chars(&error.kind().to_string(), 200)))
}

/// Calls `look` for each file below `within` that is not ignored and fits `pattern`, until the findings are full.
fn search(
    dir: &CommandDir,
    walk: Walk,
    within: Option<&str>,
    pattern: Option<&str>,
    mut look: impl FnMut(&Folder, &Path, Entry, &mut Findings) -> io::Result<()>,
) -> Result<Findings, String> {
    let start = Target::new(dir, within.unwrap_or_default())?;
    start.folder.entry(&start.path).map_err(|error| start.explain(&error))?;
    let glob = pattern.map(glob).transpose()?;
    let fits = |path: &Path| {
        glob.as_ref().is_none_or(|glob| glob.is_match(path) || path.file_name().is_some_and(|name| glob.is_match(name)))
    };
    let mut findings = Findings::default();
    let visited = Walk { within: &start.path, ..walk }.visit(&start.folder, |path, found| {
        match found {
            Found::File(entry) if fits(path) => {
                if let Err(error) = look(&start.folder, path, entry, &mut findings) {
                    findings.passed_over.add(path, format_args!("cannot be read ({error})"));
                }
            }
            Found::File(_) => {}
            Found::LeftOut(why) => findings.passed_over.add(path, why),
            Found::Unreadable(error) => findings.passed_over.add(path, format_args!("cannot be read ({error})")),
        }
        Ok(if findings.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    visited.map(|()| findings).map_err(|error| format!("Cannot look through the files: {error}."))
}

pub fn list(dir: &CommandDir, walk: Walk, within: Option<&str>, pattern: Option<&str>) -> ToolText {
    let findings = search(dir, walk, within, pattern, |_, path, _, findings| {
        findings.lines.push(path.display().to_string());
        Ok(())
    });
    Ok(findings?.into_text("No files."))
}

pub fn grep(dir: &CommandDir, walk: Walk, pattern: &str, within: Option<&str>, glob: Option<&str>) -> ToolText {
    let mut pattern = LinePattern::new(pattern, walk.cancel.clone())
        .map_err(|error| format!("That is not a regular expression: {error}"))?;
    let findings = search(dir, walk, within, glob, |folder, path, entry, findings| {
        let file = if entry.is_link() { folder.resolve(path)? } else { path.to_owned() };
        // Skip a link to a folder. Its files are searched under their real paths.
        if entry.is_link() && folder.entry(&file)?.is_folder() {
            return Ok(());
        }
        grep_file(&mut pattern, BufReader::new(folder.open_file(file)?), path, findings)
    });
    Ok(findings?.into_text("No matches."))
}

fn grep_file(
    pattern: &mut LinePattern,
    mut file: impl BufRead,
    path: &Path,
    findings: &mut Findings,
) -> io::Result<()> {
    let mut read = Vec::new();
    for number in 1_u64.. {
        read.clear();
        if findings.is_full() || file.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut read)? == 0 {
            break;
        }
        if read.contains(&0) {
            findings.passed_over.add(path, "is binary");
            break;
        }
        if read.len() as u64 > MAX_LINE_BYTES {
            findings.passed_over.add(path, format_args!("from line {number}, which is over 16 MiB"));
            break;
        }
        let line = String::from_utf8_lossy(&read);
        let line = line.strip_suffix('\n').map_or(&*line, |line| line.strip_suffix('\r').unwrap_or(line));
        match pattern.matches(line)? {
            Some(true) => findings.lines.push(format!("{}:{number}:{}", path.display(), cut(line, LINE_CHARS_SHOWN))),
            Some(false) => {}
            None => {
                findings.passed_over.add(path, format_args!("at line {number}, which is too long for this pattern"))
            }
        }
    }
    Ok(())
}
