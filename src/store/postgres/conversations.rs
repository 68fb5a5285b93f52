//! The shared store's queries about conversations.

use std::time::SystemTime;

use async_trait::async_trait;
use prost::Message;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::{PostgresStore, as_text, ids_in, text_of};
use crate::proto::{Conversation, EarlierTurns, Value};
use crate::run::RunId;
use crate::store::columns::{exchange, listed_conversation, seconds_of};
use crate::store::{ConversationName, ConversationQuery, Conversations, Exchange, PlacedRun, StoreError};

/// Of the row `run`: the other runs of its conversation, as `other`.
const OTHERS: &str =
    "tenter_runs AS other WHERE other.conversation = run.conversation AND other.principal = run.principal";

#[async_trait]
impl Conversations for PostgresStore {
    async fn newest_runs(&self, name: &ConversationName) -> Result<Vec<PlacedRun>, StoreError> {
        let of_it = "SELECT id, place, state = 3, parked_reason IS NOT NULL, interrupts FROM tenter_runs
            WHERE conversation = $1 AND principal = $2";
        let sql = format!("({of_it} AND state <> 3) UNION ({of_it} ORDER BY place DESC LIMIT 1) ORDER BY place");
        let placed = |row: &Row| PlacedRun {
            id: RunId::new(row.get(0)),
            place: row.get::<_, i64>(1) as u64,
            has_ended: row.get(2),
            is_parked: row.get(3),
            interrupts: row.get(4),
        };
        let rows = self.readers.query(&sql, &[&name.id.as_bytes(), &name.principal.as_bytes()]).await?;
        Ok(rows.iter().map(placed).collect())
    }

    async fn branch(&self, last: &RunId, limit: u32) -> Result<Vec<RunId>, StoreError> {
        let sql = "WITH RECURSIVE branch (id, after_run, step) AS (
                SELECT id, after_run, 1::bigint FROM tenter_runs WHERE id = $1
                UNION ALL
                SELECT run.id, run.after_run, step + 1 FROM branch JOIN tenter_runs AS run ON run.id = branch.after_run
                WHERE step < $2
            ) SELECT id FROM branch ORDER BY step";
        self.readers.query(sql, &[&last.as_str(), &i64::from(limit)]).await.map(ids_in)
    }

    async fn exchanges(&self, runs: &[RunId]) -> Result<Vec<Exchange>, StoreError> {
        let sql = "SELECT (SELECT record FROM tenter_events WHERE run = no AND seq = 1),
                (SELECT record FROM tenter_events WHERE run = no AND seq = ended_seq)
            FROM unnest($1::text[]) WITH ORDINALITY AS wanted (id, n) JOIN tenter_runs USING (id) ORDER BY n";
        let rows = self.readers.query(sql, &[&runs.iter().map(RunId::as_str).collect::<Vec<_>>()]).await?;
        rows.iter().map(|row| exchange(row.get(0), row.get(1))).collect()
    }

    async fn earlier_turns(&self, run: &RunId) -> Result<Vec<EarlierTurns>, StoreError> {
        let sql = "WITH RECURSIVE chain (adds_to, turns, step) AS (
                SELECT adds_to, turns, 1 FROM tenter_earlier_turns
                WHERE run = (SELECT no FROM tenter_runs WHERE id = $1)
                UNION ALL
                SELECT earlier.adds_to, earlier.turns, step + 1
                FROM chain JOIN tenter_earlier_turns AS earlier ON earlier.run = chain.adds_to
            ) SELECT turns FROM chain ORDER BY step DESC";
        let rows = self.readers.query(sql, &[&run.as_str()]).await?;
        rows.iter().map(|row| Ok(EarlierTurns::decode(row.get::<_, &[u8]>(0))?)).collect()
    }

    async fn value_in(&self, name: &ConversationName, key: &str) -> Result<Option<Value>, StoreError> {
        let sql = "SELECT value FROM tenter_runs JOIN tenter_values ON run = no
            WHERE conversation = $1 AND principal = $2 AND key = $3 LIMIT 1";
        let found = self.one(sql, &[&name.id.as_bytes(), &name.principal.as_bytes(), &as_text(key)]).await?;
        Ok(found.map(|row| Value::decode(row.get::<_, &[u8]>(0))).transpose()?)
    }

    async fn list_conversations(&self, query: ConversationQuery) -> Result<Vec<Conversation>, StoreError> {
        let mut sql = format!(
            "SELECT (SELECT summary FROM {OTHERS} ORDER BY place LIMIT 1), summary,
                EXISTS (SELECT FROM {OTHERS} AND state <> 3)
            FROM tenter_runs AS run WHERE conversation IS NOT NULL AND place = (SELECT max(place) FROM {OTHERS})"
        );
        let limit = query.limit as i64;
        let principal = query.principal.map(String::into_bytes);
        let id = query.id.map(String::into_bytes);
        let before = query.before.as_deref().map(as_text);
        let filters: [(&str, bool, &(dyn ToSql + Sync)); 3] = [
            ("principal =", principal.is_some(), &principal),
            ("conversation =", id.is_some(), &id),
            ("id <", before.is_some(), &before),
        ];
        let mut given: Vec<&(dyn ToSql + Sync)> = vec![&limit];
        for (condition, _, value) in filters.into_iter().filter(|(_, is_set, _)| *is_set) {
            given.push(value);
            sql += &format!(" AND {condition} ${}", given.len());
        }
        sql += " ORDER BY id DESC LIMIT $1";
        let rows = self.readers.query(&sql, &given).await?;
        rows.iter().map(|row| listed_conversation(row.get(0), row.get(1), row.get(2))).collect()
    }

    async fn idle_since(&self, time: SystemTime) -> Result<Vec<(ConversationName, u32)>, StoreError> {
        let sql = format!(
            "SELECT principal, conversation, place FROM tenter_runs AS run
            WHERE state = 3 AND ended_at < $1 AND conversation IS NOT NULL AND CASE
                WHEN place = (SELECT max(place) FROM {OTHERS})
                THEN NOT EXISTS (SELECT FROM {OTHERS} AND (state <> 3 OR ended_at >= $1))
            END LIMIT 200"
        );
        let idle = |row: &Row| {
            let name = ConversationName { principal: text_of(row.get(0)), id: text_of(row.get(1)) };
            (name, row.get::<_, i64>(2) as u32)
        };
        Ok(self.readers.query(&sql, &[&seconds_of(time)]).await?.iter().map(idle).collect())
    }

    async fn delete_conversation(&self, name: &ConversationName, last_place: u32) -> Result<Vec<RunId>, StoreError> {
        let which = "conversation = $1 AND principal = $2 AND NOT EXISTS (
            SELECT FROM tenter_runs WHERE conversation = $1 AND principal = $2
                AND (place > $3 OR (state <> 3 AND parked_reason IS NULL))
        )";
        self.delete_where(which, &[&name.id.as_bytes(), &name.principal.as_bytes(), &i64::from(last_place)]).await
    }
}
