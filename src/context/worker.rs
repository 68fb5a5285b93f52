//! A call of a worker's code. Each send is logged first, so one that is not idempotent is never made twice.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::{BoxFuture, Shared as SharedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::worker_cancel::InFlight;
use super::{Context, Shared};
use crate::data::Data;
use crate::fabric::OutputSchema;
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::model::{Format, Message, ModelRequest, Role};
use crate::proto::call::Work;
use crate::proto::{self, Announcement, Call, CallResult, ModelCall, ModelReply};
use crate::run::{IDEMPOTENT, INTERRUPTED, WITHDRAWN, keys};
use crate::runtime::{Decided, Submission};
use crate::transcript::Transcript;
use crate::util::blocking::lock;
use crate::workers::{FromWorker, Pool};

/// Limits resends, so that a call which crashes its worker does not take down the whole pool.
const MAX_SENDS: u32 = 3;
const KEY_BYTES: usize = 128;
const MAX_MODEL_CALLS: usize = 10_000;

/// What a worker gave back.
pub struct Returned {
    pub output: Data,
    pub published: Vec<(String, Data)>,
    pub description: Vec<String>,
}

/// A worker's model calls, by key. They outlive an attempt, so a resent call is not charged for the same answers.
type AskedByWorker<'a> = HashMap<String, SharedFuture<BoxFuture<'a, ModelReply>>>;

/// What the model calls of one worker's call have in common.
struct Asking {
    usual: ModelRequest,
    /// The transcript of the last request. A worker sends its whole conversation each time, so reusing this lets the
    /// log store only what is new.
    last: Mutex<Option<Transcript>>,
}

fn cut_off(name: &str, why: &str, is_idempotent: bool) -> Failure {
    if is_idempotent {
        return Failure::new(Category::Dependency, "worker_lost", format!("`{name}` gave no answer: {why}"));
    }
    let message = format!("`{name}` may or may not have had its effect, and is not called again: {why}");
    Failure::new(Category::Execution, OUTCOME_UNKNOWN, message)
}

/// Whether the called code is idempotent, and its result's schema (empty if it has none). `None` if it is not on offer.
fn terms<'a>(offer: &'a Announcement, call: &Call) -> Option<(bool, &'a str)> {
    let name = &call.name;
    match call.work.as_ref()? {
        Work::Function(_) => {
            offer.functions.iter().find(|one| one.name == *name).map(|one| (one.idempotent, &*one.result_schema))
        }
        Work::Tool(_) => offer.tools.iter().find(|one| one.name == *name).map(|one| (one.idempotent, "")),
        Work::Component(_) => offer.components.iter().find(|one| one.name == *name).map(|one| (one.idempotent, "")),
        Work::Planner(_) => offer.planners.iter().find(|one| one.name == *name).map(|_| (true, "")),
    }
}

/// A thread's calls of code in workers.
#[derive(Clone, Copy)]
pub struct Workers<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn workers(&self) -> Workers<'_> {
        Workers { cx: self }
    }
}

impl<'a> Workers<'a> {
    /// Waits for `wanted`, checking the pool every `limits.worker_wait_s`. Fails if the pool then has no worker.
    async fn while_pool_has_workers<T>(
        self,
        name: &str,
        pool: &Pool,
        wanted: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        let host = &self.cx.thread.host;
        let mut wanted = std::pin::pin!(wanted);
        loop {
            match host.clock.within(host.limits.worker_wait_s.duration(), &mut wanted).await {
                Some(found) => return Ok(found),
                None if pool.offer().is_some() => {}
                None => {
                    let message =
                        format!("no worker of the pool `{name}` attached in {} s", host.limits.worker_wait_s.0);
                    return Err(Failure::new(Category::Dependency, "worker_unavailable", message));
                }
            }
        }
    }

    /// Why the run may not call `pool`, if it may not.
    pub fn why_closed(self, pool: &str) -> Option<String> {
        let is_closed = self.cx.thread.pools.as_ref().is_some_and(|open| !open.iter().any(|name| name == pool));
        is_closed.then(|| format!("the token that started the run is not allowed the pool `{pool}`"))
    }

    /// What the pool's workers offer, once one has attached. This depends on timing, so call it inside a checkpoint.
    pub async fn offer_of(self, pool: &str) -> Result<Arc<Announcement>, Failure> {
        self.cx.before_new_work().await?;
        let members = self.cx.thread.host.workers.named(pool);
        self.while_pool_has_workers(pool, &members, members.first_offer()).await
    }

