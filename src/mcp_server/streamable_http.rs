//! MCP's Streamable HTTP, with nothing kept between requests, so that any replica serves any of them.
//!
//! Revisions before 2026-07-28 need a session for two things. A client's reply to a question names the question by its id.
//! Its cancel names the call, whose run is found by a `request_id` that is made from the session's id and the call's.
//! The session's id itself only says whether the client can ask its user, and gives no access.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::header::HeaderValue;
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;
use tonic::body::Body;

use super::call::CANCEL_REASON;
use super::call_context::{Defaults, InSession, OverHttp, takes_forms};
use super::handler::Handler;
use super::questions::answer;
use crate::api::{Api, ApiError, CallHeaders};
use crate::run_report::cancel_run;
use crate::runtime::Held;

const SESSION_ID: &str = "mcp-session-id";
/// Ends the id of a session whose client takes elicitations.
const CAN_ASK: &str = ".ask";
/// A cancel can overtake its call. So the run is looked for this often, with this pause.
const CANCEL_ATTEMPTS: u32 = 20;
const CANCEL_PAUSE: Duration = Duration::from_millis(100);

pub struct McpOverHttp {
    api: Api,
    service: StreamableHttpService<Handler, NeverSessionManager>,
}

fn request_id(session: &HeaderValue, call: &Json) -> String {
    let hash = Sha256::new_with_prefix(session).chain_update(" ").chain_update(call.to_string()).finalize();
    format!("mcp-{}", hex::encode(&hash[..16]))
}

fn new_session(initialize: &Json) -> Option<HeaderValue> {
    let declared = serde_json::from_value(initialize["params"]["capabilities"]["elicitation"].clone());
    let mark = if declared.as_ref().is_ok_and(takes_forms) { CAN_ASK } else { "" };
    format!("{}{mark}", uuid::Uuid::new_v4().simple()).parse().ok()
}

fn accepted() -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}

impl McpOverHttp {
    pub fn new(api: Api) -> Self {
        let limits = api.scheduler.limits();
        // The port's own guard and limits have seen each request already.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_sse_retry(None)
            .with_sse_keep_alive(Some(limits.heartbeat_s.duration()));
        let handler = Handler { api: api.clone(), defaults: Defaults::default() };
        Self { api, service: StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config) }
    }

    /// Serves the POST of one JSON-RPC message.
    pub async fn post(&self, headers: CallHeaders, mut head: Parts, message: Json) -> Result<Response<Body>, ApiError> {
        let version = head.headers.get("mcp-protocol-version");
        let has_sessions =
            version.is_none_or(|version| version.as_bytes() < ProtocolVersion::V_2026_07_28.as_str().as_bytes());
        let session = head.headers.get(SESSION_ID).filter(|_| has_sessions).cloned();
        match (message["method"].as_str(), message["id"].as_str(), &session) {
            (None, Some(question_id), Some(_)) => {
                return answer(&self.api, &headers, question_id, &message["result"]).await.map(|()| accepted());
            }
            (Some("notifications/cancelled"), _, Some(session)) => {
                let request_id = request_id(session, &message["params"]["requestId"]);
                return self.cancel(headers, &request_id).await.map(|()| accepted());
            }
            _ => {}
        }
        let (stream, extra) = mpsc::unbounded_channel();
        let session = session.map(|id| InSession {
            request_id: request_id(&id, &message["id"]),
            can_ask: id.as_bytes().ends_with(CAN_ASK.as_bytes()),
            stream,
        });
        let room = Arc::default();
        head.extensions.insert(OverHttp { headers, session, room: Arc::clone(&room) });
        let new_session = (message["method"] == "initialize").then(|| new_session(&message)).flatten();
        let request = Request::from_parts(head, Full::new(Bytes::from(message.to_string())));
        // The message may be large, and the response may not begin for hours.
        drop(message);
        let mut response = self.service.handle(request).await.map(|body| with_extra(Body::new(body), extra, room));
        if let Some(id) = new_session.filter(|_| response.status().is_success()) {
            response.headers_mut().insert(SESSION_ID, id);
        }
        Ok(response)
    }

    async fn cancel(&self, headers: CallHeaders, request_id: &str) -> Result<(), ApiError> {
        for _ in 0..CANCEL_ATTEMPTS {
            if let Some(spawned) = self.api.outcome_of_request(&headers, "", request_id).await? {
                return cancel_run(&self.api, &headers, &spawned.thread_id, CANCEL_REASON).await;
            }
            tokio::time::sleep(CANCEL_PAUSE).await;
        }
        Ok(())
    }
}

/// Puts the call's own messages between rmcp's, each frame of which is a whole event.
fn with_extra(body: Body, mut extra: mpsc::UnboundedReceiver<Option<Json>>, room: Arc<OnceLock<Held>>) -> Body {
    let mut frames = body.into_data_stream();
    let merged = async_stream::stream! {
        loop {
            let next = tokio::select! {
                biased;
                Some(message) = extra.recv() => message.map(|message| Ok(format!("data: {message}\n\n").into())),
                frame = frames.next() => frame,
            };
            let Some(chunk) = next else { break };
            yield chunk.map(Frame::data);
        }
        drop(room);
    };
    Body::new(StreamBody::new(merged))
}
