//! Deleting ended runs and conversations, on request or by age, and the files that a crash left behind.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Scheduler;
use crate::run::RunId;
use crate::runtime::{Rejection, WorkingCopies, stored_runs};
use crate::store::{ConversationName, StoreError};
use crate::util::blocking;

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(600);

impl Scheduler {
    pub async fn delete_run(&self, principal: &str, id: &RunId) -> Result<(), Rejection> {
        // Checks the run's row and not its log, so that a damaged run can be deleted too.
        let stored = self.stored_run(principal, id).await?.ok_or(Rejection::RunNotFound)?;
        match self.forget_files(self.store().delete(vec![id.clone()]).await?).await {
            0 if stored.conversation.is_some() && (stored.has_ended || stored.parked_reason.is_some()) => {
                Err(Rejection::RunIsContinued)
            }
            0 => Err(Rejection::RunNotEnded),
            _ => Ok(()),
        }
    }

    pub async fn delete_conversation(&self, name: &ConversationName) -> Result<(), Rejection> {
        let conversations = self.store().conversations();
        if conversations.newest_runs(name).await?.is_empty() {
            return Err(Rejection::ConversationNotFound);
        }
        match self.forget_files(conversations.delete_conversation(name, u32::MAX).await?).await {
            0 => Err(Rejection::ConversationBusy),
            _ => Ok(()),
        }
    }

    /// Deletes one batch of runs and one of conversations. Returns how many runs that was.
    async fn delete_ended_before(&self, time: SystemTime) -> Result<usize, StoreError> {
        let store = self.store();
        let mut count = self.forget_files(store.delete(store.ended_before(time).await?).await?).await;
        for (name, last_place) in store.conversations().idle_since(time).await? {
            count += self.forget_files(store.conversations().delete_conversation(&name, last_place).await?).await;
        }
        Ok(count)
    }

    /// Frees the files of runs that were just deleted, and returns how many runs there are.
    pub(super) async fn forget_files(&self, deleted: Vec<RunId>) -> usize {
        let count = deleted.len();
        let deleted = deleted.iter().map(RunId::to_string).collect();
        if let Err(error) = self.host.workspaces.forget(deleted).await {
            tracing::warn!("cannot free the files of deleted runs: {error}");
        }
        count
    }

    /// Deletes dead processes' temporary folders, and the copies of runs that ended just before a crash.
    pub async fn clear_abandoned_files(self: Arc<Self>) {
        let files = self.host.workspaces.clone();
        for name in blocking::always(move || files.clear_abandoned()).await {
            let id = RunId::new(&name);
            if self.is_live(&id)
                || self.store().find(&id).await.is_ok_and(|found| found.is_some_and(|run| run.is_asleep))
            {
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
        let Some(age) = self.limits().retention_s.map(|age| age.duration()) else { return };
        let clock = &self.host.clock;
        loop {
            let deleted = self.delete_ended_before(clock.now() - age);
            if deleted.await.inspect_err(|error| tracing::warn!("cannot delete old runs: {error}")).unwrap_or(0) == 0 {
                clock.sleep((age / 10).clamp(Duration::from_millis(100), LONGEST_BETWEEN_LOOKS)).await;
            }
        }
    }
}
