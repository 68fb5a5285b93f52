//! The store that replicas share. Every transaction but the migration is one statement, so a frozen replica holds no
//! lock.

mod address;
mod changes;
mod connect;
mod conversations;
mod leases;
mod list;
mod migrate;
mod sleeping;
mod usage;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use self::address::Address;
use self::connect::Connections;
use super::columns::{decode_outline, decode_record, seconds_of};
use super::{
    Append, Changes, Conversations, Leases, MEMORY_LINES, MemoryQuery, PAGE_RECORDS, Receipt, RunQuery, SleepingRuns,
    Store, StoreError, StoredRun, UsageStore, writer_stopped,
};
use crate::proto::{self, Outline, Record, Value};
use crate::run::RunId;

const READERS: usize = 6;

pub struct PostgresStore {
    jobs: mpsc::UnboundedSender<writer::Job>,
    readers: Connections,
    /// A separate connection, so that no amount of other work can delay a lease's renewal.
    renewer: Connections,
    lease: AtomicI64,
    term: Duration,
    /// Where the other replicas reach this one.
    address: String,
}

impl PostgresStore {
    /// Connects, and creates the tables if need be. The store is not migrated yet, and holds no lease.
    pub async fn open(url: &str, address: String, term: Duration) -> Result<Self, StoreError> {
        let database = Arc::new(Address::parse(url, |name| std::env::var(name).ok()).map_err(StoreError::Unavailable)?);
        let connections = |max| Connections::new(&database, max).map_err(StoreError::Unavailable);
        let readers = connections(READERS)?;
        let renewer = connections(1)?;
        migrate::prepare(&renewer).await?;
        let (jobs, waiting) = mpsc::unbounded_channel();
        tokio::spawn(writer::write_all(connections(1)?, waiting));
        Ok(Self { jobs, readers, renewer, lease: AtomicI64::default(), term, address })
    }

    async fn one(&self, sql: &str, given: &[&(dyn ToSql + Sync)]) -> Result<Option<Row>, StoreError> {
        Ok(self.readers.query(sql, given).await?.pop())
    }

    /// Deletes the runs that meet the condition `which`, with all that they stored, and returns them.
    async fn delete_where(&self, which: &str, given: &[&(dyn ToSql + Sync)]) -> Result<Vec<RunId>, StoreError> {
        // As joins, under a plan that was made for small tables, these would read each whole table.
        let sql = format!(
            "WITH gone AS (DELETE FROM tenter_runs WHERE {which} RETURNING no, id, config_hash),
            events AS (DELETE FROM tenter_events WHERE run = ANY (ARRAY(SELECT no FROM gone))),
            labels AS (DELETE FROM tenter_labels WHERE run = ANY (ARRAY(SELECT no FROM gone))),
            large AS (DELETE FROM tenter_values WHERE run = ANY (ARRAY(SELECT no FROM gone))),
            receipts AS (DELETE FROM tenter_receipts WHERE run = ANY (ARRAY(SELECT no FROM gone))),
            memories AS (DELETE FROM tenter_memories WHERE run = ANY (ARRAY(SELECT no FROM gone))),
            turns AS (DELETE FROM tenter_earlier_turns WHERE run = ANY (ARRAY(SELECT no FROM gone)))
            SELECT id, config_hash FROM gone"
        );
        let rows = self.readers.query(&sql, given).await?;
        let hashes: BTreeSet<Vec<u8>> = rows.iter().filter_map(|row| hex::decode(row.get::<_, &str>(1)).ok()).collect();
        for hash in hashes {
            if let Err(error) = self.delete_pin_if_unused(&hash).await {
                tracing::warn!("cannot delete the config of deleted runs: {error}");
            }
        }
        Ok(ids_in(rows))
    }

