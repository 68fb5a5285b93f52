//! Anthropic's Messages API, with prompt caching and thinking.

mod assemble;
mod request;

pub use self::assemble::MessagesAssembler;
pub use self::request::{body, default_cap, is_signed_over_history};
