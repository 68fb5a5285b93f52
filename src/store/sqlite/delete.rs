//! Deleting runs, then the pins that only they used, and then the traces of both in the write-ahead log.

use std::time::Duration;

use rusqlite::{Connection, Params, Transaction, TransactionBehavior, params};

use super::connect::{BUSY_TIMEOUT, json_list};
use crate::run::RunId;
use crate::store::{ConversationName, StoreError};

const DELETE_RUNS: &str = "DELETE FROM runs
    WHERE id IN (SELECT value FROM json_each(?)) AND (state = 3 OR parked_reason IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM runs AS later WHERE later.after_run = runs.id)
    RETURNING no, id, config_hash";
const DELETE_CONVERSATION: &str = "DELETE FROM runs WHERE conversation = ?1 AND principal = ?2 AND NOT EXISTS (
        SELECT 1 FROM runs WHERE conversation = ?1 AND principal = ?2
            AND (place > ?3 OR (state <> 3 AND parked_reason IS NULL))
    )
    RETURNING no, id, config_hash";
const DELETE_UNUSED_PIN: &str =
    "DELETE FROM pins WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE config_hash = ?1)";

pub fn runs(db: &Connection, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
    delete(db, DELETE_RUNS, [json_list(&runs)])
}

pub fn conversation(db: &Connection, name: &ConversationName, last_place: i64) -> Result<Vec<RunId>, StoreError> {
    delete(db, DELETE_CONVERSATION, params![name.id, name.principal, last_place])
}

/// `sql` deletes rows of `runs`. This deletes all else that they stored, and returns their ids.
fn delete(db: &Connection, sql: &str, given: impl Params) -> Result<Vec<RunId>, StoreError> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    let rows: Vec<(i64, String, String)> =
        db.prepare_cached(sql)?.query_map(given, |row| row.try_into())?.collect::<Result<_, _>>()?;
    for (no, _, config_hash) in &rows {
        for table in ["events", "large_values", "labels", "receipts", "memories", "earlier_turns"] {
            db.prepare_cached(&format!("DELETE FROM {table} WHERE run = ?"))?.execute([no])?;
        }
        db.prepare_cached(DELETE_UNUSED_PIN)?.execute([config_hash])?;
    }
    transaction.commit()?;
    give_back_space(db)?;
    Ok(rows.iter().map(|(_, id, _)| RunId::new(id)).collect())
}

fn give_back_space(db: &Connection) -> rusqlite::Result<()> {
    // The pragma frees one page for each result row that is read, so read them all.
    db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.collect::<Result<(), _>>()?;
    // If the checkpoint waited for a reader such as a backup, every commit would wait too. With a zero timeout it gives
    // up, and leaves the work to a later checkpoint.
    db.busy_timeout(Duration::ZERO)?;
    let emptied = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    db.busy_timeout(BUSY_TIMEOUT)?;
    emptied
}
