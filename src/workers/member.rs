//! One attached worker.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use crate::proto::attach_response::Kind as ToWorker;
use crate::proto::{Announcement, CallResult, ModelCall, Notice};
use crate::util::blocking::lock;

pub enum FromWorker {
    Result(CallResult),
    ModelCall(ModelCall),
}

pub struct Member {
    pub offer: Arc<Announcement>,
    /// Unbounded, since `max_calls` bounds the calls and a budget their model calls.
    pub(super) outbox: mpsc::UnboundedSender<ToWorker>,
    /// Open calls, by id and attempt. Sorted, so that a lost worker's calls fail in an order that the simulation can
    /// repeat.
    pub(super) calls: Mutex<BTreeMap<(String, u32), mpsc::UnboundedSender<FromWorker>>>,
    pub(super) draining: AtomicBool,
}

impl Member {
    pub fn is_draining(&self) -> bool {
        self.draining.load(SeqCst)
    }

    pub fn load(&self) -> usize {
        lock(&self.calls).len()
    }

    pub fn has_room(&self) -> bool {
        !self.is_draining() && self.load() < self.offer.max_calls as usize
    }

    pub fn tell(&self, reason: &str, message: &str) {
        let _ = self.outbox.send(ToWorker::Notice(Notice { reason: reason.to_owned(), message: message.to_owned() }));
    }
}
