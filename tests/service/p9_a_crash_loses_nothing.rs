//! P9: runs resume, and a call whose result is logged is never made again.

use std::collections::BTreeMap;

use crate::support::*;

/// A router over two `tools` supervisors, whose leaves wait at `gate` if they are `slow`.
async fn tree(header: &str, gate: &Gate) -> (Project, Model) {
    let project = Project::team(header, "", &["middle"])
        .agent("middle", "kind: supervisor\nbackend: tools\nsub_agents: [quick, slow]")
        .agent("quick", "kind: llm")
        .agent("slow", "kind: llm");
    let gate = gate.clone();
    let model = Model::start(move |asked| {
        let task = |agent: &str| ("delegate", json!({"agent": agent, "goal": format!("{agent} {}", asked.content(1))}));
        match (asked.agent(), asked.turn()) {
            ("lead", _) if asked.is_plan() => plan(&["a middle", "b middle @a"]),
            ("middle", 1) => calls([task("quick"), task("slow")]),
            ("slow", _) => text("slow work").until(&gate),
            (name, _) => text(format!("{name} work")),
        }
    });
    (project, model.await)
}

fn times_asked(model: &Model) -> BTreeMap<String, usize> {
    let mut times = BTreeMap::new();
    model.asked().iter().for_each(|asked| *times.entry(asked.body.to_string()).or_default() += 1);
    times
}

#[tokio::test]
async fn after_kill_9_the_run_finishes_and_only_the_call_that_was_cut_is_made_again() {
    let gate = Gate::default();
    // Exactly the calls that the run needs, so a ledger that forgot or counted twice would show.
    let (project, model) = tree("budget: {max_parallel: 2, max_llm_calls: 10}", &gate).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("lead/middle tool_result").await;
    model.holding(1).await;
    server.crash().await;
    assert!(run.drain().await.is_err());

    gate.open();
    let log = project.serve(&model).await.watch(&run.id(), 0).await.finish().await;
    assert_eq!(log.ended(Outcome::Ok).usage.unwrap().llm_calls, 10);
    assert_eq!(log.0[..run.log.0.len()], run.log.0, "what a client saw is a prefix of the log");
    assert_eq!((log.paths("spawned").len(), log.paths("tool_call").len(), log.paths("resumed").len()), (7, 4, 1));
    let repeated: Vec<String> =
        times_asked(&model).into_iter().filter(|(_, times)| *times > 1).map(|(body, _)| body).collect();
    assert!(matches!(&repeated[..], [only] if only.contains("I am slow")), "{repeated:#?}");
}

#[tokio::test]
async fn a_crash_after_any_event_repeats_no_call_whose_result_was_logged() {
    let gate = Gate::default();
    gate.open();
    let (project, model) = tree("budget: {max_parallel: 2}", &gate).await;
    let server = project.serve(&model).await;
    let whole = server.run(goal("go")).await;
    let asked_once = times_asked(&model);
    server.stop().await;

    // Where a commit can end: not inside a wave, or between an event and the starts or settlings that it brings.
    let store = || rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    let original: Vec<(i64, Vec<u8>)> = store()
        .prepare("SELECT seq, record FROM events")
        .unwrap()
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
        .unwrap()
        .flatten()
        .collect();
    for kept in (1..whole.0.len()).filter(|kept| {
        !matches!(whole.0[*kept].kind, Some(Kind::Started(_)))
            && !matches!(whole.0[kept - 1].kind, Some(Kind::Spawned(_)))
    }) {
        let db = store();
        db.execute_batch("BEGIN; DELETE FROM events; UPDATE runs SET state = 2").unwrap();
        original[..kept].iter().for_each(|(seq, record)| {
            assert_eq!(db.execute("INSERT INTO events VALUES (1, ?, ?)", (seq, record)), Ok(1))
        });
        db.execute_batch("COMMIT").unwrap();

        let before = model.asked().len();
        let server = project.serve(&model).await;
        let log = server.watch(whole.id(), 0).await.finish().await;
        server.crash().await;
        let logged = Log(whole.0[..kept].to_vec()).paths("llm_result").len();
        assert_eq!(model.asked().len() - before, 10 - logged, "after {}", brief(&whole.0[kept - 1]));
        assert_eq!(
            (log.ended(Outcome::Ok).json(), log.paths("spawned")),
            (whole.result().json(), whole.paths("spawned"))
        );
    }
    assert!(times_asked(&model).keys().eq(asked_once.keys()), "a resumed thread asks just what it would have asked");
}

