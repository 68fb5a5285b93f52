//! Missing values, numbers and dates.

use super::*;

/// A file whose second column has these cells. Only that column is returned.
fn column(cells: &[&str]) -> Result<Table, String> {
    let rows: String = cells.iter().enumerate().map(|(i, cell)| format!("r{i},\"{cell}\"\n")).collect();
    csv(&format!("item,v\n{rows}")).map(|table| Table { columns: table.columns[1..].to_vec(), ..table })
}

#[test]
fn a_word_for_no_value_is_text_among_texts() {
    check(csv("element,mg\nK,3.1\nNa,2.5"), "element:text=K|Na mg:numeric=3.1|2.5", "");
    check(column(&["None", "Low", "Null", "-", "Nan"]), "v:text=None|Low|Null|-|Nan", "");
    check(column(&["None", "None"]), "v:text=None|None", "");
    check(column(&["None", "5", "10", "None", "5", "10"]), "v:text=None|5|10|None|5|10", "as common as a level");
    check(column(&["true", "unknown"]), "v:text=true|unknown", "");
}

#[test]
fn what_programs_write_for_no_value_is_missing_and_noted() {
    check(column(&["EU", "NA", "\\N", "NA"]), "v:text=EU|||", "`NA` in 2 cells of `v`; `\\N` in 1 cell of `v`");
    check(column(&["TRUE", "NULL"]), "v:boolean=true|", "`NULL`");
    for word in ["None", "-", "–", ".", "?", "n.a.", "Na", "Inf", "#N/A"] {
        check(column(&["1.5", word, "3"]), "v:numeric=1.5||3", &format!("`{word}` in 1 cell of `v`"));
    }
    check(column(&["2024-01-31", "NaT"]), "v:datetime=2024-01-31|", "`NaT`");
}

#[test]
fn money_and_percentages_are_numbers() {
    check(column(&["1.5", "$1.50", "3"]), "v:numeric=1.5|1.5|3", "`$` in `v`");
    check(column(&["$1,234", "-$5", "$-6", "($7)", "$ (8)"]), "v:numeric=1234|-5|-6|-7|-8", "negative");
    check(column(&["1.234,50 €", "7 €"]), "v:numeric=1234.5|7", "`€` in `v`");
    check(column(&["5%", "12.5 %"]), "v:numeric=5|12.5", "`%` in `v`");
    check(column(&["1.5", "(1.50)", "3"]), "v:numeric=1.5|-1.5|3", "read as negative: `v`");
    check(column(&["12,34,567.5", "1,000"]), "v:numeric=1234567.5|1000", "commas between thousands");
}

#[test]
fn a_column_that_is_left_as_text_names_its_first_odd_cell() {
    for (cells, noted) in [
        (["1.5", "5%", "3"], "`5%` on line 3 of column `v` has another unit"),
        (["$1", "€2", "$3"], "`€2` on line 3"),
        (["1.5", "3", "<0.1"], "`<0.1` on line 4 of column `v` is not a number"),
        (["01234", "5678", "9012"], "`01234` on line 2 of column `v` is taken for a code"),
        (["(1)", "(2)", "(3)"], "is in brackets"),
        (["1,234", "None", "2,500"], "could be 1234 or 1.234"),
        (["2024-01-31", "2024-02-01", "soon"], "`soon` on line 4 of column `v` is not a date"),
    ] {
        check(column(&cells), &format!("v:text={}", cells.join("|")), noted);
    }
}

#[test]
fn a_period_is_its_first_day() {
    for written in ["2024-04", "2024/4", "04/2024", "Apr 2024", "APRIL 2024", "2024 Apr", "2024M04"] {
        check(column(&[written]), "v:datetime=2024-04-01", "first day");
    }
    for written in ["2024Q2", "2024-q2", "Q2 2024", "2Q2024", "2024-W14"] {
        check(column(&[written]), "v:datetime=2024-04-01", "first day");
    }
    check(column(&["2009-10", "2010-11"]), "v:text=2009-10|2010-11", "a span of two years");
    check(column(&["1234-05", "A4"]), "v:text=1234-05|A4", "");
}

#[test]
fn a_date_is_read_in_any_usual_spelling() {
    for written in ["05SEP2024", "Sept. 5th, 2024", "Thursday, September 5, 2024", "2024/9/5", "2024年9月5日"] {
        check(column(&[written]), "v:datetime=2024-09-05", "");
    }
    check(
        column(&["Sep 5, 2024, 1:30 PM", "9/25/2024 7:05"]),
        "v:datetime=2024-09-05T13:30:00|2024-09-25T07:05:00",
        "",
    );
}

