//! Runs that have left memory while they wait for people. Sleeping is a mark on a run's row, and adds nothing to its log.

use std::time::SystemTime;

use async_trait::async_trait;

use super::error::StoreError;
use crate::run::RunId;

pub struct Sleep {
    pub run: RunId,
    /// The end of its log. If the store has another, the run is not put to sleep.
    pub last_seq: u64,
    pub wake_at: SystemTime,
    /// Its files may be on this replica alone, so no other wakes it while this one lives.
    pub stays_here: bool,
}

#[async_trait]
pub trait SleepingRuns: Send + Sync {
    /// Marks a run that this process owns as asleep, so that it is not claimed as unfinished. If another process has
    /// taken the run, nothing happens.
    async fn put_to_sleep(&self, sleep: Sleep) -> Result<(), StoreError>;

    /// Removes the mark, and makes this process the owner. False if the run is not asleep, or is another's to wake.
    async fn claim_sleeping(&self, run: &RunId) -> Result<bool, StoreError>;

    /// The sleeping runs that this process may wake and whose time has come by `now`, the earliest first.
    async fn due_to_wake(&self, now: SystemTime, limit: usize) -> Result<Vec<RunId>, StoreError>;

    async fn count_sleeping(&self) -> Result<u64, StoreError>;
}
