//! A row of a CSV file or a sheet, and how it compares with the rows below it.

use std::collections::BTreeMap;

use super::cell::Cell;
use super::notes::quoted;
use super::{dates, missing, numbers};

#[derive(Clone)]
pub struct Row {
    /// The row's number, as the user's editor or spreadsheet shows it.
    pub line: u64,
    pub cells: Vec<Cell>,
    pub after_blank: bool,
    /// How many of its separators a space follows.
    pub spaces: usize,
    /// Its first field is in quotes.
    pub is_quoted: bool,
}

/// What one cell looks like.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Blank,
    /// A word such as `NA` or `unknown`.
    NoValue,
    Word,
    Number,
    Date,
    Boolean,
}

impl Shape {
    pub fn of(cell: &Cell) -> Self {
        match cell {
            Cell::Missing => Self::Blank,
            Cell::Bool(_) => Self::Boolean,
            Cell::Number(_) => Self::Number,
            Cell::Text(text) if missing::may_be_missing(text) => Self::NoValue,
            Cell::Text(text) if numbers::is_number(text) => Self::Number,
            Cell::Text(text) if dates::is_date(text) => Self::Date,
            Cell::Text(text) if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) => Self::Boolean,
            Cell::Text(_) => Self::Word,
        }
    }

    pub fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Date | Self::Boolean)
    }
}

/// For each column of `rows`, the shape of half its values or more, or else `Word`.
pub fn shapes_of(rows: &[Row]) -> Vec<Shape> {
    const COUNTED: [Shape; 4] = [Shape::Number, Shape::Date, Shape::Boolean, Shape::Word];
    let mut counts = vec![[0; COUNTED.len()]; rows.iter().map(Row::width).max().unwrap_or_default()];
    for row in rows {
        for (shape, counts) in row.cells.iter().map(Shape::of).zip(&mut counts) {
            if let Some(at) = COUNTED.iter().position(|counted| *counted == shape) {
                counts[at] += 1;
            }
        }
    }
    let usual = |counts: [usize; 4]| {
        let all: usize = counts.iter().sum();
        counts.iter().position(|count| count * 2 >= all.max(1)).map_or(Shape::Word, |at| COUNTED[at])
    };
    counts.into_iter().map(usual).collect()
}

/// The commonest of `widths`, and how often it occurs. Of two that are as common, the wider one wins.
pub fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for width in widths {
        *counts.entry(width).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(width, count)| (*count, *width)).unwrap_or((1, 0))
}

/// How a row's cells compare with columns of numbers, dates or booleans.
#[derive(Default)]
pub struct Fit {
    pub alike: usize,
    pub unlike: usize,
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

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().filter_map(|cell| cell.borrowed().text())
    }

    /// The first cell that is not missing, if it is text.
    pub fn label(&self) -> &str {
        self.filled().next().and_then(|first| self.cells[first].borrowed().text()).unwrap_or_default()
    }

    /// Whether a space follows each separator, as in a sentence.
    pub fn is_spaced(&self) -> bool {
        self.spaces > 0 && self.spaces + 1 >= self.cells.len()
    }

    /// The cell in `column` as a number, under whichever decimal mark fits.
    pub fn number(&self, column: usize) -> Option<f64> {
        match self.cells.get(column)? {
            Cell::Number(number) => Some(*number),
            cell => numbers::Written::of(cell.borrowed().text()?).any_value(),
        }
    }

    /// `#id`, `# of rooms` and `#` alone are names, and `#1` is a value.
    pub fn is_comment(&self) -> bool {
        let label = self.label();
        (label.starts_with("# ") && !label.starts_with("# of "))
            || label.starts_with("##")
            || (label.starts_with('#') && self.cells.len() == 1)
    }

    /// A line such as `----+----`, which SQL shells and Markdown put below a header.
    pub fn is_rule(&self) -> bool {
        let is_drawn = |text: &str| text.bytes().all(|byte| b"-=+:| ".contains(&byte));
        self.texts().any(|text| ["---", "===", ":-", "-:"].iter().any(|mark| text.contains(mark)))
            && self.texts().filter(|text| is_drawn(text)).count() == self.filled().count()
    }

    pub fn fit(&self, columns: &[Shape]) -> Fit {
        let mut fit = Fit::default();
        for (cell, column) in self.cells.iter().zip(columns).filter(|(_, column)| column.is_value()) {
            match Shape::of(cell) {
                Shape::Blank | Shape::NoValue => {}
                shape if shape == *column => fit.alike += 1,
                _ => fit.unlike += 1,
            }
        }
        fit
    }

    /// Names the row in a note.
    pub fn described(&self) -> String {
        let cells: Vec<String> = self.filled().take(10).map(|i| self.cells[i].to_string()).collect();
        format!("line {} ({})", self.line, quoted(cells.join(", ")))
    }
}
