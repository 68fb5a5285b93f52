//! What the owner tells a thread between its steps.

use std::sync::Mutex;

use tokio::sync::Notify;

use crate::util::blocking::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mailbox {
    pub has_mail: bool,
    /// The number of the last steer that asked to interrupt.
    pub last_interrupt: u64,
    /// After a restart, until all of the run's threads have replayed their logs and `resumed` is on disk.
    pub is_replaying: bool,
}

/// Unlike a `watch` channel it wakes waiters in the order that they came, so the simulation can replay a seed.
pub struct Signals {
    mailbox: Mutex<Mailbox>,
    changed: Notify,
}

impl Signals {
    pub fn new(mailbox: Mailbox) -> Self {
        Self { mailbox: Mutex::new(mailbox), changed: Notify::new() }
    }

    /// `interrupt` is the number of a steer that has just asked to.
    pub fn update(&self, has_mail: bool, interrupt: Option<u64>) {
        let mut mailbox = lock(&self.mailbox);
        let now = Mailbox { has_mail, last_interrupt: interrupt.unwrap_or(mailbox.last_interrupt), ..*mailbox };
        if std::mem::replace(&mut *mailbox, now) != now {
            self.changed.notify_waiters();
        }
    }

    pub fn end_replay(&self) {
        lock(&self.mailbox).is_replaying = false;
        self.changed.notify_waiters();
    }

    pub fn now(&self) -> Mailbox {
        *lock(&self.mailbox)
    }

    pub async fn until(&self, wanted: impl Fn(&Mailbox) -> bool) {
        loop {
            let changed = self.changed.notified();
            if wanted(&lock(&self.mailbox)) {
                return;
            }
            changed.await;
        }
    }
}
