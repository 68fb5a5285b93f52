//! Runs one shell command in its sandbox, and leaves no process behind.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use walkdir::WalkDir;

use super::command_dir::open_root;
use super::output::Output;
use super::proxy::Proxy;
use super::sandbox::Sandbox;
use crate::process::{self, CapReached, Files, Process, Rights, View};
use crate::run::Permit;
use crate::util::blocking;

/// The server's environment variables that a command inherits.
const PASSED_ON: [&str; 9] =
    ["PATH", "LANG", "LC_ALL", "TZ", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "PYENV_ROOT", "JAVA_HOME", "GOROOT"];
/// With no network, these have package managers use what they have, and not try again and again.
const OFFLINE: [(&str, &str); 7] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("MAVEN_ARGS", "--offline"),
    ("npm_config_offline", "true"),
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    // A copy's files are new, so uv would build the project again, with tools that it cannot fetch.
    ("UV_NO_SYNC", "1"),
];
/// The exit code with which a shell reports SIGKILL.
const KILLED: i32 = 128 + 9;
/// The shortest pause between two measurements of a thread's files.
const DISK_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct CommandLine {
    pub command: String,
    /// The root to run it in. Empty for the thread's usual folder.
    pub root: String,
    pub permit: Permit,
    /// The skills whose files it may read.
    pub skills: Vec<String>,
    pub timeout: Duration,
}

impl Sandbox {
    /// Runs the command until it exits, times out or `stop` resolves, and returns its exit code in the first case. Returns
    /// only when all its processes are gone.
    pub async fn run(
        self: &Arc<Self>,
        line: &CommandLine,
        output: &Output,
        stop: impl Future<Output = ()>,
    ) -> io::Result<Option<i32>> {
        if let Some(refusal) = self.confinement.refusal(line.permit.may_write) {
            return Err(io::Error::other(refusal));
        }
        let proxy = Proxy::new(&line.permit.hosts);
        let listener = self.listener_for(&line.permit).await?;
        let proxy_variables =
            listener.as_ref().map(TcpListener::local_addr).transpose()?.map(|at| proxy.variables(at.port()));
        let disk_room = self.disk_room().await;
        let (pipe, into_pipe) = io::pipe()?;
        let mut process = self.start(line, proxy_variables, into_pipe)?;
        let mut pipe = tokio::net::unix::pipe::Receiver::from_owned_fd(pipe.into())?;
        let to_end = async {
            let mut buffer = vec![0; 16 << 10];
            while let count @ 1.. = pipe.read(&mut buffer).await? {
                output.add(&buffer[..count]);
            }
            process.wait().await
        };
        let proxying = async { Some(proxy.serve(listener?).await) };
        let exit_code = tokio::select! {
            ended = to_end => ended.map(|status| status.code().or(status.signal().map(|signal| 128 + signal)))?,
            Some(never) = proxying => match never {},
            Some(()) = self.until_disk_passes(disk_room) => {
                output.remark("stopped: the thread's files have passed limits.command_disk_bytes; delete some");
                Some(KILLED)
            }
            () = tokio::time::sleep(line.timeout) => None,
            () = stop => None,
        };
        process.kill().await?;
        match process.cap_reached() {
            Some(CapReached::Memory) => output.remark("a process was killed at limits.command_memory_bytes"),
            Some(CapReached::Processes) => output.remark("a process was refused at limits.command_processes"),
            None => {}
        }
        for refusal in proxy.refusals() {
            output.remark(&format!("the proxy: {refusal}"));
        }
        Ok(exit_code)
    }

    /// `None` unless the command reaches its hosts through a proxy.
    async fn listener_for(self: &Arc<Self>, permit: &Permit) -> io::Result<Option<TcpListener>> {
        if !permit.has_network || permit.hosts.is_unlimited() {
            return Ok(None);
        }
        let this = self.clone();
        let listener = blocking::always(move || this.layout.namespaces.as_ref().map(|inside| inside.listen())).await;
        let for_tokio =
            |listener: std::net::TcpListener| listener.set_nonblocking(true).and_then(|()| listener.try_into());
        listener.map(|listener| listener.and_then(for_tokio)).transpose()
    }

