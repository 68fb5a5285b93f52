//! The places that `limits.watchers` allows. A stream that nobody reads is never polled, so it cannot give up its
//! own; it loses it when another caller needs one.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::util::blocking::lock;

pub struct Watchers {
    free: Arc<Semaphore>,
    places: Mutex<Vec<Weak<Mutex<State>>>>,
}

struct State {
    permit: Option<OwnedSemaphorePermit>,
    /// When the transport should ask for its next update, at the latest.
    due: SystemTime,
}

pub struct Place(Arc<Mutex<State>>);

impl Watchers {
    pub fn new(most: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(most)), places: Mutex::default() }
    }

    pub fn take(&self, now: SystemTime, patience: Duration) -> Option<Place> {
        let mut places = lock(&self.places);
        if self.free.available_permits() == 0 {
            for place in places.iter().filter_map(Weak::upgrade) {
                let State { permit, due } = &mut *lock(&place);
                permit.take_if(|_| *due + patience <= now);
            }
        }
        let permit = Some(self.free.clone().try_acquire_owned().ok()?);
        if places.len() == places.capacity() {
            places.retain(|place| place.strong_count() > 0);
        }
        let place = Arc::new(Mutex::new(State { permit, due: now }));
        places.push(Arc::downgrade(&place));
        Some(Place(place))
    }
}

impl Place {
    /// Whether it is still held.
    pub fn expect_by(&self, due: SystemTime) -> bool {
        let mut state = lock(&self.0);
        state.due = due;
        state.permit.is_some()
    }
}
