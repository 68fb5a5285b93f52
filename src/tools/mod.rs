//! What the tools do. Checking whether a call may run, and logging it, are left to `tool_loop` and `context`.

pub mod editing;
pub mod files;
mod line_ends;
mod line_pattern;
mod mcp;
pub mod search;
pub mod skill_files;

pub use self::mcp::{McpOutcome, McpServers, McpTool};
