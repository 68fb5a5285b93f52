//! Workers, at the level of their protocol. The clients' own tests cover `--worker` with real ones.

use crate::support::*;

fn project(limits: &str) -> Project {
    Project::new(&format!("{POOL}\nroot: solo\nlimits: {{{limits}}}"))
        .agent("once", "kind: function\nfunction: once")
        .agent("again", "kind: function\nfunction: again")
        .agent("solo", "kind: llm\nuse: [pay]")
}

async fn attach(server: &Server) -> Worker {
    Worker::attach(server, offer()).await.unwrap()
}

async fn ask(worker: &mut Worker, call: &Call) {
    let messages = vec![HistoryMessage { role: Role::User.into(), text: "a question".into() }];
    let call_id = call.call_id.clone();
    let attempt = call.attempt;
    let key = "k".into();
    worker.send(FromWorker::ModelCall(ModelCall { call_id, attempt, key, messages, ..ModelCall::default() }));
    let Some(ToWorker::ModelReply(reply)) = worker.next().await.unwrap() else { panic!("no reply") };
    assert_eq!(reply.text, "an answer");
}

#[tokio::test]
async fn a_drain_still_answers_the_model_calls_of_a_worker_that_it_waits_for() {
    let project = project("drain_s: 600");
    let model = Model::start(|_| text("an answer")).await;
    let server = project.serve(&model).await;
    let mut worker = attach(&server).await;
    let id = server.spawn(profile("once")).await.id();
    let call = worker.call().await;
    tokio::join!(server.stop(), async {
        assert!(matches!(worker.next().await, Ok(Some(ToWorker::Drain(_)))));
        ask(&mut worker, &call).await;
        worker.answer(&call, json!(1));
    });
    project.serve(&model).await.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_call_carries_its_inputs_labels_deadline_and_trace() {
    let project = project("");
    let server = project.serve_without_model().await;
    let mut worker = attach(&server).await;
    let labels = [("ticket".into(), "7".into())].into();
    let table = csv_value("n;day\n1;2024-01-31\n;2024-02-01\n");
    let mut request = tonic::Request::new(SpawnRequest { profile: "once".into(), labels, ..with_input("t", table) });
    request
        .metadata_mut()
        .insert("traceparent", format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16)).parse().unwrap());
    let run = server.spawn(request).await;
    let call = worker.call().await;

    assert_eq!((&*call.run_id, &*call.labels["ticket"], call.attempt), (&*run.id(), "7", 1));
    assert!(call.deadline.is_some() && call.trace_context["traceparent"].contains(&"a".repeat(32)));
    let Some(data::Kind::Frame(frame)) = call.inputs[0].data.clone().unwrap().kind else { panic!("{call:?}") };
    assert_eq!((&*frame.columns[0].cells, &*frame.columns[1].kind), ("[1,null]", "datetime"));
    worker.answer(&call, json!({"big": 12_345_678_901_234_567_890_u64}));
    assert_eq!(written(&run.finish().await.ended(Outcome::Ok).output), r#"{"big":12345678901234567890}"#);
}

#[tokio::test]
async fn a_lost_workers_call_is_sent_again_only_if_it_is_idempotent() {
    let project = project("");
    let server = project.serve_without_model().await;
    let mut first = attach(&server).await;
    let once = server.spawn(profile("once")).await;
    let again = server.spawn(profile("again")).await;
    let sent = [first.call().await, first.call().await].into_iter().find(|call| call.name == "again").unwrap();
    let mut second = attach(&server).await;
    drop(first);

    assert_eq!(once.finish().await.ended(Outcome::Failed).code(), "outcome_unknown");
    let resent = second.call().await;
    assert_eq!((&resent.call_id, resent.attempt), (&sent.call_id, 2));
    second.answer(&sent, json!("stale"));
    assert!(second.notice().await.starts_with("STALE_ATTEMPT"));
    second.answer(&resent, json!("fresh"));
    assert_eq!(written(&again.finish().await.ended(Outcome::Ok).output), "fresh");
}

#[tokio::test]
async fn after_a_crash_what_was_sent_is_unknown_and_a_workers_model_call_is_not_paid_twice() {
    let project = project("");
    let model = Model::start(|_| text("an answer")).await;
    let server = project.serve(&model).await;
    let mut worker = attach(&server).await;
    let once = server.spawn(profile("once")).await.id();
    let _ = worker.call().await;
    let again = server.spawn(profile("again")).await.id();
    let call = worker.call().await;
    ask(&mut worker, &call).await;
    server.crash().await;

    let server = project.serve(&model).await;
    let mut worker = attach(&server).await;
    let resent = worker.call().await;
    assert_eq!((&resent.call_id, resent.attempt), (&call.call_id, 2));
    ask(&mut worker, &resent).await;
    worker.answer(&resent, json!(1));
    assert_eq!(server.watch(&again, 0).await.finish().await.ended(Outcome::Ok).usage.unwrap().llm_calls, 1);
    assert_eq!(server.watch(&once, 0).await.finish().await.ended(Outcome::Failed).code(), "outcome_unknown");
    assert_eq!(model.asked().len(), 1);
}

