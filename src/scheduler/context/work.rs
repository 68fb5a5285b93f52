//! Tool calls and pipeline steps: the intent is logged before the work, and the result after it.

use std::collections::BTreeMap;

use tokio::sync::OwnedSemaphorePermit;

use super::step::Step;
use super::{Child, Context};
use crate::blocking::lock;
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::keys;
use crate::model::ToolRequest;
use crate::proto::{Kind, StepEnded, StepStarted, StepStatus, ToolCall, ToolResult, ToolStatus, Value};
use crate::run::Command;
use crate::scheduler::journal::{Logged, StepKind};
use crate::store::StoredValue;
use crate::text::{first_bytes, first_chars, last_bytes};
use crate::workspace::CommandEnd;

#[derive(Debug)]
pub struct ToolOutcome {
    pub status: ToolStatus,
    /// What the model is shown.
    pub text: String,
    /// The children whose results `text` hands over.
    pub collected: Vec<Child>,
    pub exit_code: Option<i32>,
    /// The whole of what `text` was cut from.
    pub kept: Vec<StoredValue>,
    /// Given back once that is on disk.
    #[allow(dead_code, reason = "it is only held")]
    pub read_slot: Option<OwnedSemaphorePermit>,
}

impl ToolOutcome {
    pub fn ok(text: impl Into<String>) -> Self {
        Self {
            status: ToolStatus::Ok,
            text: text.into(),
            collected: Vec::new(),
            exit_code: None,
            kept: Vec::new(),
            read_slot: None,
        }
    }

    /// A failure is a result for the model to read, unless it is the thread that is stopping.
    pub fn unless_stopped(outcome: Result<Self, Failure>) -> Result<Self, Failure> {
        match outcome {
            Err(failure) if !failure.is(Category::Cancelled) => Ok(Self::error(failure.feedback())),
            other => other,
        }
    }

    /// From how a command ended, and why the policy stopped it if it did.
    pub fn of_command((ended, forbidden): (std::io::Result<CommandEnd>, Option<String>)) -> Self {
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

    pub fn unknown(text: impl Into<String>) -> Self {
        Self { status: ToolStatus::Unknown, ..Self::ok(text) }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { status: ToolStatus::Error, ..Self::ok(text) }
    }
}

/// Where a tool call stands once its intent is on disk.
pub enum ToolProgress {
    /// It finished before a restart.
    Done(ToolOutcome),
    /// To be run, and then closed under this number. After a restart it may have been begun before.
    Open(u64),
}

#[derive(Clone, Debug)]
pub struct StepOutcome {
    pub status: StepStatus,
    pub params: Option<Value>,
    pub result: Option<Value>,
    pub outputs: BTreeMap<String, Value>,
    pub description: Vec<String>,
    pub error: Option<Failure>,
}

impl StepOutcome {
    pub fn ok(outputs: BTreeMap<String, Value>) -> Self {
        Self { status: StepStatus::Ok, params: None, result: None, outputs, description: Vec::new(), error: None }
    }

    fn logged(ended: StepEnded) -> Self {
        let status = ended.status();
        let StepEnded { params, result, outputs, description, error, .. } = ended;
        Self { status, params, result, outputs, description, error: error.map(Failure::from_proto) }
    }

