//! One call of one model: charged and logged first, then streamed, then logged again.

use std::collections::HashSet;
use std::sync::Mutex;

use futures::FutureExt;

use super::attempts::{OpenCall, Progress};
use super::model_chain::Chain;
use super::quotas::{CallQuota, QuotaRuling};
use super::{Context, stopped};
use crate::data::Media;
use crate::failure::{Category, Failure, NOT_RECORDED};
use crate::model::{Admission, Heard, Message, ModelRequest, Reply, ReplyLimits, Route, ToolRequest};
use crate::proto::{Answer, Detail, Fallback, Kind, LlmResult, Record, RecordedPrompt, Value, value};
use crate::run::{
    Allowance, Command, INTERRUPTED, ModelCallTerms, NewModelCall, Refusal, SUPERSEDED, SteerText, ThreadNo, tokens_in,
};
use crate::runtime::{Decided, ModelSlot, OwnerMessage, Piece, Reserved, Submission, ValueBatch};
use crate::transcript::{Transcript, assistant, request_facts};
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
    allowance: Allowance,
    trace_headers: Vec<(&'static str, String)>,
    traced: bool,
    reserved: Option<Reserved>,
}

impl GrantedCall {
    fn read(Decided { run, records, spans }: Decided, no: ThreadNo, terms: ModelCallTerms) -> Result<Self, Failure> {
        let record = records.first().ok_or_else(stopped)?;
        match (record.kind(), &record.detail) {
            (Some(Kind::Refused(error)), _) => Err(Failure::from_proto(error.clone())),
            (_, Some(Detail::Reservation(reservation))) => {
                let call = record.seq();
                let thread = &run[no];
                let earlier = thread.delivered_before(if terms.is_opening { call } else { 0 });
                let held = thread.inbox.iter().filter(|steer| steer.held_by == Some(call));
                let held = held.map(|steer| SteerText { seq: steer.seq, message: steer.message.clone() });
                Ok(Self {
                    call,
                    turn: if terms.is_compaction { 0 } else { thread.turns },
                    steers: earlier.cloned().chain(held).collect(),
                    input_tokens: reservation.input_tokens,
                    output_cap: reservation.output_cap,
                    allowance: run.allowance(no, reservation),
                    trace_headers: spans.trace_context(no, call),
                    traced: spans.is_recording(call),
                    reserved: None,
                })
            }
            _ => Err(stopped()),
        }
    }

    fn under(self, quota: Option<Box<CallQuota>>) -> Self {
        let Some(CallQuota { reserved, output_cap, .. }) = quota.map(|quota| *quota) else { return self };
        Self {
            reserved: Some(reserved),
            output_cap: Some(self.output_cap.map_or(output_cap, |of_budget| of_budget.min(output_cap))),
            ..self
        }
    }
}

/// A model's answer.
pub struct LoggedReply {
    /// The `seq` of its `llm_result` event.
    pub seq: u64,
    pub message: Message,
    /// The size of the request, as the server counted it. 0 if it did not.
    pub prompt_tokens: u64,
}

impl LoggedReply {
    /// The reply to `transcript` and `steers`. It brings the transcript up to date, alike in a live call and in replay.
    pub(super) fn to(
        transcript: &mut Transcript,
        steers: Vec<SteerText>,
        seq: u64,
        text: String,
        answer: Answer,
    ) -> Self {
        transcript.append_steers(steers);
        if answer.earlier_state_refused {
            transcript.forget_all_state();
        }
        Self { seq, prompt_tokens: answer.prompt_tokens, message: assistant(text, answer) }
    }
}

/// A call that is not in the log, or that a restart cut off.
pub struct ModelCall<'a> {
    pub cx: &'a Context,
    pub chain: &'a Chain<'a>,
    /// The full key.
    pub key: String,
    pub terms: ModelCallTerms,
    pub admission: Admission,
}

/// How a call that was logged has ended.
pub enum CallEnd {
    Answered(LoggedReply),
    Failed(Failure),
    HandedOver(Fallback),
}

/// What was logged as a call's result.
struct Closed {
    seq: u64,
    text: String,
    answer: Answer,
    failure: Option<Failure>,
    fallback: Option<Fallback>,
}

impl<'a> ModelCall<'a> {
    pub async fn make(&self, transcript: &mut Transcript) -> Result<CallEnd, Failure> {
        loop {
            let route = self.chain.route();
            let alternates_roles = route.endpoint.alternates_roles(&route.name);
            let (slot, mut grant) = self.begin(&route, transcript, alternates_roles).boxed().await?;
            transcript.was_logged_as(grant.call);
            let steers = std::mem::take(&mut grant.steers);
            let mut request = transcript.outgoing(&route.name, &steers);
            request.alternates_roles = alternates_roles;
            let Closed { seq, text, answer, failure, fallback } = self.stream(route, slot, grant, &mut request).await?;
            drop(request);
            match (failure, fallback) {
                (None, _) => return Ok(CallEnd::Answered(LoggedReply::to(transcript, steers, seq, text, answer))),
                (Some(_), Some(fallback)) => return Ok(CallEnd::HandedOver(fallback)),
                (Some(failure), None) if [INTERRUPTED, SUPERSEDED].contains(&failure.code()) => {}
                (Some(failure), None) => return Ok(CallEnd::Failed(failure)),
            }
        }
    }

