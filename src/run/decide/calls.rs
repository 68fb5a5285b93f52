//! Model calls, tool calls and steps: each is logged before it starts and gets exactly one result.

use super::decider::Decider;
use crate::failure::{Category, Failure};
use crate::proto::{
    Detail, Error, Kind, LlmCall, LlmResult, Record, RecordedPrompt, Reservation, Resumed, SteerSettled, Steered,
    StepEnded, StepStatus, ToolResult, ToolStatus, Value,
};
use crate::run::budget::{Overdraft, tokens_in};
use crate::run::command::{EndedModelCall, NewModelCall, Refusal};
use crate::run::ids::ThreadNo;
use crate::run::state::{Open, OpenKind, PendingSteer, Phase, Thread};

/// Error codes of model calls that are made again under the same key.
pub const INTERRUPTED: &str = "interrupted";
pub const CUT_BY_RESTART: &str = "cut_by_restart";
/// The model or the shape of the request had to change, which its `llm_call` would not show.
pub const SUPERSEDED: &str = "superseded";

pub(super) fn unknown_result(call: u64, notice: String) -> Kind {
    let output = Some(Value::text(notice));
    Kind::ToolResult(ToolResult { call, status: ToolStatus::Unknown.into(), output, ..ToolResult::default() })
}

/// The steers that a request holds.
pub(super) struct HeldSteers<'a> {
    /// The `seq` of each, in the request's order.
    pub all: Vec<u64>,
    /// Their messages, in the same order.
    pub messages: Vec<&'a str>,
    /// Those that no answered request has held.
    pub unread: Vec<u64>,
}

impl<'a> Decider<'a> {
    pub(super) fn steer(&mut self, to: ThreadNo, key: String, steered: Steered) -> Result<(), Refusal> {
        self.thread(to)?;
        let no = self.run.conversation_holder(to);
        let Thread { phase: Phase::Queued | Phase::Working, inbox, reviews, .. } = &self.run[no] else {
            return Err(Refusal::ThreadEnded);
        };
        if reviews.is_some() {
            return Err(Refusal::NotSteerable);
        }
        if inbox.len() >= self.run.bounds.inbox {
            return Err(Refusal::InboxFull(self.run.bounds.inbox));
        }
        let interrupts = steered.interrupt;
        self.log(no, Kind::Steered(steered)).key = key;
        if interrupts {
            self.withdraw_for_interrupt(no);
        }
        Ok(())
    }

    pub(super) fn begin_model_call(&mut self, call: NewModelCall) -> Result<(), Refusal> {
        let steers = self.steers_for(&call)?;
        match self.afford(&call, &steers) {
            Ok(Reservation { output_cap: Some(0), .. }) => return Err(Refusal::TokensHeld),
            Ok(reservation) => drop(self.log_model_call(call, &steers, reservation)),
            Err(overdraft) => {
                let record = self.log(call.thread, Kind::Refused(overdraft.failure.into_proto()));
                record.key = call.key;
                record.exhausted = overdraft.exhausts.map(|owner| owner.0);
            }
        }
        Ok(())
    }

