//! Posting a request to an endpoint, with its credentials.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Client, RequestBuilder, Response, StatusCode, Url};

use super::address::Address;
use super::credentials::{CredentialSettings, Credentials, Identity};
use super::error::{ModelError, Retry};
use super::refusals;
use crate::fabric::ModelApi;
use crate::failure::root_cause;
use crate::util::http::{client_for, read_up_to, through_proxy};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_BODY_BYTES: usize = 16 << 10;

pub struct Http {
    client: Client,
    pub address: Address,
    credentials: Credentials,
}

/// A successful response, and the identity that it was asked with.
pub struct Accepted {
    pub response: Response,
    pub identity: Arc<Identity>,
}

impl Http {
    pub fn new(base_url: &str, api: ModelApi, credentials: CredentialSettings) -> Result<Self, String> {
        let address = Address::parse(base_url)?;
        let credentials = Credentials::new(credentials, &address, api)?;
        let client = client_for(address.base()).connect_timeout(CONNECT_TIMEOUT).build();
        Ok(Self { client: client.map_err(|error| root_cause(&error))?, address, credentials })
    }

    /// After a 401, a key that comes from a command is fetched again and tried once.
    pub async fn post(
        &self,
        url: Url,
        body: &[Bytes],
        trace: &[(&'static str, String)],
    ) -> Result<Accepted, ModelError> {
        let mut identity = self.credentials.current(&self.address, None).await?;
        let mut response = self.send(&url, body, &identity, trace).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.credentials.can_refresh() {
            identity = self.credentials.current(&self.address, Some(&identity)).await?;
            response = self.send(&url, body, &identity, trace).await?;
        }
        if response.status().is_success() {
            return Ok(Accepted { response, identity });
        }
        let status = response.status();
        let headers = response.headers().clone();
        let body = identity.secrets.redact(&read_up_to(response, ERROR_BODY_BYTES).await.unwrap_or_default());
        Err(refusals::answered(status, &headers, &body, &through_proxy(&url)))
    }

    async fn send(
        &self,
        url: &Url,
        body: &[Bytes],
        identity: &Identity,
        trace: &[(&'static str, String)],
    ) -> Result<Response, ModelError> {
        let post = || {
            let post = with_body(self.client.post(url.clone()), body);
            let post = post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "text/event-stream");
            let post = trace.iter().fold(post, |post, (name, value)| post.header(*name, value));
            post.headers(identity.headers.clone()).send()
        };
        let mut sent = post().await;
        // reqwest does this by itself, but only for a body of one piece.
        if body.len() > 1 && sent.as_ref().is_err_and(was_not_processed) {
            sent = post().await;
        }
        sent.map_err(|error| {
            let retry = if error.is_connect() { Retry::Unreached } else { Retry::Yes(None) };
            let place = format!("{}{}", url.origin().ascii_serialization(), through_proxy(url));
            let message = format!("no answer from the model server at {place}: {}", root_cause(&error.without_url()));
            ModelError { retry, ..ModelError::permanent("connection_error", message) }
        })
    }

    /// Whether the server reacts at all to a request that asks nothing of a model. Any status will do, so no key is
    /// sent.
    pub async fn is_alive(&self, patience: Duration) -> bool {
        let base = self.address.base();
        let url = format!("{}{}", base.origin().ascii_serialization(), base.path());
        let outcome = self.client.get(url).timeout(patience).send().await;
        !outcome.is_err_and(|error| error.is_connect() || error.is_timeout())
    }
}

/// The length is always stated, since some servers take no chunked request.
fn with_body(request: RequestBuilder, pieces: &[Bytes]) -> RequestBuilder {
    if let [whole] = pieces {
        return request.body(whole.clone());
    }
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let stream = futures::stream::iter(Vec::from_iter(pieces.iter().cloned().map(Ok::<_, Infallible>)));
    request.header(CONTENT_LENGTH, length).body(Body::wrap_stream(stream))
}

/// Whether an HTTP/2 server has turned the request away unread, as it does when it retires a connection (RFC 9113, 8.7).
fn was_not_processed(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|cause| {
        let expected = if cause.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
        cause.is_remote() && cause.reason() == Some(expected)
    })
}
