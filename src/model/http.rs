//! What every model API has in common: posting, error responses, and server-sent events. No error contains an API key.

use std::error::Error;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, Url};
use serde_json::Value as Json;
use sse_stream::SseByteStream;

use super::error::{CONTEXT_OVERFLOW, ModelError, Retry};
use super::reply::Reply;
use super::request::ModelRequest;
use crate::failure::root_cause;
use crate::util::text::{first_chars, one_line};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ERROR_BODY_BYTES: usize = 16 << 10;
/// How long to wait for the end of the body after its last event. Reading to the end lets the connection be reused.
const TRAILER_WAIT: Duration = Duration::from_millis(50);
const OVERFLOW_SIGNS: [&str; 5] = [
    "exceed_context_size",
    "exceed context limit",
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
];

/// How one API's payloads become a reply.
pub trait Assemble: Send {
    /// Adds one streamed payload to `reply`. Returns `Break` at the payload that ends the answer.
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError>;

    /// Reads the whole body, for a server that does not stream.
    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError>;

    /// Whether the answer is whole although its last payload never came.
    fn is_whole_anyway(&self, _: &Reply<'_>) -> bool {
        false
    }
}

pub struct Http {
    client: Client,
    url: Url,
    pub secrets: Secrets,
}

/// What must be taken out of an error, since servers quote a rejected key back.
#[derive(Default)]
pub struct Secrets(crate::util::secrets::Secrets);

impl Secrets {
    fn of(url: &Url, key: Option<String>) -> Self {
        let in_query = url.query_pairs().map(|(_, value)| value.into_owned());
        let in_url =
            [url.username(), url.password().unwrap_or_default()].map(str::to_owned).into_iter().chain(in_query);
        Self(in_url.chain(key).collect())
    }

    fn redact(&self, text: &str) -> String {
        self.0.redact(text)
    }

    pub fn unreadable(&self, payload: &str, error: &serde_json::Error) -> ModelError {
        let why = self.redact(&error.to_string());
        let sent = self.redact(payload);
        let message = format!("the model server sent something unreadable ({why}): {}", first_chars(&sent, 200));
        ModelError::permanent("bad_response", message)
    }

    /// Converts an error that the server put in the body of an HTTP 200 response.
    pub fn reported(&self, error: &Json) -> ModelError {
        let whole = error.to_string();
        let kind = error["type"].as_str().unwrap_or_default();
        let message =
            format!("the model server reported: {}", self.redact(error["message"].as_str().unwrap_or(&whole)));
        let status = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok()).unwrap_or(match kind {
            "rate_limit_error" => 429,
            "server_error" | "overloaded_error" | "api_error" | "timeout_error" => 500,
            _ => 400,
        });
        refusal("stream_error", message, status, &whole, None, None)
    }
}

/// Builds the error and decides whether to retry. `advice` is the server's `x-should-retry`, which overrides the
/// status.
fn refusal(
    code: &str,
    message: String,
    status: u64,
    body: &str,
    advice: Option<bool>,
    after: Option<Duration>,
) -> ModelError {
    if OVERFLOW_SIGNS.iter().any(|sign| body.contains(sign)) {
        return ModelError::permanent(CONTEXT_OVERFLOW, message);
    }
    let is_transient =
        matches!(status, 408 | 409 | 429) || (matches!(status, 500..600) && !matches!(status, 501 | 505));
    let retry = match advice.unwrap_or(is_transient && !body.contains("insufficient_quota")) {
        true if status == 429 => Retry::RateLimited(after),
        true => Retry::Yes(after),
        false => Retry::No,
    };
    ModelError { retry, ..ModelError::permanent(code, message) }
}

impl Http {
    /// `path` builds the full path from the path of `base_url`. The error quotes neither `base_url` nor `key`, since
    /// either may hold a secret.
    pub fn new(
        base_url: &str,
        path: impl FnOnce(&str) -> String,
        key: Option<String>,
        headers: impl FnOnce(Option<&str>) -> Vec<(&'static str, String)>,
    ) -> Result<Self, String> {
        let expected = "the model endpoint must be a URL like http://localhost:11434/v1";
        let mut url = Url::parse(base_url.trim()).map_err(|error| format!("{expected} ({error})"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(expected.to_owned());
        }
        url.set_path(&path(url.path().trim_end_matches('/')));
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let mut all = HeaderMap::new();
        all.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        all.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        for (name, value) in headers(key.as_deref()) {
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| "the API key holds a character that cannot go in an HTTP header")?;
            value.set_sensitive(true);
            all.insert(HeaderName::from_static(name), value);
        }
        let mut client = Client::builder()
            .user_agent(concat!("tenter/", env!("CARGO_PKG_VERSION")))
            .default_headers(all)
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would send the prompt somewhere that the operator did not name.
            .redirect(reqwest::redirect::Policy::none());
        if url.scheme() == "http" {
            // Plain HTTP needs no root certificates, and a minimal image has none.
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().map_err(|error| root_cause(&error))?, secrets: Secrets::of(&url, key), url })
    }

