//! An OTLP receiver, over gRPC or HTTP.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data, number_data_point::Value as Number};
pub use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;
use tonic::transport::server::TcpIncoming;

#[derive(Clone)]
pub struct Collector {
    protocol: &'static str,
    pub url: String,
    spans: Arc<Mutex<Vec<Span>>>,
    /// Only over HTTP.
    pub metrics: Arc<Mutex<Vec<Metric>>>,
}

impl Collector {
    /// The sum of a counter or a gauge, or the count of a histogram.
    pub fn total(&self, name: &str) -> Option<i64> {
        let metrics = self.metrics.lock().unwrap();
        Some(match metrics.iter().find(|metric| metric.name == name)?.data.as_ref()? {
            Data::Sum(sum) => {
                sum.data_points.iter().map(|point| if let Some(Number::AsInt(n)) = point.value { n } else { 0 }).sum()
            }
            Data::Gauge(gauge) => {
                gauge.data_points.iter().map(|point| if let Some(Number::AsInt(n)) = point.value { n } else { 0 }).sum()
            }
            Data::Histogram(all) => all.data_points.iter().map(|point| point.count as i64).sum::<i64>(),
            other => panic!("{other:?}"),
        })
    }

    /// `protocol` is `grpc` or `http/protobuf`.
    pub async fn start(protocol: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self {
            protocol,
            url: format!("http://{}", listener.local_addr().unwrap()),
            spans: Arc::default(),
            metrics: Arc::default(),
        };
        if protocol == "grpc" {
            let service = TraceServiceServer::new(collector.clone());
            tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)));
        } else {
            tokio::spawn(collector.clone().serve_http(listener));
        }
        collector
    }

    async fn serve_http(self, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            let Some(request) = super::http::receive(&mut socket).await else { continue };
            if request.target == "/v1/metrics" {
                let sent = ExportMetricsServiceRequest::decode(&request.body[..]).unwrap().resource_metrics;
                let scopes = sent.into_iter().flat_map(|resource| resource.scope_metrics);
                *self.metrics.lock().unwrap() = scopes.flat_map(|scope| scope.metrics).collect();
            } else {
                assert_eq!(request.target, "/v1/traces");
                self.keep(ExportTraceServiceRequest::decode(&request.body[..]).unwrap());
            }
            let _ = socket.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").await;
        }
    }

    fn keep(&self, request: ExportTraceServiceRequest) {
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    }

    pub fn receives_from<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).env("OTEL_EXPORTER_OTLP_PROTOCOL", self.protocol)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    /// Each span's name behind its ancestors', sorted. A parent that was not received shows as its id.
    pub fn lineages(&self) -> Vec<String> {
        fn lineage(span: &Span, all: &[Span]) -> String {
            match all.iter().find(|parent| parent.span_id == span.parent_span_id) {
                Some(parent) => format!("{} > {}", lineage(parent, all), span.name),
                None => format!("{}{}", hex::encode(&span.parent_span_id), span.name),
            }
        }
        let spans = self.spans();
        let mut lineages: Vec<String> = spans.iter().map(|span| lineage(span, &spans)).collect();
        lineages.sort();
        lineages
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        self.keep(request.into_inner());
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}
