//! A cancel that a replica owes, and delivers however long the run's owner or the database is away.
//!
//! It carries out `cancel_on_disconnect`, since to an owner this replica's crash would look like the caller leaving.
//! It also backs a Cancel, which kills local work at once but is lost if the lease runs out before its commit.

use std::time::Duration;

use tokio::sync::Semaphore;
use tonic::Code;
use tonic::metadata::MetadataMap;

use super::handlers::Handlers;
use super::relay::Verb;
use crate::proto::CancelRequest;
use crate::runtime::Health;

const PAUSE: Duration = Duration::from_millis(100);
/// Beyond these, a cancel is tried once.
static MAX_OWED: Semaphore = Semaphore::const_new(10_000);

/// Sends `owed` when it is dropped.
pub struct CancelOnDrop {
    pub handlers: Handlers,
    pub headers: MetadataMap,
    pub owed: Option<CancelRequest>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some(cancel), Ok(runtime)) = (self.owed.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(deliver(self.handlers.clone(), std::mem::take(&mut self.headers), cancel));
        }
    }
}

async fn deliver(handlers: Handlers, headers: MetadataMap, cancel: CancelRequest) {
    let (mut health, place) = (handlers.scheduler.health(), MAX_OWED.try_acquire());
    while !health.borrow().draining {
        let answer = handlers.relay(headers.clone(), Verb::Cancel(cancel.clone()), None).await;
        if place.is_err() || answer.err().is_none_or(|status| status.code() != Code::Unavailable) {
            return;
        }
        tokio::time::sleep(PAUSE).await;
        let _ = health.wait_for(|health| health.draining || *health == Health::default()).await;
    }
}