    pub fn address(&self) -> Option<(&str, u16)> {
        self.url.host_str().zip(self.url.port_or_known_default())
    }

    pub async fn ask(
        &self,
        request: &ModelRequest,
        body: &(impl serde::Serialize + Sync),
        mut assembler: impl Assemble,
        reply: &mut Reply<'_>,
    ) -> Result<(), ModelError> {
        // Boxed so that a call in mid-stream does not keep the memory that sending needed.
        let response = Box::pin(self.send(request, body)).await?;
        let kind = response.headers().get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
        if kind.starts_with(b"application/json") || kind.starts_with(b"text/html") {
            return assembler.take_whole(&Box::pin(read_up_to(response, reply.limits.bytes)).await?, reply);
        }
        read_stream(response.bytes_stream().map(|chunk| chunk.map_err(reqwest::Error::without_url)), assembler, reply)
            .await
    }

    async fn send(&self, request: &ModelRequest, body: &impl serde::Serialize) -> Result<Response, ModelError> {
        let body = serde_json::to_vec(body).map_err(|error| ModelError::permanent("bad_request", error))?;
        let post = self.client.post(self.url.clone()).body(body);
        let post = request.trace_headers.iter().fold(post, |post, (name, value)| post.header(*name, value));
        let response = post.send().await.map_err(|error| {
            let retry = if error.is_connect() { Retry::Unreached } else { Retry::Yes(None) };
            let origin = self.url.origin().ascii_serialization();
            let message = format!("no answer from the model server at {origin}: {}", root_cause(&error.without_url()));
            ModelError { retry, ..ModelError::permanent("connection_error", message) }
        })?;
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response).await) }
    }

    async fn refusal(&self, response: Response) -> ModelError {
        let status = response.status();
        let after = retry_after(response.headers(), SystemTime::now());
        let advice = response.headers().get("x-should-retry").map(|advice| advice == "true");
        let body = self.secrets.redact(&read_up_to(response, ERROR_BODY_BYTES).await.unwrap_or_default());
        let message = format!("the model server answered HTTP {status}: {}", first_chars(&one_line(&body), 500));
        refusal("http_error", message, status.as_u16().into(), &body, advice, after)
    }
}

pub(super) async fn read_stream<E: Error + Send + Sync + 'static>(
    body: impl Stream<Item = Result<Bytes, E>>,
    mut assembler: impl Assemble,
    reply: &mut Reply<'_>,
) -> Result<(), ModelError> {
    // The parser buffers a line of any length, so the bytes since its last event are bounded here.
    let unparsed = AtomicUsize::new(0);
    let max = reply.limits.bytes;
    let body = body.take_while(|chunk| {
        std::future::ready(unparsed.fetch_add(chunk.as_ref().map_or(0, Bytes::len), Relaxed) <= max)
    });
    let mut events = pin!(SseByteStream::new(body));
    let mut broke = String::from("the connection closed");
    while let Some(event) = events.next().await {
        let payload = match event {
            Ok(event) => event.data.unwrap_or_default(),
            Err(error) => {
                broke = root_cause(&error);
                break;
            }
        };
        unparsed.store(0, Relaxed);
        if !payload.trim().is_empty() && assembler.take(payload.trim(), reply)?.is_break() {
            let _ = tokio::time::timeout(TRAILER_WAIT, events.next()).await;
            return Ok(());
        }
    }
    if unparsed.load(Relaxed) > max {
        reply.grow(max + 1)?;
    }
    if !assembler.is_whole_anyway(reply) {
        return Err(ModelError::transient("incomplete_stream", format!("the answer stopped short: {broke}"), None));
    }
    Ok(())
}

async fn read_up_to(mut response: Response, max: usize) -> Result<String, ModelError> {
    let broke =
        |error: reqwest::Error| ModelError::transient("connection_error", root_cause(&error.without_url()), None);
    let mut body = Vec::new();
    while body.len() < max
        && let Some(chunk) = response.chunk().await.map_err(broke)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let span = |name: &str, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(now).ok();
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(date)
}
