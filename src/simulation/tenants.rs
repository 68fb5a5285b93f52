//! Checks quotas, as a part of P7, and when runs sleep. Spending is summed from the logs, and not from the store's own sums.

use std::time::{Duration, SystemTime};

use super::config::{MODEL_SLOTS, cost_of};
use super::runs::SeenRun;
use super::world::{State, World};
use crate::fabric::{Hour, Quota, hour_of};
use crate::proto::{Kind, Record, UsageSum};

/// Longer than any refusal takes from the quota's ruling to the log.
const RULING_TO_LOG: Duration = Duration::from_secs(60);

/// What each model call on disk has used, with its hour. A fork's copied calls are its source's.
fn calls(state: &State) -> impl Iterator<Item = (Hour, UsageSum)> {
    state.runs.iter().flat_map(|run| {
        run.events().filter_map(|(event, kind)| match kind {
            Kind::LlmResult(result) if !result.reused && result.call > run.root().source_seq => {
                let used = UsageSum {
                    llm_calls: 1,
                    input_tokens: result.input_tokens,
                    output_tokens: result.output_tokens,
                    cost_micro_usd: cost_of(result),
                    ..UsageSum::default()
                };
                Some((hour_of(event.at()), used))
            }
            _ => None,
        })
    })
}

/// What each call of that hour took of the quota, the least first.
fn amounts(state: &State, quota: &Quota, time: SystemTime) -> Vec<u64> {
    let amount = |used: UsageSum| if quota.max_tokens.is_some() { used.tokens() } else { used.cost_micro_usd };
    let mut all: Vec<u64> =
        calls(state).filter(|(hour, _)| *hour == hour_of(time)).map(|(_, used)| amount(used)).collect();
    all.sort_unstable();
    all
}

pub fn check_while_committing(world: &World, state: &State, run: &SeenRun, record: &Record) -> Result<(), String> {
    let (Some(quota), Some(event)) = (&world.quota, &record.event) else { return Ok(()) };
    let max = quota.max_tokens.or(quota.max_cost_micro_usd()).unwrap();
    let is_copied = event.seq > 1 && event.seq <= run.root().source_seq;
    match record.kind().unwrap() {
        _ if is_copied => {}
        Kind::LlmCall(_) if record.reuse.is_none() => {
            let in_flight = MODEL_SLOTS * (1 + usize::from(world.is_shared));
            let before_those: u64 = amounts(state, quota, event.at()).iter().rev().skip(in_flight).sum();
            require!(before_those < max, "P7: event {} calls a model, long after the quota was spent", event.seq);
        }
        Kind::Refused(error) if error.code == "quota_exceeded" => {
            let was_spent = |time| amounts(state, quota, time).iter().sum::<u64>() >= max;
            let is_due = was_spent(event.at()) || was_spent(event.at() - RULING_TO_LOG);
            require!(is_due, "P7: event {} is refused by a quota that has room", event.seq);
        }
        Kind::Spawned(root) if event.seq == 1 && state.parkings == 0 && root.conversation_id.is_empty() => {
            // Waking a run is never refused, so those that have slept are left out.
            let others = state.live_runs().filter(|other| other.id != run.id && !other.has_slept);
            let fits = quota.max_live_runs.is_none_or(|max| (others.count() as u64) < max);
            require!(fits || world.is_shared, "P7: {} is one more live run than the quota allows", run.id);
        }
        _ => {}
    }
    Ok(())
}

/// No crash, lost reply or fork makes the stored usage differ from the logs.
pub fn check_usage(state: &State) -> Result<(), String> {
    let mut logged = UsageSum { runs: state.runs.len() as u64, ..UsageSum::default() };
    calls(state).for_each(|(_, used)| logged.add(&used));
    let mut stored = UsageSum::default();
    state.charges.iter().for_each(|charge| stored.add(&charge.used));
    require!(stored == logged, "P7: the usage is {stored:?}, and the logs have {logged:?}");
    Ok(())
}

/// A run sleeps only while it waits for a person, with no model call or step open, and not past that wait's end.
pub fn check_sleep(run: &SeenRun, wake_at: SystemTime) -> Result<(), String> {
    let mut waits = std::collections::BTreeMap::new();
    let mut open = std::collections::BTreeSet::new();
    for (event, kind) in run.events() {
        match kind {
            Kind::ApprovalRequested(asked) => _ = waits.insert(&asked.approval_id, asked.expire_time),
            Kind::QuestionAsked(asked) => _ = waits.insert(&asked.question_id, asked.expire_time),
            Kind::ApprovalSettled(settled) => _ = waits.remove(&settled.approval_id),
            Kind::QuestionSettled(answer) => _ = waits.remove(&answer.question_id),
            Kind::LlmCall(_) | Kind::StepStarted(_) => _ = open.insert(event.seq),
            Kind::LlmResult(result) => _ = open.remove(&result.call),
            Kind::StepEnded(result) => _ = open.remove(&result.step),
            _ => {}
        }
    }
    let first_end = waits.into_values().map(|end| SystemTime::try_from(end.unwrap()).unwrap()).min();
    require!(first_end.is_some_and(|end| wake_at <= end), "{} sleeps though nobody is awaited, or too long", run.id);
    require!(open.is_empty() && run.streams.is_empty(), "{} sleeps with work in flight", run.id);
    Ok(())
}
