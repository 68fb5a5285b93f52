//! Tools of MCP servers, over stdio or streamable HTTP. A server is connected when first needed, and again if it dies.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, MetaObject, RequestMetaObject, ServerResult};
use rmcp::service::{PeerRequestOptions, RequestHandle, RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Map, Value as Json, json};
use tokio::sync::Mutex;

use crate::fabric::{McpServer, Trust};
use crate::process::{self, Process};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a cancel may take to be sent.
const NOTICE_WAIT: Duration = Duration::from_secs(10);
/// The environment variables that a server's process inherits, besides its own `env`. No model API key is among them.
const PASSED_ON: [&str; 5] = ["PATH", "HOME", "LANG", "TMPDIR", "USER"];

/// How long a server's process has to exit by itself once its input is closed.
const EXIT_WAIT: Duration = Duration::from_millis(300);

type Session = Arc<Connection>;

struct Connection {
    client: RunningService<RoleClient, ()>,
    /// The server's process, if Tenter started it. It is killed when the last user drops the connection.
    process: Mutex<Option<Process>>,
}

pub struct McpServers(BTreeMap<String, (McpServer, Mutex<Option<Session>>)>);

pub struct McpTool {
    pub name: String,
    pub description: String,
    pub parameters: Json,
}

pub enum McpOutcome {
    Ok(String),
    Error(String),
    /// It was sent and no answer came, so it may or may not have had its effect.
    Unknown(String),
}

impl McpServers {
    pub fn new(configured: BTreeMap<String, McpServer>) -> Self {
        Self(configured.into_iter().map(|(name, server)| (name, (server, Mutex::default()))).collect())
    }

    /// Whether these servers have exactly the `configured` settings, so that a reload can keep their connections.
    pub fn are(&self, configured: &BTreeMap<String, McpServer>) -> bool {
        self.0
            .iter()
            .map(|(name, (server, _))| (name, json!(server)))
            .eq(configured.iter().map(|(name, server)| (name, json!(server))))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn trust_in(&self, server: &str) -> Trust {
        self.0.get(server).map(|(server, _)| server.trust.clone()).unwrap_or_default()
    }

    fn redact(&self, server: &str, message: &str) -> String {
        self.0[server].0.redact(message)
    }

    /// Closes each started server's input, as the protocol asks, and then kills what has not exited.
    pub async fn stop(&self) {
        let stop = async |slot: &Mutex<Option<Session>>| {
            // A server that is still connecting holds the lock. It is skipped, and dies with this process.
            let Some(session) = slot.try_lock().ok().and_then(|mut slot| slot.take()) else { return };
            session.client.cancellation_token().cancel();
            if let Some(mut process) = session.process.lock().await.take() {
                let _ = tokio::time::timeout(EXIT_WAIT, process.wait()).await;
                let _ = process.kill().await;
            }
        };
        futures::future::join_all(self.0.values().map(|(_, slot)| stop(slot))).await;
    }

    async fn session(&self, name: &str) -> Result<Session, String> {
        let (server, slot) =
            self.0.get(name).ok_or_else(|| format!("the MCP server `{name}` is no longer configured"))?;
        let mut slot = slot.lock().await;
        if let Some(open) = slot.as_ref().filter(|session| !session.client.is_transport_closed()) {
            return Ok(open.clone());
        }
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connect(server))
            .await
            .unwrap_or_else(|_| Err("it did not answer".to_owned()));
        Ok(slot
            .insert(Arc::new(
                connected
                    .map_err(|why| format!("cannot connect to the MCP server `{name}`: {}", server.redact(&why)))?,
            ))
            .clone())
    }

    /// Lists the server's tools, following every page.
    pub async fn tools_of(&self, server: &str) -> Result<Vec<McpTool>, String> {
        let session = self.session(server).await?;
        let listed = tokio::time::timeout(CONNECT_TIMEOUT, session.client.list_all_tools())
            .await
            .unwrap_or(Err(ServiceError::Timeout { timeout: CONNECT_TIMEOUT }));
        let tool = |tool: rmcp::model::Tool| McpTool {
            name: tool.name.into_owned(),
            description: tool.description.unwrap_or_default().into_owned(),
            parameters: Json::Object(Map::clone(&tool.input_schema)),
        };
        let listed = listed.map_err(|error| {
            format!("the MCP server `{server}` did not list its tools: {}", self.redact(server, &error.to_string()))
        })?;
        Ok(listed.into_iter().map(tool).collect())
    }

