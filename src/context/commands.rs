//! Running a dispatched call's command: in the foreground, or in the background for as long as the thread lives.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::dispatch::DispatchedCall;
use super::stopped;
use super::tool_calls::ToolCalls;
use super::tool_outcome::ToolOutcome;
use crate::failure::Failure;
use crate::proto::{CommandOutput, Need};
use crate::runtime::{CommandEnd, CommandOrder};
use crate::util::blocking;
use crate::workspace::{Output, Sandbox};

/// A command in the background. Dropping this stops it, and its thread does not end on a cancel before it has stopped.
pub struct BackgroundCommand {
    output: Arc<Output>,
    stop: oneshot::Sender<()>,
    running: JoinHandle<Result<ToolOutcome, Failure>>,
}

impl ToolCalls<'_> {
    /// Runs the command of the call numbered `call`, and streams what it prints. `held` is dropped once it has exited.
    pub async fn run_command(
        self,
        call: u64,
        dispatched: &DispatchedCall,
        order: CommandOrder,
        sandbox: Arc<Sandbox>,
        held: impl Send + 'static,
    ) -> Result<ToolOutcome, Failure> {
        let thread = self.cx.thread.clone();
        let publish = move |offset, piece: &[u8]| {
            thread.owner.feed.publish_output(&thread.path, || CommandOutput {
                thread_id: thread.id.to_string(),
                path: thread.path.to_string(),
                call,
                data: piece.to_vec().into(),
                offset,
            });
        };
        let output = Output::new(self.cx.limits().tool_output_bytes.0).with_listener(publish);
        let remarks = sandbox.take_remarks();
        remarks.iter().for_each(|remark| self.cx.note(remark));
        let running = self.run_stoppable(dispatched, |_, stop| async move {
            let ended = order.run(&sandbox, &output, stop).await;
            // Dropping these may delete a copy of the files, which blocks.
            blocking::always(move || drop((sandbox, held))).await;
            ended
        });
        let (ended, forbidden) = running.await?;
        let mut outcome = ToolOutcome::of_command(ended, forbidden);
        // The sandbox's remarks may explain why the command failed.
        if outcome.exit_code != Some(0) {
            remarks.iter().for_each(|remark| outcome.remark(remark));
        }
        Ok(outcome)
    }

    pub fn start_in_background(
        self,
        dispatched: DispatchedCall,
        order: CommandOrder,
        sandbox: Arc<Sandbox>,
        held: impl Send + 'static,
    ) -> BackgroundCommand {
        // The call that starts the command holds up a drain, and the command itself must not.
        let cx = self.cx.for_call();
        let output = Arc::new(Output::new(cx.limits().tool_shown_bytes.0));
        let printed = output.clone();
        let (stop, stopping) = oneshot::channel::<()>();
        let awake = cx.keep_awake();
        let running = tokio::spawn(async move {
            let _awake = awake;
            let running = cx.tools().run_stoppable(&dispatched, |_, forbidden| async move {
                let _held = held;
                let stop = async { drop(futures::future::select(forbidden, stopping).await) };
                order.run(&sandbox, &printed, stop).await
            });
            Ok(match running.await? {
                (Ok(CommandEnd { exit_code: None, output }), None) => {
                    ToolOutcome::ok(format!("{output}\n[stopped]").trim_start())
                }
                (ended, forbidden) => ToolOutcome::of_command(ended, forbidden),
            })
        });
        BackgroundCommand { output, stop, running }
    }

    /// The skills whose files the thread's commands may read now.
    pub async fn readable_skills(self, load_skill: &str) -> Result<Vec<String>, Failure> {
        let mut skills: Vec<String> = self.cx.host().settings().skill_folders.keys().cloned().collect();
        if skills.is_empty() {
            return Ok(skills);
        }
        let need = self.need(load_skill);
        self.cx
            .inspect(move |run, _| {
                skills.retain(|skill| run.permit(&Need { skill: skill.clone(), ..need.clone() }).is_ok());
                skills
            })
            .await
    }
}

impl BackgroundCommand {
    /// Resolves when the command has ended, with its last output. Do not call it again after that.
    pub async fn ended(&mut self) -> Result<ToolOutcome, Failure> {
        (&mut self.running).await.map_err(|_| stopped())?
    }

    pub fn has_ended(&self) -> bool {
        self.running.is_finished()
    }

    /// What it has printed since the last call.
    pub fn news(&self) -> String {
        self.output.take()
    }

    pub async fn stop(self) -> Result<ToolOutcome, Failure> {
        drop(self.stop);
        self.running.await.map_err(|_| stopped())?
    }
}
