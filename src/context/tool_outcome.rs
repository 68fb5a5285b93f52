//! What came of a tool call.

use tokio::sync::OwnedSemaphorePermit;

use super::children::Child;
use crate::failure::{Category, EFFECT_UNKNOWN, Failure};
use crate::proto::{Reference, ToolStatus};
use crate::runtime::CommandEnd;
use crate::store::StoredValue;

#[derive(Debug)]
pub struct ToolOutcome {
    pub status: ToolStatus,
    /// What the model is shown.
    pub text: String,
    /// The images and PDFs that go with `text`. Their bytes are in `kept` until the result is logged.
    pub media: Vec<Reference>,
    /// The children whose results are in `text`.
    pub collected: Vec<Child>,
    pub exit_code: Option<i32>,
    /// The tree hash of the thread's files, after a call that could change them.
    pub tree: String,
    /// Set if the call was not made, since its approver gave these arguments instead.
    pub edited_arguments: Option<String>,
    /// `text` is from the run's recording, just as a model is to be shown it.
    pub reused: bool,
    /// The `seq` of the `tool_result` event, once that is logged.
    pub seq: u64,
    /// What is to be stored with the result: its media, and the full output if `text` was cut from it.
    pub kept: Vec<StoredValue>,
    /// Held until the full output in `kept` is stored, since it takes memory until then.
    #[allow(dead_code, reason = "it is only held")]
    pub read_slot: Option<OwnedSemaphorePermit>,
}

impl ToolOutcome {
    pub fn ok(text: impl Into<String>) -> Self {
        Self {
            status: ToolStatus::Ok,
            text: text.into(),
            media: Vec::new(),
            collected: Vec::new(),
            exit_code: None,
            tree: String::new(),
            edited_arguments: None,
            reused: false,
            seq: 0,
            kept: Vec::new(),
            read_slot: None,
        }
    }

    /// Turns a failure into an error result for the model to read, unless the failure is that the thread is stopping.
    pub fn unless_stopped(outcome: Result<Self, Failure>) -> Result<Self, Failure> {
        match outcome {
            Err(failure) if !failure.is(Category::Cancelled) => Ok(Self::error(failure.feedback())),
            other => other,
        }
    }

    /// The outcome of a command. `forbidden` is the reason if the policy stopped it.
    pub fn of_command(ended: std::io::Result<CommandEnd>, forbidden: Option<String>) -> Self {
        match (ended, forbidden) {
            (Err(error), _) => Self::denied(format!("the command could not be started: {error}")),
            (Ok(CommandEnd { exit_code: Some(code), output }), _) => {
                let status = if code == 0 { ToolStatus::Ok } else { ToolStatus::Error };
                Self {
                    status,
                    exit_code: Some(code),
                    ..Self::ok(format!("{output}\n[exit code {code}]").trim_start_matches('\n'))
                }
            }
            (Ok(_), Some(why)) => Self::denied(format!("it was stopped part of the way, since {why}")),
            (Ok(CommandEnd { output, .. }), None) => Self::error(format!("{output}\n[stopped: it ran out of time]")),
        }
    }

    /// Adds a line of the host's to what the model is shown.
    pub fn remark(&mut self, remark: &str) {
        self.text += &format!("\n[{remark}]");
    }

    pub fn unknown(text: impl Into<String>) -> Self {
        Self { status: ToolStatus::Unknown, ..Self::ok(text) }
    }

    /// For a call that was sent, and whose answer did not come.
    pub fn unanswered(why: &str) -> Self {
        Self::unknown(format!("{EFFECT_UNKNOWN}{why}."))
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { status: ToolStatus::Error, ..Self::ok(text) }
    }

    pub fn denied(why: impl std::fmt::Display) -> Self {
        Self { status: ToolStatus::Denied, ..Self::ok(format!("Denied: {why}.")) }
    }
}
