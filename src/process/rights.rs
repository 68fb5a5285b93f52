//! What a sandboxed process may reach.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use super::Namespaces;
use super::caps::Caps;

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub struct Rights<'a> {
    pub files: Files<'a>,
    /// Without the host's network, a process in namespaces has their loopback, and any other has no sockets.
    pub has_host_network: bool,
    pub caps: Caps,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub enum Files<'a> {
    /// These of the host's files, beside the system's folders and toolchains.
    OfHost {
        /// Both folders are open handles and not paths, since an earlier command may have replaced a path with a link.
        readable_folder: BorrowedFd<'a>,
        writable_folder: Option<BorrowedFd<'a>>,
        readable: Vec<PathBuf>,
        writable: Vec<PathBuf>,
    },
    /// What the namespaces show.
    Shown { namespaces: &'a Namespaces, view: View },
}

/// How one process sees the mounts of its namespaces. The paths are those that it sees.
#[derive(Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub struct View {
    pub start_in: PathBuf,
    /// Mounts that it may always write. No command must be able to rename a folder above one.
    pub scratch: Vec<PathBuf>,
    /// Mounts that it may write as well. If there are none, all but `scratch` is read-only.
    pub writable: Vec<PathBuf>,
    /// Folders that look empty. No command must be able to rename a folder above one.
    pub hidden: Vec<PathBuf>,
}

/// One entry of the file system that namespaces show.
#[derive(Clone, Debug)]
pub struct Mount {
    pub at: PathBuf,
    pub source: Source,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub enum Source {
    /// A file or a folder of the host's. The sockets in a folder lead nowhere.
    ReadOnly(PathBuf),
    /// A folder of Tenter's own.
    Writable(PathBuf),
    /// A folder of the host's, under a layer that takes all writes. It is read-only if the kernel refuses that.
    Layered {
        folder: PathBuf,
        layer: PathBuf,
    },
    Link(PathBuf),
    /// What is already shown at this other path, with the mounts below it.
    Again(PathBuf),
}
