//! Decides what a column holds. All its cells are read the same way, and it is an error if the file is ambiguous.

use super::cell::Cell;
use super::cells::{CellRef, Cells};
use super::column::{Column, ColumnKind};
use super::numbers::Decimal;
use super::{dates, numbers};

const MISSING: [&str; 10] = ["na", "n/a", "nan", "null", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"];

pub fn says_missing(cell: &Cell) -> bool {
    is_word_for_missing(cell.borrowed())
}

fn is_word_for_missing(cell: CellRef) -> bool {
    cell.text().is_some_and(|text| MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)))
}

/// What `interpret` needs to know about the file that the cells came from.
pub struct Spelling<'a> {
    /// The line number of each row, for error messages.
    pub lines: &'a [u64],
    pub may_group_with_dots: bool,
}

/// Makes typed columns from the cells of a CSV file or a sheet, reading their texts as numbers, booleans or dates.
pub fn interpret(mut named: Vec<(String, Cells)>, spelling: &Spelling) -> Result<Vec<Column>, String> {
    for (_, cells) in named.iter_mut().filter(|(_, cells)| cells.iter().any(is_word_for_missing)) {
        *cells = cells.iter().map(|cell| if is_word_for_missing(cell) { CellRef::Missing } else { cell }).collect();
    }

    // Columns that can be read only one way show which decimal mark the file uses, and that settles the others.
    let mut points = false;
    let mut commas = false;
    let mut doubtful = Vec::new();
    for (i, (name, cells)) in named.iter_mut().enumerate() {
        match (numbers::read_all(cells, Decimal::Point), numbers::read_all(cells, Decimal::Comma)) {
            (Some(one), Some(other)) if one != other => doubtful.push((i, one, other)),
            (Some(same), Some(_)) => *cells = same,
            (Some(read), None) => (*cells, points) = (read, true),
            (None, Some(read)) => (*cells, commas) = (read, true),
            (None, None) if cells.present().all(numbers::reads_as_number) => {
                let row = cells.iter().position(|cell| numbers::read(cell, Decimal::Point).is_none());
                return Err(format!(
                    "column `{name}` has decimal points and, on line {}, a decimal comma",
                    spelling.lines[row.unwrap_or(0)]
                ));
            }
            (None, None) => read_booleans(cells),
        }
    }
    for (i, with_point, with_comma) in doubtful {
        let (name, cells) = &mut named[i];
        let row = with_point.iter().zip(with_comma.iter()).position(|(one, other)| one != other).unwrap_or(0);
        let has_comma = cells.iter().any(|cell| cell.text().is_some_and(|text| text.contains(',')));
        *cells = match (points, commas) {
            // In a semicolon-separated file, the points in another column are as likely to be versions or dates.
            (true, false) if !(has_comma && spelling.may_group_with_dots) => with_point,
            (false, true) => with_comma,
            (false, false) if !has_comma && !spelling.may_group_with_dots => with_point,
            _ => {
                return Err(format!(
                    "`{}` on line {} of column `{name}` could be {} or {}, and nothing else in the file tells; \
                     save it with commas between fields, decimal points and no thousands separators",
                    cells.at(row),
                    spelling.lines[row],
                    with_point.at(row),
                    with_comma.at(row)
                ));
            }
        };
    }
    named.into_iter().map(|(name, cells)| classify(name, cells, |row| spelling.lines[row])).collect()
}

fn read_booleans(cells: &mut Cells) {
    let read = |cell| match cell {
        CellRef::Text(text) => text.to_ascii_lowercase().parse().ok().map(CellRef::Bool),
        CellRef::Number(_) => None,
        other => Some(other),
    };
    if let Some(booleans) = cells.iter().map(read).collect() {
        *cells = booleans;
    }
}

/// Picks the column's kind, and rewrites dates in ISO 8601. `line_of` gives a row's line number, for error messages.
pub fn classify(name: String, cells: Cells, line_of: impl Fn(usize) -> u64) -> Result<Column, String> {
    if cells.present().all(|cell| matches!(cell, CellRef::Number(_))) {
        return Ok(Column::new(name, ColumnKind::Numeric, cells));
    }
    if cells.present().all(|cell| matches!(cell, CellRef::Bool(_))) {
        return Ok(Column::new(name, ColumnKind::Boolean, cells));
    }
    let ambiguous = |row: usize| {
        let date = cells.at(row);
        let line = line_of(row);
        format!(
            "`{date}` on line {line} of column `{name}` could be day first or month first, or year first; write dates as YYYY-MM-DD"
        )
    };
    if let Some(cells) = dates::read_all(&cells).map_err(ambiguous)? {
        return Ok(Column::new(name, ColumnKind::Datetime, cells));
    }
    let few = cells.count_distinct() <= (cells.present().count() / 2).max(20);
    let kind = if few { ColumnKind::Categorical } else { ColumnKind::Text };
    if cells.present().all(|cell| cell.text().is_some()) {
        return Ok(Column::new(name, kind, cells));
    }
    let mut texts = Cells::default();
    for cell in cells.iter() {
        match cell {
            CellRef::Missing | CellRef::Text(_) => texts.push(cell),
            other => texts.push(CellRef::Text(&other.owned().to_string())),
        }
    }
    Ok(Column::new(name, kind, texts))
}
