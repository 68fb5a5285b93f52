//! What a supervisor's model is told of its children.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{FutureExt, TryFutureExt};
use serde_json::{Value as Json, json};

use crate::context::{Child, Context, ToolOutcome};
use crate::failure::Failure;
use crate::prompting::{bounded, share_of_results};
use crate::proto::{Outcome, ThreadResult, ToolStatus};

const MAX_LISTED: usize = 20;

/// Reports on the children whose results the model must still see before it may end. Empty if there are none.
pub async fn outstanding(cx: &Context, key: &str) -> Result<String, Failure> {
    let results = async {
        let children = cx.children().uncollected().await?;
        if children.is_empty() {
            return Ok((String::new(), children));
        }
        let ToolOutcome { text, collected, .. } = gather(cx, key, children, 1).await?;
        Ok((
            format!("Before you finish, here is what became of children that you had no result from:\n{text}"),
            collected,
        ))
    };
    cx.checkpoint(key, "results", results).await
}

/// The result of each of `children`, or `None` for one that was still running when a steer came.
async fn results_unless_steered(
    cx: &Context,
    key: &str,
    children: &[Child],
) -> Result<Vec<Option<Arc<ThreadResult>>>, Failure> {
    let result_of = |child| cx.children().result_of(child).map_ok(Some);
    // Children are faster in a rerun, so the same ones must be picked by name.
    if let Some(reported) = cx.children().reported_in_source(key).boxed().await? {
        let had_ended = |child: &Child| child.was_skipped() || reported.contains(&child.path);
        let mut results = Vec::new();
        for child in children {
            results.push(if had_ended(child) { result_of(child).await? } else { None });
        }
        return Ok(results);
    }
    tokio::select! {
        biased;
        all = try_join_all(children.iter().map(result_of)) => all,
        () = cx.steered() => try_join_all(children.iter().map(|child| cx.children().peek(child))).await,
    }
}

/// Waits for `children`, or until a steer comes, and reports on each in a line of JSON. `key` is that of the step that
/// waits. `together` is the number of calls in this batch that share the size limit on results.
pub async fn gather(cx: &Context, key: &str, children: Vec<Child>, together: usize) -> Result<ToolOutcome, Failure> {
    let results = results_unless_steered(cx, key, &children).await?;
    let all_failed = results.iter().all(|result| result.as_ref().is_some_and(|result| !result.outcome().has_work()));
    let mut lines = Vec::new();
    let mut collected = Vec::new();
    let share = share_of_results(cx, together * children.len());
    for (child, result) in children.into_iter().zip(results) {
        let Some(result) = result else {
            lines.push(json!({"path": child.path, "state": "still running"}).to_string());
            continue;
        };
        lines.push(show(cx, &child.path, &result, share).await?.to_string());
        collected.push(child);
    }
    Ok(ToolOutcome {
        status: if all_failed { ToolStatus::Error } else { ToolStatus::Ok },
        collected,
        ..ToolOutcome::ok(lines.join("\n"))
    })
}

/// One child's result as JSON. The child's output goes under `agent_says`, so it cannot pose as what the host observed.
async fn show(cx: &Context, path: &str, result: &ThreadResult, max_bytes: usize) -> Result<Json, Failure> {
    let mut shown = json!({"path": path, "outcome": result.outcome().word()});
    if let Some(error) = &result.error {
        shown["error"] = crate::util::text::clip(&error.message, 500).into();
    }
    if let Some(change) = &result.change {
        let files: Vec<&str> = change.files.iter().take(MAX_LISTED).map(|file| &*file.path).collect();
        shown["change"] = json!({"state": change.state().word(), "file_count": change.file_count, "files": files});
    }
    if let Some(verified) =
        result.verification.as_ref().filter(|verified| result.change.is_some() || verified.risk != 0)
    {
        let passed = verified.checks.iter().filter(|check| check.exit_code == Some(0)).count();
        shown["verification"] = json!({"verdict": verified.verdict().word(), "checks_passed": passed, "reviewed": verified.review.is_some()});
    }
    if !result.children.is_empty() {
        let mut children: Vec<_> = result.children.iter().collect();
        children.sort_by_key(|child| child.outcome() == Outcome::Ok);
        shown["children"] =
            children.iter().take(MAX_LISTED).map(|child| (&*child.path, child.outcome().word())).collect();
    }
    if let Some(output) = result.output.clone() {
        let output = cx.blackboard().data_of(output).await?;
        let written = output.render();
        let whole = output.as_json();
        shown["agent_says"] = match whole.filter(|_| written.len() <= max_bytes) {
            Some(json) => json.clone(),
            None => bounded(cx, path, written, max_bytes).into(),
        };
    }
    Ok(shown)
}
