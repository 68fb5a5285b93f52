//! Finds where a table ends: before notes such as its source, and before a row of totals.

use std::sync::LazyLock;

use regex::Regex;

use super::cell::Cell;
use super::cells::{CellRef, Cells};
use super::numbers::{Decimal, Written};
use super::row::{Row, Shape};

/// A total of rounded figures may differ from their sum by this share.
const ROUNDING: f64 = 0.001;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static SOURCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?i-u:(data )?(sources?|quelle) ?:)"));
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?i-u:notes? ?:|[*#] |\*[a-z*]|\(\d+ rows?|\d+ rows? |\+-|(generated|exported|printed|copyright)[ :])|^©",
    )
});
static TOTAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?i-u:(grand |sub[- ]?)?(totals?|totale|totaal|sum|summe|(ins)?gesamt[a-z]*) ?:?)$| Total$")
});
static SUMMARY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?i-u:total\b|(all|overall|average|mean) ?:?$)"));

/// What the rows above the last ones show.
pub struct Body<'a> {
    pub shapes: &'a [Shape],
    /// The data has empty rows in it, so an empty row is no sign that notes follow.
    pub has_gaps: bool,
}

/// The index in `last_rows` at which the notes below the table begin, or `last_rows.len()` if there are none. The first
/// row is always taken for data.
pub fn start(last_rows: &[Row], body: &Body) -> usize {
    let remarks = last_rows.iter().rev().take_while(|row| is_remark(row, body)).count();
    let mut candidates = (last_rows.len() - remarks).max(1)..last_rows.len();
    let is_column_of_sources = last_rows.first().is_some_and(|row| SOURCE.is_match(row.label()));
    candidates.find(|at| !is_column_of_sources && begins_notes(&last_rows[*at], body)).unwrap_or(last_rows.len())
}

/// Whether `row` holds nothing that looks like the table's data.
fn is_remark(row: &Row, body: &Body) -> bool {
    let fit = row.fit(body.shapes);
    let is_lone = body.shapes.len() > 1 && row.filled().count() == 1;
    // In a column of texts, only an empty row above it tells a remark from one more text.
    let is_labelled =
        SOURCE.is_match(row.label()) || (fit.alike == 0 && row.after_blank && REMARK.is_match(row.label()));
    (fit.alike == 0 && (is_lone || fit.unlike > 0)) || (is_labelled && (body.shapes.len() > 1 || row.after_blank))
}

fn begins_notes(row: &Row, body: &Body) -> bool {
    let label = row.label();
    let is_misplaced =
        row.fit(body.shapes.get(..1).unwrap_or_default()).unlike > 0 || (row.cells.len() == 1 && body.shapes.len() > 2);
    let is_sentence = label.contains(' ') && row.filled().count() == 1;
    SOURCE.is_match(label)
        || REMARK.is_match(label)
        || (row.after_blank && !body.has_gaps && (is_misplaced || row.cells.len() == 1 || label.split(' ').count() > 3))
        || (is_misplaced && is_sentence)
}

/// Whether `row` is labelled as a total or a subtotal.
pub fn says_total(row: &Row) -> bool {
    TOTAL.is_match(row.label())
}

/// Like `says_total`, with the words that mean this only in a table's last row.
fn says_summary(last_row: &Row) -> bool {
    says_total(last_row) || SUMMARY.is_match(last_row.label())
}

/// Whether the last row is surely one of totals. A label is not enough, since `Total` is also a company.
pub fn is_total(last_row: &Row, columns: &[Cells], shapes: &[Shape]) -> bool {
    if says_summary(last_row) {
        let stands_among_values = last_row.fit(shapes.get(..1).unwrap_or_default()).unlike > 0;
        // Such a row may have a mean where a sum makes no sense.
        let sums: Vec<bool> = sums(last_row, columns).collect();
        return columns.len() > 1
            && (stands_among_values || sums.iter().filter(|is_sum| **is_sum).count() * 2 > sums.len());
    }
    // A spreadsheet's sum often has no label.
    last_row.texts().all(super::numbers::is_number)
        && last_row.cells[0] == Cell::Missing
        && columns.first().is_some_and(|first| first.iter().all(|cell| cell.is_present()))
        && adds_up(last_row, columns)
}

/// Whether the last row has the label of a summary, or under any label the sums of the rows above.
pub fn may_be_total(last_row: &Row, columns: &[Cells]) -> bool {
    let has_numbers = last_row.filled().any(|column| last_row.number(column).is_some());
    !last_row.label().is_empty()
        && columns.len() > 1
        && has_numbers
        && (says_summary(last_row) || adds_up(last_row, columns))
}

/// Two rows add up to a third too often by chance, so it takes three.
fn adds_up(last_row: &Row, columns: &[Cells]) -> bool {
    let mut sums = sums(last_row, columns).peekable();
    columns.first().is_some_and(|first| first.len() > 2) && sums.peek().is_some() && sums.all(|is_sum| is_sum)
}

/// For each number of `last_row`, whether it is the sum of its column.
fn sums(last_row: &Row, columns: &[Cells]) -> impl Iterator<Item = bool> {
    let numbers = last_row.cells.iter().zip(columns).filter(|(cell, _)| Shape::of(cell) == Shape::Number);
    numbers.map(|(total, column)| is_sum(total, column))
}

fn is_sum(total: &Cell, column: &Cells) -> bool {
    [Decimal::Point, Decimal::Comma].into_iter().any(|mark| {
        let value = |cell: CellRef| match cell {
            CellRef::Number(number) => Some(number),
            other => Written::of(other.text()?).value(mark),
        };
        let sum: f64 = column.iter().filter_map(value).sum();
        column.len() > 1 && value(total.borrowed()).is_some_and(|total| (sum - total).abs() < total.abs() * ROUNDING)
    })
}