#[test]
fn a_time_keeps_its_offset() {
    for written in
        ["2024-01-01 10:00:00 UTC", "2024-01-01T10:00Z", "Mon, 01 Jan 2024 10:00:00 GMT", "2024-01-01 10:00:00+00"]
    {
        check(column(&[written]), "v:datetime=2024-01-01T10:00:00Z", "");
    }
    for written in ["2024-01-01 00:00:00+01:00", "2024-01-01 00:00:00.000 +0100", "2024-01-01 00:00:00 +0100 CET"] {
        check(column(&[written]), "v:datetime=2024-01-01T00:00:00+01:00", "");
    }
    check(column(&["2024-01-01 10:00 CET"]), "v:datetime=2024-01-01T10:00:00", "without their zone");
}

#[test]
fn dates_whose_order_nothing_settles_stay_text() {
    check(column(&["20-11-15"]), "v:text=20-11-15", "could be day first or year first; set `date_order`");
    check(column(&["01/02/2024"]), "v:text=01/02/2024", "on line 2 of column `v` could be day first or month first");
    check(column(&["13/02/2024", "02/13/2024"]), "v:text=13/02/2024|02/13/2024", "in different orders");
    let strings = Table::new(vec![("v".into(), vec![Cell::Text("01/02/2024".into())])]).map_err(|why| why.to_string());
    check(strings, "v:text=01/02/2024", "in row 1 of column `v` could be");
}

#[test]
fn another_date_or_column_settles_the_order() {
    check(column(&["01.01.2024", "01.13.2024"]), "v:datetime=2024-01-01|2024-01-13", "");
    check(column(&["01.02.2024"]), "v:datetime=2024-02-01", "is day first, as is usual with dots");
    check(
        csv("from,to\n01/02/2024,01/23/2024"),
        "from:datetime=2024-01-02 to:datetime=2024-01-23",
        "as in another column",
    );
    check(csv("code,to\n20-11-15,23/01/2024"), "code:text=20-11-15 to:datetime=2024-01-23", "left as text");
}

#[test]
fn a_guessed_century_is_noted() {
    check(
        column(&["6/17/47", "6/17/03"]),
        "v:datetime=1947-06-17|2003-06-17",
        "`6/17/47` on line 2 of column `v` is 1947-06-17",
    );
    check(column(&["6/17/27", "6/17/47"]), "v:datetime=2027-06-17|2047-06-17", "is 2047-06-17");
    check(column(&["17-Jun-69", "29-Feb-00"]), "v:datetime=1969-06-17|2000-02-29", "the year was guessed");
}

#[test]
fn few_values_that_were_written_as_labels_can_name_groups() {
    let names_groups = |cells: &[&str]| column(cells).unwrap().columns[0].names_groups();
    assert!(names_groups(&["5%", "10%"]) && names_groups(&["2024Q1", "2024Q2"]));
    assert!(!names_groups(&["5", "10"]));
}

#[test]
fn a_month_with_two_digits_is_a_period_only_if_they_are_no_days() {
    check(column(&["Jan-24", "Feb-24"]), "v:datetime=2024-01-01|2024-02-01", "first day");
    check(column(&["Jan-49"]), "v:datetime=1949-01-01", "first day");
    check(column(&["Jan-01", "Jan-02"]), "v:text=Jan-01|Jan-02", "could have a day or a year");
}

#[test]
fn a_point_that_may_group_thousands_is_never_read_in_silence() {
    check(column(&["1.250 €", "900 €"]), "v:text=1.250 €|900 €", "could be 1.25 or 1250");
    check(column(&["1.250", "900"]), "v:numeric=1.25|900", "read with decimal points");
    check(column(&["1.250", "0.900"]), "v:numeric=1.25|0.9", "");
}

#[test]
fn a_stored_table_whose_numbers_are_in_doubt_still_reads() {
    let file = proto::Table { format: TableFormat::Csv.into(), data: "T\n\nv\n5\n\"1,234\"".into(), settings: None };
    let stored = Table::read(file, usize::MAX).unwrap();
    assert!(stored.check_as_input().is_err());
    check(Ok(stored), "v:text=5|1,234", "left as text");
}
