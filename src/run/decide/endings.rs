//! How threads end: once, after their children, with every call answered and every steer settled.

use std::collections::BTreeMap;

use prost::Message;

use super::calls::unknown_result;
use super::decider::Decider;
use crate::failure::{Category, Failure};
use crate::proto::{
    Artifacts, ChangeState, ChildOutcome, Detail, Ended, Error, Kind, Outcome, SteerSettled, Stopping, ThreadResult,
    Usage, Value,
};
use crate::run::budget::exceeded;
use crate::run::command::Refusal;
use crate::run::ids::ThreadNo;
use crate::run::state::{Delegation, OpenKind, Phase, Thread};
use crate::util::text::clip;

pub const SUMMARY_CHARS: usize = 300;
const CANCEL_UNCONFIRMED: &str = "cancel_unconfirmed";
const MAX_CRASHES: u32 = 3;
/// These keep an `ended` event within one message.
const MAX_CHILD_SUMMARIES: usize = 1000;
const CHILDREN_BYTES: usize = 2 << 20;
const MAX_NOTES: usize = 32;
const NOTE_CHARS: usize = 1000;

impl ThreadResult {
    /// The result of a thread that `failure` stopped: `cancelled` for a cancel, and otherwise `failed`.
    pub fn stopped_by(failure: Failure) -> Self {
        let outcome = if failure.is(Category::Cancelled) { Outcome::Cancelled } else { Outcome::Failed };
        let summary = clip(failure.message(), SUMMARY_CHARS);
        Self { outcome: outcome.into(), summary, error: Some(failure.into_proto()), ..Self::default() }
    }

    pub fn skipped(reason: Failure) -> Self {
        Self { outcome: Outcome::Skipped.into(), ..Self::stopped_by(reason) }
    }
}

/// The first `MAX_NOTES` notes, clipped, and then one that counts the rest, including those `dropped` earlier.
fn first_notes(notes: &[String], dropped: usize) -> Vec<String> {
    let left_out = dropped + notes.len().saturating_sub(MAX_NOTES);
    let count = (left_out > 0).then(|| format!("and {left_out} more such notes"));
    notes.iter().take(MAX_NOTES).map(|note| clip(note, NOTE_CHARS)).chain(count).collect()
}

/// Why a call is cut off by a thread that has no error.
fn thread_ended() -> Error {
    Failure::cancelled("the thread ended").into_proto()
}

