//! Runs a command in a working copy, after its workspace's set-up.

use std::time::Duration;

use futures::FutureExt;

use super::host::Host;
use crate::fabric::Seconds;
use crate::run::{Permit, Refusal};
use crate::workspace::{CommandDir, CommandEnd, CommandLine};

pub struct Timeout {
    /// What a model or a caller asked for. It can only lower `limit`.
    pub asked_s: Option<f64>,
    pub limit: Seconds,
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

    /// The caller must hold a command slot. Returns only once every process has exited, even after `stop`.
    pub async fn run_command(
        &self,
        dir: CommandDir,
        command: &str,
        permit: Permit,
        timeout: Timeout,
        stop: impl Future<Output = ()>,
    ) -> std::io::Result<CommandEnd> {
        let stop = stop.shared();
        let Timeout { asked_s, limit } = timeout;
        let timeout: Duration = Seconds(asked_s.unwrap_or(f64::MAX).min(limit.0)).duration();
        let may_write = permit.may_write;
        let has_network = permit.has_network;
        let max_output = self.limits.tool_output_bytes.0;
        let line = CommandLine { command: command.to_owned(), dir, may_write, has_network, timeout, max_output };

        if may_write && !line.dir.setup.is_empty() && !line.dir.set_up_mark.exists() {
            for (command, root) in line.dir.setup.clone() {
                let setup =
                    CommandLine { command, dir: line.dir.in_root(&root), timeout: limit.duration(), ..line.clone() };
                let ended = self.workspaces.confinement.run(&setup, stop.clone()).await?;
                if ended.exit_code != Some(0) {
                    return Ok(CommandEnd {
                        output: format!("The workspace's setup command failed:\n{}", ended.output),
                        ..ended
                    });
                }
            }
            std::fs::write(&line.dir.set_up_mark, "")?;
        }
        self.workspaces.confinement.run(&line, stop).await
    }
}
