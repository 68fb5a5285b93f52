//! What binds a sandboxed process: Landlock for files and signals, seccomp for sockets, its caps and, where there are any,
//! its namespaces. None of that needs a privilege.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use seccompiler::BpfProgram;

use super::call_filter::{Sockets, filter};
use super::caps::ControlGroups;
use super::namespaces::Entrance;
use super::readable::system_and_toolchains;
use super::rights::{Files, Rights};
use super::system_calls::{CHILDREN, c_path, checked};

/// Without namespaces, the rest of /proc would show other processes' arguments.
const OF_KERNEL: [&str; 6] =
    ["/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat"];
/// The most that `RLIMIT_DATA` gives one process, with or without a cap on memory.
const DATA_BYTES: u64 = 16 << 30;
const LIMITS: [(i32, u64); 3] =
    [(libc::RLIMIT_CORE as i32, 0), (libc::RLIMIT_FSIZE as i32, 4 << 30), (libc::RLIMIT_NOFILE as i32, 8192)];

pub fn probe() -> Result<(), String> {
    // Before version 3, Landlock cannot stop a file from being truncated.
    let required =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(ABI::V3));
    required.and_then(Ruleset::create).map_err(|_| "it needs Landlock, of Linux 6.2 or later")?;
    std::fs::metadata(CHILDREN.to_string_lossy().as_ref()).map_err(|_| "it needs /proc/<pid>/task/<tid>/children")?;
    filter(false, Sockets::None).map(drop).map_err(|error| error.to_string())
}

/// All that confines one process. It is built before the fork, since nothing may allocate after it.
pub struct Jail {
    pub entrance: Option<Entrance>,
    rules: OwnedFd,
    /// Rules for paths that exist only within the namespaces, each with its rights.
    inner_rules: Vec<(CString, u64)>,
    filter: BpfProgram,
    limits: Vec<(i32, u64)>,
    /// The files through which a process joins its control groups.
    groups: Vec<RawFd>,
}

/// The kernel's `landlock_path_beneath_attr`.
#[repr(C, packed)]
struct PathRule {
    rights: u64,
    folder: RawFd,
}

/// Those of the rights of Landlock's version 5 that this kernel knows.
fn known_rights() -> BitFlags<AccessFs> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) };
    AccessFs::from_all(ABI::V5) & AccessFs::from_all(ABI::from(version as i32))
}

fn rules_for(files: &Files, all: BitFlags<AccessFs>) -> Result<RulesetCreated, RulesetError> {
    let rules = Ruleset::default().handle_access(all)?.scope(Scope::Signal | Scope::AbstractUnixSocket)?.create()?;
    let Files::OfHost { readable_folder, writable_folder, readable, writable } = files else { return Ok(rules) };
    let (read, write) = read_and_write(all);
    let readable = system_and_toolchains().into_iter().chain(OF_KERNEL.map(PathBuf::from)).chain(readable.clone());
    let mut rules = rules.add_rules(path_beneath_rules(readable, read))?;
    rules = rules.add_rule(PathBeneath::new(readable_folder, read))?;
    if let Some(folder) = writable_folder {
        rules = rules.add_rule(PathBeneath::new(folder, write))?;
    }
    rules.add_rules(path_beneath_rules(writable.iter().cloned().chain(["/dev/null".into()]), write))
}

fn read_and_write(all: BitFlags<AccessFs>) -> (BitFlags<AccessFs>, BitFlags<AccessFs>) {
    (AccessFs::from_read(ABI::V5), all & !(AccessFs::MakeChar | AccessFs::MakeBlock))
}

impl Jail {
    /// `groups` must stay open until the process has started.
    pub fn new(rights: &Rights, groups: &ControlGroups) -> io::Result<Self> {
        let Rights { files, has_host_network, caps } = rights;
        let has_namespaces = matches!(files, Files::Shown { .. });
        let sockets = match files {
            _ if *has_host_network => Sockets::All,
            Files::OfHost { .. } => Sockets::None,
            Files::Shown { namespaces, .. } if namespaces.may_show_sockets => Sockets::Private,
            Files::Shown { .. } => Sockets::PrivateAndUnix,
        };
        let all = known_rights();
        let rules = Option::<OwnedFd>::from(rules_for(files, all).map_err(io::Error::other)?);

        let mut limits = LIMITS.to_vec();
        let data_bytes = caps.memory_bytes.filter(|_| !groups.caps_memory()).unwrap_or(DATA_BYTES);
        limits.push((libc::RLIMIT_DATA as i32, data_bytes.min(DATA_BYTES)));
        let mut entrance = None;
        let mut inner_rules = Vec::new();
        if let Files::Shown { namespaces, view } = files {
            entrance = Some(namespaces.entrance(view, *has_host_network)?);
            let (read, write) = read_and_write(all);
            inner_rules.push((c"/".to_owned(), read.bits()));
            for path in view.scratch.iter().chain(&view.writable).map(PathBuf::as_path).chain([Path::new("/dev")]) {
                inner_rules.push((c_path(path)?, write.bits()));
            }
            // Outside a user namespace, this limit would count all the processes of the server's user.
            let processes = caps.processes.filter(|_| !groups.caps_processes());
            limits.extend(processes.map(|max| (libc::RLIMIT_NPROC as i32, max)));
        }
        Ok(Self {
            entrance,
            rules: rules.ok_or_else(|| io::Error::other("Landlock is not available"))?,
            inner_rules,
            filter: filter(has_namespaces, sockets).map_err(io::Error::other)?,
            limits,
            groups: groups.procs_files(),
        })
    }

    /// # Safety
    /// Only in a forked child that is about to exec.
    pub(super) unsafe fn enter(&self) -> io::Result<()> {
        const PATH_BENEATH: i32 = 1;
        const CAPABILITY_VERSION_3: u32 = 0x2008_0522;
        let rules = self.rules.as_raw_fd();
        // SAFETY: plain system calls, on memory that outlives each of them.
        unsafe {
            for group in &self.groups {
                checked(libc::write(*group, c"0".as_ptr().cast(), 1) as i64)?;
            }
            for (path, rights) in &self.inner_rules {
                let folder = rustix::fs::open(&**path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
                let rule = PathRule { rights: *rights, folder: folder.as_raw_fd() };
                checked(libc::syscall(libc::SYS_landlock_add_rule, rules, PATH_BENEATH, &raw const rule, 0))?;
            }
            for &(resource, max) in &self.limits {
                // It fails only where the limit is lower already.
                libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: max, rlim_max: max });
            }
            checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0).into())?;
            // Drop all capabilities: those of a server that runs as root, and those that a user namespace gives.
            let header: [u32; 2] = [CAPABILITY_VERSION_3, 0];
            let none = [0_u32; 6];
            checked(libc::syscall(libc::SYS_capset, &header, &none))?;
            checked(libc::syscall(libc::SYS_landlock_restrict_self, rules, 0))?;
        }
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }
}
