//! What a run knows of a thread's files, its verification, and the calls that it was allowed to make.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::hosts::Hosts;
use super::ids::ThreadNo;
use crate::proto::{
    Accepting, ApprovalRequested, ApprovalSettled, Change, ChangeSettled, ChangeState, Check, Evidence, Need,
    QuestionAsked, QuestionSettled, TakenOver, Value, Verification,
};

/// The rights that a call runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit {
    pub must_ask: bool,
    pub may_write: bool,
    pub has_network: bool,
    pub hosts: Hosts,
}

impl Permit {
    /// Whether this grants every right that `earlier` did. `must_ask` is ignored.
    pub fn covers(&self, earlier: &Self) -> bool {
        let covers_network = !earlier.has_network || (self.has_network && self.hosts.covers(&earlier.hosts));
        self.may_write >= earlier.may_write && covers_network
    }
}

#[derive(Clone, Debug, Default)]
pub struct WorkState {
    /// Tree hashes. `base` is the files that the thread opened, and `merged` is the result of its last merge of a
    /// child's change, or `base` before any. Both are empty until it opens files.
    pub base: String,
    pub merged: String,
    /// The last tree that the log has of its files, from which a fork starts.
    pub last_tree: String,
    /// A call that could change its files has ended since then, and no tree was logged with that.
    pub is_last_tree_stale: bool,
    /// Something that could change its files has been dispatched or merged.
    pub touched: bool,
    /// The thread has written to a working copy of its own, which may hold changes that are in no tree yet.
    pub has_copy: bool,
    pub verifying: bool,
    /// The change that was last snapshotted for verification, and the verdict on it. Any later write clears both.
    pub frozen: Option<Change>,
    pub verification: Option<Verification>,
    /// The checks of the children whose changes were merged, each with the thread whose model wrote it, if one did.
    pub inherited_checks: Vec<(Check, Option<ThreadNo>)>,
    /// Only for a root: what became of the change that an earlier run of its conversation left unmerged.
    pub taken_over: Option<Arc<TakenOver>>,
    pub evidence: Evidence,
    /// Notes on tool calls in the subtree that were approved but did not succeed, or whose effect is unknown. Only the
    /// first few are kept, and `doubt_count` counts them all.
    pub doubts: Vec<String>,
    pub doubt_count: usize,
    /// Only for a root: the tools whose calls have run, anywhere in its run, and could have had an outside effect.
    pub tools_with_effects: BTreeSet<String>,
    /// Only for a root: the Accept that is under way, and the outcome of the last one.
    pub accepting: Option<Accepting>,
    pub accepted: Option<ChangeSettled>,
    /// Only for a root: what the Accept that merged its change wrote, which a Revert takes back.
    pub written: Option<Box<Accepting>>,
    /// The checks that have been run on the base, each with its exit code there.
    pub on_base: Vec<(Check, i32)>,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub thread: ThreadNo,
    pub request: ApprovalRequested,
    pub settled: Option<ApprovalSettled>,
    /// The JSON Schema that edited arguments must fit. `None` if they cannot be edited, and once it is settled.
    pub schema: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Question {
    pub thread: ThreadNo,
    pub asked: QuestionAsked,
    pub answered: Option<QuestionSettled>,
}

/// A tool call that has no result yet.
#[derive(Clone, Debug, Default)]
pub struct OpenTool {
    /// The model's, or else those that an approver put in their place.
    pub arguments: Value,
    /// The model's own arguments, once an approver has replaced them.
    pub models_arguments: Option<Value>,
    pub approval_id: Option<String>,
    pub question_id: Option<String>,
    pub dispatched: Option<(Need, Permit)>,
    pub stand_in: Option<StandIn>,
}

/// What a call of a fork or a rerun gets in place of being made.
#[derive(Clone, Copy, Debug)]
pub enum StandIn {
    /// The result of this entry of the recording.
    Entry(u32),
    Denial,
}

impl WorkState {
    /// Once the user's folder is being written, the root can no longer be stopped.
    pub fn is_past_cancelling(&self) -> bool {
        self.accepting.is_some() || self.accepted.as_ref().is_some_and(|settled| settled.state() == ChangeState::Merged)
    }

    pub(super) fn saw_tree(&mut self, tree: &str) {
        tree.clone_into(&mut self.last_tree);
        self.is_last_tree_stale = false;
    }

    pub(super) fn touch(&mut self) {
        self.touched = true;
        self.frozen = None;
        self.verification = None;
    }
}
