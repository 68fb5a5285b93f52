//! What a run knows of its conversation, and of the handoffs within it.

use super::ids::{RunId, ThreadNo};
use super::state::{Phase, Run};

/// The name of the checkpoint with which a root stores the turns that it starts from.
pub const EARLIER_TURNS: &str = "conversation";
/// The error's code for a run that WHEN_BUSY_INTERRUPT stopped.
pub const INTERRUPTED_BY_MESSAGE: &str = "interrupted_by_message";

impl Run {
    /// The run that this one goes on from.
    pub fn after(&self) -> Option<&RunId> {
        self.conversation.as_ref()?.after.as_ref()
    }

    /// Whether the run goes on from earlier turns: those of another run, or those that its source went on from.
    pub fn is_continued(&self) -> bool {
        self.after().is_some() || self.source.as_ref().is_some_and(|source| source.derivation.has_earlier_turns)
    }

    /// Whether the run is one of a conversation, or repeats one that was.
    pub fn is_of_conversation(&self) -> bool {
        self.conversation.is_some() || self.source.as_ref().is_some_and(|source| source.derivation.is_of_conversation)
    }

    /// The thread that began the transcript which `no` has: itself, unless it took over.
    pub fn conversation_starter(&self, mut no: ThreadNo) -> ThreadNo {
        while let Some(parent) = self[no].parent.filter(|_| self[no].took_over) {
            no = parent;
        }
        no
    }

    /// The thread that has the transcript of `no` now: itself, unless it has handed off.
    pub fn conversation_holder(&self, mut no: ThreadNo) -> ThreadNo {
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
        // A child that was spawned sooner has been shown them, and must be again on replay.
        let root_had_transcript = self.transcript_since.is_some_and(|since| since < self[no].spawned.seq);
        let is_shown = !root_had_transcript || self.conversation_starter(no) == ThreadNo::ROOT;
        self.is_continued() && self[no].reviews.is_none() && is_shown
    }

    /// Unread steers go wherever the transcript goes.
    pub(super) fn pass_on_steers(&mut self, from: ThreadNo, to: ThreadNo) {
        let mut steers = std::mem::take(&mut self[from].inbox);
        for steer in &mut steers {
            steer.kept_for = None;
        }
        self[to].inbox.append(&mut steers);
        self[to].inbox.sort_by_key(|steer| steer.seq);
    }
}
