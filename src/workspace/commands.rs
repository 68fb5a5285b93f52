//! Runs one shell command, confined to its folder, and leaves no process behind.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::command_dir::CommandDir;
use super::scratch::TempFolder;
use crate::process::{self, Process, Rights, in_home};

const SWITCH: &str = "the operator can run commands unconfined with --no-sandbox";
/// The server's environment variables that a command inherits.
const PASSED_ON: [&str; 9] =
    ["PATH", "LANG", "LC_ALL", "TZ", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT", "JAVA_HOME", "GOROOT"];

#[derive(Clone, Debug)]
pub enum Confinement {
    Enforced,
    SwitchedOff,
    /// The sandbox is wanted but cannot work on this machine, for the given reason.
    Unavailable(String),
}

#[derive(Clone)]
pub struct CommandLine {
    pub command: String,
    pub dir: CommandDir,
    pub may_write: bool,
    pub has_network: bool,
    pub timeout: Duration,
    pub max_output: usize,
}

pub struct CommandEnd {
    /// `None` if the command timed out or was stopped.
    pub exit_code: Option<i32>,
    /// Standard output and error together. Output over `max_output` keeps only its start and its end.
    pub output: String,
}

impl Confinement {
    pub(super) fn new(wanted: bool) -> Self {
        if wanted {
            process::probe_sandbox().map_or_else(Self::Unavailable, |()| Self::Enforced)
        } else {
            Self::SwitchedOff
        }
    }

    /// The reason why commands cannot be run, or `None` if they can.
    pub fn refusal(&self, may_write: bool) -> Option<String> {
        match self {
            Self::Unavailable(why) => {
                Some(format!("commands are refused, since the sandbox is not available here ({why}); {SWITCH}"))
            }
            Self::SwitchedOff if !may_write => {
                Some("with --no-sandbox nothing keeps a command from writing, so a read-only thread runs none".into())
            }
            _ => None,
        }
    }

    /// Runs the command until it exits, times out or `stop` resolves. Returns only when all its processes are gone.
    pub async fn run(&self, line: &CommandLine, stop: impl Future<Output = ()>) -> io::Result<CommandEnd> {
        if let Some(refusal) = self.refusal(line.may_write) {
            return Err(io::Error::other(refusal));
        }
        let temporary = TempFolder::new_in(&std::env::temp_dir())?;
        let ended = self.run_with_home(line, &temporary.path().join("home"), stop).await;
        crate::util::blocking::always(move || drop(temporary)).await;
        ended
    }

    async fn run_with_home(
        &self,
        line: &CommandLine,
        home: &Path,
        stop: impl Future<Output = ()>,
    ) -> io::Result<CommandEnd> {
        std::fs::create_dir(home)?;
        let (output, into_output) = io::pipe()?;
        let mut process = self.start(line, home, into_output)?;
        let mut output = tokio::net::unix::pipe::Receiver::from_owned_fd(output.into())?;
        let mut kept = Kept { max: line.max_output, ..Kept::default() };
        let status = tokio::select! {
            ended = async { kept.read(&mut output).await.and(process.wait().await) } => Some(ended?),
            () = tokio::time::sleep(line.timeout) => None,
            () = stop => None,
        };
        process.kill().await?;
        Ok(CommandEnd {
            exit_code: status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))),
            output: kept.into_text(),
        })
    }

    fn start(&self, line: &CommandLine, home: &Path, output: io::PipeWriter) -> io::Result<Process> {
        let dir = &line.dir;
        let folder = dir.folder()?;
        let mut command = process::command("/bin/sh", &PASSED_ON);
        command.arg("-c").arg(&line.command).current_dir(dir.path());
        if std::env::var_os("RUSTUP_HOME").is_none() {
            command.envs(in_home(".rustup").map(|rustup| ("RUSTUP_HOME", rustup)));
        }
        // Compiled Python would otherwise show up in the change of any project that does not ignore it.
        command.env("PYTHONDONTWRITEBYTECODE", "1").env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("HOME", home).env("TMPDIR", home).envs(&dir.env);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let writable_caches = dir.caches.iter().filter(|_| line.may_write);
        let rights = Rights {
            readable_folder: dir.copy.as_fd(),
            writable_folder: line.may_write.then(|| folder.as_fd()),
            readable: dir.shared.iter().chain(&dir.caches).cloned().collect(),
            writable: writable_caches.cloned().chain([home.to_owned()]).collect(),
            has_network: line.has_network,
        };
        Process::start(command, matches!(self, Self::Enforced).then_some(&rights))
    }
}

#[derive(Default)]
struct Kept {
    max: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

impl Kept {
    async fn read(&mut self, from: &mut (impl AsyncReadExt + Unpin)) -> io::Result<()> {
        let mut buffer = vec![0; 16 << 10];
        while let count @ 1.. = from.read(&mut buffer).await? {
            let (first, rest) = buffer[..count].split_at(count.min(self.max / 2 - self.start.len()));
            self.start.extend_from_slice(first);
            self.end.extend(rest);
            self.dropped += self.end.drain(..self.end.len().saturating_sub(self.max / 2)).len();
        }
        Ok(())
    }

    fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.start.extend(format!("\n[{} bytes were not kept]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
