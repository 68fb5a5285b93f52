//! `tenter.v1.AgentService`. The comments in the proto say what each call does.

use std::io::Read;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status};

use super::access::Access;
use super::paging::Pager;
use super::relay::{Peers, Verb};
use super::request_body::make_room;
use super::response_body::{HasRoom, KeepOpen, Readers};
use super::status::invalid;
use super::validate;
use crate::fabric::Right;
use crate::proto::agent_service_client::AgentServiceClient;
use crate::proto::agent_service_server::AgentService;
use crate::proto::*;
use crate::run::{RunId, ThreadId, ThreadNo};
use crate::runtime::{EventStream, Rejection};
use crate::scheduler::Scheduler;
use crate::store::RunQuery;
use crate::util::text::{clip, first_bytes};

/// Any right that has to do with runs lets a caller read those that it can see.
const READ: &[Right] = &[Right::Call, Right::Approve, Right::SeeAll, Right::ControlAll];
const CALL: &[Right] = &[Right::Call];
const PIECE_BYTES: usize = 1 << 20;
const PATCH_PIECE_BYTES: u64 = 256 << 10;

type Reply<T> = Result<Response<T>, Status>;
pub type Stream<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
pub struct Handlers {
    pub scheduler: Arc<Scheduler>,
    pub access: Arc<Access>,
    pub peers: Arc<Peers>,
    pub(super) readers: Arc<Readers>,
}

fn updates(events: EventStream) -> Stream<Update> {
    let next = |mut events: Box<EventStream>| async move {
        Ok(events.next().await?.map(|kind| (Update { kind: Some(kind) }, events)))
    };
    futures::stream::try_unfold(Box::new(events), next).boxed()
}

impl Handlers {
    /// With no tokens and no peers yet.
    pub fn new(scheduler: Arc<Scheduler>) -> Self {
        let readers = Arc::new(Readers::new(scheduler.buffers().streams.clone()));
        Self { scheduler, access: Arc::default(), peers: Arc::default(), readers }
    }

    /// The principal that a call about `run` acts as. For a caller who reaches all runs, that is the run's own.
    async fn acting_on(&self, headers: &MetadataMap, needed: &[Right], run: &str) -> Result<Arc<str>, Status> {
        let caller = self.access.admit(headers, needed)?;
        match ThreadId::parse(run).filter(|_| needed.iter().any(|right| caller.reaches_all(*right))) {
            Some(thread) => Ok(self.scheduler.principal_of(&thread.run).await?.map_or(caller.principal, Arc::from)),
            None => Ok(caller.principal),
        }
    }

    /// Refuses with RUN_OWNED_ELSEWHERE what this server cannot do itself.
    pub(super) async fn here(&self, headers: &MetadataMap, verb: Verb) -> Result<Stream<Update>, Status> {
        let scheduler = &self.scheduler;
        let events = match verb {
            Verb::Spawn(request) => {
                let principal = self.acting_on(headers, CALL, &request.parent_thread_id).await?;
                // Its body is no longer counted, and it may have come compressed.
                let mut held = scheduler.buffers().requests.hold();
                make_room(&mut held, request.encoded_len())?;
                let order = validate::spawn(scheduler, &principal, headers, *request, &mut held).await?;
                scheduler.spawn(&principal, order).await
            }
            Verb::Steer(request) => {
                let principal = self.acting_on(headers, CALL, &request.thread_id).await?;
                scheduler.steer(&principal, validate::steer(scheduler, request).await?).await
            }
            Verb::Cancel(CancelRequest { thread_id, reason }) => {
                let principal = self.acting_on(headers, CALL, &thread_id).await?;
                validate::at_most("reason", &reason, validate::REASON_BYTES)?;
                scheduler.cancel(&principal, validate::thread_id("thread_id", &thread_id)?, &reason).await
            }
            Verb::Watch(WatchRequest { thread_id, after_seq, deltas, no_follow }) => {
                let principal = self.acting_on(headers, READ, &thread_id).await?;
                let thread = validate::thread_id("thread_id", &thread_id)?;
                scheduler.watch(&principal, thread, after_seq, deltas, !no_follow).await
            }
        };
        Ok(updates(events?))
    }

