//! What a call is given by the command that serves it, and by its HTTP request.

use std::sync::{Arc, OnceLock};

use rmcp::RoleServer;
use rmcp::model::ElicitationCapability;
use rmcp::service::RequestContext;
use serde_json::Value as Json;
use tokio::sync::{mpsc, watch};

use crate::api::CallHeaders;
use crate::runtime::Held;

/// What the command that serves has decided for every call.
#[derive(Clone, Default)]
pub struct Defaults {
    /// The only profiles that are tools. Empty for all.
    pub profiles: Vec<String>,
    pub workspace_roots: Vec<String>,
    pub auto_accept: bool,
    /// Nobody can call Approve, so a call that needs it fails at once and does not wait for a day.
    pub has_no_approver: bool,
    pub on_start: Option<OnStart>,
    /// Closed when the client has closed standard input. rmcp would let calls go on for some seconds more.
    pub stdin_open: Option<watch::Receiver<()>>,
}

impl Defaults {
    pub fn offers(&self, profile: &str) -> bool {
        self.profiles.is_empty() || self.profiles.iter().any(|name| name == profile)
    }
}

/// Called with the id of each new run.
pub type OnStart = Arc<dyn Fn(&str) + Send + Sync>;

/// What a request that came over HTTP brings along.
#[derive(Clone)]
pub struct OverHttp {
    pub headers: CallHeaders,
    /// Counts the call's result until its response has been sent.
    pub room: Arc<OnceLock<Held>>,
    /// Set for a client that has a session, and so speaks a revision before 2026-07-28.
    pub session: Option<InSession>,
}

#[derive(Clone)]
pub struct InSession {
    /// The `request_id` of the Spawn, which finds the run when the client cancels, on any replica.
    pub request_id: String,
    pub can_ask: bool,
    /// Each message goes on the call's event stream. `None` ends that with no response.
    pub stream: mpsc::UnboundedSender<Option<Json>>,
}

impl OverHttp {
    pub fn of(context: &RequestContext<RoleServer>) -> Option<&Self> {
        context.extensions.get::<hyper::http::request::Parts>()?.extensions.get()
    }
}

/// A client that names no mode takes forms.
pub fn takes_forms(capability: &ElicitationCapability) -> bool {
    capability.form.is_some() || capability.url.is_none()
}
