//! Tells from a request's headers how its messages are written.

use std::time::Duration;

use hyper::Method;
use hyper::header::HeaderMap;
use hyper::http::request::Parts;
use prost_reflect::MethodDescriptor;

use crate::api::{ApiError, invalid};
use crate::grpc::text_of;
use crate::http::request::{media_type, unsupported_media_type};
use crate::http::response::{EVENT_STREAM, JSON};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Connect's unary form: each body is one bare message.
    Unary,
    /// A bare request, and server-sent events.
    Events,
    Connect,
    GrpcWeb,
    /// gRPC-Web in base64.
    GrpcWebText,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Protocol {
    pub framing: Framing,
    pub is_json: bool,
}

/// A response has the first content type of its protocol.
const CONTENT_TYPES: [(&str, Framing, bool); 10] = [
    (JSON, Framing::Unary, true),
    ("application/proto", Framing::Unary, false),
    ("application/connect+json", Framing::Connect, true),
    ("application/connect+proto", Framing::Connect, false),
    ("application/grpc-web+proto", Framing::GrpcWeb, false),
    ("application/grpc-web", Framing::GrpcWeb, false),
    ("application/grpc-web+json", Framing::GrpcWeb, true),
    ("application/grpc-web-text+proto", Framing::GrpcWebText, false),
    ("application/grpc-web-text", Framing::GrpcWebText, false),
    ("application/grpc-web-text+json", Framing::GrpcWebText, true),
];

impl Protocol {
    pub fn of(head: &Parts, method: &MethodDescriptor) -> Result<Self, ApiError> {
        let content_type = if head.method == Method::GET { JSON.to_owned() } else { media_type(&head.headers) };
        let Some(&(_, framing, is_json)) = CONTENT_TYPES.iter().find(|(name, ..)| *name == content_type) else {
            return Err(unsupported_media_type(match content_type.starts_with("application/grpc") {
                true => "native gRPC needs HTTP/2 all the way to the server; over HTTP/1.1, use gRPC-Web or Connect",
                false => "the content type is not known; use application/json, or one of Connect's or gRPC-Web's",
            }));
        };
        let name = method.name();
        match (framing, method.is_server_streaming()) {
            (Framing::Unary, true) if is_json && accepts_events(&head.headers) => {
                Ok(Self { framing: Framing::Events, is_json })
            }
            (Framing::Unary, true) => Err(unsupported_media_type(format!(
                "{name} answers with a stream; send JSON with `accept: {EVENT_STREAM}`, or use Connect's streaming"
            ))),
            (Framing::Connect, false) => {
                Err(unsupported_media_type(format!("{name} has one answer; use {JSON} or application/proto")))
            }
            _ => Ok(Self { framing, is_json }),
        }
    }

    pub fn content_type(self) -> &'static str {
        let found =
            CONTENT_TYPES.iter().find(|(_, framing, is_json)| (*framing, *is_json) == (self.framing, self.is_json));
        found.map_or(EVENT_STREAM, |(name, ..)| name)
    }
}

fn accepts_events(headers: &HeaderMap) -> bool {
    let mut accepted = headers.get_all("accept").iter().filter_map(|value| value.to_str().ok());
    accepted.any(|types| types.to_ascii_lowercase().contains(EVENT_STREAM))
}

/// How long the caller gives the whole call, in Connect's header or in gRPC's.
pub fn timeout(headers: &HeaderMap) -> Result<Option<Duration>, ApiError> {
    if let Some(text) = text_of(headers, "connect-timeout-ms") {
        let milliseconds = text.parse().map_err(|_| invalid("connect-timeout-ms", "it must be a whole number"))?;
        return Ok(Some(Duration::from_millis(milliseconds)));
    }
    let Some(text) = text_of(headers, "grpc-timeout") else { return Ok(None) };
    let malformed = || invalid("grpc-timeout", "it must be a whole number and one of the units H, M, S, m, u and n");
    let (count, unit) = text.split_at(text.len().saturating_sub(1));
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return Err(malformed()),
    };
    Ok(Some(unit * count.parse::<u32>().map_err(|_| malformed())?))
}
