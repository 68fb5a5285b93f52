//! Dates as people write them, into ISO 8601.

use jiff::civil::{Date, DateTime, Time};

use super::cell::Cell;
use super::cells::{CellRef, Cells};

/// Spellings that can be read only one way.
const PLAIN: [&str; 14] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %y",
];
const DAY_FIRST: [&str; 4] = ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y"];
/// The last format is year first. It is here so that `24-01-15` has two readings, and so counts as ambiguous too.
const MONTH_FIRST: [&str; 5] = ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y", "%y-%m-%d"];
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
const SAMPLE: usize = 50;

/// A date with no time of day is written without one.
pub fn iso(moment: DateTime) -> Cell {
    Cell::Text(if moment.time() == Time::midnight() { moment.date().to_string() } else { moment.to_string() }.into())
}

fn parse(text: &str, slashed: &[&str]) -> Option<Cell> {
    // `1.2.10` is a version.
    if text.len() > 40 || (text.contains('.') && text.len() < "01.02.10".len()) {
        return None;
    }
    // A moment with an offset is kept as the instant that it is.
    if let Ok(instant) = text.parse::<jiff::Timestamp>() {
        return Some(Cell::Text(instant.to_string().into()));
    }
    let (day, time) = match text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T'])) {
        Some(split) => {
            (&text[..split], TIMES.iter().find_map(|format| Time::strptime(format, &text[split + 1..]).ok())?)
        }
        None => (text, Time::midnight()),
    };
    // `%Y` also takes two digits, which would put the date in antiquity.
    let mut readings = PLAIN.iter().chain(slashed).filter_map(|format| Date::strptime(format, day).ok());
    Some(iso(readings.find(|date| date.year() >= 1000)?.to_datetime(time)))
}

/// The column in ISO 8601, if nine in ten of its first values are dates. The error is the row of a date that could
/// be day first or month first, in a column where no other date tells.
pub fn read_all(cells: &Cells) -> Result<Option<Cells>, usize> {
    let sample: Vec<CellRef> = cells.present().take(SAMPLE).collect();
    let is_date = |text: &&str| parse(text, &DAY_FIRST).or_else(|| parse(text, &MONTH_FIRST)).is_some();
    if sample.is_empty() || sample.iter().filter_map(|cell| cell.text()).filter(is_date).count() * 10 < sample.len() * 9
    {
        return Ok(None);
    }
    let mut day_first = Cells::default();
    let mut month_first = Cells::default();
    let mut only_day_first = false;
    let mut only_month_first = false;
    let mut differs = None;
    for (row, cell) in cells.iter().enumerate() {
        let [by_day, by_month] = [&DAY_FIRST[..], &MONTH_FIRST].map(|slashed| parse(cell.text()?, slashed));
        only_day_first |= by_day.is_some() && by_month.is_none();
        only_month_first |= by_month.is_some() && by_day.is_none();
        differs = differs.or((by_day != by_month).then_some(row));
        day_first.push(by_day.as_ref().map_or(cell, Cell::borrowed));
        month_first.push(by_month.as_ref().map_or(cell, Cell::borrowed));
    }
    match (only_day_first, only_month_first, differs) {
        (true, false, _) | (_, _, None) => Ok(Some(day_first)),
        (false, true, _) => Ok(Some(month_first)),
        (_, _, Some(row)) => Err(row),
    }
}
