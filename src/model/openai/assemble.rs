//! Builds a reply from chunks: liberal about absent, null and repeated fields, strict about whether the answer is
//! whole.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::chunk::{CallDelta, Chunk, Delta, Text, present};
use super::messages::DETAILS;
use crate::model::error::{BAD_TOOL_CALL, ModelError};
use crate::model::refusals;
use crate::model::reply::Reply;
use crate::model::request::ToolRequest;
use crate::model::stream::{Assemble, PART_BYTES, text_of};
use crate::proto::Reasoning;
use crate::util::secrets::Secrets;
use crate::util::text::first_chars;

pub struct ChatAssembler<'a> {
    secrets: &'a Secrets,
    /// The index that each of the reply's tool calls came with.
    indexes: Vec<Option<i64>>,
    saw_choice: bool,
    details: Vec<Json>,
}

impl Assemble for ChatAssembler<'_> {
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError> {
        match payload {
            "[DONE]" => self.finish(reply).map(ControlFlow::Break),
            chunk => self.take_chunk(chunk, reply).map(ControlFlow::Continue),
        }
    }

    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        self.take_chunk(body, reply).and_then(|()| self.finish(reply))
    }

    fn take_close(&mut self, reply: &mut Reply<'_>) -> bool {
        !reply.finish_reason.is_empty() && self.finish(reply).is_ok()
    }
}

impl<'a> ChatAssembler<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, indexes: Vec::new(), saw_choice: false, details: Vec::new() }
    }

    fn finish(&mut self, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        if !self.details.is_empty() {
            reply.keep_parts(DETAILS, std::mem::take(&mut self.details));
        }
        self.saw_choice.then_some(()).ok_or_else(refusals::no_answer)
    }

    fn take_chunk(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let chunk: Chunk =
            serde_json::from_str(payload).map_err(|error| refusals::unreadable(self.secrets, payload, &error))?;
        if let Some(error) = &chunk.error {
            return Err(refusals::reported(self.secrets, error));
        }
        reply.identify(present(&chunk.id).unwrap_or_default(), present(&chunk.model).unwrap_or_default());
        if let Some(usage) = &chunk.usage {
            usage.charge(reply);
        }
        let Some(choice) = chunk.choices.and_then(|choices| choices.0) else { return Ok(()) };
        self.saw_choice = true;
        if let Some(delta) = choice.delta.or(choice.message.map(|whole| *whole)) {
            self.take_delta(delta, reply)?;
        }
        present(&choice.finish_reason).map_or(Ok(()), |reason| take_ending(first_chars(reason, 40), reply))
    }

    fn take_delta(&mut self, delta: Delta, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let named = [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        if let Some((field, Text(text))) = named.into_iter().find_map(|(field, text)| Some((field, text?))) {
            reply.grow(text.len())?;
            let empty = || Reasoning { field: field.to_owned(), ..Reasoning::default() };
            reply.reasoning.get_or_insert_with(empty).text.push_str(&text);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.take_detail(detail, reply)?;
        }
        reply.push_refusal(present(&delta.refusal).unwrap_or_default())?;
        reply.push_text(delta.content.as_ref().map_or("", |content| &content.0))?;
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.take_call(call, reply))
    }

    /// A block of reasoning streams as pieces of its text, and its signature comes with the last.
    fn take_detail(&mut self, detail: Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let Json::Object(fields) = detail else { return Ok(()) };
        reply.keep_alive();
        reply.weigh(fields.values().map(|value| text_of(value).len()).sum())?;
        let continues = |last: &&mut Json| {
            let is_same = |field: &str| last.get(field) == fields.get(field);
            is_same("type") && is_same("index") && last["data"].is_null() && text_of(&last["signature"]).is_empty()
        };
        let Some(block) = self.details.last_mut().filter(continues) else {
            self.details.push(fields.into());
            return reply.weigh(PART_BYTES);
        };
        for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            match (field.as_str(), &mut block[&field]) {
                ("text" | "summary", Json::String(so_far)) => so_far.push_str(text_of(&value)),
                (_, other) => *other = value,
            }
        }
        Ok(())
    }

    fn take_call(&mut self, delta: CallDelta, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let id = present(&delta.id);
        let name = delta.function.as_ref().and_then(|function| present(&function.name));
        let same_index = |at: &usize| delta.index.is_none() || self.indexes[*at] == delta.index;
        let mut candidates = (0..reply.tool_calls.len()).rev().filter(same_index);
        let continued = match id {
            Some(id) => candidates.find(|at| reply.tool_calls[*at].id == id),
            None => candidates.next(),
        };
        // Some servers send whole calls with no id and one index. A name after finished arguments tells them apart.
        let is_whole = |at: &usize| serde_json::from_str::<&RawValue>(&reply.tool_calls[*at].arguments).is_ok();
        let at = match continued.filter(|at| id.is_some() || name.is_none() || !is_whole(at)) {
            Some(at) => at,
            None => {
                reply.push_tool_call(ToolRequest::new(id.unwrap_or_default(), "", ""))?;
                self.indexes.push(delta.index);
                self.indexes.len() - 1
            }
        };

        let arguments = match delta.function.as_ref().and_then(|function| function.arguments.as_ref()) {
            Some(Json::String(piece)) => Cow::Borrowed(piece.as_str()),
            Some(whole) => Cow::Owned(whole.to_string()),
            None => Cow::Borrowed(""),
        };
        let extra = delta.extra_content.map(RawValue::get);
        reply.grow(arguments.len() + name.map_or(0, str::len) + extra.map_or(0, str::len))?;
        let call = &mut reply.tool_calls[at];
        call.arguments.push_str(&arguments);
        if let Some(name) = name {
            name.clone_into(&mut call.name);
        }
        if let Some(extra) = extra {
            extra.clone_into(&mut call.extra);
        }
        Ok(())
    }
}

/// Gateways pass their providers' own words on, in any case and with any suffix.
fn take_ending(reason: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
    let says = |words: &[&str]| words.iter().any(|word| reason.to_ascii_lowercase().contains(word));
    if says(&["malformed_function_call"]) {
        return Err(ModelError::of_answer(BAD_TOOL_CALL, "the tool call could not be read"));
    } else if says(&["error", "abort", "insufficient_system_resource"]) {
        return Err(ModelError::transient(
            "stream_error",
            format!("the model server gave up mid-answer ({reason})"),
            None,
        ));
    }
    reply.set_finish_reason(match reason {
        _ if says(&["length", "max_tokens", "context_window"]) => "length",
        _ if says(&["filter", "sensitive", "safety", "recitation", "refusal", "guardrail"]) => "content_filter",
        other => other,
    });
    Ok(())
}
