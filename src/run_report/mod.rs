//! A run as another agent is told of it, in A2A and in MCP alike: its progress, what it waits for, and its result.
//! All of it is read through [`crate::api`], with the caller's own token.

mod calls;
mod progress;
mod result;
mod snapshot;

pub use self::calls::{cancel_run, find_profile, profiles, run_that_asks, start_run};
pub use self::progress::{approval_notice, progress_line, question_text};
pub use self::result::{Output, Report, media_type_of_table};
pub use self::snapshot::Snapshot;
