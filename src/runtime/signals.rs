//! What the owner tells a thread between its steps.

use std::sync::Mutex;

use tokio::sync::Notify;

use crate::util::blocking::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadSignals {
    pub has_unread_steer: bool,
    /// The `seq` of the last steer that asked to interrupt, or 0.
    pub last_interrupt: u64,
    /// Set after a restart, until the run's replay is over and `resumed` is on disk.
    pub is_replaying: bool,
}

/// Used in place of a `watch` channel because it wakes waiters in arrival order, so the simulation can replay a seed.
pub struct Signals {
    now: Mutex<ThreadSignals>,
    changed: Notify,
}

impl Signals {
    pub fn new(signals: ThreadSignals) -> Self {
        Self { now: Mutex::new(signals), changed: Notify::new() }
    }

    /// `interrupt` is the `seq` of a new steer that asks to interrupt, if there is one.
    pub fn update(&self, has_unread_steer: bool, interrupt: Option<u64>) {
        let mut signals = lock(&self.now);
        let now =
            ThreadSignals { has_unread_steer, last_interrupt: interrupt.unwrap_or(signals.last_interrupt), ..*signals };
        if std::mem::replace(&mut *signals, now) != now {
            self.changed.notify_waiters();
        }
    }

    pub fn end_replay(&self) {
        lock(&self.now).is_replaying = false;
        self.changed.notify_waiters();
    }

    pub fn now(&self) -> ThreadSignals {
        *lock(&self.now)
    }

    pub async fn until(&self, wanted: impl Fn(&ThreadSignals) -> bool) {
        loop {
            let changed = self.changed.notified();
            if wanted(&lock(&self.now)) {
                return;
            }
            changed.await;
        }
    }
}