    async fn delete_pin_if_unused(&self, hash: &[u8]) -> Result<(), StoreError> {
        let hash = hex::encode(hash);
        let is_used = format!("EXISTS (SELECT FROM tenter_runs WHERE config_hash = '{hash}')");
        // The table lock waits for appends in flight, which may start to use the pin. So check again once it is held.
        let sql = format!(
            "DO $$ BEGIN
            IF {is_used} THEN RETURN; END IF;
            SET LOCAL lock_timeout = '500ms';
            LOCK TABLE tenter_pins IN SHARE ROW EXCLUSIVE MODE;
            DELETE FROM tenter_pins WHERE hash = '{hash}' AND NOT {is_used};
            END $$"
        );
        self.readers.execute_once(&sql).await
    }
}

/// Makes a caller's string safe to look up: a text column cannot hold a zero byte, or be compared with one.
fn as_text(name: &str) -> String {
    name.replace('\0', "\u{fffd}")
}

fn text_of(column: &[u8]) -> String {
    String::from_utf8_lossy(column).into_owned()
}

fn text_in(row: &Row) -> String {
    text_of(row.get(0))
}

fn ids_in(rows: Vec<Row>) -> Vec<RunId> {
    rows.iter().map(|row| RunId::new(row.get(0))).collect()
}

fn records_in(rows: Vec<Row>) -> Result<Vec<Record>, StoreError> {
    rows.iter().map(|row| decode_record(row.get(0))).collect()
}

#[async_trait]
impl Store for PostgresStore {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError> {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(writer::Job { append, lease: self.lease(), done });
        outcome.await.unwrap_or_else(|_| Err(writer_stopped()))
    }

