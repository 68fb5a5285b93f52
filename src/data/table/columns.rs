//! Decides what each column holds. All its cells are read the same way, and every guess goes into the notes.

use super::cells::{CellRef, Cells};
use super::column::{Column, ColumnKind, Pending};
use super::context::Context;
use super::missing::Missing;
use super::notes::{Notes, Topic};
use super::settings::Settings;
use super::{date_columns, number_columns};

const LEFT_AS_TEXT: Topic = Topic { lead: "left as text", remedy: "" };

/// Makes columns from the cells of a CSV file or a sheet, reading their texts as numbers, booleans or dates.
pub fn of_texts(
    mut columns: Vec<Pending>,
    lines: &[u64],
    may_group_with_dots: bool,
    settings: &Settings,
    notes: &mut Notes,
) -> Vec<Column> {
    let among_texts = settings.missing_values.map_or(Missing::AmongTexts, Missing::Listed);
    let among_values = settings.missing_values.map_or(Missing::AmongValues, Missing::Listed);
    let mut cx = Context { settings, notes, lines, may_group_with_dots, among_texts, among_values };
    number_columns::read(&mut columns, &mut cx);
    for column in columns.iter_mut().filter(|column| column.kind.is_none()) {
        read_booleans(column, &mut cx);
    }
    finish(columns, cx)
}

/// Makes columns from cells that have their types. Only dates are looked for among the texts.
pub fn of_typed(mut columns: Vec<Pending>, settings: &Settings, notes: &mut Notes) -> Vec<Column> {
    let missing = Missing::Listed(settings.missing_values.unwrap_or_default());
    for column in &mut columns {
        if missing.occurs_in(&column.cells) {
            column.cells = missing.applied_to(&column.cells).collect();
        }
        if column.cells.present().all(|cell| matches!(cell, CellRef::Number(_))) {
            column.kind = Some(ColumnKind::Numeric);
        } else if column.cells.present().all(|cell| matches!(cell, CellRef::Bool(_))) {
            column.kind = Some(ColumnKind::Boolean);
        }
    }
    let cx = Context {
        settings,
        notes,
        lines: &[],
        may_group_with_dots: false,
        among_texts: missing,
        among_values: missing,
    };
    finish(columns, cx)
}

fn read_booleans(column: &mut Pending, cx: &mut Context) {
    let read = |cell| match cell {
        CellRef::Text(text) if text.eq_ignore_ascii_case("true") => Some(CellRef::Bool(true)),
        CellRef::Text(text) if text.eq_ignore_ascii_case("false") => Some(CellRef::Bool(false)),
        CellRef::Text(_) | CellRef::Number(_) => None,
        other => Some(other),
    };
    if let Some(booleans) = cx.among_texts.applied_to(&column.cells).map(read).collect() {
        cx.among_texts.note(&column.name, &column.cells, cx.notes);
        column.cells = booleans;
        column.kind = Some(ColumnKind::Boolean);
    }
}

/// Reads dates, and makes text of what is left.
fn finish(mut columns: Vec<Pending>, mut cx: Context) -> Vec<Column> {
    date_columns::read(&mut columns, &mut cx);
    let finished = |mut column: Pending| {
        let kind = column.kind.unwrap_or_else(|| read_texts(&mut column, &mut cx));
        Column::new(column, kind)
    };
    columns.into_iter().map(finished).collect()
}

fn read_texts(column: &mut Pending, cx: &mut Context) -> ColumnKind {
    if let Some(why) = &column.why_text {
        cx.notes.add(LEFT_AS_TEXT, why);
    }
    if cx.among_texts.occurs_in(&column.cells) || column.cells.present().any(|cell| cell.text().is_none()) {
        cx.among_texts.note(&column.name, &column.cells, cx.notes);
        let mut texts = Cells::default();
        for cell in cx.among_texts.applied_to(&column.cells) {
            texts.push_as_text(cell);
        }
        column.cells = texts;
    }
    if column.cells.has_few_values() { ColumnKind::Categorical } else { ColumnKind::Text }
}
