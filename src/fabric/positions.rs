//! Where each key and value of a YAML document stands. serde_yaml does not say, so a second parser does.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use crate::data::shape::join;

pub const MAX_NESTING: usize = 64;
/// Dotted paths are cut to this length. Longer keys are really data, and repeating one in the path of everything below
/// it would take quadratic space.
const LONGEST_PLACE: usize = 512;

/// A span within one line. Lines and columns count from 1, and columns are characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub line: usize,
    pub column: usize,
    pub width: usize,
}

impl Spot {
    pub const START: Self = Self { line: 1, column: 1, width: 1 };

    fn of(Span { start, end, .. }: Span) -> Self {
        let width = if end.line() == start.line() { end.col().saturating_sub(start.col()) } else { 1 };
        Self { line: start.line(), column: start.col() + 1, width: width.max(1) }
    }
}

#[derive(Debug)]
struct Entry {
    key: Option<Spot>,
    /// Where a scalar is written. For a list, a map or an empty value, where its key is.
    value: Spot,
    unquoted: bool,
}

/// The positions of a document's keys and values, by dotted path, such as `llm.model`.
#[derive(Debug, Default)]
pub struct Positions(HashMap<String, Entry>);

enum Inside {
    List { next: usize },
    Map { key: Option<(String, Spot)> },
}

impl Positions {
    /// Fails only where nesting passes the limit. Syntax errors are serde_yaml's to report.
    pub fn of(text: &str) -> Result<Self, Spot> {
        let mut found = HashMap::new();
        let mut open: Vec<(String, Inside)> = Vec::new();
        for parsed in Parser::new_from_str(text) {
            let (event, span) = match parsed {
                Ok(parsed) => parsed,
                Err(error) if error.info().contains("recursion limit") => {
                    return Err(Spot::of(Span::empty(*error.marker())));
                }
                Err(_) => return Self(found).with_top_level_keys(text),
            };
            let spot = Spot::of(span);
            let (opens, scalar) = match &event {
                Event::SequenceStart(..) => (Some(Inside::List { next: 0 }), None),
                Event::MappingStart(..) => (Some(Inside::Map { key: None }), None),
                Event::Scalar(text, style, ..) => (None, Some((text, *style))),
                Event::Alias(_) => (None, None),
                Event::SequenceEnd | Event::MappingEnd => {
                    open.pop();
                    continue;
                }
                _ => continue,
            };
            let (mut loc, key) = match open.last_mut() {
                None => (String::new(), None),
                Some((outer, Inside::List { next })) => (join(outer, std::mem::replace(next, *next + 1)), None),
                Some((outer, Inside::Map { key })) => match key.take() {
                    Some((name, at)) => (join(outer, name), Some(at)),
                    None if opens.is_some() => (String::new(), None),
                    None => {
                        *key = Some((scalar.map(|(text, _)| text.to_string()).unwrap_or_default(), spot));
                        continue;
                    }
                },
            };
            loc.truncate(loc.floor_char_boundary(LONGEST_PLACE));
            let written = scalar.is_some_and(|(text, _)| !text.is_empty() && *text != "~");
            let value = if written { spot } else { key.unwrap_or(Spot { width: 1, ..spot }) };
            let unquoted = scalar.is_some_and(|(_, style)| style == ScalarStyle::Plain);
            found.insert(loc.clone(), Entry { key, value, unquoted });
            open.extend(opens.map(|inside| (loc, inside)));
            if open.len() > MAX_NESTING {
                return Err(spot);
            }
        }
        Ok(Self(found))
    }

    /// serde_yaml accepts a few things that this parser does not, such as a quoted value that goes on in column 1.
    /// Past that point, only top-level keys get a position, and nesting is measured by counting brackets.
    fn with_top_level_keys(mut self, text: &str) -> Result<Self, Spot> {
        let mut depth = 0_usize;
        for (line, written) in (1..).zip(text.lines()) {
            let spot = |width| Spot { line, column: 1, width };
            if let Some((key, _)) = written.split_once(':').filter(|(key, _)| !key.starts_with(' ')) {
                let key_spot = spot(key.chars().count());
                self.0.entry(key.to_owned()).or_insert(Entry { key: Some(key_spot), value: key_spot, unquoted: false });
            }
            for bracket in written.matches(['[', '{', ']', '}']) {
                depth = if "[{".contains(bracket) { depth + 1 } else { depth.saturating_sub(1) };
                if depth > MAX_NESTING {
                    return Err(spot(1));
                }
            }
        }
        Ok(self)
    }

    pub fn is_unquoted(&self, loc: &str) -> bool {
        self.0.get(loc).is_some_and(|entry| entry.unquoted)
    }

    pub fn key(&self, loc: &str) -> Spot {
        self.0.get(loc).and_then(|entry| entry.key).unwrap_or_else(|| self.value(loc))
    }

    /// Where the value at `loc` is. If it is absent, the position of its nearest ancestor that is present.
    pub fn value(&self, loc: &str) -> Spot {
        let enclosing = std::iter::successors(Some(loc), |loc| Some(loc.rsplit_once('.')?.0));
        enclosing.filter(|loc| !loc.is_empty()).find_map(|loc| self.0.get(loc)).map_or(Spot::START, |entry| entry.value)
    }
}
