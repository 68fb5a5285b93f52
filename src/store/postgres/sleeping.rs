//! Sleeping runs in PostgreSQL. One that has no owner can be woken by any replica.

use std::time::SystemTime;

use async_trait::async_trait;

use super::{PostgresStore, ids_in};
use crate::run::RunId;
use crate::store::columns::seconds_of;
use crate::store::{Sleep, SleepingRuns, StoreError};

#[async_trait]
impl SleepingRuns for PostgresStore {
    async fn put_to_sleep(&self, Sleep { run, last_seq, wake_at, stays_here }: Sleep) -> Result<(), StoreError> {
        let sql = "UPDATE tenter_runs SET wake_at = $4, owner = CASE WHEN $5 THEN owner END
            WHERE id = $1 AND owner = $2 AND last_seq = $3";
        let last_seq = last_seq as i64;
        self.readers.query(sql, &[&run.as_str(), &self.lease(), &last_seq, &seconds_of(wake_at), &stays_here]).await?;
        Ok(())
    }

    async fn claim_sleeping(&self, run: &RunId) -> Result<bool, StoreError> {
        // `wake_at IS NOT NULL` would let a plan that was made on an empty table go through all the sleeping runs.
        let sql = "UPDATE tenter_runs SET wake_at = NULL, owner = $2
            WHERE id = $1 AND num_nonnulls(wake_at) = 1 AND coalesce(owner, $2) = $2
                AND EXISTS (SELECT FROM tenter_replicas WHERE id = $2 AND expires_at > clock_timestamp())
            RETURNING id";
        Ok(self.one(sql, &[&run.as_str(), &self.lease()]).await?.is_some())
    }

    async fn due_to_wake(&self, now: SystemTime, limit: usize) -> Result<Vec<RunId>, StoreError> {
        let sql =
            "SELECT id FROM tenter_runs WHERE wake_at <= $1 AND coalesce(owner, $2) = $2 ORDER BY wake_at LIMIT $3";
        self.readers.query(sql, &[&seconds_of(now), &self.lease(), &(limit as i64)]).await.map(ids_in)
    }

    async fn count_sleeping(&self) -> Result<u64, StoreError> {
        let counted = self.one("SELECT count(*) FROM tenter_runs WHERE wake_at IS NOT NULL", &[]).await?;
        Ok(counted.map_or(0, |row| row.get::<_, i64>(0) as u64))
    }
}
