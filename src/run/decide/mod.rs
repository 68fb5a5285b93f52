//! The rules. Every invariant of a run is a refusal here, so no behaviour or caller can break one.

mod acceptance;
mod authority;
mod calls;
mod commands;
mod decider;
mod endings;
mod questions;
mod reuse;
mod spawning;

pub use self::acceptance::NO_FILES;
pub use self::authority::WITHDRAWN;
pub use self::calls::{CUT_BY_RESTART, INTERRUPTED, SUPERSEDED};
pub use self::commands::decide;
pub use self::endings::SUMMARY_CHARS;
