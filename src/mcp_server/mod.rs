//! Tenter as an MCP server: each profile is a tool, and a call of it is a run. For MCP servers that agents use, see
//! [`crate::tools`].

mod call;
mod call_context;
mod handler;
mod questions;
mod streamable_http;
mod tools;

pub use self::call_context::Defaults;
pub use self::handler::Handler;
pub use self::streamable_http::McpOverHttp;
