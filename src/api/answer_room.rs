//! Large answers share their half of `limits.buffer_bytes`.

use super::error::ApiError;
use crate::runtime::Held;

/// A transport provides it, since only that can close the streams that are not being read.
pub trait AnswerRoom: Send + Sync {
    /// Grows `held`, which is of the streams' half, by `bytes`.
    fn grow(&self, held: &mut Held, bytes: usize) -> Result<(), ApiError>;
}
