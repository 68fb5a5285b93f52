//! What answers a model call.

use async_trait::async_trait;

use super::error::{ModelError, NO_MODEL};
use super::reply::Reply;
use super::request::ModelRequest;

pub const NO_MODEL_MESSAGE: &str = "no model endpoint is set";

/// A source of model answers.
#[async_trait]
pub trait ModelProvider: Send + Sync + 'static {
    /// Makes one attempt, writing the answer to `reply` as it arrives, or all at once. A cancel drops the future.
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError>;

    /// The `gen_ai.provider.name` of its spans.
    fn name(&self) -> &str {
        "custom"
    }

    /// The host and port that it calls, for its spans.
    fn address(&self) -> Option<(&str, u16)> {
        None
    }

    /// Whether it shows the model each [`Message::media`](super::Message::media). If not, it gets no request with any.
    fn takes_media(&self) -> bool {
        false
    }
}

/// Stands in for an endpoint that is not set up. Every call fails with this message, which says what to set.
pub struct Unavailable {
    pub code: &'static str,
    pub message: String,
}

impl Unavailable {
    pub fn no_model() -> Self {
        let message = format!(
            "{NO_MODEL_MESSAGE}: pass --model with openai/NAME, anthropic/NAME or gemini/NAME, or pass --llm-url, \
             set llm.base_url in fabric.md, or export OPENAI_BASE_URL"
        );
        Self { code: NO_MODEL, message }
    }
}

#[async_trait]
impl ModelProvider for Unavailable {
    async fn answer(&self, _: &ModelRequest, _: &mut Reply<'_>) -> Result<(), ModelError> {
        Err(ModelError::permanent(self.code, &self.message))
    }

    fn name(&self) -> &str {
        "none"
    }

    fn takes_media(&self) -> bool {
        true
    }
}
