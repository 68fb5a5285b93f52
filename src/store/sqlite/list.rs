//! The statements with which `listing` finds runs. Each names its index, since the planner has no statistics.

use async_trait::async_trait;
use rusqlite::params_from_iter;
use rusqlite::types::Value as Sql;

use super::SqliteStore;
use crate::proto::{self, RunState};
use crate::store::columns::listed_run;
use crate::store::listing::{Indexes, Source};
use crate::store::{RunQuery, StoreError};

/// Where the ids of `source` are, as a statement's text after `FROM`, and the arguments of each lookup there.
fn lookups(source: &Source) -> (&'static str, Vec<Vec<Sql>>) {
    let text = |text: &String| Sql::Text(text.clone());
    let (place, principal, keys) = match source {
        Source::All => ("runs WHERE true", None, vec![vec![]]),
        Source::Principal(principal) => {
            ("runs INDEXED BY runs_by_principal WHERE principal = ?", Some(principal), vec![vec![]])
        }
        Source::Conversation { id, principal } => {
            let place = match principal {
                Some(_) => "runs INDEXED BY runs_by_conversation WHERE principal = ? AND conversation = ?",
                None => "runs INDEXED BY runs_by_conversation WHERE conversation = ?",
            };
            (place, principal.as_ref(), vec![vec![text(id)]])
        }
        // The condition that looks redundant is that of the partial index.
        Source::Session { id, principal } => {
            let place = match principal {
                Some(_) => {
                    "runs INDEXED BY runs_by_principal_session WHERE session <> '' AND principal = ? AND session = ?"
                }
                None => "runs INDEXED BY runs_by_session WHERE session <> '' AND session = ?",
            };
            (place, principal.as_ref(), vec![vec![text(id)]])
        }
        Source::Label { key, value, principal } => {
            let place = match principal {
                Some(_) => "labels INDEXED BY labels_by_principal WHERE principal = ? AND key = ? AND value = ?",
                None => "labels WHERE key = ? AND value = ?",
            };
            (place, principal.as_ref(), vec![vec![text(key), text(value)]])
        }
        Source::Status { any_of, principal } => {
            let place = match principal {
                Some(_) => "runs INDEXED BY runs_by_principal_status WHERE principal = ? AND status = ?",
                None => "runs INDEXED BY runs_by_status WHERE status = ?",
            };
            (place, principal.as_ref(), any_of.iter().map(|status| vec![Sql::from(*status)]).collect())
        }
        Source::Profile { name, principal } => {
            let place = match principal {
                Some(_) => "runs INDEXED BY runs_by_principal_profile WHERE principal = ? AND profile = ?",
                None => "runs INDEXED BY runs_by_profile WHERE profile = ?",
            };
            (place, principal.as_ref(), vec![vec![text(name)]])
        }
        Source::Config(hash) => ("runs INDEXED BY runs_by_config WHERE config_hash = ?", None, vec![vec![text(hash)]]),
    };
    (place, keys.into_iter().map(|key: Vec<Sql>| principal.map(text).into_iter().chain(key).collect()).collect())
}

/// Reads a row of `summary, usage, parked_reason`.
pub fn listed_run_in(row: &rusqlite::Row) -> Result<proto::Run, StoreError> {
    let summary: Vec<u8> = row.get(0)?;
    let usage: Option<Vec<u8>> = row.get(1)?;
    listed_run(&summary, usage.as_deref(), row.get(2)?)
}

#[async_trait]
impl Indexes for SqliteStore {
    async fn newest_ids(&self, source: &Source, before: &str, count: usize) -> Result<Vec<String>, StoreError> {
        let (place, lookups) = lookups(source);
        // `+ 0` keeps SQLite from planning the statement anew for each limit that is bound.
        let sql = format!("SELECT id FROM {place} AND id < ? ORDER BY id DESC LIMIT ? + 0");
        let before = before.to_owned();
        self.query(move |db| {
            // In one snapshot, a run whose status changes meanwhile is neither missed nor found twice.
            let snapshot = db.unchecked_transaction()?;
            let mut select = snapshot.prepare_cached(&sql)?;
            let mut ids: Vec<String> = Vec::new();
            for mut arguments in lookups {
                arguments.extend([Sql::Text(before.clone()), Sql::Integer(count as i64)]);
                let mut rows = select.query(params_from_iter(arguments))?;
                while let Some(row) = rows.next()? {
                    ids.push(row.get(0)?);
                }
            }
            ids.sort_by(|one, other| other.cmp(one));
            ids.truncate(count);
            Ok(ids)
        })
        .await
    }

    async fn off_time_ids(&self, after: i64, before: i64) -> Result<Option<(String, String)>, StoreError> {
        let sql = "SELECT min(id), max(id) FROM runs INDEXED BY off_time_runs
            WHERE off_time AND spawned_at > ? AND spawned_at < ?";
        self.query(move |db| {
            let (least, greatest): (Option<String>, Option<String>) =
                db.prepare_cached(sql)?.query_row([after, before], |row| row.try_into())?;
            Ok(least.zip(greatest))
        })
        .await
    }

    async fn matching(&self, ids: Vec<String>, query: &RunQuery, count: usize) -> Result<Vec<proto::Run>, StoreError> {
        // The index is that of `id UNIQUE`.
        let mut sql = String::from(
            "SELECT summary, usage, parked_reason FROM runs INDEXED BY sqlite_autoindex_runs_1
            WHERE id IN (SELECT value FROM json_each(?))",
        );
        let mut arguments = vec![Sql::Text(serde_json::Value::from(ids).to_string())];
        let mut and = |condition: &str, values: Vec<Sql>| {
            sql.push_str(condition);
            arguments.extend(values);
        };
        let query = query.clone();
        if let Some(principal) = query.principal {
            and(" AND principal = ?", vec![principal.into()]);
        }
        match query.state {
            Some(RunState::Ended) => and(" AND state = 3", vec![]),
            Some(RunState::Parked) => and(" AND state <> 3 AND parked_reason IS NOT NULL", vec![]),
            Some(state) => and(" AND state = ? AND parked_reason IS NULL", vec![i32::from(state).into()]),
            None => {}
        }
        if query.pending_approval {
            and(" AND state <> 3 AND pending_approvals > 0", vec![]);
        }
        if query.waits_for_person {
            and(" AND state <> 3 AND parked_reason IS NULL AND pending_approvals + pending_questions > 0", vec![]);
        }
        if let Some(conversation) = query.conversation {
            and(" AND conversation = ?", vec![conversation.into()]);
        }
        if let Some(session) = query.session {
            and(" AND session = ?", vec![session.into()]);
        }
        for (key, value) in query.labels {
            and(
                " AND EXISTS (SELECT 1 FROM labels WHERE key = ? AND value = ? AND labels.id = runs.id)",
                vec![key.into(), value.into()],
            );
        }
        if let Some(profile) = query.profile {
            and(" AND profile = ?", vec![profile.into()]);
        }
        if let Some(outcome) = query.outcome {
            and(" AND outcome = ?", vec![i32::from(outcome).into()]);
        }
        if let Some(hash) = query.config_hash {
            and(" AND config_hash = ?", vec![hash.into()]);
        }
        if let Some(time) = query.spawned_after {
            and(" AND spawned_at > ?", vec![time.into()]);
        }
        if let Some(time) = query.spawned_before {
            and(" AND spawned_at < ?", vec![time.into()]);
        }
        and(" ORDER BY id DESC LIMIT ?", vec![(count as i64).into()]);
        self.query(move |db| db.prepare(&sql)?.query_and_then(params_from_iter(arguments), listed_run_in)?.collect())
            .await
    }
}
