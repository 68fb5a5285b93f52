//! The tools that one thread is offered.

use std::sync::Arc;

use futures::FutureExt;

use super::built_in::AskUser;
use super::handoff_tools::HandBack;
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

    /// The same tools, shown to the model as `shown` says. One for which that is `None` can still be called.
    pub fn offering(&self, shown: impl Fn(&ToolSpec) -> Option<ToolSpec>) -> Self {
        Self { tools: self.tools.clone(), specs: self.specs.iter().filter_map(shown).collect() }
    }

    /// This set, plus the built-in, MCP and worker tools that the profile's `use` (or else `tools`) selects, and those
    /// that the thread's conversation brings. The policy for each tool is checked when it is called.
    pub async fn for_thread(&self, cx: &Context) -> Result<Self, Failure> {
        let mut selected = Vec::new();
        if let Some(wanted) = cx.profile().offered_tools() {
            selected.extend(built_in::offered(cx, wanted).boxed().await?);
            selected.extend(outside::offered(cx, wanted).boxed().await?);
        }
        let ask_user = cx.shown_limits().may_ask_user.then(|| Arc::new(AskUser) as Arc<dyn Tool>);
        let hand_back = cx.conversation().handed().map(|_| Arc::new(HandBack::default()) as Arc<dyn Tool>);
        let set = self.clone().with(selected);
        let brought = [ask_user, hand_back].into_iter().filter_map(|tool| set.unless_taken(cx, tool)).collect();
        Ok(set.with(brought))
    }

    /// Puts `tool` before the others, unless a worker's tool has its name.
    pub fn led_by(self, cx: &Context, tool: Option<Arc<dyn Tool>>) -> Self {
        let Some(tool) = self.unless_taken(cx, tool) else { return self };
        let specs = [tool.spec()].into_iter().chain(self.specs.iter()).cloned().collect();
        Self { specs, tools: self.tools.iter().cloned().chain([tool]).collect() }
    }

    fn unless_taken(&self, cx: &Context, tool: Option<Arc<dyn Tool>>) -> Option<Arc<dyn Tool>> {
        let name = &tool.as_ref()?.spec().name;
        if self.named(name).is_some() {
            cx.note(format!("the built-in tool `{name}` was not offered, since a worker's tool has its name"));
            return None;
        }
        tool
    }

    fn with(self, more: Vec<Arc<dyn Tool>>) -> Self {
        if more.is_empty() {
            return self;
        }
        let specs = self.specs.iter().chain(more.iter().map(|tool| tool.spec())).cloned().collect();
        Self { specs, tools: self.tools.iter().cloned().chain(more).collect() }
    }

    pub fn has_background_work(&self) -> bool {
        self.tools.iter().any(|tool| tool.works_in_background())
    }

    pub async fn stop_background(&self) {
        for tool in self.tools.iter().filter(|tool| tool.works_in_background()) {
            tool.stop_background().await;
        }
    }

    pub fn named(&self, name: &str) -> Option<&dyn Tool> {
        self.tools.iter().find(|tool| tool.spec().name == name).map(|tool| &**tool)
    }
}
