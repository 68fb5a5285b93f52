//! Responses that several protocols share. A refusal is written as Connect writes it.

use std::convert::Infallible;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use hyper::StatusCode;
use hyper::header::{self, HeaderValue};
use prost::Message;
use serde_json::{Value as Json, json};
use tonic::Status;
use tonic::body::Body;

use crate::api::{ApiError, Code, refused};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";
const ERROR_INFO: &str = "google.rpc.ErrorInfo";

pub type Response = hyper::Response<Body>;

/// Connect's name and HTTP status for each gRPC code, by its number from 1.
const CODES: [(&str, u16); 16] = [
    ("canceled", 499),
    ("unknown", 500),
    ("invalid_argument", 400),
    ("deadline_exceeded", 504),
    ("not_found", 404),
    ("already_exists", 409),
    ("permission_denied", 403),
    ("resource_exhausted", 429),
    ("failed_precondition", 400),
    ("aborted", 409),
    ("out_of_range", 400),
    ("unimplemented", 501),
    ("internal", 500),
    ("unavailable", 503),
    ("data_loss", 500),
    ("unauthenticated", 401),
];

pub fn whole(content_type: &'static str, bytes: impl Into<Bytes>) -> Response {
    let bytes = bytes.into();
    let length = bytes.len();
    let mut response = Response::new(Body::new(Full::new(bytes)));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    response
}

/// `body` is JSON, or its text.
pub fn whole_json(body: impl std::fmt::Display) -> Response {
    whole(JSON, format!("{body}\n"))
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

pub fn streamed(content_type: &'static str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let frames = chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    // nginx would otherwise hold the stream back until its buffer is full.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

fn name_and_status(status: &Status) -> (&'static str, u16) {
    CODES[(status.code() as usize).saturating_sub(1)]
}

pub fn error_json(error: &ApiError) -> Json {
    let status = Status::from(error.clone());
    let mut details = tonic_types::pb::Status::decode(status.details()).unwrap_or_default().details;
    // A script can then find the reason in the same place each time.
    details.sort_by_key(|detail| !detail.type_url.ends_with(ERROR_INFO));
    let details = details.iter().map(|detail| {
        let name = detail.type_url.rsplit('/').next().unwrap_or_default();
        let mut written = json!({"type": name, "value": STANDARD_NO_PAD.encode(&detail.value)});
        if name == ERROR_INFO {
            written["debug"] = error.info_as_json();
        }
        written
    });
    json!({"code": name_and_status(&status).0, "message": error.message, "details": details.collect::<Json>()})
}

pub fn refusal(error: &ApiError) -> Response {
    refusal_with(error, &error_json(error))
}

/// The status and headers of `error`, with a body in another protocol's form.
pub fn refusal_with(error: &ApiError, body: &Json) -> Response {
    let mut response = whole_json(body);
    let status = match error.reason.as_deref() {
        Some("METHOD_NOT_ALLOWED") => 405,
        Some("REQUEST_TOO_SLOW") => 408,
        Some("REQUEST_TOO_LARGE") => 413,
        Some("UNSUPPORTED_MEDIA_TYPE") => 415,
        Some("PATH_NOT_FOUND") => 404,
        _ => name_and_status(&error.clone().into()).1,
    };
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let headers = response.headers_mut();
    if let Some(delay) = error.retry_delay {
        headers.insert(header::RETRY_AFTER, (delay.as_secs_f64().ceil() as u64).into());
    }
    if error.code == Code::Unauthenticated {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

pub fn not_found(why: impl std::fmt::Display) -> ApiError {
    refused(Code::Unimplemented, "PATH_NOT_FOUND", None, why)
}

pub fn wrong_method(allowed: &'static str) -> Response {
    let message = format!("this path takes only {allowed}");
    let mut response = refusal(&refused(Code::Unimplemented, "METHOD_NOT_ALLOWED", None, message));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}
