//! One configured server. All who need it at the same time share one bounded attempt to reach it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, MetaObject, RequestMetaObject};
use rmcp::service::{PeerRequestOptions, ServiceError};
use serde_json::{Map, Value as Json, json};

use super::connection::{Connection, http_failure};
use super::http::HttpFailure;
use super::results::McpOutcome;
use crate::fabric::{McpServer, Seconds};
use crate::util::blocking::lock;
use crate::util::text::first_chars;

/// Long enough for a launcher such as `npx` to download the server.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a thread waits for a server that let the last attempt time out. The attempt goes on without it.
const WAIT_FOR_SILENT: Duration = Duration::from_secs(1);
/// How long a cancel may take to be sent.
const NOTICE_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct McpTool {
    pub name: String,
    pub description: String,
    pub parameters: Json,
}

pub type Tools = Arc<Vec<McpTool>>;
type Attempt = Shared<BoxFuture<'static, Result<Tools, String>>>;

pub struct Server {
    name: String,
    pub settings: McpServer,
    session: Mutex<Option<Arc<Connection>>>,
    /// The attempt to connect and list that is going on.
    attempt: Mutex<Option<Attempt>>,
    /// Whether the last attempt timed out.
    was_silent: AtomicBool,
}

/// What came of sending a call once.
enum Sent {
    Ended(McpOutcome),
    /// The session is of no use, and the server did nothing.
    TurnedAway(String),
}

impl Server {
    pub fn new(name: String, settings: McpServer) -> Arc<Self> {
        Arc::new(Self {
            name,
            settings,
            session: Mutex::default(),
            attempt: Mutex::default(),
            was_silent: AtomicBool::default(),
        })
    }

    /// A server that is still connecting is skipped, and dies with this process.
    pub async fn stop(&self) {
        let session = lock(&self.session).take();
        if let Some(session) = session {
            session.close().await;
        }
    }

    fn open_session(&self) -> Option<Arc<Connection>> {
        lock(&self.session).clone().filter(|session| !session.client.is_transport_closed())
    }

    /// Another call may have connected again already, and that session stays.
    fn forget(&self, session: &Arc<Connection>) {
        lock(&self.session).take_if(|current| Arc::ptr_eq(current, session));
    }

