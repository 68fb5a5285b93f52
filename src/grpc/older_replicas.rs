//! While this replica waits to migrate the store, it passes each call on, unread, to a replica of the earlier release.

use std::convert::Infallible;
use std::sync::Arc;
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

use super::headers::authorization;
use super::peers::PeerChannels;
use super::status::refused;
use crate::api::{Api, ApiError, Code, needs_format_2};
use crate::proto::agent_service_client::AgentServiceClient;
use crate::runtime::Rejection;
use crate::store::Migration;

/// These are not passed on unread. The earlier release would ignore their new fields, so their handlers check for them.
const WITH_NEW_FIELDS: [&str; 5] = ["GetChange", "ListRuns", "Spawn", "Approve", "SetPolicy"];
const NEW_METHODS: [&str; 12] = [
    "WatchRuns",
    "Fork",
    "Rerun",
    "Answer",
    "Revert",
    "ListPending",
    "GetConversation",
    "ListConversations",
    "DeleteConversation",
    "GetUsage",
    "GetCaller",
    "GetTable",
];
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct UntilMigrated<S> {
    pub inner: S,
    pub api: Api,
    pub peers: Arc<PeerChannels>,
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
        if self.api.scheduler.is_migrated() {
            return self.inner.call(request).left_future();
        }
        let Self { inner, api, peers } = self.clone();
        let answer = async move {
            let caller = match api.access.identify(&authorization(request.headers())).await {
                Ok(caller) => caller,
                Err(stranger) => return Ok(Status::from(stranger).into_http()),
            };
            match older_replica(&api, &peers).await {
                // That release would not hold the caller to its scopes.
                Ok(Some(_)) if caller.needs_format_2() => Ok(Status::from(needs_format_2("authorization")).into_http()),
                Ok(Some(_)) if WITH_NEW_FIELDS.contains(&method_of(&request)) => inner.oneshot(request).await,
                Ok(None) => inner.oneshot(request).await,
                Ok(Some(_)) if method_of(&request) == "GetPrompt" => {
                    Ok(Status::from(ApiError::from(Rejection::PromptOfFormat1)).into_http())
                }
                Ok(Some(_)) if NEW_METHODS.contains(&method_of(&request)) => {
                    Ok(Status::from(needs_format_2(method_of(&request))).into_http())
                }
                Ok(Some(replica)) => Ok(pass_on(replica, request).await),
                Err(status) => Ok(status.into_http()),
            }
        };
        answer.boxed().right_future()
    }
}

fn method_of(request: &Request<Body>) -> &str {
    request.uri().path().rsplit('/').next().unwrap_or_default()
}

fn unavailable() -> Status {
    let message = "the store is being upgraded, and no replica of the earlier release answers; try again";
    refused(Code::Unavailable, "STORE_UNAVAILABLE", None, message)
}

/// Waits for a ready replica of the earlier release. Returns `None` once the store is migrated, so a call that arrives
/// while the last such replica drains is delayed and not refused.
async fn older_replica(api: &Api, peers: &PeerChannels) -> Result<Option<Channel>, Status> {
    tokio::time::timeout_at(api.relay_deadline(), find_older_replica(api, peers)).await.map_err(|_| unavailable())
}

/// A client of a replica of the earlier release, for as long as calls must go there. `new_field` is a field in use that
/// such a replica would ignore.
pub async fn older_client(
    api: &Api,
    peers: &PeerChannels,
    new_field: Option<&str>,
) -> Result<Option<AgentServiceClient<Channel>>, Status> {
    if api.scheduler.is_migrated() {
        return Ok(None);
    }
    match (older_replica(api, peers).boxed().await?, new_field) {
        (Some(_), Some(field)) => Err(needs_format_2(field).into()),
        (replica, _) => Ok(replica.map(AgentServiceClient::new)),
    }
}

async fn find_older_replica(api: &Api, peers: &PeerChannels) -> Option<Channel> {
    let migration = api.scheduler.migration();
    loop {
        let Migration::WaitsFor(mut addresses) = migration.borrow().clone() else { return None };
        fastrand::shuffle(&mut addresses);
        for channel in addresses.into_iter().filter_map(|address| peers.channel_to(address)) {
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