    pub fn failed(error: Failure) -> Self {
        Self { status: StepStatus::Failed, error: Some(error), ..Self::ok(BTreeMap::new()) }
    }
}

impl Context {
    /// Calls that are awaited together are logged in the order that they are first polled.
    pub(crate) async fn open_tool_call(&self, key: &str, request: &ToolRequest) -> Result<ToolProgress, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::ToolResult(result) => Some(result),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::ToolCall, read).await? {
            Step::Finished(result) => {
                let outcome =
                    ToolOutcome { status: result.status(), exit_code: result.exit_code, ..ToolOutcome::ok("") };
                return Ok(ToolProgress::Done(ToolOutcome { text: self.text_of(result.output).await?, ..outcome }));
            }
            Step::ToDo { begun: Some(call), .. } => return Ok(ToolProgress::Open(call)),
            Step::ToDo { key, begun: None } => key,
        };
        let mut shelf = self.shelf();
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&request.arguments).is_ok();
        let arguments = if is_json { Value::json(&request.arguments) } else { Value::text(&request.arguments) };
        let name = first_chars(&request.name, 200).to_owned();
        let call = ToolCall { name, id: request.id.clone(), arguments: Some(shelf.one(arguments)) };
        self.commit(Command::BeginTool { thread: self.no(), key, call }, shelf).await.map(ToolProgress::Open)
    }

    /// Past `limits.tool_shown_bytes`, the start and the end of the output, and the key of the whole.
    pub(crate) async fn shortened(&self, mut outcome: ToolOutcome) -> ToolOutcome {
        let kept_bytes = first_bytes(&outcome.text, self.limits().tool_output_bytes.0 + 200).len();
        let half = self.limits().tool_shown_bytes.0 / 2;
        if kept_bytes <= half * 2 {
            return ToolOutcome { read_slot: None, ..outcome };
        }
        let mut shelf = self.shelf();
        let shorten = move || {
            let mut whole = std::mem::take(&mut outcome.text);
            let (start, end) = (first_bytes(&whole, half).to_owned(), last_bytes(&whole, half).to_owned());
            let lost = if whole.len() > kept_bytes {
                format!("; {} more bytes were not kept", whole.len() - kept_bytes)
            } else {
                String::new()
            };
            whole.truncate(kept_bytes);
            let key = shelf.keep(whole);
            let text =
                format!("{start}\n[cut: read_value `{key}` from offset {} of {kept_bytes}{lost}]\n{end}", start.len());
            ToolOutcome { text, kept: shelf.stored, ..outcome }
        };
        crate::blocking::if_large(kept_bytes, shorten).await
    }

    pub(crate) async fn close_tool_call(&self, call: u64, mut outcome: ToolOutcome) -> Result<ToolOutcome, Failure> {
        let mut shelf = self.shelf();
        shelf.stored.append(&mut outcome.kept);
        let output = Some(shelf.one(Value::text(&outcome.text)));
        let result = ToolResult {
            call,
            status: outcome.status.into(),
            output,
            exit_code: outcome.exit_code,
            tree: String::new(),
        };
        self.commit(
            Command::EndTool { thread: self.no(), result, collected: Child::numbers(&outcome.collected) },
            shelf,
        )
        .await
        .map(|_| ToolOutcome { read_slot: None, ..outcome })
    }

    /// Says which steps of a pipeline are to come, so that replay may reach them in another order than the log has.
    pub(crate) fn expect_steps(&self, ids: &[String]) {
        if self.thread.is_resumed {
            for id in ids {
                lock(&self.thread.journal).expect_branch(self.full_key(&keys::step(id)));
            }
        }
    }

    /// Runs `work` as a logged step with a span of its own. One that a restart cut off is run again if it is
    /// `repeatable`; otherwise nobody knows whether it had its effect, and it fails saying so.
    pub(crate) async fn step<F: Future<Output = StepOutcome>>(
        &self,
        id: &str,
        component: &str,
        repeatable: bool,
        work: impl FnOnce(Context) -> F,
    ) -> Result<StepOutcome, Failure> {
        let name = keys::step(id);
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::StepEnded(ended) => Some(StepOutcome::logged(*ended)),
            _ => None,
        };
        let (key, begun) = match self.keyed_step(&name, StepKind::PipelineStep, read).await? {
            Step::Finished(outcome) => return Ok(outcome),
            Step::ToDo { key, begun } => (key, begun),
        };
        let call = self.for_call();
        let step = match begun {
            Some(step) => step,
            None => {
                self.before_new_work().await?;
                if !repeatable {
                    call.hold_up_drain().await;
                }
                let step = StepStarted { id: id.to_owned(), component: component.to_owned(), parent: self.step };
                self.commit(Command::BeginStep { thread: self.no(), key, step }, self.shelf()).await?
            }
        };
        let outcome = if begun.is_some() && !repeatable {
            let message =
                format!("a restart cut `{component}` off; it may or may not have had its effect, and is not run again");
            StepOutcome::failed(Failure::new(Category::Execution, OUTCOME_UNKNOWN, message))
        } else {
            // A step that has logged steps of its own must first replay those. Any other begins anew.
            if !lock(&self.thread.journal).has_unreplayed_within(&self.full_key(&name)) {
                self.before_new_work().await?;
            }
            work(call.within(&name, step)).await
        };

        let mut shelf = self.shelf();
        let result = Box::new(StepEnded {
            step,
            id: id.to_owned(),
            status: outcome.status.into(),
            result: outcome.result.clone().map(|result| shelf.one(result)),
            params: outcome.params.clone().map(|params| shelf.one(params)),
            outputs: shelf.many(outcome.outputs.clone()),
            description: outcome.description.clone(),
            error: outcome.error.clone().map(Failure::into_proto),
        });
        self.commit(Command::EndStep { thread: self.no(), result }, shelf).await?;
        Ok(outcome)
    }
}