    /// Sends `call` to a worker of `pool` and waits for the result. `call` needs only its name, goal, inputs and work.
    /// `usual` has the defaults for the worker's model calls. The caller logs the result, and gives each call a scope
    /// and a context of its own (see [`Context::for_call`]).
    pub async fn call(self, pool: &str, call: Call, usual: ModelRequest) -> Result<Returned, Failure> {
        let asking = Asking { usual, last: Mutex::default() };
        let host = &self.cx.thread.host;
        let name = &call.name;
        let is_tool = matches!(call.work, Some(Work::Tool(_)));
        let mut model_calls = AskedByWorker::new();
        let members = host.workers.named(pool);
        let call_id = format!("{}/{}", self.cx.thread.id, self.cx.scope);
        let requester = &self.cx.thread.owner.queues.requester;
        let queue = host.pool_queue(pool);
        let mut attempt = 0;
        let mut sends = 0;
        while sends < MAX_SENDS {
            attempt += 1;
            let key = keys::send(attempt);
            if self.cx.has_logged(&key) {
                // The checkpoint is in the log, so this only reads whether that send was idempotent.
                if self.cx.checkpoint(&key, "", async { Err(super::stopped()) }).await? != IDEMPOTENT {
                    return Err(cut_off(name, "a restart cut it off", false));
                }
                continue;
            }
            self.cx.before_new_work().await?;
            if let Some(why) = self.why_closed(pool) {
                return Err(Failure::new(Category::Agent, "pool_not_permitted", why));
            }
            // A drain disconnects the workers, so it must not wait for a call that is still waiting for a worker.
            self.cx.release_drain();
            let room = async {
                let _counted = host.metrics.queued("worker_calls", requester.priority);
                let _front = queue.front(requester).await;
                members.reserve(call_id.trim_end_matches('/'), attempt).await
            };
            let is_unsent_tool = attempt == 1 && is_tool;
            let worker_call = tokio::select! {
                biased;
                () = self.cx.interrupted_after(self.cx.step), if is_unsent_tool => {
                    return Err(Failure::new(Category::Cancelled, INTERRUPTED, WITHDRAWN));
                }
                worker_call = self.while_pool_has_workers(pool, &members, room) => worker_call?,
            };
            let offer = worker_call.offer().clone();
            self.cx.hold_up_drain().await;
            let (is_idempotent, result_schema) = terms(&offer, &call).ok_or_else(|| {
                Failure::new(Category::Dependency, "worker_unavailable", format!("the pool `{pool}` has no `{name}`"))
            })?;
            // A tool's call has been dispatched, so the run has ruled on it.
            if !is_idempotent && !is_tool && self.cx.forbids_effects() {
                return Err(super::pipeline_steps::not_live(name));
            }
            if is_idempotent && host.store.leases().is_some() {
                // Another replica can send it again, so it does not hold up a handover.
                self.cx.release_drain();
            }
            let terms = if is_idempotent { IDEMPOTENT } else { "once" };
            self.cx.checkpoint(&key, "worker_call", async { Ok((terms.to_owned(), Vec::new())) }).await?;
            if !worker_call.send(self.addressed(call.clone()).await?) {
                continue;
            }
            sends += 1;
            let mut in_flight = InFlight::new(self.cx, worker_call, name, is_tool);
            let patience = host.limits.outside_tool_s;
            let answer =
                host.clock.within(patience.duration(), self.converse(&mut in_flight, &asking, &mut model_calls));
            match answer.await {
                Some(Some(result)) => return self.read_result(name, result, result_schema).await,
                Some(None) if is_idempotent => {}
                Some(None) => return Err(cut_off(name, "its worker was lost", false)),
                None => return Err(cut_off(name, &format!("its worker took over {} s", patience.0), is_idempotent)),
            }
        }
        Err(cut_off(name, &format!("{MAX_SENDS} workers were lost while they worked on it"), true))
    }

    async fn addressed(self, call: Call) -> Result<Call, Failure> {
        let Shared { id, path, host, .. } = &*self.cx.thread;
        let no = self.cx.no();
        let step = self.cx.step;
        let read = move |Decided { run, spans, .. }: Decided| (run[no].labels.clone(), spans.trace_context(no, step));
        let (labels, trace) = self.cx.submit(Submission::default(), read).await?;
        Ok(Call {
            run_id: id.run.to_string(),
            thread_id: id.to_string(),
            path: path.to_string(),
            labels: labels.as_ref().clone(),
            principal: self.cx.principal().to_owned(),
            deadline: Some((host.clock.now() + host.limits.outside_tool_s.duration()).into()),
            trace_context: trace.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            ..call
        })
    }

