//! What the loop knows of a tool, be it built in, an MCP server's, a worker's, or one that directs children.

use async_trait::async_trait;

use crate::context::{Child, Context, Delegation, ToolOutcome};
use crate::failure::Failure;
use crate::model::{ToolRequest, ToolSpec};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn effect(&self, cx: &Context) -> Effect;

    /// For a tool that starts a child. The children of calls that run together are spawned first, as one wave, and each
    /// call is then run with its own.
    async fn child_to_start(&self, _: &Context, _key: &str, _: &ToolRequest) -> Result<Option<NewChild>, Failure> {
        Ok(None)
    }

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

pub struct NewChild {
    pub delegation: Delegation,
    /// The call that starts it also brings its result.
    pub is_awaited: bool,
}

/// One call of a tool, which has been logged as begun.
pub struct ToolUse<'a> {
    /// The number of its `tool_call`.
    pub seq: u64,
    /// For the step that it takes, if it takes one.
    pub key: &'a str,
    pub request: &'a ToolRequest,
    /// What became of its [`Tool::child_to_start`].
    pub child: Option<Child>,
    pub beside: &'a CallsBeside,
}

/// What one call needs to know of those that run with it.
#[derive(Default)]
pub struct CallsBeside {
    /// How many bring children's results, which must all fit one request.
    pub about_children: usize,
    /// The paths of the children whose results the calls that started them will bring.
    pub awaited: Vec<String>,
}

/// The result of a call that a restart cut off after it may have changed something. It is never made again.
pub fn cut_off() -> ToolOutcome {
    ToolOutcome::unknown(
        "A restart cut this call off. It may or may not have had its effect, and was not repeated. Look before you go on.",
    )
}
