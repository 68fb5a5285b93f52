//! Reads whole columns as numbers. One decimal mark holds for a column, and other columns can show which.

use super::cells::CellRef;
use super::column::{ColumnKind, Pending};
use super::context::Context;
use super::missing::Missing;
use super::notes::{Topic, quoted};
use super::numbers::{Decimal, Written, is_number};

const SAMPLE: usize = 200;
const MAX_LEVELS: usize = 5;

const DECIMAL_COMMAS: Topic = Topic { lead: "read with decimal commas", remedy: "Set `decimal_mark` if that is wrong" };
const DECIMAL_POINTS: Topic =
    Topic { lead: "read with decimal points", remedy: "Set `decimal_mark` if they group thousands" };
const THOUSANDS: Topic =
    Topic { lead: "read with commas between thousands", remedy: "Set `decimal_mark` if that is wrong" };
const UNITS: Topic = Topic { lead: "read as numbers, without their unit", remedy: "" };
const BRACKETS: Topic = Topic { lead: "numbers in brackets were read as negative", remedy: "" };

/// What the cells of a column allow, when each is a number.
struct Survey {
    /// The first row that cannot be read with a decimal point, and the first that cannot with a comma.
    against_point: Option<usize>,
    against_comma: Option<usize>,
    /// The first row whose value depends on the mark.
    differs_at: Option<usize>,
    unit: &'static str,
    has_brackets: bool,
    /// Some number has no mark at all.
    has_whole: bool,
    /// No unit, bracket or doubtful word for a missing value had to be passed over.
    is_plain: bool,
}

impl Survey {
    /// The error is the first row that keeps the column from being numbers.
    fn of<'a>(cells: impl Iterator<Item = CellRef<'a>>) -> Result<Self, usize> {
        let mut survey = Self {
            against_point: None,
            against_comma: None,
            differs_at: None,
            unit: "",
            has_brackets: false,
            has_whole: false,
            is_plain: true,
        };
        let mut first_row = None;
        let mut has_unbracketed = false;
        for (row, cell) in cells.enumerate() {
            let written = match cell {
                CellRef::Missing => continue,
                CellRef::Bool(_) => return Err(row),
                CellRef::Number(_) => Written::of("0"),
                CellRef::Text(text) => Written::of(text),
            };
            // A price may lack its currency, but `5` among percentages could be 5% or 500%.
            let lacks_currency =
                [survey.unit, written.unit].contains(&"") && ![survey.unit, written.unit].contains(&"%");
            if first_row.is_some() && written.unit != survey.unit && !lacks_currency {
                return Err(row);
            }
            first_row = first_row.or(Some(row));
            survey.unit = survey.unit.max(written.unit);
            survey.has_brackets |= written.is_bracketed;
            survey.has_whole |= written.is_same_with_either_mark();
            has_unbracketed |= !written.is_bracketed;
            let with_point = written.value(Decimal::Point);
            let with_comma =
                if written.is_same_with_either_mark() { with_point } else { written.value(Decimal::Comma) };
            match (with_point, with_comma) {
                (None, None) => return Err(row),
                (None, Some(_)) => survey.against_point = survey.against_point.or(Some(row)),
                (Some(_), None) => survey.against_comma = survey.against_comma.or(Some(row)),
                (one, other) => survey.differs_at = survey.differs_at.or((one != other).then_some(row)),
            }
        }
        survey.is_plain = survey.unit.is_empty() && !survey.has_brackets;
        // `(1)`, `(2)` and so on are more often labels or standard errors than losses.
        let is_all_bracketed = survey.has_brackets && !has_unbracketed && survey.unit.is_empty();
        first_row.filter(|_| is_all_bracketed).map_or(Ok(survey), Err)
    }

    /// The mark that the column proves.
    fn only_mark(&self) -> Option<Decimal> {
        match (self.against_point, self.against_comma) {
            (None, Some(_)) => Some(Decimal::Point),
            (Some(_), None) => Some(Decimal::Comma),
            _ => None,
        }
    }
}

