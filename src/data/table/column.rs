//! One column of a table.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::cell::Cell;
use super::cells::{CellRef, Cells};

/// One column of a [`Table`].
#[derive(Clone, Debug)]
pub struct Column {
    pub(super) name: String,
    pub(super) kind: ColumnKind,
    pub(super) packed: Cells,
    /// Filled on the first call of `cells`, since it takes far more memory than `packed`.
    unpacked: OnceLock<Vec<Cell>>,
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind && self.packed == other.packed
    }
}

/// What a column holds, judged from its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnKind {
    /// True and false.
    Boolean,
    /// Numbers.
    Numeric,
    /// Dates, with or without a time.
    Datetime,
    /// Few distinct texts.
    Categorical,
    /// Many distinct texts.
    Text,
}

impl Column {
    pub(super) fn new(name: String, kind: ColumnKind, packed: Cells) -> Self {
        Self { name, kind, packed, unpacked: OnceLock::new() }
    }

    /// The column's name, from the table's header.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it holds.
    pub fn kind(&self) -> ColumnKind {
        self.kind
    }

    /// The column's cells, one for each row.
    pub fn cells(&self) -> &[Cell] {
        self.unpacked.get_or_init(|| self.packed.iter().map(CellRef::owned).collect())
    }

    pub(in crate::data) fn iter(&self) -> impl Iterator<Item = CellRef<'_>> {
        self.packed.iter()
    }

    pub(crate) fn missing_ratio(&self) -> f64 {
        (self.packed.len() - self.packed.present().count()) as f64 / self.packed.len().max(1) as f64
    }

    pub(crate) fn levels(&self) -> Vec<Cell> {
        self.distinct().map(CellRef::owned).collect()
    }

    /// The values that are present, each once, in the order first seen.
    pub(super) fn distinct(&self) -> impl Iterator<Item = CellRef<'_>> {
        let mut seen = HashSet::new();
        self.packed.present().filter(move |cell| seen.insert(cell.fingerprint()))
    }
}

impl ColumnKind {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Numeric => "numeric",
            Self::Datetime => "datetime",
            Self::Categorical => "categorical",
            Self::Text => "text",
        }
    }
}
