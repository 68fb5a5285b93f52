//! Reading a request that is not native gRPC. It has the same limits as one that is.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::header::HeaderMap;
use hyper::http::request::Parts;
use serde_json::Value as Json;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout_at};
use tonic::body::Body;

use crate::api::{Api, ApiError, Code, Pace, UNCOUNTED_BYTES, invalid, make_room, refused};
use crate::data::count_json_values;
use crate::fabric::Limits;
use crate::grpc::text_of;
use crate::proto::TOO_MANY_FIELDS;
use crate::runtime::Held;
use crate::util::decode::decode;

const MAX_SILENCE: Duration = Duration::from_secs(10);
/// Keys and values together. An empty one is a few bytes in the request, and about 100 once it is parsed.
const MAX_JSON_VALUES: usize = 500_000;

/// A whole body, which counts against `limits.buffer_bytes` until this is dropped.
pub struct Received {
    pub bytes: Bytes,
    _held: Held,
}

/// The content type in lower case, without its parameters. Empty if there is none.
pub fn media_type(headers: &HeaderMap) -> String {
    let whole = text_of(headers, "content-type").unwrap_or_default();
    whole.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub fn query_parameter(head: &Parts, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// How long a request's head may take, and how long its body may pause.
pub fn silence_allowed(limits: &Limits) -> Duration {
    limits.stalled_send_s.duration().min(MAX_SILENCE)
}

pub fn too_slow() -> ApiError {
    let message = "the request came too slowly: it may pause for 10 s, and take limits.stalled_send_s in all";
    refused(Code::Unavailable, "REQUEST_TOO_SLOW", None, message)
}

pub fn unsupported_media_type(why: impl std::fmt::Display) -> ApiError {
    refused(Code::InvalidArgument, "UNSUPPORTED_MEDIA_TYPE", None, why)
}

fn too_large(why: impl std::fmt::Display) -> ApiError {
    refused(Code::ResourceExhausted, "REQUEST_TOO_LARGE", Some("request"), why)
}

/// Check the caller's token first, so that a stranger cannot take up room.
pub async fn receive(api: &Api, headers: &HeaderMap, mut body: Body) -> Result<Received, ApiError> {
    let encodings = ["content-encoding", "connect-content-encoding", "grpc-encoding"];
    if encodings.iter().filter_map(|name| headers.get(*name)).any(|encoding| encoding != "identity") {
        let message = "only native gRPC takes a compressed request; use the encoding `identity`";
        return Err(refused(Code::Unimplemented, "NOT_SUPPORTED", None, message));
    }
    let limits = api.scheduler.limits();
    let max = limits.request_bytes.0;
    let deadline = Instant::now() + limits.stalled_send_s.duration();
    let mut held = api.scheduler.buffers().requests.hold();
    let mut bytes = BytesMut::new();
    let mut pace = Pace::new(&held, 0);
    let mut looks = interval_at(Instant::now() + Pace::LOOK_EVERY, Pace::LOOK_EVERY);
    looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut silent_since = Instant::now();
    loop {
        if body.size_hint().lower().saturating_add(bytes.len() as u64) > max as u64 {
            return Err(too_large(format!("the request is over limits.request_bytes ({max})")));
        }
        let next = tokio::select! {
            next = timeout_at(deadline.min(silent_since + silence_allowed(limits)), body.frame()) => next,
            _ = looks.tick(), if bytes.len() >= UNCOUNTED_BYTES => {
                pace.look(&held, bytes.len())?;
                continue;
            }
        };
        let Some(frame) = next.map_err(|_| too_slow())? else { break };
        let frame = frame.map_err(|_| invalid("request", "its body is cut short, or its chunks are malformed"))?;
        if let Some(data) = frame.data_ref() {
            make_room(&mut held, bytes.len() + data.len())?;
            bytes.extend_from_slice(data);
            silent_since = Instant::now();
        }
    }
    Ok(Received { bytes: bytes.freeze(), _held: held })
}

pub fn parse_json(bytes: &[u8]) -> Result<Json, ApiError> {
    let text = decode(bytes, encoding_rs::UTF_8).map_err(|why| invalid("request", why))?;
    if text.len() > MAX_JSON_VALUES && count_json_values(&text) > MAX_JSON_VALUES {
        return Err(too_large(TOO_MANY_FIELDS));
    }
    serde_json::from_str(&text).map_err(|error| invalid("request", format!("it is not JSON: {error}")))
}
