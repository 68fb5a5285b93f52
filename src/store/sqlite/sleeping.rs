//! Sleeping runs in SQLite. Only the folder's one server wakes them.

use std::time::SystemTime;

use async_trait::async_trait;
use rusqlite::params;

use super::{SqliteStore, id_in};
use crate::run::RunId;
use crate::store::columns::seconds_of;
use crate::store::{Sleep, SleepingRuns, StoreError};

#[async_trait]
impl SleepingRuns for SqliteStore {
    async fn put_to_sleep(&self, Sleep { run, last_seq, wake_at, .. }: Sleep) -> Result<(), StoreError> {
        let sql = "UPDATE runs SET wake_at = ? WHERE id = ? AND (SELECT max(seq) FROM events WHERE run = no) = ?";
        let given = vec![seconds_of(wake_at).into(), run.to_string().into(), (last_seq as i64).into()];
        self.change_with_appends(sql, given).await.map(drop)
    }

    async fn claim_sleeping(&self, run: &RunId) -> Result<bool, StoreError> {
        let sql = "UPDATE runs SET wake_at = NULL, owner = ? WHERE id = ? AND wake_at IS NOT NULL";
        Ok(self.change_with_appends(sql, vec![self.folder.owner.clone().into(), run.to_string().into()]).await? > 0)
    }

    async fn due_to_wake(&self, now: SystemTime, limit: usize) -> Result<Vec<RunId>, StoreError> {
        self.query(move |db| {
            let mut select = db.prepare_cached("SELECT id FROM runs WHERE wake_at <= ? ORDER BY wake_at LIMIT ?")?;
            Ok(select.query_map(params![seconds_of(now), limit as i64], id_in)?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn count_sleeping(&self) -> Result<u64, StoreError> {
        let sql = "SELECT count(*) FROM runs WHERE wake_at IS NOT NULL";
        self.query(move |db| Ok(db.query_row(sql, [], |row| row.get::<_, i64>(0))? as u64)).await
    }
}
