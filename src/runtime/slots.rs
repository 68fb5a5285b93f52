//! Slots that runs wait for in a fair queue.

use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore};

use super::fair_queue::{FairQueue, Requester};
use crate::run::Run;
use crate::telemetry::Metrics;

/// Whom one run waits as in the server's queues, and its work in flight.
pub struct RunQueues {
    pub requester: Requester,
    /// Read-locked by each [`DrainGuard`].
    pub drain: Arc<RwLock<()>>,
    /// Each [`KeepAwake`] is a clone of this.
    kept_awake: Arc<()>,
}

/// A drain waits until this is dropped. Work with a side effect takes one before it is logged as begun, and keeps it
/// until its result is logged. So a drain does not leave the outcome of that work unknown.
pub type DrainGuard = OwnedRwLockReadGuard<()>;

/// The run does not sleep until this is dropped. It is for work that the log does not show as open.
pub type KeepAwake = Arc<()>;

impl RunQueues {
    pub fn of(run: &Run) -> Self {
        Self::new(Requester { principal: run.principal.as_str().into(), run: run.id.clone(), priority: run.priority })
    }

    pub fn of_no_run() -> Self {
        Self::new(Requester::with_no_run(""))
    }

    fn new(requester: Requester) -> Self {
        Self { requester, drain: Arc::default(), kept_awake: Arc::default() }
    }

    pub fn keep_awake(&self) -> KeepAwake {
        self.kept_awake.clone()
    }

    pub fn has_work_in_flight(&self) -> bool {
        Arc::strong_count(&self.kept_awake) > 1 || self.drain.try_write().is_err()
    }
}

pub struct Slots {
    name: &'static str,
    free: Arc<Semaphore>,
    queue: FairQueue,
}

impl Slots {
    pub fn new(name: &'static str, count: usize) -> Self {
        Self { name, free: Arc::new(Semaphore::new(count)), queue: FairQueue::default() }
    }

    pub fn has_free(&self) -> bool {
        self.queue.is_empty() && self.free.available_permits() > 0
    }

    /// `None` if the caller would have to wait.
    pub fn try_take(&self) -> Option<OwnedSemaphorePermit> {
        self.queue.is_empty().then(|| self.free.clone().try_acquire_owned().ok())?
    }

    pub async fn take(&self, queues: &RunQueues, metrics: &Metrics) -> OwnedSemaphorePermit {
        let wait = async {
            let _counted = metrics.queued(self.name, queues.requester.priority);
            self.wait(queues).await
        };
        match self.try_take() {
            Some(slot) => slot,
            None => wait.boxed().await,
        }
    }

    /// As `take`, for a caller that reports the wait itself.
    pub async fn wait(&self, queues: &RunQueues) -> OwnedSemaphorePermit {
        let _front = self.queue.front(&queues.requester).await;
        self.free.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}
