//! All that a behaviour can do. Each step has a key; one whose result is in the log returns it and does nothing.

mod attempts;
mod authority;
mod blackboard;
mod children;
mod files;
mod model;
mod step;
mod work;
mod worker;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use authority::Leave;
use backon::{BackoffBuilder, ExponentialBuilder};
pub use children::{Child, Delegation};
pub use files::{ReviewOrder, Standing};
pub use work::{StepOutcome, ToolOutcome, ToolProgress};

use self::step::Step;
use super::handle::{Message, RunHandle, Submission};
use super::journal::{Journal, Logged, StepKind};
use super::signals::Signals;
use super::slots::DrainGuard;
use super::values::{self, MAX_VALUES_IN_EVENT, Shelf};
use super::{Conclusion, Host, Roster};
use crate::blocking::lock;
use crate::fabric::{Definition, Limits, Profile, without_ordinals};
use crate::failure::{CANNOT_RESUME, Category, Failure};
use crate::keys;
use crate::proto::{Assignment, Detail, Error, Fallback, Kind, ShownLimits, ThreadResult, Value};
use crate::run::{Command, Run, ThreadId, ThreadNo};
use crate::store::StoreError;

/// One thread's way to the world.
///
/// A `key` names a step. It must be unique within the thread and the same after a restart, like `turn/3`.
pub struct Context {
    thread: Arc<Shared>,
    /// Put before every key.
    scope: String,
    /// The `step_started` or `tool_call` that calls made through this context belong to.
    step: u64,
    /// Shared by all the contexts of one tool call or step.
    drain_guard: Arc<Mutex<Option<DrainGuard>>>,
}

struct Shared {
    host: Arc<Host>,
    roster: Arc<Roster>,
    owner: RunHandle,
    id: ThreadId,
    path: Arc<str>,
    profile: Arc<Profile>,
    assignment: Arc<Assignment>,
    input_keys: Vec<String>,
    run_inputs: Arc<[String]>,
    max_parallel: usize,
    /// The principal and the session.
    memory: Option<(String, String)>,
    signals: Arc<Signals>,
    journal: Mutex<Journal>,
    /// It had begun before a restart. Any other thread has an empty journal.
    is_resumed: bool,
    has_diverged: AtomicBool,
    /// The keys that code outside this crate has used.
    chosen_keys: Mutex<BTreeSet<String>>,
    notes: Mutex<Notes>,
    shown_limits: ShownLimits,
}

struct Notes {
    all: Vec<String>,
    /// How many of them are in the log.
    logged: usize,
}

impl Notes {
    fn take_unlogged(&mut self) -> Vec<String> {
        let first = std::mem::replace(&mut self.logged, self.all.len());
        self.all[first..].to_vec()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.owner.send(Message::Halted(self.id.no));
    }
}

fn stopped() -> Failure {
    Failure::new(Category::Cancelled, "cancelled", "the thread is being stopped")
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(Category::Dependency, "store_unavailable", error)
    }
}

impl Context {
    pub(super) fn new(
        host: &Arc<Host>,
        roster: &Arc<Roster>,
        owner: &RunHandle,
        run: &Run,
        no: ThreadNo,
        journal: Option<Journal>,
        signals: Arc<Signals>,
    ) -> Self {
        let thread = &run[no];
        let is_resumed = journal.is_some();
        let mut journal = journal.unwrap_or_default();
        let notes = std::mem::take(&mut journal.notes);
        let shared = Shared {
            host: host.clone(),
            roster: roster.clone(),
            owner: owner.clone(),
            id: run.id.thread(no),
            path: thread.path.clone(),
            profile: roster.definition.profiles.get(&thread.profile).cloned().unwrap_or_default(),
            assignment: thread.assignment.clone(),
            input_keys: thread.input_keys.clone(),
            // A reviewer starts with nothing but what the host gives it.
            run_inputs: if thread.reviews.is_some() { Arc::default() } else { run.input_names.clone() },
            max_parallel: run.max_parallel(no),
            memory: (!run.session.is_empty() && thread.reviews.is_none())
                .then(|| (run.principal.clone(), run.session.clone())),
            signals,
            is_resumed,
            has_diverged: AtomicBool::default(),
            journal: Mutex::new(journal),
            chosen_keys: Mutex::default(),
            notes: Mutex::new(Notes { logged: notes.len(), all: notes }),
            shown_limits: thread.shown_limits.unwrap_or_else(|| host.shown_limits()),
        };
        Self { thread: Arc::new(shared), scope: String::new(), step: 0, drain_guard: Arc::default() }
    }

    /// What the thread is asked to do.
    pub fn goal(&self) -> &str {
        &self.thread.assignment.goal
    }

    /// Profile names from the root down to this thread.
    pub fn path(&self) -> &str {
        &self.thread.path
    }

