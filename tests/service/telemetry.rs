//! Spans, as a collector receives them.

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn traced(request: SpawnRequest) -> tonic::Request<SpawnRequest> {
    let mut request = tonic::Request::new(request);
    request.metadata_mut().insert("traceparent", format!("00-{TRACE}-{CALLER}-01").parse().unwrap());
    request.metadata_mut().insert("tracestate", "vendor=1".parse().unwrap());
    request
}

fn attribute(span: &Span, key: &str) -> String {
    format!(
        "{:?}",
        span.attributes.iter().find(|attribute| attribute.key == key).and_then(|found| found
            .value
            .as_ref()?
            .value
            .as_ref())
    )
}

#[tokio::test]
async fn a_collector_gets_one_span_for_each_thread_and_call_nested_under_the_caller() {
    for protocol in ["grpc", "http/protobuf"] {
        let project = Project::team("llm: {model: m}", "synthesize: false", &["bad", "team"])
            .agent("team", "kind: supervisor\nbackend: tools\nfallback: rules\nsub_agents: [good]")
            .agent("good", "kind: llm");
        let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
            ("lead", _) => plan(&["a bad", "b team", "c bad @a"]),
            ("team", 1) => calls([("wait", json!({}))]),
            ("good", _) => text("PRIVATE words"),
            _ => refusal(),
        })
        .await;
        let collector = Collector::start(protocol).await;
        let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
        let log = server
            .run(traced(SpawnRequest { labels: [("team".into(), "red".into())].into(), ..goal("PRIVATE goal") }))
            .await;
        server.stop().await;

        let below_lead = [
            "",
            " > chat m",
            " > invoke_agent bad",
            " > invoke_agent bad > chat m",
            " > invoke_agent team",
            " > invoke_agent team > chat m",
            " > invoke_agent team > chat m",
            " > invoke_agent team > execute_tool wait",
            " > invoke_agent team > invoke_agent good",
            " > invoke_agent team > invoke_agent good > chat m",
        ];
        assert_eq!(collector.lineages(), below_lead.map(|rest| format!("{CALLER}invoke_agent lead{rest}")));
        let spans = collector.spans();
        assert!(
            spans.iter().all(|span| hex::encode(&span.trace_id) == TRACE) && !format!("{spans:?}").contains("PRIVATE")
        );

        let span_of = |wanted: &str| {
            let event = log.0.iter().find(|event| brief(event) == wanted).unwrap();
            spans.iter().find(|span| hex::encode(&span.span_id) == event.span_id).unwrap()
        };
        let events = |wanted| span_of(wanted).events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>();
        assert_eq!(events("lead ended"), ["delegate", "delegate", "skip"]);
        assert_eq!(events("lead/team ended"), ["error", "fallback", "delegate"]);
        let is_error = |wanted| span_of(wanted).status.as_ref().is_some_and(|status| status.code == 2);
        assert_eq!(["lead/bad ended", "lead/bad llm_call", "lead/team ended"].map(is_error), [true, true, false]);

        assert_eq!(attribute(span_of("lead/team/good ended"), "tenter.label.team"), "Some(StringValue(\"red\"))");
        let chat = span_of("lead llm_call");
        assert!(
            chat.end_time_unix_nano <= span_of("lead/bad spawned").start_time_unix_nano,
            "it ends when the call does"
        );
        assert_eq!(attribute(chat, "gen_ai.usage.output_tokens"), "Some(IntValue(5))");
        assert_eq!(attribute(chat, "gen_ai.provider.name"), "Some(StringValue(\"openai\"))");
        let headers = &model.asked()[0].headers;
        assert_eq!(
            (&*headers["traceparent"], &*headers["tracestate"]),
            (&*format!("00-{TRACE}-{}-01", hex::encode(&chat.span_id)), "vendor=1")
        );
    }
}

#[tokio::test]
async fn a_resumed_run_stays_in_its_trace_and_emits_no_span_twice() {
    let project = Project::team("llm: {model: m}\nlimits: {drain_s: 0.01}", "backend: rules", &["quick", "slow"]);
    let gate = Gate::default();
    let slow = text("done").until(&gate);
    let model = Model::start(move |asked| if asked.agent() == "slow" { slow.clone() } else { text("done") }).await;
    let collector = Collector::start("grpc").await;
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    let id = server.spawn(goal("go")).await.id();
    model.holding(1).await;
    server.stop().await;

    gate.open();
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    let log = server.watch(&id, 0).await.finish().await;
    server.stop().await;
    let below_lead = [
        "",
        " > invoke_agent quick",
        " > invoke_agent quick > chat m",
        " > invoke_agent slow",
        " > invoke_agent slow > chat m",
        " > invoke_agent slow > chat m",
    ];
    assert_eq!(collector.lineages(), below_lead.map(|rest| format!("invoke_agent lead{rest}")));
    assert!(collector.spans().iter().all(|span| hex::encode(&span.trace_id) == log.0[0].trace_id));
    assert_eq!(collector.spans().iter().find(|span| span.name == "invoke_agent lead").unwrap().events.len(), 2);
}

#[tokio::test]
async fn the_callers_trace_reaches_the_model_even_with_spans_off() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let log = project.serve(&model).await.run(traced(goal("go"))).await;
    assert_eq!(
        (&*model.asked()[0].headers["traceparent"], &*log.0[0].trace_id),
        (&*format!("00-{TRACE}-{CALLER}-01"), TRACE)
    );
}

