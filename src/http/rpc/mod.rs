//! Connect, gRPC-Web and server-sent events. One transcoder turns each into a call of the gRPC service in this process,
//! by the descriptors alone. So a new RPC needs no code here, and has the same rules and limits in every protocol.

mod decode;
mod encode;
mod protocol;
mod replies;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use hyper::{Method, Request};
use prost_reflect::MethodDescriptor;
use tokio::time::Instant;
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use self::decode::Resumption;
use self::encode::Encoder;
use self::protocol::{Framing, Protocol};
use self::replies::Replies;
use super::request::{query_parameter, receive};
use super::response::{Response, not_found, refusal, streamed, whole, wrong_method};
use crate::api::{Api, ApiError, Code, refused};
use crate::grpc;
use crate::proto::descriptors;
use crate::util::blocking::if_large;

/// A browser's `EventSource` can only GET. These calls change nothing.
const OPEN_TO_GET: [&str; 2] = ["Watch", "WatchRuns"];
const PASSED_ON: [&str; 3] = ["authorization", "traceparent", "tracestate"];

pub async fn answer(api: &Api, services: &Routes, head: Parts, body: Body) -> Response {
    let method = match method_at(head.uri.path()) {
        Ok(method) => method,
        Err(unknown) => return refusal(&unknown),
    };
    let takes_get = OPEN_TO_GET.contains(&method.name());
    if head.method != Method::POST && !(head.method == Method::GET && takes_get) {
        return wrong_method(if takes_get { "GET, POST" } else { "POST" });
    }
    let protocol = match Protocol::of(&head, &method) {
        Ok(protocol) => protocol,
        Err(unknown) => return refusal(&unknown),
    };
    let call = Call { api, method, protocol, head };
    let refused = match call.make(services, body).await {
        Ok(response) => return response,
        Err(refused) => refused,
    };
    match protocol.framing {
        // An `EventSource` gives up for good at any status but 200, also where it only has to come back later.
        Framing::Events
            if call.head.method == Method::GET
                && (refused.code == Code::Unavailable || refused.retry_delay.is_some()) => {}
        Framing::Unary | Framing::Events => return refusal(&refused),
        Framing::Connect | Framing::GrpcWeb | Framing::GrpcWebText => {}
    }
    whole(protocol.content_type(), encode::ending(protocol, Some(&refused)))
}

fn method_at(path: &str) -> Result<MethodDescriptor, ApiError> {
    let (service, name) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    let service = descriptors().get_service_by_name(service);
    let service =
        service.ok_or_else(|| not_found("there is no such service; the usual one is tenter.v1.AgentService"))?;
    let method = service.methods().find(|method| method.name() == name).ok_or_else(|| {
        let names: Vec<String> = service.methods().map(|method| method.name().to_owned()).collect();
        not_found(format!("there is no such method; {} has {}", service.name(), names.join(", ")))
    })?;
    if method.is_client_streaming() {
        let message = format!("{name} streams both ways, which takes native gRPC");
        return Err(refused(Code::Unimplemented, "NOT_SUPPORTED", None, message));
    }
    Ok(method)
}

struct Call<'a> {
    api: &'a Api,
    method: MethodDescriptor,
    protocol: Protocol,
    head: Parts,
}

impl Call<'_> {
    async fn make(&self, services: &Routes, body: Body) -> Result<Response, ApiError> {
        let deadline = protocol::timeout(&self.head.headers)?.and_then(|timeout| Instant::now().checked_add(timeout));
        let authorization = grpc::call_headers(&self.head.headers).authorization;
        self.api.access.identify(&authorization).await?;
        let resumption = Resumption::of(&self.head.headers, self.protocol)?;
        let mut request = self.grpc_request(self.message(body, resumption).await?);
        request.extensions_mut().insert(authorization);

        let Ok(response) = replies::within(deadline, services.clone().oneshot(request)).await?;
        let (reply_head, reply_body) = response.into_parts();
        let replies = Replies::new(&reply_head.headers, reply_body, deadline)?;
        let encoder = Encoder { protocol: self.protocol, output: self.method.output(), resumption };
        let mut response = match self.protocol.framing {
            Framing::Unary => whole(self.protocol.content_type(), encoder.only_message(replies).await?),
            _ => streamed(self.protocol.content_type(), encoder.stream(replies)),
        };
        *response.extensions_mut() = reply_head.extensions;
        Ok(response)
    }

    /// The request's message, framed as gRPC frames it.
    async fn message(&self, body: Body, resumption: Option<Resumption>) -> Result<Bytes, ApiError> {
        let received = receive(self.api, &self.head.headers, body).await?;
        let bytes = match self.head.method {
            Method::GET => query_parameter(&self.head, "message").unwrap_or_default().into(),
            _ => received.bytes.clone(),
        };
        let protocol = self.protocol;
        let input = self.method.input();
        if_large(bytes.len(), move || decode::grpc_frame(bytes, protocol, input, resumption)).await
    }

    fn grpc_request(&self, frame: Bytes) -> Request<Body> {
        let mut request = Request::new(Body::new(Full::new(frame)));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.head.uri.clone();
        let headers = request.headers_mut();
        headers.insert("content-type", HeaderValue::from_static("application/grpc"));
        headers.insert("te", HeaderValue::from_static("trailers"));
        for name in PASSED_ON {
            if let Some(value) = self.head.headers.get(name) {
                headers.insert(name, value.clone());
            }
        }
        request
    }
}
