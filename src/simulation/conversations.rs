//! What a conversation promises: its runs take turns, and each sees all of its own branch and nothing of another.

use serde_json::Value as Json;

use super::promises::lineage;
use super::runs::SeenRun;
use super::sent::{TEXT_SHORTENED, TURNS_REMOVED};
use super::world::State;
use crate::proto::{Kind, Record};

pub fn check_start(state: &State, record: &Record) -> Result<(), String> {
    let Some((event, Kind::Started(_))) = record.event.as_ref().zip(record.kind()) else { return Ok(()) };
    let current = state.current().map(|index| state.runs[index].id.as_str());
    require!(current == Some(&event.run_id), "{} started before {current:?} had ended", event.run_id);
    Ok(())
}

pub fn check_requests(state: &State, run: &SeenRun) -> Result<(), String> {
    // A fork or a rerun is on the branch of its source.
    let original = std::iter::successors(Some(run), |run| state.run(&run.root().source_run_id)).last().unwrap();
    let branch: Vec<&SeenRun> = state.branch(original.id.as_str()).collect();
    for other in state.runs.iter().filter(|other| !other.has_source() && !branch.iter().any(|on| on.id == other.id)) {
        let shown = run.received.iter().find(|(_, request)| request.to_string().contains(other.goal()));
        require!(shown.is_none(), "{} is of another branch, and was shown in {shown:?}", other.goal());
    }
    for (call, request) in turns_of(run).filter(|(_, request)| !was_cut_to_fit(request)) {
        let text = request.to_string();
        let lost = branch.iter().map(|earlier| earlier.goal()).find(|goal| !text.contains(goal));
        require!(lost.is_none(), "the call {call} lacks {lost:?}: {text}");
    }
    let last_before = branch.get(1).and_then(|before| turns_of(before).rfind(|(call, _)| was_answered(before, *call)));
    if let Some(((_, before), (call, first))) = last_before.zip(turns_of(run).next()) {
        let goes_on = was_cut_to_fit(first) || texts_of(first).starts_with(&texts_of(before));
        require!(goes_on, "the call {call} sent {first}, which does not begin with {before}");
    }
    Ok(())
}

/// The requests of the tool loops that had the run's conversation, in order.
fn turns_of(run: &SeenRun) -> impl DoubleEndedIterator<Item = (u64, &Json)> {
    let is_turn = |record: &Record| {
        let path = &record.event.as_ref().unwrap().path;
        let has_conversation = lineage(path).all(|above| !above.contains('/') || run.took_over(above));
        let is_summary = matches!(record.kind(), Some(Kind::LlmCall(call)) if call.compaction);
        has_conversation && record.key.starts_with("turn/") && !is_summary
    };
    let requests = run.received.iter().map(|(call, request)| (*call, request));
    // Without tools, earlier calls are written as text.
    requests.filter(move |(call, request)| is_turn(&run.log[*call as usize - 1]) && request["tools"].is_array())
}

fn was_answered(run: &SeenRun, call: u64) -> bool {
    run.events().any(|(_, kind)| matches!(kind, Kind::LlmResult(end) if end.call == call && end.error.is_none()))
}

fn was_cut_to_fit(request: &Json) -> bool {
    texts_of(request).iter().any(|text| text.contains(TURNS_REMOVED) || text.contains(TEXT_SHORTENED))
}

fn texts_of(request: &Json) -> Vec<&str> {
    let turns = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] != "system");
    turns.map(|message| message["content"].as_str().unwrap()).collect()
}
