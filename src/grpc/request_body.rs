//! A request's body on its way in. A large one counts against `limits.buffer_bytes` from its first bytes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use tokio::time::Sleep;
use tonic::body::Body;
use tonic::{Code, Status};

use super::status::{invalid, refused};
use crate::scheduler::Held;

/// Before each gRPC message: whether it is compressed, and its length.
pub const PREFIX_BYTES: usize = 5;
/// So that nothing ever stands in the way of a Cancel, an Approve or a usual Spawn.
const UNCOUNTED_BYTES: usize = 64 << 10;

pub fn length_in(prefix: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(prefix.get(1..PREFIX_BYTES)?.try_into().ok()?) as usize)
}

/// Counts a request of this size, or refuses it. It counts twice, since it is copied as it is decoded and stored.
pub fn make_room(held: &mut Held, bytes: usize) -> Result<(), Status> {
    if bytes < UNCOUNTED_BYTES || held.try_set(bytes.saturating_mul(2)) {
        return Ok(());
    }
    let message = "other large requests are using their half of limits.buffer_bytes; try again";
    Err(refused(Code::ResourceExhausted, "REQUEST_BUFFERS_FULL", None, message))
}

/// Of a call that takes one message.
pub struct RequestBody {
    inner: Body,
    held: Held,
    max_bytes: usize,
    patience: Duration,
    prefix: Vec<u8>,
    received: usize,
    /// Set for a request that is counted, so that one which never finishes gives its room back.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl RequestBody {
    pub fn new(inner: Body, held: Held, max_bytes: usize, patience: Duration) -> Self {
        Self { inner, held, max_bytes, patience, prefix: Vec::new(), received: 0, deadline: None }
    }

    fn count(&mut self, data: &[u8]) -> Result<(), Status> {
        self.received += data.len();
        self.prefix.extend(data.iter().take(PREFIX_BYTES - self.prefix.len()));
        // tonic refuses one that is too large.
        let Some(length) = length_in(&self.prefix).filter(|length| *length <= self.max_bytes) else { return Ok(()) };
        if self.received > PREFIX_BYTES + length {
            return Err(invalid("request", "this call takes one message"));
        }
        if length >= UNCOUNTED_BYTES && self.deadline.is_none() {
            make_room(&mut self.held, length)?;
            self.deadline = Some(Box::pin(tokio::time::sleep(self.patience)));
        }
        Ok(())
    }
}

impl http_body::Body for RequestBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(cx).is_ready()) {
            let message = "the request did not arrive within limits.stalled_send_s";
            return Poll::Ready(Some(Err(refused(Code::Unavailable, "STREAM_STALLED", None, message))));
        }
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(cx));
        let counted = |frame: Frame<Bytes>| frame.data_ref().map_or(Ok(()), |data| self.count(data)).map(|()| frame);
        Poll::Ready(frame.map(|frame| frame.and_then(counted)))
    }
}
