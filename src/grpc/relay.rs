//! Lets any replica serve any call. One about a run that another owns is passed to that replica, and if the owner
//! changes in mid-stream the stream goes on from its cursor. Deltas come this way, and never through the store.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;

use super::cancel_on_drop::CancelOnDrop;
use super::handlers::{Handlers, Stream};
use crate::failure::root_cause;
use crate::proto::agent_service_client::AgentServiceClient;
use crate::proto::update::Kind;
use crate::proto::{CancelRequest, SpawnRequest, SteerRequest, Update, WatchRequest};
use crate::run::{RunId, ThreadId};
use crate::runtime::Rejection;
use crate::scheduler::Scheduler;
use crate::util::blocking::lock;

/// Marks a call that has been passed on, so that it is not passed on again.
const RELAYED: &str = "tenter-relayed";
const PASSED_ON: [&str; 3] = ["authorization", "traceparent", "tracestate"];
const PAUSE: Duration = Duration::from_millis(250);
/// Finds an owner that has frozen with its connection open.
const PING: Duration = Duration::from_secs(3);
const MAX_PEERS_REMEMBERED: usize = 256;

type Peer = AgentServiceClient<Channel>;

/// The other replicas.
#[derive(Default)]
pub struct Peers {
    tls: Mutex<Option<ClientTlsConfig>>,
    channels: Mutex<HashMap<String, Channel>>,
}

impl Peers {
    pub fn use_tls(&self, tls: ClientTlsConfig) {
        *lock(&self.tls) = Some(tls);
        lock(&self.channels).clear();
    }

    async fn owner_of(&self, scheduler: &Scheduler, run: Option<RunId>) -> Result<Peer, Status> {
        let (Some(leases), Some(run)) = (scheduler.store().leases(), run) else { return Err(elsewhere()) };
        let address = leases.owner_address(&run).await.map_err(Rejection::from)?.ok_or_else(elsewhere)?;
        self.channel_to(address).map(Peer::new).ok_or_else(elsewhere)
    }

    /// `None` for an address that is no URL.
    pub(super) fn channel_to(&self, address: String) -> Option<Channel> {
        let mut channels = lock(&self.channels);
        if let Some(known) = channels.get(&address) {
            return Some(known.clone());
        } else if channels.len() >= MAX_PEERS_REMEMBERED {
            channels.clear();
        }
        let mut endpoint = Endpoint::from_shared(address.clone()).ok()?;
        if let Some(tls) = lock(&self.tls).clone() {
            endpoint = endpoint.tls_config(tls).ok()?;
        }
        let endpoint = endpoint.connect_timeout(PING).http2_keep_alive_interval(PING).keep_alive_timeout(PING);
        Some(channels.entry(address).or_insert(endpoint.connect_lazy()).clone())
    }
}

fn elsewhere() -> Status {
    Rejection::OwnedElsewhere.into()
}

fn reason_of(status: &Status) -> Option<String> {
    status.get_details_error_info().map(|info| info.reason)
}

fn is_elsewhere(status: &Status) -> bool {
    reason_of(status).is_some_and(|reason| reason == "RUN_OWNED_ELSEWHERE")
}

/// Of a peer's answer. A status with no reason is the connection's, and not the peer's own.
fn may_change_with_owner(status: &Status) -> bool {
    status.code() == Code::Unavailable || reason_of(status).is_none()
}

fn passed_on<T>(headers: &MetadataMap, message: T) -> Request<T> {
    let mut request = Request::new(message);
    for (name, value) in PASSED_ON.into_iter().filter_map(|name| Some((name, headers.get(name)?))) {
        request.metadata_mut().insert(name, value.clone());
    }
    request.metadata_mut().insert(RELAYED, 1.into());
    request
}

#[derive(Clone)]
pub enum Verb {
    Spawn(Box<SpawnRequest>),
    Steer(SteerRequest),
    Cancel(CancelRequest),
    Watch(WatchRequest),
}

