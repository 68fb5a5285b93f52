//! Finds the header row. Titles above it are skipped, and a row that could be a title or the header is an error.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::columns;
use super::numbers::is_number;

pub const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 20;

/// The index of the header in `rows`.
pub fn find(rows: &[Row]) -> Result<usize, String> {
    let rows = &rows[..rows.len().min(SAMPLE_ROWS)];
    let mut widths = BTreeMap::new();
    rows.iter().for_each(|row| *widths.entry(row.width()).or_insert(0) += 1);
    let (usual, _) = widths.into_iter().max_by_key(|(width, count)| (*count, *width)).ok_or("it is empty")?;

    for at in 0..MAX_TITLE_ROWS {
        let [row, next, below @ ..] = &rows[at..] else { return Ok(at) };
        let set_apart = next.after_blank && below.first().is_some_and(|after| !after.after_blank);
        let next_is_data = next.cells.iter().any(|cell| is_number(cell) || columns::says_missing(cell));
        let next_names_numbers = !next_is_data && names_numbers(next, below);
        let is_title = match row.filled().count() {
            _ if row.width() >= usual => match next_names_numbers {
                false => Some(false),
                // This row could as well be the header, above a row of units. Only a blank line below makes it a title.
                true => set_apart.then_some(true),
            },
            // `name,` above `ann,1` is a header that leaves a column unnamed.
            1 => Some(usual > 2 || row.cells.len() == 1 || set_apart || !next_is_data),
            _ if set_apart || next_names_numbers || next.width() < usual => Some(true),
            _ => next_is_data.then_some(false),
        };
        match is_title {
            Some(true) => {}
            Some(false) => return Ok(at),
            None => {
                return Err(format!(
                    "line {} or line {} could be the header; leave an empty row below a title, and keep the header to one row",
                    row.line, next.line
                ));
            }
        }
    }
    Err(format!("there is no header in the first {MAX_TITLE_ROWS} rows"))
}

/// Whether `row` has a word above a column that is all numbers.
fn names_numbers(row: &Row, below: &[Row]) -> bool {
    row.filled().any(|column| {
        let is_word = matches!(&row.cells[column], Cell::Text(text) if text.starts_with(char::is_alphabetic));
        let cells = below.iter().filter_map(|row| row.cells.get(column));
        let values: Vec<&Cell> = cells.filter(|cell| **cell != Cell::Missing && !columns::says_missing(cell)).collect();
        is_word && values.len() >= 2 && values.into_iter().all(is_number)
    })
}

pub struct Row {
    /// The row's number, as the user's editor or spreadsheet shows it.
    pub line: u64,
    pub cells: Vec<Cell>,
    pub after_blank: bool,
}

impl Row {
    /// The number of cells up to and including the last one that is not missing.
    pub fn width(&self) -> usize {
        self.filled().next_back().map_or(0, |last| last + 1)
    }

    /// The indexes of the cells that are not missing.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.cells.iter().enumerate().filter(|(_, cell)| **cell != Cell::Missing).map(|(i, _)| i)
    }
}
