//! How a replica learns of the runs that the others have changed.
//!
//! The cursor is a snapshot, and not a time or a number, since transactions do not commit in the order of either.

use super::PostgresStore;
use crate::store::columns::listed_run;
use crate::store::{Changes, MAX_CHANGES, StoreError};

const CHANGED: &str = "SELECT summary, usage, parked_reason, present::text
    FROM pg_current_snapshot() AS present LEFT JOIN LATERAL (
        SELECT summary, usage, parked_reason FROM tenter_runs
        WHERE changed_in >= pg_snapshot_xmin($1::text::pg_snapshot) AND changed_in < pg_snapshot_xmax(present)
            AND NOT pg_visible_in_snapshot(changed_in, $1::text::pg_snapshot) AND changed_by <> $2
        ORDER BY changed_in LIMIT (SELECT $3::bigint)
    ) AS changed ON true";

impl PostgresStore {
    pub(super) async fn changes_since(&self, cursor: Option<&str>) -> Result<Changes, StoreError> {
        let rows = self.readers.query(CHANGED, &[&cursor, &self.lease(), &(MAX_CHANGES as i64)]).await?;
        // With no changes the join still gives one row, which has only the cursor.
        let runs = rows.iter().filter_map(|row| Some(listed_run(row.get::<_, Option<_>>(0)?, row.get(1), row.get(2))));
        Ok(Changes { runs: runs.collect::<Result<_, _>>()?, cursor: rows[0].get(3) })
    }
}
