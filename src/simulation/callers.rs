//! The simulated callers: some start runs and watch them, and others steer, cancel, narrow a policy, approve and answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::files::{PATHS, ROOT};
use super::servers::{Servers, any_of};
use super::world::{PRINCIPAL, World};
use crate::proto::{
    ApprovalRequested, ApprovalSettled, Assignment, Budget, Decision, Kind, Policy, Priority, QuestionSettled, Sandbox,
    Value, WhenBusy, update,
};
use crate::run::{RunId, ThreadId};
use crate::runtime::{EventStream, Rejection, RequestKey};
use crate::scheduler::{CallOptions, RootOptions, Scheduler, SpawnOrder, SteerOrder, WatchOrder};

fn order(world: &World, parent: Option<ThreadId>, profile: &str) -> SpawnOrder {
    let workspace_roots = world.folder.as_ref().map(|_| [ROOT].into_iter().collect());
    let inputs = parent.is_none().then(|| ("text".to_owned(), Value::text("An input. ".repeat(30))));
    let review = world.chance(25);
    SpawnOrder {
        auto_accept: parent.is_none() && world.folder.is_some() && (world.messages == 1 || world.chance(50)),
        caller: CallOptions::default(),
        derived: None,
        scopes: Default::default(),
        parent,
        profile: Some(profile.into()),
        assignment: Assignment { goal: "work".into(), review, workspace_roots, ..Assignment::default() },
        policy: world.chance(20).then(|| world.policy()),
        inputs: inputs.into_iter().collect(),
        input_notes: Vec::new(),
        session: String::new(),
        labels: BTreeMap::new(),
        budget: Budget {
            max_delegations: (world.chance(15) && !world.is_calm).then(|| world.below(6)),
            ..Budget::default()
        },
        root: RootOptions::default(),
    }
}

fn order_for_root(world: &World, goal: &str) -> SpawnOrder {
    let roots = match world.folder {
        Some(_) => ["lead", "lead", "router", "line", "line", "writer"],
        None => ["lead", "lead", "router", "line", "leaf", "flow"],
    };
    let is_conversation = world.messages > 1;
    // Only the same root hands over again unasked.
    let profile = if is_conversation && world.chance(50) { "lead" } else { world.pick(&roots).unwrap() };
    let mut order = order(world, None, profile);
    order.caller.request = Some(RequestKey { id: goal.into(), digest: Vec::new() });
    order.assignment.goal = goal.to_owned();
    order.root.interactive = world.chance(50);
    order.root.priority = if world.chance(30) { Priority::Batch } else { Priority::Unspecified };
    if is_conversation {
        let earlier: Vec<String> = world.state().runs.iter().map(|run| run.id.to_string()).collect();
        order.root.conversation_id = "chat".to_owned();
        order.root.after_run_id = world.pick(&earlier).filter(|_| world.chance(25)).unwrap_or_default();
        order.root.from_start = order.root.after_run_id.is_empty() && world.chance(5);
        order.root.discard_change = world.chance(10);
        order.root.when_busy =
            world.pick(&[WhenBusy::Queue, WhenBusy::Queue, WhenBusy::Reject, WhenBusy::Interrupt]).unwrap();
    }
    if world.is_calm {
        order.root.when_busy = WhenBusy::Unspecified;
    }
    order
}

/// Acts as a real client does: repeats the Spawn until an event arrives, and after that resumes with Watch from its
/// cursor.
pub async fn send_and_watch(world: &World, servers: &Servers, message: u32) {
    let goal = format!("message-{message}.");
    let follow = async || -> Result<(), Rejection> {
        let scheduler = any_of(world, servers);
        let seen = world.state().runs.iter().find(|run| run.goal() == goal).map(|run| (run.id.clone(), run.watched));
        let events = match seen {
            Some((run, cursor @ 1..)) => watch_from(&scheduler, &run, cursor).await?,
            _ => scheduler.spawn(PRINCIPAL, order_for_root(world, &goal)).await?,
        };
        watch_to_end(world, events).await
    };
    if world.chance(60) {
        world.step(message * 1000).await;
    }
    while let Err(refusal) = follow().await {
        world.pause_after(refusal).await;
    }
}

pub async fn watch_from(scheduler: &Scheduler, run: &RunId, after: u64) -> Result<EventStream, Rejection> {
    let thread = ThreadId::parse(run.as_str()).unwrap();
    scheduler
        .watch(PRINCIPAL, WatchOrder { watcher: PRINCIPAL.into(), thread, after, deltas: false, follow: true })
        .await
}

pub async fn watch_to_end(world: &World, mut events: EventStream) -> Result<(), Rejection> {
    while let Some(update) = events.next().await? {
        let update::Kind::Event(event) = update else { continue };
        let mut state = world.state();
        let run = state.run_mut(&event.run_id).unwrap();
        if event.seq > run.watched || event.result().is_none() {
            let is_next = run.log.get(run.watched as usize).and_then(|next| next.event.as_ref()) == Some(&event);
            run.watched = event.seq;
            state.require(is_next, || format!("P5: a watcher was shown {}, which is not the next on disk", event.seq));
        }
    }
    Ok(())
}

