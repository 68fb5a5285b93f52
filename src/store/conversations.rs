//! What a store knows of conversations. A conversation has no row of its own: it is the runs that have its name.

use std::time::SystemTime;

use async_trait::async_trait;

use super::error::StoreError;
use crate::proto::{Conversation, EarlierTurns, Event, Value};
use crate::run::RunId;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConversationName {
    pub principal: String,
    pub id: String,
}

/// One run of a conversation.
#[derive(Clone, Debug)]
pub struct PlacedRun {
    pub id: RunId,
    pub place: u64,
    pub has_ended: bool,
    pub is_parked: bool,
    pub interrupts: bool,
}

/// The root's `spawned` and `ended`, which hold a run's goal and its answer.
#[derive(Debug)]
pub struct Exchange {
    pub spawned: Event,
    pub ended: Option<Event>,
}

/// An encoded `EarlierTurns`.
#[derive(Debug)]
pub struct StoredTurns {
    /// The run whose own turns have the messages that these keep.
    pub adds_to: Option<RunId>,
    pub encoded: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct ConversationQuery {
    /// `None` lists every principal's.
    pub principal: Option<String>,
    pub id: Option<String>,
    /// The paging cursor: only conversations whose last run is older than the run with this id.
    pub before: Option<String>,
    pub limit: usize,
}

#[async_trait]
pub trait Conversations: Send + Sync {
    /// The runs that have not ended and the last run, as they all were at one moment, in order.
    async fn newest_runs(&self, name: &ConversationName) -> Result<Vec<PlacedRun>, StoreError>;

    /// `last`, the run that it goes on from, and so on: at most `limit` runs.
    async fn branch(&self, last: &RunId, limit: u32) -> Result<Vec<RunId>, StoreError>;

    /// In the order of `runs`. One that does not exist is skipped.
    async fn exchanges(&self, runs: &[RunId]) -> Result<Vec<Exchange>, StoreError>;

    /// The run's turns, after all those that they add to. Empty if it has stored none.
    async fn earlier_turns(&self, run: &RunId) -> Result<Vec<EarlierTurns>, StoreError>;

    /// A large value that any of its runs stored.
    async fn value_in(&self, name: &ConversationName, key: &str) -> Result<Option<Value>, StoreError>;

    /// The one with the newest run first.
    async fn list_conversations(&self, query: ConversationQuery) -> Result<Vec<Conversation>, StoreError>;

    /// One batch of the conversations whose runs all ended before `time`, each with the place of its last run.
    async fn idle_since(&self, time: SystemTime) -> Result<Vec<(ConversationName, u32)>, StoreError>;

    /// Deletes all its runs and returns them. It deletes none if one is live, or has a place after `last_place`.
    async fn delete_conversation(&self, name: &ConversationName, last_place: u32) -> Result<Vec<RunId>, StoreError>;
}
