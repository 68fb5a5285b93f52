//! Cells that stand for no value.

use indexmap::IndexMap;

use super::cells::{CellRef, Cells};
use super::notes::{Notes, Topic, quoted};
use crate::util::text::counted;

/// What programs write for no value. Only these spellings count among texts, since `Na` is sodium and `Null` a name.
const MARKS: [&str; 12] = ["NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "\\N"];
const SPREADSHEET_ERRORS: [&str; 9] =
    ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!"];
/// These are no value among numbers or dates, in any letter case. Among texts they are text.
const WORDS: [&str; 27] = [
    "na",
    "n/a",
    "n.a.",
    "n.d.",
    "nan",
    "nat",
    "null",
    "(null)",
    "none",
    "nil",
    "unknown",
    "missing",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "...",
    "…",
    ":",
    "?",
    "inf",
    "-inf",
    "infinity",
    "-infinity",
];

const TAKEN_AS_MISSING: Topic =
    Topic { lead: "taken as missing", remedy: "Set `missing_values` to choose what is missing" };

/// Whether `text` may stand for no value, in a column of some kind.
pub fn may_be_missing(text: &str) -> bool {
    could_be_listed(text) && (is_mark(text) || WORDS.iter().any(|word| text.eq_ignore_ascii_case(word)))
}

fn is_mark(text: &str) -> bool {
    could_be_listed(text)
        && (MARKS.contains(&text) || SPREADSHEET_ERRORS.iter().any(|error| text.eq_ignore_ascii_case(error)))
}

/// A quick test that rules out most cells before the lists are searched, since every cell is tested several times.
fn could_be_listed(text: &str) -> bool {
    text.len() <= "-infinity".len() && !text.as_bytes().last().is_some_and(u8::is_ascii_digit)
}

/// Which cells of a column count as missing, apart from blank ones.
#[derive(Clone, Copy)]
pub enum Missing<'a> {
    /// Those that the user listed.
    Listed(&'a [String]),
    AmongTexts,
    AmongValues,
}

impl Missing<'_> {
    fn includes(self, cell: CellRef) -> bool {
        match (self, cell) {
            (Self::Listed(listed), CellRef::Text(text)) => listed.iter().any(|word| word.trim() == text),
            (Self::Listed(listed), CellRef::Number(number)) => listed.iter().any(|word| word.parse() == Ok(number)),
            (Self::AmongTexts, CellRef::Text(text)) => is_mark(text),
            (Self::AmongValues, CellRef::Text(text)) => may_be_missing(text),
            _ => false,
        }
    }

    /// The cells of a column, with those that this includes made missing.
    pub fn applied_to(self, cells: &Cells) -> impl Iterator<Item = CellRef<'_>> {
        cells.iter().map(move |cell| if self.includes(cell) { CellRef::Missing } else { cell })
    }

    pub fn occurs_in(self, cells: &Cells) -> bool {
        cells.iter().any(|cell| self.includes(cell))
    }

    /// Says which cells of the column `name` were taken as missing, unless the user listed them.
    pub fn note(self, name: &str, cells: &Cells, notes: &mut Notes) {
        if let Self::Listed(_) = self {
            return;
        }
        let mut counts = IndexMap::<&str, usize>::new();
        for word in cells.iter().filter(|cell| self.includes(*cell)).filter_map(CellRef::text) {
            *counts.entry(word).or_default() += 1;
        }
        for (word, count) in counts {
            notes.add(TAKEN_AS_MISSING, format!("{} in {} of {}", quoted(word), counted(count, "cell"), quoted(name)));
        }
    }
}
