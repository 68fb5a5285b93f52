mod exports;
mod layouts;
mod parquet_types;
mod settings;
mod values;
mod workbooks;

use super::*;
use crate::proto::TableSettings;

const CLEAN: &str = "plot,yield,cost,sown,ok\nnorth,4.25,1200.5,2024-04-10,true\n\"south, low\",,980,2024-04-23,false\neast,-0.5,15,2024-05-02,true\n";

fn read_with(format: TableFormat, data: impl Into<bytes::Bytes>, settings: TableSettings) -> Result<Table, String> {
    let file = proto::Table { format: format.into(), data: data.into(), settings: Some(settings.into()) };
    Table::read(file, 100_000)
        .and_then(|table| table.check_as_input().map(|()| table))
        .map_err(|failure| failure.message().to_owned())
}

fn read(format: TableFormat, data: impl Into<bytes::Bytes>) -> Result<Table, String> {
    read_with(format, data, TableSettings::default())
}

fn csv(text: &str) -> Result<Table, String> {
    read(TableFormat::Csv, text.to_owned())
}

/// Each column as `name:kind=cell|cell`, with a space between columns. Categories and texts are both `text`.
fn shown(table: &Table) -> String {
    let column = |column: &Column| {
        let kind = if column.kind() == ColumnKind::Categorical { ColumnKind::Text } else { column.kind() };
        let cells: Vec<String> = column.cells().iter().map(Cell::to_string).collect();
        format!("{}:{}={}", column.name(), kind.word(), cells.join("|"))
    };
    table.columns().iter().map(column).collect::<Vec<_>>().join(" ")
}

/// Checks the table, and that its notes hold `noted`. If that is empty, there must be none.
#[track_caller]
fn check(read: Result<Table, String>, expected: &str, noted: &str) {
    let table = read.unwrap_or_else(|why| panic!("{expected}: {why}"));
    let notes = table.notes().join("\n");
    assert_eq!(shown(&table), expected, "{notes}");
    assert!(
        if noted.is_empty() { notes.is_empty() } else { notes.contains(noted) },
        "{expected}: {noted:?} in {notes:?}"
    );
}

#[test]
fn columns_get_their_kinds_and_values() {
    let table = csv(CLEAN).unwrap();
    let kinds: Vec<_> = table.columns().iter().map(|column| column.kind().word()).collect();
    assert_eq!(kinds, ["categorical", "numeric", "numeric", "datetime", "boolean"]);
    assert_eq!(table.column("yield").unwrap().cells(), [Cell::Number(4.25), Cell::Missing, Cell::Number(-0.5)]);
    let lookalikes = csv("zip,version\n01234,1.2.10\n1234,1.3.11\n").unwrap();
    assert!(lookalikes.columns().iter().all(|column| column.kind() == ColumnKind::Categorical));
    assert_eq!(read(TableFormat::Tsv, "comment\nhello, world\nfine, thanks\n").unwrap().columns().len(), 1);
    let names: String = (0..50).map(|n| format!("name {n}\n")).collect();
    assert_eq!(csv(&format!("who\n{names}")).unwrap().columns()[0].kind(), ColumnKind::Text);
    assert_eq!(
        csv("id\n12345678901234567891\n").unwrap().columns()[0].cells(),
        [Cell::Text("12345678901234567891".into())]
    );
}

