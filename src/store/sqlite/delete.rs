//! Deleting runs, then the pins that only they used, and then the traces of both in the write-ahead log.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use super::connect::BUSY_TIMEOUT;
use crate::run::RunId;
use crate::store::StoreError;

const DELETE_RUN: &str =
    "DELETE FROM runs WHERE id = ? AND (state = 3 OR parked_reason IS NOT NULL) RETURNING no, config_hash";
const DELETE_UNUSED_PIN: &str =
    "DELETE FROM pins WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE config_hash = ?1)";

/// Deletes those of `runs` that have ended or are parked, and returns them.
pub fn runs(db: &Connection, runs: Vec<RunId>) -> Result<Vec<RunId>, StoreError> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    let mut deleted = Vec::new();
    for run in runs {
        let found = db.query_row(DELETE_RUN, [run.as_str()], |row| <(i64, String)>::try_from(row)).optional()?;
        let Some((no, config_hash)) = found else { continue };
        for table in ["events", "large_values", "labels", "receipts", "memories"] {
            db.prepare_cached(&format!("DELETE FROM {table} WHERE run = ?"))?.execute([no])?;
        }
        db.prepare_cached(DELETE_UNUSED_PIN)?.execute([config_hash])?;
        deleted.push(run);
    }
    transaction.commit()?;
    give_back_space(db)?;
    Ok(deleted)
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
