//! What the tools do. Whether a call may run, and logging it, are the scheduler's business.

pub mod files;
mod line_pattern;
mod mcp;
pub mod search;

pub use self::mcp::{McpOutcome, McpServers};
