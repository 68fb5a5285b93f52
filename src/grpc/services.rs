//! The gRPC services: Tenter's two, health and reflection. And how their connections are taken and kept.

use std::time::Duration;

use futures::Stream;
use tokio::net::{TcpListener, TcpStream};
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;

use super::auth_layer::AuthLayer;
use super::handlers::Handlers;
use super::older_replicas::UntilMigrated;
use super::worker_body::BoundedMessages;
use crate::api::WorkerApi;
use crate::fabric::Limits;
use crate::proto::DESCRIPTOR;
use crate::proto::agent_service_server::{self, AgentServiceServer};
use crate::proto::worker_service_server::{self, WorkerServiceServer};

/// Service names for health checks.
const LIVE: &str = "liveness";
const READY: [&str; 4] = ["", "readiness", agent_service_server::SERVICE_NAME, worker_service_server::SERVICE_NAME];
/// The HTTP/2 ping interval, which detects a caller that vanished without closing its connection.
const KEEPALIVE: Duration = Duration::from_secs(30);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub type Service = AuthLayer<AgentServiceServer<Handlers>>;

pub fn service(handlers: Handlers) -> Service {
    let server = AgentServiceServer::new(handlers.clone()).accept_compressed(CompressionEncoding::Gzip);
    AuthLayer(server.max_decoding_message_size(handlers.api.scheduler.limits().request_bytes.0), handlers)
}

/// Pauses after a failed `accept`. With no file descriptors left, it would otherwise spin for as long as a caller
/// waits.
pub fn connections(listener: TcpListener) -> impl Stream<Item = std::io::Result<TcpStream>> {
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
    let mut server = Server::builder().http2_keepalive_interval(Some(KEEPALIVE));
    server.add_service(service).serve_with_incoming(connections(listener)).await
}

pub fn http2_server(limits: &Limits) -> Server {
    let streams = u32::try_from(limits.watchers.0).unwrap_or(u32::MAX).saturating_add(1000);
    Server::builder().http2_keepalive_interval(Some(KEEPALIVE)).max_concurrent_streams(Some(streams))
}

/// Also returns the endless work that keeps the health service up to date.
pub fn services(handlers: Handlers) -> Result<(Routes, impl Future<Output = ()>), tonic_reflection::server::Error> {
    let scheduler = handlers.api.scheduler.clone();
    let reflection = || {
        let descriptors = [DESCRIPTOR, tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET];
        let builder = tonic_reflection::server::Builder::configure();
        descriptors.into_iter().fold(builder, |builder, set| builder.register_encoded_file_descriptor_set(set))
    };
    let (reporter, health_service) = tonic_health::server::health_reporter();
    let mut health = scheduler.health();
    let report_health = async move {
        let status = |serves| if serves { ServingStatus::Serving } else { ServingStatus::NotServing };
        loop {
            let now = *health.borrow_and_update();
            reporter.set_service_status(LIVE, status(now.is_live())).await;
            for service in READY {
                reporter.set_service_status(service, status(now.is_ready())).await;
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
    let routes = Routes::new(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(UntilMigrated {
            inner: service(handlers.clone()),
            api: handlers.api.clone(),
            peers: handlers.peers.clone(),
        })
        .add_service(UntilMigrated { inner: workers, api: handlers.api, peers: handlers.peers });
    Ok((routes.prepare(), report_health))
}
