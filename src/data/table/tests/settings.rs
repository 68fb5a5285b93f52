//! What the user sets overrides every guess.

use super::*;
use crate::proto::{DateOrder, Names};

fn with(text: &str, set: impl FnOnce(&mut TableSettings)) -> Result<Table, String> {
    let mut settings = TableSettings::default();
    set(&mut settings);
    read_with(TableFormat::Csv, text.to_owned(), settings)
}

#[test]
fn a_setting_settles_a_doubt_and_leaves_no_note() {
    check(with("tags\na;b\nc;d", |it| it.separator = ",".into()), "tags:text=a;b|c;d", "");
    check(with("a:b\n1:2", |it| it.separator = ":".into()), "a:numeric=1 b:numeric=2", "");
    check(with("\"Trial, 3\r\n\r\nx,y\r\na,1", |it| it.header_line = 3), "x:text=a y:numeric=1", "");
    check(with("sep=;\n1", |it| (it.header_line, it.separator) = (1, ",".into())), "sep=;:numeric=1", "");
    check(with("ann,31\nbob,40", |it| it.header_line = 1), "ann:text=bob 31:numeric=40", "");
    check(with("a,b\nc,d", |it| it.no_header = true), "column_1:text=a|c column_2:text=b|d", "");
    check(
        with("2,kinds\n1,2,3,4\n5,6,7,8", |it| it.no_header = true)
            .map(|table| Table { columns: table.columns[3..].to_vec(), ..table }),
        "column_4:numeric=4|8",
        "titles skipped: line 1",
    );
    check(with("a,b\nx,\"1,234\"", |it| it.decimal_mark = ",".into()), "a:text=x b:numeric=1.234", "");
    check(with("a,b\nx,\"1,234\"", |it| it.decimal_mark = ".".into()), "a:text=x b:numeric=1234", "");
    check(with("d\n01/02/2024", |it| it.set_date_order(DateOrder::DayFirst)), "d:datetime=2024-02-01", "");
    check(with("d\n01.02.2024", |it| it.set_date_order(DateOrder::MonthFirst)), "d:datetime=2024-01-02", "");
    check(
        with("d\n24/01/02", |it| it.set_date_order(DateOrder::YearFirst)),
        "d:datetime=2024-01-02",
        "from two digits",
    );
}

#[test]
fn listed_missing_values_replace_the_usual_ones() {
    let listed = |words: &[&str]| Some(Names { names: words.iter().map(|word| (*word).to_owned()).collect() });
    let text = "land,v\nNA,-999\nDE,2\n,3";
    check(with(text, |it| it.missing_values = listed(&["-999"])), "land:text=NA|DE| v:numeric=|2|3", "");
    check(with(text, |it| it.missing_values = listed(&[])), "land:text=NA|DE| v:numeric=-999|2|3", "");
}

#[test]
fn a_named_encoding_is_used_unless_the_file_has_a_mark() {
    for label in ["windows-1252", "cp1252", "Latin-1"] {
        for bytes in [&b"city\nK\xf6ln"[..], "\u{feff}city\nKöln".as_bytes()] {
            let settings = TableSettings { encoding: label.into(), ..TableSettings::default() };
            check(read_with(TableFormat::Csv, bytes, settings), "city:text=Köln", "");
        }
    }
}

#[test]
fn a_column_that_contradicts_a_setting_stays_text() {
    check(with("v,w\n1.5,a", |it| it.decimal_mark = ",".into()), "v:text=1.5 w:text=a", "does not fit `decimal_mark`");
    check(
        with("d\n23/04/2024", |it| it.set_date_order(DateOrder::MonthFirst)),
        "d:text=23/04/2024",
        "does not fit `date_order`",
    );
}

#[test]
fn a_setting_that_is_wrong_or_unused_is_refused_by_name() {
    for (read, cause) in [
        (with(CLEAN, |it| it.separator = "tab".into()), "`separator` is \"tab\""),
        (with(CLEAN, |it| it.header_line = 9), "`header_line` is 9, which is empty or past the end"),
        (with(CLEAN, |it| (it.header_line, it.no_header) = (1, true)), "either"),
        (with(CLEAN, |it| it.sheet = "Q1".into()), "`sheet` does not apply to CSV"),
        (with(CLEAN, |it| it.decimal_mark = ";".into()), "`decimal_mark`"),
        (with(CLEAN, |it| it.date_order = 9), "`date_order`"),
        (with(CLEAN, |it| it.encoding = "klingon".into()), "`encoding` is \"klingon\""),
    ] {
        assert!(read.as_ref().is_err_and(|why| why.contains(cause)), "{cause}: {read:?}");
    }
}

#[test]
fn the_first_and_last_line_of_data_settle_which_rows_count() {
    let text = "time,heat\ns,degC\n1,20\n2,21\n# off,0\nTotal,41\n\"torn";
    let lines = |first, last| with(text, |it| (it.first_data_line, it.last_data_line) = (first, last));
    check(lines(3, 4), "time:numeric=1|2 heat:numeric=20|21", "");
    check(lines(4, 6), "time:text=2|# off|Total heat:numeric=21|0|41", "");
    check(
        with(text, |it| (it.no_header, it.first_data_line, it.last_data_line) = (true, 4, 4)),
        "column_1:numeric=2 column_2:numeric=21",
        "",
    );
    assert!(lines(4, 3).is_err_and(|why| why.contains("in that order")));
}
