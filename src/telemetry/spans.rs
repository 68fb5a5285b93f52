//! A run's spans, as a projection of its log.
//!
//! A span starts when its first event is decided, so that the event can carry its ids, and is exported only when
//! its last event is committed. After a restart just the open ones are started again, so none is emitted twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Array, Context, KeyValue, SpanId, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde_json::json;

use super::{content, ids, names};
use crate::proto::{Birth, Detail, Error, Event, Kind, Outcome, Record, Spawned, StepStatus, ToolStatus, Value};
use crate::run::ThreadNo;

/// The tracer and its settings, which all runs share.
pub struct Tracing {
    tracer: BoxedTracer,
    /// Whether prompts and answers go into spans.
    pub captures_content: bool,
}

impl Tracing {
    /// Traces to the global provider, whoever installed it.
    pub fn global() -> Self {
        let captures_content = super::variables::Variables::default().captures_content();
        Self { tracer: opentelemetry::global::tracer("tenter"), captures_content }
    }
}

/// The attributes of a `chat` span that the log does not hold.
pub struct RequestFacts {
    pub provider: String,
    pub address: Option<(String, u16)>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub messages: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Thread(ThreadNo),
    /// A call or step, by the number of its first event.
    Work(u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Begins,
    Passes,
    Ends,
}

/// The span that an event belongs to, and what it does to that span.
fn place(event: &Event) -> (Subject, Moment) {
    let thread = Subject::Thread(ThreadNo::in_id(&event.thread_id));
    match &event.kind {
        Some(Kind::Spawned(_)) => (thread, Moment::Begins),
        Some(Kind::Ended(_)) => (thread, Moment::Ends),
        Some(Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_)) => (Subject::Work(event.seq), Moment::Begins),
        Some(Kind::LlmResult(result)) => (Subject::Work(result.call), Moment::Ends),
        Some(Kind::ToolResult(result)) => (Subject::Work(result.call), Moment::Ends),
        Some(Kind::StepEnded(result)) => (Subject::Work(result.step), Moment::Ends),
        _ => (thread, Moment::Passes),
    }
}

pub struct RunSpans {
    tracing: Arc<Tracing>,
    open: HashMap<Subject, BoxedSpan>,
    /// The run's conversation, or else its session.
    conversation: String,
    /// The labels of each thread that has any. Kept because a child's event omits labels that it only inherits.
    labels: HashMap<ThreadNo, Arc<[KeyValue]>>,
    /// No span of a fork begins before this, though its first event may be much older.
    fork_time: Option<SystemTime>,
}

/// The subjects whose spans `log` ends.
fn ended_in(log: &[Record]) -> HashSet<Subject> {
    let places = log.iter().flat_map(|record| &record.event).map(place);
    places.filter(|(_, moment)| *moment == Moment::Ends).map(|(subject, _)| subject).collect()
}

impl RunSpans {
    pub fn new(tracing: Arc<Tracing>) -> Self {
        Self { tracing, open: HashMap::new(), conversation: String::new(), labels: HashMap::new(), fork_time: None }
    }

    /// Gives a newly decided record its trace and span ids.
    pub fn stamp(&mut self, record: &mut Record) {
        let Some((subject, moment)) = record.event.as_ref().map(place) else { return };
        if moment == Moment::Begins {
            self.begin(record, subject, None);
        }
        if let (Some(event), Some(context)) = (&mut record.event, self.context(subject)) {
            event.trace_id = context.trace_id().to_string();
            event.span_id = context.span_id().to_string();
        }
    }

    /// Starts again the spans that `log`, a whole log, leaves open.
    pub fn restore(&mut self, log: &[Record]) {
        let events = || log.iter().filter_map(|record| Some((record, record.event.as_ref()?)));
        let ended = ended_in(log);
        let forked = events().rfind(|(_, event)| matches!(event.kind, Some(Kind::Forked(_)))).map(|(_, event)| event);
        self.fork_time = forked.map(Event::at);
        for (record, event) in events() {
            let (subject, moment) = place(event);
            if moment == Moment::Begins && !ended.contains(&subject) {
                let logged = TraceId::from_hex(&event.trace_id).ok().zip(SpanId::from_hex(&event.span_id).ok());
                self.begin(record, subject, logged);
            }
            if event.seq > forked.map_or(0, |forked| forked.seq) || moment == Moment::Ends {
                self.committed(record);
            }
        }
    }

    /// Gives a fork spans of its own for the work that `copied` leaves open. Finished work keeps the source's ids.
    pub fn take_over(&mut self, copied: &mut [Record], now: SystemTime) {
        self.fork_time = Some(now);
        let ended = ended_in(copied);
        for record in copied {
            if let Some(event) = record.event.as_mut().filter(|event| !ended.contains(&place(event).0)) {
                event.trace_id.clear();
                event.span_id.clear();
                self.stamp(record);
            }
        }
    }

