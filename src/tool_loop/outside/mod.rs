//! The tools of MCP servers and workers. They run outside the sandbox, so each counts as destructive unless the
//! operator says otherwise.

mod listing;
mod mcp;
mod permission;
mod worker;

use std::sync::Arc;

use self::listing::{Home, listed};
pub use self::listing::{absences, may_be_of};
use self::mcp::McpTool;
use self::permission::OutsideTool;
use self::worker::WorkerTool;
use super::tool::Tool;
use crate::context::Context;
use crate::failure::Failure;

pub async fn offered(cx: &Context, wanted: &[String]) -> Result<Vec<Arc<dyn Tool>>, Failure> {
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for listed in listed(cx, wanted).await? {
        let Some(tool) = OutsideTool::new(&listed) else {
            cx.note(format!("the tool `{}` was left out, since its arguments are not an object", listed.full_name()));
            continue;
        };
        tools.push(match listed.home {
            Home::Mcp(server) => Arc::new(McpTool { tool, server }),
            Home::Pool(pool) => Arc::new(WorkerTool { tool, pool }),
        });
    }
    Ok(tools)
}
