//! The one task that owns a run: it decides commands, commits what they logged, and only then acts on it.
//!
//! While one batch is being written the next fills, so a busy run pays for few commits. There are two exceptions to
//! "commit first". A cancelled thread is dropped at once, which is safe and must work with a full disk. And a thread
//! that can do nothing before its next step is on disk is started or answered early, so that this step joins the commit.

mod commit;
mod fork;
mod loaded_config;
mod release;
mod resume;
mod sleep;
mod task;
mod threads;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use self::commit::{Batch, Commit};
pub use self::loaded_config::{BuildBehaviour, BuildBehaviours, LoadedConfig};
pub use self::resume::Resumption;
use self::task::Task;
use crate::context::Journal;
use crate::proto::{Kind, ThreadResult};
use crate::run::{Command, NewThread, Phase, Refusal, Run, ThreadNo};
use crate::runtime::{Decided, Host, OwnerMessage, RunHandle, RunQueues, Submission, Tallied};
use crate::store::StoreError;
use crate::telemetry::RunSpans;

/// So that a flood of commands cannot hold back a commit.
const MAX_MESSAGES_AT_ONCE: usize = 512;

/// Resolves when the earlier runs of a run's conversation have ended.
pub type Turn = BoxFuture<'static, ()>;

pub struct Owner {
    host: Arc<Host>,
    config: Arc<LoadedConfig>,
    pub run: Run,
    pub handle: RunHandle,
    inbox: mpsc::UnboundedReceiver<OwnerMessage>,
    spans: RunSpans,
    batch: Batch,
    tasks: BTreeMap<ThreadNo, Task>,
    journals: BTreeMap<ThreadNo, Journal>,
    waiters: BTreeMap<ThreadNo, Vec<oneshot::Sender<Arc<ThreadResult>>>>,
    /// One of `limits.live_runs`.
    live_slot: Option<OwnedSemaphorePermit>,
    /// Set while the run waits for that slot: before it starts, or after it has been woken.
    queue_place: Option<Tallied>,
    /// The run takes no slot before this, since an earlier run of its conversation may need that slot.
    turn: Option<Turn>,
    suspended: bool,
    abandoned: bool,
    /// Set if the run is to be parked when the owner leaves.
    parked_reason: Option<String>,
    /// Messages that a failed replay left unanswered. Their senders wait until the owner is dropped.
    unanswered: Vec<OwnerMessage>,
}

impl Owner {
    fn new(host: Arc<Host>, config: Arc<LoadedConfig>, run: Run, turn: Option<Turn>) -> Box<Self> {
        let (sender, inbox) = mpsc::unbounded_channel();
        let mut owner = Box::new(Self {
            handle: RunHandle {
                inbox: sender,
                feed: host.sleeping_feeds.take(&run.id, run.last_seq),
                call_settled: Arc::default(),
                authority_changed: Arc::default(),
                working_copies: Arc::default(),
                queues: Arc::new(RunQueues::of(&run)),
            },
            spans: RunSpans::new(host.tracing.clone()),
            live_slot: if turn.is_none() { host.live_runs.try_take() } else { None },
            queue_place: None,
            turn,
            host,
            config,
            run,
            inbox,
            batch: Batch::default(),
            tasks: BTreeMap::new(),
            journals: BTreeMap::new(),
            waiters: BTreeMap::new(),
            suspended: false,
            abandoned: false,
            parked_reason: None,
            unanswered: Vec::new(),
        });
        if owner.run.get(ThreadNo::ROOT).is_none_or(|root| matches!(root.phase, Phase::Queued)) {
            owner.queue_unless_it_has_a_slot();
        }
        owner
    }

    fn queue_unless_it_has_a_slot(&mut self) {
        let principal = &self.handle.queues.requester.principal;
        self.queue_place = self.live_slot.is_none().then(|| self.host.queued_runs.add(principal.clone()));
    }

    /// A new run, of which nothing is on disk until [`Self::commit_first`].
    pub fn begin(
        host: Arc<Host>,
        config: Arc<LoadedConfig>,
        mut run: Run,
        root: NewThread,
        mut with: Submission,
        turn: Option<Turn>,
    ) -> Result<Box<Self>, Refusal> {
        // The queues must know these before the root is spawned.
        run.principal.clone_from(&root.birth.principal);
        run.priority = root.spawned.priority();
        let mut owner = Self::new(host, config, run, turn);
        // Every run writes its pinned config, since the store deletes a config with the last run that used it.
        owner.batch.extras.pin = Some(owner.config.pin.clone());
        with.commands.push(Command::Spawn(Box::new(root)));
        with.commands.extend(owner.live_slot.is_some().then_some(Command::Start { thread: ThreadNo::ROOT }));
        owner.submit(with)?;
        Ok(owner)
    }

