//! Numbers as people write them: with a decimal point or a decimal comma, and with thousands grouped or not.

use super::cell::Cell;
use super::cells::{CellRef, Cells};

/// The digits that an `f64` holds exactly. Longer whole numbers are taken for identifiers and stay text, as do those
/// with leading zeros.
const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

pub fn parse(text: &str, decimal: Decimal) -> Option<f64> {
    let (mark, grouping) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (sign, unsigned) =
        text.strip_prefix(['-', '−']).map_or((1.0, text.strip_prefix('+').unwrap_or(text)), |rest| (-1.0, rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));

    let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let well_grouped = match &groups[..] {
        [_] => true,
        [first, rest @ ..] => {
            (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3)
        }
        [] => false,
    };
    let whole = groups.concat();
    let all_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let is_identifier =
        whole == unsigned && (whole.len() > EXACT_DIGITS || (whole.len() > 1 && whole.starts_with('0')));
    if !well_grouped || !all_digits || is_identifier {
        return None;
    }
    let number: f64 = format!("{whole}.{fraction}e{exponent}").parse().ok()?;
    number.is_finite().then_some(sign * number)
}

pub fn is_number(cell: &Cell) -> bool {
    reads_as_number(cell.borrowed())
}

pub fn reads_as_number(cell: CellRef) -> bool {
    match cell {
        CellRef::Text(text) => parse(text, Decimal::Point).or_else(|| parse(text, Decimal::Comma)).is_some(),
        other => matches!(other, CellRef::Number(_)),
    }
}

/// `cell` with its text read as a number. `None` unless the cell is a number or missing.
pub fn read(cell: CellRef, decimal: Decimal) -> Option<CellRef> {
    match cell {
        CellRef::Text(text) => parse(text, decimal).map(CellRef::Number),
        CellRef::Bool(_) => None,
        other => Some(other),
    }
}

/// The column with its texts read as numbers, if every one is.
pub fn read_all(cells: &Cells, decimal: Decimal) -> Option<Cells> {
    cells.iter().map(|cell| read(cell, decimal)).collect()
}