    /// Has the owner log the call with its recorded answer, which takes no slot. `None` if there is no such answer.
    pub async fn reuse(&self, transcript: &mut Transcript) -> Result<Option<CallEnd>, Failure> {
        let route = self.chain.route();
        let no = self.cx.no();
        let mut values = self.cx.value_batch();
        let call = self.to_log(&route, transcript, route.endpoint.alternates_roles(&route.name), &mut values);
        let reuse = Command::ReuseModelCall { call, fallbacks: self.chain.fallback_names() };
        let read = move |Decided { run, records, .. }: Decided| {
            let [call, result, ..] = records else { return None };
            let delivered = |seq: &u64| run[no].delivered_before(u64::MAX).find(|steer| steer.seq == *seq).cloned();
            Some((result.clone(), call.prompt.as_ref()?.steers.iter().filter_map(delivered).collect()))
        };
        let submission = Submission { values: values.stored, ..reuse.into() };
        let Some((record, steers)) = self.cx.submit(submission, read).await? else { return Ok(None) };
        let seq = record.seq();
        let Some(Kind::LlmResult(result)) = record.event.and_then(|event| event.kind) else { return Err(stopped()) };
        transcript.was_logged_as(result.call);
        Ok(Some(match record.detail {
            Some(Detail::Answer(answer)) => CallEnd::Answered(LoggedReply::to(
                transcript,
                steers,
                seq,
                self.cx.text_of(result.text).await?,
                *answer,
            )),
            _ => CallEnd::Failed(Failure::from_proto(result.error.unwrap_or_default())),
        }))
    }

    fn to_log(
        &self,
        route: &Route,
        transcript: &mut Transcript,
        alternates_roles: bool,
        values: &mut ValueBatch,
    ) -> Box<NewModelCall> {
        Box::new(NewModelCall {
            thread: self.cx.no(),
            key: self.key.clone(),
            model: route.name.clone(),
            prices: route.prices,
            input_tokens: tokens_in(transcript.request().size()),
            prompt: RecordedPrompt { alternates_roles, ..transcript.record(values) },
            hash: transcript.hash(),
            step: self.cx.step,
            terms: self.terms,
        })
    }

    /// Takes a model slot, and has the owner charge and log the call. Waits while calls in flight hold all the tokens.
    async fn begin(
        &self,
        route: &Route,
        transcript: &mut Transcript,
        alternates_roles: bool,
    ) -> Result<(ModelSlot<'a>, GrantedCall), Failure> {
        let Self { cx, terms, .. } = *self;
        let owner = &cx.thread.owner;
        let no = cx.no();
        cx.before_new_work().await?;
        loop {
            // The slot comes first, so that the request holds every steer that arrived during the wait for it.
            let (slot, quota) = self.take_slot_and_quota(route, tokens_in(transcript.request().size())).await?;
            let settled = owner.call_settled.notified();
            let mut values = cx.value_batch();
            let begin = Command::BeginModelCall(self.to_log(route, transcript, alternates_roles, &mut values));
            let submission = Submission { values: values.stored, ..begin.into() };
            match cx.try_submit(submission, move |decided| GrantedCall::read(decided, no, terms)).await? {
                Ok(grant) => return Ok((slot, grant?.under(quota))),
                Err(Refusal::TokensHeld) => drop((slot, quota)),
                Err(refusal) => return Err(refusal.into()),
            }
            settled.await;
        }
    }

    /// Quotas are asked with the slot in hand, so that calls which are only queued reserve nothing. A call that has to
    /// wait for a quota gives its slot up meanwhile. A refusal is logged.
    async fn take_slot_and_quota(
        &self,
        route: &Route,
        input_tokens: u64,
    ) -> Result<(ModelSlot<'a>, Option<Box<CallQuota>>), Failure> {
        let cx = self.cx;
        let take_slot = || cx.thread.host.model_slot(&cx.thread.owner.queues, &route.endpoint, cx.holds_up_drain());
        let mut slot = Some(take_slot().await);
        loop {
            match cx.ask_quotas(route, input_tokens, slot.is_none()).await? {
                QuotaRuling::Allowed(quota) => {
                    if let Some(slot) = slot {
                        return Ok((slot, quota));
                    }
                    let taken = take_slot().await;
                    if cx.still_allows(quota.as_deref()) {
                        return Ok((taken, quota));
                    }
                    slot = Some(taken);
                }
                QuotaRuling::Held => slot = None,
                QuotaRuling::Refused(cause) => {
                    drop(slot);
                    let refuse =
                        Command::RefuseModelCall { thread: cx.no(), key: self.key.clone(), cause: cause.clone() };
                    cx.submit(refuse.into(), |_| ()).await?;
                    return Err(cause);
                }
            }
        }
    }

