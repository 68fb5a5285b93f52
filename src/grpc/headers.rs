//! The headers that Tenter reads, and passes on to other replicas.

use tonic::Request;
use tonic::codegen::http::HeaderMap;

use crate::api::{Authorization, CallHeaders};

const RELAYED: &str = "tenter-relayed";

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn authorization(headers: &HeaderMap) -> Authorization {
    Authorization::new(text_of(headers, "authorization").map(str::to_owned))
}

/// The headers of a call that no replica has relayed.
pub fn call_headers(headers: &HeaderMap) -> CallHeaders {
    CallHeaders {
        authorization: authorization(headers),
        traceparent: text_of(headers, "traceparent").map(str::to_owned),
        tracestate: text_of(headers, "tracestate").map(str::to_owned),
        is_relayed: false,
    }
}

pub fn split<T>(request: Request<T>) -> (CallHeaders, T) {
    let (metadata, mut extensions, message) = request.into_parts();
    let sent = metadata.into_headers();
    let mut headers = CallHeaders { is_relayed: sent.contains_key(RELAYED), ..call_headers(&sent) };
    if let Some(checked_by_auth_layer) = extensions.remove() {
        headers.authorization = checked_by_auth_layer;
    }
    (headers, message)
}

/// Builds a request for another replica, with the caller's headers and the mark that stops a second relay.
pub fn relayed<T>(headers: &CallHeaders, message: T) -> Request<T> {
    let mut request = passed_on(headers, message);
    request.metadata_mut().insert(RELAYED, 1.into());
    request
}

/// The same without the mark, for a replica that may have to relay it.
pub fn passed_on<T>(headers: &CallHeaders, message: T) -> Request<T> {
    let mut request = Request::new(message);
    let CallHeaders { authorization: Authorization { header, .. }, traceparent, tracestate, .. } = headers;
    for (name, text) in [("authorization", header), ("traceparent", traceparent), ("tracestate", tracestate)] {
        if let Some(value) = text.as_ref().and_then(|text| text.parse().ok()) {
            request.metadata_mut().insert(name, value);
        }
    }
    request
}
