//! Builds a reply from streamed events. Unknown kinds of event and block are skipped, and only `message_stop` ends it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde_json::{Value as Json, json};

use super::request::BLOCKS;
use crate::model::error::ModelError;
use crate::model::refusals;
use crate::model::reply::Reply;
use crate::model::request::ToolRequest;
use crate::model::stream::{Assemble, PART_BYTES, text_of};
use crate::util::secrets::Secrets;

const COUNTS: [&str; 4] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
/// The stop reasons of an answer that the model did not end itself.
const CUT: [&str; 6] = [
    "compaction",
    "max_tokens",
    "model_context_window_exceeded",
    "pause_turn",
    "schema_enforcement_failed",
    "server_timeout",
];

pub struct MessagesAssembler<'a> {
    secrets: &'a Secrets,
    /// The content blocks by index. A tool call's block is a placeholder with its index in the reply's `tool_calls`.
    blocks: BTreeMap<u64, Json>,
    /// The latest of each of `COUNTS`, since they are totals and not increments.
    counts: [u64; 4],
}

impl<'a> MessagesAssembler<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, blocks: BTreeMap::new(), counts: [0; 4] }
    }

    fn take_head(&mut self, message: &Json, reply: &mut Reply<'_>) {
        reply.identify(text_of(&message["id"]), text_of(&message["model"]));
        self.take_counts(&message["usage"], reply);
    }

    fn take_counts(&mut self, usage: &Json, reply: &mut Reply<'_>) {
        for (count, name) in self.counts.iter_mut().zip(COUNTS) {
            *count = usage[name].as_u64().map_or(*count, |sent| sent.min(u32::MAX.into()));
        }
        let [uncached, read, written, _] = self.counts;
        reply.input_tokens = Some(uncached + read + written).filter(|input| *input > 0);
        reply.cache_read_tokens = read;
        reply.cache_write_tokens = written;
    }

    /// Records the finish reason and the final usage. Until this point the output tokens are estimated.
    fn take_ending(&mut self, reason: &Json, usage: &Json, reply: &mut Reply<'_>) {
        self.take_counts(usage, reply);
        let [uncached, read, written, output] = self.counts;
        if output > 0 {
            reply.set_usage(uncached + read + written, output);
        }
        reply.hit_output_cap |= reason == "max_tokens";
        reply.set_finish_reason(match text_of(reason) {
            "" => return,
            reason if CUT.contains(&reason) => "length",
            "refusal" => "content_filter",
            "tool_use" => "tool_calls",
            "end_turn" | "stop_sequence" => "stop",
            other => other,
        });
    }

    fn begin_block(&mut self, index: u64, block: &Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let kept = match text_of(&block["type"]) {
            "tool_use" => {
                let input = block["input"].as_object().filter(|input| !input.is_empty());
                let arguments = input.map(|input| json!(input).to_string()).unwrap_or_default();
                reply.push_tool_call(ToolRequest::new(text_of(&block["id"]), text_of(&block["name"]), arguments))?;
                json!({"type": "tool_use", "call": reply.tool_calls.len() - 1})
            }
            "text" => {
                reply.push_text(text_of(&block["text"]))?;
                json!({"type": "text", "text": text_of(&block["text"])})
            }
            "thinking" | "redacted_thinking" => reply.weigh(block.to_string().len()).map(|()| block.clone())?,
            _ => return Ok(()),
        };
        self.blocks.insert(index, kept);
        reply.weigh(PART_BYTES)
    }

    fn add_to_block(&mut self, index: u64, delta: &Json, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let Some(block) = self.blocks.get_mut(&index) else { return Ok(()) };
        let field = match (text_of(&delta["type"]), block["call"].as_u64()) {
            ("input_json_delta", Some(call)) => {
                let piece = text_of(&delta["partial_json"]);
                if let Some(call) = reply.tool_calls.get_mut(call as usize) {
                    call.arguments.push_str(piece);
                }
                return reply.grow(piece.len());
            }
            ("text_delta", _) => reply.push_text(text_of(&delta["text"])).map(|()| "text")?,
            ("thinking_delta", _) => reply.grow(text_of(&delta["thinking"]).len()).map(|()| "thinking")?,
            ("signature_delta", _) => reply.weigh(text_of(&delta["signature"]).len()).map(|()| "signature")?,
            _ => return Ok(()),
        };
        match &mut block[field] {
            Json::String(so_far) => so_far.push_str(text_of(&delta[field])),
            unset => *unset = text_of(&delta[field]).into(),
        }
        Ok(())
    }

    fn finish(&mut self, reply: &mut Reply<'_>) {
        // A call with no arguments streams no JSON at all.
        for call in reply.tool_calls.iter_mut().filter(|call| call.arguments.is_empty()) {
            call.arguments = "{}".into();
        }
        if self.blocks.values().any(|block| text_of(&block["type"]).ends_with("thinking")) {
            reply.keep_parts(BLOCKS, std::mem::take(&mut self.blocks).into_values().collect());
        }
    }
}

impl Assemble for MessagesAssembler<'_> {
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError> {
        let event = refusals::parse(self.secrets, payload)?;
        let index = event["index"].as_u64().unwrap_or(0);
        match text_of(&event["type"]) {
            "message_start" => self.take_head(&event["message"], reply),
            "content_block_start" => self.begin_block(index, &event["content_block"], reply)?,
            "content_block_delta" => self.add_to_block(index, &event["delta"], reply)?,
            "message_delta" => self.take_ending(&event["delta"]["stop_reason"], &event["usage"], reply),
            "message_stop" => {
                self.finish(reply);
                return Ok(ControlFlow::Break(()));
            }
            // While its thinking is hidden, a model sends only these.
            "ping" => reply.keep_alive(),
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        let message = refusals::parse(self.secrets, body)?;
        self.take_head(&message, reply);
        for (index, block) in (0..).zip(message["content"].as_array().ok_or_else(refusals::no_answer)?) {
            self.begin_block(index, block, reply)?;
        }
        self.take_ending(&message["stop_reason"], &message["usage"], reply);
        self.finish(reply);
        Ok(())
    }
}