    /// On `stop` or `timeout` the server is told to cancel, which the protocol never confirms.
    pub async fn call(
        &self,
        server: &str,
        tool: &str,
        arguments: Map<String, Json>,
        trace: Vec<(&'static str, String)>,
        timeout: Duration,
        stop: impl Future<Output = ()>,
    ) -> McpOutcome {
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = Some(arguments);
        let mut options = PeerRequestOptions::no_options();
        options.meta = Some(RequestMetaObject(MetaObject(
            trace.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect(),
        )));
        let send = async {
            let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
            let session = self.session(server).await?;
            let sent = session.client.send_cancellable_request(request, options).await;
            sent.map(|sent| (sent, session)).map_err(|error| self.redact(server, &error.to_string()))
        };
        let mut stop = std::pin::pin!(stop);
        let (mut sent, session): (RequestHandle<RoleClient>, Session) = tokio::select! {
            sent = send => match sent {
                Ok(sent) => sent,
                Err(why) => return McpOutcome::Error(why),
            },
            () = &mut stop => return McpOutcome::Unknown("it was stopped as it was being sent".to_owned()),
        };
        let why = tokio::select! {
            answer = &mut sent.rx => match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
                Ok(ServerResult::CallToolResult(result)) => {
                    return match outcome_of(&json!(result)) {
                        McpOutcome::Error(text) => McpOutcome::Error(self.redact(server, &text)),
                        other => other,
                    };
                }
                Ok(_) => return McpOutcome::Error("the server answered with something other than a tool's result".to_owned()),
                Err(ServiceError::McpError(refusal)) => return McpOutcome::Error(self.redact(server, &refusal.message)),
                Err(lost) => {
                    // Another call may have connected again already.
                    self.0[server].1.lock().await.take_if(|current| Arc::ptr_eq(current, &session));
                    let why = self.redact(server, &lost.to_string());
                    return McpOutcome::Unknown(format!("the connection to the server was lost ({why})"));
                }
            },
            () = tokio::time::sleep(timeout) => format!("the server did not answer in {} s", timeout.as_secs_f64()),
            () = stop => "it was stopped".to_owned(),
        };
        let _ = tokio::time::timeout(NOTICE_WAIT, sent.cancel(Some(why.clone()))).await;
        McpOutcome::Unknown(format!("{why}; the server was told to cancel, which is unconfirmed"))
    }
}

async fn connect(server: &McpServer) -> Result<Connection, String> {
    let mut started = None;
    let connected = match (&server.url, &server.command) {
        (Some(url), _) => {
            let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
            let headers = server
                .headers
                .iter()
                .map(header)
                .collect::<Option<_>>()
                .ok_or("one of its headers is not valid HTTP")?;
            // Do not let the client resend a request by itself, since the log would show only one call.
            let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers)
                .reinit_on_expired_session(false);
            ().serve(StreamableHttpClientTransport::from_config(config)).await
        }
        (None, command) => {
            let mut command = process::command(command.as_deref().unwrap_or_default(), &PASSED_ON);
            command.args(&server.args).envs(&server.env).stdin(Stdio::piped()).stdout(Stdio::piped());
            let process = started.insert(Process::start(command, None).map_err(|error| error.to_string())?);
            ().serve(process.take_pipes().ok_or("it has no pipes")?).await
        }
    };
    Ok(Connection { client: connected.map_err(|error| error.to_string())?, process: Mutex::new(started) })
}

fn outcome_of(result: &Json) -> McpOutcome {
    let shown = |part: &Json| match part["text"].as_str().or(part["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None => {
            format!("[{} {}]", part["type"].as_str().unwrap_or("content"), part["uri"].as_str().unwrap_or("not shown"))
        }
    };
    let mut text = result["content"].as_array().into_iter().flatten().map(shown).collect::<Vec<_>>().join("\n");
    if text.is_empty() {
        text = result.get("structuredContent").map_or_else(|| "(no content)".to_owned(), Json::to_string);
    }
    if result["isError"] == true { McpOutcome::Error(text) } else { McpOutcome::Ok(text) }
}
