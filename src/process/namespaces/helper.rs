//! A short-lived fork that does what a process with threads may not, such as entering a user namespace.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use rustix::process::{Pid, WaitOptions};

use crate::process::system_calls::checked;

/// The helper's way to answer. Each message is the number of a step and an error code, and may carry a descriptor.
pub struct Replies(OwnedFd);

/// What a helper has sent.
pub struct Answer {
    /// What the helper's work returned.
    pub outcome: io::Result<()>,
    pub descriptors: Vec<OwnedFd>,
    /// The steps that failed and were passed over, by number.
    pub passed_over: Vec<(usize, io::Error)>,
    /// Whether a mount may lead to a socket of the host's.
    pub may_show_sockets: bool,
}

/// These take the place of a step's number.
const DONE: i32 = -1;
const SHOWS_SOCKETS: i32 = -2;

impl Replies {
    pub fn hand_over(&self, descriptor: impl AsFd) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [descriptor.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        Ok(rustix::net::sendmsg(&self.0, &[IoSlice::new(&[0; 8])], &mut control, SendFlags::empty()).map(drop)?)
    }

    pub fn report(&self, step: usize, error: &io::Error) {
        self.send(step as i32, error.raw_os_error().unwrap_or(libc::EINVAL));
    }

    pub fn report_sockets(&self) {
        self.send(SHOWS_SOCKETS, 0);
    }

    fn send(&self, step: i32, code: i32) {
        // A lost message leaves the answer without its end, which is an error.
        let _ = rustix::io::write(&self.0, [step.to_ne_bytes(), code.to_ne_bytes()].as_flattened());
    }
}

/// Runs `work` in a fork, and blocks until that has exited.
///
/// # Safety
/// `work` must make only async-signal-safe calls, and allocate nothing.
pub unsafe fn in_fork(work: impl FnOnce(&Replies) -> io::Result<()>) -> io::Result<Answer> {
    let (ours, theirs) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    // SAFETY: the child runs only `work`, for which the caller vouches, and then exits without unwinding.
    let Some(child) = Pid::from_raw(checked(unsafe { libc::fork() }.into())?) else {
        let replies = Replies(theirs);
        let code = work(&replies).err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL));
        replies.send(DONE, code);
        // SAFETY: it ends the process, and runs none of the server's destructors.
        unsafe { libc::_exit(0) }
    };
    drop(theirs);
    let answer = receive(&ours);
    drop(ours);
    rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(child), WaitOptions::empty()))?;
    answer
}

fn receive(socket: &OwnedFd) -> io::Result<Answer> {
    let mut answer =
        Answer { outcome: Ok(()), descriptors: Vec::new(), passed_over: Vec::new(), may_show_sockets: false };
    loop {
        let mut message = [[0; 4]; 2];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut buffers = [IoSliceMut::new(message.as_flattened_mut())];
        let receive = || rustix::net::recvmsg(socket, &mut buffers, &mut control, RecvFlags::CMSG_CLOEXEC);
        if rustix::io::retry_on_intr(receive)?.bytes == 0 {
            return Err(io::Error::other("the process that sets up the sandbox was killed"));
        }
        for attached in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = attached {
                answer.descriptors.extend(descriptors);
            }
        }
        match message.map(i32::from_ne_bytes) {
            [DONE, 0] => return Ok(answer),
            [DONE, code] => return Ok(Answer { outcome: Err(io::Error::from_raw_os_error(code)), ..answer }),
            [SHOWS_SOCKETS, _] => answer.may_show_sockets = true,
            // This message only carried a descriptor.
            [_, 0] => {}
            [step, code] => answer.passed_over.push((step as usize, io::Error::from_raw_os_error(code))),
        }
    }
}