    /// Not retried: until it succeeds the run does not exist, and the caller is refused.
    pub async fn commit_first(&mut self) -> Result<(), StoreError> {
        self.launch_early();
        let commit = self.take_batch();
        let written = commit::try_once(&self.host, commit.append.clone()).await;
        match &written {
            Ok(()) => {
                self.release(commit);
                if self.run.source.as_ref().is_some_and(|source| source.seq > 0) {
                    self.take_up_threads();
                }
            }
            Err(error) => {
                self.spans = RunSpans::new(self.host.tracing.clone());
                commit::watch_for_recovery(&self.host, error);
            }
        }
        written
    }

    /// Returns when the run has ended, sleeps, has been suspended, or has been taken by another owner. `Some(reason)` means
    /// that the caller must park the run.
    pub async fn work(&mut self) -> Option<String> {
        if self.journals.is_empty() || self.replay().boxed().await {
            self.decide_and_commit().await;
        }
        self.parked_reason.take().filter(|_| !self.run.has_ended())
    }

    async fn decide_and_commit(&mut self) {
        let mut writing: Option<BoxFuture<Option<Commit>>> = None;
        let mut timer: Option<(SystemTime, BoxFuture<()>)> = None;
        let mut quiet = self.quiet_timer();
        let wait = || Box::pin(wait_to_start(self.host.clone(), self.handle.queues.clone(), self.turn.take()));
        let mut next_slot = self.queue_place.is_some().then(wait);
        loop {
            if writing.is_none() {
                self.fill_batch().await;
            }
            if self.abandoned {
                return;
            }
            if writing.is_none() {
                let commit = self.take_batch();
                if !commit.append.records.is_empty() {
                    writing = Some(Box::pin(commit.write(self.host.clone())));
                } else {
                    self.release(commit);
                    if self.run.has_ended() {
                        return self.answer_while_clearing().boxed().await;
                    } else if self.suspended {
                        return;
                    }
                }
            }
            let deadline = self.run.next_deadline().filter(|_| !self.suspended);
            if timer.as_ref().map(|(at, _)| *at) != deadline.map(|(at, _)| at) {
                let wait = |at: SystemTime| at.duration_since(self.host.clock.now()).unwrap_or_default();
                timer = deadline.map(|(at, _)| (at, self.host.clock.sleep(wait(at))));
            }

            let is_all_committed = writing.is_none();
            tokio::select! {
                biased;
                written = or_never(writing.as_mut()) => {
                    let Some(commit) = written else { return };
                    writing = None;
                    // A wait for a person changes the summary.
                    if commit.append.summary.is_some() {
                        quiet = self.quiet_timer();
                    }
                    self.release(commit);
                }
                () = or_never(timer.as_mut().map(|(_, sleep)| sleep)) => {
                    timer = None;
                    if let Some((_, thread)) = deadline { self.order(Command::Expire { thread }); }
                }
                live_slot = or_never(next_slot.as_mut().filter(|_| !self.suspended)) => {
                    next_slot = None;
                    self.live_slot = Some(live_slot);
                    self.queue_place = None;
                    self.order(Command::Start { thread: ThreadNo::ROOT });
                    self.end_replay();
                }
                Some(first) = self.inbox.recv() => {
                    self.receive(first);
                    self.receive_waiting();
                }
                () = or_never(quiet.as_mut().filter(|_| is_all_committed).map(|quiet| &mut quiet.due)) => {
                    let wake_at = quiet.and_then(|timer| self.can_sleep_until(&timer));
                    if let Some(wake_at) = wake_at && self.fall_asleep(wake_at).boxed().await {
                        return;
                    }
                    quiet = self.quiet_timer();
                }
            }
        }
    }

    /// Takes in the steps that threads are about to send, so that those need no commit of their own.
    async fn fill_batch(&mut self) {
        if self.batch.expects_step {
            tokio::task::yield_now().await;
            self.receive_waiting();
        }
        self.launch_early();
    }

    /// Keeps answering messages while the working copies are deleted. That is slow for a large copy, and readers of the
    /// ended run should not wait for it.
    async fn answer_while_clearing(&mut self) {
        let working_copies = self.handle.working_copies.clone();
        let files = self.host.workspaces.clone();
        let mut clearing = std::pin::pin!(working_copies.clear_run(files, &self.run));
        while !self.abandoned {
            tokio::select! {
                biased;
                () = &mut clearing => return,
                Some(message) = self.inbox.recv() => {
                    self.receive(message);
                    // No command logs anything once the run has ended.
                    let answers = self.take_batch();
                    self.release(answers);
                }
            }
        }
    }

    fn receive_waiting(&mut self) {
        for _ in 0..MAX_MESSAGES_AT_ONCE {
            let Ok(next) = self.inbox.try_recv() else { break };
            self.receive(next);
        }
    }

