//! A conversation with a model, as stored data.
//!
//! A [`Transcript`] changes only by edits, and each model call logs those made since an earlier call. So a turn stores
//! and hashes only what is new in it, and [`read_prompt`] can put any call's request together again from the log alone.

mod edit;
mod facts;
mod hash;
mod live;
mod read;
mod settings;

pub use self::edit::{DROPPED, assistant};
pub use self::facts::request_facts;
pub use self::live::Transcript;
pub use self::read::read_prompt;