    fn in_pieces<T: Send + 'static>(&self, value: Value, message: fn(Value) -> T) -> Reply<Stream<T>> {
        let has_pieces = value.size() > PIECE_BYTES;
        let held = self.readers.make_room(if has_pieces { value.size() } else { 0 })?;
        let mut sent = Some(0);
        let pieces = std::iter::from_fn(move || {
            let _held = &held;
            let piece = piece_of(&value, sent?);
            sent = Some(sent? + piece.size()).filter(|sent| *sent < value.size());
            Some(Ok(message(piece)))
        });
        let mut response = Response::new(futures::stream::iter(pieces).boxed());
        if has_pieces {
            response.extensions_mut().insert(HasRoom);
        }
        Ok(response)
    }

    async fn verb<T>(&self, request: Request<T>, verb: impl FnOnce(T) -> Verb) -> Reply<Stream<Update>> {
        let (headers, _, request) = request.into_parts();
        self.wherever_it_runs(headers, verb(request)).await.map(Response::new)
    }
}

#[tonic::async_trait]
impl AgentService for Handlers {
    type SpawnStream = Stream<Update>;
    type SteerStream = Stream<Update>;
    type CancelStream = Stream<Update>;
    type WatchStream = Stream<Update>;
    type GetChangeStream = Stream<GetChangeResponse>;
    type GetValueStream = Stream<GetValueResponse>;
    type GetPromptStream = Stream<GetPromptResponse>;

    async fn get_prompt(&self, request: Request<GetPromptRequest>) -> Reply<Stream<GetPromptResponse>> {
        let (headers, _, GetPromptRequest { run_id, call }) = request.into_parts();
        let principal = self.acting_on(&headers, READ, &run_id).await?;
        let run = validate::run_id("run_id", &run_id)?;
        if call == 0 {
            return Err(invalid("call", "it is required: the `seq` of an `llm_call`"));
        }
        let json = Value::json(self.scheduler.prompt(&principal, &run, call).await?);
        let piece = |piece: Value| GetPromptResponse { json: piece.as_str().unwrap_or_default().to_owned() };
        self.in_pieces(json, piece)
    }

    async fn spawn(&self, request: Request<SpawnRequest>) -> Reply<Stream<Update>> {
        let cancels_on_disconnect = request.get_ref().cancel_on_disconnect;
        let mut response = self.verb(request, |spawn| Verb::Spawn(Box::new(spawn))).await?;
        if cancels_on_disconnect {
            response.extensions_mut().insert(KeepOpen);
        }
        Ok(response)
    }

    async fn steer(&self, request: Request<SteerRequest>) -> Reply<Stream<Update>> {
        self.verb(request, Verb::Steer).await
    }