    fn receive(&mut self, message: OwnerMessage) {
        match message {
            OwnerMessage::Abandon => {
                self.abandoned = true;
                self.suspended = true;
            }
            _ if self.suspended => {}
            OwnerMessage::Reconfigured => {
                self.run.rebind(self.host.bounds());
                self.handle.authority_changed.notify_waiters();
            }
            OwnerMessage::Submit(sent) => {
                let (submission, reply) = *sent;
                let is_followed_by_step = submission.is_followed_by_step;
                let logged = self.submit(submission);
                let decided = logged.map(|range| Decided {
                    run: &self.run,
                    records: &self.batch.records[range],
                    spans: &self.spans,
                });
                let Some(effect) = reply.map(|reply| reply(decided)) else { return };
                if is_followed_by_step {
                    self.batch.expects_step = true;
                    effect();
                } else {
                    self.batch.effects.push(effect);
                }
            }
            OwnerMessage::Inspect(read) => self.batch.effects.push(read(&self.run)),
            OwnerMessage::Replayed(_) => {}
            OwnerMessage::Diverged(thread, reason) => self.begin_parking(thread, reason),
            OwnerMessage::AwaitEnd(thread, waiter) => {
                self.waiters.entry(thread).or_default().push(waiter);
                self.answer_waiters(thread);
            }
            OwnerMessage::DescribeRequest(sent) => self.spans.describe_request(sent.0, sent.1),
            OwnerMessage::Retrying(thread, call, cause) => self.run.show_retry(thread, call, cause.into_proto()),
            OwnerMessage::Halted(thread) => {
                self.tasks.remove(&thread);
                self.end_if_halted(thread);
            }
            OwnerMessage::Suspend => {
                self.order(Command::Suspend);
                self.suspended = true;
                self.tasks.clear();
            }
        }
    }

    /// Submits a command that the owner itself issues. A refusal is ignored: it means that the run has moved on, and
    /// the command is no longer needed.
    fn order(&mut self, command: Command) {
        let _ = self.submit(command.into());
    }

    /// Returns where in the batch the commands' own records are. In a rerun, the source's steers come around them, in
    /// the same commit.
    fn submit(&mut self, submission: Submission) -> Result<Range<usize>, Refusal> {
        if self.run.recording.is_none() {
            return self.decide(submission);
        }
        let before: Vec<_> = submission.commands.iter().flat_map(|next| self.run.steers_due_before(next)).collect();
        for steer in before {
            self.order(steer);
        }
        let logged = self.decide(submission)?;
        let records = self.batch.records[logged.clone()].iter();
        let after: Vec<_> = records.flat_map(|record| self.run.steers_due_after(record)).collect();
        for steer in after {
            self.order(steer);
        }
        Ok(logged)
    }

    fn decide(&mut self, submission: Submission) -> Result<Range<usize>, Refusal> {
        let Submission { commands, values, values_from, earlier_turns, claim, reserved, notes, .. } = submission;
        self.batch.reserved.extend(reserved);
        let first = self.batch.records.len();
        let handled = self.run.handle(commands, self.host.clock.now(), &mut self.batch.records);
        let logged = first..self.batch.records.len();
        self.batch.records[logged.clone()].iter_mut().for_each(|record| self.spans.stamp(record));
        if let Some(event) = self.batch.records.get(first).and_then(|record| record.event.as_ref()) {
            self.batch.extras.values.extend(values);
            self.batch.extras.values_from.extend(values_from);
            self.batch.extras.earlier_turns = earlier_turns.or(self.batch.extras.earlier_turns.take());
            self.batch.extras.requests.extend(claim.as_ref().map(|claim| claim.receipt_for(event)));
            self.batch.claims.extend(claim);
        }
        if let Some(record) = self.batch.records.get_mut(first) {
            record.notes = notes;
        }
        for index in logged.clone() {
            let thread = ThreadNo::of(&self.batch.records[index]);
            match self.batch.records[index].kind() {
                Some(Kind::Started(_)) => self.batch.launches.push(thread),
                Some(Kind::Stopping(_)) => self.halt(thread),
                Some(Kind::Ended(_)) => self.retire(thread),
                _ => {}
            }
        }
        handled.map(|()| logged)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.spans.leave_open();
        if self.run.is_asleep {
            return;
        } else if !self.run.has_ended() {
            self.host.note_possible_orphan();
        }
        self.handle.feed.close();
    }
}

async fn wait_to_start(host: Arc<Host>, queues: Arc<RunQueues>, turn: Option<Turn>) -> OwnedSemaphorePermit {
    let _counted = host.metrics.queued("runs", queues.requester.priority);
    if let Some(turn) = turn {
        turn.await;
    }
    host.live_runs.wait(&queues).await
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}