#[test]
fn a_table_as_people_save_it_is_the_clean_one() {
    let european = "plot;yield;cost;sown;ok\nnorth;4,25;1.200,5;10.04.2024;TRUE\nsouth, low;NA;980;23.04.2024;FALSE\neast;−0,5;15;02.05.2024;TRUE";
    let dates = |spelt: [&str; 3]| {
        CLEAN.replace("2024-04-10", spelt[0]).replace("2024-04-23", spelt[1]).replace("2024-05-02", spelt[2])
    };
    for saved in [
        european.to_owned(),
        format!("sep=;\r\nTrial, spring;;;;\r\n;;;;\r\n{}\r\n;;;;\r\n", european.replace('\n', "\r\n")),
        european.replace(';', "\t"),
        format!("\u{feff}Trial results\nExported:,today\n\n{}", CLEAN.replace('\n', "\n\n")),
        CLEAN.replace('\n', ",,\r"),
        format!("Trial, spring, by plot,,\n{CLEAN}"),
        format!("a,title,as,wide as,the table\n\n{CLEAN}"),
        CLEAN.replace(",,980", ",#DIV/0!,980"),
        CLEAN.replace("1200.5", "\"1,200.50\"").replace(",4.25,", ", 4.25 ,"),
        dates(["10/04/2024", "23/04/2024", "02/05/2024"]),
        dates(["4/10/24", "4/23/24", "5/2/24"]),
        dates(["10 Apr 2024", "\"April 23, 2024\"", "2024-05-02T00:00:00"]),
    ] {
        assert_eq!(csv(&saved).map(|table| table.columns), Ok(csv(CLEAN).unwrap().columns), "{saved}");
    }
    assert_eq!(csv("depth\n1,5\n2,25\n"), csv("depth\n1.5\n2.25\n"));
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_line() {
    for (saved, cause) in [
        ("a;b\nx;7\n\ny;1.234\n", "`1.234` on line 4 of column `b` could be 1.234 or 1234"),
        ("a,b\nx,\"1,234\"\n", "could be 1234 or 1.234"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 fields, and the header on line 1 has 2"),
        ("a,b\n1,\"2\n3,4\n", "a quote on line 2 is never closed"),
        ("a,b\n1,\"He said\n2,fine\n3,a 5\" disk\n", "a quote on line 2 is never closed"),
        ("Trial, spring\nplot,yield\na,1\nb,2\n", "line 1 or line 2 could be the header"),
        ("name,city\nann,Rome,x,y\nbob,Oslo,x,y\n", "line 1 or line 2 could be the header"),
        ("version;price\n1.2;1,250\n1.3;2,500\n", "could be 1250 or 1.25"),
        ("a;b\nx;2.5\ny;1,5\n", "on line 3, a decimal comma"),
        ("plot,yield,cost\nname,kg,euro\na,1,2\nb,2,3\n", "could be the header; set `header_line`"),
        ("a,b,c\r1,2,3\r\r4\r5,6,7", "line 4 has 1 field"),
        ("a,a\n1,2\n", "two columns named `a`"),
        ("\n,,\n", "it is empty"),
    ] {
        assert!(csv(saved).is_err_and(|message| message.contains(cause)), "{saved:?}: {:?}", csv(saved));
    }
    assert_eq!(
        csv("a;b\n0,5;1.234\n").unwrap().columns()[1].cells(),
        [Cell::Number(1234.0)],
        "another column settles it"
    );
}

#[test]
fn a_table_survives_parquet_whole() {
    let clean = csv(CLEAN).unwrap();
    let written =
        Table::new(clean.columns().iter().map(|column| (column.name.clone(), column.cells().to_vec())).collect())
            .unwrap();
    assert_eq!(read(TableFormat::Parquet, written.file().data.clone()), Ok(clean));
}

#[test]
fn what_unpacks_past_the_limit_or_is_damaged_is_refused() {
    let repetitive =
        Table::new(vec![("a".into(), vec![Cell::Text("x".repeat(1000).into()); 1000])]).unwrap().file().data.clone();
    let far_apart: String = (1..99).map(|row| format!(r#"<row><c r="XFD{row}"><v>1</v></c></row>"#)).collect();
    for (format, data) in [
        (TableFormat::Xlsx, workbooks::workbook(&"<row/>".repeat(100_000))),
        (TableFormat::Xlsx, workbooks::workbook(&far_apart)),
        (TableFormat::Parquet, repetitive.to_vec()),
        (TableFormat::Csv, format!("a,b\n{}", "1,2\n".repeat(20_000)).into_bytes()),
    ] {
        assert!(data.len() < 100_000);
        assert!(read(format, data.clone()).unwrap_err().contains("limits.value_bytes"), "{format:?}");
        assert!(
            format == TableFormat::Csv
                || read(format, data[..data.len() / 2].to_vec()).unwrap_err().contains("not a readable")
        );
    }
}
