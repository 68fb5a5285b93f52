//! The statements with which `listing` finds runs. Each is written so that only one index can serve it, since it keeps
//! one plan for all arguments and for tables of any size.

use async_trait::async_trait;
use tokio_postgres::types::ToSql;

use super::{PostgresStore, as_text};
use crate::proto::{self, RunState};
use crate::store::columns::listed_run;
use crate::store::listing::{Indexes, Source};
use crate::store::{RunQuery, StoreError};

type Given = Box<dyn ToSql + Send + Sync>;

/// Reads an index on `(key, id)` backwards from `$1`, for `$2` ids at each of the keys `$3`, an array of `kind`.
///
/// With `key = wanted`, the planner could walk all ids and test each. This order is one that only that index has. The
/// limit is a subquery to make the planner favour a quick start over a sort, however few rows it expects.
fn walk(table: &str, key: &str, kind: &str) -> String {
    format!(
        "SELECT id FROM unnest($3::{kind}[]) AS wanted, LATERAL (
            SELECT id FROM {table} AND {key} >= wanted AND ({key}, id) < (wanted, $1::text)
            ORDER BY {key} DESC, id DESC LIMIT (SELECT $2::bigint)
        ) AS found ORDER BY id DESC LIMIT $2"
    )
}

/// The key of an index on several texts. UTF-8 has no byte 0xff, so no two lists give the same key.
fn joined(parts: &[&[u8]]) -> Vec<u8> {
    parts.join(&0xff_u8)
}

/// The statement that gives `$2` ids of `source` before `$1`, and its further arguments.
fn lookup(source: &Source) -> (String, Vec<Given>) {
    const RUNS: &str = "tenter_runs WHERE true";
    // The condition is that of the partial indexes.
    const WITH_SESSION: &str = "tenter_runs WHERE session <> ''";
    const LABELS: &str = "tenter_labels WHERE true";
    let by_bytes =
        |table: &str, key: &str, wanted: Vec<Vec<u8>>| (walk(table, key, "bytea"), vec![Box::new(wanted) as Given]);
    let bytes = |text: &String| text.clone().into_bytes();
    match source {
        Source::All => {
            let sql = "SELECT id FROM tenter_runs WHERE id < $1 ORDER BY id DESC LIMIT (SELECT $2::bigint)";
            (sql.to_owned(), Vec::new())
        }
        Source::Principal(principal) => by_bytes(RUNS, "principal", vec![bytes(principal)]),
        // No index has a conversation in the order of its ids, so it is read whole. `OFFSET 0` keeps the planner from
        // walking all ids instead.
        Source::Conversation { id, principal } => {
            let of_principal = if principal.is_some() { "AND principal = $4" } else { "" };
            let sql = format!(
                "SELECT id FROM (SELECT id FROM tenter_runs WHERE conversation = $3 {of_principal} OFFSET 0) AS found
                WHERE id < $1 ORDER BY id DESC LIMIT $2"
            );
            (sql, std::iter::once(id).chain(principal).map(|text| Box::new(bytes(text)) as Given).collect())
        }
        Source::Session { id, principal: None } => by_bytes(WITH_SESSION, "session", vec![bytes(id)]),
        Source::Session { id, principal: Some(principal) } => {
            let wanted = joined(&[principal.as_bytes(), id.as_bytes()]);
            by_bytes(WITH_SESSION, r"(principal || '\xff'::bytea || session)", vec![wanted])
        }
        Source::Label { key, value, principal: None } => {
            by_bytes(LABELS, r"(key || '\xff'::bytea || value)", vec![joined(&[key.as_bytes(), value.as_bytes()])])
        }
        Source::Label { key, value, principal: Some(principal) } => {
            let wanted = joined(&[principal.as_bytes(), key.as_bytes(), value.as_bytes()]);
            by_bytes(LABELS, r"(principal || '\xff'::bytea || key || '\xff'::bytea || value)", vec![wanted])
        }
        Source::Status { any_of, principal: None } => {
            (walk(RUNS, "status", "integer"), vec![Box::new(any_of.clone()) as Given])
        }
        Source::Status { any_of, principal: Some(principal) } => {
            let wanted = any_of.iter().map(|status| [principal.as_bytes(), &status.to_be_bytes()[..]].concat());
            by_bytes(RUNS, "(principal || int4send(status))", wanted.collect())
        }
        Source::Profile { name, principal: None } => by_bytes(RUNS, "profile", vec![bytes(name)]),
        Source::Profile { name, principal: Some(principal) } => {
            let wanted = joined(&[principal.as_bytes(), name.as_bytes()]);
            by_bytes(RUNS, r"(principal || '\xff'::bytea || profile)", vec![wanted])
        }
        Source::Config(hash) => (walk(RUNS, "config_hash", "text"), vec![Box::new(vec![as_text(hash)]) as Given]),
    }
}

