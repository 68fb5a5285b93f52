//! What the readers of a table's columns share.

use super::column::Pending;
use super::missing::Missing;
use super::notes::{Notes, quoted};
use super::settings::Settings;

/// What is known of the file that the cells came from.
pub struct Context<'a> {
    pub settings: &'a Settings<'a>,
    pub notes: &'a mut Notes,
    /// The line number of each row. It is empty for a file that has no lines.
    pub lines: &'a [u64],
    /// The file's separator suggests a locale that writes `1.234` for 1234.
    pub may_group_with_dots: bool,
    /// What counts as missing in a column of texts.
    pub among_texts: Missing<'a>,
    /// What counts as missing in a column of numbers or dates.
    pub among_values: Missing<'a>,
}

impl Context<'_> {
    pub fn line_of(&self, row: usize) -> u64 {
        self.lines.get(row).copied().unwrap_or(row as u64 + 1)
    }

    /// Quotes a cell, and says where it is.
    pub fn cell_at(&self, column: &Pending, row: usize) -> String {
        let place = if self.lines.is_empty() { "in row" } else { "on line" };
        format!("{} {place} {} of column {}", quoted(column.cells.at(row)), self.line_of(row), quoted(&column.name))
    }
}
