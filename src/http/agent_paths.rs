//! The paths of A2A and MCP. Each checks the token, reads the body within the port's limits, and hands the message on.

use std::time::Duration;

use bytes::Bytes;
use hyper::header;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::{Value as Json, json};
use tokio::time::{Instant, interval_at};
use tokio_stream::StreamExt;
use tonic::body::Body;

use super::guard::{authority, host_of};
use super::request::{media_type, parse_json, query_parameter, receive, unsupported_media_type};
use super::response::{
    EVENT_STREAM, JSON, Response, not_found, refusal, refusal_with, streamed, whole_json, wrong_method,
};
use crate::a2a::{self, Agent, Answer};
use crate::api::{Api, ApiError, CallHeaders, Code, needs_format_2, refused};
use crate::grpc::{call_headers, text_of};
use crate::mcp_server::McpOverHttp;
use crate::proto::Profile;
use crate::run_report::{find_profile, profiles};
use crate::util::blocking::if_large;

pub const CARD: &str = "/.well-known/agent-card.json";
/// Where an MCP client learns who issues its tokens (RFC 9728).
pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

// JSON-RPC's error codes.
const PARSE_ERROR: i32 = -32700;
const SERVER_ERROR: i32 = -32000;
/// Bounds a message's `id` and `_meta` together.
const KEPT_BYTES: usize = 16 << 10;
/// A2A's official Python client gives up on a stream that is silent for 5 s.
const A2A_SILENCE: Duration = Duration::from_secs(3);

/// The JSON-RPC response that carries `result`, which is JSON or its text.
fn success(id: &Json, result: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// A request to one of these paths, without its body.
pub struct AgentRequest<'a> {
    pub api: &'a Api,
    pub head: Parts,
    pub is_tls: bool,
}

