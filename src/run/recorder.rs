//! Reads a source's log into the recording of a fork or a rerun.

use std::collections::{BTreeMap, BTreeSet};

use super::ids::{ThreadNo, is_within};
use super::keys;
use super::policy::ASK_USER;
use super::recording::{begins_step, fingerprint_of_call};
use super::state::{Open, OpenKind, Run};
use super::work_state::{OpenTool, StandIn};
use crate::failure::{Category, EFFECT_UNKNOWN, Failure, NO_LIVE_TOOLS, OUTCOME_UNKNOWN};
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{
    Detail, Error, Kind, LlmCall, LlmResult, Policy, Record, RecordedAnswer, RecordedCall, RecordedSteer, Recording,
    RecordingEntry, SourcePolicy, StepCode, StepEnded, StepStatus, ToolResult, ToolStatus, Value,
};

/// Whether the same request would fail again. Other failures of a model call may pass, so it is made anew.
pub fn is_lasting(error: &Error) -> bool {
    error.category == Category::LlmOutput.word() || ["context_overflow", "media_refused"].contains(&&*error.code)
}

/// The names of the checkpoints whose values a fork or a rerun takes from its source.
pub const MEMORY: &str = "memory";
pub const OBSERVATION: &str = "observation";
/// What the checkpoint before a send holds, if the worker may be sent that call again.
pub const IDEMPOTENT: &str = "idempotent";

#[derive(Default)]
pub struct Recorder {
    /// Set for a fork, which has the log up to this event and asks its models anew.
    fork_seq: Option<u64>,
    /// If set, a call that a person did not allow is put to a person again.
    live_tools: bool,
    recording: Recording,
    policies: BTreeMap<String, Policy>,
    /// The open model calls by `seq`, each with its output cap.
    model_calls: BTreeMap<u64, (LlmCall, Option<u64>)>,
    /// The open steps that have a fingerprint, by `seq`.
    steps: BTreeMap<u64, OpenStep>,
    /// For each thread, the `seq` and the key of the last step that it began.
    last_steps: BTreeMap<ThreadNo, (u64, String)>,
    /// The callers' steers that are not settled, by `seq`, each with the `seq` of the step that it came during.
    steers: BTreeMap<u64, (RecordingEntry, u64)>,
}

struct OpenStep {
    key: String,
    code: StepCode,
    may_have_had_effect: bool,
}

impl Recorder {
    pub fn new(fork_seq: Option<u64>, live_tools: bool) -> Self {
        Self { fork_seq, live_tools, ..Self::default() }
    }

    /// `run` is the source just before `record`.
    pub fn see(&mut self, run: &Run, record: &Record) {
        if run.get(ThreadNo::of(record)).is_some() {
            self.see_work(run, record);
            self.see_turn(run, record);
        }
    }

    /// What forks and reruns both take: all that reached outside the run.
    fn see_work(&mut self, run: &Run, record: &Record) -> Option<()> {
        let event = record.event.as_ref()?;
        let no = ThreadNo::of(record);
        let found = match (event.kind.as_ref()?, &record.detail) {
            (Kind::PolicySet(policy), _) => {
                self.policies.insert(event.path.clone(), *policy.clone());
                None
            }
            (Kind::FilesOpened(_), _) if no == ThreadNo::ROOT => {
                self.recording.files = Some(record.clone());
                None
            }
            (Kind::StepStarted(_), _) => {
                let code = *record.step_code.clone()?;
                let step = OpenStep { key: record.key.clone(), may_have_had_effect: !code.is_in_worker, code };
                self.steps.insert(event.seq, step);
                None
            }
            (Kind::StepEnded(ended), _) => self.step(&event.path, ended, record.key.is_empty()),
            (Kind::ToolResult(result), _) => {
                self.call(run, no, run[no].open_at(result.call)?, result, record.key.is_empty())
            }
            (Kind::Checkpoint(checkpoint), Some(Detail::Observed(value))) => {
                self.note_send(&record.key, value);
                let comes_again = [MEMORY, OBSERVATION].contains(&&*checkpoint.name);
                comes_again.then(|| entry(&event.path, &record.key, event.seq, Recorded::Observed(value.clone())))
            }
            _ => None,
        };
        self.recording.entries.extend(found.filter(|_| event.seq > self.fork_seq.unwrap_or(0)));
        Some(())
    }

