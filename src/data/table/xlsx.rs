//! Reads an xlsx workbook: the first of its visible sheets that holds a table.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, Xlsx};

use super::cell::Cell;
use super::grid::{Grid, Room};
use super::header::Row;
use super::{dates, delimited};

pub fn read(bytes: &[u8], room: Room) -> Result<Grid, String> {
    check_unpacked_size(bytes, room)?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut chosen = Vec::new();
    let is_shown = |sheet: &&calamine::Sheet| {
        sheet.visible == calamine::SheetVisible::Visible && sheet.typ == calamine::SheetType::WorkSheet
    };
    let sheets: Vec<String> = book.sheets_metadata().iter().filter(is_shown).map(|sheet| sheet.name.clone()).collect();
    let mut unpacked = room;
    for sheet in sheets {
        // Read cell by cell, since calamine's `Range` allocates the whole rectangle, however empty it is.
        let mut cells = book.worksheet_cells_reader(&sheet).map_err(unreadable)?;
        let mut rows = Vec::<Row>::new();
        while let Some(next) = cells.next_cell().map_err(unreadable)? {
            let (index, column) = next.get_position();
            let value = cell(next.get_value());
            let line = u64::from(index) + 1;
            let column = column as usize;
            let last_line = rows.last().map(|row| row.line);
            let row = match rows.last_mut() {
                _ if value == Cell::Missing => continue,
                Some(row) if row.line == line => row,
                _ => rows.push_mut(Row { line, cells: Vec::new(), after_blank: last_line != Some(line - 1) }),
            };
            unpacked.take_text(&value)?;
            unpacked.take_cells((column + 1).saturating_sub(row.cells.len()))?;
            row.cells.resize(row.cells.len().max(column + 1), Cell::Missing);
            row.cells[column] = value;
        }
        // A sheet of one column is used only if no other has more, since it is often a cover.
        let is_table = rows.iter().filter(|row| row.filled().count() > 1).count() > 1;
        if is_table || chosen.is_empty() {
            chosen = rows;
        }
        if is_table {
            break;
        }
    }
    let mut grid = Grid::of_sheet(room);
    chosen.into_iter().try_for_each(|row| grid.push(row))?;
    Ok(grid)
}

/// The sizes that a zip declares can be false, so each part is inflated and measured.
fn check_unpacked_size(bytes: &[u8], mut room: Room) -> Result<(), String> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(unreadable)?;
        room.clone().take(usize::try_from(part.size()).unwrap_or(usize::MAX))?;
        let inflated =
            io::copy(&mut part.take((room.left() as u64).saturating_add(1)), &mut io::sink()).map_err(unreadable)?;
        room.take(inflated as usize)?;
    }
    Ok(())
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("it is not a readable xlsx workbook ({error})")
}

fn cell(value: &DataRef) -> Cell {
    match value {
        DataRef::Int(whole) => Cell::Number(*whole as f64),
        DataRef::Float(number) if number.is_finite() => Cell::Number(*number),
        DataRef::Bool(truth) => Cell::Bool(*truth),
        DataRef::SharedString(text) => delimited::cell(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => delimited::cell(text),
        DataRef::DateTime(span) if span.is_duration() => Cell::Number(span.as_f64()),
        DataRef::DateTime(time) if time.as_f64() < 1.0 => {
            let (.., hour, minute, second, _) = time.to_ymd_hms_milli();
            Cell::Text(format!("{hour:02}:{minute:02}:{second:02}").into())
        }
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
            let moment = jiff::civil::DateTime::new(
                year as i16,
                month as i8,
                day as i8,
                hour as i8,
                minute as i8,
                second as i8,
                0,
            );
            moment.map_or(Cell::Missing, dates::iso)
        }
        DataRef::Float(_) | DataRef::Error(_) | DataRef::Empty => Cell::Missing,
    }
}
