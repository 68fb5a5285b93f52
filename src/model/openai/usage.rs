//! What a server says that a call used. Servers disagree on what each count includes, and all that is billed is charged.

use serde::Deserialize;

use crate::model::Reply;

#[derive(Deserialize)]
pub struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    total_tokens: Option<u32>,
    prompt_tokens_details: Option<InputDetails>,
    completion_tokens_details: Option<OutputDetails>,
    /// From a gateway in front of Claude.
    cache_creation_input_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct InputDetails {
    cached_tokens: Option<u32>,
    cache_write_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct OutputDetails {
    reasoning_tokens: Option<u32>,
}

impl Usage {
    /// Counts that are missing or all zero leave the call to be estimated.
    pub fn charge(&self, reply: &mut Reply<'_>) {
        let Some(prompt) = self.prompt_tokens.map(u64::from) else { return };
        let details = self.prompt_tokens_details.as_ref();
        let read = details.and_then(|parts| parts.cached_tokens).map_or(0, u64::from);
        let written = details.and_then(|parts| parts.cache_write_tokens).or(self.cache_creation_input_tokens);
        let written = written.map_or(0, u64::from);
        // Parts that are larger than the whole were not counted in it.
        let input = if read + written > prompt { prompt + read + written } else { prompt };

        let reasoning =
            self.completion_tokens_details.as_ref().and_then(|parts| parts.reasoning_tokens).map_or(0, u64::from);
        let completion = self.completion_tokens.map(u64::from);
        let by_parts =
            completion.map(|completion| if reasoning > completion { completion + reasoning } else { completion });
        // Gemini and xAI bill reasoning on top of the completion, and it may show only in the total.
        let by_total = self.total_tokens.map(|total| u64::from(total).saturating_sub(input));

        if let Some(output) = by_parts.max(by_total).filter(|output| input + output > 0) {
            reply.set_usage(input, output);
            (reply.cache_read_tokens, reply.cache_write_tokens) = (read, written);
        }
    }
}
