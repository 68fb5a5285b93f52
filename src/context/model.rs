//! One model call: charged and logged first, then streamed, then logged again.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::{Value as Json, json};

use super::attempts::{OpenCall, Progress};
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use super::{Context, stopped};
use crate::failure::{Category, Failure};
use crate::model::{Message, ModelProvider, ModelRequest, Reply, ReplyLimits, Route, ToolRequest};
use crate::proto::{Answer, Detail, Kind, LlmResult, Record};
use crate::run::{Command, INTERRUPTED, ModelCallTerms, NewModelCall, Refusal, SteerText, ThreadNo, tokens_in};
use crate::runtime::{Decided, ModelSlot, OwnerMessage, Piece, Submission};
use crate::telemetry::RequestFacts;
use crate::transcript::{Transcript, assistant};
use crate::util::blocking::lock;

/// A budget's output cap above this is enforced here and not sent, since a server refuses a cap above its model's own.
const LARGEST_CAP_SENT: u64 = 4096;
const LONGEST_CALL_ID: usize = 200;

/// What the owner grants a call.
struct GrantedCall {
    call: u64,
    turn: u32,
    steers: Vec<SteerText>,
    input_tokens: u64,
    output_cap: Option<u64>,
    trace_headers: Vec<(&'static str, String)>,
    traced: bool,
}

impl GrantedCall {
    fn read(Decided { run, records, spans }: Decided, no: ThreadNo, is_opening: bool) -> Result<Self, Failure> {
        let record = records.first().ok_or_else(stopped)?;
        match (record.kind(), &record.detail) {
            (Some(Kind::Refused(error)), _) => Err(Failure::from_proto(error.clone())),
            (_, Some(Detail::Reservation(reservation))) => {
                let call = record.seq();
                let thread = &run[no];
                let earlier = thread.delivered_before(if is_opening { call } else { 0 });
                let held = thread.inbox.iter().filter(|steer| steer.held_by == Some(call));
                let held = held.map(|steer| SteerText { seq: steer.seq, message: steer.message.clone() });
                Ok(Self {
                    call,
                    turn: thread.turns,
                    steers: earlier.cloned().chain(held).collect(),
                    input_tokens: reservation.input_tokens,
                    output_cap: reservation.output_cap,
                    trace_headers: spans.trace_context(no, call),
                    traced: spans.is_recording(call),
                })
            }
            _ => Err(stopped()),
        }
    }
}

/// A model's answer.
pub struct LoggedReply {
    /// The `seq` of its `llm_result` event.
    pub seq: u64,
    pub message: Message,
}

/// A thread's model calls.
#[derive(Clone, Copy)]
pub struct ModelCalls<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn models(&self) -> ModelCalls<'_> {
        ModelCalls { cx: self }
    }
}

