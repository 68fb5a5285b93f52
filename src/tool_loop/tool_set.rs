//! The tools that one thread is offered.

use std::sync::Arc;

use super::tool::Tool;
use super::{built_in, outside};
use crate::context::Context;
use crate::failure::Failure;
use crate::model::ToolSpec;

#[derive(Clone, Default)]
pub struct ToolSet {
    tools: Arc<[Arc<dyn Tool>]>,
    /// In the order that the model is shown them.
    pub specs: Arc<[ToolSpec]>,
}

impl ToolSet {
    pub fn new(tools: Vec<Arc<dyn Tool>>) -> Self {
        Self { specs: tools.iter().map(|tool| tool.spec().clone()).collect(), tools: tools.into() }
    }

    /// This set, plus the built-in, MCP and worker tools that the profile's `use` (or else `tools`) selects. The policy
    /// for each tool is not checked until it is called.
    pub async fn for_thread(&self, cx: &Context) -> Result<Self, Failure> {
        let Some(wanted) = cx.profile().offered_tools() else { return Ok(self.clone()) };
        let mut tools = self.tools.to_vec();
        tools.extend(built_in::offered(cx, wanted));
        tools.extend(Box::pin(outside::offered(cx, wanted)).await?);
        Ok(if tools.len() == self.tools.len() { self.clone() } else { Self::new(tools) })
    }

    pub fn named(&self, name: &str) -> Option<&dyn Tool> {
        self.tools.iter().find(|tool| tool.spec().name == name).map(|tool| &**tool)
    }
}