/// Converts each column that holds numbers, and gives a reason to each that mostly does.
pub fn read(columns: &mut [Pending], cx: &mut Context) {
    let is_only_column = columns.len() == 1;
    let mut surveyed = Vec::new();
    for column in columns {
        match Survey::of(cx.among_values.applied_to(&column.cells)) {
            Ok(mut survey) => {
                let count = |missing: Missing| missing.applied_to(&column.cells).filter(CellRef::is_present).count();
                let values = count(cx.among_values);
                let has_words = count(cx.among_texts) > values;
                survey.is_plain &= !has_words;
                if has_words && let Some(row) = level_named_none(column, cx) {
                    let cell = cx.cell_at(column, row);
                    column.why_text =
                        Some(format!("{cell} is as common as a level; set `missing_values` if it is none"));
                } else if values > 0 || !has_words {
                    // A column of nothing but `None` or `-` is text.
                    surveyed.push((column, survey));
                }
            }
            Err(row) if is_mostly_numbers(column, cx) => column.why_text = Some(odd_cell(column, row, cx)),
            Err(_) => {}
        }
    }
    let marks_of = |plain: bool| {
        let surveys = surveyed.iter().map(|(_, survey)| survey).filter(|survey| survey.is_plain == plain);
        let marks: Vec<Decimal> = surveys.filter_map(Survey::only_mark).collect();
        [Decimal::Point, Decimal::Comma].into_iter().filter(|mark| marks.contains(mark)).collect::<Vec<_>>()
    };
    let mut proved = marks_of(true);
    if proved.is_empty() && marks_of(false).len() == 1 {
        proved = marks_of(false);
    }
    for (column, survey) in surveyed {
        match choose_mark(column, &survey, &proved, cx) {
            Ok(mark) => {
                // A program that writes `1.250` writes `900.000` too. And with one column, no separator hints at a locale.
                let is_unsettled = proved.is_empty() && cx.settings.decimal.is_none() && survey.unit.is_empty();
                let is_unsettled = is_unsettled && (is_only_column || survey.has_whole);
                if let Some(row) = survey.differs_at.filter(|_| is_unsettled) {
                    cx.notes.add(DECIMAL_POINTS, cx.cell_at(column, row));
                }
                convert(column, &survey, mark, cx);
            }
            Err(why) => {
                if survey.is_plain && cx.settings.decimal.is_none() {
                    cx.notes.refusal.get_or_insert_with(|| why.clone());
                }
                column.why_text = Some(why);
            }
        }
    }
}

/// `proved` has the marks that other columns prove.
fn choose_mark(column: &Pending, survey: &Survey, proved: &[Decimal], cx: &Context) -> Result<Decimal, String> {
    if let Some(mark) = cx.settings.decimal {
        let against = if mark == Decimal::Point { survey.against_point } else { survey.against_comma };
        return against.map_or(Ok(mark), |row| Err(format!("{} does not fit `decimal_mark`", cx.cell_at(column, row))));
    }
    if let (Some(row), Some(_)) = (survey.against_point, survey.against_comma) {
        return Err(format!(
            "column {} has decimal points and, on line {}, a decimal comma; write them all one way",
            quoted(&column.name),
            cx.line_of(row)
        ));
    }
    let (None, Some(row)) = (survey.only_mark(), survey.differs_at) else {
        return Ok(survey.only_mark().unwrap_or(Decimal::Point));
    };
    let text = column.cells.at(row).to_string();
    let has_comma = column.cells.iter().filter_map(CellRef::text).any(|text| text.contains(','));
    match proved {
        // In a semicolon-separated file, the points in another column are as likely to be versions or dates.
        [Decimal::Point] if !(has_comma && cx.may_group_with_dots) => Ok(Decimal::Point),
        [Decimal::Comma] => Ok(Decimal::Comma),
        [] if !cx.may_group_with_dots
            && ((!has_comma && ["", "%"].contains(&survey.unit))
                || ["$", "US$", "£", "¥", "₹"].contains(&survey.unit)) =>
        {
            Ok(Decimal::Point)
        }
        _ => {
            let [one, other] =
                [Decimal::Point, Decimal::Comma].map(|mark| Written::of(&text).value(mark).unwrap_or_default());
            let cell = cx.cell_at(column, row);
            Err(format!("{cell} could be {one} or {other}, and nothing else in the file tells; set `decimal_mark`"))
        }
    }
}

