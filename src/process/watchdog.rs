//! The watchdog, which stands between Tenter and each program that it starts. It needs no privilege.
//!
//! It is a fork that never execs. As a subreaper it adopts the program's orphans, even those that called `setsid`. It
//! kills them all when the program exits or when the lifeline closes: a pipe whose writing end only Tenter holds.
#![allow(unsafe_code)]

use std::os::fd::RawFd;

use super::namespaces::Entrance;
use super::sandbox::Jail;
use super::system_calls::{CHILDREN, checked, exit_code};

/// Makes the process that `command` spawns the watchdog, and the program its child. `lifeline` is the reading end, and
/// must stay open until the spawn.
pub fn install(command: &mut tokio::process::Command, lifeline: RawFd, jail: Option<Jail>) {
    // SAFETY: between fork and exec this makes only async-signal-safe calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            checked(libc::setsid().into())?;
            checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0).into())?;
            let entrance = jail.as_ref().and_then(|jail| jail.entrance.as_ref());
            entrance.map_or(Ok(()), Entrance::before_fork)?;
            match checked(libc::fork().into())? {
                0 => {
                    // A group of its own, so that `kill 0` in a script spares the watchdog.
                    checked(libc::setpgid(0, 0).into())?;
                    // In case the watchdog itself is killed. Without namespaces, what the program has started lives on.
                    checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL).into())?;
                    if let Some(entrance) = entrance {
                        entrance.after_fork()?;
                        fork_below_init()?;
                    }
                    jail.as_ref().map_or(Ok(()), |jail| jail.enter())
                }
                program => watch_over(program, lifeline),
            }
        });
    }
}

/// Returns in a new child. The caller stays as the first process of its namespace, which must reap orphans and is deaf to
/// most signals, so no program can have that part. The kernel kills the rest of the namespace when it exits.
///
/// # Safety
/// Only in a forked child.
unsafe fn fork_below_init() -> std::io::Result<()> {
    // SAFETY: plain system calls, on memory of this stack frame.
    unsafe {
        let program = checked(libc::fork().into())?;
        if program == 0 {
            return checked(libc::setpgid(0, 0).into()).map(drop);
        }
        libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0);
        block_signals();
        let mut status = 0;
        while ![program, -1].contains(&libc::waitpid(-1, &raw mut status, 0)) {}
        libc::_exit(exit_code(status))
    }
}

/// Keeps the server's signal handlers from running in a fork of it.
fn block_signals() {
    // SAFETY: all zeros are a valid set, and it outlives both calls.
    unsafe {
        let mut all: libc::sigset_t = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
    }
}

/// # Safety
/// Only in a forked child, whose descriptors it closes.
unsafe fn watch_over(program: libc::pid_t, lifeline: RawFd) -> ! {
    // SAFETY: plain system calls, on memory of this stack frame.
    unsafe {
        // Rename the watchdog, or `pkill -9 tenter` would kill it along with the server.
        libc::prctl(libc::PR_SET_NAME, c"watchdog".as_ptr());
        // The server's sockets and locks, and the program's own pipes, must not stay open here.
        libc::dup2(lifeline, 0);
        libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0);
        block_signals();
        let exited = libc::syscall(libc::SYS_pidfd_open, program, 0) as i32;
        let mut watched = [0, exited].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        let mut status = 0;
        let mut code = 128 + libc::SIGKILL;
        // Keeps the program's exit code when it is the one that was reaped, and passes the pid on.
        let mut note = |reaped: libc::pid_t, status: i32| {
            if reaped == program {
                code = exit_code(status);
            }
            reaped
        };
        // The poll times out now and then to reap orphans, which would otherwise linger as zombies.
        'running: while libc::poll(watched.as_mut_ptr(), 2, 200) <= 0 {
            while let reaped @ 1.. = note(libc::waitpid(-1, &raw mut status, libc::WNOHANG), status) {
                if reaped == program {
                    break 'running;
                }
            }
        }
        // A killed process's children are reparented to the watchdog, so kill in rounds until there are none.
        loop {
            let mut listed = [0_u8; 4096];
            let list = libc::open(CHILDREN.as_ptr(), libc::O_RDONLY);
            let length = usize::try_from(libc::read(list, listed.as_mut_ptr().cast(), listed.len())).unwrap_or(0);
            libc::close(list);
            // The read may have cut off the last pid, so use only those that a space follows.
            let whole =
                listed[..length].split_inclusive(|byte| *byte == b' ').filter_map(|entry| entry.strip_suffix(b" "));
            for child in
                whole.filter_map(|digits| std::str::from_utf8(digits).ok()?.parse().ok()).filter(|child| *child > 1)
            {
                libc::kill(child, libc::SIGKILL);
            }
            if list < 0 {
                libc::kill(-program, libc::SIGKILL);
            }
            if note(libc::waitpid(-1, &raw mut status, 0), status) < 0 || list < 0 {
                libc::_exit(code);
            }
        }
    }
}
