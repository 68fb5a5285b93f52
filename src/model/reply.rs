//! An answer while it arrives. It outlives the attempt that fills it, so a cancel keeps the text so far.

use super::error::{BAD_TOOL_CALL, ModelError, TRUNCATED};
use super::request::ToolRequest;
use crate::proto::Reasoning;
use crate::util::text::{first_chars, one_line};

/// No tokenizer averages more bytes per token, so dividing by this gives a lower bound on the tokens.
pub(super) const MAX_BYTES_PER_TOKEN: u64 = 8;
/// The finish reasons of an answer that the model itself ended, with a call of a tool and without.
const ENDED_FOR_CALL: [&str; 3] = ["tool_calls", "function_call", "tool_use"];
const ENDED: [&str; 6] = ["stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete"];

#[derive(Clone, Copy, Debug)]
pub struct ReplyLimits {
    pub bytes: usize,
    pub tool_calls: usize,
    /// Enforced here too, since some servers ignore the cap in the request.
    pub output_tokens: Option<u64>,
}

/// What has just come from a model's server.
#[derive(Clone, Copy)]
pub enum Heard<'a> {
    /// A sign of life that is no output, such as a ping.
    Life,
    /// Reasoning, or a part of a tool call.
    Output,
    Text {
        text: &'a str,
        offset: usize,
    },
}

/// Where a [`ModelProvider`](super::ModelProvider) writes its answer.
pub struct Reply<'a> {
    pub(crate) text: String,
    pub(crate) tool_calls: Vec<ToolRequest>,
    pub(crate) reasoning: Option<Reasoning>,
    pub(crate) usage: Option<(u64, u64)>,
    /// The input count that a server reported before the answer. It is charged if the attempt ends with no `usage`.
    pub(crate) input_tokens: Option<u64>,
    /// The cache counts are included in the input count of `usage`.
    pub(crate) cache_read_tokens: u64,
    pub(crate) cache_write_tokens: u64,
    pub(crate) finish_reason: String,
    /// The server stopped at the cap on output that the request had.
    pub(super) hit_output_cap: bool,
    /// The model's own words, if it declined to answer.
    refusal: String,
    pub(crate) earlier_state_refused: bool,
    /// The requests that the server refused before the one that this answers.
    pub(crate) refused_requests: u32,
    /// For the thread's result.
    pub(crate) notes: Vec<String>,
    pub(crate) id: String,
    pub(crate) model: String,
    /// The size of the text, reasoning and tool calls together.
    pub(crate) bytes: usize,
    pub(crate) limits: ReplyLimits,
    pieces: u64,
    /// The bytes that are kept but are not output, such as a signature.
    overhead: usize,
    listener: &'a (dyn Fn(Heard<'_>) + Sync),
}

