//! Frees the open spans of a run that leaves this process, and exports nothing of them.
//!
//! The SDK exports a span when it is dropped. But a run that sleeps or moves starts its spans again later, under the same
//! ids, so they would be exported twice.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::global::BoxedSpan;
use opentelemetry::trace::Span as _;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Span, SpanData, SpanExporter, SpanProcessor};

/// False where a program has installed a provider of its own.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    // A processor is called on the thread that drops the span.
    static IS_DISCARDING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Debug)]
pub struct UnlessDiscarded(BatchSpanProcessor);

impl UnlessDiscarded {
    pub fn sending_to(exporter: impl SpanExporter + 'static) -> Self {
        IS_INSTALLED.store(true, SeqCst);
        Self(BatchSpanProcessor::builder(exporter).build())
    }
}

/// Under another program's provider, the only way not to export a span is to leak it.
pub fn discard(span: BoxedSpan) {
    if span.is_recording() && !IS_INSTALLED.load(SeqCst) {
        return std::mem::forget(span);
    }
    IS_DISCARDING.set(true);
    drop(span);
    IS_DISCARDING.set(false);
}

impl SpanProcessor for UnlessDiscarded {
    fn on_start(&self, span: &mut Span, context: &Context) {
        self.0.on_start(span, context);
    }

    fn on_end(&self, span: SpanData) {
        if !IS_DISCARDING.get() {
            self.0.on_end(span);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