#[tokio::test]
async fn otel_with_no_endpoint_prints_spans_and_content_is_opt_in() {
    let project = Project::solo("");
    let model = Model::start(|_| text("the answer")).await;
    let mut command = project.command(&["run", ".", "the goal", "--llm-url", &model.url, "--otel", "--json"]);
    let run = output(command.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")).await;
    let spans: Vec<Json> = run.err.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(spans.iter().map(|span| &span["span"]).collect::<Vec<_>>(), ["chat local-writer", "invoke_agent solo"]);
    for (key, content) in [("gen_ai.input.messages", "the goal"), ("gen_ai.output.messages", "the answer")] {
        assert!(spans[0]["attributes"][key].as_str().unwrap().contains(content));
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_does_not_stop_a_run() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let deaf = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut command = project.command(&["run", ".", "go", "--llm-url", &model.url]);
    let run =
        output(command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", deaf.local_addr().unwrap()))).await;
    assert!(run.code == 0 && run.err.contains("some spans were not exported"), "{run}");
}

#[tokio::test]
async fn checks_and_the_review_have_spans() {
    let parts = [("solo", vec![calls([write("Makefile", "")])]), ("@review", vec![verdict("approve")])];
    let project = Project::coder("");
    let model = Model::playing(parts).await;
    let collector = Collector::start("grpc").await;
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    server.run(checked(&["true"])).await;
    server.stop().await;

    for span in ["execute_tool write_file", "execute_tool check", "invoke_agent @review"] {
        assert!(collector.lineages().contains(&format!("invoke_agent solo > {span}")), "{:#?}", collector.lineages());
    }
}

/// The collector has gRPC's usual limit of 4 MiB for a batch.
#[tokio::test]
async fn captured_prompts_are_bounded_and_hold_tool_calls_in_the_conventions_form() {
    let project = Project::coder("budget: {max_llm_calls: 200}").file("repo/big.txt", "a line of text\n".repeat(2000));
    let model = Model::start(|asked| if asked.turn() <= 25 { calls([read("big.txt")]) } else { text("done") }).await;
    let collector = Collector::start("grpc").await;
    let mut command = project.serving(&model);
    command.env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true").env("OTEL_BSP_SCHEDULE_DELAY", "600000");
    let server = Server::start(collector.receives_from(&mut command)).await;
    futures::future::join_all((0..4).map(|_| server.run(goal("the goal")))).await;
    server.stop().await;

    let spans = collector.spans();
    assert_eq!(spans.len(), 4 * (1 + 26 + 25));
    let messages = |span: &Span, key: &str| -> Option<Json> {
        let value = span.attributes.iter().find(|pair| pair.key == key)?.value.as_ref()?.value.as_ref()?;
        let opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue(json) = value else { panic!() };
        assert!(json.len() < 70_000);
        Some(serde_json::from_str(json).unwrap())
    };
    let last = spans.iter().rev().find_map(|span| messages(span, "gen_ai.input.messages")).unwrap();
    let [_, goal, .., call, result] = &last.as_array().unwrap()[..] else { panic!() };
    assert_eq!(
        (&goal["parts"][0]["content"], &call["parts"][0]["arguments"]),
        (&json!("the goal"), &read("big.txt").1)
    );
    assert_eq!(
        (&result["parts"][0]["type"], &result["parts"][0]["id"]),
        (&json!("tool_call_response"), &call["parts"][0]["id"])
    );
    let first = spans.iter().find_map(|span| messages(span, "gen_ai.output.messages")).unwrap();
    assert_eq!((&first[0]["parts"][0]["name"], &first[0]["finish_reason"]), (&json!("read_file"), &json!("tool_call")));
}

#[tokio::test]
async fn spans_name_the_conversation_and_mark_a_handoff_and_a_question() {
    let project = Project::team("", "backend: tools\nhandoffs: [billing]", &["billing"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" => calls([handoff("billing")]),
        _ if asked.turn() == 2 => calls([ask_user("PRIVATE question")]),
        _ => text("done"),
    })
    .await;
    let collector = Collector::start("grpc").await;
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    let mut run = server.spawn(SpawnRequest { interactive: true, session_id: "s".into(), ..message("g") }).await;
    server.answer(&run.until("lead/billing question_asked").await, "PRIVATE answer").await.unwrap();
    run.finish().await;
    server.stop().await;

    let spans = collector.spans();
    let marks: Vec<&str> = spans.iter().flat_map(|span| &span.events).map(|event| &*event.name).collect();
    assert!(["handoff", "question", "answer"].iter().all(|name| marks.contains(name)), "{marks:?}");
    assert!(spans.iter().all(|span| attribute(span, "gen_ai.conversation.id").contains("\"c\"")));
    assert!(!format!("{spans:?}").contains("PRIVATE"));
}

#[tokio::test]
async fn a_rerun_and_a_fork_name_their_source_and_export_no_copied_call() {
    let project = Project::solo("llm: {model: m}");
    let model = Model::playing([("solo", vec![text("an answer")])]).await;
    let server = project.serve(&model).await;
    let source = server.run(goal("the goal")).await;
    server.stop().await;

    let collector = Collector::start("grpc").await;
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    server.fork(fork_at(source.id(), source.0.len() as u64)).await.unwrap().finish().await;
    server.stop().await;
    let spans = collector.spans();
    let (calls, threads): (Vec<&Span>, Vec<&Span>) = spans.iter().partition(|span| span.name == "chat m");
    assert!(
        threads.len() == 2 && threads.iter().all(|span| attribute(span, "tenter.source.run.id").contains(source.id()))
    );
    assert_eq!(
        calls.iter().map(|span| attribute(span, "tenter.reused")).collect::<Vec<_>>(),
        ["Some(BoolValue(true))"]
    );
}