impl<'a> Reply<'a> {
    pub(crate) fn new(limits: ReplyLimits, listener: &'a (dyn Fn(Heard<'_>) + Sync)) -> Self {
        Self {
            text: String::new(),
            tool_calls: Vec::new(),
            reasoning: None,
            usage: None,
            input_tokens: None,
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            finish_reason: String::new(),
            hit_output_cap: false,
            refusal: String::new(),
            earlier_state_refused: false,
            refused_requests: 0,
            notes: Vec::new(),
            id: String::new(),
            model: String::new(),
            bytes: 0,
            limits,
            pieces: 0,
            overhead: 0,
            listener,
        }
    }

    /// Adds text, which watchers see at once. It fails past a size limit or the token budget: return that error.
    pub fn push_text(&mut self, text: &str) -> Result<(), ModelError> {
        if !text.is_empty() {
            self.admit(text.len())?;
            (self.listener)(Heard::Text { text, offset: self.text.len() });
            self.text.push_str(text);
        }
        Ok(())
    }

    /// Adds a tool call.
    pub fn push_tool_call(&mut self, call: ToolRequest) -> Result<(), ModelError> {
        if self.tool_calls.len() >= self.limits.tool_calls {
            let message = format!("the model asked for more than {} tool calls in one turn", self.limits.tool_calls);
            return Err(ModelError::permanent("too_many_tool_calls", message));
        }
        self.grow(call.id.len() + call.name.len() + call.arguments.len())?;
        self.tool_calls.push(call);
        Ok(())
    }

    /// Sets the token counts that the server reported. Without this, Tenter charges an estimate.
    pub fn set_usage(&mut self, input_tokens: u64, output_tokens: u64) {
        self.usage = Some((input_tokens, output_tokens));
    }

    /// `length` and `content_filter` mark the answer as cut, and it is not used.
    pub fn set_finish_reason(&mut self, reason: &str) {
        first_chars(reason, 40).clone_into(&mut self.finish_reason);
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.limits, self.listener);
    }

    pub(super) fn clear_for_another_request(&mut self) {
        *self = Self { refused_requests: self.refused_requests + 1, ..Self::new(self.limits, self.listener) };
    }

    /// Restarts the wait for output.
    pub(super) fn keep_alive(&self) {
        (self.listener)(Heard::Life);
    }

    /// Keeps the first id and model that the server names.
    pub(super) fn identify(&mut self, id: &str, model: &str) {
        for (known, sent) in [(&mut self.id, id), (&mut self.model, model)] {
            if known.is_empty() {
                known.push_str(first_chars(sent, 200));
            }
        }
    }

    pub(super) fn push_refusal(&mut self, words: &str) -> Result<(), ModelError> {
        self.grow(words.len())?;
        self.refusal.push_str(words);
        Ok(())
    }

    pub(super) fn has_refusal(&self) -> bool {
        !self.refusal.is_empty()
    }

    /// Keeps the reply's parts under `field`, for the same model to get back.
    pub(super) fn keep_parts(&mut self, field: &str, parts: Vec<serde_json::Value>) {
        let text = serde_json::Value::from(parts).to_string();
        self.reasoning = Some(Reasoning { field: field.to_owned(), text, origin: String::new() });
    }

    pub(super) fn mark_state_as_from(&mut self, origin: &str) {
        if self.reasoning.is_some() || self.tool_calls.iter().any(|call| !call.extra.is_empty()) {
            origin.clone_into(&mut self.reasoning.get_or_insert_default().origin);
        }
    }

    /// Counts output that is not text.
    pub(crate) fn grow(&mut self, bytes: usize) -> Result<(), ModelError> {
        if bytes > 0 {
            self.admit(bytes)?;
            (self.listener)(Heard::Output);
        }
        Ok(())
    }

    /// Counts bytes that take memory but no tokens against the size limit.
    pub(crate) fn weigh(&mut self, bytes: usize) -> Result<(), ModelError> {
        self.overhead += bytes;
        if self.bytes + self.overhead > self.limits.bytes {
            let message = format!("the reply is longer than limits.model_reply_bytes ({})", self.limits.bytes);
            return Err(ModelError::permanent("reply_too_large", message));
        }
        Ok(())
    }

    fn admit(&mut self, bytes: usize) -> Result<(), ModelError> {
        self.bytes += bytes;
        self.pieces += 1;
        self.weigh(0)?;
        if self.limits.output_tokens.is_some_and(|cap| self.least_tokens() > cap) {
            self.set_finish_reason("length");
            self.usage = None;
            return self.check_whole();
        }
        Ok(())
    }

    /// A lower bound on the output tokens so far. Each streamed piece is at least one token.
    pub(crate) fn least_tokens(&self) -> u64 {
        self.pieces.max(self.bytes as u64 / MAX_BYTES_PER_TOKEN)
    }

    /// Notes a finish reason that is missing or unknown. Fails if it speaks of a tool call that did not come, since the
    /// text is then only what led up to that call.
    pub(super) fn check_finish_reason(&mut self) -> Result<(), ModelError> {
        self.check_whole()?;
        let reason = self.finish_reason.to_ascii_lowercase();
        let is_for_call = ENDED_FOR_CALL.contains(&&*reason);
        if is_for_call && self.tool_calls.is_empty() {
            return Err(ModelError::of_answer(BAD_TOOL_CALL, "the answer ended for a tool call, and none came"));
        }
        if !is_for_call && !ENDED.contains(&&*reason) {
            let reason = if reason.is_empty() { "none" } else { &self.finish_reason };
            self.notes.push(format!("the model server did not say that an answer was whole (finish reason: {reason})"));
        }
        Ok(())
    }

    /// Fails if the answer was cut off or declined, so that it never passes as whole and half a tool call never runs.
    pub(crate) fn check_whole(&self) -> Result<(), ModelError> {
        if self.has_refusal() {
            let words = one_line(first_chars(&self.refusal, 500));
            return Err(ModelError::of_answer("refusal", format!("the model refused to answer: {words}")));
        }
        match self.finish_reason.as_str() {
            "length" => Err(ModelError::of_answer(TRUNCATED, "the answer was cut off at the model's output limit")),
            "content_filter" => {
                Err(ModelError::of_answer("content_filter", "the provider's content filter cut the answer off"))
            }
            _ => Ok(()),
        }
    }
}
