//! Where a run stands in its conversation.

use super::ids::RunId;
use crate::proto::{Birth, Detail, Kind, Record, Spawned, WhenBusy};

#[derive(Clone, Debug)]
pub struct InConversation {
    pub id: String,
    /// From 1, in the order of the Spawns. Runs take their turns in this order, whichever branch they are on.
    pub place: u64,
    /// The run that it goes on from.
    pub after: Option<RunId>,
    pub interrupts: bool,
    pub discards_change: bool,
}

impl InConversation {
    pub fn of(root: &Spawned, birth: &Birth) -> Option<Self> {
        (!root.conversation_id.is_empty()).then(|| Self {
            id: root.conversation_id.clone(),
            place: birth.place_in_conversation,
            after: (!root.after_run_id.is_empty()).then(|| RunId::new(&root.after_run_id)),
            interrupts: root.when_busy() == WhenBusy::Interrupt,
            discards_change: root.discard_change,
        })
    }

    /// `None` unless `record` begins a run of a conversation.
    pub fn begun_by(record: &Record) -> Option<Self> {
        match (record.kind()?, record.detail.as_ref()?) {
            (Kind::Spawned(root), Detail::Birth(birth)) if record.seq() == 1 => Self::of(root, birth),
            _ => None,
        }
    }
}
