//! `load_skill`: the body of a skill that is only instructions.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::Need;
use crate::run::lets_in;
use crate::tool_loop::arguments::{arguments_in_range, spec_of};
use crate::tool_loop::tool::{Effect, Tool, ToolUse};
use crate::util::text::{clip, suggest};

pub const LOAD_SKILL: &str = "load_skill";

pub struct LoadSkill(ToolSpec);

#[derive(Deserialize)]
struct Arguments {
    name: String,
}

impl LoadSkill {
    /// The tool's description lists the skills that the thread's profile may load.
    pub fn new(cx: &Context) -> Self {
        let may_load = |name: &str| cx.profile().skills.as_ref().is_none_or(|own| lets_in(own, name));
        let mut about = "Read the instructions of a skill. Load one before a task that it covers:".to_owned();
        for (name, guide) in cx.definition().guides.iter().filter(|(name, _)| may_load(name)) {
            about += &format!("\n- {name}: {}", clip(&guide.description, 1024));
        }
        Self(spec_of(LOAD_SKILL, about, &["name"], json!({"name": {"type": "string"}})))
    }
}

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Reads
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { name } = arguments_in_range(&self.0, call.request)?;
        let guides = &cx.definition().guides;
        let outcome = match guides.get(&name) {
            Some(guide) => ToolOutcome::ok(&guide.body),
            None => ToolOutcome::error(format!("There is no skill `{name}`; {}", suggest(&name, guides.keys()))),
        };
        let need = Need { skill: name, ..cx.tools().need(&self.0.name) };
        Ok(cx
            .tools()
            .dispatch(call.seq, need)
            .await?
            .map_or_else(|denial| denial, |allowed| allowed.with_reason(outcome)))
    }
}
