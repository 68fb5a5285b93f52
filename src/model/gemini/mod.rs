//! Google's Gemini API, public or on Vertex.

mod assemble;
mod request;

pub use self::assemble::GeminiAssembler;
pub use self::request::{SIGNATURE_STAND_IN, body};