    /// What only a rerun takes: the model's answers, and the steers with the points at which they came.
    fn see_turn(&mut self, run: &Run, record: &Record) -> Option<()> {
        let event = record.event.as_ref().filter(|_| self.fork_seq.is_none())?;
        let no = ThreadNo::of(record);
        let kind = event.kind.as_ref()?;
        if begins_step(kind) && !keys::is_of_worker(&record.key) {
            self.last_steps.insert(no, (event.seq, keys::before_fallbacks(&record.key).to_owned()));
        }
        match (kind, &record.detail) {
            (Kind::LlmCall(call), Some(Detail::Reservation(reservation))) => {
                self.model_calls.insert(event.seq, (call.clone(), reservation.output_cap));
            }
            (Kind::LlmResult(result), _) => self.answer(record, result)?,
            (Kind::Fallback(fallback), _) if !fallback.model.is_empty() => {
                let is_its_refusal = |last: &mut RecordingEntry| match &last.kind {
                    Some(Recorded::Answer(refused)) => refused.answer.is_none() && last.path == event.path,
                    _ => false,
                };
                self.recording.entries.pop_if(is_its_refusal);
            }
            (Kind::Steered(steered), _) if record.key.is_empty() => {
                let (during, key) = self.last_steps.get(&no).cloned().unwrap_or_default();
                let steer = Recorded::Steer(RecordedSteer { steered: Some(steered.clone()), held_by: String::new() });
                self.steers.insert(event.seq, (entry(&event.path, &key, event.seq, steer), during));
            }
            (Kind::SteerSettled(settled), _) => {
                let (steer, _) = self.steers.remove(&settled.steer).filter(|_| settled.delivered())?;
                self.recording.entries.push(steer);
            }
            (Kind::ToolResult(_) | Kind::Checkpoint(_), _) if !run[no].children.delegations.is_empty() => {
                let is_call = matches!(kind, Kind::ToolResult(_));
                let key = if is_call { keys::within(&record.key, keys::WORK) } else { record.key.clone() };
                let paths = record.collected.iter().map(|child| &*run[ThreadNo(*child)].path).collect();
                self.recording.entries.push(entry(&event.path, &key, event.seq, Recorded::Reported(paths)));
            }
            _ => {}
        }
        Some(())
    }

    /// `run` is the source at the end of its log. Also returns the layers of policy that bind the new run.
    pub fn finish(mut self, run: &Run) -> (Recording, Vec<SourcePolicy>) {
        for no in run.thread_nos() {
            for open in &run[no].open {
                let output = Some(Value::text(format!("{EFFECT_UNKNOWN}the source had no result yet.")));
                let result = ToolResult { status: ToolStatus::Unknown.into(), output, ..ToolResult::default() };
                let step = StepEnded { step: open.began.seq, ..StepEnded::default() };
                let found = self.call(run, no, open, &result, true).or_else(|| self.step(&run[no].path, &step, true));
                self.recording.entries.extend(found);
            }
        }
        let entries = &mut self.recording.entries;
        let is_steer = |entry: &&RecordingEntry| matches!(entry.kind, Some(Recorded::Steer(_)));
        let steered: BTreeSet<String> = entries.iter().filter(is_steer).map(|entry| entry.path.clone()).collect();
        entries.retain(|entry| !matches!(entry.kind, Some(Recorded::Reported(_))) || steered.contains(&entry.path));
        entries.sort_by_key(|entry| entry.began);
        // A source that is a fork or a rerun was bound by those of its own source.
        let mut layers = run.source.as_ref().map(|source| source.derivation.policies.clone()).unwrap_or_default();
        for (path, policy) in self.policies {
            let layer = SourcePolicy { path, policy: Some(policy) };
            if !layers.contains(&layer) {
                layers.push(layer);
            }
        }
        (self.recording, layers)
    }

