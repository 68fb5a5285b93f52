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
    why_text: Option<String>,
    may_name_groups: bool,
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

/// A column whose kind is being worked out.
pub struct Pending {
    pub name: String,
    pub cells: Cells,
    pub kind: Option<ColumnKind>,
    /// What keeps it from being numbers or dates, if it mostly looks like them.
    pub why_text: Option<String>,
    /// Its values were written as labels are, such as `5%` or `2024Q1`.
    pub may_name_groups: bool,
}

impl Pending {
    pub fn new(name: String, cells: Cells) -> Self {
        Self { name, cells, kind: None, why_text: None, may_name_groups: false }
    }
}

impl Column {
    pub(super) fn new(Pending { name, cells, why_text, may_name_groups, .. }: Pending, kind: ColumnKind) -> Self {
        Self { name, kind, packed: cells, why_text, may_name_groups, unpacked: OnceLock::new() }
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

    /// The cells from `row` on, unpacked one at a time.
    pub(crate) fn cells_from(&self, row: usize) -> impl Iterator<Item = Cell> {
        self.packed.iter().skip(row).map(CellRef::owned)
    }

    pub(in crate::data) fn iter(&self) -> impl Iterator<Item = CellRef<'_>> {
        self.packed.iter()
    }

    /// What keeps a column that mostly looks like numbers or dates from being that.
    pub(crate) fn why_text(&self) -> Option<&str> {
        self.why_text.as_deref()
    }

    /// Whether it can stand where categories are needed, as few doses such as `5%` or quarters such as `2024Q1` can.
    pub(crate) fn names_groups(&self) -> bool {
        matches!(self.kind, ColumnKind::Categorical | ColumnKind::Boolean)
            || (self.may_name_groups && self.packed.has_few_values())
    }

    pub(crate) fn missing_ratio(&self) -> f64 {
        (self.packed.len() - self.packed.present().count()) as f64 / self.packed.len().max(1) as f64
    }

    /// How many different values it has.
    pub(crate) fn count_distinct(&self) -> usize {
        self.packed.count_distinct()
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
