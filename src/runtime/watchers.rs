//! The permits of `limits.watchers`. A stream that nobody reads is never polled, so it cannot release its own permit.
//! The permit is taken from it when another caller needs one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::rejection::Rejection;
use super::tally::{Tallied, Tally};
use crate::fabric::Limits;
use crate::util::blocking::lock;
use crate::util::weak_list::WeakList;

pub struct Watchers {
    free: Arc<Semaphore>,
    by_principal: Tally,
    max_per_principal: usize,
    patience: Duration,
    permits: Mutex<WeakList<Mutex<State>>>,
}

struct State {
    permit: Option<(OwnedSemaphorePermit, Tallied)>,
    /// The latest time by which the transport should ask for the stream's next update.
    due: SystemTime,
}

pub struct WatcherPermit(Arc<Mutex<State>>);

impl Watchers {
    pub fn new(limits: &Limits) -> Self {
        Self {
            free: Arc::new(Semaphore::new(limits.watchers.0)),
            by_principal: Tally::default(),
            max_per_principal: limits.watchers_per_principal.map_or(usize::MAX, |max| max.0),
            patience: limits.stalled_send_s.duration(),
            permits: Mutex::default(),
        }
    }

    /// If no permit is free for `principal`, this first revokes those of streams that have long been left unread.
    pub fn take(&self, principal: &str, now: SystemTime) -> Result<WatcherPermit, Rejection> {
        let mut permits = lock(&self.permits);
        let has_all_its_own = || self.by_principal.of(principal) >= self.max_per_principal;
        if self.free.available_permits() == 0 || has_all_its_own() {
            for permit in permits.alive() {
                let State { permit, due } = &mut *lock(&permit);
                permit.take_if(|_| *due + self.patience <= now);
            }
        }
        if has_all_its_own() {
            return Err(Rejection::TooManyWatchersOfPrincipal);
        }
        let free = self.free.clone().try_acquire_owned().map_err(|_| Rejection::TooManyWatchers)?;
        let permit = Some((free, self.by_principal.add(principal.into())));
        let state = Arc::new(Mutex::new(State { permit, due: now }));
        permits.add(&state);
        Ok(WatcherPermit(state))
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
