//! Tool calls: the intent is logged before the work, and the result after it.

use futures::FutureExt;

use super::Context;
use super::children::Child;
use super::journal::{Logged, StepKind};
use super::keyed_step::{Step, last_seq};
use super::tool_outcome::ToolOutcome;
use crate::data::{MAX_MEDIA_BYTES, Media};
use crate::failure::Failure;
use crate::model::ToolRequest;
use crate::proto::{Kind, ToolCall, ToolResult, Value};
use crate::run::Command;
use crate::runtime::Submission;
use crate::util::text::{first_bytes, first_chars, last_bytes};

const MAX_FILES_IN_RESULT: usize = 20;

/// Where a tool call stands once its intent is on disk.
pub enum ToolProgress {
    /// It finished before a restart.
    Done(ToolOutcome),
    /// The call is to be run, and then closed with this `seq`. After a restart, an earlier attempt may have begun.
    Open(u64),
}

/// A thread's tool calls.
#[derive(Clone, Copy)]
pub struct ToolCalls<'a> {
    pub(super) cx: &'a Context,
}

impl Context {
    pub(crate) fn tools(&self) -> ToolCalls<'_> {
        ToolCalls { cx: self }
    }
}

impl ToolCalls<'_> {
    /// Logs the intent to make a call, or finds it in the log. Calls that are awaited together are logged in the order
    /// that they are first polled.
    pub async fn open(self, key: &str, request: &ToolRequest) -> Result<ToolProgress, Failure> {
        let read = |logged: Logged| {
            let event = logged.record.event?;
            if let Kind::ToolResult(result) = event.kind? { Some((event.seq, result)) } else { None }
        };
        let key = match self.cx.keyed_step(key, StepKind::ToolCall, read).await? {
            Step::Finished((seq, result)) => {
                let status = result.status();
                let shown = ToolOutcome::ok(self.cx.text_of(result.output).await?);
                return Ok(ToolProgress::Done(ToolOutcome {
                    status,
                    exit_code: result.exit_code,
                    seq,
                    media: result.media,
                    ..shown
                }));
            }
            Step::ToDo { begun: Some(call), .. } => return Ok(ToolProgress::Open(call)),
            Step::ToDo { key, begun: None } => key,
        };
        let mut values = self.cx.value_batch();
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&request.arguments).is_ok();
        let arguments = if is_json { Value::json(&request.arguments) } else { Value::text(&request.arguments) };
        let name = first_chars(&request.name, 200).to_owned();
        let call = ToolCall { name, id: request.id.clone(), arguments: Some(values.one(arguments)) };
        self.cx.commit(Command::BeginTool { thread: self.cx.no(), key, call }, values).await.map(ToolProgress::Open)
    }

    /// Cuts an output that is over `limits.tool_shown_bytes` to its start and end, with a key for reading the rest.
    /// `can_read_on` says that the model has the tool for that.
    pub async fn shortened(self, mut outcome: ToolOutcome, can_read_on: bool) -> ToolOutcome {
        let kept_bytes = first_bytes(&outcome.text, self.cx.limits().tool_output_bytes.0 + 200).len();
        let half = self.cx.limits().tool_shown_bytes.0 / 2;
        if kept_bytes <= half * 2 {
            return ToolOutcome { read_slot: outcome.read_slot.filter(|_| !outcome.kept.is_empty()), ..outcome };
        }
        if !can_read_on {
            self.cx.note("a tool's output was cut, and the agent cannot read the rest; add `read_value` to its `use`");
        }
        let mut values = self.cx.value_batch();
        let shorten = move || {
            let mut whole = std::mem::take(&mut outcome.text);
            let start = first_bytes(&whole, half).to_owned();
            let end = last_bytes(&whole, half).to_owned();
            let lost = if whole.len() > kept_bytes {
                format!("; {} more bytes were not kept", whole.len() - kept_bytes)
            } else {
                String::new()
            };
            whole.truncate(kept_bytes);
            let key = values.keep(whole);
            let how = if can_read_on { "read_value" } else { "no tool of yours can read" };
            let text =
                format!("{start}\n[cut: {how} `{key}` from offset {} of {kept_bytes}{lost}]\n{end}", start.len());
            outcome.kept.append(&mut values.stored);
            ToolOutcome { text, ..outcome }
        };
        crate::util::blocking::if_large(kept_bytes, shorten).await
    }

    /// Adds images and PDFs to an outcome, and names each in its text. Those that one request could not hold are left out.
    pub async fn with_media(self, mut outcome: ToolOutcome, files: Vec<Media>) -> ToolOutcome {
        let mut values = self.cx.value_batch();
        let size = files.iter().map(|file| file.data().len()).sum();
        let attach = move || {
            let mut room = MAX_MEDIA_BYTES;
            for file in files {
                let has_room = file.data().len() <= room && outcome.media.len() < MAX_FILES_IN_RESULT;
                let fate = if has_room { "is attached" } else { "is not shown: the result holds too much" };
                let line = format!("[{} {fate}]", file.describe());
                outcome.text = if outcome.text.is_empty() { line } else { format!("{}\n{line}", outcome.text) };
                if has_room {
                    room -= file.data().len();
                    outcome.media.push(values.media(&file));
                }
            }
            outcome.kept.append(&mut values.stored);
            outcome
        };
        crate::util::blocking::if_large(size, attach).await
    }

    /// Returns once the result is on disk.
    pub async fn close(self, call: u64, outcome: ToolOutcome) -> Result<ToolOutcome, Failure> {
        self.log_result(call, outcome, false).await
    }

    /// May return before the result is on disk, so the caller must have no effect before it has committed another step.
    pub async fn close_before_next_step(self, call: u64, outcome: ToolOutcome) -> Result<ToolOutcome, Failure> {
        // The read slot and the drain guard must be kept until the commit.
        let holds_nothing = outcome.read_slot.is_none() && !self.cx.holds_up_drain();
        self.log_result(call, outcome, holds_nothing).await
    }

    async fn log_result(
        self,
        call: u64,
        mut outcome: ToolOutcome,
        is_followed_by_step: bool,
    ) -> Result<ToolOutcome, Failure> {
        let entry = match self.cx.thread.source {
            Some(_) => self.take_recorded_output(call, &mut outcome).boxed().await?,
            None => None,
        };
        let mut values = self.cx.value_batch();
        values.stored.append(&mut outcome.kept);
        let output = Some(values.one(Value::text(&outcome.text)));
        let result = ToolResult {
            call,
            status: outcome.status.into(),
            output,
            exit_code: outcome.exit_code,
            tree: std::mem::take(&mut outcome.tree),
            media: outcome.media.clone(),
            reused: outcome.reused,
        };
        let end =
            Command::EndTool { thread: self.cx.no(), result, collected: Child::numbers(&outcome.collected), entry };
        // Waiting for large values bounds the memory that they take.
        let is_followed_by_step = is_followed_by_step && values.stored.is_empty();
        let submission = Submission { is_followed_by_step, ..self.cx.with_new_notes(end, values) };
        let seq = self.cx.submit(submission, last_seq).await?;
        Ok(ToolOutcome { seq, read_slot: None, ..outcome })
    }
}
