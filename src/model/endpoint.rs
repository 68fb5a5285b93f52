//! One source of answers, and what all runs know of its health.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use super::breaker::Breaker;
use super::error::{MEDIA_REFUSED, ModelError};
use super::provider::ModelProvider;
use super::quirks::Quirks;
use super::remote::RemoteModel;
use super::reply::Reply;
use super::request::ModelRequest;
use super::sources::EndpointSettings;
use crate::fabric::ModelApi;
use crate::util::blocking::lock;
use crate::util::text::short_hash;

const LONGEST_PROBE: Duration = Duration::from_secs(10);

pub struct Endpoint {
    pub provider: Arc<dyn ModelProvider>,
    /// The same provider, if it is behind HTTP.
    remote: Option<Arc<RemoteModel>>,
    /// A hash of its URL, which is the same after a reload. Empty if it has none.
    pub id: Arc<str>,
    pub breaker: Breaker,
    paused_until: Mutex<SystemTime>,
}

impl Endpoint {
    pub(super) fn local(provider: Arc<dyn ModelProvider>) -> Arc<Self> {
        Arc::new(Self::new(provider))
    }

    pub(super) fn remote(settings: &EndpointSettings) -> Result<Arc<Self>, String> {
        let remote = Arc::new(RemoteModel::new(settings)?);
        let id = short_hash(&settings.url).into();
        Ok(Arc::new(Self { remote: Some(remote.clone()), id, ..Self::new(remote) }))
    }

    fn new(provider: Arc<dyn ModelProvider>) -> Self {
        let paused_until = Mutex::new(SystemTime::UNIX_EPOCH);
        Self { provider, remote: None, id: Arc::default(), breaker: Breaker::default(), paused_until }
    }

    /// Makes one attempt. It fails unless the answer is whole.
    pub async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        if !self.provider.takes_media() && request.has_media() {
            let message = format!("the model provider `{}` takes no images or PDFs", self.provider.name());
            return Err(ModelError::permanent(MEDIA_REFUSED, message));
        }
        self.provider.answer(request, reply).await?;
        reply.check_whole()
    }

    pub fn is_scripted(&self) -> bool {
        self.provider.name() == "script"
    }

    /// Whether it can be called at all.
    pub fn is_set(&self) -> bool {
        self.provider.name() != "none"
    }

    fn quirks_of(&self, model: &str) -> Quirks {
        self.remote.as_ref().map(|remote| remote.quirks_of(model)).unwrap_or_default()
    }

    pub fn api_of(&self, model: &str) -> Option<ModelApi> {
        Some(self.remote.as_ref()?.api_for(self.quirks_of(model)))
    }

    /// The temperature that `request` is sent with, as far as is known yet.
    pub fn temperature_of(&self, request: &ModelRequest) -> Option<f64> {
        let api = self.api_of(&request.model).unwrap_or(ModelApi::Openai);
        self.quirks_of(&request.model).temperature_of(request, api)
    }

    pub fn alternates_roles(&self, model: &str) -> bool {
        self.quirks_of(model).alternates_roles
    }

    pub(super) fn stated_window(&self, model: &str) -> Option<u64> {
        self.quirks_of(model).context_window
    }

    pub fn pause_until(&self, time: SystemTime) {
        let mut until = lock(&self.paused_until);
        *until = time.max(*until);
    }

    pub fn pause_left(&self, now: SystemTime) -> Option<Duration> {
        lock(&self.paused_until).duration_since(now).ok().filter(|left| !left.is_zero())
    }

    /// Tells a server that is slow to begin an answer from one that is frozen or gone.
    pub async fn is_alive(&self, patience: Duration) -> bool {
        match &self.remote {
            Some(remote) => remote.http.is_alive(patience).await,
            None => true,
        }
    }

    /// Opens the breaker for one model, whose server still answers.
    pub fn give_up_on(&self, model: &str, now: SystemTime, rest: Duration) {
        self.breaker.open(Some(model), now, rest, false);
    }

    /// Opens the breaker for all its models, and probes in the background until the server reacts again.
    pub fn give_up_on_all(self: &Arc<Self>, now: SystemTime, rest: Duration) {
        if self.breaker.open(None, now, rest, self.remote.is_some()) {
            tokio::spawn(probe_until_alive(Arc::downgrade(self), rest.min(LONGEST_PROBE)));
        }
    }
}

/// Ends also when a reload has dropped the endpoint.
async fn probe_until_alive(endpoint: Weak<Endpoint>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let Some(endpoint) = endpoint.upgrade() else { return };
        if endpoint.is_alive(interval).await {
            return endpoint.breaker.probe_was_answered();
        }
    }
}
