//! The real binary, a real store in a temporary folder, and a mock model over HTTP. Tests wait on events, never on time.

mod certificates;
mod collector;
mod conversation;
mod deadline;
mod forks;
pub mod http;
mod imports;
mod issuer;
mod levels;
mod log;
mod model;
mod postgres;
mod project;
mod prompts;
mod proxy;
#[cfg(target_os = "linux")]
mod resources;
mod server;
mod stored_log;
mod tenants;
mod terminal;
mod transports;
mod web;
mod work;
mod worker;

pub use certificates::*;
pub use collector::*;
pub use conversation::*;
pub use forks::*;
pub use imports::*;
pub use issuer::*;
pub use levels::*;
pub use log::*;
pub use model::*;
pub use postgres::*;
pub use project::*;
pub use proto::{event::Kind, *};
pub use proxy::*;
#[cfg(target_os = "linux")]
pub use resources::*;
pub use serde_json::{Value as Json, json};
pub use server::*;
pub use stored_log::*;
pub use tenants::*;
pub use terminal::*;
pub use tonic::Code;
pub use transports::*;
pub use web::*;
pub use work::*;
pub use worker::*;

#[allow(clippy::all, dead_code)]
pub mod proto {
    use tonic_prost::ProstCodec as Codec;
    tonic::include_proto!("tenter.v1");
}

/// Turns a hang into a failure. No test depends on how long anything takes.
pub async fn soon<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(120), future)
        .await
        .unwrap_or_else(|_| panic!("never happened: {what}"))
}

/// For what sends no event, such as a file that a command writes.
pub async fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match look() {
                Some(found) => return found,
                None => tokio::time::sleep(std::time::Duration::from_millis(2)).await,
            }
        }
    };
    soon(what, found).await
}

/// The same, where looking is itself a call.
pub async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            }
        }
    };
    soon(what, found).await
}

/// An address that refuses connections. Nobody else can take it while the socket lives.
pub fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    (socket, url)
}

/// For a program that cannot be told to take any. It is below the ports that the kernel hands out, so no
/// connection takes it while its server restarts.
pub fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..30_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}
