//! User, mount and network namespaces, which the commands of one thread share. So they see one set of files, and one can
//! reach the server that another has started. Each command adds namespaces of its own for processes and for IPC.
//!
//! No process stays in them between commands. They last for as long as their descriptors are open.
#![allow(unsafe_code)]

mod helper;
mod mounts;
mod plan;

use std::ffi::{CStr, CString};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountAttrFlags, MountPropagationFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use self::helper::{Replies, in_fork};
use self::mounts::{Change, Made, handle};
use self::plan::{Planned, SHARED_MEMORY, plan};
use super::system_calls::{c_path, checked};
use super::view::{Mount, View};

#[derive(Debug)]
struct Handles {
    user: OwnedFd,
    mounts: OwnedFd,
    network: OwnedFd,
}

#[derive(Debug)]
pub struct Namespaces {
    handles: Arc<Handles>,
    /// Whether a folder of the host's is shown directly. A network namespace does not hide the sockets in one.
    pub(super) may_show_sockets: bool,
    /// The mounts that are missing, or read-only though they were to have a layer, each with the kernel's reason.
    pub shortfalls: Vec<(PathBuf, io::Error)>,
}

/// What one command needs to get into the namespaces.
pub struct Entrance {
    handles: Arc<Handles>,
    has_host_network: bool,
    start_in: CString,
    /// Set if all other mounts become read-only.
    only_writable: Option<Vec<CString>>,
    hidden: Vec<CString>,
}

impl Namespaces {
    /// Builds a root of the system's folders, the host's `readable` paths and `mounts`. Nothing of the host's is shown below
    /// one of `replaced`. `empty` is a folder that holds nothing. This blocks.
    pub fn new(
        mounts: &[Mount],
        readable: &[Mount],
        replaced: &[PathBuf],
        empty: &std::path::Path,
    ) -> io::Result<Self> {
        let steps = plan(mounts, readable, replaced)?;
        let empty = c_path(empty)?;
        let as_itself = |id: u32| format!("{id} {id} 1");
        let user = as_itself(rustix::process::geteuid().as_raw());
        let group = as_itself(rustix::process::getegid().as_raw());
        // SAFETY: `set_up` makes only system calls.
        let mut answer = unsafe { in_fork(|replies| set_up(&user, &group, &steps, &empty, replies)) }?;
        if let Err(error) = answer.outcome {
            let failed = answer.passed_over.pop().map(|(step, _)| &steps[step]).filter(|step| step.is_needed);
            let what = failed.map_or_else(|| "make namespaces".into(), |step| format!("mount {}", step.at.display()));
            return Err(io::Error::new(error.kind(), format!("cannot {what}: {error}")));
        }
        // The kernel drops a descriptor that is sent to a process which has no room for another.
        let [user, mounts, network] = answer.descriptors.try_into().map_err(|_| rustix::io::Errno::MFILE)?;
        let shortfalls = answer.passed_over.into_iter().map(|(step, why)| (steps[step].at.clone(), why)).collect();
        Ok(Self {
            handles: Arc::new(Handles { user, mounts, network }),
            may_show_sockets: answer.may_show_sockets,
            shortfalls,
        })
    }

