//! What a run knows of a thread's files, its verification, and the calls that it was allowed to make.

use super::ids::ThreadNo;
use crate::proto::{
    Accepting, ApprovalRequested, ApprovalSettled, Change, ChangeSettled, ChangeState, Check, Evidence, Need, Value,
    Verification,
};

/// The rights that a call runs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permit {
    pub must_ask: bool,
    pub may_write: bool,
    pub has_network: bool,
}

impl Permit {
    pub fn covers(self, earlier: Self) -> bool {
        self.may_write >= earlier.may_write && self.has_network >= earlier.has_network
    }
}

#[derive(Clone, Debug, Default)]
pub struct WorkState {
    /// Tree hashes: of the files that it opened, and of them after the last merge. Empty until it has opened any.
    pub base: String,
    pub merged: String,
    /// Something that could change its files has been dispatched or merged.
    pub touched: bool,
    /// It has a copy of its own, which holds what no tree does yet.
    pub has_copy: bool,
    pub verifying: bool,
    /// What was last frozen, and the verdict on just that. Any later write voids both.
    pub frozen: Option<Change>,
    pub verification: Option<Verification>,
    /// The checks of the children that it has merged, each with the thread whose model wrote it.
    pub inherited_checks: Vec<(Check, Option<ThreadNo>)>,
    pub evidence: Evidence,
    /// Notes on calls in its subtree that someone may wrongly take for done, or for not done. The first few, and how many.
    pub doubts: Vec<String>,
    pub doubt_count: usize,
    /// For a root, what has been begun and what came of it.
    pub accepting: Option<Accepting>,
    pub accepted: Option<ChangeSettled>,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub thread: ThreadNo,
    pub request: ApprovalRequested,
    pub settled: Option<ApprovalSettled>,
}

/// A tool call that has no result yet.
#[derive(Clone, Debug, Default)]
pub struct OpenTool {
    pub arguments: Value,
    pub approval_id: Option<String>,
    pub dispatched: Option<(Need, Permit)>,
}

impl WorkState {
    /// Once the user's folder is being written, the root can no longer be stopped.
    pub fn is_past_cancelling(&self) -> bool {
        self.accepting.is_some() || self.accepted.as_ref().is_some_and(|settled| settled.state() == ChangeState::Merged)
    }

    pub(super) fn touch(&mut self) {
        self.touched = true;
        self.frozen = None;
        self.verification = None;
    }
}
