//! Describes and renders a stored value without parsing it if it is large JSON. The methods mirror those of [`Data`].

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Data, SUMMARY_KEYS, json};
use crate::failure::Failure;
use crate::proto::value::Kind;
use crate::proto::{self, NamedData, Value};
use crate::run::SUMMARY_CHARS;
use crate::util::text::clip;

/// A value that is parsed, unless it is large JSON.
pub enum Stored {
    Parsed(Data),
    /// A list or an object, with no spaces between its parts.
    LargeJson(String),
}

impl Stored {
    /// `max_bytes` is as for [`Data::read`].
    pub async fn read(value: Value, max_bytes: usize) -> Result<Self, Failure> {
        match value.kind {
            Some(Kind::Json(text)) if json::is_large(&text) => {
                Ok(Self::LargeJson(crate::util::blocking::always(move || json::compact(&text)).await))
            }
            _ => Data::read(value, max_bytes).await.map(Self::Parsed),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Parsed(data) => data.describe(),
            Self::LargeJson(text) => clip(text, super::DESCRIBED_CHARS),
        }
    }

    pub fn summary(&self) -> String {
        let text = match self {
            Self::Parsed(data) => return data.summary(),
            Self::LargeJson(text) => text,
        };
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
        let said = SUMMARY_KEYS.iter().find_map(|key| serde_json::from_str::<String>(fields.get(*key)?.get()).ok());
        clip(said.as_ref().unwrap_or(text), SUMMARY_CHARS)
    }

    /// The value as JSON text. A text, or a table's description, becomes a JSON string.
    pub fn into_json_text(self) -> String {
        match self {
            Self::Parsed(Data::Json(json)) => json.to_string(),
            Self::Parsed(other) => serde_json::Value::from(other.render()).to_string(),
            Self::LargeJson(text) => text,
        }
    }

    pub fn into_wire(self, name: &str) -> NamedData {
        match self {
            Self::Parsed(data) => data.to_wire(name),
            Self::LargeJson(text) => {
                let data = Some(proto::Data { kind: Some(proto::data::Kind::Json(text)) });
                NamedData { name: name.to_owned(), data, description: String::new() }
            }
        }
    }
}

/// Like [`Data::render`], but does not copy a text or parse large JSON.
pub async fn render_stored(value: Value, max_bytes: usize) -> Result<String, Failure> {
    if let Some(Kind::Text(text)) = value.kind {
        return Ok(text);
    }
    Ok(match Stored::read(value, max_bytes).await? {
        Stored::Parsed(data) => data.render(),
        Stored::LargeJson(text) => text,
    })
}
