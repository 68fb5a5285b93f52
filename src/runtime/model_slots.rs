//! The slots of `limits.model_calls`. If there are several endpoints, a quarter of the slots is divided equally among
//! them and reserved. So an endpoint that hangs cannot take them all.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::sync::Notify;

use super::fair_queue::FairQueue;
use super::slots::RunQueues;
use crate::telemetry::Metrics;
use crate::util::blocking::lock;

pub struct ModelSlots {
    total: usize,
    endpoints: Mutex<BTreeMap<Arc<str>, Share>>,
    freed: Notify,
}

#[derive(Default)]
struct Share {
    /// How many slots are reserved for this endpoint.
    kept: usize,
    in_use: usize,
    /// Each endpoint has its own, so that calls to a healthy one do not wait behind those to a hung one.
    queue: Arc<FairQueue>,
}

pub struct ModelSlot<'a> {
    slots: &'a ModelSlots,
    endpoint: Arc<str>,
}

impl ModelSlots {
    pub fn new(total: usize) -> Self {
        Self { total, endpoints: Mutex::default(), freed: Notify::new() }
    }

    /// Divides the reserved slots among the endpoints of a newly loaded config. Calls in flight keep their slots.
    pub fn share_among(&self, ids: &[Arc<str>]) {
        let kept = match ids.len() {
            count if count < 2 || count > self.total => 0,
            count => (self.total / 4 / count).max(1),
        };
        let mut endpoints = lock(&self.endpoints);
        for share in endpoints.values_mut() {
            share.kept = 0;
        }
        for id in ids {
            endpoints.entry(id.clone()).or_default().kept = kept;
        }
        self.freed.notify_waiters();
    }

    pub async fn take(&self, endpoint: &Arc<str>, queues: &RunQueues, metrics: &Metrics) -> ModelSlot<'_> {
        let queue = lock(&self.endpoints).entry(endpoint.clone()).or_default().queue.clone();
        if queue.is_empty()
            && let Some(slot) = self.try_take(endpoint)
        {
            return slot;
        }
        let wait = async {
            let _counted = metrics.queued("model_calls", queues.requester.priority);
            let _front = queue.front(&queues.requester).await;
            self.until(|| self.try_take(endpoint)).await
        };
        wait.boxed().await
    }

    fn try_take(&self, endpoint: &Arc<str>) -> Option<ModelSlot<'_>> {
        let mut endpoints = lock(&self.endpoints);
        let in_use: usize = endpoints.values().map(|share| share.in_use).sum();
        let claimed: usize = endpoints.values().map(|share| share.in_use.max(share.kept)).sum();
        let own = endpoints.get_mut(endpoint)?;
        if in_use >= self.total || (own.in_use >= own.kept && claimed >= self.total) {
            return None;
        }
        own.in_use += 1;
        Some(ModelSlot { slots: self, endpoint: endpoint.clone() })
    }

    pub async fn all_free(&self) {
        self.until(|| lock(&self.endpoints).values().all(|share| share.in_use == 0).then_some(())).await;
    }

    async fn until<T>(&self, find: impl Fn() -> Option<T>) -> T {
        loop {
            let freed = self.freed.notified();
            match find() {
                Some(found) => return found,
                None => freed.await,
            }
        }
    }
}

impl Drop for ModelSlot<'_> {
    fn drop(&mut self) {
        if let Some(share) = lock(&self.slots.endpoints).get_mut(&self.endpoint) {
            share.in_use -= 1;
        }
        self.slots.freed.notify_waiters();
    }
}
