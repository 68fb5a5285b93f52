//! Values as workers see them.

use std::fmt::Write;

use serde_json::{Value as Json, json};

use super::error::bad_input;
use super::json::parse_json;
use super::table::{Cell, CellRef, Column, Table};
use super::{Data, Media};
use crate::failure::Failure;
use crate::proto::data::Kind;
use crate::proto::{self, Frame, FrameColumn, NamedData};

impl Data {
    pub(crate) fn to_wire(&self, name: &str) -> NamedData {
        let kind = match self {
            Self::Text(text) => Kind::Text(text.to_string()),
            Self::Json(json) => Kind::Json(json.to_string()),
            Self::Table(table) => Kind::Frame(Frame { columns: table.columns().iter().map(column_to_wire).collect() }),
            Self::Media(media) => Kind::Media(media.to_proto()),
        };
        NamedData { name: name.to_owned(), data: Some(proto::Data { kind: Some(kind) }), description: String::new() }
    }

    /// An absent value becomes JSON's null.
    pub(crate) async fn from_wire(data: Option<proto::Data>) -> Result<Self, Failure> {
        let size = data.as_ref().map_or(0, prost::Message::encoded_len);
        let read = move || match data.and_then(|data| data.kind) {
            Some(Kind::Text(text)) => Ok(text.into()),
            Some(Kind::Json(json)) => parse_json(&json).map(Self::from),
            Some(Kind::Frame(frame)) => {
                Table::new(frame.columns.into_iter().map(column_from_wire).collect::<Result<_, _>>()?).map(Self::from)
            }
            Some(Kind::Media(media)) => Media::from_proto(media).map(Self::from),
            None => Ok(Json::Null.into()),
        };
        crate::util::blocking::if_large(size, read).await
    }
}

fn column_to_wire(column: &Column) -> FrameColumn {
    let cell = |cell: CellRef| match cell {
        CellRef::Missing => Json::Null,
        CellRef::Bool(truth) => json!(truth),
        // So that a count is `3` and not `3.0`, in a language that tells them apart.
        CellRef::Number(number) if number.fract() == 0.0 && number.abs() < 9e15 => json!(number as i64),
        CellRef::Number(number) => json!(number),
        CellRef::Text(text) => json!(text),
    };
    let mut cells = String::from("[");
    for (row, json) in column.iter().map(cell).enumerate() {
        let _ = write!(cells, "{}{json}", if row == 0 { "" } else { "," });
    }
    cells.push(']');
    FrameColumn { name: column.name().to_owned(), kind: column.kind().word().to_owned(), cells }
}

fn column_from_wire(FrameColumn { name, cells, .. }: FrameColumn) -> Result<(String, Vec<Cell>), Failure> {
    let cell = |cell: Json| match cell {
        Json::Null => Some(Cell::Missing),
        Json::Bool(truth) => Some(Cell::Bool(truth)),
        Json::Number(number) => number.as_f64().map(Cell::Number),
        Json::String(text) => Some(Cell::Text(text.into())),
        _ => None,
    };
    let cells = serde_json::from_str::<Vec<Json>>(&cells).ok().and_then(|cells| cells.into_iter().map(cell).collect());
    let message = format!("the cells of the column `{name}` are not a list of nulls, booleans, numbers and strings");
    Ok((name, cells.ok_or_else(|| bad_input(message))?))
}
