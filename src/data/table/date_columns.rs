//! Reads whole columns as dates. One order of day, month and year holds for a column, and other columns can show which.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::cells::{CellRef, Cells};
use super::column::{ColumnKind, Pending};
use super::context::Context;
use super::dates::{Day, Order, Written};
use super::notes::{Topic, quoted};

const SAMPLE: usize = 50;
/// In the order of the variants, so that `order as usize` is an index into it.
const ORDERS: [Order; 3] = [Order::DayMonthYear, Order::MonthDayYear, Order::YearMonthDay];

const GUESSED_ORDER: Topic =
    Topic { lead: "the order of day and month was guessed", remedy: "Set `date_order` if that is wrong" };
const SHORT_YEARS: Topic = Topic {
    lead: "the year was guessed from two digits",
    remedy: "Write it with four, or set `date_order`, if that is wrong",
};
const PERIODS: Topic = Topic { lead: "periods were read as their first day", remedy: "" };
const ZONES: Topic = Topic { lead: "times were read without their zone", remedy: "Write an offset to keep it" };
const NOT_DATES: Topic = Topic { lead: "cells among dates were left as text", remedy: "" };

/// What the cells of a column allow, when most are dates.
#[derive(Default)]
struct Survey {
    /// For each of `ORDERS`, how many dates in parts fit it, and the first row that does not.
    fits: [usize; 3],
    against: [Option<usize>; 3],
    /// How many dates are in parts, such as `01/02/03`.
    in_parts: usize,
    /// For each pair of `ORDERS`, the first row that is another date in the one than in the other.
    differs_at: [[Option<usize>; 3]; 3],
    separator: Option<char>,
    /// The first row that is not a date.
    first_odd: Option<usize>,
    first_period: Option<usize>,
    /// Some value is not of the form `2010-11`, which is as often a season.
    has_other_than_seasons: bool,
    /// Among values such as `Jan-24`: how much more often the month changes than the number, which may be a day.
    month_changes: Option<isize>,
}

impl Survey {
    fn of<'a>(cells: impl Iterator<Item = CellRef<'a>>, given: Option<Order>) -> Self {
        let mut survey = Self::default();
        let mut last_month: Option<Date> = None;
        for (row, cell) in cells.enumerate().filter(|(_, cell)| cell.is_present()) {
            let Some((written, dates)) = readings(cell, given) else {
                survey.first_odd = survey.first_odd.or(Some(row));
                continue;
            };
            survey.has_other_than_seasons |= !is_season(cell, written.day);
            match written.day {
                Day::Known(_) => {}
                Day::Period(date) => {
                    survey.first_period = survey.first_period.or(Some(row));
                    if written.has_short_year {
                        let last = last_month.replace(date).unwrap_or(date);
                        let lead = isize::from(date.month() != last.month()) - isize::from(date.year() != last.year());
                        *survey.month_changes.get_or_insert(0) += if date.year() > 31 { 1 } else { lead };
                    }
                }
                Day::Unordered { separator, .. } => {
                    survey.separator = Some(separator);
                    survey.add(row, dates);
                }
            }
        }
        survey
    }

    fn add(&mut self, row: usize, dates: Readings) {
        self.in_parts += 1;
        for (i, date) in dates.iter().enumerate() {
            match date {
                Some(_) => self.fits[i] += 1,
                None => self.against[i] = self.against[i].or(Some(row)),
            }
            for (first, other) in self.differs_at[i].iter_mut().zip(&dates) {
                *first = first.or((date != other).then_some(row));
            }
        }
    }

    /// The orders that fit the most dates. There are none if the column mixes orders, beyond a slip in ten.
    fn best_orders(&self) -> Vec<usize> {
        let most = self.fits.into_iter().max().unwrap_or_default();
        let runner_up = self.fits.into_iter().filter(|fits| *fits < most).max().unwrap_or_default();
        let is_mixed = (self.in_parts - most) * 10 > self.in_parts - runner_up;
        (0..ORDERS.len()).filter(|i| self.fits[*i] == most && !is_mixed).collect()
    }

    /// The order that the column proves.
    fn only_order(&self) -> Option<usize> {
        if let [only] = self.best_orders()[..] { Some(only) } else { None }
    }
}

/// The date in each of `ORDERS`.
type Readings = [Option<Date>; 3];

fn readings(cell: CellRef<'_>, given: Option<Order>) -> Option<(Written<'_>, Readings)> {
    let written = Written::of(cell.text()?)?;
    let is_considered = |order: Order| given == Some(order) || written.usual_orders().contains(&order);
    let dates = ORDERS.map(|order| written.date(order).filter(|_| is_considered(order)));
    dates.iter().any(Option::is_some).then_some((written, dates))
}

fn is_season(cell: CellRef, day: Day) -> bool {
    let is_digits =
        cell.text().is_some_and(|text| text.len() == "2010-11".len() && !text.contains(char::is_alphabetic));
    matches!(day, Day::Period(date) if is_digits && (date.year() + 1) % 100 == i16::from(date.month()))
}