impl<'a> ModelCalls<'a> {
    /// Asks the model. On success, the steers that the request carried are appended to `transcript`. The reply is not.
    pub async fn ask(
        self,
        key: &str,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<LoggedReply, Failure> {
        match self.cx.keyed_step(key, StepKind::ModelCall, |logged| Some(Box::new(logged))).await? {
            Step::Finished(logged) => Box::pin(self.replay_call(*logged, transcript, terms)).await,
            Step::ToDo { key, .. } => self.call(key, transcript, terms).await,
        }
    }

    /// The context window for the call `key`. A call that was begun before a restart keeps the window that was logged.
    pub fn context_window(self, key: &str, alias: &str) -> Option<u64> {
        let reservation = lock(&self.cx.thread.journal).reservation_of(&self.cx.full_key(key));
        match reservation.and_then(|logged| logged.context_window) {
            Some(window) => Some(window).filter(|window| *window > 0),
            None => self.cx.thread.host.settings().models.route(alias).context_window,
        }
    }

    /// The steers that the thread's model had read by the event numbered `seq`.
    pub async fn steers_before(self, seq: u64) -> Result<Vec<SteerText>, Failure> {
        self.cx.inspect(move |run, no| run[no].delivered_before(seq).cloned().collect()).await
    }

    async fn call(
        self,
        key: String,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<LoggedReply, Failure> {
        let route = self.cx.thread.host.settings().models.route(&transcript.request().model);
        loop {
            let (slot, mut grant) = Box::pin(self.begin_call(&route, &key, transcript, terms)).await?;
            transcript.was_logged_as(grant.call);
            let steers = std::mem::take(&mut grant.steers);
            let outcome = self.make_call(&route, slot, grant, &mut transcript.outgoing(&route.name, &steers)).await;
            match outcome {
                Err(failure) if failure.code() == INTERRUPTED => {}
                outcome => return outcome.inspect(|_| transcript.append_steers(steers)),
            }
        }
    }

    async fn replay_call(
        self,
        logged: Logged,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<LoggedReply, Failure> {
        let seq = logged.record.seq();
        let result = match logged.record.event.and_then(|event| event.kind) {
            Some(Kind::LlmResult(result)) => result,
            Some(Kind::Refused(error)) => return Err(Failure::from_proto(error)),
            _ => return Err(Refusal::OutOfTurn.into()),
        };
        if let Some(error) = result.error {
            return Err(Failure::from_proto(error));
        }
        let mut steers = if terms.is_opening { self.steers_before(result.call).await? } else { Vec::new() };
        steers.extend(logged.steers);
        if let Some(call) = &logged.call {
            transcript.was_replayed_as(result.call, call, &steers);
        }
        transcript.append_steers(steers);
        let answer = if let Some(Detail::Answer(answer)) = logged.record.detail { answer } else { Answer::default() };
        Ok(LoggedReply { seq, message: assistant(self.cx.text_of(result.text).await?, answer) })
    }

    /// Takes a model slot, and has the owner charge and log the call. Waits while calls in flight hold all the tokens.
    async fn begin_call(
        self,
        route: &Route,
        key: &str,
        transcript: &mut Transcript,
        terms: ModelCallTerms,
    ) -> Result<(ModelSlot<'a>, GrantedCall), Failure> {
        let cx = self.cx;
        let owner = &cx.thread.owner;
        let no = cx.no();
        cx.before_new_work().await?;
        loop {
            // The slot comes first, so that the request holds every steer that arrived during the wait for it.
            let slot = cx.thread.host.model_slot(&owner.queues, &route.endpoint, cx.holds_up_drain()).await;
            let settled = owner.call_settled.notified();
            let mut values = cx.value_batch();
            let begin = Command::BeginModelCall(Box::new(NewModelCall {
                thread: no,
                key: key.to_owned(),
                model: route.name.clone(),
                prices: route.prices,
                input_tokens: tokens_in(transcript.request().size()),
                prompt: transcript.record(&mut values),
                hash: transcript.hash(),
                step: cx.step,
                terms,
            }));
            let submission = Submission { values: values.stored, ..begin.into() };
            match cx.try_submit(submission, move |decided| GrantedCall::read(decided, no, terms.is_opening)).await? {
                Ok(grant) => return Ok((slot, grant?)),
                Err(Refusal::TokensHeld) => drop(slot),
                Err(refusal) => return Err(refusal.into()),
            }
            settled.await;
        }
    }

    /// Streams the reply to a call that has been logged, and logs its result.
    async fn make_call(
        self,
        route: &Route,
        slot: ModelSlot<'a>,
        grant: GrantedCall,
        request: &mut ModelRequest,
    ) -> Result<LoggedReply, Failure> {
        let host = &self.cx.thread.host;
        let mut slot = Some(slot);
        let call = grant.call;
        let configured_cap = request.max_output_tokens;
        let output_cap = grant.output_cap.into_iter().chain(configured_cap).min();
        request.path = self.cx.thread.path.clone();
        request.turn = grant.turn;
        request.trace_headers = grant.trace_headers;
        request.max_output_tokens = output_cap.filter(|cap| configured_cap.is_some() || *cap <= LARGEST_CAP_SENT);
        if grant.traced {
            let facts = self.facts_of(&*route.endpoint.provider, request);
            self.cx.thread.owner.send(OwnerMessage::DescribeRequest(Box::new((call, facts))));
        }

        let began = host.clock.now();
        let progress = Mutex::new(Progress { attempt: 0, since: began, first_output: None });
        let listener = |text: &str, offset: usize| {
            let mut progress = lock(&progress);
            progress.since = host.clock.now();
            progress.first_output = progress.first_output.or(Some(progress.since));
            if !text.is_empty() {
                let piece = Piece {
                    thread: &self.cx.thread.id,
                    path: self.cx.path(),
                    call,
                    attempt: progress.attempt,
                    offset,
                    text,
                };
                self.cx.thread.owner.feed.publish_piece(&piece);
            }
        };
        let limits = ReplyLimits {
            bytes: host.limits.model_reply_bytes.0,
            tool_calls: host.limits.tool_calls_per_turn.0,
            output_tokens: output_cap,
        };
        let result = Some(Box::new(LlmResult { call, ..LlmResult::default() }));
        let mut open = OpenCall {
            cx: self.cx,
            route,
            began,
            progress: &progress,
            input_tokens: grant.input_tokens,
            allowance: grant.output_cap,
            reply: Reply::new(limits, &listener),
            result,
        };
        let failure = tokio::select! {
            biased;
            answered = open.attempt_until_answered(request, &mut slot) => answered.err(),
            () = self.cx.interrupted_after(call) => {
                Some(Failure::new(Category::Cancelled, INTERRUPTED, "a steer interrupted the call"))
            }
        };

        give_unique_ids(&mut open.reply.tool_calls, &request.messages, request.turn);
        let (submission, message) = open.close(failure.clone()).ok_or_else(stopped)?;
        // Sent before the slot is given back, so that a drain which waits for the slot finds the result logged.
        let logged = self.cx.thread.owner.submit(submission, |decided| decided.records.first().map_or(0, Record::seq));
        drop(slot);
        let seq = logged.await.map_err(|_| stopped())??;
        failure.map_or(Ok(LoggedReply { seq, message }), Err)
    }

    fn facts_of(self, provider: &dyn ModelProvider, request: &ModelRequest) -> RequestFacts {
        let host = &self.cx.thread.host;
        let shown = |message: &Message| json!({"role": message.role.as_str(), "parts": [{"type": "text", "content": message.text}]});
        RequestFacts {
            provider: provider.name().to_owned(),
            address: provider.address().map(|(name, port)| (name.to_owned(), port)),
            temperature: request.temperature,
            max_tokens: request.max_output_tokens,
            messages: host
                .tracing
                .captures_content
                .then(|| request.messages.iter().map(shown).collect::<Json>().to_string()),
        }
    }
}

/// Servers send calls with no id, or the same id in every turn, and then refuse a history that has either. A new id
/// depends on nothing but the conversation, so that equal conversations have equal requests.
fn give_unique_ids(calls: &mut [ToolRequest], history: &[Message], turn: u32) {
    if calls.is_empty() {
        return;
    }
    let mut used: HashSet<&str> =
        history.iter().flat_map(|message| &message.tool_calls).map(|call| &*call.id).collect();
    for (i, ToolRequest { id, .. }) in calls.iter_mut().enumerate() {
        if id.is_empty() || id.len() > LONGEST_CALL_ID || used.contains(id.as_str()) {
            *id = format!("call_{turn}_{i}");
            while used.contains(id.as_str()) {
                id.push('_');
            }
        }
        used.insert(id);
    }
}
