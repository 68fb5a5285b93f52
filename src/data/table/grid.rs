//! Turns a file's rows into columns. It skips what stands around and between the data, and says so in the notes.

use std::collections::VecDeque;

use super::cell::Cell;
use super::cells::{CellRef, Cells};
use super::column::Column;
use super::header::Start;
use super::notes::{Notes, Topic};
use super::room::{MAX_COLUMNS, Room, too_wide};
use super::row::{Row, Shape, shapes_of};
use super::settings::{Header, Settings};
use super::{columns, footer, header, names};
use crate::util::text::counted;

/// The header is looked for among this many rows.
const FIRST_ROWS: usize = 200;
/// The footer is looked for among this many rows.
const LAST_ROWS: usize = 30;
/// Rows take far more memory than packed columns, so of a wide table fewer are kept.
const CELLS_KEPT: usize = 100_000;
const LEAST_ROWS_KEPT: usize = 8;

const HEADER: Topic = Topic { lead: "the header", remedy: "Set `header_line` or `no_header` if that is wrong" };
const SKIPPED: Topic = Topic { lead: "rows skipped", remedy: "Set `last_data_line` to keep all below the header" };
const ABOVE: Topic = Topic { lead: "titles skipped", remedy: "" };
const EMPTY: Topic = Topic { lead: "empty rows skipped", remedy: "" };
const SHORT: Topic = Topic { lead: "short lines were filled with missing cells", remedy: "" };
const TOTALS: Topic =
    Topic { lead: "rows that may be totals were kept as data", remedy: "Set `last_data_line` to end above one" };

/// Takes rows one by one. Between the first rows and the last, it keeps them only as packed columns.
pub struct Grid<'a> {
    settings: &'a Settings<'a>,
    pub notes: Notes,
    room: Room,
    /// `None` for a sheet, where a row of another length is no mistake.
    separator: Option<u8>,
    /// The first rows until the table's start is found among them, and then the last rows.
    held: VecDeque<Row>,
    has_started: bool,
    header: Option<Row>,
    /// What the first rows of data hold in each column.
    shapes: Vec<Shape>,
    /// Some column has numbers, dates or booleans.
    has_values: bool,
    columns: Vec<Cells>,
    /// The line number of each row in `columns`.
    lines: Vec<u64>,
    /// How many of those rows follow an empty one.
    gaps: usize,
    empty_rows: u64,
}

impl<'a> Grid<'a> {
    pub fn new(settings: &'a Settings, separator: Option<u8>, room: Room) -> Self {
        Self {
            settings,
            notes: Notes::default(),
            room,
            separator,
            held: VecDeque::new(),
            has_started: false,
            header: None,
            shapes: Vec::new(),
            has_values: false,
            columns: Vec::new(),
            lines: Vec::new(),
            gaps: 0,
            empty_rows: 0,
        }
    }

    /// Counts empty rows for the notes, unless they stand above everything.
    pub fn skip_empty_rows(&mut self, count: u64) {
        if self.has_started || !self.held.is_empty() {
            self.empty_rows += count;
        }
    }

    /// `row` must not be empty.
    pub fn push(&mut self, row: Row) -> Result<(), String> {
        if row.line < self.settings.first_line() || (self.has_started && row.line < self.settings.first_data_line) {
            return Ok(());
        }
        if !self.has_started && self.held.len() < 3 && row.is_rule() && self.settings.skips_rows() {
            self.notes.add(SKIPPED, row.described());
            return Ok(());
        }
        let most_rows = (CELLS_KEPT / row.cells.len()).max(LEAST_ROWS_KEPT);
        self.held.push_back(row);
        if !self.has_started && self.held.len() >= FIRST_ROWS.min(most_rows) {
            self.start()?;
        }
        if self.has_started { self.pack_all_but(LAST_ROWS.min(most_rows)) } else { Ok(()) }
    }

    /// Takes the titles and the header out of the rows that are held.
    fn start(&mut self) -> Result<(), String> {
        let rows = self.held.make_contiguous();
        let above_data = rows.partition_point(|row| row.line < self.settings.first_data_line);
        let is_guessed = self.settings.header == Header::Unknown && self.settings.first_data_line == 0;
        let start = match self.settings.header {
            Header::OnLine(line) if rows.first().is_none_or(|row| row.line != line) => {
                return Err(format!("`header_line` is {line}, which is empty or past the end"));
            }
            _ if rows.is_empty() => return Err("it is empty".to_owned()),
            Header::OnLine(_) => Start::Header(0),
            Header::Unknown if is_guessed => header::find(rows)?,
            Header::Unknown if above_data > 0 => Start::Header(header::first_full_row(rows).min(above_data - 1)),
            _ if self.settings.first_data_line > 0 => Start::Data(0),
            _ => Start::Data(header::first_full_row(rows)),
        };
        let (Start::Header(at) | Start::Data(at)) = start;
        let mut titles: Vec<Row> = self.held.drain(..at).collect();
        match start {
            Start::Header(_) => self.take_header(&mut titles),
            Start::Data(_) if is_guessed => {
                let first = self.held[0].described();
                self.notes.add(HEADER, format!("there is none, since {first} looks like data"));
            }
            Start::Data(_) => {}
        }
        for title in titles {
            self.notes.add(ABOVE, title.described());
        }
        self.shapes = shapes_of(self.held.make_contiguous());
        self.has_values = self.shapes.iter().any(|shape| shape.is_value());
        if let Some(header) = &self.header {
            // A long line of notes adds no columns.
            let widest = if self.separator.is_some() { header.cells.len() } else { usize::MAX };
            self.shapes.resize(self.shapes.len().clamp(header.width(), widest), Shape::Word);
        }
        self.has_started = true;
        Ok(())
    }

