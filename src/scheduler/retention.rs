//! Deleting ended runs, on request or by age, and the files that a crash left behind.

use std::sync::Arc;
use std::time::Duration;

use super::Scheduler;
use crate::run::RunId;
use crate::runtime::{Rejection, WorkingCopies, stored_runs};
use crate::store::StoreError;
use crate::util::blocking;

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(600);

impl Scheduler {
    pub async fn delete_run(&self, principal: &str, id: &RunId) -> Result<(), Rejection> {
        // Checks the run's row and not its log, so that a damaged run can be deleted too.
        if self.store().find(id).await?.is_none_or(|stored| stored.principal != principal) {
            return Err(Rejection::RunNotFound);
        }
        if self.delete(vec![id.clone()]).await? == 0 { Err(Rejection::RunNotEnded) } else { Ok(()) }
    }

    async fn delete(&self, ids: Vec<RunId>) -> Result<usize, StoreError> {
        let deleted: Vec<String> = self.store().delete(ids).await?.iter().map(RunId::to_string).collect();
        let count = deleted.len();
        if let Err(error) = self.host.workspaces.forget(deleted).await {
            tracing::warn!("cannot free the files of deleted runs: {error}");
        }
        Ok(count)
    }

    /// Deletes dead processes' temporary folders, and the copies of runs that ended just before a crash.
    pub async fn clear_abandoned_files(self: Arc<Self>) {
        let files = self.host.workspaces.clone();
        for name in blocking::always(move || files.clear_abandoned()).await {
            let id = RunId::new(&name);
            if self.is_live(&id) {
                continue;
            }
            // Live runs are skipped above: an owner clears its run's files, and stays listed until it has.
            if let Ok(run) = stored_runs::rebuild(&self.host, &id, drop).await
                && run.has_ended()
            {
                Arc::<WorkingCopies>::default().clear_run(self.host.workspaces.clone(), &run).await;
            }
        }
    }

    pub(super) async fn delete_old_runs(self: Arc<Self>) {
        let (Some(age), clock) = (self.limits().retention_s.map(|age| age.duration()), &self.host.clock) else {
            return;
        };
        loop {
            let deleted = async { self.delete(self.store().ended_before(clock.now() - age).await?).await };
            if deleted.await.inspect_err(|error| tracing::warn!("cannot delete old runs: {error}")).unwrap_or(0) == 0 {
                clock.sleep((age / 10).clamp(Duration::from_millis(100), LONGEST_BETWEEN_LOOKS)).await;
            }
        }
    }
}