    /// Adds a line to the result's `notes`.
    pub fn note(&self, note: impl Into<String>) {
        let (note, mut notes) = (note.into(), lock(&self.thread.notes));
        if !notes.all.contains(&note) {
            notes.all.push(note);
        }
    }

    pub(crate) fn is_root(&self) -> bool {
        self.thread.id.no == ThreadNo::ROOT
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.thread.profile
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.thread.roster.definition
    }

    /// The server's limits as they are now. They may decide only what is then logged, or replay would go another way.
    pub(crate) fn limits(&self) -> &Limits {
        &self.thread.host.limits
    }

    /// The limits that shape the thread's requests, which no restart changes.
    pub(crate) fn shown_limits(&self) -> ShownLimits {
        self.thread.shown_limits
    }

    pub(crate) fn max_parallel(&self) -> usize {
        self.thread.max_parallel
    }

    /// The same thread, with keys of its own.
    pub(crate) fn scoped(&self, name: &str) -> Self {
        Self { scope: format!("{}{}", self.scope, keys::within(name, "")), ..self.copy() }
    }

    fn copy(&self) -> Self {
        Self {
            thread: self.thread.clone(),
            scope: self.scope.clone(),
            step: self.step,
            drain_guard: self.drain_guard.clone(),
        }
    }

    /// For one piece of work that a drain may have to wait for. Keep it until that work's result is logged.
    pub(crate) fn for_call(&self) -> Self {
        Self { drain_guard: Arc::default(), ..self.copy() }
    }

    /// From here a drain waits for this call. During a drain it never returns, so nothing begins.
    async fn hold_up_drain(&self) {
        if !self.holds_up_drain() {
            let guard = self.thread.host.drain_guard(&self.thread.owner.traffic).await;
            *lock(&self.drain_guard) = Some(guard);
        }
    }

    fn holds_up_drain(&self) -> bool {
        lock(&self.drain_guard).is_some()
    }

    /// For a call that goes back to waiting, with nothing begun.
    fn release_drain(&self) {
        *lock(&self.drain_guard) = None;
    }

    /// For what is done inside the tool call or step that was logged at `seq`.
    pub(crate) fn within(&self, name: &str, seq: u64) -> Self {
        Self { step: seq, ..self.scoped(name) }
    }

    /// Resolves while a steer waits for a request to carry it.
    pub(crate) async fn steered(&self) {
        self.thread.signals.until(|mailbox| mailbox.has_mail).await;
    }

    /// Resolves once a steer that was logged after `seq` has asked to interrupt.
    async fn interrupted_after(&self, seq: u64) {
        self.thread.signals.until(|mailbox| mailbox.last_interrupt > seq).await;
    }

    fn no(&self) -> ThreadNo {
        self.thread.id.no
    }

    fn shelf(&self) -> Shelf {
        Shelf::new(&self.thread.id.run)
    }

