//! From decided to durable, and what happens once it is.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::Owner;
use crate::proto::{Event, Kind, Record};
use crate::run::ThreadNo;
use crate::scheduler::Host;
use crate::scheduler::handle::Effect;
use crate::scheduler::requests::Claim;
use crate::store::{Append, Extras, StoreError};

/// What has been decided since the last commit began.
#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub extras: Extras,
    pub launches: Vec<ThreadNo>,
    pub effects: Vec<Effect>,
    pub claims: Vec<Claim>,
}

pub struct Commit {
    pub append: Arc<Append>,
    launches: Vec<ThreadNo>,
    effects: Vec<Effect>,
    _claims: Vec<Claim>,
}

impl Commit {
    /// Tries until it succeeds, as it will once a full disk has room. `None` if the run has another owner.
    pub async fn write(self, host: Arc<Host>) -> Option<Self> {
        let waits =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(2));
        let mut stuck = None;
        for wait in waits.without_max_times().build() {
            match try_once(&host, self.append.clone()).await {
                Ok(()) => return Some(self),
                Err(error @ (StoreError::Unavailable(_) | StoreError::Damaged(_))) => {
                    stuck.get_or_insert_with(|| Stuck::new(&host, &error));
                    host.clock.sleep(wait).await;
                }
                Err(error) => {
                    tracing::error!(run_id = %self.append.run, "leaving the run: {error}");
                    break;
                }
            }
        }
        None
    }
}

pub async fn try_once(host: &Host, append: Arc<Append>) -> Result<(), StoreError> {
    let began = host.clock.now();
    host.store.append(append).await.inspect(|()| host.metrics.committed(host.clock.since(began)))
}

/// After a commit that is not tried again, so that health says what is wrong until it no longer is.
pub fn watch_for_recovery(host: &Arc<Host>, error: &StoreError) {
    if matches!(error, StoreError::Unavailable(_) | StoreError::Damaged(_)) && host.health.borrow().stuck_commits == 0 {
        let stuck = Stuck::new(host, error);
        tokio::spawn(async move {
            while stuck.0.store.probe().await.is_err() {
                stuck.0.clock.sleep(Duration::from_millis(500)).await;
            }
        });
    }
}

/// Marks the server unhealthy while it lives.
struct Stuck(Arc<Host>);

impl Stuck {
    fn new(host: &Arc<Host>, error: &StoreError) -> Self {
        host.health.send_modify(|health| {
            health.stuck_commits += 1;
            if health.stuck_commits == 1 {
                tracing::error!("runs are paused until commits succeed: {error}");
            }
        });
        Self(host.clone())
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        self.0.health.send_modify(|health| health.stuck_commits -= 1);
    }
}

impl Owner {
    pub(super) fn take_batch(&mut self) -> Commit {
        let Batch { records, mut extras, launches, effects, claims } = std::mem::take(&mut self.batch);
        let changes_summary = |record: &Record| match record.kind() {
            Some(Kind::ApprovalRequested(_) | Kind::ApprovalSettled(_) | Kind::Resumed(_)) => true,
            Some(Kind::Spawned(_) | Kind::Started(_) | Kind::Ended(_)) => ThreadNo::of(record) == ThreadNo::ROOT,
            _ => false,
        };
        let changes_usage = |record: &Record| match record.kind() {
            Some(Kind::LlmCall(_) | Kind::LlmResult(_)) => true,
            Some(Kind::Spawned(_)) => ThreadNo::of(record) != ThreadNo::ROOT,
            _ => false,
        };
        let summary = records.iter().any(changes_summary).then(|| self.run.summary());
        let usage = records.iter().any(changes_usage).then(|| self.run[ThreadNo::ROOT].ledger.used);
        extras.outline = summary.as_ref().and_then(|_| self.run.outline());
        let principal = self.run.principal.clone();
        let append = Append { run: self.run.id.clone(), principal, records, summary, usage, extras };
        Commit { append: Arc::new(append), launches, effects, _claims: claims }
    }

    fn report(&self, event: &Event) {
        let (Some(result), no) = (event.result(), ThreadNo::in_id(&event.thread_id)) else { return };
        let (thread, error) = (&self.run[no], result.error.as_ref().map(|error| &*error.code));
        let took = event.at().duration_since(thread.spawned.time).unwrap_or_default();
        self.host.metrics.thread_ended(&thread.profile, took, thread.turns, error);
        if no == ThreadNo::ROOT {
            let (run_id, trace_id, span_id) = (&event.run_id, &event.trace_id, &event.span_id);
            tracing::info!(run_id, trace_id, span_id, outcome = result.outcome().word(), error, "a run ended");
        }
    }

    pub(super) fn release(&mut self, commit: Commit) {
        let records = &commit.append.records;
        for event in records.iter().filter_map(|record| record.event.as_ref()) {
            self.spans.committed(event);
            self.signal(event);
            self.report(event);
        }
        if records.iter().any(|record| matches!(record.kind(), Some(Kind::LlmResult(_)))) {
            self.handle.call_settled.notify_waiters();
        }
        if records.iter().any(|record| matches!(record.kind(), Some(Kind::PolicySet(_) | Kind::ApprovalSettled(_)))) {
            self.handle.authority_changed.notify_waiters();
        }
        self.handle.feed.publish(records);
        for thread in commit.launches {
            self.launch(thread, false);
        }
        commit.effects.into_iter().for_each(|effect| effect());
    }
}
