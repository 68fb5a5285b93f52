//! The simulated world, which outlasts a crash: the disk, the clock, the random generator, and all that the fakes have
//! seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::files::UserFolder;
use super::sent::Sent;
use crate::proto::{Event, Kind, Names, Outline, Policy, Record, Sandbox};
use crate::run::RunId;
use crate::runtime::{Clock, Ids};
use crate::store::Receipt;
use crate::util::blocking::lock;

pub const WORKER_TOOLS: [&str; 3] = ["look", "pay", "wipe"];
const FILE_TOOLS: [&str; 2] = ["read_file", "write_file"];

#[derive(Default)]
pub struct State {
    pub log: Vec<Record>,
    pub outline: Option<Outline>,
    pub parked_reason: Option<String>,
    /// Until the next crash, the servers read the step with this key under another key, as if their build had renamed
    /// it.
    pub renamed_key: Option<String>,
    /// The last `seq` that the renaming applies to. Records that the current servers log are read unchanged.
    renamed_through: u64,
    pub parkings: u32,
    pub pins: BTreeMap<String, Bytes>,
    pub values: BTreeMap<String, Vec<u8>>,
    pub receipts: BTreeMap<String, Receipt>,
    /// When each lease expires. `owner` is the lease that owns the run.
    pub leases: BTreeMap<u64, SystemTime>,
    pub owner: Option<u64>,
    /// Model streams that are open, by the `seq` of their `llm_call`.
    pub streams: BTreeSet<u64>,
    /// The text of each request that the model answered in full, by the `seq` of its `llm_call`.
    pub answered: BTreeMap<u64, String>,
    /// Each request that reached the model, by the `seq` of its `llm_call`.
    pub received: BTreeMap<u64, serde_json::Value>,
    /// The last request of each step, by path and key.
    pub sent: BTreeMap<(String, String), Sent>,
    /// How often the worker began each call that is not idempotent.
    pub effects: BTreeMap<String, u32>,
    /// The thread's path for each call that the worker has not answered, by call id and attempt.
    pub worker_calls: BTreeMap<(String, u32), String>,
    /// Steers that a caller was told are in an inbox.
    pub acknowledged: Vec<String>,
    /// The last event that the watcher saw.
    pub watched: u64,
    pub actions_left: u32,
    pub broken: Option<String>,
    crashes_left: u32,
    steps_to_crash: u32,
    /// The virtual time that passed before the last crash. `began` is when the current servers started.
    passed: Duration,
    began: Option<Instant>,
}

impl State {
    pub fn events(&self) -> impl DoubleEndedIterator<Item = (&Event, &Kind)> {
        self.log.iter().filter_map(|record| record.event.as_ref().zip(record.kind()))
    }

    pub fn as_read(&self, record: &Record) -> Record {
        let is_renamed = self.renamed_key.as_ref() == Some(&record.key) && record.seq() <= self.renamed_through;
        Record { key: if is_renamed { format!("old-{}", record.key) } else { record.key.clone() }, ..record.clone() }
    }

    pub fn has_ended(&self) -> bool {
        self.events().next_back().is_some_and(|(event, _)| event.result().is_some() && !event.path.contains('/'))
    }

    pub fn require(&mut self, holds: bool, broken: impl FnOnce() -> String) {
        self.broken = self.broken.take().or_else(|| (!holds).then(broken));
    }
}

pub struct World {
    pub seed: u64,
    state: Mutex<State>,
    dice: Mutex<fastrand::Rng>,
    pub crash: Notify,
    /// Whether two replicas share the store.
    pub is_shared: bool,
    /// How often things go wrong, in percent. In some worlds nothing does, so that long runs are tried too.
    pub trouble: u32,
    /// In half the worlds the run has files.
    pub folder: Option<UserFolder>,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let mut dice = fastrand::Rng::with_seed(seed);
        let state = State { crashes_left: dice.u32(..5), actions_left: dice.u32(..16), ..State::default() };
        let is_shared = dice.u8(..3) == 0;
        let trouble = [0, 2, 10][dice.usize(..3)];
        let folder = dice.bool().then(UserFolder::new);
        Arc::new(Self {
            folder,
            seed,
            state: Mutex::new(state),
            dice: Mutex::new(dice),
            crash: Notify::new(),
            is_shared,
            trouble,
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn below(&self, end: u32) -> u32 {
        lock(&self.dice).u32(..end)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Clone>(&self, among: &[T]) -> Option<T> {
        lock(&self.dice).choice(among).cloned()
    }

    pub fn policy(&self) -> Policy {
        let some_tools =
            |percent| WORKER_TOOLS.into_iter().chain(FILE_TOOLS).filter(|_| self.chance(percent)).collect::<Names>();
        let sandbox = if self.chance(15) { Sandbox::ReadOnly } else { Sandbox::Unspecified }.into();
        Policy {
            tools: self.chance(40).then(|| some_tools(60)),
            ask: some_tools(15).names,
            sandbox,
            ..Policy::default()
        }
    }

    pub fn begin_life(&self) {
        let steps = 1 + self.below(120);
        let mut state = self.state();
        let was_parked = state.parked_reason.is_some();
        let keys: Vec<String> =
            state.log.iter().map(|record| record.key.clone()).filter(|key| !key.is_empty()).collect();
        state.renamed_key = self.pick(&keys).filter(|_| !was_parked && self.chance(25));
        state.renamed_through = state.log.len() as u64;
        state.parkings += u32::from(was_parked);
        state.steps_to_crash = if state.crashes_left > 0 { steps } else { 0 };
        state.began = Some(Instant::now());
        state.crashes_left = state.crashes_left.saturating_sub(1);
    }

    pub fn end_life(&self) {
        let mut state = self.state();
        let lived = state.began.take().unwrap().elapsed();
        state.passed += lived;
    }

    /// Sleeps for a random time of up to `most_ms`. Any such step may trigger the next crash.
    pub async fn step(&self, most_ms: u32) {
        tokio::time::sleep(Duration::from_millis(self.below(most_ms + 1).into())).await;
        let mut state = self.state();
        if state.steps_to_crash == 1 {
            self.crash.notify_one();
        }
        state.steps_to_crash = state.steps_to_crash.saturating_sub(1);
    }
}

impl Clock for World {
    fn now(&self) -> SystemTime {
        let state = self.state();
        SystemTime::UNIX_EPOCH + state.passed + state.began.map(|began| began.elapsed()).unwrap_or_default()
    }

    fn sleep(&self, span: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(span))
    }
}

impl Ids for World {
    fn run_id(&self) -> RunId {
        RunId::new(&format!("run{}", self.seed()))
    }

    fn seed(&self) -> u64 {
        lock(&self.dice).u64(..)
    }
}

pub const PRINCIPAL: &str = "caller";
