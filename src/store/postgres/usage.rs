//! Reading usage and keeping holds in PostgreSQL. `append.sql` adds the usage.

use async_trait::async_trait;
use tokio_postgres::Row;

use super::{PostgresStore, text_of};
use crate::store::usage::{labels_in, sum_of};
use crate::store::{Account, Balance, Hold, Measure, StoreError, UsageQuery, UsageRow, UsageStore};

/// The holds of the replicas that are alive, but for the one whose lease is `$1`.
const OTHERS_HOLDS: &str = "tenter_holds JOIN tenter_replicas AS replica
    ON replica.id = holder AND holder <> $1 AND expires_at > clock_timestamp()";
/// A run that waits behind another of its conversation does not count. `OFFSET 0` keeps that a look-up for each run.
const LIVE_RUNS: &str = "SELECT count(*) FROM tenter_runs AS live
    WHERE state <> 3 AND wake_at IS NULL AND parked_reason IS NULL
    AND (conversation IS NULL OR NOT EXISTS (SELECT FROM tenter_runs AS earlier WHERE earlier.principal = live.principal
        AND earlier.conversation = live.conversation AND earlier.place < live.place AND earlier.state <> 3 OFFSET 0))";

/// One statement reads the holds and what is `used`, so both are of one moment.
fn balance_with(used: &str) -> String {
    format!(
        "SELECT ({used})::bigint, least(coalesce(sum(amount), 0), 9e18)::bigint, coalesce(bool_or(waits), false)
        FROM {OTHERS_HOLDS} WHERE account = $2"
    )
}

fn usage_row(row: &Row) -> Result<UsageRow, StoreError> {
    Ok(UsageRow {
        hour: row.get(0),
        principal: text_of(row.get(1)),
        profile: text_of(row.get(2)),
        model: text_of(row.get(3)),
        labels: labels_in(row.get(4))?,
        used: sum_of([5, 6, 7, 8, 9].map(|column| row.get(column))),
    })
}

#[async_trait]
impl UsageStore for PostgresStore {
    async fn sum_usage(&self, query: UsageQuery) -> Result<Vec<UsageRow>, StoreError> {
        let UsageQuery { principal, hours, hours_in_row, by_principal, by_profile, by_model, by_labels, limit } = query;
        let whose = if principal.is_some() { "principal = $1" } else { "$1::bytea IS NULL" };
        let sql = format!(
            "SELECT coalesce(hour - hour % $4, 0), CASE WHEN $5 THEN principal ELSE '' END,
                CASE WHEN $6 THEN profile ELSE '' END, CASE WHEN $7 THEN model ELSE '' END,
                CASE WHEN $8 THEN labels ELSE '{{}}' END, sum(runs)::bigint, sum(llm_calls)::bigint,
                sum(input_tokens)::bigint, sum(output_tokens)::bigint, sum(cost)::bigint
            FROM tenter_usage WHERE {whose} AND hour >= $2 AND hour < $3 GROUP BY 1, 2, 3, 4, 5 LIMIT $9"
        );
        let principal = principal.as_ref().map(String::as_bytes);
        let limit = limit as i64;
        #[rustfmt::skip]
        let rows = self.readers.query(&sql, &[
            &principal, &hours.start, &hours.end,
            &hours_in_row, &by_principal, &by_profile, &by_model, &by_labels, &limit,
        ]).await?;
        rows.iter().map(usage_row).collect()
    }

    async fn balance(&self, account: &Account) -> Result<Balance, StoreError> {
        let lease = self.lease();
        let name = account.name();
        let value = account.value.as_bytes();
        let row = match (account.measure.hours(), account.label()) {
            (Some(hours), _) => {
                let column = if matches!(account.measure, Measure::Cost(..)) { "cost" } else { "tokens" };
                let sql = balance_with(&format!(
                    "SELECT coalesce(sum({column}), 0) FROM tenter_spending
                    WHERE value = $3 AND per = $4 AND hour >= $5 AND hour < $6"
                ));
                self.one(&sql, &[&lease, &name, &value, &account.per.as_bytes(), &hours.start, &hours.end]).await?
            }
            (None, None) => {
                self.one(&balance_with(&format!("{LIVE_RUNS} AND principal = $3")), &[&lease, &name, &value]).await?
            }
            (None, Some(key)) => {
                let label = "SELECT value FROM tenter_labels WHERE run = no AND key = $4";
                let sql = balance_with(&format!("{LIVE_RUNS} AND coalesce(({label}), '') = $3"));
                self.one(&sql, &[&lease, &name, &value, &key.as_bytes()]).await?
            }
        };
        let read = |row: Row| Balance {
            used: row.get::<_, i64>(0) as u64,
            held_by_others: row.get::<_, i64>(1) as u64,
            others_wait: row.get(2),
        };
        Ok(row.map(read).unwrap_or_default())
    }

    async fn set_hold(&self, account: &Account, hold: Hold) -> Result<(), StoreError> {
        if hold == Hold::default() {
            let sql = "DELETE FROM tenter_holds WHERE account = $1 AND holder = $2";
            return self.readers.query(sql, &[&account.name(), &self.lease()]).await.map(drop);
        }
        let sql = "INSERT INTO tenter_holds (account, holder, amount, waits)
            SELECT $1, id, $3, $4 FROM tenter_replicas WHERE id = $2 AND expires_at > clock_timestamp()
            ON CONFLICT (account, holder) DO UPDATE SET amount = excluded.amount, waits = excluded.waits
            RETURNING holder";
        let amount = i64::try_from(hold.amount).unwrap_or(i64::MAX);
        let held = self.one(sql, &[&account.name(), &self.lease(), &amount, &hold.waits]).await?;
        held.map(drop).ok_or_else(|| StoreError::Unavailable("this replica has no lease".into()))
    }

    async fn awaited_accounts(&self) -> Result<Vec<Vec<u8>>, StoreError> {
        let rows =
            self.readers.query(&format!("SELECT account FROM {OTHERS_HOLDS} WHERE waits"), &[&self.lease()]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}