fn convert(column: &mut Pending, survey: &Survey, mark: Decimal, cx: &mut Context) {
    let name = quoted(&column.name);
    let example = |row: usize| {
        let text = column.cells.at(row).to_string();
        format!("{name}, where {} is {}", quoted(&text), Written::of(&text).value(mark).unwrap_or_default())
    };
    if cx.settings.decimal.is_none() {
        match (mark, survey.differs_at.or(survey.against_point)) {
            (Decimal::Comma, Some(row)) => cx.notes.add(DECIMAL_COMMAS, example(row)),
            (Decimal::Point, Some(row)) if column.cells.at(row).to_string().contains(',') => {
                cx.notes.add(THOUSANDS, example(row));
            }
            _ => {}
        }
    }
    if !survey.unit.is_empty() {
        cx.notes.add(UNITS, format!("`{}` in {name}", survey.unit));
    }
    if survey.has_brackets {
        cx.notes.add(BRACKETS, &name);
    }
    cx.among_values.note(&column.name, &column.cells, cx.notes);
    let number = |cell| match cell {
        CellRef::Text(text) => Written::of(text).value(mark).map_or(CellRef::Missing, CellRef::Number),
        other => other,
    };
    column.cells = cx.among_values.applied_to(&column.cells).map(number).collect();
    column.kind = Some(ColumnKind::Numeric);
    column.may_name_groups = !survey.is_plain;
}

/// The first row of `None`, if that stands among a few repeated numbers as one of them, as with the doses None, 5 and 10.
fn level_named_none(column: &Pending, cx: &Context) -> Option<usize> {
    let is_none = |cell: &CellRef| cell.text().is_some_and(|text| text.eq_ignore_ascii_case("none"));
    let count = column.cells.iter().filter(is_none).count();
    let is_common = count > 1 && count * (MAX_LEVELS + 1) >= column.cells.len() && cx.settings.missing_values.is_none();
    let levels = is_common.then(|| column.cells.count_distinct())?;
    column
        .cells
        .iter()
        .position(|cell| is_none(&cell))
        .filter(|_| (2..=MAX_LEVELS).contains(&levels) && levels * 2 <= column.cells.len())
}

fn is_mostly_numbers(column: &Pending, cx: &Context) -> bool {
    let has_short_unit =
        |text: &str| text.rsplit_once(' ').is_some_and(|(number, unit)| unit.len() <= 4 && is_number(number));
    let looks_like_one = |cell: &&CellRef| match cell {
        CellRef::Text(text) => Written::of(text).is_identifier() || is_number(text) || has_short_unit(text),
        other => matches!(other, CellRef::Number(_)),
    };
    let sample: Vec<_> = cx.among_values.applied_to(&column.cells).filter(CellRef::is_present).take(SAMPLE).collect();
    sample.iter().filter(looks_like_one).count() * 2 >= sample.len()
}

fn odd_cell(column: &Pending, row: usize, cx: &Context) -> String {
    let text = column.cells.at(row).to_string();
    let written = Written::of(&text);
    let why = match written.any_value() {
        None if written.is_identifier() => "is taken for a code, by its length or its leading zero",
        None => "is not a number",
        Some(_) if written.is_bracketed => "is in brackets, as all its cells are",
        Some(_) => "has another unit than the cells above it",
    };
    format!("{} {why}", cx.cell_at(column, row))
}