fn borrowed(given: &[Given]) -> Vec<&(dyn ToSql + Sync)> {
    given.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect()
}

#[async_trait]
impl Indexes for PostgresStore {
    async fn newest_ids(&self, source: &Source, before: &str, count: usize) -> Result<Vec<String>, StoreError> {
        let (sql, keys) = lookup(source);
        let mut given = vec![Box::new(as_text(before)) as Given, Box::new(count as i64) as Given];
        given.extend(keys);
        let rows = self.readers.query(&sql, &borrowed(&given)).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn off_time_ids(&self, after: i64, before: i64) -> Result<Option<(String, String)>, StoreError> {
        // `OFFSET 0` keeps the planner from walking all ids to find the least.
        let sql = "SELECT min(id), max(id) FROM (
                SELECT id FROM tenter_runs WHERE off_time AND spawned_at > $1 AND spawned_at < $2 OFFSET 0
            ) AS found";
        let rows = self.readers.query(sql, &[&after, &before]).await?;
        Ok(rows.first().and_then(|row| row.get::<_, Option<String>>(0).zip(row.get::<_, Option<String>>(1))))
    }

    async fn matching(&self, ids: Vec<String>, query: &RunQuery, count: usize) -> Result<Vec<proto::Run>, StoreError> {
        let (sql, given) = filtered(ids, query.clone(), count);
        let rows = self.readers.query(&sql, &borrowed(&given)).await?;
        rows.iter().map(|row| listed_run(row.get(0), row.get(1), row.get(2))).collect()
    }
}

fn filtered(ids: Vec<String>, query: RunQuery, count: usize) -> (String, Vec<Given>) {
    // `OFFSET 0` keeps the filters from suggesting other indexes.
    let mut sql = String::from(
        "SELECT summary, usage, parked_reason FROM unnest($1::text[]) AS wanted,
            LATERAL (SELECT * FROM tenter_runs WHERE id = wanted OFFSET 0) AS found WHERE true",
    );
    let mut given = vec![Box::new(ids) as Given];
    let mut and = |condition: &str, value: Option<Given>| {
        given.extend(value);
        sql.push_str(&condition.replace('?', &format!("${}", given.len())));
    };
    let bytes = |text: String| Some(Box::new(text.into_bytes()) as Given);
    match query.state {
        Some(RunState::Ended) => and(" AND state = 3", None),
        Some(RunState::Parked) => and(" AND state <> 3 AND parked_reason IS NOT NULL", None),
        Some(state) => and(" AND state = ? AND parked_reason IS NULL", Some(Box::new(i32::from(state)))),
        None => {}
    }
    if let Some(outcome) = query.outcome {
        and(" AND outcome = ?", Some(Box::new(i32::from(outcome))));
    }
    if query.pending_approval {
        and(" AND state <> 3 AND pending_approvals > 0", None);
    }
    if query.waits_for_person {
        and(" AND state <> 3 AND parked_reason IS NULL AND pending_approvals + pending_questions > 0", None);
    }
    if let Some(conversation) = query.conversation {
        and(" AND conversation = ?", bytes(conversation));
    }
    if let Some(session) = query.session {
        and(" AND session = ?", bytes(session));
    }
    if let Some(principal) = query.principal {
        and(" AND principal = ?", bytes(principal));
    }
    // As a subquery with one value, it cannot become a join that reads all the runs with that label.
    for (key, value) in query.labels {
        and(" AND (SELECT value FROM tenter_labels WHERE run = no AND key = ?)", bytes(key));
        and(" = ?", bytes(value));
    }
    if let Some(profile) = query.profile {
        and(" AND profile = ?", bytes(profile));
    }
    if let Some(hash) = query.config_hash {
        and(" AND config_hash = ?", Some(Box::new(as_text(&hash))));
    }
    if let Some(time) = query.spawned_after {
        and(" AND spawned_at > ?", Some(Box::new(time)));
    }
    if let Some(time) = query.spawned_before {
        and(" AND spawned_at < ?", Some(Box::new(time)));
    }
    and(" ORDER BY id DESC LIMIT ?", Some(Box::new(count as i64)));
    (sql, given)
}
