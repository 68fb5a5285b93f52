//! The gRPC transport. It decodes a request, calls [`crate::api`] and encodes the answer, and it bounds what connections hold.

mod auth_layer;
mod handlers;
mod headers;
mod listener;
mod older_replicas;
mod peers;
mod request_body;
mod response_body;
mod status;
mod tls;
mod worker_body;

pub use self::handlers::Handlers;
pub use self::listener::{serve, serve_workers, service};
pub use self::tls::{Tls, TlsFiles};
