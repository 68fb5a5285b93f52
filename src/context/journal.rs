//! What the log says of a resumed thread's steps, and which of them replay has not reached yet.
//!
//! A thread may do something new only once it has reached all of them. If it skips one, this build has diverged from
//! the log, and could repeat logged work under another key.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::proto::{Detail, Kind, LlmCall, Record, Reservation};
use crate::run::{OBSERVATION, Run, SteerText, ThreadNo, keys};

/// The kind of a keyed step. The events that begin and end a step map to the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    ModelCall,
    ToolCall,
    PipelineStep,
    Child,
    Steer,
    Merge,
    Error,
    Fallback,
    Compaction,
    Checkpoint,
    Freeze,
    Verdict,
    /// No step of this build logs such an event.
    Unknown,
}

impl StepKind {
    fn of(event: &Kind) -> Self {
        match event {
            Kind::LlmCall(_) | Kind::LlmResult(_) | Kind::Refused(_) => Self::ModelCall,
            Kind::ToolCall(_) | Kind::ToolResult(_) => Self::ToolCall,
            Kind::StepStarted(_) | Kind::StepEnded(_) => Self::PipelineStep,
            Kind::Spawned(_) | Kind::Skipped(_) => Self::Child,
            Kind::Steered(_) => Self::Steer,
            Kind::ChangeSettled(_) => Self::Merge,
            Kind::Error(_) => Self::Error,
            Kind::Fallback(_) => Self::Fallback,
            Kind::Compacted(_) => Self::Compaction,
            Kind::Checkpoint(_) => Self::Checkpoint,
            Kind::Verifying(_) => Self::Freeze,
            Kind::Verified(_) => Self::Verdict,
            _ => Self::Unknown,
        }
    }
}

/// The result of a keyed step.
#[derive(Debug)]
pub struct Logged {
    pub record: Record,
    /// Set for a successful model call: its last `llm_call`, and the steers that this event names.
    pub call: Option<LlmCall>,
    pub steers: Vec<SteerText>,
}

/// What the log has under a key.
pub enum Found {
    Finished(Box<Logged>),
    /// The step has no result yet. Holds the `seq` of the event that began it.
    Begun(u64),
    Nothing,
}

struct Entry {
    kind: StepKind,
    /// The `seq` of the step's last record.
    seq: u64,
    reservation: Option<Reservation>,
    /// A model call that was first logged in store format 1, which has no request hashes.
    is_call_of_format_1: bool,
    result: Option<Box<Logged>>,
}

#[derive(Default)]
pub struct Journal {
    entries: HashMap<String, Entry>,
    /// The keys that replay has not reached yet.
    unreplayed: BTreeSet<String>,
    /// Tool calls and pipeline steps that run concurrently. Each replays its nested steps at its own pace.
    branches: BTreeMap<String, StepKind>,
    pub notes: Vec<String>,
    /// The `seq` of the last keyed record, or 0 once the thread has done anything new.
    last_seq: u64,
    /// The highest `seq` among the results that have been replayed.
    replayed_seq: u64,
}

/// What follows `outer` and a slash in `key`.
fn part_within<'a>(key: &'a str, outer: &str) -> Option<&'a str> {
    key.strip_prefix(outer)?.strip_prefix('/')
}

/// The range of keys that begin with `outer` and a slash. It works because `0` follows `/` in ASCII.
fn keys_within(outer: &str) -> std::ops::Range<String> {
    format!("{outer}/")..format!("{outer}0")
}

impl Journal {
    /// Removes the entry for `key` and marks it as replayed. If the log has another kind of step under `key`, that kind
    /// is the error.
    pub fn take(&mut self, key: &str, kind: StepKind) -> Result<Found, StepKind> {
        let Some(entry) = self.entries.remove(key) else { return Ok(Found::Nothing) };
        if entry.kind != kind {
            return Err(entry.kind);
        }
        self.unreplayed.remove(key);
        let Some(logged) = entry.result else {
            if kind != StepKind::ModelCall {
                self.branches.insert(key.to_owned(), kind);
            }
            return Ok(Found::Begun(entry.seq));
        };
        self.replayed_seq = self.replayed_seq.max(entry.seq);
        self.pass_over_steps_behind(&logged.record);
        Ok(Found::Finished(logged))
    }

    /// Marks the steps that led to `result` as replayed. Replay returns the result directly, so it never reaches them.
    fn pass_over_steps_behind(&mut self, result: &Record) {
        let key = result.key.as_str();
        match result.kind() {
            Some(Kind::Error(_)) if key == keys::ERROR => self.pass_over_earlier(result.seq()),
            // Steps inside an observation have keys that the caller chose, so they cannot be found by prefix.
            Some(Kind::Checkpoint(checkpoint)) if checkpoint.name == OBSERVATION => {
                self.pass_over_earlier(result.seq());
            }
            Some(Kind::ToolResult(_) | Kind::StepEnded(_) | Kind::Checkpoint(_)) => self.pass_over_within(key),
            // A verdict or a logged failure is the last step of its scope, and covers all the others in it.
            Some(Kind::Verified(_) | Kind::Error(_)) => {
                if let Some((scope, keys::VERDICT | keys::FAILED)) = key.rsplit_once('/') {
                    self.pass_over_within(scope);
                }
            }
            _ => {}
        }
    }

    fn pass_over_earlier(&mut self, seq: u64) {
        let entries = &self.entries;
        self.unreplayed.retain(|key| entries.get(key).is_some_and(|entry| entry.seq > seq));
    }

    fn pass_over_within(&mut self, outer: &str) {
        self.unreplayed.extract_if(keys_within(outer), |_| true).for_each(drop);
    }

    pub fn has_unreplayed_within(&self, outer: &str) -> bool {
        self.unreplayed.range(keys_within(outer)).next().is_some()
    }

