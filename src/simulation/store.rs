//! One server's fake store, which is slow, fails, loses replies, and can be cut off.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

use super::runs::SeenRun;
use super::world::{PRINCIPAL, State, World};
use super::{conversations, promises, tenants};
use crate::proto::{self, Kind, Outline, Record, Value};
use crate::run::{InConversation, RunId};
use crate::runtime::{Clock, Ids};
use crate::store::{
    Append, Changes, Conversations, Leases, MemoryQuery, Migration, Receipt, RunQuery, SleepingRuns, Store, StoreError,
    StoredRun, UsageStore,
};

const TERM: Duration = Duration::from_secs(2);

pub struct FakeStore {
    pub world: Arc<World>,
    lease: AtomicU64,
    pub is_cut_off: AtomicBool,
    is_reliable: bool,
}

/// Adds a new run, under the rules that the real stores keep.
fn create(state: &mut State, append: &Append, lease: u64) -> Result<(), StoreError> {
    if append.extras.requests.iter().any(|request| state.receipts.contains_key(&request.request_id)) {
        return Err(StoreError::RequestSeen);
    }
    let place = InConversation::begun_by(&append.records[0]).map(|conversation| conversation.place);
    if state.runs.iter().flat_map(SeenRun::conversation).any(|other| Some(other.place) == place) {
        return Err(StoreError::Fenced);
    }
    let mut run = SeenRun { owner: Some(lease), ..SeenRun::new(append.run.clone()) };
    for source in append.extras.values_from.iter().filter_map(|id| state.run(id.as_str())) {
        run.values.extend(source.values.clone().into_iter().filter(|(key, _)| key.starts_with("sha256:")));
    }
    // What the model was sent for a copied call, it was sent in the source.
    if let Some(Kind::Spawned(root)) = append.records[0].kind()
        && let Some(source) = state.run(&root.source_run_id)
    {
        run.answered.extend(source.answered.range(..=root.source_seq).map(|(call, text)| (*call, text.clone())));
    }
    state.runs.push(run);
    Ok(())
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

    /// Its process has exited.
    pub fn exit(&self) {
        let lease = self.lease.load(SeqCst);
        self.world.state().holds.retain(|(holder, _), _| self.world.is_shared || *holder != lease);
    }

    /// Runs `act` with random delays and failures. `act` is given this server's lease, and whether that is still valid.
    pub async fn with<T>(
        &self,
        act: impl FnOnce(&mut State, u64, bool) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let world = &self.world;
        let lease = self.lease.load(SeqCst);
        let fail_if = |fails| if fails { Err(StoreError::Unavailable("simulated".into())) } else { Ok(()) };
        world.step(3).await;
        fail_if(self.is_cut_off.load(SeqCst) || world.chance(world.trouble))?;
        let now = world.now();
        let done = {
            let mut state = world.state();
            state.leases.retain(|_, expiry| *expiry > now);
            let has_lease = !world.is_shared || state.leases.contains_key(&lease);
            act(&mut state, lease, has_lease)
        };
        world.step(3).await;
        fail_if(world.is_shared && world.chance(world.trouble)).and(done)
    }

    pub async fn reading<T>(&self, read: impl FnOnce(&State) -> T) -> Result<T, StoreError> {
        if self.is_reliable { Ok(read(&self.world.state())) } else { self.with(|state, _, _| Ok(read(state))).await }
    }

    /// The value under `key` in the first run that has one and passes `is_searched`.
    pub async fn stored_value(
        &self,
        key: &str,
        is_searched: impl Fn(&SeenRun) -> bool,
    ) -> Result<Option<Value>, StoreError> {
        let find = |state: &State| {
            let encoded = state.runs.iter().filter(|run| is_searched(run)).find_map(|run| run.values.get(key))?;
            Some(prost::Message::decode(&**encoded).unwrap())
        };
        self.reading(find).await
    }
}

#[async_trait]
impl Store for FakeStore {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError> {
        let write = |state: &mut State, lease, has_lease: bool| {
            let id = append.run.as_str();
            let first = append.records[0].seq();
            match state.run(id) {
                Some(run) if run.owner == Some(lease) && run.log.last() == append.records.last() => return Ok(()),
                _ if !has_lease => return Err(StoreError::Fenced),
                None if first == 1 => create(state, &append, lease)?,
                Some(_) if first == 1 => return Err(StoreError::RequestSeen),
                Some(run) if run.owner == Some(lease) && first == run.log.len() as u64 + 1 => {}
                _ => return Err(StoreError::Fenced),
            }
            state.pins.extend(append.extras.pin.clone().map(|pin| (pin.hash, pin.content)));
            state.receipts.extend(append.extras.requests.iter().map(|one| (one.request_id.clone(), one.clone())));
            state.charges.extend(append.extras.charges.iter().flat_map(|charges| charges.items.clone()));
            let run = state.run_mut(id).unwrap();
            run.wake_at = None;
            run.values.extend(append.extras.values.iter().map(|one| (one.key.clone(), one.encoded.clone())));
            run.outline = append.extras.outline.clone();
            run.parked_reason.take_if(|_| append.summary.is_some());
            if let Some(turns) = &append.extras.earlier_turns {
                let decoded = prost::Message::decode(&*turns.encoded).unwrap();
                assert!(run.earlier_turns.replace((turns.adds_to.clone(), decoded)).is_none());
            }
            for record in &append.records {
                state.note(promises::check_while_committing(state.run(id).unwrap(), record));
                state.note(tenants::check_while_committing(&self.world, state, state.run(id).unwrap(), record));
                state.note(conversations::check_start(state, record));
                state.run_mut(id).unwrap().log.push(record.clone());
            }
            Ok(())
        };
        self.with(write).await
    }

