//! The one way to start a process: commands, workers and MCP servers all begin here.
//!
//! On Linux nothing that a [`Process`] starts outlives that `Process` or Tenter itself, even if Tenter is killed.
//! Elsewhere only the program itself is killed, and only when its `Process` is dropped.

#[cfg(target_os = "linux")]
mod call_filter;
#[cfg_attr(not(target_os = "linux"), path = "no_namespaces.rs")]
mod namespaces;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod system_calls;
#[cfg(target_os = "linux")]
mod watchdog;

mod caps;
mod memory;
mod readable;
mod rights;
mod view;

use std::ffi::OsStr;
use std::io;
use std::process::ExitStatus;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

pub use self::caps::{CapReached, Caps, ControlGroups};
pub use self::memory::give_back_free_memory;
pub use self::namespaces::Namespaces;
pub use self::readable::{in_home, is_python_environment, system_and_toolchains};
pub use self::rights::{Files, Rights};
pub use self::view::{Mount, Source, View, as_on_host};

#[cfg(target_os = "linux")]
use self::sandbox::Jail;

/// A running program. Dropping it kills the program.
pub struct Process {
    /// On Linux this is the watchdog, which exits as the program did.
    child: Child,
    /// A pipe to the watchdog, which kills the program and its descendants when the pipe closes.
    lifeline: Option<io::PipeWriter>,
    groups: ControlGroups,
}

/// A command that inherits only the environment variables named in `passed_on`, so that no API key reaches it.
pub fn command(program: impl AsRef<OsStr>, passed_on: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(passed_on.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// Checks that the sandbox can work here. The error says what this machine lacks.
pub fn probe_sandbox() -> Result<(), String> {
    #[cfg(target_os = "linux")]
    return sandbox::probe();
    #[cfg(not(target_os = "linux"))]
    Err("it needs Linux".to_owned())
}

impl Process {
    /// With `sandbox`, the program and all that it starts have only those rights.
    #[cfg(target_os = "linux")]
    pub fn start(mut command: Command, sandbox: Option<&Rights>) -> io::Result<Self> {
        use std::os::fd::AsRawFd;
        let (watched, lifeline) = io::pipe()?;
        let groups = sandbox.map(|rights| ControlGroups::new(rights.caps)).unwrap_or_default();
        let jail = sandbox.map(|rights| Jail::new(rights, &groups)).transpose()?;
        watchdog::install(&mut command, watched.as_raw_fd(), jail);
        Ok(Self { child: command.spawn()?, lifeline: Some(lifeline), groups })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start(mut command: Command, sandbox: Option<&Rights>) -> io::Result<Self> {
        if sandbox.is_some() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Self { child: command.kill_on_drop(true).spawn()?, lifeline: None, groups: ControlGroups::default() })
    }

    /// Takes the program's stdout and stdin, if both are piped.
    pub fn take_pipes(&mut self) -> Option<(ChildStdout, ChildStdin)> {
        self.child.stdout.take().zip(self.child.stdin.take())
    }

    /// Takes the program's stdout and stderr, if both are piped.
    pub fn take_output(&mut self) -> Option<(ChildStdout, ChildStderr)> {
        self.child.stdout.take().zip(self.child.stderr.take())
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    pub fn cap_reached(&self) -> Option<CapReached> {
        self.groups.reached()
    }

    /// Returns once the program and all that it started are gone.
    pub async fn kill(&mut self) -> io::Result<()> {
        if self.lifeline.take().is_none() {
            // It fails only if the program has exited already.
            let _ = self.child.start_kill();
        }
        self.child.wait().await.map(drop)
    }
}
