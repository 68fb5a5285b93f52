//! Starts the binary as if on a kernel that gives less. A seccomp filter that it inherits makes a system call fail.

use tokio::process::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Namespaces,
    Landlock,
    NoSandbox,
}

pub const SANDBOXES: [Level; 2] = [Level::Namespaces, Level::Landlock];
pub const LEVELS: [Level; 3] = [Level::Namespaces, Level::Landlock, Level::NoSandbox];

impl Level {
    pub fn of(self, command: &mut Command) -> &mut Command {
        match self {
            Self::Namespaces => command,
            Self::Landlock => refusing(command, libc::SYS_unshare, libc::EPERM),
            Self::NoSandbox => command.arg("--no-sandbox"),
        }
    }
}

pub fn refusing(command: &mut Command, system_call: i64, error: i32) -> &mut Command {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    let refused = [(system_call, Vec::new())].into();
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, SeccompAction::Errno(error as u32), machine);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: it makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(|_| std::io::Error::last_os_error())) }
}

/// Lets the binary find the developer's toolchains and package stores.
pub fn with_toolchains(command: &mut Command) -> &mut Command {
    let names =
        ["HOME", "RUSTUP_HOME", "CARGO_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT", "GOPATH", "GOMODCACHE", "GOCACHE"];
    command.envs(names.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
}
