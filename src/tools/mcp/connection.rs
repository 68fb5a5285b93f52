//! One session with a server, in either revision of the protocol.

use std::process::Stdio;
use std::time::Duration;

use rmcp::model::ProtocolVersion;
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError,
};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use tokio::sync::Mutex;

use super::http::{HttpClient, HttpFailure, TransportError};
use super::stdio;
use crate::fabric::McpServer;
use crate::process::{self, Process};

/// The environment variables that a server's process inherits, besides its own `env`. No model API key is among them.
const PASSED_ON: [&str; 5] = ["PATH", "HOME", "LANG", "TMPDIR", "USER"];
/// How long a server's process has to exit by itself once its input is closed.
const EXIT_WAIT: Duration = Duration::from_millis(300);

pub struct Connection {
    pub client: RunningService<RoleClient, ()>,
    /// The server's process, if Tenter started it. It is killed when the last user drops the connection.
    process: Mutex<Option<Process>>,
}

struct NotOpened {
    why: String,
    /// The server is there, and would not begin a session in this way.
    was_refused: bool,
}

impl From<String> for NotOpened {
    fn from(why: String) -> Self {
        Self { why, was_refused: false }
    }
}

impl Connection {
    /// The handshake comes first, since some older servers hang or exit on any other first message. A server that speaks
    /// only 2026-07-28 refuses it, and is then asked in that revision's way.
    pub async fn open(server: &McpServer) -> Result<Self, String> {
        let first = match Self::open_by(server, ClientLifecycleMode::Initialize).await {
            Err(first) if first.was_refused => first,
            other => return other.map_err(|failed| failed.why),
        };
        let discover = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
        Self::open_by(server, discover).await.map_err(|_| first.why)
    }

    async fn open_by(server: &McpServer, mode: ClientLifecycleMode) -> Result<Self, NotOpened> {
        let mut started = None;
        let connected = match (&server.url, &server.command) {
            (Some(url), _) => {
                let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
                let headers = server.headers.iter().map(header).collect::<Option<_>>();
                let headers = headers.ok_or_else(|| "one of its headers is not valid HTTP".to_owned())?;
                // The library would send a request again without knowing whether the first had its effect.
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers)
                    .reinit_on_expired_session(false);
                ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(HttpClient::new(url)?, config), mode)
                    .await
            }
            (None, program) => {
                let program = program.as_deref().unwrap_or_default();
                let mut command = process::command(program, &PASSED_ON);
                command.args(&server.args).envs(&server.env).stdin(Stdio::piped()).stdout(Stdio::piped());
                let process =
                    Process::start(command, None).map_err(|error| format!("cannot start `{program}`: {error}"))?;
                let (output, input) =
                    started.insert(process).take_pipes().ok_or_else(|| "it has no pipes".to_owned())?;
                ().serve_with_lifecycle((stdio::mended(output), input), mode).await
            }
        };
        match connected {
            Ok(client) => Ok(Self { client, process: Mutex::new(started) }),
            Err(error) => Err(explain(error, started).await),
        }
    }

    /// Closes the server's input, as the protocol asks, and then kills what has not exited.
    pub async fn close(&self) {
        self.client.cancellation_token().cancel();
        if let Some(mut process) = self.process.lock().await.take() {
            let _ = tokio::time::timeout(EXIT_WAIT, process.wait()).await;
            let _ = process.kill().await;
        }
    }
}

async fn explain(error: ClientInitializeError, process: Option<Process>) -> NotOpened {
    match &error {
        ClientInitializeError::JsonRpcError(refusal) => {
            return NotOpened { why: refusal.message.to_string(), was_refused: true };
        }
        ClientInitializeError::TransportError { error, .. } => {
            if let Some(failure) = http_failure_in(error) {
                return NotOpened { why: failure.to_string(), was_refused: matches!(failure, HttpFailure::Refused(_)) };
            }
        }
        _ => {}
    }
    if let Some(mut process) = process
        && let Ok(Ok(status)) = tokio::time::timeout(EXIT_WAIT, process.wait()).await
    {
        return format!("its command ended ({status}) before it answered").into();
    }
    error.to_string().into()
}

fn http_failure_in(error: &DynamicTransportError) -> Option<&HttpFailure> {
    match error.error.downcast_ref::<TransportError>()? {
        StreamableHttpError::Client(failure) => Some(failure),
        _ => None,
    }
}

/// What HTTP says of a request that failed, if it went over HTTP.
pub fn http_failure(error: &ServiceError) -> Option<&HttpFailure> {
    if let ServiceError::TransportSend(error) = error { http_failure_in(error) } else { None }
}
