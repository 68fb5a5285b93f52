//! `handoff` and `hand_back`. A call of either only says what is to happen. The loop acts on it once the turn's other
//! calls are over, so that the transcript which is passed on has all their results.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::arguments::{arguments, spec_of, text};
use super::tool::{Effect, Tool, ToolUse, Transfer};
use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::{ToolRequest, ToolSpec};

pub struct Handoff(ToolSpec);
pub struct HandBack(ToolSpec);

#[derive(Deserialize)]
struct HandoffArguments {
    agent: String,
}

impl Handoff {
    pub fn to_one_of(agents: &[String]) -> Self {
        let about = "Hand the conversation to one of your agents. It sees all that was said, and answers this message and \
            later ones in your place, until it hands back.";
        Self(spec_of("handoff", about, &["agent"], json!({"agent": {"type": "string", "enum": agents}})))
    }
}

#[async_trait]
impl Tool for Handoff {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Transfers
    }

    fn transfer(&self, request: &ToolRequest) -> Option<Transfer> {
        let HandoffArguments { agent } = arguments(&self.0, request).ok()?;
        Some(Transfer::To { agent, with_last_message: false })
    }

    async fn run(&self, _: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let HandoffArguments { agent } = arguments(&self.0, call.request)?;
        Ok(ToolOutcome::ok(format!("The conversation is now with the agent `{agent}`. If that is you, help the user.")))
    }
}

impl Default for HandBack {
    fn default() -> Self {
        let about = "Give the conversation back to the agent that handed it to you. Use it when the user wants something \
            that is not your job.";
        Self(spec_of("hand_back", about, &[], json!({"reason": text("For that agent to read.")})))
    }
}

#[async_trait]
impl Tool for HandBack {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Transfers
    }

    fn transfer(&self, _: &ToolRequest) -> Option<Transfer> {
        Some(Transfer::Back)
    }

    async fn run(&self, _: &Context, _: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        Ok(ToolOutcome::ok("The conversation is back with the agent that had handed it over. If that is you, go on."))
    }
}
