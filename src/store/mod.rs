//! Where runs are kept. An append is atomic, and durable when it returns. It names the `seq` that it expects to write
//! next, so a stale owner fails before it acts.

mod columns;
mod conversations;
mod error;
mod listing;
mod postgres;
mod sleeping;
mod sqlite;
mod usage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;

pub use self::columns::nanoseconds_of;
pub use self::conversations::{ConversationName, ConversationQuery, Conversations, Exchange, PlacedRun, StoredTurns};
pub use self::error::StoreError;
pub use self::postgres::PostgresStore;
pub use self::sleeping::{Sleep, SleepingRuns};
pub use self::sqlite::{Role, SqliteStore, back_up, format_in, make_private_folder};
pub use self::usage::{Account, Balance, Charges, Hold, Measure, UsageQuery, UsageRow, UsageStore};
use crate::proto::{self, Outcome, Outline, Record, RunState, Usage, Value};
use crate::run::RunId;

/// The most records in one page of a log.
const PAGE_RECORDS: i64 = 512;
pub const PAGE_BYTES: usize = 1 << 20;
/// The most appends that share a transaction.
const MAX_IN_ONE_COMMIT: usize = 1024;
/// The most runs that `changes_by_others` gives.
pub const MAX_CHANGES: usize = 2000;
/// How much `probe` writes, which is more than a usual commit does.
const PROBE_BYTES: usize = 256 << 10;

/// The store's format version. Raise it only when builds of the last format could no longer share a store with this
/// one. Tables and columns that they can ignore need no new version, which is why every statement names its columns.
pub const FORMAT: i64 = 2;

fn too_new(found: i64) -> StoreError {
    StoreError::Unavailable(format!("it has format version {found}, and this Tenter reads up to {FORMAT}"))
}

fn writer_stopped() -> StoreError {
    StoreError::Unavailable("its writer has stopped".into())
}

/// All that one commit adds to one run.
#[derive(Debug)]
pub struct Append {
    pub run: RunId,
    pub principal: String,
    /// Numbered without gaps from the log's next number. Number 1 creates the run.
    pub records: Vec<Record>,
    /// Set when the run's state has changed.
    pub summary: Option<proto::Run>,
    /// Set when the run's usage has grown. That happens too often to write a whole summary each time.
    pub usage: Option<Usage>,
    pub extras: Extras,
}

/// Data that must be committed together with the records that refer to it.
#[derive(Debug, Default)]
pub struct Extras {
    pub pin: Option<Pin>,
    pub values: Vec<StoredValue>,
    /// Only with a run's first records: the runs whose large values it gets copies of. If the first of them has been
    /// deleted, the append is `Fenced`.
    pub values_from: Vec<RunId>,
    pub requests: Vec<Receipt>,
    pub memories: Vec<Memory>,
    pub earlier_turns: Option<Box<StoredTurns>>,
    /// Set when the run ends, so the root's `ended` is the last of the records.
    pub outline: Option<Outline>,
    pub charges: Option<Box<Charges>>,
}

/// What is stored of a run beside its log.
#[derive(Debug)]
pub struct StoredRun {
    pub principal: String,
    pub conversation: Option<String>,
    pub has_ended: bool,
    pub is_asleep: bool,
    /// An encoded `tenter.v1.Run`, as it was when the state last changed.
    pub summary: Vec<u8>,
    pub parked_reason: Option<String>,
    /// A run that ended in format 1 has none until it is first read.
    pub outline: Option<Outline>,
}

/// A pinned config, stored under the hash of its content.
#[derive(Clone, Debug, Default)]
pub struct Pin {
    pub hash: String,
    pub content: Bytes,
}

/// A value too large for an event: an encoded `Value` under its `sha256:` key.
#[derive(Debug)]
pub struct StoredValue {
    pub key: String,
    pub encoded: Vec<u8>,
}

/// Records which event a `request_id` led to, so that a repeat of the request is recognised.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub request_id: String,
    pub digest: Vec<u8>,
    pub thread_id: String,
    /// The `seq` of the request's `spawned` or `steered` event.
    pub seq: u64,
}

/// One line of session memory, kept under `<session>/<path>`.
#[derive(Debug)]
pub struct Memory {
    pub session: String,
    pub path: String,
    pub line: String,
}

#[derive(Clone, Debug)]
pub struct MemoryQuery {
    pub principal: String,
    pub session: String,
    pub path: String,
    /// The lines that its runs wrote are left out.
    pub except_conversation: Option<String>,
}

/// How many lines a session recalls for each path.
pub const MEMORY_LINES: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct RunQuery {
    /// `None` lists every principal's runs.
    pub principal: Option<String>,
    pub state: Option<RunState>,
    pub session: Option<String>,
    pub conversation: Option<String>,
    pub pending_approval: bool,
    /// Only runs in which an approval or a question can be answered.
    pub waits_for_person: bool,
    pub labels: BTreeMap<String, String>,
    pub profile: Option<String>,
    pub outcome: Option<Outcome>,
    pub config_hash: Option<String>,
    /// Both time bounds are exclusive, and in nanoseconds since 1970.
    pub spawned_after: Option<i64>,
    pub spawned_before: Option<i64>,
    /// The paging cursor: only runs older than the run with this id are listed.
    pub before: Option<String>,
    pub limit: usize,
}

