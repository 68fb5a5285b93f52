//! The calls that stream a thread's updates, as this replica serves them itself.

use futures::{FutureExt, StreamExt};
use prost::Message;

use super::call::{CallHeaders, Stream, Verb};
use super::caller::{Caller, DEFAULT_PRINCIPAL, not_permitted};
use super::error::ApiError;
use super::request_room::make_room;
use super::service::Api;
use super::spawn_order::spawn_order;
use super::validate;
use crate::proto::{CancelRequest, SpawnRequest, Update, WatchRequest};
use crate::run::{ThreadId, ThreadNo};
use crate::runtime::EventStream;
use crate::scheduler::{Derived, WatchOrder};

impl Api {
    /// Serves the call without relaying it. Fails with `RUN_OWNED_ELSEWHERE` if it needs a run that another process
    /// owns.
    pub(super) async fn here(&self, headers: &CallHeaders, verb: Verb) -> Result<Stream<Update>, ApiError> {
        let scheduler = &self.scheduler;
        let needed = verb.rights();
        let caller = self.admit(headers, needed).await?;
        let is_inner_thread = ThreadId::parse(verb.thread_id()).is_some_and(|thread| thread.no != ThreadNo::ROOT);
        if caller.only_converses() && is_inner_thread && matches!(verb, Verb::Steer(_) | Verb::Cancel(_)) {
            return Err(not_permitted(Some("thread_id"), "a token that may only converse reaches only a run's root"));
        }
        let principal = self.principal_for(&caller, needed, verb.thread_id()).await?;
        let events = match verb {
            Verb::Spawn(mut request) => {
                // The transport has stopped counting the request against `limits.buffer_bytes`, and may have counted
                // only its compressed size. So count it again here.
                let mut held = scheduler.buffers().requests.hold();
                make_room(&mut held, request.encoded_len())?;
                self.hold_spawn_to_token(&caller, &mut request).await?;
                let order = spawn_order(scheduler, &principal, headers, &caller, *request, &mut held).await?;
                scheduler.spawn(&principal, order).await
            }
            Verb::Fork(request) => Ok(self.fork_here(headers, &caller, request).boxed().await?),
            Verb::Rerun(request) => Ok(self.rerun_here(headers, &caller, request).boxed().await?),
            Verb::Steer(request) => {
                scheduler.steer(&principal, validate::steer(scheduler, &caller, request).await?).await
            }
            Verb::Cancel(CancelRequest { thread_id, reason }) => {
                validate::at_most("reason", &reason, validate::REASON_BYTES)?;
                scheduler.cancel(&principal, validate::thread_id("thread_id", &thread_id)?, &reason).await
            }
            Verb::Watch(WatchRequest { thread_id, after_seq: after, deltas, no_follow }) => {
                let thread = validate::thread_id("thread_id", &thread_id)?;
                let order = WatchOrder { watcher: caller.principal, thread, after, deltas, follow: !no_follow };
                scheduler.watch(&principal, order).await
            }
        };
        Ok(updates(events?))
    }

    /// A Spawn for `tenter eval`, whose run takes its answers and its tools' results from `derived`.
    pub async fn spawn_case(&self, request: SpawnRequest, derived: Derived) -> Result<Stream<Update>, ApiError> {
        let mut held = self.scheduler.buffers().requests.hold();
        let headers = CallHeaders::default();
        let caller = Caller::anyone();
        let mut order = spawn_order(&self.scheduler, DEFAULT_PRINCIPAL, &headers, &caller, request, &mut held).await?;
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
