//! Turns the mounts that a caller wants into the steps that build a root, with /dev, /proc and the system's folders.

use std::ffi::CString;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::mounts::{Action, Step};
use crate::process::readable::system_and_toolchains;
use crate::process::system_calls::c_path;
use crate::process::view::{Mount, Source, as_on_host};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
pub const SHARED_MEMORY: &str = "/dev/shm";

/// No program keeps a socket in these, as far as the system has them.
const WITHOUT_SOCKETS: [&str; 8] = ["/bin", "/dev", "/etc", "/lib", "/nix/store", "/proc", "/sys", "/usr"];

pub struct Planned {
    pub at: PathBuf,
    pub step: Step,
    /// Whether no command may run if this step fails.
    pub is_needed: bool,
    pub may_hold_sockets: bool,
}

fn names(path: &Path) -> io::Result<Vec<CString>> {
    path.components().filter(|part| *part != Component::RootDir).map(c_path).collect()
}

fn planned(at: impl Into<PathBuf>, action: Action, is_needed: bool) -> io::Result<Planned> {
    let at = at.into();
    let may_hold_sockets = !WITHOUT_SOCKETS.iter().any(|folder| at.starts_with(folder));
    Ok(Planned { may_hold_sockets, step: Step { place: names(&at)?, action }, at, is_needed })
}

/// The steps in the order to take them. `readable` are more of the host's paths. Of those and the system's, any below one of
/// `replaced` is left out.
pub fn plan(own: &[Mount], readable: &[Mount], replaced: &[PathBuf]) -> io::Result<Vec<Planned>> {
    let mut of_host = as_on_host(system_and_toolchains(), Source::ReadOnly);
    of_host.extend_from_slice(readable);
    of_host.retain(|mount| !replaced.iter().any(|folder| mount.at.starts_with(folder)));
    let mut all: Vec<(&Mount, bool)> = of_host.iter().map(|mount| (mount, true)).collect();
    all.extend(own.iter().map(|mount| (mount, false)));
    all.sort_by_key(|(mount, _)| (matches!(mount.source, Source::Again(_)), mount.at.components().count()));

    let mut steps = of_kernel()?;
    let mut taken: Vec<(&Path, bool)> = Vec::new();
    for (Mount { at, source }, is_of_host) in all {
        let nearest_above = taken.iter().rfind(|(above, _)| at.starts_with(above));
        if is_of_host
            && !matches!(source, Source::Live(_))
            && nearest_above.is_some_and(|(_, above_is_of_host)| *above_is_of_host)
        {
            continue;
        }
        taken.push((at, is_of_host));
        let action = match source {
            Source::ReadOnly(path) if path.starts_with("/sys") => Action::Bound(c_path(path)?),
            Source::ReadOnly(path) => Action::ReadOnly(c_path(path)?),
            Source::Live(path) => Action::Bound(c_path(path)?),
            Source::Writable(path) => Action::Writable(c_path(path)?),
            Source::Layered { folder, layer } => Action::Layered {
                folder: c_path(folder)?,
                upper: c_path(layer.join("upper"))?,
                work: c_path(layer.join("work"))?,
            },
            Source::Link(target) => Action::Link(c_path(target)?),
            Source::Again(other) => Action::Again(names(other)?),
        };
        let mut step = planned(at, action, matches!(source, Source::Writable(_)))?;
        step.may_hold_sockets |= matches!(source, Source::Live(_));
        steps.push(step);
    }
    Ok(steps)
}

fn of_kernel() -> io::Result<Vec<Planned>> {
    let mut steps = vec![
        // Each command covers this with a /proc of its own. The kernel allows that only where a whole one is mounted.
        planned("/proc", Action::Bound(c"/proc".to_owned()), true)?,
        planned("/dev/pts", Action::New(c"devpts", &[(c"ptmxmode", c"0666"), (c"mode", c"0620")]), true)?,
        planned(SHARED_MEMORY, Action::New(c"tmpfs", &[(c"mode", c"1777"), (c"size", c"1g")]), true)?,
    ];
    for device in DEVICES {
        steps.push(planned(device, Action::Bound(c_path(device)?), false)?);
    }
    for (link, target) in LINKS {
        steps.push(planned(link, Action::Link(c_path(target)?), true)?);
    }
    Ok(steps)
}
