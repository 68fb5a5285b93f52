//! What a request has besides its model and its messages, in the form in which it is hashed, stored and shown.

use crate::model::{ChatTools, ModelRequest, response_format};
use crate::proto::stored_text::Kind;
use crate::proto::{PromptSettings, StoredText};
use crate::run::HashChain;
use crate::runtime::ValueBatch;

/// A longer text is stored as a value, so that the threads of a run which have the same one share it.
const INLINE_BYTES: usize = 400;

pub struct Settings {
    pub temperature: Option<f64>,
    pub reasoning: Option<String>,
    pub max_output_tokens: Option<u64>,
    /// `tools` and `response_format` are JSON.
    pub tools: Option<String>,
    pub response_format: Option<String>,
}

impl Settings {
    pub fn of(request: &ModelRequest) -> Self {
        let tools = Some(&request.tools[..]).filter(|tools| !tools.is_empty());
        Self {
            // Whether the default is sent depends on the model that answers.
            temperature: request.temperature.filter(|_| !request.temperature_is_default),
            reasoning: request.reasoning.clone(),
            max_output_tokens: request.max_output_tokens,
            tools: tools.and_then(|tools| serde_json::to_string(&ChatTools(tools)).ok()),
            response_format: response_format(&request.format).map(|format| format.to_string()),
        }
    }

    pub fn hash(&self) -> HashChain {
        let temperature = self.temperature.map(|temperature| temperature.to_string());
        let max_output_tokens = self.max_output_tokens.map(|tokens| tokens.to_string());
        let fields = [
            ("temperature", &temperature),
            ("reasoning", &self.reasoning),
            ("max_output_tokens", &max_output_tokens),
            ("tools", &self.tools),
            ("response_format", &self.response_format),
        ];
        // An unset field is left out, so adding a setting will not change the hash of a request that lacks it.
        let set = fields.into_iter().filter_map(|(name, value)| Some([name, value.as_deref()?]));
        HashChain::default().then(set.flatten())
    }

    pub fn store(self, values: &mut ValueBatch) -> PromptSettings {
        PromptSettings {
            temperature: self.temperature,
            reasoning: self.reasoning,
            max_output_tokens: self.max_output_tokens,
            tools: self.tools.map(|json| store_text(json, values)),
            response_format: self.response_format.map(|json| store_text(json, values)),
        }
    }
}

pub fn store_text(text: String, values: &mut ValueBatch) -> StoredText {
    let kind = if text.len() <= INLINE_BYTES { Kind::Text(text) } else { Kind::Key(values.keep(text)) };
    StoredText { kind: Some(kind) }
}
