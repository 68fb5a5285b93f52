//! Tools of MCP servers, over stdio or streamable HTTP. A server is connected when first needed, and again if it dies or
//! restarts.

mod connection;
mod http;
mod messages;
mod results;
mod server;
mod stdio;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};

pub use self::results::McpOutcome;
pub use self::server::McpTool;
use self::server::{Server, Tools};
use crate::fabric::{McpServer, Trust};

pub struct McpServers(BTreeMap<String, Arc<Server>>);

impl McpServers {
    pub fn new(configured: BTreeMap<String, McpServer>) -> Self {
        Self(configured.into_iter().map(|(name, settings)| (name.clone(), Server::new(name, settings))).collect())
    }

    /// Whether these servers have exactly the `configured` settings, so that a reload can keep their connections.
    pub fn has_settings(&self, configured: &BTreeMap<String, McpServer>) -> bool {
        let own = self.0.iter().map(|(name, server)| (name, json!(server.settings)));
        own.eq(configured.iter().map(|(name, settings)| (name, json!(settings))))
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn trust_in(&self, server: &str) -> Trust {
        self.0.get(server).map(|server| server.settings.trust.clone()).unwrap_or_default()
    }

    fn named(&self, name: &str) -> Result<&Arc<Server>, String> {
        self.0.get(name).ok_or_else(|| format!("the MCP server `{name}` is no longer configured"))
    }

    pub async fn stop(&self) {
        futures::future::join_all(self.0.values().map(|server| server.stop())).await;
    }

    pub async fn tools_of(&self, server: &str) -> Result<Tools, String> {
        self.named(server)?.tools().await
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
        match self.named(server) {
            Ok(server) => server.call(tool, arguments, trace, timeout, stop).await,
            Err(why) => McpOutcome::Error(why),
        }
    }
}
