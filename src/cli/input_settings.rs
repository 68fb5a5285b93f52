//! `--input NAME.SETTING=VALUE`, which says how to read the file of the input `NAME`. No input's name has a dot.

use anyhow::{Context, bail};

use crate::proto::{DateOrder, TableFormat, TableSettings};
use crate::util::text::suggest;

const SETTINGS: [&str; 11] = [
    "format",
    "separator",
    "header_line",
    "no_header",
    "first_data_line",
    "last_data_line",
    "sheet",
    "decimal_mark",
    "date_order",
    "missing_values",
    "encoding",
];

#[derive(Default)]
pub struct InputSettings {
    pub format: Option<TableFormat>,
    pub table: TableSettings,
}

impl InputSettings {
    pub fn set(&mut self, setting: &str, value: &str) -> anyhow::Result<()> {
        let table = &mut self.table;
        let word = value.to_lowercase().replace('-', "_");
        let line = || value.parse().ok().filter(|line| *line > 0).context("it must be a line's number, from 1");
        match setting.replace('-', "_").as_str() {
            "missing_values" => {
                table
                    .missing_values
                    .get_or_insert_default()
                    .names
                    .extend((!value.is_empty()).then(|| value.to_owned()));
            }
            known if SETTINGS.contains(&known) && value.is_empty() => bail!("it needs a value"),
            "format" => self.format = Some(table_format(&word).context("it must be csv, tsv, xlsx or parquet")?),
            "separator" => table.separator = character(value),
            "header_line" => table.header_line = line()?,
            "first_data_line" => table.first_data_line = line()?,
            "last_data_line" => table.last_data_line = line()?,
            "no_header" => table.no_header = word.parse().ok().context("it must be true or false")?,
            "sheet" => table.sheet = value.to_owned(),
            "decimal_mark" => table.decimal_mark = character(value),
            "date_order" => table.set_date_order(match word.as_str() {
                "day_first" | "dmy" => DateOrder::DayFirst,
                "month_first" | "mdy" => DateOrder::MonthFirst,
                "year_first" | "ymd" => DateOrder::YearFirst,
                _ => bail!("it must be day_first, month_first or year_first"),
            }),
            "encoding" => table.encoding = value.to_owned(),
            _ => bail!("there is no such setting, and an input's name has no dot; {}", suggest(setting, SETTINGS)),
        }
        Ok(())
    }

    /// Whether it has a setting that only a table takes.
    pub fn is_for_table(&self) -> bool {
        self.table != TableSettings { encoding: self.table.encoding.clone(), ..TableSettings::default() }
    }
}

pub fn table_format(suffix: &str) -> Option<TableFormat> {
    TableFormat::from_str_name(&format!("TABLE_FORMAT_{}", suffix.to_uppercase()))
        .filter(|format| *format != TableFormat::Unspecified)
}

/// These have names, since they are awkward to type in a shell.
fn character(value: &str) -> String {
    let named = match value.to_lowercase().as_str() {
        "tab" | "\\t" => "\t",
        "space" => " ",
        "semicolon" => ";",
        "comma" => ",",
        "point" => ".",
        _ => value,
    };
    named.to_owned()
}
