//! Model providers: one request in, one streamed reply out. Charging, logging, timeouts, retries and fallback are done
//! in `context`, so they hold for every provider alike.
//!
//! Three things vary apart, and are kept apart: the wire format (`openai`, `responses`, `anthropic`, `gemini`), the
//! address with its credentials (`address`, `credentials`), and what one model refuses (`quirks`).

mod address;
mod anthropic;
mod breaker;
mod credentials;
mod endpoint;
mod error;
mod gemini;
mod http;
mod long_texts;
mod openai;
mod provider;
mod quirks;
mod refusals;
mod remote;
mod reply;
mod request;
mod responses;
mod routes;
mod script;
mod sources;
mod stream;
#[cfg(test)]
mod tests;
mod tool_rules;
mod wire_request;

pub use self::anthropic::is_signed_over_history;
pub use self::breaker::Admission;
pub use self::endpoint::Endpoint;
pub use self::error::{
    BAD_TOOL_CALL, CONTEXT_OVERFLOW, KEY_COMMAND_FAILED, MEDIA_REFUSED, ModelError, NO_KEY, NO_MODEL, Retry, TRUNCATED,
    asks_for_less,
};
pub use self::openai::{ChatMessages, ChatTools, response_format};
pub use self::provider::{ModelProvider, NO_MODEL_MESSAGE};
pub use self::reply::{Heard, Reply, ReplyLimits};
pub use self::request::{Format, Message, ModelRequest, Role, ToolRequest, ToolSpec};
pub use self::routes::{Models, Overrides, Route};
pub use self::tool_rules::{MAX_TOOL_NAME, portable_name, portable_schema};