impl AgentRequest<'_> {
    /// The server's address, as the caller has written it. A caller that forges a proxy's headers misleads only itself.
    fn base_url(&self) -> String {
        let forwarded = |name| text_of(&self.head.headers, name)?.split(',').next().map(str::trim);
        let is_tls = forwarded("x-forwarded-proto").map_or(self.is_tls, |scheme| scheme.eq_ignore_ascii_case("https"));
        let (scheme, usual_port) = if is_tls { ("https", 443) } else { ("http", 80) };
        let Some(host) = forwarded("x-forwarded-host").and_then(authority).or_else(|| host_of(&self.head)) else {
            return String::new();
        };
        let port = host.port_u16().or_else(|| forwarded("x-forwarded-port")?.parse().ok());
        let port = port.filter(|port| *port != usual_port).map(|port| format!(":{port}")).unwrap_or_default();
        let prefix = forwarded("x-forwarded-prefix").filter(|prefix| prefix.starts_with('/')).unwrap_or_default();
        format!("{scheme}://{}{port}{}", host.host(), prefix.trim_end_matches('/'))
    }

    async fn admit(&self, protocol: &str) -> Result<CallHeaders, ApiError> {
        let headers = call_headers(&self.head.headers);
        self.api.access.identify(&headers.authorization).await?;
        if self.api.scheduler.is_migrated() { Ok(headers) } else { Err(needs_format_2(protocol)) }
    }

    async fn message(&self, body: Body) -> Result<Json, ApiError> {
        if ![JSON, "application/a2a+json"].contains(&&*media_type(&self.head.headers)) {
            return Err(unsupported_media_type(format!("the content type must be {JSON}")));
        }
        let received = receive(self.api, &self.head.headers, body).await?;
        let bytes = received.bytes.clone();
        let message = if_large(bytes.len(), move || parse_json(&bytes)).await?;
        // These stay in memory for as long as the call lasts, when its body is no longer counted.
        let kept = [&message["id"], &message["params"]["_meta"]];
        if kept.iter().map(|part| part.to_string().len()).sum::<usize>() > KEPT_BYTES {
            return Err(refused(
                Code::ResourceExhausted,
                "REQUEST_TOO_LARGE",
                None,
                "`id` and `_meta` may have 16 KiB",
            ));
        }
        Ok(message)
    }

    /// An empty `name` stands for the caller's default profile.
    async fn profile(&self, headers: &CallHeaders, name: &str) -> Result<Profile, ApiError> {
        if let Some(profile) = find_profile(self.api, headers, name).await? {
            return Ok(profile);
        }
        let paths: Vec<_> =
            profiles(self.api, headers).await?.0.iter().map(|one| format!("/a2a/{}", one.name)).collect();
        let why = if name.is_empty() { "the config has no one root" } else { "there is no such agent" };
        Err(not_found(format!("{why}; the agents are at {}", paths.join(", "))))
    }

    fn agent_url(&self, name: &str) -> String {
        format!("{}/a2a/{name}", self.base_url()).trim_end_matches('/').to_owned()
    }

    pub async fn a2a_card(&self, name: &str) -> Response {
        if ![Method::GET, Method::HEAD].contains(&self.head.method) {
            return wrong_method("GET, HEAD");
        }
        let card = async {
            if self.api.access.needs_token() && !self.head.headers.contains_key(header::AUTHORIZATION) {
                return Ok(a2a::public_card(self.api, &self.agent_url(name)));
            }
            let profile = self.profile(&self.admit("A2A").await?, name).await?;
            Ok(a2a::card(self.api, &self.agent_url(&profile.name), &profile))
        };
        card.await.map_or_else(|error: ApiError| refusal(&error), whole_json)
    }

    pub async fn a2a(&self, name: &str, body: Body) -> Response {
        if self.head.method != Method::POST {
            return wrong_method("POST");
        }
        let mut id = Json::Null;
        let answer = async {
            let headers = self.admit("A2A").await?;
            let profile = self.profile(&headers, name).await?;
            let request = self.message(body).await.map_err(a2a::Error::of_body)?;
            id = request.get("id").filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
            let version = text_of(&self.head.headers, "a2a-version").map(str::to_owned);
            let version = version.or_else(|| query_parameter(&self.head, "A2A-Version"));
            let room = self.api.scheduler.buffers().streams.hold();
            let agent = Agent { api: self.api.clone(), headers, url: self.agent_url(&profile.name), profile, room };
            agent.call(version.as_deref(), request).await
        };
        let answer = answer.await;
        match answer {
            Ok(Answer::One(result)) => whole_json(success(&id, result)),
            Ok(Answer::Stream(results)) => {
                let pause = A2A_SILENCE.min(self.api.scheduler.limits().heartbeat_s.duration());
                let events =
                    results.timeout_repeating(interval_at(Instant::now() + pause, pause)).map(move |next| match next {
                        Ok(Ok(result)) => Bytes::from(format!("data: {}\n\n", success(&id, result))),
                        Ok(Err(error)) => format!("data: {}\n\n", error.to_response(&id)).into(),
                        Err(_silent) => Bytes::from_static(b":\n\n"),
                    });
                streamed(EVENT_STREAM, events)
            }
            Err(error) => match error.refusal() {
                Some(cause) => refusal_with(cause, &error.to_response(&id)),
                None => whole_json(error.to_response(&id)),
            },
        }
    }

    pub async fn mcp(&self, mcp: &McpOverHttp, body: Body) -> Response {
        let headers = match self.admit("MCP").await {
            Ok(headers) => headers,
            Err(error) => return self.mcp_refusal(SERVER_ERROR, &error),
        };
        // There is no stream to GET, and no session to DELETE.
        if self.head.method != Method::POST {
            return wrong_method("POST");
        }
        let message = match self.message(body).await {
            Ok(message) => message,
            Err(error) => {
                let code = if error.reason.as_deref() == Some("INVALID_FIELD") { PARSE_ERROR } else { SERVER_ERROR };
                return self.mcp_refusal(code, &error);
            }
        };
        let served = mcp.post(headers, self.head.clone(), message).await;
        served.unwrap_or_else(|error| self.mcp_refusal(SERVER_ERROR, &error))
    }

    fn mcp_refusal(&self, code: i32, error: &ApiError) -> Response {
        let written = json!({"code": code, "message": error.message, "data": error.info_as_json()});
        let mut response = refusal_with(error, &json!({"jsonrpc": "2.0", "id": null, "error": written}));
        // A client takes 404 to mean that its session has ended.
        if error.code == Code::NotFound {
            *response.status_mut() = StatusCode::BAD_REQUEST;
        }
        if error.code == Code::Unauthenticated && self.api.access.issuer().is_some() {
            let challenge = format!(r#"Bearer resource_metadata="{}{RESOURCE_METADATA}/mcp""#, self.base_url());
            if let Ok(challenge) = challenge.try_into() {
                response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
            }
        }
        response
    }

    pub fn mcp_resource_metadata(&self) -> Response {
        let Some(issuer) = self.api.access.issuer() else {
            return refusal(&not_found("this server has no --oidc-issuer, so a client must be given its token"));
        };
        let metadata = json!({
            "resource": format!("{}/mcp", self.base_url()),
            "authorization_servers": [issuer.url()],
            "bearer_methods_supported": ["header"],
        });
        whole_json(metadata)
    }
}
