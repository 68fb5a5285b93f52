//! OpenAI's Responses API. Nothing is stored there: each request holds the whole conversation, with its encrypted
//! reasoning.

mod assemble;
mod request;

pub use self::assemble::ResponsesAssembler;
pub use self::request::body;
