//! Tenter as an MCP server: each profile is a tool, and a call of it is a run. For MCP servers that agents use, see
//! [`crate::tools`].

mod call;
mod handler;
mod questions;
mod streamable_http;
mod surroundings;
mod tools;

pub use self::handler::Handler;
pub use self::streamable_http::McpOverHttp;
pub use self::surroundings::Defaults;
