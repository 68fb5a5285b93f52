//! A column's cells, packed: each takes one tag byte plus its text or number. In a list, each [`Cell`] would take
//! 24 bytes, and each text an allocation.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::cell::Cell;

const MISSING: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const NUMBER: u8 = 3;
const LONG_TEXT: u8 = 4;
/// The tag of a short text is this plus the text's length in bytes.
const SHORT_TEXT: u8 = 5;

/// A [`Cell`] that borrows its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellRef<'a> {
    Missing,
    Bool(bool),
    Number(f64),
    Text(&'a str),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cells {
    kinds: Vec<u8>,
    numbers: Vec<f64>,
    texts: String,
    long_lengths: Vec<usize>,
}

impl Cell {
    pub(super) fn borrowed(&self) -> CellRef<'_> {
        match self {
            Self::Missing => CellRef::Missing,
            Self::Bool(truth) => CellRef::Bool(*truth),
            Self::Number(number) => CellRef::Number(*number),
            Self::Text(text) => CellRef::Text(text),
        }
    }
}

impl<'a> CellRef<'a> {
    pub fn owned(self) -> Cell {
        match self {
            Self::Missing => Cell::Missing,
            Self::Bool(truth) => Cell::Bool(truth),
            Self::Number(number) => Cell::Number(number),
            Self::Text(text) => Cell::Text(text.into()),
        }
    }

    pub fn is_present(&self) -> bool {
        *self != Self::Missing
    }

    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A hash of the cell. Equal cells have the same hash, and different cells almost never do.
    pub fn fingerprint(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self {
            Self::Missing => {}
            Self::Bool(truth) => truth.hash(&mut hasher),
            // Adding zero makes -0 into 0.
            Self::Number(number) => (number + 0.0).to_bits().hash(&mut hasher),
            Self::Text(text) => text.hash(&mut hasher),
        }
        hasher.finish()
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn push(&mut self, cell: CellRef) {
        let kind = match cell {
            CellRef::Missing => MISSING,
            CellRef::Bool(false) => FALSE,
            CellRef::Bool(true) => TRUE,
            CellRef::Number(number) => {
                self.numbers.push(number);
                NUMBER
            }
            CellRef::Text(text) => {
                self.texts.push_str(text);
                u8::try_from(text.len() + usize::from(SHORT_TEXT)).unwrap_or_else(|_| {
                    self.long_lengths.push(text.len());
                    LONG_TEXT
                })
            }
        };
        self.kinds.push(kind);
    }

    /// Like `push`, but spells out a number or a boolean.
    pub fn push_as_text(&mut self, cell: CellRef) {
        match cell {
            CellRef::Missing | CellRef::Text(_) => self.push(cell),
            other => self.push(CellRef::Text(&other.owned().to_string())),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = CellRef<'_>> {
        let mut numbers = self.numbers.iter().copied();
        let mut long_lengths = self.long_lengths.iter().copied();
        let mut texts = self.texts.as_str();
        self.kinds.iter().map_while(move |kind| {
            let length = match *kind {
                MISSING => return Some(CellRef::Missing),
                FALSE | TRUE => return Some(CellRef::Bool(*kind == TRUE)),
                NUMBER => return numbers.next().map(CellRef::Number),
                LONG_TEXT => long_lengths.next()?,
                short => usize::from(short - SHORT_TEXT),
            };
            let text;
            (text, texts) = texts.split_at(length);
            Some(CellRef::Text(text))
        })
    }

    pub fn present(&self) -> impl Iterator<Item = CellRef<'_>> {
        self.iter().filter(CellRef::is_present)
    }

    /// The cell in `row`. This walks all the cells before it, so use it only for messages.
    pub fn at(&self, row: usize) -> Cell {
        self.iter().nth(row).map_or(Cell::Missing, CellRef::owned)
    }

    /// Whether values repeat enough to name groups.
    pub fn has_few_values(&self) -> bool {
        self.count_distinct() <= (self.present().count() / 2).max(20)
    }

    /// Missing cells are not counted.
    pub fn count_distinct(&self) -> usize {
        let mut fingerprints: Vec<u64> = self.present().map(CellRef::fingerprint).collect();
        fingerprints.sort_unstable();
        fingerprints.dedup();
        fingerprints.len()
    }
}

impl<'a> FromIterator<CellRef<'a>> for Cells {
    fn from_iter<I: IntoIterator<Item = CellRef<'a>>>(all: I) -> Self {
        let mut cells = Self::default();
        for cell in all {
            cells.push(cell);
        }
        cells
    }
}
