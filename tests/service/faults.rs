//! Real faults against the binary. `TENTER_KILLS` sets the rounds of the first test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, prlimit};
use tokio::task::JoinSet;

use crate::support::*;

fn team() -> Project {
    let header = format!("{POOL}\nbudget: {{max_parallel: 4}}");
    Project::team(&header, "backend: tools", &["payer", "writer"]).agent("payer", "kind: llm\nuse: [pay]")
}

async fn busy_model() -> Model {
    Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("payer"), delegate("writer"), delegate("payer")]),
        ("payer", 1) => calls([("pay", json!({}))]),
        _ => text("done"),
    })
    .await
}

#[derive(Default)]
struct Witnessed {
    events: BTreeMap<(String, u64), Event>,
    payments: Vec<String>,
}

/// Four callers who start one run after another, if `spawning`, and a worker. All stop when the server does.
async fn load(server: &Server, seen: &Arc<Mutex<Witnessed>>, spawning: bool) -> JoinSet<Option<()>> {
    let mut tasks = JoinSet::new();
    let mut worker = Worker::attach(server, offer()).await.unwrap();
    let paid = seen.clone();
    tasks.spawn(async move {
        loop {
            if let ToWorker::Call(call) = worker.next().await.ok()?? {
                paid.lock().unwrap().payments.push(call.call_id.clone());
                worker.answer(&call, json!("paid"));
            }
        }
    });
    for (mut client, seen) in (0..4).filter(|_| spawning).map(|_| (server.client(), seen.clone())) {
        tasks.spawn(async move {
            loop {
                let mut run = Following::from(client.spawn(goal("g")).await.ok()?);
                while let Some(update) = run.update().await.ok()? {
                    if let update::Kind::Event(event) = update {
                        seen.lock().unwrap().events.insert((event.run_id.clone(), event.seq), event);
                    }
                }
            }
        });
    }
    tasks
}

/// Waits for every run to end, and returns their logs.
async fn check_all(project: &Project, model: &Model, seen: &Arc<Mutex<Witnessed>>) -> Vec<Log> {
    let server = project.serve(model).await;
    let _worker = load(&server, seen, false).await;
    let mut logs = BTreeMap::new();
    let mut query = ListRunsRequest { page_size: 500, ..ListRunsRequest::default() };
    loop {
        let page = server.client().list_runs(query.clone()).await.unwrap().into_inner();
        for run in page.runs {
            logs.insert(run.run_id.clone(), server.watch(&run.run_id, 0).await.finish().await);
        }
        query.page_token = page.next_page_token;
        if query.page_token.is_empty() {
            break;
        }
    }
    let seen = seen.lock().unwrap();
    assert!(
        seen.events.iter().all(|((run, seq), event)| logs[run].0[*seq as usize - 1] == *event),
        "an event was lost"
    );
    assert_eq!(seen.payments.iter().collect::<BTreeSet<_>>().len(), seen.payments.len(), "a payment was repeated");
    for log in logs.values() {
        let is_answered =
            |event: &&Event| matches!(&event.kind, Some(Kind::LlmResult(result)) if result.error.is_none());
        assert!(log.0.iter().filter(is_answered).count() <= 7, "an answered call was made again");
        let is_excused = log.0.iter().any(|event| format!("{event:?}").contains("crashed 3 times"));
        assert!(log.result().outcome() == Outcome::Ok || is_excused, "{:#?}", log.result());
    }
    let begun: usize = logs.values().map(|log| log.paths("llm_call").len()).sum();
    assert!(model.asked().len() <= begun, "the model got a call that no log has");
    println!("{} runs, {} events seen, {} payments", logs.len(), seen.events.len(), seen.payments.len());
    logs.into_values().collect()
}

