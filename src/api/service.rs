//! What every call shares: the scheduler, who may call, and the way to the other replicas.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::access::Access;
use super::answer_room::AnswerRoom;
use super::call::CallHeaders;
use super::caller::Caller;
use super::error::ApiError;
use super::peers::Peers;
use crate::fabric::Right;
use crate::run::ThreadId;
use crate::scheduler::Scheduler;

/// A principal with no runs. A call about a run outside the caller's scopes acts as this one, and so finds no run.
pub(super) const NOBODY: &str = "";

/// `tenter.v1.AgentService`.
#[derive(Clone)]
pub struct Api {
    pub scheduler: Arc<Scheduler>,
    pub access: Arc<Access>,
    pub answer_room: Arc<dyn AnswerRoom>,
    pub(super) peers: Arc<dyn Peers>,
}

impl Api {
    /// The API lets everyone in until `access` is given tokens.
    pub fn new(scheduler: Arc<Scheduler>, answer_room: Arc<dyn AnswerRoom>, peers: Arc<dyn Peers>) -> Self {
        Self { scheduler, access: Arc::default(), answer_room, peers }
    }

    /// Identifies the caller, and refuses it unless it has at least one of the `needed` rights.
    pub(super) async fn admit(&self, headers: &CallHeaders, needed: &[Right]) -> Result<Caller, ApiError> {
        let caller = self.access.identify(&headers.authorization).await?.needing(needed)?;
        Ok(caller.with_default_scopes(|| self.root_profile()))
    }

    /// `None` if the config has several roots.
    pub(super) fn root_profile(&self) -> Option<String> {
        if let [only] = self.scheduler.definition().roots()[..] { Some(only.to_owned()) } else { None }
    }

    /// Admits the caller, and returns the principal that its call about `run` acts as.
    pub(super) async fn acting_on(
        &self,
        headers: &CallHeaders,
        needed: &[Right],
        run: &str,
    ) -> Result<Arc<str>, ApiError> {
        self.principal_for(&self.admit(headers, needed).await?, needed, run).await
    }

    /// The run's principal if the caller may act on everyone's runs, and otherwise the caller's.
    pub(super) async fn principal_for(
        &self,
        caller: &Caller,
        needed: &[Right],
        run: &str,
    ) -> Result<Arc<str>, ApiError> {
        let Some(ThreadId { run, .. }) = ThreadId::parse(run) else { return Ok(caller.principal.clone()) };
        if !self.is_in_scope(caller, &run).await? {
            return Ok(NOBODY.into());
        } else if !needed.iter().any(|right| caller.reaches_all(*right)) {
            return Ok(caller.principal.clone());
        }
        Ok(self.scheduler.principal_of(&run).await?.map_or_else(|| caller.principal.clone(), Arc::from))
    }

    /// When a call should stop looking for a replica that can serve it. This leaves time for a dead owner's lease to
    /// expire, and for its successor to start.
    pub fn relay_deadline(&self) -> Instant {
        Instant::now() + self.scheduler.limits().lease_s.duration() * 2 + Duration::from_secs(5)
    }
}
