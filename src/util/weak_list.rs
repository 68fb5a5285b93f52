//! A list of listeners that does not keep them alive, so none has to take itself off.

use std::sync::{Arc, Weak};

pub struct WeakList<T>(Vec<Weak<T>>);

impl<T> Default for WeakList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> WeakList<T> {
    pub fn add(&mut self, item: &Arc<T>) {
        // Dead entries are cleared only when the list would have to grow, so adding one stays cheap.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|item| item.strong_count() > 0);
        }
        self.0.push(Arc::downgrade(item));
    }

    pub fn alive(&self) -> impl Iterator<Item = Arc<T>> {
        self.0.iter().filter_map(Weak::upgrade)
    }

    /// Visits those that are alive, and clears the others.
    pub fn each(&mut self, mut visit: impl FnMut(&T)) {
        self.0.retain(|item| item.upgrade().inspect(|alive| visit(alive)).is_some());
    }
}
