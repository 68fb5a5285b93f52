//! The permits of `limits.watchers`. A stream that nobody reads is never polled, so it cannot release its own permit.
//! The permit is taken from it when another caller needs one.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::util::blocking::lock;

pub struct Watchers {
    free: Arc<Semaphore>,
    permits: Mutex<Vec<Weak<Mutex<State>>>>,
}

struct State {
    permit: Option<OwnedSemaphorePermit>,
    /// The latest time by which the transport should ask for the stream's next update.
    due: SystemTime,
}

pub struct WatcherPermit(Arc<Mutex<State>>);

impl Watchers {
    pub fn new(max: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(max)), permits: Mutex::default() }
    }

    /// If no permit is free, first revokes those of streams that are overdue by `patience`. `None` if that frees none.
    pub fn take(&self, now: SystemTime, patience: Duration) -> Option<WatcherPermit> {
        let mut permits = lock(&self.permits);
        if self.free.available_permits() == 0 {
            for permit in permits.iter().filter_map(Weak::upgrade) {
                let State { permit, due } = &mut *lock(&permit);
                permit.take_if(|_| *due + patience <= now);
            }
        }
        let permit = Some(self.free.clone().try_acquire_owned().ok()?);
        if permits.len() == permits.capacity() {
            permits.retain(|permit| permit.strong_count() > 0);
        }
        let state = Arc::new(Mutex::new(State { permit, due: now }));
        permits.push(Arc::downgrade(&state));
        Some(WatcherPermit(state))
    }
}

impl WatcherPermit {
    /// Sets when the stream must next be polled. Returns false if the permit has been revoked.
    pub fn expect_by(&self, due: SystemTime) -> bool {
        let mut state = lock(&self.0);
        state.due = due;
        state.permit.is_some()
    }
}
