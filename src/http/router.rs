//! Decides which protocol a request is of.

use std::convert::Infallible;
use std::sync::Arc;

use futures::FutureExt;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, Version};
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use super::guard::{self, AllowedHost, AllowedOrigin, Guard};
use super::response::{Response, not_found, refusal, whole, wrong_method};
use super::rpc;
use crate::fabric::Limits;
use crate::grpc::Handlers;

const PATHS: &str = "there is nothing at this path; call POST /tenter.v1.AgentService/<method>";

/// What a server offers over HTTP, and to which pages.
#[derive(Clone, Default)]
pub struct Options {
    pub allowed_origins: Vec<AllowedOrigin>,
    pub allowed_hosts: Vec<AllowedHost>,
}

pub struct Router {
    handlers: Handlers,
    services: Routes,
    guard: Guard,
}

/// A page needs the server's leave to send this content type, and can use HTTP/2 only under the server's certificate.
fn is_native_grpc(request: &Request<Body>) -> bool {
    let content_type = request.headers().get("content-type").map_or(&[][..], |value| value.as_bytes());
    let rest = content_type.strip_prefix(b"application/grpc");
    request.version() == Version::HTTP_2 && matches!(rest, Some([] | [b'+' | b';', ..]))
}

impl Router {
    pub fn new(handlers: Handlers, services: Routes, options: Options) -> Self {
        let guard = Guard { origins: options.allowed_origins, hosts: options.allowed_hosts };
        Self { handlers, services, guard }
    }

    pub fn limits(&self) -> &Limits {
        self.handlers.api.scheduler.limits()
    }

    pub fn is_draining(&self) -> bool {
        self.handlers.api.scheduler.health().borrow().draining
    }

    pub fn answer(
        self: &Arc<Self>,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response, Infallible>> + Send + Unpin + use<> {
        if is_native_grpc(&request) {
            return self.services.clone().oneshot(request).left_future();
        }
        let router = self.clone();
        async move { Ok(router.answer_http(request).await) }.boxed().right_future()
    }

    async fn answer_http(&self, request: Request<Body>) -> Response {
        let (head, body) = request.into_parts();
        let allowed_origin = self.guard.allowed_origin(&head);
        let mut response = match self.health(&head) {
            Some(health) => health,
            None => match self.guard.check(&head, self.handlers.api.access.needs_token()) {
                Err(stranger) => refusal(&stranger),
                Ok(()) if head.method == Method::OPTIONS && allowed_origin.is_some() => guard::preflight(&head.headers),
                Ok(()) => self.handlers.bounded(self.route(head, body).await),
            },
        };
        guard::mark(response.headers_mut(), allowed_origin);
        response
    }

    async fn route(&self, head: Parts, body: Body) -> Response {
        match head.uri.path() {
            path if path.starts_with("/tenter.v1.") => {
                rpc::answer(&self.handlers.api, &self.services, head, body).await
            }
            _ => refusal(&not_found(PATHS)),
        }
    }

    /// A probe has no token, and names the server by its address. So these paths are open to all.
    fn health(&self, head: &Parts) -> Option<Response> {
        let health = || *self.handlers.api.scheduler.health().borrow();
        let is_well = match head.uri.path() {
            "/livez" => health().is_live(),
            "/readyz" | "/healthz" => health().is_ready(),
            _ => return None,
        };
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            return Some(wrong_method("GET, HEAD"));
        }
        let mut response = whole("text/plain", if is_well { "serving\n" } else { "not serving\n" });
        *response.status_mut() = if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Some(response)
    }
}
