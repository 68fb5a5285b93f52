//! A replica's lease: renewing it, letting all runs go when it is lost, and claiming the runs of other replicas.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Scheduler;
use crate::runtime::OwnerMessage;
use crate::store::{Leases, StoreError};
use crate::util::blocking::lock;

/// Fractions of a lease's term. `TRUSTED_FOR` is below 1, so that a replica stops well before another may take over.
const TRUSTED_FOR: f64 = 0.8;
const RENEW_EVERY: f64 = 0.1;
const CLAIM_EVERY: f64 = 0.05;

impl Scheduler {
    /// Takes a lease, and starts a task that renews it and takes a new one whenever it is lost.
    pub(super) async fn join(self: &Arc<Self>, leases: &dyn Leases) -> Result<(), StoreError> {
        let asked = Instant::now();
        leases.join().await?;
        tokio::spawn(self.clone().keep_a_lease(asked));
        Ok(())
    }

    async fn keep_a_lease(self: Arc<Self>, mut asked: Instant) {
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
            self.set_lease_lost(Some("the lease could not be renewed, so this replica's runs are let go"));
            handles.iter().for_each(|(_, handle)| handle.send(OwnerMessage::Abandon));
            futures::future::join_all(handles.iter().map(|(_, handle)| handle.inbox.closed())).await;
            loop {
                if self.host.is_draining() {
                    return;
                }
                asked = Instant::now();
                if leases.join().await.is_ok() {
                    self.host.quotas.distrust_holds();
                    self.set_lease_lost(None);
                    break;
                }
                sleep(leases.term().mul_f64(RENEW_EVERY)).await;
            }
        }
    }

    /// Returns when the lease can no longer be trusted. Its term is counted on a monotonic clock from when the request
    /// was sent, and so never ends later here than in the store.
    async fn keep_renewing(&self, leases: &dyn Leases, mut granted: Instant) {
        loop {
            let renewal = async {
                sleep(leases.term().mul_f64(RENEW_EVERY)).await;
                (Instant::now(), leases.renew().await)
            };
            match timeout_at(granted + leases.term().mul_f64(TRUSTED_FOR), renewal).await {
                Ok((asked, Ok(()))) => {
                    granted = asked;
                    self.set_lease_lost(None);
                }
                Ok((_, Err(StoreError::Fenced))) | Err(_) => return,
                Ok((_, Err(error))) => self.set_lease_lost(Some(&error.to_string())),
            }
        }
    }

    pub(super) fn set_lease_lost(&self, why: Option<&str>) {
        let is_lost = why.is_some();
        if self.host.health.send_if_modified(|health| std::mem::replace(&mut health.lease_lost, is_lost) != is_lost) {
            *lock(&self.last_outage) = Some(Instant::now());
            match why {
                Some(why) => tracing::error!("not ready: {why}"),
                None => tracing::info!("the database is back"),
            }
        }
    }

    /// Whether this replica lost or regained its database in the last two lease terms. A lease that an outage broke
    /// expires within one term of the outage's end, and its runs are claimed soon after.
    pub(super) fn follows_outage(&self) -> bool {
        lock(&self.last_outage).zip(self.store().leases()).is_some_and(|(at, leases)| at.elapsed() < leases.term() * 2)
    }

    async fn keep_claiming(self: &Arc<Self>, leases: &dyn Leases) {
        loop {
            // If the reply to a claim or to a first commit is lost, this replica owns a run that has no task here.
            let orphans = async {
                if self.host.may_have_orphans.swap(false, SeqCst) {
                    let _alone = self.claiming.write().await;
                    self.resume_all(leases.owned().await?).await
                } else {
                    Ok(())
                }
            };
            if self.check_ready().is_ok() && orphans.await.and(self.claim_runs().await).is_err() {
                self.host.note_possible_orphan();
            }
            // Another replica may have taken the message that interrupts a run of ours, and may have died since.
            for id in leases.interrupted().await.unwrap_or_default() {
                self.interrupt_if_here(&id).await;
            }
            sleep(leases.term().mul_f64(CLAIM_EVERY).min(Duration::from_secs(1))).await;
        }
    }
}
