//! The tools of one thread: which it is offered, and the way from a model's call to a logged result.

use super::arguments::arguments;
use super::outside::OutsideTool;
use super::{built_in, outside};
use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::{ToolRequest, ToolSpec};
use crate::run::lets_in;
use crate::tools::built_in_specs;
use crate::util::text::clip;

#[derive(Default)]
pub struct ToolSet {
    pub specs: Vec<ToolSpec>,
    outside: Vec<OutsideTool>,
}

impl ToolSet {
    /// What the profile's `use` picks, of what there is. Policy is not asked until a call is made.
    pub async fn new(cx: &Context) -> Result<Self, Failure> {
        let Some(wanted) = cx.profile().offered_tools() else { return Ok(Self::default()) };
        let has_what_it_needs = |name: &str| match name {
            "read_value" => true,
            "load_skill" => !cx.definition().guides.is_empty(),
            _ => !cx.assignment().roots().is_empty(),
        };
        let mut specs: Vec<ToolSpec> = built_in_specs()
            .iter()
            .filter(|spec| lets_in(wanted, &spec.name) && has_what_it_needs(&spec.name))
            .cloned()
            .collect();
        if let Some(spec) = specs.iter_mut().find(|spec| spec.name == "load_skill") {
            let listed = cx
                .definition()
                .guides
                .iter()
                .filter(|(name, _)| cx.profile().skills.as_ref().is_none_or(|own| lets_in(own, name)));
            let mut about = format!("{} Load one before a task that it covers:", spec.description);
            about.extend(listed.map(|(name, guide)| format!("\n- {name}: {}", clip(&guide.description, 1024))));
            *spec = ToolSpec::new(&spec.name, about, spec.parameters.clone());
        }
        let outside = Box::pin(outside::offered(cx, wanted)).await?;
        specs.extend(
            outside.iter().map(|tool| ToolSpec::new(&tool.full_name(), &tool.description, tool.parameters.clone())),
        );
        Ok(Self { specs, outside })
    }

    /// `call` is the number of its `tool_call`. Whatever goes wrong is a result that the model can act on.
    pub async fn run(
        &self,
        cx: &Context,
        key: &str,
        call: u64,
        spec: &ToolSpec,
        request: &ToolRequest,
    ) -> Result<ToolOutcome, Failure> {
        let outcome = match self.outside_tool(&spec.name) {
            Some(tool) => Box::pin(tool.run(cx, key, call, request)).await,
            None => async { built_in::run(cx, call, &spec.name, arguments(spec, request)?).await }.await,
        };
        Ok(cx.shortened(ToolOutcome::unless_stopped(outcome)?).await)
    }

    fn outside_tool(&self, name: &str) -> Option<&OutsideTool> {
        self.outside.iter().find(|tool| tool.full_name() == name)
    }

    /// Whether a call of the tool could change what a later call finds.
    pub fn has_effect(&self, cx: &Context, name: &str) -> bool {
        self.outside_tool(name).map_or_else(|| built_in::WRITING.contains(&name), |tool| tool.writes(cx))
    }
}