/// Converts each column that holds dates, and gives a reason to each that mostly does.
pub fn read(columns: &mut [Pending], cx: &mut Context) {
    let given = cx.settings.date_order;
    let mut surveyed = Vec::new();
    for column in columns.iter_mut().filter(|column| column.kind.is_none()) {
        let sample: Vec<_> =
            cx.among_values.applied_to(&column.cells).filter(CellRef::is_present).take(SAMPLE).collect();
        let dates = sample.iter().filter(|cell| readings(**cell, given).is_some()).count();
        if dates == 0 || dates * 2 < sample.len() {
            continue;
        }
        let survey = Survey::of(cx.among_values.applied_to(&column.cells), given);
        // `2024-01` could be many things, so one odd cell is enough to leave such a column alone.
        let is_doubtful = dates * 10 < sample.len() * 9 || survey.first_period.is_some();
        match survey.first_odd {
            Some(row) if is_doubtful => column.why_text = Some(format!("{} is not a date", cx.cell_at(column, row))),
            _ if survey.month_changes.is_some_and(|lead| lead <= 0) => {
                let cell = cx.cell_at(column, survey.first_period.unwrap_or_default());
                column.why_text = Some(format!("{cell} could have a day or a year; write the year with four digits"));
            }
            _ if survey.has_other_than_seasons => surveyed.push((column, survey)),
            _ => {
                let cell = cx.cell_at(column, survey.first_period.unwrap_or_default());
                column.why_text = Some(format!("{cell} could be a month or a span of two years"));
            }
        }
    }
    let proved: BTreeSet<(Option<char>, usize)> =
        surveyed.iter().filter_map(|(_, survey)| Some((survey.separator, survey.only_order()?))).collect();
    for (column, survey) in surveyed {
        let alike = proved.iter().filter(|(separator, _)| *separator == survey.separator).map(|(_, order)| *order);
        match choose_order(column, &survey, &alike.collect::<Vec<_>>(), cx) {
            Ok(order) => convert(column, &survey, order, cx),
            Err(why) => column.why_text = Some(why),
        }
    }
}

/// `proved` has the orders that columns with the same separator prove, as indexes into `ORDERS`.
fn choose_order(column: &Pending, survey: &Survey, proved: &[usize], cx: &mut Context) -> Result<Order, String> {
    let best = survey.best_orders();
    if let Some(given) = cx.settings.date_order {
        return match survey.against[given as usize] {
            Some(row) if !best.contains(&(given as usize)) => {
                Err(format!("{} does not fit `date_order`", cx.cell_at(column, row)))
            }
            _ => Ok(given),
        };
    }
    let Some(&first) = best.first() else {
        let [one, other] = [0, 1].map(|order| survey.against[order].unwrap_or_default());
        let other = quoted(column.cells.at(other));
        return Err(format!("{} and {other} have day and month in different orders", cx.cell_at(column, one)));
    };
    let Some(row) = best.iter().find_map(|other| survey.differs_at[first][*other]) else { return Ok(ORDERS[first]) };
    let (order, reason) = match proved {
        [only] if best.contains(only) => (ORDERS[*only], "as in another column"),
        _ if survey.separator == Some('.') => (Order::DayMonthYear, "as is usual with dots"),
        _ => {
            let orders: Vec<&str> = best.iter().map(|order| ORDERS[*order].words()).collect();
            return Err(format!("{} could be {}; set `date_order`", cx.cell_at(column, row), orders.join(" or ")));
        }
    };
    cx.notes.add(GUESSED_ORDER, format!("{} is {}, {reason}", cx.cell_at(column, row), order.words()));
    Ok(order)
}

fn convert(column: &mut Pending, survey: &Survey, order: Order, cx: &mut Context) {
    let pivot = century_pivot(&column.cells, order);
    let mut converted = Cells::default();
    let mut first_odd = None;
    let mut first_zone = None;
    // The example for the note is the year that is most in doubt.
    let mut nearest_to_pivot: Option<(i16, usize)> = None;
    for (row, cell) in cx.among_values.applied_to(&column.cells).enumerate() {
        let written = cell.text().and_then(Written::of);
        let Some((written, iso)) = written.as_ref().and_then(|written| Some((written, written.iso(order, pivot)?)))
        else {
            first_odd = first_odd.or(cell.is_present().then_some(row));
            converted.push_as_text(cell);
            continue;
        };
        first_zone = first_zone.or(written.zone.map(|_| row));
        if let Some(date) = written.date(order).filter(|_| written.has_short_year) {
            let this = ((date.year() - pivot).abs(), row);
            nearest_to_pivot = Some(nearest_to_pivot.map_or(this, |nearest| nearest.min(this)));
        }
        converted.push(CellRef::Text(&iso));
    }
    let examples =
        [(PERIODS, survey.first_period), (SHORT_YEARS, nearest_to_pivot.map(|(_, row)| row)), (ZONES, first_zone)];
    for (topic, row) in examples {
        if let Some(row) = row {
            cx.notes.add(topic, format!("{} is {}", cx.cell_at(column, row), converted.at(row)));
        }
    }
    if let Some(row) = first_odd {
        cx.notes.add(NOT_DATES, format!("the first is {}", cx.cell_at(column, row)));
    }
    cx.among_values.note(&column.name, &column.cells, cx.notes);
    column.cells = converted;
    column.kind = Some(ColumnKind::Datetime);
    column.why_text = None;
    column.may_name_groups = true;
}

/// Years of two digits lie in 1940 to 2039, unless the column only runs on from the 2020s, as due dates do. The clock is
/// not asked, so that a stored table always reads the same.
fn century_pivot(cells: &Cells, order: Order) -> i16 {
    let mut has_recent = false;
    let mut has_last_century = false;
    let written = cells.iter().filter_map(CellRef::text).filter_map(Written::of);
    for date in written.take_while(|written| written.has_short_year).filter_map(|written| written.date(order)) {
        has_recent |= (20..40).contains(&date.year());
        has_last_century |= date.year() >= 69;
    }
    if has_recent && !has_last_century { 69 } else { 40 }
}

impl Order {
    fn words(self) -> &'static str {
        match self {
            Self::DayMonthYear => "day first",
            Self::MonthDayYear => "month first",
            Self::YearMonthDay => "year first",
        }
    }
}
