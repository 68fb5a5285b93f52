//! What came before a thread in its conversation: earlier runs, or the turns of a parent that handed off. All of it is in
//! the store and never changes, so reading it needs no key.

use super::Context;
use super::conversation_facts::{ConversationFacts, Handed};
use super::journal::StepKind;
use super::keyed_step::Step;
use crate::failure::{Category, Failure};
use crate::proto::{Turns, Value};
use crate::run::{Command, EARLIER_TURNS, Refusal, Run, RunId, keys};
use crate::runtime::{HISTORY_KEY, Rejection, Submission, history_through};
use crate::store::{ConversationName, StoreError};
use crate::transcript::{EarlierMessages, PastTurns, read_turns, turns_left_by, turns_of_source};

/// A thread's conversation.
#[derive(Clone, Copy)]
pub struct ConversationView<'a> {
    cx: &'a Context,
    facts: Option<&'a ConversationFacts>,
}

impl Context {
    pub(crate) fn conversation(&self) -> ConversationView<'_> {
        ConversationView { cx: self, facts: self.thread.conversation.as_deref() }
    }
}

impl<'a> ConversationView<'a> {
    pub fn name(self) -> Option<&'a ConversationName> {
        self.facts?.name.as_ref()
    }

    /// The run that this one goes on from.
    pub fn after(self) -> Option<&'a RunId> {
        self.facts?.after.as_ref()
    }

    /// Whether the run is one of a conversation, or repeats one that was.
    pub fn is_in_conversation(self) -> bool {
        self.facts.is_some_and(|facts| facts.is_in_conversation)
    }

    /// Whether the run goes on from earlier turns.
    pub fn is_continued(self) -> bool {
        self.facts.is_some_and(|facts| facts.is_continued)
    }

    pub(super) fn gets_history(self) -> bool {
        self.facts.is_some_and(|facts| facts.gets_history)
    }

    /// Set if the thread has taken over from its parent.
    pub fn handed(self) -> Option<&'a Handed> {
        self.facts?.handed.as_ref()
    }

    /// The thread that began the conversation, if another thread or run may go on from this one's turns.
    pub fn starter(self) -> Option<u32> {
        let is_conversations_root = self.cx.is_root() && self.is_in_conversation();
        let is_passed_on = is_conversations_root || !self.cx.profile().handoffs.is_empty();
        self.handed().map(|handed| handed.turns.of).or(is_passed_on.then_some(self.cx.no().0))
    }

    /// For a root: the transcript that the earlier run left, which this step stores as the run's own start.
    pub async fn earlier_turns(self, has_tools: bool) -> Result<PastTurns, Failure> {
        let cx = self.cx;
        let store = &*cx.host().store;
        // The profile's first backend may have stored them, under a key of its own.
        let is_stored = |run: &Run, _| run.transcript_since.is_some();
        match cx.keyed_step(keys::CONVERSATION, StepKind::Checkpoint, Some).await? {
            Step::ToDo { key, .. } if !cx.inspect(is_stored).await? => {
                let (left, stored) = match self.after() {
                    Some(after) => self.read(|| turns_left_by(store, after, has_tools)).await?,
                    None => {
                        let recorded = cx.recorded(|recording| recording.earlier_turns.clone()).await?;
                        turns_of_source(recorded.ok_or(Refusal::OutOfTurn)?, has_tools)
                    }
                };
                let checkpoint = Command::Checkpoint {
                    thread: cx.no(),
                    key,
                    name: EARLIER_TURNS,
                    observed: Value::default(),
                    collected: Vec::new(),
                };
                cx.submit(Submission { earlier_turns: Some(Box::new(stored)), ..checkpoint.into() }, |_| ()).await?;
                Ok(left.into_turns())
            }
            _ => {
                cx.read_store(|| EarlierMessages::read(store, &cx.thread.id.run)).await.map(EarlierMessages::into_turns)
            }
        }
    }

    pub async fn turns(self, turns: Turns) -> Result<PastTurns, Failure> {
        self.read(|| read_turns(&*self.cx.host().store, &self.cx.thread.id.run, turns)).await
    }

    /// The newest goals and answers of the earlier runs, in the form of a Spawn's `history`.
    pub(super) async fn history(self) -> Result<Option<Value>, Failure> {
        let Some(after) = self.after() else { return self.cx.recorded(|recording| recording.history.clone()).await };
        let room = self.cx.shown_limits().input_shown_bytes as usize;
        let history = self.cx.read_store(|| history_through(&*self.cx.host().store, after, room)).await?;
        if let Some(count) = history.cut_to {
            self.cx.note(format!("`{HISTORY_KEY}` has only the conversation's newest {count} messages"));
        }
        Ok(Some(history.value))
    }

    /// As `Context::read_store`, for a read that may also find what only a newer build can use.
    async fn read<T, F>(self, read: impl Fn() -> F + Send + Sync) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Rejection>> + Send,
    {
        let attempt = || async {
            match read().await {
                Err(Rejection::Store(away @ StoreError::Unavailable(_))) => Err(away),
                other => Ok(other),
            }
        };
        self.cx.read_store(attempt).await?.map_err(|why| {
            Failure::new(Category::Dependency, "transcript_unreadable", format!("earlier turns cannot be read: {why}"))
        })
    }
}
