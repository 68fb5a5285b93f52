//! What a restart may not change: a request that is made again, a conversation so far, and any decision already made.

use std::collections::{BTreeMap, BTreeSet};

use super::promises::lineage;
use super::runs::SeenRun;
use super::sent::Sent;
use crate::model::ModelRequest;
use crate::proto::Kind;
use crate::run::{CUT_BY_RESTART, keys};

/// The scope and the turn of a tool loop's key, such as `verify/3/freeze`.
fn turn_in(key: &str) -> Option<(&str, u32)> {
    let (scope, rest) = key.split_at(if key.starts_with("@fallback/") { "@fallback/".len() } else { 0 });
    let mut parts = rest.split('/');
    parts.next().filter(|step| ["turn", "verify", "end", "outstanding", "handoff"].contains(step))?;
    Some((scope, parts.next()?.parse().ok()?))
}

/// Checks a request against the thread's earlier ones. `call` is the `seq` of its `llm_call`. A request that is made
/// again may differ only by steers that have arrived since.
pub fn check_request(run: &mut SeenRun, call: u64, request: &ModelRequest) -> Result<(), String> {
    let record = &run.log[call as usize - 1];
    let is_repeat = matches!(record.kind(), Some(Kind::LlmCall(call)) if call.repeat);
    let path = request.path.to_string();
    let key = record.key.clone();
    let sent = Sent::of(&run.log, request);
    let earlier = |key: &str| run.sent.get(&(path.clone(), key.to_owned()));

    let mut broken = None;
    if let Some(first) = earlier(&key).filter(|_| is_repeat) {
        let change = first.parts.iter().zip(&sent.parts).find(|(before, now)| before != now);
        if change.is_some() || sent.parts.len() != first.parts.len() || !first.steers.is_subset(&sent.steers) {
            broken = Some(format!("P9: {path} made {key} again with another request: {change:?}"));
        }
    }
    let turn_before = turn_in(&key).and_then(|(scope, turn)| earlier(&format!("{scope}turn/{}", turn - 1)));
    let is_summary = matches!(record.kind(), Some(Kind::LlmCall(call)) if call.compaction);
    if is_summary && !sent.steers.is_empty() {
        broken = Some(format!("P4: the summary {key} of {path} took a steer"));
    }
    if let Some(lost) = turn_before.filter(|_| !is_summary).and_then(|before| sent.lost_from(before)) {
        broken = Some(format!("P9: at {key}, the conversation of {path} has changed: {lost:?}"));
    }
    run.sent.insert((path, key), sent);
    broken.map_or(Ok(()), Err)
}

#[derive(Default)]
struct Progress<'a> {
    /// The latest turn reached in each scope.
    turns: BTreeMap<&'a str, u32>,
    /// The keys of the thread's model calls, by `seq`.
    calls: BTreeMap<u64, &'a str>,
    /// Model calls that a restart cut off, and that have not been made again.
    owed: BTreeSet<&'a str>,
    /// The keys of the merges that the thread has made or was refused.
    merges: BTreeSet<&'a str>,
    is_summing_up: bool,
    was_stopped: bool,
}

/// Checks that each thread resumes where it was: it neither gives up before that point, nor takes a step that it had
/// skipped.
pub fn check_decisions(run: &SeenRun) -> Result<(), String> {
    let mut threads: BTreeMap<&str, Progress> = BTreeMap::new();
    for record in &run.log {
        let (event, kind) = record.event.as_ref().zip(record.kind()).unwrap();
        // The parent takes these steps, and they are logged as the child's. A steer goes on to whoever has taken over.
        let child = match kind {
            Kind::Spawned(_) => Some(&*event.path),
            Kind::Steered(_) => lineage(&event.path).find(|path| !run.took_over(path)),
            _ => None,
        };
        let path = child.map_or(&*event.path, |child| child.rsplit_once('/').unwrap_or_default().0);
        let key = &*record.key;
        let thread = threads.entry(path).or_default();

        if let Some((scope, turn)) = turn_in(key) {
            let reached = thread.turns.insert(scope, turn).unwrap_or(0);
            require!(turn >= reached, "P9: {path} went back from turn {reached} to {key}");
        }
        if key.starts_with("accept/") {
            let is_first = thread.merges.insert(key.trim_end_matches("/failed"));
            require!(is_first && !thread.is_summing_up, "P9: {path} decided {key} again");
        }
        thread.is_summing_up |= key.starts_with("synthesis/");
        match kind {
            Kind::LlmCall(_) | Kind::Refused(_) => {
                thread.calls.insert(event.seq, key);
                thread.owed.remove(key);
            }
            Kind::LlmResult(result) if result.error.as_ref().is_some_and(|error| error.code == CUT_BY_RESTART) => {
                // Whether a worker asks again is up to the worker.
                let cut_off = thread.calls[&result.call];
                if !keys::is_of_worker(cut_off) {
                    thread.owed.insert(cut_off);
                }
            }
            Kind::Stopping(_) => thread.was_stopped = true,
            Kind::Ended(ended) => {
                let owed = std::mem::take(&mut thread.owed);
                let error = &ended.result.as_ref().unwrap().error;
                let gave_up = error.as_ref().is_some_and(|error| error.code == "cannot_resume");
                let was_stopped = lineage(path).any(|above| threads[above].was_stopped);
                require!(owed.is_empty() || was_stopped || gave_up, "P9: {path} ended before it was back at {owed:?}");
            }
            _ => {}
        }
    }
    Ok(())
}
