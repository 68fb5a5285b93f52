//! What a sandboxed process may reach.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use super::Namespaces;
use super::caps::Caps;
use super::view::View;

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
