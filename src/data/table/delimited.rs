//! CSV and TSV, with whichever of the usual separators the file turns out to use.

use std::borrow::Cow;
use std::collections::BTreeMap;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::cell::Cell;
use super::grid::{Grid, MAX_COLUMNS, Room, too_wide};
use super::header::Row;
use super::numbers::is_number;

/// In rising order of preference: a comma is the likeliest to stand inside a value.
const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];
const SAMPLE_ROWS: usize = 200;

/// `declared` is the separator that the file's format names.
pub fn read(bytes: &[u8], declared: u8, room: Room) -> Result<Grid, String> {
    let text = std::str::from_utf8(bytes).map_err(|error| format!("save it as UTF-8 ({error})"))?;
    let text = with_plain_line_ends(text.trim_start_matches('\u{feff}'));
    if has_too_wide_row(&text) {
        return Err(too_wide());
    }
    // A first line such as `sep=;` is how Excel names the separator. Its newline is kept, so line numbers stay right.
    let (separator, text) = match text.strip_prefix("sep=").map(str::as_bytes) {
        Some([named, b'\n', ..]) => (*named, &text[5..]),
        _ => (find_separator(&text, declared), &text[..]),
    };

    let mut grid = Grid::of_lines(room, separator == b';');
    let mut reader = reader(text, separator);
    let mut record = StringRecord::new();
    let mut unpacked = room;
    let mut after_blank = false;
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        unpacked.take_cells(record.len())?;
        if record.len() > MAX_COLUMNS {
            return Err(too_wide());
        }
        let start = record.position().map_or(0, csv::Position::byte) as usize;
        let end = reader.position().byte() as usize;
        let blank_lines = text[start..].bytes().take_while(|byte| *byte == b'\n').count() as u64;
        let line = record.position().map_or(1, csv::Position::line) + blank_lines;
        // The reader is lenient, and would let a stray quote swallow the rows up to the next one.
        let is_well_quoted = |field: &str| text[start..end].contains(&format!("\"{}\"", field.replace('"', "\"\"")));
        if !record.iter().filter(|field| field.contains('\n')).all(is_well_quoted) {
            return Err(format!(
                "a quote on line {line} is never closed; a quote inside a quoted field is written twice"
            ));
        }
        let row = Row { line, cells: record.iter().map(cell).collect(), after_blank: after_blank || blank_lines > 0 };
        after_blank = row.width() == 0;
        if !after_blank {
            grid.push(row)?;
        }
    }
    Ok(grid)
}

fn with_plain_line_ends(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once('\r') else { return text.into() };
    let mut plain = String::with_capacity(text.len());
    plain.push_str(first);
    for line in rest.split('\r') {
        plain.push('\n');
        plain.push_str(line.strip_prefix('\n').unwrap_or(line));
    }
    plain.into()
}

/// Checked before parsing, because the CSV reader allocates eight bytes for each field before a row can be counted.
fn has_too_wide_row(text: &str) -> bool {
    let mut is_quoted = false;
    let mut separators = 0;
    text.bytes().any(|byte| {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\n' if !is_quoted => separators = 0,
            _ => separators += usize::from(!is_quoted && SEPARATORS.contains(&byte)),
        }
        // A row may hold the other separators as text.
        separators > MAX_COLUMNS * SEPARATORS.len()
    })
}

pub(super) fn cell(field: &str) -> Cell {
    let field = field.trim();
    // After `, ` a quote does not open a quoted field, and is left in the text.
    let field = field
        .strip_prefix('"')
        .and_then(|inner| inner.strip_suffix('"'))
        .filter(|inner| !inner.contains('"'))
        .unwrap_or(field);
    if field.is_empty() { Cell::Missing } else { Cell::Text(field.into()) }
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The separator that splits the most rows into the same number of fields.
fn find_separator(text: &str, declared: u8) -> u8 {
    let agreeing_rows = |separator: u8| {
        let records = reader(text, separator).into_records().map_while(Result::ok);
        let rows: Vec<StringRecord> =
            records.filter(|row| !row.as_slice().trim().is_empty()).take(SAMPLE_ROWS).collect();
        let mut widths = BTreeMap::new();
        rows.iter().for_each(|row| *widths.entry(row.len()).or_insert(0) += 1);
        let (width, count) = widths.into_iter().max_by_key(|(width, count)| (*count, *width))?;
        // A single name above rows like `1,5` is one column with decimal commas, not a title above two columns.
        let header = rows.iter().find(|row| row.len() == width)?;
        let splits_numbers =
            separator == b',' && rows[0].len() == 1 && header.iter().all(|field| is_number(&cell(field)));
        let splits_prose = declared == b'\t' && separator != declared && rows[0].len() == 1;
        (width > 1 && !splits_numbers && !splits_prose).then_some(count)
    };
    let best = SEPARATORS
        .into_iter()
        .filter_map(|separator| Some((separator, agreeing_rows(separator)?)))
        .max_by_key(|(_, rows)| *rows);
    let header_splits =
        |separator: &u8| reader(text, *separator).into_records().flatten().next().is_some_and(|row| row.len() > 1);
    // A file of one column has no separator, so use ASCII's unit separator, which text is unlikely to hold.
    best.map(|(separator, _)| separator).or_else(|| SEPARATORS.into_iter().find(header_splits)).unwrap_or(0x1f)
}
