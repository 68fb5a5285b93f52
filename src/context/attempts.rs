//! A model call between its two events: attempts, timeouts and backoff, and what they cost.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;

use super::model_chain::Chain;
use super::{Context, Shared, stopped};
use crate::fabric::Seconds;
use crate::failure::{Category, Failure};
use crate::model::{Admission, Endpoint, ModelError, ModelRequest, Reply, Retry, Route, ToolRequest};
use crate::proto::{Answer, Fallback, LlmResult, RequestedCall, UsageSum, Value};
use crate::run::{Allowance, Command, EndedModelCall, SUPERSEDED, tokens_in};
use crate::runtime::{ModelSlot, OwnerMessage, Reserved, Submission};
use crate::util::blocking::lock;

/// The part of the time before a fallback that a silent server gets to respond, and then again to answer a probe. The
/// rest is left for the next model to begin in.
const SILENCE_SHARE: f64 = 0.45;
const TIMEOUT: &str = "timeout";

/// How the current attempt is going.
#[derive(Clone, Copy)]
pub struct Progress {
    pub attempt: u32,
    /// When the attempt was sent, or last had a sign of life.
    pub since: SystemTime,
    pub has_responded: bool,
    pub first_output: Option<SystemTime>,
}

impl Progress {
    pub fn new(attempt: u32, now: SystemTime) -> Self {
        Self { attempt, since: now, has_responded: false, first_output: None }
    }
}

/// A call that has been logged as begun. However it ends, dropped included, it gets one result.
pub struct OpenCall<'cx, 'a> {
    pub cx: &'cx Context,
    pub chain: &'a Chain<'a>,
    pub admission: Admission,
    pub route: Route,
    pub began: SystemTime,
    pub progress: &'a Mutex<Progress>,
    pub input_tokens: u64,
    pub allowance: Allowance,
    pub reserved: Option<Reserved>,
    pub reply: Reply<'a>,
    pub result: Option<Box<LlmResult>>,
}

/// The failures of a call so far.
struct Trouble {
    since: SystemTime,
    ever_reached: bool,
}

