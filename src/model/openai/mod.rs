//! The Chat Completions API, as OpenAI and the many servers like it speak it.

mod assemble;
mod chunk;
mod messages;
mod request;
mod usage;

pub use self::assemble::ChatAssembler;
pub use self::messages::ChatMessages;
pub use self::request::{Body, ChatTools, response_format};
