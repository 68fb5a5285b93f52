//! `list_files` and `grep`. They stop soon after a cancel, and say what they did not look at.

use std::collections::VecDeque;
use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};
use serde::Deserialize;

use super::files::{Target, ToolText};
use super::line_pattern::LinePattern;
use crate::util::text::{cut, first_chars};
use crate::workspace::{CommandDir, Entry, FilesError, Folder, Found, LeftOut, MAX_PATH_BYTES, Walk};

const MAX_LISTED: usize = 5000;
const MAX_LINE_BYTES: u64 = 16 << 20;
const LINE_CHARS_SHOWN: usize = 500;
const MAX_CONTEXT: usize = 100;

pub struct Search<'a> {
    pub dir: &'a CommandDir,
    pub walk: Walk<'a>,
    /// The thread's files at or below a path. They are searched even if they are ignored.
    pub tracked: &'a dyn Fn(&Path) -> Result<Vec<PathBuf>, FilesError>,
}

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    names_only: bool,
    #[serde(default)]
    ignore_case: bool,
}

#[derive(Default)]
struct Findings {
    lines: Vec<String>,
    passed_over: LeftOut,
    /// These are listed only if nothing is found.
    ignored: LeftOut,
}

impl Findings {
    fn is_full(&self) -> bool {
        self.lines.len() > MAX_LISTED
    }

    fn add_unreadable(&mut self, path: &Path, error: &io::Error) {
        self.passed_over.add(path, format_args!("cannot be read ({error})"));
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
        if let Some(ignored) = self.ignored.list().filter(|_| shown.is_empty()) {
            let _ = write!(text, "\n[not searched, unless `path` names it: {ignored}]");
        }
        text
    }
}

fn glob(pattern: &str) -> Result<GlobSet, String> {
    if pattern.len() > MAX_PATH_BYTES {
        return Err(format!("That glob is too long: it may have {MAX_PATH_BYTES} bytes."));
    }
    // A `GlobSet` returns an error for a pattern that is too complex, where a single matcher panics.
    let set = Glob::new(pattern.trim_start_matches("./")).and_then(|glob| GlobSet::new([glob]));
    set.map_err(|error| format!("That is not a glob: {}.", first_chars(&error.kind().to_string(), 200)))
}

impl Search<'_> {
    /// Calls `look` for each file below `within` that is not ignored and fits `pattern`, until the findings are full.
    fn search(
        &self,
        within: Option<&str>,
        pattern: Option<&str>,
        mut look: impl FnMut(&Folder, &Path, Entry, &mut Findings) -> io::Result<()>,
    ) -> Result<Findings, String> {
        let start = Target::new(self.dir, within.unwrap_or_default())?;
        start.folder.entry(&start.path).map_err(|error| start.explain(&error))?;
        let pattern = pattern.filter(|pattern| !pattern.is_empty()).map(|pattern| self.dir.relative(pattern.as_ref()));
        let glob = pattern.map(|pattern| glob(&pattern.to_string_lossy())).transpose()?;
        // A glob may be meant from the workspace's top, from `within`, or for the file's name.
        let fits = |path: &Path| {
            let forms = [Some(path), path.strip_prefix(&start.path).ok(), path.file_name().map(Path::new)];
            glob.as_ref().is_none_or(|glob| forms.into_iter().flatten().any(|form| glob.is_match(form)))
        };
        let mut findings = Findings::default();
        let mut look_if_fits = |path: &Path, entry, findings: &mut Findings| {
            if fits(path)
                && let Err(error) = look(&start.folder, path, entry, findings)
            {
                findings.add_unreadable(path, &error);
            }
        };
        let visited = Walk { within: &start.path, ..self.walk }.visit(&start.folder, |path, found| {
            match found {
                Found::File(entry) => look_if_fits(path, entry, &mut findings),
                Found::Ignored(entry) => {
                    let tracked = (self.tracked)(path)?;
                    if entry.is_folder() || (tracked.is_empty() && fits(path)) {
                        findings.ignored.add(path, "is ignored");
                    }
                    for (file, entry) in tracked.iter().filter_map(|file| Some((file, start.folder.entry(file).ok()?)))
                    {
                        look_if_fits(file, entry, &mut findings);
                    }
                }
                Found::GitFolder => {}
                Found::LeftOut(why) => findings.passed_over.add(path, why),
                Found::Unreadable(error) => findings.add_unreadable(path, &error),
            }
            Ok(if findings.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        visited.map(|()| findings).map_err(|error| format!("Cannot look through the files: {error}."))
    }

    pub fn list(&self, within: Option<&str>, pattern: Option<&str>) -> ToolText {
        let findings = self.search(within, pattern, |_, path, _, findings| {
            findings.lines.push(path.display().to_string());
            Ok(())
        });
        Ok(findings?.into_text("No files."))
    }

    pub fn grep(&self, grep: &Grep) -> ToolText {
        let flags = if grep.ignore_case { "(?i)" } else { "" };
        let mut pattern = LinePattern::new(&format!("{flags}{}", grep.pattern), self.walk.cancel.clone())
            .map_err(|error| format!("That is not a regular expression: {error}"))?;
        if grep.context > MAX_CONTEXT {
            return Err(format!("`context` may be at most {MAX_CONTEXT}. Use read_file for more."));
        }
        let findings = self.search(grep.path.as_deref(), grep.glob.as_deref(), |folder, path, entry, findings| {
            let file = if entry.is_link() { folder.resolve(path)? } else { path.to_owned() };
            // Skip a link to a folder. Its files are searched under their real paths.
            if entry.is_link() && folder.entry(&file)?.is_folder() {
                return Ok(());
            }
            grep.in_file(&mut pattern, BufReader::new(folder.open_file(file)?), path, findings)
        });
        Ok(findings?.into_text("No matches."))
    }
}

impl Grep {
    fn in_file(
        &self,
        pattern: &mut LinePattern,
        mut file: impl BufRead,
        path: &Path,
        findings: &mut Findings,
    ) -> io::Result<()> {
        let mut read = Vec::new();
        // The context that the next match would have before it, and the number of the last line that is to be shown.
        let mut before = VecDeque::new();
        let mut shown_through = 0;
        for number in 1_usize.. {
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
            let line = if number == 1 { line.trim_start_matches('\u{feff}') } else { line };
            let shown = |mark: char| format!("{}{mark}{number}{mark}{}", path.display(), cut(line, LINE_CHARS_SHOWN));
            match pattern.matches(line)? {
                Some(true) if self.names_only => {
                    findings.lines.push(path.display().to_string());
                    break;
                }
                Some(true) => {
                    let follows_on = shown_through > 0 && number - before.len() <= shown_through + 1;
                    if self.context > 0 && !follows_on && !findings.lines.is_empty() {
                        findings.lines.push("--".to_owned());
                    }
                    findings.lines.extend(before.drain(..).chain([shown(':')]));
                    shown_through = number + self.context;
                }
                Some(false) if number <= shown_through => findings.lines.push(shown('-')),
                Some(false) if self.context > 0 => {
                    before.push_back(shown('-'));
                    before.drain(..before.len().saturating_sub(self.context));
                }
                Some(false) => {}
                None => {
                    findings.passed_over.add(path, format_args!("at line {number}, which is too long for this pattern"))
                }
            }
        }
        Ok(())
    }
}