    /// Registers a pipeline step that the thread is certain to reach, though perhaps after other steps have begun new
    /// work.
    pub fn expect_branch(&mut self, key: String) {
        self.branches.insert(key, StepKind::PipelineStep);
    }

    pub fn unreplayed_count(&self) -> usize {
        self.unreplayed.len()
    }

    /// The earliest logged step that would be skipped if `scope` began new work now. Steps that a concurrent branch
    /// will replay do not count.
    pub fn passed_over(&self, scope: &str) -> Option<&str> {
        let is_for_another_branch = |key: &str| {
            let mut others = self.branches.iter().filter(|(branch, _)| part_within(scope, branch).is_none());
            others.any(|(branch, kind)| match part_within(key, branch) {
                Some(inner) => *kind == StepKind::PipelineStep || keys::is_of_tool_call(inner),
                None => key == branch,
            })
        };
        let left = self.unreplayed.iter().filter(|key| !is_for_another_branch(key));
        left.min_by_key(|key| self.entries.get(*key).map(|entry| entry.seq)).map(String::as_str)
    }

    pub fn has_finished(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.result.is_some())
    }

    /// A model call may have begun with no entry of its own: it went straight to a fallback, or room is being made for it.
    pub fn has_begun(&self, key: &str) -> bool {
        let was_called = |key: &str| self.has_entry(key) || self.has_entry(&keys::model_fallback(key, 1));
        !self.entries.is_empty() && (was_called(key) || was_called(&keys::summary(key, 1)))
    }

    pub fn has_entry(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    pub fn has_call_of_format_1(&self, key: &str) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.is_call_of_format_1)
    }

    /// The context window that was logged with the model call `key`, whichever model it went to.
    pub fn window_of(&self, key: &str) -> Option<u64> {
        let fallbacks = (1..).map(|number| keys::model_fallback(key, number)).take_while(|key| self.has_entry(key));
        let mut calls = [key.to_owned()].into_iter().chain(fallbacks.map(|fallback| keys::fallback_call(&fallback)));
        calls.find_map(|key| self.reservation_of(&key)?.context_window)
    }

    fn reservation_of(&self, key: &str) -> Option<Reservation> {
        self.entries.get(key)?.reservation
    }

    /// Whether the log holds steps that were taken after all those that have been replayed.
    pub fn goes_on(&self) -> bool {
        self.last_seq > self.replayed_seq
    }

    pub fn end_replay(&mut self) {
        self.last_seq = 0;
    }

    fn add(&mut self, logged: Logged) {
        let record = &logged.record;
        let Some(event) = record.kind() else { return };
        let begins = matches!(event, Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_));
        let reservation = match &record.detail {
            Some(Detail::Reservation(reservation)) => Some(*reservation),
            _ => self.reservation_of(&record.key),
        };
        let is_call_of_format_1 = self.has_call_of_format_1(&record.key)
            || matches!(event, Kind::LlmCall(call) if call.request_hash.is_empty());
        let key = record.key.clone();
        self.last_seq = record.seq();
        self.unreplayed.insert(key.clone());
        let entry =
            Entry { kind: StepKind::of(event), seq: record.seq(), reservation, is_call_of_format_1, result: None };
        self.entries.insert(key, Entry { result: (!begins).then(|| Box::new(logged)), ..entry });
    }

    /// When a call is resent, the worker may not repeat its earlier model calls, or the failure that led to a repair.
    /// So replay may use those logged steps, but does not have to reach them.
    fn pass_over_steps_that_workers_decide(&mut self) {
        let first_send = keys::send(1);
        let scopes: Vec<String> =
            self.unreplayed.iter().filter_map(|key| key.strip_suffix(&first_send)).map(str::to_owned).collect();
        for scope in scopes {
            for steps in [keys::WORKER_MODEL_CALLS, keys::REPAIR, keys::REPAIRED] {
                self.pass_over_within(&format!("{scope}{steps}"));
            }
        }
    }
}

/// The journals of the threads that have not ended.
pub fn journals(run: &Run, log: Vec<Record>) -> BTreeMap<ThreadNo, Journal> {
    let mut journals: BTreeMap<ThreadNo, Journal> = BTreeMap::new();
    let mut steer_messages = HashMap::new();
    let mut open_calls = HashMap::new();
    for record in log {
        let thread = ThreadNo::of(&record);
        let mut logged = Logged { record, call: None, steers: Vec::new() };
        let seq = logged.record.seq();
        // A spawn and a steer are logged as the child's, and are steps of its parent.
        let taker = match logged.record.kind() {
            None => None,
            Some(Kind::Spawned(_)) => run[thread].parent,
            Some(Kind::Steered(steered)) => {
                steer_messages.insert(seq, steered.message.clone());
                run[run.conversation_starter(thread)].parent
            }
            Some(Kind::LlmCall(call)) => {
                open_calls.insert(seq, call.clone());
                Some(thread)
            }
            Some(Kind::LlmResult(result)) => {
                logged.call = open_calls.remove(&result.call).filter(|_| result.error.is_none());
                let held = logged.call.iter().flat_map(|call| &call.steers);
                logged.steers =
                    held.filter_map(|&seq| Some(SteerText { seq, message: steer_messages.remove(&seq)? })).collect();
                Some(thread)
            }
            Some(_) => Some(thread),
        };
        let Some(taker) = taker.filter(|taker| run[*taker].ended.is_none()) else { continue };
        let journal = journals.entry(taker).or_default();
        journal.notes.append(&mut logged.record.notes);
        if !logged.record.key.is_empty() {
            journal.add(logged);
        }
    }
    for journal in journals.values_mut() {
        journal.pass_over_steps_that_workers_decide();
    }
    journals
}
