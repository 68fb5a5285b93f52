//! One date as people write it. A date such as `01/02/03` is kept in parts, since its column decides their order.

use jiff::civil::{Date, DateTime, ISOWeekDate, Time, Weekday};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const MAX_BYTES: usize = 64;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const TIMES: [&str; 6] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%I:%M:%S%p", "%I:%M%p"];
/// Outside these years, `1234-05` is more likely a code than a month.
const PERIOD_YEARS: std::ops::Range<i16> = 1600..2200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayMonthYear,
    MonthDayYear,
    YearMonthDay,
}

#[derive(Clone, Copy)]
pub enum Day {
    Known(Date),
    /// The first day of a month, a quarter or a week.
    Period(Date),
    Unordered {
        parts: [i16; 3],
        separator: char,
    },
}

/// One cell's date and time, as far as the cell alone settles them.
pub struct Written<'a> {
    /// A year of two digits stands here as it was written, with no century.
    pub day: Day,
    pub has_short_year: bool,
    time: Time,
    offset: Option<Offset>,
    /// An abbreviation such as `CET`, which names no one offset.
    pub zone: Option<&'a str>,
}

impl<'a> Written<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        if text.len() > MAX_BYTES || !text.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        // ISO 8601 also allows `20240131`, which is more often a number.
        if let Some(pieces) = Pieces::parse(text).ok().filter(|_| text.contains(['-', 'T'])) {
            let day = Some(pieces.date()).filter(|date| date.year() >= 1000).map(Day::Known)?;
            let time = pieces.time().unwrap_or_default();
            return Some(Self { day, has_short_year: false, time, offset: pieces.to_numeric_offset(), zone: None });
        }
        let time_at = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
        let (day, has_short_year) = day(&text[..time_at.unwrap_or(text.len())])?;
        let written = Self { day, has_short_year, time: Time::midnight(), offset: None, zone: None };
        match time_at {
            Some(_) if matches!(day, Day::Period(_)) => None,
            Some(at) => written.with_time(&text[at + 1..]),
            None => Some(written),
        }
    }

    fn with_time(mut self, text: &'a str) -> Option<Self> {
        let (text, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let mut time = text.trim_end();
        let word = time.rsplit(|c: char| !c.is_ascii_uppercase()).next().unwrap_or_default();
        if !["", "AM", "PM"].contains(&word) {
            time = time[..time.len() - word.len()].trim_end();
            match word {
                "Z" | "UTC" | "GMT" => self.offset = Some(Offset::UTC),
                _ if (3..=5).contains(&word.len()) => self.zone = Some(word),
                _ => return None,
            }
        }
        // Go and git write a name after the offset.
        if let Some(offset) = offset.split_whitespace().next() {
            self.offset = Pieces::parse(&format!("2000-01-01T00:00{offset}")).ok()?.to_numeric_offset();
        }
        self.time = TIMES.iter().find_map(|format| Time::strptime(format, time.replace('\u{202f}', " ")).ok())?;
        Some(self)
    }

    /// The date, if it is one with its parts in that order. A short year has no century yet.
    pub fn date(&self, order: Order) -> Option<Date> {
        match (self.day, order) {
            (Day::Known(date) | Day::Period(date), _) => Some(date),
            (Day::Unordered { parts: [day, month, year], .. }, Order::DayMonthYear) => date(year, month, day),
            (Day::Unordered { parts: [month, day, year], .. }, Order::MonthDayYear) => date(year, month, day),
            (Day::Unordered { parts: [year, month, day], .. }, Order::YearMonthDay) => date(year, month, day),
        }
    }

    /// The orders in which people write such a date, unless they say otherwise.
    pub fn usual_orders(&self) -> &'static [Order] {
        match self.day {
            // `10.15.07` is a version.
            Day::Unordered { separator: '.', .. } if self.has_short_year => &[Order::DayMonthYear],
            Day::Unordered { separator: '-', .. } if self.has_short_year => {
                &[Order::DayMonthYear, Order::MonthDayYear, Order::YearMonthDay]
            }
            _ => &[Order::DayMonthYear, Order::MonthDayYear],
        }
    }

    /// A short year from `pivot` on is in the 1900s, and one below it in the 2000s.
    pub fn iso(&self, order: Order, pivot: i16) -> Option<String> {
        let mut date = self.date(order)?;
        if self.has_short_year {
            date = date.with().year(date.year() + if date.year() >= pivot { 1900 } else { 2000 }).build().ok()?;
        }
        Some(iso(date.to_datetime(self.time), self.offset))
    }
}

pub fn is_date(text: &str) -> bool {
    Written::of(text).is_some_and(|written| written.usual_orders().iter().any(|order| written.date(*order).is_some()))
}

