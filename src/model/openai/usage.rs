//! The token usage that a server reports. Servers disagree on what each count includes, so the larger reading is
//! charged.

use serde::Deserialize;

use crate::model::reply::Reply;

#[derive(Deserialize)]
pub struct Usage {
    prompt_tokens: Option<Count>,
    completion_tokens: Option<Count>,
    total_tokens: Option<Count>,
    prompt_tokens_details: Option<InputDetails>,
    completion_tokens_details: Option<OutputDetails>,
    /// From a gateway in front of Claude.
    cache_creation_input_tokens: Option<Count>,
}

#[derive(Deserialize)]
struct InputDetails {
    cached_tokens: Option<Count>,
    cache_write_tokens: Option<Count>,
}

#[derive(Deserialize)]
struct OutputDetails {
    reasoning_tokens: Option<Count>,
}

/// A leniently parsed token count. Servers also write `60.0`, `"60"` and `-1`, which must not fail a good answer.
#[derive(Clone, Copy)]
struct Count(Option<u64>);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(from)?;
        let number = written.as_f64().or_else(|| written.as_str()?.parse().ok());
        Ok(Self(number.filter(|number| (0.0..=f64::from(u32::MAX)).contains(number)).map(|number| number as u64)))
    }
}

fn tokens(count: Option<Count>) -> Option<u64> {
    count?.0
}

impl Usage {
    /// Counts that are missing or all zero leave the call to be estimated.
    pub fn charge(&self, reply: &mut Reply<'_>) {
        let completion = tokens(self.completion_tokens);
        let total = tokens(self.total_tokens);
        let Some(prompt) = tokens(self.prompt_tokens).or_else(|| total?.checked_sub(completion?)) else { return };
        let details = self.prompt_tokens_details.as_ref();
        let read = details.and_then(|parts| tokens(parts.cached_tokens)).unwrap_or(0);
        let written = details.and_then(|parts| parts.cache_write_tokens).or(self.cache_creation_input_tokens);
        let written = tokens(written).unwrap_or(0);
        // If the cache counts exceed the prompt's count, the server did not include them in it.
        let input = if read + written > prompt { prompt + read + written } else { prompt };

        let reasoning =
            self.completion_tokens_details.as_ref().and_then(|parts| tokens(parts.reasoning_tokens)).unwrap_or(0);
        let by_parts =
            completion.map(|completion| if reasoning > completion { completion + reasoning } else { completion });
        // Gemini and xAI bill reasoning on top of the completion, and it may show only in the total.
        let by_total = total.map(|total| total.saturating_sub(input));

        if let Some(output) = by_parts.max(by_total).filter(|output| input + output > 0) {
            reply.set_usage(input, output);
            reply.cache_read_tokens = read;
            reply.cache_write_tokens = written;
        }
    }
}
