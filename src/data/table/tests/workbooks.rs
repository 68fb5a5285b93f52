//! Sheets of xlsx workbooks.

use std::io::Write;

use super::*;

pub fn workbook(rows: &str) -> Vec<u8> {
    workbook_of(&[("s", &format!("<sheetData>{rows}</sheetData>"))])
}

/// Each sheet is its name and its XML. The style 1 is a date with a time.
fn workbook_of(sheets: &[(&str, &str)]) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut listed = String::new();
    let mut related = String::new();
    let mut parts = Vec::new();
    for (id, (name, xml)) in (1..).zip(sheets) {
        listed += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="r{id}"/>"#);
        related += &format!(r#"<Relationship Id="r{id}" Type="{RELATIONS}/worksheet" Target="worksheets/{id}.xml"/>"#);
        parts.push((format!("xl/worksheets/{id}.xml"), format!("<worksheet>{xml}</worksheet>")));
    }
    let root = format!(r#"<Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/>"#);
    let styles = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml".into(), format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets>{listed}</sheets></workbook>"#)),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{related}</Relationships>")),
        ("xl/styles.xml".into(), styles.to_owned()),
    ]);
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, xml) in parts {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A sheet's data from rows such as `a,1`. A cell that begins with `<` is the XML inside a cell of the style 1.
fn sheet(rows: &[&str]) -> String {
    let mut xml = String::new();
    for (line, row) in (1..).zip(rows) {
        xml += "<row>";
        for (letter, cell) in ('A'..).zip(row.split(',')).filter(|(_, cell)| !cell.is_empty()) {
            xml += &match cell.parse::<f64>() {
                Ok(number) => format!(r#"<c r="{letter}{line}"><v>{number}</v></c>"#),
                Err(_) if cell.starts_with('<') => format!(r#"<c r="{letter}{line}" s="1">{cell}</c>"#),
                Err(_) => format!(r#"<c r="{letter}{line}" t="inlineStr"><is><t>{cell}</t></is></c>"#),
            };
        }
        xml += "</row>";
    }
    format!("<sheetData>{xml}</sheetData>")
}

fn only(xml: &str) -> Result<Table, String> {
    read(TableFormat::Xlsx, workbook_of(&[("s", xml)]))
}

#[test]
fn a_sheet_with_a_title_and_margins_is_the_clean_table() {
    let xml = sheet(&[",Trial", "", ",plot,yield,sown", ",north,1.234,<v>45392</v>"]);
    check(only(&xml), "plot:text=north yield:numeric=1.234 sown:datetime=2024-04-10", "line 1 (`Trial`)");
}

#[test]
fn a_time_keeps_its_milliseconds() {
    let xml = sheet(&["at,lap", "<v>45392.50000289352</v>,<v>0.00071469907</v>"]);
    check(only(&xml), "at:datetime=2024-04-10T12:00:00.25 lap:text=00:01:01.75", "");
}

#[test]
fn a_cell_that_is_merged_over_rows_belongs_to_each() {
    let merged = r#"<mergeCells><mergeCell ref="A1:B1"/><mergeCell ref="A3:A4"/></mergeCells>"#;
    let xml = sheet(&["Trial", "group,v", "a,1", ",2", "b,3"]) + merged;
    check(only(&xml), "group:text=a|a|b v:numeric=1|2|3", "in its first column: A3:A4");
}

#[test]
fn a_formula_with_no_value_is_noted() {
    check(only(&sheet(&["a,b", "1,<f>A2*2</f>"])), "a:numeric=1 b:numeric=", "are missing: B2");
}

#[test]
fn the_sheet_is_noted_unless_it_is_named() {
    let book =
        workbook_of(&[("Cover", &sheet(&["Hi"])), ("Q1", &sheet(&["a,b", "1,2"])), ("Q2", &sheet(&["a,b", "3,4"]))]);
    let named = |sheet: &str| {
        read_with(TableFormat::Xlsx, book.clone(), TableSettings { sheet: sheet.into(), ..TableSettings::default() })
    };
    check(named(""), "a:numeric=1 b:numeric=2", "the sheet: `Q1`, and not `Cover`, `Q2`");
    check(named("q2"), "a:numeric=3 b:numeric=4", "");
    check(named("3"), "a:numeric=3 b:numeric=4", "");
    assert!(named("Q3").unwrap_err().contains("it has no sheet `Q3`"));
}

#[test]
fn a_merged_amount_is_not_counted_twice() {
    let merged = r#"<mergeCells><mergeCell ref="A2:A3"/><mergeCell ref="C2:C3"/></mergeCells>"#;
    let xml = sheet(&["year,item,paid", "2024,a,100", ",b"]) + merged;
    check(only(&xml), "year:numeric=2024|2024 item:text=a|b paid:numeric=100|", "only in their first row: C2:C3");
}

#[test]
fn a_damaged_list_of_merged_cells_changes_no_cell() {
    for region in ["", "B3:A1"] {
        let xml = sheet(&["a,b", "1,2", "3,5"]) + &format!(r#"<mergeCells><mergeCell ref="{region}"/></mergeCells>"#);
        assert_eq!(shown(&only(&xml).unwrap()), "a:numeric=1|3 b:numeric=2|5");
    }
}

#[test]
fn formulas_that_are_all_zero_are_noted() {
    let xml = sheet(&["a,b"])
        .replace("</sheetData>", r#"<row><c r="A2"><v>1</v></c><c r="B2"><f>A2*2</f><v>0</v></c></row></sheetData>"#);
    check(only(&xml), "a:numeric=1 b:numeric=0", "all have the value 0");
}
