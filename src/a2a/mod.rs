//! The Agent2Agent protocol, version 1.0, in its JSON-RPC binding. A task is a run, a `contextId` is a conversation, and a
//! `messageId` is a `request_id`. It keeps nothing of its own, so any replica serves any task.

mod card;
mod error;
mod follow;
mod listing;
mod message;
mod methods;
mod task;

pub use self::card::{card, public_card};
pub use self::error::Error;
pub use self::methods::{Agent, Answer};
