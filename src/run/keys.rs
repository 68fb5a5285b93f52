//! The key of every step that Tenter's own behaviours take.
//!
//! Keys are part of the store's format: a resumed thread finds its finished steps by key, and a run is parked if replay
//! never reaches a key in its log. Never change a key. A new step gets a new key, and is taken only at the end of a log
//! (see `Context::takes_step`). Every build is tested against the runs in `tests/stores`.

/// The session's memory.
pub const MEMORY: &str = "memory";
/// The outside tools that a thread is offered.
pub const TOOLS: &str = "tools";
/// The turns that a run of a conversation starts from.
pub const CONVERSATION: &str = "conversation";

/// The failure of a thread's first backend.
pub const ERROR: &str = "@error";
/// The switch to the fallback backend, and the scope of that backend's steps.
pub const FALLBACK: &str = "@fallback";

/// The scope of the verification that follows any behaviour. A tool loop has its own, in [`verify`].
pub const FINAL_VERIFY: &str = "@verify";
/// Within a verification: the frozen files, the reviewer, and the verdict.
pub const FREEZE: &str = "freeze";
pub const REVIEW: &str = "review";
pub const VERDICT: &str = "verdict";

/// Questions to a model, whose calls are numbered by [`attempt`].
pub const PLAN: &str = "plan";
pub const PROMPT: &str = "prompt";
pub const REPAIR: &str = "repair";
pub const SYNTHESIS: &str = "synthesis";

pub const SYNTHESIS_ERROR: &str = "synthesis/error";
/// The scope of a pipeline step's second try.
pub const REPAIRED: &str = "repaired";
/// The id of the one step of a `function` agent.
pub const FUNCTION_CALL: &str = "call";

/// See [`failed`].
pub const FAILED: &str = "failed";
/// The scope of the model calls that a worker asks for.
pub const WORKER_MODEL_CALLS: &str = "model";

/// Within a tool call: see [`tool_work`].
pub const WORK: &str = "work";

/// `key` within `scope`.
pub fn within(scope: &str, key: &str) -> String {
    format!("{scope}/{key}")
}

/// Brackets a key that code outside this crate chose, so that it cannot collide with Tenter's own.
pub fn chosen(key: &str) -> String {
    format!("[{key}]")
}

/// The key of one try at a question such as `PLAN`. `number` counts from 1.
pub fn attempt(question: &str, number: usize) -> String {
    format!("{question}/{number}")
}

/// The failure of the step `key`, where that is logged in place of its result.
pub fn failed(key: &str) -> String {
    within(key, FAILED)
}

/// A tool loop's model call, from 1.
pub fn turn(turn: u32) -> String {
    format!("turn/{turn}")
}

/// The model call `key`, made again with a shorter request. It may be shrunk again in turn.
pub fn shrunk(key: &str) -> String {
    format!("{key}/shrunk")
}

/// The summary that is asked for before the model call `key`. `number` counts from 1.
pub fn summary(key: &str, number: usize) -> String {
    format!("{key}/summary/{number}")
}

/// The event that ends the compaction whose call is `summary`.
pub fn compacted(summary: &str) -> String {
    format!("{summary}/compacted")
}

/// The event that hands the model call `key` to another model. `number` counts from 1.
pub fn model_fallback(key: &str, number: usize) -> String {
    format!("{key}/fallback/{number}")
}

/// The call that the model makes to which the event `fallback` has handed over.
pub fn fallback_call(fallback: &str) -> String {
    format!("{fallback}/call")
}

/// The key of the first model's call, if `key` is that of a fallback's. Any other key is returned as it is.
pub fn before_fallbacks(key: &str) -> &str {
    let first = key.strip_suffix("/call").and_then(|fallback| fallback.rsplit_once("/fallback/"));
    first.filter(|(_, number)| number.parse::<usize>().is_ok()).map_or(key, |(first, _)| first)
}

/// `index` is the call's place in its turn, from 0.
pub fn tool_call(turn: u32, index: usize) -> String {
    format!("turn/{turn}/call/{index}")
}

/// What a tool call does: its child, steer, merge or review. It is also the scope of a worker's steps.
pub fn tool_work(turn: u32, index: usize) -> String {
    within(&tool_call(turn, index), WORK)
}

/// The child that takes over the transcript, in place of the model call of that turn.
pub fn handoff(turn: u32) -> String {
    format!("handoff/{turn}")
}

/// The scope of the verification of a turn's answer.
pub fn verify(turn: u32) -> String {
    format!("verify/{turn}")
}

/// An answer that did not end the thread, because a steer or a child's result was still unread.
pub fn end(turn: u32) -> String {
    format!("end/{turn}")
}

/// The children's results that a supervisor is told after an answer.
pub fn outstanding(turn: u32) -> String {
    format!("outstanding/{turn}")
}

/// A check within a verification. `index` counts from 0.
pub fn check(index: usize) -> String {
    format!("check/{index}")
}

/// The same check, run on the files from before the change because it has failed.
pub fn check_on_base(index: usize) -> String {
    format!("base/{index}")
}

/// The reminder of children's changes that an answer would leave unmerged.
pub fn reminder(turn: u32) -> String {
    format!("reminder/{turn}")
}

/// `name` is the delegation's id in a router's plan, or the profile for a sequential supervisor.
pub fn delegate(name: &str) -> String {
    format!("delegate/{name}")
}

/// The merge of a child's change, by a supervisor that has no `accept` tool.
pub fn accept(child_path: &str) -> String {
    format!("accept/{child_path}")
}

/// A pipeline's step, and the scope of the steps within it.
pub fn step(id: &str) -> String {
    format!("step/{id}")
}

/// The question that asks a model to interpret a pipeline step's result.
pub fn interpret(step_id: &str) -> String {
    format!("interpret/{step_id}")
}

pub fn interpret_fallback(step_id: &str) -> String {
    format!("interpret/{step_id}/fallback")
}

/// One attempt to send a call to a worker. `attempt` counts from 1.
pub fn send(attempt: u32) -> String {
    format!("send/{attempt}")
}

/// The scope of a key that [`send`] made.
pub fn scope_of_send(key: &str) -> Option<&str> {
    key.rsplit_once("/send/").filter(|(_, attempt)| attempt.parse::<u32>().is_ok()).map(|(scope, _)| scope)
}

/// Whether `key` lies within one that [`worker_model_call`] made.
pub fn is_of_worker(key: &str) -> bool {
    key.split('/').any(|part| part == WORKER_MODEL_CALLS)
}

/// A model call that a worker asks for, under a key of its own choice.
pub fn worker_model_call(key: &str) -> String {
    within(WORKER_MODEL_CALLS, key)
}

/// Whether `key` is within one that code outside this crate chose.
pub fn is_chosen(key: &str) -> bool {
    key.starts_with('[') || key.contains("/[")
}

/// Whether a tool call can have a step with this key. `key` is what follows the call's own key and a slash.
pub fn is_of_tool_call(key: &str) -> bool {
    key == WORK || key.strip_prefix("work/send/").is_some_and(|attempt| attempt.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs in `tests/stores` cover all the other keys.
    #[test]
    fn the_keys_that_no_recorded_run_holds_are_spelt_as_released() {
        assert_eq!([REPAIR, REPAIRED, SYNTHESIS_ERROR], ["repair", "repaired", "synthesis/error"]);
        assert_eq!([chosen("k"), failed("k"), worker_model_call("k")], ["[k]", "k/failed", "model/k"]);
    }
}
