//! Tells a header of numbers, such as years or doses, from a first row of data.

use super::cell::Cell;
use super::row::{Row, Shape};

const YEARS: std::ops::Range<f64> = 1800.0..2200.0;

/// Whether the numbers of `row` follow a pattern that most rows below do not: years, pandas' 0, 1, 2, or steps.
pub fn has_numbers_as_names(row: &Row, below: &[Row]) -> bool {
    let columns: Vec<usize> = row.filled().filter(|column| row.number(*column).is_some()).collect();
    let numbers = |row: &Row| columns.iter().filter_map(|column| row.number(*column)).collect::<Vec<f64>>();
    let sets_apart = |holds: &dyn Fn(&[f64]) -> bool| {
        holds(&numbers(row)) && below.iter().filter(|row| holds(&numbers(row))).count() * 2 < below.len()
    };
    let are_years = |numbers: &[f64]| numbers.iter().all(|number| YEARS.contains(number) && number.fract() == 0.0);
    let count_from_zero = |numbers: &[f64]| numbers.iter().zip(0..).all(|(number, i)| *number == f64::from(i));
    let rise = |numbers: &[f64]| numbers.is_sorted_by(|one, next| one < next);
    let fall = |numbers: &[f64]| numbers.len() > 2 && numbers.is_sorted_by(|one, next| one > next);
    let step_by_one = |numbers: &[f64]| numbers.windows(2).all(|pair| (pair[1] - pair[0]).abs() == 1.0);

    let has_other_cell = columns.len() < row.width();
    let run_to_end = columns.first().is_some_and(|first| first + columns.len() == row.width());
    let may_be_steps = run_to_end && columns.len() >= if has_other_cell { 2 } else { 3 };
    let leaves_corner_blank = row.cells[0] == Cell::Missing && below.iter().all(|row| row.cells[0] != Cell::Missing);
    !columns.is_empty()
        && (leaves_corner_blank
            || sets_apart(&are_years)
            || (!has_other_cell && sets_apart(&count_from_zero))
            || (may_be_steps
                && (sets_apart(&rise) || (has_other_cell && (sets_apart(&fall) || sets_apart(&step_by_one))))))
}

/// Whether `row` has a word, which may be a name, and half its numbers or more are unlike those below: far from their
/// range, or whole where none of them is.
pub fn stands_out(row: &Row, below: &[Row]) -> bool {
    let is_unlike = |(column, own): &(usize, f64)| {
        let others: Vec<f64> = below.iter().filter_map(|row| row.number(*column)).collect();
        let least = others.iter().copied().fold(f64::INFINITY, f64::min);
        let most = others.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let margin = (most - least).max(most.abs() / 2.0);
        !(least - margin..=most + margin).contains(own)
            || (own.fract() == 0.0 && others.iter().all(|other| other.fract() != 0.0))
    };
    let numbers: Vec<(usize, f64)> = row.filled().filter_map(|column| Some((column, row.number(column)?))).collect();
    let shapes: Vec<Shape> = row.cells.iter().map(Shape::of).collect();
    shapes.contains(&Shape::Word)
        && !shapes.contains(&Shape::Date)
        && numbers.iter().filter(|number| is_unlike(number)).count() * 2 >= numbers.len().max(1)
}
