//! The fake store's queries about the world's one conversation.

use std::iter::successors;
use std::time::SystemTime;

use async_trait::async_trait;

use super::runs::SeenRun;
use super::store::FakeStore;
use super::world::State;
use crate::proto::{Conversation, EarlierTurns, Value};
use crate::run::RunId;
use crate::store::{ConversationName, ConversationQuery, Conversations, Exchange, PlacedRun, StoreError};

#[async_trait]
impl Conversations for FakeStore {
    async fn newest_runs(&self, _: &ConversationName) -> Result<Vec<PlacedRun>, StoreError> {
        let placed = |run: &SeenRun| {
            let conversation = run.conversation().unwrap();
            PlacedRun {
                id: run.id.clone(),
                place: conversation.place,
                has_ended: run.has_ended(),
                is_parked: run.parked_reason.is_some(),
                interrupts: conversation.interrupts,
            }
        };
        let newest = |state: &State| {
            let all = state.runs.iter().map(placed);
            all.filter(|run| !run.has_ended || run.place == state.runs.len() as u64).collect()
        };
        self.reading(newest).await
    }

    async fn branch(&self, last: &RunId, limit: u32) -> Result<Vec<RunId>, StoreError> {
        self.reading(|state| state.branch(last.as_str()).take(limit as usize).map(|run| run.id.clone()).collect()).await
    }

    async fn exchanges(&self, runs: &[RunId]) -> Result<Vec<Exchange>, StoreError> {
        let exchange =
            |run: &SeenRun| Exchange { spawned: run.log[0].event.clone().unwrap(), ended: run.ended().cloned() };
        self.reading(|state| runs.iter().filter_map(|id| state.run(id.as_str())).map(exchange).collect()).await
    }

    async fn earlier_turns(&self, run: &RunId) -> Result<Vec<EarlierTurns>, StoreError> {
        let chain = |state: &State| {
            let of = |id: &RunId| state.run(id.as_str())?.earlier_turns.as_ref();
            let newest_first: Vec<_> = successors(of(run), |(adds_to, _)| of(adds_to.as_ref()?)).collect();
            newest_first.into_iter().rev().map(|(_, turns)| turns.clone()).collect()
        };
        self.reading(chain).await
    }

    async fn value_in(&self, _: &ConversationName, key: &str) -> Result<Option<Value>, StoreError> {
        self.stored_value(key, |run| run.conversation().is_some()).await
    }

    async fn list_conversations(&self, _: ConversationQuery) -> Result<Vec<Conversation>, StoreError> {
        unreachable!("no caller lists conversations")
    }

    async fn idle_since(&self, _: SystemTime) -> Result<Vec<(ConversationName, u32)>, StoreError> {
        unreachable!("conversations are kept")
    }

    async fn delete_conversation(&self, _: &ConversationName, _: u32) -> Result<Vec<RunId>, StoreError> {
        unreachable!("conversations are kept")
    }
}
