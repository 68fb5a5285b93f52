//! SetPolicy and Approve: commands that change what a live run may do.

use super::Scheduler;
use crate::proto::{ApprovalSettled, Policy, Record};
use crate::run::{Command, Refusal, RunId, ThreadId};
use crate::runtime::{Decided, Rejection, stored_runs};

impl Scheduler {
    /// Returns the `seq` of the `policy_set` event.
    pub async fn set_policy(&self, principal: &str, thread: &ThreadId, policy: Policy) -> Result<u64, Rejection> {
        let live = self.owner_of(principal, thread).await?;
        let command = Command::SetPolicy { thread: thread.no, policy: Box::new(policy) };
        match live
            .handle
            .submit(command.into(), |decided: Decided| decided.records.first().map_or(0, Record::seq))
            .await
        {
            Ok(decided) => Ok(decided?),
            Err(_gone) => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub async fn approve(&self, principal: &str, answer: ApprovalSettled) -> Result<ApprovalSettled, Rejection> {
        let id = answer.approval_id.clone();
        let decision = answer.decision;
        let run = RunId::of_approval(&id).ok_or(Refusal::UnknownApproval)?;
        if let Some(live) = self.live_run(principal, &run) {
            let id = id.clone();
            let read = move |decided: Decided| decided.run.approvals[&id].settled.clone();
            if let Ok(decided) = live.handle.submit(Command::SettleApproval(answer).into(), read).await {
                return Ok(decided?.ok_or(Refusal::OutOfTurn)?);
            }
        }

        let stored = self.store().find(&run).await?.filter(|stored| stored.principal == principal);
        let stored = stored.ok_or(Refusal::UnknownApproval)?;
        // From the whole log, since an outline has no approvals.
        let mut run = stored_runs::rebuild(&self.host, &run, drop).await?;
        match run.approvals.remove(&id).ok_or(Refusal::UnknownApproval)?.settled {
            Some(settled) if settled.decision == decision => Ok(settled),
            Some(_) => Err(Refusal::ApprovalSettled.into()),
            None => Err(stored.parked_reason.map_or(Rejection::OwnedElsewhere, Rejection::Parked)),
        }
    }
}