    pub(super) fn steers_for(&self, call: &NewModelCall) -> Result<HeldSteers<'a>, Refusal> {
        let thread = self.working(call.thread)?;
        // Steers go to the thread's own transcript, never to a model call that a tool or a compaction makes.
        let is_aside = call.terms.is_compaction || self.run.open_tool(call.thread, call.step).is_some();
        let is_for_it =
            |steer: &&PendingSteer| !is_aside && steer.kept_for.as_ref().is_none_or(|kept_for| *kept_for == call.key);
        let unread: Vec<&PendingSteer> = thread.unread_steers().filter(is_for_it).collect();
        let earlier = thread.delivered_before(if call.terms.is_opening { u64::MAX } else { 0 });
        let earlier = earlier.map(|steer| (steer.seq, steer.message.as_str()));
        let (all, messages) = earlier.chain(unread.iter().map(|steer| (steer.seq, steer.message.as_str()))).unzip();
        Ok(HeldSteers { all, messages, unread: unread.iter().map(|steer| steer.seq).collect() })
    }

    pub(super) fn afford(&self, call: &NewModelCall, steers: &HeldSteers) -> Result<Reservation, Overdraft> {
        let input_tokens = call.input_tokens + tokens_in(steers.messages.iter().map(|message| message.len()).sum());
        let repeat = self.run[call.thread].cut_off.contains(&call.key);
        if call.terms.is_dispensable && !repeat {
            self.run.refuse_if_exhausted(call.thread)?;
        }
        self.run.afford_call(call.thread, &call.model, call.prices, input_tokens, !repeat)
    }

    pub(super) fn log_model_call(
        &mut self,
        call: NewModelCall,
        steers: &HeldSteers,
        reservation: Reservation,
    ) -> &mut Record {
        let NewModelCall { thread: no, key, model, prompt, hash, step, terms, .. } = call;
        let call = LlmCall {
            request_hash: hash.finish(&model, steers.messages.iter().copied()),
            model,
            steers: steers.unread.clone(),
            repeat: self.run[no].cut_off.contains(&key),
            step,
            compaction: terms.is_compaction,
            user_facing: prompt.turn_of == Some(ThreadNo::ROOT.0),
        };
        let reservation = Reservation { context_window: Some(terms.context_window.unwrap_or(0)), ..reservation };
        let record = self.log(no, Kind::LlmCall(call));
        record.key = key;
        record.detail = Some(Detail::Reservation(reservation));
        record.prompt = Some(Box::new(RecordedPrompt { steers: steers.all.clone(), ..prompt }));
        record
    }

    /// The result and the settling of its steers are one decision, so a steer is delivered exactly when a
    /// request that held it was answered.
    pub(super) fn end_model_call(&mut self, ended: EndedModelCall) -> Result<(), Refusal> {
        let EndedModelCall { thread: no, result, answer, fallback } = ended;
        let thread = self.thread(no)?;
        let call = result.call;
        let answered = result.error.is_none();
        // A cancelled call is not the step's result, so it is logged without its key and replay does not return it.
        let dropped = result.error.as_ref().is_some_and(|error| error.category == Category::Cancelled.word());

        let record = self.close(no, call, Kind::LlmResult(result))?;
        if dropped {
            record.key.clear();
        }
        if answered {
            record.detail = Some(Detail::Answer(Box::new(answer)));
            for steer in thread.inbox.iter().filter(|steer| steer.held_by == Some(call)) {
                self.log(no, Kind::SteerSettled(SteerSettled { steer: steer.seq, delivered: Some(true) }));
            }
        }
        if let Some((key, fallback)) = fallback.filter(|_| self.working(no).is_ok()) {
            self.log(no, Kind::Fallback(fallback)).key = key;
        }
        Ok(())
    }

    /// Begins a tool call or a step.
    pub(super) fn begin(&mut self, no: ThreadNo, key: String, event: Kind) -> Result<&mut Record, Refusal> {
        if self.working(no)?.open.iter().any(|open| open.key == key) {
            return Err(Refusal::OutOfTurn);
        }
        let record = self.log(no, event);
        record.key = key;
        Ok(record)
    }

    /// A stopping thread may still report a result: work that finished is kept.
    pub(super) fn close(&mut self, no: ThreadNo, began: u64, event: Kind) -> Result<&mut Record, Refusal> {
        let open = self.thread(no)?.open_at(began).ok_or(Refusal::OutOfTurn)?;
        let record = self.log(no, event);
        record.key.clone_from(&open.key);
        Ok(record)
    }

    /// Gives a result to a call or step that will never report its own.
    pub(super) fn abandon(&mut self, no: ThreadNo, open: &Open, cause: Error) {
        let began = open.began.seq;
        self.withdraw(no, began, super::authority::CALL_ENDED);
        let event = match open.kind {
            OpenKind::Model(reservation) => Kind::LlmResult(Box::new(LlmResult {
                call: began,
                error: Some(cause),
                input_tokens: reservation.input_tokens,
                cost_micro_usd: reservation.input_cost,
                tokens_estimated: true,
                ..LlmResult::default()
            })),
            OpenKind::Tool(ref tool) => unknown_result(began, self.run.cut_off_notice(no, began, tool, &cause.message)),
            OpenKind::Step => Kind::StepEnded(Box::new(StepEnded {
                step: began,
                id: open.name.clone(),
                status: StepStatus::Failed.into(),
                error: Some(cause),
                ..StepEnded::default()
            })),
        };
        self.log(no, event);
    }

    /// Logs `resumed`, and closes every open model call, since no stream survives a restart.
    pub(super) fn resume(&mut self, after_outage: bool) {
        self.log(ThreadNo::ROOT, Kind::Resumed(Resumed { after_outage }));
        let cause = Failure::new(Category::Dependency, CUT_BY_RESTART, "the server stopped during the call");
        let run = self.run;
        for no in run.thread_nos() {
            for open in run[no].open.iter().filter(|open| matches!(open.kind, OpenKind::Model(_))) {
                self.abandon(no, open, cause.clone().into_proto());
            }
        }
    }
}
