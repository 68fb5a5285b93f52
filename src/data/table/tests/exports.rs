//! Random tables, written as Excel, R, pandas and databases export them. Each must read back equal, or be refused with
//! its cause, or have a note on the column that differs.

use fastrand::Rng;
use jiff::civil::{Date, date};

use super::*;

const SEEDS: u64 = 1500;
const NAMES: [&str; 10] =
    ["id", "name", "Größe", "unit price", "note", "mass, dry", "region", "when", "score (%)", "is_ok"];
const WORDS: [&str; 16] = [
    "north",
    "Na",
    "None",
    "Köln",
    "a, b",
    "x; y",
    "one|two",
    "say \"hi\"",
    "5\" disk",
    "two\nlines",
    "a; b\nc; d",
    "O'Neil",
    "C:\\dir",
    "#tag",
    "Null",
    "fine thanks",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Missing,
    Word(&'static str),
    Whole(i32),
    Cents(i32),
    Day(Date),
    Truth(bool),
}

impl Value {
    fn expected(self) -> Cell {
        match self {
            Self::Missing => Cell::Missing,
            Self::Word(word) => Cell::Text(word.into()),
            Self::Whole(number) => Cell::Number(number.into()),
            Self::Cents(cents) => Cell::Number(f64::from(cents) / 100.0),
            Self::Day(day) => Cell::Text(day.to_string().into()),
            Self::Truth(truth) => Cell::Bool(truth),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Quoted {
    WhereNeeded,
    Texts,
    TextsWithBackslashes,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum RowNames {
    Absent,
    UnderBlank,
    UnderNothing,
}

#[derive(Clone, Copy, Debug)]
struct Export {
    format: TableFormat,
    separator: &'static str,
    line_end: &'static str,
    quoted: Quoted,
    missing: &'static str,
    /// The decimal mark, and what groups thousands.
    marks: [&'static str; 2],
    dates: &'static str,
    truths: [&'static str; 2],
    row_names: RowNames,
    above: &'static str,
    below: &'static str,
    is_utf16: bool,
}

const PANDAS: Export = Export {
    format: TableFormat::Csv,
    separator: ",",
    line_end: "\n",
    quoted: Quoted::WhereNeeded,
    missing: "",
    marks: [".", ""],
    dates: "%Y-%m-%d",
    truths: ["False", "True"],
    row_names: RowNames::Absent,
    above: "",
    below: "",
    is_utf16: false,
};
const EXCEL: Export = Export { line_end: "\r\n", dates: "%-m/%-d/%Y", truths: ["FALSE", "TRUE"], ..PANDAS };
const R: Export = Export {
    quoted: Quoted::Texts,
    missing: "NA",
    truths: ["FALSE", "TRUE"],
    row_names: RowNames::UnderBlank,
    ..PANDAS
};
const R_TABLE: Export = Export { quoted: Quoted::TextsWithBackslashes, row_names: RowNames::UnderNothing, ..R };

const EXPORTS: [(&str, Export); 16] = [
    ("pandas", PANDAS),
    ("pandas with its index", Export { row_names: RowNames::UnderBlank, ..PANDAS }),
    ("pandas with tabs", Export { format: TableFormat::Tsv, separator: "\t", missing: "NaN", ..PANDAS }),
    ("Excel", Export { above: "\u{feff}", ..EXCEL }),
    (
        "Excel with a title",
        Export { marks: [".", ","], above: "Sales in 2024\r\n\r\n", below: "\r\nSource: ledger", ..EXCEL },
    ),
    ("Excel in Germany", Export { separator: ";", marks: [",", "."], dates: "%d.%m.%Y", ..EXCEL }),
    ("Excel in France", Export { separator: ";", marks: [",", "\u{202f}"], dates: "%d/%m/%Y", ..EXCEL }),
    ("Excel's Unicode text", Export { separator: "\t", dates: "%d-%b-%y", above: "\u{feff}", is_utf16: true, ..EXCEL }),
    ("Excel on an old Mac", Export { line_end: "\r", ..EXCEL }),
    ("R's write.csv", R),
    ("R's write.csv2", Export { separator: ";", marks: [",", ""], ..R }),
    ("R's write.table", Export { format: TableFormat::Tsv, separator: "\t", ..R_TABLE }),
    ("MySQL", Export { quoted: Quoted::TextsWithBackslashes, missing: "\\N", ..PANDAS }),
    ("SQL Server", Export { missing: "NULL", dates: "%Y-%m-%d 00:00:00.000", below: "\r\n(9 rows affected)", ..EXCEL }),
    ("SQLite", Export { separator: "|", ..PANDAS }),
    ("Oracle", Export { quoted: Quoted::All, dates: "%d-%b-%Y", ..PANDAS }),
];

impl Export {
    fn field(&self, text: &str, is_text: bool) -> String {
        match self.quoted {
            Quoted::TextsWithBackslashes if is_text => {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Quoted::Texts | Quoted::TextsWithBackslashes if !is_text => text.to_owned(),
            Quoted::WhereNeeded if !text.contains(self.separator) && !text.contains(['"', '\n']) => text.to_owned(),
            _ => format!("\"{}\"", text.replace('"', "\"\"")),
        }
    }

    fn cell(&self, value: Value) -> String {
        let grouped = |number: i32| match number.abs() {
            small @ ..1000 => small.to_string(),
            large => format!("{}{}{:03}", large / 1000, self.marks[1], large % 1000),
        };
        let sign = |number: i32| if number < 0 { "-" } else { "" };
        let text = match value {
            Value::Missing => self.missing.to_owned(),
            Value::Word(word) => word.to_owned(),
            Value::Whole(number) => format!("{}{}", sign(number), grouped(number)),
            Value::Cents(cents) => {
                format!("{}{}{}{:02}", sign(cents), grouped(cents / 100), self.marks[0], cents.abs() % 100)
            }
            Value::Day(day) => day.strftime(self.dates).to_string(),
            Value::Truth(truth) => self.truths[usize::from(truth)].to_owned(),
        };
        self.field(&text, matches!(value, Value::Word(_)))
    }

    fn write(&self, columns: &[(&str, Vec<Value>)]) -> Vec<u8> {
        let corner = (self.row_names == RowNames::UnderBlank).then(|| self.field("", true));
        let header: Vec<String> =
            corner.into_iter().chain(columns.iter().map(|(name, _)| self.field(name, true))).collect();
        let mut text = format!("{}{}{}", self.above, header.join(self.separator), self.line_end);
        for row in 0..columns[0].1.len() {
            let name = (self.row_names != RowNames::Absent).then(|| self.field(&(row + 1).to_string(), true));
            let cells: Vec<String> =
                name.into_iter().chain(columns.iter().map(|(_, values)| self.cell(values[row]))).collect();
            text += &(cells.join(self.separator) + self.line_end);
        }
        text += self.below;
        if self.is_utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() }
    }
}

/// Every row has a value somewhere, since a row with none cannot be told from an empty line.
fn random_table(dice: &mut Rng) -> Vec<(&'static str, Vec<Value>)> {
    let mut names = NAMES;
    dice.shuffle(&mut names);
    let rows = dice.choice([2, 3, 5, 12, 40]).unwrap();
    let width = dice.usize(1..6);
    let full = dice.usize(..width);
    let column = |(i, name): (usize, &&'static str)| {
        let kind = dice.u8(..5);
        let value = |_| match kind {
            _ if i != full && dice.u8(..6) == 0 => Value::Missing,
            0 => Value::Word(dice.choice(WORDS).unwrap()),
            1 => Value::Whole(dice.i32(-50..5000)),
            2 => Value::Cents(dice.i32(-5000..900_000)),
            3 => Value::Day(date(dice.i16(1970..2030), dice.i8(1..13), dice.i8(1..29))),
            _ => Value::Truth(dice.bool()),
        };
        (*name, (0..rows).map(value).collect())
    };
    names[..width].iter().enumerate().map(column).collect()
}

#[test]
fn an_exported_table_is_never_misread_in_silence() {
    let mut equal = 0;
    let mut failures = Vec::new();
    for seed in 0..SEEDS {
        let mut dice = Rng::with_seed(seed);
        let columns = random_table(&mut dice);
        let (program, export) = dice.choice(EXPORTS).unwrap();
        let bytes = export.write(&columns);
        let mut fail = |what: String| {
            failures.push(format!("seed {seed}, {program}: {what}\n{:.300}", String::from_utf8_lossy(&bytes)));
        };
        let table = match read(export.format, bytes.clone()) {
            Ok(table) => table,
            Err(why) if why.contains("set `") => continue,
            Err(why) => {
                fail(why);
                continue;
            }
        };
        let found = &table.columns()[usize::from(export.row_names != RowNames::Absent).min(table.columns().len())..];
        if !found.iter().map(Column::name).eq(columns.iter().map(|(name, _)| *name))
            || table.rows() != columns[0].1.len()
        {
            // One column has no separator to show where the table begins, or what a comma is.
            let leads = ["the separator", "the header: line", "short lines"];
            let is_said = |note: &String| leads.iter().any(|lead| note.starts_with(lead));
            if columns.len() == 1 && table.notes().iter().any(is_said) {
                continue;
            }
            fail(format!("read as {:.200}, with {:?}", shown(&table), table.notes()));
            continue;
        }
        let differs = |(column, (_, values)): &(&Column, &(&str, Vec<Value>))| {
            !column.cells().iter().cloned().eq(values.iter().map(|value| value.expected()))
        };
        let differing: Vec<_> = found.iter().zip(&columns).filter(differs).collect();
        equal += u64::from(differing.is_empty());
        for (column, _) in differing {
            let is_about_it =
                |note: &String| note.contains(&format!("`{}`", column.name())) && !note.starts_with("taken as");
            let has_escapes = column.cells().iter().any(|cell| cell.to_string().contains("\\\\"));
            if !table.notes().iter().any(|note| is_about_it(note) || (has_escapes && note.starts_with("backslashes"))) {
                fail(format!("`{}` differs: {:.200}, with {:?}", column.name(), shown(&table), table.notes()));
            }
        }
    }
    assert!(failures.is_empty(), "{} misread:\n{}", failures.len(), failures[..failures.len().min(20)].join("\n\n"));
    // Refusing every table would pass the check above. Small tables often leave a date or a number in doubt.
    assert!(equal * 100 >= SEEDS * 90, "only {equal} of {SEEDS} read back equal");
}

#[test]
fn a_garbled_export_is_read_or_refused_and_never_panics() {
    const PIECES: [&str; 12] = ["\"", "\n", "\r", ",", ";", " ", "\\", "#", "é", ":", "Total", "\n\n"];
    for seed in 0..SEEDS {
        let mut dice = Rng::with_seed(seed);
        let export = Export { is_utf16: false, ..dice.choice(EXPORTS).unwrap().1 };
        let mut text = String::from_utf8(export.write(&random_table(&mut dice))).unwrap();
        text.truncate(text.floor_char_boundary(dice.usize(..200)));
        for _ in 0..dice.u8(1..6) {
            text.insert_str(text.floor_char_boundary(dice.usize(..=text.len())), dice.choice(PIECES).unwrap());
        }
        assert!(!csv(&text).is_err_and(|why| why.contains("damaged")), "seed {seed}: {text:?}");
    }
}