    fn start(
        &self,
        line: &CommandLine,
        proxy_variables: Option<Vec<(String, String)>>,
        output: io::PipeWriter,
    ) -> io::Result<Process> {
        let CommandLine { permit, skills, .. } = line;
        let layout = &self.layout;
        let (root, start_in) = match self.dir.only_root() {
            "" => (&*line.root, layout.start.join(&line.root)),
            only => (only, layout.start.clone()),
        };
        let folder = open_root(&self.dir.copy, root)?;
        let has_host_network = permit.has_network && permit.hosts.is_unlimited();

        let workspaces = self.dir.roots.iter().filter(|(name, _)| root.is_empty() || name == root);
        let shell = crate::fabric::Workspace::shell_of(workspaces.map(|(_, workspace)| &**workspace));
        let mut command = process::command(shell, &PASSED_ON);
        if self.confinement.is_enforced() && !has_host_network && proxy_variables.is_none() {
            command.envs(OFFLINE);
        }
        command.arg("-c").arg(&line.command).envs(proxy_variables.unwrap_or_default()).envs(&self.env);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        let scratch = vec![layout.home.clone(), layout.temporary.clone()];
        let writable = layout.writable.iter().filter(|_| permit.may_write).cloned();
        let skill_paths = |are_allowed: bool| -> Vec<PathBuf> {
            let chosen = layout.skills.iter().filter(|(name, _)| skills.contains(name) == are_allowed);
            chosen.flat_map(|(_, paths)| paths.clone()).collect()
        };
        let files = if let Some(namespaces) = &layout.namespaces {
            let writable = writable.chain(permit.may_write.then(|| layout.start.clone())).collect();
            Files::Shown { namespaces, view: View { start_in, scratch, writable, hidden: skill_paths(false) } }
        } else {
            command.current_dir(start_in);
            Files::OfHost {
                readable_folder: self.dir.copy.as_fd(),
                writable_folder: permit.may_write.then(|| folder.as_fd()),
                readable: [layout.readable.clone(), skill_paths(true)].concat(),
                writable: writable.chain(scratch).collect(),
            }
        };
        let rights = Rights { files, has_host_network, caps: self.confinement.caps };
        let started = Process::start(command, self.confinement.is_enforced().then_some(&rights));
        started.map_err(|error| io::Error::new(error.kind(), format!("{shell}: {error}")))
    }

    /// What the thread's files may grow to while a command runs. One that starts beyond the cap must be able to delete some.
    async fn disk_room(&self) -> Option<u64> {
        let cap = self.confinement.disk_bytes?;
        let now = self.disk_bytes().await;
        Some(self.disk_bytes_at_first.get_or_init(|| now).saturating_add(cap).max(now))
    }

    /// `None` at once if there is no cap. Only root can set a quota on a folder, so the files are measured again and again.
    async fn until_disk_passes(&self, room: Option<u64>) -> Option<()> {
        let room = room?;
        let mut pause = DISK_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let began = Instant::now();
            if self.disk_bytes().await > room {
                return Some(());
            }
            // Measuring a large copy takes at most a sixth of the time.
            pause = DISK_PAUSE.max(began.elapsed() * 5);
        }
    }

    async fn disk_bytes(&self) -> u64 {
        let folders = [self.dir.copy_path.clone(), self.private.clone()];
        blocking::cancellable(move |cancel| {
            let entries = folders.iter().flat_map(WalkDir::new).take_while(|_| cancel.check().is_ok());
            entries.filter_map(|entry| Some(entry.ok()?.path().symlink_metadata().ok()?.blocks() * 512)).sum()
        })
        .await
    }
}
