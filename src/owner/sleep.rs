//! Putting a run to sleep.
//!
//! A sleeping run has no owner. It is woken by replay, as after a restart, but neither step is logged.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;

use super::Owner;
use crate::run::ThreadNo;
use crate::store::Sleep;

/// Resolves when it is time to look whether the run can sleep.
pub struct QuietTimer {
    pub due: BoxFuture<'static, ()>,
    /// The end of the log when it was set.
    last_seq: u64,
}

impl Owner {
    /// `None` while the run waits for nobody.
    pub(super) fn quiet_timer(&self) -> Option<QuietTimer> {
        let may_sleep = self.host.lets_runs_sleep() && !self.suspended && self.run.waits_for_person();
        may_sleep.then(|| QuietTimer { due: self.host.clock.sleep(self.quiet_time()), last_seq: self.run.last_seq })
    }

    fn quiet_time(&self) -> Duration {
        self.host.limits.sleep_after_s.duration()
    }

    /// When the run must be woken at the latest, if it can sleep now. Call this only with nothing left to commit.
    pub(super) fn can_sleep_until(&self, timer: &QuietTimer) -> Option<SystemTime> {
        let is_busy = self.run.last_seq != timer.last_seq
            || !self.inbox.is_empty()
            || self.handle.queues.has_work_in_flight()
            || self.queue_place.is_some();
        if is_busy || self.suspended || self.parked_reason.is_some() || self.host.is_draining() {
            return None;
        }
        let awaited = self.waiters.iter().filter(|(_, waiters)| waiters.iter().any(|waiter| !waiter.is_closed()));
        let parents: BTreeSet<ThreadNo> = awaited.filter_map(|(child, _)| self.run[*child].parent).collect();
        let is_at_rest = self.run.is_at_rest(|no| parents.contains(&no));
        self.run.next_timer().filter(|at| is_at_rest && *at > self.host.clock.now() + self.quiet_time())
    }

    /// Returns whether the owner must leave. Messages that come meanwhile go unanswered, and their senders wake the run.
    pub(super) async fn fall_asleep(&mut self, wake_at: SystemTime) -> bool {
        let stays_here = !self.run.repository.is_empty();
        let sleep = Sleep { run: self.run.id.clone(), last_seq: self.run.last_seq, wake_at, stays_here };
        match self.host.store.sleeping_runs().put_to_sleep(sleep).await {
            Ok(()) => {
                tracing::debug!(run_id = %self.run.id, "the run sleeps");
                self.run.is_asleep = true;
                self.tasks.clear();
                self.host.sleeping_feeds.keep(&self.run.id, &self.handle.feed);
                true
            }
            Err(error) => {
                tracing::warn!(run_id = %self.run.id, "cannot put the run to sleep: {error}");
                // With replicas only the reply may have been lost. If not, the run is found as an orphan and resumed.
                self.host.store.leases().is_some()
            }
        }
    }
}
