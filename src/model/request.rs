//! What a model is asked, in the terms of no particular API.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::proto::Reasoning;

/// What a model is asked.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The model's name.
    pub model: String,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// How hard the model should think, such as `low` or `high`.
    pub reasoning: Option<String>,
    /// The tools on offer.
    pub tools: Arc<[ToolSpec]>,
    /// The form that the answer should take.
    pub format: Format,
    /// The most output allowed, by the config or by a budget that is running low.
    pub max_output_tokens: Option<u64>,
    /// The path of the thread that asks.
    pub path: Arc<str>,
    /// Which of that thread's calls this is, from 1.
    pub turn: u32,
    /// W3C trace context, as header names and values.
    pub trace_headers: Vec<(&'static str, String)>,
}

/// One message of a conversation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks.
    pub role: Role,
    /// What they say.
    pub text: String,
    /// The calls that an assistant asks for.
    pub tool_calls: Vec<ToolRequest>,
    /// The call that a tool's message answers.
    pub tool_call_id: Option<String>,
    pub(crate) reasoning: Option<Box<Reasoning>>,
}

/// Who speaks in a [`Message`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The agent's instructions.
    System,
    /// The assignment, a steer or a correction.
    #[default]
    User,
    /// The model.
    Assistant,
    /// A tool's result.
    Tool,
}

/// A tool that a model may call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Json,
    size: usize,
}

/// A model's call of a tool.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolRequest {
    /// Pairs the call with its result. Tenter mints one if it is empty or has been used.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON, if the model got it right.
    pub arguments: String,
    /// Provider data, as JSON, that must be sent back with the call.
    pub(crate) extra: String,
}

/// The form of an answer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Format {
    /// Anything.
    #[default]
    Text,
    /// A JSON object.
    Json,
    /// JSON that fits this schema.
    Schema(Arc<Json>),
}

impl Role {
    /// Its name in the Chat Completions API.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

impl Message {
    pub(crate) fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), ..Self::default() }
    }

    fn size(&self) -> usize {
        self.text.len() + self.tool_calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
    }
}

impl ModelRequest {
    /// The bytes that an estimate of its tokens is based on.
    pub(crate) fn size(&self) -> usize {
        self.messages.iter().map(Message::size).sum::<usize>() + self.tools.iter().map(|tool| tool.size).sum::<usize>()
    }
}

impl ToolSpec {
    pub(crate) fn new(name: &str, description: impl Into<String>, parameters: Json) -> Self {
        let description = description.into();
        Self {
            size: name.len() + description.len() + parameters.to_string().len(),
            name: name.to_owned(),
            description,
            parameters,
        }
    }
}

impl ToolRequest {
    /// A call of the tool `name`, with `arguments` as JSON.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), extra: String::new() }
    }
}
