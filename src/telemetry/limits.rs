//! Cuts the values of attributes to `OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT`, which the SDK does not read.

use std::time::Duration;

use opentelemetry::{Array, StringValue, Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::util::text::first_chars;

#[derive(Debug)]
pub struct WithinLimit<E> {
    pub inner: E,
    pub max_chars: Option<usize>,
}

fn cut(value: &mut Value, max_chars: usize) {
    let texts: &mut [StringValue] = match value {
        Value::String(text) => std::slice::from_mut(text),
        Value::Array(Array::String(texts)) => texts,
        _ => return,
    };
    for text in texts.iter_mut().filter(|text| text.as_str().len() > max_chars) {
        *text = first_chars(text.as_str(), max_chars).to_owned().into();
    }
}

impl<E: SpanExporter> SpanExporter for WithinLimit<E> {
    async fn export(&self, mut spans: Vec<SpanData>) -> OTelSdkResult {
        if let Some(max_chars) = self.max_chars {
            for span in &mut spans {
                let of_events = span.events.events.iter_mut().flat_map(|event| &mut event.attributes);
                span.attributes.iter_mut().chain(of_events).for_each(|pair| cut(&mut pair.value, max_chars));
            }
        }
        self.inner.export(spans).await
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.inner.force_flush()
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
