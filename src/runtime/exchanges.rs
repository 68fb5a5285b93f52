//! A conversation as its user knows it: each run's goal and answer.

use serde::Deserialize;

use super::values::resolve;
use crate::proto::{ConversationMessage, Kind, Role, Value};
use crate::store::{Exchange, Store, StoreError};
use crate::util::text::first_bytes;

/// The input that holds a run's `history`, as a JSON list of `{role, text}`.
pub const HISTORY_KEY: &str = "history";
/// How many runs' exchanges are read together. Each can take a few MiB.
pub const EXCHANGES_AT_ONCE: usize = 16;
const MESSAGE_BYTES: usize = 1 << 20;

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
