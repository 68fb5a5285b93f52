//! The embedded store: one SQLite file in WAL mode, synced on every commit.

mod changes;
mod connect;
mod conversations;
mod delete;
mod folder;
mod list;
mod migrate;
mod sleeping;
mod usage;
mod writer;

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, OptionalExtension, params};
use tokio::sync::{Semaphore, oneshot};

use self::connect::{SetUp, connect, set_up};
use self::folder::{DATABASE, Folder};
pub use self::folder::{Role, make_private_folder};
use super::columns::{decode_outline, decode_record, seconds_of};
use super::{
    Append, Changes, Conversations, FORMAT, MemoryQuery, PAGE_RECORDS, PROBE_BYTES, Receipt, RunQuery, SleepingRuns,
    Store, StoreError, StoredRun, UsageStore, writer_stopped,
};
use crate::proto::{self, Outline, Record, Value};
use crate::run::RunId;
use crate::util::blocking;

const READERS: usize = 4;
/// The condition of the index `awake_runs`.
const AWAKE: &str = "state <> 3 AND wake_at IS NULL";
/// The pause between checks of whether an earlier release still uses the folder.
const MIGRATION_PAUSE: Duration = Duration::from_millis(200);

pub struct SqliteStore {
    // Dropped in this order: the writer finishes before the folder's locks are let go.
    jobs: mpsc::Sender<writer::Job>,
    _writer: Joined,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    reader_slots: Arc<Semaphore>,
    folder: Arc<Folder>,
}

/// Waits for the thread to finish when dropped.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

