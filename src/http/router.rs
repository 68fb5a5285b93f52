//! Hands each request to the protocol that its path and content type name.

use std::convert::Infallible;
use std::sync::Arc;

use futures::FutureExt;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode, Version};
use tonic::body::Body;
use tonic::service::Routes;
use tower::ServiceExt;

use super::agent_paths::{AgentRequest, CARD, RESOURCE_METADATA};
use super::guard::{self, AllowedHost, AllowedOrigin, Guard};
use super::response::{Response, not_found, refusal, whole, wrong_method};
use super::{console, rpc};
use crate::fabric::Limits;
use crate::grpc::{Handlers, HasRoom};
use crate::mcp_server::McpOverHttp;

const NO_SUCH_PATH: &str = "there is nothing at this path; call POST /tenter.v1.AgentService/<method>";

/// What a server offers over HTTP, and to which pages.
#[derive(Clone, Default)]
pub struct Options {
    pub allowed_origins: Vec<AllowedOrigin>,
    pub allowed_hosts: Vec<AllowedHost>,
    pub a2a: bool,
    pub mcp: bool,
    pub no_console: bool,
}

pub struct Router {
    handlers: Handlers,
    services: Routes,
    guard: Guard,
    is_tls: bool,
    a2a: bool,
    mcp: Option<McpOverHttp>,
    has_console: bool,
}

/// The paths of A2A and MCP. An empty name stands for the caller's default profile.
enum AgentPath<'a> {
    Card(&'a str),
    /// Where a client looks that resolves the card's path against `/a2a/<profile>`. It must not get the root's card.
    CardBesideAgents,
    Agent(&'a str),
    Mcp,
    McpResourceMetadata,
}

impl<'a> AgentPath<'a> {
    fn at(path: &'a str) -> Option<Self> {
        let agent = |path: &'a str| match path.strip_prefix("/a2a")? {
            "" => Some(""),
            rest => rest.strip_prefix('/').filter(|name| !name.contains('/')),
        };
        match path.trim_end_matches('/') {
            "/mcp" => Some(Self::Mcp),
            CARD => Some(Self::Card("")),
            path if path.strip_suffix(CARD) == Some("/a2a") => Some(Self::CardBesideAgents),
            path if matches!(path.strip_prefix(RESOURCE_METADATA), Some("" | "/mcp")) => {
                Some(Self::McpResourceMetadata)
            }
            path => {
                path.strip_suffix(CARD).map_or_else(|| agent(path).map(Self::Agent), |rest| agent(rest).map(Self::Card))
            }
        }
    }
}

/// Native gRPC skips the guard. A page can send its content type only after a CORS preflight, and can use HTTP/2 only
/// under the server's certificate.
fn is_native_grpc(request: &Request<Body>) -> bool {
    let content_type = request.headers().get("content-type").map_or(&[][..], |value| value.as_bytes());
    let rest = content_type.strip_prefix(b"application/grpc");
    request.version() == Version::HTTP_2 && matches!(rest, Some([] | [b'+' | b';', ..]))
}

impl Router {
    pub fn new(handlers: Handlers, services: Routes, options: Options, is_tls: bool) -> Self {
        let guard = Guard { origins: options.allowed_origins, hosts: options.allowed_hosts };
        let mcp = options.mcp.then(|| McpOverHttp::new(handlers.api.clone()));
        Self { handlers, services, guard, is_tls, a2a: options.a2a, mcp, has_console: !options.no_console }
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
        let is_head = head.method == Method::HEAD;
        let mut response = match self.health(&head) {
            Some(health) => health,
            None => match self.guard.check(&head, self.handlers.api.access.needs_token()) {
                Err(error) => {
                    tracing::debug!(why = ?error.message, "an HTTP request was refused");
                    refusal(&error)
                }
                Ok(()) if head.method == Method::OPTIONS && allowed_origin.is_some() => guard::preflight(&head.headers),
                Ok(()) => {
                    let mut response = self.route(head, body).await;
                    // Each protocol has found room for a large message, or refused it in its own words.
                    response.extensions_mut().insert(HasRoom);
                    self.handlers.bounded(response)
                }
            },
        };
        guard::add_browser_headers(response.headers_mut(), allowed_origin);
        // hyper leaves the body out by itself only in HTTP/1.1.
        if is_head { response.map(|_| Body::empty()) } else { response }
    }

    async fn route(&self, head: Parts, body: Body) -> Response {
        let api = &self.handlers.api;
        if head.uri.path().starts_with("/tenter.v1.") {
            return rpc::answer(api, &self.services, head, body).await;
        }
        match console::File::at(head.uri.path()) {
            Some(file) if self.has_console => return file.answer(&head).await,
            Some(_) => return refusal(&not_found("the console is off; serve without --no-console")),
            None => {}
        }
        let request = AgentRequest { api, head, is_tls: self.is_tls };
        match (AgentPath::at(request.head.uri.path()), &self.mcp) {
            (None, _) => refusal(&not_found(NO_SUCH_PATH)),
            (Some(AgentPath::Card(_) | AgentPath::CardBesideAgents | AgentPath::Agent(_)), _) if !self.a2a => {
                refusal(&not_found("A2A is off; serve with --a2a"))
            }
            (Some(AgentPath::Card(name)), _) => request.a2a_card(name).boxed().await,
            (Some(AgentPath::CardBesideAgents), _) => {
                refusal(&not_found("end an agent's URL with a slash: /a2a/<profile>/"))
            }
            (Some(AgentPath::Agent(name)), _) => request.a2a(name, body).boxed().await,
            (Some(_), None) => refusal(&not_found("MCP is off; serve with --mcp")),
            (Some(AgentPath::Mcp), Some(mcp)) => request.mcp(mcp, body).boxed().await,
            (Some(AgentPath::McpResourceMetadata), _) => request.mcp_resource_metadata(),
        }
    }

    /// A probe has no token, and names the server by its address. So these paths are open to all.
    fn health(&self, head: &Parts) -> Option<Response> {
        let health = || *self.handlers.api.scheduler.health().borrow();
        let is_serving = match head.uri.path() {
            "/livez" => health().is_live(),
            "/readyz" | "/healthz" => health().is_ready(),
            _ => return None,
        };
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            return Some(wrong_method("GET, HEAD"));
        }
        let mut response = whole("text/plain", if is_serving { "serving\n" } else { "not serving\n" });
        *response.status_mut() = if is_serving { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        Some(response)
    }
}
