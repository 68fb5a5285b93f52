//! A model call between its two events: attempts, timeouts and backoff, and what they cost.

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Context, Shared, stopped};
use crate::fabric::Seconds;
use crate::failure::{Category, Failure};
use crate::model::{Message, ModelError, ModelRequest, Reply, Retry, Route, ToolRequest};
use crate::proto::{Answer, LlmResult, RequestedCall, Value};
use crate::run::{Command, tokens_in};
use crate::runtime::{ModelSlot, Submission};
use crate::transcript::assistant;
use crate::util::blocking::lock;

/// How the current attempt is going.
#[derive(Clone, Copy)]
pub struct Progress {
    pub attempt: u32,
    /// When the attempt was sent, or last received any output.
    pub since: SystemTime,
    pub first_output: Option<SystemTime>,
}

/// A call that has been logged as begun. However it ends, dropped included, it gets one result.
pub struct OpenCall<'cx, 'a> {
    pub cx: &'cx Context,
    pub route: &'a Route,
    pub began: SystemTime,
    pub progress: &'a Mutex<Progress>,
    pub input_tokens: u64,
    /// The output that the budget allows, which failed attempts use up too.
    pub allowance: Option<u64>,
    pub reply: Reply<'a>,
    pub result: Option<Box<LlmResult>>,
}

impl<'cx> OpenCall<'cx, '_> {
    pub async fn attempt_until_answered(
        &mut self,
        request: &ModelRequest,
        slot: &mut Option<ModelSlot<'cx>>,
    ) -> Result<(), Failure> {
        let Shared { host, owner, id, .. } = &*self.cx.thread;
        let endpoint = &self.route.endpoint;
        let progress = self.progress;
        let mut first_failure = None;
        let mut ever_reached = false;
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(15));
        let mut waits = waits.without_max_times().with_jitter().with_jitter_seed(host.ids.seed()).build();
        loop {
            let result = self.result.as_mut().ok_or_else(stopped)?;
            result.attempts += 1;
            *lock(progress) = Progress { attempt: result.attempts, since: host.clock.now(), first_output: None };
            let outcome = tokio::select! {
                biased;
                outcome = endpoint.provider.answer(request, &mut self.reply) => outcome,
                stalled = stalled(self.cx, progress) => Err(stalled),
            };
            let Err(ModelError { failure, retry }) = outcome.and_then(|()| self.reply.check_whole()) else {
                return Ok(());
            };

            ever_reached |= retry != Retry::Unreached;
            let patience = if ever_reached { host.limits.retry_s } else { host.limits.connect_retry_s };
            let wait = match retry {
                Retry::No => return Err(failure),
                Retry::Unreached => waits.next().unwrap_or_default(),
                Retry::Yes(asked) | Retry::RateLimited(asked) => waits.next().max(asked).unwrap_or_default(),
            };
            let failing_for = host.clock.since(*first_failure.get_or_insert_with(|| host.clock.now()));
            if failing_for.saturating_add(wait) > patience.duration() {
                return Err(failure);
            }
            if let Retry::RateLimited(_) = retry {
                endpoint.pause_until(host.clock.now() + wait);
            }
            let trace_id = request.trace_headers.first().and_then(|(_, parent)| parent.split('-').nth(1));
            let run_id = id.run.as_str();
            let path = self.cx.path();
            let error = failure.message();
            tracing::warn!(run_id, path, trace_id, ?wait, ?error, "a model call failed and will be retried");
            self.charge_attempt(false);
            self.reply.clear();
            let spent = self.result.as_ref().map_or(0, |result| result.input_tokens + result.output_tokens);
            match self.allowance.map(|allowance| allowance.saturating_sub(spent)) {
                Some(0) => return Err(failure),
                left => self.reply.limits.output_tokens = self.reply.limits.output_tokens.into_iter().chain(left).min(),
            }
            *slot = None;
            host.clock.sleep(wait).await;
            *slot = Some(host.model_slot(&owner.queues, endpoint, self.cx.holds_up_drain()).await);
        }
    }

    /// Adds the current attempt's tokens and cost to the result. An attempt that the server refused before any output
    /// costs nothing; `accepted` means that the server did not refuse this one.
    fn charge_attempt(&mut self, accepted: bool) {
        let Some(result) = self.result.as_mut() else { return };
        let input = self.reply.input_tokens.unwrap_or(self.input_tokens);
        let estimate = (input, tokens_in(self.reply.bytes).max(self.reply.least_tokens()));
        let is_billed = accepted || self.reply.bytes > 0 || self.reply.input_tokens.is_some();
        let Some((input, output)) = self.reply.usage.or(is_billed.then_some(estimate)) else { return };
        result.input_tokens += input;
        result.output_tokens += output;
        let Reply { cache_read_tokens, cache_write_tokens, .. } = self.reply;
        result.cache_read_tokens += cache_read_tokens;
        result.cache_write_tokens += cache_write_tokens;
        let cost =
            self.route.prices.map_or(0, |prices| prices.cost(input, cache_read_tokens, cache_write_tokens, output));
        result.cost_micro_usd = result.cost_micro_usd.saturating_add(cost);
        result.tokens_estimated |= self.reply.usage.is_none();
    }

    /// Builds the submission that logs the call's result, and the model's message. `None` if the call is already
    /// closed.
    pub fn close(&mut self, failure: Option<Failure>) -> Option<(Submission, Message)> {
        self.charge_attempt(failure.as_ref().is_none_or(|failure| failure.is(Category::Cancelled)));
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
        let tool_calls: Vec<_> = reply.tool_calls.drain(..).map(stored).collect();
        let answer = Answer { reasoning: reply.reasoning.take().filter(|_| !tool_calls.is_empty()), tool_calls };
        let message = assistant(text, answer.clone());
        let command = Command::EndModelCall { thread: self.cx.no(), result, answer };
        Some((Submission { values: values.stored, ..command.into() }, message))
    }
}

impl Drop for OpenCall<'_, '_> {
    fn drop(&mut self) {
        if self.result.is_some()
            && let Some((submission, _)) = self.close(Some(stopped()))
        {
            self.cx.thread.owner.tell(submission);
        }
    }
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
                    "timeout",
                    format!("the model {what} for {} s", allowed.as_secs_f64()),
                    None,
                );
            }
        }
    }
}
