//! A request as the Chat Completions API spells it, written straight from the conversation with no copy.

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::{Value as Json, json};

use super::messages::ChatMessages;
use crate::fabric::MaxTokensField;
use crate::model::request::{Format, ToolSpec};
use crate::model::wire_request::WireRequest;

pub struct Body<'a>(pub WireRequest<'a>, pub MaxTokensField);

/// A request's `tools`.
pub struct ChatTools<'a>(pub &'a [ToolSpec]);

/// The request's `response_format`. `None` for text, which is the default.
pub fn response_format(format: &Format) -> Option<Json> {
    match format {
        Format::Text => None,
        Format::Json => Some(json!({"type": "json_object"})),
        Format::Schema(schema) => {
            Some(json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}))
        }
    }
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(wire, cap_field) = *self;
        let request = wire.request;
        let mut body = serializer.serialize_map(None)?;
        body.serialize_entry("model", &request.model)?;
        body.serialize_entry("messages", &ChatMessages::to_send(wire))?;
        body.serialize_entry("stream", &true)?;
        if !wire.quirks.no_extras {
            body.serialize_entry("stream_options", &json!({"include_usage": true}))?;
        }
        if let Some(temperature) = wire.temperature() {
            body.serialize_entry("temperature", &temperature)?;
        }
        if let Some(effort) = &request.reasoning {
            body.serialize_entry("reasoning_effort", effort)?;
        }
        if let Some(cap) = request.max_output_tokens {
            let is_old_field = (cap_field == MaxTokensField::MaxTokens) != wire.quirks.other_cap_field;
            body.serialize_entry(if is_old_field { "max_tokens" } else { "max_completion_tokens" }, &cap)?;
        }
        if !request.tools.is_empty() {
            body.serialize_entry("tools", &ChatTools(&request.tools))?;
        }
        if let Some(format) = response_format(wire.format()) {
            body.serialize_entry("response_format", &format)?;
        }
        body.end()
    }
}

impl Serialize for ChatTools<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Tool<'a> {
            r#type: &'static str,
            function: Function<'a>,
        }
        #[derive(Serialize)]
        struct Function<'a> {
            name: &'a str,
            description: &'a str,
            parameters: &'a Json,
        }
        serializer.collect_seq(self.0.iter().map(|ToolSpec { name, description, parameters, .. }| Tool {
            r#type: "function",
            function: Function { name, description, parameters },
        }))
    }
}