impl<'cx> OpenCall<'cx, '_> {
    pub async fn attempt_until_answered(
        &mut self,
        request: &ModelRequest,
        slot: &mut Option<ModelSlot<'cx>>,
    ) -> Result<(), Failure> {
        let Shared { host, owner, .. } = &*self.cx.thread;
        let mut trouble = None;
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(15));
        let mut waits = waits.without_max_times().with_jitter().with_jitter_seed(host.ids.seed()).build();
        loop {
            let failing_for =
                trouble.as_ref().map_or(Duration::ZERO, |trouble: &Trouble| host.clock.since(trouble.since));
            let Err(error) = self.attempt(request, failing_for).await else {
                self.route.endpoint.breaker.close(&self.route.name);
                return Ok(());
            };
            let wait = match error.retry {
                Retry::No => {
                    if let Some(patience) = self.chain.patience().filter(|_| error.would_meet_any_request()) {
                        self.route.endpoint.give_up_on(&self.route.name, host.clock.now(), patience);
                    }
                    return Err(error.failure);
                }
                Retry::AsNewCall => return Err(superseded(error.failure.message())),
                Retry::Now => Duration::ZERO,
                _ => match self.wait_after(&error, &mut trouble, waits.next().unwrap_or_default()) {
                    Some(wait) => wait,
                    None => return Err(error.failure),
                },
            };
            // A call that was handed over pauses nobody, since its fallback may be on the same endpoint.
            if matches!(error.retry, Retry::RateLimited(_)) {
                self.route.endpoint.pause_until(host.clock.now() + wait);
            }
            let used = self.charge_attempt(false);
            if !self.make_room_for_retry() {
                self.cx.note("a model call failed, and the budget has no room for another attempt");
                return Err(error.failure);
            }
            self.report_retry(request, &error.failure, wait);
            *slot = None;
            let quotas_have_room = self.reserve_also(used).boxed().await;
            host.clock.sleep(wait).await;
            if !quotas_have_room {
                // As a new call it waits for the quota or is refused, once this one's tokens are on disk.
                return Err(superseded("a quota has no room for another attempt"));
            }
            let route = self.chain.route();
            if route.name != self.route.name {
                return Err(superseded(format_args!("the alias now stands for `{}`", route.name)));
            }
            self.route = route;
            *slot = Some(host.model_slot(&owner.queues, &self.route.endpoint, self.cx.holds_up_drain()).await);
        }
    }

    async fn attempt(&mut self, request: &ModelRequest, failing_for: Duration) -> Result<(), ModelError> {
        let Self { cx, progress, .. } = *self;
        let attempt = lock(progress).attempt + 1;
        *lock(progress) = Progress::new(attempt, cx.host().clock.now());
        if let Some(result) = &mut self.result {
            result.attempts += 1;
        }
        let endpoint = &self.route.endpoint;
        let frozen = async {
            match self.chain.patience() {
                Some(patience) => {
                    frozen(cx, endpoint, progress, patience.saturating_sub(failing_for).max(patience / 4)).boxed().await
                }
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            outcome = endpoint.answer(request, &mut self.reply) => outcome,
            stalled = stalled(cx, progress) => Err(stalled),
            frozen = frozen => Err(frozen),
        }
    }

    /// How long to wait before the next attempt. `None` if the call gives up.
    fn wait_after(&self, error: &ModelError, trouble: &mut Option<Trouble>, backoff: Duration) -> Option<Duration> {
        let host = self.cx.host();
        let now = host.clock.now();
        let Route { endpoint, name, .. } = &self.route;
        let trouble = trouble.get_or_insert(Trouble { since: now, ever_reached: false });
        trouble.ever_reached |= error.retry != Retry::Unreached;
        let wait = match error.retry {
            Retry::Yes(Some(asked)) | Retry::RateLimited(Some(asked)) => backoff.max(asked),
            _ => backoff,
        };
        let limit = if trouble.ever_reached { host.limits.retry_s } else { host.limits.connect_retry_s };
        let is_in_time = host.clock.since(trouble.since).saturating_add(wait) <= limit.duration();
        let Some(patience) = self.chain.patience() else { return is_in_time.then_some(wait) };

        // With a fallback at hand, the time that a failed attempt was silent counts too.
        let is_silent = error.failure.code() == TIMEOUT;
        let failing_for = host.clock.since(trouble.since.min(lock(self.progress).since));
        let is_known_down = self.admission != Admission::Free || endpoint.breaker.is_open(name);
        if is_in_time && !is_silent && !is_known_down && failing_for.saturating_add(wait) < patience {
            return Some(wait);
        }
        match error.retry {
            Retry::Unreached => endpoint.give_up_on_all(now, patience),
            _ => endpoint.give_up_on(name, now, patience.max(wait)),
        }
        None
    }

    fn report_retry(&self, request: &ModelRequest, failure: &Failure, wait: Duration) {
        let Shared { owner, id, .. } = &*self.cx.thread;
        let trace_id = request.trace_headers.first().and_then(|(_, parent)| parent.split('-').nth(1));
        let run_id = id.run.as_str();
        let path = self.cx.path();
        let error = failure.message();
        tracing::warn!(run_id, path, trace_id, ?wait, ?error, "a model call failed and will be retried");
        if let Some(result) = &self.result {
            owner.send(OwnerMessage::Retrying(id.no, result.call, failure.clone()));
        }
    }

    /// Adds what a failed attempt `used` to the call's part of its quotas. Returns whether they had room for that.
    async fn reserve_also(&mut self, used: Option<UsageSum>) -> bool {
        let Some(used) = used else { return true };
        let Some(more) = self.cx.reserve_failed_attempt(&used).await else { return false };
        self.reserved.get_or_insert_default().add(more);
        true
    }

    /// Clears the failed attempt's reply. Returns whether the budget has room for another.
    fn make_room_for_retry(&mut self) -> bool {
        self.reply.clear();
        let prices = self.route.prices.unwrap_or_default();
        let left = self.result.as_ref().and_then(|spent| self.allowance.output_after(spent, prices));
        self.reply.limits.output_tokens = self.reply.limits.output_tokens.into_iter().chain(left).min();
        left != Some(0)
    }

    /// Adds the current attempt's tokens and cost to the result, and returns them. An attempt that the server refused
    /// before any output costs nothing; `accepted` means that the server did not refuse this one.
    fn charge_attempt(&mut self, accepted: bool) -> Option<UsageSum> {
        let result = self.result.as_mut()?;
        result.attempts += self.reply.refused_requests;
        let input = self.reply.input_tokens.unwrap_or(self.input_tokens);
        let estimate = (input, tokens_in(self.reply.bytes).max(self.reply.least_tokens()));
        let is_billed = accepted || self.reply.bytes > 0 || self.reply.input_tokens.is_some();
        let (input, output) = self.reply.usage.or(is_billed.then_some(estimate))?;
        result.input_tokens += input;
        result.output_tokens += output;
        let Reply { cache_read_tokens, cache_write_tokens, .. } = self.reply;
        result.cache_read_tokens += cache_read_tokens;
        result.cache_write_tokens += cache_write_tokens;
        let cost =
            self.route.prices.map_or(0, |prices| prices.cost(input, cache_read_tokens, cache_write_tokens, output));
        result.cost_micro_usd = result.cost_micro_usd.saturating_add(cost);
        result.tokens_estimated |= self.reply.usage.is_none();
        Some(UsageSum { input_tokens: input, output_tokens: output, cost_micro_usd: cost, ..UsageSum::default() })
    }

    /// Builds the submission that logs the call's result, and returns it with the reply's text and the rest of the
    /// reply. `None` if the call is already closed.
    pub fn close(
        &mut self,
        failure: Option<Failure>,
        fallback: Option<(String, Fallback)>,
    ) -> Option<(Submission, String, Answer)> {
        let was_cut_short = |failure: &Failure| failure.is(Category::Cancelled) && failure.code() != SUPERSEDED;
        self.charge_attempt(failure.as_ref().is_none_or(was_cut_short));
        let mut result = self.result.take()?;
        let mut values = self.cx.value_batch();
        let reply = &mut self.reply;
        let text = std::mem::take(&mut reply.text);
        result.text = (!text.is_empty()).then(|| values.one(Value::text(&text)));
        result.error = failure.map(Failure::into_proto);
        result.finish_reason = std::mem::take(&mut reply.finish_reason);
        result.response_id = std::mem::take(&mut reply.id);
        result.response_model = std::mem::take(&mut reply.model);

        let host = &self.cx.thread.host;
        let first_output = lock(self.progress).first_output;
        let first_chunk = first_output.and_then(|first| first.duration_since(self.began).ok());
        let whole = host.clock.since(self.began);
        host.metrics.model_call(self.route.endpoint.provider.name(), &self.route.name, first_chunk, whole, &result);
        let stored = |ToolRequest { id, name, arguments, extra }| RequestedCall { id, name, arguments, extra };
        let answer = Answer {
            tool_calls: reply.tool_calls.drain(..).map(stored).collect(),
            reasoning: reply.reasoning.take(),
            prompt_tokens: reply.usage.map_or(0, |(input, _)| input),
            earlier_state_refused: reply.earlier_state_refused,
        };
        for note in reply.notes.drain(..) {
            self.cx.note(note);
        }
        let ended = EndedModelCall { thread: self.cx.no(), result, answer: answer.clone(), fallback };
        let notes = lock(&self.cx.thread.notes).take_unlogged();
        Some((
            Submission {
                values: values.stored,
                notes,
                reserved: self.reserved.take(),
                ..Command::EndModelCall(Box::new(ended)).into()
            },
            text,
            answer,
        ))
    }
}

