//! The commands that a run accepts, and the reasons why it may refuse one.
//!
//! A `key` names a step of the asking thread's behaviour, so that replay can find that step's result.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::ids::ThreadNo;
use super::work_state::Permit;
use crate::failure::Failure;
use crate::proto::{
    Accepting, Answer, ApprovalSettled, Birth, Change, ChangeSettled, Fallback, FilesOpened, Kind, LlmResult, Need,
    Policy, QuestionAsked, QuestionSettled, Spawned, StepCode, StepEnded, StepStarted, TakenOver, ThreadResult,
    ToolCall, ToolResult, Value, Verification,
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
    /// Charges a model call to the budget, and adds the thread's unread steers to its request.
    BeginModelCall(Box<NewModelCall>),
    EndModelCall(Box<EndedModelCall>),
    /// Logs that a quota has no room for the call.
    RefuseModelCall {
        thread: ThreadNo,
        key: String,
        cause: Failure,
    },
    /// Logs the call with its recorded answer, or nothing if there is none. `fallbacks` are the names of the other models
    /// of its chain.
    ReuseModelCall {
        call: Box<NewModelCall>,
        fallbacks: Vec<String>,
    },
    /// Ends an open step with its recorded result, or logs nothing if there is none.
    ReuseStep {
        thread: ThreadNo,
        step: u64,
        fingerprint: String,
    },
    /// Gives the thread the steer that this entry of the recording holds.
    RepeatSteer {
        thread: ThreadNo,
        entry: u32,
    },
    /// Makes a copied log the run's own. Its last event was logged at `source_time`.
    Fork {
        source_time: SystemTime,
    },
    BeginTool {
        thread: ThreadNo,
        key: String,
        call: ToolCall,
    },
    /// `entry` is set if the result's output is from that entry of the recording.
    EndTool {
        thread: ThreadNo,
        result: ToolResult,
        collected: Vec<ThreadNo>,
        entry: Option<u32>,
    },
    BeginStep {
        thread: ThreadNo,
        key: String,
        step: StepStarted,
        code: Option<Box<StepCode>>,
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
    /// Logs an `error`, a `fallback` or a `compacted`.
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
    /// Asks whether an open tool call may run. If a person must approve it, that request expires within `patience`. An
    /// allowed call is dispatched only if `ready_for` is set, and gets no more rights than that holds.
    Dispatch {
        thread: ThreadNo,
        call: u64,
        need: Need,
        patience: Duration,
        ready_for: Option<Permit>,
        editing: Arc<Editing>,
    },
    SettleApproval(ApprovalSettled),
    /// Puts an open tool call's question to a person. It expires within `patience`.
    Ask {
        thread: ThreadNo,
        question: Box<QuestionAsked>,
        patience: Duration,
    },
    SettleQuestion(QuestionSettled),
    SetPolicy {
        thread: ThreadNo,
        policy: Box<Policy>,
    },
    OpenFiles {
        thread: ThreadNo,
        opened: FilesOpened,
        taken_over: Option<Box<TakenOver>>,
    },
    BeginVerifying {
        thread: ThreadNo,
        key: String,
        change: Option<Change>,
    },
    /// A passing verdict is refused unless the required checks succeeded and any required review approved.
    Verify {
        thread: ThreadNo,
        key: String,
        verification: Verification,
    },
    BeginAccepting(Accepting),
    /// Records how merging `author`'s change went. `key` names a step of the parent, and is empty for a root.
    SettleChange {
        author: ThreadNo,
        key: String,
        settled: ChangeSettled,
    },
    /// Ends the thread with its behaviour's result. If `unless_news` holds a key and the thread has an unread steer or
    /// an uncollected child, the thread goes on instead, and a checkpoint is logged under that key.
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
    /// Closes a stopping thread's tool call now, with a `remark` on what became of it.
    CutOffTool {
        thread: ThreadNo,
        call: u64,
        remark: String,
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

/// Whether an approver may replace a call's arguments, or has.
#[derive(Debug, Default)]
pub enum Editing {
    /// The call is the host's own, such as a check.
    #[default]
    Forbidden,
    /// New arguments must fit this JSON Schema.
    Allowed(String),
    /// The call is being made with the approver's arguments.
    Done,
}

/// A model call that a thread wants to make.
#[derive(Debug)]
pub struct NewModelCall {
    pub thread: ThreadNo,
    pub key: String,
    pub model: String,
    pub prices: Option<super::budget::Prices>,
    /// `input_tokens`, `prompt` and `hash` leave out the steers, which the run adds.
    pub input_tokens: u64,
    pub prompt: crate::proto::RecordedPrompt,
    pub hash: super::request_hash::RequestHash,
    /// The `seq` of the `step_started` or `tool_call` that the call belongs to, or 0.
    pub step: u64,
    pub terms: ModelCallTerms,
}

/// What came of a model call.
#[derive(Debug)]
pub struct EndedModelCall {
    pub thread: ThreadNo,
    pub result: Box<LlmResult>,
    pub answer: Answer,
    /// The key and the event, if another model takes the call over. It is logged in the same decision as the failure, so
    /// replay never finds one without the other.
    pub fallback: Option<(String, Fallback)>,
}

/// Options that a behaviour sets on a model call, apart from its request.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelCallTerms {
    /// Whatever the thread does with the answer begins with a logged step.
    pub is_followed_by_step: bool,
    /// The call is optional, like a synthesis, so it is refused once the thread's budget or an ancestor's has run out.
    pub is_dispensable: bool,
    /// The call opens a transcript, so it also gets the steers that the thread's earlier transcripts have held.
    pub is_opening: bool,
    /// The call asks for a summary of old turns. It takes no steers, and is no turn of the thread.
    pub is_compaction: bool,
    /// The request can be made shorter, so no other model takes over if it is too long.
    pub can_shrink: bool,
    /// The window that its request was shrunk to fit.
    pub context_window: Option<u64>,
}

#[derive(Debug)]
pub struct NewThread {
    pub origin: SpawnedBy,
    /// `inputs` are keyed by bare name, and `parent_thread_id` is unset. For a child, the run turns the names into
    /// blackboard keys and sets the parent's id.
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
    #[error("the approval has been settled another way, or has expired")]
    ApprovalSettled,
    /// Holds the approver's arguments, with which the call must be made instead.
    #[error("the approver has replaced the call's arguments")]
    ArgumentsEdited(String),
    #[error("there is no such question")]
    UnknownQuestion,
    #[error("the question has another answer, has expired or was withdrawn")]
    QuestionSettled,
    #[error("the change cannot be accepted: {0}")]
    NotAcceptable(String),
    #[error("the change cannot be reverted: {0}")]
    NotRevertible(String),
    #[error("{0}")]
    UnknownWorkspace(String),
    #[error("the checks could never run: {0}")]
    ChecksCannotRun(String),
    #[error("the host's reviewer cannot be steered")]
    NotSteerable,
    /// Always a bug in the server, never a caller's mistake.
    #[error("the command does not fit the thread's state")]
    OutOfTurn,
}
