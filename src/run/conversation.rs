//! What a run knows of its conversation, and of the handoffs within it.

use super::ids::{RunId, ThreadNo};
use super::state::{Phase, Run};
use crate::proto::{Birth, Spawned, WhenBusy};

/// The name of the checkpoint with which a root stores the turns that it starts from.
pub const EARLIER_TURNS: &str = "conversation";

/// Where a run stands in its conversation.
#[derive(Clone, Debug)]
pub struct InConversation {
    pub id: String,
    /// From 1, in the order of the Spawns. Runs take their turns in this order, whichever branch they are on.
    pub place: u64,
    /// The run that it goes on from.
    pub after: Option<RunId>,
    pub interrupts: bool,
    /// The root has a tool loop, which starts from the transcript and so needs no `history`.
    pub has_transcript: bool,
}

impl InConversation {
    pub fn of(root: &Spawned, birth: &Birth) -> Option<Self> {
        (!root.conversation_id.is_empty()).then(|| Self {
            id: root.conversation_id.clone(),
            place: birth.place_in_conversation,
            after: (!root.after_run_id.is_empty()).then(|| RunId::new(&root.after_run_id)),
            interrupts: root.when_busy() == WhenBusy::Interrupt,
            has_transcript: false,
        })
    }
}

impl Run {
    /// The run that this one goes on from.
    pub fn after(&self) -> Option<&RunId> {
        self.conversation.as_ref()?.after.as_ref()
    }

    /// The thread that began the conversation which `no` has: itself, unless it took over.
    pub fn conversation_starter(&self, mut no: ThreadNo) -> ThreadNo {
        while let Some(parent) = self[no].parent.filter(|_| self[no].took_over) {
            no = parent;
        }
        no
    }

    /// The thread that has the conversation of `no` now: itself, unless it has handed off.
    pub(super) fn conversation_holder(&self, mut no: ThreadNo) -> ThreadNo {
        let has_it = |child: &&ThreadNo| {
            self[**child].took_over && matches!(self[**child].phase, Phase::Queued | Phase::Working)
        };
        while let Some(child) = self[no].children.live.iter().find(has_it) {
            no = *child;
        }
        no
    }

    /// Whether the thread is shown the earlier goals and answers as `history`. Below a root that has the transcript, a
    /// child is told what it needs in its goal.
    pub fn gets_earlier_messages(&self, no: ThreadNo) -> bool {
        let continued = self.conversation.as_ref().filter(|conversation| conversation.after.is_some());
        continued.is_some_and(|conversation| {
            self[no].reviews.is_none()
                && (!conversation.has_transcript || self.conversation_starter(no) == ThreadNo::ROOT)
        })
    }

    /// Unread steers go wherever the conversation goes.
    pub(super) fn pass_on_steers(&mut self, from: ThreadNo, to: ThreadNo) {
        let mut steers = std::mem::take(&mut self[from].inbox);
        for steer in &mut steers {
            steer.kept_for = None;
        }
        self[to].inbox.append(&mut steers);
        self[to].inbox.sort_by_key(|steer| steer.seq);
    }
}
