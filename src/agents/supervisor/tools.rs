//! The backend `tools`: a conversation in which the model delegates by calling tools.

use async_trait::async_trait;

use super::cards::cards;
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context};
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::prompting::AnswerRules;
use crate::tool_loop::{DelegationTools, ToolLoop};

pub struct ToolsSupervisor {
    system: String,
    rules: AnswerRules,
    tools: DelegationTools,
}

impl ToolsSupervisor {
    pub fn new(setup: &Setup) -> Self {
        let rules = setup.answer_rules(false);
        let handoffs = if setup.profile.handoffs.is_empty() {
            String::new()
        } else {
            let agents = setup.profile.handoffs.join(", ");
            format!("\nWhen the user's matter is one for {agents}, call `handoff` and do not delegate.")
        };
        let system = rules.instruct(format!(
            "{}\n\nYou can delegate to these agents:\n{}\n\
             An agent sees only the goal and the inputs that you give it. Calls made in one turn run together. Trust a \
             result's `outcome`, which is the host's, over the agent's own words. Answer when the work is done.{handoffs}",
            setup.profile.system_prompt(),
            cards(setup),
        ));
        Self { system, rules, tools: DelegationTools::of(setup.profile) }
    }
}

#[async_trait]
impl Behaviour for ToolsSupervisor {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        ToolLoop { system: &self.system, role: ModelRole::Planner, rules: &self.rules, delegation: Some(&self.tools) }
            .run(cx)
            .await
    }

    fn adopts_children(&self) -> bool {
        true
    }

    fn may_start_early(&self) -> bool {
        true
    }
}
