//! Runs that this build cannot replay. A parked run has no owner, holds no memory, and is left unchanged for a build
//! that can replay it. This build writes to its log only on a cancel or at its deadline.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::Scheduler;
use crate::owner::Owner;
use crate::run::{Command, RunId, ThreadNo};
use crate::runtime::{Rejection, stored_runs};
use crate::store::StoreError;
use crate::util::text::clip;

const REASON_CHARS: usize = 500;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

impl Scheduler {
    /// Marks the run as parked, and schedules its expiry at `deadline`. This process must have claimed the run.
    pub(super) async fn park(
        self: &Arc<Self>,
        id: &RunId,
        reason: &str,
        deadline: Option<SystemTime>,
    ) -> Result<(), StoreError> {
        let reason = clip(reason, REASON_CHARS);
        self.store().park(id, &reason).await?;
        tracing::error!(run_id = %id, reason, "the run is parked until a build that can replay it is started");
        if let Some(deadline) = deadline {
            self.spawn_until_drain(self.clone().expire_parked(id.clone(), deadline));
        }
        Ok(())
    }

    /// Runs `owner` to its end, and parks its run if that is how it ends.
    pub(super) async fn work_or_park(self: &Arc<Self>, owner: &mut Owner) {
        let Some(reason) = owner.work().await else { return };
        while let Err(error) = self.park(&owner.run.id, &reason, owner.run.own_deadline()).boxed().await
            && self.check_ready().is_ok()
        {
            tracing::warn!(run_id = %owner.run.id, "cannot park the run yet: {error}");
            self.host.clock.sleep(RETRY_PAUSE).await;
        }
    }

    /// Boxed, since stopping a run can park it again.
    fn expire_parked(self: Arc<Self>, id: RunId, deadline: SystemTime) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let clock = &self.host.clock;
            clock.sleep(deadline.duration_since(clock.now()).unwrap_or_default()).await;
            while let Err(Rejection::Store(StoreError::Unavailable(_))) =
                self.stop_parked(&id, Command::Expire { thread: ThreadNo::ROOT }).await
            {
                clock.sleep(RETRY_PAUSE).await;
            }
        })
    }

    /// Claims a parked run and stops it with `command`. Returns the `seq` of the log's last event before the stop.
    pub(super) async fn stop_parked(self: &Arc<Self>, id: &RunId, command: Command) -> Result<u64, Rejection> {
        let this = self.clone();
        let id = id.clone();
        // In a task, so that a caller who leaves cannot stop it half way.
        let stopping = tokio::spawn(async move {
            let _alone = this.claiming.write().await;
            this.check_ready()?;
            this.claim_and_stop(&id, command).await.inspect_err(|_| this.host.note_possible_orphan())
        });
        stopping.await.map_err(|_| Rejection::ShuttingDown)?
    }

    async fn claim_and_stop(self: &Arc<Self>, id: &RunId, command: Command) -> Result<u64, Rejection> {
        let reason = self.store().find(id).await?.and_then(|stored| stored.parked_reason);
        let reason = reason.filter(|_| !self.is_live(id)).ok_or(Rejection::OwnedElsewhere)?;
        if !self.store().claim_parked(id).await? {
            return Err(Rejection::OwnedElsewhere);
        }
        let mut log = Vec::new();
        let run = stored_runs::rebuild(&self.host, id, |record| log.push(record)).await?;
        let last_seq = run.last_seq;
        let mut owner = Owner::stop_parked(self.host.clone(), run, &log, command, reason);
        drop(log);
        self.work_or_park(&mut owner).await;
        Ok(last_seq)
    }
}
