//! The simulated world, which outlasts a crash: the disk, the clock, the random generator, and all that the fakes have
//! seen.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::files::UserFolder;
use super::runs::SeenRun;
use crate::fabric::{Quota, Window};
use crate::proto::{Names, Policy, Sandbox};
use crate::run::{Charge, RunId};
use crate::runtime::{Clock, Ids, Rejection};
use crate::store::{Account, Hold, Receipt};
use crate::util::blocking::lock;

pub const WORKER_TOOLS: [&str; 3] = ["look", "pay", "wipe"];
/// A few seconds before a quota's window ends.
const START: Duration = Duration::from_secs(3597);
const BUILT_IN_TOOLS: [&str; 3] = ["read_file", "write_file", "ask_user"];

#[derive(Default)]
pub struct State {
    /// In the order in which they were stored.
    pub runs: Vec<SeenRun>,
    pub parkings: u32,
    pub pins: BTreeMap<String, Bytes>,
    pub receipts: BTreeMap<String, Receipt>,
    /// When each lease expires.
    pub leases: BTreeMap<u64, SystemTime>,
    /// How often the worker began each call that is not idempotent.
    pub effects: BTreeMap<String, u32>,
    pub charges: Vec<Charge>,
    /// By lease and account.
    pub holds: BTreeMap<(u64, Account), Hold>,
    /// How long the servers stay down after the next crash.
    downtime: Duration,
    pub actions_left: u32,
    pub broken: Option<String>,
    crashes_left: u32,
    steps_to_crash: u32,
    /// The virtual time that passed before the last crash. `began` is when the current servers started.
    passed: Duration,
    began: Option<Instant>,
}

impl State {
    /// Those that count under `max_live_runs`. The runs of a conversation are stored in their order.
    pub fn live_runs(&self) -> impl Iterator<Item = &SeenRun> {
        let waits_behind = |run: &SeenRun, earlier: &SeenRun| {
            let of = |run: &SeenRun| run.log.first().map(|_| run.root().conversation_id.clone()).unwrap_or_default();
            !earlier.has_ended() && !of(run).is_empty() && of(run) == of(earlier)
        };
        let counts =
            move |(i, run): &(usize, &SeenRun)| run.is_live() && !(*i > 0 && waits_behind(run, &self.runs[i - 1]));
        self.runs.iter().enumerate().filter(counts).map(|(_, run)| run)
    }

    pub fn run(&self, id: &str) -> Option<&SeenRun> {
        self.runs.iter().find(|run| run.id.as_str() == id)
    }

    pub fn run_mut(&mut self, id: &str) -> Option<&mut SeenRun> {
        self.runs.iter_mut().find(|run| run.id.as_str() == id)
    }

    /// `last`, the run that it goes on from, and so on.
    pub fn branch(&self, last: &str) -> impl Iterator<Item = &SeenRun> {
        std::iter::successors(self.run(last), |run| self.run(run.conversation()?.after?.as_str()))
    }

    /// The index of the run whose turn it is.
    pub fn current(&self) -> Option<usize> {
        self.runs.iter().position(|run| !run.has_ended())
    }

    /// Keeps the first promise that was broken.
    pub fn note(&mut self, checked: Result<(), String>) {
        self.broken = self.broken.take().or(checked.err());
    }

    pub fn require(&mut self, holds: bool, broken: impl FnOnce() -> String) {
        self.note(holds.then_some(()).ok_or_else(broken));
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
    /// How many runs there will be. Several are the messages of one conversation.
    pub messages: u32,
    /// How many forks and reruns follow them.
    pub forks: u32,
    /// Nothing goes wrong, nothing races, and the model and people always say the same at the same step. So a fork must end
    /// as its source did.
    pub is_calm: bool,
    pub quota: Option<Quota>,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        let mut dice = fastrand::Rng::with_seed(seed);
        let state = State { crashes_left: dice.u32(..5), actions_left: dice.u32(..16), ..State::default() };
        let is_shared = dice.u8(..3) == 0;
        let trouble = [0, 2, 10][dice.usize(..3)];
        let folder = dice.bool().then(UserFolder::new);
        let messages = [1, 1, 1, 2, 3, 4][dice.usize(..6)];
        Arc::new(Self {
            folder,
            messages,
            forks: [0, 0, 1, 2][dice.usize(..4)],
            is_calm: false,
            quota: quota(&mut dice),
            seed,
            state: Mutex::new(state),
            dice: Mutex::new(dice),
            crash: Notify::new(),
            is_shared,
            trouble,
        })
    }

