//! Reads CSV and TSV, with whichever of the usual separators and kinds of quoting the file turns out to use.

use std::borrow::Cow;

use super::grid::Grid;
use super::notes::{Notes, Topic};
use super::records::{Quotes, Quoting, Record, Records, from_line, without_backslashes, without_spaces_before_quotes};
use super::room::{MAX_COLUMNS, Room, too_wide};
use super::separator::{self, SEPARATORS};
use super::settings::{Header, Settings};
use crate::util::decode::{NotText, decode, other_kind};
use crate::util::text::first_bytes;

const SEPARATOR: Topic = Topic { lead: "the separator", remedy: "Set `separator` if that is wrong" };
const QUOTES: Topic = Topic { lead: "quotes", remedy: "" };
const MISPLACED_QUOTES: Topic =
    Topic { lead: "quotes that end inside a field were dropped", remedy: "Write a quote in a quoted field twice" };
const BACKSLASHES: Topic =
    Topic { lead: "backslashes", remedy: "If they are escapes, export the table as standard CSV" };

/// `declared` is the separator that the file's format names.
pub fn read<'a>(bytes: &[u8], declared: u8, settings: &'a Settings, room: Room) -> Result<Grid<'a>, String> {
    let text = decode(bytes, settings.encoding).map_err(NotText::or_set_encoding)?;
    let text = text.trim_start_matches('\u{feff}');
    if text.lines().next().is_some_and(|line| first_bytes(line, 200).contains('\0')) {
        let utf16 = || "it has zero bytes, as UTF-16 with no byte-order mark does; set `encoding`".to_owned();
        return Err(other_kind(bytes).unwrap_or_else(utf16));
    }
    // A first line such as `sep=;` is how Excel names the separator.
    let named = match text.as_bytes() {
        [b's', b'e', b'p', b'=', named, b'\r' | b'\n', ..] if settings.header != Header::OnLine(1) => Some(*named),
        _ => None,
    };
    let first_line = settings.first_line().max(1 + u64::from(named.is_some()));
    let text = from_line(text, first_line);
    let given = settings.separator.or(named);
    let separator = given.unwrap_or_else(|| separator::find(text, declared));
    if has_too_wide_row(text, separator) {
        return Err(too_wide());
    }
    let mut grid = Grid::new(settings, Some(separator), room);
    if given.is_none() {
        note_separator(text, separator, declared, &mut grid);
    }
    let (text, quoting) = with_quoting(without_spaces_before_quotes(text, separator), separator, &mut grid.notes);
    let records = Records::new(&text, first_line, separator, quoting);
    fill(&mut grid, records.take_while(|record| settings.reaches(record.row.line)), room)?;
    Ok(grid)
}

fn fill(grid: &mut Grid, records: impl Iterator<Item = Record>, mut room: Room) -> Result<(), String> {
    let mut after_blank = false;
    for Record { mut row, empty_lines_before, quotes } in records {
        room.take_cells(row.cells.len())?;
        if row.cells.len() > MAX_COLUMNS {
            return Err(too_wide());
        }
        match quotes {
            Quotes::Regular | Quotes::InText => {}
            Quotes::Misplaced => grid.notes.add(MISPLACED_QUOTES, row.described()),
            Quotes::Runaway => {
                let line = row.line;
                return Err(format!(
                    "a quote on line {line} is never closed; a quote inside a quoted field is written twice"
                ));
            }
        }
        row.after_blank |= after_blank;
        after_blank = row.width() == 0;
        grid.skip_empty_rows(empty_lines_before + u64::from(after_blank));
        if !after_blank {
            grid.push(row)?;
        }
    }
    Ok(())
}

fn note_separator(text: &str, separator: u8, declared: u8, grid: &mut Grid) {
    let words = |separator: u8| match separator {
        b'\t' => "a tab".to_owned(),
        b' ' => "a space".to_owned(),
        other => format!("`{}`", char::from(other)),
    };
    if separator == declared {
        if separator::may_be_decimal_comma(text) {
            grid.notes.add(SEPARATOR, "`,`, though the lines could also be one column with decimal commas");
        }
        return;
    }
    if separator != separator::NONE {
        grid.notes.add(SEPARATOR, words(separator));
        return;
    }
    let unquoted: String = first_bytes(text, 1 << 16).split('"').step_by(2).collect();
    if let Some(held) = SEPARATORS.into_iter().find(|separator| unquoted.as_bytes().contains(separator)) {
        grid.notes.add(SEPARATOR, format!("there is none, and {} is part of the one column's values", words(held)));
    }
}

/// The text to parse, and how. Quoting is the usual one, unless the file breaks its rules and keeps those of another.
fn with_quoting<'a>(text: Cow<'a, str>, separator: u8, notes: &mut Notes) -> (Cow<'a, str>, Quoting) {
    let is_regular =
        |text: &str| Records::new(text, 1, separator, Quoting::Doubled).all(|it| it.quotes < Quotes::Misplaced);
    let may_have_escapes = text.contains("\\\"");
    let may_be_unquoted = separator == b'\t' && text.contains('"');
    let is_irregular = (may_have_escapes || may_be_unquoted) && !is_regular(&text);
    if is_irregular && may_have_escapes {
        let unescaped = without_backslashes(&text);
        if is_regular(&unescaped) {
            notes.add(QUOTES, "`\\\"` was read as a quote, and `\\\\` as one backslash");
            return (unescaped.into(), Quoting::Doubled);
        }
    }
    if text.contains("\\\\") || (separator == b'\t' && (text.contains("\\t") || text.contains("\\n"))) {
        notes.add(BACKSLASHES, "they were kept as they stand, also in `\\t`, `\\n` and `\\\\`");
    }
    if is_irregular && may_be_unquoted {
        notes.add(QUOTES, "they do not pair up, so all were kept as text");
        return (text, Quoting::Unquoted);
    }
    (text, Quoting::Doubled)
}

/// Checked before parsing, because the parser allocates for each field before a row can be counted. A stray quote would
/// hide the fields after it, so a line has a looser bound of its own.
fn has_too_wide_row(text: &str, separator: u8) -> bool {
    let mut is_quoted = false;
    let mut in_record = 0;
    let mut in_line = 0;
    text.bytes().any(|byte| {
        if byte == b'"' {
            is_quoted = !is_quoted;
        } else if byte == separator {
            in_line += 1;
            in_record += usize::from(!is_quoted);
        } else if byte == b'\n' || byte == b'\r' {
            in_line = 0;
            in_record *= usize::from(is_quoted);
        }
        in_record > MAX_COLUMNS * 4 || in_line > MAX_COLUMNS * 20
    })
}
