//! Progress as one line for each event that matters, for logs and pipes.

use super::tree::Tree;
use crate::cli::approvals::arguments_with_hint;
use crate::cli::questions::described;
use crate::cli::terminal::fitted;
use crate::model::NO_MODEL;
use crate::proto::{Decision, Error, Event, Kind, ToolStatus, Value};

/// `None` for an event that is not worth a line.
pub fn plain_line(tree: &Tree, event: &Event) -> Option<String> {
    let cause = |error: &Option<Error>| error.as_ref().map(|error| format!(": {}", error.message)).unwrap_or_default();
    let what = match event.kind.as_ref()? {
        Kind::Spawned(spawned) if spawned.handoff => "takes over the conversation".to_owned(),
        Kind::Started(_) => format!("started as {}", event.thread_id),
        Kind::LlmCall(_) if tree.has_no_model => return None,
        Kind::Error(error) if tree.has_no_model && error.code == NO_MODEL => return None,
        Kind::LlmCall(call) if call.compaction => format!("asks {} for a summary (call {})", call.model, event.seq),
        Kind::LlmCall(call) => format!("asks {} (call {})", call.model, event.seq),
        Kind::LlmResult(result) if result.reused => "got the recorded answer".to_owned(),
        Kind::LlmResult(result) if result.error.is_none() => {
            format!("got an answer ({} tokens in, {} out)", result.input_tokens, result.output_tokens)
        }
        Kind::ToolCall(call) => format!("calls {}", super::calls::brief(call)),
        Kind::ApprovalRequested(_) | Kind::QuestionAsked(_) if tree.is_copied(event) => return None,
        Kind::ApprovalRequested(asked) => {
            let arguments = arguments_with_hint(asked, &event.run_id);
            format!("needs `tenter approve {}` for {} {arguments}", asked.approval_id, asked.tool)
        }
        Kind::QuestionAsked(asked) => {
            format!("needs `tenter answer {} TEXT` for: {}", asked.question_id, described(asked))
        }
        Kind::QuestionSettled(answer) if !answer.reason.is_empty() => format!("got no answer: {}", answer.reason),
        Kind::QuestionSettled(answer) => format!("is answered: {}", answer.text),
        Kind::ApprovalSettled(settled) if !settled.arguments.is_empty() => {
            format!("is allowed the call with other arguments: {}", settled.arguments)
        }
        Kind::ApprovalSettled(settled) if settled.decision() == Decision::Allow => {
            let by = if settled.approver.is_empty() { "" } else { " by " };
            format!("is allowed the call{by}{}", settled.approver)
        }
        Kind::ToolResult(result) if result.status() == ToolStatus::Denied => {
            result.output.as_ref()?.as_str()?.to_owned()
        }
        Kind::ToolResult(result) if result.status() != ToolStatus::Ok => {
            let said = result.output.as_ref().and_then(Value::as_str).unwrap_or("its output is long");
            format!("call {} ended {}: {said}", result.call, result.status().word())
        }
        Kind::ToolResult(result) if result.reused => "got the recorded result".to_owned(),
        Kind::Forked(_) => format!("is forked as {}, after event {}", event.run_id, event.seq - 1),
        Kind::Verified(verified) => format!("verdict: {}", verified.verdict().word()),
        Kind::ChangeSettled(settled) => format!("the change of {} is {}", settled.thread_id, settled.state().word()),
        Kind::StepEnded(step) => format!("step {} {}{}", step.id, step.status().word(), cause(&step.error)),
        Kind::Steered(steered) => format!("is steered: {}", steered.message),
        Kind::SteerSettled(settled) => {
            format!("steer {}", if settled.delivered() { "delivered" } else { "not delivered" })
        }
        Kind::Compacted(compacted) => {
            let verb = if compacted.error.is_some() { "dropped" } else { "summarized" };
            format!("{verb} {} old messages{}", compacted.messages, cause(&compacted.error))
        }
        Kind::Fallback(to) if !to.model.is_empty() => format!("falls back to the model {}: {}", to.model, to.reason),
        Kind::Fallback(fallback) => format!("falls back to {}", fallback.backend),
        Kind::Skipped(skipped) => format!("skips {}{}", skipped.profile, cause(&skipped.error)),
        Kind::Error(error) | Kind::Refused(error) => format!("error: {}", error.message),
        Kind::Suspended(_) => "suspended".to_owned(),
        Kind::Resumed(_) => "resumed".to_owned(),
        Kind::Ended(ended) => format!("ended {}", ended.result.as_ref()?.outcome().word()),
        _ => return None,
    };
    let elapsed = event.at().duration_since(tree.began?).unwrap_or_default().as_secs_f64();
    // A line that invites an approval or an answer is never cut.
    let width =
        if matches!(event.kind, Some(Kind::ApprovalRequested(_) | Kind::QuestionAsked(_))) { usize::MAX } else { 300 };
    Some(fitted(&format!("{elapsed:6.1}s  {}  {what}", event.path), width))
}

pub fn parked_remark(reason: &str) -> String {
    format!(
        "The run is parked: {reason}.\nIt goes on when a build that can replay it is started. You can cancel or delete it."
    )
}
