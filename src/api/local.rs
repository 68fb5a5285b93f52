//! The calls that stream a thread's updates, as this replica serves them itself.

use futures::StreamExt;
use prost::Message;

use super::access::DEFAULT_PRINCIPAL;
use super::call::{CallHeaders, Stream, Verb};
use super::error::ApiError;
use super::request_room::make_room;
use super::service::{Api, CALL, READ};
use super::validate;
use crate::proto::{CancelRequest, SpawnRequest, Update, WatchRequest};
use crate::runtime::EventStream;
use crate::scheduler::Derived;

impl Api {
    /// Serves the call without relaying it. Fails with `RUN_OWNED_ELSEWHERE` if it needs a run that another process
    /// owns.
    pub(super) async fn here(&self, headers: &CallHeaders, verb: Verb) -> Result<Stream<Update>, ApiError> {
        let scheduler = &self.scheduler;
        let events = match verb {
            Verb::Spawn(request) => {
                let principal = self.acting_on(headers, CALL, &request.parent_thread_id).await?;
                // The transport has stopped counting the request against `limits.buffer_bytes`, and may have counted
                // only its compressed size. So count it again here.
                let mut held = scheduler.buffers().requests.hold();
                make_room(&mut held, request.encoded_len())?;
                let order = validate::spawn(scheduler, &principal, headers, *request, &mut held).await?;
                scheduler.spawn(&principal, order).await
            }
            Verb::Fork(request) => Ok(Box::pin(self.fork_here(headers, request)).await?),
            Verb::Rerun(request) => Ok(Box::pin(self.rerun_here(headers, request)).await?),
            Verb::Steer(request) => {
                let principal = self.acting_on(headers, CALL, &request.thread_id).await?;
                scheduler.steer(&principal, validate::steer(scheduler, request).await?).await
            }
            Verb::Cancel(CancelRequest { thread_id, reason }) => {
                let principal = self.acting_on(headers, CALL, &thread_id).await?;
                validate::at_most("reason", &reason, validate::REASON_BYTES)?;
                scheduler.cancel(&principal, validate::thread_id("thread_id", &thread_id)?, &reason).await
            }
            Verb::Watch(WatchRequest { thread_id, after_seq, deltas, no_follow }) => {
                let principal = self.acting_on(headers, READ, &thread_id).await?;
                let thread = validate::thread_id("thread_id", &thread_id)?;
                scheduler.watch(&principal, thread, after_seq, deltas, !no_follow).await
            }
        };
        Ok(updates(events?))
    }

    /// A Spawn for `tenter eval`, whose run takes its answers and its tools' results from `derived`.
    pub async fn spawn_case(&self, request: SpawnRequest, derived: Derived) -> Result<Stream<Update>, ApiError> {
        let mut held = self.scheduler.buffers().requests.hold();
        let mut order =
            validate::spawn(&self.scheduler, DEFAULT_PRINCIPAL, &CallHeaders::default(), request, &mut held).await?;
        order.derived = Some(Box::new(derived));
        Ok(updates(self.scheduler.spawn(DEFAULT_PRINCIPAL, order).await?))
    }
}

fn updates(events: EventStream) -> Stream<Update> {
    let next = |mut events: Box<EventStream>| async move {
        Ok(events.next().await?.map(|kind| (Update { kind: Some(kind) }, events)))
    };
    futures::stream::try_unfold(Box::new(events), next).boxed()
}
