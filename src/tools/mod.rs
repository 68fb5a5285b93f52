//! What the tools do. Whether a call may run, and logging it, are the scheduler's business.

mod built_in;
pub mod files;
mod line_pattern;
mod mcp;
pub mod search;

pub use self::built_in::{BuiltIn, built_in_specs};
pub use self::mcp::{McpOutcome, McpServers};
