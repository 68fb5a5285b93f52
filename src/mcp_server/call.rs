//! One call of a tool: it starts a run and follows it to its end. A call that is cancelled, or whose caller has gone,
//! cancels its run.

use std::collections::BTreeSet;

use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, InputRequest, InputRequiredResult, InputResponses, JsonObject,
    ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value as Json, json};
use tokio::sync::watch;

use super::call_context::{Defaults, InSession, OverHttp, takes_forms};
use super::questions::{answer, elicitation};
use super::tools;
use crate::api::{Api, ApiError, CallHeaders, CancelOnDrop, Code};
use crate::proto::{CancelRequest, Profile, QuestionAsked, SpawnRequest, WhenBusy, update};
use crate::run_report::{Report, Snapshot, approval_notice, progress_line, run_that_asks, start_run};
use crate::runtime::Rejection;

/// A call whose run has ended for this reason gets no response.
pub const CANCEL_REASON: &str = "the MCP client cancelled the call";
const GONE_REASON: &str = "the MCP client has stopped waiting";

pub struct Call<'a> {
    pub api: &'a Api,
    pub headers: CallHeaders,
    pub profile: Profile,
    pub context: RequestContext<RoleServer>,
    pub defaults: &'a Defaults,
}

/// Why a call has no result of its run.
enum Stop {
    /// The run goes on, since only the call has broken.
    Broken(ApiError),
    /// The run is cancelled, and the caller is told this.
    GivenUp(String),
    Protocol(ErrorData),
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Broken(error)
    }
}

fn explained(error: &ApiError) -> String {
    format!("{} [{}]", error.message, error.reason.as_deref().unwrap_or("UNAVAILABLE"))
}

