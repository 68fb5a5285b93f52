//! Where the table lies in a CSV file, and how its fields are written.

use super::*;

#[test]
fn the_separator_is_not_one_that_stands_inside_values() {
    check(csv("id,note\n1,\"a; b\nc; d\ne; f\ng; h\""), "id:numeric=1 note:text=a; b\nc; d\ne; f\ng; h", "");
    check(csv("id,note\r\n1,\"a|b\r\nc|d\r\ne|f\"\r\n"), "id:numeric=1 note:text=a|b\nc|d\ne|f", "");
    check(csv("comment\nGood; fast\nBad; slow"), "comment:text=Good; fast|Bad; slow", "`;` is part of");
    check(csv("full name\nAda Lee\nBo Chan\n"), "full name:text=Ada Lee|Bo Chan", "");
    check(csv("order date\n5 Jan 2024\n6 Jan 2024"), "order date:datetime=2024-01-05|2024-01-06", "");
}

#[test]
fn a_separator_other_than_the_formats_is_noted() {
    check(csv("a;b\nx;1\n"), "a:text=x b:numeric=1", "the separator: `;`");
    check(csv("a b\n7 1\n5 2\n"), "a:numeric=7|5 b:numeric=1|2", "the separator: a space");
    check(csv("  a    b\n  7    1\n555   20\n"), "a:numeric=7|555 b:numeric=1|20", "the separator: a space");
    check(csv("sep=;\na;b\nx;1\n"), "a:text=x b:numeric=1", "");
    check(read(TableFormat::Tsv, "a\tb\nx\t1\n"), "a:text=x b:numeric=1", "");
}

#[test]
fn quotes_are_read_as_their_writer_meant() {
    check(csv("name, note\nann, \"a, b\""), "name:text=ann note:text=a, b", "");
    check(csv("a,b\n\"x, \"\"y\"\"\" , \"two\nlines\"\n"), "a:text=x, \"y\" b:text=two\nlines", "");
    check(csv("a,b\n\"\"\"x\"\"\",5\" disk\n"), "a:text=\"x\" b:text=5\" disk", "");
    check(csv("a,b\n\"say \\\"hi\\\", go\",1\n"), "a:text=say \"hi\", go b:numeric=1", "was read as a quote");
    check(csv("a,b\n\"C:\\dir\\\",1\n"), "a:text=C:\\dir\\ b:numeric=1", "");
    check(
        read(TableFormat::Tsv, "a\tb\n\"Hi\" he said\t1\n\"x\t2\n"),
        "a:text=\"Hi\" he said|\"x b:numeric=1|2",
        "kept as text",
    );
    check(csv("a,b\n\"Hi\" he said,1\n"), "a:text=Hi he said b:numeric=1", "were dropped: line 2");
}

#[test]
fn an_odd_cell_in_the_first_row_does_not_make_it_the_header() {
    let people = "name:text=ann|bob|cy age:numeric=|31|40";
    check(csv("name,age\n\nann,unknown\nbob,31\ncy,40"), people, "`unknown` in 1 cell of `age`");
    check(csv("name,age\nann,unknown\nbob,31\ncy,40"), people, "`unknown` in 1 cell of `age`");
    check(
        csv("name,age\nann,thirty\nbob,31\ncy,40"),
        "name:text=ann|bob|cy age:text=thirty|31|40",
        "`thirty` on line 2 of column `age` is not a number",
    );
}

