//! Taking a tool call's result from the run's recording. The run decides whether there is one to take.

use super::Context;
use super::tool_calls::ToolCalls;
use super::tool_outcome::ToolOutcome;
use crate::failure::Failure;
use crate::proto::recording_entry::Kind as Recorded;
use crate::proto::{RecordedCall, Recording, ToolResult};
use crate::run::{Refusal, Run};
use crate::util::text::clip;
use crate::workspace::Merge;

impl Context {
    /// Whether the run may have recorded answers and commands' outputs, as a rerun or a test case does.
    pub(super) fn reuses_answers(&self) -> bool {
        self.thread.source.is_some_and(|source| !source.is_fork)
    }

    /// Whether code that could have an outside effect, and has no recorded result, must not run.
    pub(super) fn forbids_effects(&self) -> bool {
        self.thread.source.is_some_and(|source| !source.live_tools)
    }

    /// A part of the run's recording. `None` if it has no such part, or no recording.
    pub(super) async fn recorded<T: Send + 'static>(
        &self,
        part: impl FnOnce(&Recording) -> Option<T> + Send + 'static,
    ) -> Result<Option<T>, Failure> {
        if self.thread.source.is_none() {
            return Ok(None);
        }
        self.inspect(|run, _| part(&run.recording.as_ref()?.whole)).await
    }

    async fn outcome_of(&self, result: ToolResult) -> Result<ToolOutcome, Failure> {
        let text = self.text_of(result.output.clone()).await?;
        Ok(ToolOutcome {
            status: result.status(),
            exit_code: result.exit_code,
            media: result.media,
            reused: true,
            ..ToolOutcome::ok(text)
        })
    }
}

impl ToolCalls<'_> {
    /// The outcome of a call that is not made, since the recording has `recorded` for it.
    pub(super) async fn stand_in(self, recorded: Recorded, changes_files: bool) -> Result<ToolOutcome, Failure> {
        match recorded {
            Recorded::Call(call) if changes_files => self.with_its_change(call).await,
            Recorded::Call(call) => self.cx.outcome_of(call.result.unwrap_or_default()).await,
            Recorded::Stub(stub) => {
                Ok(self.shortened(self.cx.outcome_of(stub.result.unwrap_or_default()).await?, true).await)
            }
            _ => Err(Refusal::OutOfTurn.into()),
        }
    }

    /// Brings what a command changed in the source's files into the thread's.
    async fn with_its_change(self, call: RecordedCall) -> Result<ToolOutcome, Failure> {
        let files = self.cx.files();
        let after = call.result.as_ref().filter(|_| call.changes_files()).map(|result| result.tree.clone());
        let mut outcome = self.cx.outcome_of(call.result.unwrap_or_default()).await?;
        if self.cx.inspect(|run, no| run[no].work().last_tree.clone()).await? != call.files {
            outcome
                .remark("The command was not run. This is its result from an earlier run, whose files were different.");
        }
        let (_, locked) = files.command_dir(true).await?;
        if let Some(after) = after {
            let merging = files
                .with_copy(locked, move |copy, repository| copy.merge(repository, call.files.parse()?, after.parse()?));
            if let (Merge::Conflicts(paths), _) = merging.await? {
                let paths = clip(&paths.join(", "), 1000);
                outcome.remark(&format!(
                    "Nothing that it changed then is in your files, since that conflicts in {paths}."
                ));
            }
        } else {
            drop(locked);
        }
        files.look_after_call(&mut outcome).await?;
        Ok(outcome)
    }

    /// A command's output often holds times, so a rerun would pay for every later request. If the command began and ended
    /// as in the source, `outcome` gets the source's text. Returns the entry that it is from.
    pub(super) async fn take_recorded_output(
        self,
        call: u64,
        outcome: &mut ToolOutcome,
    ) -> Result<Option<u32>, Failure> {
        let Some(exit_code) = outcome.exit_code.filter(|_| self.cx.reuses_answers() && !outcome.reused) else {
            return Ok(None);
        };
        let tree = outcome.tree.clone();
        let find = move |run: &Run, no| {
            run.same_command(no, call, exit_code, &tree).map(|(entry, result)| (entry, result.output.clone()))
        };
        let Some((entry, output)) = self.cx.inspect(find).await? else { return Ok(None) };
        outcome.text = self.cx.text_of(output).await?;
        outcome.reused = true;
        Ok(Some(entry))
    }
}