impl Drop for OpenCall<'_, '_> {
    fn drop(&mut self) {
        if self.result.is_some()
            && let Some((submission, ..)) = self.close(Some(stopped()), None)
        {
            self.cx.thread.owner.tell(submission);
        }
    }
}

fn superseded(why: impl std::fmt::Display) -> Failure {
    Failure::new(Category::Cancelled, SUPERSEDED, format!("the call is made again: {why}"))
}

/// Resolves when the attempt has received nothing for too long. It sleeps on a timer, and is not woken for each token.
async fn stalled(cx: &Context, progress: &Mutex<Progress>) -> ModelError {
    let host = &cx.thread.host;
    let configured = cx.thread.profiles.definition.llm.timeout_s.map(Seconds);
    let first_token = configured.unwrap_or(host.limits.first_token_s).duration();
    let stall = configured.unwrap_or(host.limits.stall_s).duration();
    loop {
        let Progress { since, first_output, .. } = *lock(progress);
        let (allowed, what) = if first_output.is_some() { (stall, "stalled") } else { (first_token, "sent nothing") };
        match allowed.checked_sub(host.clock.since(since)).filter(|left| !left.is_zero()) {
            Some(left) => host.clock.sleep(left.min(stall)).await,
            None => {
                return ModelError::transient(
                    TIMEOUT,
                    format!("the model {what} for {} s", allowed.as_secs_f64()),
                    None,
                );
            }
        }
    }
}

/// Resolves within `patience` if the server neither responds nor answers a probe. Some healthy servers send nothing
/// before their first token, so silence alone is no failure.
async fn frozen(cx: &Context, endpoint: &Endpoint, progress: &Mutex<Progress>, patience: Duration) -> ModelError {
    let share = patience.mul_f64(SILENCE_SHARE);
    while !lock(progress).has_responded {
        cx.host().clock.sleep(share).await;
        if !lock(progress).has_responded && !endpoint.is_alive(share).await && !lock(progress).has_responded {
            let silent = ModelError::permanent(TIMEOUT, "the model server does not react to any request");
            return silent.with_retry(Retry::Unreached);
        }
    }
    std::future::pending().await
}