#[derive(Debug, Default)]
pub struct Changes {
    /// Each as it is now. If there are `MAX_CHANGES` of them, some may be missing.
    pub runs: Vec<proto::Run>,
    /// Where the next call goes on from.
    pub cursor: String,
}

#[async_trait]
pub trait Store: Send + Sync {
    async fn append(&self, append: Arc<Append>) -> Result<(), StoreError>;

    /// The next records after `after`: a page that stops once it has `bytes`, and is empty only at the end of the log.
    async fn read(&self, run: &RunId, after: u64, bytes: usize) -> Result<Vec<Record>, StoreError>;

    /// Reads the records numbered `seqs`, in the log's order. Numbers that do not exist are skipped.
    async fn read_at(&self, run: &RunId, seqs: &[u64]) -> Result<Vec<Record>, StoreError>;

    async fn find(&self, run: &RunId) -> Result<Option<StoredRun>, StoreError>;

    async fn save_outline(&self, run: &RunId, outline: &Outline) -> Result<(), StoreError>;

    /// Takes over unfinished runs that no live process owns, except those that sleep or that this process has parked. Call it until
    /// it finds none.
    async fn claim_unfinished(&self) -> Result<Vec<RunId>, StoreError>;

    /// Marks a run that this process owns as parked, and leaves it for another process to try. An append that has a
    /// summary removes the mark.
    async fn park(&self, run: &RunId, reason: &str) -> Result<(), StoreError>;

    /// Takes over a parked run. False if it is not parked, or another process is trying it.
    async fn claim_parked(&self, run: &RunId) -> Result<bool, StoreError>;

    /// Newest first.
    async fn list(&self, query: RunQuery) -> Result<Vec<proto::Run>, StoreError>;

    /// The runs whose summaries other processes have written since `cursor`. Without one, it gives only a cursor.
    async fn changes_by_others(&self, cursor: Option<&str>) -> Result<Changes, StoreError>;

    async fn value(&self, run: &RunId, key: &str) -> Result<Option<Value>, StoreError>;

    async fn pin(&self, hash: &str) -> Result<Option<Bytes>, StoreError>;

    async fn receipt(&self, principal: &str, request_id: &str) -> Result<Option<Receipt>, StoreError>;

    /// Lines of session memory, oldest first. Those of a run that a later one has passed over are left out.
    async fn recall(&self, query: &MemoryQuery) -> Result<Vec<String>, StoreError>;

    /// One batch of the runs of no conversation that ended before `time`, oldest first. There may be more.
    async fn ended_before(&self, time: SystemTime) -> Result<Vec<RunId>, StoreError>;

    /// Deletes those of `runs` that have ended or are parked and that no run goes on from, with all their data and the
    /// pins that no other run uses. Returns the runs that it deleted.
    async fn delete(&self, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError>;

    fn conversations(&self) -> &dyn Conversations;

    fn sleeping_runs(&self) -> &dyn SleepingRuns;

    fn usage(&self) -> &dyn UsageStore;

    /// Succeeds if a commit would.
    async fn probe(&self) -> Result<(), StoreError>;

    /// A liveness check: returns once the store's writer thread, if it has one, has answered. It does not test whether
    /// a commit would succeed.
    async fn take_turn(&self) {}

    /// Set if several servers share the store.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Migration {
    Done,
    /// The addresses of the replicas that still use the older format. With none, the migration is under way.
    WaitsFor(Vec<String>),
}

/// A replica owns runs for as long as it holds its one lease, which is timed by the store's clock.
#[async_trait]
pub trait Leases: Send + Sync {
    /// How long a lease lasts unless it is renewed.
    fn term(&self) -> Duration;

    /// Brings the store to this build's format, in one transaction. Nothing else may be called before that is done.
    async fn migrate(&self) -> Result<Migration, StoreError>;

    /// Gives up any earlier lease, and with it every run, and takes a new one.
    async fn join(&self) -> Result<(), StoreError>;

    /// Extends the lease by one term. Fails with `Fenced` if it has already expired.
    async fn renew(&self) -> Result<(), StoreError>;

    /// Gives up the lease, which frees all of this replica's runs.
    async fn leave(&self) -> Result<(), StoreError>;

    /// The unfinished runs that are awake, and that the database lists this replica as the owner of.
    async fn owned(&self) -> Result<Vec<RunId>, StoreError>;

    /// Those of this replica's runs that a later run of their conversation waits to interrupt, newest first.
    async fn interrupted(&self) -> Result<Vec<RunId>, StoreError>;

    /// Those of `runs` that do not sleep any more, or whose logs no longer end at the given `seq`.
    async fn woken(&self, runs: &[(RunId, u64)]) -> Result<Vec<RunId>, StoreError>;

    /// Gives up one run, so that any replica can claim it.
    async fn release(&self, run: &RunId) -> Result<(), StoreError>;

    /// The address of the run's owner, if that is another replica whose lease has not expired.
    async fn owner_address(&self, run: &RunId) -> Result<Option<String>, StoreError>;
}
