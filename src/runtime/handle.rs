//! How threads and callers talk to a run's owner.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, oneshot};

use super::feed::Feed;
use super::quotas::Reserved;
use super::requests::Claim;
use super::slots::RunQueues;
use super::working_copies::WorkingCopies;
use crate::failure::Failure;
use crate::proto::{Record, ThreadResult};
use crate::run::{Command, Refusal, Run, RunId, ThreadNo};
use crate::store::{StoredTurns, StoredValue};
use crate::telemetry::{RequestFacts, RunSpans};

/// An action, such as a reply, that runs only once everything decided before it is on disk.
pub type Effect = Box<dyn FnOnce() + Send>;

/// The run just after a decision, and what that decision logged.
pub struct Decided<'a> {
    pub run: &'a Run,
    pub records: &'a [Record],
    pub spans: &'a RunSpans,
}

type OnDecided = Box<dyn FnOnce(Result<Decided<'_>, Refusal>) -> Effect + Send>;

#[derive(Default)]
pub struct Submission {
    pub commands: Vec<Command>,
    pub values: Vec<StoredValue>,
    /// See `Extras::values_from`.
    pub values_from: Vec<RunId>,
    pub earlier_turns: Option<Box<StoredTurns>>,
    pub claim: Option<Claim>,
    /// Kept until the commit, which counts what was used in its place.
    pub reserved: Option<Reserved>,
    /// Logged with the first record.
    pub notes: Vec<String>,
    /// Answer once it is decided, and not once it is on disk. That is only for a result whose thread does nothing
    /// outside the log before it has committed another step, so that the two can share a commit.
    pub is_followed_by_step: bool,
}

/// Large payloads are boxed, since every inbox allocates room for 32 messages from the start.
pub enum OwnerMessage {
    Submit(Box<(Submission, Option<OnDecided>)>),
    /// Unlike a submission, it is answered during replay too.
    Inspect(Box<dyn FnOnce(&Run) -> Effect + Send>),
    /// The thread has come to the end of its log.
    Replayed(ThreadNo),
    /// Replay of the thread does not match its log. The string is the reason for parking the run.
    Diverged(ThreadNo, String),
    AwaitEnd(ThreadNo, oneshot::Sender<Arc<ThreadResult>>),
    DescribeRequest(Box<(u64, RequestFacts)>),
    /// The thread's model call with this `seq` has failed, and is being retried.
    Retrying(ThreadNo, u64, Failure),
    /// The thread's future has been dropped, and with it any stream that it had open.
    Halted(ThreadNo),
    /// The host's policy may have changed.
    Reconfigured,
    Suspend,
    /// Stop everything and write nothing: the lease may run out, or a drain has stopped waiting for the last commit.
    Abandon,
}

/// The owner has left: the run has ended, or will go on in another process.
#[derive(Debug)]
pub struct Gone;

#[derive(Clone)]
pub struct RunHandle {
    /// Unbounded, since each sender has a bounded number of messages in flight and some must send while dropping.
    pub inbox: mpsc::UnboundedSender<OwnerMessage>,
    pub feed: Arc<Feed>,
    /// Woken when a model call ends, which frees the tokens that it had reserved.
    pub call_settled: Arc<Notify>,
    /// Woken when a policy is set, or an approval or a question is settled.
    pub authority_changed: Arc<Notify>,
    pub working_copies: Arc<WorkingCopies>,
    pub queues: Arc<RunQueues>,
}

impl From<Command> for Submission {
    fn from(command: Command) -> Self {
        Self { commands: vec![command], ..Self::default() }
    }
}

impl RunHandle {
    pub fn send(&self, message: OwnerMessage) {
        // If the owner has gone, the message is dropped with its reply channel, which tells the sender.
        let _ = self.inbox.send(message);
    }

    /// Sends at once, not when first polled, so that calls keep their order. `read` sees the state right after
    /// the decision, and what it returns is handed over once that state is committed.
    pub fn submit<T, F>(
        &self,
        submission: Submission,
        read: F,
    ) -> impl Future<Output = Result<Result<T, Refusal>, Gone>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(Decided<'_>) -> T + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let reply: OnDecided = Box::new(move |decided| {
            let outcome = decided.map(read);
            Box::new(move || drop(answer.send(outcome)))
        });
        self.send(OwnerMessage::Submit(Box::new((submission, Some(reply)))));
        async { answered.await.map_err(|_| Gone) }
    }

    pub async fn inspect<T: Send + 'static>(&self, read: impl FnOnce(&Run) -> T + Send + 'static) -> Result<T, Gone> {
        self.submit(Submission::default(), |decided| read(decided.run)).await?.map_err(|_| Gone)
    }

    /// As [`Self::inspect`], but answered during replay too, which the run's own threads need.
    pub async fn inspect_for_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Run) -> T + Send + 'static,
    ) -> Result<T, Gone> {
        let (answer, answered) = oneshot::channel();
        self.send(OwnerMessage::Inspect(Box::new(move |run| {
            let found = read(run);
            Box::new(move || drop(answer.send(found)))
        })));
        answered.await.map_err(|_| Gone)
    }

    /// Submits, and wants no answer.
    pub fn tell(&self, submission: impl Into<Submission>) {
        self.send(OwnerMessage::Submit(Box::new((submission.into(), None))));
    }
}
