//! Leaves every run ready to resume, here after a restart or at once on another replica.

use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;

use super::Scheduler;
use crate::run::RunId;
use crate::runtime::{OwnerMessage, RunHandle};

const LAST_COMMIT_WAIT: Duration = Duration::from_secs(2);

impl Scheduler {
    /// Refuses new work, and gives work in flight until `limits.drain_s` or `hurry`. Open streams end UNAVAILABLE.
    pub async fn drain(&self, hurry: impl Future<Output = ()>) {
        let clock = &self.host.clock;
        let leases = self.store().leases();
        self.host.health.send_modify(|health| health.draining = true);
        let time_up = clock.within(self.limits().drain_s.duration(), hurry).map(drop).shared();
        // Model calls can be repeated, so they are waited for only if there are no replicas to take the run over.
        let calls_over = leases.is_none().then(|| self.host.model_slots.all_free().shared());
        let suspend = async |(id, handle): (RunId, RunHandle)| {
            let at_rest = async {
                futures::future::OptionFuture::from(calls_over.clone()).await;
                drop(handle.queues.drain.write().await);
            };
            tokio::select! {
                biased;
                () = at_rest => {}
                () = handle.inbox.closed() => {}
                () = time_up.clone() => {}
            }
            handle.send(OwnerMessage::Suspend);
            match (clock.within(LAST_COMMIT_WAIT, handle.inbox.closed()).await, leases) {
                (Some(()), Some(leases)) => drop(clock.within(LAST_COMMIT_WAIT, leases.release(&id)).await),
                (Some(()), None) => {}
                (None, _) => handle.send(OwnerMessage::Abandon),
            }
        };
        join_all(self.handles().into_iter().map(suspend)).await;
        self.host.sleeping_feeds.watched().iter().for_each(|(id, _)| self.host.sleeping_feeds.close(id));
        tokio::select! {
            biased;
            _ = self.host.unowned.drain.write() => {}
            () = time_up => {}
        }
        if let Some(leases) = leases {
            clock.within(LAST_COMMIT_WAIT, leases.leave()).await;
        }
        self.settings().mcp.stop().await;
    }
}
