//! The file system that namespaces show, as a caller describes it.

use std::path::{Component, PathBuf};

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
    /// A file or a folder of the host's. The sockets in a folder lead nowhere, and later changes to it may not show.
    ReadOnly(PathBuf),
    /// As `ReadOnly`, but as it is at each moment, with any sockets in it.
    Live(PathBuf),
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

/// Shows each of `paths` as the host has it: at its real place, and through a link if it was named by one.
pub fn as_on_host(paths: impl IntoIterator<Item = PathBuf>, source: fn(PathBuf) -> Source) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for path in paths {
        let Some(real) = path.canonicalize().ok().filter(|real| real.parent().is_some()) else { continue };
        if real != path && !path.components().any(|part| part == Component::ParentDir) {
            mounts.push(Mount { at: path, source: Source::Link(real.clone()) });
        }
        mounts.push(Mount { at: real.clone(), source: source(real) });
    }
    mounts
}
