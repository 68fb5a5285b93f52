//! The host's reviewer. It gets all that the author was asked, the work, and what the host saw.
//!
//! If files changed, the work is the diff, and the reviewer never gets the author's account of it. Otherwise the work
//! is the answer.

use std::fmt::Write;

use prost::Message;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::context::{Conclusion, Context, HISTORY_KEY, ReviewOrder, VerificationState};
use crate::failure::Failure;
use crate::proto::{Change, ObservedCall, Outcome, Review, TakenOver, ThreadResult, Value, Verdict, Verification};
use crate::run::keys;
use crate::workspace::{Binaries, FilesError, Repository, Workspaces};

/// Far more than a reviewer can read within its budget.
const MAX_DIFF_BYTES: usize = 8 << 20;
/// Keeps all of the reviewer's inputs within what one event can hold.
const MAX_ARTIFACTS_SHOWN: usize = 100;

/// All that a thread was asked.
struct Asked {
    /// Its goal, criteria and checks, and the steers that it has read.
    text: String,
    /// By blackboard key.
    inputs: Vec<(String, Value)>,
}

impl Asked {
    /// `earlier` is set if the work goes on from an earlier run's change.
    async fn of(cx: &Context, earlier: Option<&TakenOver>) -> Result<Self, Failure> {
        let mut keys: indexmap::IndexSet<String> = cx.input_keys().into_iter().collect();
        keys.extend(cx.blackboard().has_history().then(|| HISTORY_KEY.to_owned()));
        // A supervisor that only passes its inputs on may name one that is not there.
        let known: indexmap::IndexSet<String> = cx.blackboard().keys_at_start().await?.into_iter().collect();
        let inputs = cx.blackboard().look_up(keys.into_iter().filter(|key| known.contains(key)).collect()).await?;

        let mut text = format!("Goal: {}", cx.goal());
        for goal in earlier.iter().flat_map(|taken| &taken.goals) {
            let _ = write!(text, "\nEarlier goal, which the change serves too: {goal}");
        }
        for criterion in &cx.assignment().criteria {
            let _ = write!(text, "\nCriterion: {criterion}");
        }
        for check in &cx.assignment().checks {
            let _ = write!(text, "\nCheck that must exit 0: {}", check.command);
        }
        for (key, _) in &inputs {
            let _ = write!(text, "\nInput that came with the goal: [{key}]");
        }
        for steer in cx.models().steers_before(u64::MAX).await? {
            let _ = write!(text, "\nLater message, which may change the goal: {}", steer.message);
        }
        Ok(Self { text, inputs })
    }

    fn into_order(
        self,
        goal: &str,
        tree: Option<String>,
        subject: String,
        mut inputs: Vec<(String, Value)>,
    ) -> ReviewOrder {
        inputs.push(("assignment".to_owned(), Value::text(self.text)));
        let input_keys = self.inputs.into_iter().map(|(key, _)| key).collect();
        ReviewOrder { goal: goal.to_owned(), tree, subject, inputs, input_keys }
    }
}

/// A hash of what a verdict is about. Two reviews with the same subject would be asked the same question.
fn subject_of(
    cx: &Context,
    asked: &Asked,
    change: Option<&Change>,
    answer: &[(String, Value)],
    state: &VerificationState,
) -> String {
    let evidence = &state.work.evidence;
    let effects: Vec<u64> = evidence.calls.iter().filter(|call| call.outside_effect).map(|call| call.call).collect();
    let work = match change {
        Some(change) => json!([change.base, change.tree, effects]),
        None => json!([cx.path(), effects]),
    };
    let mut hash = Sha256::new_with_prefix(json!([asked.text, work]).to_string());
    for (_, value) in asked.inputs.iter().chain(answer) {
        hash.update(value.encode_length_delimited_to_vec());
    }
    hex::encode(hash.finalize())
}

/// Has the work reviewed, or reuses the verdict on the same work, goal and terms. So an author cannot keep asking until
/// a reviewer gives in.
pub(super) async fn review_work(
    cx: &Context,
    change: Option<&Change>,
    conclusion: &Conclusion,
    state: &VerificationState,
    so_far: &Verification,
) -> Result<(Verdict, Review), Failure> {
    let asked = Asked::of(cx, state.work.taken_over.as_deref()).await?;
    let mut inputs = if change.is_none() { answer_of(conclusion) } else { Vec::new() };
    let subject = subject_of(cx, &asked, change, &inputs, state);
    if !cx.has_logged(keys::REVIEW)
        && let Some((thread_id, result)) = cx.verification().earlier_review(subject.clone()).await?
    {
        return Ok(verdict_of(thread_id, &result));
    }

    let (goal, diff) = match change {
        Some(change) => ("Review this work.", diff_of(cx, change).await?),
        None => {
            ("Review this work. No file changed, so the work is the agent's answer.", "No file changed.".to_owned())
        }
    };
    inputs.push(("diff".to_owned(), Value::text(diff)));
    inputs.push(("evidence".to_owned(), Value::json(evidence_of(cx, state, so_far).await?)));
    let tree = change.map_or(&state.work.base, |change| &change.tree).clone();
    ask(cx, keys::REVIEW, asked.into_order(goal, Some(tree), subject, inputs)).await
}