    /// A listener on a free port of the namespaces' loopback. This blocks.
    pub fn listen(&self) -> io::Result<TcpListener> {
        let make_socket = |replies: &Replies| {
            move_into_link_name_space(self.handles.user.as_fd(), None)?;
            move_into_link_name_space(self.handles.network.as_fd(), None)?;
            replies.hand_over(rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?)
        };
        // SAFETY: `make_socket` makes only system calls.
        let mut answer = unsafe { in_fork(make_socket) }?;
        answer.outcome?;
        // A socket stays in the namespace in which it was made, whoever holds it.
        let socket = answer.descriptors.pop().ok_or(rustix::io::Errno::MFILE)?;
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0))?;
        rustix::net::listen(&socket, 1024)?;
        Ok(socket.into())
    }

    /// Does what a command does to get in. A container may allow making namespaces, and still refuse a new /proc.
    pub fn try_entering(&self) -> io::Result<()> {
        let entrance = self.entrance(&View { start_in: "/".into(), ..View::default() }, false)?;
        let enter = |_: &Replies| {
            entrance.before_fork()?;
            // SAFETY: `after_fork` makes only system calls. An answer with no descriptors or steps allocates nothing.
            unsafe { in_fork(|_| entrance.after_fork()) }?.outcome
        };
        // SAFETY: `enter` makes only system calls.
        let entered = unsafe { in_fork(enter) }?.outcome;
        entered.map_err(|error| io::Error::new(error.kind(), format!("cannot mount /proc in them: {error}")))
    }

    pub(super) fn entrance(&self, view: &View, has_host_network: bool) -> io::Result<Entrance> {
        let scratch = view.scratch.iter().map(c_path).chain([c_path(SHARED_MEMORY)]);
        Ok(Entrance {
            handles: self.handles.clone(),
            has_host_network,
            start_in: c_path(&view.start_in)?,
            only_writable: view.writable.is_empty().then(|| scratch.collect()).transpose()?,
            hidden: view.hidden.iter().map(c_path).collect::<io::Result<_>>()?,
        })
    }
}

fn set_up(user: &str, group: &str, steps: &[Planned], empty: &CStr, replies: &Replies) -> io::Result<()> {
    // SAFETY: none of these flags parts this thread from its descriptors.
    unsafe { unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWNET) }?;
    for (file, text) in
        [(c"/proc/self/setgroups", "deny"), (c"/proc/self/uid_map", user), (c"/proc/self/gid_map", group)]
    {
        rustix::io::write(rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
    }
    for namespace in [c"/proc/self/ns/user", c"/proc/self/ns/mnt", c"/proc/self/ns/net"] {
        replies.hand_over(rustix::fs::open(namespace, OFlags::RDONLY, Mode::empty())?)?;
    }
    start_loopback()?;

    rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    // The new root is built over the old one, where no path leads to it. So no source has a part of it below itself.
    let root = mounts::empty_at(c"/", MountAttrFlags::empty())?;
    let empty = handle(empty)?;
    for (number, planned) in steps.iter().enumerate() {
        match planned.step.take(root.as_fd(), empty.as_fd()) {
            Ok(Made { no_layer, shows_sockets }) => {
                if let Some(why) = no_layer {
                    replies.report(number, &why);
                }
                if shows_sockets && planned.may_hold_sockets {
                    replies.report_sockets();
                }
            }
            Err(why) => {
                replies.report(number, &why);
                if planned.is_needed {
                    return Err(why);
                }
            }
        }
    }
    mounts::switch_root(root.as_fd())
}

fn start_loopback() -> io::Result<()> {
    let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: all zeros are a valid request, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request).into()).map(drop)
    }
}

/// Both methods run between fork and exec, so they allocate nothing.
impl Entrance {
    /// The caller's next child will be the first process of a new namespace.
    pub fn before_fork(&self) -> io::Result<()> {
        move_into_link_name_space(self.handles.user.as_fd(), None)?;
        // SAFETY: this flag does not part the thread from its descriptors.
        Ok(unsafe { unshare_unsafe(UnshareFlags::NEWPID) }?)
    }

    pub fn after_fork(&self) -> io::Result<()> {
        if !self.has_host_network {
            move_into_link_name_space(self.handles.network.as_fd(), None)?;
        }
        move_into_link_name_space(self.handles.mounts.as_fd(), None)?;
        // SAFETY: neither flag parts the thread from its descriptors.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWIPC) }?;

        // This option hides the first process, which is a fork of the server and so has its command line.
        let options = [(c"hidepid", c"ptraceable")];
        let flags =
            MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        mounts::attach(mounts::new_file_system(c"proc", &options, flags)?, handle(c"/proc")?)?;
        for folder in &self.hidden {
            mounts::empty_at(folder, MountAttrFlags::MOUNT_ATTR_RDONLY)?;
        }
        if let Some(writable) = &self.only_writable {
            mounts::change(handle(c"/")?, Change::ReadOnlyWithAllBelow)?;
            for folder in writable {
                mounts::change(handle(folder)?, Change::Writable)?;
            }
        }
        Ok(rustix::process::chdir(&*self.start_in)?)
    }
}
