//! Tables. The same data gives the same table however it was saved. Where the file leaves a doubt, a note says what was
//! guessed, or an error says what to set.

mod cell;
mod cells;
mod column;
mod columns;
mod context;
mod date_columns;
mod dates;
mod delimited;
mod footer;
mod grid;
mod header;
mod missing;
mod names;
mod notes;
mod number_columns;
mod numbers;
mod numbers_as_names;
mod parquet;
mod records;
mod room;
mod row;
mod separator;
mod settings;
#[cfg(test)]
mod tests;
mod xlsx;

use std::collections::HashSet;
use std::fmt::{self, Write};

pub use self::cell::Cell;
pub use self::cells::CellRef;
pub use self::column::{Column, ColumnKind};
use self::settings::Settings;
use super::error::bad_input;
use crate::failure::Failure;
use crate::proto::{self, TableFormat};
use crate::util::text::{clip, counted};

const COLUMNS_DESCRIBED: usize = 40;

/// Named columns of equal length.
#[derive(Clone, Debug)]
pub struct Table {
    columns: Vec<Column>,
    notes: Vec<String>,
    refusal: Option<String>,
    /// The file that the table was read from. It is kept so that passing the table on never encodes it again.
    file: proto::Table,
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.columns == other.columns
    }
}

impl Table {
    /// A table of these columns, which need distinct names and equal lengths.
    pub fn new(columns: Vec<(String, Vec<Cell>)>) -> Result<Self, Failure> {
        let names: HashSet<&String> = columns.iter().map(|(name, _)| name).collect();
        if names.is_empty()
            || names.len() < columns.len()
            || columns.iter().any(|(_, cells)| cells.len() != columns[0].1.len())
        {
            return Err(bad_table("a table needs columns with distinct names and equal lengths"));
        }
        let data = parquet::write(&columns).map_err(bad_table)?.into();
        // Read the table back from its stored form, so that it is the same before and after a restart.
        Self::read(proto::Table { format: TableFormat::Parquet.into(), data, settings: None }, usize::MAX)
    }

    pub(crate) fn read(file: proto::Table, max_bytes: usize) -> Result<Self, Failure> {
        let settings = Settings::of(&file).map_err(bad_table)?;
        let room = room::Room::new(max_bytes);
        let read = std::panic::catch_unwind(|| match file.format() {
            TableFormat::Csv => delimited::read(&file.data, b',', &settings, room)?.into_columns(),
            TableFormat::Tsv => delimited::read(&file.data, b'\t', &settings, room)?.into_columns(),
            TableFormat::Xlsx => xlsx::read(&file.data, &settings, room)?.into_columns(),
            TableFormat::Parquet => parquet::read(&file.data, &settings, room),
            TableFormat::Unspecified => Err("its format is not set".to_owned()),
        });
        let (columns, mut notes) = read.unwrap_or_else(|_| Err("the file is damaged".to_owned())).map_err(bad_table)?;
        Ok(Self { columns, refusal: notes.refusal.take(), notes: notes.into_lines(), file })
    }

    /// Fails if its numbers could be read two ways. Only a new input is held to this, so that a run which an earlier
    /// release began goes on, with such a column as text.
    pub(crate) fn check_as_input(&self) -> Result<(), Failure> {
        self.refusal.as_ref().map_or(Ok(()), |why| Err(bad_table(why)))
    }

    /// Each guess that reading the file took, and what was skipped or taken as missing. A plain file has none.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub(crate) fn file(&self) -> &proto::Table {
        &self.file
    }

    /// The columns, in the file's order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column with exactly this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The number of rows, without the header.
    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, |column| column.packed.len())
    }

    pub(crate) fn describe(&self) -> String {
        let mut text =
            format!("a table of {} and {}", counted(self.rows(), "row"), counted(self.columns.len(), "column"));
        for column in self.columns.iter().take(COLUMNS_DESCRIBED) {
            let examples: Vec<String> =
                column.distinct().take(3).map(|cell| clip(&cell.owned().to_string(), 20)).collect();
            let name = clip(&column.name, 200);
            let kind = column.kind.word();
            let missing = column.missing_ratio() * 100.0;
            let _ = write!(
                text,
                "\n- {name}: {kind}, {missing:.0}% missing, {} distinct, such as {}",
                column.count_distinct(),
                examples.join(", ")
            );
        }
        if self.columns.len() > COLUMNS_DESCRIBED {
            let _ = write!(text, "\n- and {} more", self.columns.len() - COLUMNS_DESCRIBED);
        }
        for note in &self.notes {
            let _ = write!(text, "\nNote on how it was read: {note}");
        }
        text
    }
}

fn bad_table(reason: impl fmt::Display) -> Failure {
    bad_input(format!("cannot read the table: {reason}"))
}
