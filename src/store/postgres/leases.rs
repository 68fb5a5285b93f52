//! Who owns which run. A lease is a row, and deleting it frees all its runs at once.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_trait::async_trait;

use super::{PostgresStore, as_text, ids_in};
use crate::run::RunId;
use crate::store::{FORMAT, Leases, Migration, StoreError};

impl PostgresStore {
    pub(super) fn lease(&self) -> i64 {
        self.lease.load(SeqCst)
    }

    /// Claims a small batch of unowned runs, so that the replicas share them. It also deletes expired leases, whose
    /// runs only the next call can claim.
    pub(super) async fn claim(&self) -> Result<Vec<RunId>, StoreError> {
        let sql = "WITH dead AS (
                DELETE FROM tenter_replicas WHERE id IN
                    (SELECT id FROM tenter_replicas WHERE expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED)
            )
            UPDATE tenter_runs SET owner = $1
            WHERE no = ANY (ARRAY(SELECT no FROM tenter_runs WHERE owner IS NULL AND state <> 3 AND wake_at IS NULL
                                      AND (parked_by IS NULL OR $1 <> ALL (parked_by))
                                  ORDER BY no LIMIT 64 FOR UPDATE SKIP LOCKED))
                AND EXISTS (SELECT FROM tenter_replicas WHERE id = $1 AND expires_at > clock_timestamp())
            RETURNING id";
        self.readers.query(sql, &[&self.lease()]).await.map(ids_in)
    }
}

#[async_trait]
impl Leases for PostgresStore {
    fn term(&self) -> Duration {
        self.term
    }

    async fn migrate(&self) -> Result<Migration, StoreError> {
        super::migrate::migrate(&self.readers).await
    }

    async fn join(&self) -> Result<(), StoreError> {
        let sql = "WITH earlier AS (DELETE FROM tenter_replicas WHERE id = $1)
            INSERT INTO tenter_replicas (address, expires_at, format)
            SELECT $2, clock_timestamp() + make_interval(secs => $3), version FROM tenter_format WHERE version = $4
            RETURNING id";
        let joined =
            self.renewer.query(sql, &[&self.lease(), &self.address, &self.term.as_secs_f64(), &FORMAT]).await?;
        let moved_on = || StoreError::Unavailable("a newer release has migrated it to another format".into());
        self.lease.store(joined.first().ok_or_else(moved_on)?.get(0), SeqCst);
        Ok(())
    }

    async fn renew(&self) -> Result<(), StoreError> {
        let sql = "UPDATE tenter_replicas SET expires_at = clock_timestamp() + make_interval(secs => $2)
            WHERE id = $1 AND expires_at > clock_timestamp() RETURNING id";
        let renewed = self.renewer.query(sql, &[&self.lease(), &self.term.as_secs_f64()]).await?;
        renewed.first().map(drop).ok_or(StoreError::Fenced)
    }

    async fn leave(&self) -> Result<(), StoreError> {
        self.renewer.query("DELETE FROM tenter_replicas WHERE id = $1", &[&self.lease()]).await.map(drop)
    }

    async fn owned(&self) -> Result<Vec<RunId>, StoreError> {
        let sql = "SELECT id FROM tenter_runs WHERE owner = $1 AND wake_at IS NULL";
        self.readers.query(sql, &[&self.lease()]).await.map(ids_in)
    }

    async fn woken(&self, runs: &[(RunId, u64)]) -> Result<Vec<RunId>, StoreError> {
        let sql = "SELECT seen.id FROM unnest($1::text[], $2::bigint[]) AS seen (id, last_seq)
            WHERE (SELECT last_seq FROM tenter_runs WHERE id = seen.id AND num_nonnulls(wake_at) = 1)
                IS DISTINCT FROM seen.last_seq";
        let (ids, seqs): (Vec<&str>, Vec<i64>) = runs.iter().map(|(id, seq)| (id.as_str(), *seq as i64)).unzip();
        self.readers.query(sql, &[&ids, &seqs]).await.map(ids_in)
    }

    async fn interrupted(&self) -> Result<Vec<RunId>, StoreError> {
        let sql =
            "SELECT earlier.id FROM tenter_runs AS later JOIN tenter_runs AS earlier USING (conversation, principal)
            WHERE later.interrupts AND later.state = 1
                AND earlier.place < later.place AND earlier.state <> 3 AND earlier.owner = $1
            ORDER BY earlier.place DESC";
        self.readers.query(sql, &[&self.lease()]).await.map(ids_in)
    }

    async fn release(&self, run: &RunId) -> Result<(), StoreError> {
        let sql = "UPDATE tenter_runs SET owner = NULL WHERE id = $1 AND owner = $2";
        self.readers.query(sql, &[&run.as_str(), &self.lease()]).await.map(drop)
    }

    async fn owner_address(&self, run: &RunId) -> Result<Option<String>, StoreError> {
        let sql = "SELECT address FROM tenter_runs AS run JOIN tenter_replicas AS replica ON replica.id = owner
            WHERE run.id = $1 AND owner <> $2 AND expires_at > clock_timestamp()";
        Ok(self.one(sql, &[&as_text(run.as_str()), &self.lease()]).await?.map(|row| row.get(0)))
    }
}
