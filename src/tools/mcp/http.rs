//! The HTTP side of a server's session. It tells a request that was turned away, and so had no effect, from one whose
//! answer was lost.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use regex::Regex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Client, Response, StatusCode, Url};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse};
use serde_json::{Value as Json, json};
use sse_stream_of_rmcp::{Error as SseError, Sse, SseStream};

use super::messages::{self, INTERNAL_ERROR, MAX_MESSAGE_BYTES};
use crate::failure::root_cause;
use crate::util::http::{client_for, read_up_to, through_proxy};
use crate::util::text::one_line;

const SESSION_HEADER: &str = "mcp-session-id";
const ERROR_BODY_BYTES: usize = 16 << 10;
static UNKNOWN_SESSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)session (not found|expired|id)|(unknown|invalid|valid) session|not initialized")
        .expect("a valid pattern")
});

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
pub type TransportError = StreamableHttpError<HttpFailure>;

#[derive(Debug, thiserror::Error)]
pub enum HttpFailure {
    /// No connection was made.
    #[error("{0}")]
    Unreached(String),
    /// The server no longer knows the session, as after a restart. It did nothing.
    #[error("{0}")]
    SessionGone(String),
    #[error("{0}")]
    Refused(String),
    /// The request may have been carried out.
    #[error("{0}")]
    Lost(String),
}

#[derive(Clone)]
pub struct HttpClient {
    client: Client,
    /// For error messages: the words that name the proxy, or nothing.
    via: Arc<str>,
}

impl HttpClient {
    pub fn new(url: &str) -> Result<Self, String> {
        let url = Url::parse(url).map_err(|error| format!("its url is not valid ({error})"))?;
        // A connection that a restart has closed would fail after the request was written, like a lost answer.
        let client = client_for(&url).pool_max_idle_per_host(0).build().map_err(|error| root_cause(&error))?;
        Ok(Self { client, via: through_proxy(&url).into() })
    }

