//! One server's fake store, which holds the simulation's only run. It is slow, fails, loses replies, and can be cut
//! off.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use super::promises;
use super::world::{PRINCIPAL, State, World};
use crate::proto::{self, Outline, Record, Value};
use crate::run::RunId;
use crate::runtime::{Clock, Ids};
use crate::scheduler::Scheduler;
use crate::store::{Append, Leases, Migration, Receipt, RunQuery, Store, StoreError, StoredRun};

const TERM: Duration = Duration::from_secs(2);

pub struct FakeStore {
    world: Arc<World>,
    lease: AtomicU64,
    pub is_cut_off: AtomicBool,
    is_reliable: bool,
}

fn run_of(state: &State) -> Option<RunId> {
    state.events().next().map(|(event, _)| RunId::new(&event.run_id))
}

impl FakeStore {
    pub fn new(world: &Arc<World>) -> Self {
        Self {
            world: world.clone(),
            lease: AtomicU64::new(world.seed()),
            is_cut_off: AtomicBool::default(),
            is_reliable: false,
        }
    }

    /// For the checks at the end. Its reads take no time and never fail.
    pub fn reliable(world: &Arc<World>) -> Self {
        Self { is_reliable: true, ..Self::new(world) }
    }

    /// Runs `act` with random delays and failures. `act` is given this server's lease, and whether that is still valid.
    async fn with<T>(&self, act: impl FnOnce(&mut State, u64, bool) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let world = &self.world;
        let lease = self.lease.load(SeqCst);
        let fail_if = |fails| if fails { Err(StoreError::Unavailable("simulated".into())) } else { Ok(()) };
        world.step(3).await;
        fail_if(self.is_cut_off.load(SeqCst) || world.chance(world.trouble))?;
        let now = world.now();
        let done = {
            let mut state = world.state();
            state.leases.retain(|_, expiry| *expiry > now);
            let holds = !world.is_shared || state.leases.contains_key(&lease);
            act(&mut state, lease, holds)
        };
        world.step(3).await;
        fail_if(world.is_shared && world.chance(world.trouble)).and(done)
    }

    async fn reading<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T, StoreError> {
        if self.is_reliable { Ok(read(&self.world.state())) } else { self.with(|state, _, _| Ok(read(state))).await }
    }
}

#[async_trait]
impl Store for FakeStore {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError> {
        let write = |state: &mut State, lease, holds: bool| {
            let first = append.records[0].seq();
            let is_owner = state.owner == Some(lease);
            match () {
                () if first == 1 && !state.log.is_empty() => return Err(StoreError::RequestSeen),
                () if is_owner && state.log.last() == append.records.last() => return Ok(()),
                () if !holds || first != state.log.len() as u64 + 1 || (first > 1 && !is_owner) => {
                    return Err(StoreError::Fenced);
                }
                () => state.owner = Some(lease),
            }
            state.pins.extend(append.extras.pin.clone().map(|pin| (pin.hash, pin.content)));
            state.values.extend(append.extras.values.iter().map(|one| (one.key.clone(), one.encoded.clone())));
            state.receipts.extend(append.extras.requests.iter().map(|one| (one.request_id.clone(), one.clone())));
            state.outline = append.extras.outline.clone();
            state.parked_reason.take_if(|_| append.summary.is_some());
            for record in &append.records {
                promises::check_while_committing(state, record);
                state.log.push(record.clone());
            }
            Ok(())
        };
        self.with(write).await
    }

    async fn read(&self, run: &RunId, after: u64, _: usize) -> Result<Vec<Record>, StoreError> {
        let page = |state: &State| {
            let is_ours = run_of(state).as_ref() == Some(run);
            state
                .log
                .iter()
                .skip(after as usize)
                .take(if is_ours { 64 } else { 0 })
                .map(|record| state.as_read(record))
                .collect()
        };
        self.reading(page).await
    }

    async fn read_at(&self, _: &RunId, seqs: &[u64]) -> Result<Vec<Record>, StoreError> {
        self.reading(|state| state.log.iter().filter(|record| seqs.contains(&record.seq())).cloned().collect()).await
    }

    async fn find(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
        let stored = |state: &State| StoredRun {
            principal: PRINCIPAL.to_owned(),
            has_ended: state.has_ended(),
            parked_reason: state.parked_reason.clone(),
            outline: state.outline.clone(),
        };
        self.reading(|state| (run_of(state).as_ref() == Some(run)).then(|| stored(state))).await
    }

