//! Reading usage and keeping holds in SQLite. The writer adds the usage.

use async_trait::async_trait;
use rusqlite::{Connection, Row, params};

use super::{AWAKE, SqliteStore};
use crate::store::usage::{labels_in, sum_of};
use crate::store::{Account, Balance, Hold, Measure, StoreError, UsageQuery, UsageRow, UsageStore};

fn used_of(db: &Connection, account: &Account) -> rusqlite::Result<i64> {
    let Account { measure, per, value } = account;
    if let Some(hours) = measure.hours() {
        let sql = "SELECT coalesce(sum(iif(?, cost, tokens)), 0) FROM spending
            WHERE per = ? AND value = ? AND hour >= ? AND hour < ?";
        let given = params![matches!(measure, Measure::Cost(..)), per, value, hours.start, hours.end];
        return db.prepare_cached(sql)?.query_row(given, |row| row.get(0));
    }
    // A run that waits behind another of its conversation does not count.
    let live = format!(
        "SELECT count(*) FROM runs INDEXED BY awake_runs WHERE {AWAKE} AND parked_reason IS NULL
        AND NOT EXISTS (SELECT 1 FROM runs AS earlier INDEXED BY unfinished_by_conversation
            WHERE earlier.principal = runs.principal AND earlier.conversation = runs.conversation
            AND earlier.place < runs.place AND earlier.state <> 3)"
    );
    let label = "SELECT value FROM labels INDEXED BY labels_by_run WHERE run = no AND key = ?";
    match account.label() {
        None => db.prepare_cached(&format!("{live} AND principal = ?"))?.query_row([value], |row| row.get(0)),
        Some(key) => db
            .prepare_cached(&format!("{live} AND coalesce(({label}), '') = ?"))?
            .query_row([key, value], |row| row.get(0)),
    }
}

fn usage_row(row: &Row) -> Result<UsageRow, StoreError> {
    Ok(UsageRow {
        hour: row.get(0)?,
        principal: row.get(1)?,
        profile: row.get(2)?,
        model: row.get(3)?,
        labels: labels_in(row.get::<_, String>(4)?.as_bytes())?,
        used: sum_of([row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?, row.get(9)?]),
    })
}

#[async_trait]
impl UsageStore for SqliteStore {
    async fn sum_usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, StoreError> {
        let UsageQuery { principal, hours, hours_in_row, by_principal, by_profile, by_model, by_labels, limit } = query;
        let whose = if principal.is_some() { "principal = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT coalesce(hour - hour % ?4, 0), iif(?5, principal, ''), iif(?6, profile, ''), iif(?7, model, ''),
                iif(?8, labels, '{{}}'), sum(runs), sum(llm_calls), sum(input_tokens), sum(output_tokens), sum(cost)
            FROM usage WHERE {whose} AND hour >= ?2 AND hour < ?3 GROUP BY 1, 2, 3, 4, 5 LIMIT ?9"
        );
        self.query(move |db| {
            let given = params![
                principal,
                hours.start,
                hours.end,
                hours_in_row,
                by_principal,
                by_profile,
                by_model,
                by_labels,
                limit as i64
            ];
            db.prepare(&sql)?.query_and_then(given, usage_row)?.collect()
        })
        .await
    }

    async fn balance(&self, account: &Account) -> Result<Balance, StoreError> {
        let account = account.clone();
        let folder = self.folder.clone();
        self.query(move |db| {
            let mut balance = Balance::default();
            // Holds are read first. A hold is given up only after what it covered has been counted as used.
            let mut holds =
                db.prepare_cached("SELECT holder, amount, waits FROM holds WHERE account = ? AND holder <> ?")?;
            for hold in holds.query_map(params![account.name(), folder.owner], |row| row.try_into())? {
                let (holder, amount, waits): (String, i64, bool) = hold?;
                if folder.is_alive(&holder) {
                    balance.held_by_others = balance.held_by_others.saturating_add(amount as u64);
                    balance.others_wait |= waits;
                }
            }
            Ok(Balance { used: used_of(db, &account)? as u64, ..balance })
        })
        .await
    }

    async fn set_hold(&self, account: &Account, hold: Hold) -> Result<(), StoreError> {
        let mut given = vec![account.name().into(), self.folder.owner.clone().into()];
        let sql = if hold == Hold::default() {
            "DELETE FROM holds WHERE account = ? AND holder = ?"
        } else {
            given.extend([i64::try_from(hold.amount).unwrap_or(i64::MAX).into(), hold.waits.into()]);
            "REPLACE INTO holds (account, holder, amount, waits) VALUES (?,?,?,?)"
        };
        self.change_with_appends(sql, given).await.map(drop)
    }

    async fn awaited_accounts(&self) -> Result<Vec<Vec<u8>>, StoreError> {
        let folder = self.folder.clone();
        self.query(move |db| {
            let mut select = db.prepare_cached("SELECT account, holder FROM holds WHERE waits AND holder <> ?")?;
            let rows: Vec<(Vec<u8>, String)> =
                select.query_map([&folder.owner], |row| row.try_into())?.collect::<Result<_, _>>()?;
            Ok(rows.into_iter().filter(|(_, holder)| folder.is_alive(holder)).map(|(account, _)| account).collect())
        })
        .await
    }
}