/// A date with no time of day is written without one. An offset is kept, since it says which day the author meant.
pub fn iso(moment: DateTime, offset: Option<Offset>) -> String {
    match offset.and_then(|offset| Some((offset, offset.to_timestamp(moment).ok()?))) {
        Some((Offset::UTC, instant)) => instant.to_string(),
        Some((offset, instant)) => instant.display_with_offset(offset).to_string(),
        None if moment.time() == Time::midnight() => moment.date().to_string(),
        None => moment.to_string(),
    }
}

fn date(year: i16, month: i16, day: i16) -> Option<Date> {
    Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()
}

#[derive(Clone, Copy)]
enum Part {
    /// Four digits.
    Year(i16),
    /// One or two digits.
    Small(i16),
    Month(i16),
    /// `Q`, `M` or `W`, before the number of a quarter, a month or a week.
    Letter(u8),
}

/// Also returns whether the year has two digits.
fn day(text: &str) -> Option<(Day, bool)> {
    use Part::{Letter, Month, Small, Year};
    let mut separators = text.chars().filter(|c| !c.is_ascii_alphanumeric() && *c != ' ' && *c != ',');
    let first = separators.next();
    // `1.2.10` is a version.
    let is_version = first == Some('.') && text.len() < "01.02.10".len();
    let twice = first.filter(|first| "-/.".contains(*first) && separators.next() == Some(*first) && !is_version);
    let ends_in_two_digits =
        text.trim_end_matches([',', ' ']).bytes().rev().take_while(u8::is_ascii_digit).count() == 2;
    let known = |year, month, day| date(year, month, day).map(Day::Known);
    let period = |year, month| date(year, month, 1).filter(|_| PERIOD_YEARS.contains(&year)).map(Day::Period);
    let long = match parts(text)?[..] {
        [Year(year), Small(month), Small(day)] if twice.is_some() || first == Some('年') => known(year, month, day),
        [Small(one), Small(other), Year(year)] => Some(Day::Unordered { parts: [one, other, year], separator: twice? }),
        [Small(day), Month(month), Year(year)]
        | [Month(month), Small(day), Year(year)]
        | [Year(year), Month(month), Small(day)] => known(year, month, day),
        [Month(month), Year(year)] | [Year(year), Month(month)] | [Year(year), Letter(b'm'), Small(month)] => {
            period(year, month)
        }
        [Year(year), Small(month)] | [Small(month), Year(year)] if "-/年".contains(first?) => period(year, month),
        [Year(year), Letter(b'q'), Small(quarter)]
        | [Letter(b'q'), Small(quarter), Year(year)]
        | [Small(quarter), Letter(b'q'), Year(year)] => period(year, quarter * 3 - 2),
        [Year(year), Letter(b'w'), Small(week)] if PERIOD_YEARS.contains(&year) => {
            ISOWeekDate::new(year, week as i8, Weekday::Monday).ok().map(|week| Day::Period(week.date()))
        }
        ref short if ends_in_two_digits => {
            let day = match *short {
                [Small(a), Small(b), Small(c)] => Day::Unordered { parts: [a, b, c], separator: twice? },
                [Small(day), Month(month), Small(year)] | [Month(month), Small(day), Small(year)] => {
                    known(year, month, day)?
                }
                // Excel shows a month as `Jan-24`.
                [Month(month), Small(year)] if first == Some('-') => Day::Period(date(year, month, 1)?),
                _ => return None,
            };
            return Some((day, true));
        }
        _ => None,
    };
    long.map(|day| (day, false))
}

/// The runs of digits and of letters. A weekday's name and the `st` of `1st` say nothing, and are left out.
fn parts(mut text: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    loop {
        text = text.trim_start_matches([' ', '-', '/', '.', ',', '年', '月', '日']);
        let Some(first) = text.bytes().next() else { return Some(parts) };
        let is_alike = if first.is_ascii_digit() { u8::is_ascii_digit } else { u8::is_ascii_alphabetic };
        let run;
        (run, text) = text.split_at(text.bytes().take_while(is_alike).count());
        let word = run.to_ascii_lowercase();
        let is_short_for = |name: &&str| word.len() >= 3 && name.starts_with(&word);
        parts.push(match (run.parse(), word.as_str()) {
            (Ok(year @ 1000..), _) if run.len() == 4 => Part::Year(year),
            (Ok(number), _) if run.len() <= 2 => Part::Small(number),
            (_, "q" | "m" | "w") => Part::Letter(first.to_ascii_lowercase()),
            (_, "st" | "nd" | "rd" | "th" | "at") => continue,
            _ if WEEKDAYS.iter().any(is_short_for) => continue,
            _ => Part::Month(MONTHS.iter().position(is_short_for)? as i16 + 1),
        });
    }
}
