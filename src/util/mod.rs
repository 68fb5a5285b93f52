//! Small helpers that any layer may use.

pub mod blocking;
pub mod decode;
pub mod http;
pub mod order;
pub mod secrets;
pub mod text;
pub mod tls;
pub mod weak_list;
