//! One cell of a table.

use std::fmt;

/// One value of a [`Column`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// Blank, or a word such as `NA`.
    Missing,
    /// True or false.
    Bool(bool),
    /// A finite number.
    Number(f64),
    /// Anything else. Dates are in ISO 8601.
    Text(Box<str>),
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Bool(truth) => truth.fmt(out),
            Self::Number(number) => number.fmt(out),
            Self::Text(text) => text.fmt(out),
        }
    }
}