    async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Run, ThreadNo) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let no = self.no();
        self.thread.owner.inspect_for_thread(move |run| read(run, no)).await.map_err(|_| stopped())
    }

    /// The value behind a reference; any other value as it is.
    pub(crate) async fn resolve(&self, value: Value) -> Result<Value, Failure> {
        if value.as_reference().is_none() {
            return Ok(value);
        }
        self.read_store(|| values::resolve(&*self.thread.host.store, value.clone())).await
    }

    /// A read that finds the store away is tried again for as long as the thread lives, as a commit is.
    async fn read_store<T, F>(&self, read: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let waits =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(2));
        let mut waits = waits.without_max_times().build();
        loop {
            match Box::pin(read()).await {
                Err(StoreError::Unavailable(error)) => {
                    tracing::warn!(run_id = %self.thread.id.run, path = self.path(), error, "a read failed and will be retried");
                }
                other => return Ok(other?),
            }
            self.thread.host.clock.sleep(waits.next().unwrap_or_default()).await;
        }
    }

    async fn text_of(&self, value: Option<Value>) -> Result<String, Failure> {
        Ok(self.resolve(value.unwrap_or_default()).await?.as_str().unwrap_or_default().to_owned())
    }

    /// The failure that [`Self::report_error`] logged under `key` before a restart.
    pub(crate) async fn logged_error(&self, key: &str) -> Result<Option<Failure>, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Error(error) => Some(Failure::from_proto(error)),
            _ => None,
        };
        Ok(match self.keyed_step(key, StepKind::Error, read).await? {
            Step::Finished(failure) => Some(failure),
            Step::ToDo { .. } => None,
        })
    }

    pub(crate) async fn report_error(&self, key: &str, error: Error) -> Result<(), Failure> {
        self.report(key, StepKind::Error, Kind::Error(error)).await
    }

    pub(crate) async fn report_fallback(&self, key: &str, fallback: Fallback) -> Result<(), Failure> {
        self.report(key, StepKind::Fallback, Kind::Fallback(fallback)).await
    }

    async fn report(&self, key: &str, kind: StepKind, event: Kind) -> Result<(), Failure> {
        if let Step::ToDo { key, .. } = self.keyed_step(key, kind, Some).await? {
            self.commit(Command::Report { thread: self.no(), key, event }, self.shelf()).await?;
        }
        Ok(())
    }

    /// Logs what `observe` finds, with the children whose results that hands over, and returns the same on replay.
    pub(crate) async fn checkpoint(
        &self,
        key: &str,
        name: &'static str,
        observe: impl Future<Output = Result<(String, Vec<Child>), Failure>>,
    ) -> Result<String, Failure> {
        let read = |logged: Logged| match logged.record.detail? {
            Detail::Observed(observed) => Some(observed),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::Checkpoint, read).await? {
            Step::Finished(observed) => return self.text_of(Some(observed)).await,
            Step::ToDo { key, .. } => key,
        };
        let (text, collected) = observe.await?;
        let mut shelf = self.shelf();
        let (observed, collected) = (shelf.one(Value::text(&text)), Child::numbers(&collected));
        self.commit(Command::Checkpoint { thread: self.no(), key, name, observed, collected }, shelf).await?;
        Ok(text)
    }

    /// As [`Self::checkpoint`], but a failure is logged too, so that replay takes the same way from it.
    pub(crate) async fn checkpoint_outcome(
        &self,
        key: &str,
        name: &'static str,
        observe: impl Future<Output = Result<String, Failure>>,
    ) -> Result<String, Failure> {
        let failed = keys::failed(key);
        if let Some(failure) = self.logged_error(&failed).await? {
            return Err(failure);
        }
        let outcome = self.checkpoint(key, name, async { Ok((observe.await?, Vec::new())) }).await;
        if let Err(failure) = &outcome {
            self.report_error(&failed, failure.clone().into_proto()).await?;
        }
        outcome
    }

    /// What earlier runs of this session did at this path, a line each. Empty without a session.
    pub async fn memory(&self) -> Result<String, Failure> {
        let Some((principal, session)) = &self.thread.memory else { return Ok(String::new()) };
        let recalled = async {
            let path = without_ordinals(self.path());
            let lines = self.read_store(|| self.thread.host.store.recall(principal, session, &path)).await?;
            Ok((lines.join("\n"), Vec::new()))
        };
        Box::pin(self.checkpoint(keys::MEMORY, "memory", recalled)).await
    }

    /// Ends the thread, unless it has a steer or a child's result that its model has not seen. Says whether it has ended.
    /// Ending and looking are one command, so nothing can arrive between them.
    pub(crate) async fn finish_unless_mail(&self, key: &str, conclusion: Conclusion) -> Result<bool, Failure> {
        let Step::ToDo { key, .. } = self.keyed_step(key, StepKind::Checkpoint, Some).await? else { return Ok(false) };
        let (command, shelf) = self.last_word(Ok(conclusion), Some(key));
        let no = self.no();
        let submission = Submission { values: shelf.stored, ..command.into() };
        self.submit(submission, move |decided| decided.run[no].ended.is_some()).await
    }

    /// Ends the thread with what its behaviour returned.
    pub(super) async fn finish(&self, concluded: Result<Conclusion, Failure>) {
        if concluded.as_ref().is_err_and(|failure| failure.code() == CANNOT_RESUME) {
            // No other build would get further, so this is no divergence.
            self.until_run_has_replayed().await;
        } else if self.before_new_work().await.is_err() {
            return;
        }
        let (command, shelf) = self.last_word(concluded, None);
        self.thread.owner.tell(Submission { values: shelf.stored, ..command.into() });
    }

    fn last_word(&self, concluded: Result<Conclusion, Failure>, unless_mail: Option<String>) -> (Command, Shelf) {
        let mut shelf = self.shelf();
        let (mut result, artifacts) = match concluded {
            Err(failure) => (ThreadResult::stopped_by(failure), Default::default()),
            Ok(Conclusion { outcome, summary, output, artifacts, error, .. }) => {
                if artifacts.len() > MAX_VALUES_IN_EVENT {
                    self.note(format!("only the first {MAX_VALUES_IN_EVENT} artifacts were kept"));
                }
                let (output, error) = (output.map(|output| shelf.one(output)), error.map(Failure::into_proto));
                let result =
                    ThreadResult { outcome: outcome.into(), summary, output, error, ..ThreadResult::default() };
                (result, shelf.many(artifacts.into_iter().take(MAX_VALUES_IN_EVENT)))
            }
        };
        result.notes.clone_from(&lock(&self.thread.notes).all);
        (Command::Finish { thread: self.no(), result: Box::new(result), artifacts, unless_mail }, shelf)
    }
}