impl Verb {
    fn thread_id(&self) -> &str {
        match self {
            Self::Spawn(spawn) => &spawn.parent_thread_id,
            Self::Steer(SteerRequest { thread_id, .. })
            | Self::Cancel(CancelRequest { thread_id, .. })
            | Self::Watch(WatchRequest { thread_id, .. }) => thread_id,
        }
    }

    /// It may be sent more than once. A new root is never passed on, and needs no id.
    fn make_repeatable(&mut self) {
        let request_id = match self {
            Self::Spawn(spawn) if !spawn.parent_thread_id.is_empty() => &mut spawn.request_id,
            Self::Steer(steer) => &mut steer.request_id,
            _ => return,
        };
        if request_id.is_empty() {
            *request_id = uuid::Uuid::now_v7().to_string();
        }
    }

    /// What brings the rest of the stream, after `event`. Steer and Cancel are just repeated.
    fn move_past(&mut self, event: &crate::proto::Event) {
        match self {
            Self::Watch(watch) => watch.after_seq = event.seq,
            Self::Spawn(spawn) => {
                let (thread_id, deltas) = (event.thread_id.clone(), spawn.deltas);
                *self = Self::Watch(WatchRequest { thread_id, after_seq: event.seq, deltas, no_follow: false });
            }
            Self::Steer(_) | Self::Cancel(_) => {}
        }
    }

    async fn send(self, mut peer: Peer, headers: &MetadataMap) -> Result<Stream<Update>, Status> {
        let response = match self {
            Self::Spawn(spawn) => peer.spawn(passed_on(headers, *spawn)).await,
            Self::Steer(steer) => peer.steer(passed_on(headers, steer)).await,
            Self::Cancel(cancel) => peer.cancel(passed_on(headers, cancel)).await,
            Self::Watch(watch) => peer.watch(passed_on(headers, watch)).await,
        };
        Ok(response?.into_inner().boxed())
    }
}

impl Handlers {
    fn relays(&self, headers: &MetadataMap) -> bool {
        self.scheduler.store().leases().is_some() && !headers.contains_key(RELAYED)
    }

    /// Long enough for a dead owner's lease to run out, and for its successor to start.
    pub(super) fn patience(&self) -> Instant {
        Instant::now() + self.scheduler.limits().lease_s.duration() * 2 + Duration::from_secs(5)
    }

    /// For a call with one answer, which must be safe to repeat.
    pub(super) async fn here_or_at_owner<T: Clone, R, Here, There>(
        &self,
        (headers, run, message): (&MetadataMap, Option<RunId>, T),
        here: impl Fn(T) -> Here,
        there: impl Fn(Peer, Request<T>) -> There,
    ) -> Result<R, Status>
    where
        Here: Future<Output = Result<R, Status>>,
        There: Future<Output = Result<tonic::Response<R>, Status>>,
    {
        let deadline = self.patience();
        loop {
            match here(message.clone()).await {
                Err(status) if is_elsewhere(&status) && self.relays(headers) && Instant::now() < deadline => {}
                answer => return answer,
            }
            let peer = self.peers.owner_of(&self.scheduler, run.clone());
            match async { there(peer.await?, passed_on(headers, message.clone())).await }.await {
                Err(status) if may_change_with_owner(&status) => sleep(PAUSE).await,
                answer => return answer.map(tonic::Response::into_inner),
            }
        }
    }

    pub(super) async fn wherever_it_runs(
        &self,
        headers: MetadataMap,
        mut verb: Verb,
    ) -> Result<Stream<Update>, Status> {
        if !self.relays(&headers) {
            return self.here(&headers, verb).await;
        }
        verb.make_repeatable();
        let owed_cancel = |owed| CancelOnDrop { handlers: self.clone(), headers: headers.clone(), owed };
        match &mut verb {
            Verb::Spawn(spawn) if spawn.cancel_on_disconnect => {
                spawn.cancel_on_disconnect = false;
                // In a task of its own, so that the thread's id is learnt even if the caller leaves before it comes.
                let opening = tokio::spawn(self.relay(headers.clone(), verb, Some(owed_cancel(None))));
                opening.await.map_err(|_| Rejection::ShuttingDown)?
            }
            Verb::Cancel(cancel) => {
                let mut owed_cancel = owed_cancel(Some(cancel.clone()));
                let answer = self.relay(headers, verb, None).await;
                owed_cancel.owed.take_if(|_| !matches!(&answer, Err(status) if status.code() == Code::Unavailable));
                answer
            }
            _ => self.relay(headers, verb, None).await,
        }
    }

