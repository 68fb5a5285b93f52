//! The feeds of sleeping runs that somebody watches. The owner that wakes such a run here takes its feed over, so its
//! watchers notice nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use super::feed::Feed;
use crate::run::RunId;
use crate::util::blocking::lock;

/// Each stream keeps its feed alive, so a run that nobody watches takes no memory here.
#[derive(Default)]
pub struct SleepingFeeds(Mutex<BTreeMap<RunId, Weak<Feed>>>);

impl SleepingFeeds {
    /// Keeps the feed of a run that has just fallen asleep, if it has any watchers.
    pub fn keep(&self, run: &RunId, feed: &Arc<Feed>) {
        if feed.has_subscribers() {
            lock(&self.0).insert(run.clone(), Arc::downgrade(feed));
        }
    }

    /// The feed for a new watcher of a sleeping run, whose log ends at `last_seq`.
    pub fn join(&self, run: &RunId, last_seq: u64) -> Arc<Feed> {
        let feed = self.take(run, last_seq);
        lock(&self.0).insert(run.clone(), Arc::downgrade(&feed));
        feed
    }

    /// The feed for the run's new owner. One that has missed events is closed, since another replica woke the run
    /// meanwhile, and its watchers then catch up through the relay.
    pub fn take(&self, run: &RunId, last_seq: u64) -> Arc<Feed> {
        match self.remove(run) {
            Some(feed) if feed.last_seq() == last_seq => return feed,
            Some(behind) => behind.close(),
            None => {}
        }
        Arc::new(Feed::after(last_seq))
    }

    pub fn close(&self, run: &RunId) {
        if let Some(feed) = self.remove(run) {
            feed.close();
        }
    }

    /// The runs that are still watched, each with the last `seq` that its watchers know. The others are forgotten.
    pub fn watched(&self) -> Vec<(RunId, u64)> {
        let mut feeds = lock(&self.0);
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.iter().filter_map(|(run, feed)| Some((run.clone(), feed.upgrade()?.last_seq()))).collect()
    }

    fn remove(&self, run: &RunId) -> Option<Arc<Feed>> {
        lock(&self.0).remove(run)?.upgrade()
    }
}
