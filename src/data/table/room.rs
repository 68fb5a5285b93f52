//! Bounds on what a table may unpack to.

use super::cell::Cell;

/// Each column costs memory however few cells it has, so their number has its own limit.
pub const MAX_COLUMNS: usize = 200_000;

pub fn too_wide() -> String {
    format!("it has more than {MAX_COLUMNS} columns")
}

/// What is left of the size that a table may unpack to.
#[derive(Clone, Copy)]
pub struct Room {
    left: usize,
    max: usize,
}

impl Room {
    /// Every cell counts as at least this many bytes, so that a file of empty cells is bounded too.
    const LEAST_CELL_BYTES: usize = 8;

    pub fn new(max: usize) -> Self {
        Self { left: max, max }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    pub fn take(&mut self, bytes: usize) -> Result<(), String> {
        let too_large = || format!("it unpacks to more than limits.value_bytes ({}, at 8 or more a cell)", self.max);
        self.left = self.left.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    pub fn take_cells(&mut self, count: usize) -> Result<(), String> {
        self.take(count.saturating_mul(Self::LEAST_CELL_BYTES))
    }

    /// Counts the bytes of a text cell beyond the minimum that `take_cells` counts for every cell.
    pub fn take_text(&mut self, cell: &Cell) -> Result<(), String> {
        let Cell::Text(text) = cell else { return Ok(()) };
        self.take(text.len().saturating_sub(Self::LEAST_CELL_BYTES))
    }
}
