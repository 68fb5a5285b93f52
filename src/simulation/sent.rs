//! A request as its model saw it.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use crate::model::{Format, Message, ModelRequest, Role, ToolRequest, ToolSpec};
use crate::proto::{Kind, Record};

/// Parts of the notices that stand in a request where turns were removed, and where a text was shortened.
pub const TURNS_REMOVED: &str = "[Earlier turns were";
pub const TEXT_SHORTENED: &str = "to save room";

/// The JSON that GetPrompt should return for `request`. This shares no code with the server's.
pub fn as_document(request: &ModelRequest) -> Json {
    let call = |ToolRequest { id, name, arguments, .. }: &ToolRequest| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    let message = |message: &Message| {
        let calls = (!message.tool_calls.is_empty()).then(|| message.tool_calls.iter().map(call).collect::<Json>());
        let role = message.role.as_str();
        without_nulls(
            json!({"role": role, "content": message.text, "tool_calls": calls, "tool_call_id": message.tool_call_id}),
        )
    };
    let tool = |ToolSpec { name, description, parameters, .. }: &ToolSpec| json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}});
    without_nulls(json!({
        "model": request.model,
        "messages": request.messages.iter().map(message).collect::<Json>(),
        "tools": (!request.tools.is_empty()).then(|| request.tools.iter().map(tool).collect::<Json>()),
        "temperature": request.temperature.filter(|_| !request.temperature_is_default),
        "response_format": !matches!(request.format, Format::Text),
    }))
}

fn without_nulls(mut object: Json) -> Json {
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

pub struct Sent {
    /// The request's tools, and then each message that is not a steer.
    pub parts: Vec<String>,
    pub steers: BTreeSet<String>,
}

impl Sent {
    pub fn of(log: &[Record], request: &ModelRequest) -> Self {
        // To a later run of a conversation, a steer is a message like any other.
        let is_steer = |text| {
            log.iter().any(|record| matches!(record.kind(), Some(Kind::Steered(steer)) if steer.message == text))
        };
        let mut parts = vec![format!("{:?}", request.tools)];
        let mut steers = BTreeSet::new();
        for message in &request.messages {
            if message.role == Role::User && is_steer(&*message.text) {
                steers.insert(message.text.clone());
            } else {
                parts.push(format!("{message:?}"));
            }
        }
        Self { parts, steers }
    }

    /// The first part or steer of `earlier` that this request has lost or changed, with what is now in its place. What
    /// gave way to fit the context window does not count, and a steer never does give way.
    pub fn lost_from<'a>(&'a self, earlier: &'a Self) -> Option<(&'a String, Option<&'a String>)> {
        let lost_steer = earlier.steers.difference(&self.steers).next().map(|steer| (steer, None));
        if self.parts.iter().any(|part| part.contains(TURNS_REMOVED)) {
            return lost_steer;
        }
        let mut parts = earlier.parts.iter().enumerate().map(|(i, part)| (part, self.parts.get(i)));
        let was_shrunk = |now: &String| now.contains(TEXT_SHORTENED);
        parts.find(|(before, now)| Some(*before) != *now && !now.is_some_and(was_shrunk)).or(lost_steer)
    }
}