    fn answer(&mut self, record: &Record, result: &LlmResult) -> Option<()> {
        let (call, output_cap) = self.model_calls.remove(&result.call)?;
        let path = &record.event.as_ref()?.path;
        let key = keys::before_fallbacks(&record.key);
        for (seq, (entry, during)) in &mut self.steers {
            let Some(Recorded::Steer(steer)) = &mut entry.kind else { continue };
            if record.key.is_empty() && *during == result.call {
                // The call that it came during was dropped, and a rerun makes only the one that took its place.
                entry.identity.clear();
            } else if !record.key.is_empty() && steer.held_by.is_empty() && call.steers.contains(seq) {
                key.clone_into(&mut steer.held_by);
                if entry.path != *path {
                    entry.identity.clear();
                    entry.path.clone_from(path);
                }
            }
        }
        if !result.error.as_ref().is_none_or(is_lasting) {
            return None;
        }
        let reused = LlmResult {
            text: result.text.clone(),
            error: result.error.clone(),
            finish_reason: result.finish_reason.clone(),
            response_model: result.response_model.clone(),
            reused: true,
            reused_usage: result.reused_usage.or(Some(result.usage())),
            ..LlmResult::default()
        };
        let recorded = RecordedAnswer {
            answer: if let Some(Detail::Answer(answer)) = &record.detail { Some(*answer.clone()) } else { None },
            result: Some(reused),
            is_of_fallback: key != record.key,
            output_cap,
        };
        self.recording.entries.push(entry(path, &call.request_hash, result.call, Recorded::Answer(recorded)));
        Some(())
    }

    /// A call that `was_cut_off` matters only if it may have had an effect.
    fn call(
        &self,
        run: &Run,
        no: ThreadNo,
        open: &Open,
        result: &ToolResult,
        was_cut_off: bool,
    ) -> Option<RecordingEntry> {
        let OpenKind::Tool(tool) = &open.kind else { return None };
        let OpenTool { arguments, models_arguments, approval_id, stand_in, dispatched, .. } = &**tool;
        let is_rerun = self.fork_seq.is_none();
        let runs_again = match dispatched {
            // Whatever came of it, it is never made twice.
            Some((need, permit)) if need.could_have_outside_effect(permit) => false,
            // So is a command for which the source itself had a recorded result.
            Some((need, _)) if need.is_command() && matches!(stand_in, Some(StandIn::Entry(_))) => false,
            _ if was_cut_off => return None,
            // What was read outside, or said by a person, may be different by now.
            Some((need, _)) if need.is_outside || (need.tool == ASK_USER && is_rerun) => false,
            // A command with no network is kept only for the wording of its output.
            Some((need, _)) if need.is_command() && is_rerun && models_arguments.is_none() => true,
            // A person did not allow it, in the source or in a source of its own.
            None if approval_id.is_some() && run.approval_of(tool).is_none() && !self.live_tools => false,
            None if matches!(stand_in, Some(StandIn::Entry(_))) && !self.live_tools => false,
            _ => return None,
        };
        let files = run[no].work().last_tree.clone();
        let recorded = RecordedCall {
            result: Some(ToolResult { reused: true, ..result.clone() }),
            files,
            runs_again,
            was_refused: dispatched.is_none(),
            edited_arguments: models_arguments.as_ref().and(arguments.as_str()).unwrap_or_default().to_owned(),
        };
        let identity = fingerprint_of_call(&open.name, models_arguments.as_ref().unwrap_or(arguments));
        Some(entry(&run[no].path, &identity, open.began.seq, Recorded::Call(recorded)))
    }

    fn note_send(&mut self, key: &str, terms: &Value) {
        if let Some(scope) = keys::scope_of_send(key).filter(|_| terms.as_str() != Some(IDEMPOTENT)) {
            let steps = self.steps.values_mut().filter(|step| step.code.is_in_worker);
            for step in steps.filter(|step| is_within(scope, &step.key)) {
                step.may_have_had_effect = true;
            }
        }
    }

    /// A step that did not succeed is tried again, unless it may have had an effect.
    fn step(&mut self, path: &str, ended: &StepEnded, was_cut_off: bool) -> Option<RecordingEntry> {
        let step = self.steps.remove(&ended.step)?;
        let was_denied = ended.error.as_ref().is_some_and(|error| error.code == NO_LIVE_TOOLS);
        if !(ended.status().succeeded() || ended.reused || (step.may_have_had_effect && !was_denied)) {
            return None;
        }
        let mut result = StepEnded { reused: true, ..ended.clone() };
        if was_cut_off {
            let unknown =
                Failure::new(Category::Execution, OUTCOME_UNKNOWN, format!("{EFFECT_UNKNOWN}the source has no result"));
            result.error = Some(unknown.into_proto());
            result.set_status(StepStatus::Failed);
        }
        Some(entry(path, &step.code.fingerprint, ended.step, Recorded::Step(result)))
    }
}

fn entry(path: &str, identity: &str, began: u64, kind: Recorded) -> RecordingEntry {
    RecordingEntry { path: path.to_owned(), identity: identity.to_owned(), began, kind: Some(kind) }
}
