//! Large requests share their half of `limits.buffer_bytes`.

use std::time::Duration;

use super::error::{ApiError, Code, refused};
use crate::runtime::Held;

/// Requests below this size are not counted, so a full buffer never refuses a Cancel, an Approve or a usual Spawn.
pub const UNCOUNTED_BYTES: usize = 64 << 10;

/// Reserves buffer space for a request of this size, or refuses it. The size counts twice, since the request is copied
/// as it is decoded and stored.
pub fn make_room(held: &mut Held, bytes: usize) -> Result<(), ApiError> {
    if bytes < UNCOUNTED_BYTES || held.try_set(bytes.saturating_mul(2)) {
        return Ok(());
    }
    let message = "other large requests are using their half of limits.buffer_bytes; try again";
    Err(refused(Code::Unavailable, "REQUEST_BUFFERS_FULL", None, message))
}

/// How far a request that is counted had come at the last look.
pub struct Pace {
    received: usize,
    refusals: u64,
}

impl Pace {
    pub const LOOK_EVERY: Duration = Duration::from_secs(2);

    pub fn new(held: &Held, received: usize) -> Self {
        Self { received, refusals: held.refusals() }
    }

    /// Fails a request that has brought little since the last look, if another was refused room meanwhile.
    pub fn look(&mut self, held: &Held, received: usize) -> Result<(), ApiError> {
        let last = std::mem::replace(self, Self::new(held, received));
        if received - last.received < UNCOUNTED_BYTES && self.refusals > last.refusals {
            let message = "the request stalled while others needed its room in limits.buffer_bytes";
            return Err(refused(Code::Unavailable, "STREAM_STALLED", None, message));
        }
        Ok(())
    }
}
