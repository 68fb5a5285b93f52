//! The paths of A2A and MCP. Each checks the token, reads the body within the port's limits, and hands the message on.

use bytes::Bytes;
use futures::StreamExt;
use hyper::Method;
use hyper::header;
use hyper::http::request::Parts;
use serde_json::{Value as Json, json};
use tonic::body::Body;

use super::guard::host_of;
use super::request::{media_type, parse_json, query_parameter, receive, text_of, unsupported_media_type};
use super::response::{EVENT_STREAM, JSON, Response, not_found, refusal, refusal_with, streamed, whole, wrong_method};
use crate::a2a::{self, Agent, Answer};
use crate::api::{Api, ApiError, CallHeaders, Code, needs_format_2};
use crate::grpc::call_headers;
use crate::mcp_server::McpOverHttp;
use crate::proto::Profile;
use crate::run_report::{find_profile, profiles};
use crate::util::blocking::if_large;

pub const CARD: &str = "/.well-known/agent-card.json";
/// Where an MCP client learns who issues its tokens (RFC 9728).
pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

pub struct Visit<'a> {
    pub api: &'a Api,
    pub head: Parts,
    pub is_tls: bool,
}

impl Visit<'_> {
    /// The server's address, as the caller has written it.
    fn base_url(&self) -> String {
        let forwarded = text_of(&self.head.headers, "x-forwarded-proto").and_then(|all| all.split(',').next());
        let is_tls = forwarded.map_or(self.is_tls, |scheme| scheme.trim().eq_ignore_ascii_case("https"));
        let host = host_of(&self.head).map(|host| host.to_string()).unwrap_or_default();
        format!("{}://{host}", if is_tls { "https" } else { "http" })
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
        if_large(bytes.len(), move || parse_json(&bytes)).await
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
        card.await.map_or_else(|error: ApiError| refusal(&error), |card| whole(JSON, format!("{card}\n")))
    }

    pub async fn a2a(&self, name: &str, body: Body) -> Response {
        if self.head.method != Method::POST {
            return wrong_method("POST");
        }
        let mut id = Json::Null;
        let answer = async {
            let headers = self.admit("A2A").await?;
            let profile = self.profile(&headers, name).await?;
            let request = self.message(body).await.map_err(a2a::Error::not_json)?;
            id = request.get("id").filter(|id| id.is_string() || id.is_number()).cloned().unwrap_or_default();
            let version = text_of(&self.head.headers, "a2a-version").map(str::to_owned);
            let version = version.or_else(|| query_parameter(&self.head, "A2A-Version"));
            let agent = Agent { api: self.api.clone(), headers, url: self.agent_url(&profile.name), profile };
            agent.call(version.as_deref(), request).await
        };
        let answer = answer.await;
        let success = |id: &Json, result| json!({"jsonrpc": "2.0", "id": id, "result": result});
        match answer {
            Ok(Answer::One(result)) => whole(JSON, format!("{}\n", success(&id, result))),
            Ok(Answer::Stream(results)) => {
                let event = move |next: Result<Option<Json>, a2a::Error>| match next {
                    Ok(Some(result)) => Bytes::from(format!("data: {}\n\n", success(&id, result))),
                    Ok(None) => Bytes::from_static(b":\n\n"),
                    Err(error) => format!("data: {}\n\n", error.to_response(&id)).into(),
                };
                streamed(EVENT_STREAM, results.map(event))
            }
            Err(error) => match error.refusal() {
                Some(refused) => refusal_with(refused, &error.to_response(&id)),
                None => whole(JSON, format!("{}\n", error.to_response(&id))),
            },
        }
    }

    pub async fn mcp(&self, mcp: &McpOverHttp, body: Body) -> Response {
        let mut is_parsing = false;
        let served = async {
            let headers = self.admit("MCP").await?;
            // There is no stream to GET, and no session to DELETE.
            if self.head.method != Method::POST {
                return Ok(wrong_method("POST"));
            }
            is_parsing = true;
            let message = self.message(body).await?;
            is_parsing = false;
            mcp.post(headers, self.head.clone(), message).await
        };
        let error: ApiError = match served.await {
            Ok(response) => return response,
            Err(error) => error,
        };
        let code = if is_parsing && error.reason.as_deref() == Some("INVALID_FIELD") { -32700 } else { -32000 };
        let written = json!({"code": code, "message": error.message, "data": error.info_as_json()});
        let mut response = refusal_with(&error, &json!({"jsonrpc": "2.0", "id": null, "error": written}));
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
        whole(JSON, format!("{metadata}\n"))
    }
}
