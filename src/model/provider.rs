//! What answers a model call.

use async_trait::async_trait;

use super::error::ModelError;
use super::reply::Reply;
use super::request::ModelRequest;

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
}

/// The provider that is used when no endpoint is set. Every call fails, saying how to set one.
pub struct NoModel;

#[async_trait]
impl ModelProvider for NoModel {
    async fn answer(&self, _: &ModelRequest, _: &mut Reply<'_>) -> Result<(), ModelError> {
        let message = "no model endpoint is set: pass --llm-url, set llm.base_url in fabric.md, \
                       or export OPENAI_BASE_URL or LITELLM_BASE_URL (with llm.api: anthropic, ANTHROPIC_BASE_URL)";
        Err(ModelError::permanent("no_llm_backend", message))
    }

    fn name(&self) -> &str {
        "none"
    }
}
