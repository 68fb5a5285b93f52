//! Reading a response: server-sent events, or one whole body from a server that does not stream.

use std::error::Error;
use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt};
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value as Json;
use sse_stream::SseByteStream;

use super::error::ModelError;
use super::reply::Reply;
use crate::data::{Surrogates, mend_json};
use crate::failure::root_cause;
use crate::util::http::read_up_to;

/// How long to wait for the end of the body after its last event. Reading to the end lets the connection be reused.
const TRAILER_WAIT: Duration = Duration::from_millis(50);
/// The bytes that each kept block, item or part counts against the reply's size limit, on top of its content.
pub const PART_BYTES: usize = 256;

/// How one API's payloads become a reply.
pub trait Assemble: Send {
    /// Adds one streamed payload to `reply`. Returns `Break` at the payload that ends the answer.
    fn take(&mut self, payload: &str, reply: &mut Reply<'_>) -> Result<ControlFlow<()>, ModelError>;

    /// Reads the whole body, for a server that does not stream.
    fn take_whole(&mut self, body: &str, reply: &mut Reply<'_>) -> Result<(), ModelError>;

    /// The stream has closed with no payload that ends it. Returns whether the answer is whole all the same.
    fn take_close(&mut self, _: &mut Reply<'_>) -> bool {
        false
    }
}

/// The text of a field that may be absent.
pub fn text_of(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// A token count, or 0 if it is absent.
pub fn count_of(json: &Json) -> u64 {
    json.as_u64().map_or(0, |count| count.min(u32::MAX.into()))
}

pub async fn read_response(
    response: Response,
    mut assembler: impl Assemble,
    reply: &mut Reply<'_>,
) -> Result<(), ModelError> {
    let kind = response.headers().get(CONTENT_TYPE).map_or(&b""[..], HeaderValue::as_bytes);
    if kind.starts_with(b"application/json") || kind.starts_with(b"text/html") {
        let broke = |error: reqwest::Error| ModelError::transient("connection_error", root_cause(&error), None);
        let body = read_up_to(response, reply.limits.bytes).boxed().await.map_err(broke)?;
        return assembler.take_whole(&mend_json(&body), reply);
    }
    read_stream(response.bytes_stream().map(|chunk| chunk.map_err(reqwest::Error::without_url)), assembler, reply).await
}

pub async fn read_stream<E: Error + Send + Sync + 'static>(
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
    let mut surrogates = Surrogates::default();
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
        if !payload.trim().is_empty() && assembler.take(&surrogates.join(payload.trim()), reply)?.is_break() {
            let _ = tokio::time::timeout(TRAILER_WAIT, events.next()).await;
            return Ok(());
        }
    }
    if unparsed.load(Relaxed) > max {
        reply.grow(max + 1)?;
    }
    if !assembler.take_close(reply) {
        return Err(ModelError::transient("incomplete_stream", format!("the answer stopped short: {broke}"), None));
    }
    Ok(())
}
