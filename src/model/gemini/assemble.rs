//! Builds a reply from streamed chunks. No chunk ends the stream, so it is whole only if one had a finish reason, and
//! only `STOP` is an answer.

use std::ops::ControlFlow;

use serde_json::Value as Json;

use super::request::PARTS;
use crate::model::error::{BAD_TOOL_CALL, ModelError};
use crate::model::refusals;
use crate::model::reply::Reply;
use crate::model::request::ToolRequest;
use crate::model::stream::{Assemble, PART_BYTES, count_of, text_of};
use crate::util::secrets::Secrets;
use crate::util::text::first_chars;

pub struct GeminiAssembler<'a> {
    secrets: &'a Secrets,
    parts: Vec<Json>,
    usage: Json,
}

impl<'a> GeminiAssembler<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, parts: Vec::new(), usage: Json::Null }
    }

    fn take_chunk(&mut self, chunk: &Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        if !chunk["error"].is_null() {
            return Err(refusals::reported(self.secrets, &chunk["error"]));
        }
        reply.keep_alive();
        reply.identify(text_of(&chunk["responseId"]), text_of(&chunk["modelVersion"]));
        let candidate = &chunk["candidates"][0];
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            self.take_part(part.clone(), reply)?;
        }
        if chunk["usageMetadata"]["promptTokenCount"].is_u64() {
            self.usage = chunk["usageMetadata"].clone();
        }
        let blocked = text_of(&chunk["promptFeedback"]["blockReason"]);
        let reason = first_chars(candidate["finishReason"].as_str().unwrap_or(blocked), 40);
        match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => reply.set_finish_reason(if reply.tool_calls.is_empty() { "stop" } else { "tool_calls" }),
            "MAX_TOKENS" | "CONTINUATION" => reply.set_finish_reason("length"),
            other => reply.set_finish_reason(other),
        }
        self.charge(reply);
        match reason {
            "" | "FINISH_REASON_UNSPECIFIED" | "STOP" | "MAX_TOKENS" | "CONTINUATION" => Ok(()),
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "MALFORMED_RESPONSE" => {
                Err(ModelError::of_answer(BAD_TOOL_CALL, format!("the tool call could not be read ({reason})")))
            }
            _ => Err(ModelError::of_answer("content_filter", format!("the provider cut the answer off ({reason})"))),
        }
    }

    /// The counts are totals so far, so the output is only known at the end.
    fn charge(&self, reply: &mut Reply<'_>) {
        let count = |name: &str| count_of(&self.usage[name]);
        let input = count("promptTokenCount") + count("toolUsePromptTokenCount");
        let by_parts = count("candidatesTokenCount") + count("thoughtsTokenCount");
        reply.input_tokens = Some(input).filter(|input| *input > 0);
        reply.cache_read_tokens = count("cachedContentTokenCount").min(input);
        if input > 0 && !reply.finish_reason.is_empty() {
            reply.set_usage(input, by_parts.max(count("totalTokenCount").saturating_sub(input)));
        }
    }

    fn take_part(&mut self, mut part: Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        if let Some(call) = part.get_mut("functionCall").and_then(Json::as_object_mut) {
            let name = call.shift_remove("name").unwrap_or_default();
            let arguments = call.shift_remove("args").map_or_else(|| "{}".to_owned(), |args| args.to_string());
            reply.push_tool_call(ToolRequest::new(call.get("id").map_or("", text_of), text_of(&name), arguments))?;
        } else if let Some(text) = part["text"].as_str() {
            if part["thought"] == true { reply.grow(text.len()) } else { reply.push_text(text) }?;
            // A signature stays on its own part, and the pieces of plain text between them are joined.
            let is_plain = |part: &Json| part["text"].is_string() && part["thoughtSignature"].is_null();
            if is_plain(&part) {
                let last = self.parts.last_mut().filter(|last| is_plain(last) && last["thought"] == part["thought"]);
                if let Some(Json::String(so_far)) = last.map(|last| &mut last["text"]) {
                    so_far.push_str(text);
                    return Ok(());
                } else if text.is_empty() {
                    return Ok(());
                }
            }
        } else if !part["thoughtSignature"].is_string() {
            return Ok(());
        }
        reply.weigh(PART_BYTES + text_of(&part["thoughtSignature"]).len())?;
        self.parts.push(part);
        Ok(())
    }
}

impl Assemble for GeminiAssembler<'_> {
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError> {
        self.take_chunk(&refusals::parse(self.secrets, payload)?, reply).map(ControlFlow::Continue)
    }

    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        match refusals::parse(self.secrets, body)? {
            Json::Array(chunks) => chunks.iter().try_for_each(|chunk| self.take_chunk(chunk, reply))?,
            chunk => self.take_chunk(&chunk, reply)?,
        }
        self.take_close(reply).then_some(()).ok_or_else(refusals::no_answer)
    }

    fn take_close(&mut self, reply: &mut Reply<'_>) -> bool {
        let has_state = |part: &Json| !part["thoughtSignature"].is_null() || !part["functionCall"]["id"].is_null();
        if self.parts.iter().any(has_state) {
            reply.keep_parts(PARTS, std::mem::take(&mut self.parts));
        }
        !reply.finish_reason.is_empty()
    }
}
