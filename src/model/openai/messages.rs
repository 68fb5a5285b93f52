//! A request's `messages`. GetPrompt shows them with the same code, so a change here changes what old calls show.

use std::borrow::Cow;

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use crate::model::gemini::SIGNATURE_STAND_IN;
use crate::model::long_texts::LongTexts;
use crate::model::request::{Attachment, Message, Role, ToolRequest};
use crate::model::wire_request::WireRequest;

/// OpenRouter's field for reasoning with signatures. It is a list, and the other two are text.
pub const DETAILS: &str = "reasoning_details";
const REASONING_CONTENT: &str = "reasoning_content";

pub struct ChatMessages<'a> {
    messages: Vec<Cow<'a, Message>>,
    state: StatePolicy<'a>,
    long_texts: LongTexts<'a>,
}

/// Which opaque state goes back.
#[derive(Clone, Copy, Default)]
struct StatePolicy<'a> {
    origin: Option<&'a str>,
    has_tools: bool,
    needs_reasoning_content: bool,
    needs_signatures: bool,
}

impl<'a> ChatMessages<'a> {
    /// With no opaque state.
    pub fn to_show(messages: &'a [Message], alternates_roles: bool) -> Self {
        let messages = with_tools_media_apart(messages);
        let messages = if alternates_roles { taking_turns(messages) } else { messages };
        Self { messages, state: StatePolicy::default(), long_texts: LongTexts::default() }
    }

    pub(super) fn to_send(wire: WireRequest<'a>) -> Self {
        let WireRequest { request, origin, quirks, long_texts, .. } = wire;
        let has_tools = !request.tools.is_empty();
        let mut states = request.messages.iter().filter_map(|message| message.state_for(origin?));
        // DeepSeek wants the field on every assistant turn, also on those that have no reasoning.
        let has_reasoning_content = has_tools && states.any(|state| state.field == REASONING_CONTENT);
        let state = StatePolicy {
            origin,
            has_tools,
            needs_reasoning_content: has_reasoning_content || quirks.needs_reasoning_content,
            needs_signatures: quirks.needs_signatures,
        };
        Self { state, long_texts, ..Self::to_show(&request.messages, request.alternates_roles) }
    }
}

/// A tool's message can hold only text, so the media of a turn's results follow them in a user message.
fn with_tools_media_apart(messages: &[Message]) -> Vec<Cow<'_, Message>> {
    let mut sent = Vec::with_capacity(messages.len());
    for turn in messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool) {
        sent.extend(turn.iter().map(Cow::Borrowed));
        let results = turn.iter().filter(|message| message.role == Role::Tool);
        let attachments: Vec<Attachment> = results.flat_map(|result| result.attachments.clone()).collect();
        if !attachments.is_empty() {
            let text = "These are the files that the tools returned, in order.";
            sent.push(Cow::Owned(Message { attachments, ..Message::new(Role::User, text) }));
        }
    }
    sent
}

/// Joins neighbours of one role, and puts a few words wherever the other side must speak first.
fn taking_turns(messages: Vec<Cow<'_, Message>>) -> Vec<Cow<'_, Message>> {
    let mut sent: Vec<Cow<Message>> = Vec::with_capacity(messages.len());
    for mut message in messages {
        match (sent.last().map(|last| last.role), message.role) {
            (Some(Role::User), Role::User) | (Some(Role::Assistant), Role::Assistant) => {
                if let Some(earlier) = sent.pop() {
                    let joined = message.to_mut();
                    *joined.text_mut() = format!("{}\n\n{}", earlier.text, joined.text);
                    joined.attachments.splice(..0, earlier.attachments.iter().cloned());
                }
            }
            (Some(Role::Tool), Role::User) => {
                sent.push(Cow::Owned(Message::new(Role::Assistant, "I have the results.")))
            }
            (None | Some(Role::System), Role::Assistant) => sent.push(Cow::Owned(Message::new(Role::User, "Hello."))),
            _ => {}
        }
        sent.push(message);
    }
    sent
}

impl Serialize for ChatMessages<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.messages.iter().map(|message| ChatMessage {
            message,
            policy: self.state,
            long_texts: self.long_texts,
        }))
    }
}

struct ChatMessage<'a> {
    message: &'a Message,
    policy: StatePolicy<'a>,
    long_texts: LongTexts<'a>,
}

impl Serialize for ChatMessage<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { message, policy, long_texts } = *self;
        let text = long_texts.text_of(message);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("role", message.role.as_str())?;
        if message.role == Role::User && !message.attachments.is_empty() {
            let text = json!({"type": "text", "text": text});
            map.serialize_entry(
                "content",
                &Json::from_iter([text].into_iter().chain(message.attachments.iter().map(part))),
            )?;
        } else {
            map.serialize_entry("content", &text)?;
        }
        let state = policy.origin.and_then(|origin| message.state_for(origin));
        if !message.tool_calls.is_empty() {
            // Release 0.1.0 kept a call's `extra` with no state to name its origin.
            let is_own = state.is_some() || (policy.origin.is_some() && message.reasoning.is_none());
            let calls = message.tool_calls.iter().enumerate();
            let calls = calls.map(|(i, call)| ChatCall::new(call, is_own, policy.needs_signatures && i == 0));
            map.serialize_entry("tool_calls", &calls.collect::<Vec<_>>())?;
        }
        match state.map(|state| (state.field.as_str(), &state.text)) {
            Some((DETAILS, list)) => map.serialize_entry(DETAILS, &serde_json::from_str::<&RawValue>(list).ok())?,
            // Without tools, servers ignore earlier reasoning at best.
            Some((field @ (REASONING_CONTENT | "reasoning"), text)) if policy.has_tools => {
                map.serialize_entry(field, text)?
            }
            _ if message.role == Role::Assistant && policy.needs_reasoning_content => {
                map.serialize_entry(REASONING_CONTENT, "")?;
            }
            _ => {}
        }
        if let Some(id) = &message.tool_call_id {
            map.serialize_entry("tool_call_id", id)?;
        }
        map.end()
    }
}

fn part(attachment: &Attachment) -> Json {
    match attachment.is_pdf() {
        true => {
            json!({"type": "file", "file": {"filename": attachment.pdf_name(), "file_data": attachment.data_url()}})
        }
        false => json!({"type": "image_url", "image_url": {"url": attachment.data_url()}}),
    }
}

#[derive(Serialize)]
struct ChatCall<'a> {
    id: &'a str,
    r#type: &'static str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Json>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> ChatCall<'a> {
    fn new(ToolRequest { id, name, arguments, extra }: &'a ToolRequest, is_own: bool, needs_signature: bool) -> Self {
        let own =
            Some(extra).filter(|extra| is_own && !extra.is_empty()).and_then(|json| serde_json::from_str(json).ok());
        let stand_in = || needs_signature.then(|| json!({"google": {"thought_signature": SIGNATURE_STAND_IN}}));
        Self { id, r#type: "function", function: Function { name, arguments }, extra_content: own.or_else(stand_in) }
    }
}
