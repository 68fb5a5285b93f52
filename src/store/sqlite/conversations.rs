//! The embedded store's queries about conversations.

use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use prost::Message;
use rusqlite::types::Value as Sql;
use rusqlite::{Row, params_from_iter};

use super::connect::json_list;
use super::{SqliteStore, delete, id_in};
use crate::proto::{Conversation, EarlierTurns, Value};
use crate::run::RunId;
use crate::store::columns::{exchange, listed_conversation, seconds_of};
use crate::store::{ConversationName, ConversationQuery, Conversations, Exchange, PlacedRun, StoreError};

/// Of the row `runs`: the other runs of its conversation, as `other`.
const OTHERS: &str = "runs AS other WHERE other.conversation = runs.conversation AND other.principal = runs.principal";

impl SqliteStore {
    async fn rows<T: Send + 'static>(
        &self,
        sql: impl Into<String>,
        given: Vec<Sql>,
        read: fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let sql = sql.into();
        self.query(move |db| db.prepare_cached(&sql)?.query_and_then(params_from_iter(given), read)?.collect()).await
    }
}

fn blob(row: &Row, column: usize) -> Result<Vec<u8>, StoreError> {
    Ok(row.get(column)?)
}

#[async_trait]
impl Conversations for SqliteStore {
    async fn newest_runs(&self, name: &ConversationName) -> Result<Vec<PlacedRun>, StoreError> {
        let sql = "SELECT id, place, state = 3, parked_reason IS NOT NULL, interrupts FROM runs WHERE no IN (
                SELECT no FROM runs INDEXED BY unfinished_by_conversation
                WHERE conversation = ?1 AND principal = ?2 AND state <> 3
                UNION ALL
                SELECT * FROM (SELECT no FROM runs WHERE conversation = ?1 AND principal = ?2 ORDER BY place DESC LIMIT 1)
            ) ORDER BY place";
        let placed = |row: &Row| {
            Ok(PlacedRun {
                id: id_in(row)?,
                place: row.get::<_, i64>(1)? as u64,
                has_ended: row.get(2)?,
                is_parked: row.get(3)?,
                interrupts: row.get(4)?,
            })
        };
        self.rows(sql, vec![name.id.clone().into(), name.principal.clone().into()], placed).await
    }

    async fn branch(&self, last: &RunId, limit: u32) -> Result<Vec<RunId>, StoreError> {
        let sql = "WITH RECURSIVE branch (id, after_run, step) AS (
                SELECT id, after_run, 1 FROM runs WHERE id = ?1
                UNION ALL
                SELECT runs.id, runs.after_run, step + 1 FROM branch JOIN runs ON runs.id = branch.after_run
                WHERE step < ?2
            ) SELECT id FROM branch ORDER BY step";
        self.rows(sql, vec![last.to_string().into(), limit.into()], |row| Ok(id_in(row)?)).await
    }

    async fn exchanges(&self, runs: &[RunId]) -> Result<Vec<Exchange>, StoreError> {
        let sql = "SELECT (SELECT record FROM events WHERE run = no AND seq = 1),
                (SELECT record FROM events WHERE run = no AND seq = ended_seq)
            FROM json_each(?) AS wanted JOIN runs ON runs.id = wanted.value ORDER BY wanted.key";
        let read = |row: &Row| exchange(&blob(row, 0)?, row.get::<_, Option<Vec<u8>>>(1)?.as_deref());
        self.rows(sql, vec![json_list(runs).into()], read).await
    }

    async fn earlier_turns(&self, run: &RunId) -> Result<Vec<EarlierTurns>, StoreError> {
        // A run's number is above that of any run that it goes on from.
        let sql = "WITH RECURSIVE chain (run) AS (
                SELECT no FROM runs WHERE id = ?
                UNION ALL
                SELECT adds_to FROM chain JOIN earlier_turns USING (run)
            ) SELECT turns FROM earlier_turns WHERE run IN chain ORDER BY run";
        self.rows(sql, vec![run.to_string().into()], |row| Ok(EarlierTurns::decode(&*blob(row, 0)?)?)).await
    }

    async fn value_in(&self, name: &ConversationName, key: &str) -> Result<Option<Value>, StoreError> {
        let sql = "SELECT value FROM runs CROSS JOIN large_values ON run = no
            WHERE conversation = ? AND principal = ? AND key = ? ORDER BY place DESC LIMIT 1";
        let given = vec![name.id.clone().into(), name.principal.clone().into(), key.to_owned().into()];
        Ok(self.rows(sql, given, |row| Ok(Value::decode(Bytes::from(blob(row, 0)?))?)).await?.pop())
    }

    async fn list_conversations(&self, query: ConversationQuery) -> Result<Vec<Conversation>, StoreError> {
        let mut sql = format!(
            "SELECT (SELECT summary FROM {OTHERS} ORDER BY place LIMIT 1), summary,
                EXISTS (SELECT 1 FROM {OTHERS} AND state <> 3)
            FROM runs WHERE conversation IS NOT NULL AND place = (SELECT max(place) FROM {OTHERS})"
        );
        let mut given = Vec::new();
        let filters = [
            (" AND principal = ?", query.principal),
            (" AND conversation = ?", query.id),
            (" AND id < ?", query.before),
        ];
        for (condition, value) in filters {
            if let Some(value) = value {
                sql.push_str(condition);
                given.push(value.into());
            }
        }
        sql.push_str(" ORDER BY id DESC LIMIT ?");
        given.push((query.limit as i64).into());
        self.rows(sql, given, |row| listed_conversation(&blob(row, 0)?, &blob(row, 1)?, row.get(2)?)).await
    }

    async fn idle_since(&self, time: SystemTime) -> Result<Vec<(ConversationName, u32)>, StoreError> {
        let sql = format!(
            "SELECT principal, conversation, place FROM runs
            WHERE state = 3 AND ended_at < ?1 AND conversation IS NOT NULL AND CASE
                WHEN place = (SELECT max(place) FROM {OTHERS})
                THEN NOT EXISTS (SELECT 1 FROM {OTHERS} AND (state <> 3 OR ended_at >= ?1))
            END LIMIT 200"
        );
        let read = |row: &Row| Ok((ConversationName { principal: row.get(0)?, id: row.get(1)? }, row.get(2)?));
        self.rows(sql, vec![seconds_of(time).into()], read).await
    }

    async fn delete_conversation(&self, name: &ConversationName, last_place: u32) -> Result<Vec<RunId>, StoreError> {
        let name = name.clone();
        self.change(move |db| delete::conversation(db, &name, last_place.into())).await
    }
}
