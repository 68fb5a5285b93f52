//! The runs of one server: the verbs and queries that callers use, recovery, leases, retention and shutdown. It knows
//! no kind of agent.

mod changes;
mod conversations;
mod forks;
mod keyed_locks;
mod leases;
mod liveness;
mod migration;
mod parking;
mod patches;
mod permissions;
mod queries;
mod recovery;
mod retention;
mod root_options;
mod shutdown;
mod sources;
mod spawning;
mod streams;
mod verbs;
mod waking;
mod watching_runs;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

pub use self::forks::SourceOrder;
use self::keyed_locks::KeyedLocks;
pub use self::root_options::RootOptions;
pub use self::sources::Derived;
pub use self::spawning::{Scopes, SpawnOrder};
pub use self::streams::{CallOptions, WatchOrder};
pub use self::verbs::SteerOrder;
use crate::fabric::{Definition, Limits};
use crate::owner::{BuildBehaviours, LoadedConfig, Owner};
use crate::run::{Run, RunId};
use crate::runtime::{Buffers, Health, Host, OwnerMessage, Parts, Rejection, Requests, RunHandle, Settings};
use crate::store::{ConversationName, Migration, Store, StoreError};
use crate::util::blocking::lock;

#[derive(Clone)]
struct LiveRun {
    handle: RunHandle,
    principal: Arc<str>,
    config: Arc<LoadedConfig>,
}

type LiveRuns = Mutex<BTreeMap<RunId, LiveRun>>;

/// A pinned config, or why this build cannot run it.
type Pinned = Result<Arc<LoadedConfig>, String>;

pub struct Scheduler {
    host: Arc<Host>,
    config: Mutex<Arc<LoadedConfig>>,
    build_behaviours: BuildBehaviours,
    live: Arc<LiveRuns>,
    requests: Requests,
    /// Held by a Spawn into a conversation, so that this server's Spawns take their places in the order that they came.
    spawning: KeyedLocks<ConversationName>,
    /// Held while a run is woken, and while a stream is opened on one that may sleep.
    waking: KeyedLocks<RunId>,
    /// The configs of earlier runs, by their hashes.
    pinned: Mutex<BTreeMap<String, Pinned>>,
    /// Held from the claim of a run until it has an owner or is parked, so that no run is resumed twice. Those who
    /// wake runs share it, since each also has that run's own lock.
    claiming: tokio::sync::RwLock<()>,
    /// When this replica last lost or regained its database.
    last_outage: Mutex<Option<tokio::time::Instant>>,
    /// The state of the store's migration. Until that is done, this replica works on no run.
    migration: watch::Sender<Migration>,
}

/// Removes a run from the map of live runs when dropped. It is held for as long as the run's owner works.
struct Listing(Arc<LiveRuns>, RunId);

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

impl Scheduler {
    pub fn new(parts: Parts, settings: Settings, definition: Definition, build_behaviours: BuildBehaviours) -> Self {
        parts.workers.declare(definition.workers.clone());
        let host = Arc::new(Host::new(parts, settings));
        let config = Arc::new(LoadedConfig::new(definition, &build_behaviours));
        Self {
            host,
            config: Mutex::new(config),
            build_behaviours,
            live: Arc::default(),
            requests: Requests::default(),
            spawning: KeyedLocks::new(),
            waking: KeyedLocks::new(),
            pinned: Mutex::default(),
            claiming: Default::default(),
            last_outage: Mutex::default(),
            migration: watch::Sender::new(Migration::Done),
        }
    }

    /// New runs get `definition`. Live ones keep theirs, and get the new endpoints and any narrower policy.
    pub fn reconfigure(&self, settings: Settings, definition: Definition) {
        self.host.workers.declare(definition.workers.clone());
        let config = Arc::new(LoadedConfig::new(definition, &self.build_behaviours));
        self.host.replace_settings(settings);
        *lock(&self.config) = config;
        self.handles().iter().for_each(|(_, handle)| handle.send(OwnerMessage::Reconfigured));
    }

    fn config(&self) -> Arc<LoadedConfig> {
        lock(&self.config).clone()
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.config().profiles.definition.clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.host.settings()
    }

    pub fn workspaces(&self) -> &crate::workspace::Workspaces {
        &self.host.workspaces
    }

    pub fn store(&self) -> &dyn Store {
        &*self.host.store
    }

    pub fn limits(&self) -> &Limits {
        &self.host.limits
    }

    pub fn now(&self) -> std::time::SystemTime {
        self.host.clock.now()
    }

    /// How many runs may be in memory before a new one is refused.
    fn max_runs(&self) -> usize {
        self.limits().live_runs.0 + self.limits().queued_runs
    }

    pub fn buffers(&self) -> &Buffers {
        &self.host.buffers
    }

    /// A request holds this while it has a whole value or table in memory.
    pub async fn read_slot(&self) -> tokio::sync::OwnedSemaphorePermit {
        self.host.callers_read_slot().await
    }

    pub fn workers(&self) -> &Arc<crate::workers::Pools> {
        &self.host.workers
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.host.health.subscribe()
    }

    /// Refuses new work during a drain, and while the store cannot be written.
    fn check_ready(&self) -> Result<(), Rejection> {
        let unavailable = |why: &str| Rejection::from(StoreError::Unavailable(why.into()));
        match *self.host.health.borrow() {
            Health { draining: true, .. } => Err(Rejection::ShuttingDown),
            Health { stuck_commits: 1.., .. } => Err(unavailable("commits are failing")),
            Health { lease_lost: true, .. } => Err(unavailable("it cannot be reached")),
            _ => Ok(()),
        }
    }

    fn enlist(&self, live: &mut BTreeMap<RunId, LiveRun>, owner: &Owner, config: Arc<LoadedConfig>) -> Listing {
        // A reload since the run was created would have missed it, as it was not listed yet.
        owner.handle.send(OwnerMessage::Reconfigured);
        let Run { id, principal, .. } = &owner.run;
        live.insert(id.clone(), LiveRun { handle: owner.handle.clone(), principal: principal.as_str().into(), config });
        Listing(self.live.clone(), id.clone())
    }

    fn live_run(&self, principal: &str, id: &RunId) -> Option<LiveRun> {
        lock(&self.live).get(id).filter(|live| *live.principal == *principal).cloned()
    }

    fn is_live(&self, id: &RunId) -> bool {
        lock(&self.live).contains_key(id)
    }

    /// The runs that this process works on now.
    pub fn live_run_ids(&self) -> Vec<RunId> {
        lock(&self.live).keys().cloned().collect()
    }

    fn handles(&self) -> Vec<(RunId, RunHandle)> {
        lock(&self.live).iter().map(|(id, live)| (id.clone(), live.handle.clone())).collect()
    }
}
