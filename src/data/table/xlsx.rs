//! Reads one sheet of an xlsx workbook: the one that the user names, or else the first visible one that holds a table.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::cell::Cell;
use super::grid::Grid;
use super::notes::{Notes, Topic, quoted};
use super::room::Room;
use super::row::Row;
use super::settings::Settings;
use super::{dates, records};
use crate::util::decode::{other_kind, suffix_by_content};
use crate::util::text::suggest;

const SHEET: Topic = Topic { lead: "the sheet", remedy: "Set `sheet` for another" };
const NO_VALUE: Topic = Topic { lead: "errors, and formulas that were saved with no value, are missing", remedy: "" };
const MERGED: Topic =
    Topic { lead: "a merged cell's value was given to each of its rows, in its first column", remedy: "" };

const NOT_MERGED: Topic = Topic { lead: "merged cells that count only in their first row", remedy: "" };
const NOT_COMPUTED: Topic =
    Topic { lead: "formulas", remedy: "If they were never computed, open the file in a spreadsheet and save it" };

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

struct Sheet {
    name: String,
    rows: Vec<Row>,
    notes: Notes,
}

pub fn read<'a>(bytes: &[u8], settings: &'a Settings, room: Room) -> Result<Grid<'a>, String> {
    let not_a_workbook =
        |why: String| other_kind(bytes).filter(|_| suffix_by_content(bytes) != Some("xlsx")).unwrap_or(why);
    let archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable);
    check_unpacked_size(
        archive.map_err(|why| if bytes.starts_with(b"PK") { why } else { not_a_workbook(why) })?,
        room,
    )?;
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable).map_err(not_a_workbook)?;
    let mut unpacked = room;
    let mut sheet = match settings.sheet {
        Some(wanted) => {
            let name = sheet_named(&book, wanted)?;
            read_sheet(&mut book, name, &mut unpacked)?
        }
        None => first_table(&mut book, &mut unpacked)?,
    };
    let regions = book.merge_cells_by_sheet_name(&sheet.name);
    for merged in regions.inspect_err(|_| sheet.notes.add(NOT_MERGED, "their list is damaged")).unwrap_or_default() {
        fill_merged(&mut sheet, merged, &mut unpacked)?;
    }
    let mut grid = Grid::new(settings, None, room);
    grid.notes = sheet.notes;
    let mut last_line = 0;
    for row in sheet.rows.into_iter().take_while(|row| settings.reaches(row.line)) {
        grid.skip_empty_rows(row.line.saturating_sub(last_line + 1));
        last_line = row.line;
        grid.push(row)?;
    }
    Ok(grid)
}

fn sheet_named(book: &Book, wanted: &str) -> Result<String, String> {
    let names = book.sheet_names();
    // Excel does not tell names apart by letter case.
    let by_name = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
    let by_number = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    let unknown = || format!("it has no sheet {}; {}", quoted(wanted), suggest(wanted, &names));
    by_name.or_else(by_number).cloned().ok_or_else(unknown)
}

fn first_table(book: &mut Book, room: &mut Room) -> Result<Sheet, String> {
    let is_shown =
        |sheet: &&calamine::Sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet;
    let names: Vec<String> = book.sheets_metadata().iter().filter(is_shown).map(|sheet| sheet.name.clone()).collect();
    let mut chosen: Option<Sheet> = None;
    for name in &names {
        let sheet = read_sheet(book, name.clone(), room)?;
        // A sheet of one column is used only if no other has more, since it is often a cover.
        let is_table = sheet.rows.iter().filter(|row| row.filled().count() > 1).count() > 1;
        if is_table || chosen.as_ref().is_none_or(|chosen| chosen.rows.is_empty()) {
            chosen = Some(sheet);
        }
        if is_table {
            break;
        }
    }
    let mut chosen = chosen.ok_or("it has no visible sheet; set `sheet`")?;
    let others: Vec<String> = names.iter().filter(|name| **name != chosen.name).take(10).map(quoted).collect();
    if !others.is_empty() {
        chosen.notes.add(SHEET, format!("{}, and not {}", quoted(&chosen.name), others.join(", ")));
    }
    Ok(chosen)
}

