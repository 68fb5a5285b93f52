//! A request on its way to one API: what is left of it after that model's quirks, and what all the formats share.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::long_texts::LongTexts;
use super::quirks::Quirks;
use super::request::{Attachment, Format, Message, ModelRequest, ToolRequest};
use crate::fabric::ModelApi;

const LONGEST_CALL_ID: usize = 64;

#[derive(Clone, Copy)]
pub struct WireRequest<'a> {
    pub request: &'a ModelRequest,
    pub api: ModelApi,
    pub quirks: Quirks,
    pub is_vertex: bool,
    /// The output that a budget leaves for this attempt.
    pub allowance: Option<u64>,
    /// Whose opaque state goes back. `None` once the server has refused that.
    pub origin: Option<&'a str>,
    pub long_texts: LongTexts<'a>,
}

/// How hard a model is asked to think.
#[derive(Clone, Copy)]
pub enum Thinking<'a> {
    Off,
    /// Such as `low` or `high`.
    Level(&'a str),
    /// In tokens.
    Budget(u64),
}

impl<'a> WireRequest<'a> {
    pub fn temperature(&self) -> Option<f64> {
        self.quirks.temperature_of(self.request, self.api)
    }

    pub fn format(&self) -> &'a Format {
        match &self.request.format {
            format if !self.request.format_is_optional => format,
            Format::Schema(_) if !self.quirks.no_schema => &self.request.format,
            Format::Schema(_) | Format::Json if !self.quirks.no_json_mode => &Format::Json,
            _ => &Format::Text,
        }
    }

    pub fn thinking(&self) -> Option<Thinking<'a>> {
        let asked = self.request.reasoning.as_deref()?;
        Some(match (asked, asked.strip_prefix("budget_").and_then(|tokens| tokens.parse().ok())) {
            ("none", _) => Thinking::Off,
            (_, Some(tokens)) => Thinking::Budget(tokens),
            ("minimal" | "low", _) if self.quirks.thinks_by_budget => Thinking::Budget(2048),
            ("medium", _) if self.quirks.thinks_by_budget => Thinking::Budget(8192),
            _ if self.quirks.thinks_by_budget => Thinking::Budget(20_000),
            (level, _) => Thinking::Level(level),
        })
    }

    /// The list of parts that this model stored under `field` with `message`, if it wrote that message.
    pub fn stored_parts(&self, message: &Message, field: &str) -> Option<Vec<Json>> {
        let state = message.state_for(self.origin?).filter(|state| state.field == field)?;
        serde_json::from_str(&state.text).ok()
    }
}

impl ToolRequest {
    /// Its id in a form that every API takes. Another server may have made it, as `functions.read:0`.
    pub(super) fn portable_id(id: &str) -> String {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if is_plain && id.len() <= LONGEST_CALL_ID {
            return id.to_owned();
        }
        format!("call_{}", hex::encode(&Sha256::digest(id)[..12]))
    }

    /// For the APIs that take arguments as an object, and not as a string.
    pub(super) fn arguments_object(&self) -> Json {
        serde_json::from_str(&self.arguments).ok().filter(Json::is_object).unwrap_or_else(|| json!({}))
    }
}

impl Attachment {
    pub(super) fn base64(&self) -> String {
        self.loaded.as_ref().map(|media| Base64Display::new(media.data(), &STANDARD).to_string()).unwrap_or_default()
    }

    /// Where the bytes are not loaded, as in a request that is read back, the value's key stands for them.
    pub(super) fn data_url(&self) -> String {
        match &self.loaded {
            Some(media) => {
                format!("data:{};base64,{}", media.media_type(), Base64Display::new(media.data(), &STANDARD))
            }
            None => self.reference.key.clone(),
        }
    }

    /// OpenAI refuses a file with no name, and reads its kind from the suffix.
    pub(super) fn pdf_name(&self) -> String {
        match self.reference.media_name.as_str() {
            "" => "document.pdf".to_owned(),
            name if name.to_ascii_lowercase().ends_with(".pdf") => name.to_owned(),
            name => format!("{name}.pdf"),
        }
    }
}
