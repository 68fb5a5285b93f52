//! Whether a run has nothing left to do but wait for people, as far as its state shows.

use std::time::SystemTime;

use super::ids::ThreadNo;
use super::state::{OpenKind, Phase, Run, Thread};
use super::work_state::OpenTool;

impl Run {
    pub fn waits_for_person(&self) -> bool {
        self.pending_approvals().next().is_some() || self.pending_questions().next().is_some()
    }

    /// The first moment at which something happens to the run by itself: a deadline, or the end of a wait for a person.
    pub fn next_timer(&self) -> Option<SystemTime> {
        let approvals = self.pending_approvals().map(|approval| approval.request.expire_time);
        let questions = self.pending_questions().map(|question| question.asked.expire_time);
        let expiries = approvals.chain(questions).filter_map(|time| SystemTime::try_from(time?).ok());
        expiries.chain(self.next_deadline().map(|(at, _)| at)).min()
    }

    /// Whether every thread waits for a person, for its children or for its turn. `awaits_child` says whether a thread's
    /// code is waiting for a child that has not ended.
    pub fn is_at_rest(&self, awaits_child: impl Fn(ThreadNo) -> bool) -> bool {
        let rests = |no: ThreadNo| match self[no].phase {
            Phase::Queued => true,
            Phase::Working => self.is_blocked(&self[no], awaits_child(no)),
            Phase::Stopping(_) | Phase::Ended(_) => false,
        };
        self.waits_for_person() && self.live_subtree(ThreadNo::ROOT).into_iter().all(rests)
    }

    fn is_blocked(&self, thread: &Thread, awaits_child: bool) -> bool {
        let mut awaits_person = false;
        for open in &thread.open {
            let OpenKind::Tool(tool) = &open.kind else { return false };
            if self.is_pending(tool) {
                awaits_person = true;
            } else if tool.dispatched.is_some() || tool.approval_id.is_some() {
                return false;
            }
            // Any other call waits for a child or for an earlier call of its turn, and has not begun.
        }
        // A steer ends a supervisor's wait for its children.
        let is_about_to_go_on = awaits_child && thread.adopts_children && thread.has_unread_steer();
        (awaits_person || awaits_child) && !is_about_to_go_on
    }

    fn is_pending(&self, tool: &OpenTool) -> bool {
        tool.approval_id.as_ref().is_some_and(|id| self.approvals[id].settled.is_none())
            || tool.question_id.as_ref().is_some_and(|id| self.questions[id].answered.is_none())
    }
}