#[test]
fn titles_and_comments_are_skipped_and_named() {
    let table = "x:text=a|b y:numeric=1|2";
    check(csv("# by lab 3, in May\nx,y\na,1\nb,2"), table, "titles skipped: line 1");
    check(csv("#lab,May\nx,y\na,1\nb,2"), table, "the header: line 2");
    check(csv(&format!("{}x,y\na,1\n# paused\nb,2", "# a; b; c\n".repeat(30))), table, "titles skipped: line 1");
    check(csv("# lab, May\nx,y\na,b\nc,d"), "x:text=a|c y:text=b|d", "titles skipped: line 1");
    check(csv("x,y\n,(kg)\na,1\nb,2"), table, "rows skipped: line 2");
    check(csv("x,y\na,1\nx,y\nb,2"), table, "rows skipped: line 3");
    check(csv("| x | y |\n|---|--:|\n| a | 1 |\n| b | 2 |"), table, "rows skipped: line 2");
    check(csv(" x | y\n---+---\n a | 1\n b | 2\n(2 rows)\n"), table, "line 5 (`(2 rows)`)");
    check(csv("x,y\na,1\n\n,\nb,2\n\n"), table, "empty rows skipped: 2");
    check(csv("#,y\n1,5\n2,6"), "#:numeric=1|2 y:numeric=5|6", "");
    check(csv("#id,y\na,b\n#c,d"), "#id:text=a|#c y:text=b|d", "");
}

#[test]
fn a_header_may_leave_columns_unnamed() {
    check(csv("name,,\nann,x,y"), "name:text=ann column_2:text=x column_3:text=y", "`column_2`; `column_3`");
    check(csv("name,,\nann,1,5\nbob,2,7"), "name:text=ann|bob column_2:numeric=1|2 column_3:numeric=5|7", "`column_2`");
    check(
        csv("Staff,,\nname,city,job\nann,Rome,cook"),
        "name:text=ann city:text=Rome job:text=cook",
        "line 1 (`Staff`)",
    );
}

#[test]
fn the_row_names_of_r_get_a_column() {
    let named = "column_1:text=Fiat|Volvo mpg:numeric=32.4|21.4 cyl:numeric=4|6";
    check(csv("\"mpg\",\"cyl\"\n\"Fiat\",32.4,4\n\"Volvo\",21.4,6\n"), named, "row names");
    check(csv("\"mpg\" \"cyl\"\n\"Fiat\" 32.4 4\n\"Volvo\" 21.4 6\n"), named, "row names");
    check(read(TableFormat::Tsv, "mpg\tcyl\nFiat\t32.4\t4\nVolvo\t21.4\t6\n"), named, "row names");
    check(csv("\"x\"\n\"1\",2.5\n\"2\",3.5\n"), "column_1:numeric=1|2 x:numeric=2.5|3.5", "row names");
}

#[test]
fn a_first_row_like_the_others_is_no_header() {
    check(csv("1.5,2\n3.5,4\n5.5,6"), "column_1:numeric=1.5|3.5|5.5 column_2:numeric=2|4|6", "there is none");
    check(csv("7,7"), "column_1:numeric=7 column_2:numeric=7", "there is none");
    check(csv("ann,31\nbob,40"), "column_1:text=ann|bob column_2:numeric=31|40", "there is none");
    check(
        csv("2024-01-01,5\n2024-01-02,6"),
        "column_1:datetime=2024-01-01|2024-01-02 column_2:numeric=5|6",
        "there is none",
    );
}

#[test]
fn numbers_can_name_columns() {
    check(csv("land,2019,2020\nA,5,6\nB,7,8"), "land:text=A|B 2019:numeric=5|7 2020:numeric=6|8", "the header: line 1");
    check(csv("GDP,,\nland,2019,2020\nA,5,6"), "land:text=A 2019:numeric=5 2020:numeric=6", "the header: line 2");
    check(csv("0,1\n2.5,3\n4.5,1"), "0:numeric=2.5|4.5 1:numeric=3|1", "the header: line 1");
    check(csv("dose,0.5,1\nA,9,3\nB,7,2"), "dose:text=A|B 0.5:numeric=9|7 1:numeric=3|2", "the header: line 1");
}

