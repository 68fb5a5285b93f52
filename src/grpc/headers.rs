//! The headers that Tenter reads, and passes on to other replicas.

use tonic::Request;
use tonic::codegen::http::HeaderMap;

use crate::api::{Authorization, CallHeaders};

const RELAYED: &str = "tenter-relayed";

pub fn authorization(headers: &HeaderMap) -> Authorization {
    Authorization::new(headers.get("authorization").and_then(|value| Some(value.to_str().ok()?.to_owned())))
}

pub fn split<T>(mut request: Request<T>) -> (CallHeaders, T) {
    let checked_by_auth_layer = request.extensions_mut().remove::<Authorization>();
    let metadata = request.metadata();
    let text = |name: &str| Some(metadata.get(name)?.to_str().ok()?.to_owned());
    let headers = CallHeaders {
        authorization: checked_by_auth_layer.unwrap_or_else(|| Authorization::new(text("authorization"))),
        traceparent: text("traceparent"),
        tracestate: text("tracestate"),
        is_relayed: metadata.contains_key(RELAYED),
    };
    (headers, request.into_inner())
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
