//! Caps on the processes and the memory of one command, through control groups below the server's own.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const GROUPS: &str = "/sys/fs/cgroup";
const PREFIX: &str = "tenter-command-";

#[derive(Clone, Copy, Debug, Default)]
pub struct Caps {
    /// Threads count too.
    pub processes: Option<u64>,
    pub memory_bytes: Option<u64>,
}

/// A cap that a command has run into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapReached {
    Processes,
    Memory,
}

/// The groups of one command. A cap has none where the host lets the server make none.
#[derive(Default)]
pub struct ControlGroups {
    /// Each with the file through which a process joins it. Version 2 of the kernel's interface has one for both caps.
    groups: Vec<(PathBuf, File)>,
    caps_processes: bool,
    caps_memory: bool,
}

static PROCESSES_HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| home_of("pids"));
static MEMORY_HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| home_of("memory"));
/// Read once, since the server may then move itself.
static OWN_GROUPS: LazyLock<String> = LazyLock::new(|| fs::read_to_string("/proc/self/cgroup").unwrap_or_default());

/// The server's own group for `controller`, made ready to have groups below it.
fn home_of(controller: &str) -> Option<PathBuf> {
    let own = |wanted: &str| {
        let mut lines = OWN_GROUPS.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        lines.find(|(controllers, _)| *controllers == wanted).map(|(_, path)| Path::new(GROUPS).join(wanted).join(path))
    };
    let home = own(controller).or_else(|| own("").filter(|home| pass_down(home, controller).is_some()))?;
    remove_abandoned(&home);
    Some(home)
}

/// In version 2, only a group with no processes can pass a controller down. So a server that is alone in its group moves
/// into one below.
fn pass_down(home: &Path, controller: &str) -> Option<()> {
    let offered = fs::read_to_string(home.join("cgroup.controllers")).ok()?;
    offered.split_whitespace().find(|name| *name == controller)?;
    if fs::read_to_string(home.join("cgroup.procs")).ok()?.trim() == std::process::id().to_string() {
        let below = home.join("tenter-server");
        fs::create_dir_all(&below).and_then(|()| fs::write(below.join("cgroup.procs"), "0")).ok()?;
    }
    fs::write(home.join("cgroup.subtree_control"), format!("+{controller}")).ok()
}

/// Removes the groups of servers that were killed. The kernel refuses that for a group that has a process.
fn remove_abandoned(home: &Path) {
    for entry in fs::read_dir(home).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let server = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-'));
        if server.is_some_and(|(id, _)| !Path::new("/proc").join(id).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

impl ControlGroups {
    pub fn new(caps: Caps) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let name = format!("{PREFIX}{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let mut made = Self::default();
        if let Some(max) = caps.processes
            && let Some(group) = made.group_in(PROCESSES_HOME.as_deref(), &name)
        {
            made.caps_processes = set(&group, "pids.max", max);
        }
        if let Some(max) = caps.memory_bytes
            && let Some(group) = made.group_in(MEMORY_HOME.as_deref(), &name)
        {
            made.caps_memory = set(&group, "memory.max", max) || set(&group, "memory.limit_in_bytes", max);
            // These exist only on a host that accounts for swap.
            let _ = set(&group, "memory.swap.max", 0) || set(&group, "memory.memsw.limit_in_bytes", max);
        }
        made
    }

    fn group_in(&mut self, home: Option<&Path>, name: &str) -> Option<PathBuf> {
        let group = home?.join(name);
        if !self.groups.iter().any(|(known, _)| *known == group) {
            fs::create_dir(&group).ok()?;
            let procs_file = File::options().write(true).open(group.join("cgroup.procs"));
            self.groups.push((group.clone(), procs_file.inspect_err(|_| drop(fs::remove_dir(&group))).ok()?));
        }
        Some(group)
    }

    /// Whether a group keeps the cap on processes.
    pub fn caps_processes(&self) -> bool {
        self.caps_processes
    }

    /// Whether a group keeps the cap on memory.
    pub fn caps_memory(&self) -> bool {
        self.caps_memory
    }

    /// A process joins the groups by writing `0` to each of these.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
    pub fn procs_files(&self) -> Vec<RawFd> {
        self.groups.iter().map(|(_, procs_file)| procs_file.as_raw_fd()).collect()
    }

    pub fn reached(&self) -> Option<CapReached> {
        let counters = [
            ("memory.events", "oom_kill ", CapReached::Memory),
            ("memory.oom_control", "oom_kill ", CapReached::Memory),
            ("pids.events", "max ", CapReached::Processes),
        ];
        let has_counted = |file: &str, counter: &str| {
            let texts = self.groups.iter().filter_map(|(group, _)| fs::read_to_string(group.join(file)).ok());
            texts.collect::<String>().lines().any(|line| line.strip_prefix(counter).is_some_and(|count| count != "0"))
        };
        counters.into_iter().find(|(file, counter, _)| has_counted(file, counter)).map(|(.., cap)| cap)
    }
}

fn set(group: &Path, file: &str, value: u64) -> bool {
    let file = group.join(file);
    file.exists() && fs::write(file, value.to_string()).is_ok()
}

impl Drop for ControlGroups {
    fn drop(&mut self) {
        for (group, _) in &self.groups {
            // It fails only while a process is still dying. The next server removes the group then.
            let _ = fs::remove_dir(group);
        }
    }
}
