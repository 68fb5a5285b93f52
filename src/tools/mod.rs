//! What the tools do. Checking whether a call may run, and logging it, are left to `tool_loop` and `context`.

pub mod files;
mod line_pattern;
mod mcp;
pub mod search;

pub use self::mcp::{McpOutcome, McpServers, McpTool};
