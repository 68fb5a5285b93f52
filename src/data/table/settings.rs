//! What the user has settled about how a table is read.

use encoding_rs::{Encoding, UTF_8};

use super::dates::Order;
use super::numbers::Decimal;
use crate::proto::{self, DateOrder, TableFormat};
use crate::util::decode::encoding_named;

const MAX_MISSING_VALUES: usize = 100;
const MAX_TEXT_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Unknown,
    OnLine(u64),
    Absent,
}

pub struct Settings<'a> {
    pub separator: Option<u8>,
    pub header: Header,
    /// 0 if it is not set.
    pub first_data_line: u64,
    pub last_data_line: Option<u64>,
    pub sheet: Option<&'a str>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<Order>,
    pub missing_values: Option<&'a [String]>,
    pub encoding: &'static Encoding,
}

impl<'a> Settings<'a> {
    pub fn of(file: &'a proto::Table) -> Result<Self, String> {
        let Some(given) = file.settings.as_deref() else { return Ok(Self::default()) };
        check_use(given, file.format())?;
        let mut lines = vec![given.header_line, given.first_data_line, given.last_data_line];
        lines.retain(|line| *line > 0);
        if !lines.is_sorted() || (given.header_line > 0 && given.header_line == given.first_data_line) {
            return Err("`header_line`, `first_data_line` and `last_data_line` must be in that order".to_owned());
        }
        let missing_values = given.missing_values.as_ref().map(|listed| &listed.names[..]);
        let listed = missing_values.unwrap_or_default();
        let texts = [&given.separator, &given.sheet, &given.decimal_mark, &given.encoding];
        if listed.len() > MAX_MISSING_VALUES || listed.iter().chain(texts).any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(format!(
                "a setting may have {MAX_TEXT_BYTES} bytes, and {MAX_MISSING_VALUES} may be missing values"
            ));
        }
        Ok(Self {
            separator: match given.separator.as_bytes() {
                [] => None,
                [one] if !b"\"\r\n".contains(one) => Some(*one),
                _ => {
                    return Err(format!(
                        "`separator` is {:?}; it must be one ASCII character, and no quote",
                        given.separator
                    ));
                }
            },
            header: match (given.header_line, given.no_header) {
                (0, false) => Header::Unknown,
                (0, true) => Header::Absent,
                (line, false) => Header::OnLine(line.into()),
                (_, true) => return Err("set either `header_line` or `no_header`".to_owned()),
            },
            first_data_line: given.first_data_line.into(),
            last_data_line: Some(given.last_data_line.into()).filter(|line| *line > 0),
            sheet: Some(given.sheet.as_str()).filter(|sheet| !sheet.is_empty()),
            decimal: match given.decimal_mark.as_str() {
                "" => None,
                "." => Some(Decimal::Point),
                "," => Some(Decimal::Comma),
                other => return Err(format!("`decimal_mark` is {other:?}; it must be `.` or `,`")),
            },
            date_order: match DateOrder::try_from(given.date_order).map_err(|why| format!("`date_order`: {why}"))? {
                DateOrder::Unspecified => None,
                DateOrder::DayFirst => Some(Order::DayMonthYear),
                DateOrder::MonthFirst => Some(Order::MonthDayYear),
                DateOrder::YearFirst => Some(Order::YearMonthDay),
            },
            missing_values,
            encoding: encoding_named(&given.encoding)?,
        })
    }

    /// The first line that is read at all.
    pub fn first_line(&self) -> u64 {
        match self.header {
            Header::OnLine(line) => line,
            Header::Absent => self.first_data_line.max(1),
            Header::Unknown => 1,
        }
    }

    pub fn reaches(&self, line: u64) -> bool {
        self.last_data_line.is_none_or(|last| line <= last)
    }

    /// Whether rows among and below the data may be taken for something else.
    pub fn skips_rows(&self) -> bool {
        self.last_data_line.is_none()
    }
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            separator: None,
            header: Header::Unknown,
            first_data_line: 0,
            last_data_line: None,
            sheet: None,
            decimal: None,
            date_order: None,
            missing_values: None,
            encoding: UTF_8,
        }
    }
}

/// Refuses a setting that would be ignored.
fn check_use(given: &proto::TableSettings, format: TableFormat) -> Result<(), String> {
    let is_text = matches!(format, TableFormat::Csv | TableFormat::Tsv);
    let is_parquet = format == TableFormat::Parquet;
    let unused = [
        ("separator", !given.separator.is_empty() && !is_text),
        ("encoding", !given.encoding.is_empty() && !is_text),
        ("sheet", !given.sheet.is_empty() && format != TableFormat::Xlsx),
        ("header_line", given.header_line > 0 && is_parquet),
        ("first_data_line", given.first_data_line > 0 && is_parquet),
        ("last_data_line", given.last_data_line > 0 && is_parquet),
        ("no_header", given.no_header && is_parquet),
        ("decimal_mark", !given.decimal_mark.is_empty() && is_parquet),
    ];
    match unused.into_iter().find(|(_, is_unused)| *is_unused) {
        Some((name, _)) => {
            Err(format!("`{name}` does not apply to {}", format.as_str_name().trim_start_matches("TABLE_FORMAT_")))
        }
        None => Ok(()),
    }
}
