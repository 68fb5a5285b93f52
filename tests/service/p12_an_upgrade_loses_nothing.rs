//! P12. A run that a build cannot replay is parked untouched, and a build that can takes it up.
//!
//! Another build is made here by changing the log, which looks the same to the one that reads it.

use prost::Message;

use crate::support::*;

const COMMAND: &str = "turn/1/call/0";

/// A run that a crash cut off. Its command has appended a line, and its second model call was in flight.
struct Crashed {
    project: Project,
    model: Model,
    gate: Gate,
    id: String,
    log: Vec<Vec<u8>>,
}

async fn crashed(header: &str) -> Crashed {
    let project = Project::coder(header);
    let gate = Gate::default();
    let model = Model::playing([("solo", vec![calls([shell("echo ran >> a.txt")]), text("done").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(SpawnRequest { auto_accept: true, ..goal("g") }).await.id();
    model.holding(1).await;
    server.crash().await;
    let log = project.stored_log();
    Crashed { project, model, gate, id, log }
}

fn renamed(log: &[Vec<u8>], from: &str, to: &str) -> Vec<Vec<u8>> {
    let rename = |(encoded, record): (&Vec<u8>, Record)| {
        if record.key == from { with_key(encoded, to) } else { encoded.clone() }
    };
    let changed: Vec<_> = log.iter().zip(decoded(log)).map(rename).collect();
    assert_ne!(changed, log, "there is no step {from}");
    changed
}

/// An event of the kind numbered 999, after the last.
fn with_unknown_event(log: &[Vec<u8>], replayable_from_engine: Option<u32>) -> Vec<Vec<u8>> {
    let last = decoded(log).pop().unwrap().event;
    let mut event = Event { seq: last.seq + 1, kind: None, ..last }.encode_to_vec();
    prost::encoding::string::encode(999, &"news".to_owned(), &mut event);
    let mut record = Vec::new();
    prost::encoding::bytes::encode(1, &event, &mut record);
    if let Some(engine) = replayable_from_engine {
        prost::encoding::uint32::encode(16, &engine, &mut record);
    }
    log.iter().cloned().chain([record]).collect()
}

impl Crashed {
    /// Starts a server on `log`, which must park the run for this reason and leave the log as it is.
    async fn park(&self, log: &[Vec<u8>], reason: &str) -> Server {
        self.project.replace_log(log);
        let asked = self.model.asked().len();
        let server = self.project.serve(&self.model).await;
        let run = server.until_parked(&self.id).await;
        assert!(run.parked_reason.contains(reason), "{}", run.parked_reason);
        assert_eq!(self.project.stored_log(), log);
        assert_eq!(self.model.asked().len(), asked);
        server
    }

    async fn finishes_with_its_own_log(self) {
        self.project.replace_log(&self.log);
        self.gate.open();
        let server = self.project.serve(&self.model).await;
        server.watch(&self.id, 0).await.finish().await.ended(Outcome::Ok);
        assert_eq!(self.project.read("repo/a.txt"), "one\nran\n");
        assert_eq!(self.model.asked().len(), 3);
        assert_eq!(server.runs().await[0].parked_reason, "");
    }

    async fn parked(&self) -> Server {
        self.park(&renamed(&self.log, COMMAND, "turn/1/tool/0"), "`turn/1/tool/0`").await
    }
}

#[tokio::test]
async fn a_renamed_step_parks_the_run_until_the_name_is_back() {
    let run = crashed("").await;
    // More starts than the crashes that a thread is allowed.
    for _ in 0..4 {
        run.parked().await.crash().await;
    }
    run.finishes_with_its_own_log().await;
}

#[tokio::test]
async fn a_step_of_another_kind_parks_the_run() {
    let run = crashed("").await;
    let swapped = renamed(&renamed(&run.log, "turn/1", "spare"), COMMAND, "turn/1");
    run.park(&swapped, "`turn/1` is a ModelCall in this build, and a ToolCall in the log").await.stop().await;
    run.finishes_with_its_own_log().await;
}

#[tokio::test]
async fn an_unknown_event_parks_the_run_until_it_is_gone() {
    let run = crashed("").await;
    let log = with_unknown_event(&run.log, None);
    let server = run.park(&log, "is of a kind that this build does not know").await;
    let request = WatchRequest { thread_id: run.id.clone(), no_follow: true, ..WatchRequest::default() };
    assert_eq!(Following::from(server.client().watch(request).await.unwrap()).rest().await.0.len(), log.len());
    server.stop().await;
    run.finishes_with_its_own_log().await;
}

#[tokio::test]
async fn an_unknown_field_parks_the_run() {
    let run = crashed("").await;
    let mut log = run.log.clone();
    prost::encoding::string::encode(999, &"a narrower policy, perhaps".to_owned(), &mut log[0]);
    run.park(&log, "event 1 has a field that this build does not know").await;
}

#[tokio::test]
async fn an_event_that_needs_a_newer_engine_parks_the_run() {
    let run = crashed("").await;
    run.park(&with_unknown_event(&run.log, Some(1000)), "needs engine 1000").await;
}

#[tokio::test]
async fn an_unknown_event_that_is_marked_as_optional_is_passed_over() {
    let run = crashed("").await;
    let log = with_unknown_event(&run.log, Some(0));
    run.project.replace_log(&log);
    run.gate.open();
    let server = run.project.serve(&run.model).await;
    server.watch(&run.id, log.len() as u64).await.rest().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_config_with_an_unknown_setting_parks_the_run() {
    let run = crashed("").await;
    let with_news = |content: &str| format!("replace({content}, '{{\"root\":', '{{\"news\":1,\"root\":')");
    match run.project.shared_database_url() {
        Some(url) => {
            let content = with_news("convert_from(content, 'UTF8')");
            run.project.run_sql(&url, &format!("UPDATE tenter_pins SET content = convert_to({content}, 'UTF8')"));
        }
        None => {
            let sql = format!("UPDATE pins SET content = CAST({} AS BLOB)", with_news("CAST(content AS TEXT)"));
            run.project.database().execute_batch(&sql).unwrap();
        }
    }
    // Otherwise the server has that config already, and does not read it from the store.
    run.project.set_header(&format!("{WORKSPACE}\nbudget: {{max_depth: 1}}"));
    run.park(&run.log, "sets `news`, which this build does not know").await;
}

#[tokio::test]
async fn no_thread_goes_on_while_another_diverges() {
    let project = Project::team("budget: {max_parallel: 2}", "backend: tools", &["sound", "changed"]);
    let model = Model::playing([
        ("lead", vec![calls([delegate("sound"), delegate("changed")])]),
        ("sound", vec![held()]),
        ("changed", vec![held()]),
    ])
    .await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    model.holding(2).await;
    server.crash().await;

    let mut log = project.stored_log();
    let changed = decoded(&log).iter().position(|record| brief(&record.event) == "lead/changed llm_call").unwrap();
    log[changed] = with_key(&log[changed], "round/1");
    let run = Crashed { project, model, gate: Gate::default(), id, log };
    run.park(&run.log, "lead/changed cannot be replayed").await;
}

#[tokio::test]
async fn a_parked_run_is_listed_as_parked_and_not_as_running() {
    let run = crashed("").await;
    let server = run.parked().await;
    for (state, count) in [(RunState::Parked, 1), (RunState::Running, 0)] {
        let request = ListRunsRequest { state: state.into(), ..ListRunsRequest::default() };
        let runs = server.client().list_runs(request).await.unwrap().into_inner().runs;
        assert_eq!(runs.len(), count);
        assert!(runs.iter().all(|run| run.parked_reason.contains("turn/1/tool/0")));
    }
}

#[tokio::test]
async fn a_parked_run_refuses_what_would_change_it() {
    let run = crashed("").await;
    let server = run.parked().await;
    let refusal = refused(server.steer(&run.id, "hello", false).await);
    assert_eq!((refusal.0, &*refusal.1), (Code::FailedPrecondition, "RUN_PARKED"));
    let request = SetPolicyRequest { thread_id: run.id.clone(), policy: None };
    assert_eq!(reason(server.client().set_policy(request).await), "RUN_PARKED");
}

#[tokio::test]
async fn the_watcher_of_a_parked_run_is_told_why_and_sees_it_cancelled() {
    let run = crashed("").await;
    let server = run.parked().await;
    let mut watch = server.watch(&run.id, 0).await;
    let heartbeat = loop {
        if let update::Kind::Heartbeat(heartbeat) = watch.update().await.unwrap().unwrap() {
            break heartbeat;
        }
    };
    assert!(heartbeat.parked_reason.contains("turn/1/tool/0"));
    assert_eq!(heartbeat.seq, run.log.len() as u64);

    assert_eq!(server.cancel(&run.id).await.briefs(), ["solo ended"]);
    watch.finish().await.ended(Outcome::Cancelled);
    assert_eq!(server.runs().await[0].state(), RunState::Ended);
    assert!(server.patch(&run.id).await.contains("+ran"), "its work is kept");
}

#[tokio::test]
async fn a_run_with_an_unknown_event_can_be_cancelled() {
    let run = crashed("").await;
    let server = run.park(&with_unknown_event(&run.log, None), "a newer build").await;
    server.cancel(&run.id).await.ended(Outcome::Cancelled);
    assert_eq!(server.get_run(&run.id).await.run.unwrap().outcome(), Outcome::Cancelled);
}

#[tokio::test]
async fn a_parked_run_can_be_deleted() {
    let run = crashed("").await;
    let server = run.parked().await;
    server.delete(&run.id).await.unwrap();
    assert!(server.runs().await.is_empty() && run.project.stored_log().is_empty());
    assert!(!run.project.copy_of(&run.id).exists());
}

#[tokio::test]
async fn a_parked_run_ends_at_its_deadline() {
    let run = crashed("budget: {timeout_s: 3600}").await;
    let mut log = with_unknown_event(&run.log, None);
    // It started almost an hour ago.
    let mut started = decoded(&log).swap_remove(1);
    started.event.time.as_mut().unwrap().seconds -= 3598;
    log[1] = started.encode_to_vec();
    run.project.replace_log(&log);
    let server = run.project.serve(&run.model).await;
    let ending = server.watch(&run.id, log.len() as u64).await.rest().await;
    assert_eq!(ending.ended(Outcome::Failed).code(), "budget_exceeded");
    assert!(ending.paths("resumed").is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_can_replay_a_parked_run_takes_it_up() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let gate = Gate::default();
    let model = Model::playing([("solo", vec![text("done").until(&gate)])]).await;
    let replica = async || Server::start(project.serving(&model).env("TENTER_DATABASE", &postgres.url)).await;
    let first = replica().await;
    let id = first.spawn(goal("g")).await.id();
    model.holding(1).await;
    first.stop().await;

    // The field numbered 999.
    postgres.sql("UPDATE tenter_events SET record = record || '\\xb83e01' WHERE seq = 1");
    let older = replica().await;
    older.until_parked(&id).await;
    let watch = older.watch(&id, 0).await;
    postgres.sql("UPDATE tenter_events SET record = substr(record, 1, length(record) - 3) WHERE seq = 1");
    let _newer = replica().await;
    gate.open();
    watch.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn no_command_shows_a_parked_run_as_working() {
    let run = crashed("").await;
    let server = run.parked().await;
    let shown = run.project.tenter(&["show", &run.id, "--server", &server.address]).await;
    assert!(shown.out.contains("parked") && !shown.out.contains("running") && !shown.out.contains("waits"), "{shown}");
    let watched = run.project.tenter(&["watch", &run.id, "--no-follow", "--server", &server.address]).await;
    assert!(watched.err.contains("The run is parked"), "{watched}");
}

#[tokio::test]
async fn a_new_mcp_server_does_not_park_a_thread_that_began_without_any() {
    let run = crashed("").await;
    run.project.set_header(&format!("{WORKSPACE}\nmcp: {{added: {{command: 'false'}}}}"));
    run.finishes_with_its_own_log().await;
}

#[tokio::test]
async fn a_list_of_tools_in_another_shape_parks_the_run() {
    // The server fails to start, so the logged list has no tool and one note.
    let run = crashed("mcp: {broken: {command: 'false'}}").await;
    let reshape = |record: &Vec<u8>| regex::bytes::Regex::new(r"\[\[\],").unwrap().replace(record, b"[{},").into();
    let log: Vec<Vec<u8>> = run.log.iter().map(reshape).collect();
    assert_ne!(log, run.log);
    run.park(&log, "the logged result of its step `tools` cannot be read").await.stop().await;
    run.finishes_with_its_own_log().await;
}

#[tokio::test]
async fn less_trust_in_a_tool_does_not_park_a_turn_that_ran_it_beside_a_child() {
    let project =
        Project::team("workers: {pool: {tools: [pay], read_only: [pay]}}", "backend: tools\nuse: [pay]", &["a"]);
    let offer = Announcement { functions: Vec::new(), ..offer() };
    let gate = Gate::default();
    let turn = calls([("pay", json!({})), delegate("a")]);
    let model = Model::playing([("lead", vec![turn]), ("a", vec![text("done").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer.clone()).await.unwrap();
    let id = server.spawn(goal("g")).await.id();
    worker.call().await;
    model.holding(1).await;
    server.crash().await;

    project.set_header("workers: {pool: {tools: [pay], harmless: [pay]}}");
    gate.open();
    let server = project.serve(&model).await;
    Worker::attach(&server, offer).await.unwrap().answer_all(Default::default());
    server.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_crash_during_the_repair_of_a_workers_step_does_not_park_the_run() {
    let project = Project::new("skill_dirs: [skills]\nworkers: {pool: {components: [count]}}")
        .agent("runner", "kind: pipeline\npipeline: flow\noptions: {repair: true}")
        .skill("flow", "kind: pipeline\nsteps: [{id: only, component: count}]", "")
        .skill("count", "runtime: code\nparams: {n: {description: How many}}", "");
    let parameters = json!({"type": "object", "properties": {"n": {"type": "integer"}}}).to_string();
    let component = ComponentOffer { name: "count".into(), parameters, idempotent: true, ..ComponentOffer::default() };
    let offer = Announcement { pool: "pool".into(), components: vec![component], ..Announcement::default() };
    let refuse_params = async |worker: &mut Worker| {
        let Call { call_id, attempt, .. } = worker.call().await;
        let error = Some(Error {
            category: "params".into(),
            code: "no_n".into(),
            message: "n is needed".into(),
            ..Error::default()
        });
        worker.send(attach_request::Kind::Result(CallResult { call_id, attempt, error, ..CallResult::default() }));
    };
    let gate = Gate::default();
    let repair = text(json!({"params": {"n": 2}})).until(&gate);
    let model = Model::start(move |_| repair.clone()).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer.clone()).await.unwrap();
    let id = server.spawn(goal("g")).await.id();
    refuse_params(&mut worker).await;
    model.holding(1).await;
    server.crash().await;

    gate.open();
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer).await.unwrap();
    refuse_params(&mut worker).await;
    worker.answer_all(Default::default());
    server.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
}
