//! Showing a call that waits for approval, and answering it. Whoever decides sees all that will run.

use super::args::Approve;
use super::client::{Client, connect, event_after, text_of, unless_late, whole_run};
use super::exit::Exit;
use super::terminal::{can_ask, say, tell, typed_line};
use crate::proto::*;
use crate::run::normalized_arguments;
use crate::util::text::{count_padding, escape_hidden};

/// `json` on one line, with invisible characters escaped and padding replaced by its length.
pub fn visible(json: &str) -> String {
    count_padding(&escape_hidden(&normalized_arguments(json)))
}

/// `text` as a JSON string, so that it shows where it ends.
pub fn visible_string(text: &str) -> String {
    visible(&serde_json::json!(text).to_string())
}

/// The arguments as the request has them, ready to print. If they were cut, the text says so.
fn arguments_in(request: &ApprovalRequested) -> String {
    visible(&request.arguments)
}

/// Like [`arguments_in`], and names the command that prints the rest of cut arguments.
pub fn arguments_with_hint(request: &ApprovalRequested, run_id: &str) -> String {
    let arguments = arguments_in(request);
    if request.arguments_cut { format!("{arguments} (`tenter show {run_id}` has all)") } else { arguments }
}

async fn whole_arguments(client: &mut Client, thread_id: &str, request: &ApprovalRequested) -> anyhow::Result<String> {
    if !request.arguments_cut {
        return Ok(arguments_in(request));
    }
    let event = event_after(client, thread_id, request.call - 1).await?;
    let Some(Kind::ToolCall(call)) = event.and_then(|event| event.kind) else {
        anyhow::bail!("cannot read the arguments of the call {}", request.call);
    };
    Ok(visible(&text_of(client, call.arguments.as_ref()).await?))
}

/// Describes the call with its full arguments, and lists the steers that the thread's model has not read yet.
pub async fn describe(client: &mut Client, thread: &Thread, request: &ApprovalRequested) -> anyhow::Result<String> {
    let arguments = whole_arguments(client, &thread.thread_id, request).await?;
    Ok(format!(
        "{} wants to call {} with {arguments}{}",
        thread.path,
        request.tool,
        unread_steers(&thread.unread_steers)
    ))
}

pub fn unread_steers(steers: &[Steered]) -> String {
    let line = |steer: &Steered| format!("\n  It has not read this steer yet: {}", visible_string(&steer.message));
    steers.iter().map(line).collect()
}

pub fn approve_request(approval_id: String, allowed: bool, reason: String) -> ApproveRequest {
    let decision = if allowed { Decision::Allow } else { Decision::Deny };
    ApproveRequest {
        approval_id,
        decision: decision.into(),
        reason,
        approver: std::env::var("USER").unwrap_or_default(),
        arguments: String::new(),
    }
}

pub async fn approve(args: Approve) -> anyhow::Result<Exit> {
    let Approve { approval_id, deny, reason, arguments, approver, remote } = args;
    let mut request = approve_request(approval_id, !deny, reason.unwrap_or_default());
    request.arguments = arguments.unwrap_or_default();
    request.approver = approver.unwrap_or(request.approver);
    connect(&remote).await?.approve(request).await?;
    say(if deny { "denied" } else { "allowed" })?;
    Ok(Exit::Ok)
}

/// Asks at the terminal, for `tenter run`, which has no server that `tenter approve` could reach.
/// Without a terminal there is nobody to ask, so the call is denied at once.
pub async fn ask_user(client: &mut Client, event: &Event, request: &ApprovalRequested) -> anyhow::Result<()> {
    let (allowed, reason) = if can_ask() {
        let threads = whole_run(client, event.run_id.clone()).await?.threads;
        let still_waits =
            |thread: &&Thread| thread.approvals.iter().any(|asked| asked.approval_id == request.approval_id);
        let Some(thread) = threads.iter().find(still_waits) else { return Ok(()) };
        tell(describe(client, thread, request).await?);
        let typed = typed_line("Allow it? [y/N]").await?.unwrap_or_default().to_lowercase();
        if ["y", "yes"].contains(&&*typed) { (true, "") } else { (false, "the user answered at the terminal") }
    } else {
        (false, "it needs approval, and `tenter run` has no terminal to ask at")
    };
    let decision = approve_request(request.approval_id.clone(), allowed, reason.to_owned());
    Ok(unless_late(client.approve(decision).await)?)
}
