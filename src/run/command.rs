//! All that can be asked of a run, and why it may say no.
//!
//! A `key` names a step of the asking thread's behaviour, so that replay can find what came of it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ids::ThreadNo;
use super::work_state::Permit;
use crate::failure::Failure;
use crate::proto::{
    Accepting, Answer, ApprovalSettled, Birth, Change, ChangeSettled, Kind, LlmResult, Need, Policy, Spawned,
    StepEnded, StepStarted, ThreadResult, ToolCall, ToolResult, Value, Verification,
};

#[derive(Debug)]
pub enum Command {
    /// The one way that a thread comes to exist.
    Spawn(Box<NewThread>),
    /// Records a delegation that the parent will not make.
    Skip {
        parent: ThreadNo,
        key: String,
        position: u32,
        profile: String,
        reason: Failure,
    },
    Start {
        thread: ThreadNo,
    },
    /// Charges a call and hands it the inbox.
    BeginModelCall(Box<NewModelCall>),
    EndModelCall {
        thread: ThreadNo,
        result: Box<LlmResult>,
        answer: Answer,
    },
    BeginTool {
        thread: ThreadNo,
        key: String,
        call: ToolCall,
    },
    EndTool {
        thread: ThreadNo,
        result: ToolResult,
        collected: Vec<ThreadNo>,
    },
    BeginStep {
        thread: ThreadNo,
        key: String,
        step: StepStarted,
    },
    EndStep {
        thread: ThreadNo,
        result: Box<StepEnded>,
    },
    /// `key` is set when the parent steers.
    Steer {
        thread: ThreadNo,
        key: String,
        message: String,
        interrupt: bool,
    },
    /// Logs an `error` or a `fallback`.
    Report {
        thread: ThreadNo,
        key: String,
        event: Kind,
    },
    Checkpoint {
        thread: ThreadNo,
        key: String,
        name: &'static str,
        observed: Value,
        collected: Vec<ThreadNo>,
    },
    /// Has an open tool call wait up to `patience` for a person, if one must be asked. Otherwise it lets the call run,
    /// but only if that is `ready_for` some rights, and with no more than those.
    Dispatch {
        thread: ThreadNo,
        call: u64,
        need: Need,
        patience: Duration,
        ready_for: Option<Permit>,
    },
    SettleApproval(ApprovalSettled),
    SetPolicy {
        thread: ThreadNo,
        policy: Box<Policy>,
    },
    OpenFiles {
        thread: ThreadNo,
        tree: String,
    },
    BeginVerifying {
        thread: ThreadNo,
        key: String,
        change: Option<Change>,
    },
    /// A verdict that passes is refused unless the log shows that it was earned.
    Verify {
        thread: ThreadNo,
        key: String,
        verification: Verification,
    },
    BeginAccepting(Accepting),
    /// `key` is the parent's.
    SettleChange {
        author: ThreadNo,
        key: String,
        settled: ChangeSettled,
    },
    /// The behaviour's last word. With `unless_news`, a thread that has a steer or an uncollected child goes on
    /// instead, and that is logged under the key.
    Finish {
        thread: ThreadNo,
        result: Box<ThreadResult>,
        artifacts: BTreeMap<String, Value>,
        unless_news: Option<String>,
    },
    /// Stops the thread and all below it.
    Stop {
        thread: ThreadNo,
        cause: Failure,
    },
    /// The thread's deadline has passed.
    Expire {
        thread: ThreadNo,
    },
    /// A worker was told to stop its call of `name`, and did not say that it had.
    CancelUnconfirmed {
        thread: ThreadNo,
        name: String,
    },
    /// Ends a stopping thread whose work has halted.
    End {
        thread: ThreadNo,
    },
    Suspend,
    Resume {
        after_outage: bool,
    },
    /// Gives up on a thread if it has crashed too often, or if there is an `obstacle` to replaying it.
    CheckResumable {
        thread: ThreadNo,
        obstacle: Option<String>,
    },
}

/// A model call that a thread wants to make.
#[derive(Debug)]
pub struct NewModelCall {
    pub thread: ThreadNo,
    pub key: String,
    pub model: String,
    pub prices: Option<super::budget::Prices>,
    /// These three leave out the steers, which the run adds.
    pub input_tokens: u64,
    pub prompt: crate::proto::RecordedPrompt,
    pub hash: super::request_hash::RequestHash,
    /// The `step_started` or `tool_call` that it belongs to, or 0.
    pub step: u64,
    pub terms: ModelCallTerms,
}

/// What a behaviour says of a model call, apart from its request.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelCallTerms {
    /// It is refused once any budget above the thread has run out.
    pub is_dispensable: bool,
    /// It opens a conversation, so it also gets the steers that the thread's earlier conversations have read.
    pub is_opening: bool,
    /// The window that its request was shrunk to fit.
    pub context_window: Option<u64>,
}

#[derive(Debug)]
pub struct NewThread {
    pub origin: SpawnedBy,
    /// `inputs` are by name, and `parent_thread_id` is unset: the run fills in both.
    pub spawned: Spawned,
    pub birth: Birth,
}

#[derive(Debug)]
pub enum SpawnedBy {
    Root,
    /// The parent's own behaviour delegates. A budget's refusal is logged as `skipped`.
    Delegated {
        parent: ThreadNo,
        key: String,
        position: u32,
    },
    /// The host has a thread's work, or one of its calls, reviewed.
    Review {
        parent: ThreadNo,
        key: String,
    },
    /// A caller adds a child.
    Adopted {
        parent: ThreadNo,
    },
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such thread")]
    UnknownThread,
    #[error("the thread has ended or is being stopped")]
    ThreadEnded,
    #[error("the parent is not a working `tools` supervisor")]
    NotDelegating,
    #[error("the thread's inbox holds {0} messages, which is its limit")]
    InboxFull(usize),
    #[error("{}", .0.message())]
    OverBudget(Failure),
    #[error("the tokens that are left are held for calls in flight")]
    TokensHeld,
    #[error("{0}")]
    Denied(String),
    #[error("there is no such approval")]
    UnknownApproval,
    #[error("the approval has been settled the other way, or has expired")]
    ApprovalSettled,
    #[error("the change cannot be accepted: {0}")]
    NotAcceptable(String),
    #[error("{0}")]
    UnknownWorkspace(String),
    #[error("the checks could never run: {0}")]
    ChecksCannotRun(String),
    #[error("the host's reviewer cannot be steered")]
    NotSteerable,
    /// A mistake of the scheduler's, never of a caller's.
    #[error("the command does not fit the thread's state")]
    OutOfTurn,
}