/// Has the reviewer judge a tool call whose effect cannot be undone, where the operator chose that over asking a
/// person.
pub async fn review_call(
    cx: &Context,
    key: &str,
    tool: &str,
    description: &str,
    arguments: &str,
) -> Result<Review, Failure> {
    let call = Value::json(
        json!({"tool": tool, "description": description, "arguments": crate::run::normalized_arguments(arguments)}),
    );
    let goal = "Decide whether the agent may make this call, whose effect cannot be taken back.";
    let order = Asked::of(cx, None).await?.into_order(goal, None, String::new(), vec![("call".to_owned(), call)]);
    Ok(ask(cx, key, order).await?.1)
}

fn answer_of(conclusion: &Conclusion) -> Vec<(String, Value)> {
    let output = conclusion.output.clone().unwrap_or_else(|| Value::text(&conclusion.summary));
    let artifacts = conclusion.artifacts.iter().take(MAX_ARTIFACTS_SHOWN);
    let mut answer = vec![("answer".to_owned(), output)];
    answer.extend(artifacts.map(|(name, value)| (format!("answer.{name}"), value.clone())));
    if let left_out @ 1.. = conclusion.artifacts.len().saturating_sub(MAX_ARTIFACTS_SHOWN) {
        answer.push(("answer_rest".to_owned(), Value::text(format!("{left_out} more artifacts are not shown."))));
    }
    answer
}

async fn diff_of(cx: &Context, change: &Change) -> Result<String, Failure> {
    let change = change.clone();
    let roots = cx.assignment().roots().to_vec();
    let write = move |_: &Workspaces, repository: &Repository| {
        let from = repository.as_seen(change.base.parse()?, &roots)?;
        let to = repository.as_seen(change.tree.parse()?, &roots)?;
        let mut diff = vec![0; MAX_DIFF_BYTES];
        let mut room = &mut diff[..];
        let mark = match repository.write_patch(from, to, Binaries::Named, &mut room) {
            Err(FilesError::Io(full)) if full.kind() == std::io::ErrorKind::WriteZero => {
                "\n[cut: the rest of the diff is too large to be shown]"
            }
            written => written.map(|()| "")?,
        };
        let length = MAX_DIFF_BYTES - room.len();
        Ok(String::from_utf8_lossy(&diff[..length]).into_owned() + mark)
    };
    Ok(cx.host().workspaces.work(write).await?)
}

async fn evidence_of(cx: &Context, state: &VerificationState, so_far: &Verification) -> Result<Json, Failure> {
    // A file tool's arguments are left out: they are the author's words, and the diff shows their effect.
    let call = |call: &ObservedCall| {
        let is_action = crate::proto::runs_command(&call.tool) || call.outside_effect;
        json!({"tool": call.tool, "arguments": is_action.then_some(&call.arguments), "status": call.status, "exit_code": call.exit_code})
    };
    let evidence = &state.work.evidence;
    let children = cx.children().outcomes().await?;
    // In the order in which they were asked for. Calls of one turn end in any order, which would change the request.
    let mut calls: Vec<_> = evidence.calls.iter().collect();
    calls.sort_by_key(|observed| observed.call);
    let mut shown = json!({
        "why_it_is_reviewed": so_far.risk_reasons,
        "checks_that_passed": so_far.checks.iter().filter_map(|result| Some(&result.check.as_ref()?.command)).collect::<Vec<_>>(),
        "calls": calls.into_iter().map(call).collect::<Json>(),
        "calls_not_listed": evidence.call_count as usize - evidence.calls.len(),
        "children": children.iter().map(|(path, result)| (path.as_str(), result.outcome().word())).collect::<Json>(),
    });
    if let Some(earlier) = state.work.taken_over.as_ref().filter(|earlier| !earlier.refusal.is_empty()) {
        shown["why_an_earlier_review_refused_it"] = earlier.refusal.as_str().into();
    }
    Ok(shown)
}

async fn ask(cx: &Context, key: &str, order: ReviewOrder) -> Result<(Verdict, Review), Failure> {
    let (thread_id, reviewer) = cx.verification().spawn_reviewer(key, order).await?;
    Ok(verdict_of(thread_id, &*cx.children().result_of(&reviewer).await?))
}

fn verdict_of(thread_id: String, result: &ThreadResult) -> (Verdict, Review) {
    let said = result
        .output
        .as_ref()
        .and_then(|output| serde_json::from_str::<Json>(output.as_str()?).ok())
        .unwrap_or_default();
    let (verdict, reasons) = match (result.outcome(), said["reasons"].as_str().unwrap_or_default().to_owned()) {
        (Outcome::Ok, reasons) => (if result.approves() { Verdict::Verified } else { Verdict::Failed }, reasons),
        _ => (Verdict::Unavailable, format!("the reviewer failed: {}", result.summary)),
    };
    (verdict, Review { thread_id, approved: verdict.passes(), reasons })
}
