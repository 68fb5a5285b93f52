//! A request as the Chat Completions API spells it, written straight from the conversation with no copy.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::fabric::MaxTokensField;
use crate::model::anthropic::BLOCKS;
use crate::model::request::{Format, Message, ModelRequest, ToolRequest, ToolSpec};

pub struct Body<'a>(pub &'a ModelRequest, pub MaxTokensField);

/// Messages or tools, or one of either, in this API's shape.
pub struct Wire<'a, T: ?Sized>(pub &'a T);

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

impl<T> Serialize for Wire<'_, [T]>
where
    for<'item> Wire<'item, T>: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(Wire))
    }
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let request = self.0;
        let mut body = serializer.serialize_map(None)?;
        body.serialize_entry("model", &request.model)?;
        body.serialize_entry("messages", &Wire(&request.messages[..]))?;
        body.serialize_entry("stream", &true)?;
        body.serialize_entry("stream_options", &json!({"include_usage": true}))?;
        if let Some(temperature) = request.temperature {
            body.serialize_entry("temperature", &temperature)?;
        }
        if let Some(effort) = &request.reasoning {
            body.serialize_entry("reasoning_effort", effort)?;
        }
        if let Some(cap) = request.max_output_tokens {
            body.serialize_entry(&self.1, &cap)?;
        }
        if !request.tools.is_empty() {
            body.serialize_entry("tools", &Wire(&request.tools[..]))?;
        }
        if let Some(format) = response_format(&request.format) {
            body.serialize_entry("response_format", &format)?;
        }
        body.end()
    }
}

impl Serialize for Wire<'_, Message> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Message { role, text, tool_calls, tool_call_id, reasoning } = self.0;
        let mut message = serializer.serialize_map(None)?;
        message.serialize_entry("role", role.as_str())?;
        message.serialize_entry("content", text)?;
        if !tool_calls.is_empty() {
            message.serialize_entry("tool_calls", &Wire(&tool_calls[..]))?;
            // Some servers refuse a tool-call turn that comes back without its reasoning, even an empty one.
            if let Some(reasoning) = reasoning.as_ref().filter(|reasoning| reasoning.field != BLOCKS) {
                message.serialize_entry(&reasoning.field, &reasoning.text)?;
            }
        }
        if let Some(id) = tool_call_id {
            message.serialize_entry("tool_call_id", id)?;
        }
        message.end()
    }
}

impl Serialize for Wire<'_, ToolRequest> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Function<'a> {
            name: &'a str,
            arguments: &'a str,
        }
        let ToolRequest { id, name, arguments, extra } = self.0;
        let mut call = serializer.serialize_map(None)?;
        call.serialize_entry("id", id)?;
        call.serialize_entry("type", "function")?;
        call.serialize_entry("function", &Function { name, arguments })?;
        if let Ok(extra) = serde_json::from_str::<&RawValue>(extra) {
            call.serialize_entry("extra_content", extra)?;
        }
        call.end()
    }
}

impl Serialize for Wire<'_, ToolSpec> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(serde::Serialize)]
        struct Function<'a> {
            name: &'a str,
            description: &'a str,
            parameters: &'a Json,
        }
        let ToolSpec { name, description, parameters, .. } = self.0;
        let mut tool = serializer.serialize_map(None)?;
        tool.serialize_entry("type", "function")?;
        tool.serialize_entry("function", &Function { name, description, parameters })?;
        tool.end()
    }
}
