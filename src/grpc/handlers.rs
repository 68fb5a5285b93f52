//! The two gRPC services. Each method hands its request to [`crate::api`], and has no logic of its own.

use std::sync::Arc;

use futures::stream::ErrInto;
use futures::{StreamExt, TryStreamExt};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::{Request, Response, Status, Streaming};

use super::headers::{passed_on, relayed, split};
use super::older_replicas::older_client;
use super::peers::PeerChannels;
use super::response_body::{Closing, HasRoom, KeepOpen, Readers, ResponseBody};
use crate::api::{self, Api, Pieces, WorkerApi};
use crate::proto::agent_service_server::AgentService;
use crate::proto::worker_service_server::WorkerService;
use crate::proto::*;
use crate::scheduler::Scheduler;

type Reply<T> = Result<Response<T>, Status>;
type Stream<T> = ErrInto<api::Stream<T>, Status>;

#[derive(Clone)]
pub struct Handlers {
    pub api: Api,
    pub peers: Arc<PeerChannels>,
    pub(super) readers: Arc<Readers>,
}

fn streamed<T>(stream: api::Stream<T>) -> Response<Stream<T>> {
    Response::new(stream.err_into())
}

fn of_new_thread(updates: api::Stream<Update>, cancels_on_disconnect: bool) -> Response<Stream<Update>> {
    let mut response = streamed(updates);
    if cancels_on_disconnect {
        response.extensions_mut().insert(KeepOpen);
    }
    response
}

impl Handlers {
    /// The handlers start with no tokens, and with no connections to other replicas.
    pub fn new(scheduler: Arc<Scheduler>) -> Self {
        let readers = Arc::new(Readers::new(scheduler.buffers().streams.clone()));
        let peers = Arc::new(PeerChannels::default());
        Self { api: Api::new(scheduler, readers.clone(), peers.clone()), peers, readers }
    }

    /// Counts what the caller has not taken of another protocol's response, as is done for gRPC's.
    pub fn bounded(&self, response: http::Response<Body>) -> http::Response<Body> {
        let (head, body) = response.into_parts();
        let body = ResponseBody::new(body, self.readers.clone(), &head.extensions, Closing::Abruptly);
        http::Response::from_parts(head, Body::new(body))
    }

    /// The whole value counts against `limits.buffer_bytes` for as long as its stream is open.
    fn in_pieces<T: 'static>(&self, pieces: Pieces<T>) -> Reply<Stream<T>> {
        let Some(bytes) = pieces.held_bytes else { return Ok(streamed(pieces.stream)) };
        let held = self.readers.make_room(bytes)?;
        let counted = pieces.stream.inspect(move |_| {
            let _held = &held;
        });
        let mut response = streamed(counted.boxed());
        response.extensions_mut().insert(HasRoom);
        Ok(response)
    }
}

#[tonic::async_trait]
impl AgentService for Handlers {
    type SpawnStream = Stream<Update>;
    type ForkStream = Stream<Update>;
    type RerunStream = Stream<Update>;
    type SteerStream = Stream<Update>;
    type CancelStream = Stream<Update>;
    type WatchStream = Stream<Update>;
    type WatchRunsStream = Stream<WatchRunsResponse>;
    type GetChangeStream = Stream<GetChangeResponse>;
    type GetValueStream = Stream<GetValueResponse>;
    type GetPromptStream = Stream<GetPromptResponse>;

    async fn spawn(&self, request: Request<SpawnRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        let cancels_on_disconnect = request.cancel_on_disconnect;
        let new_field = request.field_of_format_2();
        let updates = match older_client(&self.api, &self.peers, new_field).await? {
            Some(mut older) => older.spawn(passed_on(&headers, request)).await?.into_inner().err_into().boxed(),
            None => self.api.spawn(headers, request).await?,
        };
        Ok(of_new_thread(updates, cancels_on_disconnect))
    }

    async fn fork(&self, request: Request<ForkRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        let cancels_on_disconnect = request.cancel_on_disconnect;
        Ok(of_new_thread(self.api.fork(headers, request).await?, cancels_on_disconnect))
    }

    async fn rerun(&self, request: Request<RerunRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        let cancels_on_disconnect = request.cancel_on_disconnect;
        Ok(of_new_thread(self.api.rerun(headers, request).await?, cancels_on_disconnect))
    }