    async fn read(&self, run: &RunId, after: u64, bytes: usize) -> Result<Vec<Record>, StoreError> {
        let sql = "SELECT record FROM (
                SELECT seq, record, sum(length(record)) OVER (ORDER BY seq) - length(record) AS before FROM tenter_events
                WHERE run = (SELECT no FROM tenter_runs WHERE id = $1) AND seq > $2 ORDER BY seq LIMIT $3
            ) AS page WHERE before < $4 ORDER BY seq";
        let run = as_text(run.as_str());
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        records_in(self.readers.query(sql, &[&run, &after, &PAGE_RECORDS, &(bytes as i64)]).await?)
    }

    async fn read_at(&self, run: &RunId, seqs: &[u64]) -> Result<Vec<Record>, StoreError> {
        let sql = "SELECT record FROM tenter_events
            WHERE run = (SELECT no FROM tenter_runs WHERE id = $1) AND seq = ANY ($2) ORDER BY seq";
        let seqs: Vec<i64> = seqs.iter().filter_map(|seq| i64::try_from(*seq).ok()).collect();
        records_in(self.readers.query(sql, &[&as_text(run.as_str()), &seqs]).await?)
    }

    async fn find(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
        let sql = "SELECT principal, state = 3, parked_reason, outline, conversation, wake_at IS NOT NULL, summary
            FROM tenter_runs WHERE id = $1";
        Ok(self.one(sql, &[&as_text(run.as_str())]).await?.map(|row| StoredRun {
            principal: text_in(&row),
            conversation: row.get::<_, Option<&[u8]>>(4).map(text_of),
            has_ended: row.get(1),
            is_asleep: row.get(5),
            summary: row.get(6),
            parked_reason: row.get(2),
            outline: decode_outline(row.get(3)),
        }))
    }

    async fn save_outline(&self, run: &RunId, outline: &Outline) -> Result<(), StoreError> {
        let sql = "UPDATE tenter_runs SET outline = $2 WHERE id = $1";
        self.readers.query(sql, &[&run.as_str(), &outline.encode_to_vec()]).await.map(drop)
    }

    async fn park(&self, run: &RunId, reason: &str) -> Result<(), StoreError> {
        let sql = "UPDATE tenter_runs SET owner = NULL, parked_reason = $3,
                parked_by = ARRAY(SELECT id FROM tenter_replicas WHERE id = $2 OR id = ANY (parked_by))
            WHERE id = $1 AND owner = $2";
        self.readers.query(sql, &[&run.as_str(), &self.lease(), &as_text(reason)]).await.map(drop)
    }

    async fn claim_parked(&self, run: &RunId) -> Result<bool, StoreError> {
        let sql = "UPDATE tenter_runs SET owner = $2
            WHERE id = $1 AND parked_reason IS NOT NULL AND (owner IS NULL OR owner = $2)
                AND EXISTS (SELECT FROM tenter_replicas WHERE id = $2 AND expires_at > clock_timestamp())
            RETURNING id";
        Ok(self.one(sql, &[&run.as_str(), &self.lease()]).await?.is_some())
    }

    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError> {
        self.claim().await
    }

    async fn list(&self, query: RunQuery) -> Result<Vec<proto::Run>, StoreError> {
        super::listing::list(self, &query).await
    }

    async fn changes_by_others(&self, cursor: Option<&str>) -> Result<Changes, StoreError> {
        self.changes_since(cursor).await
    }

    async fn value(&self, run: &RunId, key: &str) -> Result<Option<Value>, StoreError> {
        let sql = "SELECT value FROM tenter_values WHERE run = (SELECT no FROM tenter_runs WHERE id = $1) AND key = $2";
        let found = self.one(sql, &[&as_text(run.as_str()), &as_text(key)]).await?;
        Ok(found.map(|row| Value::decode(row.get::<_, &[u8]>(0))).transpose()?)
    }

    async fn pin(&self, hash: &str) -> Result<Option<Bytes>, StoreError> {
        let found = self.one("SELECT content FROM tenter_pins WHERE hash = $1", &[&hash]).await?;
        Ok(found.map(|row| Bytes::copy_from_slice(row.get(0))))
    }

    async fn receipt(&self, principal: &str, request_id: &str) -> Result<Option<Receipt>, StoreError> {
        let sql = "SELECT digest, thread_id, seq FROM tenter_receipts WHERE principal = $1 AND request_id = $2";
        Ok(self.one(sql, &[&principal.as_bytes(), &request_id.as_bytes()]).await?.map(|row| Receipt {
            request_id: request_id.to_owned(),
            digest: row.get(0),
            thread_id: row.get(1),
            seq: row.get::<_, i64>(2) as u64,
        }))
    }

    async fn recall(&self, query: &MemoryQuery) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT line FROM tenter_memories WHERE principal = $1 AND session = $2 AND path = $3
            AND NOT EXISTS (
                SELECT FROM tenter_runs AS own WHERE own.no = run AND (conversation = $4 OR EXISTS (
                    SELECT FROM tenter_runs AS later LEFT JOIN tenter_runs AS base ON base.id = later.after_run
                    WHERE later.conversation = own.conversation AND later.principal = own.principal
                        AND later.place > own.place AND coalesce(base.place, 0) < own.place
                ))
            )
            ORDER BY no DESC LIMIT $5";
        let principal = query.principal.as_bytes();
        let session = query.session.as_bytes();
        let except = query.except_conversation.as_ref().map(String::as_bytes);
        let rows =
            self.readers.query(sql, &[&principal, &session, &query.path, &except, &(MEMORY_LINES as i64)]).await?;
        Ok(rows.iter().rev().map(text_in).collect())
    }

    async fn ended_before(&self, time: SystemTime) -> Result<Vec<RunId>, StoreError> {
        let sql = "SELECT id FROM tenter_runs WHERE state = 3 AND ended_at < $1 AND conversation IS NULL
            ORDER BY ended_at LIMIT 200";
        self.readers.query(sql, &[&seconds_of(time)]).await.map(ids_in)
    }

    async fn delete(&self, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
        let which = "id = ANY ($1) AND (state = 3 OR parked_reason IS NOT NULL)
            AND (SELECT true FROM tenter_runs AS later WHERE later.after_run = tenter_runs.id LIMIT 1) IS NULL";
        self.delete_where(which, &[&runs.iter().map(|run| as_text(run.as_str())).collect::<Vec<_>>()]).await
    }

    fn conversations(&self) -> &dyn Conversations {
        self
    }

    fn sleeping_runs(&self) -> &dyn SleepingRuns {
        self
    }

    fn usage(&self) -> &dyn UsageStore {
        self
    }

    async fn probe(&self) -> Result<(), StoreError> {
        let filler: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(super::PROBE_BYTES).collect();
        self.readers.query("UPDATE tenter_format SET probe = $1", &[&filler]).await.map(drop)
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(self)
    }
}
