//! A tool of an MCP server.

use async_trait::async_trait;

use super::permission::OutsideTool;
use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::tool_loop::tool::{Effect, Tool, ToolUse, cut_off};
use crate::tools::McpOutcome;

pub struct McpTool {
    pub tool: OutsideTool,
    pub server: String,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    fn schema(&self) -> &serde_json::Value {
        &self.tool.own_schema
    }

    fn effect(&self, cx: &Context) -> Effect {
        self.tool.effect(&cx.host().settings().mcp.trust_in(&self.server))
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        // The server checks the arguments against its own schema.
        let given = match self.tool.arguments_of(&call) {
            Ok(given) => given,
            Err(wrong) => return Ok(ToolOutcome::error(wrong)),
        };
        // The log says whether the call could write when it was sent, even if the operator now lists it as read-only.
        if cx.tools().may_have_had_effect(call.seq).await? {
            return Ok(cut_off());
        }
        let trust = cx.host().settings().mcp.trust_in(&self.server);
        let need = Need { mcp_server: self.server.clone(), ..self.tool.need(cx, &call, &given.clone().into(), &trust) };
        let dispatched = match self.tool.dispatch(cx, &call, need).await? {
            Ok(dispatched) => dispatched,
            Err(denial) => return Ok(denial),
        };

        let server = self.server.clone();
        let name = self.tool.own_name.clone();
        let trace = dispatched.trace.clone();
        let sending = cx.tools().run_stoppable(&dispatched, |host, stop| async move {
            host.settings().mcp.call(&server, &name, given, trace, host.limits.outside_tool_s.duration(), stop).await
        });
        Ok(dispatched.with_reason(match sending.await?.0 {
            McpOutcome::Ok(text, media) => cx.tools().with_media(ToolOutcome::ok(text), media).await,
            McpOutcome::Error(text) => ToolOutcome::error(text),
            McpOutcome::Unknown(why) => ToolOutcome::unanswered(&why),
        }))
    }
}
