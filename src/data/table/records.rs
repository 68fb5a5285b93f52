//! The lines of a CSV or TSV file as rows, under one way of separating and quoting fields.

use std::borrow::Cow;

use csv::{Reader, ReaderBuilder, StringRecord};
use regex::{Captures, Regex};

use super::cell::Cell;
use super::room::MAX_COLUMNS;
use super::row::Row;
use crate::util::text::with_plain_line_ends;

/// How a quote inside a quoted field is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Doubled,
    /// No field is quoted, so a quote is text. Many programs write TSV so.
    Unquoted,
}

pub struct Records<'a> {
    text: &'a str,
    quoting: Quoting,
    reader: Reader<&'a [u8]>,
    record: StringRecord,
    /// Runs of spaces line the columns up, so no field is empty.
    is_aligned: bool,
    /// The number of the line at `counted`, which is an index into `text`.
    line: u64,
    counted: usize,
}

pub struct Record {
    pub row: Row,
    pub empty_lines_before: u64,
    pub quotes: Quotes,
}

/// The worst that the quotes of a record's fields are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quotes {
    Regular,
    /// In a field that is not quoted, such as `5" disk`. They are kept.
    InText,
    /// A field goes on after its closing quote. The parser drops those quotes.
    Misplaced,
    /// As `Misplaced`, or never closed, in a field that has taken in further lines.
    Runaway,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, first_line: u64, separator: u8, quoting: Quoting) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .quoting(quoting != Quoting::Unquoted)
            .from_reader(text.as_bytes());
        let is_aligned = separator == b' ' && text.lines().next().is_some_and(|first| first.contains("  "));
        Self { text, quoting, reader, record: StringRecord::new(), is_aligned, line: first_line, counted: 0 }
    }

    /// The parser is lenient, so each field is written again and compared with `raw`.
    fn judge_quotes(&self, mut raw: &str) -> Quotes {
        let mut worst = Quotes::Regular;
        if self.quoting == Quoting::Unquoted || !raw.contains('"') {
            return worst;
        }
        for field in &self.record {
            let mut length = field.len();
            if raw.starts_with('"') {
                let written = |inner: &str| format!("\"{}\"", inner.replace('"', "\"\""));
                // Spaces may follow the closing quote.
                let quoted = [field, field.trim_end_matches(' ')].map(|inner| (inner, written(inner)));
                let Some((inner, quoted)) = quoted.iter().find(|(_, quoted)| raw.starts_with(quoted)) else {
                    let has_more_lines = self.record.as_slice().contains(['\n', '\r']);
                    return if has_more_lines { Quotes::Runaway } else { Quotes::Misplaced };
                };
                length += quoted.len() - inner.len();
            } else if field.contains('"') {
                worst = Quotes::InText;
            }
            raw = raw.get(length + 1..).unwrap_or_default();
        }
        worst
    }
}

impl Iterator for Records<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        // This cannot fail: the text is UTF-8 and in memory, and rows may have any length.
        self.reader.read_record(&mut self.record).ok().filter(|has_read| *has_read)?;
        let span = &self.text[self.counted..self.reader.position().byte() as usize];
        let raw = span.trim_start_matches(['\r', '\n']);
        let ends_before = count_line_ends(&span[..span.len() - raw.len()]);
        let empty_lines_before = ends_before.saturating_sub(u64::from(self.counted > 0));
        let line = self.line + ends_before;
        // The record's own line end is left for the next, since the parser may stop between CR and LF.
        let own = raw.trim_end_matches(['\r', '\n']);
        self.line = line + count_line_ends(own);
        self.counted += span.len() - raw.len() + own.len();
        let fields = self.record.iter().filter(|field| !(self.is_aligned && field.is_empty()));
        let row = Row {
            line,
            cells: fields.take(MAX_COLUMNS + 1).map(cell).collect(),
            after_blank: empty_lines_before > 0,
            spaces: self.record.iter().skip(1).filter(|field| field.starts_with(' ')).count(),
            is_quoted: raw.starts_with('"'),
        };
        Some(Record { row, empty_lines_before, quotes: self.judge_quotes(raw) })
    }
}

fn count_line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let is_end = |at: &usize| bytes[*at] == b'\n' || (bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
    (0..bytes.len()).filter(is_end).count() as u64
}

/// `text` from the start of `line` on.
pub fn from_line(mut text: &str, line: u64) -> &str {
    for _ in 1..line {
        let Some(end) = text.find(['\r', '\n']) else { return "" };
        text = text[end..].strip_prefix("\r\n").unwrap_or(&text[end + 1..]);
    }
    text
}

pub fn cell(field: &str) -> Cell {
    match field.trim() {
        "" => Cell::Missing,
        text if text.contains('\r') => Cell::Text(with_plain_line_ends(text).into()),
        text => Cell::Text(text.into()),
    }
}

/// Rewrites `\"` as `""`, and `\\` as `\`. MySQL, Spark and R's `write.table` escape quotes so.
pub fn without_backslashes(text: &str) -> String {
    text.split("\\\\").map(|part| part.replace("\\\"", "\"\"")).collect::<Vec<_>>().join("\\")
}

/// Drops the spaces between a separator and a quoted field, since after them the parser takes the quote for text.
pub fn without_spaces_before_quotes(text: &str, separator: u8) -> Cow<'_, str> {
    let separator = char::from(separator);
    if separator == ' ' || !text.contains(" \"") {
        return text.into();
    }
    // Every quoted field is matched, so that what is inside one is never taken for the start of another.
    let pattern = format!(r#"(?mR)(^|{})( *)("(?:[^"]|"")*")"#, regex::escape(&separator.to_string()));
    let Ok(quoted_field) = Regex::new(&pattern) else { return text.into() };
    let is_spaced_field = |found: &Captures| {
        let after = text[found.get_match().end()..].trim_start_matches(' ');
        !found[2].is_empty() && (after.is_empty() || after.starts_with([separator, '\r', '\n']))
    };
    if !quoted_field.captures_iter(text).any(|found| is_spaced_field(&found)) {
        return text.into();
    }
    quoted_field.replace_all(text, |found: &Captures| match is_spaced_field(found) {
        true => format!("{}{}", &found[1], &found[3]),
        false => found[0].to_owned(),
    })
}
