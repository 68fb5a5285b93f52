//! Bringing in what a child changed, where no model calls `accept`.

use std::sync::Arc;

use super::outcome::ChildReport;
use crate::context::{Child, Context};
use crate::failure::{Category, Failure};
use crate::proto::{ChangeSettled, ChangeState, Outcome, ThreadResult};
use crate::run::keys;

/// As [`result_merged`], for a supervisor that takes one step at a time. Replay can then tell from the log that a merge
/// was skipped.
pub async fn next_result_merged(cx: &Context, child: Child) -> Result<ChildReport, Failure> {
    // Logs from release 0.1.0 have no record of a merge that policy refused, so a skipped merge is read as refused.
    let key = keys::accept(&child.path);
    let was_refused = !cx.has_logged(&keys::failed(&key)) && !cx.takes_step(&key, true);
    merge_unless(cx, child, was_refused).await
}

/// Waits for a child, and merges its change if it ended OK. A change that cannot be merged leaves that delegation
/// failed, so that nothing builds on it.
pub async fn result_merged(cx: &Context, child: Child) -> Result<ChildReport, Failure> {
    merge_unless(cx, child, false).await
}

async fn merge_unless(cx: &Context, child: Child, was_refused: bool) -> Result<ChildReport, Failure> {
    let result = cx.children().result_of(&child).await?;
    if result.outcome() != Outcome::Ok || result.change.is_none() {
        return Ok((child.path, result));
    }
    let failure = if was_refused {
        Some(not_acceptable("the change cannot be accepted: a policy did not allow writing".to_owned()))
    } else {
        merge(cx, &child).await?
    };
    let Some(failure) = failure else { return Ok((child.path, result)) };
    let error = Some(failure.into_proto());
    Ok((child.path, Arc::new(ThreadResult { outcome: Outcome::Failed.into(), error, ..ThreadResult::clone(&result) })))
}

pub fn conflict(settled: &ChangeSettled) -> Failure {
    Failure::new(
        Category::Acceptance,
        "conflict",
        format!("its change conflicts in {}, and nothing was merged", settled.conflicts.join(", ")),
    )
}

fn not_acceptable(why: String) -> Failure {
    Failure::new(Category::Acceptance, "not_acceptable", why)
}

/// Why the change was not merged, if it was not. A refusal is logged, since the policy may be lifted before a restart.
async fn merge(cx: &Context, child: &Child) -> Result<Option<Failure>, Failure> {
    let key = keys::accept(&child.path);
    let mut refusal = String::new();
    if !cx.has_logged(&keys::failed(&key)) {
        match cx.files().accept(&key, child).await {
            Ok(settled) => return Ok((settled.state() != ChangeState::Merged).then(|| conflict(&settled))),
            Err(failure) if failure.is(Category::Acceptance) => failure.message().clone_into(&mut refusal),
            Err(other) => return Err(other),
        }
    }
    let logged = cx.checkpoint(&keys::failed(&key), "merge_refused", async { Ok((refusal, Vec::new())) }).await?;
    Ok(Some(not_acceptable(logged)))
}
