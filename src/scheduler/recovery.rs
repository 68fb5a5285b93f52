//! Resumes unfinished runs: at start-up, and on a shared store whenever another replica has released one.

use std::sync::Arc;

use futures::StreamExt;

use super::sources::stored_recording;
use super::{Pinned, Scheduler};
use crate::fabric::Definition;
use crate::owner::{LoadedConfig, Owner, Resumption};
use crate::proto::Record;
use crate::run::{IndexedRecording, Run, RunId, ThreadNo};
use crate::runtime::{Log, Rejection, accept_root, stored_runs};
use crate::store::StoreError;
use crate::util::blocking::lock;

const RESUMED_AT_ONCE: usize = 4;

/// How many configs of earlier runs are kept loaded, so that runs which are resumed or woken share them.
const PINNED_CONFIGS: usize = 16;

impl Scheduler {
    /// Resumes unfinished runs, and starts the background tasks. If a shared store has to be migrated first, this may
    /// return early and do the rest in the background.
    pub async fn start(self: &Arc<Self>) -> Result<(), StoreError> {
        self.host.let_runs_sleep();
        self.spawn_until_drain(super::liveness::watch_for_stalls(self.host.clone()));
        if self.store().leases().is_some() { self.migrate_and_join().await } else { self.begin_work().await }
    }

    pub(super) async fn begin_work(self: &Arc<Self>) -> Result<(), StoreError> {
        self.spawn_until_drain(self.clone().delete_old_runs());
        let claimed = self.claim_runs().await;
        self.spawn_until_drain(self.clone().look_after_sleeping_runs());
        self.spawn_until_drain(self.clone().clear_abandoned_files());
        claimed
    }

    /// Spawns a task that ends when a drain begins. Otherwise it would keep the store open, and the data folder locked.
    pub(super) fn spawn_until_drain(&self, upkeep: impl Future<Output = ()> + Send + 'static) {
        let mut health = self.health();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = health.wait_for(|health| health.draining) => {}
                () = upkeep => {}
            }
        });
    }

    pub(super) async fn claim_runs(self: &Arc<Self>) -> Result<(), StoreError> {
        let _alone = self.claiming.write().await;
        while !self.host.is_draining()
            && let claimed = self.store().claim_unfinished().await?
            && !claimed.is_empty()
        {
            self.resume_all(claimed).await?;
        }
        Ok(())
    }

    /// Resumes the run `id` if its process has died, and returns whether that was so. Other orphans stay with this process,
    /// untouched, until it exits.
    pub async fn resume_if_orphaned(self: &Arc<Self>, id: &RunId) -> Result<bool, StoreError> {
        let is_orphaned = self.store().claim_unfinished().await?.contains(id);
        if is_orphaned {
            self.resume_all(vec![id.clone()]).await?;
        }
        Ok(is_orphaned)
    }

    pub(super) async fn resume_all(self: &Arc<Self>, ids: Vec<RunId>) -> Result<(), StoreError> {
        let why = Resumption::Restart { after_outage: self.follows_outage() };
        let resuming: Vec<_> = ids.into_iter().map(|id| self.resume(id, why)).collect();
        let outcomes: Vec<_> = futures::stream::iter(resuming).buffered(RESUMED_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    /// Resumes a claimed run on its pinned config, or parks it if this build cannot read the log or that config.
    pub(super) async fn resume(self: &Arc<Self>, id: RunId, why: Resumption) -> Result<(), StoreError> {
        if self.is_live(&id) {
            return Ok(());
        }
        let mut log = Vec::new();
        let rebuilding = async {
            let mut run = stored_runs::rebuild(&self.host, &id, |record| log.push(record)).await?;
            if run.source.is_some() && run.too_new.is_none() {
                run.recording = Some(Arc::new(IndexedRecording::new(stored_recording(self.store(), &id).await?)));
            }
            Ok(run)
        };
        let run = match rebuilding.await {
            Ok(run) => run,
            Err(Rejection::Store(away @ StoreError::Unavailable(_))) => return Err(away),
            // One damaged log must not keep the others from going on.
            Err(error) => {
                return self
                    .park(&id, &format!("its log cannot be read, so it can only be deleted: {error}"), None)
                    .await;
            }
        };
        if let Some(reason) = &run.too_new {
            return self.park(&id, reason, run.own_deadline()).await;
        }
        if run.has_ended() {
            self.finish_accepting(&run);
            return Ok(());
        }
        match self.pinned_config(&run.pin).await? {
            Ok(config) => self.start_owner(config, run, log, why),
            Err(reason) => self.park(&id, &reason, run.own_deadline()).await?,
        }
        Ok(())
    }

    fn finish_accepting(&self, run: &Run) {
        if run[ThreadNo::ROOT].work().accepting.is_none() {
            return;
        }
        let host = self.host.clone();
        let id = run.id.clone();
        // In a task, since another process may hold the folder for as long as it likes.
        tokio::spawn(async move {
            if let Err(error) = accept_root(host, Log::Ended(id.clone())).await {
                tracing::error!(run_id = %id, "cannot finish accepting the run's change: {error}");
            }
        });
    }

    pub(super) async fn pinned_config(&self, hash: &str) -> Result<Pinned, StoreError> {
        let current = self.config();
        if current.pin.hash == hash {
            return Ok(Ok(current));
        } else if let Some(known) = lock(&self.pinned).get(hash) {
            return Ok(known.clone());
        }
        let Some(json) = self.store().pin(hash).await? else {
            return Ok(Err("the config that it started with is missing from the store".to_owned()));
        };
        let pinned = Definition::from_pin(&json).map(|read| Arc::new(LoadedConfig::new(read, &self.build_behaviours)));
        let mut known = lock(&self.pinned);
        if known.len() >= PINNED_CONFIGS {
            known.pop_first();
        }
        known.insert(hash.to_owned(), pinned.clone());
        Ok(pinned)
    }

    fn start_owner(self: &Arc<Self>, config: Arc<LoadedConfig>, run: Run, log: Vec<Record>, why: Resumption) {
        let mut live = lock(&self.live);
        // Checked under the lock, so that a drain suspends every run that was admitted.
        if self.host.is_draining() {
            return;
        }
        let trace_id = log.first().and_then(|record| record.event.as_ref()).map(|event| &event.trace_id);
        if let Resumption::Restart { .. } = why {
            tracing::info!(run_id = %run.id, trace_id, "resuming a run");
        }
        let turn = self.turn_of(&run).filter(|_| run[ThreadNo::ROOT].started.is_none());
        let mut owner = Owner::resume(self.host.clone(), config.clone(), run, log, why, turn);
        let listing = self.enlist(&mut live, &owner, config);
        drop(live);
        let this = self.clone();
        tokio::spawn(async move {
            this.work_or_park(&mut owner).await;
            drop(listing);
        });
    }
}
