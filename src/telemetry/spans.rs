//! A run's spans, as a projection of its log.
//!
//! A span starts when its first event is decided, so that the event can carry its ids, and is exported only when
//! its last event is committed. After a restart just the open ones are started again, so none is emitted twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanBuilder, SpanContext, SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, SpanId, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::attributes::{self, RequestFacts};
use super::{ids, names};
use crate::proto::{Birth, Detail, Event, Kind, Record, Spawned};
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
        if let Some(span) = self.open.get_mut(&Subject::Work(seq)) {
            attributes::describe_request(span, facts);
        }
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
            let captures_content = self.tracing.captures_content;
            span.set_attributes(attributes::at_start(event, kind, operation, &self.conversation, captures_content));
            if let (Kind::Spawned(spawned), Subject::Thread(no)) = (kind, subject) {
                if let (ThreadNo::ROOT, Some(Detail::Birth(birth))) = (no, &record.detail) {
                    span.set_attribute(KeyValue::new(names::PRINCIPAL, birth.principal.clone()));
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

    /// Adds span events and ends spans, once `record` is on disk.
    pub fn committed(&mut self, record: &Record) {
        let Some(event @ Event { kind: Some(kind), .. }) = &record.event else { return };
        let (subject, moment) = place(event);
        if moment == Moment::Ends {
            if let Some(mut span) = self.open.remove(&subject).filter(Span::is_recording) {
                attributes::describe_ending(&mut span, kind, record.detail.as_ref(), self.tracing.captures_content);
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
            && let Some((name, about)) = attributes::span_event(event, kind)
        {
            span.add_event_with_timestamp(name, event.at(), about);
        }
    }
}

/// The trace context that came with the run's Spawn.
fn caller(birth: &Birth) -> Context {
    let headers = [("traceparent", &birth.caller_traceparent), ("tracestate", &birth.caller_tracestate)];
    let headers: HashMap<String, String> =
        headers.into_iter().map(|(name, value)| (name.into(), value.clone())).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}
