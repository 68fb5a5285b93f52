//! The server's one port. Native gRPC passes straight through to [`crate::grpc`]. Every other request is checked for
//! coming from a web page, and then goes to the protocol that its path and content type name.

mod agent_paths;
mod console;
mod guard;
mod http1;
mod listener;
mod request;
mod response;
mod router;
mod rpc;

pub use self::guard::{AllowedHost, AllowedOrigin};
pub use self::listener::serve;
pub use self::router::Options;