#[tokio::test]
async fn steers_survive_a_crash_delivered_or_not() {
    let project = Project::solo("");
    let gate = Gate::default();
    let second = gate.clone();
    let model = Model::start(move |asked| match (asked.holds("early"), asked.holds("late")) {
        (false, _) => held(),
        (true, false) => text("first").until(&second),
        (true, true) => text("second").until(&Gate::default()),
    })
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    let early = server.steer(&run.id(), "early", true).await.unwrap();
    model.until_asked(|asked| asked.holds("early")).await;
    server.steer(&run.id(), "late", false).await.unwrap();
    gate.open();
    assert!(early.delivered().await);
    let cut = model.until_asked(|asked| asked.holds("late")).await;
    server.crash().await;

    let model = Model::start(|_| text("resumed")).await;
    let log = project.serve(&model).await.watch(&run.id(), 0).await.finish().await;
    assert_eq!(model.asked().iter().map(|asked| &asked.body).collect::<Vec<_>>(), [&cut.body]);
    let delivered =
        |event: &&Event| matches!(event.kind, Some(Kind::SteerSettled(SteerSettled { delivered: Some(true), .. })));
    assert_eq!(log.0.iter().filter(delivered).count(), 2);
}

#[tokio::test]
async fn a_resumed_run_keeps_the_config_that_it_started_with() {
    let gate = Gate::default();
    let (project, model) = tree("", &gate).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    server.crash().await;

    std::fs::remove_dir_all(project.path("agents")).unwrap();
    let project = project.agent("newcomer", "kind: llm");
    gate.open();
    let server = project.serve(&model).await;
    assert_eq!(server.watch(&run.id(), 0).await.finish().await.ended(Outcome::Ok).usage.unwrap().agent_runs, 7);
    assert_eq!(server.run(goal("go")).await.paths("spawned"), ["newcomer"]);
}

#[tokio::test]
async fn three_crashes_without_progress_end_a_thread_and_keep_finished_work() {
    let project = Project::team("", "backend: rules", &["quick", "poison"]);
    let model = Model::start(|asked| if asked.agent() == "quick" { text("kept") } else { held() }).await;
    let mut server = project.serve(&model).await;
    let id = server.spawn(goal("go")).await.id();
    for crash in 1..=3 {
        model.holding(1).await;
        server.crash().await;
        model.holding(0).await;
        assert_eq!(model.asked_by("poison").len(), crash);
        server = project.serve(&model).await;
    }
    let log = server.watch(&id, 0).await.finish().await;
    assert_eq!(log.result_of("lead/poison").code(), "cannot_resume");
    assert_eq!(log.ended(Outcome::Partial).json()["outputs"]["lead/quick"]["text"], "kept");
}

#[tokio::test]
async fn an_orderly_shutdown_ends_streams_unavailable_and_is_no_crash() {
    let project = Project::solo("limits: {drain_s: 0.01}");
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let request = SpawnRequest { request_id: "r".into(), cancel_on_disconnect: true, ..goal("go") };
    for _ in 0..4 {
        let server = project.serve(&model).await;
        let mut run = server.spawn(request.clone()).await;
        model.holding(1).await;
        server.stop().await;
        assert_eq!(refused(run.drain().await), (Code::Unavailable, "SHUTTING_DOWN".into(), String::new()));
        model.holding(0).await;
    }
    gate.open();
    project.serve(&model).await.run(request).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_drain_lets_calls_in_flight_finish_and_starts_no_more() {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    let project = Project::team("", "backend: rules", &["first", "second"]);
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let server = project.serve(&model).await;
    let mut health =
        HealthClient::new(server.channel.clone()).watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;

    server.terminate().await;
    while health.message().await.unwrap().unwrap().status() != ServingStatus::NotServing {}
    assert_eq!(reason(server.client().spawn(goal("more")).await), "SHUTTING_DOWN");
    gate.open();
    drop(health);
    server.exited().await;
    assert_eq!(model.asked().len(), 1);

    project.serve(&model).await.watch(&run.id(), 0).await.finish().await.ended(Outcome::Ok);
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn a_data_folder_has_one_server_and_refuses_a_newer_format() {
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let second = output(&mut project.serving(&model)).await;
    assert!(second.code == 2 && second.err.contains("another server is using it"), "{second}");
    server.stop().await;

    rusqlite::Connection::open(project.path(".tenter/tenter.db"))
        .unwrap()
        .execute_batch("PRAGMA user_version = 99")
        .unwrap();
    let older = output(&mut project.serving(&model)).await;
    assert!(older.code == 2 && older.err.contains("format version 99"), "{older}");
}
