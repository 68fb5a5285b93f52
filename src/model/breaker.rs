//! Remembers that a model has just been given up on, so that later calls go to its fallback without waiting again.
//! Calls that have no fallback take no notice of it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use crate::util::blocking::lock;

const LONGEST_REST: Duration = Duration::from_secs(60);

/// What a call may do with a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Free,
    /// The model may be back. This one call makes one attempt.
    Trial,
    Barred,
}

/// By model name, or under `None` for the whole endpoint.
#[derive(Default)]
pub struct Breaker(Mutex<HashMap<Option<String>, Outage>>);

struct Outage {
    next_trial: SystemTime,
    rest: Duration,
    /// The server is silent, so a trial would wait. None is made until a probe has been answered.
    awaits_probe: bool,
}

impl Breaker {
    pub fn is_open(&self, model: &str) -> bool {
        lock(&self.0).keys().any(|name| concerns(name, model))
    }

    pub fn admit(&self, model: &str, now: SystemTime) -> Admission {
        let mut all = lock(&self.0);
        let outages: Vec<_> = all.iter_mut().filter(|(name, _)| concerns(name, model)).map(|(_, one)| one).collect();
        if outages.iter().any(|outage| outage.awaits_probe || now < outage.next_trial) {
            return Admission::Barred;
        }
        let admission = if outages.is_empty() { Admission::Free } else { Admission::Trial };
        for outage in outages {
            outage.rest = (outage.rest * 2).min(LONGEST_REST);
            outage.next_trial = now + outage.rest;
        }
        admission
    }

    /// Bars `model`, or with `None` the whole endpoint, for `rest`. Returns whether a probe must now be started.
    pub(super) fn open(&self, model: Option<&str>, now: SystemTime, rest: Duration, is_silent: bool) -> bool {
        let rest = rest.min(LONGEST_REST);
        let mut all = lock(&self.0);
        let new = Outage { next_trial: now + rest, rest, awaits_probe: false };
        let outage = all.entry(model.map(str::to_owned)).or_insert(new);
        is_silent && !std::mem::replace(&mut outage.awaits_probe, true)
    }

    pub(super) fn probe_was_answered(&self) {
        if let Some(outage) = lock(&self.0).get_mut(&None) {
            outage.awaits_probe = false;
        }
    }

    pub fn close(&self, model: &str) {
        lock(&self.0).retain(|name, _| !concerns(name, model));
    }
}

fn concerns(name: &Option<String>, model: &str) -> bool {
    name.as_deref().is_none_or(|name| name == model)
}
