//! A lock for each key, which takes memory only while somebody has it or waits for it. Waiters get it in order.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use crate::util::blocking::lock;

/// Each lock, with the number of those who have it or wait for it.
type Locks<K> = Mutex<HashMap<K, (Arc<tokio::sync::Mutex<()>>, usize)>>;

pub struct KeyedLocks<K>(Locks<K>);

pub struct KeyLock<'a, K: Hash + Eq> {
    locks: &'a Locks<K>,
    key: K,
    held: Option<OwnedMutexGuard<()>>,
}

impl<K: Hash + Eq + Clone> KeyedLocks<K> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub async fn lock(&self, key: K) -> KeyLock<'_, K> {
        let of_key = {
            let mut locks = lock(&self.0);
            let (of_key, users) = locks.entry(key.clone()).or_default();
            *users += 1;
            of_key.clone()
        };
        // The guard exists before the wait, so that a waiter who is dropped is no longer counted.
        let mut user = KeyLock { locks: &self.0, key, held: None };
        user.held = Some(of_key.lock_owned().await);
        user
    }
}

impl<K: Hash + Eq> Drop for KeyLock<'_, K> {
    fn drop(&mut self) {
        let mut locks = lock(self.locks);
        match locks.get_mut(&self.key) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(locks.remove(&self.key)),
        }
    }
}
