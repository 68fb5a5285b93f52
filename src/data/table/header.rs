//! Finds where a table begins: past any titles, at a header or else at a row of data. A row that could as well be a title
//! as the header is an error.

use std::collections::HashSet;

use super::cell::Cell;
use super::names;
use super::numbers_as_names::{has_numbers_as_names, stands_out};
use super::row::{Row, Shape, commonest, shapes_of};

const MAX_TITLE_ROWS: usize = 20;

/// The row at which a table begins, as an index into the file's first rows.
pub enum Start {
    Header(usize),
    Data(usize),
}

/// `rows` are the first of the file, and there is at least one.
pub fn find(rows: &[Row]) -> Result<Start, String> {
    if let [only] = rows
        && only.filled().all(|column| Shape::of(&only.cells[column]).is_value())
    {
        return Ok(Start::Data(0));
    }
    let usual = usual_width(rows);
    let mut titles = 0;
    for at in 0..rows.len() {
        let [row, next, below @ ..] = &rows[at..] else { break };
        if row.is_comment() && next.is_comment() {
            continue;
        }
        let fills_most = row.filled().count() * 2 > usual;
        let rest = &rows[at + 1..];
        if fills_most
            && is_data(row, rest)
            && (recurs(row, rest) || !stands_out(row, rest))
            && next.fit(&shapes_of(below)).unlike == 0
        {
            return Ok(Start::Data(at));
        }
        match is_title(&rows[at..], usual) {
            Some(false) => return Ok(Start::Header(at)),
            Some(true) if titles < MAX_TITLE_ROWS => titles += 1,
            Some(true) => {
                return Err(format!("there is no header in the first {MAX_TITLE_ROWS} rows; set `header_line`"));
            }
            None => {
                return Err(format!(
                    "line {} or line {} could be the header; set `header_line`, or `first_data_line` to skip units",
                    row.line, next.line
                ));
            }
        }
    }
    Ok(Start::Header(rows.len() - 1))
}

/// The index of the first row that is plainly no title, for a table whose start the user has settled in part.
pub fn first_full_row(rows: &[Row]) -> usize {
    let usual = usual_width(rows);
    let is_title =
        |row: &Row| row.is_comment() || row.cells.len() * 2 <= usual || (usual > 2 && row.filled().count() == 1);
    rows.iter().position(|row| !is_title(row)).unwrap_or_default()
}

/// R writes no name above its row names, so its header is one field short.
pub fn lacks_row_names(header: &Row, below: &[Row]) -> bool {
    let width = header.cells.len() + 1;
    let full = || below.iter().filter(|row| row.cells.len() == width);
    let mut names = HashSet::new();
    // R quotes by default. With no quotes, the extra field may come from `Paris, France` or `1,200`.
    let splits_thousands = |column: usize| {
        let digits = |row: &Row, at: usize| {
            row.cells[at].borrowed().text().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit())).map(str::len)
        };
        full().all(|row| matches!((digits(row, column), digits(row, column + 1)), (Some(1..=3), Some(3))))
    };
    let splits_values =
        || full().any(|row| row.spaces > header.spaces && !row.is_spaced()) || (1..width - 1).any(splits_thousands);
    usual_width(below) == width
        && full().all(|row| names.insert(row.cells[0].to_string()))
        && (header.is_quoted || !splits_values())
}

fn usual_width(rows: &[Row]) -> usize {
    commonest(rows.iter().filter(|row| !row.is_comment()).map(Row::width)).0
}

/// Whether the first of `rows` is a title, and not the header. `None` if it could be either.
fn is_title(rows: &[Row], usual: usize) -> Option<bool> {
    let [row, next, below @ ..] = rows else { return Some(false) };
    let is_set_apart = next.after_blank && below.first().is_some_and(|after| !after.after_blank);
    let next_has_labels = has_numbers_as_names(next, below);
    let next_has_values = next.cells.iter().map(Shape::of).any(|shape| !matches!(shape, Shape::Blank | Shape::Word));
    let next_names = if next_has_values || recurs(next, below) { 0 } else { names_above_numbers(next, below) };
    let next_is_data = is_data(next, below) || recurs(next, below);
    let is_sentence = row.is_spaced() && !next.is_spaced();
    if row.is_comment() && usual > 1 && !next_is_data && !below.is_empty() {
        return Some(true);
    }
    // The upper of two header rows is joined with the lower one later.
    if next_names > 1 && names::join_with_groups(row, next).is_some() {
        return Some(true);
    }
    if row.width() >= usual {
        let next_is_unlike = !next_has_values && next.fit(&shapes_of(below)).unlike > 0 && !next_is_data;
        let next_is_header = next_is_unlike || next_has_labels || (is_sentence && !next_has_values);
        if next_is_header && (is_set_apart || (next_names > 0 && row.label().starts_with('#'))) {
            return Some(true);
        }
        // One odd cell does not make a header of the second row. More could, unless that row has the units.
        let has_number = row.cells.iter().any(|cell| Shape::of(cell).is_value());
        let is_in_doubt = next_names > 1 || (next_names == 1 && (is_sentence || has_number));
        return (!is_in_doubt).then_some(false);
    }
    // `name,` above `ann,1` is a header that leaves a column unnamed.
    let has_row_names = lacks_row_names(row, &rows[1..]);
    let spans_table = row.cells.len() >= usual || has_row_names;
    let next_is_data = next_is_data || (has_row_names && next.label() == "1");
    if spans_table && !is_set_apart && (next_is_data || (below.is_empty() && row.cells.len() > 1)) {
        return Some(false);
    }
    match row.filled().count() {
        1 => Some(usual > 2 || row.cells.len() == 1 || is_set_apart || !next_has_values || next_has_labels),
        _ if is_set_apart || next_names > 0 || next_has_labels || next.width() < usual => Some(true),
        _ => next_has_values.then_some(false),
    }
}

/// Whether `row` has values like those below it, and no name above any.
fn is_data(row: &Row, below: &[Row]) -> bool {
    let fit = row.fit(&shapes_of(below));
    fit.alike > 0 && fit.unlike == 0 && !has_numbers_as_names(row, below)
}

/// Whether a word of `row` comes again in its column, as a category does and a column's name does not.
fn recurs(row: &Row, below: &[Row]) -> bool {
    let is_word = |column: &usize| Shape::of(&row.cells[*column]) == Shape::Word;
    let mut others = below.iter().filter(|other| other.cells != row.cells);
    let words: Vec<usize> = row.filled().filter(is_word).collect();
    row.fit(&shapes_of(below)).unlike < 2
        && others.any(|other| words.iter().any(|column| other.cells.get(*column) == row.cells.get(*column)))
}

/// How many words `row` has above columns that are all numbers.
fn names_above_numbers(row: &Row, below: &[Row]) -> usize {
    let names_numbers = |column: &usize| {
        let is_word = matches!(&row.cells[*column], Cell::Text(text) if text.starts_with(char::is_alphabetic));
        let shapes = below.iter().filter_map(|row| row.cells.get(*column)).map(Shape::of);
        let shapes: Vec<Shape> = shapes.filter(|shape| !matches!(shape, Shape::Blank | Shape::NoValue)).collect();
        is_word && shapes.len() >= 2 && shapes.iter().all(|shape| *shape == Shape::Number)
    };
    row.filled().filter(names_numbers).count()
}
