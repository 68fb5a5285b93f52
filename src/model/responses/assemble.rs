//! Builds a reply from streamed events. Deltas feed watchers and the limits, and what is kept comes from each finished
//! item. Only the event that ends the response makes it whole.

use std::ops::ControlFlow;

use serde_json::Value as Json;

use super::request::ITEMS;
use crate::model::error::ModelError;
use crate::model::refusals;
use crate::model::reply::Reply;
use crate::model::request::ToolRequest;
use crate::model::stream::{Assemble, PART_BYTES, count_of, text_of};
use crate::util::secrets::Secrets;

pub struct ResponsesAssembler<'a> {
    secrets: &'a Secrets,
    items: Vec<Json>,
    /// The bytes of tool calls' arguments that deltas have counted, and that no finished item has claimed yet.
    counted_arguments: usize,
    has_cut_item: bool,
}

fn texts_of(item: &Json) -> impl Iterator<Item = &str> {
    let parts = item["content"].as_array().into_iter().flatten();
    parts.filter(|part| part["type"] == "output_text").map(|part| text_of(&part["text"]))
}

impl<'a> ResponsesAssembler<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, items: Vec::new(), counted_arguments: 0, has_cut_item: false }
    }

    fn take_item(&mut self, item: Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let Json::Object(mut fields) = item else { return Ok(()) };
        // The API sends nulls that it refuses to take back.
        fields.retain(|_, value| !value.is_null());
        self.has_cut_item |= fields.get("status").is_some_and(|status| status == "incomplete");
        match fields.get("type").map_or("", text_of) {
            "function_call" => {
                let mut take =
                    |field| fields.shift_remove(field).map(|value| text_of(&value).to_owned()).unwrap_or_default();
                reply.push_tool_call(ToolRequest::new(take("call_id"), take("name"), ""))?;
                let arguments = take("arguments");
                reply.grow(arguments.len().saturating_sub(self.counted_arguments))?;
                self.counted_arguments = self.counted_arguments.saturating_sub(arguments.len());
                if let Some(call) = reply.tool_calls.last_mut() {
                    call.arguments = arguments;
                }
            }
            "message" | "reasoning" => {}
            _ => return Ok(()),
        }
        let item = self.items.push_mut(fields.into());
        // A message's text has been counted as output.
        reply.weigh(PART_BYTES + item.to_string().len().saturating_sub(texts_of(item).map(str::len).sum()))
    }

    fn finish(&mut self, mut response: Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        reply.identify(text_of(&response["id"]), text_of(&response["model"]));
        // Some servers send the items only here.
        if let (true, Json::Array(items)) = (self.items.is_empty(), response["output"].take()) {
            items.into_iter().try_for_each(|item| self.take_item(item, reply))?;
        }
        self.settle_text(reply)?;
        charge(&response["usage"], reply);
        match (text_of(&response["status"]), text_of(&response["incomplete_details"]["reason"])) {
            ("failed" | "cancelled", _) if response["error"].is_null() => {
                return Err(ModelError::transient("stream_error", "the model server gave up mid-answer", None));
            }
            ("failed" | "cancelled", _) => return Err(refusals::reported(self.secrets, &response["error"])),
            ("incomplete", "content_filter") => reply.set_finish_reason("content_filter"),
            ("incomplete", _) => reply.set_finish_reason("length"),
            _ if self.has_cut_item => reply.set_finish_reason("length"),
            _ => reply.set_finish_reason(if reply.tool_calls.is_empty() { "stop" } else { "tool_calls" }),
        }
        let items = std::mem::take(&mut self.items);
        // With nothing stored, reasoning that has no encrypted form cannot go back, nor can the ids that point to it.
        let is_lost = |item: &Json| item["type"] == "reasoning" && item["encrypted_content"].is_null();
        if !items.is_empty() && !items.iter().any(is_lost) {
            reply.keep_parts(ITEMS, items);
        }
        Ok(())
    }

    /// The finished items decide the text. What a model says on its way to a final answer is no part of that answer.
    fn settle_text(&self, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let messages = || self.items.iter().filter(|item| item["type"] == "message");
        if !reply.has_refusal() {
            let parts = messages().flat_map(|item| item["content"].as_array()).flatten();
            parts.map(|part| text_of(&part["refusal"])).try_for_each(|words| reply.push_refusal(words))?;
        }
        let has_final = messages().any(|item| item["phase"] == "final_answer");
        let answers = messages().filter(|item| !has_final || item["phase"] != "commentary");
        let text = answers.map(|item| texts_of(item).collect::<String>()).collect::<Vec<_>>().join("\n\n");
        if reply.text.is_empty() {
            reply.push_text(&text)?;
        } else if !text.is_empty() {
            reply.text = text;
        }
        Ok(())
    }
}

/// Cached and reasoning tokens are parts of the totals.
fn charge(usage: &Json, reply: &mut Reply<'_>) {
    let input = count_of(&usage["input_tokens"]);
    let output = count_of(&usage["output_tokens"]).max(count_of(&usage["total_tokens"]).saturating_sub(input));
    if input + output > 0 {
        reply.set_usage(input, output);
        reply.cache_read_tokens = count_of(&usage["input_tokens_details"]["cached_tokens"]).min(input);
        let written = count_of(&usage["input_tokens_details"]["cache_write_tokens"]);
        reply.cache_write_tokens = written.min(input - reply.cache_read_tokens);
    }
}

impl Assemble for ResponsesAssembler<'_> {
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError> {
        if payload == "[DONE]" {
            return Ok(ControlFlow::Continue(()));
        }
        let mut event = refusals::parse(self.secrets, payload)?;
        let kind = event["type"].clone();
        let delta = text_of(&event["delta"]);
        match text_of(&kind) {
            "response.created" => {
                reply.identify(text_of(&event["response"]["id"]), text_of(&event["response"]["model"]))
            }
            "response.output_text.delta" => reply.push_text(delta)?,
            "response.refusal.delta" => reply.push_refusal(delta)?,
            "response.function_call_arguments.delta" => {
                self.counted_arguments += delta.len();
                reply.grow(delta.len())?;
            }
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => reply.grow(delta.len())?,
            "response.output_item.done" => self.take_item(event["item"].take(), reply)?,
            "response.completed" | "response.incomplete" | "response.failed" if event["response"].is_object() => {
                let mut response = event["response"].take();
                if kind != "response.completed" {
                    response["status"] = text_of(&kind).trim_start_matches("response.").into();
                }
                return self.finish(response, reply).map(ControlFlow::Break);
            }
            "error" => return Err(refusals::reported(self.secrets, &event)),
            // Reasoning is hidden, so for a long time these may be all that comes.
            _ => reply.keep_alive(),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let response = refusals::parse(self.secrets, body)?;
        if !response["output"].is_array() {
            return Err(refusals::no_answer());
        }
        if let state @ ("in_progress" | "queued") = text_of(&response["status"]) {
            let message = format!("the model server sent an answer that is not finished ({state})");
            return Err(ModelError::transient("incomplete_stream", message, None));
        }
        self.finish(response, reply)
    }
}
