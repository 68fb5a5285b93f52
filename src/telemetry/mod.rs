//! Views of the log for observers: OpenTelemetry spans and metrics, and the JSONL trace. None can slow or change a run.

mod attributes;
mod batches;
mod console;
pub mod content;
mod discarding;
mod export;
mod ids;
mod limits;
mod metrics;
mod names;
mod spans;
mod trace_file;
mod transport;
mod variables;

pub use self::attributes::RequestFacts;
pub use self::export::Exporter;
pub use self::ids::SpanIds;
pub use self::metrics::{Counted, Metrics};
pub use self::spans::{RunSpans, Tracing};
pub use self::trace_file::TraceFile;
