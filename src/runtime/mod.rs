//! What all runs share: the host with its queues and buffers, the handle to a run's owner, and the streams that show a
//! log.

mod accept;
mod buffers;
mod clock;
mod commands;
mod event_stream;
mod exchanges;
mod fair_queue;
mod feed;
mod handle;
mod host;
mod model_slots;
mod quotas;
mod rejection;
mod requests;
mod revert;
mod run_changes;
mod signals;
mod sleeping_feeds;
mod slots;
pub mod stored_runs;
mod tally;
pub mod values;
mod watchers;
mod working_copies;

pub use self::accept::{Log, ROOT, accept_locked, accept_root, lock_folders, refuse_if_elsewhere, tree};
pub use self::buffers::{BufferPool, Buffers, Held};
#[cfg(test)]
pub use self::clock::{Clock, Ids};
pub use self::clock::{RandomIds, SystemClock};
pub use self::commands::{CommandEnd, CommandOrder};
pub use self::event_stream::{EventStream, Selection, View};
pub use self::exchanges::{EXCHANGES_AT_ONCE, HISTORY_KEY, history_through, messages_of};
pub use self::feed::Piece;
pub use self::handle::{Decided, Effect, OwnerMessage, RunHandle, Submission};
pub use self::host::{Health, Host, Parts, Settings};
pub use self::model_slots::ModelSlot;
pub use self::quotas::{Limit, Payer, Reservation, Reserved, Waiter};
pub use self::rejection::Rejection;
pub use self::requests::{Admission, Claim, RequestKey, Requests};
pub use self::revert::revert_locked;
pub use self::run_changes::RunFilter;
pub use self::signals::{Signals, ThreadSignals};
pub use self::slots::{DrainGuard, KeepAwake, RunQueues};
pub use self::tally::Tallied;
pub use self::values::{MAX_VALUES_IN_EVENT, ValueBatch};
pub use self::working_copies::{CopyLocation, LockedCopy, WorkingCopies};
