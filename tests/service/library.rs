//! The Rust library: what a program registers, served inside that program.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tenter::{
    Backend, Behaviour, Cell, Component, Conclusion, Context, Data, Failure, Function, ModelError, ModelProvider,
    ModelRequest, Reply, StepCall, StepOutput, Tenter, async_trait,
};

use crate::support::*;

struct Hosted {
    server: Server,
    stop: tokio::sync::oneshot::Sender<()>,
    serving: tokio::task::JoinHandle<()>,
}

/// Fails once for each turn, then streams.
#[derive(Default)]
struct Flaky(AtomicUsize);

#[async_trait]
impl ModelProvider for Flaky {
    async fn answer(&self, request: &ModelRequest, reply: &mut Reply<'_>) -> Result<(), ModelError> {
        if self.0.fetch_add(1, SeqCst).is_multiple_of(2) {
            return Err(ModelError::transient("busy", "try again", None));
        }
        reply.push_text("to ")?;
        reply.set_usage(7, 2);
        reply.push_text(&request.path)
    }
}

async fn host(tenter: Tenter, project: &Project) -> Hosted {
    host_on(None, tenter, project).await
}

async fn host_on(postgres: Option<&Postgres>, tenter: Tenter, project: &Project) -> Hosted {
    let fabric =
        tenter.model_provider(Flaky::default()).load(project.path("")).unwrap_or_else(|problems| panic!("{problems}"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let data = project.path("data");
    let server = match postgres {
        Some(postgres) => fabric.open_replica(data, &postgres.url, &format!("http://{address}")).await.unwrap(),
        None => fabric.open(data).await.unwrap(),
    };
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let serving =
        tokio::spawn(async move { server.serve(listener, async { stopped.await.unwrap_or_default() }).await.unwrap() });
    Hosted { server: Server::at(&address).await, stop, serving }
}

impl Hosted {
    async fn stop(self) {
        drop((self.stop, self.server));
        self.serving.await.unwrap();
    }
}

/// What it does is in its goal.
struct Scripted(&'static str);

#[async_trait]
impl Behaviour for Scripted {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        match cx.goal() {
            "panic" => panic!("on purpose"),
            "twice" => {
                cx.ask("same", "system", "user").await.and(cx.ask("same", "system", "user").await).map(Conclusion::ok)
            }
            "hang" => std::future::pending().await,
            _ => Ok(Conclusion::ok(cx.ask("only", "system", "user").await?)),
        }
    }

    fn version(&self) -> String {
        self.0.to_owned()
    }
}

fn with_kind(version: &'static str) -> Tenter {
    Tenter::new().backend(Backend::new("mine", "fabric", move |_| Ok(Scripted(version))))
}

#[tokio::test]
async fn a_registered_kinds_faults_fail_only_its_thread() {
    let project = Project::new("").agent("solo", "kind: mine");
    let hosted = host(with_kind("1"), &project).await;
    assert_eq!(hosted.server.run(goal("panic")).await.ended(Outcome::Failed).code(), "panic");
    assert_eq!(hosted.server.run(goal("twice")).await.result().code(), "duplicate_key");
}

#[tokio::test]
async fn a_registered_providers_retried_call_is_charged_once() {
    let project = Project::new("").agent("solo", "kind: mine");
    let hosted = host(with_kind("1"), &project).await;
    let log = hosted.server.run(goal("ask")).await;
    let usage = log.ended(Outcome::Ok).usage.unwrap();
    assert_eq!((&*log.result().summary, usage.llm_calls, usage.input_tokens), ("to solo", 1, 7));
}

#[tokio::test]
async fn a_thread_whose_behaviour_has_changed_or_gone_cannot_resume() {
    for (later, kind) in [(with_kind("2"), "mine"), (Tenter::new(), "llm")] {
        let project = Project::new("").agent("solo", "kind: mine");
        let hosted = host(with_kind("1"), &project).await;
        let id = hosted.server.spawn(goal("hang")).await.id();
        hosted.stop().await;
        let project = project.agent("solo", &format!("kind: {kind}"));
        assert_eq!(
            host(later, &project).await.server.watch(&id, 0).await.finish().await.ended(Outcome::Failed).code(),
            "cannot_resume"
        );
    }
}

/// Asks under each of its keys side by side. It then ends only if its version is not the first.
struct Asker {
    version: &'static str,
    keys: [&'static str; 2],
}

#[async_trait]
impl Behaviour for Asker {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let one = async {
            cx.ask(self.keys[0], "system", "user").await?;
            if self.version == "1" { std::future::pending().await } else { cx.ask("later", "system", "user").await }
        };
        let (one, other) = tokio::join!(one, cx.ask(self.keys[1], "system", "user"));
        Ok(Conclusion::ok(one? + &other?))
    }

    fn version(&self) -> String {
        self.version.to_owned()
    }

    fn can_resume(&self, version: &str) -> bool {
        version == "1"
    }
}

/// The second version's server, and the id of a run that the first version left with two answers.
async fn upgraded(project: &Project, keys: [&'static str; 2]) -> (Hosted, String) {
    let with =
        |version, keys| Tenter::new().backend(Backend::new("mine", "fabric", move |_| Ok(Asker { version, keys })));
    let hosted = host(with("1", ["a", "b"]), project).await;
    let mut run = hosted.server.spawn(goal("g")).await;
    while run.log.paths("llm_result").len() < 2 {
        run.next().await;
    }
    hosted.stop().await;
    (host(with("2", keys), project).await, run.id())
}

#[tokio::test]
async fn a_new_version_that_agrees_to_resume_takes_up_a_thread() {
    let project = Project::new("").agent("solo", "kind: mine");
    let (hosted, id) = upgraded(&project, ["a", "b"]).await;
    let log = hosted.server.watch(&id, 0).await.finish().await;
    assert_eq!(log.ended(Outcome::Ok).usage.unwrap().llm_calls, 3);
}

#[tokio::test]
async fn a_new_version_that_renames_a_key_has_the_run_parked() {
    let project = Project::new("").agent("solo", "kind: mine");
    let (hosted, id) = upgraded(&project, ["a", "renamed"]).await;
    let run = hosted.server.until_parked(&id).await;
    assert!(run.parked_reason.contains("`[b]/1`"), "{}", run.parked_reason);
    assert_eq!(run.usage.unwrap().llm_calls, 2);
}

#[tokio::test]
async fn a_side_effect_that_was_cut_off_is_reported_as_unknown_and_not_repeated() {
    for (repeatable, code, calls) in [(false, "outcome_unknown", 1), (true, "", 2)] {
        let project =
            Project::new("limits: {drain_s: 0.01}").agent("payer", "kind: function\nfunction: pay\nfallback: fabric");
        let (count, mut counted) = tokio::sync::watch::channel(0);
        let pay = Function::new(move |_| {
            count.send_modify(|count| *count += 1);
            let first = *count.borrow() == 1;
            async move { if first { std::future::pending().await } else { Ok(Data::from("paid")) } }
        });
        let tenter = Tenter::new().function("pay", if repeatable { pay.repeatable() } else { pay });
        let hosted = host(tenter.clone(), &project).await;
        let id = hosted.server.spawn(goal("go")).await.id();
        counted.changed().await.unwrap();
        hosted.stop().await;

        let log = host(tenter, &project).await.server.watch(&id, 0).await.finish().await;
        assert_eq!((log.result().code(), *counted.borrow(), log.paths("fallback").len()), (code, calls, 0));
    }
}

#[tokio::test]
async fn a_drain_lets_a_side_effect_finish() {
    let project = Project::new("").agent("payer", "kind: function\nfunction: pay");
    let paying = Arc::new(tokio::sync::Barrier::new(2));
    let gate = Arc::new(tokio::sync::Notify::new());
    let shared = (paying.clone(), gate.clone());
    let pay = Function::new(move |_| {
        let (paying, gate) = shared.clone();
        async move {
            paying.wait().await;
            gate.notified().await;
            Ok(Data::from("paid"))
        }
    });
    let tenter = Tenter::new().function("pay", pay);
    let Hosted { server, stop, serving } = host(tenter.clone(), &project).await;
    let id = server.spawn(goal("go")).await.id();
    paying.wait().await;
    drop(stop);
    while reason(server.steer("none", "ready?", false).await) != "SHUTTING_DOWN" {}
    gate.notify_one();
    drop(server);
    serving.await.unwrap();
    assert_eq!(
        host(tenter, &project).await.server.watch(&id, 0).await.finish().await.ended(Outcome::Ok).summary,
        "paid"
    );
}

/// Publishes what its parameter says.
struct Publisher;

#[async_trait]
impl Component for Publisher {
    fn params(&self) -> Json {
        json!({"type": "object", "properties": {"what": {"enum": ["table", "text", "stray", "nothing", "panic"]}}, "required": ["what"]})
    }

    async fn run(&self, _: &Context, call: &StepCall) -> Result<StepOutput, Failure> {
        let output = StepOutput::new(
            json!({"cells": format!("{:?}", call.input("rows").and_then(Data::as_table).map(|table| table.columns()[0].cells()))}),
        );
        Ok(match call.params["what"].as_str().unwrap() {
            "table" => {
                output.publish("out", tenter::Table::new(vec![("n".into(), vec![Cell::Number(1.234), Cell::Missing])])?)
            }
            "text" => output.publish("out", "not a table"),
            "stray" => output.publish("other", "x"),
            "panic" => panic!("on purpose"),
            _ => output,
        })
    }
}

const PUBLISHER: &str =
    "params: {what: {description: x}}\ninputs: {rows: {type: series, required: false}}\noutputs: {out: {type: series}}";

#[tokio::test]
async fn a_components_outputs_are_checked_against_its_skill_file() {
    let steps = "steps:
  - {id: good, component: publish, params: {what: table}}
  - {id: reader, component: publish, params: {what: nothing}, inputs: {rows: good.out}}
  - {id: starved, component: publish, params: {what: nothing}, inputs: {rows: reader.out}}
  - {id: mistyped, component: publish, params: {what: text}}
  - {id: stray, component: publish, params: {what: stray}}
  - {id: broken, component: publish, params: {what: panic}}
  - {id: long, component: short}";
    let project = Project::new("skill_dirs: [skills]")
        .agent("runner", "kind: pipeline\npipeline: flow")
        .skill("publish", PUBLISHER, "")
        .skill(
            "short",
            "runtime: prompt\ninputs: {text: {type: text, constraints: {max_chars: 3}}}",
            "## Instructions\nx",
        )
        .skill("flow", &format!("kind: pipeline\ninputs: {{text: {{}}}}\n{steps}"), "");
    let hosted = host(Tenter::new().component("publish", Publisher), &project).await;
    let log = hosted.server.run(with_input("text", text_value("abc"))).await;
    let causes = [
        "starved.inputs.rows missing_artifact",
        "mistyped.outputs.out output_type_mismatch",
        "stray.outputs.other undeclared_output",
        "broken panic",
    ];
    assert_eq!(log.ended(Outcome::Partial).causes(), causes.map(|cause| format!("steps.{cause}")));
    assert_eq!(log.result().json()["results"]["reader"]["cells"], "Some([Number(1.234), Missing])");
    assert_eq!(
        hosted.server.run(with_input("text", text_value("abcd"))).await.result().causes(),
        ["steps.6.inputs.text text_too_long"]
    );
}

#[test]
fn what_is_registered_takes_part_in_validation() {
    let project = Project::new("skill_dirs: [skills]")
        .agent("a", "kind: mine")
        .agent("b", "kind: mine\nsub_agents: [a]\noptions: {size: 1}")
        .skill("publish", &PUBLISHER.replace("what:", "waht:"), "");
    let backend = Backend::new("mine", "fabric", |_| Ok(Scripted("1"))).requires("options.size");
    let problems = Tenter::new().backend(backend).component("publish", Publisher).load(project.path("")).err().unwrap();
    let found: Vec<_> = problems.iter().map(|problem| (problem.code(), problem.place().1, problem.place().2)).collect();
    assert_eq!(
        found,
        [("missing", 1, 1), ("sub_agents_not_allowed", 3, 1), ("undocumented_param", 5, 1), ("spec_only_param", 5, 10)]
    );
}

#[derive(Clone, Debug, Default)]
struct Kept(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Kept {
    async fn export(&self, batch: Vec<SpanData>) -> opentelemetry_sdk::error::OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

#[tokio::test]
async fn a_program_with_its_own_tracer_provider_gets_the_spans() {
    let kept = Kept::default();
    opentelemetry::global::set_tracer_provider(SdkTracerProvider::builder().with_simple_exporter(kept.clone()).build());
    let project = Project::solo("");
    let log = host(Tenter::new(), &project).await.server.run(goal("go")).await;
    let spans = kept.0.lock().unwrap();
    let own: Vec<&SpanData> =
        spans.iter().filter(|span| span.span_context.trace_id().to_string() == log.0[0].trace_id).collect();
    assert_eq!(own.iter().map(|span| &*span.name).collect::<Vec<_>>(), ["chat local-writer", "invoke_agent solo"]);
    assert_eq!(own[0].parent_span_id.to_string(), log.0[0].span_id);
}

#[tokio::test]
async fn a_builder_that_panics_for_one_thread_fails_it_and_its_run_is_listed_as_ended() {
    end_a_run_in_its_first_commit(None).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_too_lists_a_run_that_ended_in_its_first_commit() {
    end_a_run_in_its_first_commit(Some(&Postgres::start())).await;
}

async fn end_a_run_in_its_first_commit(postgres: Option<&Postgres>) {
    let project = Project::new("").agent("solo", "kind: llm\nfallback: mine");
    let is_loaded = Arc::new(AtomicUsize::new(0));
    let seen = is_loaded.clone();
    let build = move |_: &tenter::Setup| if seen.load(SeqCst) > 0 { panic!("not now") } else { Ok(Scripted("1")) };
    let hosted = host_on(postgres, Tenter::new().backend(Backend::new("llm", "mine", build)), &project).await;
    is_loaded.store(1, SeqCst);

    // A schema of its own has the thread's behaviour built again, so the run ends in its first commit.
    let request = SpawnRequest { output_schema: r#"{"type": "object"}"#.into(), ..goal("g") };
    hosted.server.run(request).await.ended(Outcome::Failed);
    let failed = ListRunsRequest { outcome: Outcome::Failed.into(), ..ListRunsRequest::default() };
    assert_eq!(hosted.server.client().list_runs(failed).await.unwrap().into_inner().runs.len(), 1);
}
