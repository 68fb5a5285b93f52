//! Gets permission for a tool call, and runs it so that a cancel or a narrower policy stops it for certain.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::stopped;
use super::tool_calls::ToolCalls;
use super::tool_outcome::ToolOutcome;
use crate::failure::Failure;
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{ApprovalRequested, ApprovalSettled, Decision, Kind, Need};
use crate::run::{Command, Editing, NOT_LIVE, Permit, Refusal, StandIn};
use crate::runtime::{Decided, Host};

/// A call that has been dispatched.
#[derive(Clone)]
pub struct DispatchedCall {
    need: Need,
    pub permit: Permit,
    /// The W3C trace context of the call's span.
    pub trace: Vec<(&'static str, String)>,
    /// Set if a person approved it.
    pub approver: Option<String>,
    /// What that person had to say.
    reason: String,
}

/// The owner's answer to a request to dispatch a call.
enum Ruling {
    /// The call may run with these rights, once it is ready.
    Allowed(Permit),
    Dispatched(Box<DispatchedCall>),
    Waiting(ApprovalRequested),
    Denied(String),
    /// It must be made again with these arguments.
    Edited(String),
    /// It is not made, and gets this. The flag says whether that may change the thread's files.
    Recorded(Box<Recorded>, bool),
}

impl DispatchedCall {
    /// The call's outcome, with the approver's reason for the model to read.
    pub fn with_reason(&self, mut outcome: ToolOutcome) -> ToolOutcome {
        if !self.reason.is_empty() {
            outcome.text += &format!("\n[The call was approved, with this message: {}]", self.reason);
        }
        outcome
    }
}

/// A future that resolves when the work holding it must stop.
pub type Stop = futures::future::BoxFuture<'static, ()>;

impl ToolCalls<'_> {
    /// The base permission request for this thread's call of `tool`. Callers add to it, for example that the call
    /// writes.
    pub fn need(self, tool: &str) -> Need {
        Need::of_tool(tool, self.cx.no())
    }

    /// Checks `need` against the current policy, and logs nothing. The inner error says why it would be denied.
    pub async fn would_permit(self, need: Need) -> Result<Result<Permit, String>, Failure> {
        self.cx.inspect(move |run, _| run.permit(&need)).await
    }

    /// Whether this open call has been dispatched with the right to change something. If that is so before the tool has
    /// run, a restart cut off an earlier attempt.
    pub async fn may_have_had_effect(self, call: u64) -> Result<bool, Failure> {
        self.cx
            .inspect(move |run, no| {
                let made = run.open_tool(no, call).filter(|tool| tool.stand_in.is_none());
                let dispatched = made.and_then(|tool| tool.dispatched.as_ref());
                dispatched.is_some_and(|(need, _)| need.writes || need.may_change_files)
            })
            .await
    }

    /// Whether the call that is being made has its approver's arguments.
    pub fn is_edited(self) -> bool {
        matches!(self.cx.editing.as_deref(), Some(Editing::Done))
    }

    /// The arguments that an approver gave this open call, if the thread has been resumed since.
    pub async fn edit_before_restart(self, call: u64) -> Result<Option<String>, Failure> {
        if !self.cx.thread.is_resumed {
            return Ok(None);
        }
        self.cx.inspect(move |run, no| run.edited_arguments(no, call).map(str::to_owned)).await
    }

    /// As [`Self::dispatch_when_ready`], for a call that has nothing else to wait for.
    pub async fn dispatch(self, call: u64, need: Need) -> Result<Result<DispatchedCall, ToolOutcome>, Failure> {
        Ok(self.dispatch_when_ready(call, need, |_| async { Ok(()) }).await?.map(|(dispatched, ())| dispatched))
    }

