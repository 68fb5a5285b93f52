//! Splits the SDK's batches of spans by size. The SDK bounds only their number, and collectors bound their bytes.

use std::time::Duration;

use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

/// A quarter of gRPC's default limit, which leaves room for the escapes of `http/json`.
const BATCH_BYTES: usize = 1 << 20;
/// What a span takes apart from its texts.
const SPAN_BYTES: usize = 500;

#[derive(Debug)]
pub struct InSmallBatches<E>(pub E);

fn size_of(span: &SpanData) -> usize {
    let size = |pair: &KeyValue| {
        pair.key.as_str().len() + if let Value::String(text) = &pair.value { text.as_str().len() } else { 16 }
    };
    let of_events = span.events.iter().flat_map(|event| &event.attributes);
    SPAN_BYTES + span.attributes.iter().chain(of_events).map(size).sum::<usize>()
}

impl<E: SpanExporter> SpanExporter for InSmallBatches<E> {
    /// A batch that is refused does not keep the others from being sent.
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        let mut outcome = Ok(());
        let mut spans = spans.into_iter().peekable();
        while let Some(first) = spans.next() {
            let mut size = size_of(&first);
            let mut batch = vec![first];
            while let Some(span) = spans.next_if(|span| size + size_of(span) <= BATCH_BYTES) {
                size += size_of(&span);
                batch.push(span);
            }
            outcome = outcome.and(self.0.export(batch).await);
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
