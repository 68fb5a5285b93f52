//! Steer and Cancel: each a command to a run's owner, then a view of its log.

use std::sync::Arc;

use super::waking::Purpose;
use super::{LiveRun, Scheduler};
use crate::failure::Failure;
use crate::proto::{Kind, Record};
use crate::run::{Command, Refusal, Run, ThreadId, ThreadNo};
use crate::runtime::{Admission, Decided, EventStream, Rejection, RequestKey, Selection, Submission, View};

#[derive(Clone)]
pub struct SteerOrder {
    /// The principal whose limit of open streams this one counts against.
    pub watcher: Arc<str>,
    pub request: Option<RequestKey>,
    pub thread: ThreadId,
    pub message: String,
    pub interrupt: bool,
}

impl Scheduler {
    pub async fn steer(self: &Arc<Self>, principal: &str, order: SteerOrder) -> Result<EventStream, Rejection> {
        let attempt = || self.try_to_steer(principal, order.clone());
        self.while_awake(principal, &order.thread.run, Purpose::GoOn, attempt).await
    }

    async fn try_to_steer(&self, principal: &str, order: SteerOrder) -> Result<EventStream, Rejection> {
        let view = self.view(&order.watcher)?;
        let claim = match self.requests.admit(&*self.host.store, principal, order.request).await? {
            Admission::First(claim) => claim,
            Admission::Repeat(receipt) => {
                let view = View { selection: Selection::Steer(receipt.seq), ..view };
                return self.stream_from(principal, &order.thread, receipt.seq - 1, view).await;
            }
        };
        self.check_ready()?;
        let SteerOrder { thread, message, interrupt, .. } = order;
        let live = self.owner_of(principal, &thread).await?;
        let steer = Command::Steer { thread: thread.no, key: String::new(), message, interrupt };
        let view = move |seq| View { selection: Selection::Steer(seq), ..view };
        self.command(principal, &thread, &live, Submission { claim, ..steer.into() }, view).await
    }

    pub async fn cancel(
        self: &Arc<Self>,
        principal: &str,
        thread: ThreadId,
        reason: &str,
    ) -> Result<EventStream, Rejection> {
        self.while_awake(principal, &thread.run, Purpose::Stop, || self.try_to_cancel(principal, &thread, reason)).await
    }

    async fn try_to_cancel(
        self: &Arc<Self>,
        principal: &str,
        thread: &ThreadId,
        reason: &str,
    ) -> Result<EventStream, Rejection> {
        // Takes no permit of `limits.watchers`, since no limit may block a cancel.
        let view =
            || View { selection: Selection::Endings, deltas: false, follow: true, on_disconnect: None, permit: None };
        let no = thread.no;
        let message = if reason.is_empty() { "cancelled".to_owned() } else { format!("cancelled: {reason}") };
        let stop = || Command::Stop { thread: no, cause: Failure::cancelled(&message) };
        if let Some(live) = self.live_run(principal, &thread.run) {
            let host = self.host.clone();
            let handle = live.handle.clone();
            let read = move |Decided { run, records, .. }: Decided| {
                let after = records.first().map_or(run.last_seq, Record::seq);
                EventStream::new(host, run, Some(&handle), no, after, view())
            };
            if let Ok(decided) = live.handle.submit(stop().into(), read).await {
                return Ok(decided?);
            }
        }
        let mut after = u64::MAX;
        let mut why = self.why_not_live(principal, thread).await;
        if let Rejection::Parked(_) = why {
            after = self.stop_parked(&thread.run, stop()).await?;
            why = self.why_not_live(principal, thread).await;
        }
        match why {
            Rejection::Refused(Refusal::ThreadEnded) => self.stream_from(principal, thread, after, view()).await,
            other => Err(other),
        }
    }

    /// Submits a command, and streams from its first event on: the child that it spawns, or else `thread`. A steer can
    /// move between a thread and those that take over from it, which are all in its subtree.
    pub(super) async fn command(
        &self,
        principal: &str,
        thread: &ThreadId,
        live: &LiveRun,
        submission: Submission,
        view: impl FnOnce(u64) -> View + Send + 'static,
    ) -> Result<EventStream, Rejection> {
        let host = self.host.clone();
        let handle = live.handle.clone();
        let no = thread.no;
        let read = move |Decided { run, records, .. }: Decided| {
            let first = records.first().ok_or(Refusal::OutOfTurn)?;
            let shown = if matches!(first.kind(), Some(Kind::Spawned(_))) { ThreadNo::of(first) } else { no };
            Ok(EventStream::new(host, run, Some(&handle), shown, first.seq() - 1, view(first.seq())))
        };
        match live.handle.submit(submission, read).await {
            Ok(decided) => decided?,
            Err(_gone) => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub(super) async fn owner_of(&self, principal: &str, thread: &ThreadId) -> Result<LiveRun, Rejection> {
        match self.live_run(principal, &thread.run) {
            Some(live) => Ok(live),
            None => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub(super) async fn why_not_live(&self, principal: &str, thread: &ThreadId) -> Rejection {
        let no = thread.no;
        let read = move |run: &Run, _: Option<&_>| (run[no].ended.is_some(), run.parked_reason.clone());
        match self.with_thread(principal, thread, read).await {
            Ok((true, _)) => Refusal::ThreadEnded.into(),
            Ok((false, Some(reason))) => Rejection::Parked(reason),
            Ok((false, None)) if self.host.is_draining() => Rejection::ShuttingDown,
            Ok((false, None)) => Rejection::OwnedElsewhere,
            Err(rejection) => rejection,
        }
    }
}
