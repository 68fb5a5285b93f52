//! Lets any replica serve any call. A call about another replica's run is passed to that replica, and if the owner
//! changes in mid-stream the stream resumes from its cursor. Deltas reach other replicas this way, never through the
//! store.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep};

use super::call::{CallHeaders, Stream, Verb};
use super::error::{ApiError, Code};
use super::service::Api;
use crate::proto::Update;
use crate::proto::update::Kind;
use crate::run::{RunId, ThreadId};
use crate::runtime::Rejection;

const PAUSE: Duration = Duration::from_millis(250);

fn is_elsewhere(error: &ApiError) -> bool {
    error.reason.as_deref() == Some("RUN_OWNED_ELSEWHERE")
}

/// Whether a relayed call's error is worth a retry, since the run may get a new owner. An error with no reason comes
/// from the connection, and not from the peer.
fn may_change_with_owner(error: &ApiError) -> bool {
    error.code == Code::Unavailable || error.reason.is_none()
}

/// Waits for the first update, so that a refusal is the call's error and not the first thing on its stream.
pub async fn started(mut updates: Stream<Update>) -> Result<Stream<Update>, ApiError> {
    let first = updates.next().await.transpose()?;
    Ok(futures::stream::iter(first.map(Ok)).chain(updates).boxed())
}

impl Api {
    /// Whether this call may be passed to another replica: the store is shared, and the call was not relayed already.
    pub(super) fn relays(&self, headers: &CallHeaders) -> bool {
        self.scheduler.store().leases().is_some() && !headers.is_relayed
    }

    async fn owner_address(&self, run: Option<&RunId>) -> Result<String, Rejection> {
        let (leases, run) = self.scheduler.store().leases().zip(run).ok_or(Rejection::OwnedElsewhere)?;
        leases.owner_address(run).await?.ok_or(Rejection::OwnedElsewhere)
    }

    /// Tries `here`, and then `there` with the owner's address if another replica owns the run. The call has one
    /// answer, and must be safe to repeat.
    pub(super) async fn here_or_at_owner<R, Here, There>(
        &self,
        headers: &CallHeaders,
        run: Option<&RunId>,
        here: impl Fn() -> Here,
        there: impl Fn(String) -> There,
    ) -> Result<R, ApiError>
    where
        Here: Future<Output = Result<R, ApiError>>,
        There: Future<Output = Result<R, ApiError>>,
    {
        let deadline = self.relay_deadline();
        loop {
            match here().await {
                Err(error) if is_elsewhere(&error) && self.relays(headers) && Instant::now() < deadline => {}
                answer => return answer,
            }
            match async { there(self.owner_address(run).await?).await }.await {
                Err(error) if may_change_with_owner(&error) => sleep(PAUSE).await,
                answer => return answer,
            }
        }
    }

    pub(super) async fn wherever_it_runs(&self, headers: CallHeaders, verb: Verb) -> Result<Stream<Update>, ApiError> {
        if self.relays(&headers) { started(self.relay(headers, verb)).await } else { self.here(&headers, verb).await }
    }

    /// Tries this replica and the run's owner in turn, until one of them brings the stream to its end.
    pub(super) fn relay(&self, headers: CallHeaders, mut verb: Verb) -> Stream<Update> {
        let api = self.clone();
        verb.make_repeatable();
        let stream = async_stream::try_stream! {
            let mut cursor = 0;
            let mut deadline = api.relay_deadline();
            let mut is_local = true;
            let mut has_warned = false;
            loop {
                let opened = if is_local {
                    api.here(&headers, verb.clone()).await
                } else {
                    api.at_owner(&headers, &verb).boxed().await
                };
                let mut updates = opened.unwrap_or_else(|error| futures::stream::iter([Err(error)]).boxed());
                let mut has_delivered = false;
                let broke = loop {
                    // A local stream stays open during a drain, to show the work that is allowed to finish.
                    let next = if is_local { updates.next().await } else { api.next_unless_draining(&mut updates).await };
                    let update = match next {
                        Some(Ok(update)) => update,
                        Some(Err(error)) => break error,
                        None => return,
                    };
                    if let Some(Kind::Event(event)) = &update.kind {
                        if event.seq <= cursor {
                            continue;
                        }
                        cursor = event.seq;
                        verb.move_past(event);
                    }
                    yield update;
                    has_delivered = true;
                };
                // The time to find the run's next owner counts from when a stream that worked has broken.
                if has_delivered {
                    deadline = api.relay_deadline();
                }
                if may_change_with_owner(&broke) && api.scheduler.health().borrow().draining {
                    Err(Rejection::ShuttingDown)?;
                } else if !is_local && may_change_with_owner(&broke) {
                    if broke.reason.is_none() && !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("cannot reach the replica that owns a run: {}", broke.message);
                    }
                    sleep(PAUSE).await;
                } else if !(is_local && is_elsewhere(&broke) && Instant::now() < deadline) {
                    Err(broke)?;
                }
                is_local = !is_local;
            }
        };
        stream.boxed()
    }

    async fn next_unless_draining(&self, updates: &mut Stream<Update>) -> Option<Result<Update, ApiError>> {
        let mut health = self.scheduler.health();
        tokio::select! {
            next = updates.next() => next,
            _ = health.wait_for(|health| health.draining) => Some(Err(Rejection::ShuttingDown.into())),
        }
    }

    async fn at_owner(&self, headers: &CallHeaders, verb: &Verb) -> Result<Stream<Update>, ApiError> {
        let run = ThreadId::parse(verb.thread_id()).map(|thread| thread.run);
        self.peers.stream(self.owner_address(run.as_ref()).await?, headers, verb.clone()).await
    }
}
