//! The kind `llm`: one answer, or a tool loop if it has tools, and another turn for each steer that comes in time.

use async_trait::async_trait;

use super::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context};
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::prompting::AnswerRules;
use crate::tool_loop::ToolLoop;

pub struct Llm {
    system: String,
    rules: AnswerRules,
}

impl Llm {
    pub fn new(setup: &Setup) -> Self {
        let rules = setup.answer_rules(false);
        Self { system: rules.instruct(setup.profile.system_prompt()), rules }
    }
}

#[async_trait]
impl Behaviour for Llm {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        ToolLoop { system: &self.system, role: ModelRole::Interpreter, rules: &self.rules, delegation: None }
            .run(cx)
            .await
    }

    fn may_start_early(&self) -> bool {
        true
    }
}
