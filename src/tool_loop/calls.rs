//! One turn's tool calls. They run together, or in the order asked if one changes something, and each gets exactly one
//! result.

use futures::FutureExt;
use futures::future::try_join_all;
use tokio::sync::Mutex;

use super::tool::{CallsBeside, Effect, Tool, ToolUse};
use super::tool_set::ToolSet;
use crate::context::{Child, Context, ToolOutcome, ToolProgress};
use crate::failure::Failure;
use crate::model::ToolRequest;
use crate::proto::ToolStatus;
use crate::run::{Editing, keys};
use crate::util::text::{first_chars, suggest};

/// A call as the model asked for it.
struct Asked<'a> {
    request: &'a ToolRequest,
    /// `None` if it names no tool that is offered.
    tool: Option<&'a dyn Tool>,
    effect: Effect,
    /// An earlier call of the turn passes the conversation on too.
    is_second_transfer: bool,
    key: String,
    work_key: String,
}

/// The child that a call started, if it starts one, or why it could not.
type Started = Result<Option<Child>, Failure>;

/// Runs a turn's calls, and returns the outcomes in the order of `requests`. Each is logged as soon as it is ready, so
/// a finished call's result is not lost while a slow one is still running.
pub async fn run_all(
    cx: &Context,
    tools: &ToolSet,
    requests: &[ToolRequest],
    turn: u32,
) -> Result<Vec<ToolOutcome>, Failure> {
    let mut calls = Vec::new();
    for (i, request) in requests.iter().enumerate() {
        let tool = tools.named(&request.name);
        let effect = tool.map_or(Effect::Reads, |tool| tool.effect(cx));
        let is_second_transfer = effect == Effect::Transfers && calls.iter().any(|call: &Asked| call.effect == effect);
        calls.push(Asked {
            request,
            tool,
            effect,
            is_second_transfer,
            key: keys::tool_call(turn, i),
            work_key: keys::tool_work(turn, i),
        });
    }
    let mut outcomes = Vec::new();
    while outcomes.len() < calls.len() {
        let rest = &calls[outcomes.len()..];
        let together = &rest[..count_together(cx, rest)];
        outcomes.extend(run_together(cx, tools, together).await?);
    }
    Ok(outcomes)
}

