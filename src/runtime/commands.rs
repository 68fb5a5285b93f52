//! Runs a command in a working copy, after its workspace's set-up.

use std::sync::Arc;

use futures::FutureExt;

use super::host::Host;
use crate::fabric::Seconds;
use crate::run::{Permit, Refusal};
use crate::workspace::{CommandLine, Output, Sandbox};

pub struct CommandOrder {
    pub command: String,
    /// The root to run it in. Empty for the thread's usual folder.
    pub root: String,
    pub permit: Permit,
    /// The skills whose files it may read.
    pub skills: Vec<String>,
    /// The time that a model or a caller asked for. It can only lower `limit`.
    pub asked_s: Option<f64>,
    pub limit: Seconds,
}

pub struct CommandEnd {
    /// `None` if the command timed out or was stopped.
    pub exit_code: Option<i32>,
    pub output: String,
}

impl CommandOrder {
    pub fn of_check(check: &crate::proto::Check, permit: Permit, limit: Seconds) -> Self {
        let crate::proto::Check { command, root, timeout_s } = check.clone();
        Self { command, root, permit, skills: Vec::new(), asked_s: timeout_s, limit }
    }

    /// Returns only once every process has exited, even after `stop`.
    pub async fn run(
        self,
        sandbox: &Arc<Sandbox>,
        output: &Output,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<CommandEnd> {
        let stop = stop.shared();
        let Self { command, root, permit, skills, asked_s, limit } = self;
        let timeout = Seconds(asked_s.unwrap_or(f64::MAX).min(limit.0)).duration();
        let line = CommandLine { command, root, permit, skills, timeout };

        let setup = if line.permit.may_write { sandbox.setup() } else { Vec::new() };
        for (command, root) in setup.clone() {
            let setup_line = CommandLine { command, root, timeout: limit.duration(), ..line.clone() };
            let exit_code = sandbox.run(&setup_line, output, stop.clone()).await?;
            let printed = output.take();
            if exit_code != Some(0) {
                return Ok(CommandEnd {
                    exit_code,
                    output: format!("The workspace's setup command failed:\n{printed}"),
                });
            }
        }
        if !setup.is_empty() {
            sandbox.mark_as_set_up()?;
        }
        let exit_code = sandbox.run(&line, output, stop).await?;
        Ok(CommandEnd { exit_code, output: output.take() })
    }
}

impl Host {
    /// Refuses work that has checks if this host cannot run commands, so that nothing is spent on it.
    pub fn refuse_if_no_commands(&self, has_checks: bool) -> Result<(), Refusal> {
        self.workspaces
            .confinement
            .refusal(true)
            .filter(|_| has_checks)
            .map_or(Ok(()), |why| Err(Refusal::ChecksCannotRun(why)))
    }
}
