//! Takes up unfinished runs: at start-up, and on a shared store whenever another replica has let go of one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::handle::Message;
use super::owner::Owner;
use super::{Rejection, Roster, Scheduler, accept, replay};
use crate::blocking::lock;
use crate::run::{RunId, ThreadNo};
use crate::store::{Leases, StoreError};

/// As shares of a lease's term. A replica stops its work well before another may take it over.
const TRUSTED_FOR: f64 = 0.8;
const RENEW_EVERY: f64 = 0.1;
const CLAIM_EVERY: f64 = 0.05;
const RESUMED_AT_ONCE: usize = 4;

type Rosters = std::sync::Mutex<HashMap<String, Arc<Roster>>>;

impl Scheduler {
    /// On a shared store it also takes a lease, and keeps it in the background.
    pub async fn start(self: &Arc<Self>) -> Result<(), StoreError> {
        if let Some(leases) = self.store().leases() {
            let asked = Instant::now();
            leases.join().await?;
            tokio::spawn(self.clone().stay_a_member(asked));
        }
        self.claim_runs().await?;
        self.spawn_until_drain(self.clone().delete_old_runs());
        self.spawn_until_drain(self.clone().clear_abandoned_files());
        self.spawn_until_drain(super::liveness::watch_for_stalls(self.host.clone()));
        Ok(())
    }

    /// A task that lived on would keep the store open, and the data folder locked.
    fn spawn_until_drain(&self, upkeep: impl Future<Output = ()> + Send + 'static) {
        let mut health = self.health();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = health.wait_for(|health| health.draining) => {}
                () = upkeep => {}
            }
        });
    }

    async fn stay_a_member(self: Arc<Self>, mut asked: Instant) {
        let Some(leases) = self.store().leases() else { return };
        loop {
            tokio::select! {
                biased;
                () = self.keep_renewing(leases, asked) => {}
                () = self.keep_claiming(leases) => {}
            }
            let handles = self.handles();
            if self.host.is_draining() && handles.is_empty() {
                return;
            }
            self.set_out_of_touch(Some("the lease could not be renewed, so this replica's runs are let go"));
            handles.iter().for_each(|(_, handle)| handle.send(Message::Abandon));
            futures::future::join_all(handles.iter().map(|(_, handle)| handle.inbox.closed())).await;
            loop {
                if self.host.is_draining() {
                    return;
                }
                asked = Instant::now();
                if leases.join().await.is_ok() {
                    break self.set_out_of_touch(None);
                }
                sleep(leases.term().mul_f64(RENEW_EVERY)).await;
            }
        }
    }

    /// Returns when the lease can no longer be trusted. That is counted from when it was asked for, by a clock that
    /// cannot be set, and so never ends later than the store's count does.
    async fn keep_renewing(&self, leases: &dyn Leases, mut granted: Instant) {
        loop {
            let renewal = async {
                sleep(leases.term().mul_f64(RENEW_EVERY)).await;
                (Instant::now(), leases.renew().await)
            };
            match timeout_at(granted + leases.term().mul_f64(TRUSTED_FOR), renewal).await {
                Ok((asked, Ok(()))) => {
                    granted = asked;
                    self.set_out_of_touch(None);
                }
                Ok((_, Err(StoreError::Fenced))) | Err(_) => return,
                Ok((_, Err(error))) => self.set_out_of_touch(Some(&error.to_string())),
            }
        }
    }

    fn set_out_of_touch(&self, why: Option<&str>) {
        let is_news =
            |health: &mut super::Health| std::mem::replace(&mut health.out_of_touch, why.is_some()) != why.is_some();
        if self.host.health.send_if_modified(is_news) {
            *lock(&self.last_outage) = Some(Instant::now());
            why.map_or_else(|| tracing::info!("the database is back"), |why| tracing::error!("not ready: {why}"));
        }
    }

    /// Every lease that an outage broke has run out within a term of its end, and its runs are claimed soon after.
    fn follows_outage(&self) -> bool {
        lock(&self.last_outage).zip(self.store().leases()).is_some_and(|(at, leases)| at.elapsed() < leases.term() * 2)
    }

    async fn keep_claiming(&self, leases: &dyn Leases) {
        loop {
            // A claim or a first commit whose reply was lost leaves a run with this replica, and nobody here knowing.
            let strays = async {
                if self.host.has_strays.swap(false, SeqCst) {
                    self.resume_all(leases.owned().await?).await
                } else {
                    Ok(())
                }
            };
            if self.refuse_if_unwell().is_ok() && strays.await.and(self.claim_runs().await).is_err() {
                self.host.has_strays.store(true, SeqCst);
            }
            sleep(leases.term().mul_f64(CLAIM_EVERY).min(Duration::from_secs(1))).await;
        }
    }

    async fn claim_runs(&self) -> Result<(), StoreError> {
        let _alone = self.claiming.lock().await;
        while !self.host.is_draining()
            && let claimed = self.store().claim_unfinished().await?
            && !claimed.is_empty()
        {
            self.resume_all(claimed).await?;
        }
        Ok(())
    }

    async fn resume_all(&self, ids: Vec<RunId>) -> Result<(), StoreError> {
        let current = self.roster();
        let rosters = Rosters::new([(current.pin.hash.clone(), current)].into());
        let resuming: Vec<_> = ids.into_iter().map(|id| self.resume(id, &rosters)).collect();
        let outcomes: Vec<_> = futures::stream::iter(resuming).buffered(RESUMED_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    /// On the config that it started with.
    async fn resume(&self, id: RunId, rosters: &Rosters) -> Result<(), StoreError> {
        if lock(&self.live).contains_key(&id) {
            return Ok(());
        }
        let mut log = Vec::new();
        let run = match replay::rebuild(&self.host, &id, |record| log.push(record)).await {
            Ok(run) => run,
            Err(Rejection::Store(away @ StoreError::Unavailable(_))) => return Err(away),
            // One damaged log must not keep the others from going on.
            Err(error) => {
                tracing::error!(run_id = %id, "cannot read the run, so it is not resumed: {error}");
                return Ok(());
            }
        };
        if run.has_ended() {
            if run[ThreadNo::ROOT].work().accepting.is_some() {
                // In a task, since another process may hold the folder for as long as it likes.
                let host = self.host.clone();
                tokio::spawn(async move {
                    if let Err(error) = accept::accept_root(host, accept::Log::Ended(id.clone())).await {
                        tracing::error!(run_id = %id, "cannot finish accepting the run's change: {error}");
                    }
                });
            }
            return Ok(());
        }
        if !lock(rosters).contains_key(&run.pin) {
            // With no readable config there are no profiles, so the run ends with `cannot_resume`.
            let pinned = self.store().pin(&run.pin).await?.and_then(|json| serde_json::from_slice(&json).ok());
            lock(rosters).insert(run.pin.clone(), Arc::new(Roster::new(pinned.unwrap_or_default(), &self.assemble)));
        }
        let (roster, mut live) = (lock(rosters)[&run.pin].clone(), lock(&self.live));
        // Checked under the lock, so that a drain suspends every run that was let in.
        if !self.host.is_draining() {
            let trace_id = log.first().and_then(|record| record.event.as_ref()).map(|event| &event.trace_id);
            tracing::info!(run_id = %id, trace_id, "resuming a run");
            let mut owner = Owner::resume(self.host.clone(), roster.clone(), run, log, self.follows_outage());
            let listing = self.enlist(&mut live, &owner, roster);
            drop(live);
            tokio::spawn(async move {
                let _listed = listing;
                owner.work().await;
            });
        }
        Ok(())
    }
}
