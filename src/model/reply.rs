//! An answer while it arrives. It outlives the attempt that fills it, so a cancel keeps the text so far.

use super::error::ModelError;
use super::request::ToolRequest;
use crate::failure::{Category, Failure};
use crate::proto::Reasoning;

/// No tokenizer averages more bytes per token, so dividing by this gives a lower bound on the tokens.
const MAX_BYTES_PER_TOKEN: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct ReplyLimits {
    pub bytes: usize,
    pub tool_calls: usize,
    /// Enforced here too, since some servers ignore the cap in the request.
    pub output_tokens: Option<u64>,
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
    pub(crate) id: String,
    pub(crate) model: String,
    /// The size of the text, reasoning and tool calls together.
    pub(crate) bytes: usize,
    pub(crate) limits: ReplyLimits,
    pieces: u64,
    /// The bytes that are kept but are not output, such as a signature.
    overhead: usize,
    /// Called for each piece of output, with its text and offset. The text is empty for reasoning and tool calls.
    listener: &'a (dyn Fn(&str, usize) + Sync),
}

impl<'a> Reply<'a> {
    pub(crate) fn new(limits: ReplyLimits, listener: &'a (dyn Fn(&str, usize) + Sync)) -> Self {
        Self {
            text: String::new(),
            tool_calls: Vec::new(),
            reasoning: None,
            usage: None,
            input_tokens: None,
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            finish_reason: String::new(),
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
            (self.listener)(text, self.text.len());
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
        crate::util::text::first_chars(reason, 40).clone_into(&mut self.finish_reason);
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.limits, self.listener);
    }

    /// Counts output that is not text.
    pub(crate) fn grow(&mut self, bytes: usize) -> Result<(), ModelError> {
        if bytes > 0 {
            self.admit(bytes)?;
            (self.listener)("", self.text.len());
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

    /// Fails if the answer was cut off, so that it never passes as whole and half a tool call never runs.
    pub(crate) fn check_whole(&self) -> Result<(), ModelError> {
        let (code, message) = match self.finish_reason.as_str() {
            "length" => ("truncated", "the answer was cut off at the model's output limit"),
            "content_filter" => ("content_filter", "the provider's content filter cut the answer off"),
            _ => return Ok(()),
        };
        Err(ModelError { failure: Failure::new(Category::LlmOutput, code, message), retry: super::error::Retry::No })
    }
}