    pub fn calm(seed: u64) -> Arc<Self> {
        let troubled = Arc::into_inner(Self::new(seed)).unwrap();
        let messages = troubled.messages.min(2);
        Arc::new(Self {
            state: Mutex::default(),
            is_shared: false,
            trouble: 0,
            messages,
            is_calm: true,
            quota: None,
            ..troubled
        })
    }

    /// In a calm world, what `choose` draws depends on nothing but the seed and `step`.
    pub fn always_the_same_for<T>(&self, step: impl Hash, choose: impl FnOnce() -> T) -> T {
        if !self.is_calm {
            return choose();
        }
        let mut hasher = DefaultHasher::new();
        (self.seed, step).hash(&mut hasher);
        let usual = std::mem::replace(&mut *lock(&self.dice), fastrand::Rng::with_seed(hasher.finish()));
        let chosen = choose();
        *lock(&self.dice) = usual;
        chosen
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
        let some_tools = |percent| {
            WORKER_TOOLS.into_iter().chain(BUILT_IN_TOOLS).filter(|_| self.chance(percent)).collect::<Names>()
        };
        let sandbox = if self.chance(15) { Sandbox::ReadOnly } else { Sandbox::Unspecified }.into();
        Policy {
            tools: self.chance(40).then(|| some_tools(60)),
            ask: some_tools(15).names,
            sandbox,
            ..Policy::default()
        }
    }

    pub fn begin_life(&self) {
        let steps = 1 + self.below(120 * (self.messages + self.forks));
        let mut state = self.state();
        let was_parked = state.runs.iter().any(|run| run.parked_reason.is_some());
        for run in &mut state.runs {
            let keys: Vec<&String> = run.log.iter().map(|record| &record.key).filter(|key| !key.is_empty()).collect();
            run.renamed_key = self.pick(&keys).filter(|_| !was_parked && !run.has_ended() && self.chance(25)).cloned();
            run.renamed_through = run.log.len() as u64;
        }
        state.parkings += u32::from(was_parked);
        state.steps_to_crash = if state.crashes_left > 0 { steps } else { 0 };
        state.began = Some(Instant::now());
        state.crashes_left = state.crashes_left.saturating_sub(1);
    }

    pub fn end_life(&self) {
        let mut state = self.state();
        let lived = state.began.take().unwrap().elapsed();
        let downtime = std::mem::take(&mut state.downtime);
        state.passed += lived + downtime;
        if !self.is_shared {
            state.holds.clear();
        }
    }

    /// Waits as a caller does who has been refused. A quota's hour passes with the servers down, which takes no time.
    pub async fn pause_after(&self, refusal: Rejection) {
        if let Rejection::QuotaExceeded { retry_after, .. } = refusal
            && retry_after > Duration::from_secs(60)
            && self.state().current().is_none()
        {
            self.state().downtime = retry_after;
            self.crash.notify_one();
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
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
        SystemTime::UNIX_EPOCH + START + state.passed + state.began.map(|began| began.elapsed()).unwrap_or_default()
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

/// In a third of the worlds, the caller has a quota that a few dozen calls spend.
fn quota(dice: &mut fastrand::Rng) -> Option<Quota> {
    let by_cost = dice.bool();
    let quota = Quota {
        per: if dice.bool() { "principal" } else { "label.customer" }.to_owned(),
        window: Some(Window::Hour),
        max_tokens: (!by_cost).then(|| dice.u64(500..20_000)),
        max_cost_usd: by_cost.then(|| f64::from(dice.u32(500..30_000)) / 1e6),
        max_live_runs: dice.bool().then(|| dice.u64(1..3)),
        only: None,
        except: Vec::new(),
    };
    (dice.u8(..3) == 0).then_some(quota)
}
