//! The callers who fork and rerun, once every message has been answered, and what they are promised.

use std::collections::BTreeMap;

use super::callers::{watch_from, watch_to_end};
use super::runs::SeenRun;
use super::servers::{Servers, any_of};
use super::world::{PRINCIPAL, State, World};
use crate::proto::{ForkSteer, Kind, Outcome, Record, ToolStatus};
use crate::run::keys;
use crate::runtime::{Rejection, RequestKey};
use crate::scheduler::{CallOptions, SourceOrder};

/// In a calm world, a longer run is not forked, since the work grows with the square of its length.
const LONGEST_FORKED: usize = 150;

/// In a calm world: a fork at every event of the last run, and then a rerun. In any other: a few of either, of any run.
pub async fn fork_and_rerun(world: &World, servers: &Servers) {
    let last = world.messages as usize - 1;
    let events = world.state().runs[last].log.len();
    let count = match world.is_calm {
        true if events > LONGEST_FORKED => 1,
        true => events + 1,
        false => world.forks as usize,
    };
    for number in 0..count {
        let order = || {
            let state = world.state();
            let source = if world.is_calm { last } else { world.below((last + number + 1) as u32) as usize };
            let mut order = order_for(&state.runs[source], number);
            match world.is_calm {
                true => order.at_seq = Some(number as u64 + 1).filter(|_| number + 1 < count),
                false => choose_at_random(world, &state.runs[source], &mut order),
            }
            order
        };
        let follow = async || -> Result<(), Rejection> {
            let scheduler = any_of(world, servers);
            let seen = world.state().runs.get(last + 1 + number).map(|run| (run.id.clone(), run.watched));
            let events = match seen {
                Some((run, cursor @ 1..)) => watch_from(&scheduler, &run, cursor).await?,
                _ => scheduler.fork_or_rerun(PRINCIPAL, order()).await?,
            };
            watch_to_end(world, events).await
        };
        while let Err(refusal) = follow().await {
            world.state().require(!world.is_calm, || format!("the fork {number} was refused: {refusal}"));
            if world.is_calm {
                return;
            }
            world.pause_after(refusal).await;
        }
    }
}

fn order_for(source: &SeenRun, number: usize) -> SourceOrder {
    let request = Some(RequestKey { id: format!("from-source-{number}"), digest: Vec::new() });
    SourceOrder {
        caller: CallOptions { request, ..CallOptions::default() },
        source: source.id.clone(),
        source_principal: PRINCIPAL.into(),
        scopes: Default::default(),
        live_tools: false,
        at_seq: None,
        steers: Vec::new(),
    }
}

fn choose_at_random(world: &World, source: &SeenRun, order: &mut SourceOrder) {
    order.live_tools = world.chance(30);
    order.at_seq = world.chance(65).then(|| 1 + u64::from(world.below(source.log.len() as u32)));
    if let Some(at_seq) = order.at_seq.filter(|_| world.chance(40)) {
        let (event, _) = source.events().nth(at_seq as usize - 1).unwrap();
        order.steers =
            vec![ForkSteer { path: event.path.clone(), message: format!("steer-{}.", world.below(u32::MAX)) }];
    }
}

/// Checks a fork or a rerun against its source.
pub fn check(world: &World, state: &State, run: &SeenRun) -> Result<(), String> {
    let Some(source) = state.run(&run.root().source_run_id) else { return Ok(()) };
    require!(source.has_ended(), "something was added to the source's log");
    let copied = run.root().source_seq as usize;
    let as_text = |record: &Record, of: &SeenRun| format!("{record:?}").replace(of.id.as_str(), "RUN");
    let mut pairs = run.log.iter().zip(&source.log).take(copied).skip(1);
    let changed = pairs.find(|(copy, original)| as_text(copy, run) != as_text(original, source));
    require!(changed.is_none(), "a copy is not as its original: {changed:?}");
    let names_source = run.log[1..].iter().find(|record| format!("{record:?}").contains(source.id.as_str()));
    require!(names_source.is_none(), "it cannot stand alone, since {names_source:?} names its source");
    if !world.is_calm {
        return Ok(());
    }

    let expected = requests_of(source, |result| copied > 0 && result > copied as u64);
    let made = requests_of(run, |_| true);
    require!(made.keys().eq(expected.keys()), "it made the calls {:?}, and not {:?}", made.keys(), expected.keys());
    for (step, request) in made {
        let sent = request.to_string();
        let before = expected[&step].to_string();
        let alike =
            sent.bytes().zip(before.bytes()).take_while(|(one, other)| one == other).count().saturating_sub(200);
        require!(
            sent == before,
            "at {step:?} it sent {:.600}, and its source {:.600}",
            &sent[alike..],
            &before[alike..]
        );
    }
    require!(
        endings_of(run) == endings_of(source),
        "it ended {:#?}, and its source {:#?}",
        endings_of(run),
        endings_of(source)
    );
    Ok(())
}

/// The requests that reached the model, by path and key, for whose `llm_result` the `seq` passes `keeps`. A worker's are left
/// out, since a step that has a recorded result asks nothing.
fn requests_of(run: &SeenRun, keeps: impl Fn(u64) -> bool) -> BTreeMap<(&str, &str), &serde_json::Value> {
    let request = |(event, kind): (&crate::proto::Event, &Kind)| {
        let Kind::LlmResult(result) = kind else { return None };
        let call = &run.log[result.call as usize - 1];
        let step = (&*call.event.as_ref()?.path, &*call.key);
        Some((step, run.received.get(&result.call)?)).filter(|_| keeps(event.seq) && !keys::is_of_worker(&call.key))
    };
    run.events().filter_map(request).collect()
}

/// For each thread: its outcome, its output, the tree of its change, and the status of each of its tool calls by key.
type Ending<'a> = (Outcome, Option<&'a str>, Option<&'a str>, BTreeMap<&'a str, ToolStatus>);

fn endings_of(run: &SeenRun) -> BTreeMap<&str, Ending<'_>> {
    let mut calls = BTreeMap::<&str, BTreeMap<&str, ToolStatus>>::new();
    let mut endings = BTreeMap::new();
    for (record, (event, kind)) in run.log.iter().zip(run.events()) {
        if let Kind::ToolResult(result) = kind {
            calls.entry(&event.path).or_default().insert(&record.key, result.status());
        }
        if let Some(result) = event.result() {
            let output =
                result.output.as_ref().and_then(|output| output.as_str().or(Some(&output.as_reference()?.key)));
            let tree = result.change.as_ref().map(|change| &*change.tree);
            endings
                .insert(&*event.path, (result.outcome(), output, tree, calls.remove(&*event.path).unwrap_or_default()));
        }
    }
    endings
}
