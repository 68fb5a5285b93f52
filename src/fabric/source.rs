//! One config file: its text, its YAML, and the line that each dotted path, such as `llm.model`, is on.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::positions::{Positions, Spot};
use super::problem::{Problem, Problems};
use super::{typing_slips, yaml};
use crate::data::shape;
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::decode::decode;
use crate::util::text::with_plain_line_ends;

/// After this many, a file's other problems are not worth reading.
const MAX_PROBLEMS_SHOWN: usize = 100;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// With LF line ends and no byte-order mark.
    text: String,
    body_start: usize,
    positions: Positions,
    spoiled: Vec<String>,
}

impl Source {
    pub const MAX_BYTES: u64 = 4 << 20;

    pub fn read(path: &Path) -> Result<Self, Box<Problem>> {
        let mut bytes = Vec::new();
        let problem = |code, message: String| Box::new(Problem::with_file(path, detail("", code, message)));
        File::open(path)
            .and_then(|file| file.take(Self::MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| problem("unreadable", format!("cannot read the file: {error}")))?;
        if bytes.len() as u64 > Self::MAX_BYTES {
            return Err(problem("too_large", "a config file may hold at most 4 MiB".into()));
        }
        let text = decode(&bytes, encoding_rs::UTF_8).map_err(|why| problem("unreadable", why.to_string()))?;
        Ok(Self::new(path, &text))
    }

    pub fn new(path: &Path, text: &str) -> Self {
        let text = with_plain_line_ends(text.trim_start_matches('\u{feff}'));
        Self {
            path: path.to_owned(),
            body_start: text.len(),
            text,
            positions: Positions::default(),
            spoiled: Vec::new(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What follows the frontmatter.
    pub fn body(&self) -> &str {
        self.text[self.body_start..].trim()
    }

    /// The map between the `---` lines. Frontmatter that cannot be read is an error, never a set of defaults.
    pub fn frontmatter(&mut self, problems: &mut Problems) -> Option<Json> {
        let mut end = 0;
        let lines = self.text.split_inclusive('\n').map(|line| {
            end += line.len();
            (end - line.len(), end, line.trim_end())
        });
        let mut lines = lines.filter(|(_, _, line)| !line.is_empty());
        let opening = lines.next().filter(|(_, _, line)| *line == "---");
        let (Some((opens, _, _)), Some((closes, body_start, _))) = (opening, lines.find(|(_, _, line)| *line == "---"))
        else {
            let message = if opening.is_some() {
                "the frontmatter has no closing `---`"
            } else {
                "the file must open with `---`"
            };
            let missing = detail("", "missing_frontmatter", message).hinting("settings go between two lines of `---`");
            problems.push(self.problem_at(Spot::START, missing));
            return None;
        };
        self.body_start = body_start;
        // The opening line stays, as YAML's own start of a document, so that line numbers are the file's.
        let blank_lines = "\n".repeat(self.text[..opens].matches('\n').count());
        let mut fields = self.map_in(&format!("{blank_lines}{}", &self.text[opens..closes]), problems)?;
        typing_slips::straighten(&mut fields, "", &self.positions);
        Some(fields)
    }

    /// As `frontmatter`, but a file that has none is all body.
    pub fn optional_frontmatter(&mut self, problems: &mut Problems) -> Option<Json> {
        if self.text.trim_start().starts_with("---") {
            return self.frontmatter(problems);
        }
        self.body_start = 0;
        Some(Json::Object(serde_json::Map::new()))
    }

    /// The whole file as one YAML map.
    pub fn yaml(&mut self, problems: &mut Problems) -> Option<Json> {
        self.map_in(&self.text.clone(), problems)
    }

    fn map_in(&mut self, text: &str, problems: &mut Problems) -> Option<Json> {
        let located = |error: yaml::SyntaxError| {
            let wrong = detail("", error.code, error.message);
            match typing_slips::false_space_near(text, error.spot.line).filter(|_| error.code == "yaml_error") {
                Some((spot, why)) => self.problem_at(spot, wrong.hinting(why)),
                None => self.problem_at(error.spot, wrong),
            }
        };
        let document = yaml::parse(text).map_err(|error| problems.push(located(error))).ok()?;
        self.positions = document.positions;
        problems.extend(document.duplicates.into_iter().take(MAX_PROBLEMS_SHOWN).map(|twice| self.problem(twice)));
        match document.value {
            Json::Null => Some(Json::Object(serde_json::Map::new())),
            map @ Json::Object(_) => Some(map),
            _ => {
                let wrong = detail("", "not_a_mapping", "expected `key: value` lines");
                let (spot, why) =
                    typing_slips::false_space_near(text, text.lines().count()).unwrap_or((Spot::START, ""));
                problems.push(self.problem_at(spot, wrong.hinting(why)));
                None
            }
        }
    }

    /// Deserialises the parts of `value` that fit `schema`, and reports the rest. Later checks can then still run, so
    /// every problem is reported at once.
    pub fn typed<T: DeserializeOwned>(&mut self, value: Json, schema: &Json, problems: &mut Problems) -> Option<T> {
        let (typed, findings) = shape::salvage(value, schema);
        let located =
            |details: Vec<ErrorDetail>| details.into_iter().take(MAX_PROBLEMS_SHOWN).map(|found| self.problem(found));
        problems.extend(located(findings.errors).chain(located(findings.warnings).map(Problem::into_warning)));
        self.spoiled = findings.spoiled;
        typed
    }

    /// Whether a problem was reported at `loc` or at one of its ancestors, so that its value is now only a default.
    pub fn is_spoiled(&self, loc: &str) -> bool {
        self.spoiled
            .iter()
            .any(|place| loc.strip_prefix(place).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    pub fn problem(&self, detail: ErrorDetail) -> Problem {
        const ABOUT_KEYS: [&str; 9] = [
            "extra_forbidden",
            "duplicate_key",
            "derived_field",
            "agents_in_header",
            "unused_field",
            "unknown_port",
            "spec_only_param",
            "reserved_port",
            "invalid_name",
        ];
        let about_key = ABOUT_KEYS.contains(&detail.r#type.as_str());
        let spot = if about_key { self.positions.key(&detail.loc) } else { self.positions.value(&detail.loc) };
        // A false space makes an odd key or value more often than a syntax error.
        let line = self.text.lines().nth(spot.line.saturating_sub(1)).unwrap_or_default();
        match typing_slips::false_space(line) {
            Some((_, why)) => self.problem_at(spot, detail.hinting(why)),
            None => self.problem_at(spot, detail),
        }
    }

    pub fn line_of(&self, loc: &str) -> usize {
        self.positions.value(loc).line
    }

    /// A problem at the bytes `at` of `part`, which is the body or a stretch of it.
    pub fn problem_in_body(&self, part: &str, at: std::ops::Range<usize>, detail: ErrorDetail) -> Problem {
        let start = self.text[self.body_start..].rfind(part).map_or(0, |found| found + at.start);
        let before = &self.text[..self.body_start + start];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let width = part.get(at).map_or(1, |quoted| quoted.chars().count().max(1));
        self.problem_at(Spot { line: before.matches('\n').count() + 1, column, width }, detail)
    }

    /// Whether `key`, or a whole entry of it, was dropped for a problem.
    pub fn has_lost(&self, key: &str) -> bool {
        self.spoiled.iter().any(|place| place == key || place.rsplit_once('.').is_some_and(|(outer, _)| outer == key))
    }

    pub(super) fn problem_at(&self, spot: Spot, detail: ErrorDetail) -> Problem {
        let spot = Spot { line: spot.line.max(1), column: spot.column.max(1), ..spot };
        Problem::new(&self.path, spot, self.text.lines().nth(spot.line - 1), detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str =
        "---\nkind: llm\ndescription: Größe: \"x\"\ntools: [a, {b: 1}]\nuse: |\n  text\nsandbox: read_only\n---\nBody";

    fn read(text: &str) -> (Option<Json>, Problems) {
        let mut problems = Problems::default();
        (Source::new(Path::new("AGENT.md"), text).frontmatter(&mut problems), problems)
    }

    #[test]
    fn cut_frontmatter_never_passes() {
        assert_eq!(read(FILE).0.unwrap()["sandbox"], "read_only");
        for (cut, _) in FILE.char_indices().take_while(|(cut, _)| *cut < FILE.len() - "\nBody".len()) {
            assert!(read(&FILE[..cut]).1.has_errors(), "{}", &FILE[..cut]);
        }
    }

    #[test]
    fn garbled_frontmatter_is_read_or_reported_and_never_panics() {
        const PIECES: [&str; 16] =
            ["---\n", ": ", "\r\n", "\r", "\t", "[", "{", "\"", "'", "&a ", "*a", "#", "- ", "é", "\u{feff}", "\0"];
        for seed in 0..3000 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let mut text = FILE.to_owned();
            for _ in 0..dice.u8(1..5) {
                text.insert_str(text.floor_char_boundary(dice.usize(..text.len())), dice.choice(PIECES).unwrap());
            }
            let (fields, problems) = read(&text);
            assert!(fields.is_some() || problems.to_string().contains("AGENT.md"), "seed {seed}");
        }
    }
}
