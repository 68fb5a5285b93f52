//! `tenter.v1.WorkerService`. The comments in the proto describe the order of the messages on its stream.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::watch;

use super::access::Access;
use super::call::{CallHeaders, Stream};
use super::error::{ApiError, invalid};
use super::scopes::outside;
use crate::fabric::Right;
use crate::proto::attach_request::Kind as In;
use crate::proto::attach_response::Kind as Out;
use crate::proto::{Announcement, AttachRequest, AttachResponse, Attached, Drain, WorkerHeartbeat};
use crate::runtime::{Health, Rejection};
use crate::workers::{FromWorker, NotAdmitted, Pools};

const ANNOUNCEMENT_WAIT: Duration = Duration::from_secs(60);

pub struct WorkerApi {
    pub pools: Arc<Pools>,
    pub access: Arc<Access>,
    pub health: watch::Receiver<Health>,
    pub heartbeat: Duration,
    /// Publishes the latest worker's announcement, or the reason why it was refused.
    pub heard: watch::Sender<Option<Result<Announcement, String>>>,
}

impl WorkerApi {
    pub async fn attach(
        &self,
        headers: CallHeaders,
        mut incoming: Stream<AttachRequest>,
    ) -> Result<Stream<AttachResponse>, ApiError> {
        let mut caller = self.access.identify(&headers.authorization).await?.needing(&[Right::Attach])?;
        let mut health = self.health.clone();
        let heartbeat = self.heartbeat;
        let first = tokio::time::timeout(ANNOUNCEMENT_WAIT, incoming.next()).await.unwrap_or(None).transpose()?;
        let Some(In::Announce(offer)) = first.and_then(|first| first.kind) else {
            return Err(invalid("announce", "it must be the first message"));
        };
        if let Some(allowed) = caller.grant.pools.as_ref().filter(|_| !caller.may_use_pool(&offer.pool)) {
            return Err(outside("announce.pool", "pools", allowed));
        } else if health.borrow().draining {
            return Err(Rejection::ShuttingDown.into());
        }
        let admitted = self.pools.admit(offer.clone());
        self.heard.send_replace(Some(admitted.as_ref().map(|_| offer).map_err(NotAdmitted::to_string)));
        let mut connection = admitted?;
        // To cut the stream when its token expires would leave the open calls in doubt, so the worker is drained instead.
        let expired = caller.until_expired();
        caller.expires = None;
        let mut must_leave = Box::pin(async move {
            tokio::select! {
                true = async { health.wait_for(|health| health.draining).await.is_ok() } => Rejection::ShuttingDown.into(),
                expired = expired => expired,
            }
        });
        let stream = async_stream::stream! {
            yield Ok(Out::Attached(Attached {}));
            let mut why_drained = None;
            loop {
                tokio::select! {
                    outgoing = connection.next() => match outgoing {
                        Some(message) => yield Ok(message),
                        None => break,
                    },
                    request = incoming.next() => match request.map(|request| request.map(|request| request.kind)) {
                        Some(Ok(Some(In::Result(result)))) => connection.deliver(FromWorker::Result(result)),
                        Some(Ok(Some(In::ModelCall(call)))) => connection.deliver(FromWorker::ModelCall(call)),
                        Some(Ok(Some(In::Drain(_)))) => connection.drain(),
                        Some(Ok(_)) => {
                            yield Err(invalid("kind", "after the announcement come only result, model_call and drain"));
                            break;
                        }
                        Some(Err(error)) => {
                            yield Err(error);
                            break;
                        }
                        None => break,
                    },
                    why = &mut must_leave, if why_drained.is_none() => {
                        why_drained = Some(why);
                        connection.drain();
                        yield Ok(Out::Drain(Drain {}));
                    }
                    () = tokio::time::sleep(heartbeat) => yield Ok(Out::Heartbeat(WorkerHeartbeat {})),
                }
            }
            if let Some(why) = why_drained {
                yield Err(why);
            }
        };
        let responses = stream.map(|kind| kind.map(|kind| AttachResponse { kind: Some(kind) })).boxed();
        Ok(self.access.guard(headers, caller, std::convert::identity, responses))
    }
}
