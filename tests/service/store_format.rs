//! What any earlier version stored opens whole. `tests/stores/` has one store for each format version; see its README.

use crate::support::*;

pub fn fixture(file: &str) -> std::path::PathBuf {
    repository().join("tests/stores/v1").join(file)
}

/// No config but the one pinned with the runs knows their agents.
pub async fn check_fixture(project: &Project, database: Option<&str>) -> Server {
    let model = Model::start(|_| text("done")).await;
    let server = Server::start(project.serving(&model).envs(database.map(|url| ("TENTER_DATABASE", url)))).await;
    let [unfinished, ended] = &server.runs().await[..] else { panic!("there are two runs") };

    let log = server.watch(&ended.run_id, 0).await.finish().await;
    let mut events = log.briefs();
    events.sort();
    assert_eq!(events.join("\n"), std::fs::read_to_string(fixture("ended.txt")).unwrap().trim());
    assert_eq!(written(&log.ended(Outcome::Ok).output), "Both are done.");
    assert_eq!(server.value(&ended.run_id, "notes").await.unwrap(), "note ".repeat(2000));
    assert_eq!((&*ended.labels["case"], &*ended.session_id), ("ended", "kept"));
    let by_new_columns = ListRunsRequest {
        profile: "lead".into(),
        outcome: Outcome::Ok.into(),
        config_hash: ended.config_hash.clone(),
        spawned_before: unfinished.spawn_time,
        ..ListRunsRequest::default()
    };
    assert_eq!(server.client().list_runs(by_new_columns).await.unwrap().into_inner().runs, std::slice::from_ref(ended));
    // The first read was of the whole log, and this is of the outline that it left.
    assert_eq!(server.get_run(&ended.run_id).await.run.as_ref(), Some(ended));

    let log = server.watch(&unfinished.run_id, 0).await.finish().await;
    assert_eq!(log.ended(Outcome::Ok).child_outcomes(), [("lead/quick", Outcome::Ok), ("lead/slow", Outcome::Ok)]);
    assert!(model.asked_by("quick").is_empty() && model.asked_by("slow")[0].holds("A steer that waits."));
    assert!(model.asked_by("slow")[0].holds("Slowly done."), "the memory of the first run");
    server
}

#[tokio::test]
async fn a_sqlite_store_of_version_1_opens_and_resumes() {
    check_fixture(&Project::solo("").file(".tenter/tenter.db", std::fs::read(fixture("tenter.db")).unwrap()), None)
        .await;
}

#[tokio::test]
async fn a_run_of_version_1_cannot_be_a_source_and_reading_its_folder_does_not_migrate_it() {
    let project = Project::solo("").file(".tenter/tenter.db", std::fs::read(fixture("tenter.db")).unwrap());
    let listed = project.tenter(&["runs", "--data", ".tenter"]).await;
    assert!(listed.code == 2 && listed.err.contains("store format 1"), "{listed}");
    assert_eq!(project.database().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));

    let server = check_fixture(&project, None).await;
    for Run { run_id, .. } in server.runs().await {
        for refusal in [server.fork(fork_at(&run_id, 3)).await, server.rerun(rerun_of(&run_id)).await] {
            assert!(refusal.as_ref().is_err_and(|status| status.message().contains("store format 1")));
            assert_eq!(reason(refusal), "SOURCE_NOT_USABLE");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgres_store_of_version_1_opens_and_resumes() {
    let postgres = Postgres::start();
    psql(&postgres.url, &["-f", fixture("postgres.sql").to_str().unwrap()]);
    let project = Project::solo("");
    let server = check_fixture(&project, Some(&postgres.url)).await;

    for run in server.runs().await {
        server.delete(&run.run_id).await.unwrap();
    }
    assert_eq!(postgres.sql("SELECT count(*) FROM tenter_pins"), "0");
}

#[tokio::test]
async fn a_newer_store_is_refused_and_left_as_it_is() {
    let project = Project::solo("").file(".tenter/tenter.db", std::fs::read(fixture("tenter.db")).unwrap());
    rusqlite::Connection::open(project.path(".tenter/tenter.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = std::fs::read(project.path(".tenter/tenter.db")).unwrap();
    let failed = project.tenter(&["serve", ".", "--listen", "127.0.0.1:0"]).await;
    assert!(failed.code == 2 && failed.err.contains("format version 99"), "{failed}");
    assert!(std::fs::read(project.path(".tenter/tenter.db")).unwrap() == before);
}
