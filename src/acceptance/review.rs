//! The host's reviewer. It gets the assignment, the diff and what the host saw, and never the author's account.

use std::fmt::Write;

use serde_json::{Value as Json, json};

use crate::failure::Failure;
use crate::keys;
use crate::proto::{Change, Outcome, Review, Value, Verdict, Verification};
use crate::scheduler::{Context, Standing};
use crate::workspace::FilesError;

pub(super) async fn review_work(
    cx: &Context,
    tree: &str,
    change: Option<&Change>,
    standing: &Standing,
    so_far: &Verification,
) -> Result<(Verdict, Review), Failure> {
    if let Some(thread_id) = standing.approved_by.clone().filter(|_| !cx.has_logged(keys::REVIEW)) {
        return Ok((
            Verdict::Verified,
            Review {
                thread_id,
                approved: true,
                reasons: "it approved the same files against the same criteria".into(),
            },
        ));
    }
    let (files, roots, trees) = (
        cx.host().workspaces.clone(),
        cx.assignment().roots().to_vec(),
        change.map(|change| (change.base.clone(), change.tree.clone())),
    );
    let diff = crate::blocking::always(move || -> Result<_, FilesError> {
        let Some((base, tree)) = trees else { return Ok("No file changed.".to_owned()) };
        let repository = files.repository()?;
        let patch =
            repository.patch(repository.as_seen(base.parse()?, &roots)?, repository.as_seen(tree.parse()?, &roots)?)?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    });
    // Of a file tool only the name: its arguments are the author's words, and the diff shows what came of them.
    let call = |call: &crate::proto::ObservedCall| {
        let is_action = ["shell", "check"].contains(&&*call.tool) || call.outside_effect;
        json!({"tool": call.tool, "arguments": is_action.then_some(&call.arguments), "status": call.status, "exit_code": call.exit_code})
    };
    let children = cx.outcomes().await?;
    let evidence = json!({
        "why_it_is_reviewed": so_far.risk_reasons,
        "checks_that_passed": so_far.checks.iter().filter_map(|result| Some(&result.check.as_ref()?.command)).collect::<Vec<_>>(),
        "calls": standing.work.evidence.calls.iter().map(call).collect::<Json>(),
        "children": children.iter().map(|(path, result)| (path.as_str(), result.outcome().word())).collect::<Json>(),
    });
    let inputs = vec![("diff".to_owned(), Value::text(diff.await?)), ("evidence".to_owned(), Value::json(evidence))];
    ask(cx, keys::REVIEW, Some(tree.to_owned()), "Review this work.", inputs).await
}

/// For a call whose effect cannot be taken back, where the operator has the reviewer stand in for a person.
pub async fn review_call(
    cx: &Context,
    key: &str,
    tool: &str,
    description: &str,
    arguments: &str,
) -> Result<Review, Failure> {
    let call = Value::json(json!({"tool": tool, "description": description, "arguments": arguments}));
    let task = "Decide whether the agent may make this call, whose effect cannot be taken back.";
    Ok(ask(cx, key, None, task, vec![("call".to_owned(), call)]).await?.1)
}

async fn ask(
    cx: &Context,
    key: &str,
    tree: Option<String>,
    task: &str,
    mut inputs: Vec<(String, Value)>,
) -> Result<(Verdict, Review), Failure> {
    let mut assignment = format!("Goal: {}", cx.goal());
    for criterion in &cx.assignment().criteria {
        let _ = write!(assignment, "\nCriterion: {criterion}");
    }
    inputs.push(("assignment".to_owned(), Value::text(assignment)));
    let (thread_id, reviewer) = cx.spawn_reviewer(key, tree, task.to_owned(), inputs).await?;
    let result = cx.result_of(&reviewer).await?;
    let said = result
        .output
        .as_ref()
        .and_then(|output| serde_json::from_str::<Json>(output.as_str()?).ok())
        .unwrap_or_default();
    let (verdict, reasons) = match (result.outcome(), said["reasons"].as_str().unwrap_or_default().to_owned()) {
        (Outcome::Ok, reasons) => (if result.approves() { Verdict::Verified } else { Verdict::Failed }, reasons),
        _ => (Verdict::Unavailable, format!("the reviewer failed: {}", result.summary)),
    };
    Ok((verdict, Review { thread_id, approved: verdict.passes(), reasons }))
}
