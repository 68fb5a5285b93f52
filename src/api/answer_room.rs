//! Large answers share their half of `limits.buffer_bytes`.

use super::error::ApiError;
use crate::runtime::Held;

/// Makes room for a large answer. A transport implements it, since only a transport can close stalled streams.
pub trait AnswerRoom: Send + Sync {
    /// Grows `held`, which is a share of the streams' half, by `bytes`.
    fn grow(&self, held: &mut Held, bytes: usize) -> Result<(), ApiError>;
}
