//! Callers over plain HTTP: JSON, server-sent events, the framed protocols, A2A and MCP.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use prost::Message;
use reqwest::{RequestBuilder, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Status;

use super::*;

pub const SERVICE: &str = "/tenter.v1.AgentService";

impl Server {
    /// Over HTTP/1.1, with the caller's token.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        // The usual client reads the machine's certificates each time that it is made.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = client.request(method.parse().unwrap(), format!("http://{}{path}", self.address));
        self.bearer.token().into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub fn post(&self, path: &str, body: &Json) -> RequestBuilder {
        self.request("POST", path).header("content-type", "application/json").body(body.to_string())
    }

    pub fn rpc(&self, name: &str, body: &Json) -> RequestBuilder {
        self.post(&format!("{SERVICE}/{name}"), body)
    }

    pub fn streaming_rpc(&self, name: &str, body: &Json) -> RequestBuilder {
        self.rpc(name, body).header("accept", "text/event-stream")
    }

    pub fn a2a(&self, agent: &str, method: &str, params: Json) -> RequestBuilder {
        let request = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
        self.post(&format!("/a2a/{agent}"), &request).header("a2a-version", "1.0")
    }

    /// In the revision 2025-11-25. An empty `session` is none.
    pub fn mcp(&self, session: &str, mut message: Json) -> RequestBuilder {
        message["jsonrpc"] = json!("2.0");
        let request = self.post("/mcp", &message).header("accept", "application/json, text/event-stream");
        match session {
            "" => request,
            _ => request.header("mcp-session-id", session).header("mcp-protocol-version", "2025-11-25"),
        }
    }

    /// Of a client that can ask its user.
    pub async fn mcp_session(&self) -> String {
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "test", "version": "1"},
        });
        let response = sent(self.mcp("", json!({"id": 0, "method": "initialize", "params": params}))).await;
        response.headers()["mcp-session-id"].to_str().unwrap().to_owned()
    }

    /// Sends these bytes, and returns all that comes back until the server closes the connection.
    pub async fn exchange(&self, bytes: impl AsRef<[u8]>) -> String {
        let mut socket = tokio::net::TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(bytes.as_ref()).await.unwrap();
        let mut answer = Vec::new();
        soon("the server closes the connection", socket.read_to_end(&mut answer)).await.unwrap();
        String::from_utf8_lossy(&answer).into_owned()
    }
}

pub async fn sent(request: RequestBuilder) -> Response {
    soon("a response", request.send()).await.unwrap()
}

pub async fn body_of(response: Response) -> Json {
    let text = soon("a body", response.text()).await.unwrap();
    serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

pub async fn answer_to(request: RequestBuilder) -> Json {
    body_of(sent(request).await).await
}

/// The HTTP status and the reason of a refusal in Connect's form or in JSON-RPC's.
pub async fn refusal_of(request: RequestBuilder) -> (u16, String) {
    let response = sent(request).await;
    let status = response.status().as_u16();
    let body = body_of(response).await;
    let reasons = ["/details/0/debug/reason", "/error/data/0/reason", "/error/data/reason"];
    let reason = reasons.iter().find_map(|place| body.pointer(place)?.as_str());
    (status, reason.unwrap_or_else(|| panic!("{status} with no reason: {body}")).to_owned())
}

/// A Connect error, as the status that gRPC would have given.
pub fn status_in(error: &Json) -> Status {
    let named = |code: &Code| format!("{code:?}").to_lowercase() == error["code"].as_str().unwrap().replace('_', "");
    let code = (1..=16).map(Code::from_i32).find(named).unwrap();
    let details = error["details"].as_array().unwrap().iter().map(|detail| prost_types::Any {
        type_url: format!("type.googleapis.com/{}", detail["type"].as_str().unwrap()),
        value: STANDARD_NO_PAD.decode(detail["value"].as_str().unwrap()).unwrap(),
    });
    let details = tonic_types::pb::Status { details: details.collect(), ..Default::default() };
    Status::with_details(code, error["message"].as_str().unwrap(), details.encode_to_vec().into())
}

#[derive(Debug, Default)]
pub struct ServerEvent {
    pub name: String,
    pub id: Option<u64>,
    pub data: Json,
}

/// A response whose body is read as it comes.
pub struct Reading {
    response: Response,
    unread: Vec<u8>,
    is_base64: bool,
}

impl Reading {
    pub async fn of(request: RequestBuilder) -> Self {
        Self::from(sent(request).await)
    }

    pub fn from(response: Response) -> Self {
        assert_eq!(response.status(), 200);
        let is_base64 = response.headers()["content-type"].to_str().unwrap().contains("-text");
        Self { response, unread: Vec::new(), is_base64 }
    }

    /// `None` at the end of the body.
    async fn more(&mut self) -> Option<()> {
        self.unread.extend(soon("more of a body", self.response.chunk()).await.unwrap()?);
        Some(())
    }

    /// Comments are skipped.
    pub async fn event(&mut self) -> Option<ServerEvent> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                self.more().await?;
                continue;
            };
            let mut event = ServerEvent::default();
            for line in String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap().lines() {
                match line.split_once(": ") {
                    Some(("event", name)) => event.name = name.to_owned(),
                    Some(("id", id)) => event.id = Some(id.parse().unwrap()),
                    Some(("data", data)) => event.data = serde_json::from_str(data).unwrap(),
                    _ => assert!(line.is_empty() || line.starts_with(':'), "{line}"),
                }
            }
            if !event.data.is_null() {
                return Some(event);
            }
        }
    }

    /// The data of the events up to the first that has something at this JSON pointer.
    pub async fn through(&mut self, pointer: &str) -> Vec<Json> {
        let mut seen = Vec::new();
        while seen.last().is_none_or(|last: &Json| last.pointer(pointer).is_none()) {
            let event = self.event().await.unwrap_or_else(|| panic!("no {pointer} in {seen:#?}"));
            seen.push(event.data);
        }
        seen
    }

    pub async fn until(&mut self, pointer: &str) -> Json {
        self.through(pointer).await.pop().unwrap().pointer(pointer).unwrap().clone()
    }

    pub async fn rest(mut self) -> Vec<ServerEvent> {
        let mut events = Vec::new();
        while let Some(event) = self.event().await {
            events.push(event);
        }
        events
    }

    /// The kind and the content of the first frame of Connect's streaming or of gRPC-Web.
    pub async fn first_frame(mut self) -> (u8, Vec<u8>) {
        loop {
            let bytes = match self.is_base64 {
                true => self.unread.chunks_exact(4).flat_map(|four| STANDARD.decode(four).unwrap()).collect(),
                false => self.unread.clone(),
            };
            let length = bytes.get(1..5).map(|length| u32::from_be_bytes(length.try_into().unwrap()) as usize);
            if let Some(content) = length.and_then(|length| bytes.get(5..5 + length)) {
                return (bytes[0], content.to_vec());
            }
            self.more().await.unwrap();
        }
    }
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// A2A's parameters for a message of one text.
pub fn user_says(id: &str, text: &str, more: Json) -> Json {
    let mut message = json!({"messageId": id, "role": "ROLE_USER", "parts": [{"text": text}]});
    message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    json!({"message": message})
}

pub fn tool_call(id: u32, name: &str, arguments: Json) -> Json {
    json!({"id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments, "_meta": {"progressToken": id}}})
}
