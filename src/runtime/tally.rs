//! Counts what each principal has of something, such as open streams.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::util::blocking::lock;

#[derive(Default)]
pub struct Tally(Arc<Mutex<HashMap<Arc<str>, usize>>>);

/// Counts as one until it is dropped.
pub struct Tallied {
    tally: Tally,
    principal: Arc<str>,
}

impl Tally {
    pub fn of(&self, principal: &str) -> usize {
        lock(&self.0).get(principal).copied().unwrap_or(0)
    }

    pub fn add(&self, principal: Arc<str>) -> Tallied {
        *lock(&self.0).entry(principal.clone()).or_default() += 1;
        Tallied { tally: Self(self.0.clone()), principal }
    }
}

impl Drop for Tallied {
    fn drop(&mut self) {
        let mut counts = lock(&self.tally.0);
        match counts.get_mut(&self.principal) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(&self.principal)),
        }
    }
}
