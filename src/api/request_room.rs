//! Large requests share their half of `limits.buffer_bytes`.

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