    /// `leash` is tied to the thread of the first event, until the stream ends.
    pub(super) fn relay(
        &self,
        headers: MetadataMap,
        mut verb: Verb,
        mut owed_cancel: Option<CancelOnDrop>,
    ) -> futures::future::BoxFuture<'static, Result<Stream<Update>, Status>> {
        let this = self.clone();
        let stream = async_stream::try_stream! {
            let (mut cursor, mut deadline, mut is_local) = (0, this.patience(), true);
            let mut has_warned = false;
            let outcome = loop {
                let opened = match is_local {
                    true => this.here(&headers, verb.clone()).await,
                    false => Box::pin(this.at_owner(&headers, &verb)).await,
                };
                let mut updates = opened.unwrap_or_else(|status| futures::stream::iter([Err(status)]).boxed());
                let broke = loop {
                    // A local stream goes on through a drain, to show the work that is let finish.
                    let next = if is_local { updates.next().await } else { this.unless_draining(updates.next()).await };
                    let update = match next {
                        Some(Ok(update)) => update,
                        Some(Err(status)) => break Some(status),
                        None => break None,
                    };
                    if let Some(Kind::Event(event)) = &update.kind {
                        if event.seq <= cursor {
                            continue;
                        } else if let Some(owed_cancel) = owed_cancel.as_mut().filter(|_| cursor == 0) {
                            let (thread_id, reason) = (event.thread_id.clone(), "the caller disconnected".into());
                            owed_cancel.owed = Some(CancelRequest { thread_id, reason });
                        }
                        cursor = event.seq;
                        verb.move_past(event);
                    }
                    yield update;
                    deadline = this.patience();
                };
                match broke {
                    None => break Ok(()),
                    Some(status) if may_change_with_owner(&status) && this.scheduler.health().borrow().draining => {
                        break Err(Status::from(Rejection::ShuttingDown));
                    }
                    Some(status) if is_local && is_elsewhere(&status) && Instant::now() < deadline => {}
                    Some(status) if !is_local && may_change_with_owner(&status) => {
                        if reason_of(&status).is_none() && !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!("cannot reach the replica that owns a run: {}", root_cause(&status));
                        }
                        sleep(PAUSE).await;
                    }
                    Some(status) => break Err(status),
                }
                is_local = !is_local;
            };
            owed_cancel.iter_mut().for_each(|owed_cancel| owed_cancel.owed = None);
            outcome?;
        };
        Box::pin(async move {
            // A refusal is the call's status, and not the first thing on its stream.
            let mut stream = stream.boxed();
            let first = stream.next().await.transpose()?;
            Ok(futures::stream::iter(first.map(Ok)).chain(stream).boxed())
        })
    }

    async fn unless_draining<T>(
        &self,
        next: impl Future<Output = Option<Result<T, Status>>>,
    ) -> Option<Result<T, Status>> {
        let mut health = self.scheduler.health();
        tokio::select! {
            next = next => next,
            _ = health.wait_for(|health| health.draining) => Some(Err(Rejection::ShuttingDown.into())),
        }
    }

    async fn at_owner(&self, headers: &MetadataMap, verb: &Verb) -> Result<Stream<Update>, Status> {
        let run = ThreadId::parse(verb.thread_id()).map(|thread| thread.run);
        verb.clone().send(self.peers.owner_of(&self.scheduler, run).await?, headers).await
    }
}
