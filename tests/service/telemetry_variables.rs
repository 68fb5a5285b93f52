//! The `OTEL_*` variables, as the specification has them.

use crate::support::*;

/// Runs one agent with these variables.
async fn run_with(project: &Project, variables: &[(&str, &str)]) -> Output {
    let model = Model::start(|_| text("the answer")).await;
    let mut command = project.command(&["run", ".", "the goal", "--llm-url", &model.url, "--json"]);
    let run = output(command.envs(variables.iter().copied())).await;
    assert_eq!(run.code, 0, "{run}");
    run
}

fn printed_spans(run: &Output) -> Vec<Json> {
    run.err.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[tokio::test]
async fn exporters_may_be_listed_and_choices_may_be_in_any_case() {
    let collector = Collector::start("grpc").await;
    let variables = [
        ("OTEL_TRACES_EXPORTER", "OTLP, Console"),
        ("OTEL_METRICS_EXPORTER", "NONE"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url),
    ];
    let run = run_with(&Project::solo(""), &variables).await;
    assert_eq!([collector.spans().len(), printed_spans(&run).len(), run.err.lines().count()], [2; 3], "{run}");
    let unsampled =
        run_with(&Project::solo(""), &[("OTEL_TRACES_EXPORTER", "console"), ("OTEL_TRACES_SAMPLER", "ALWAYS_OFF")])
            .await;
    assert_eq!(unsampled.err, "");
}

#[tokio::test]
async fn a_value_that_is_not_understood_gets_one_warning_and_counts_as_unset() {
    for (name, value) in [
        ("OTEL_METRICS_EXPORTER", "prometheus"),
        ("OTEL_TRACES_EXPORTER", "zipkin,otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "-1"),
        ("OTEL_SDK_DISABLED", "yes"),
        ("OTEL_TRACES_SAMPLER_ARG", "-1"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "rar"),
    ] {
        let collector = Collector::start("http/protobuf").await;
        let run = run_with(
            &Project::solo(""),
            &[
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url),
                ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
                ("OTEL_TRACES_SAMPLER", "traceidratio"),
                (name, value),
            ],
        )
        .await;
        assert!(run.err.starts_with(&format!("warning: {name}")) && run.err.lines().count() == 1, "{run}");
        assert_eq!(collector.spans().len(), 2, "{name}");
    }
}

#[tokio::test]
async fn span_only_captures_content_within_the_length_limit() {
    let variables = [
        ("OTEL_TRACES_EXPORTER", "console"),
        ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "9"),
    ];
    let chat = printed_spans(&run_with(&Project::solo(""), &variables).await).remove(0);
    assert_eq!(chat["attributes"]["gen_ai.input.messages"], r#"[{"role":"#);
    assert_eq!(chat["attributes"]["gen_ai.operation.name"], "chat");
}

#[tokio::test]
async fn a_collector_is_checked_against_the_named_certificate_and_shown_the_clients() {
    let project = Project::solo("");
    project.self_sign("collector", "localhost");
    project.certify("client");
    for protocol in ["grpc", "http/protobuf"] {
        for (root, expected) in [("collector.pem", 2), ("client-ca.pem", 0), ("absent.pem", 0)] {
            let collector = Collector::start(protocol).await;
            let url = project.behind_tls(&collector.url, "collector", Some("client-ca.pem")).await;
            let variables = [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_METRICS_EXPORTER", "none"),
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", root),
                ("OTEL_EXPORTER_OTLP_TRACES_CLIENT_CERTIFICATE", "client.pem"),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.key"),
            ];
            let run = run_with(&project, &variables).await;
            assert_eq!(collector.spans().len(), expected, "{protocol} under {root}: {run}");
            assert_eq!(run.err.contains("cannot read absent.pem"), root == "absent.pem", "{run}");
        }
    }
}
