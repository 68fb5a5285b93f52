//! What a supervisor's model may ask of a child besides its goal.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::fabric::CheckSettings;
use crate::proto::{Assignment, Risk};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Terms {
    /// What the work must achieve. Only a review judges them.
    #[schemars(length(max = 32), inner(length(max = 1000)))]
    criteria: Vec<String>,
    /// Commands that must exit 0. The host runs them on the child's files.
    #[schemars(length(max = 16))]
    checks: Vec<CheckSettings>,
    /// `high` has the work reviewed.
    risk: Option<Declared>,
    /// Which of your workspace roots it gets. Default: all.
    #[schemars(length(max = 64))]
    workspace_roots: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Declared {
    Low,
    Medium,
    High,
}

impl Terms {
    pub const FIELDS: [&str; 4] = ["criteria", "checks", "risk", "workspace_roots"];

    /// Lets models write a check as just its command.
    pub fn spell_out_checks(delegation: &mut serde_json::Value) {
        let Some(checks) = delegation.get_mut("checks").and_then(|checks| checks.as_array_mut()) else { return };
        for check in checks.iter_mut().filter(|check| check.is_string()) {
            *check = serde_json::json!({"command": check});
        }
    }

    pub fn for_goal(self, goal: String) -> Assignment {
        let risk = self.risk.map_or(Risk::Unspecified, |declared| match declared {
            Declared::Low => Risk::Low,
            Declared::Medium => Risk::Medium,
            Declared::High => Risk::High,
        });
        let checks = self.checks.into_iter().map(Into::into).collect();
        let workspace_roots = self.workspace_roots.map(FromIterator::from_iter);
        Assignment { goal, criteria: self.criteria, checks, workspace_roots, risk: risk.into(), review: false }
    }
}