    /// Answers the worker's model calls until its result comes. `None` if the worker is lost first.
    async fn converse(
        self,
        in_flight: &mut InFlight,
        asking: &'a Asking,
        model_calls: &mut AskedByWorker<'a>,
    ) -> Option<CallResult> {
        // Keep polling the model calls of earlier attempts: each holds a slot that a new call may be waiting for.
        let mut unasked: FuturesUnordered<_> = model_calls.values().cloned().collect();
        let worker_call = in_flight.worker_call.as_mut()?;
        let mut asked = FuturesUnordered::new();
        let result = loop {
            tokio::select! {
                biased;
                Some(reply) = asked.next() => worker_call.reply(reply),
                Some(_) = unasked.next() => {}
                message = worker_call.next(), if asked.len() < MAX_MODEL_CALLS => match message {
                    Some(FromWorker::ModelCall(call)) => {
                        let begun = model_calls.entry(call.key.clone());
                        asked.push(begun.or_insert_with(|| self.answer(call, asking).boxed().shared()).clone());
                    }
                    Some(FromWorker::Result(result)) => break Some(result),
                    None => break None,
                },
            }
        };
        in_flight.worker_call = None;
        result
    }

    async fn answer(self, call: ModelCall, asking: &Asking) -> ModelReply {
        let Asking { usual, last } = asking;
        let ModelCall { key, system, messages, model, temperature, json, .. } = call;
        let turn = |message: proto::HistoryMessage| {
            Message::new(
                if message.role() == proto::Role::Assistant { Role::Assistant } else { Role::User },
                message.text,
            )
        };
        let system = Some(system).filter(|system| !system.is_empty()).map(|system| Message::new(Role::System, system));
        let request = ModelRequest {
            model: if model.is_empty() { usual.model.clone() } else { model },
            messages: system.into_iter().chain(messages.into_iter().map(turn)).collect(),
            temperature: temperature.or(usual.temperature),
            temperature_is_default: temperature.is_none() && usual.temperature_is_default,
            format_is_optional: true,
            format: if json && self.cx.definition().llm.json_mode { Format::Json } else { Format::Text },
            ..usual.clone()
        };
        let answer = if (1..=KEY_BYTES).contains(&key.len()) && request.model.len() <= KEY_BYTES {
            let mut transcript = lock(last).take().unwrap_or_else(|| Transcript::new(usual.clone()));
            transcript.replace(request);
            let reply = self.cx.models().ask(&keys::worker_model_call(&key), &mut transcript, Default::default()).await;
            *lock(last) = Some(transcript);
            reply
        } else {
            let message = format!("a model call needs a key, and that and its model have at most {KEY_BYTES} bytes");
            Err(Failure::new(Category::Params, "invalid_model_call", message))
        };
        match answer {
            Ok(answer) => ModelReply { key, text: answer.message.text, ..ModelReply::default() },
            Err(failure) => ModelReply { key, error: Some(failure.into_proto()), ..ModelReply::default() },
        }
    }

    async fn read_result(self, name: &str, result: CallResult, schema: &str) -> Result<Returned, Failure> {
        let size = prost::Message::encoded_len(&result);
        let max = self.cx.limits().value_bytes.0;
        let CallResult { error, output, published: ports, description, .. } = result;
        if let Some(error) = error {
            return Err(Failure::from_outside(error));
        } else if size > max {
            let message = format!("`{name}` returned {size} bytes, and limits.value_bytes is {max}");
            return Err(Failure::new(Category::Execution, "result_too_large", message));
        }
        let unreadable = |wrong: Failure| {
            Failure::new(
                Category::Spec,
                "bad_result",
                format!("cannot read what `{name}` returned: {}", wrong.message()),
            )
        };
        let output = Data::from_wire(output).await.map_err(unreadable)?;
        let mut published = Vec::new();
        for port in ports {
            published.push((port.name, Data::from_wire(port.data).await.map_err(unreadable)?));
        }
        if let Some(schema) = serde_json::from_str(schema).ok().and_then(|schema| OutputSchema::new(schema).ok()) {
            let json = output.as_text().map_or_else(|| output.as_output(), Into::into);
            if let mismatches @ [first, ..] = &schema.mismatches(&json)[..] {
                let place = if first.loc.is_empty() { String::new() } else { format!(" at `{}`", first.loc) };
                let message = format!("what `{name}` returned does not fit its schema{place}: {}", first.msg);
                return Err(Failure::new(Category::Spec, "result_schema", message).with(mismatches.to_vec()));
            }
        }
        Ok(Returned { output, published, description })
    }
}
