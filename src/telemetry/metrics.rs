//! The instruments. With no meter provider installed they do nothing.

use std::time::{Duration, Instant};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, UpDownCounter};

use super::names;
use super::names::metric;
use crate::proto::{LlmResult, Priority};

pub struct Metrics {
    call_duration: Histogram<f64>,
    first_chunk: Histogram<f64>,
    /// Tokens per call: input, output.
    call_tokens: [Histogram<u64>; 2],
    /// Token totals: input, output, cache reads, cache writes.
    tokens: [Counter<u64>; 4],
    cost: Counter<f64>,
    thread_duration: Histogram<f64>,
    thread_calls: Histogram<u64>,
    tool_duration: Histogram<f64>,
    commit_duration: Histogram<f64>,
    live_threads: UpDownCounter<i64>,
    queue_depth: UpDownCounter<i64>,
    queue_wait: Histogram<f64>,
    quota_refusals: Counter<u64>,
    quota_utilization: Histogram<f64>,
    sleeping_runs: Gauge<u64>,
    wake_duration: Histogram<f64>,
}

/// Counts as waiting in a queue until this is dropped, and then reports how long that was.
pub struct Queued<'a> {
    _counted: Counted,
    wait: &'a Histogram<f64>,
    queue: &'static str,
    priority: Priority,
    since: Instant,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let about = [KeyValue::new(names::QUEUE, self.queue), KeyValue::new(names::PRIORITY, self.priority.word())];
        self.wait.record(self.since.elapsed().as_secs_f64(), &about);
    }
}

/// A quota's principal or value is left out, since there can be millions.
fn of_quota(per: &str, limit: &'static str) -> Vec<KeyValue> {
    vec![KeyValue::new(names::QUOTA_PER, per.to_owned()), KeyValue::new(names::QUOTA_LIMIT, limit)]
}

/// Adds one to a gauge until this is dropped.
pub struct Counted {
    gauge: UpDownCounter<i64>,
    queue: Option<&'static str>,
}

impl Counted {
    fn new(gauge: &UpDownCounter<i64>, queue: Option<&'static str>) -> Self {
        let counted = Self { gauge: gauge.clone(), queue };
        counted.add(1);
        counted
    }

    fn add(&self, change: i64) {
        self.gauge.add(change, self.queue.map(|queue| KeyValue::new(names::QUEUE, queue)).as_slice());
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.add(-1);
    }
}

/// Fourteen histogram bucket bounds that grow exponentially from `first`.
fn growing(first: f64, factor: f64) -> Vec<f64> {
    std::iter::successors(Some(first), |bound| Some(bound * factor)).take(14).collect()
}

fn described(name: &'static str, value: &str, error: Option<&str>) -> Vec<KeyValue> {
    let error = error.map(|code| KeyValue::new(names::ERROR_TYPE, code.to_owned()));
    [KeyValue::new(name, value.to_owned())].into_iter().chain(error).collect()
}

impl Metrics {
    /// Reports to the global provider, whoever installed it.
    pub fn global() -> Self {
        let meter = opentelemetry::global::meter("tenter");
        let seconds = |name, bounds| meter.f64_histogram(name).with_unit("s").with_boundaries(bounds).build();
        let counts = |name, unit, factor| {
            meter.u64_histogram(name).with_unit(unit).with_boundaries(growing(1.0, factor)).build()
        };
        Self {
            call_duration: seconds(metric::CALL_DURATION, growing(0.05, 2.0)),
            first_chunk: seconds(metric::FIRST_CHUNK, growing(0.01, 2.0)),
            call_tokens: metric::CALL_TOKENS.map(|name| counts(name, "{token}", 4.0)),
            tokens: metric::TOKENS.map(|name| meter.u64_counter(name).with_unit("{token}").build()),
            cost: meter.f64_counter(metric::COST).with_unit("{USD}").build(),
            thread_duration: seconds(metric::THREAD_DURATION, growing(0.1, 3.0)),
            thread_calls: counts(metric::THREAD_CALLS, "{call}", 2.0),
            tool_duration: seconds(metric::TOOL_DURATION, growing(0.005, 3.0)),
            commit_duration: seconds(metric::COMMIT_DURATION, growing(0.0005, 2.0)),
            live_threads: meter.i64_up_down_counter(metric::LIVE_THREADS).with_unit("{thread}").build(),
            queue_depth: meter.i64_up_down_counter(metric::QUEUE_DEPTH).with_unit("{item}").build(),
            queue_wait: seconds(metric::QUEUE_WAIT, growing(0.005, 3.0)),
            quota_refusals: meter.u64_counter(metric::QUOTA_REFUSALS).with_unit("{refusal}").build(),
            quota_utilization: meter
                .f64_histogram(metric::QUOTA_UTILIZATION)
                .with_unit("1")
                .with_boundaries(vec![0.25, 0.5, 0.75, 0.9, 0.99])
                .build(),
            sleeping_runs: meter.u64_gauge(metric::SLEEPING_RUNS).with_unit("{run}").build(),
            wake_duration: seconds(metric::WAKE_DURATION, growing(0.0005, 2.0)),
        }
    }

