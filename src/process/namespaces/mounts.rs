//! Making mounts. All of it runs in a fork, so nothing here allocates.
//!
//! A mount is made detached and then put on a place that was opened name by name. So a link that a command has left on the
//! way is never followed.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use crate::process::system_calls::checked;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// One mount or link of the new root.
pub struct Step {
    /// The names that lead from the root to its place.
    pub place: Vec<CString>,
    pub action: Action,
}

pub enum Action {
    ReadOnly(CString),
    /// As `ReadOnly`, but the folder is shown directly.
    Bound(CString),
    Writable(CString),
    Layered {
        folder: CString,
        upper: CString,
        work: CString,
    },
    Link(CString),
    Again(Vec<CString>),
    /// A new file system of this type, with these options.
    New(&'static CStr, &'static [(&'static CStr, &'static CStr)]),
}

/// How a step went that did not fail.
#[derive(Default)]
pub struct Made {
    /// Why the layer for writes was refused, if it was.
    pub no_layer: Option<io::Error>,
    /// Whether a socket of the host's could be reached through it.
    pub shows_sockets: bool,
}

pub fn new_file_system(kind: &CStr, options: &[(&CStr, &CStr)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match value.is_empty() {
            true => mount::fsconfig_set_flag(&context, *key)?,
            false => mount::fsconfig_set_string(&context, *key, *value)?,
        }
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags | MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

pub fn attach(mount: impl AsFd, place: impl AsFd) -> io::Result<()> {
    let handles_only = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(mount, c"", place, c"", handles_only)?)
}

pub fn handle(path: &CStr) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, HANDLE, Mode::empty())?)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    ReadOnly,
    ReadOnlyWithAllBelow,
    Writable,
}

pub fn change(mount: impl AsFd, change: Change) -> io::Result<()> {
    let read_only = u64::from(MountAttrFlags::MOUNT_ATTR_RDONLY.bits());
    // The kernel's `mount_attr`: the flags to set, those to clear, and two fields that are not used.
    let attributes = if change == Change::Writable { [0, read_only, 0, 0] } else { [read_only, 0, 0, 0] };
    let flags = libc::AT_EMPTY_PATH | if change == Change::ReadOnlyWithAllBelow { libc::AT_RECURSIVE } else { 0 };
    let mount = mount.as_fd().as_raw_fd();
    // SAFETY: both pointers outlive the call, and the size is that of the second one's array.
    let changed = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount,
            c"".as_ptr(),
            flags,
            attributes.as_ptr(),
            size_of_val(&attributes),
        )
    };
    checked(changed).map(drop)
}

/// A detached copy of what is at `source`, with the mounts below it.
fn bound(source: impl AsFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(mount::open_tree(source, c"", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

fn bound_read_only(source: BorrowedFd, made: &mut Made) -> io::Result<OwnedFd> {
    made.shows_sockets = !FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode).is_file();
    let mount = bound(source)?;
    change(&mount, Change::ReadOnlyWithAllBelow).map(|()| mount)
}

/// Names open folders as overlayfs takes them. Their own paths could be too long, or hold its separators.
fn named<'a>(folders: &[BorrowedFd], buffer: &'a mut [u8; 64]) -> io::Result<&'a CStr> {
    let mut rest = &mut buffer[..];
    for (i, folder) in folders.iter().enumerate() {
        write!(rest, "{}/proc/self/fd/{}", if i == 0 { "" } else { ":" }, folder.as_raw_fd())?;
    }
    Ok(CStr::from_bytes_until_nul(buffer).map_err(|_| Errno::NAMETOOLONG)?)
}

