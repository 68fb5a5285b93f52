//! P5: events are numbered from 1 across the tree, are on disk before anyone hears of them, and can be read again.

use crate::support::*;

async fn diamond() -> (Project, Model) {
    let project = Project::team("budget: {max_parallel: 2}", "", &["left", "right", "join"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" if asked.is_plan() => plan(&["l left", "r right", "j join @l @r"]),
        name => text(format!("words from {name}")),
    });
    (project, model.await)
}

#[tokio::test]
async fn watch_from_every_cursor_returns_exactly_the_rest_of_the_log() {
    let (project, model) = diamond().await;
    let server = project.serve(&model).await;
    let log = server.run(goal("go")).await;
    log.ended(Outcome::Ok);
    assert!(model.asked_by("join")[0].holds("[lead/left]\nwords from left\n\n[lead/right]\nwords from right"));

    for cursor in 0..log.0.len() {
        assert_eq!(server.watch(log.id(), cursor as u64).await.rest().await.0, log.0[cursor..]);
    }
    for cursor in [log.0.len() as u64, u64::MAX] {
        assert_eq!(
            server.watch(log.id(), cursor).await.rest().await.0,
            log.0[log.0.len() - 1..],
            "the ending is sent again"
        );
    }
    let left: Vec<Event> = log.0.iter().filter(|event| event.path == "lead/left").cloned().collect();
    assert_eq!(server.watch(&left[0].thread_id, 0).await.rest().await.0, left);
}

#[tokio::test]
async fn watchers_that_join_at_any_moment_of_a_live_run_miss_nothing() {
    let (project, model) = diamond().await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    let mut watchers = Vec::new();
    while let Some(event) = run.next().await {
        watchers.push((event.seq as usize / 2, server.watch(&event.run_id, event.seq / 2).await));
    }
    for (cursor, watcher) in watchers {
        assert_eq!(watcher.rest().await.0, run.log.0[cursor..]);
    }
}

#[tokio::test]
async fn a_repeated_request_id_replays_with_no_new_model_call() {
    let (project, model) = diamond().await;
    let server = project.serve(&model).await;
    let request = SpawnRequest { request_id: "once".into(), ..goal("go") };
    let logs = futures::future::join_all((0..8).map(|_| server.run(request.clone()))).await;
    server.stop().await;

    let server = project.serve(&model).await;
    let later = server.run(SpawnRequest { deltas: true, ..request.clone() }).await;
    assert!(logs.iter().all(|log| *log == later));
    assert_eq!((model.asked().len(), server.runs().await.len()), (5, 1));
    let other = SpawnRequest { request_id: "once".into(), ..goal("something else") };
    assert_eq!(
        refused(server.client().spawn(other).await),
        (Code::AlreadyExists, "REQUEST_ID_REUSED".into(), "request_id".into())
    );
}

#[tokio::test]
async fn deltas_change_no_request_charge_or_event() {
    let (project, model) = diamond().await;
    let server = project.serve(&model).await;
    let one_at_a_time =
        SpawnRequest { budget: Some(Budget { max_parallel: Some(1), ..Budget::default() }), ..goal("go") };
    let mut seen = Vec::new();
    let mut streamed = Vec::new();
    for deltas in [false, true] {
        let mut run = server.spawn(SpawnRequest { deltas, ..one_at_a_time.clone() }).await;
        run.drain().await.unwrap();
        let timeless: Vec<Event> = run.log.0.iter().map(|event| Event { time: None, ..event.clone() }).collect();
        seen.push(format!("{timeless:?}").replace(&run.id(), "RUN"));
        streamed.push(run.deltas);
    }
    assert_eq!(seen[0], seen[1]);
    let bodies: Vec<Json> = model.asked().into_iter().map(|asked| asked.body).collect();
    assert_eq!(bodies[..5], bodies[5..]);

    assert!(streamed[0].is_empty());
    let mut joined = String::new();
    for delta in streamed[1].iter().filter(|delta| delta.path == "lead/join") {
        assert_eq!((delta.attempt, delta.offset), (1, joined.len() as u64));
        joined += &delta.text;
    }
    assert_eq!(joined, "words from join");
}

