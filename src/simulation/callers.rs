//! The simulated callers: one starts the run and watches it, and others steer, cancel, narrow its policy and approve.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::files::ROOT;
use super::store::Servers;
use super::world::{PRINCIPAL, World};
use crate::proto::{ApprovalSettled, Assignment, Budget, Decision, Kind, Policy, Sandbox, Value, update};
use crate::run::ThreadId;
use crate::runtime::{Rejection, RequestKey};
use crate::scheduler::{Scheduler, SpawnOrder, SteerOrder};
use crate::util::blocking::lock;

fn any_of(world: &World, servers: &Servers) -> Arc<Scheduler> {
    world.pick(&lock(servers)).unwrap().scheduler
}

fn order(world: &World, parent: Option<ThreadId>, profile: &str) -> SpawnOrder {
    let workspace_roots = world.folder.as_ref().map(|_| [ROOT].into_iter().collect());
    let inputs = parent.is_none().then(|| ("text".to_owned(), Value::text("An input. ".repeat(30))));
    let review = world.chance(25);
    SpawnOrder {
        auto_accept: parent.is_none() && world.folder.is_some(),
        request: parent.is_none().then(|| RequestKey { id: "the run".into(), digest: Vec::new() }),
        parent,
        profile: Some(profile.into()),
        assignment: Assignment { goal: "work".into(), review, workspace_roots, ..Assignment::default() },
        policy: world.chance(20).then(|| world.policy()),
        inputs: inputs.into_iter().collect(),
        session: String::new(),
        labels: BTreeMap::new(),
        budget: Budget { max_delegations: world.chance(15).then(|| world.below(6)), ..Budget::default() },
        traceparent: String::new(),
        tracestate: String::new(),
        deltas: false,
        cancel_on_disconnect: false,
    }
}

/// Acts as a real client does: repeats the Spawn until an event arrives, and after that resumes with Watch from its
/// cursor.
pub async fn spawn_and_watch(world: &World, servers: &Servers) {
    let follow = async || -> Result<(), Rejection> {
        let scheduler = any_of(world, servers);
        let cursor = world.state().watched;
        let root = world.state().events().next().and_then(|(event, _)| ThreadId::parse(&event.run_id));
        let mut events = match root.filter(|_| cursor > 0) {
            Some(root) => scheduler.watch(PRINCIPAL, root, cursor, false, true).await?,
            None => {
                let roots = match world.folder {
                    Some(_) => ["lead", "lead", "router", "line", "line", "writer"],
                    None => ["lead", "lead", "router", "line", "leaf", "flow"],
                };
                let profile = world.pick(&roots).unwrap();
                scheduler.spawn(PRINCIPAL, order(world, None, profile)).await?
            }
        };
        while let Some(update) = events.next().await? {
            let (update::Kind::Event(event), mut state) = (update, world.state()) else { continue };
            if event.seq > state.watched || event.result().is_none() {
                let is_next =
                    state.log.get(state.watched as usize).and_then(|next| next.event.as_ref()) == Some(&event);
                state.require(is_next, || {
                    format!("P5: a watcher was shown {}, which is not the next on disk", event.seq)
                });
                state.watched = event.seq;
            }
        }
        Ok(())
    };
    while follow().await.is_err() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn meddle(world: Arc<World>, servers: Servers) {
    while world.state().actions_left > 0 {
        world.step(120).await;
        world.state().actions_left -= 1;
        let (world, scheduler) = (world.clone(), any_of(&world, &servers));
        // A refusal is a fair answer to any of these.
        tokio::spawn(async move { drop(act(&world, &scheduler).await) });
    }
}

/// Makes the run read-only between a child's write and its merge, which random meddling seldom does, and then lifts that.
pub async fn forbid_a_merge(world: Arc<World>, servers: Servers) {
    if world.folder.is_none() || world.chance(60) {
        return;
    }
    let root_once_written = || {
        let state = world.state();
        let is_write = |kind: &Kind| matches!(kind, Kind::ToolCall(call) if call.name == "write_file");
        let (write, _) = state.events().find(|(event, kind)| event.path.contains('/') && is_write(kind))?;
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

async fn act(world: &World, scheduler: &Arc<Scheduler>) -> Result<(), Rejection> {
    let mut threads = Vec::new();
    let mut approvals = Vec::new();
    for (event, kind) in world.state().events() {
        match kind {
            Kind::Spawned(_) => threads.push(event.thread_id.clone()),
            Kind::Ended(_) if world.chance(90) => threads.retain(|id| *id != event.thread_id),
            Kind::ApprovalRequested(request) => approvals.push(request.approval_id.clone()),
            _ => {}
        }
    }
    let Some(thread) = world.pick(&threads).and_then(|id| ThreadId::parse(&id)) else { return Ok(()) };
    match (world.below(12), approvals.pop()) {
        (0, _) => drop(scheduler.cancel(PRINCIPAL, thread, "").await?),
        (1 | 2, _) => drop(scheduler.set_policy(PRINCIPAL, &thread, world.policy()).await?),
        (3, _) => drop(scheduler.spawn(PRINCIPAL, order(world, Some(thread), "leaf")).await?),
        (4..8, Some(approval_id)) => {
            let decision = if world.chance(70) { Decision::Allow } else { Decision::Deny }.into();
            scheduler
                .approve(PRINCIPAL, ApprovalSettled { approval_id, decision, ..ApprovalSettled::default() })
                .await?;
        }
        _ => {
            let message = format!("steer-{}.", world.below(u32::MAX));
            let interrupt = world.chance(30);
            scheduler
                .steer(PRINCIPAL, SteerOrder { request: None, thread, message: message.clone(), interrupt })
                .await?;
            world.state().acknowledged.push(message);
        }
    }
    Ok(())
}
