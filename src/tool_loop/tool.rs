//! The `Tool` trait, shared by built-in, MCP, worker and delegation tools.

use async_trait::async_trait;

use crate::context::{Child, Context, Delegation, ToolOutcome};
use crate::failure::Failure;
use crate::model::{ToolRequest, ToolSpec};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn effect(&self, cx: &Context) -> Effect;

    /// The schema that arguments must fit, as its author wrote it.
    fn schema(&self) -> &serde_json::Value {
        &self.spec().parameters
    }

    /// Where the conversation goes once this call has succeeded, if it goes anywhere.
    fn transfer(&self, _: &ToolRequest) -> Option<Transfer> {
        None
    }

    /// The child that this call should start, if any. The children of calls that run together are all spawned first,
    /// and each call's `run` then gets its child.
    async fn child_to_start(&self, _: &Context, _key: &str, _: &ToolRequest) -> Result<Option<NewChild>, Failure> {
        Ok(None)
    }

    /// Whether something that it started is still at work, though its call has ended.
    fn works_in_background(&self) -> bool {
        false
    }

    /// Stops that, and returns once it is gone.
    async fn stop_background(&self) {}

    /// A failure is shown to the model, unless it is that the thread is being stopped.
    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure>;
}

/// What a call can do. That decides which calls of a turn may run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    ChangesFiles,
    /// It may change something outside the thread's files.
    ChangesOutside,
    StartsChild,
    /// It waits for, steers or stops children.
    DirectsChildren,
    /// It brings a child's change into the thread's files.
    MergesChild,
    /// It passes the conversation to another agent.
    Transfers,
}

impl Effect {
    /// Whether it could change what a later call finds.
    pub fn is_change(self) -> bool {
        matches!(self, Self::ChangesFiles | Self::ChangesOutside | Self::MergesChild)
    }

    pub fn is_about_children(self) -> bool {
        matches!(self, Self::StartsChild | Self::DirectsChildren | Self::MergesChild)
    }

    /// Such a call may wait for as long as a child works, so no other call waits for it.
    pub fn may_wait_for_child(self) -> bool {
        matches!(self, Self::StartsChild | Self::DirectsChildren)
    }
}

/// Who takes the conversation's next turn, in place of the thread's own model.
pub enum Transfer {
    /// `with_last_message` is set if the transcript ends with a message that no request has held yet.
    To {
        agent: String,
        with_last_message: bool,
    },
    Back,
}

pub struct NewChild {
    pub delegation: Delegation,
    /// Whether the call that starts the child also waits for it and returns its result.
    pub is_awaited: bool,
}

/// One call of a tool, which has been logged as begun.
#[derive(Clone)]
pub struct ToolUse<'a> {
    /// The `seq` of its `tool_call` event.
    pub seq: u64,
    /// The key for the step that the tool takes, if it takes one, such as a steer or a merge.
    pub key: &'a str,
    pub request: &'a ToolRequest,
    /// The child that was spawned or skipped for this call's [`Tool::child_to_start`].
    pub child: Option<Child>,
    pub beside: &'a CallsBeside,
}

/// What one call needs to know of those that run with it.
#[derive(Default)]
pub struct CallsBeside {
    /// How many of the calls are about children. The results that they return must all fit in one request.
    pub about_children: usize,
    /// The paths of the children that these calls start and also wait for.
    pub awaited: Vec<String>,
}

/// The result of a call that a restart cut off after it may have changed something. It is never made again.
pub fn cut_off() -> ToolOutcome {
    ToolOutcome::unknown(
        "A restart cut this call off. It may or may not have had its effect, and was not repeated. Look before you go on.",
    )
}
