//! Reads a Parquet file's cells as their author meant them.

use bytes::Bytes;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Span, Unit};
use parquet::basic::{LogicalType, Repetition};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::meaning::{Meaning, meanings};
use crate::data::table::cell::Cell;
use crate::data::table::cells::{CellRef, Cells};
use crate::data::table::column::{Column, Pending};
use crate::data::table::notes::{Notes, Topic, quoted};
use crate::data::table::room::Room;
use crate::data::table::settings::Settings;
use crate::data::table::{columns, dates};
use crate::util::decode::other_kind;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

const TYPES: Topic = Topic { lead: "columns of types that a table lacks", remedy: "" };
const ROW_NUMBERS: Topic = Topic { lead: "the row numbers of pandas were dropped", remedy: "" };

pub fn read(bytes: &Bytes, settings: &Settings, mut room: Room) -> Result<(Vec<Column>, Notes), String> {
    let unreadable = |error: ParquetError| format!("it is not a readable Parquet file ({error})");
    if let Some(kind) = other_kind(bytes).filter(|_| !bytes.starts_with(b"PAR1")) {
        return Err(kind);
    }
    let file = SerializedFileReader::new(bytes.clone()).map_err(unreadable)?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    // One cell of a list can unpack without bound before it can be counted.
    if let Some(nested) =
        fields.iter().find(|field| field.is_group() || field.get_basic_info().repetition() == Repetition::REPEATED)
    {
        return Err(format!("column `{}` holds lists or records; flatten it, or pass the data as JSON", nested.name()));
    }
    // The sizes that the file declares refuse a large one early. They can be false, so cells are counted again below.
    let mut packed = room;
    let mut counted = room;
    for group in file.metadata().row_groups() {
        group.columns().iter().try_for_each(|chunk| packed.take(chunk.uncompressed_size() as usize))?;
        group.columns().iter().try_for_each(|chunk| counted.take_cells(chunk.num_values() as usize))?;
    }

    let meanings = meanings(file.metadata().file_metadata());
    let mut readers: Vec<_> = fields.iter().map(|field| ColumnReader::new(field, meanings.get(field.name()))).collect();
    for row in file.get_row_iter(None).map_err(unreadable)? {
        room.take_cells(fields.len().max(1))?;
        for ((_, field), reader) in row.map_err(unreadable)?.get_column_iter().zip(&mut readers) {
            let cell = reader.cell(field);
            room.take_text(&cell)?;
            reader.cells.push(cell.borrowed());
        }
    }
    let mut notes = Notes::default();
    let mut named = Vec::new();
    let mut names = std::collections::HashSet::new();
    for (field, ColumnReader { cells, remark, .. }) in fields.iter().zip(readers) {
        // pandas writes its row labels as a column `__index_level_N__`. If they are numbers, they only count the rows.
        if field.name().starts_with("__index_level_") && matches!(cells.iter().next(), Some(CellRef::Number(_))) {
            notes.add(ROW_NUMBERS, quoted(field.name()));
            continue;
        }
        if let Some(remark) = remark {
            notes.add(TYPES, format!("{} {remark}", quoted(field.name())));
        }
        if !names.insert(field.name()) {
            notes
                .refusal
                .get_or_insert_with(|| format!("it has two columns named {}; rename one", quoted(field.name())));
        }
        named.push(Pending::new(field.name().to_owned(), cells));
    }
    Ok((columns::of_typed(named, settings, &mut notes), notes))
}

struct ColumnReader<'a> {
    logical: Option<&'a LogicalType>,
    /// Set if the column holds instants, and not times on some clock.
    zone: Option<TimeZone>,
    period: Option<Period>,
    cells: Cells,
    /// How its values were changed, for the notes.
    remark: Option<String>,
}

impl<'a> ColumnReader<'a> {
    fn new(field: &'a Type, meaning: Option<&Meaning>) -> Self {
        let logical = field.get_basic_info().logical_type_ref();
        let is_instant = matches!(logical, Some(LogicalType::Timestamp(stamp)) if stamp.is_adjusted_to_u_t_c);
        let mut zone = is_instant.then_some(TimeZone::UTC);
        let mut period = None;
        let remark = match meaning {
            Some(Meaning::Zone(name)) => {
                let known = DateTimeParser::new().parse_time_zone(name).ok();
                zone = known.clone().or(zone);
                known.is_none().then(|| format!("is in UTC, since the zone {} is unknown", quoted(name)))
            }
            Some(Meaning::Period(frequency)) => {
                period = Period::of(frequency);
                let reading = if period.is_some() { "read as their start" } else { "counted from 1970" };
                Some(format!("has periods of {}, {reading}", quoted(frequency)))
            }
            Some(Meaning::Duration(unit)) => Some(format!("has durations, read as numbers of {unit}")),
            None => None,
        };
        Self { logical, zone, period, cells: Cells::default(), remark }
    }