#[test]
fn a_header_of_two_rows_is_joined_where_its_names_repeat() {
    check(
        csv("site,2023,,2024,\n,low,high,low,high\na,1,2,3,4\nb,5,6,7,8"),
        "site:text=a|b 2023 low:numeric=1|5 2023 high:numeric=2|6 2024 low:numeric=3|7 2024 high:numeric=4|8",
        "lines 1 and 2 together",
    );
}

#[test]
fn notes_below_the_table_are_skipped_and_named() {
    let table = "year:numeric=2020|2021 v:numeric=1.5|3";
    for footer in ["Source: a survey", "Source: a survey, 2024, p. 4", "\nProvisional", "Note: rounded,\nSee page 4,"] {
        check(csv(&format!("year,v\n2020,1.5\n2021,3\n{footer}\n")), table, "rows skipped: line");
    }
    check(csv("item,v\na,1.5\nb,3\nSource: a survey"), "item:text=a|b v:numeric=1.5|3", "line 4 (`Source: a survey`)");
    check(csv("item,v\na,1.5\nNew York,"), "item:text=a|New York v:numeric=1.5|", "");
    check(csv("item,v\na,1.5\nb"), "item:text=a|b v:numeric=1.5|", "filled with missing cells: line 3");
}

#[test]
fn a_row_of_totals_is_skipped_only_if_it_surely_is_one() {
    check(csv("item,v\na,1.5\nb,3\nTotal,4.5"), "item:text=a|b v:numeric=1.5|3", "rows skipped: line 4 (`Total, 4.5`)");
    check(csv("item;v\na;1,5\nb;3\nSumme;4,5\nQuelle: Amt;"), "item:text=a|b v:numeric=1.5|3", "line 4");
    check(csv("year,v\n2020,1\n2021,3\nAverage,2"), "year:numeric=2020|2021 v:numeric=1|3", "rows skipped: line 4");
    check(csv("item,v\na,1\nb,2\nc,3\n,6"), "item:text=a|b|c v:numeric=1|2|3", "rows skipped: line 5");
    check(csv("firm,v\nShell,9\nBP,7\nTotal,8"), "firm:text=Shell|BP|Total v:numeric=9|7|8", "kept as data: line 4");
    check(csv("item,v\nTotal,4\na,1\nb,3"), "item:text=Total|a|b v:numeric=4|1|3", "kept as data: line 2");
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let text = "\u{feff}Größe\tv\r\nä\t1\r\n";
    for unit_to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(unit_to_bytes).collect();
        check(read(TableFormat::Tsv, bytes), "Größe:text=ä v:numeric=1", "");
    }
}