    fn redact(&self, message: impl std::fmt::Display) -> String {
        first_chars(&self.settings.redact(&message.to_string()), 500).to_owned()
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> String {
        format!("cannot connect to the MCP server `{}`: {}", self.name, self.redact(why))
    }

    /// Lists the server's tools, following every page. It connects first if need be.
    pub async fn tools(self: &Arc<Self>) -> Result<Tools, String> {
        let attempt = lock(&self.attempt).get_or_insert_with(|| self.begin_attempt()).clone();
        if !self.was_silent.load(Relaxed) {
            return attempt.await;
        }
        let still_silent = |_| Err(self.unreachable("it has not answered since an earlier attempt timed out"));
        tokio::time::timeout(WAIT_FOR_SILENT, attempt).await.unwrap_or_else(still_silent)
    }

    /// The attempt is a task of its own, so that a cancel of the thread that began it does not end it for the others.
    fn begin_attempt(self: &Arc<Self>) -> Attempt {
        let server = self.clone();
        let task = tokio::spawn(async move {
            let patience = server.settings.connect_timeout_s.map_or(CONNECT_TIMEOUT, Seconds::duration);
            let listed = tokio::time::timeout(patience, server.connect_and_list()).await;
            server.was_silent.store(listed.is_err(), Relaxed);
            if listed.is_err() {
                // A server that has calls in flight may only be busy with them.
                lock(&server.session).take_if(|session| Arc::strong_count(session) == 1);
            }
            *lock(&server.attempt) = None;
            let silent = |_| Err(server.unreachable(format_args!("it did not answer in {} s", patience.as_secs_f64())));
            listed.unwrap_or_else(silent)
        });
        task.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared()
    }

    async fn connect_and_list(&self) -> Result<Tools, String> {
        if let Some(session) = self.open_session() {
            match list(&session).await {
                Ok(tools) => return Ok(tools),
                Err(_) => self.forget(&session),
            }
        }
        let session = Arc::new(Connection::open(&self.settings).await.map_err(|why| self.unreachable(why))?);
        *lock(&self.session) = Some(session.clone());
        let unlisted = |error| format!("the MCP server `{}` did not list its tools: {}", self.name, self.redact(error));
        list(&session).await.map_err(unlisted)
    }

    async fn session(self: &Arc<Self>) -> Result<Arc<Connection>, String> {
        if let Some(session) = self.open_session() {
            return Ok(session);
        }
        self.tools().await?;
        self.open_session().ok_or_else(|| self.unreachable("it closed the session at once"))
    }

    /// A call that the server turns away is sent once more, in a new session. One that it may have begun never is.
    pub async fn call(
        self: &Arc<Self>,
        tool: &str,
        arguments: Map<String, Json>,
        trace: Vec<(&'static str, String)>,
        timeout: Duration,
        stop: impl Future<Output = ()>,
    ) -> McpOutcome {
        let mut params = CallToolRequestParams::new(tool.to_owned());
        params.arguments = Some(arguments);
        let meta = MetaObject(trace.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect());
        let give_up = async {
            tokio::select! {
                () = tokio::time::sleep(timeout) => format!("the server did not answer in {} s", timeout.as_secs_f64()),
                () = stop => "it was stopped".to_owned(),
            }
        };
        let mut give_up = std::pin::pin!(give_up);
        let mut sent = self.send(params.clone(), meta.clone(), &mut give_up).await;
        if matches!(sent, Sent::TurnedAway(_)) {
            sent = self.send(params, meta, &mut give_up).await;
        }
        match sent {
            Sent::TurnedAway(why) => not_made(&self.redact(why)),
            Sent::Ended(McpOutcome::Error(text)) => McpOutcome::Error(self.settings.redact(&text)),
            Sent::Ended(McpOutcome::Unknown(why)) => McpOutcome::Unknown(self.redact(why)),
            Sent::Ended(ok) => ok,
        }
    }

    async fn send(
        self: &Arc<Self>,
        params: CallToolRequestParams,
        meta: MetaObject,
        mut give_up: impl Future<Output = String> + Unpin,
    ) -> Sent {
        let session = tokio::select! {
            session = self.session() => session,
            why = &mut give_up => Err(why),
        };
        let session = match session {
            Ok(session) => session,
            Err(why) => return Sent::Ended(not_made(&why)),
        };
        let mut options = PeerRequestOptions::no_options();
        options.meta = Some(RequestMetaObject(meta));
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let mut sent = tokio::select! {
            sent = session.client.send_cancellable_request(request, options) => match sent {
                Ok(sent) => sent,
                Err(closed) => {
                    self.forget(&session);
                    return Sent::TurnedAway(closed.to_string());
                }
            },
            why = &mut give_up => return Sent::Ended(McpOutcome::Unknown(format!("{why} as it was being sent"))),
        };
        let why = tokio::select! {
            answer = &mut sent.rx => return match answer.unwrap_or(Err(ServiceError::TransportClosed)) {
                Ok(result) => Sent::Ended(McpOutcome::of_result(&json!(result))),
                Err(error) => self.failed(&session, &error),
            },
            why = give_up => why,
        };
        let _ = tokio::time::timeout(NOTICE_WAIT, sent.cancel(Some(why.clone()))).await;
        Sent::Ended(McpOutcome::Unknown(format!("{why}; the server was told to cancel, which is unconfirmed")))
    }

    fn failed(&self, session: &Arc<Connection>, error: &ServiceError) -> Sent {
        let sent = match (error, http_failure(error)) {
            (ServiceError::McpError(refusal), _) => return Sent::Ended(McpOutcome::of_error(refusal)),
            (_, Some(HttpFailure::Refused(why))) => return Sent::Ended(not_made(why)),
            (_, Some(HttpFailure::Unreached(why) | HttpFailure::SessionGone(why))) => Sent::TurnedAway(why.clone()),
            (_, Some(HttpFailure::Lost(why))) => {
                Sent::Ended(McpOutcome::Unknown(format!("its answer was lost ({why})")))
            }
            (lost, None) => Sent::Ended(McpOutcome::Unknown(format!("the connection to the server was lost ({lost})"))),
        };
        self.forget(session);
        sent
    }
}

fn not_made(why: &str) -> McpOutcome {
    McpOutcome::Error(format!("the call was not made: {why}"))
}

async fn list(session: &Connection) -> Result<Tools, ServiceError> {
    let tool = |tool: rmcp::model::Tool| McpTool {
        name: tool.name.into_owned(),
        description: tool.description.unwrap_or_default().into_owned(),
        parameters: Json::Object(Map::clone(&tool.input_schema)),
    };
    Ok(Arc::new(session.client.list_all_tools().await?.into_iter().map(tool).collect()))
}
