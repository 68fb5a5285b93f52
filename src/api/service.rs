//! What every call shares: the scheduler, who may call, and the way to the other replicas.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::access::Access;
use super::call::CallHeaders;
use super::error::ApiError;
use super::peers::Peers;
use crate::fabric::Right;
use crate::run::ThreadId;
use crate::scheduler::Scheduler;

/// Any right that has to do with runs lets a caller read those that it can see.
pub const READ: &[Right] = &[Right::Call, Right::Approve, Right::SeeAll, Right::ControlAll];
pub const CALL: &[Right] = &[Right::Call];

/// `tenter.v1.AgentService`.
#[derive(Clone)]
pub struct Api {
    pub scheduler: Arc<Scheduler>,
    pub access: Arc<Access>,
    pub(super) peers: Arc<dyn Peers>,
}

impl Api {
    /// The API lets everyone in until `access` is given tokens.
    pub fn new(scheduler: Arc<Scheduler>, peers: Arc<dyn Peers>) -> Self {
        Self { scheduler, access: Arc::default(), peers }
    }

    /// Checks the caller's rights, and returns the principal that a call about `run` acts as. That is the run's
    /// principal if the caller may act on everyone's runs, and otherwise the caller's.
    pub(super) async fn acting_on(
        &self,
        headers: &CallHeaders,
        needed: &[Right],
        run: &str,
    ) -> Result<Arc<str>, ApiError> {
        let caller = self.access.admit(headers, needed)?;
        match ThreadId::parse(run).filter(|_| needed.iter().any(|right| caller.reaches_all(*right))) {
            Some(thread) => Ok(self.scheduler.principal_of(&thread.run).await?.map_or(caller.principal, Arc::from)),
            None => Ok(caller.principal),
        }
    }

    /// When a call should stop looking for a replica that can serve it. This leaves time for a dead owner's lease to
    /// expire, and for its successor to start.
    pub fn relay_deadline(&self) -> Instant {
        Instant::now() + self.scheduler.limits().lease_s.duration() * 2 + Duration::from_secs(5)
    }
}
