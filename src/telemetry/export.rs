//! The binary's OpenTelemetry providers, set up from the standard `OTEL_*` variables. Spans and metrics are exported on
//! their own threads, and spans are dropped when their queue is full, so a dead collector never slows a run.

use std::time::Duration;

use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tonic::transport::ClientTlsConfig;

use super::batches::InSmallBatches;
use super::console::Console;
use super::ids::SpanIds;

const FLUSH_WAIT: Duration = Duration::from_secs(2);

pub struct Exporter {
    spans: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The value of `OTEL_EXPORTER_OTLP_<signal>_<name>`, or else of the setting for all signals.
fn otlp(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn exporter_of(signal: &str, without_endpoint: &str) -> String {
    let implied = if otlp(signal, "ENDPOINT").is_some() { "otlp" } else { without_endpoint };
    match variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        true => "none".to_owned(),
        false => variable(&format!("OTEL_{signal}_EXPORTER")).unwrap_or_else(|| implied.to_owned()),
    }
}

/// A macro, since the two builders have the same methods and no trait for them.
macro_rules! over_otlp {
    ($builder:expr, $signal:literal) => {
        match otlp($signal, "PROTOCOL").as_deref().unwrap_or("http/protobuf") {
            "grpc" if otlp($signal, "ENDPOINT").is_some_and(|endpoint| endpoint.starts_with("https:")) => {
                $builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_enabled_roots()).build()
            }
            "grpc" => $builder.with_tonic().build(),
            "http/protobuf" => $builder.with_http().with_protocol(Protocol::HttpBinary).build(),
            "http/json" => $builder.with_http().with_protocol(Protocol::HttpJson).build(),
            other => return Err(format!("the OTLP protocol is `{other}`; it must be grpc, http/protobuf or http/json")),
        }
        .map_err(|error| format!("cannot set up the OTLP exporter: {error}"))?
    };
}

impl Exporter {
    /// Installs the global providers that the environment or `--otel` asks for.
    pub fn install(otel_flag: bool) -> Result<Self, String> {
        let tracing = || SdkTracerProvider::builder().with_id_generator(SpanIds::default()).with_resource(resource());
        let spans = match exporter_of("TRACES", if otel_flag { "console" } else { "none" }).as_str() {
            "none" => None,
            "console" => Some(tracing().with_batch_exporter(Console).build()),
            "otlp" => Some(
                tracing().with_batch_exporter(InSmallBatches(over_otlp!(SpanExporter::builder(), "TRACES"))).build(),
            ),
            other => return Err(format!("OTEL_TRACES_EXPORTER is `{other}`; it must be otlp, console or none")),
        };
        let metrics = match exporter_of("METRICS", "none").as_str() {
            "none" => None,
            "otlp" => {
                let exporter = over_otlp!(MetricExporter::builder(), "METRICS");
                Some(SdkMeterProvider::builder().with_resource(resource()).with_periodic_exporter(exporter).build())
            }
            other => return Err(format!("OTEL_METRICS_EXPORTER is `{other}`; it must be otlp or none")),
        };
        spans.iter().cloned().for_each(opentelemetry::global::set_tracer_provider);
        metrics.iter().cloned().for_each(opentelemetry::global::set_meter_provider);
        Ok(Self { spans, metrics })
    }

    /// Sends what is left, and gives up soon on a collector that does not answer.
    pub async fn finish(self) {
        // The gRPC exporter needs this runtime's workers while a provider blocks.
        let spans = tokio::task::spawn_blocking(|| self.spans.map(|spans| spans.shutdown_with_timeout(FLUSH_WAIT)));
        let metrics = tokio::task::spawn_blocking(|| self.metrics.map(|metrics| metrics.shutdown()));
        if let (Ok(Some(Err(error))), _) = tokio::join!(spans, tokio::time::timeout(FLUSH_WAIT, metrics)) {
            tracing::warn!("some spans were not exported: {error}");
        }
    }
}

fn resource() -> Resource {
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if named { Resource::builder().build() } else { Resource::builder().with_service_name("tenter").build() }
}
