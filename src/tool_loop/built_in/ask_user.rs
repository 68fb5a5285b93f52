//! `ask_user`: a question for the person whom the run works for.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::context::{Context, ToolOutcome};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::QuestionAsked;
use crate::run::ASK_USER;
use crate::tool_loop::arguments::{arguments, spec_of};
use crate::tool_loop::tool::{Effect, Tool, ToolUse};

pub struct AskUser;

#[derive(Deserialize)]
struct Arguments {
    question: String,
    #[serde(default)]
    options: Vec<String>,
}

#[async_trait]
impl Tool for AskUser {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
            let text = |max: usize| json!({"type": "string", "minLength": 1, "maxLength": max});
            let options =
                json!({"type": "array", "items": text(200), "maxItems": 20, "description": "Answers to choose from."});
            let about = "Ask the user a question that you need answered to go on, and wait for the answer.";
            spec_of(ASK_USER, about, &["question"], json!({"question": text(4000), "options": options}))
        });
        &SPEC
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Reads
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { question, options } = arguments(self.spec(), call.request)?;
        let dispatched = match cx.tools().dispatch(call.seq, cx.tools().need(ASK_USER)).await? {
            Ok(dispatched) => dispatched,
            Err(denial) => return Ok(denial),
        };
        let question = QuestionAsked { call: call.seq, question, options, ..QuestionAsked::default() };
        Ok(dispatched.with_reason(match cx.tools().ask_user(&dispatched, question).await? {
            Ok(answer) => ToolOutcome::ok(answer),
            Err(why) => ToolOutcome::error(format!("Nobody answered: {why}.")),
        }))
    }
}
