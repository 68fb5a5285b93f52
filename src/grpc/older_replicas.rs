//! While this replica waits to migrate the store, it passes each call on, unread, to a replica of the earlier release.

use std::convert::Infallible;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::server::NamedService;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tower::{Service, ServiceExt};

use super::handlers::Handlers;
use super::headers::authorization;
use super::status::refused;
use crate::api::Code;
use crate::store::Migration;

const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct UntilMigrated<S> {
    pub inner: S,
    pub handlers: Handlers,
}

impl<S: NamedService> NamedService for UntilMigrated<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for UntilMigrated<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send + 'static>,
    S: Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = futures::future::Either<S::Future, BoxFuture<'static, Result<Response<Body>, Infallible>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if self.handlers.api.scheduler.is_migrated() {
            return self.inner.call(request).left_future();
        }
        let Self { inner, handlers } = self.clone();
        let answer = async move {
            if let Err(stranger) = handlers.api.access.identify(authorization(request.headers())) {
                return Ok(Status::from(stranger).into_http());
            }
            let patience = tokio::time::timeout_at(handlers.api.relay_deadline(), find_older_replica(&handlers));
            match patience.await {
                Ok(None) => inner.oneshot(request).await,
                Ok(Some(replica)) => Ok(pass_on(replica, request).await),
                Err(_) => Ok(unavailable().into_http()),
            }
        };
        answer.boxed().right_future()
    }
}

fn unavailable() -> Status {
    let message = "the store is being upgraded, and no replica of the earlier release answers; try again";
    refused(Code::Unavailable, "STORE_UNAVAILABLE", None, message)
}

/// One that is ready. `None` once the store is migrated, so a call that comes as the last of them drains is only delayed.
async fn find_older_replica(handlers: &Handlers) -> Option<Channel> {
    let migration = handlers.api.scheduler.migration();
    loop {
        let Migration::WaitsFor(mut addresses) = migration.borrow().clone() else { return None };
        fastrand::shuffle(&mut addresses);
        for channel in addresses.into_iter().filter_map(|address| handlers.peers.channel_to(address)) {
            let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await;
            if health.is_ok_and(|health| health.get_ref().status() == ServingStatus::Serving) {
                return Some(channel);
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn pass_on(replica: Channel, request: Request<Body>) -> Response<Body> {
    let Ok(response) = replica.oneshot(request).await else { return unavailable().into_http() };
    response.map(|body| Body::new(body.map_err(|_| super::response_body::as_reset(unavailable()))))
}
