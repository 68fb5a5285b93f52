//! Brings a database to this build's format. It is one transaction, so a crash leaves the old format intact.

use prost::Message;
use rusqlite::{Connection, TransactionBehavior, params};

use crate::store::columns::{migrated_summary, spawn_of};
use crate::store::{FORMAT, StoreError};

/// 0 for an empty database.
pub fn format_of(db: &Connection) -> rusqlite::Result<i64> {
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

pub fn migrate(db: &mut Connection, from: i64) -> Result<(), StoreError> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if from == 0 {
        transaction.execute_batch(include_str!("formats/1.sql"))?;
    } else {
        tracing::warn!(
            "migrating the store from format {from} to {FORMAT}; earlier releases cannot open it afterwards"
        );
    }
    transaction.execute_batch(include_str!("formats/2.sql"))?;
    fill_new_columns(&transaction)?;
    transaction.execute_batch(include_str!("formats/2_indexes.sql"))?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

fn fill_new_columns(db: &Connection) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT no, summary, (SELECT record FROM events WHERE run = no AND seq = 1) FROM runs
         WHERE no > ? ORDER BY no LIMIT 1",
    )?;
    let mut update = db.prepare(
        "UPDATE runs SET profile = ?, config_hash = ?, spawned_at = ?, outcome = ?, summary = ? WHERE no = ?",
    )?;
    let mut no: i64 = 0;
    // A query for each row, since SQLite does not promise what a scan finds in a table that changes under it.
    loop {
        let mut rows = select.query([no])?;
        let Some(row) = rows.next()? else { return Ok(()) };
        no = row.get(0)?;
        let summary: Vec<u8> = row.get(1)?;
        let first_record: Option<Vec<u8>> = row.get(2)?;
        drop(rows);
        if let Some(run) = migrated_summary(&summary, first_record.as_deref()) {
            update.execute(params![
                run.profile,
                run.config_hash,
                spawn_of(&run),
                run.outcome,
                run.encode_to_vec(),
                no
            ])?;
        }
    }
}