    /// W3C trace headers for an outgoing request. They name the span of the call or step at `seq` as the parent, or the
    /// thread's span if `seq` is 0.
    pub fn trace_context(&self, thread: ThreadNo, seq: u64) -> Vec<(&'static str, String)> {
        let subject = if seq == 0 { Subject::Thread(thread) } else { Subject::Work(seq) };
        let Some(context) = self.context(subject) else { return Vec::new() };
        let parent = format!("00-{}-{}-{:02x}", context.trace_id(), context.span_id(), context.trace_flags());
        let headers = [("traceparent", parent), ("tracestate", context.trace_state().header())];
        headers.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    pub fn is_recording(&self, seq: u64) -> bool {
        self.open.get(&Subject::Work(seq)).is_some_and(Span::is_recording)
    }

    pub fn describe_request(&mut self, seq: u64, facts: RequestFacts) {
        let Some(span) = self.open.get_mut(&Subject::Work(seq)) else { return };
        span.set_attribute(KeyValue::new(names::PROVIDER, facts.provider));
        if let Some((host, port)) = facts.address {
            span.set_attributes([KeyValue::new(names::SERVER_ADDRESS, host), count(names::SERVER_PORT, port.into())]);
        }
        span.set_attributes(facts.temperature.map(|value| KeyValue::new(names::REQUEST_TEMPERATURE, value)));
        span.set_attributes(facts.max_tokens.map(|cap| count(names::REQUEST_MAX_TOKENS, cap)));
        span.set_attributes(facts.messages.map(|messages| KeyValue::new(names::INPUT_MESSAGES, messages)));
    }

    /// The open spans are not exported, since the run may go on.
    pub fn leave_open(&mut self) {
        self.open.drain().for_each(|(_, span)| super::discarding::discard(span));
    }

    fn context(&self, subject: Subject) -> Option<&SpanContext> {
        self.open.get(&subject).map(Span::span_context).filter(|context| context.is_valid())
    }

    fn inside(&self, parent: Subject) -> Context {
        self.context(parent).map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent.clone()))
    }

    fn begin(&mut self, record: &Record, subject: Subject, logged: Option<(TraceId, SpanId)>) {
        let Some(event @ Event { kind: Some(kind), .. }) = &record.event else { return };
        let thread = Subject::Thread(ThreadNo::in_id(&event.thread_id));
        let step_or_thread = |step: u64| self.inside(if step == 0 { thread } else { Subject::Work(step) });
        let (operation, name, parent) = match (kind, &record.detail) {
            (Kind::Spawned(spawned), Some(Detail::Birth(birth))) if spawned.parent_thread_id.is_empty() => {
                let named = Some(&spawned.conversation_id).filter(|id| !id.is_empty());
                self.conversation.clone_from(named.unwrap_or(&spawned.session_id));
                (names::INVOKE_AGENT, &spawned.profile, caller(birth))
            }
            (Kind::Spawned(spawned), _) => {
                let parent = Subject::Thread(ThreadNo::in_id(&spawned.parent_thread_id));
                (names::INVOKE_AGENT, &spawned.profile, self.inside(parent))
            }
            (Kind::LlmCall(call), _) => (names::CHAT, &call.model, step_or_thread(call.step)),
            (Kind::ToolCall(call), _) => (names::EXECUTE_TOOL, &call.name, self.inside(thread)),
            (Kind::StepStarted(step), _) => (names::RUN_STEP, &step.component, step_or_thread(step.parent)),
            _ => return,
        };
        let builder = SpanBuilder::from_name(format!("{operation} {name}"))
            .with_kind(if operation == names::CHAT { SpanKind::Client } else { SpanKind::Internal })
            .with_start_time(self.fork_time.map_or(event.at(), |forked| forked.max(event.at())));
        let mut span = ids::reusing(logged, || self.tracing.tracer.build_with_context(builder, &parent));
        if span.is_recording() {
            span.set_attributes(self.opening_attributes(event, kind, operation));
            if let (Kind::Spawned(spawned), Subject::Thread(no)) = (kind, subject) {
                if let (ThreadNo::ROOT, Some(Detail::Birth(birth))) = (no, &record.detail) {
                    span.set_attribute(text(names::PRINCIPAL, &birth.principal));
                    span.set_attribute(KeyValue::new(names::PRIORITY, spawned.priority().word()));
                }
                span.set_attributes(self.labels_of(no, spawned).iter().flat_map(|labels| labels.iter().cloned()));
            }
        }
        self.open.insert(subject, span);
    }

    fn labels_of(&mut self, no: ThreadNo, spawned: &Spawned) -> Option<Arc<[KeyValue]>> {
        let label = |(key, value): (_, &String)| KeyValue::new(format!("{}{key}", names::LABEL_PREFIX), value.clone());
        let labels = match spawned.labels.is_empty() {
            true => self.labels.get(&ThreadNo::in_id(&spawned.parent_thread_id))?.clone(),
            false => spawned.labels.iter().map(label).collect(),
        };
        Some(self.labels.entry(no).or_insert(labels).clone())
    }

    fn opening_attributes(&self, event: &Event, kind: &Kind, operation: &'static str) -> Vec<KeyValue> {
        let mut all = vec![
            text(names::RUN_ID, &event.run_id),
            text(names::THREAD_ID, &event.thread_id),
            text(names::PATH, &event.path),
        ];
        all.extend((operation != names::RUN_STEP).then(|| KeyValue::new(names::OPERATION, operation)));
        all.extend(unless_empty(names::CONVERSATION_ID, &self.conversation));
        match kind {
            Kind::Spawned(spawned) => {
                all.extend([text(names::AGENT_NAME, &spawned.profile), text(names::KIND, &spawned.kind)]);
                all.extend(unless_empty(names::SOURCE_RUN_ID, &spawned.source_run_id));
            }
            Kind::LlmCall(call) => {
                all.extend([text(names::REQUEST_MODEL, &call.model), KeyValue::new(names::REQUEST_STREAM, true)]);
                all.extend(call.compaction.then(|| KeyValue::new(names::COMPACTION, true)));
            }
            Kind::ToolCall(call) => {
                all.extend([text(names::TOOL_NAME, &call.name), text(names::TOOL_CALL_ID, &call.id)]);
                all.extend(self.content(&call.arguments).map(|arguments| bounded(names::TOOL_ARGUMENTS, arguments)));
            }
            Kind::StepStarted(step) => {
                all.extend([text(names::STEP_ID, &step.id), text(names::COMPONENT, &step.component)])
            }
            _ => {}
        }
        all
    }

    fn content<'a>(&self, value: &'a Option<Value>) -> Option<&'a str> {
        value.as_ref().filter(|_| self.tracing.captures_content)?.as_str()
    }

    /// Adds span events and ends spans, once `record` is on disk.
    pub fn committed(&mut self, record: &Record) {
        let Some(event) = &record.event else { return };
        let ((subject, moment), Some(kind)) = (place(event), &event.kind) else { return };
        if moment == Moment::Ends {
            if let Some(mut span) = self.open.remove(&subject).filter(Span::is_recording) {
                self.describe_ending(&mut span, kind, record.detail.as_ref());
                span.end_with_timestamp(event.at());
            }
            return;
        }
        let subject = match kind {
            Kind::Spawned(spawned) if spawned.parent_thread_id.is_empty() => return,
            Kind::Spawned(spawned) => Subject::Thread(ThreadNo::in_id(&spawned.parent_thread_id)),
            _ => subject,
        };
        if let Some(span) = self.open.get_mut(&subject).filter(|span| span.is_recording())
            && let Some((name, attributes)) = span_event(event, kind)
        {
            span.add_event_with_timestamp(name, event.at(), attributes);
        }
    }

    fn describe_ending(&self, span: &mut BoxedSpan, kind: &Kind, detail: Option<&Detail>) {
        let is_reused = match kind {
            Kind::LlmResult(result) => result.reused,
            Kind::ToolResult(result) => result.reused,
            Kind::StepEnded(step) => step.reused,
            _ => false,
        };
        span.set_attributes(is_reused.then(|| KeyValue::new(names::REUSED, true)));
        match kind {
            Kind::Ended(ended) => {
                let Some(result) = &ended.result else { return };
                let usage = result.usage.unwrap_or_default();
                span.set_attribute(KeyValue::new(names::OUTCOME, result.outcome().word()));
                span.set_attributes(tokens(usage.input_tokens, usage.output_tokens));
                fail(
                    span,
                    result.error.as_ref().filter(|_| matches!(result.outcome(), Outcome::Failed | Outcome::Rejected)),
                );
            }
            Kind::LlmResult(result) => {
                let reason = if result.finish_reason.is_empty() { "error" } else { &result.finish_reason };
                let reasons = Array::String(vec![reason.to_owned().into()]);
                span.set_attribute(KeyValue::new(names::FINISH_REASONS, opentelemetry::Value::Array(reasons)));
                span.set_attribute(count(names::ATTEMPTS, result.attempts.into()));
                span.set_attributes(tokens(result.input_tokens, result.output_tokens));
                let parts = [
                    (names::CACHE_READ_TOKENS, result.cache_read_tokens),
                    (names::CACHE_WRITE_TOKENS, result.cache_write_tokens),
                    (names::COST, result.cost_micro_usd),
                ];
                span.set_attributes(
                    parts.into_iter().filter(|(_, value)| *value > 0).map(|(name, value)| count(name, value)),
                );
                span.set_attributes(unless_empty(names::RESPONSE_ID, &result.response_id));
                span.set_attributes(unless_empty(names::RESPONSE_MODEL, &result.response_model));
                if self.tracing.captures_content {
                    span.set_attributes(output_messages(self.content(&result.text), detail, reason));
                }
                fail(span, result.error.as_ref());
            }
            Kind::ToolResult(result) => {
                span.set_attributes(self.content(&result.output).map(|output| bounded(names::TOOL_RESULT, output)));
                if result.status() != ToolStatus::Ok {
                    span.set_attribute(KeyValue::new(names::ERROR_TYPE, result.status().word()));
                    span.set_status(Status::error(""));
                }
            }
            Kind::StepEnded(step) => {
                span.set_attribute(KeyValue::new(names::STEP_STATUS, step.status().word()));
                fail(span, step.error.as_ref().filter(|_| step.status() == StepStatus::Failed));
            }
            _ => {}
        }
    }
}

