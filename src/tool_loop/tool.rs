//! What every tool is.

use futures::future::BoxFuture;

use crate::context::ToolOutcome;
use crate::failure::Failure;

/// The result of a call that a restart cut off after it may have changed something. It is never made again.
pub fn cut_off() -> ToolOutcome {
    ToolOutcome::unknown(
        "A restart cut this call off. It may or may not have had its effect, and was not repeated. Look before you go on.",
    )
}

pub type Running<'a> = BoxFuture<'a, Result<ToolOutcome, Failure>>;
