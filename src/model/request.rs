//! What a model is asked, in the terms of no particular API.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::Value as Json;

use crate::data::{Media, PDF};
use crate::proto::{Reasoning, Reference};

/// Vendors scale an image down to about 1,600 tokens. A page of a PDF takes about as many, and some 50 kB.
const BYTES_FOR_IMAGE: u64 = 1600 * 4;
const PDF_BYTES_PER_PAGE: u64 = 50_000;
const MAX_PAGES_COUNTED: u64 = 12;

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
    /// Nobody asked for `temperature`, so it is left out where a model might refuse it.
    pub(crate) temperature_is_default: bool,
    /// The messages ask for `format` too, so it is left out where a model refuses it.
    pub(crate) format_is_optional: bool,
    /// The server needs user and assistant messages to take turns.
    pub(crate) alternates_roles: bool,
    pub(crate) context_window: Option<u64>,
    /// A later message of the conversation is likely to begin with this request.
    pub(crate) is_sent_again: bool,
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
    /// The provider's opaque state, on a reply.
    pub(crate) reasoning: Option<Box<Reasoning>>,
    pub(crate) attachments: Vec<Attachment>,
    /// On a tool's result: the call did not succeed.
    pub(crate) is_error: bool,
    /// Compaction keeps it word for word.
    pub(crate) is_kept: bool,
    /// A long `text` as the inside of a JSON string, once it has been sent. Change `text` only through `text_mut`.
    pub(crate) escaped_text: OnceLock<Bytes>,
}

/// An image or a PDF in a message.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub reference: Reference,
    /// Set only while a call is being made, so that a conversation does not hold its files in memory.
    pub loaded: Option<Media>,
}

impl From<Reference> for Attachment {
    fn from(reference: Reference) -> Self {
        Self { reference, loaded: None }
    }
}

impl Attachment {
    pub fn is_pdf(&self) -> bool {
        self.reference.media_type == PDF
    }

    pub fn describe(&self) -> String {
        self.reference.describe()
    }

    /// The bytes of text that would take about as many tokens.
    fn size(&self) -> usize {
        let pages = if self.is_pdf() { self.reference.size_bytes / PDF_BYTES_PER_PAGE } else { 1 };
        (pages.clamp(1, MAX_PAGES_COUNTED) * BYTES_FOR_IMAGE) as usize
    }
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

    /// The images and PDFs that go with its text. Only a user's or a tool's message has any.
    pub fn media(&self) -> impl Iterator<Item = &Media> {
        self.attachments.iter().filter_map(|attachment| attachment.loaded.as_ref())
    }

    /// Its opaque state, if the model at `origin` wrote it. Release 0.1.0 stored no origin.
    pub(super) fn state_for(&self, origin: &str) -> Option<&Reasoning> {
        self.reasoning.as_deref().filter(|state| state.origin.is_empty() || state.origin == origin)
    }

    pub(super) fn has_state_for(&self, origin: &str) -> bool {
        self.state_for(origin).is_some()
    }

    pub(crate) fn text_mut(&mut self) -> &mut String {
        self.escaped_text.take();
        &mut self.text
    }

    pub(crate) fn forget_state(&mut self) {
        self.reasoning = None;
        for call in &mut self.tool_calls {
            call.extra.clear();
        }
    }

    fn text_size(&self) -> usize {
        self.text.len() + self.tool_calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
    }

    /// What its reasoning adds to its size. A list of parts repeats the text, which is not counted twice.
    pub(crate) fn state_size(&self) -> usize {
        self.reasoning.as_ref().map_or(0, |state| state.text.len().saturating_sub(self.text.len()))
    }

    /// The bytes that an estimate of its tokens is based on.
    pub(crate) fn size(&self) -> usize {
        self.text_size() + self.state_size() + self.attachments.iter().map(Attachment::size).sum::<usize>()
    }
}

impl ModelRequest {
    /// The bytes that an estimate of its tokens is based on.
    pub(crate) fn size(&self) -> usize {
        self.messages.iter().map(Message::size).sum::<usize>() + self.tools.iter().map(|tool| tool.size).sum::<usize>()
    }

    pub(super) fn text_size(&self) -> usize {
        self.messages.iter().map(Message::text_size).sum()
    }

    /// Whether a later request is likely to begin with this one's messages, as it does after a call of a tool.
    pub(super) fn is_likely_sent_again(&self) -> bool {
        self.is_sent_again || !self.tools.is_empty()
    }

    pub(crate) fn has_media(&self) -> bool {
        self.messages.iter().any(|message| !message.attachments.is_empty())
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
