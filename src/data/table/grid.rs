//! Turns a file's rows into columns, skipping titles, empty rows and empty margins.

use std::collections::HashSet;

use super::cell::Cell;
use super::cells::{CellRef, Cells};
use super::column::Column;
use super::columns::Spelling;
use super::header::Row;
use super::{columns, header};

/// Each column costs memory however few cells it has, so their number has its own limit.
pub const MAX_COLUMNS: usize = 200_000;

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

/// Takes rows one by one. Once it has seen enough to find the header, it keeps them only as packed columns.
pub struct Grid {
    room: Room,
    /// The file's separator suggests a locale that writes `1.234` for a thousand and more.
    may_group_with_dots: bool,
    /// True for CSV and TSV, where a row with the wrong number of fields is a mistake. In a sheet it is not.
    typed_by_line: bool,
    /// The first rows, until the header is found among them.
    sample: Vec<Row>,
    header: Option<Row>,
    columns: Vec<Cells>,
    /// The line number of each row below the header.
    lines: Vec<u64>,
    /// The first line below the header that has only one field. That is an error in a table of more than two columns.
    lone_field: Option<u64>,
}

pub fn too_wide() -> String {
    format!("it has more than {MAX_COLUMNS} columns")
}

impl Grid {
    pub fn of_lines(room: Room, may_group_with_dots: bool) -> Self {
        Self { may_group_with_dots, typed_by_line: true, ..Self::of_sheet(room) }
    }

    pub fn of_sheet(room: Room) -> Self {
        Self {
            room,
            may_group_with_dots: false,
            typed_by_line: false,
            sample: Vec::new(),
            header: None,
            columns: Vec::new(),
            lines: Vec::new(),
            lone_field: None,
        }
    }

    /// `row` must not be empty.
    pub fn push(&mut self, row: Row) -> Result<(), String> {
        let Some(header) = &self.header else {
            self.sample.push(row);
            return if self.sample.len() < header::SAMPLE_ROWS { Ok(()) } else { self.find_header() };
        };
        let width = self.columns.len().max(row.width());
        if self.typed_by_line {
            if row.width() > header.cells.len() {
                return Err(misfit(row.line, row.cells.len(), header));
            }
            self.lone_field = self.lone_field.or((row.cells.len() == 1).then_some(row.line));
            if let Some(line) = self.lone_field.filter(|_| width > 2) {
                return Err(misfit(line, 1, header));
            }
        }
        if width > MAX_COLUMNS {
            return Err(too_wide());
        }
        let rows_before = self.lines.len();
        self.room.take_cells(width + (width - self.columns.len()) * rows_before)?;
        self.columns.resize_with(width, || std::iter::repeat_n(CellRef::Missing, rows_before).collect());
        for (i, column) in self.columns.iter_mut().enumerate() {
            column.push(row.cells.get(i).map_or(CellRef::Missing, Cell::borrowed));
        }
        self.lines.push(row.line);
        Ok(())
    }

    fn find_header(&mut self) -> Result<(), String> {
        let at = header::find(&self.sample)?;
        let mut rows = std::mem::take(&mut self.sample).into_iter().skip(at);
        let header = rows.next().ok_or("it is empty")?;
        self.columns.resize(header.width(), Cells::default());
        self.header = Some(header);
        rows.try_for_each(|row| self.push(row))
    }

    pub fn into_columns(mut self) -> Result<Vec<Column>, String> {
        if self.header.is_none() {
            self.find_header()?;
        }
        let header = self.header.ok_or("it is empty")?;
        let mut named = Vec::new();
        let mut names = HashSet::new();
        for (i, cells) in self.columns.into_iter().enumerate() {
            let name = match header.cells.get(i) {
                Some(Cell::Missing) | None if cells.present().next().is_none() => continue,
                Some(Cell::Missing) | None => format!("column_{}", named.len() + 1),
                Some(name) => name.to_string(),
            };
            if !names.insert(name.clone()) {
                return Err(format!("the header on line {} has two columns named `{name}`", header.line));
            }
            named.push((name, cells));
        }
        columns::interpret(named, &Spelling { lines: &self.lines, may_group_with_dots: self.may_group_with_dots })
    }
}

fn misfit(line: u64, fields: usize, header: &Row) -> String {
    let found = crate::util::text::counted(fields, "field");
    format!("line {line} has {found}, and the header on line {} has {}", header.line, header.cells.len())
}
