//! The gRPC transport. It decodes a request, calls [`crate::api`] and encodes the answer, and it bounds what connections hold.

mod auth_layer;
mod handlers;
mod headers;
mod older_replicas;
mod peers;
mod request_body;
mod response_body;
mod services;
mod status;
mod tls;
mod worker_body;

pub use self::handlers::Handlers;
pub use self::headers::{call_headers, text_of};
pub use self::request_body::{PREFIX_BYTES, length_in};
pub use self::response_body::HasRoom;
pub use self::services::{connections, http2_server, serve_workers, service, services};
pub use self::tls::{Tls, TlsFiles};
