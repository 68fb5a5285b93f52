//! A caller's message, and the Spawn that it stands for.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::error::{Error, Kind};
use crate::data::media_type_of;
use crate::proto::{Assignment, Media, SpawnRequest, Table, TableFormat, TableSettings, Value, value};
use crate::run_report::media_type_of_table;
use crate::runtime::{HISTORY_KEY, MAX_VALUES_IN_EVENT};
use crate::util::decode::{decode, encoding_named};
use crate::util::text::{first_chars, with_plain_line_ends};

const TABLES: [(&str, TableFormat); 4] = [
    ("csv", TableFormat::Csv),
    ("tsv", TableFormat::Tsv),
    ("xlsx", TableFormat::Xlsx),
    ("parquet", TableFormat::Parquet),
];

pub fn input_modes() -> Vec<&'static str> {
    let media = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];
    let tables = TABLES.map(|(_, format)| media_type_of_table(format));
    ["text/plain", "application/json"].into_iter().chain(media).chain(tables).collect()
}

/// As in any proto JSON, a field may also have its name in the proto.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    #[serde(alias = "message_id")]
    pub message_id: String,
    #[serde(alias = "context_id")]
    pub context_id: String,
    #[serde(alias = "task_id")]
    pub task_id: String,
    role: Json,
    parts: Vec<Part>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    variables: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    raw: Option<String>,
    url: Option<String>,
    data: Option<Json>,
    filename: String,
    #[serde(alias = "media_type")]
    media_type: String,
}

impl Message {
    pub fn check(&self) -> Result<(), Error> {
        let has_one_content = |part: &Part| {
            let contents = [part.text.is_some(), part.raw.is_some(), part.url.is_some(), part.data.is_some()];
            contents.into_iter().filter(|is_set| *is_set).count() == 1
        };
        let wrong = if self.message_id.is_empty() {
            "message.messageId: it is required"
        } else if self.role != "ROLE_USER" && self.role != 1 {
            "message.role: it must be ROLE_USER"
        } else if !self.parts.iter().all(has_one_content) {
            "message.parts: each has one of `text`, `data`, `raw` and `url`"
        } else if self.parts.len() > MAX_VALUES_IN_EVENT {
            &format!("message.parts: there may be at most {MAX_VALUES_IN_EVENT}")
        } else if self.text().trim().is_empty() {
            "message.parts: one must be a `text` with no `filename`, which says what to do"
        } else {
            return Ok(());
        };
        Err(Kind::InvalidParams.because(wrong))
    }

    pub fn text(&self) -> String {
        let words = self.parts.iter().filter(|part| part.is_goal_text()).filter_map(|part| part.text.as_deref());
        words.collect::<Vec<_>>().join("\n\n")
    }

    pub fn file_bytes(&self) -> usize {
        self.parts.iter().filter_map(|part| part.raw.as_ref().or(part.text.as_ref())).map(String::len).sum()
    }

    /// The text of a message to a task that has begun, which can take nothing else.
    pub fn only_text(&self) -> Result<String, Error> {
        if self.parts.iter().all(Part::is_goal_text) && self.metadata.variables.is_empty() {
            return Ok(self.text());
        }
        Err(Kind::ContentTypeNotSupported
            .because("a task that has begun takes only text; send files, data and variables with a new task"))
    }

    pub fn into_spawn(self, profile: &str) -> Result<SpawnRequest, Error> {
        let goal = self.text();
        let mut inputs = BTreeMap::new();
        for part in self.parts.into_iter().filter(|part| !part.is_goal_text()) {
            let stem = part.input_name();
            let mut name = stem.clone();
            let mut number = inputs.len();
            while inputs.contains_key(&name) || name == HISTORY_KEY {
                number += 1;
                name = format!("{stem}_{number}");
            }
            inputs.insert(name, part.into_value()?);
        }
        // A repeat of the message must make the same Spawn, so a new context is named after it.
        let conversation_id = match self.context_id.is_empty() {
            true => hex::encode(&Sha256::digest(&self.message_id)[..16]),
            false => self.context_id,
        };
        Ok(SpawnRequest {
            request_id: self.message_id,
            profile: profile.to_owned(),
            assignment: Some(Assignment { goal, ..Assignment::default() }),
            inputs,
            conversation_id,
            interactive: true,
            variables: self.metadata.variables,
            ..SpawnRequest::default()
        })
    }
}

impl Part {
    /// Whether the part is some of the goal, and not an input.
    fn is_goal_text(&self) -> bool {
        self.text.is_some() && self.filename.is_empty()
    }

    fn input_name(&self) -> String {
        let stem = Path::new(&self.filename).file_stem().unwrap_or_default().to_string_lossy();
        match first_chars(&stem, 56) {
            "" if self.data.is_some() => "data".to_owned(),
            "" => "file".to_owned(),
            stem => stem.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_"),
        }
    }

    fn into_value(self) -> Result<Value, Error> {
        let unusable = |why: &dyn std::fmt::Display| {
            Kind::ContentTypeNotSupported.because(format!("the part `{}` cannot be used: {why}", self.filename))
        };
        let whole_type = self.media_type.to_lowercase();
        let (media_type, parameters) = whole_type.split_once(';').unwrap_or((&whole_type, ""));
        let media_type = media_type.trim();
        // A `text` part has been decoded already.
        let charset = parameters.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
        let charset = charset.filter(|_| self.raw.is_some()).unwrap_or_default().trim_matches('"');
        let bytes = match (self.data, self.text, self.raw) {
            (Some(data), ..) => return Ok(Value::json(data)),
            (_, Some(text), _) => text.into_bytes(),
            (.., Some(raw)) => {
                let raw = raw.trim_end_matches('=');
                let bytes = STANDARD_NO_PAD.decode(raw).or_else(|_| URL_SAFE_NO_PAD.decode(raw));
                bytes.map_err(|_| Kind::InvalidParams.because("message.parts: `raw` is not base64"))?
            }
            _ => return Err(unusable(&"Tenter fetches no `url`; send the file's bytes as `raw`")),
        };
        let suffix = Path::new(&self.filename).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if media_type_of(&bytes).is_some() {
            return Ok(Value::media(Media { name: self.filename, data: bytes.into(), ..Media::default() }));
        }
        let table =
            TABLES.iter().find(|(named, format)| *named == suffix || media_type_of_table(*format) == media_type);
        if let Some((_, format)) = table {
            let has_charset = !charset.is_empty() && matches!(format, TableFormat::Csv | TableFormat::Tsv);
            let settings = has_charset
                .then(|| Box::new(TableSettings { encoding: charset.to_owned(), ..TableSettings::default() }));
            let table = Table { format: (*format).into(), data: bytes.into(), settings };
            return Ok(Value { kind: Some(value::Kind::Table(table)) });
        }
        if ["audio/", "video/", "image/"].iter().any(|kind| media_type.starts_with(kind)) {
            return Err(unusable(&format!("agents take only {}", input_modes().join(", "))));
        }
        let encoding = encoding_named(charset).map_err(|why| unusable(&why))?;
        let text = decode(&bytes, encoding).map_err(|why| unusable(&why))?;
        let text = with_plain_line_ends(&text);
        Ok(if media_type == "application/json" || suffix == "json" { Value::json(text) } else { Value::text(text) })
    }
}
