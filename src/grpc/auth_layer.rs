//! Middleware in front of every `AgentService` handler. It refuses an unknown token before the body is read, and counts
//! the request and response bodies against `limits.buffer_bytes`. tonic refuses an oversized or undecodable request
//! itself, and this layer adds an `ErrorInfo` to those errors.

use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::server::NamedService;
use tower::{Service, ServiceExt};

use super::handlers::Handlers;
use super::headers::authorization;
use super::request_body::RequestBody;
use super::response_body::{Closing, ResponseBody};
use super::status::{invalid, refused};
use crate::api::{Api, Code};
use crate::proto::TOO_MANY_FIELDS;

#[derive(Clone)]
pub struct AuthLayer<S>(pub S, pub Handlers);

impl<S: NamedService> NamedService for AuthLayer<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for AuthLayer<S>
where
    S: Service<Request<RequestBody>, Response = Response<Body>, Error: Send + 'static, Future: Send + 'static>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Self(mut inner, Handlers { api: Api { scheduler, access, .. }, readers, .. }) = self.clone();
        let answer = async move {
            // The transcoder has checked it already, and a JWT's signature is slow to check.
            let authorization = request.extensions_mut().remove().unwrap_or_else(|| authorization(request.headers()));
            if let Err(stranger) = access.identify(&authorization).await {
                return Ok(Status::from(stranger).into_http());
            }
            request.extensions_mut().insert(authorization);
            let limits = scheduler.limits();
            let held = scheduler.buffers().requests.hold();
            let request = request
                .map(|body| RequestBody::new(body, held, limits.request_bytes.0, limits.stalled_send_s.duration()));
            let (head, body) = explain(inner.ready().await?.call(request).await?).into_parts();
            let body = Body::new(ResponseBody::new(body, readers, &head.extensions, Closing::WithStatus));
            Ok(Response::from_parts(head, body))
        };
        answer.boxed()
    }
}

fn explain(response: Response<Body>) -> Response<Body> {
    let Some(status) = Status::from_header_map(response.headers()).filter(|status| status.details().is_empty()) else {
        return response;
    };
    match (status.code(), status.message().strip_prefix("failed to decode Protobuf message: ")) {
        _ if status.message() == TOO_MANY_FIELDS => {
            refused(Code::ResourceExhausted, "REQUEST_TOO_LARGE", Some("request"), TOO_MANY_FIELDS).into_http()
        }
        (tonic::Code::OutOfRange | tonic::Code::ResourceExhausted, _) => {
            let message = format!("the request is over limits.request_bytes ({})", status.message());
            refused(Code::ResourceExhausted, "REQUEST_TOO_LARGE", Some("request"), message).into_http()
        }
        (_, Some(cause)) => {
            // prost names the place from the inside out: `Assignment.goal: SpawnRequest.assignment: why`.
            let (places, why): (Vec<&str>, Vec<&str>) =
                cause.split(": ").partition(|part| part.contains('.') && !part.contains(' '));
            let fields: Vec<&str> = places.iter().rev().filter_map(|place| place.rsplit('.').next()).collect();
            invalid(&if fields.is_empty() { "request".to_owned() } else { fields.join(".") }, why.join(": "))
                .into_http()
        }
        _ => response,
    }
}
