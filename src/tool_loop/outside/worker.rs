//! A tool that a pool of workers offers.

use async_trait::async_trait;
use serde_json::Value as Json;

use super::permission::OutsideTool;
use crate::context::{Context, DispatchedCall, ToolOutcome};
use crate::fabric::{ModelRole, OutputSchema};
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::model::ToolSpec;
use crate::prompting::ModelChoice;
use crate::proto::call::Work;
use crate::proto::{Call, ToolWork};
use crate::run::{INTERRUPTED, WITHDRAWN, keys};
use crate::tool_loop::tool::{Effect, Tool, ToolUse, cut_off};

pub struct WorkerTool {
    pub tool: OutsideTool,
    pub pool: String,
}

#[async_trait]
impl Tool for WorkerTool {
    fn spec(&self) -> &ToolSpec {
        &self.tool.spec
    }

    fn schema(&self) -> &Json {
        &self.tool.own_schema
    }

    fn effect(&self, cx: &Context) -> Effect {
        self.tool.effect(&cx.host().workers.trust_in(&self.pool))
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let given = match self.tool.arguments_of(&call) {
            Ok(given) => Json::Object(given),
            Err(wrong) => return Ok(ToolOutcome::error(wrong)),
        };
        // Check the arguments first, so that nobody is asked to approve a call that cannot be made.
        let wrong = OutputSchema::new(self.tool.own_schema.clone()).map(|schema| schema.mismatches(&given));
        Failure::check(Category::LlmOutput, "the arguments are not valid", wrong.unwrap_or_default())?;

        let need = self.tool.need(cx, &call, &given, &cx.host().workers.trust_in(&self.pool));
        let within = &cx.within(call.key, call.seq);
        let dispatched = match self.tool.dispatch(cx, &call, need).await? {
            Ok(dispatched) => dispatched,
            Err(recorded) if recorded.reused => return Ok(recorded),
            // Denied now, but the log shows a send before the restart. That, not the dispatch, tells whether a worker
            // may have run the call.
            Err(_) if within.has_logged(&keys::send(1)) => return Ok(cut_off()),
            Err(denial) => return Ok(denial),
        };
        Ok(dispatched.with_reason(ToolOutcome::unless_stopped(self.send(within, &dispatched, given).await)?))
    }
}

impl WorkerTool {
    async fn send(&self, cx: &Context, dispatched: &DispatchedCall, given: Json) -> Result<ToolOutcome, Failure> {
        let work = Some(Work::Tool(ToolWork { arguments: given.to_string(), approver: dispatched.approver.clone() }));
        let call = Call { name: self.tool.own_name.clone(), goal: cx.goal().to_owned(), work, ..Call::default() };
        let returned = tokio::select! {
            biased;
            returned = cx.workers().call(&self.pool, call, ModelChoice::of(cx, ModelRole::Interpreter).request()) => returned,
            why = cx.tools().until_forbidden(dispatched) => {
                return Ok(ToolOutcome::unanswered(&format!("it was stopped, since {}", why?)));
            }
        };
        match returned {
            Ok(returned) => Ok(match returned.output.as_media() {
                Some(media) => cx.tools().with_media(ToolOutcome::ok(""), vec![media.clone()]).await,
                None => ToolOutcome::ok(returned.output.render()),
            }),
            Err(failure) if failure.code() == OUTCOME_UNKNOWN => Ok(ToolOutcome::unknown(failure.message())),
            // A worker's own failure never has this category.
            Err(failure) if failure.is(Category::Cancelled) && failure.code() == INTERRUPTED => {
                Ok(ToolOutcome::denied(WITHDRAWN))
            }
            // As a plain error it would invite the model to make the call again.
            Err(failure) if failure.code() == "result_too_large" && self.effect(cx) == Effect::ChangesOutside => {
                Ok(ToolOutcome::unanswered(failure.message()))
            }
            Err(failure) => Err(failure),
        }
    }
}
