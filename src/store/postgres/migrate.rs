//! Brings the database to this build's format. It is one transaction, so a crash leaves the old format intact.

use prost::Message;
use tokio_postgres::{GenericClient, Row, Transaction};

use super::address::explain;
use super::connect::Connections;
use crate::proto;
use crate::store::columns::{migrated_summary, spawn_of};
use crate::store::{FORMAT, Migration, StoreError, too_new};

/// The migration is the store's only transaction of several statements, so it sets a timeout that ends it if this
/// replica freezes. The advisory lock keeps out other replicas that migrate or create the tables.
const BEGIN: &str = "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL statement_timeout = 0;
    SET LOCAL enable_seqscan = on; SELECT pg_advisory_xact_lock(hashtext('tenter schema'))";
/// Times out if a reader such as a backup holds the tables, since every later statement would queue behind this one.
const LOCK: &str = "SET LOCAL lock_timeout = '5s'; LOCK TABLE tenter_replicas, tenter_runs IN ACCESS EXCLUSIVE MODE";
const READ_FORMAT: &str = "SELECT max(version) FROM tenter_format";
const RUNS_AT_ONCE: i64 = 1000;

/// Creates the tables if need be, and refuses those of a newer format.
pub async fn prepare(db: &Connections) -> Result<(), StoreError> {
    // Check for the tables first, since the script would wait for any migration that is under way.
    if db.query("SELECT to_regclass('tenter_format') IS NULL", &[]).await?[0].get(0) {
        db.query(include_str!("formats/1.sql"), &[]).await?;
    }
    is_current(&db.query(READ_FORMAT, &[]).await?[0]).map(drop)
}

fn is_current(format: &Row) -> Result<bool, StoreError> {
    match format.get::<_, Option<i64>>(0).unwrap_or_default() {
        known @ 1..=FORMAT => Ok(known == FORMAT),
        other => Err(too_new(other)),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Unavailable(explain(&error))
    }
}

pub async fn migrate(db: &Connections) -> Result<Migration, StoreError> {
    if is_current(&db.query(READ_FORMAT, &[]).await?[0])? {
        return Ok(Migration::Done);
    }
    let mut connection = db.take().await?;
    let client: &mut tokio_postgres::Client = &mut connection;
    let transaction = client.transaction().await?;
    transaction.batch_execute(BEGIN).await?;
    if is_current(&transaction.query_one(READ_FORMAT, &[]).await?)? {
        return Ok(Migration::Done);
    }
    // The lock would hold up the replicas that are at work, so it is taken only once there seem to be none.
    let mut replicas = live_replicas(&transaction).await?;
    if replicas.is_empty() {
        transaction.batch_execute(LOCK).await?;
        replicas = live_replicas(&transaction).await?;
    }
    if !replicas.is_empty() {
        return Ok(Migration::WaitsFor(replicas));
    }
    transaction.batch_execute(include_str!("formats/2.sql")).await?;
    let runs = fill_new_columns(&transaction).await?;
    transaction.batch_execute(include_str!("formats/2_indexes.sql")).await?;
    transaction.commit().await?;
    if runs > 0 {
        tracing::warn!(runs, "migrated the store to format {FORMAT}; earlier releases can no longer use it");
    }
    Ok(Migration::Done)
}

async fn live_replicas(db: &impl GenericClient) -> Result<Vec<String>, StoreError> {
    let sql = "SELECT address FROM tenter_replicas WHERE expires_at > clock_timestamp() ORDER BY id";
    Ok(db.query(sql, &[]).await?.iter().map(|row| row.get(0)).collect())
}

/// Returns how many runs there are.
async fn fill_new_columns(db: &Transaction<'_>) -> Result<usize, StoreError> {
    let select = "SELECT no, summary, (SELECT record FROM tenter_events WHERE run = no AND seq = 1) FROM tenter_runs
        WHERE no > $1 ORDER BY no LIMIT $2";
    let update = "UPDATE tenter_runs AS run SET profile = new.profile, config_hash = new.config_hash,
            spawned_at = new.spawned_at, outcome = new.outcome, summary = new.summary
        FROM unnest($1::bigint[], $2::bytea[], $3::text[], $4::bigint[], $5::integer[], $6::bytea[])
            AS new (no, profile, config_hash, spawned_at, outcome, summary)
        WHERE run.no = ANY ($1) AND run.no = new.no";
    let mut after: i64 = 0;
    let mut count = 0;
    loop {
        let rows = db.query(select, &[&after, &RUNS_AT_ONCE]).await?;
        let Some(last) = rows.last() else { return Ok(count) };
        after = last.get(0);
        count += rows.len();

        let migrated = |row: &Row| Some((row.get::<_, i64>(0), migrated_summary(row.get(1), row.get(2))?));
        let (numbers, runs): (Vec<i64>, Vec<proto::Run>) = rows.iter().filter_map(migrated).unzip();
        let profiles: Vec<_> = runs.iter().map(|run| run.profile.as_bytes()).collect();
        let hashes: Vec<_> = runs.iter().map(|run| &run.config_hash).collect();
        let times: Vec<_> = runs.iter().map(spawn_of).collect();
        let outcomes: Vec<_> = runs.iter().map(|run| run.outcome).collect();
        let summaries: Vec<_> = runs.iter().map(Message::encode_to_vec).collect();
        db.execute(update, &[&numbers, &profiles, &hashes, &times, &outcomes, &summaries]).await?;
    }
}