impl Decider<'_> {
    pub(super) fn finish(
        &mut self,
        no: ThreadNo,
        result: Box<ThreadResult>,
        artifacts: BTreeMap<String, Value>,
        unless_news: Option<String>,
    ) -> Result<(), Refusal> {
        let thread = self.working(no)?;
        match unless_news {
            Some(key) if !thread.work().is_past_cancelling() && thread.has_news() => {
                self.checkpoint(no, key, "mail").detail = Some(Detail::Verdict(result));
            }
            _ if thread.children.live.is_empty() => self.end(no, *result, artifacts),
            _ => self.begin_stopping(no, result),
        }
        Ok(())
    }

    pub(super) fn stop(&mut self, no: ThreadNo, cause: Failure) -> Result<(), Refusal> {
        let thread = self.thread(no)?;
        if matches!(thread.phase, Phase::Queued | Phase::Working) && !thread.work().is_past_cancelling() {
            self.begin_stopping(no, Box::new(ThreadResult::stopped_by(cause)));
        }
        Ok(())
    }

    pub(super) fn expire(&mut self, no: ThreadNo) -> Result<(), Refusal> {
        let Thread { ledger, path, .. } = self.working(no)?;
        self.stop(no, exceeded("budget.timeout_s", ledger.limits.timeout_s.unwrap_or_default(), path))
    }

    pub(super) fn check_resumable(&mut self, no: ThreadNo, obstacle: Option<String>) -> Result<(), Refusal> {
        let thread = self.thread(no)?;
        let reason = match obstacle {
            Some(reason) => reason,
            // A parent is given up only after its children, whose endings count as its progress.
            None if thread.crashes >= MAX_CRASHES && thread.children.live.is_empty() => {
                format!("the server crashed {MAX_CRASHES} times while it made no progress")
            }
            None => return Ok(()),
        };
        self.stop(no, Failure::cannot_resume(reason))
    }

    fn begin_stopping(&mut self, no: ThreadNo, verdict: Box<ThreadResult>) {
        let stopping = Stopping { cause: verdict.error.clone() };
        self.log(no, Kind::Stopping(stopping)).detail = Some(Detail::Verdict(verdict));
    }

    /// Logs an error only if the thread is stopping. A thread that goes on learns of it from the call's own result.
    pub(super) fn cancel_unconfirmed(&mut self, no: ThreadNo, name: &str) -> Result<(), Refusal> {
        if matches!(self.thread(no)?.phase, Phase::Stopping(_)) {
            let message = format!("the worker did not confirm that `{name}` has stopped, so it may still be running");
            self.log(no, Kind::Error(Failure::new(Category::Dependency, CANCEL_UNCONFIRMED, message).into_proto()));
        }
        Ok(())
    }

    /// The status is unknown whatever the remark says, since code that was told to stop may return without having done
    /// its work. A thread that goes on has closed the call itself.
    pub(super) fn cut_off_tool(&mut self, no: ThreadNo, call: u64, remark: &str) -> Result<(), Refusal> {
        if let (Phase::Stopping(verdict), Some(tool)) = (&self.thread(no)?.phase, self.run.open_tool(no, call)) {
            let cause = verdict.error.clone().unwrap_or_else(thread_ended);
            let notice = self.run.cut_off_notice(no, call, tool, &cause.message);
            self.log(no, unknown_result(call, format!("{notice}\n{remark}")));
        }
        Ok(())
    }

    pub(super) fn end_stopped(&mut self, no: ThreadNo) -> Result<(), Refusal> {
        match self.thread(no)? {
            Thread { phase: Phase::Stopping(verdict), children, .. } if children.live.is_empty() => {
                self.end(no, ThreadResult::clone(verdict), BTreeMap::new());
                Ok(())
            }
            _ => Err(Refusal::OutOfTurn),
        }
    }

    fn end(&mut self, no: ThreadNo, mut result: ThreadResult, artifacts: BTreeMap<String, Value>) {
        let thread = &self.run[no];
        let mut usage: Usage = thread.ledger.used;
        for open in thread.open.iter().rev() {
            if let OpenKind::Model(reservation) = open.kind {
                usage.input_tokens += reservation.input_tokens;
                usage.cost_micro_usd = usage.cost_micro_usd.saturating_add(reservation.input_cost);
            }
            self.abandon(no, open, result.error.clone().unwrap_or_else(thread_ended));
        }
        // The parent has the transcript again, and gets the steers with it.
        let hands_steers_back = thread.took_over && thread.parent.is_some_and(|parent| self.working(parent).is_ok());
        for steer in thread.inbox.iter().filter(|_| !hands_steers_back) {
            self.log(no, Kind::SteerSettled(SteerSettled { steer: steer.seq, delivered: Some(false) }));
        }

        self.attest(thread, &mut result);
        let doubts = self.observe_cut_off_calls(no, &mut result);
        result.output = result.output.or_else(|| thread.offered.as_deref().cloned());
        if result.outcome() == Outcome::Failed && thread.has_finished_work {
            result.set_outcome(Outcome::Partial);
        }
        result.summary = clip(&result.summary, SUMMARY_CHARS);
        result.usage = Some(usage);
        self.add_notes(no, &mut result, doubts);
        self.list_children(thread, &mut result);
        let output_key = result.output.as_ref().map(|_| thread.path.to_string());
        let named_keys = artifacts.keys().map(|name| format!("{}.{name}", thread.path));
        result.artifacts = output_key.into_iter().chain(named_keys).collect();

        let record = self.log(no, Kind::Ended(Ended { result: Some(Box::new(result)) }));
        record.detail = (!artifacts.is_empty()).then_some(Detail::Artifacts(Artifacts { values: artifacts }));
    }

    /// Adds the calls that this decision has cut off to the evidence, since `apply` has not seen them yet. Returns the
    /// thread's doubts, with those about these calls.
    fn observe_cut_off_calls(&self, no: ThreadNo, result: &mut ThreadResult) -> Vec<String> {
        let thread = &self.run[no];
        let mut doubts = thread.work().doubts.clone();
        for record in &self.records {
            if let Some(Kind::ToolResult(cut)) = record.kind()
                && let Some((open, tool)) = thread.open_at(cut.call).zip(self.run.open_tool(no, cut.call))
            {
                doubts.extend(self.run.doubt_about(no, tool, &open.name, cut));
                if tool.dispatched.is_some() {
                    result.evidence.get_or_insert_default().add(tool, &open.name, cut);
                }
            }
        }
        doubts
    }

    /// Puts the host's notes around the behaviour's own.
    fn add_notes(&self, no: ThreadNo, result: &mut ThreadResult, mut doubts: Vec<String>) {
        let thread = &self.run[no];
        let input_notes = thread.extras.as_ref().map_or(&[][..], |extras| &extras.input_notes);
        result.notes = [input_notes, &first_notes(&result.notes, 0)].concat();
        // The notes of a child that took over are among the thread's own, and hold some of these doubts.
        doubts.retain(|doubt| !result.notes.contains(doubt));
        result.notes.extend(first_notes(&doubts, thread.work().doubt_count - thread.work().doubts.len()));
        let unconfirmed = thread.last_error.as_ref().filter(|error| error.code == CANCEL_UNCONFIRMED);
        result.notes.extend(unconfirmed.map(|error| error.message.clone()));
        if no == ThreadNo::ROOT {
            let unreported = self.run.note_on_unreported_effects(result);
            result.notes.extend(self.run.notes_on_source());
            result.notes.extend(unreported);
        }
        let is_unmerged = |child: &&Thread| {
            let change = child.result().and_then(|result| result.change.as_ref());
            change.is_some_and(|change| change.state() != ChangeState::Merged)
        };
        let unmerged = thread.children.spawned().map(|child| &self.run[child]).filter(is_unmerged);
        let unmerged: Vec<_> = unmerged.map(|child| format!("the change of {} was not merged", child.path)).collect();
        result.notes.extend(first_notes(&unmerged, 0));
    }

    /// Lists as many children as fit in `CHILDREN_BYTES`, with a note if that is not all.
    fn list_children(&self, thread: &Thread, result: &mut ThreadResult) {
        result.children = self.children_of(thread);
        let mut bytes = 0;
        let past_limit = |child: &ChildOutcome| {
            bytes += child.encoded_len();
            bytes > CHILDREN_BYTES
        };
        if let Some(listed) = result.children.iter().position(past_limit) {
            result.notes.push(format!("only the first {listed} of {} children are listed", result.children.len()));
            result.children.truncate(listed);
        }
    }

    fn children_of(&self, thread: &Thread) -> Vec<ChildOutcome> {
        let mut delegations: Vec<_> = thread.children.delegations.iter().collect();
        delegations.sort_by_key(|(position, _)| *position);
        let brief = delegations.len() > MAX_CHILD_SUMMARIES;
        let outcome = |(_, delegation): &(u32, Delegation)| {
            let (thread_id, path, result) = match delegation {
                Delegation::Skipped { path, result } => (String::new(), path.clone(), result),
                Delegation::Spawned(no) => {
                    (self.run.id.thread(*no).to_string(), self.run[*no].path.to_string(), self.run[*no].result()?)
                }
            };
            let summary = if brief { String::new() } else { result.summary.clone() };
            Some(ChildOutcome { thread_id, path, outcome: result.outcome, summary })
        };
        delegations.into_iter().filter_map(outcome).collect()
    }
}
