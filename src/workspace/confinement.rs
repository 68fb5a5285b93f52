//! How far this machine confines commands, and how that is put to people and to models.

use std::sync::OnceLock;

use super::scratch::TempFolder;
use crate::process::{self, Caps, ControlGroups, Namespaces};
use crate::run::Permit;

const SWITCH: &str = "the operator can run commands unconfined with --no-sandbox";
const LOST_WITHOUT_NAMESPACES: &str = "commands have no loopback of their own, policy.hosts means no network, and \
    dependency folders need `share`";

pub struct Confinement {
    landlock: Landlock,
    /// Why there are none, if there are none. Finding out takes a fork, so it waits until it matters.
    namespaces: OnceLock<Result<(), String>>,
    pub(super) caps: Caps,
    pub(super) disk_bytes: Option<u64>,
}

enum Landlock {
    Enforced,
    SwitchedOff,
    /// The sandbox is wanted but cannot work on this machine, for the given reason.
    Unavailable(String),
}

/// How a cap on a command is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CapKind {
    /// By the kernel, for all the command's processes together.
    ControlGroup,
    /// By a resource limit, which counts less well.
    ResourceLimit,
}

impl Confinement {
    pub fn new(wanted: bool, limits: &crate::fabric::Limits) -> Self {
        let landlock = match wanted {
            true => process::probe_sandbox().map_or_else(Landlock::Unavailable, |()| Landlock::Enforced),
            false => Landlock::SwitchedOff,
        };
        let processes = limits.command_processes.map(|max| max.0 as u64);
        let caps = Caps { processes, memory_bytes: limits.command_memory_bytes };
        Self { landlock, namespaces: OnceLock::new(), caps, disk_bytes: limits.command_disk_bytes }
    }

    pub fn is_enforced(&self) -> bool {
        matches!(self.landlock, Landlock::Enforced)
    }

    /// The reason why commands cannot be run, or `None` if they can.
    pub fn refusal(&self, may_write: bool) -> Option<String> {
        match &self.landlock {
            Landlock::Unavailable(why) => {
                Some(format!("commands are refused, since the sandbox is not available here ({why}); {SWITCH}"))
            }
            Landlock::SwitchedOff if !may_write => {
                Some("with --no-sandbox nothing keeps a command from writing, so a read-only thread runs none".into())
            }
            _ => None,
        }
    }

    /// The first call blocks.
    pub fn has_namespaces(&self) -> bool {
        self.is_enforced() && self.try_namespaces().is_ok()
    }

    fn try_namespaces(&self) -> &Result<(), String> {
        let probe = || {
            let empty = TempFolder::new_in(&std::env::temp_dir())?;
            Namespaces::new(&[], &[], &[], empty.path())?.try_entering()
        };
        self.namespaces.get_or_init(|| probe().map_err(|error| error.to_string()))
    }

    /// What is lost because the sandbox has no namespaces. `None` if it has them, or if there is no sandbox.
    pub fn lack_of_namespaces(&self) -> Option<String> {
        let why = self.is_enforced().then(|| self.try_namespaces().as_ref().err())??;
        Some(format!("the sandbox has no namespaces here ({why}), so {LOST_WITHOUT_NAMESPACES}"))
    }

    /// How a cap on processes and one on memory would be kept. `None` for one that would not be.
    pub fn kinds_of_caps(&self) -> [Option<CapKind>; 2] {
        if !self.is_enforced() {
            return [None; 2];
        }
        let trial = ControlGroups::new(Caps { processes: Some(1000), memory_bytes: Some(1 << 30) });
        // The kernel does not hold root to a limit on processes.
        let counts_processes = self.has_namespaces() && !rustix::process::geteuid().is_root();
        let kind = |has_group: bool, has_limit: bool| {
            has_group.then_some(CapKind::ControlGroup).or(has_limit.then_some(CapKind::ResourceLimit))
        };
        [kind(trial.caps_processes(), counts_processes), kind(trial.caps_memory(), true)]
    }

    /// A line for each cap that is set, and that this machine cannot keep as it is meant.
    pub fn caps_not_kept(&self) -> Vec<String> {
        let Caps { processes, memory_bytes } = self.caps;
        if processes.or(memory_bytes).is_none() {
            return Vec::new();
        }
        let [of_processes, of_memory] = self.kinds_of_caps();
        let why = if self.is_enforced() { "the server can make no control group" } else { "there is no sandbox" };
        let mut lines = Vec::new();
        if processes.is_some() && of_processes.is_none() {
            lines.push(format!("limits.command_processes is not kept, since {why}"));
        }
        if memory_bytes.is_some() && of_memory != Some(CapKind::ControlGroup) {
            let how = if of_memory.is_some() { "is kept only for each process alone" } else { "is not kept" };
            lines.push(format!("limits.command_memory_bytes {how}, since {why}"));
        }
        lines
    }

    /// What a model is told that its commands can do.
    pub fn describe(&self, permit: &Permit) -> String {
        if let Some(refusal) = self.refusal(permit.may_write) {
            return format!("Here {refusal}.");
        }
        if !self.is_enforced() {
            return "There is no sandbox, so touch nothing outside the copy.".to_owned();
        }
        let files = if permit.may_write { "the copy, $HOME and $TMPDIR" } else { "only $HOME and $TMPDIR" };
        let lists: Vec<String> = permit.hosts.layers().iter().map(|layer| layer.names.join(", ")).collect();
        let network = match (permit.has_network, &lists[..], self.has_namespaces()) {
            (true, [], _) => "The network is open".to_owned(),
            (true, _, true) => format!("A proxy lets it reach only these hosts: {}", lists.join(", of which only ")),
            (false, _, true) => "There is no network, so nothing can be downloaded, but localhost works".to_owned(),
            (_, _, false) => "There is no network, not even localhost".to_owned(),
        };
        format!("A sandbox lets it write {files}, and hides the user's other files. {network}.")
    }
}
