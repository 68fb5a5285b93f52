//! SetPolicy, Approve and Answer: what people tell a live run.

use std::sync::Arc;

use super::Scheduler;
use super::waking::Purpose;
use crate::fabric::OutputSchema;
use crate::proto::{ApprovalSettled, Policy, QuestionSettled, Record};
use crate::run::{Command, Refusal, Run, RunId, ThreadId};
use crate::runtime::{Admission, Decided, Rejection, RequestKey, RunHandle, Submission, stored_runs};

impl Scheduler {
    /// Returns the `seq` of the `policy_set` event.
    pub async fn set_policy(
        self: &Arc<Self>,
        principal: &str,
        thread: &ThreadId,
        policy: Policy,
    ) -> Result<u64, Rejection> {
        let attempt = || self.try_to_set_policy(principal, thread, policy.clone());
        self.while_awake(principal, &thread.run, Purpose::GoOn, attempt).await
    }

    async fn try_to_set_policy(&self, principal: &str, thread: &ThreadId, policy: Policy) -> Result<u64, Rejection> {
        let live = self.owner_of(principal, thread).await?;
        let command = Command::SetPolicy { thread: thread.no, policy: Box::new(policy) };
        let read = |decided: Decided| decided.records.first().map_or(0, Record::seq);
        match live.handle.submit(command.into(), read).await {
            Ok(decided) => Ok(decided?),
            Err(_gone) => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub async fn approve(
        self: &Arc<Self>,
        principal: &str,
        answer: ApprovalSettled,
    ) -> Result<ApprovalSettled, Rejection> {
        let run = RunId::of_pending(&answer.approval_id).ok_or(Refusal::UnknownApproval)?;
        self.while_awake(principal, &run, Purpose::GoOn, || self.try_to_approve(principal, &run, &answer)).await
    }

    async fn try_to_approve(
        &self,
        principal: &str,
        run: &RunId,
        answer: &ApprovalSettled,
    ) -> Result<ApprovalSettled, Rejection> {
        let id = answer.approval_id.clone();
        if let Some(live) = self.live_run(principal, run) {
            check_edit(&live.handle, answer).await?;
            let id = id.clone();
            let read = move |decided: Decided| decided.run.approvals[&id].settled.clone();
            if let Ok(decided) = live.handle.submit(Command::SettleApproval(answer.clone()).into(), read).await {
                return Ok(decided?.ok_or(Refusal::OutOfTurn)?);
            }
        }
        let (mut run, why_not_live) = self.whole_run(principal, run).await?.ok_or(Refusal::UnknownApproval)?;
        match run.approvals.remove(&id).ok_or(Refusal::UnknownApproval)?.settled {
            Some(settled) if settled.agrees_with(answer) => Ok(settled),
            Some(_) => Err(Refusal::ApprovalSettled.into()),
            None => Err(why_not_live),
        }
    }

    pub async fn answer(
        self: &Arc<Self>,
        principal: &str,
        answer: QuestionSettled,
        request: Option<RequestKey>,
    ) -> Result<(), Rejection> {
        let run = RunId::of_pending(&answer.question_id).ok_or(Refusal::UnknownQuestion)?;
        self.while_awake(principal, &run, Purpose::GoOn, || {
            self.try_to_answer(principal, &run, &answer, request.clone())
        })
        .await
    }

    async fn try_to_answer(
        &self,
        principal: &str,
        run: &RunId,
        answer: &QuestionSettled,
        request: Option<RequestKey>,
    ) -> Result<(), Rejection> {
        let Admission::First(claim) = self.requests.admit(self.store(), principal, request).await? else {
            return Ok(());
        };
        let settle = Submission { claim, ..Command::SettleQuestion(answer.clone()).into() };
        if let Some(live) = self.live_run(principal, run)
            && let Ok(decided) = live.handle.submit(settle, |_| ()).await
        {
            return Ok(decided?);
        }
        let (run, why_not_live) = self.whole_run(principal, run).await?.ok_or(Refusal::UnknownQuestion)?;
        match &run.questions.get(&answer.question_id).ok_or(Refusal::UnknownQuestion)?.answered {
            Some(earlier) if earlier == answer => Ok(()),
            Some(_) => Err(Refusal::QuestionSettled.into()),
            None => Err(why_not_live),
        }
    }

    /// A run that has no owner here, and why it cannot be told anything. It is read from the whole log, since an outline
    /// has no approvals or questions.
    async fn whole_run(&self, principal: &str, id: &RunId) -> Result<Option<(Run, Rejection)>, Rejection> {
        let Some(stored) = self.stored_run(principal, id).await? else {
            return Ok(None);
        };
        let run = stored_runs::rebuild(&self.host, id, drop).await?;
        Ok(Some((run, stored.parked_reason.map_or(Rejection::OwnedElsewhere, Rejection::Parked))))
    }
}

/// Refuses arguments that do not fit the tool, so that the approval still waits and the approver can try again.
async fn check_edit(owner: &RunHandle, answer: &ApprovalSettled) -> Result<(), Rejection> {
    if answer.arguments.is_empty() {
        return Ok(());
    }
    let id = answer.approval_id.clone();
    let Ok(approval) = owner.inspect(move |run| run.approvals.get(&id).cloned()).await else { return Ok(()) };
    let approval = approval.ok_or(Refusal::UnknownApproval)?;
    if approval.settled.is_some() {
        return Ok(());
    }
    let schema = approval.schema.and_then(|schema| OutputSchema::new(schema.parse().ok()?).ok());
    let wrong = schema.ok_or(Rejection::NotEditable)?.mismatches(&answer.arguments.parse().unwrap_or_default());
    let Some(first) = wrong.first() else { return Ok(()) };
    let place = if first.loc.is_empty() { String::new() } else { format!(" at `{}`", first.loc) };
    let why = format!("they do not fit the schema of `{}`{place}: {}", approval.request.tool, first.msg);
    Err(Rejection::InvalidField { field: "arguments".to_owned(), why })
}
