//! One HTTP/1.1 connection. A request whose head comes too slowly is told so, and an idle connection stays open for
//! longer than proxies keep theirs.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::timeout;
use tonic::body::Body;

use super::request::{silence_allowed, too_slow};
use super::response::error_json;
use super::router::Router;

/// Google's load balancers reuse a connection for 600 s, and others for less. If the server closed first, a request
/// could be lost on the way.
pub const IDLE: Duration = Duration::from_secs(620);
/// Bounds a request's head, and what a connection holds of a response that is not read.
const BUFFER_BYTES: usize = 64 << 10;
/// Closing a socket that has unread bytes resets it, and the caller may then never see why it was refused.
const LINGER: Duration = Duration::from_secs(2);

enum Ending {
    Closed,
    /// No next request has begun.
    Idle,
    HeadTooSlow,
}

pub async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    router: Arc<Router>,
    mut closing: Pin<&mut impl Future<Output = ()>>,
) {
    // The buffer is only for seeing that a request has begun. Larger reads go past it.
    let mut socket = BufReader::with_capacity(1, socket);
    loop {
        match serve_requests(&mut socket, &router, closing.as_mut()).await {
            Ending::Closed => break,
            Ending::HeadTooSlow => {
                let body = error_json(&too_slow()).to_string();
                let head = "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json";
                let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                let _ = timeout(LINGER, socket.write_all(response.as_bytes())).await;
                break;
            }
            Ending::Idle => tokio::select! {
                begun = timeout(IDLE, socket.fill_buf()) => if !matches!(begun, Ok(Ok([_, ..]))) { return },
                () = &mut closing => return,
            },
        }
    }
    let linger = async {
        socket.shutdown().await?;
        tokio::io::copy(&mut socket.into_inner(), &mut tokio::io::sink()).await
    };
    // A server that is closing has nothing more to tell.
    if !router.is_draining() {
        let _ = timeout(LINGER, linger).await;
    }
}

/// hyper has one timer for the wait between requests and for the head of the next, so this returns when that runs out.
async fn serve_requests(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    router: &Arc<Router>,
    closing: Pin<&mut impl Future<Output = ()>>,
) -> Ending {
    let service = service_fn(|request: Request<Incoming>| router.answer(request.map(Body::new)));
    let mut connection = Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(silence_allowed(router.limits()))
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let served = tokio::select! {
        served = &mut connection => served,
        () = closing => {
            Pin::new(&mut connection).graceful_shutdown();
            let _ = connection.await;
            return Ending::Closed;
        }
    };
    match served {
        Err(error) if error.is_timeout() && connection.into_parts().read_buf.is_empty() => Ending::Idle,
        Err(error) if error.is_timeout() => Ending::HeadTooSlow,
        _ => Ending::Closed,
    }
}