    async fn read(&self, run: &RunId, after: u64, _: usize) -> Result<Vec<Record>, StoreError> {
        let page =
            |run: &SeenRun| run.log.iter().skip(after as usize).take(64).map(|record| run.as_read(record)).collect();
        self.reading(|state| state.run(run.as_str()).map(page).unwrap_or_default()).await
    }

    async fn read_at(&self, run: &RunId, seqs: &[u64]) -> Result<Vec<Record>, StoreError> {
        let named = |run: &SeenRun| run.log.iter().filter(|record| seqs.contains(&record.seq())).cloned().collect();
        self.reading(|state| state.run(run.as_str()).map(named).unwrap_or_default()).await
    }

    async fn find(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
        let stored = |run: &SeenRun| StoredRun {
            principal: PRINCIPAL.to_owned(),
            conversation: run.conversation().map(|conversation| conversation.id),
            has_ended: run.has_ended(),
            is_asleep: run.wake_at.is_some(),
            summary: Vec::new(),
            parked_reason: run.parked_reason.clone(),
            outline: run.outline.clone(),
        };
        self.reading(|state| state.run(run.as_str()).map(stored)).await
    }

    async fn save_outline(&self, _: &RunId, _: &Outline) -> Result<(), StoreError> {
        unreachable!("it is stored when the run ends")
    }

    async fn park(&self, run: &RunId, reason: &str) -> Result<(), StoreError> {
        let park = |state: &mut State, lease, _| {
            let run = state.run_mut(run.as_str()).unwrap();
            run.parked_reason = Some(reason.to_owned());
            run.owner.take_if(|owner| *owner == lease);
            let was_renamed = run.renamed_key.is_some();
            state.require(was_renamed, || format!("P12: a sound run was parked: {reason}"));
            Ok(())
        };
        self.with(park).await?;
        // Restart the servers, as an operator would to go back to a build that can replay the run.
        self.world.crash.notify_one();
        Ok(())
    }

    async fn claim_parked(&self, run: &RunId) -> Result<bool, StoreError> {
        let claim = |state: &mut State, lease, has_lease: bool| {
            let run = state.run_mut(run.as_str()).unwrap();
            let is_free = has_lease && run.parked_reason.is_some() && run.owner.is_none_or(|owner| owner == lease);
            run.owner = is_free.then_some(lease).or(run.owner);
            Ok(is_free)
        };
        self.with(claim).await
    }

    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError> {
        let claim = |state: &mut State, lease, has_lease: bool| {
            let mut claimed = Vec::new();
            for run in state.runs.iter_mut().filter(|run| has_lease && !run.has_ended() && run.wake_at.is_none()) {
                if !run.owner.is_some_and(|owner| owner == lease || state.leases.contains_key(&owner)) {
                    run.owner = Some(lease);
                    claimed.push(run.id.clone());
                }
            }
            Ok(claimed)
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

    fn conversations(&self) -> &dyn Conversations {
        self
    }

    fn sleeping_runs(&self) -> &dyn SleepingRuns {
        self
    }

    fn usage(&self) -> &dyn UsageStore {
        self
    }

    async fn list(&self, _: RunQuery) -> Result<Vec<proto::Run>, StoreError> {
        unreachable!("no caller lists runs")
    }

    async fn changes_by_others(&self, _: Option<&str>) -> Result<Changes, StoreError> {
        Ok(Changes::default())
    }

    async fn value(&self, id: &RunId, key: &str) -> Result<Option<Value>, StoreError> {
        self.stored_value(key, |run| run.id == *id).await
    }

    async fn recall(&self, _: &MemoryQuery) -> Result<Vec<String>, StoreError> {
        unreachable!("no run has a session")
    }

    async fn ended_before(&self, _: SystemTime) -> Result<Vec<RunId>, StoreError> {
        unreachable!("runs are kept")
    }

    async fn delete(&self, _: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
        unreachable!("runs are kept")
    }
}

fn owned_among(runs: &[SeenRun], lease: u64) -> impl DoubleEndedIterator<Item = RunId> {
    runs.iter().filter(move |run| run.owner == Some(lease) && !run.has_ended()).map(|run| run.id.clone())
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
        let is_awake = |state: &State, id: &RunId| state.run(id.as_str()).unwrap().wake_at.is_none();
        self.with(|state, lease, _| Ok(owned_among(&state.runs, lease).filter(|id| is_awake(state, id)).collect()))
            .await
    }

    async fn woken(&self, runs: &[(RunId, u64)]) -> Result<Vec<RunId>, StoreError> {
        let has_moved = |run: &SeenRun, seq: u64| run.wake_at.is_none() || run.log.len() as u64 != seq;
        let woken = |state: &State| {
            let moved = runs.iter().filter(|(id, seq)| has_moved(state.run(id.as_str()).unwrap(), *seq));
            moved.map(|(id, _)| id.clone()).collect()
        };
        self.reading(woken).await
    }

    async fn interrupted(&self) -> Result<Vec<RunId>, StoreError> {
        let interrupts = |run: &SeenRun| !run.has_ended() && run.conversation().is_some_and(|of| of.interrupts);
        let before = |state: &State| state.runs.iter().rposition(interrupts).unwrap_or(0);
        self.with(|state, lease, _| Ok(owned_among(&state.runs[..before(state)], lease).rev().collect())).await
    }

    async fn release(&self, run: &RunId) -> Result<(), StoreError> {
        let release = |state: &mut State, lease, _| {
            Ok(state.run_mut(run.as_str()).and_then(|run| run.owner.take_if(|owner| *owner == lease)))
        };
        self.with(release).await.map(drop)
    }

    async fn owner_address(&self, _: &RunId) -> Result<Option<String>, StoreError> {
        unreachable!("callers try each replica themselves")
    }
}
