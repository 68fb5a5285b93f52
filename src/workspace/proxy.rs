//! The proxy through which a command reaches the hosts of `policy.hosts`. Each command has its own, on its private loopback.
//!
//! It resolves names itself, and connects to just the addresses that it has checked.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_stream::wrappers::TcpListenerStream;

use crate::run::Hosts;
use crate::util::blocking::lock;
use crate::util::text::clip;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_REFUSALS_KEPT: usize = 10;
/// For a request's head, for resolving its name, and for connecting.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Proxy<'a> {
    hosts: &'a Hosts,
    /// Few programs print the body of a proxy's refusal, so the command's result lists them.
    refusals: Mutex<BTreeSet<String>>,
}

struct Request {
    /// In lower case, with brackets if it is an IPv6 address.
    host: String,
    port: u16,
    is_tunnel: bool,
    /// What the host is to be sent first.
    first_bytes: Vec<u8>,
}

/// The status line and the text of the proxy's own answer.
type Refusal = (&'static str, String);

impl<'a> Proxy<'a> {
    pub fn new(hosts: &'a Hosts) -> Self {
        Self { hosts, refusals: Mutex::default() }
    }

    /// The variables that send programs to a proxy on `port`.
    pub fn variables(&self, port: u16) -> Vec<(String, String)> {
        let url = format!("http://127.0.0.1:{port}");
        // Where the host's loopback is listed, its names lead there. Otherwise they lead to the command's own.
        let layers = self.hosts.layers();
        let patterns = || layers.iter().flat_map(|layer| &layer.names);
        let is_listed = |name: &&str| patterns().any(|pattern| pattern.split(':').next() == Some(name));
        let own: Vec<&str> = ["localhost", "127.0.0.1"].into_iter().filter(|name| !is_listed(name)).collect();
        let usual = [("http_proxy", url.clone()), ("https_proxy", url), ("no_proxy", own.join(","))];
        let in_both_cases =
            |(name, value): (&str, String)| [(name.to_uppercase(), value.clone()), (name.to_owned(), value)];
        let mut all: Vec<_> = usual.into_iter().flat_map(in_both_cases).collect();
        let of_java =
            ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        all.push(("JAVA_TOOL_OPTIONS".to_owned(), of_java.join(" ")));
        all.push(("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned()));
        all
    }

    pub fn refusals(&self) -> Vec<String> {
        lock(&self.refusals).iter().cloned().collect()
    }

    /// Dropping the future closes every connection.
    pub async fn serve(&self, listener: TcpListener) -> Infallible {
        let relay = |client: io::Result<TcpStream>| async {
            match client {
                // The command sees a broken connection for itself.
                Ok(client) => drop(self.relay(client).await),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        };
        TcpListenerStream::new(listener).for_each_concurrent(MAX_CONNECTIONS, relay).await;
        std::future::pending().await
    }

    async fn relay(&self, mut client: TcpStream) -> io::Result<()> {
        let connected = match timeout(PATIENCE, read_request(&mut client)).await?? {
            Some(request) => self.connect(&request).await.map(|server| (server, request)),
            None => Err(("400 Bad Request", "it takes only CONNECT, and requests for an http:// URL".to_owned())),
        };
        let (mut server, request) = match connected {
            Ok(connected) => connected,
            Err((status, why)) => {
                let body = format!("Tenter's proxy: {why}\n");
                let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                self.remember(why);
                return client.write_all((head + &body).as_bytes()).await;
            }
        };
        if request.is_tunnel {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        }
        server.write_all(&request.first_bytes).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }

    fn remember(&self, refusal: String) {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < MAX_REFUSALS_KEPT {
            refusals.insert(refusal);
        }
    }

    async fn connect(&self, Request { host, port, .. }: &Request) -> Result<TcpStream, Refusal> {
        let named = format!("{}:{port}", clip(host, 255));
        if !self.hosts.allows_name(host, *port) {
            return Err(("403 Forbidden", format!("{named} is not among policy.hosts")));
        }
        let unreachable = |error: io::Error| ("502 Bad Gateway", format!("cannot reach {named}: {error}"));
        let resolving = async { timeout(PATIENCE, tokio::net::lookup_host(format!("{host}:{port}"))).await? };
        let (allowed, refused): (Vec<SocketAddr>, Vec<_>) =
            resolving.await.map_err(unreachable)?.partition(|address| self.hosts.allows_address(address.ip(), *port));
        if let (None, Some(address)) = (allowed.first(), refused.first()) {
            let why = format!("{named} is at {}, an address that policy.hosts must list as such", address.ip());
            return Err(("403 Forbidden", why));
        }
        async { timeout(PATIENCE, TcpStream::connect(&allowed[..])).await? }.await.map_err(unreachable)
    }
}

/// `None` if it is no request that a proxy takes.
async fn read_request(client: &mut TcpStream) -> io::Result<Option<Request>> {
    let mut received = Vec::with_capacity(4096);
    while received.len() < MAX_HEAD_BYTES {
        if client.read_buf(&mut received).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Request::new(&mut headers);
        match head.parse(&received) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(length)) => return Ok(request_of(&head, &received[length..])),
            Err(_) => break,
        }
    }
    Ok(None)
}

fn request_of(head: &httparse::Request, rest: &[u8]) -> Option<Request> {
    let method = head.method?;
    let target = head.path?;
    let is_tunnel = method == "CONNECT";
    // The parser also gives each address its one usual spelling, so `2130706433` is checked as `127.0.0.1`.
    let url = Url::parse(&if is_tunnel { format!("http://{target}") } else { target.to_owned() }).ok()?;
    let host = url.host_str().filter(|_| url.scheme() == "http")?;
    let port = url.port_or_known_default()?;
    let mut first_bytes = Vec::new();
    if !is_tunnel {
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        let authority = url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
        // One request for each connection, since the next might be for another host.
        let start = format!("{method} {}{query} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n", url.path());
        first_bytes.extend(start.bytes());
        let is_own = |name: &str| ["host", "connection", "proxy-connection", "proxy-authorization"].contains(&name);
        for header in head.headers.iter().filter(|header| !is_own(&header.name.to_ascii_lowercase())) {
            first_bytes.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        first_bytes.extend(b"\r\n");
    }
    first_bytes.extend(rest);
    Some(Request { host: host.trim_end_matches('.').to_owned(), port, is_tunnel, first_bytes })
}
