//! Works out a file's separator from its first lines.

use super::numbers::{Decimal, Written};
use super::records::{Quotes, Quoting, Records, without_backslashes, without_spaces_before_quotes};
use super::row::{Row, Shape, commonest, shapes_of};
use crate::util::text::first_bytes;

/// In rising order of preference: a comma is the likeliest to stand inside a value.
pub const SEPARATORS: [u8; 4] = [b',', b'|', b';', b'\t'];
/// A file of one column has no separator, so it gets ASCII's unit separator, which text is unlikely to hold.
pub const NONE: u8 = 0x1f;
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

/// The first rows of a file as one separator splits them.
struct Split {
    separator: u8,
    rows: Vec<Row>,
    /// The commonest number of fields, and how many rows have it.
    width: usize,
    agreeing: usize,
    has_regular_quotes: bool,
    /// A line below the first begins with a quote, so what is split there is no bare number.
    quotes_values: bool,
}

impl Split {
    fn of(sample: &str, is_whole: bool, separator: u8) -> Self {
        let sample = without_spaces_before_quotes(sample, separator);
        let sample = if sample.contains("\\\"") { without_backslashes(&sample).into() } else { sample };
        let records = Records::new(&sample, 1, separator, Quoting::Doubled);
        let mut records: Vec<_> =
            records.filter(|record| record.row.width() > 0 && !record.row.is_rule()).take(SAMPLE_ROWS).collect();
        if !is_whole && records.len() > 1 {
            records.pop();
        }
        if !records.iter().all(|record| record.row.is_comment()) {
            records.retain(|record| !record.row.is_comment());
        }
        let has_regular_quotes = records.iter().all(|record| record.quotes == Quotes::Regular);
        let rows: Vec<Row> = records.into_iter().map(|record| record.row).collect();
        let (width, agreeing) = commonest(rows.iter().map(|row| row.cells.len()));
        let quotes_values = sample.contains("\n\"") || sample.contains("\r\"");
        Self { separator, rows, width, agreeing, has_regular_quotes, quotes_values }
    }

    /// Whether the first row is the name of a single column, whose values hold the separator.
    fn splits_values(&self, declared: u8) -> bool {
        let [name, values @ ..] = &self.rows[..] else { return false };
        let has_decimal_commas = self.splits_numbers();
        let is_prose = values.first().is_some_and(|first| !first.after_blank)
            && values.iter().all(|row| row.is_spaced() || row.cells.len() == 1)
            && !shapes_of(values).iter().any(|shape| shape.is_value());
        name.cells.len() == 1 && (has_decimal_commas || is_prose || (declared == b'\t' && self.separator != declared))
    }

    /// Whether each line that is split, but for a name above them, is as well one number with a decimal comma.
    fn splits_numbers(&self) -> bool {
        let is_number =
            |row: &Row| Written::of(&row.texts().collect::<Vec<_>>().join(",")).value(Decimal::Comma).is_some();
        let split = self.rows.iter().skip(1).filter(|row| row.cells.len() > 1);
        let numbers: Vec<bool> =
            split.map(|row| row.filled().count() == 2 && !row.is_spaced() && is_number(row)).collect();
        // If the first is none, it is the header below a title.
        let are_numbers =
            numbers.first() == Some(&true) && numbers.iter().filter(|is| **is).count() * 2 >= self.agreeing;
        self.separator == b',' && self.width == 2 && !self.quotes_values && are_numbers
    }

    /// Spaces separate only if every row agrees and its words are unlike `70 kg` or `Pixel 7`, since most texts hold spaces.
    fn is_table_of_words(&self) -> bool {
        let [header, values @ ..] = &self.rows[..] else { return false };
        let is_one_value = |row: &Row| {
            let line = row.texts().collect::<Vec<_>>().join(" ");
            super::dates::is_date(&line) || super::numbers::is_number(&line)
        };
        let shapes = shapes_of(values);
        let has_unit = |column: usize| {
            shapes[column] == Shape::Word
                && values.iter().all(|row| row.cells.get(column) == values[0].cells.get(column))
        };
        let has_measures =
            shapes.iter().filter(|shape| **shape == Shape::Number).count() > 1 && !(0..shapes.len()).any(has_unit);
        self.has_regular_quotes
            && header.cells.len() > 1
            && (self.width - 1..=self.width).contains(&header.cells.len())
            && values.len() > 1
            && values.iter().all(|row| row.cells.len() == self.width)
            && (has_measures || header.is_quoted)
            && !values.iter().all(is_one_value)
    }
}

/// The separator under which quotes are regular and the largest share of rows has the same number of fields. `declared`
/// is the one that the file's format names.
pub fn find(text: &str, declared: u8) -> u8 {
    let sample = first_bytes(text, SAMPLE_BYTES);
    let split = |separator: u8| Split::of(sample, sample.len() == text.len(), separator);
    let mut best = None;
    let mut splitting_header = None;
    for split in SEPARATORS.into_iter().filter(|separator| sample.as_bytes().contains(separator)).map(split) {
        // A name such as `mass, dry` stands above one column.
        let is_one_name = |row: &Row| row.is_spaced() && split.agreeing + 1 == split.rows.len();
        if split.rows.first().is_none_or(|row| row.cells.len() > 1 && !(split.width == 1 && is_one_name(row))) {
            splitting_header = splitting_header.or(Some(split.separator));
        }
        if split.width > 1 && !split.splits_values(declared) {
            let score = (split.has_regular_quotes, split.agreeing * SAMPLE_ROWS / split.rows.len());
            best = best.filter(|(best, _)| *best > score).or(Some((score, split.separator)));
        }
    }
    let by_spaces = || split(b' ').is_table_of_words().then_some(b' ');
    best.map(|(_, separator)| separator).or(splitting_header).or_else(by_spaces).unwrap_or(NONE)
}

/// Whether `text` is like `mass, dry` above `1,5` and `2,25`.
pub fn may_be_decimal_comma(text: &str) -> bool {
    text.split(['\r', '\n']).next().is_some_and(|header| header.contains(", "))
        && Split::of(first_bytes(text, SAMPLE_BYTES), text.len() <= SAMPLE_BYTES, b',').splits_numbers()
}
