//! Writes a batch of decided records to the store, and reports the server unhealthy while that fails.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::proto::Record;
use crate::run::ThreadNo;
use crate::runtime::{Claim, Effect, Host, Reserved};
use crate::store::{Append, Extras, StoreError};

/// What has been decided since the last commit began.
#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub extras: Extras,
    pub launches: Vec<ThreadNo>,
    pub effects: Vec<Effect>,
    pub claims: Vec<Claim>,
    pub reserved: Vec<Reserved>,
    /// A thread has been answered early, and is about to send its next step.
    pub expects_step: bool,
}

pub struct Commit {
    pub append: Arc<Append>,
    pub launches: Vec<ThreadNo>,
    pub effects: Vec<Effect>,
    pub _claims: Vec<Claim>,
    pub reserved: Vec<Reserved>,
}

impl Commit {
    /// Tries until it succeeds, as it will once a full disk has room. `None` if the run has another owner.
    pub async fn write(self, host: Arc<Host>) -> Option<Self> {
        let waits =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(2));
        let mut stuck = None;
        for wait in waits.without_max_times().build() {
            match try_once(&host, self.append.clone()).await {
                Ok(()) => return Some(self),
                Err(error @ (StoreError::Unavailable(_) | StoreError::Damaged(_))) => {
                    stuck.get_or_insert_with(|| Stuck::new(&host, &error));
                    host.clock.sleep(wait).await;
                }
                Err(error) => {
                    tracing::error!(run_id = %self.append.run, "leaving the run: {error}");
                    break;
                }
            }
        }
        None
    }
}

pub async fn try_once(host: &Host, append: Arc<Append>) -> Result<(), StoreError> {
    let began = host.clock.now();
    host.store.append(append).await.inspect(|()| host.metrics.committed(host.clock.since(began)))
}

/// Call after a failed commit that will not be retried. If the store is unavailable or damaged, this keeps the server
/// unhealthy until a probe of the store succeeds.
pub fn watch_for_recovery(host: &Arc<Host>, error: &StoreError) {
    if matches!(error, StoreError::Unavailable(_) | StoreError::Damaged(_)) && host.health.borrow().stuck_commits == 0 {
        let stuck = Stuck::new(host, error);
        tokio::spawn(async move {
            while stuck.0.store.probe().await.is_err() {
                stuck.0.clock.sleep(Duration::from_millis(500)).await;
            }
        });
    }
}

/// Marks the server unhealthy until this is dropped.
struct Stuck(Arc<Host>);

impl Stuck {
    fn new(host: &Arc<Host>, error: &StoreError) -> Self {
        host.health.send_modify(|health| {
            health.stuck_commits += 1;
            if health.stuck_commits == 1 {
                tracing::error!("runs are paused until commits succeed: {error}");
            }
        });
        Self(host.clone())
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        self.0.health.send_modify(|health| health.stuck_commits -= 1);
    }
}
