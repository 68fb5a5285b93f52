//! What the reader guessed, skipped or changed. Findings of one kind share a note, so a wide table gives few.

use std::fmt::Display;

use indexmap::IndexMap;

use crate::util::text::{cut, one_line};

/// A note lists findings until it has this many bytes, and counts the rest.
const LISTED_BYTES: usize = 600;
const QUOTED_CHARS: usize = 40;

/// A kind of finding.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Topic {
    pub lead: &'static str,
    /// How the user gets another reading. It may be empty.
    pub remedy: &'static str,
}

#[derive(Default)]
pub struct Notes {
    by_topic: IndexMap<Topic, Findings>,
    /// A doubt for which the table is not taken as a new input.
    pub refusal: Option<String>,
}

#[derive(Default)]
struct Findings {
    listed: String,
    more: usize,
}

impl Notes {
    pub fn add(&mut self, topic: Topic, finding: impl Display) {
        let findings = self.by_topic.entry(topic).or_default();
        if findings.listed.len() > LISTED_BYTES {
            findings.more += 1;
            return;
        }
        if !findings.listed.is_empty() {
            findings.listed.push_str("; ");
        }
        findings.listed.push_str(&finding.to_string());
    }

    pub fn into_lines(self) -> Vec<String> {
        let line = |(Topic { lead, remedy }, Findings { listed, more })| {
            let more = if more > 0 { format!("; and {more} more") } else { String::new() };
            let remedy = if remedy.is_empty() { String::new() } else { format!(". {remedy}") };
            format!("{lead}: {listed}{more}{remedy}")
        };
        self.by_topic.into_iter().map(line).collect()
    }
}

/// A cell or a name as it stands in a note or an error.
pub fn quoted(text: impl Display) -> String {
    format!("`{}`", one_line(&cut(&text.to_string(), QUOTED_CHARS)))
}
