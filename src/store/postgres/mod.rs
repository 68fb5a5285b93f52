//! The store that replicas share. Every operation is one statement, so a frozen replica holds no lock.

mod connect;
mod leases;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use self::connect::{Address, Connections};
use super::{
    Append, Leases, MEMORY_LINES, PAGE_RECORDS, Receipt, RunQuery, Store, StoreError, birth_in, seconds_of, too_new,
};
use crate::proto::{self, Record, RunState, Value};
use crate::run::RunId;

/// Kept in `tenter_format`.
const FORMAT_VERSION: i64 = 1;
const READERS: usize = 6;

pub struct PostgresStore {
    jobs: mpsc::UnboundedSender<writer::Job>,
    readers: Connections,
    /// Apart, so that no amount of work can hold up a renewal.
    renewer: Connections,
    lease: AtomicI64,
    term: Duration,
    /// Where the other replicas reach this one.
    address: String,
}

impl PostgresStore {
    /// It creates the tables if need be, and holds no lease yet.
    pub async fn open(url: &str, address: String, term: Duration) -> Result<Self, StoreError> {
        let database = Address::parse(url).map_err(StoreError::Unavailable)?;
        let connections = |most| database.connections(most).map_err(StoreError::Unavailable);
        let (readers, renewer) = (connections(READERS)?, connections(1)?);
        renewer.query(include_str!("schema.sql"), &[]).await?;
        match renewer.query("SELECT max(version) FROM tenter_format", &[]).await?[0].get(0) {
            Some(FORMAT_VERSION) => {}
            other => return Err(too_new(other.unwrap_or_default(), FORMAT_VERSION)),
        }
        let (jobs, waiting) = mpsc::unbounded_channel();
        tokio::spawn(writer::write_all(connections(1)?, waiting));
        Ok(Self { jobs, readers, renewer, lease: AtomicI64::default(), term, address })
    }

    async fn one(&self, sql: &str, given: &[&(dyn ToSql + Sync)]) -> Result<Option<Row>, StoreError> {
        Ok(self.readers.query(sql, given).await?.pop())
    }

    /// `hash` is hex, and `run` the number of a deleted run that used it. Runs of one config lie together.
    async fn delete_pin_if_unused(&self, hash: &str, run: i64) -> Result<(), StoreError> {
        // Format 1 names a run's pin only inside its first record.
        let uses_it =
            format!("position('{hash}'::bytea IN (SELECT record FROM tenter_events WHERE run = no AND seq = 1)) > 0");
        // The lock waits for appends in flight, which may bring the pin. So the newest runs are looked at again under it.
        let sql = format!(
            "DO $$ BEGIN
            PERFORM FROM tenter_runs WHERE no > {run} AND {uses_it} ORDER BY no LIMIT 1;
            IF FOUND THEN RETURN; END IF;
            PERFORM FROM tenter_runs WHERE no < {run} AND {uses_it} ORDER BY no DESC LIMIT 1;
            IF FOUND THEN RETURN; END IF;
            SET LOCAL lock_timeout = '500ms';
            LOCK TABLE tenter_pins IN SHARE ROW EXCLUSIVE MODE;
            DELETE FROM tenter_pins WHERE hash = '{hash}' AND NOT EXISTS (
                SELECT FROM (SELECT no FROM tenter_runs ORDER BY no DESC LIMIT 10000) AS newest WHERE {uses_it});
            END $$"
        );
        self.readers.execute_once(&sql).await
    }
}

/// For looking up what a caller named. A text column cannot hold a zero byte, or be compared with one.
fn as_text(name: &str) -> String {
    name.replace('\0', "\u{fffd}")
}

fn text_in(row: &Row) -> String {
    String::from_utf8_lossy(row.get(0)).into_owned()
}

fn ids_in(rows: Vec<Row>) -> Vec<RunId> {
    rows.iter().map(|row| RunId::new(row.get(0))).collect()
}

fn decoded<T: Message + Default>(rows: Vec<Row>) -> Result<Vec<T>, StoreError> {
    rows.iter().map(|row| Ok(T::decode(row.get::<_, &[u8]>(0))?)).collect()
}

#[async_trait]
impl Store for PostgresStore {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError> {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(writer::Job { append, lease: self.lease(), done });
        outcome.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".into())))
    }

