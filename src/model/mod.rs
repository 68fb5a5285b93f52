//! Model providers: one request in, one streamed reply out. Charging, logging, timeouts and retries are done in
//! `context`, so they hold for every provider alike.

mod anthropic;
mod error;
mod http;
mod openai;
mod provider;
mod reply;
mod request;
mod routes;
mod script;
#[cfg(test)]
mod tests;

pub use self::error::{CONTEXT_OVERFLOW, ModelError, Retry};
pub use self::openai::{Wire as ChatShape, response_format};
pub use self::provider::ModelProvider;
pub use self::reply::{Reply, ReplyLimits};
pub use self::request::{Format, Message, ModelRequest, Role, ToolRequest, ToolSpec};
pub use self::routes::{Endpoint, Models, Overrides, Route};
