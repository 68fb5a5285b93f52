//! A guard that sends Cancel to a run's owner when dropped. It retries until the cancel lands, however long the owner
//! or the database is unreachable.

use std::time::Duration;

use futures::StreamExt;
use tokio::sync::Semaphore;

use super::call::{CallHeaders, Stream, Verb};
use super::error::Code;
use super::service::Api;
use crate::proto::update::Kind;
use crate::proto::{CancelRequest, Update};

const PAUSE: Duration = Duration::from_millis(100);
/// Bounds the cancels that are being retried. Any more are tried once.
static RETRY_SLOTS: Semaphore = Semaphore::const_new(10_000);

pub struct CancelOnDrop {
    api: Api,
    headers: CallHeaders,
    cancel: Option<CancelRequest>,
}

impl CancelOnDrop {
    pub fn new(api: &Api, headers: &CallHeaders, cancel: Option<CancelRequest>) -> Self {
        Self { api: api.clone(), headers: headers.clone(), cancel }
    }

    pub fn disarm(&mut self) {
        self.cancel = None;
    }

    /// Wraps `updates` so that dropping the stream before it ends cancels the thread that its first event names.
    pub fn until_end_of(mut self, mut updates: Stream<Update>) -> Stream<Update> {
        let guarded = async_stream::stream! {
            while let Some(update) = updates.next().await {
                match &update {
                    Ok(Update { kind: Some(Kind::Event(event)) }) if self.cancel.is_none() => {
                        let reason = "the caller disconnected".to_owned();
                        self.cancel = Some(CancelRequest { thread_id: event.thread_id.clone(), reason });
                    }
                    Ok(_) => {}
                    Err(_) => self.disarm(),
                }
                yield update;
            }
            self.disarm();
        };
        guarded.boxed()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(cancel), Ok(runtime)) = (self.cancel.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(deliver(self.api.clone(), std::mem::take(&mut self.headers), cancel));
        }
    }
}

async fn deliver(api: Api, headers: CallHeaders, cancel: CancelRequest) {
    let mut health = api.scheduler.health();
    let retry_slot = RETRY_SLOTS.try_acquire();
    while !health.borrow().draining {
        let answer = api.wherever_it_runs(headers.clone(), Verb::Cancel(cancel.clone())).await;
        if retry_slot.is_err() || answer.err().is_none_or(|error| error.code != Code::Unavailable) {
            return;
        }
        tokio::time::sleep(PAUSE).await;
        let _ = health.wait_for(|health| health.draining || health.is_ready()).await;
    }
}