    async fn read(&self, run: &RunId, after: u64, bytes: usize) -> Result<Vec<Record>, StoreError> {
        let sql = "SELECT record FROM (
                SELECT seq, record, sum(length(record)) OVER (ORDER BY seq) - length(record) AS before FROM tenter_events
                WHERE run = (SELECT no FROM tenter_runs WHERE id = $1) AND seq > $2 ORDER BY seq LIMIT $3
            ) AS page WHERE before < $4 ORDER BY seq";
        let (run, after) = (as_text(run.as_str()), i64::try_from(after).unwrap_or(i64::MAX));
        decoded(self.readers.query(sql, &[&run, &after, &PAGE_RECORDS, &(bytes as i64)]).await?)
    }

    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError> {
        self.claim().await
    }

    async fn list(&self, query: RunQuery) -> Result<Vec<proto::Run>, StoreError> {
        type Given = Box<dyn ToSql + Send + Sync>;
        let (mut sql, mut given) = (String::from("SELECT summary FROM tenter_runs WHERE true"), Vec::<Given>::new());
        let mut and = |condition: &str, value: Option<Given>| {
            given.extend(value);
            sql.push_str(&condition.replace('?', &format!("${}", given.len())));
        };
        let bytes = |text: String| Some(Box::new(text.into_bytes()) as Given);
        // The conditions that look redundant are those of the partial indexes.
        query.principal.into_iter().for_each(|principal| and(" AND principal = ?", bytes(principal)));
        match query.state {
            Some(RunState::Ended) => and(" AND state = 3", None),
            Some(state) => and(" AND state <> 3 AND state = ?", Some(Box::new(i32::from(state)))),
            None => {}
        }
        if query.pending_approval {
            and(" AND state <> 3 AND pending_approvals > 0", None);
        }
        query.session.into_iter().for_each(|session| and(" AND session <> '' AND session = ?", bytes(session)));
        for (key, value) in query.labels {
            and(" AND no IN (SELECT run FROM tenter_labels WHERE key = ?", bytes(key));
            and(" AND value = ?)", bytes(value));
        }
        query.before.into_iter().for_each(|before| and(" AND id < ?", Some(Box::new(as_text(&before)))));
        and(" ORDER BY id DESC LIMIT ?", Some(Box::new(query.limit as i64)));
        let given: Vec<_> = given.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect();
        decoded(self.readers.query(&sql, &given).await?)
    }

    async fn value(&self, run: &RunId, key: &str) -> Result<Option<Value>, StoreError> {
        let sql = "SELECT value FROM tenter_values WHERE run = (SELECT no FROM tenter_runs WHERE id = $1) AND key = $2";
        Ok(decoded(self.readers.query(sql, &[&as_text(run.as_str()), &as_text(key)]).await?)?.pop())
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

    async fn recall(&self, principal: &str, session: &str, path: &str) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT line FROM tenter_memories WHERE principal = $1 AND session = $2 AND path = $3
            ORDER BY no DESC LIMIT $4";
        let (principal, session, most) = (principal.as_bytes(), session.as_bytes(), MEMORY_LINES as i64);
        Ok(self.readers.query(sql, &[&principal, &session, &path, &most]).await?.iter().rev().map(text_in).collect())
    }

    async fn principal_of(&self, run: &RunId) -> Result<Option<String>, StoreError> {
        let found = self.one("SELECT principal FROM tenter_runs WHERE id = $1", &[&as_text(run.as_str())]).await?;
        Ok(found.as_ref().map(text_in))
    }

    async fn ended_before(&self, time: SystemTime) -> Result<Vec<RunId>, StoreError> {
        let sql = "SELECT id FROM tenter_runs WHERE state = 3 AND ended_at < $1 ORDER BY ended_at LIMIT 200";
        self.readers.query(sql, &[&seconds_of(time)]).await.map(ids_in)
    }

    async fn delete(&self, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
        let sql = "WITH gone AS (DELETE FROM tenter_runs WHERE id = ANY ($1) AND state = 3 RETURNING no, id),
            events AS (DELETE FROM tenter_events USING gone WHERE run = gone.no RETURNING run, seq, record),
            labels AS (DELETE FROM tenter_labels USING gone WHERE run = gone.no),
            large AS (DELETE FROM tenter_values USING gone WHERE run = gone.no),
            receipts AS (DELETE FROM tenter_receipts USING gone WHERE run = gone.no),
            memories AS (DELETE FROM tenter_memories USING gone WHERE run = gone.no)
            SELECT id, no, record FROM gone LEFT JOIN events ON run = no AND seq = 1";
        let rows =
            self.readers.query(sql, &[&runs.iter().map(|run| as_text(run.as_str())).collect::<Vec<_>>()]).await?;
        let pin = |row: &Row| {
            let birth = birth_in(row.get::<_, Option<&[u8]>>(2)?)?;
            // Otherwise the replica that stored it may still be starting runs that count on it.
            birth.pin_is_stored_with_each_run.then(|| (birth.pin, row.get(1)))
        };
        for (hash, no) in rows.iter().filter_map(pin).collect::<BTreeMap<String, i64>>() {
            if let Err(error) = self.delete_pin_if_unused(&hash, no).await {
                tracing::warn!("cannot delete the config of deleted runs: {error}");
            }
        }
        Ok(ids_in(rows))
    }

    async fn probe(&self) -> Result<(), StoreError> {
        let filler: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(super::PROBE_BYTES).collect();
        self.readers.query("UPDATE tenter_format SET probe = $1", &[&filler]).await.map(drop)
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(self)
    }
}
