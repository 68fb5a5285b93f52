//! The rules of forks and reruns. Every tool call passes `stand_in_for`, so none repeats an outside effect unasked.

use std::time::SystemTime;

use super::calls::CUT_BY_RESTART;
use super::decider::Decider;
use crate::failure::{Category, Failure};
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{
    Detail, Forked, Kind, LlmResult, Need, RecordedAnswer, RecordedCall, RecordingEntry, Reuse, SteerSettled,
    StepEnded, ToolStatus,
};
use crate::run::command::{NewModelCall, Refusal};
use crate::run::ids::ThreadNo;
use crate::run::policy::ASK_USER;
use crate::run::recording::fingerprint_of_call;
use crate::run::source::FROM_RECORDING;
use crate::run::state::{Open, OpenKind};
use crate::run::work_state::{OpenTool, Permit, StandIn};

const FORKED: &str = "the run was forked; this is asked again if it is still needed";

fn taking(entry: u32) -> Option<Reuse> {
    Some(Reuse { entry: Some(entry), ..Reuse::default() })
}

impl Decider<'_> {
    /// Logs `forked`, and closes all that waited for a model or a person in the source.
    pub(super) fn fork(&mut self, source_time: SystemTime) {
        let run = self.run;
        let forked = Forked { source_time: Some(source_time.into()), usage: Some(run[ThreadNo::ROOT].ledger.used) };
        self.log(ThreadNo::ROOT, Kind::Forked(forked));
        let cause =
            Failure::new(Category::Dependency, CUT_BY_RESTART, "the run was forked during the call").into_proto();
        for no in run.thread_nos() {
            for open in &run[no].open {
                let call = open.began.seq;
                self.withdraw(no, call, FORKED);
                if matches!(open.kind, OpenKind::Model(_)) {
                    // It takes no tokens, since it was the source that sent the request.
                    let result = LlmResult { call, error: Some(cause.clone()), ..LlmResult::default() };
                    self.log(no, Kind::LlmResult(Box::new(result)));
                }
            }
        }
    }

    /// Logs the call and its result at once, if the recording has an answer to it. Otherwise it logs nothing. An answer
    /// that a fallback gave counts while that model is among `fallbacks`.
    pub(super) fn reuse_model_call(&mut self, call: NewModelCall, fallbacks: Vec<String>) -> Result<(), Refusal> {
        let run = self.run;
        let no = call.thread;
        let steers = self.steers_for(&call)?;
        let Ok(reservation) = self.afford(&call, &steers) else { return Ok(()) };
        // An answer that a budget cut off is asked for again once there is more room.
        let has_more_room = |recorded: &RecordedAnswer| {
            recorded.answer.is_none()
                && recorded.output_cap.is_some_and(|cap| reservation.output_cap.is_none_or(|now| now > cap))
        };
        let found = [call.model.clone()].into_iter().chain(fallbacks).find_map(|model| {
            let fits = |entry: &RecordingEntry| match &entry.kind {
                Some(Recorded::Answer(recorded)) => {
                    (recorded.is_of_fallback || model == call.model) && !has_more_room(recorded)
                }
                _ => false,
            };
            let found = run.unused_entry(no, &call.hash.finish(&model, steers.messages.iter().copied()), fits)?;
            Some((model, found))
        });
        let Some((model, (index, RecordingEntry { kind: Some(Recorded::Answer(recorded)), .. }))) = found else {
            return Ok(());
        };

        let key = call.key.clone();
        let logged = self.log_model_call(NewModelCall { model, ..call }, &steers, reservation);
        logged.reuse = taking(index);
        let result = LlmResult { call: logged.seq(), ..recorded.result.clone().unwrap_or_default() };
        let record = self.log(no, Kind::LlmResult(Box::new(result)));
        record.key = key;
        if let Some(answer) = &recorded.answer {
            record.detail = Some(Detail::Answer(Box::new(answer.clone())));
            for steer in steers.unread {
                self.log(no, Kind::SteerSettled(SteerSettled { steer, delivered: Some(true) }));
            }
        }
        Ok(())
    }

    pub(super) fn reuse_step(&mut self, no: ThreadNo, step: u64, fingerprint: &str) -> Result<(), Refusal> {
        let run = self.run;
        let id = self.working(no)?.open_at(step).ok_or(Refusal::OutOfTurn)?.name.clone();
        if let Some((index, RecordingEntry { kind: Some(Recorded::Step(ended)), .. })) =
            run.recorded_step(no, step, fingerprint)
        {
            let ended = StepEnded { step, id, ..ended.clone() };
            self.close(no, step, Kind::StepEnded(Box::new(ended)))?.reuse = taking(index);
        }
        Ok(())
    }

    pub(super) fn repeat_steer(&mut self, no: ThreadNo, index: u32) -> Result<(), Refusal> {
        let Some(Recorded::Steer(steer)) = self.run.recorded(Some(index)) else {
            return Err(Refusal::OutOfTurn);
        };
        let first = self.records.len();
        self.steer(no, String::new(), steer.steered.clone().unwrap_or_default())?;
        self.records[first].reuse = taking(index);
        Ok(())
    }

    /// What a call that policy allows gets in place of being made, if anything. A check that has no recorded result is
    /// never denied, since work must be verified. It loses the network from `permit` instead.
    pub(super) fn stand_in_for(
        &self,
        no: ThreadNo,
        open: &Open,
        tool: &OpenTool,
        need: &Need,
        permit: &mut Permit,
    ) -> Option<StandIn> {
        let run = self.run;
        let source = run.source.as_ref()?;
        if tool.stand_in.is_some() {
            return tool.stand_in;
        }
        let work = run[no].work();
        let is_check = work.verifying && need.is_command();
        let arguments = tool.models_arguments.as_ref().unwrap_or(&tool.arguments);
        let could_have_effect = need.could_have_outside_effect(permit);
        let fits = |entry: &RecordingEntry| match &entry.kind {
            Some(Recorded::Call(call @ RecordedCall { runs_again: false, .. })) => {
                let fits_files =
                    if is_check { call.files == work.last_tree } else { permit.may_write || !call.changes_files() };
                fits_files && run.is_for_work(entry, open.began.seq)
            }
            _ => false,
        };
        let stub = run.stub_for(no, &open.name, arguments).filter(|_| !is_check);
        let entry = stub.or_else(|| {
            let is_recorded_kind = need.is_outside || could_have_effect || need.tool == ASK_USER;
            let identity = is_recorded_kind.then(|| fingerprint_of_call(&open.name, arguments))?;
            Some(run.unused_entry(no, &identity, fits)?.0)
        });
        match entry {
            Some(index) => Some(StandIn::Entry(index)),
            None if !could_have_effect => None,
            // A stub that misses by a slip must not let the real call through.
            None if !is_check && run.has_stubs_for(&open.name) => Some(StandIn::Denial),
            None if source.live_tools => None,
            None if is_check => {
                permit.has_network = false;
                None
            }
            None => Some(StandIn::Denial),
        }
    }

    pub(super) fn log_stand_in(&mut self, no: ThreadNo, call: u64, stand_in: StandIn, need: Need, permit: &Permit) {
        let entry = if let StandIn::Entry(index) = stand_in { Some(index) } else { None };
        // A recorded command brings its change with it, and a stub has none.
        let is_recorded_call = matches!(self.run.recorded(entry), Some(Recorded::Call(_)));
        let may_change_files = need.may_change_files && permit.may_write && is_recorded_call;
        let (was_refused, edited_arguments) = match self.run.recorded(entry) {
            Some(Recorded::Call(recorded)) => (recorded.was_refused, recorded.edited_arguments.clone()),
            Some(Recorded::Stub(stub)) => {
                (stub.result.iter().any(|result| result.status() == ToolStatus::Denied), String::new())
            }
            _ => Default::default(),
        };
        let record = self.checkpoint(no, String::new(), FROM_RECORDING);
        record.reuse = Some(Reuse { entry, call, was_refused, edited_arguments });
        record.detail = Some(Detail::Need(Need { may_change_files, ..need }));
    }
}

impl RecordedCall {
    pub fn changes_files(&self) -> bool {
        self.result.as_ref().is_some_and(|result| !result.tree.is_empty() && result.tree != self.files)
    }
}
