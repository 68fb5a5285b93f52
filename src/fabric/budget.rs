//! A budget as a config writes it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::proto::Budget;

/// Limits on a thread and everything below it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSettings {
    /// Levels below the thread. In fabric.md, default 5.
    #[schemars(range(min = 1, max = 20))]
    pub max_depth: Option<u32>,
    /// Threads, this one included. In fabric.md, default 60.
    #[schemars(range(min = 1))]
    pub max_agent_runs: Option<u32>,
    /// Children spawned. In fabric.md, default 25.
    pub max_delegations: Option<u32>,
    /// Model calls. In fabric.md, default 60.
    pub max_llm_calls: Option<u32>,
    /// Children of one supervisor, or steps of one pipeline, that work at once. In fabric.md, default 1.
    #[schemars(range(min = 1))]
    pub max_parallel: Option<u32>,
    /// Input plus output tokens.
    pub max_tokens: Option<u64>,
    /// In dollars, by the prices under llm.models.
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
    /// Wall-clock seconds.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub timeout_s: Option<f64>,
}

impl BudgetSettings {
    /// Real work on a repository takes far more calls than a tree of prompts.
    pub(super) fn for_built_in_profiles() -> Self {
        Self {
            max_agent_runs: Some(200),
            max_delegations: Some(199),
            max_llm_calls: Some(2000),
            max_parallel: Some(8),
            ..Self::default()
        }
        .or_run_defaults()
    }

    pub(super) fn or_run_defaults(self) -> Self {
        Self {
            max_depth: self.max_depth.or(Some(5)),
            max_agent_runs: self.max_agent_runs.or(Some(60)),
            max_delegations: self.max_delegations.or(Some(25)),
            max_llm_calls: self.max_llm_calls.or(Some(60)),
            max_parallel: self.max_parallel.or(Some(1)),
            ..self
        }
    }
}

impl From<BudgetSettings> for Budget {
    fn from(settings: BudgetSettings) -> Self {
        Self {
            max_depth: settings.max_depth,
            max_agent_runs: settings.max_agent_runs,
            max_delegations: settings.max_delegations,
            max_llm_calls: settings.max_llm_calls,
            max_parallel: settings.max_parallel,
            max_tokens: settings.max_tokens,
            max_cost_micro_usd: settings.max_cost_usd.map(micro_usd),
            timeout_s: settings.timeout_s,
        }
    }
}

pub(super) fn micro_usd(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}
