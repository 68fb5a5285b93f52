//! A conversation with a model, as stored data.
//!
//! A [`Transcript`] changes only by edits, and each model call logs those made since an earlier call. So a turn stores
//! and hashes only what is new in it, and [`read_prompt`] can put any call's request together again from the log alone.
//! The same edits let a child that takes over, or the next run of a conversation, go on from any call.

mod edit;
mod facts;
mod hash;
mod left;
mod live;
mod log_reader;
mod outside_calls;
mod read;
mod settings;
mod stored;
mod turn_log;

pub use self::edit::{DROPPED, assistant};
pub use self::facts::request_facts;
pub use self::left::{turns_left_by, turns_of_source};
pub use self::live::Transcript;
pub use self::log_reader::read_turns;
pub use self::read::read_prompt;
pub use self::stored::{EarlierMessages, PastTurns};
