//! One stuck folder, model endpoint or backup delays only those who need it, and a server that is stuck says so.

use rustix::process::Resource;

use crate::support::*;

#[tokio::test]
async fn more_accepts_than_there_are_threads_queue_behind_a_slow_check() {
    let project = Project::new("workspaces: {repo: {path: repo, share: [gate]}}")
        .agent("solo", ALL_TOOLS)
        .file("repo/gate/closed", "");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "new")])])]).await;
    let server = project.serve(&model).await;
    let slow_once_edited = "test ! -e edited || { touch began; while test -e gate/closed; do sleep 0.05; done; }";
    let log = server.run(SpawnRequest { auto_accept: false, ..checked(&[slow_once_edited]) }).await;
    project.write("repo/edited", "");

    let accepts = futures::future::join_all((0..530).map(|_| server.accept(&log)));
    let meanwhile = async {
        let has_begun = || project.entries_in(".tenter/copies").into_iter().find(|path| path.ends_with("began"));
        eventually("the check begins", has_begun).await;
        // Each of these is behind all the Accepts on the connection, and needs a thread.
        for _ in 0..100 {
            assert_eq!(server.get_run(log.id()).await.last_seq, log.0.len() as u64);
        }
        assert!(server.is_serving("liveness").await);
        std::fs::remove_file(project.path("repo/gate/closed")).unwrap();
    };
    let (accepted, ()) = soon("every Accept", async { tokio::join!(accepts, meanwhile) }).await;
    assert!(accepted.into_iter().all(|change| change.unwrap().state() == ChangeState::Merged));
    assert_eq!(project.read("repo/b.txt"), "new");
}

#[tokio::test]
async fn liveness_fails_while_the_server_is_stuck() {
    let project = Project::solo("limits: {stuck_s: 0.5}");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let is_live = async |wanted| (server.is_serving("liveness").await == wanted).then_some(());
    let other_process = project.database();
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();

    let notice_and_free = async {
        until("liveness fails", async || is_live(false).await).await;
        assert!(!server.is_serving("readiness").await);
        other_process.execute_batch("COMMIT").unwrap();
    };
    let (log, ()) = tokio::join!(server.run(goal("g")), notice_and_free);
    log.ended(Outcome::Ok);
    until("liveness returns", async || is_live(true).await).await;
}

#[tokio::test]
async fn an_endpoint_that_hangs_leaves_slots_for_another_within_the_same_total() {
    let gate = Gate::default();
    let hanging = Model::start(|_| held()).await;
    let healthy = Model::playing([("b", vec![text("done").until(&gate)])]).await;
    let aliases = format!("{{a: {{base_url: '{}'}}, b: {{base_url: '{}'}}}}", hanging.url, healthy.url);
    let project = Project::new(&format!("llm: {{models: {aliases}}}\nlimits: {{model_calls: 8}}"))
        .agent("a", "kind: llm\nmodel: a")
        .agent("b", "kind: llm\nmodel: b");
    let server = project.serve_without_model().await;
    for _ in 0..12 {
        server.spawn(profile("a")).await.until("a started").await;
    }
    let runs = [server.spawn(profile("b")).await, server.spawn(profile("b")).await];
    healthy.holding(1).await;
    gate.open();
    for run in runs {
        run.finish().await.ended(Outcome::Ok);
    }
    assert!(hanging.most_open() + healthy.most_open() <= 8);
}

#[tokio::test]
async fn commits_go_on_while_runs_are_deleted_during_a_backup() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let backup = project.database();
    backup.execute_batch("BEGIN").unwrap();
    backup.query_row("SELECT count(*) FROM runs", [], |_| Ok(())).unwrap();

    // A delete that waited for the backup would give up only after ten seconds, so all of them would never end.
    let run_and_delete = async {
        for _ in 0..30 {
            server.delete(server.run(goal("g")).await.id()).await.unwrap();
        }
    };
    soon("the deletes", run_and_delete).await;
    assert_eq!(server.runs().await, []);
}

#[tokio::test]
async fn with_no_descriptors_left_the_listener_says_so_once_and_waits() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    server.set_limit(Resource::Nofile, Some(3));
    let complaints = || server.log.lock().unwrap().matches("cannot take new connections").count();
    let free = async {
        eventually("the complaint", || (complaints() > 0).then_some(())).await;
        server.set_limit(Resource::Nofile, None);
    };
    assert_eq!((tokio::join!(server.is_serving(""), free), complaints()), ((true, ()), 1));
}
