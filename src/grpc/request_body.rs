//! A request's body on its way in. A large one counts against `limits.buffer_bytes` from its first bytes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use tokio::time::{Instant, Sleep};
use tonic::Status;
use tonic::body::Body;

use super::status::{invalid, refused};
use crate::api::{Code, Pace, UNCOUNTED_BYTES, make_room};
use crate::runtime::Held;

/// Before each gRPC message: whether it is compressed, and its length.
pub const PREFIX_BYTES: usize = 5;

/// The message length in a gRPC prefix, or `None` until the whole prefix has arrived.
pub fn length_in(prefix: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(prefix.get(1..PREFIX_BYTES)?.try_into().ok()?) as usize)
}

/// The body of a call that takes one message.
pub struct RequestBody {
    inner: Body,
    held: Held,
    max_bytes: usize,
    patience: Duration,
    prefix: Vec<u8>,
    received: usize,
    /// Set once the request is counted against the buffer, so that a request which never finishes releases its space.
    progress: Option<Progress>,
}

struct Progress {
    deadline: Instant,
    next_look: Pin<Box<Sleep>>,
    pace: Pace,
}

fn next_look(deadline: Instant) -> Instant {
    deadline.min(Instant::now() + Pace::LOOK_EVERY)
}

impl RequestBody {
    pub fn new(inner: Body, held: Held, max_bytes: usize, patience: Duration) -> Self {
        Self { inner, held, max_bytes, patience, prefix: Vec::new(), received: 0, progress: None }
    }

    fn count(&mut self, data: &[u8]) -> Result<(), Status> {
        self.received += data.len();
        self.prefix.extend(data.iter().take(PREFIX_BYTES - self.prefix.len()));
        // tonic itself refuses a message over `max_bytes`.
        let Some(length) = length_in(&self.prefix).filter(|length| *length <= self.max_bytes) else { return Ok(()) };
        if self.received > PREFIX_BYTES + length {
            return Err(invalid("request", "this call takes one message"));
        }
        if length >= UNCOUNTED_BYTES && self.progress.is_none() {
            make_room(&mut self.held, length)?;
            let deadline = Instant::now() + self.patience;
            let next_look = Box::pin(tokio::time::sleep_until(next_look(deadline)));
            self.progress = Some(Progress { deadline, next_look, pace: Pace::new(&self.held, self.received) });
        }
        Ok(())
    }

    fn check_progress(&mut self, cx: &mut Context<'_>) -> Result<(), Status> {
        while let Some(progress) = &mut self.progress
            && progress.next_look.as_mut().poll(cx).is_ready()
        {
            if Instant::now() >= progress.deadline {
                let message = "the request did not arrive within limits.stalled_send_s";
                return Err(refused(Code::Unavailable, "STREAM_STALLED", None, message));
            }
            progress.pace.look(&self.held, self.received)?;
            progress.next_look.as_mut().reset(next_look(progress.deadline));
        }
        Ok(())
    }
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        self.check_progress(cx)?;
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx));
        let counted = |frame: Frame<Bytes>| frame.data_ref().map_or(Ok(()), |data| self.count(data)).map(|()| frame);
        Poll::Ready(frame.map(|frame| frame.and_then(counted)))
    }
}
