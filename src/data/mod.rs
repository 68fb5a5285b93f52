//! Values as agents and components see them: text, JSON, a table or media, read from the form that the log stores.

mod error;
mod json;
mod media;
pub mod shape;
mod slips;
mod stored;
mod table;
mod wire;

use std::sync::Arc;

use serde_json::{Value as Json, json};

use self::error::bad_input;
pub use self::json::{check_json, count_json_values, parse_json, referred_schema};
pub use self::media::{MAX_MEDIA_BYTES, Media, PDF, media_type_of};
pub use self::slips::{Surrogates, mend_json, unquote_nested};
pub use self::stored::{Stored, render_stored};
pub use self::table::{Cell, Column, ColumnKind, Table};
use crate::failure::Failure;
use crate::proto::Value;
use crate::proto::value::Kind;
use crate::util::text::{clip, first_chars, one_line};

const DESCRIBED_CHARS: usize = 200;
const SUMMARY_KEYS: [&str; 4] = ["summary", "headline", "answer", "text"];

/// An input, an output or an artifact.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Data {
    /// Text.
    Text(Arc<str>),
    /// Any JSON value but a string.
    Json(Arc<Json>),
    /// A table.
    Table(Arc<Table>),
    /// An image or a PDF.
    Media(Arc<Media>),
}

impl From<Media> for Data {
    fn from(media: Media) -> Self {
        Self::Media(Arc::new(media))
    }
}

impl From<Json> for Data {
    fn from(json: Json) -> Self {
        match json {
            Json::String(text) => text.into(),
            json => Self::Json(Arc::new(json)),
        }
    }
}

impl From<String> for Data {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<Table> for Data {
    fn from(table: Table) -> Self {
        Self::Table(Arc::new(table))
    }
}

impl Data {
    /// The text, if it is text.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The JSON, if it is JSON.
    pub fn as_json(&self) -> Option<&Json> {
        if let Self::Json(json) = self { Some(json) } else { None }
    }

    /// The table, if it is one.
    pub fn as_table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The image or PDF, if it is one.
    pub fn as_media(&self) -> Option<&Media> {
        if let Self::Media(media) = self { Some(media) } else { None }
    }

    /// Parses a stored value. `max_bytes` bounds what a compressed table may unpack to, and the size of a JSON tree.
    pub(crate) async fn read(value: Value, max_bytes: usize) -> Result<Self, Failure> {
        match value.kind {
            Some(Kind::Text(text)) => Ok(text.into()),
            Some(Kind::Json(text)) => {
                crate::util::blocking::if_large(text.len(), move || {
                    json::parse_stored(&text, max_bytes).map(Self::from)
                })
                .await
            }
            Some(Kind::Table(file)) => {
                crate::util::blocking::always(move || Table::read(file, max_bytes).map(Self::from)).await
            }
            Some(Kind::Media(media)) => Media::from_proto(*media).map(Self::from),
            Some(Kind::Reference(_)) | None => Err(bad_input("the value is empty")),
        }
    }

    pub(crate) fn to_value(&self) -> Value {
        match self {
            Self::Text(text) => Value::text(&**text),
            Self::Json(json) => Value::json(json),
            Self::Table(table) => Value { kind: Some(Kind::Table(table.file().clone())) },
            Self::Media(media) => Value::media(media.to_proto()),
        }
    }

    /// How an agent's output appears inside another's.
    pub(crate) fn as_output(&self) -> Json {
        match self {
            Self::Text(text) => json!({"text": text}),
            Self::Json(json) => Json::clone(json),
            Self::Table(table) => json!({"table": table.describe()}),
            Self::Media(media) => json!({"media": media.describe()}),
        }
    }

    /// The whole value as text, for a prompt. A table, an image or a PDF is only described.
    pub(crate) fn render(&self) -> String {
        match self {
            Self::Text(text) => text.to_string(),
            Self::Json(json) => json.to_string(),
            Self::Table(table) => table.describe(),
            Self::Media(media) => media.describe(),
        }
    }

    /// A short description, for a model that plans with the value and does not need its content.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Text(text) => {
                let words = text.split_whitespace().count();
                let start = one_line(first_chars(text, 80));
                format!("{words} words, {} characters, starting {start:?}", text.chars().count())
            }
            Self::Json(json) => clip(&json.to_string(), DESCRIBED_CHARS),
            Self::Table(table) => table.describe(),
            Self::Media(media) => media.describe(),
        }
    }

    pub(crate) fn summary(&self) -> String {
        let said = self.as_json().and_then(|json| SUMMARY_KEYS.iter().find_map(|key| json[key].as_str()));
        match said.or(self.as_text()) {
            Some(text) => clip(text, crate::run::SUMMARY_CHARS),
            None => clip(&self.render(), crate::run::SUMMARY_CHARS),
        }
    }
}