    async fn steer(&self, request: Request<SteerRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        Ok(streamed(self.api.steer(headers, request).await?))
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        Ok(streamed(self.api.cancel(headers, request).await?))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Stream<Update>> {
        let (headers, request) = split(request);
        Ok(streamed(self.api.watch(headers, request).await?))
    }

    async fn set_policy(&self, request: Request<SetPolicyRequest>) -> Reply<SetPolicyResponse> {
        let (headers, request) = split(request);
        let new_field = request.policy.as_ref().and_then(Policy::field_of_format_2);
        if let Some(mut older) = older_client(&self.api, &self.peers, new_field).await? {
            return older.set_policy(relayed(&headers, request)).await;
        }
        Ok(Response::new(self.api.set_policy(&headers, request).await?))
    }

    async fn approve(&self, request: Request<ApproveRequest>) -> Reply<ApproveResponse> {
        let (headers, request) = split(request);
        let new_field = (!request.arguments.is_empty()).then_some("arguments");
        if let Some(mut older) = older_client(&self.api, &self.peers, new_field).await? {
            return older.approve(passed_on(&headers, request)).await;
        }
        Ok(Response::new(self.api.approve(&headers, request).await?))
    }

    async fn answer(&self, request: Request<AnswerRequest>) -> Reply<AnswerResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.answer(&headers, request).await?))
    }

    async fn list_pending(&self, request: Request<ListPendingRequest>) -> Reply<ListPendingResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.list_pending(&headers, request).await?))
    }

    async fn get_conversation(&self, request: Request<GetConversationRequest>) -> Reply<GetConversationResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.get_conversation(&headers, request).await?))
    }

    async fn list_conversations(&self, request: Request<ListConversationsRequest>) -> Reply<ListConversationsResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.list_conversations(&headers, request).await?))
    }

    async fn delete_conversation(
        &self,
        request: Request<DeleteConversationRequest>,
    ) -> Reply<DeleteConversationResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.delete_conversation(&headers, request).await?))
    }

    async fn accept(&self, request: Request<AcceptRequest>) -> Reply<AcceptResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.accept(&headers, request).await?))
    }

    async fn revert(&self, request: Request<RevertRequest>) -> Reply<RevertResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.revert(&headers, request).await?))
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.get_run(&headers, request).await?))
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (headers, request) = split(request);
        if let Some(mut older) = older_client(&self.api, &self.peers, request.filter_of_format_2()).await? {
            return older.list_runs(relayed(&headers, request)).await;
        }
        Ok(Response::new(self.api.list_runs(&headers, request).await?))
    }

    async fn watch_runs(&self, request: Request<WatchRunsRequest>) -> Reply<Stream<WatchRunsResponse>> {
        let (headers, request) = split(request);
        Ok(streamed(self.api.watch_runs(headers, request).await?))
    }

    async fn delete_run(&self, request: Request<DeleteRunRequest>) -> Reply<DeleteRunResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.delete_run(&headers, request).await?))
    }

    async fn list_profiles(&self, request: Request<ListProfilesRequest>) -> Reply<ListProfilesResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.list_profiles(&headers, request).await?))
    }

    async fn get_usage(&self, request: Request<GetUsageRequest>) -> Reply<GetUsageResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.get_usage(&headers, request).await?))
    }

    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let (headers, GetCallerRequest {}) = split(request);
        Ok(Response::new(self.api.get_caller(&headers).await?))
    }

    async fn get_change(&self, request: Request<GetChangeRequest>) -> Reply<Stream<GetChangeResponse>> {
        let (headers, request) = split(request);
        if let Some(mut older) = older_client(&self.api, &self.peers, request.field_of_format_2()).await? {
            let pieces = older.get_change(relayed(&headers, request)).await?.into_inner();
            return Ok(streamed(pieces.err_into().boxed()));
        }
        Ok(streamed(self.api.get_change(&headers, request).await?))
    }

    async fn get_table(&self, request: Request<GetTableRequest>) -> Reply<GetTableResponse> {
        let (headers, request) = split(request);
        Ok(Response::new(self.api.get_table(&headers, request).await?))
    }

    async fn get_value(&self, request: Request<GetValueRequest>) -> Reply<Stream<GetValueResponse>> {
        let (headers, request) = split(request);
        self.in_pieces(self.api.get_value(&headers, request).await?)
    }

    async fn get_prompt(&self, request: Request<GetPromptRequest>) -> Reply<Stream<GetPromptResponse>> {
        let (headers, request) = split(request);
        self.in_pieces(self.api.get_prompt(&headers, request).await?)
    }
}

#[tonic::async_trait]
impl WorkerService for WorkerApi {
    type AttachStream = Stream<AttachResponse>;

    async fn attach(&self, request: Request<Streaming<AttachRequest>>) -> Reply<Stream<AttachResponse>> {
        let (headers, incoming) = split(request);
        Ok(streamed(WorkerApi::attach(self, headers, incoming.err_into().boxed()).await?))
    }
}
