//! One model call: charged and logged first, then streamed, then logged again.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::{Value as Json, json};

use super::attempts::{OpenCall, Progress, assistant};
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use super::{Context, stopped};
use crate::failure::{Category, Failure};
use crate::model::{Message, ModelProvider, ModelRequest, Reply, ReplyLimits, Role, Route, ToolRequest};
use crate::proto::{Answer, Detail, Kind, LlmResult};
use crate::run::{Command, INTERRUPTED, ModelCallTerms, Refusal, ThreadNo, tokens_in};
use crate::runtime::{Decided, ModelSlot, OwnerMessage, Piece};
use crate::telemetry::RequestFacts;
use crate::util::blocking::lock;

/// A budget's larger cap is enforced here and not sent: a server refuses one that is above its model's own.
const LARGEST_CAP_SENT: u64 = 4096;
const LONGEST_CALL_ID: usize = 200;

/// What the owner grants a call.
struct GrantedCall {
    call: u64,
    turn: u32,
    steers: Vec<String>,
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
                let (call, thread) = (record.seq(), &run[no]);
                let earlier = thread.delivered_before(if is_opening { call } else { 0 });
                let held = thread.inbox.iter().filter(|steer| steer.held_by == Some(call));
                let (trace_headers, traced) = (spans.trace_context(no, call), spans.is_recording(call));
                Ok(Self {
                    call,
                    turn: thread.turns,
                    steers: earlier.chain(held.map(|steer| &steer.message)).cloned().collect(),
                    input_tokens: reservation.input_tokens,
                    output_cap: reservation.output_cap,
                    trace_headers,
                    traced,
                })
            }
            _ => Err(stopped()),
        }
    }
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
    /// Asks the model. Steers that the answered request held are left at the end of `request.messages`.
    pub async fn ask(self, key: &str, request: &mut ModelRequest, terms: ModelCallTerms) -> Result<Message, Failure> {
        match self.cx.keyed_step(key, StepKind::ModelCall, |logged| Some(Box::new(logged))).await? {
            Step::Finished(logged) => Box::pin(self.replay_call(*logged, request, terms)).await,
            Step::ToDo { key, .. } => self.call(key, request, terms).await,
        }
    }

    /// The window for the call `key`: the one that it had, if it was made before a restart.
    pub fn context_window(self, key: &str, alias: &str) -> Option<u64> {
        let reservation = lock(&self.cx.thread.journal).reservation_of(&self.cx.full_key(key));
        match reservation.and_then(|logged| logged.context_window) {
            Some(window) => Some(window).filter(|window| *window > 0),
            None => self.cx.thread.host.settings().models.route(alias).context_window,
        }
    }

    /// The steers that the thread's model had read by the event numbered `seq`.
    pub async fn steers_before(self, seq: u64) -> Result<Vec<String>, Failure> {
        self.cx.inspect(move |run, no| run[no].delivered_before(seq).cloned().collect()).await
    }

    async fn call(self, key: String, request: &mut ModelRequest, terms: ModelCallTerms) -> Result<Message, Failure> {
        let (asked, alias) = (request.messages.len(), request.model.clone());
        let route = self.cx.thread.host.settings().models.route(&alias);
        loop {
            route.name.clone_into(&mut request.model);
            let outcome = self.call_once(&route, key.clone(), request, terms).await;
            request.model.clone_from(&alias);
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(failure) => {
                    request.messages.truncate(asked);
                    if failure.code() != INTERRUPTED {
                        return Err(failure);
                    }
                }
            }
        }
    }

    async fn replay_call(
        self,
        Logged { record, steers, .. }: Logged,
        request: &mut ModelRequest,
        terms: ModelCallTerms,
    ) -> Result<Message, Failure> {
        let result = match record.event.and_then(|event| event.kind) {
            Some(Kind::LlmResult(result)) => result,
            Some(Kind::Refused(error)) => return Err(Failure::from_proto(error)),
            _ => return Err(Refusal::OutOfTurn.into()),
        };
        if let Some(error) = result.error {
            return Err(Failure::from_proto(error));
        }
        let earlier = if terms.is_opening { self.steers_before(result.call).await? } else { Vec::new() };
        request.messages.extend(earlier.into_iter().chain(steers).map(|steer| Message::new(Role::User, steer)));
        let answer = if let Some(Detail::Answer(answer)) = record.detail { answer } else { Answer::default() };
        Ok(assistant(self.cx.text_of(result.text).await?, answer))
    }

    async fn begin_call(
        self,
        route: &Route,
        key: String,
        request: &ModelRequest,
        terms: ModelCallTerms,
    ) -> Result<(ModelSlot<'a>, GrantedCall), Failure> {
        let (no, owner, input_tokens) = (self.cx.no(), &self.cx.thread.owner, tokens_in(request.size()));
        self.cx.before_new_work().await?;
        loop {
            // The slot comes first, so that the request holds every steer that arrived during the wait for it.
            let slot = self.cx.thread.host.model_slot(&owner.queues, &route.endpoint, self.cx.holds_up_drain()).await;
            let settled = owner.call_settled.notified();
            let (key, model) = (key.clone(), request.model.clone());
            let begin = Command::BeginModelCall {
                thread: no,
                key,
                model,
                prices: route.prices,
                input_tokens,
                step: self.cx.step,
                terms,
            };
            match self
                .cx
                .try_submit(begin.into(), move |decided| GrantedCall::read(decided, no, terms.is_opening))
                .await?
            {
                Ok(grant) => return Ok((slot, grant?)),
                Err(Refusal::TokensHeld) => drop(slot),
                Err(refusal) => return Err(refusal.into()),
            }
            settled.await;
        }
    }

    async fn call_once(
        self,
        route: &Route,
        key: String,
        request: &mut ModelRequest,
        terms: ModelCallTerms,
    ) -> Result<Message, Failure> {
        let host = &self.cx.thread.host;
        let (slot, grant) = Box::pin(self.begin_call(route, key, request, terms)).await?;
        let mut slot = Some(slot);
        let (call, configured_cap) = (grant.call, self.cx.definition().llm.max_output_tokens);
        let output_cap = grant.output_cap.into_iter().chain(configured_cap).min();
        request.messages.extend(grant.steers.into_iter().map(|steer| Message::new(Role::User, steer)));
        (request.path, request.turn, request.trace_headers) =
            (self.cx.thread.path.clone(), grant.turn, grant.trace_headers);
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

        give_unique_ids(&mut open.reply.tool_calls, &request.messages, call);
        let (submission, message) = open.close(failure.clone()).ok_or_else(stopped)?;
        // Sent before the slot is given back, so that a drain which waits for the slot finds the result logged.
        let logged = self.cx.thread.owner.submit(submission, |_| ());
        drop(slot);
        logged.await.map_err(|_| stopped())??;
        failure.map_or(Ok(message), Err)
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

/// Servers send calls with no id, or the same id in every turn, and then refuse a history that has either.
fn give_unique_ids(calls: &mut [ToolRequest], history: &[Message], call: u64) {
    if calls.is_empty() {
        return;
    }
    let mut used: HashSet<&str> =
        history.iter().flat_map(|message| &message.tool_calls).map(|call| &*call.id).collect();
    for (i, ToolRequest { id, .. }) in calls.iter_mut().enumerate() {
        if id.is_empty() || id.len() > LONGEST_CALL_ID || used.contains(id.as_str()) {
            *id = format!("call_{call}_{i}");
        }
        used.insert(id);
    }
}