/// Reads cell by cell, since calamine's `Range` allocates the whole rectangle, however empty it is.
fn read_sheet(book: &mut Book, name: String, room: &mut Room) -> Result<Sheet, String> {
    let mut rows = Vec::<Row>::new();
    let mut notes = Notes::default();
    let mut are_formulas_zero = None;
    let mut cells = book.worksheet_cells_reader(&name).map_err(unreadable)?;
    while let Some(next) = cells.next_cell_with_formula_metadata().map_err(unreadable)? {
        let has_no_result = next.formula.is_some() && next.value == DataRef::Empty;
        if has_no_result || matches!(next.value, DataRef::Error(_)) {
            notes.add(NO_VALUE, address(next.pos));
        }
        let value = cell(&next.value);
        if next.formula.is_some() {
            *are_formulas_zero.get_or_insert(true) &= value == Cell::Number(0.0);
        }
        let line = u64::from(next.pos.0) + 1;
        let last_line = rows.last().map(|row| row.line);
        let row = match rows.last_mut() {
            _ if value == Cell::Missing => continue,
            Some(row) if row.line == line => row,
            _ => rows.push_mut(Row {
                line,
                cells: Vec::new(),
                after_blank: last_line != Some(line - 1),
                spaces: 0,
                is_quoted: false,
            }),
        };
        set(row, next.pos.1 as usize, value, room)?;
    }
    drop(cells);
    if are_formulas_zero == Some(true) {
        notes.add(NOT_COMPUTED, "all have the value 0, as Polars and XlsxWriter leave them");
    }
    Ok(Sheet { name, rows, notes })
}

fn set(row: &mut Row, column: usize, value: Cell, room: &mut Room) -> Result<(), String> {
    room.take_text(&value)?;
    room.take_cells((column + 1).saturating_sub(row.cells.len()))?;
    row.cells.resize(row.cells.len().max(column + 1), Cell::Missing);
    row.cells[column] = value;
    Ok(())
}

/// A group's name that is merged over its rows belongs to each. A cell that is merged across is more often a title.
fn fill_merged(sheet: &mut Sheet, Dimensions { start, end }: Dimensions, room: &mut Room) -> Result<(), String> {
    let column = start.1 as usize;
    let Ok(top) = sheet.rows.binary_search_by_key(&(u64::from(start.0) + 1), |row| row.line) else { return Ok(()) };
    let value = sheet.rows[top].cells.get(column).cloned().unwrap_or(Cell::Missing);
    if value == Cell::Missing || start.0 >= end.0 || start.1 > end.1 {
        return Ok(());
    }
    // Regions may overlap in a crafted file, so the work on each is counted.
    room.take(column)?;
    // A year that heads its rows names them. An amount would be counted twice.
    let is_number = |cell: &Cell| matches!(cell, Cell::Number(_));
    let (left, rest) = sheet.rows[top].cells.split_at(column);
    let is_name = !is_number(&value) || (rest.len() > 1 && !left.iter().any(is_number));
    for row in sheet.rows[top + 1..].iter_mut().take_while(|row| is_name && row.line <= u64::from(end.0) + 1) {
        room.take(1)?;
        if row.cells.get(column).is_none_or(|cell| *cell == Cell::Missing) {
            set(row, column, value.clone(), room)?;
        }
    }
    sheet.notes.add(if is_name { MERGED } else { NOT_MERGED }, format_args!("{}:{}", address(start), address(end)));
    Ok(())
}

/// Such as `B3`.
fn address((row, column): (u32, u32)) -> String {
    let letters = std::iter::successors(Some(column), |column| (column / 26).checked_sub(1));
    let letters: Vec<char> = letters.map(|column| char::from(b'A' + (column % 26) as u8)).collect();
    format!("{}{}", letters.into_iter().rev().collect::<String>(), u64::from(row) + 1)
}

/// The sizes that a zip declares can be false, so each part is inflated and measured.
fn check_unpacked_size(mut archive: ZipArchive<Cursor<&[u8]>>, mut room: Room) -> Result<(), String> {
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
        DataRef::SharedString(text) => records::cell(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => records::cell(text),
        DataRef::DateTime(span) if span.is_duration() => Cell::Number(span.as_f64()),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let time = jiff::civil::Time::new(hour as i8, minute as i8, second as i8, i32::from(milli) * 1_000_000);
            let text = match moment.as_f64() < 1.0 {
                true => time.map(|time| time.to_string()),
                false => jiff::civil::Date::new(year as i16, month as i8, day as i8)
                    .and_then(|date| Ok(dates::iso(date.to_datetime(time?), None))),
            };
            // Excel has a 29 February 1900, which stays the number that it is stored as.
            text.map_or(Cell::Number(moment.as_f64()), |text| Cell::Text(text.into()))
        }
        DataRef::Float(_) | DataRef::Error(_) | DataRef::Empty => Cell::Missing,
    }
}
