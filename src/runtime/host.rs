//! What every run shares. The clock, ids, store and model are handed in, so a test can replace any of them.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, watch};

use super::buffers::Buffers;
use super::clock::{Clock, Ids};
use super::fair_queue::FairQueue;
use super::model_slots::{ModelSlot, ModelSlots};
use super::quotas::Quotas;
use super::run_changes::RunChanges;
use super::sleeping_feeds::SleepingFeeds;
use super::slots::{DrainGuard, RunQueues, Slots};
use super::tally::Tally;
use super::watchers::Watchers;
use crate::fabric::{Limits, Quota};
use crate::model::{Endpoint, Models};
use crate::proto::{Policy, ShownLimits};
use crate::run::Bounds;
use crate::store::Store;
use crate::telemetry::{Metrics, Tracing};
use crate::tools::McpServers;
use crate::util::blocking::lock;
use crate::workers::Pools;
use crate::workspace::{FilesError, SkillFolders, Workspaces};

/// Kept low, since each read may hold a few copies of a large file or value in memory until its result is on disk.
const READS_AT_ONCE: usize = 3;

pub struct Parts {
    pub workspaces: Arc<Workspaces>,
    pub workers: Arc<Pools>,
    pub store: Arc<dyn Store>,
    pub clock: Arc<dyn Clock>,
    pub ids: Arc<dyn Ids>,
    pub tracing: Arc<Tracing>,
    pub metrics: Arc<Metrics>,
    pub limits: Limits,
}

/// Settings that are never pinned with a run. Runs always read the current ones, and a reload replaces them.
pub struct Settings {
    pub models: Models,
    pub mcp: Arc<McpServers>,
    pub policy: Arc<Policy>,
    pub skill_folders: SkillFolders,
    pub quotas: Vec<Quota>,
    /// The keys of the labels that usage is kept by.
    pub usage_labels: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    pub draining: bool,
    /// Commits that failed and are being tried again.
    pub stuck_commits: usize,
    /// A replica has no lease, or could not renew it.
    pub lease_lost: bool,
    /// Something inside the process has stopped answering, which only a restart is likely to mend.
    pub is_stuck: bool,
}

impl Health {
    /// It says only that the process is not stuck, so that a database outage does not get replicas restarted.
    pub fn is_live(self) -> bool {
        !self.is_stuck
    }

    pub fn is_ready(self) -> bool {
        self == Self::default()
    }
}

/// A `T` whose fields the compiler does not look into when it proves that a future is `Send`. Nearly every future holds the
/// host, and walking all the types in its adapters for each of them took a quarter of this crate's compile time.
type Opaque<T> = Box<dyn Borrow<T> + Send + Sync>;

pub struct Host {
    parts: Opaque<Parts>,
    settings: Opaque<Mutex<Arc<Settings>>>,
    pub health: watch::Sender<Health>,
    pub live_runs: Slots,
    pub queued_runs: Tally,
    pub quotas: Arc<Quotas>,
    pub sleeping_feeds: SleepingFeeds,
    pub run_changes: Arc<RunChanges>,
    /// Set in a server. A command that only works on its own run lets none sleep, and wakes none.
    lets_runs_sleep: AtomicBool,
    pool_queues: Mutex<BTreeMap<String, Arc<FairQueue>>>,
    pub watchers: Watchers,
    pub buffers: Buffers,
    pub model_slots: ModelSlots,
    pub background_slots: Arc<Semaphore>,
    command_slots: Slots,
    read_slots: Slots,
    /// Separate from `read_slots`, since a run keeps its slot while a commit is retried.
    callers_read_slots: Slots,
    /// The queues for work that has no run owner: accepting an ended run's change, and callers' reads.
    pub unowned: Arc<RunQueues>,
    /// Set when the database may list us as owner of a run that has no task here.
    pub may_have_orphans: AtomicBool,
    repository_identity: OnceCell<String>,
}

impl std::ops::Deref for Host {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        (*self.parts).borrow()
    }
}

