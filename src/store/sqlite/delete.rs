//! Deleting runs, then the pins that only they used, and then the traces of both in the write-ahead log.

use std::collections::BTreeMap;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::BUSY_TIMEOUT;
use crate::run::RunId;
use crate::store::{StoreError, birth_in};

/// Format 1 names a run's pin only inside its first record.
const USERS_OF_PIN: &str =
    "SELECT 1 FROM runs CROSS JOIN events ON run = no AND seq = 1 WHERE instr(record, CAST(?1 AS BLOB))";

#[derive(Default)]
pub struct Deleted {
    pub runs: Vec<RunId>,
    /// Each with the number of a run that used it.
    pub pins: BTreeMap<String, i64>,
}

pub struct UnusedPins {
    hashes: Vec<String>,
    /// The runs after this one were not looked at.
    newest_run: i64,
}

pub fn runs(db: &Connection, runs: Vec<RunId>) -> Result<Deleted, StoreError> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    let mut deleted = Deleted::default();
    for run in runs {
        let sql = "DELETE FROM runs WHERE id = ? AND state = 3 RETURNING no";
        let Some(no) = db.query_row(sql, [run.as_str()], |row| row.get::<_, i64>(0)).optional()? else { continue };
        let sql = "SELECT record FROM events WHERE run = ? AND seq = 1";
        let first = db.query_row(sql, [no], |row| row.get::<_, Vec<u8>>(0)).optional()?;
        deleted.pins.extend(first.and_then(|first| birth_in(&first)).map(|birth| (birth.pin, no)));
        for table in ["events", "large_values", "labels", "receipts", "memories"] {
            db.prepare_cached(&format!("DELETE FROM {table} WHERE run = ?"))?.execute([no])?;
        }
        deleted.runs.push(run);
    }
    transaction.commit()?;
    Ok(deleted)
}

/// It only reads, since it may go through every run. Runs of one config lie together, so it starts beside the deleted one.
pub fn unused_pins(db: &Connection, pins: BTreeMap<String, i64>) -> Result<UnusedPins, StoreError> {
    let newest_run = db.query_row("SELECT coalesce(max(no), 0) FROM runs", [], |row| row.get(0))?;
    let mut later = db.prepare(&format!("{USERS_OF_PIN} AND no > ?2 ORDER BY no"))?;
    let mut earlier = db.prepare(&format!("{USERS_OF_PIN} AND no < ?2 ORDER BY no DESC"))?;
    let mut hashes = Vec::new();
    for (hash, no) in pins {
        if !later.exists(params![hash, no])? && !earlier.exists(params![hash, no])? {
            hashes.push(hash);
        }
    }
    Ok(UnusedPins { hashes, newest_run })
}

pub fn finish(db: &Connection, unused: UnusedPins) -> Result<(), StoreError> {
    let sql = format!("DELETE FROM pins WHERE hash = ?1 AND NOT EXISTS ({USERS_OF_PIN} AND no > ?2)");
    for hash in unused.hashes {
        db.execute(&sql, params![hash, unused.newest_run])?;
    }
    // It frees one page for each row that is read.
    db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.collect::<Result<(), _>>()?;
    // This would keep every commit waiting for a backup. With no patience it is left to a later checkpoint.
    db.busy_timeout(Duration::ZERO)?;
    let emptied = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(emptied?)
}
