//! Owns runs: admission, commit, effects, timers and recovery. It defines [`Context`] and [`Behaviour`], and knows
//! no kind of agent.

mod accept;
mod behaviour;
mod buffers;
mod commands;
mod context;
mod desks;
mod feed;
mod handle;
mod host;
mod journal;
mod leases;
mod liveness;
mod migration;
mod model_slots;
mod owner;
mod parking;
mod permissions;
mod queries;
mod recovery;
mod rejection;
mod requests;
mod retention;
mod shutdown;
mod signals;
mod slots;
mod stored_runs;
mod tail;
mod values;
mod verbs;
mod watchers;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

pub use behaviour::{Assemble, Behaviour, Behaviours, Conclusion, Roster};
pub use buffers::{Buffers, Held, Pool as BufferPool};
pub use context::{Child, Context, Delegation, Leave, ReviewOrder, Standing, StepOutcome, ToolOutcome, ToolProgress};
pub use desks::Turn;
#[cfg(test)]
pub use host::{Clock, Ids};
pub use host::{Health, Parts, RandomIds, Settings, SystemClock};
pub use journal::OBSERVATION;
pub use owner::panicked;
pub use rejection::Rejection;
pub use requests::RequestKey;
pub use tail::Tail;
use tokio::sync::watch;
pub use values::MAX_VALUES_IN_EVENT;
pub use verbs::{SpawnOrder, SteerOrder};

use self::handle::{Message, RunHandle};
use self::host::Host;
use self::owner::Owner;
use self::requests::Requests;
use crate::blocking::lock;
use crate::fabric::{Definition, Limits};
use crate::run::{Run, RunId};
use crate::store::{Migration, Store};

/// The input that holds a run's `history`, as a JSON list of `{role, text}`.
pub const HISTORY_KEY: &str = "history";

#[derive(Clone)]
struct LiveRun {
    handle: RunHandle,
    principal: Arc<str>,
    roster: Arc<Roster>,
}

type LiveRuns = Mutex<BTreeMap<RunId, LiveRun>>;

pub struct Scheduler {
    host: Arc<Host>,
    roster: Mutex<Arc<Roster>>,
    assemble: Assemble,
    live: Arc<LiveRuns>,
    requests: Requests,
    /// Held from the claim of a run until it has an owner or is parked, so that no run is taken up twice.
    claiming: tokio::sync::Mutex<()>,
    /// When this replica last lost or regained its database.
    last_outage: Mutex<Option<tokio::time::Instant>>,
    /// Until it is done, this replica works on no run.
    migration: watch::Sender<Migration>,
}

/// Keeps a run reachable for as long as its owner works.
struct Listing(Arc<LiveRuns>, RunId);

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

impl Scheduler {
    pub fn new(parts: Parts, settings: Settings, definition: Definition, assemble: Assemble) -> Self {
        parts.workers.declare(definition.workers.clone());
        let (host, roster) = (Arc::new(Host::new(parts, settings)), Arc::new(Roster::new(definition, &assemble)));
        Self {
            host,
            roster: Mutex::new(roster),
            assemble,
            live: Arc::default(),
            requests: Requests::default(),
            claiming: Default::default(),
            last_outage: Mutex::default(),
            migration: watch::Sender::new(Migration::Done),
        }
    }

    /// New runs get `definition`. Live ones keep theirs, and get the new endpoints and any narrower policy.
    pub fn reconfigure(&self, settings: Settings, definition: Definition) {
        self.host.workers.declare(definition.workers.clone());
        let roster = Arc::new(Roster::new(definition, &self.assemble));
        self.host.replace_settings(settings);
        *lock(&self.roster) = roster;
        self.handles().iter().for_each(|(_, handle)| handle.send(Message::Reconfigured));
    }

    fn roster(&self) -> Arc<Roster> {
        lock(&self.roster).clone()
    }

    pub fn definition(&self) -> Arc<Definition> {
        self.roster().definition.clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.host.settings()
    }

    pub fn store(&self) -> &dyn Store {
        &*self.host.store
    }

    pub fn limits(&self) -> &Limits {
        &self.host.limits
    }

    pub fn buffers(&self) -> &Buffers {
        &self.host.buffers
    }

    /// For a request that reads a whole value or table into memory.
    pub async fn read_slot(&self) -> tokio::sync::OwnedSemaphorePermit {
        self.host.callers_read_slot().await
    }

    pub fn workers(&self) -> &Arc<crate::workers::Pools> {
        &self.host.workers
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.host.health.subscribe()
    }

    fn enlist(&self, live: &mut BTreeMap<RunId, LiveRun>, owner: &Owner, roster: Arc<Roster>) -> Listing {
        // A reload may have come since the run was made, and would not have found it listed.
        owner.handle.send(Message::Reconfigured);
        let Run { id, principal, .. } = &owner.run;
        live.insert(id.clone(), LiveRun { handle: owner.handle.clone(), principal: principal.as_str().into(), roster });
        Listing(self.live.clone(), id.clone())
    }

    fn live_run(&self, principal: &str, id: &RunId) -> Option<LiveRun> {
        lock(&self.live).get(id).filter(|live| *live.principal == *principal).cloned()
    }

    fn is_live(&self, id: &RunId) -> bool {
        lock(&self.live).contains_key(id)
    }

    fn handles(&self) -> Vec<(RunId, RunHandle)> {
        lock(&self.live).iter().map(|(id, live)| (id.clone(), live.handle.clone())).collect()
    }
}