    /// Waits for approval if it is needed, holding no resources. Then waits for `get_ready`, which may take a slot, and
    /// only then dispatches the call. So the policy is checked at the last moment, and a call that a restart finds
    /// still waiting is known not to have begun. The inner error is the outcome of a call that is not made: a denial, or
    /// a recorded result.
    pub async fn dispatch_when_ready<T, F>(
        self,
        call: u64,
        need: Need,
        get_ready: impl Fn(Permit) -> F,
    ) -> Result<Result<(DispatchedCall, T), ToolOutcome>, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut ready = None;
        loop {
            let changed = self.cx.thread.owner.authority_changed.notified();
            let ruling =
                self.ask_to_run(call, need.clone(), ready.as_ref().map(|(permit, _)| Permit::clone(permit))).await?;
            match (ruling, ready.take()) {
                (Ruling::Denied(why), _) => return Ok(Err(ToolOutcome::denied(why))),
                (Ruling::Recorded(recorded, changes_files), ready) => {
                    drop(ready);
                    return Ok(Err(self.stand_in(*recorded, changes_files).boxed().await?));
                }
                (Ruling::Edited(arguments), _) => {
                    return Ok(Err(ToolOutcome { edited_arguments: Some(arguments), ..ToolOutcome::error("") }));
                }
                (Ruling::Dispatched(dispatched), ready) => return Ok(Ok((*dispatched, ready.ok_or_else(stopped)?.1))),
                (Ruling::Allowed(permit), _) => {
                    ready = Some((permit.clone(), get_ready(permit).await?));
                    self.cx.hold_up_drain().await;
                }
                (Ruling::Waiting(request), ready) => {
                    drop(ready);
                    self.cx.release_drain();
                    tokio::select! {
                        biased;
                        () = changed => {}
                        expired = self.deny_at_expiry(request) => expired?,
                    }
                }
            }
        }
    }

    async fn ask_to_run(self, call: u64, need: Need, ready_for: Option<Permit>) -> Result<Ruling, Failure> {
        let no = self.cx.no();
        let patience = self.cx.limits().approval_s.duration();
        let editing = self.cx.editing.clone().unwrap_or_default();
        let is_ready = ready_for.is_some();
        let command = Command::Dispatch { thread: no, call, need: need.clone(), patience, ready_for, editing };
        let read = move |Decided { run, records, spans }: Decided| {
            let tool = run.open_tool(no, call)?;
            match tool.stand_in {
                Some(StandIn::Denial) => return Some(Ruling::Denied(NOT_LIVE.to_owned())),
                Some(StandIn::Entry(index)) => {
                    let changes_files = tool.dispatched.as_ref().is_some_and(|(need, _)| need.may_change_files);
                    return Some(Ruling::Recorded(Box::new(run.recorded(Some(index))?.clone()), changes_files));
                }
                None => {}
            }
            let waiting =
                tool.approval_id.as_ref().map(|id| &run.approvals[id]).filter(|asked| asked.settled.is_none());
            let is_dispatched =
                matches!(records.first().and_then(|record| record.kind()), Some(Kind::ToolDispatched(_)))
                    || (is_ready && tool.question_id.is_some());
            Some(match (is_dispatched, waiting) {
                (true, None) => {
                    let permit = tool.dispatched.as_ref()?.1.clone();
                    let allowance = run.approval_of(tool);
                    Ruling::Dispatched(Box::new(DispatchedCall {
                        need,
                        permit,
                        trace: spans.trace_context(no, call),
                        approver: allowance.map(|allowed| allowed.approver.clone()),
                        reason: allowance.map(|allowed| allowed.reason.clone()).unwrap_or_default(),
                    }))
                }
                (_, Some(asked)) => Ruling::Waiting(asked.request.clone()),
                (_, None) => Ruling::Allowed(run.permit(&need).ok()?),
            })
        };
        match self.cx.try_submit(command.into(), read).await? {
            Ok(ruling) => Ok(ruling.ok_or(Refusal::OutOfTurn)?),
            Err(Refusal::Denied(why)) => Ok(Ruling::Denied(why)),
            Err(Refusal::ArgumentsEdited(arguments)) => Ok(Ruling::Edited(arguments)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn deny_at_expiry(self, request: ApprovalRequested) -> Result<(), Failure> {
        let clock = &self.cx.thread.host.clock;
        let expiry =
            request.expire_time.and_then(|time| std::time::SystemTime::try_from(time).ok()).ok_or_else(stopped)?;
        clock.sleep(expiry.duration_since(clock.now()).unwrap_or_default()).await;
        self.cx.thread.owner.tell(Command::SettleApproval(ApprovalSettled {
            approval_id: request.approval_id,
            decision: Decision::Deny.into(),
            reason: "nobody answered in time".to_owned(),
            ..ApprovalSettled::default()
        }));
        Ok(())
    }

    pub async fn command_slot(self) -> OwnedSemaphorePermit {
        self.cx.thread.host.command_slot(&self.cx.thread.owner.queues).await
    }

    pub async fn read_slot(self) -> OwnedSemaphorePermit {
        self.cx.thread.host.read_slot(&self.cx.thread.owner.queues).await
    }

    /// Runs `work` in its own task, and the thread does not end before that task does. `work` is told to stop if this
    /// future is dropped, or if the policy no longer allows all that `dispatched` was given. In the second case the
    /// reason is returned with the result.
    pub async fn run_stoppable<T, F>(
        self,
        dispatched: &DispatchedCall,
        work: impl FnOnce(Arc<Host>, Stop) -> F,
    ) -> Result<(T, Option<String>), Failure>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        let (stop, stopping) = oneshot::channel::<()>();
        let thread = self.cx.thread.clone();
        let work = work(thread.host.clone(), Box::pin(async { drop(stopping.await) }));
        let mut task = tokio::spawn(async move {
            let _alive = thread;
            work.await
        });
        let why = tokio::select! {
            biased;
            done = &mut task => return Ok((done.map_err(|_| stopped())?, None)),
            why = self.until_forbidden(dispatched) => why?,
        };
        drop(stop);
        Ok((task.await.map_err(|_| stopped())?, Some(why)))
    }

    /// Resolves, with the reason, when the policy no longer allows all that `dispatched` was given.
    pub async fn until_forbidden(self, dispatched: &DispatchedCall) -> Result<String, Failure> {
        loop {
            let changed = self.cx.thread.owner.authority_changed.notified();
            match self.would_permit(dispatched.need.clone()).await? {
                Ok(now) if now.covers(&dispatched.permit) => changed.await,
                Ok(_) => return Ok("the policy no longer gives it the rights that it started with".to_owned()),
                Err(why) => return Ok(why),
            }
        }
    }
}
