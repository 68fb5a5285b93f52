//! How the server learns of what `tenter run` and the like write beside it. Its own commits pay nothing for that.

use rusqlite::params;

use super::SqliteStore;
use super::list::listed_run_in;
use super::writer::LAST_CHANGE;
use crate::store::{Changes, MAX_CHANGES, StoreError};

impl SqliteStore {
    pub(super) async fn changes_since(&self, cursor: Option<&str>) -> Result<Changes, StoreError> {
        let after = cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(i64::MAX);
        let own = self.folder.owner.clone();
        self.query(move |db| {
            let last: i64 = db.prepare_cached(LAST_CHANGE)?.query_row([], |row| row.get(0))?;
            let mut select = db.prepare_cached(
                "SELECT summary, usage, parked_reason FROM runs INDEXED BY runs_by_guest_change
                WHERE guest_change > ? AND guest_change <= ? AND owner IS NOT ? ORDER BY guest_change LIMIT ? + 0",
            )?;
            let rows = select.query_and_then(params![after, last, own, MAX_CHANGES as i64], listed_run_in)?;
            let runs = rows.collect::<Result<Vec<_>, StoreError>>()?;
            Ok(Changes { runs, cursor: last.to_string() })
        })
        .await
    }
}
