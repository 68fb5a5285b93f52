//! A response's body on its way out. What the caller has not taken yet counts against `limits.buffer_bytes`.
//!
//! The transport never releases data that it was handed, and never polls a stream whose caller does not read. So a
//! large message is handed over in slices, and the rest stays here, where another stream that needs the space can free
//! it.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body::Frame;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Extensions, HeaderMap};

use super::status::refused;
use crate::api::{AnswerRoom, ApiError, Code};
use crate::runtime::{BufferPool, Held};
use crate::util::blocking::lock;
use crate::util::weak_list::WeakList;

const SLICE_BYTES: usize = 16 << 10;
/// A batch of small updates is at most about this large, and is sent whether or not there is room.
const ALWAYS_SENT_BYTES: usize = 64 << 10;
/// A caller that takes no slice for this long loses its stream, if another needs the room.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// Marks a response whose closing would cancel a thread. It is never closed to make room for another stream.
#[derive(Clone)]
pub struct KeepOpen;

/// Marks a response that has already reserved buffer space for all its messages.
#[derive(Clone)]
pub struct HasRoom;

/// How a caller learns that its stream was closed to make room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Closing {
    WithStatus,
    /// For a protocol that has no trailers: the response breaks off, as if its connection had failed.
    Abruptly,
}

/// The streams that have had a large message to send, so that stalled ones can be closed to free buffer space.
pub struct Readers {
    pool: Arc<BufferPool>,
    streams: Mutex<WeakList<Mutex<Sending>>>,
}

struct Sending {
    /// `None` once the server has closed the stream.
    inner: Option<Body>,
    /// The latest large frame; `sent` is how much of it has been handed over. It is held until the next frame is
    /// encoded, or else tonic would reuse its large buffer and keep it for the life of the stream.
    large: Bytes,
    sent: usize,
    held: Held,
    /// When the transport was handed a slice, if it has not come for more since.
    waiting_since: Option<Instant>,
    /// Set if the stream was closed before all of `large` was handed over.
    is_cut_short: bool,
}

pub struct ResponseBody {
    sending: Arc<Mutex<Sending>>,
    readers: Arc<Readers>,
    closing: Closing,
    must_stay_open: bool,
    has_room: bool,
    is_listed: bool,
    has_ended: bool,
}

fn buffers_full() -> Status {
    let message = "streams that are not being read have used up their half of limits.buffer_bytes; ask again";
    refused(Code::Unavailable, "STREAM_BUFFERS_FULL", None, message)
}

/// Makes `status` go out as an HTTP/2 reset that clients read as UNAVAILABLE. They would take a normal status after
/// half a message for a broken server.
pub fn as_reset(mut status: Status) -> Status {
    status.set_source(Arc::new(h2::Error::from(h2::Reason::REFUSED_STREAM)));
    status
}

impl Readers {
    pub fn new(pool: Arc<BufferPool>) -> Self {
        Self { pool, streams: Mutex::default() }
    }

    /// Reserves `bytes` of buffer space, closing stalled streams if need be.
    pub fn make_room(&self, bytes: usize) -> Result<Held, Status> {
        let mut held = self.pool.hold();
        self.grow(&mut held, bytes)?;
        Ok(held)
    }

    fn close_stalled(&self, wanted: usize) {
        let streams: Vec<_> = lock(&self.streams).alive().collect();
        for stream in streams.iter().take_while(|_| !self.pool.has_room_for(wanted)) {
            // A locked stream is being polled, so it has not stalled.
            if let Ok(mut sending) = stream.try_lock()
                && sending.waiting_since.is_some_and(|since| since.elapsed() >= STALLED_AFTER)
            {
                sending.close();
            }
        }
    }
}

impl AnswerRoom for Readers {
    fn grow(&self, held: &mut Held, bytes: usize) -> Result<(), ApiError> {
        let wanted = held.bytes() + bytes;
        if !held.try_set(wanted) {
            self.close_stalled(bytes);
        }
        if held.try_set(wanted) { Ok(()) } else { Err(buffers_full().into()) }
    }
}

impl Sending {
    fn close(&mut self) {
        self.inner = None;
        self.is_cut_short = self.sent < self.large.len();
        self.waiting_since = None;
        self.start(Bytes::new());
    }

    fn start(&mut self, large: Bytes) {
        self.held.set(large.len());
        self.large = large;
        self.sent = 0;
    }

    fn next_slice(&mut self) -> Option<Bytes> {
        let rest = Some(&self.large[self.sent..]).filter(|rest| !rest.is_empty())?;
        let slice = Bytes::copy_from_slice(&rest[..rest.len().min(SLICE_BYTES)]);
        self.sent += slice.len();
        self.waiting_since = Some(Instant::now());
        Some(slice)
    }
}

impl ResponseBody {
    pub fn new(inner: Body, readers: Arc<Readers>, marks: &Extensions, closing: Closing) -> Self {
        let sending = Sending {
            inner: Some(inner),
            large: Bytes::new(),
            sent: 0,
            held: readers.pool.hold(),
            waiting_since: None,
            is_cut_short: false,
        };
        Self {
            sending: Arc::new(Mutex::new(sending)),
            readers,
            closing,
            must_stay_open: marks.get::<KeepOpen>().is_some(),
            has_room: marks.get::<HasRoom>().is_some(),
            is_listed: false,
            has_ended: false,
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        let mut sending = lock(&this.sending);
        loop {
            if let Some(slice) = sending.next_slice() {
                return Poll::Ready(Some(Ok(Frame::data(slice))));
            }
            sending.waiting_since = None;
            sending.held.set(0);
            if sending.is_cut_short || sending.inner.is_none() && this.closing == Closing::Abruptly {
                return Poll::Ready(Some(Err(as_reset(buffers_full()))));
            }
            let Some(inner) = &mut sending.inner else {
                let mut trailers = HeaderMap::new();
                let trailers = buffers_full().add_header(&mut trailers).map(|()| Frame::trailers(trailers));
                return Poll::Ready((!std::mem::replace(&mut this.has_ended, true)).then_some(trailers));
            };
            let frame = ready!(Pin::new(inner).poll_frame(cx));
            let large = frame
                .as_ref()
                .and_then(|frame| frame.as_ref().ok()?.data_ref())
                .filter(|data| data.len() > SLICE_BYTES);
            let Some(large) = large.cloned() else {
                sending.start(Bytes::new());
                return Poll::Ready(frame);
            };
            if !this.must_stay_open && !std::mem::replace(&mut this.is_listed, true) {
                lock(&this.readers.streams).add(&this.sending);
            }
            match this.readers.make_room(large.len()) {
                Err(_) if large.len() > ALWAYS_SENT_BYTES && !this.must_stay_open && !this.has_room => sending.close(),
                _room => sending.start(large),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        let sending = lock(&self.sending);
        sending
            .inner
            .as_ref()
            .map_or(self.has_ended, |inner| inner.is_end_stream() && sending.sent == sending.large.len())
    }
}