#[test]
fn a_file_of_another_kind_is_named_with_what_would_work() {
    let gzip = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xcb\x48".to_vec();
    let parquet = Table::new(vec![("a".into(), vec![Cell::Number(1.0)])]).unwrap().file().data.to_vec();
    for (format, bytes, cause) in [
        (TableFormat::Csv, gzip.clone(), "it is compressed (.gz); unpack it first"),
        (TableFormat::Parquet, gzip, "it is compressed (.gz)"),
        (TableFormat::Xlsx, parquet, "name it .parquet"),
        (
            TableFormat::Csv,
            b"a,b\nx,1\nK\xf6ln,2\n".to_vec(),
            "line 3 is not UTF-8; save it as UTF-8, or set `encoding`",
        ),
        (TableFormat::Csv, b"a\0,\0b\0\n\0".to_vec(), "UTF-16"),
    ] {
        let refusal = read(format, bytes).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_notes_of_a_wide_table_stay_few_and_short() {
    let line = |cell: &dyn Fn(usize) -> String| (0..500).map(cell).collect::<Vec<_>>().join(",");
    let table = csv(&[line(&|i| format!("c{i}")), line(&|_| "1".into()), line(&|_| "NA".into())].join("\n")).unwrap();
    let [note] = table.notes() else { panic!("{:?}", table.notes()) };
    assert!(note.len() < 1000 && note.contains("more. Set `missing_values`"), "{note}");
}

#[test]
fn names_and_amounts_with_a_space_are_one_column() {
    check(csv("Body weight\n70 kg\n80 kg"), "Body weight:text=70 kg|80 kg", "`70 kg` on line 2");
    check(csv("Product name\nPixel 7\nMoto 12"), "Product name:text=Pixel 7|Moto 12", "");
}

#[test]
fn two_columns_of_whole_numbers_below_a_title_are_not_one_with_decimal_commas() {
    check(csv("Sales\n\nyear,n\n2020,15\n2021,17"), "year:numeric=2020|2021 n:numeric=15|17", "titles skipped");
}

#[test]
fn the_header_of_a_pivot_table_is_kept() {
    for (header, below) in [
        ("subject,1,2", "A,5.1,6.2\nB,4.0,7.1"),
        ("question,3,2,1", "A,9,4,2\nB,3,1,0"),
        ("sample,100,50,25", "A,0.9,0.5,0.2\nB,0.8,0.4,0.3"),
        ("land,2023,2022", "A,1999,2001\nB,1500,1800"),
        ("site,10,0,5", "A,1.5,2.5,0.5\nB,3.5,1.5,2.5"),
        ("# of rooms,city", "two,a\nthree,b"),
    ] {
        let table = csv(&format!("{header}\n{below}")).unwrap();
        assert_eq!(table.columns().iter().map(Column::name).collect::<Vec<_>>().join(","), header);
    }
}

#[test]
fn the_three_header_rows_of_pandas_are_one() {
    let text = ",mass,mass\n,mean,std\nsite,,\na,1,2\nb,3,4";
    check(csv(text), "site:text=a|b mass mean:numeric=1|3 mass std:numeric=2|4", "lines 1 and 2 together");
}

#[test]
fn a_comma_that_lacks_its_quotes_makes_no_row_names() {
    for text in ["name,amount\nAnn,1,200\nBob,2,500", "id,city\n1,Paris, France\n2,Rome, Italy"] {
        assert!(csv(text).is_err_and(|why| why.contains("line 2 has 3 fields")), "{:?}", csv(text));
    }
}

#[test]
fn last_rows_that_could_be_data_are_kept() {
    check(csv("name,v\nAnn,1\nBob,2\n,\nCy,\nDi Lee,"), "name:text=Ann|Bob|Cy|Di Lee v:numeric=1|2||", "empty rows");
    check(
        csv("firm,v,w\na,1,10\nb,2,30\nTotal,3,7"),
        "firm:text=a|b|Total v:numeric=1|2|3 w:numeric=10|30|7",
        "kept as data",
    );
    check(csv("land,v\na,1\nb,2\nc,4\nWorld,7"), "land:text=a|b|c|World v:numeric=1|2|4|7", "kept as data: line 5");
}

#[test]
fn tables_that_are_drawn_with_lines_are_read() {
    let table = "x:text=a|b y:numeric=1|2";
    check(csv("| x | y |\n|:--|--:|\n| a | 1 |\n| b | 2 |"), table, "rows skipped: line 2");
    check(csv("+---+---+\n| x | y |\n+---+---+\n| a | 1 |\n| b | 2 |\n+---+---+"), table, "line 6");
}

#[test]
fn a_long_name_is_not_copied_into_every_column() {
    let names: String = (0..1000).map(|i| format!(",c{i}")).collect();
    let text = format!("{}{}\na,a{names}\n{}1\n", "G".repeat(20_000), ",".repeat(1001), "1,".repeat(1001));
    assert!(csv(&text).is_err_and(|why| why.contains("two columns named `a`")));
}

#[test]
fn a_first_row_that_repeats_a_value_is_not_part_of_the_header() {
    check(csv("from,to\nOslo,Oslo\nRome,Lima"), "from:text=Oslo|Rome to:text=Oslo|Lima", "");
}