    async fn save_outline(&self, _: &RunId, _: &Outline) -> Result<(), StoreError> {
        unreachable!("it is stored when the run ends")
    }

    async fn park(&self, _: &RunId, reason: &str) -> Result<(), StoreError> {
        let park = |state: &mut State, lease, _| {
            state.require(state.renamed_key.is_some(), || format!("P12: a sound run was parked: {reason}"));
            state.parked_reason = Some(reason.to_owned());
            state.owner.take_if(|owner| *owner == lease);
            Ok(())
        };
        self.with(park).await?;
        // Restart the servers, as an operator would to go back to a build that can replay the run.
        self.world.crash.notify_one();
        Ok(())
    }

    async fn claim_parked(&self, _: &RunId) -> Result<bool, StoreError> {
        let claim = |state: &mut State, lease, holds: bool| {
            let is_free = holds && state.parked_reason.is_some() && state.owner.is_none_or(|owner| owner == lease);
            state.owner = is_free.then_some(lease).or(state.owner);
            Ok(is_free)
        };
        self.with(claim).await
    }

    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError> {
        let claim = |state: &mut State, lease, holds: bool| {
            let is_taken = state.owner.is_some_and(|owner| owner == lease || state.leases.contains_key(&owner));
            let free = run_of(state).filter(|_| holds && !is_taken && !state.has_ended());
            state.owner = free.as_ref().map(|_| lease).or(state.owner);
            Ok(free.into_iter().collect())
        };
        self.with(claim).await
    }

    async fn pin(&self, hash: &str) -> Result<Option<Bytes>, StoreError> {
        self.reading(|state| state.pins.get(hash).cloned()).await
    }

    async fn receipt(&self, _: &str, request_id: &str) -> Result<Option<Receipt>, StoreError> {
        self.reading(|state| state.receipts.get(request_id).cloned()).await
    }

    async fn probe(&self) -> Result<(), StoreError> {
        self.reading(|_| ()).await
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.world.is_shared.then_some(self)
    }

    async fn list(&self, _: RunQuery) -> Result<Vec<proto::Run>, StoreError> {
        unreachable!("no caller lists runs")
    }

    async fn value(&self, _: &RunId, key: &str) -> Result<Option<Value>, StoreError> {
        self.reading(|state| state.values.get(key).map(|encoded| prost::Message::decode(&**encoded).unwrap())).await
    }

    async fn recall(&self, _: &str, _: &str, _: &str) -> Result<Vec<String>, StoreError> {
        unreachable!("no run has a session")
    }

    async fn ended_before(&self, _: SystemTime) -> Result<Vec<RunId>, StoreError> {
        unreachable!("runs are kept")
    }

    async fn delete(&self, _: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
        unreachable!("runs are kept")
    }
}

#[async_trait]
impl Leases for FakeStore {
    fn term(&self) -> Duration {
        TERM
    }

    async fn migrate(&self) -> Result<Migration, StoreError> {
        self.reading(|_| Migration::Done).await
    }

    async fn join(&self) -> Result<(), StoreError> {
        let new = self.world.seed();
        let expiry = self.world.now() + TERM;
        self.with(|state, old, _| Ok((state.leases.remove(&old), state.leases.insert(new, expiry)))).await?;
        self.lease.store(new, SeqCst);
        Ok(())
    }

    async fn renew(&self) -> Result<(), StoreError> {
        let expiry = self.world.now() + TERM;
        self.with(|state, lease, _| state.leases.get_mut(&lease).map(|until| *until = expiry).ok_or(StoreError::Fenced))
            .await
    }

    async fn leave(&self) -> Result<(), StoreError> {
        self.with(|state, lease, _| Ok(state.leases.remove(&lease))).await.map(drop)
    }

    async fn owned(&self) -> Result<Vec<RunId>, StoreError> {
        self.with(|state, lease, _| Ok(run_of(state).filter(|_| state.owner == Some(lease)).into_iter().collect()))
            .await
    }

    async fn release(&self, _: &RunId) -> Result<(), StoreError> {
        self.with(|state, lease, _| Ok(state.owner.take_if(|owner| *owner == lease))).await.map(drop)
    }

    async fn owner_address(&self, _: &RunId) -> Result<Option<String>, StoreError> {
        unreachable!("callers try each replica themselves")
    }
}

#[derive(Clone)]
pub struct Server {
    pub scheduler: Arc<Scheduler>,
    pub store: Arc<FakeStore>,
}

pub type Servers = Arc<Mutex<Vec<Server>>>;