/// How many of `calls`, from the first, are opened together. A delegation that follows a write goes in a later batch,
/// so that the child sees what was written.
fn count_together(cx: &Context, calls: &[Asked<'_>]) -> usize {
    let first_change = calls.iter().position(|call| call.effect.is_change()).unwrap_or(calls.len());
    // A restart can change which tools count as read-only, so calls that the log shows running together stay together.
    let began_beside_earlier =
        |i: usize| cx.has_begun(&calls[i].key) && !calls[..i].iter().all(|call| cx.has_logged(&call.key));
    let waits = |i: &usize| calls[*i].effect == Effect::StartsChild && !began_beside_earlier(*i);
    (first_change..calls.len()).find(waits).unwrap_or(calls.len())
}

async fn run_together(cx: &Context, tools: &ToolSet, calls: &[Asked<'_>]) -> Result<Vec<ToolOutcome>, Failure> {
    let opening: Vec<_> = calls.iter().map(|call| cx.tools().open(&call.key, call.request)).collect();
    let progress = try_join_all(opening).await?;
    let (children, beside) = start_children(cx, calls, &progress).await?;

    // A model that writes a file and then runs it expects that order. The lock is fair, and calls queue for it in
    // order.
    let order = calls.iter().any(|call| call.effect.is_change()).then(|| Mutex::new(()));
    let mut finishing = Vec::new();
    for ((call, progress), child) in calls.iter().zip(progress).zip(children) {
        let order = order.as_ref().filter(|_| !call.effect.may_wait_for_child());
        let beside = &beside;
        let finish = async move {
            let seq = match progress {
                ToolProgress::Done(outcome) => return Ok(outcome),
                ToolProgress::Open(seq) => seq,
            };
            let _in_order = if let Some(order) = order { Some(order.lock().await) } else { None };
            let cx = &cx.for_call();
            let outcome = match (call.tool, child) {
                (None, _) => unknown_tool(tools, &call.request.name),
                _ if call.is_second_transfer => ToolOutcome::error("A turn can pass the conversation on only once."),
                (Some(_), Err(failure)) => ToolOutcome::unless_stopped(Err(failure))?,
                (Some(tool), Ok(child)) => {
                    let tool_use = ToolUse { seq, key: &call.work_key, request: call.request, child, beside };
                    run_one(cx, tools, tool, call.effect, tool_use).await?
                }
            };
            cx.tools().close_before_next_step(seq, outcome).await
        };
        finishing.push(finish.boxed());
    }
    try_join_all(finishing).await
}

/// Spawns the children of the calls that are still open. Returns what came of that for each call.
async fn start_children(
    cx: &Context,
    calls: &[Asked<'_>],
    progress: &[ToolProgress],
) -> Result<(Vec<Started>, CallsBeside), Failure> {
    let mut started: Vec<Started> = calls.iter().map(|_| Ok(None)).collect();
    let mut beside = CallsBeside::default();
    let mut wave = Vec::new();
    let mut starters = Vec::new();
    for (i, call) in calls.iter().enumerate() {
        let is_open = matches!(progress[i], ToolProgress::Open(_));
        let Some(tool) = call.tool.filter(|_| is_open && call.effect.is_about_children()) else { continue };
        beside.about_children += 1;
        match tool.child_to_start(cx, &call.work_key, call.request).await {
            Ok(None) => {}
            Ok(Some(new)) => {
                wave.push(new.delegation);
                starters.push((i, new.is_awaited));
            }
            Err(failure) => started[i] = Err(failure),
        }
    }
    for ((i, is_awaited), child) in starters.into_iter().zip(cx.children().delegate_all(wave).await?) {
        beside.awaited.extend(is_awaited.then(|| child.path.clone()));
        started[i] = Ok(Some(child));
    }
    Ok((started, beside))
}

async fn run_one(
    cx: &Context,
    tools: &ToolSet,
    tool: &dyn Tool,
    effect: Effect,
    call: ToolUse<'_>,
) -> Result<ToolOutcome, Failure> {
    let host = cx.host();
    let began = host.clock.now();
    let seq = call.seq;
    let mut outcome = run_as_approved(cx, tool, call).await?;
    if outcome.reused {
        return Ok(outcome);
    }
    if effect == Effect::MergesChild || (effect == Effect::ChangesFiles && cx.tools().may_have_had_effect(seq).await?) {
        cx.files().look_after_call(&mut outcome).boxed().await?;
    }
    // Children's results have a limit of their own, and their time is measured as the children's.
    if effect.is_about_children() {
        return Ok(outcome);
    }
    let error = Some(outcome.status).filter(|status| *status != ToolStatus::Ok).map(ToolStatus::word);
    host.metrics.tool_ended(&tool.spec().name, host.clock.since(began), error);
    Ok(cx.tools().shortened(outcome, tools.named("read_value").is_some()).await)
}

/// If an approver replaces the call's arguments, the tool starts again with those, and so checks them as it would the
/// model's.
async fn run_as_approved(cx: &Context, tool: &dyn Tool, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
    let arguments = match cx.tools().edit_before_restart(call.seq).await? {
        Some(edited) => edited,
        None => {
            let cx = &cx.editing(Editing::Allowed(tool.schema().to_string()));
            let mut outcome = ToolOutcome::unless_stopped(tool.run(cx, call.clone()).await)?;
            let Some(edited) = outcome.edited_arguments.take() else { return Ok(outcome) };
            edited
        }
    };
    let request = &ToolRequest { arguments, ..call.request.clone() };
    let outcome = tool.run(&cx.editing(Editing::Done), ToolUse { request, ..call }).await;
    let mut outcome = ToolOutcome::unless_stopped(outcome)?;
    outcome.text += &crate::run::edit_notice(&request.arguments);
    Ok(outcome)
}

fn unknown_tool(tools: &ToolSet, name: &str) -> ToolOutcome {
    let hint = suggest(name, tools.specs.iter().map(|spec| &spec.name));
    ToolOutcome::error(format!("There is no tool `{}`; {hint}", first_chars(name, 80)))
}
