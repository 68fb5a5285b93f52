//! Wakes sleeping runs: for a caller who has something to tell one, and when a run's time has come.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};

use super::Scheduler;
use crate::owner::Resumption;
use crate::run::RunId;
use crate::runtime::Rejection;
use crate::store::StoreError;
use crate::util::blocking::{self, lock};

/// How often the store is asked for runs whose time has come. A sleeping run's timer can be this late.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const LOOKS_BETWEEN_COUNTS: u32 = 20;
const DUE_AT_ONCE: usize = 64;
/// A run can fall asleep again between being woken and being told, if `limits.sleep_after_s` is very short.
const MAX_TRIES: usize = 20;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// Why a run is woken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A caller has something to tell it.
    GoOn,
    /// Its timer is due.
    Expire,
    /// No limit may keep a run from being stopped.
    Stop,
}

impl Scheduler {
    /// Makes `attempt`, which needs the run's owner, with the run awake.
    pub(super) async fn while_awake<T, F>(
        self: &Arc<Self>,
        principal: &str,
        id: &RunId,
        purpose: Purpose,
        attempt: impl Fn() -> F,
    ) -> Result<T, Rejection>
    where
        F: Future<Output = Result<T, Rejection>>,
    {
        for _ in 0..MAX_TRIES {
            let was_here = self.is_live(id) || self.wake(Some(principal), id, purpose).boxed().await?;
            match attempt().await {
                // Its owner may just have put it to sleep.
                Err(Rejection::OwnedElsewhere) if was_here => {}
                outcome => return outcome,
            }
        }
        Err(Rejection::OwnedElsewhere)
    }

    /// Wakes the run if it sleeps, and is of `principal` where one is given. Returns whether it has had an owner here.
    pub(super) async fn wake(
        self: &Arc<Self>,
        principal: Option<&str>,
        id: &RunId,
        purpose: Purpose,
    ) -> Result<bool, Rejection> {
        let this = self.clone();
        let principal = principal.map(str::to_owned);
        let id = id.clone();
        // In a task, so that a caller who leaves cannot leave the run claimed and with no owner.
        let waking = tokio::spawn(async move { this.wake_if_asleep(principal, id, purpose).await });
        waking.await.map_err(|_| Rejection::ShuttingDown)?
    }

    async fn wake_if_asleep(
        self: &Arc<Self>,
        principal: Option<String>,
        id: RunId,
        purpose: Purpose,
    ) -> Result<bool, Rejection> {
        let began = self.host.clock.now();
        let _alone = self.waking.lock(id.clone()).await;
        if self.is_live(&id) {
            return Ok(true);
        }
        let stored = self.store().find(&id).await?;
        let stored = stored.filter(|stored| principal.is_none_or(|principal| stored.principal == principal));
        let Some(stored) = stored.filter(|stored| stored.is_asleep && self.host.lets_runs_sleep()) else {
            return Ok(false);
        };
        self.check_ready()?;
        if !self.has_room_to_wake(&stored.principal, purpose) {
            return Err(Rejection::NoRoomToWake);
        }
        let _claiming = self.claiming.read().await;
        let is_woken = self.claim_and_wake(&id).await.inspect_err(|_| self.host.note_possible_orphan())?;
        if is_woken {
            tracing::debug!(run_id = %id, "the run is woken");
            self.host.metrics.woken(self.host.clock.since(began));
        }
        Ok(is_woken)
    }

    /// Woken runs get as much room again as new ones, so that a queue full of those keeps nobody from answering.
    fn has_room_to_wake(&self, principal: &str, purpose: Purpose) -> bool {
        let server_has_room = || lock(&self.live).len() < 2 * self.max_runs();
        let has_share = |max: usize| self.host.queued_runs.of(principal) < max.saturating_mul(2).max(1);
        match purpose {
            Purpose::GoOn => server_has_room() && self.limits().queued_runs_per_principal.is_none_or(has_share),
            Purpose::Expire => server_has_room(),
            Purpose::Stop => true,
        }
    }

    async fn claim_and_wake(self: &Arc<Self>, id: &RunId) -> Result<bool, StoreError> {
        if !self.store().sleeping_runs().claim_sleeping(id).await? {
            return Ok(false);
        }
        let mut resumed = self.resume(id.clone(), Resumption::Wake).await;
        // Only replicas look for their orphans, so any other server must not give up.
        while resumed.is_err() && self.store().leases().is_none() && !self.host.is_draining() {
            self.host.clock.sleep(RETRY_PAUSE).await;
            resumed = self.resume(id.clone(), Resumption::Wake).await;
        }
        // The feed is still there only if the run got no owner, as when it was parked.
        self.host.sleeping_feeds.close(id);
        resumed.map(|()| true)
    }

    /// Wakes runs as their time comes, and does the rest of the upkeep that sleeping runs need.
    pub(super) async fn look_after_sleeping_runs(self: Arc<Self>) {
        let mut counted = 0;
        for look in (0..LOOKS_BETWEEN_COUNTS).cycle() {
            while self.wake_due().await == DUE_AT_ONCE {}
            self.follow_runs_woken_elsewhere().await;
            if look == 0
                && let Ok(count) = self.store().sleeping_runs().count_sleeping().await
            {
                self.host.metrics.sleeping_runs(count);
                if count != std::mem::replace(&mut counted, count) {
                    blocking::always(crate::process::give_back_free_memory).await;
                }
            }
            self.host.clock.sleep(LOOK_EVERY).await;
        }
    }

    /// Returns how many runs it has woken.
    async fn wake_due(self: &Arc<Self>) -> usize {
        let due = self.store().sleeping_runs().due_to_wake(self.host.clock.now(), DUE_AT_ONCE).await;
        let due = due.unwrap_or_default().into_iter().filter(|id| !self.is_live(id));
        let waking: Vec<_> = due.map(|id| async move { self.wake(None, &id, Purpose::Expire).await }).collect();
        let outcomes: Vec<_> = futures::stream::iter(waking).buffered(DUE_AT_ONCE).collect().await;
        outcomes.iter().filter(|outcome| matches!(outcome, Ok(true))).count()
    }

    /// Ends the streams on runs that another replica has woken. The relay then opens them again, at that replica.
    async fn follow_runs_woken_elsewhere(&self) {
        let watched = self.host.sleeping_feeds.watched();
        if let Some(leases) = self.store().leases().filter(|_| !watched.is_empty()) {
            leases.woken(&watched).await.unwrap_or_default().iter().for_each(|id| self.host.sleeping_feeds.close(id));
        }
    }
}
