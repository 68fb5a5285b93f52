//! Has this server's Spawns for one conversation take their places in the order in which they came.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::store::ConversationName;
use crate::util::blocking::lock;

#[derive(Default)]
pub struct SpawnQueues(Mutex<HashMap<ConversationName, Weak<SpawnQueue>>>);

pub struct SpawnQueue {
    pub front: tokio::sync::Mutex<()>,
    name: ConversationName,
    queues: Arc<SpawnQueues>,
}

impl SpawnQueues {
    pub fn of(self: &Arc<Self>, name: ConversationName) -> Arc<SpawnQueue> {
        let mut queues = lock(&self.0);
        queues.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::new(SpawnQueue { front: Default::default(), name: name.clone(), queues: self.clone() });
            queues.insert(name, Arc::downgrade(&queue));
            queue
        })
    }
}

impl Drop for SpawnQueue {
    fn drop(&mut self) {
        let mut queues = lock(&self.queues.0);
        if queues.get(&self.name).is_some_and(|queue| queue.strong_count() == 0) {
            queues.remove(&self.name);
        }
    }
}
