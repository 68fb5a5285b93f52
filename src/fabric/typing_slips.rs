//! What editors and web pages put into a config unseen: tabs, no-break spaces and curly quotes.

use serde_json::Value as Json;

use super::positions::{Positions, Spot};
use crate::data::shape::join;

const ODD_SPACES: [char; 4] = ['\u{a0}', '\u{202f}', '\u{2007}', '\u{3000}'];
const CURLY_QUOTES: [(char, char); 6] = [('“', '”'), ('‘', '’'), ('„', '“'), ('”', '”'), ('«', '»'), ('“', '“')];

/// A character on `line` that looks like a space and is none to YAML: its column, and what to say of it.
pub fn false_space(line: &str) -> Option<(usize, &'static str)> {
    let indent = &line[..line.len() - line.trim_start().len()];
    let tab = indent.chars().position(|letter| letter == '\t').filter(|_| !line.trim().is_empty());
    let tab = tab.map(|at| (at + 1, "this line is indented with a tab, and YAML needs spaces"));
    let odd = || line.chars().position(|letter| ODD_SPACES.contains(&letter));
    tab.or_else(|| {
        Some((odd()? + 1, "this line has a no-break space, which YAML takes for a letter; type a plain one"))
    })
}

/// The false space that may have caused a syntax error on `line`. The parser notices some only a line or two later.
pub fn false_space_near(text: &str, line: usize) -> Option<(Spot, &'static str)> {
    let near = (1..=line).zip(text.lines()).skip(line.saturating_sub(3));
    let found = |(line, text)| false_space(text).map(|(column, why)| (Spot { line, column, width: 1 }, why));
    near.filter_map(found).last()
}

/// Takes off the curly quotes that stand around a whole value, and the odd spaces, as YAML does with plain ones.
pub fn straighten(value: &mut Json, loc: &str, positions: &Positions) {
    match value {
        Json::String(text) if positions.is_unquoted(loc) => {
            let trimmed = text.trim_matches(|letter| letter == ' ' || ODD_SPACES.contains(&letter));
            let inside = |(opens, closes): (char, char)| {
                trimmed.strip_prefix(opens)?.strip_suffix(closes).filter(|inner| !inner.contains(opens))
            };
            *text = CURLY_QUOTES.into_iter().find_map(inside).unwrap_or(trimmed).to_owned();
        }
        Json::Array(items) => {
            items.iter_mut().enumerate().for_each(|(i, item)| straighten(item, &join(loc, i), positions))
        }
        Json::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| straighten(field, &join(loc, key), positions))
        }
        _ => {}
    }
}