    /// Streams the reply to a call that has been logged, and logs its result.
    async fn stream(
        &self,
        route: Route,
        slot: ModelSlot<'a>,
        grant: GrantedCall,
        request: &mut ModelRequest,
    ) -> Result<Closed, Failure> {
        let cx = self.cx;
        let host = &cx.thread.host;
        let mut slot = Some(slot);
        let call = grant.call;
        let configured_cap = request.max_output_tokens;
        let output_cap = grant.output_cap.into_iter().chain(configured_cap).min();
        request.path = cx.thread.path.clone();
        request.turn = grant.turn;
        request.trace_headers = grant.trace_headers;
        request.context_window = route.context_window();
        request.max_output_tokens = output_cap.filter(|cap| configured_cap.is_some() || *cap <= LARGEST_CAP_SENT);
        if grant.traced {
            let facts = request_facts(&route, request, host.tracing.captures_content);
            cx.thread.owner.send(OwnerMessage::DescribeRequest(Box::new((call, facts))));
        }

        let began = host.clock.now();
        let progress = Mutex::new(Progress::new(0, began));
        let listener = |heard: Heard| self.listen(call, &mut lock(&progress), heard);
        let limits = ReplyLimits {
            bytes: host.limits.model_reply_bytes.0,
            tool_calls: host.limits.tool_calls_per_turn.0,
            output_tokens: output_cap,
        };
        let mut open = OpenCall {
            cx,
            chain: self.chain,
            admission: self.admission,
            route,
            began,
            progress: &progress,
            input_tokens: grant.input_tokens,
            allowance: grant.allowance,
            reserved: grant.reserved,
            reply: Reply::new(limits, &listener),
            result: Some(Box::new(LlmResult { call, ..LlmResult::default() })),
        };
        let answering = async {
            if cx.thread.source.is_some_and(|source| source.forbids_model_calls) {
                return Err(Failure::new(Category::Spec, NOT_RECORDED, "no answer is recorded for this request"));
            }
            self.chain.check_fits(request, grant.input_tokens, self.terms)?;
            if request.has_media() {
                self.load_media(request).boxed().await?;
            }
            open.attempt_until_answered(request, &mut slot).await
        };
        let failure = tokio::select! {
            biased;
            answered = answering => answered.err(),
            () = cx.interrupted_after(call), if !self.terms.is_compaction => {
                Some(Failure::new(Category::Cancelled, INTERRUPTED, "a steer interrupted the call"))
            }
        };

        give_unique_ids(&mut open.reply.tool_calls, &request.messages, request.turn);
        let fallback = failure.as_ref().and_then(|failure| self.chain.after(failure, self.terms));
        let keyed = fallback.clone().map(|fallback| (cx.full_key(&self.chain.fallback_key()), fallback));
        let (mut submission, text, answer) = open.close(failure.clone(), keyed).ok_or_else(stopped)?;
        // Only the commit tells the thread of steers that a failed call gives back, and counts the call in its quotas.
        submission.is_followed_by_step =
            self.terms.is_followed_by_step && failure.is_none() && submission.reserved.is_none();
        // Sent before the slot is given back, so that a drain which waits for the slot finds the result logged.
        let logged = cx.thread.owner.submit(submission, |decided| decided.records.first().map_or(0, Record::seq));
        drop(slot);
        Ok(Closed { seq: logged.await.map_err(|_| stopped())??, text, answer, failure, fallback })
    }

    fn listen(&self, call: u64, progress: &mut Progress, heard: Heard) {
        let thread = &self.cx.thread;
        progress.since = thread.host.clock.now();
        progress.has_responded = true;
        if !matches!(heard, Heard::Life) {
            progress.first_output.get_or_insert(progress.since);
        }
        if let Heard::Text { text, offset } = heard
            && !self.terms.is_compaction
        {
            let piece = Piece { thread: &thread.id, path: &thread.path, call, attempt: progress.attempt, offset, text };
            thread.owner.feed.publish_piece(&piece);
        }
    }

    async fn load_media(&self, request: &mut ModelRequest) -> Result<(), Failure> {
        for attachment in request.messages.iter_mut().flat_map(|message| &mut message.attachments) {
            if let Some(value::Kind::Media(media)) =
                self.cx.resolve(Value::reference(attachment.reference.clone())).await?.kind
            {
                attachment.loaded = Some(Media::from_proto(*media)?);
            }
        }
        Ok(())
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
