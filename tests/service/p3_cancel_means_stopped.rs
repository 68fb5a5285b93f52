//! P3: a cancel reaches every descendant and model stream, and a spawn that races it does not escape.

use crate::support::*;

#[tokio::test]
async fn cancelling_a_root_of_thirteen_closes_all_nine_streams_before_it_returns() {
    let project = Project::team("budget: {max_parallel: 3}", "", &["middle"])
        .agent("middle", "kind: supervisor\nbackend: tools\nsub_agents: [leaf]")
        .agent("leaf", "kind: llm");
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", _) => plan(&["a middle", "b middle", "c middle"]),
        ("middle", 1) => calls([in_background("leaf"), delegate("leaf"), delegate("leaf")]),
        _ => held(),
    })
    .await;
    let server = project.serve(&model).await;
    for _ in 0..5 {
        let run = server.spawn(goal("go")).await;
        model.holding(9).await;
        assert_eq!(model.still_connected(), 9);

        let stopped = server.cancel(&run.id()).await;
        assert_eq!(model.still_connected(), 0);
        let log = run.finish().await;
        assert_eq!(
            (stopped.0.len(), stopped.paths("ended")),
            (13, log.paths("ended")),
            "the reply names all that stopped"
        );
        assert!(log.paths("ended").iter().all(|path| log.result_of(path).outcome() == Outcome::Cancelled));
        assert_eq!(log.result().summary, "cancelled: enough");
        model.holding(0).await;
    }
    assert_eq!(model.asked().len(), 5 * 13, "nothing is asked after a cancel");
}

#[tokio::test]
async fn spawns_that_race_a_cancel_are_stopped_or_refused() {
    let project = Project::team("budget: {max_parallel: 4}", "backend: tools", &["worker"]);
    let model = Model::start(|asked| {
        if (asked.agent(), asked.turn()) == ("lead", 1) { calls(vec![delegate("worker"); 3]) } else { held() }
    })
    .await;
    let server = project.serve(&model).await;
    for round in 0..40 {
        let mut run = server.spawn(goal("go")).await;
        // Each round cancels at another point of the start-up.
        for _ in 0..round % 12 {
            run.next().await;
        }
        let id = run.id();
        let mut client = server.client();
        let late =
            client.spawn(SpawnRequest { parent_thread_id: id.clone(), profile: "worker".into(), ..goal("late") });
        match tokio::join!(late, server.cancel(&id)).0 {
            Ok(child) => drop(Following::from(child).rest().await.ended(Outcome::Cancelled)),
            refusal => assert_eq!(reason(refusal), "THREAD_ENDED"),
        }
        let briefs = run.finish().await.briefs();
        let after_cancel = briefs.iter().skip_while(|brief| *brief != "lead stopping").skip(1);
        assert!(
            after_cancel.clone().all(|brief| brief.ends_with("_result") || brief.ends_with("ended")),
            "{briefs:#?}"
        );
        model.holding(0).await;
    }
}

#[tokio::test]
async fn one_child_can_be_stopped_or_corrected_without_touching_its_siblings() {
    let project =
        Project::team("budget: {max_parallel: 3}", "synthesize: false", &["stopped", "corrected", "untouched"]);
    let gate = Gate::default();
    let children = gate.clone();
    let model = Model::start(move |asked| match asked.agent() {
        "lead" => plan(&["a stopped", "b corrected", "c untouched"]),
        _ if asked.holds("in French") => text("bonjour"),
        _ => text("work so far").until(&children),
    })
    .await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { deltas: true, ..goal("go") }).await;
    while run.deltas.iter().filter(|delta| delta.text.ends_with("far")).count() < 3 {
        run.update().await.unwrap();
    }

    assert_eq!(
        server.cancel(&run.until("lead/stopped spawned").await.thread_id).await.briefs(),
        ["lead/stopped ended"]
    );
    assert!(
        server
            .steer(&run.until("lead/corrected spawned").await.thread_id, "in French", true)
            .await
            .unwrap()
            .delivered()
            .await
    );
    assert_eq!(model.still_connected(), 1);
    let Some(Kind::LlmResult(cut)) = run.until("lead/stopped llm_result").await.kind else { panic!() };
    assert_eq!(written(&cut.text), "work so far", "what it had written is kept");

    gate.open();
    let log = run.finish().await;
    assert_eq!(
        log.ended(Outcome::Partial).json()["outputs"],
        json!({"lead/corrected": {"text": "bonjour"}, "lead/untouched": {"text": "work so far"}})
    );
}

#[tokio::test]
async fn cancelling_an_ended_thread_returns_its_ending_and_writes_nothing() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("go")).await;
    assert_eq!(server.cancel(log.id()).await.0, log.0[log.0.len() - 1..]);
    assert_eq!(server.watch(log.id(), 0).await.rest().await, log);
}

#[tokio::test]
async fn a_run_outlives_its_stream_unless_it_asks_not_to() {
    let project = Project::solo("");
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let server = project.serve(&model).await;
    let free = server.spawn(goal("go")).await;
    let tied = server.spawn(SpawnRequest { cancel_on_disconnect: true, ..goal("go") }).await;
    let ids = [free.id(), tied.id()];
    model.holding(2).await;
    drop((free, tied));
    server.watch(&ids[1], 0).await.finish().await.ended(Outcome::Cancelled);
    gate.open();
    server.watch(&ids[0], 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_cancel_reaches_queued_threads_and_calls_that_wait_to_retry() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" => calls(vec![delegate("worker"); 2]),
        _ => status(429, "slow down").header("retry-after", "500"),
    })
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.until_asked(|asked| asked.agent() == "worker").await;
    assert_eq!(server.cancel(&run.id()).await.0.len(), 3);
    assert_eq!(run.finish().await.paths("started"), ["lead", "lead/worker"]);
}