impl Host {
    pub fn new(parts: Parts, settings: Settings) -> Self {
        let usual_commands = || std::thread::available_parallelism().map_or(8, |cores| (cores.get() * 2).max(8));
        let model_slots = ModelSlots::new(parts.limits.model_calls.0);
        model_slots.share_among(&settings.models.endpoint_ids());
        Self {
            settings: Box::new(Mutex::new(Arc::new(settings))),
            health: watch::Sender::default(),
            live_runs: Slots::new("runs", parts.limits.live_runs.0),
            queued_runs: Tally::default(),
            quotas: Arc::new(Quotas::new(
                parts.store.clone(),
                parts.clock.clone(),
                parts.ids.clone(),
                parts.metrics.clone(),
            )),
            sleeping_feeds: SleepingFeeds::default(),
            run_changes: Arc::new(RunChanges::new(parts.store.clone(), parts.clock.clone())),
            lets_runs_sleep: AtomicBool::default(),
            pool_queues: Mutex::default(),
            watchers: Watchers::new(&parts.limits),
            buffers: Buffers::new(parts.limits.buffer_bytes.0),
            model_slots,
            background_slots: Arc::new(Semaphore::new(parts.limits.background_commands.min(Semaphore::MAX_PERMITS))),
            read_slots: Slots::new("reads", READS_AT_ONCE),
            callers_read_slots: Slots::new("reads", READS_AT_ONCE),
            command_slots: Slots::new("commands", parts.limits.commands.map_or_else(usual_commands, |max| max.0)),
            unowned: Arc::new(RunQueues::of_no_run()),
            may_have_orphans: AtomicBool::default(),
            repository_identity: OnceCell::new(),
            parts: Box::new(parts),
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        lock((*self.settings).borrow()).clone()
    }

    pub fn replace_settings(&self, settings: Settings) {
        self.model_slots.share_among(&settings.models.endpoint_ids());
        *lock((*self.settings).borrow()) = Arc::new(settings);
        self.quotas.distrust_holds();
    }

    pub fn let_runs_sleep(&self) {
        self.lets_runs_sleep.store(true, SeqCst);
    }

    pub fn lets_runs_sleep(&self) -> bool {
        self.lets_runs_sleep.load(SeqCst)
    }

    /// Where calls wait for a worker of `pool`.
    pub fn pool_queue(&self, pool: &str) -> Arc<FairQueue> {
        lock(&self.pool_queues).entry(pool.to_owned()).or_default().clone()
    }

    pub fn bounds(&self) -> Bounds {
        let Limits { threads_per_run: threads, inbox_messages, .. } = self.limits;
        Bounds { threads, inbox: inbox_messages.0, policy: self.settings().policy.clone(), shown: self.shown_limits() }
    }

    pub fn shown_limits(&self) -> ShownLimits {
        ShownLimits {
            input_shown_bytes: self.limits.input_shown_bytes.0 as u64,
            child_result_bytes: self.limits.child_result_bytes.0 as u64,
            value_bytes: self.limits.value_bytes.0 as u64,
            may_ask_user: false,
        }
    }

    pub fn note_possible_orphan(&self) {
        self.may_have_orphans.store(true, SeqCst);
    }

    pub fn is_draining(&self) -> bool {
        self.health.borrow().draining
    }

    pub async fn repository_identity(&self) -> Result<&str, FilesError> {
        let read = || self.workspaces.work(|_, repository| repository.identity());
        self.repository_identity.get_or_try_init(read).await.map(String::as_str)
    }

    /// Waits for a slot, to be held only while a request is in flight. None is granted while the endpoint has asked for
    /// a pause, nor during a drain unless `finishing` is set. Set that for work that holds a [`DrainGuard`], since the
    /// drain is waiting for it.
    pub async fn model_slot(&self, queues: &RunQueues, endpoint: &Endpoint, finishing: bool) -> ModelSlot<'_> {
        loop {
            let slot = self.model_slots.take(&endpoint.id, queues, &self.metrics).await;
            let Some(pause) = endpoint.pause_left(self.clock.now()) else {
                return if finishing { slot } else { self.unless_draining(slot).await };
            };
            drop(slot);
            // Add jitter, so that the waiting calls do not all hit the rate limit again at once.
            self.clock.sleep(pause.mul_f64(1.0 + (self.ids.seed() % 250) as f64 / 1000.0)).await;
        }
    }

    /// Held while a command runs.
    pub async fn command_slot(&self, queues: &RunQueues) -> OwnedSemaphorePermit {
        self.command_slots.take(queues, &self.metrics).await
    }

    /// Held while a tool has a whole file or value in memory.
    pub async fn read_slot(&self, queues: &RunQueues) -> OwnedSemaphorePermit {
        self.read_slots.take(queues, &self.metrics).await
    }

    /// As `read_slot`, for a caller's request.
    pub async fn callers_read_slot(&self) -> OwnedSemaphorePermit {
        self.callers_read_slots.take(&self.unowned, &self.metrics).await
    }

    pub async fn drain_guard(&self, queues: &RunQueues) -> DrainGuard {
        self.unless_draining(queues.drain.clone().read_owned().await).await
    }

    /// Never returns once the server is draining: no new work may begin, so the task waits until its run is suspended.
    async fn unless_draining<T>(&self, granted: T) -> T {
        if self.is_draining() {
            drop(granted);
            return std::future::pending().await;
        }
        granted
    }
}