    async fn cancel(&self, request: Request<CancelRequest>) -> Reply<Stream<Update>> {
        self.verb(request, Verb::Cancel).await
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Stream<Update>> {
        let (headers, _, request) = request.into_parts();
        let caller = self.access.admit(&headers, READ)?;
        let updates = self.wherever_it_runs(headers.clone(), Verb::Watch(request)).await?;
        Ok(Response::new(self.access.guard(headers, caller, updates)))
    }

    async fn set_policy(&self, request: Request<SetPolicyRequest>) -> Reply<SetPolicyResponse> {
        let (headers, _, request) = request.into_parts();
        let principal = &self.acting_on(&headers, CALL, &request.thread_id).await?;
        let thread = &validate::thread_id("thread_id", &request.thread_id)?;
        let here = |request: SetPolicyRequest| async move {
            let policy = validate::policy(request.policy.unwrap_or_default())?;
            Ok(SetPolicyResponse { seq: self.scheduler.set_policy(principal, thread, policy).await? })
        };
        let call = (&headers, Some(thread.run.clone()), request);
        self.here_or_at_owner(call, here, |mut owner, request| async move { owner.set_policy(request).await })
            .await
            .map(Response::new)
    }

    async fn approve(&self, request: Request<ApproveRequest>) -> Reply<ApproveResponse> {
        let (headers, _, request) = request.into_parts();
        let (caller, run) =
            (&self.access.admit(&headers, &[Right::Approve])?, RunId::of_approval(&request.approval_id));
        let principal = &self.acting_on(&headers, &[Right::Approve], run.as_ref().map_or("", RunId::as_str)).await?;
        if request.decision() == Decision::Unspecified {
            return Err(invalid("decision", "it must be DECISION_ALLOW or DECISION_DENY"));
        }
        validate::required("approval_id", &request.approval_id, validate::REASON_BYTES)?;
        validate::at_most("reason", &request.reason, validate::REASON_BYTES)?;
        validate::at_most("approver", &request.approver, validate::REASON_BYTES)?;
        let here = |ApproveRequest { approval_id, decision, reason, approver }| async move {
            let approver = match approver.as_str() {
                _ if !caller.is_known => approver,
                "" => caller.principal.to_string(),
                named => format!("{}: {named}", caller.principal),
            };
            let answer = ApprovalSettled { approval_id, decision, reason, approver };
            Ok(ApproveResponse { settled: Some(self.scheduler.approve(principal, answer).await?) })
        };
        let there = |mut owner: AgentServiceClient<_>, request| async move { owner.approve(request).await };
        self.here_or_at_owner((&headers, run, request), here, there).await.map(Response::new)
    }

    async fn accept(&self, request: Request<AcceptRequest>) -> Reply<AcceptResponse> {
        let (headers, _, AcceptRequest { run_id, tree }) = request.into_parts();
        let principal = self.acting_on(&headers, CALL, &run_id).await?;
        let change = self.scheduler.accept(&principal, &validate::run_id("run_id", &run_id)?, tree).await?;
        Ok(Response::new(AcceptResponse { change: Some(change) }))
    }

    async fn get_change(&self, request: Request<GetChangeRequest>) -> Reply<Stream<GetChangeResponse>> {
        let (headers, _, GetChangeRequest { thread_id }) = request.into_parts();
        let principal = self.acting_on(&headers, READ, &thread_id).await?;
        let patch = self.scheduler.patch(&principal, &validate::thread_id("thread_id", &thread_id)?).await?;
        let next_piece = |mut patch: std::fs::File| {
            crate::util::blocking::always(move || {
                let mut piece = Vec::new();
                Read::take(&mut patch, PATCH_PIECE_BYTES)
                    .read_to_end(&mut piece)
                    .map_err(|error| Rejection::Store(error.into()))?;
                Ok((!piece.is_empty()).then(|| (GetChangeResponse { patch: piece.into() }, patch)))
            })
        };
        Ok(Response::new(futures::stream::try_unfold(patch, next_piece).boxed()))
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let (headers, _, GetRunRequest { run_id, page_size, page_token }) = request.into_parts();
        let principal = self.acting_on(&headers, READ, &run_id).await?;
        let (id, pager) =
            (validate::run_id("run_id", &run_id)?, Pager::new(&run_id, page_size, &page_token, 1000, 1000)?);
        let page = move |run: &crate::run::Run| {
            let after = pager.after.as_deref().map(ThreadNo::in_id);
            let rest = run.thread_nos().filter(|no| Some(*no) > after).map(|no| run.view(no));
            let (threads, next_page_token) = pager.fill(rest, |thread| &thread.thread_id);
            GetRunResponse { run: Some(run.summary()), threads, next_page_token, last_seq: run.last_seq }
        };
        Ok(Response::new(self.scheduler.inspect(&principal, &id, page).await?))
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (caller, mut request) = (self.access.admit(request.metadata(), READ)?, request.into_inner());
        let (size, token) = (std::mem::take(&mut request.page_size), std::mem::take(&mut request.page_token));
        let pager = Pager::new(&request, size, &token, 50, 500)?;
        validate::labels(&request.labels)?;
        validate::at_most("profile", &request.profile, validate::ID_BYTES)?;
        let state = RunState::try_from(request.state).map_err(|unknown| invalid("state", unknown))?;
        let query = RunQuery {
            principal: (!caller.reaches_all(Right::SeeAll)).then(|| caller.principal.to_string()),
            state: Some(state).filter(|state| *state != RunState::Unspecified),
            session: Some(request.session_id).filter(|session| !session.is_empty()),
            pending_approval: request.pending_approval,
            labels: request.labels,
            profile: Some(request.profile).filter(|profile| !profile.is_empty()),
            outcome: validate::outcome_of_run(request.outcome)?,
            config_hash: validate::config_hash(&request.config_hash)?,
            spawned_after: validate::time("spawned_after", request.spawned_after)?,
            spawned_before: validate::time("spawned_before", request.spawned_before)?,
            before: pager.after.clone(),
            limit: pager.size + 1,
        };
        let (runs, next_page_token) = pager.fill(self.scheduler.list_runs(query).await?, |run| &run.run_id);
        Ok(Response::new(ListRunsResponse { runs, next_page_token }))
    }

    async fn delete_run(&self, request: Request<DeleteRunRequest>) -> Reply<DeleteRunResponse> {
        let (headers, _, DeleteRunRequest { run_id }) = request.into_parts();
        let principal = self.acting_on(&headers, CALL, &run_id).await?;
        self.scheduler.delete_run(&principal, &validate::run_id("run_id", &run_id)?).await?;
        Ok(Response::new(DeleteRunResponse {}))
    }

    async fn get_value(&self, request: Request<GetValueRequest>) -> Reply<Stream<GetValueResponse>> {
        let (headers, _, GetValueRequest { run_id, key }) = request.into_parts();
        let principal = self.acting_on(&headers, READ, &run_id).await?;
        validate::required("key", &key, 2048)?;
        let value = self.scheduler.value(&principal, &validate::run_id("run_id", &run_id)?, &key).await?;
        self.in_pieces(value, |piece| GetValueResponse { piece: Some(piece) })
    }

    async fn list_profiles(&self, request: Request<ListProfilesRequest>) -> Reply<ListProfilesResponse> {
        self.access.admit(request.metadata(), READ)?;
        let ListProfilesRequest { page_size, page_token } = request.into_inner();
        let (pager, definition) = (Pager::new(&(), page_size, &page_token, 500, 500)?, self.scheduler.definition());
        let rest = definition
            .profiles
            .values()
            .filter(|profile| Some(&profile.name) > pager.after.as_ref() && profile.name != crate::fabric::REVIEWER);
        let listed = rest.map(|profile| Profile {
            name: profile.name.clone(),
            kind: profile.kind.clone(),
            backend: profile.backend.clone(),
            description: clip(&profile.card_text(), 2000),
            sub_agents: profile.sub_agents.clone(),
            inputs: profile.inputs.clone(),
            output_schema: profile.output_schema.clone().unwrap_or_default(),
        });
        let (profiles, next_page_token) = pager.fill(listed, |profile| &profile.name);
        let root = if let [only] = definition.roots()[..] { only.to_owned() } else { String::new() };
        Ok(Response::new(ListProfilesResponse { profiles, next_page_token, root }))
    }
}

fn piece_of(whole: &Value, from: usize) -> Value {
    match &whole.kind {
        Some(value::Kind::Text(text)) => Value::text(first_bytes(&text[from..], PIECE_BYTES)),
        Some(value::Kind::Json(text)) => Value::json(first_bytes(&text[from..], PIECE_BYTES)),
        Some(value::Kind::Table(Table { format, data })) => {
            let data = data.slice(from..data.len().min(from + PIECE_BYTES));
            Value { kind: Some(value::Kind::Table(Table { format: *format, data })) }
        }
        _ => whole.clone(),
    }
}