    fn take_header(&mut self, titles: &mut Vec<Row>) {
        let Some(mut header) = self.held.pop_front() else { return };
        self.held.retain(|row| row.line >= self.settings.first_data_line);
        let is_set_apart = self.held.front().is_some_and(|first| first.after_blank);
        let is_unusual = is_set_apart || header.cells.iter().any(|cell| Shape::of(cell).is_value());
        if let Some(joined) = titles.last().and_then(|above| names::join_with_groups(above, &header)) {
            let above = titles.pop().map_or(0, |above| above.line);
            self.notes.add(HEADER, format!("lines {above} and {} together", header.line));
            header = joined;
            // pandas names the index in a row of its own.
            let names_index = |row: &mut Row| header.cells[0] == Cell::Missing && row.width() == 1;
            if let Some(mut index) = self.held.pop_front_if(names_index) {
                header.cells[0] = index.cells.swap_remove(0);
            }
        } else if self.settings.header == Header::Unknown && (is_unusual || !titles.is_empty()) {
            self.notes.add(HEADER, header.described());
        }
        if self.separator.is_some() && header::lacks_row_names(&header, self.held.make_contiguous()) {
            self.notes.add(HEADER, "it is one field short, so the first column was taken for row names");
            header.cells.insert(0, Cell::Missing);
        }
        if let Some(units) = self.held.pop_front_if(|row| self.settings.skips_rows() && has_only_units(row)) {
            self.notes.add(SKIPPED, units.described());
        }
        self.columns.resize(header.width(), Cells::default());
        self.header = Some(header);
    }

    fn pack_all_but(&mut self, kept: usize) -> Result<(), String> {
        while self.held.len() > kept
            && let Some(row) = self.held.pop_front()
        {
            let is_header_again = self.header.as_ref().is_some_and(|header| header.cells == row.cells);
            let is_comment = row.is_comment() && (row.cells.len() == 1 || row.fit(&self.shapes).alike == 0);
            let stands_out = self.has_values || row.cells.len() < self.shapes.len();
            if (is_header_again || is_comment) && stands_out && self.settings.skips_rows() {
                self.notes.add(SKIPPED, row.described());
                continue;
            }
            if self.has_values && self.settings.skips_rows() && footer::says_total(&row) {
                self.notes.add(TOTALS, row.described());
            }
            self.pack(&row)?;
        }
        Ok(())
    }

    fn pack(&mut self, row: &Row) -> Result<(), String> {
        let width = self.columns.len().max(row.width());
        if self.separator.is_some() {
            self.check_length(row)?;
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
        self.gaps += usize::from(row.after_blank && rows_before > 0);
        self.lines.push(row.line);
        Ok(())
    }

    fn check_length(&mut self, row: &Row) -> Result<(), String> {
        let fields = row.cells.len();
        if let Some(header) = &self.header
            && (row.width() > header.cells.len() || (fields == 1 && self.columns.len() > 2))
        {
            return Err(format!(
                "line {} has {}, and the header on line {} has {}; mend the line, or set `separator`, `header_line` or `no_header`",
                row.line,
                counted(fields, "field"),
                header.line,
                header.cells.len()
            ));
        }
        if fields < self.columns.len().max(self.shapes.len()) {
            self.notes.add(SHORT, format_args!("line {}", row.line));
        }
        Ok(())
    }

    /// Packs the last rows, but for notes and totals below the data.
    fn end(&mut self) -> Result<(), String> {
        let rows = self.held.make_contiguous();
        let gaps = self.gaps + rows.iter().skip(1).filter(|row| row.after_blank && row.filled().count() > 1).count();
        let at = footer::start(rows, &footer::Body { shapes: &self.shapes, has_gaps: gaps > 1 });
        let mut skipped = self.held.split_off(at);
        self.pack_all_but(1)?;
        if let Some(total) = self.held.pop_front_if(|last| footer::is_total(last, &self.columns, &self.shapes)) {
            skipped.push_front(total);
        }
        // One that is labelled as a total is noted when it is packed.
        let may_be_total = |last: &&Row| !footer::says_total(last) && footer::may_be_total(last, &self.columns);
        if let Some(last) = self.held.front().filter(may_be_total) {
            self.notes.add(TOTALS, last.described());
        }
        self.pack_all_but(0)?;
        for row in skipped {
            self.notes.add(SKIPPED, row.described());
        }
        Ok(())
    }

    pub fn into_columns(mut self) -> Result<(Vec<Column>, Notes), String> {
        if !self.has_started {
            self.start()?;
        }
        if self.settings.skips_rows() {
            self.end()?;
        }
        self.pack_all_but(0)?;
        if self.empty_rows > 0 {
            self.notes.add(EMPTY, self.empty_rows);
        }
        let named = names::name_columns(self.header.as_ref(), self.columns, &mut self.notes)?;
        let may_group_with_dots = self.separator == Some(b';');
        let columns = columns::of_texts(named, &self.lines, may_group_with_dots, self.settings, &mut self.notes);
        Ok((columns, self.notes))
    }
}

/// Whether `row` is like `,(kg),[m]`.
fn has_only_units(row: &Row) -> bool {
    let is_unit = |text: &&str| {
        text.starts_with(['(', '[']) && text.ends_with([')', ']']) && !text.contains(|c: char| c.is_ascii_digit())
    };
    row.cells.len() > 1 && row.texts().filter(is_unit).count() == row.filled().count()
}