    pub fn model_call(
        &self,
        provider: &str,
        model: &str,
        first_chunk: Option<Duration>,
        whole: Duration,
        result: &LlmResult,
    ) {
        let mut about = described(names::REQUEST_MODEL, model, result.error.as_ref().map(|error| &*error.code));
        about.extend([
            KeyValue::new(names::OPERATION, names::CHAT),
            KeyValue::new(names::PROVIDER, provider.to_owned()),
        ]);
        self.call_duration.record(whole.as_secs_f64(), &about);
        if let Some(wait) = first_chunk {
            self.first_chunk.record(wait.as_secs_f64(), &about);
        }
        let counts = [result.input_tokens, result.output_tokens, result.cache_read_tokens, result.cache_write_tokens];
        for (histogram, count) in self.call_tokens.iter().zip(counts) {
            histogram.record(count, &about);
        }
        if result.cost_micro_usd > 0 {
            self.cost.add(result.cost_micro_usd as f64 / 1e6, &about);
        }
        about.push(KeyValue::new(names::TOKEN_MODALITY, "text"));
        for (total, count) in self.tokens.iter().zip(counts).filter(|(_, count)| *count > 0) {
            total.add(count, &about);
        }
    }

    pub fn thread_ended(&self, profile: &str, took: Duration, model_calls: u32, error: Option<&str>) {
        let about = described(names::AGENT_NAME, profile, error);
        self.thread_duration.record(took.as_secs_f64(), &about);
        self.thread_calls.record(model_calls.into(), &about);
    }

    pub fn tool_ended(&self, tool: &str, took: Duration, error: Option<&str>) {
        self.tool_duration.record(took.as_secs_f64(), &described(names::TOOL_NAME, tool, error));
    }

    pub fn committed(&self, took: Duration) {
        self.commit_duration.record(took.as_secs_f64(), &[]);
    }

    pub fn live_thread(&self) -> Counted {
        Counted::new(&self.live_threads, None)
    }

    pub fn queued(&self, queue: &'static str, priority: Priority) -> Queued<'_> {
        let _counted = Counted::new(&self.queue_depth, Some(queue));
        Queued { _counted, wait: &self.queue_wait, queue, priority, since: Instant::now() }
    }

    pub fn quota_refused(&self, per: &str, limit: &'static str, what: &'static str) {
        let mut about = of_quota(per, limit);
        about.push(KeyValue::new(names::QUOTA_REFUSED, what));
        self.quota_refusals.add(1, &about);
    }

    pub fn quota_read(&self, per: &str, limit: &'static str, used: u64, max: u64) {
        let share = if max == 0 { 1.0 } else { used as f64 / max as f64 };
        self.quota_utilization.record(share, &of_quota(per, limit));
    }

    pub fn sleeping_runs(&self, count: u64) {
        self.sleeping_runs.record(count, &[]);
    }

    pub fn woken(&self, took: Duration) {
        self.wake_duration.record(took.as_secs_f64(), &[]);
    }
}