pub async fn meddle(world: Arc<World>, servers: Servers) {
    while world.state().actions_left > 0 {
        world.step(120).await;
        world.state().actions_left -= 1;
        let scheduler = any_of(&world, &servers);
        let world = world.clone();
        // A refusal is a fair answer to any of these.
        tokio::spawn(async move { drop(act(&world, &scheduler).await) });
    }
}

/// Makes the run read-only between a child's write and its merge, which random meddling seldom does, and then lifts that.
pub async fn forbid_a_merge(world: Arc<World>, servers: Servers) {
    if world.folder.is_none() || world.is_calm || world.chance(40) {
        return;
    }
    let root_once_written = || {
        let state = world.state();
        let is_write = |kind: &Kind| matches!(kind, Kind::ToolCall(call) if call.name == "write_file");
        let (write, _) =
            state.runs[state.current()?].events().find(|(event, kind)| event.path.contains('/') && is_write(kind))?;
        ThreadId::parse(&write.run_id)
    };
    for _ in 0..30 {
        let root = root_once_written();
        world.step(40).await;
        let Some(root) = root else { continue };
        for sandbox in [Sandbox::ReadOnly, Sandbox::Unspecified] {
            let policy = Policy { sandbox: sandbox.into(), ..Policy::default() };
            drop(any_of(&world, &servers).set_policy(PRINCIPAL, &root, policy).await);
            world.step(500).await;
        }
        return;
    }
}

/// Settles approvals and answers questions, not always in time and not always once.
pub async fn attend(world: Arc<World>, servers: Servers) {
    let mut seen_run = 0;
    let mut seen_events = 0;
    while world.is_calm || world.chance(98) {
        tokio::time::sleep(Duration::from_millis(world.below(300).into())).await;
        let state = world.state();
        let Some(index) = state.current() else { continue };
        let log = &state.runs[index].log;
        let from = if seen_run == index && world.chance(80) { seen_events } else { 0 };
        seen_run = index;
        seen_events = log.len();
        for kind in log[from..].iter().filter_map(|record| record.kind().cloned()) {
            if matches!(kind, Kind::ApprovalRequested(_) | Kind::QuestionAsked(_))
                && (world.is_calm || world.chance(80))
            {
                let scheduler = any_of(&world, &servers);
                let world = world.clone();
                tokio::spawn(async move { drop(respond(&world, &scheduler, index, kind).await) });
            }
        }
    }
}

async fn respond(world: &World, scheduler: &Arc<Scheduler>, run: usize, to: Kind) -> Result<(), Rejection> {
    match to {
        Kind::ApprovalRequested(request) => {
            let decision = world.always_the_same_for(request.tool.clone(), || decision_on(world, request));
            scheduler.approve(PRINCIPAL, decision).await?;
        }
        Kind::QuestionAsked(asked) => {
            let text = format!("answer-{}.", world.always_the_same_for("answer", || world.below(u32::MAX)));
            let answer = QuestionSettled { question_id: asked.question_id, text: text.clone(), reason: String::new() };
            scheduler.answer(PRINCIPAL, answer, None).await?;
            world.state().runs[run].acknowledged.push(text);
        }
        _ => {}
    }
    Ok(())
}

fn decision_on(world: &World, ApprovalRequested { approval_id, tool, .. }: ApprovalRequested) -> ApprovalSettled {
    let decision = if world.chance(70) { Decision::Allow } else { Decision::Deny };
    let edited = match &*tool {
        "write_file" => json!({"path": world.pick(&PATHS), "content": "edited"}),
        _ => json!({"edited": world.below(u32::MAX)}),
    };
    let arguments = if decision == Decision::Allow && world.chance(50) { edited.to_string() } else { String::new() };
    let approver = approval_id.rsplit('-').next().unwrap().to_owned();
    ApprovalSettled { approval_id, decision: decision.into(), approver, arguments, reason: String::new() }
}

async fn act(world: &World, scheduler: &Arc<Scheduler>) -> Result<(), Rejection> {
    let mut threads = Vec::new();
    for (event, kind) in world.state().runs.iter().flat_map(|run| run.events()) {
        match kind {
            Kind::Spawned(_) => threads.push(event.thread_id.clone()),
            Kind::Ended(_) if world.chance(90) => threads.retain(|id| *id != event.thread_id),
            _ => {}
        }
    }
    let Some(thread) = world.pick(&threads).and_then(|id| ThreadId::parse(&id)) else { return Ok(()) };
    match world.below(12) {
        0 => drop(scheduler.cancel(PRINCIPAL, thread, "").await?),
        1 | 2 => drop(scheduler.set_policy(PRINCIPAL, &thread, world.policy()).await?),
        3 => drop(scheduler.spawn(PRINCIPAL, order(world, Some(thread), "leaf")).await?),
        _ => {
            let message = format!("steer-{}.", world.below(u32::MAX));
            let interrupt = world.chance(30);
            let run = thread.run.clone();
            let steer =
                SteerOrder { watcher: PRINCIPAL.into(), request: None, thread, message: message.clone(), interrupt };
            scheduler.steer(PRINCIPAL, steer).await?;
            world.state().run_mut(run.as_str()).unwrap().acknowledged.push(message);
        }
    }
    Ok(())
}
