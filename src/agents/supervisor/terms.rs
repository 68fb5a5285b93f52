//! What a supervisor's model may ask of a child besides its goal, and bringing in what the child changed.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Report;
use crate::fabric::CheckSettings;
use crate::failure::{Category, Failure};
use crate::keys;
use crate::proto::{Assignment, ChangeSettled, ChangeState, Outcome, Risk, ThreadResult};
use crate::scheduler::{Child, Context};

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
        for check in delegation
            .get_mut("checks")
            .and_then(|checks| checks.as_array_mut())
            .into_iter()
            .flatten()
            .filter(|check| check.is_string())
        {
            *check = serde_json::json!({"command": check});
        }
    }

    pub fn for_goal(self, goal: String) -> Assignment {
        let risk = self.risk.map_or(Risk::Unspecified, |declared| match declared {
            Declared::Low => Risk::Low,
            Declared::Medium => Risk::Medium,
            Declared::High => Risk::High,
        });
        let (checks, workspace_roots) =
            (self.checks.into_iter().map(Into::into).collect(), self.workspace_roots.map(FromIterator::from_iter));
        Assignment { goal, criteria: self.criteria, checks, workspace_roots, risk: risk.into(), review: false }
    }
}

pub fn conflict(settled: &ChangeSettled) -> Failure {
    Failure::new(
        Category::Acceptance,
        "conflict",
        format!("its change conflicts in {}, and nothing was merged", settled.conflicts.join(", ")),
    )
}

/// As [`result_merged`], for a supervisor that takes one step at a time. Its log shows a merge that was passed over.
pub async fn next_result_merged(cx: &Context, child: Child) -> Result<Report, Failure> {
    // Release 0.1.0 logged nothing for a merge that policy refused.
    let key = keys::accept(&child.path);
    let was_refused = !cx.has_logged(&keys::failed(&key)) && !cx.takes_step(&key, true);
    merge_unless(cx, child, was_refused).await
}

/// Waits for a child, and merges its change if it ended OK. A change that cannot be merged leaves that delegation
/// failed, so that nothing builds on it.
pub async fn result_merged(cx: &Context, child: Child) -> Result<Report, Failure> {
    merge_unless(cx, child, false).await
}

async fn merge_unless(cx: &Context, child: Child, was_refused: bool) -> Result<Report, Failure> {
    let result = cx.result_of(&child).await?;
    if result.outcome() != Outcome::Ok || result.change.is_none() {
        return Ok((child.path, result));
    }
    let failure = match was_refused {
        true => Some(not_acceptable("the change cannot be accepted: a policy did not allow writing".to_owned())),
        false => merge(cx, &child).await?,
    };
    let Some(failure) = failure else { return Ok((child.path, result)) };
    let error = Some(failure.into_proto());
    Ok((child.path, Arc::new(ThreadResult { outcome: Outcome::Failed.into(), error, ..ThreadResult::clone(&result) })))
}

fn not_acceptable(why: String) -> Failure {
    Failure::new(Category::Acceptance, "not_acceptable", why)
}

/// Why the change was not merged, if it was not. A refusal is logged, since the policy may be lifted before a restart.
async fn merge(cx: &Context, child: &Child) -> Result<Option<Failure>, Failure> {
    let key = keys::accept(&child.path);
    let mut refusal = String::new();
    if !cx.has_logged(&keys::failed(&key)) {
        match cx.accept(&key, child).await {
            Ok(settled) => return Ok((settled.state() != ChangeState::Merged).then(|| conflict(&settled))),
            Err(failure) if failure.is(Category::Acceptance) => failure.message().clone_into(&mut refusal),
            Err(other) => return Err(other),
        }
    }
    let logged = cx.checkpoint(&keys::failed(&key), "merge_refused", async { Ok((refusal, Vec::new())) }).await?;
    Ok(Some(not_acceptable(logged)))
}
