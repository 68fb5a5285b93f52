//! Hands each change of a run's summary to the streams of WatchRuns, and never waits for one.
//!
//! This process's changes come from their owners. Those of other processes are read from the store, for as long as
//! anybody watches.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use prost::Message;
use tokio::sync::Notify;

use super::buffers::Held;
use super::clock::Clock;
use super::feed::UNCOUNTED_BYTES;
use super::rejection::Rejection;
use crate::proto::Run;
use crate::store::{MAX_CHANGES, Store};
use crate::util::blocking::lock;
use crate::util::weak_list::WeakList;

const QUEUE_BYTES: usize = 1 << 20;
const POLL_PAUSE: Duration = Duration::from_millis(250);

pub type RunFilter = Box<dyn Fn(&Run) -> bool + Send + Sync>;

pub struct RunChanges {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    subscribers: Mutex<WeakList<RunSubscription>>,
    poller: tokio::sync::Mutex<Weak<Poller>>,
}

/// The task that reads the store. It stops when the last subscription drops this.
struct Poller(tokio::task::AbortHandle);

pub struct RunSubscription {
    filter: RunFilter,
    queue: Mutex<Queue>,
    news: Notify,
    _poller: Arc<Poller>,
}

struct Queue {
    runs: VecDeque<Arc<Run>>,
    bytes: usize,
    held: Held,
    /// There is no log to catch up from, so the stream must end.
    has_missed_some: bool,
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl RunChanges {
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock, subscribers: Mutex::default(), poller: Default::default() }
    }

    /// The subscription gets every change that is committed after this returns.
    pub async fn subscribe(self: &Arc<Self>, filter: RunFilter, held: Held) -> Result<Arc<RunSubscription>, Rejection> {
        let queue = Mutex::new(Queue { runs: VecDeque::new(), bytes: 0, held, has_missed_some: false });
        let subscription = RunSubscription { filter, queue, news: Notify::new(), _poller: self.poller().await? };
        let subscription = Arc::new(subscription);
        lock(&self.subscribers).add(&subscription);
        Ok(subscription)
    }

    pub fn publish(&self, run: &Run) {
        let mut shared = None;
        lock(&self.subscribers).each(|subscription| {
            if (subscription.filter)(run) {
                lock(&subscription.queue).add(shared.get_or_insert_with(|| Arc::new(run.clone())));
                subscription.news.notify_one();
            }
        });
    }

    async fn poller(self: &Arc<Self>) -> Result<Arc<Poller>, Rejection> {
        let mut current = self.poller.lock().await;
        if let Some(poller) = current.upgrade() {
            return Ok(poller);
        }
        let cursor = self.store.changes_by_others(None).await?.cursor;
        let poller = Arc::new(Poller(tokio::spawn(self.clone().poll(cursor)).abort_handle()));
        *current = Arc::downgrade(&poller);
        Ok(poller)
    }

    async fn poll(self: Arc<Self>, mut cursor: String) {
        loop {
            self.clock.sleep(POLL_PAUSE).await;
            match self.store.changes_by_others(Some(&cursor)).await {
                Ok(changes) if changes.runs.len() < MAX_CHANGES => {
                    changes.runs.iter().for_each(|run| self.publish(run));
                    cursor = changes.cursor;
                }
                Ok(too_many) => {
                    lock(&self.subscribers).each(|subscription| {
                        lock(&subscription.queue).give_up();
                        subscription.news.notify_one();
                    });
                    cursor = too_many.cursor;
                }
                Err(error) => tracing::debug!("cannot read the runs that other processes have changed: {error}"),
            }
        }
    }
}

fn size_of_run(run: &Run) -> usize {
    size_of::<Arc<Run>>() + run.encoded_len()
}

impl Queue {
    fn add(&mut self, run: &Arc<Run>) {
        let bytes = self.bytes + size_of_run(run);
        if self.has_missed_some || bytes > QUEUE_BYTES || !self.held.try_set(bytes.saturating_sub(UNCOUNTED_BYTES)) {
            return self.give_up();
        }
        self.bytes = bytes;
        self.runs.push_back(run.clone());
    }

    fn give_up(&mut self) {
        self.has_missed_some = true;
        self.runs = VecDeque::new();
        self.held.set(0);
    }

    fn take(&mut self) -> Result<Option<Run>, Rejection> {
        if self.has_missed_some {
            return Err(Rejection::MissedChanges);
        }
        let Some(run) = self.runs.pop_front() else { return Ok(None) };
        self.bytes -= size_of_run(&run);
        self.held.set(self.bytes.saturating_sub(UNCOUNTED_BYTES));
        Ok(Some(Arc::unwrap_or_clone(run)))
    }
}

impl RunSubscription {
    pub async fn next(&self) -> Result<Run, Rejection> {
        loop {
            if let Some(run) = lock(&self.queue).take()? {
                return Ok(run);
            }
            self.news.notified().await;
        }
    }
}