fn layered(folder: BorrowedFd, upper: &CStr, work: &CStr) -> io::Result<OwnedFd> {
    let upper = handle(upper)?;
    let work = handle(work)?;
    let [first, second, third] = &mut [[0; 64]; 3];
    let options = [
        (c"lowerdir", named(&[folder], first)?),
        (c"upperdir", named(&[upper.as_fd()], second)?),
        (c"workdir", named(&[work.as_fd()], third)?),
        (c"userxattr", c""),
        // Otherwise each unmount would flush the whole disk.
        (c"volatile", c""),
    ];
    new_file_system(c"overlay", &options, MountAttrFlags::MOUNT_ATTR_NODEV)
}

/// A read-only mount still lets a process connect to a socket or write to a pipe. Seen through an overlay, they are
/// other files than the host's. The kernel refuses an overlay of a folder that has mounts below it.
fn read_only(source: BorrowedFd, empty: BorrowedFd, made: &mut Made) -> io::Result<OwnedFd> {
    let buffer = &mut [0; 64];
    let options = [(c"lowerdir", named(&[source, empty], buffer)?)];
    let flags = MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV;
    new_file_system(c"overlay", &options, flags).or_else(|_| bound_read_only(source, made))
}

/// Opens the folder that `names` lead to, making each that is missing.
fn folder_at(root: BorrowedFd, names: &[CString]) -> io::Result<OwnedFd> {
    let flags = HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let mut folder = rustix::fs::openat(root, c".", flags, Mode::empty())?;
    for name in names {
        // If this fails for any reason but that the folder is there, so does the next call.
        let _ = rustix::fs::mkdirat(&folder, &**name, Mode::from_raw_mode(0o755));
        folder = rustix::fs::openat(&folder, &**name, flags, Mode::empty())?;
    }
    Ok(folder)
}

impl Step {
    /// `empty` is a folder with nothing in it.
    pub fn take(&self, root: BorrowedFd, empty: BorrowedFd) -> io::Result<Made> {
        let (name, above) = self.place.split_last().ok_or(Errno::INVAL)?;
        let mut made = Made::default();
        let mount = match &self.action {
            Action::Link(target) => {
                return match rustix::fs::symlinkat(&**target, folder_at(root, above)?, &**name) {
                    Ok(()) | Err(Errno::EXIST) => Ok(made),
                    Err(error) => Err(error.into()),
                };
            }
            Action::ReadOnly(source) => read_only(handle(source)?.as_fd(), empty, &mut made)?,
            Action::Bound(source) => bound_read_only(handle(source)?.as_fd(), &mut made)?,
            Action::Writable(source) => {
                bound(rustix::fs::open(&**source, HANDLE | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?)?
            }
            Action::Layered { folder, upper, work } => {
                let folder = handle(folder)?;
                layered(folder.as_fd(), upper, work).or_else(|refusal| {
                    made.no_layer = Some(refusal);
                    read_only(folder.as_fd(), empty, &mut made)
                })?
            }
            Action::Again(other) => bound(folder_at(root, other)?)?,
            Action::New(kind, options) => new_file_system(kind, options, MountAttrFlags::empty())?,
        };
        let place = if FileType::from_raw_mode(rustix::fs::fstat(&mount)?.st_mode).is_dir() {
            folder_at(root, &self.place)?
        } else {
            let folder = folder_at(root, above)?;
            let _ = rustix::fs::mknodat(&folder, &**name, FileType::RegularFile, Mode::RUSR, 0);
            rustix::fs::openat(folder, &**name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?
        };
        attach(mount, place).map(|()| made)
    }
}

/// Makes `root` the root of this mount namespace, and lets go of the host's.
pub fn switch_root(root: BorrowedFd) -> io::Result<()> {
    change(root, Change::ReadOnly)?;
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(c".", c".")?;
    Ok(mount::unmount(c".", mount::UnmountFlags::DETACH)?)
}

/// Puts an empty file system on `place`, and returns a handle on it.
pub fn empty_at(place: &CStr, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let empty = new_file_system(c"tmpfs", &[(c"mode", c"755")], flags)?;
    let place = rustix::fs::openat(CWD, place, HANDLE | OFlags::DIRECTORY, Mode::empty())?;
    attach(&empty, place).map(|()| empty)
}
