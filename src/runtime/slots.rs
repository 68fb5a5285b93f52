//! Queues that are fair between runs. A run's threads first queue among themselves, and only the first of them waits in
//! the server's queue. So a run of ten thousand threads takes turns with a run of one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedMutexGuard, OwnedRwLockReadGuard, OwnedSemaphorePermit, RwLock, Semaphore};

use crate::telemetry::Metrics;
use crate::util::blocking::lock;

/// One run's place in the server's queues, and its work in flight.
#[derive(Default)]
pub struct RunQueues {
    lines: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// Read-locked by each [`DrainGuard`].
    pub drain: Arc<RwLock<()>>,
}

/// A drain waits until this is dropped. Work with a side effect takes one before it is logged as begun, and keeps it
/// until its result is logged. So a drain does not leave the outcome of that work unknown.
pub type DrainGuard = OwnedRwLockReadGuard<()>;

impl RunQueues {
    pub async fn first_in_line(&self, queue: &str) -> OwnedMutexGuard<()> {
        let line = lock(&self.lines).entry(queue.to_owned()).or_default().clone();
        line.lock_owned().await
    }
}

pub struct Slots {
    name: &'static str,
    free: Arc<Semaphore>,
}

impl Slots {
    pub fn new(name: &'static str, count: usize) -> Self {
        Self { name, free: Arc::new(Semaphore::new(count)) }
    }

    pub async fn take(&self, queues: &RunQueues, metrics: &Metrics) -> OwnedSemaphorePermit {
        let queue = async {
            let _counted = metrics.queued(self.name);
            let _first = queues.first_in_line(self.name).await;
            self.free.clone().acquire_owned().await.expect("the semaphore is never closed")
        };
        match self.free.clone().try_acquire_owned() {
            Ok(slot) => slot,
            Err(_) => Box::pin(queue).await,
        }
    }
}
