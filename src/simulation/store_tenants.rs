//! The fake store's sleeping runs, usage and holds.

use std::time::SystemTime;

use async_trait::async_trait;

use super::runs::SeenRun;
use super::store::FakeStore;
use super::tenants;
use super::world::State;
use crate::fabric::hour_of;
use crate::run::RunId;
use crate::store::{Account, Balance, Hold, Sleep, SleepingRuns, StoreError, UsageQuery, UsageRow, UsageStore};

impl FakeStore {
    /// With replicas, a hold lasts as long as its lease. Without, the servers clear it when its own has stopped.
    fn others_holds<'a>(&self, state: &'a State, lease: u64) -> impl Iterator<Item = (&'a Account, &'a Hold)> {
        let is_shared = self.world.is_shared;
        let counts = move |holder: &u64| *holder != lease && (!is_shared || state.leases.contains_key(holder));
        state.holds.iter().filter(move |((holder, _), _)| counts(holder)).map(|((_, account), hold)| (account, hold))
    }

    fn may_wake(&self, state: &State, run: &SeenRun, lease: u64) -> bool {
        let is_anothers = |owner: u64| self.world.is_shared && owner != lease && state.leases.contains_key(&owner);
        run.wake_at.is_some() && !run.owner.is_some_and(is_anothers)
    }
}

#[async_trait]
impl SleepingRuns for FakeStore {
    async fn put_to_sleep(&self, sleep: Sleep) -> Result<(), StoreError> {
        let put = |state: &mut State, lease, has_lease: bool| {
            let run = state.run_mut(sleep.run.as_str()).unwrap();
            if has_lease && run.owner == Some(lease) && run.log.len() as u64 == sleep.last_seq {
                run.wake_at = Some(sleep.wake_at);
                run.has_slept = true;
                run.owner.take_if(|_| !sleep.stays_here);
                let checked = tenants::check_sleep(run, sleep.wake_at);
                state.note(checked);
            }
            Ok(())
        };
        self.with(put).await
    }

    async fn claim_sleeping(&self, id: &RunId) -> Result<bool, StoreError> {
        let claim = |state: &mut State, lease, has_lease: bool| {
            let is_free = has_lease && self.may_wake(state, state.run(id.as_str()).unwrap(), lease);
            if is_free {
                let run = state.run_mut(id.as_str()).unwrap();
                run.wake_at = None;
                run.owner = Some(lease);
            }
            Ok(is_free)
        };
        self.with(claim).await
    }

    async fn due_to_wake(&self, now: SystemTime, limit: usize) -> Result<Vec<RunId>, StoreError> {
        let due = |state: &mut State, lease, _| {
            let is_due = |run: &&SeenRun| self.may_wake(state, run, lease) && run.wake_at <= Some(now);
            Ok(state.runs.iter().filter(is_due).map(|run| run.id.clone()).take(limit).collect())
        };
        self.with(due).await
    }

    async fn count_sleeping(&self) -> Result<u64, StoreError> {
        self.reading(|state| state.runs.iter().filter(|run| run.wake_at.is_some()).count() as u64).await
    }
}

#[async_trait]
impl UsageStore for FakeStore {
    async fn sum_usage(&self, _: UsageQuery) -> Result<Vec<UsageRow>, StoreError> {
        unreachable!("the checks read the charges themselves")
    }

    async fn balance(&self, account: &Account) -> Result<Balance, StoreError> {
        let read = |state: &mut State, lease, _| {
            let used = match account.measure.hours() {
                Some(hours) => {
                    let in_window = state.charges.iter().filter(|charge| hours.contains(&hour_of(charge.time)));
                    in_window.map(|charge| account.measure.of(&charge.used)).sum()
                }
                None => state.live_runs().count() as u64,
            };
            let holds = || self.others_holds(state, lease).filter(|(of, _)| *of == account).map(|(_, hold)| hold);
            Ok(Balance {
                used,
                held_by_others: holds().map(|hold| hold.amount).sum(),
                others_wait: holds().any(|hold| hold.waits),
            })
        };
        self.with(read).await
    }

    async fn set_hold(&self, account: &Account, hold: Hold) -> Result<(), StoreError> {
        let set = |state: &mut State, lease, has_lease: bool| {
            if !has_lease {
                return Err(StoreError::Unavailable("no lease".into()));
            }
            state.holds.insert((lease, account.clone()), hold);
            Ok(())
        };
        self.with(set).await
    }

    async fn awaited_accounts(&self) -> Result<Vec<Vec<u8>>, StoreError> {
        let read = |state: &mut State, lease, _| {
            Ok(self.others_holds(state, lease).filter(|(_, hold)| hold.waits).map(|(of, _)| of.name()).collect())
        };
        self.with(read).await
    }
}