fn output_messages(answer: Option<&str>, detail: Option<&Detail>, finish_reason: &str) -> Option<KeyValue> {
    let calls = if let Some(Detail::Answer(answer)) = detail { &answer.tool_calls[..] } else { &[] };
    if answer.is_none() && calls.is_empty() {
        return None;
    }
    let calls = calls.iter().map(|call| content::call_part(&call.id, &call.name, &call.arguments));
    let mut message = content::message("assistant", answer.and_then(content::text_part).into_iter().chain(calls));
    message["finish_reason"] = if finish_reason == "tool_calls" { "tool_call" } else { finish_reason }.into();
    Some(KeyValue::new(names::OUTPUT_MESSAGES, json!([message]).to_string()))
}

fn span_event(event: &Event, kind: &Kind) -> Option<(&'static str, Vec<KeyValue>)> {
    let cause = |error: &Error| {
        vec![
            text(names::ERROR_CATEGORY, &error.category),
            text(names::ERROR_TYPE, &error.code),
            text(names::DETAIL, &error.message),
        ]
    };
    Some(match kind {
        Kind::Spawned(child) => {
            let name = if child.handoff { names::HANDOFF } else { names::DELEGATE };
            (name, vec![text(names::AGENT_NAME, &child.profile), text(names::PATH, &event.path)])
        }
        Kind::QuestionAsked(asked) => (names::QUESTION, vec![text(names::QUESTION_ID, &asked.question_id)]),
        Kind::QuestionAnswered(answer) => {
            let reason = unless_empty(names::DETAIL, &answer.reason);
            (names::ANSWER, [text(names::QUESTION_ID, &answer.question_id)].into_iter().chain(reason).collect())
        }
        Kind::Compacted(compacted) => (names::COMPACTED, vec![count(names::MESSAGES, compacted.messages.into())]),
        Kind::Fallback(to) if !to.model.is_empty() => {
            (names::FALLBACK, vec![text(names::MODEL_ALIAS, &to.model), text(names::DETAIL, &to.reason)])
        }
        Kind::Fallback(to) => {
            (names::FALLBACK, vec![text(names::BACKEND, &to.backend), text(names::DETAIL, &to.reason)])
        }
        Kind::Skipped(child) => {
            (names::SKIP, [vec![text(names::PATH, &child.path)], cause(child.error.as_ref()?)].concat())
        }
        Kind::Error(error) | Kind::Refused(error) => (names::ERROR, cause(error)),
        _ => return None,
    })
}

fn caller(birth: &Birth) -> Context {
    let headers = [("traceparent", &birth.caller_traceparent), ("tracestate", &birth.caller_tracestate)];
    let headers: HashMap<String, String> =
        headers.into_iter().map(|(name, value)| (name.into(), value.clone())).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

fn fail(span: &mut BoxedSpan, error: Option<&Error>) {
    if let Some(error) = error {
        span.set_attribute(text(names::ERROR_TYPE, &error.code));
        span.set_status(Status::error(error.message.clone()));
    }
}

fn text(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, value.to_owned())
}

fn bounded(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, content::bounded_text(value))
}

fn unless_empty(name: &'static str, value: &str) -> Option<KeyValue> {
    (!value.is_empty()).then(|| text(name, value))
}

fn count(name: &'static str, value: u64) -> KeyValue {
    KeyValue::new(name, i64::try_from(value).unwrap_or(i64::MAX))
}

fn tokens(input: u64, output: u64) -> [KeyValue; 2] {
    [count(names::INPUT_TOKENS, input), count(names::OUTPUT_TOKENS, output)]
}