#[tokio::test]
async fn a_worker_that_is_missing_or_hangs_never_hangs_a_run() {
    let project = project("worker_wait_s: 0.05, outside_tool_s: 0.05");
    let server = project.serve_without_model().await;
    assert_eq!(server.run(profile("once")).await.ended(Outcome::Failed).code(), "worker_unavailable");
    let mut worker = attach(&server).await;
    let run = server.spawn(profile("once")).await;
    let call = worker.call().await;
    assert!(matches!(worker.next().await, Ok(Some(ToWorker::Cancel(_)))));
    worker.answer(&call, json!("late"));
    assert_eq!(run.finish().await.ended(Outcome::Failed).code(), "outcome_unknown");
}

#[tokio::test]
async fn a_cancel_that_the_worker_does_not_confirm_is_reported() {
    for (confirms, grace) in [(true, 600.0), (false, 0.05)] {
        let project = project(&format!("remote_cancel_s: {grace}"));
        let server = project.serve_without_model().await;
        let mut worker = attach(&server).await;
        let run = server.spawn(profile("once")).await.id();
        let call = worker.call().await;
        let (stopped, ()) = tokio::join!(server.cancel(&run), async {
            assert!(matches!(worker.next().await, Ok(Some(ToWorker::Cancel(_)))));
            confirms.then(|| worker.answer(&call, json!(null)));
        });
        assert_eq!(stopped.ended(Outcome::Cancelled).notes.concat().contains("did not confirm"), !confirms);
    }
}

#[tokio::test]
async fn an_announcement_must_fit_the_config_and_the_pool() {
    let project = project("");
    let server = project.serve_without_model().await;
    let refusal = async |offer| reason(Worker::attach(&server, offer).await);
    assert_eq!(refusal(Announcement { pool: "poll".into(), ..offer() }).await, "UNKNOWN_WORKER");
    assert_eq!(refusal(Announcement { tools: vec![], ..offer() }).await, "WORKER_MISMATCH");
    let mut changed = offer();
    changed.tools[0].parameters = "{".into();
    assert_eq!(refusal(changed.clone()).await, "INVALID_FIELD");

    changed.tools[0].parameters = "{}".into();
    let mut old = attach(&server).await;
    assert_eq!(refusal(changed.clone()).await, "WORKER_MISMATCH");
    assert!(old.notice().await.contains("tools.pay"));
    let run = server.spawn(profile("once")).await;
    let call = old.call().await;
    old.send(FromWorker::Drain(Drain {}));
    until("the new version is let in", async || Worker::attach(&server, changed.clone()).await.ok()).await;
    old.answer(&call, json!(1));
    run.finish().await.ended(Outcome::Ok);
    while old.next().await.unwrap().is_some() {}
}

#[tokio::test]
async fn a_result_that_does_not_fit_names_the_field() {
    let project = project("");
    let mut offer = offer();
    offer.functions[0].result_schema = json!({"properties": {"total": {"type": "number"}}}).to_string();
    let server = project.serve_without_model().await;
    let mut worker = Worker::attach(&server, offer).await.unwrap();
    let run = server.spawn(profile("once")).await;
    let call = worker.call().await;
    worker.answer(&call, json!({"total": "ten"}));
    assert_eq!(run.finish().await.ended(Outcome::Failed).causes(), ["total wrong_type"]);
}

#[tokio::test]
async fn a_tool_gets_only_valid_arguments_and_stops_when_the_policy_narrows() {
    let pay = |cents: Json| calls([("pay", json!({"cents": cents}))]);
    let project = project("");
    let model = Model::playing([("solo", vec![pay(json!("x")), pay(json!(5)), pay(json!(6))])]).await;
    let server = project.serve(&model).await;
    let mut worker = attach(&server).await;
    let run = server.spawn(goal("g")).await;
    let call = worker.call().await;
    assert_eq!(call.work, Some(call::Work::Tool(ToolWork { arguments: r#"{"cents":5}"#.into(), approver: None })));
    worker.answer(&call, json!("paid"));
    let call = worker.call().await;
    server.set_policy(&run.id(), Policy { sandbox: Sandbox::ReadOnly.into(), ..Policy::default() }).await;
    assert!(matches!(worker.next().await, Ok(Some(ToWorker::Cancel(_)))));
    worker.answer(&call, json!(null));
    assert_eq!(run.finish().await.statuses("solo"), [ToolStatus::Error, ToolStatus::Ok, ToolStatus::Unknown]);
}

#[tokio::test]
async fn a_typo_or_a_worker_that_cannot_start_fails_before_anything_runs() {
    let typo = project("").agent("once", "kind: function\nfunction: onec").tenter(&["agents", "."]).await;
    assert!(typo.code == 1 && typo.err.contains("did you mean `once`"), "{typo}");
    let broken = project("").tenter(&["run", ".", "g", "--worker", "exit 3"]).await;
    assert!(broken.code == 2 && broken.err.contains("ended before it attached (exit status: 3)"), "{broken}");
}

#[tokio::test]
async fn a_result_that_is_too_large_fails_its_call_and_no_other() {
    let project = project("request_bytes: 20000");
    let server = project.serve_without_model().await;
    let mut worker = attach(&server).await;
    let large = server.spawn(profile("once")).await;
    let large_call = worker.call().await;
    let small = server.spawn(profile("once")).await;
    let small_call = worker.call().await;
    worker.answer(&large_call, json!("x".repeat(20_000)));
    worker.answer(&small_call, json!("x".repeat(19_000)));

    assert_eq!(large.finish().await.ended(Outcome::Failed).code(), "result_too_large");
    small.finish().await.ended(Outcome::Ok);
}
