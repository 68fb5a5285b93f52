//! The turns that a run of a conversation starts from, as they are stored.
//!
//! A run stores only what it adds to an earlier run's turns, so a conversation's storage grows with its length. Once most
//! of those have changed, as by a compaction, it stores all. So reading them never goes back further than that.

use prost::Message as _;

use crate::model::{Message, Role, ToolRequest};
use crate::proto::{self, EarlierTurns, RequestSize, RequestedCall, StoredMessage};
use crate::run::RunId;
use crate::store::{Store, StoreError, StoredTurns};

/// Turns that a thread goes on from.
pub struct PastTurns {
    pub messages: Vec<Message>,
    /// Set if they are those of earlier runs: see `EarlierMessages::holder`.
    pub holder: String,
    pub last_request: Option<RequestSize>,
    /// What their providers' state was signed over.
    pub preamble_hash: String,
}

#[derive(Clone, Default)]
pub struct EarlierMessages {
    pub messages: Vec<StoredMessage>,
    /// The path, without ordinals, of the agent that had the conversation last.
    pub holder: String,
    pub last_request: Option<RequestSize>,
    pub preamble_hash: String,
}

impl EarlierMessages {
    pub async fn read(store: &dyn Store, run: &RunId) -> Result<Self, StoreError> {
        let mut all = Self::default();
        for turns in store.conversations().earlier_turns(run).await? {
            if turns.kept as usize > all.messages.len() {
                return Err(StoreError::Damaged("earlier turns of the conversation are missing".into()));
            }
            all.add(turns);
        }
        Ok(all)
    }

    pub(super) fn add(&mut self, turns: EarlierTurns) {
        self.messages.truncate(turns.kept as usize);
        self.messages.extend(turns.messages);
        self.holder = turns.holder;
        self.last_request = turns.last_request;
        self.preamble_hash = turns.preamble_hash;
    }

    /// All but the first `kept` messages.
    pub fn after(&self, kept: usize) -> EarlierTurns {
        EarlierTurns {
            kept: kept as u32,
            messages: self.messages[kept..].to_vec(),
            holder: self.holder.clone(),
            last_request: self.last_request,
            preamble_hash: self.preamble_hash.clone(),
        }
    }

    /// `earlier` is a run, and the messages that it started from.
    pub fn to_stored(&self, earlier: Option<(&RunId, &[StoredMessage])>) -> StoredTurns {
        let theirs = earlier.map_or(&[][..], |(_, messages)| messages);
        let shared = theirs.iter().zip(&self.messages).take_while(|(theirs, ours)| theirs == ours).count();
        let kept = if shared * 2 > theirs.len() { shared } else { 0 };
        let adds_to = earlier.filter(|_| kept > 0).map(|(run, _)| run.clone());
        StoredTurns { adds_to, encoded: self.after(kept).encode_to_vec() }
    }

    pub fn into_turns(self) -> PastTurns {
        let messages = self.messages.into_iter().map(message_of).collect();
        PastTurns { messages, holder: self.holder, last_request: self.last_request, preamble_hash: self.preamble_hash }
    }
}

pub fn stored_of(message: Message) -> StoredMessage {
    let role = match message.role {
        Role::Assistant => proto::Role::Assistant,
        Role::User | Role::System => proto::Role::User,
        Role::Tool => proto::Role::Unspecified,
    };
    let call = |ToolRequest { id, name, arguments, extra }| RequestedCall { id, name, arguments, extra };
    StoredMessage {
        role: role.into(),
        text: message.text,
        tool_calls: message.tool_calls.into_iter().map(call).collect(),
        reasoning: message.reasoning.map(|state| *state),
        tool_call_id: message.tool_call_id,
        is_error: message.is_error,
        media: message.attachments.into_iter().map(|attachment| attachment.reference).collect(),
    }
}

pub fn message_of(stored: StoredMessage) -> Message {
    let role = match stored.role() {
        proto::Role::Assistant => Role::Assistant,
        proto::Role::User => Role::User,
        proto::Role::Unspecified => Role::Tool,
    };
    Message {
        tool_calls: stored.tool_calls.into_iter().map(super::edit::request_of).collect(),
        reasoning: stored.reasoning.map(Box::new),
        tool_call_id: stored.tool_call_id,
        is_error: stored.is_error,
        attachments: stored.media.into_iter().map(Into::into).collect(),
        ..Message::new(role, stored.text)
    }
}