    async fn post(
        &self,
        url: &str,
        message: Json,
        session: Option<Arc<str>>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpFailure> {
        let post = self.client.post(url).headers(headers.into_iter().collect()).body(message.to_string());
        let mut post =
            post.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json, text/event-stream");
        if let Some(id) = &session {
            post = post.header(SESSION_HEADER, &**id);
        }
        let response = post.send().await.map_err(|error| {
            let kind = if error.is_connect() { HttpFailure::Unreached } else { HttpFailure::Lost };
            kind(format!("{}{}", root_cause(&error.without_url()), self.via))
        })?;
        let request_id = message.get("id").filter(|_| message.get("method").is_some());
        let new_session = response.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let is_stream =
            response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let answer = match request_id {
            _ if !response.status().is_success() => self.refusal(response, request_id, session.is_some()).await?,
            None => return Ok(StreamableHttpPostResponse::Accepted),
            Some(_) if response.status() == StatusCode::ACCEPTED => return Ok(StreamableHttpPostResponse::Accepted),
            Some(id) if is_stream => {
                return Ok(StreamableHttpPostResponse::Sse(answering(id.clone(), response), new_session));
            }
            Some(id) => {
                let body = read_up_to(response, MAX_MESSAGE_BYTES).await.unwrap_or_default();
                match messages::read(&body).filter(is_response) {
                    Some(response) => as_answer_to(id, response),
                    None => messages::no_answer(id, "its answer is not a JSON-RPC response"),
                }
            }
        };
        let unreadable = |_| HttpFailure::Lost("its answer is not a JSON-RPC message".to_owned());
        Ok(StreamableHttpPostResponse::Json(
            serde_json::from_str(&answer.to_string()).map_err(unreadable)?,
            new_session,
        ))
    }

    /// Returns the JSON-RPC error, if the response is one that answers the request.
    async fn refusal(
        &self,
        response: Response,
        request_id: Option<&Json>,
        has_session: bool,
    ) -> Result<Json, HttpFailure> {
        let status = response.status();
        // A redirect's target is not shown, since any part of an address may hold a key.
        let body = read_up_to(response, ERROR_BODY_BYTES).await.unwrap_or_default();
        let said = format!("it answered HTTP {status}{}: {}", self.via, one_line(&body));
        let any_error = messages::read(&body).filter(|error| error["error"].is_object());
        let code = any_error.as_ref().and_then(|error| error["error"]["code"].as_i64());
        let error = any_error.filter(|error| error.get("id") == request_id);
        let is_session_gone = match (status.as_u16(), &error) {
            // The specification gives 404 that meaning. Many servers answer 400, and say it in words.
            (404, None) => true,
            (400, None) => UNKNOWN_SESSION.is_match(&body),
            // An error that answers the request may come from the tool, unless it has a code that transports use.
            (400 | 404, Some(_)) => {
                matches!(code, Some(-32_600 | -32_000 | -32_001)) && UNKNOWN_SESSION.is_match(&body)
            }
            _ => false,
        };
        match (status.as_u16(), error) {
            _ if has_session && is_session_gone => Err(HttpFailure::SessionGone(said)),
            (_, Some(error)) => Ok(error),
            // A proxy answers so when it has lost the server, perhaps in mid-call.
            (408 | 499.., None) => Err(HttpFailure::Lost(said)),
            (_, None) if code == Some(INTERNAL_ERROR.into()) => Err(HttpFailure::Lost(said)),
            (_, None) => Err(HttpFailure::Refused(said)),
        }
    }
}

fn is_response(message: &Json) -> bool {
    message.get("result").or(message.get("error")).is_some()
}

/// A response to a POST can answer only that request, whatever id the server gave it.
fn as_answer_to(id: &Json, mut response: Json) -> Json {
    response["id"] = id.clone();
    response
}

/// The events that answer the request `id`. If they end with no answer and cannot be resumed, an error stands in for it.
fn answering(id: Json, response: Response) -> Events {
    Box::pin(async_stream::stream! {
        // The parser buffers a line of any length, so the bytes since its last event are bounded here.
        let unparsed = AtomicUsize::new(0);
        let body = response.bytes_stream().map_err(reqwest::Error::without_url).try_take_while(|chunk| {
            std::future::ready(Ok(unparsed.fetch_add(chunk.len(), Relaxed) <= MAX_MESSAGE_BYTES))
        });
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(body));
        let mut can_resume = false;
        let why = loop {
            let event = match events.next().await {
                Some(Ok(event)) => event,
                // A server may close a stream in good order, and send the answer once the client has resumed it.
                None if can_resume && unparsed.load(Relaxed) <= MAX_MESSAGE_BYTES => return,
                None => break "its answer ended with no result",
                Some(Err(_)) => break "the connection to it was lost",
            };
            unparsed.store(0, Relaxed);
            can_resume |= event.id.is_some();
            let Some(data) = event.data.as_deref().filter(|data| !data.trim().is_empty()) else {
                yield Ok(event);
                continue;
            };
            let Some(message) = messages::read(data) else { break "its answer is not valid JSON" };
            let is_answer = is_response(&message);
            let message = if is_answer { as_answer_to(&id, message) } else { message };
            yield Ok(Sse { data: Some(message.to_string()), ..event });
            if is_answer {
                return;
            }
        };
        yield Ok(Sse::default().data(messages::no_answer(&id, why).to_string()));
    })
}

fn lost(error: StreamableHttpError<reqwest::Error>) -> TransportError {
    match error {
        StreamableHttpError::ServerDoesNotSupportSse => StreamableHttpError::ServerDoesNotSupportSse,
        StreamableHttpError::SessionExpired => StreamableHttpError::SessionExpired,
        // The library logs these, and the URL may hold a key.
        StreamableHttpError::Client(error) => {
            StreamableHttpError::Client(HttpFailure::Lost(root_cause(&error.without_url())))
        }
        other => StreamableHttpError::Client(HttpFailure::Lost(other.to_string())),
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = HttpFailure;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, TransportError> {
        self.post(&url, json!(message), session, headers).await.map_err(StreamableHttpError::Client)
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), TransportError> {
        self.client.delete_session(url, session, token, headers).await.map_err(lost)
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, TransportError> {
        let events = self.client.get_stream(url, session, last_event_id, token, headers).await.map_err(lost)?;
        let mend = |event: Sse| match event.data.as_deref().and_then(messages::read) {
            Some(message) => Sse { data: Some(message.to_string()), ..event },
            None => event,
        };
        Ok(events.map_ok(mend).boxed())
    }
}
