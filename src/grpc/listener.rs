//! The listener, and the services on it: Tenter's two, health and reflection.

use std::time::Duration;

use futures::{FutureExt, Stream};
use tokio::net::{TcpListener, TcpStream};
use tonic::codec::CompressionEncoding;
use tonic_health::ServingStatus;

use super::auth_layer::AuthLayer;
use super::handlers::Handlers;
use super::older_replicas::UntilMigrated;
use super::tls::Tls;
use super::worker_body::BoundedMessages;
use crate::api::WorkerApi;
use crate::proto::DESCRIPTOR;
use crate::proto::agent_service_server::{self, AgentServiceServer};
use crate::proto::worker_service_server::{self, WorkerServiceServer};
use crate::runtime::Health;

/// Service names for health checks. `LIVE` says only that the process is not stuck, so that a database outage does not
/// get replicas restarted.
const LIVE: &str = "liveness";
const READY: [&str; 4] = ["", "readiness", agent_service_server::SERVICE_NAME, worker_service_server::SERVICE_NAME];
/// The HTTP/2 ping interval, which detects a caller that vanished without closing its connection.
const KEEPALIVE: Duration = Duration::from_secs(30);
/// How long the last statuses get to reach callers after a drain. Serving then stops, even if some are unread.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Service = AuthLayer<AgentServiceServer<Handlers>>;

pub fn service(handlers: Handlers) -> Service {
    let server = AgentServiceServer::new(handlers.clone()).accept_compressed(CompressionEncoding::Gzip);
    AuthLayer(server.max_decoding_message_size(handlers.api.scheduler.limits().request_bytes.0), handlers)
}

/// Pauses after a failed `accept`. With no file descriptors left, it would otherwise spin for as long as a caller
/// waits.
fn connections(listener: TcpListener) -> impl Stream<Item = std::io::Result<TcpStream>> {
    async_stream::stream! {
        let mut is_failing = false;
        loop {
            match listener.accept().await {
                Ok((socket, _)) => {
                    is_failing = false;
                    let _ = socket.set_nodelay(true);
                    yield Ok(socket);
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::error!("cannot take new connections: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

/// Serves only `WorkerService`, for the workers that this process starts itself.
pub async fn serve_workers(worker_api: WorkerApi, listener: TcpListener) -> Result<(), tonic::transport::Error> {
    let service = WorkerServiceServer::new(worker_api).max_decoding_message_size(usize::MAX);
    let mut server = tonic::transport::Server::builder().http2_keepalive_interval(Some(KEEPALIVE));
    server.add_service(service).serve_with_incoming(connections(listener)).await
}

/// Serves until `drained` resolves. It keeps answering meanwhile, so that health can say "not serving".
pub async fn serve(
    handlers: Handlers,
    tls: &Tls,
    listener: TcpListener,
    drained: impl Future<Output = ()>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let scheduler = handlers.api.scheduler.clone();
    let reflection = || {
        let descriptors = [DESCRIPTOR, tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET];
        let builder = tonic_reflection::server::Builder::configure();
        descriptors.into_iter().fold(builder, |builder, set| builder.register_encoded_file_descriptor_set(set))
    };
    let (reporter, health_service) = tonic_health::server::health_reporter();
    let mut health = scheduler.health();
    let report_health = async {
        let status = |serves| if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
        loop {
            let now = *health.borrow_and_update();
            reporter.set_service_status(LIVE, status(!now.is_stuck)).await;
            for service in READY {
                reporter.set_service_status(service, status(now == Health::default())).await;
            }
            let _ = health.changed().await;
        }
    };

    let worker_api = WorkerApi {
        pools: scheduler.workers().clone(),
        access: handlers.api.access.clone(),
        health: scheduler.health(),
        heartbeat: scheduler.limits().heartbeat_s.duration(),
        heard: Default::default(),
    };
    let workers = WorkerServiceServer::new(worker_api).max_decoding_message_size(usize::MAX);
    let workers = BoundedMessages(workers, scheduler.limits().request_bytes.0);
    let (close, closing) = tokio::sync::oneshot::channel::<()>();
    let router = tonic::transport::Server::builder()
        .http2_keepalive_interval(Some(KEEPALIVE))
        .max_concurrent_streams(Some(
            u32::try_from(scheduler.limits().watchers.0).unwrap_or(u32::MAX).saturating_add(1000),
        ))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(UntilMigrated {
            inner: service(handlers.clone()),
            api: handlers.api.clone(),
            peers: handlers.peers.clone(),
        })
        .add_service(UntilMigrated { inner: workers, api: handlers.api, peers: handlers.peers });
    let incoming = connections(listener);
    let closing = closing.map(drop);
    let serving = match tls.is_on() {
        true => router.serve_with_incoming_shutdown(tls.secure(incoming), closing).left_future(),
        false => router.serve_with_incoming_shutdown(incoming, closing).right_future(),
    };
    let give_up = async {
        drained.await;
        drop(close);
        tokio::time::sleep(CLOSE_WAIT).await;
    };
    tokio::select! {
        biased;
        () = report_health => Ok(()),
        served = serving => Ok(served?),
        () = give_up => Ok(()),
    }
}
