//! What a sandboxed process may reach.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

/// What a sandboxed process may use, beside the system's folders and toolchains.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a sandbox"))]
pub struct Rights<'a> {
    /// Both folders are open handles and not paths, since an earlier command may have replaced a path with a symlink.
    pub readable_folder: BorrowedFd<'a>,
    pub writable_folder: Option<BorrowedFd<'a>>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub has_network: bool,
}

/// The path of `folder` in the home directory, or `None` if it does not exist.
pub fn in_home(folder: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(folder)).filter(|path| path.exists())
}