    fn cell(&mut self, field: &Field) -> Cell {
        let text = |text: String| Cell::Text(text.into());
        match (field, self.logical) {
            (Field::Null, _) => Cell::Missing,
            (Field::Bool(truth), _) => Cell::Bool(*truth),
            (Field::Str(string), _) => Cell::Text(string.as_str().into()),
            (Field::Bytes(bytes), logical) => match (uuid::Uuid::from_slice(bytes.data()), bytes.as_utf8()) {
                (Ok(id), _) if logical == Some(&LogicalType::Uuid) => text(id.to_string()),
                (_, Ok(string)) => Cell::Text(string.into()),
                _ => self.changed("has bytes that are not text, given in hexadecimal", text(hex::encode(bytes.data()))),
            },
            (Field::Double(value), _) => self.number(*value),
            (Field::Date(days), _) => self.moment((*days).into(), 86_400_000_000_000),
            (Field::TimestampMillis(count), _) => self.moment(*count, 1_000_000),
            (Field::TimestampMicros(count), _) => self.moment(*count, 1_000),
            // The record reader gives counts of nanoseconds as plain numbers.
            (Field::Long(count), Some(LogicalType::Timestamp(_))) => self.moment(*count, 1),
            (Field::Long(count), Some(LogicalType::Time(_))) => {
                text(Time::midnight().wrapping_add(SignedDuration::from_nanos(*count)).to_string())
            }
            (Field::Long(count), _) if let Some(period) = &self.period => {
                period.start(*count).map_or(Cell::Missing, |start| text(dates::iso(start, None)))
            }
            (Field::Long(whole), _) if whole.unsigned_abs() > 1 << 53 => self.too_long(field),
            (Field::ULong(whole), _) if *whole > 1 << 53 => self.too_long(field),
            (Field::Decimal(decimal), _)
                if decimal.scale() == 0 && field.to_string().trim_matches(['-', '.']).len() > 15 =>
            {
                self.too_long(field)
            }
            (other, _) => {
                let written = other.to_string();
                written.parse().map_or_else(|_| text(written), |number| self.number(number))
            }
        }
    }

    fn changed(&mut self, remark: &str, cell: Cell) -> Cell {
        self.remark.get_or_insert_with(|| remark.to_owned());
        cell
    }

    fn too_long(&mut self, whole: &Field) -> Cell {
        self.changed(
            "has whole numbers of over 15 digits, kept as text",
            Cell::Text(whole.to_string().trim_end_matches('.').into()),
        )
    }

    fn number(&mut self, number: f64) -> Cell {
        match number {
            _ if number.is_finite() => Cell::Number(number),
            _ if number.is_nan() => Cell::Missing,
            _ => self.changed("has infinities, taken as missing", Cell::Missing),
        }
    }

    fn moment(&self, count: i64, nanoseconds_each: i128) -> Cell {
        let iso = || {
            let since = SignedDuration::try_from_nanos_i128(i128::from(count) * nanoseconds_each)?;
            let moment = EPOCH.checked_add(since).ok()?;
            let Some(zone) = &self.zone else { return Some(dates::iso(moment, None)) };
            let Ok(instant) = Offset::UTC.to_timestamp(moment) else { return Some(format!("{moment}Z")) };
            Some(dates::iso(zone.to_datetime(instant), Some(zone.to_offset(instant))))
        };
        Cell::Text(iso().unwrap_or_else(|| count.to_string()).into())
    }
}

/// Period number `n` starts `n * length + shift` units after 1970 began.
struct Period {
    unit: Unit,
    length: i64,
    shift: i64,
}

impl Period {
    /// A frequency's suffix names the month or the weekday on which a year or a week ends.
    fn of(frequency: &str) -> Option<Self> {
        // A multiple, as in `15min`, does not change how periods are numbered.
        let frequency = frequency.trim_start_matches(|c: char| c.is_ascii_digit());
        let (name, end) = frequency.split_once('-').unwrap_or((frequency, ""));
        let months_early = MONTHS.iter().position(|month| *month == end).map_or(0, |month| month as i64 - 11);
        let days_late = WEEKDAYS.iter().position(|day| *day == end).unwrap_or_default() as i64;
        let (unit, length, shift) = match name {
            "Y" | "A" => (Unit::Month, 12, months_early),
            "Q" => (Unit::Month, 3, months_early),
            "M" => (Unit::Month, 1, 0),
            // Week 1 of `W-SUN` begins on Monday 29 December 1969.
            "W" => (Unit::Second, 7 * 86_400, (days_late - 10) * 86_400),
            "D" => (Unit::Second, 86_400, 0),
            "h" | "H" => (Unit::Second, 3600, 0),
            "min" | "T" => (Unit::Second, 60, 0),
            "s" | "S" => (Unit::Second, 1, 0),
            _ => return None,
        };
        Some(Self { unit, length, shift })
    }

    fn start(&self, number: i64) -> Option<DateTime> {
        let count = number.checked_mul(self.length)?.checked_add(self.shift)?;
        let since =
            if self.unit == Unit::Month { Span::new().try_months(count) } else { Span::new().try_seconds(count) };
        EPOCH.checked_add(since.ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_of_several_units_starts_where_pandas_has_it() {
        let start = |frequency, number| Period::of(frequency).unwrap().start(number).unwrap().to_string();
        assert_eq!(start("2M", 648), "2024-01-01T00:00:00");
        assert_eq!(start("15min", 28_401_135), "2024-01-01T00:15:00");
    }
}
