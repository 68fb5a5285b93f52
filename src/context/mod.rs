//! The [`Context`] that a behaviour holds: its thread's identity, and the keyed step. A step whose result is in the log
//! returns that result and does no work. Children, files, models, tools and workers are views of the context, each in a
//! file of its own.

mod attempts;
mod behaviour;
mod blackboard;
mod checkpoints;
mod children;
mod commands;
mod conclusion;
mod conversation;
mod conversation_facts;
mod dispatch;
mod earlier_change;
mod ending;
mod files;
pub mod journal;
mod keyed_step;
mod model;
mod model_call;
mod model_chain;
mod pipeline_steps;
mod profiles;
mod questions;
mod quotas;
mod reuse;
mod source_facts;
mod tool_calls;
mod tool_outcome;
mod verification;
mod worker;
mod worker_cancel;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;

pub use self::behaviour::Behaviour;
pub use self::children::{Child, Delegation};
pub use self::commands::BackgroundCommand;
pub use self::conclusion::Conclusion;
use self::conversation_facts::ConversationFacts;
pub use self::conversation_facts::Handed;
pub use self::dispatch::DispatchedCall;
pub use self::journal::Journal;
pub use self::model_call::LoggedReply;
pub use self::pipeline_steps::{Code, StepOutcome};
pub use self::profiles::{Profiles, Traits};
use self::source_facts::SourceFacts;
pub use self::tool_calls::ToolProgress;
pub use self::tool_outcome::ToolOutcome;
pub use self::verification::{ReviewOrder, VerificationState};
use crate::fabric::{Definition, Limits, Profile};
use crate::failure::{Category, Failure};
use crate::proto::{Assignment, ShownLimits, Value};
use crate::run::{Editing, Run, ThreadId, ThreadNo, keys};
pub use crate::runtime::HISTORY_KEY;
use crate::runtime::{DrainGuard, Host, KeepAwake, OwnerMessage, RunHandle, Signals, ValueBatch, values};
use crate::store::StoreError;
use crate::util::blocking::lock;

/// A thread's handle for everything that it does, such as reading inputs, calling models and delegating.
///
/// A `key` names a step. It must be unique within the thread and the same after a restart, like `turn/3`.
pub struct Context {
    thread: Arc<Shared>,
    /// The prefix of every step key used through this context.
    scope: String,
    /// The `step_started` or `tool_call` that calls made through this context belong to.
    step: u64,
    /// Shared by all the contexts of one tool call or step.
    drain_guard: Arc<Mutex<Option<DrainGuard>>>,
    /// Set within a model's tool call.
    editing: Option<Arc<Editing>>,
}

