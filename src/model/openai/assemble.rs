//! Builds a reply from chunks: liberal about absent, null and repeated fields, strict about whether the answer is
//! whole.

use std::borrow::Cow;
use std::ops::ControlFlow;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::chunk::{CallDelta, Chunk, Delta, Text, present};
use crate::model::error::ModelError;
use crate::model::http::{Assemble, Secrets};
use crate::model::reply::Reply;
use crate::model::request::ToolRequest;
use crate::proto::Reasoning;
use crate::util::text::first_chars;

pub struct ChatAssembler<'a> {
    secrets: &'a Secrets,
    /// The index that each of the reply's tool calls came with.
    indexes: Vec<Option<i64>>,
    saw_choice: bool,
}

impl Assemble for ChatAssembler<'_> {
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError> {
        match payload {
            "[DONE]" => self.require_answer().map(ControlFlow::Break),
            chunk => self.take_chunk(chunk, reply).map(ControlFlow::Continue),
        }
    }

    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        self.take_chunk(body, reply).and_then(|()| self.require_answer())
    }

    fn is_whole_anyway(&self, reply: &Reply<'_>) -> bool {
        !reply.finish_reason.is_empty()
    }
}

impl<'a> ChatAssembler<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, indexes: Vec::new(), saw_choice: false }
    }

    fn require_answer(&self) -> Result<(), ModelError> {
        let empty = || ModelError::permanent("bad_response", "the model server's reply holds no answer");
        self.saw_choice.then_some(()).ok_or_else(empty)
    }

    fn take_chunk(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let chunk: Chunk = serde_json::from_str(payload).map_err(|error| self.secrets.unreadable(payload, &error))?;
        if let Some(error) = &chunk.error {
            return Err(self.secrets.reported(error));
        }
        for (known, sent) in [(&mut reply.id, &chunk.id), (&mut reply.model, &chunk.model)] {
            if known.is_empty() {
                known.push_str(first_chars(present(sent).unwrap_or_default(), 200));
            }
        }
        if let Some(usage) = &chunk.usage {
            usage.charge(reply);
        }
        let Some(choice) = chunk.choices.and_then(|choices| choices.0) else { return Ok(()) };
        self.saw_choice = true;
        if let Some(delta) = choice.delta.or(choice.message.map(|whole| *whole)) {
            self.take_delta(delta, reply)?;
        }
        match present(&choice.finish_reason) {
            Some("error") => {
                return Err(ModelError::transient("stream_error", "the model server gave up mid-answer", None));
            }
            Some(reason) => reply.set_finish_reason(reason),
            None => {}
        }
        Ok(())
    }

    fn take_delta(&mut self, delta: Delta, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let named = [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        if let Some((field, Text(text))) = named.into_iter().find_map(|(field, text)| Some((field, text?))) {
            reply.grow(text.len())?;
            let empty = || Reasoning { field: field.to_owned(), text: String::new() };
            reply.reasoning.get_or_insert_with(empty).text.push_str(&text);
        }
        reply.push_text(delta.content.as_ref().map_or("", |content| &content.0))?;
        delta.tool_calls.into_iter().flatten().try_for_each(|call| self.take_call(call, reply))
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
