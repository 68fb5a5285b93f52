//! The binary's OpenTelemetry providers, set up from the standard `OTEL_*` variables. Spans and metrics are exported on
//! their own threads, and spans are dropped when their queue is full, so a dead collector never slows a run.

use std::time::Duration;

use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, TracerProviderBuilder};

use super::batches::InSmallBatches;
use super::console::Console;
use super::discarding::UnlessDiscarded;
use super::ids::SpanIds;
use super::limits::WithinLimit;
use super::transport::{Link, Transport};
use super::variables::{Variables, otlp, text};

const FLUSH_WAIT: Duration = Duration::from_secs(2);

pub struct Exporter {
    spans: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    /// About variables that were ignored.
    pub warnings: Vec<String>,
}

/// A macro, since the two builders have the same methods and no trait for them.
macro_rules! over_otlp {
    ($builder:expr, $transport:expr) => {{
        let Transport { link, timeout } = $transport;
        let grpc = || $builder.with_tonic().with_protocol(Protocol::Grpc).with_timeout(timeout);
        let http = |protocol| $builder.with_http().with_protocol(protocol).with_timeout(timeout);
        match link {
            Link::Grpc(Some(channel)) => grpc().with_channel(channel).build(),
            Link::Grpc(None) => grpc().build(),
            Link::Http(protocol, Some(client)) => http(protocol).with_http_client(client).build(),
            Link::Http(protocol, None) => http(protocol).build(),
        }
        .map_err(|error| format!("cannot set up the OTLP exporter: {error}"))?
    }};
}

impl Exporter {
    /// Installs the global providers that the environment or `--otel` asks for.
    pub fn install(otel_flag: bool) -> Result<Self, String> {
        let mut variables = Variables::default();
        if variables.is_true("OTEL_SDK_DISABLED") == Some(true) {
            return Ok(Self { spans: None, metrics: None, warnings: Vec::new() });
        }
        let spans = span_provider(otel_flag, &mut variables)?;
        let metrics = meter_provider(&mut variables)?;
        if let Some(spans) = &spans {
            opentelemetry::global::set_tracer_provider(spans.clone());
            // These are read here for their warnings.
            variables.captures_content();
            variables.choices("OTEL_PROPAGATORS", &["tracecontext", "baggage"]);
        }
        if let Some(metrics) = &metrics {
            opentelemetry::global::set_meter_provider(metrics.clone());
        }
        if text("OTEL_CONFIG_FILE").is_some() {
            variables.warnings.insert("OTEL_CONFIG_FILE is ignored; use the other OTEL_* variables".to_owned());
        }
        let warnings = variables.warnings.into_iter().map(|warning| format!("warning: {warning}")).collect();
        Ok(Self { spans, metrics, warnings })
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

fn exporters(signal: &str, supported: &[&'static str], variables: &mut Variables) -> Option<Vec<&'static str>> {
    let has_endpoint = otlp(signal, "ENDPOINT").iter().any(|name| text(name).is_some());
    variables.choices(&format!("OTEL_{signal}_EXPORTER"), supported).or_else(|| has_endpoint.then(|| vec!["otlp"]))
}

/// With a certificate that cannot be read, nothing is sent: to go on without it would trust others than were named.
fn transport(signal: &str, variables: &mut Variables) -> Option<Transport> {
    let transport = Transport::of(signal, variables);
    transport.map_err(|why| variables.warnings.insert(format!("nothing is sent to the collector: {why}"))).ok()
}

fn span_provider(otel_flag: bool, variables: &mut Variables) -> Result<Option<SdkTracerProvider>, String> {
    let wanted = exporters("TRACES", &["otlp", "console", "none"], variables);
    let wanted = wanted.unwrap_or(vec![if otel_flag { "console" } else { "none" }]);
    let transport = if wanted.contains(&"otlp") { transport("TRACES", variables) } else { None };
    if transport.is_none() && !wanted.contains(&"console") {
        return Ok(None);
    }
    let builder = SdkTracerProvider::builder().with_id_generator(SpanIds::default()).with_resource(resource());
    let mut builder = with_sampler_and_counts(builder, variables);
    let max_chars = variables.number(&["OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"]);
    if wanted.contains(&"console") {
        builder = builder.with_span_processor(UnlessDiscarded::sending_to(WithinLimit { inner: Console, max_chars }));
    }
    if let Some(transport) = transport {
        let inner = InSmallBatches(over_otlp!(SpanExporter::builder(), transport));
        builder = builder.with_span_processor(UnlessDiscarded::sending_to(WithinLimit { inner, max_chars }));
    }
    Ok(Some(builder.build()))
}

/// The SDK reads a sampler's name only in lower case, and not the limits that hold for all signals.
fn with_sampler_and_counts(mut builder: TracerProviderBuilder, variables: &mut Variables) -> TracerProviderBuilder {
    const SAMPLERS: [&str; 6] = [
        "always_on",
        "always_off",
        "traceidratio",
        "parentbased_always_on",
        "parentbased_always_off",
        "parentbased_traceidratio",
    ];
    if let Some(name) = variables.choice("OTEL_TRACES_SAMPLER", &SAMPLERS) {
        let root = match name.trim_start_matches("parentbased_") {
            "always_on" => Sampler::AlwaysOn,
            "always_off" => Sampler::AlwaysOff,
            _ => Sampler::TraceIdRatioBased(variables.share("OTEL_TRACES_SAMPLER_ARG").unwrap_or(1.0)),
        };
        builder =
            builder.with_sampler(if name.starts_with("parent") { Sampler::ParentBased(root.into()) } else { root });
    }
    if let Some(count) = variables.number(&["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"]) {
        builder = builder.with_max_attributes_per_span(count);
    }
    if let Some(count) = variables.number(&["OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"]) {
        builder = builder.with_max_attributes_per_event(count);
    }
    builder
}

fn meter_provider(variables: &mut Variables) -> Result<Option<SdkMeterProvider>, String> {
    let is_wanted = exporters("METRICS", &["otlp", "none"], variables).is_some_and(|wanted| wanted.contains(&"otlp"));
    let Some(transport) = is_wanted.then(|| transport("METRICS", variables)).flatten() else { return Ok(None) };
    let exporter = over_otlp!(MetricExporter::builder(), transport);
    Ok(Some(SdkMeterProvider::builder().with_resource(resource()).with_periodic_exporter(exporter).build()))
}

fn resource() -> Resource {
    let named = text("OTEL_SERVICE_NAME").is_some()
        || text("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|attributes| attributes.contains("service.name="));
    if named { Resource::builder().build() } else { Resource::builder().with_service_name("tenter").build() }
}
