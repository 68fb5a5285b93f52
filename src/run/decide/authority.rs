//! Whether a tool call may run: the policy as it is now, and a person where one must be asked.

use std::time::Duration;

use super::decider::Decider;
use crate::proto::{
    ApprovalRequested, ApprovalSettled, Decision, Detail, Kind, Need, Network, Reuse, Sandbox, ToolDispatched,
};
use crate::run::command::{Editing, Refusal};
use crate::run::ids::ThreadNo;
use crate::run::work_state::{Permit, StandIn};

pub(super) const CALL_ENDED: &str = "the call ended first";
pub const WITHDRAWN: &str = "a steer interrupted the thread, so the call was withdrawn";

impl Decider<'_> {
    /// Logs the dispatch, a request for approval, or what stands in for the call. It logs nothing while that request
    /// is open, or if the call is allowed but `ready_for` is `None`.
    pub(super) fn dispatch(
        &mut self,
        no: ThreadNo,
        call: u64,
        need: Need,
        patience: Duration,
        ready_for: Option<Permit>,
        editing: &Editing,
    ) -> Result<(), Refusal> {
        let thread = self.working(no)?;
        let (open, tool) = thread.open_at(call).zip(self.run.open_tool(no, call)).ok_or(Refusal::OutOfTurn)?;
        // This comes first, since what the call needs may depend on its arguments.
        if let Some(edited) = self.run.edited_arguments(no, call).filter(|_| !matches!(editing, Editing::Done)) {
            return Err(Refusal::ArgumentsEdited(edited.to_owned()));
        }
        let mut permit = self.run.permit(&need).map_err(Refusal::Denied)?;
        // A steer cannot withdraw a check, which is the host's call and not the model's. Nor can it withdraw a call
        // that was dispatched before a restart, which may have begun.
        let is_interrupted = !thread.work().verifying
            && tool.dispatched.is_none()
            && thread.unread_steers().any(|steer| steer.interrupts);
        let is_withdrawn = is_interrupted && (permit.must_ask || need.outside_effect);
        let had_network = permit.has_network;
        match self.stand_in_for(no, open, tool, &need, &mut permit) {
            Some(StandIn::Denial) | None if is_withdrawn => return Err(Refusal::Denied(WITHDRAWN.to_owned())),
            Some(_) if tool.stand_in.is_some() => return Ok(()),
            Some(stand_in) => {
                self.log_stand_in(no, call, stand_in, need, &permit);
                return Ok(());
            }
            None => {}
        }
        match tool.approval_id.as_ref().map(|id| &self.run.approvals[id].settled) {
            Some(None) => return Ok(()),
            Some(Some(settled)) if settled.decision() != Decision::Allow => {
                return Err(Refusal::Denied(format!("it was not approved: {}", settled.reason)));
            }
            None if permit.must_ask => {
                let request = ApprovalRequested {
                    approval_id: self.pending_id("", call),
                    call,
                    tool: open.name.clone(),
                    expire_time: Some(self.expiry(no, patience)),
                    ..ApprovalRequested::default()
                };
                let record = self.log(no, Kind::ApprovalRequested(request.showing(&tool.arguments)));
                if let Editing::Allowed(schema) = editing {
                    record.detail = Some(Detail::ToolSchema(schema.clone()));
                }
                return Ok(());
            }
            _ => {}
        }
        // A call that has asked its question only takes up its wait again, as after a sleep.
        let Some(ready_for) = ready_for.filter(|_| tool.question_id.is_none()) else { return Ok(()) };
        let sandbox = if permit.may_write && ready_for.may_write { Sandbox::WorkspaceWrite } else { Sandbox::ReadOnly };
        let network = if permit.has_network && ready_for.has_network { Network::All } else { Network::None };
        let hosts = if network == Network::All { permit.hosts.layers() } else { Vec::new() };
        let dispatched = ToolDispatched { call, sandbox: sandbox.into(), network: network.into(), hosts };
        let record = self.log(no, Kind::ToolDispatched(dispatched));
        record.detail = Some(Detail::Need(need));
        record.reuse = (had_network && !permit.has_network).then_some(Reuse { call, ..Reuse::default() });
        Ok(())
    }

    /// The id of a call's approval or question. A call that was copied from a source may have had one before, so it is
    /// named after the new event.
    pub(super) fn pending_id(&self, prefix: &str, call: u64) -> String {
        let was_copied = self.run.source.as_ref().is_some_and(|source| call <= source.seq);
        format!("{}-{prefix}{}", self.run.id, if was_copied { self.run.last_seq + 1 } else { call })
    }

    /// When a wait for a person that begins now is over. No deadline of the thread or its ancestors comes sooner.
    pub(super) fn expiry(&self, no: ThreadNo, patience: Duration) -> prost_types::Timestamp {
        let deadlines = self.run.lineage(no).filter_map(|above| Some(self.run.deadline_of(above)?.0));
        deadlines.fold(self.now + patience, Ord::min).into()
    }

    pub(super) fn settle_approval(&mut self, mut answer: ApprovalSettled) -> Result<(), Refusal> {
        let approval = self.run.approvals.get(&answer.approval_id).ok_or(Refusal::UnknownApproval)?;
        match &approval.settled {
            Some(earlier) if earlier.agrees_with(&answer) => return Ok(()),
            Some(_) => return Err(Refusal::ApprovalSettled),
            None => {}
        }
        if answer.decision() == Decision::Allow && self.has_passed(approval.request.expire_time) {
            return Err(Refusal::ApprovalSettled);
        }
        if answer.reason.is_empty() && answer.decision() == Decision::Deny {
            "no reason was given".clone_into(&mut answer.reason);
        }
        self.log(approval.thread, Kind::ApprovalSettled(answer));
        Ok(())
    }

    /// Withdraws the thread's approvals and questions, since an interrupt means that its model will be asked again. Approvals of
    /// checks stay open.
    pub(super) fn withdraw_for_interrupt(&mut self, no: ThreadNo) {
        let thread = &self.run[no];
        for open in thread.open.iter().filter(|_| !thread.work().verifying) {
            self.withdraw(no, open.began.seq, WITHDRAWN);
        }
    }

    /// Settles whatever the call waits for a person to answer.
    pub(super) fn withdraw(&mut self, no: ThreadNo, call: u64, reason: &str) {
        self.withdraw_question(no, call, reason);
        let waiting = self.run.open_tool(no, call).and_then(|tool| tool.approval_id.clone());
        if let Some(approval_id) = waiting.filter(|id| self.run.approvals[id].settled.is_none()) {
            let decision = Decision::Deny.into();
            let denial =
                ApprovalSettled { approval_id, decision, reason: reason.to_owned(), ..ApprovalSettled::default() };
            self.log(no, Kind::ApprovalSettled(denial));
        }
    }
}