impl Call<'_> {
    fn session(&self) -> Option<&InSession> {
        OverHttp::of(&self.context)?.session.as_ref()
    }

    /// From this revision on, a server sends no requests. It returns its questions, and the client calls again.
    fn returns_questions(&self) -> bool {
        self.context
            .protocol_version()
            .is_some_and(|version| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str())
    }

    fn can_ask(&self) -> bool {
        let declared = self.context.client_capabilities().and_then(|client| client.elicitation);
        match (OverHttp::of(&self.context), self.returns_questions()) {
            (Some(_), false) => self.session().is_some_and(|session| session.can_ask),
            _ => declared.as_ref().is_some_and(takes_forms),
        }
    }

    pub async fn make(&self, request: CallToolRequestParams) -> Result<CallToolResponse, ErrorData> {
        // The state that a client brings back is only a run's id. Its token decides whether it reaches that run.
        let run_id = match request.request_state {
            Some(run_id) => match Snapshot::read(self.api, &self.headers, &run_id).await {
                Ok(run) if run.run.profile == self.profile.name => run_id,
                Err(error) if error.code == Code::Unavailable => return Ok(tools::failure(explained(&error)).into()),
                _ => {
                    return Err(ErrorData::invalid_params("`requestState` is not one that this server gave you", None));
                }
            },
            None => match self.start(request.arguments.unwrap_or_default()).await {
                Ok(run_id) => run_id,
                Err(refused) => return Ok(tools::failure(explained(&refused)).into()),
            },
        };
        let cancel = CancelRequest { thread_id: run_id.clone(), reason: GONE_REASON.to_owned() };
        let mut cancel = CancelOnDrop::new(self.api, &self.headers, Some(cancel));
        let mut stdin_open = self.defaults.stdin_open.clone();
        let followed = tokio::select! {
            biased;
            Some(_) = OptionFuture::from(stdin_open.as_mut().map(watch::Receiver::changed)) => {
                Err(Stop::GivenUp(GONE_REASON.to_owned()))
            }
            followed = self.follow(&run_id, request.input_responses.unwrap_or_default()) => followed,
            () = self.context.ct.cancelled() => Err(Stop::GivenUp(GONE_REASON.to_owned())),
        };
        match followed {
            Ok(response) => {
                cancel.disarm();
                Ok(response)
            }
            Err(Stop::Broken(error)) => {
                cancel.disarm();
                let why = format!("The call broke off: {}. That does not stop its run, {run_id}.", explained(&error));
                Ok(tools::failure(why).into())
            }
            Err(Stop::GivenUp(why)) => Ok(tools::failure(format!("The run {run_id} was cancelled: {why}.")).into()),
            Err(Stop::Protocol(error)) => Err(error),
        }
    }

    async fn start(&self, arguments: JsonObject) -> Result<String, ApiError> {
        let Defaults { workspace_roots, auto_accept, on_start, .. } = self.defaults;
        let mut spawn = SpawnRequest {
            request_id: self.session().map(|session| session.request_id.clone()).unwrap_or_default(),
            interactive: self.can_ask(),
            auto_accept: *auto_accept,
            ..tools::spawn_request(&self.profile, arguments)?
        };
        spawn.assignment.get_or_insert_default().workspace_roots =
            (!workspace_roots.is_empty()).then(|| workspace_roots.iter().cloned().collect());
        // A client that gives up while its user is being asked tells nobody. Its next message must not wait for that run.
        if self.returns_questions() && run_that_asks(self.api, &self.headers, &spawn.conversation_id).await?.is_some() {
            spawn.set_when_busy(WhenBusy::Interrupt);
        }
        let run_id = start_run(self.api, &self.headers, spawn).await?;
        if let Some(on_start) = on_start {
            on_start(&run_id);
        }
        Ok(run_id)
    }

    async fn follow(&self, run_id: &str, mut replies: InputResponses) -> Result<CallToolResponse, Stop> {
        let Self { api, headers, .. } = self;
        let mut run = Snapshot::read(api, headers, run_id).await?;
        // A reply to anything else is ignored, and a question that has none is returned again.
        replies.retain(|id, _| run.questions.values().any(|asked| asked.question_id == *id));
        if !replies.is_empty() {
            for (question_id, reply) in replies {
                answer(api, headers, &question_id, &reply).await?;
            }
            run = Snapshot::read(api, headers, run_id).await?;
        }
        let mut progress = Progress { call: self, count: 0 };
        progress.tell(format!("{} has started, as the run {run_id}", run.run.profile)).await;
        if run.result.is_none()
            && let Some(questions) = self.until_end_or_question(&mut run, &mut progress).await?
        {
            return Ok(questions.into());
        }
        let result = run.result.ok_or_else(|| ApiError::from(Rejection::ShuttingDown))?;
        if let Some(session) = self.session()
            && result.error.as_ref().is_some_and(|error| error.message.ends_with(CANCEL_REASON))
        {
            // A cancelled request gets no response.
            let _ = session.stream.send(None);
        }
        let mut room = api.scheduler.buffers().streams.hold();
        let report = Report::read(api, headers, run_id, &result, &mut room).await?;
        if let Some(http) = OverHttp::of(&self.context) {
            let _ = http.room.set(room);
        }
        Ok(tools::result(&self.profile, run_id, &result, report).into())
    }

    /// `None` once the run has ended.
    async fn until_end_or_question(
        &self,
        run: &mut Snapshot,
        progress: &mut Progress<'_>,
    ) -> Result<Option<InputRequiredResult>, Stop> {
        let mut updates = run.watch(self.api, &self.headers, false).await?;
        let mut replies = FuturesUnordered::new();
        // The ids of the questions and approvals that the client has been told of.
        let mut told = BTreeSet::new();
        while run.result.is_none() {
            if self.returns_questions() && self.can_ask() && !run.questions.is_empty() {
                return questions_of(run).map(Some).map_err(Stop::Protocol);
            }
            for asked in run.questions.values().filter(|asked| self.can_ask() && told.insert(asked.question_id.clone()))
            {
                replies.push(self.ask(asked).map_err(Stop::Protocol)?);
            }
            for asked in run.approvals.values().filter(|asked| told.insert(asked.approval_id.clone())) {
                if self.defaults.has_no_approver {
                    return Err(Stop::GivenUp(no_approver(&asked.tool)));
                }
                progress.tell(approval_notice(asked)).await;
            }
            let update = tokio::select! {
                update = updates.try_next() => update?,
                Some(answered) = replies.next() => {
                    answered?;
                    continue;
                }
            };
            let line = match update.map(|update| update.kind) {
                None => break,
                Some(Some(update::Kind::Event(event))) => {
                    run.apply(&event);
                    progress_line(&event)
                }
                // Many clients give up on a call that reports no progress for a minute.
                Some(_heartbeat) => {
                    Some(run.approvals.values().next().map_or("The run goes on".to_owned(), approval_notice))
                }
            };
            if let Some(line) = line {
                progress.tell(line).await;
            }
        }
        Ok(None)
    }

    /// Sends the question as a request, and returns the work that passes the reply on.
    fn ask(&self, asked: &QuestionAsked) -> Result<BoxFuture<'_, Result<(), ApiError>>, ErrorData> {
        let params = elicitation(asked)?.params;
        let question_id = asked.question_id.clone();
        if let Some(session) = self.session() {
            // The reply is an HTTP request of its own. Its id names the question, so any replica can take it.
            let request =
                json!({"jsonrpc": "2.0", "id": question_id, "method": "elicitation/create", "params": params});
            let _ = session.stream.send(Some(request));
            return Ok(Box::pin(async { Ok(()) }));
        }
        Ok(Box::pin(async move {
            let reply = self.context.peer.create_elicitation(params).await.map_or(Json::Null, |reply| json!(reply));
            answer(self.api, &self.headers, &question_id, &reply).await
        }))
    }
}

fn questions_of(run: &Snapshot) -> Result<InputRequiredResult, ErrorData> {
    let request =
        |asked: &QuestionAsked| Ok((asked.question_id.clone(), InputRequest::Elicitation(elicitation(asked)?)));
    let requests = run.questions.values().map(request).collect::<Result<_, ErrorData>>()?;
    Ok(InputRequiredResult::new(Some(requests), Some(run.run.run_id.clone())))
}

fn no_approver(tool: &str) -> String {
    format!(
        "its policy has a person approve each call of {tool}, and nobody can reach this process \
         to do that. The user can start `tenter mcp` with --listen, and then answer with `tenter approve`"
    )
}

struct Progress<'a> {
    call: &'a Call<'a>,
    count: u32,
}

impl Progress<'_> {
    /// Does nothing unless the client has asked for progress.
    async fn tell(&mut self, line: String) {
        let context = &self.call.context;
        let Some(token) = context.meta.get_progress_token() else { return };
        self.count += 1;
        let note = ProgressNotificationParam::new(token, self.count.into()).with_message(line);
        // A client that has gone is noticed by the call's cancellation.
        let _ = context.peer.notify_progress(note).await;
    }
}
