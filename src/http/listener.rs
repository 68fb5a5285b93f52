//! Takes connections, and tells HTTP/2 from HTTP/1.1 by their first bytes. That also works for a caller who uses TLS
//! and names no protocol in its handshake.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::server::Connected;

use super::http1;
use super::router::{Options, Router};
use crate::grpc::{self, Handlers, Tls};

/// How long the last statuses get to reach callers after a drain. Serving then stops, even if some are unread.
const CLOSE_WAIT: Duration = Duration::from_secs(1);
/// How an HTTP/2 connection begins, and no request of HTTP/1.1.
const PREFACE: &[u8] = b"PRI";
/// How often to look again for the second byte of a connection that has sent only `P`.
const PEEKS: u32 = 20;
const PEEK_PAUSE: Duration = Duration::from_millis(50);

type Error = Box<dyn std::error::Error + Send + Sync>;

trait Socket: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static {
    /// Waits for the first bytes, and leaves them to be read.
    fn is_http2(&mut self) -> impl Future<Output = io::Result<bool>> + Send;
}

impl Socket for TcpStream {
    async fn is_http2(&mut self) -> io::Result<bool> {
        let mut first = [0; PREFACE.len()];
        let mut count = self.peek(&mut first).await?;
        // A peek does not wait for more than is there. A lone `P` could also begin a POST.
        for _ in 0..PEEKS {
            if first[..count] != PREFACE[..1] {
                break;
            }
            tokio::time::sleep(PEEK_PAUSE).await;
            count = self.peek(&mut first).await?;
        }
        Ok(count > 1 && PREFACE.starts_with(&first[..count]))
    }
}

impl Socket for TlsStream<TcpStream> {
    async fn is_http2(&mut self) -> io::Result<bool> {
        Ok(self.get_ref().1.alpn_protocol() == Some(b"h2") || self.fill_buf().await?.starts_with(PREFACE))
    }
}

/// Serves until `drained` resolves. It keeps answering meanwhile, so that health can say "not serving".
pub async fn serve(
    handlers: Handlers,
    options: Options,
    tls: &Tls,
    listener: TcpListener,
    drained: impl Future<Output = ()>,
) -> Result<(), Error> {
    let (services, report_health) = grpc::services(handlers.clone())?;
    let router = Arc::new(Router::new(handlers, services, options, tls.is_on()));
    let (close, closing) = watch::channel(false);
    let incoming = grpc::connections(listener);
    let serving = async {
        match tls.is_on() {
            true => serve_both(tls.secure(incoming), router, closing).await,
            false => serve_both(incoming, router, closing).await,
        }
    };
    let give_up = async {
        drained.await;
        close.send_replace(true);
        tokio::time::sleep(CLOSE_WAIT).await;
    };
    tokio::select! {
        biased;
        () = report_health => Ok(()),
        served = serving => served,
        () = give_up => Ok(()),
    }
}

async fn serve_both<S: Socket>(
    incoming: impl Stream<Item = io::Result<S>>,
    router: Arc<Router>,
    closing: watch::Receiver<bool>,
) -> Result<(), Error> {
    let (to_http2, http2_sockets) = mpsc::unbounded_channel();
    let until_closing = || {
        let mut closing = closing.clone();
        async move { drop(closing.wait_for(|closing| *closing).await) }
    };
    let accepting = async {
        let mut connections = JoinSet::new();
        let mut incoming = Box::pin(incoming.take_until(until_closing()));
        loop {
            tokio::select! {
                socket = incoming.next() => {
                    let Some(socket) = socket else { break };
                    connections.spawn(serve_connection(socket?, router.clone(), to_http2.clone(), until_closing()));
                }
                Some(_) = connections.join_next() => {}
            }
        }
        drop(incoming);
        while connections.join_next().await.is_some() {}
        Ok::<_, Error>(())
    };
    let service = {
        let router = router.clone();
        tower::service_fn(move |request| router.answer(request))
    };
    let sockets = UnboundedReceiverStream::new(http2_sockets).map(Ok::<_, Infallible>);
    let http2 = grpc::http2_server(router.limits()).serve_with_incoming_shutdown(service, sockets, until_closing());
    tokio::try_join!(accepting, async { Ok(http2.await?) }).map(drop)
}

async fn serve_connection<S: Socket>(
    mut socket: S,
    router: Arc<Router>,
    to_http2: mpsc::UnboundedSender<S>,
    closing: impl Future<Output = ()> + Send,
) {
    let mut closing = std::pin::pin!(closing);
    let begun = tokio::select! {
        begun = tokio::time::timeout(http1::IDLE, socket.is_http2()) => begun,
        () = &mut closing => return,
    };
    let Ok(Ok(is_http2)) = begun else { return };
    if is_http2 {
        let _ = to_http2.send(socket);
    } else {
        http1::serve(socket, router, closing).boxed().await;
    }
}
