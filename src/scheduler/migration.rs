//! A replica's start on a database of an older format.
//!
//! The database is migrated only once no replica of the older format is left. But a rollout stops no old replica until
//! the new one is ready. So while it waits, the new one reports ready and relays calls to the old ones.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};

use super::Scheduler;
use crate::store::{Leases, Migration, StoreError};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A migration that takes longer goes on in the background, so that no probe finds the process dead meanwhile.
const LONGEST_START: Duration = Duration::from_secs(5);

type Started = Option<oneshot::Sender<Result<(), StoreError>>>;

impl Scheduler {
    pub fn migration(&self) -> watch::Receiver<Migration> {
        self.migration.subscribe()
    }

    pub fn is_migrated(&self) -> bool {
        *self.migration.borrow() == Migration::Done
    }

    /// Returns once this replica has joined and resumed its runs, or earlier if the migration must wait or is slow.
    pub(super) async fn migrate_and_join(self: &Arc<Self>) -> Result<(), StoreError> {
        self.migration.send_replace(Migration::WaitsFor(Vec::new()));
        let (started, mut outcome) = oneshot::channel();
        self.spawn_until_drain(self.clone().keep_trying(Some(started)));
        match self.host.clock.within(LONGEST_START, &mut outcome).await {
            Some(outcome) => outcome.unwrap_or(Ok(())),
            // The migration is done and only resuming runs is slow, so keep waiting for that.
            None if self.is_migrated() => outcome.await.unwrap_or(Ok(())),
            None => Ok(()),
        }
    }

    /// Migrates and joins, and sends the first outcome to `started`. A failure is retried only if start-up has stopped
    /// waiting for that outcome.
    async fn keep_trying(self: Arc<Self>, mut started: Started) {
        let Some(leases) = self.store().leases() else { return };
        loop {
            match self.try_to_join(leases).await {
                Ok(Migration::Done) => break,
                Ok(waiting) => {
                    self.report_wait(waiting);
                    started = None;
                }
                Err(error) => {
                    if started.take().is_some_and(|started| started.send(Err(error.clone())).is_ok()) {
                        return;
                    }
                    self.set_lease_lost(Some(&format!("cannot migrate the store yet: {error}")));
                }
            }
            self.host.clock.sleep(LOOK_EVERY).await;
        }
        self.set_lease_lost(None);
        self.migration.send_replace(Migration::Done);
        let resumed = self.begin_work().await.inspect_err(|_| self.host.note_possible_orphan());
        if let Some(started) = started {
            let _ = started.send(resumed);
        }
    }

    async fn try_to_join(self: &Arc<Self>, leases: &dyn Leases) -> Result<Migration, StoreError> {
        let migration = leases.migrate().await?;
        if migration == Migration::Done {
            self.join(leases).await?;
        }
        Ok(migration)
    }

    fn report_wait(&self, waiting: Migration) {
        self.set_lease_lost(None);
        if self.migration.send_replace(waiting.clone()) != waiting
            && let Migration::WaitsFor(replicas) = waiting
        {
            tracing::warn!(
                "waiting to migrate the store until the replicas of the earlier release have stopped, and passing calls \
                 on to them meanwhile: {}",
                replicas.join(", ")
            );
        }
    }
}
