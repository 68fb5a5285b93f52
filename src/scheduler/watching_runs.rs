//! The stream of WatchRuns: runs as they change, with heartbeats between them.

use std::sync::Arc;

use futures::Stream;

use super::Scheduler;
use crate::proto::Heartbeat;
use crate::proto::watch_runs_response::Kind;
use crate::runtime::{Rejection, RunFilter};

impl Scheduler {
    /// It counts as one of the streams of `watcher`, and ends only with an error.
    pub async fn watch_runs(
        &self,
        watcher: &str,
        filter: RunFilter,
    ) -> Result<impl Stream<Item = Result<Kind, Rejection>> + use<>, Rejection> {
        let host = Arc::clone(&self.host);
        let permit = host.watchers.take(watcher, host.clock.now())?;
        let changes = host.run_changes.subscribe(filter, host.buffers.streams.hold()).await?;
        let silence = host.limits.heartbeat_s.duration();
        let mut health = self.health();
        Ok(async_stream::try_stream! {
            yield Kind::Heartbeat(Heartbeat::default());
            while permit.expect_by(host.clock.now() + silence) {
                let next = tokio::select! {
                    biased;
                    _ = health.wait_for(|health| health.draining) => Err(Rejection::ShuttingDown),
                    run = changes.next() => run.map(Kind::Run),
                    () = host.clock.sleep(silence) => Ok(Kind::Heartbeat(Heartbeat::default())),
                };
                permit.expect_by(host.clock.now());
                yield next?;
            }
            Err(Rejection::Stalled)?;
        })
    }
}