struct Shared {
    host: Arc<Host>,
    profiles: Arc<Profiles>,
    owner: RunHandle,
    id: ThreadId,
    path: Arc<str>,
    profile: Arc<Profile>,
    assignment: Arc<Assignment>,
    /// It replaces `assignment` once the thread has taken over an earlier run's change, with its checks and criteria.
    wider_assignment: OnceLock<Arc<Assignment>>,
    conversation: Option<Box<ConversationFacts>>,
    /// Set in a fork, a rerun or a test case.
    source: Option<SourceFacts>,
    input_keys: Vec<String>,
    run_inputs: Arc<[String]>,
    /// The root's, which quotas go by.
    run_labels: Arc<BTreeMap<String, String>>,
    /// The only pools that the run may call, if there is such a list.
    pools: Option<Arc<[String]>>,
    max_parallel: usize,
    /// The principal and the session whose memory the thread reads. `None` without a session, and for a reviewer.
    memory: Option<(String, String)>,
    signals: Arc<Signals>,
    journal: Mutex<Journal>,
    /// Whether the thread began before a restart. If not, its journal is empty.
    is_resumed: bool,
    engine: u32,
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
        self.owner.send(OwnerMessage::Halted(self.id.no));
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
    pub(crate) fn new(
        host: &Arc<Host>,
        profiles: &Arc<Profiles>,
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
            profiles: profiles.clone(),
            owner: owner.clone(),
            id: run.id.thread(no),
            path: thread.path.clone(),
            profile: profiles.of_thread(run, no),
            assignment: thread.assignment.clone(),
            wider_assignment: OnceLock::new(),
            conversation: ConversationFacts::of(run, no),
            source: SourceFacts::of(run),
            input_keys: thread.input_keys.clone(),
            // A reviewer starts with nothing but what the host gives it.
            run_inputs: if thread.reviews.is_some() { Arc::default() } else { run.input_names.clone() },
            run_labels: run[ThreadNo::ROOT].labels.clone(),
            pools: run.pools.clone(),
            max_parallel: run.max_parallel(no),
            memory: (!run.session.is_empty() && thread.reviews.is_none())
                .then(|| (run.principal.clone(), run.session.clone())),
            signals,
            is_resumed,
            engine: thread.engine,
            has_diverged: AtomicBool::default(),
            journal: Mutex::new(journal),
            chosen_keys: Mutex::default(),
            notes: Mutex::new(Notes { logged: notes.len(), all: notes }),
            shown_limits: thread.shown_limits.unwrap_or_else(|| host.shown_limits()),
        };
        Self { thread: Arc::new(shared), scope: String::new(), step: 0, drain_guard: Arc::default(), editing: None }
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
        let note = note.into();
        let mut notes = lock(&self.thread.notes);
        if !notes.all.contains(&note) {
            notes.all.push(note);
        }
    }

    fn principal(&self) -> &str {
        &self.thread.owner.queues.requester.principal
    }

    /// Keeps the run from sleeping, for work that sleep would cut off and that the log does not show.
    pub(crate) fn keep_awake(&self) -> KeepAwake {
        self.thread.owner.queues.keep_awake()
    }

    pub(crate) fn is_root(&self) -> bool {
        self.thread.id.no == ThreadNo::ROOT
    }

    pub(crate) fn assignment(&self) -> &Assignment {
        self.thread.wider_assignment.get().unwrap_or(&self.thread.assignment)
    }

    pub(crate) fn host(&self) -> &Host {
        &self.thread.host
    }

    pub(crate) fn profile(&self) -> &Profile {
        &self.thread.profile
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.thread.profiles.definition
    }

    /// The server's current limits. They can change over a restart, so use them only for decisions that are then
    /// logged. Otherwise replay could diverge.
    pub(crate) fn limits(&self) -> &Limits {
        &self.thread.host.limits
    }

    /// The limits that shape the thread's requests, which no restart changes.
    pub(crate) fn shown_limits(&self) -> ShownLimits {
        self.thread.shown_limits
    }

    /// False for a thread that release 0.1.0 began. Its log may hold an answer that passed then and would not now, so
    /// it keeps the rules of that release for what counts as an answer.
    pub(crate) fn reads_strictly(&self) -> bool {
        self.thread.engine >= 1
    }

    pub(crate) fn max_parallel(&self) -> usize {
        self.thread.max_parallel
    }

    /// A context for the same thread, whose step keys are prefixed with `name`.
    pub(crate) fn scoped(&self, name: &str) -> Self {
        Self { scope: format!("{}{}", self.scope, keys::within(name, "")), ..self.copy() }
    }

    fn copy(&self) -> Self {
        Self {
            thread: self.thread.clone(),
            scope: self.scope.clone(),
            step: self.step,
            drain_guard: self.drain_guard.clone(),
            editing: self.editing.clone(),
        }
    }

    /// A context with its own drain guard, for one piece of work that a drain may have to wait for. Keep it until that
    /// work's result is logged.
    pub(crate) fn for_call(&self) -> Self {
        Self { drain_guard: Arc::default(), ..self.copy() }
    }

    /// A context for one try at a model's tool call.
    pub(crate) fn editing(&self, editing: Editing) -> Self {
        Self { editing: Some(Arc::new(editing)), ..self.copy() }
    }

    /// Makes a drain wait for this call from now on. If a drain has begun this never returns, so no new work starts.
    async fn hold_up_drain(&self) {
        if !self.holds_up_drain() {
            let guard = self.thread.host.drain_guard(&self.thread.owner.queues).await;
            *lock(&self.drain_guard) = Some(guard);
        }
    }

    fn holds_up_drain(&self) -> bool {
        lock(&self.drain_guard).is_some()
    }

    /// Stops a drain from waiting for this call, as when the call goes back to waiting with nothing begun.
    fn release_drain(&self) {
        *lock(&self.drain_guard) = None;
    }

    /// A scoped context for the work inside the tool call or step that was logged at `seq`.
    pub(crate) fn within(&self, name: &str, seq: u64) -> Self {
        Self { step: seq, ..self.scoped(name) }
    }

    pub(crate) fn has_unread_steer(&self) -> bool {
        self.thread.signals.now().has_unread_steer
    }

    /// Resolves as soon as the thread has an unread steer.
    pub(crate) async fn steered(&self) {
        self.thread.signals.until(|signals| signals.has_unread_steer).await;
    }

    /// Resolves once a steer that was logged after `seq` has asked to interrupt.
    async fn interrupted_after(&self, seq: u64) {
        self.thread.signals.until(|signals| signals.last_interrupt > seq).await;
    }

    fn no(&self) -> ThreadNo {
        self.thread.id.no
    }

    fn value_batch(&self) -> ValueBatch {
        ValueBatch::new(&self.thread.id.run)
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

    /// Runs `read`, and retries while the store is unavailable. Like a commit, it keeps trying as long as the thread
    /// lives.
    async fn read_store<T, F>(&self, read: impl Fn() -> F + Send + Sync) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, StoreError>> + Send,
    {
        let waits =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(2));
        let mut waits = waits.without_max_times().build();
        loop {
            match read().boxed().await {
                Err(StoreError::Unavailable(error)) => {
                    tracing::warn!(run_id = %self.thread.id.run, path = self.path(), error, "a read failed and will be retried");
                }
                other => return Ok(other?),
            }
            self.thread.host.clock.sleep(waits.next().unwrap_or_default()).await;
        }
    }

    pub(crate) async fn text_of(&self, value: Option<Value>) -> Result<String, Failure> {
        Ok(self.resolve(value.unwrap_or_default()).await?.as_str().unwrap_or_default().to_owned())
    }
}