/// Copies the database of `data`, as it is at one moment, into the folder `into`. A server may be using it.
pub fn back_up(data: &Path, into: &Path) -> Result<(), StoreError> {
    let live = Connection::open_with_flags(data.join(DATABASE), rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    live.execute("VACUUM INTO ?", [std::path::absolute(into)?.join(DATABASE).to_string_lossy()])?;
    Ok(std::fs::File::open(into.join(DATABASE))?.sync_all()?)
}

/// The store format of a data folder, which is left as it is. `None` if it has no database.
pub fn format_in(data: &Path) -> Result<Option<i64>, StoreError> {
    if !data.join(DATABASE).exists() {
        return Ok(None);
    }
    Ok(Some(migrate::format_of(&connect(&data.join(DATABASE))?)?).filter(|format| *format > 0))
}

impl SqliteStore {
    /// A database of an older format is migrated first, once no process of an earlier release uses it.
    pub async fn open(path: &Path, role: Role) -> Result<Self, StoreError> {
        let mut reported = 0;
        loop {
            match set_up(path, role)? {
                SetUp::Done(folder, connection) => return Self::start(Arc::new(folder), connection),
                SetUp::InUse(users) if users == reported => {}
                SetUp::InUse(users) => {
                    reported = users;
                    tracing::warn!(
                        "waiting to migrate {} to store format {FORMAT} until the earlier release of Tenter that uses it \
                         has exited (processes: {users}); to go on now, use another folder with --data",
                        path.display()
                    );
                }
            }
            tokio::time::sleep(MIGRATION_PAUSE).await;
        }
    }

    fn start(folder: Arc<Folder>, connection: Connection) -> Result<Self, StoreError> {
        let (jobs, waiting) = mpsc::channel();
        let writers_folder = folder.clone();
        let thread = std::thread::Builder::new().name("tenter-store".into());
        let writer = thread.spawn(move || writer::write_all(connection, &writers_folder, &waiting))?;
        Ok(Self {
            jobs,
            _writer: Joined(Some(writer)),
            idle_readers: Arc::default(),
            reader_slots: Arc::new(Semaphore::new(READERS)),
            folder,
        })
    }

    /// Sends the writer the job that `job` makes around a reply channel, and waits for that reply.
    async fn ask_writer<T>(
        &self,
        job: impl FnOnce(oneshot::Sender<Result<T, StoreError>>) -> writer::Job,
    ) -> Result<T, StoreError> {
        let (done, outcome) = oneshot::channel();
        let _ = self.jobs.send(job(done));
        outcome.await.unwrap_or_else(|_| Err(writer_stopped()))
    }

    /// Runs a write on the writer's own thread, since a write may have to wait for another process.
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.ask_writer::<T>(|done| writer::Job::Other(Box::new(move |db| drop(done.send(change(db)))))).await
    }

    /// Runs one statement in the writer's next commit, so that it shares that commit's sync. Returns how many rows it
    /// changed.
    async fn change_with_appends(&self, sql: &'static str, given: Vec<Sql>) -> Result<usize, StoreError> {
        self.ask_writer(|done| writer::Job::Statement(writer::Statement { sql, given, done })).await
    }

    async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let slot = self.reader_slots.clone().acquire_owned().await;
        let idle = self.idle_readers.clone();
        let folder = self.folder.clone();
        blocking::always(move || {
            let _slot = slot;
            let pool = || blocking::lock(&idle);
            let reused = pool().pop();
            let connection = reused.map_or_else(|| connect(&folder.database()), Ok)?;
            let found = query(&connection);
            pool().push(connection);
            found
        })
        .await
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError> {
        self.ask_writer(|done| writer::Job::Append(writer::Appending { append, done })).await
    }

    async fn read(&self, run: &RunId, after: u64, page_bytes: usize) -> Result<Vec<Record>, StoreError> {
        let run = run.clone();
        let after = i64::try_from(after).unwrap_or(i64::MAX);
        self.query(move |db| {
            let mut select = db.prepare_cached(
                "SELECT record FROM events WHERE run = (SELECT no FROM runs WHERE id = ?) AND seq > ? ORDER BY seq LIMIT ?",
            )?;
            let mut rows = select.query(params![run.as_str(), after, PAGE_RECORDS])?;
            let mut records = Vec::new();
            let mut bytes = 0;
            while bytes < page_bytes
                && let Some(row) = rows.next()?
            {
                let encoded: Vec<u8> = row.get(0)?;
                bytes += encoded.len();
                records.push(decode_record(&encoded)?);
            }
            Ok(records)
        })
        .await
    }

    async fn read_at(&self, run: &RunId, seqs: &[u64]) -> Result<Vec<Record>, StoreError> {
        let run = run.clone();
        let seqs = serde_json::Value::from(seqs).to_string();
        self.query(move |db| {
            let mut select = db.prepare_cached(
                "SELECT record FROM events WHERE run = (SELECT no FROM runs WHERE id = ?)
                 AND seq IN (SELECT value FROM json_each(?)) ORDER BY seq",
            )?;
            let rows = select.query_map([run.as_str(), &seqs], |row| row.get::<_, Vec<u8>>(0))?;
            rows.map(|encoded| decode_record(&encoded?)).collect()
        })
        .await
    }

    async fn find(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError> {
        let run = run.clone();
        let stored_run = |row: &rusqlite::Row| {
            let outline = decode_outline(row.get::<_, Option<Vec<u8>>>(3)?.as_deref());
            Ok(StoredRun {
                principal: row.get(0)?,
                conversation: row.get(4)?,
                has_ended: row.get(1)?,
                is_asleep: row.get(5)?,
                summary: row.get(6)?,
                parked_reason: row.get(2)?,
                outline,
            })
        };
        self.query(move |db| {
            let sql = "SELECT principal, state = 3, parked_reason, outline, conversation, wake_at IS NOT NULL, summary
                FROM runs WHERE id = ?";
            Ok(db.prepare_cached(sql)?.query_row([run.as_str()], stored_run).optional()?)
        })
        .await
    }

    async fn save_outline(&self, run: &RunId, outline: &Outline) -> Result<(), StoreError> {
        let run = run.clone();
        let outline = outline.encode_to_vec();
        let sql = "UPDATE runs SET outline = ? WHERE id = ?";
        self.change(move |db| Ok(db.execute(sql, params![outline, run.as_str()]).map(drop)?)).await
    }

    /// The run keeps its owner, so only the next server claims it.
    async fn park(&self, run: &RunId, reason: &str) -> Result<(), StoreError> {
        let given = [reason.to_owned(), run.to_string()];
        let sql = "UPDATE runs SET parked_reason = ? WHERE id = ? AND state <> 3";
        self.change(move |db| Ok(db.execute(sql, given).map(drop)?)).await
    }

    async fn claim_parked(&self, run: &RunId) -> Result<bool, StoreError> {
        let given = [run.to_string(), self.folder.owner.clone()];
        let sql = "SELECT 1 FROM runs WHERE id = ? AND owner = ? AND parked_reason IS NOT NULL";
        self.query(move |db| Ok(db.prepare(sql)?.exists(given)?)).await
    }

    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError> {
        let folder = self.folder.clone();
        self.change(move |db| {
            let mut owners = db.prepare(&format!(
                "SELECT DISTINCT owner FROM runs INDEXED BY awake_runs WHERE {AWAKE} AND owner <> ?"
            ))?;
            let owners: Vec<String> = owners.query_map([&folder.owner], |row| row.get(0))?.collect::<Result<_, _>>()?;
            let mut claim = db.prepare(&format!(
                "UPDATE runs INDEXED BY awake_runs SET owner = ? WHERE {AWAKE} AND owner = ? RETURNING id"
            ))?;
            let mut claimed = Vec::new();
            for owner in owners {
                if folder.forget_if_dead(&owner)? {
                    claimed.extend(claim.query_map([&folder.owner, &owner], id_in)?.collect::<Result<Vec<_>, _>>()?);
                }
            }
            claimed.sort();
            Ok(claimed)
        })
        .await
    }

    async fn list(&self, query: RunQuery) -> Result<Vec<proto::Run>, StoreError> {
        super::listing::list(self, &query).await
    }

    async fn changes_by_others(&self, cursor: Option<&str>) -> Result<Changes, StoreError> {
        self.changes_since(cursor).await
    }

    async fn value(&self, run: &RunId, key: &str) -> Result<Option<Value>, StoreError> {
        let run = run.clone();
        let key = key.to_owned();
        self.query(move |db| {
            let sql = "SELECT value FROM large_values WHERE run = (SELECT no FROM runs WHERE id = ?) AND key = ?";
            let encoded: Option<Vec<u8>> = db.query_row(sql, [run.as_str(), &key], |row| row.get(0)).optional()?;
            Ok(encoded.map(|encoded| Value::decode(Bytes::from(encoded))).transpose()?)
        })
        .await
    }

    async fn pin(&self, hash: &str) -> Result<Option<Bytes>, StoreError> {
        let hash = hash.to_owned();
        let content = |row: &rusqlite::Row| row.get::<_, Vec<u8>>(0).map(Bytes::from);
        self.query(move |db| Ok(db.query_row("SELECT content FROM pins WHERE hash = ?", [hash], content).optional()?))
            .await
    }

    async fn receipt(&self, principal: &str, request_id: &str) -> Result<Option<Receipt>, StoreError> {
        let principal = principal.to_owned();
        let request_id = request_id.to_owned();
        self.query(move |db| {
            let mut select = db
                .prepare_cached("SELECT digest, thread_id, seq FROM receipts WHERE principal = ? AND request_id = ?")?;
            let receipt = select.query_row([&principal, &request_id], |row| {
                Ok(Receipt {
                    request_id: request_id.clone(),
                    digest: row.get(0)?,
                    thread_id: row.get(1)?,
                    seq: row.get::<_, i64>(2)? as u64,
                })
            });
            Ok(receipt.optional()?)
        })
        .await
    }

    async fn recall(&self, query: &MemoryQuery) -> Result<Vec<String>, StoreError> {
        let MemoryQuery { principal, session, path, except_conversation } = query.clone();
        self.query(move |db| {
            let mut select = db.prepare_cached(
                "SELECT line FROM memories WHERE principal = ? AND session = ? AND path = ? AND NOT EXISTS (
                    SELECT 1 FROM runs AS own WHERE own.no = run AND (conversation = ? OR EXISTS (
                        SELECT 1 FROM runs AS later LEFT JOIN runs AS base ON base.id = later.after_run
                        WHERE later.conversation = own.conversation AND later.principal = own.principal
                            AND later.place > own.place AND coalesce(base.place, 0) < own.place
                    ))
                ) ORDER BY no",
            )?;
            let lines = select.query_map(params![principal, session, path, except_conversation], |row| row.get(0))?;
            Ok(lines.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn ended_before(&self, time: SystemTime) -> Result<Vec<RunId>, StoreError> {
        let sql =
            "SELECT id FROM runs WHERE state = 3 AND ended_at < ? AND conversation IS NULL ORDER BY ended_at LIMIT 200";
        self.query(move |db| Ok(db.prepare(sql)?.query_map([seconds_of(time)], id_in)?.collect::<Result<_, _>>()?))
            .await
    }

    async fn delete(&self, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
        if runs.is_empty() {
            return Ok(runs);
        }
        self.change(move |db| delete::runs(db, runs)).await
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

    async fn take_turn(&self) {
        if self.change(|_| Ok(())).await.is_err() {
            // A writer that has stopped is as stuck as one that hangs.
            std::future::pending().await
        }
    }

    async fn probe(&self) -> Result<(), StoreError> {
        let sql = format!("INSERT INTO probe (filler) VALUES (randomblob({PROBE_BYTES})); DELETE FROM probe");
        self.change(move |db| Ok(db.execute_batch(&sql)?)).await
    }
}

fn id_in(row: &rusqlite::Row) -> rusqlite::Result<RunId> {
    Ok(RunId::new(&row.get::<_, String>(0)?))
}
