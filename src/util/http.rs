//! HTTP clients for the addresses that an operator names.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, ClientBuilder, Response, Url};

use super::tls::{Verifier, https_config};

/// A client for `url` alone. It follows the proxy variables unless `url` is on this machine, which a proxy could not
/// reach.
pub fn client_for(url: &Url) -> ClientBuilder {
    let mut client = Client::builder()
        .user_agent(concat!("tenter/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(https_config(Verifier::system(), None))
        // A redirect would send the request, and its keys, somewhere that the operator did not name.
        .redirect(reqwest::redirect::Policy::none());
    if is_local(url) {
        client = client.no_proxy();
    }
    client
}

/// The body as text. Reading stops once it has `max_bytes`, so that a server cannot fill the memory.
pub async fn read_up_to(mut response: Response, max_bytes: usize) -> reqwest::Result<String> {
    let mut body = Vec::new();
    while body.len() < max_bytes
        && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

/// Words for an error about `url` that name the proxy in between. Empty if there is none.
pub fn through_proxy(url: &Url) -> String {
    proxy_for(url).map(|proxy| format!(" (through the proxy {proxy})")).unwrap_or_default()
}

/// The proxy's host and port, and never its credentials.
fn proxy_for(url: &Url) -> Option<String> {
    let origin = url.origin().ascii_serialization().parse().ok().filter(|_| !is_local(url))?;
    let proxy = Matcher::from_env().intercept(&origin)?;
    Some(proxy.uri().authority()?.as_str().rsplit('@').next()?.to_owned())
}

pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