async fn until_more_is_seen(seen: &Mutex<Witnessed>, events: usize) {
    let before = seen.lock().unwrap().events.len();
    eventually("progress", || (seen.lock().unwrap().events.len() > before + events).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_at_random_moments_under_load_loses_and_repeats_nothing() {
    let project = team();
    let model = busy_model().await;
    let seen = Arc::default();
    let mut dice = fastrand::Rng::with_seed(9);
    for _ in 0..std::env::var("TENTER_KILLS").map_or(12, |rounds| rounds.parse().unwrap()) {
        let server = project.serve(&model).await;
        let tasks = load(&server, &seen, true).await;
        until_more_is_seen(&seen, dice.usize(..250)).await;
        tokio::time::sleep(Duration::from_micros(dice.u64(..5000))).await;
        server.crash().await;
        tasks.join_all().await;
    }
    assert!(check_all(&project, &model, &seen).await.iter().any(|log| !log.paths("resumed").is_empty()));
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_under_load_cuts_off_no_side_effect_and_every_run_resumes() {
    let project = team();
    let model = busy_model().await;
    let seen = Arc::default();
    for _ in 0..3 {
        let server = project.serve(&model).await;
        let tasks = load(&server, &seen, true).await;
        until_more_is_seen(&seen, 150).await;
        server.stop().await;
        tasks.join_all().await;
    }
    for log in check_all(&project, &model, &seen).await {
        assert_eq!([log.statuses("lead/payer"), log.statuses("lead/payer#2")], [[ToolStatus::Ok]; 2]);
    }
}

#[tokio::test]
async fn with_the_disk_full_nothing_starts_health_says_so_cancel_bites_and_then_all_goes_on() {
    let project = Project::solo("");
    let gate = Gate::default();
    let waiting = text("late").until(&gate);
    let model = Model::start(move |asked| if asked.holds("hang") { held() } else { waiting.clone() }).await;
    // No file may grow past the limit on its size, which needs no privilege as a full file system would.
    let mut command = isolated("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$@\"", "-", env!("CARGO_BIN_EXE_tenter")]).current_dir(project.path(""));
    let server = Server::start(command.args(project.serving(&model).as_std().get_args())).await;
    let leave_room = |current| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let doomed = server.spawn(goal("hang")).await;
    let patient = server.spawn(goal("g")).await;
    model.holding(2).await;

    leave_room(Some(1));
    assert_eq!(reason(server.client().spawn(goal("g")).await), "STORE_UNAVAILABLE");
    server.until_ready(false).await;
    assert!(server.is_serving("liveness").await);
    let id = doomed.id();
    let (stopped, ()) = tokio::join!(server.cancel(&id), async {
        model.holding(1).await;
        gate.open();
        model.holding(0).await;
        leave_room(None);
    });

    stopped.ended(Outcome::Cancelled);
    patient.finish().await.ended(Outcome::Ok);
    server.until_ready(true).await;
    server.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!((server.runs().await.len(), model.asked().len()), (3, 3));
}

#[tokio::test]
async fn a_damaged_database_stops_start_up_and_is_left_as_it_is() {
    let project = Project::solo("").file(".tenter/tenter.db", "not a database, but somebody's file".repeat(100));
    let failed = project.tenter(&["serve", ".", "--listen", "127.0.0.1:0"]).await;
    assert!(failed.code == 2 && failed.err.contains("damaged"), "{failed}");
    assert!(project.read(".tenter/tenter.db").starts_with("not a database"));
}

#[tokio::test]
async fn one_damaged_run_keeps_no_other_from_resuming() {
    let project = Project::solo("");
    let gate = Gate::default();
    let model = Model::playing([("solo", vec![text("late").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let damaged = server.spawn(goal("g")).await.id();
    let whole = server.spawn(goal("g")).await.id();
    model.holding(2).await;
    server.crash().await;
    gate.open();
    let db = rusqlite::Connection::open(project.path(".tenter/tenter.db")).unwrap();
    db.execute("UPDATE events SET record = x'ffff' WHERE run = 1 AND seq = 2", []).unwrap();

    let server = project.serve(&model).await;
    server.watch(&whole, 0).await.finish().await.ended(Outcome::Ok);
    assert_eq!(reason(server.value(&damaged, "k").await), "STORE_DAMAGED");
}

#[tokio::test]
async fn a_watcher_that_never_reads_holds_up_no_run_and_loses_its_place() {
    let project = Project::team(
        "limits: {watchers: 2, stalled_send_s: 0.2, heartbeat_s: 0.2}\nbudget: {max_parallel: 8}",
        "backend: tools",
        &["a"],
    );
    let model =
        Model::playing([("lead", vec![calls(vec![delegate("a"); 20])]), ("a", vec![text("x".repeat(200_000))])]).await;
    let server = project.serve(&model).await;
    let mut deaf = Server::at(&server.address).await.spawn(goal("g")).await;
    let id = deaf.id();
    let mut second = server.watch(&deaf.id(), 0).await;
    until("the run ends", async || (server.runs().await[0].outcome() == Outcome::Ok).then_some(())).await;

    let watch = async || server.client().watch(WatchRequest { thread_id: id.clone(), ..Default::default() }).await.ok();
    let places = (until("a place", async || watch().await).await, until("a place", async || watch().await).await);
    drop(places);
    assert_eq!(reason(deaf.drain().await.and(second.drain().await)), "STREAM_STALLED");
}
