//! A conversation as its user knows it: each run's goal and answer.

use serde::Deserialize;
use serde_json::json;

use super::values::resolve;
use crate::proto::{ConversationMessage, Kind, Role, Value};
use crate::run::RunId;
use crate::store::{Exchange, Store, StoreError};
use crate::util::text::first_bytes;

/// The input that holds a run's `history`, as a JSON list of `{role, text}`.
pub const HISTORY_KEY: &str = "history";
/// How many runs' exchanges are read together. Each can take a few MiB.
pub const EXCHANGES_AT_ONCE: usize = 16;
const MESSAGE_BYTES: usize = 1 << 20;
/// The most runs whose goals and answers make up `history`. It is read for each message, so it must not grow for ever.
const HISTORY_RUNS: usize = 100;

/// The newest goals and answers of some runs, in the form of a Spawn's `history`.
pub struct History {
    pub value: Value,
    /// How many messages it has, if that is not all.
    pub cut_to: Option<usize>,
}

/// The history of the branch that ends with `last`. It takes messages until they have `room` bytes.
pub async fn history_through(store: &dyn Store, last: &RunId, mut room: usize) -> Result<History, StoreError> {
    let mut runs = store.conversations().branch(last, HISTORY_RUNS as u32 + 1).await?;
    let mut is_whole = runs.len() <= HISTORY_RUNS;
    runs.truncate(HISTORY_RUNS);
    let mut newest_first = Vec::new();
    'runs: for runs in runs.chunks(EXCHANGES_AT_ONCE) {
        for exchange in store.conversations().exchanges(runs).await? {
            for message in messages_of(store, &exchange).await?.into_iter().rev() {
                if room == 0 {
                    is_whole = false;
                    break 'runs;
                }
                room = room.saturating_sub(message.text.len());
                let role = if message.role() == Role::Assistant { "assistant" } else { "user" };
                newest_first.push(json!({"role": role, "text": message.text}));
            }
        }
    }
    let cut_to = (!is_whole).then_some(newest_first.len());
    newest_first.extend(cut_to.map(|_| json!({"role": "user", "text": "[Earlier messages are left out.]"})));
    Ok(History { value: Value::json(serde_json::Value::from_iter(newest_first.into_iter().rev())), cut_to })
}

#[derive(Deserialize)]
struct HistoryEntry {
    role: String,
    text: String,
}

/// The run's `history`, its goal, and its answer if it has one.
pub async fn messages_of(store: &dyn Store, exchange: &Exchange) -> Result<Vec<ConversationMessage>, StoreError> {
    let Exchange { spawned, ended } = exchange;
    let Some(Kind::Spawned(root)) = &spawned.kind else {
        return Err(StoreError::Damaged("a run does not begin with `spawned`".into()));
    };
    let message = |role: Role, text: &str| ConversationMessage {
        role: role.into(),
        text: first_bytes(text, MESSAGE_BYTES).to_owned(),
        text_cut: text.len() > MESSAGE_BYTES,
        run_id: spawned.run_id.clone(),
        time: spawned.time,
        ..ConversationMessage::default()
    };
    let mut messages = Vec::new();
    if let Some(history) = root.inputs.get(HISTORY_KEY) {
        let entries: Vec<HistoryEntry> = serde_json::from_str(&text_of(store, history).await?).unwrap_or_default();
        let role = |entry: &HistoryEntry| if entry.role == "assistant" { Role::Assistant } else { Role::User };
        messages.extend(entries.iter().map(|entry| message(role(entry), &entry.text)));
    }
    let result = ended.as_ref().and_then(|ended| ended.result());
    let outcome = result.map_or(0, |result| result.outcome);
    let goal = root.assignment.as_ref().map_or("", |assignment| &assignment.goal);
    let media = root.inputs.values().filter_map(Value::as_media_reference).cloned().collect();
    messages.push(ConversationMessage { outcome, media, ..message(Role::User, goal) });
    if let Some(output) = result.and_then(|result| result.output.as_ref()) {
        let time = ended.as_ref().and_then(|ended| ended.time);
        messages.push(ConversationMessage {
            outcome,
            time,
            ..message(Role::Assistant, &text_of(store, output).await?)
        });
    }
    Ok(messages)
}

/// A file is only named.
async fn text_of(store: &dyn Store, value: &Value) -> Result<String, StoreError> {
    if let Some(file) = value.as_media_reference() {
        return Ok(format!("[{}]", file.describe()));
    }
    Ok(resolve(store, value.clone()).await?.as_str().unwrap_or("[a table]").to_owned())
}
