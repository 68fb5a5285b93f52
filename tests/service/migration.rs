//! From store format 1 to 2: all or nothing, and never under a process of the earlier release.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::store_format::{check_fixture, fixture};
use crate::support::*;

const SERVE: [&str; 4] = ["serve", ".", "--listen", "127.0.0.1:0"];
/// How a replica of format 1 takes its lease.
const JOIN_AS_RELEASED: &str =
    "INSERT INTO tenter_replicas (address, expires_at) VALUES ('ADDRESS', clock_timestamp() + interval '1 hour')";

fn sqlite_of_format_1() -> Project {
    Project::solo("").file(".tenter/tenter.db", std::fs::read(fixture("tenter.db")).unwrap())
}

fn postgres_of_format_1() -> Postgres {
    let postgres = Postgres::start();
    psql(&postgres.url, &["-f", fixture("postgres.sql").to_str().unwrap()]);
    postgres
}

fn format_of(project: &Project) -> i64 {
    project.database().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

async fn until_it_says(process: &mut Child, words: &str) {
    let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
    while !soon(words, lines.next_line()).await.unwrap().expect("it goes on").contains(words) {}
}

#[tokio::test]
async fn a_kill_during_the_migration_of_sqlite_loses_nothing() {
    let project = sqlite_of_format_1();
    // The second run's row is never done, and by then more is written than the cache holds.
    let endless = "CREATE TABLE filler (bytes); CREATE TRIGGER endless AFTER UPDATE ON runs WHEN new.no = 2 BEGIN
        INSERT INTO filler VALUES (randomblob(4000000));
        SELECT count(*) FROM (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n); END";
    project.database().execute_batch(endless).unwrap();
    let mut migrating = project.command(&SERVE).spawn().unwrap();
    let written = || project.path(".tenter/tenter.db-wal").metadata().ok().filter(|log| log.len() > 1_000_000);
    eventually("the migration is half done", written).await;
    migrating.kill().await.unwrap();

    assert_eq!(format_of(&project), 1);
    project.database().execute_batch("DROP TRIGGER endless").unwrap();
    check_fixture(&project, None).await;
    assert_eq!(format_of(&project), 2);
}

#[tokio::test]
async fn a_mistyped_command_does_not_migrate_the_store() {
    let project = sqlite_of_format_1();
    for command in [
        "serve . --listen 127.0.0.1:0 --tls-cert absent --tls-key absent",
        "serve . --listen 127.0.0.1:0 --tokens absent",
        "run . goal --profile absent",
        "run . goal --input name=absent.txt",
    ] {
        let done = project.tenter(&command.split(' ').collect::<Vec<_>>()).await;
        assert!(done.code == 2 && done.err.contains("absent"), "{done}");
        assert_eq!(format_of(&project), 1, "{command}");
    }
}

#[tokio::test]
async fn sqlite_is_migrated_only_once_the_earlier_release_has_exited() {
    let project = sqlite_of_format_1().file(".tenter/owners/earlier", "");
    let earlier = std::fs::File::open(project.path(".tenter/owners/earlier")).unwrap();
    earlier.lock().unwrap();
    let mut waiting = project.command(&SERVE).stderr(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    until_it_says(&mut waiting, "until the earlier release of Tenter that uses it has exited (processes: 1)").await;
    assert_eq!(format_of(&project), 1);

    drop(earlier);
    let mut said = BufReader::new(waiting.stdout.take().unwrap()).lines();
    assert!(soon("it listens", said.next_line()).await.unwrap().unwrap().starts_with("listening on"));
    assert_eq!(format_of(&project), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_kill_during_the_migration_of_postgres_loses_nothing() {
    let postgres = postgres_of_format_1();
    postgres.sql(
        "DELETE FROM tenter_replicas;
         CREATE FUNCTION hang() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END' LANGUAGE plpgsql;
         CREATE TRIGGER endless AFTER UPDATE OF summary ON tenter_runs EXECUTE FUNCTION hang()",
    );
    let project = Project::solo("");
    // It listens although the migration is not done, so that no probe has it restarted.
    let migrating = Server::start(project.command(&SERVE).env("TENTER_DATABASE", &postgres.url)).await;
    assert!(migrating.is_serving("liveness").await);
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the migration is half done", || {
        (postgres.sql(&format!("SELECT count(*) {sleeper}")) == "1").then_some(())
    })
    .await;
    migrating.crash().await;
    // The database would notice the lost connection only after its sleep.
    postgres.sql(&format!("SELECT pg_terminate_backend(pid) {sleeper}"));

    postgres.sql("DROP TRIGGER endless ON tenter_runs");
    assert_eq!(postgres.sql("SELECT version FROM tenter_format"), "1");
    check_fixture(&project, Some(&postgres.url)).await;
}

/// A server on a store of its own stands for the earlier release. `tests/rolling` has the real one.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_is_ready_and_passes_calls_on_while_it_waits_to_migrate() {
    let postgres = postgres_of_format_1();
    let model = Model::start(|_| text("done")).await;
    let elsewhere = Project::solo(POOL);
    let earlier = elsewhere.serve(&model).await;
    postgres.sql(&JOIN_AS_RELEASED.replace("ADDRESS", &format!("http://{}", earlier.address)));

    let project = Project::solo(POOL);
    let waiting = Server::start(project.serving(&model).env("TENTER_DATABASE", &postgres.url)).await;
    waiting.until_logged(&format!("passing calls on to them meanwhile: http://{}", earlier.address)).await;
    assert!(waiting.is_serving("readiness").await);
    let log = waiting.run(goal("g")).await;
    assert_eq!(earlier.runs().await[0].run_id, log.id());
    assert_eq!(waiting.runs().await[0].run_id, log.id());
    let by_profile = ListRunsRequest { profile: "solo".into(), ..ListRunsRequest::default() };
    let not_yet = (Code::Unavailable, "STORE_UNAVAILABLE".into(), "profile".into());
    assert_eq!(refused(waiting.client().list_runs(by_profile).await), not_yet);
    assert_eq!(refused(waiting.client().spawn(message("g")).await).2, "conversation_id");
    let policy = Some(Policy { hosts: Some(Names::default()), ..Policy::default() });
    let narrowed = SetPolicyRequest { thread_id: "any".into(), policy: policy.clone() };
    assert_eq!(refused(waiting.client().set_policy(narrowed).await).2, "policy.hosts");
    assert_eq!(refused(waiting.client().spawn(SpawnRequest { policy, ..goal("g") }).await).2, "policy.hosts");
    let table = Table { format: TableFormat::Csv.into(), data: "a".into(), settings: Some(Box::default()) };
    let with_settings = with_input("a", Value { kind: Some(value::Kind::Table(table)) });
    assert_eq!(refused(waiting.client().spawn(with_settings).await).2, "table.settings");
    assert_eq!(refused(waiting.client().revert(RevertRequest { run_id: "any".into() }).await).2, "Revert");
    assert_eq!(refused(waiting.patch_between("any", 0, 3).await).2, "at_seq");
    assert_eq!(reason(waiting.patch_between(log.id(), 0, 0).await), "NO_CHANGE");
    assert_eq!(refused(waiting.client().get_table(GetTableRequest::default()).await).2, "GetTable");
    let edit = ApproveRequest { approval_id: "run-5".into(), arguments: "{}".into(), ..ApproveRequest::default() };
    assert_eq!(refused(waiting.client().approve(edit).await), (Code::Unavailable, not_yet.1, "arguments".into()));
    assert_eq!(reason(waiting.delete_conversation().await), "STORE_UNAVAILABLE");
    assert_eq!(reason(waiting.prompt(log.id(), 3).await), "PROMPT_NOT_RECORDED");
    let worker = Worker::attach(&waiting, offer()).await.unwrap();
    assert_eq!(postgres.sql("SELECT version FROM tenter_format"), "1");

    drop(worker);
    earlier.stop().await;
    let (runs, ()) = tokio::join!(waiting.runs(), async { drop(postgres.sql("DELETE FROM tenter_replicas")) });
    assert_eq!(runs.len(), 2, "the call waited for the migration");
    waiting.watch(&runs[0].run_id, 0).await.finish().await.ended(Outcome::Ok);
    let joined = isolated("psql").args([&postgres.url, "-c", JOIN_AS_RELEASED]).output().await.unwrap();
    assert!(String::from_utf8_lossy(&joined.stderr).contains("violates not-null constraint"), "{joined:?}");
}

/// So a later build can add to format 2 while this one serves.
#[tokio::test]
async fn columns_that_a_later_build_adds_are_left_alone() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    project.serve(&model).await.stop().await;
    for table in ["runs", "events", "labels", "pins", "receipts", "memories", "values"] {
        match project.shared_database_url() {
            Some(url) => project.run_sql(&url, &format!("ALTER TABLE tenter_{table} ADD COLUMN later text")),
            None => {
                let table = table.replace("values", "large_values");
                project.database().execute_batch(&format!("ALTER TABLE {table} ADD COLUMN later TEXT")).unwrap();
            }
        }
    }
    let server = project.serve(&model).await;
    let request = SpawnRequest {
        request_id: "r".into(),
        session_id: "s".into(),
        labels: [("key".into(), "value".into())].into(),
        ..with_input("large", text_value("word ".repeat(5000)))
    };
    let log = server.run(request).await;
    log.ended(Outcome::Ok);
    server.delete(log.id()).await.unwrap();
}