#[tokio::test]
async fn nobody_hears_of_an_event_until_it_is_on_disk_and_a_cancel_still_kills() {
    let project = Project::solo("limits: {heartbeat_s: 0.05}");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("solo llm_call").await;
    model.holding(1).await;

    let rival = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let id = run.id();
    let while_locked = async {
        model.holding(0).await;
        for _ in 0..5 {
            assert_eq!(
                run.update().await.unwrap(),
                Some(update::Kind::Heartbeat(Heartbeat { seq: 3, ..Heartbeat::default() }))
            );
        }
        rival.execute_batch("ROLLBACK").unwrap();
    };
    tokio::join!(server.cancel(&id), while_locked);
    run.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_watcher_that_does_not_read_holds_nothing_up_and_loses_no_event() {
    let project = Project::team("budget: {max_parallel: 8, max_delegations: 50}", "backend: tools", &["worker"]);
    let long = text("x".repeat(200_000));
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(vec![delegate("worker"); 40]),
        ("lead", _) => text("done"),
        _ => long.clone(),
    })
    .await;
    let server = project.serve(&model).await;
    let idle = Server::at(&server.address).await.spawn(SpawnRequest { deltas: true, ..goal("go") }).await;
    let log = server.watch(&idle.id(), 0).await.finish().await;
    assert!(idle.finish().await == log);
}

#[tokio::test]
async fn no_follow_closes_at_the_present_and_a_cursor_from_the_future_is_refused() {
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("solo llm_call").await;
    let watch = async |after_seq| {
        server.client().watch(WatchRequest { thread_id: run.id(), after_seq, no_follow: true, deltas: false }).await
    };
    assert_eq!(Following::from(watch(1).await.unwrap()).rest().await.0, run.log.0[1..]);
    assert_eq!(Following::from(watch(3).await.unwrap()).rest().await.0, []);
    assert_eq!(refused(watch(4).await), (Code::OutOfRange, "CURSOR_AHEAD".into(), "after_seq".into()));
}

#[tokio::test]
async fn while_commits_fail_nothing_starts_reads_go_on_and_afterwards_so_does_the_work() {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    let project = Project::solo("");
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;

    let db = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    db.execute_batch("CREATE TRIGGER no_room BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'disk full'); END")
        .unwrap();
    assert_eq!(reason(server.client().spawn(goal("refused")).await), "STORE_UNAVAILABLE");
    gate.open();
    let mut health =
        HealthClient::new(server.channel.clone()).watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    while soon("health", health.message()).await.unwrap().unwrap().status() != ServingStatus::NotServing {}
    assert_eq!(server.get_run(&run.id()).await.last_seq, 3, "only what is on disk is shown");

    db.execute_batch("DROP TRIGGER no_room").unwrap();
    run.finish().await.ended(Outcome::Ok);
    assert_eq!((model.asked().len(), server.runs().await.len()), (1, 1));
}

#[tokio::test]
async fn a_threads_first_model_call_shares_the_commit_that_starts_it() {
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let db = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    db.execute_batch(
        "CREATE TRIGGER no_call BEFORE INSERT ON events WHEN new.seq = 3 BEGIN SELECT RAISE(ABORT, 'disk full'); END",
    )
    .unwrap();
    assert_eq!(reason(server.client().spawn(goal("go")).await), "STORE_UNAVAILABLE");
    assert_eq!((model.asked().len(), server.runs().await.len()), (0, 0));
}

#[tokio::test]
async fn a_read_that_waits_for_a_commit_is_answered_when_that_commit_fails() {
    let project = Project::solo("");
    let gate = Gate::default();
    let model = Model::answering([text("done").until(&gate)]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("go")).await.id();
    model.holding(1).await;

    // This lock holds up the commit of the answer, and reads in the run's owner wait behind that.
    let db = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    gate.open();
    let mut read = Box::pin(server.get_run(&id));
    soon("a read waits", async {
        while tokio::time::timeout(std::time::Duration::from_millis(300), &mut read).await.is_ok() {
            read = Box::pin(server.get_run(&id));
        }
    })
    .await;
    let fail = "CREATE TRIGGER no_room BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'disk full'); END; COMMIT";
    db.execute_batch(fail).unwrap();
    assert_eq!(soon("the read is answered", read).await.last_seq, 3);
}
