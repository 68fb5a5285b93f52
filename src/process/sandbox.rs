//! Landlock for files and signals, and seccomp for sockets. Neither needs a privilege.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::rights::{Rights, in_home};
use super::system_calls::{CHILDREN, checked};

/// System paths that a sandboxed process may read. Most of /etc and /proc is left out, since they hold keys and other
/// processes' arguments.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /dev/zero /dev/random /dev/urandom /proc/cpuinfo /proc/meminfo \
    /proc/stat /sys/devices/system/cpu /sys/fs/cgroup /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd \
    /etc/group /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/localtime /etc/os-release /etc/mime.types /etc/ssl/certs \
    /etc/ssl/openssl.cnf /etc/pki/ca-trust";
const TOOLCHAINS_IN_HOME: [&str; 5] = [".rustup", ".cargo/bin", ".pyenv", ".nvm/versions", ".local/share/uv/python"];
const TOOLCHAIN_VARIABLES: [&str; 4] = ["RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT"];
const LIMITS: [(i32, u64); 4] = [
    (libc::RLIMIT_CORE as i32, 0),
    (libc::RLIMIT_FSIZE as i32, 4 << 30),
    (libc::RLIMIT_NOFILE as i32, 8192),
    (libc::RLIMIT_DATA as i32, 16 << 30),
];
/// System calls that are always refused. io_uring can open sockets without `socket`, the keyrings are the server's, and
/// the rest reach other processes.
const NEVER: [i64; 17] = [
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_msgget,
    libc::SYS_semget,
    libc::SYS_shmctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
];

pub fn probe() -> Result<(), String> {
    // Before version 3, Landlock cannot stop a file from being truncated.
    let required =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(ABI::V3));
    required.and_then(Ruleset::create).map_err(|_| "it needs Landlock, of Linux 6.2 or later")?;
    std::fs::metadata(CHILDREN.to_string_lossy().as_ref()).map_err(|_| "it needs /proc/<pid>/task/<tid>/children")?;
    filter(false).map(drop).map_err(|error| error.to_string())
}

/// The Landlock rules and seccomp filter for one process. They are built before the fork, since nothing may allocate
/// after it.
pub struct Jail {
    rules: OwnedFd,
    filter: BpfProgram,
}

impl Jail {
    pub fn new(rights: &Rights) -> io::Result<Self> {
        let on_path =
            std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect::<Vec<_>>()).unwrap_or_default();
        let toolchains = TOOLCHAINS_IN_HOME
            .into_iter()
            .filter_map(in_home)
            .chain(TOOLCHAIN_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from));
        let environments = on_path.iter().filter_map(|bin| bin.parent()).filter(|top| top.join("pyvenv.cfg").exists());
        let of_java = std::fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.path());
        let of_java = of_java.filter(|path| path.to_string_lossy().starts_with("/etc/java"));
        let toolchains: Vec<PathBuf> = toolchains.chain(environments.map(Path::to_owned)).chain(of_java).collect();
        let system = SYSTEM
            .split_whitespace()
            .map(PathBuf::from)
            .chain(toolchains)
            .chain(on_path.into_iter().filter(|folder| folder.is_absolute()));
        let readable = system.chain(rights.readable.iter().cloned());
        let writable = rights.writable.iter().cloned().chain(["/dev/null".into()]);

        let all = AccessFs::from_all(ABI::V5);
        let read = AccessFs::from_read(ABI::V5);
        let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let build = || {
            let rules =
                Ruleset::default().handle_access(all)?.scope(Scope::Signal | Scope::AbstractUnixSocket)?.create()?;
            let mut rules = rules.add_rules(path_beneath_rules(readable, read))?;
            rules = rules.add_rule(PathBeneath::new(rights.readable_folder, read))?;
            if let Some(folder) = rights.writable_folder {
                rules = rules.add_rule(PathBeneath::new(folder, write))?;
            }
            rules.add_rules(path_beneath_rules(writable, write))
        };
        let rules = Option::<OwnedFd>::from(build().map_err(io::Error::other)?)
            .ok_or_else(|| io::Error::other("Landlock is not available"))?;
        Ok(Self { rules, filter: filter(rights.has_network).map_err(io::Error::other)? })
    }

    /// # Safety
    /// Only in a forked child that is about to exec.
    pub(super) unsafe fn enter(&self) -> io::Result<()> {
        // SAFETY: plain system calls, on memory that outlives each of them.
        unsafe {
            for (resource, max) in LIMITS {
                // It fails only where the limit is lower already.
                libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: max, rlim_max: max });
            }
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
            // Drop all capabilities, so that a server that runs as root does not pass them on.
            let (header, none): ([u32; 2], [u32; 6]) = ([0x2008_0522, 0], [0; 6]);
            checked(libc::syscall(libc::SYS_capset, &header, &none))?;
            checked(libc::syscall(libc::SYS_landlock_restrict_self, self.rules.as_raw_fd(), 0))?;
        }
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }
}

fn filter(has_network: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = NEVER.into_iter().map(|call| (call, Vec::new())).collect();
    if !has_network {
        // A datagram socket can send to any address even though it was made as one of a pair.
        let of_type = |kind: i32| {
            SeccompRule::new(vec![SeccompCondition::new(
                1,
                SeccompCmpArgLen::Dword,
                SeccompCmpOp::MaskedEq(0xf),
                kind as u64,
            )?])
        };
        refused.extend([
            (libc::SYS_socket, Vec::new()),
            (libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]),
        ]);
    }
    if cfg!(target_arch = "x86_64") {
        // The x32 calling convention has the same calls under other numbers.
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}
