//! A run that only waits for people leaves memory, and nobody can tell.

use crate::support::*;

fn sleepy(limits: &str) -> Project {
    Project::coder(&format!("policy: {{ask: [write_file]}}\nlimits: {{{SOON_ASLEEP}, {limits}}}"))
}

async fn writing() -> Model {
    Model::playing([("solo", vec![calls([write("b.txt", "b")])])]).await
}

async fn serve(project: &Project, model: &Model) -> Server {
    Server::start(&mut project.telling_of_sleep(model)).await
}

/// Spawns a run, and returns it once it sleeps, with its request for approval.
async fn put_to_sleep(server: &Server, request: SpawnRequest) -> (Following, Event) {
    let mut run = server.spawn(request).await;
    let asked = run.until("solo approval_requested").await;
    server.until_asleep(&run.id(), 1).await;
    (run, asked)
}

#[tokio::test]
async fn a_tree_that_sleeps_has_the_same_log_and_spans_as_one_that_does_not() {
    let mut seen = Vec::new();
    for limits in [SOON_ASLEEP, "sleep_after_s: 1000"] {
        let header = format!("policy: {{ask: [write_file]}}\nlimits: {{{limits}}}");
        let project = Project::coders(&header, "backend: tools", &["a"]);
        let turns = vec![
            calls([
                shell("echo kept > $HOME/note; echo new > c.txt"),
                write("b.txt", "b"),
                shell("cat c.txt $HOME/note"),
            ]),
            calls([ask_user("Which?")]),
        ];
        let model = Model::playing([("lead", vec![calls([delegate("a")])]), ("a", turns)]).await;
        let collector = Collector::start("http/protobuf").await;
        let server = Server::start(collector.receives_from(&mut project.telling_of_sleep(&model))).await;
        let sleeps = usize::from(limits == SOON_ASLEEP);
        let mut run = server.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
        let id = run.id();
        let asked = run.until("lead/a approval_requested").await;
        server.until_asleep(&id, sleeps).await;
        let view = server.get_run(&id).await;
        assert_eq!((view.run.unwrap().state(), view.threads[1].approvals.len()), (RunState::Running, 1));
        assert_eq!((server.runs().await[0].state(), server.pending().await.len()), (RunState::Running, 1));
        let late_watcher = server.watch(&id, 0).await;
        server.approve(&asked, Decision::Allow).await.unwrap();
        let asked = run.until("lead/a question_asked").await;
        server.until_asleep(&id, sleeps * 2).await;
        server.answer(&asked, "red").await.unwrap();

        let log = run.finish().await;
        assert_eq!(late_watcher.finish().await.0, log.0);
        assert_eq!(model.results_of("a")[2..], ["new\nkept\n\n[exit code 0]", "red"]);
        server.stop().await;
        assert_eq!(collector.total("tenter.wake.duration").unwrap_or(0), sleeps as i64 * 2);
        seen.push((log.briefs(), collector.lineages()));
    }
    assert_eq!(seen[0], seen[1]);
}

#[tokio::test]
async fn a_steer_a_policy_and_a_cancel_each_wake_it() {
    let (project, model) = (sleepy(""), writing().await);
    let server = serve(&project, &model).await;
    let (run, _) = put_to_sleep(&server, goal("g")).await;
    assert!(server.steer(&run.id(), "do not", true).await.unwrap().delivered().await);
    assert_eq!(run.finish().await.statuses("solo"), [ToolStatus::Denied]);

    let (run, _) = put_to_sleep(&server, goal("g")).await;
    server.set_policy(&run.id(), read_only()).await;
    assert_eq!(run.finish().await.statuses("solo"), [ToolStatus::Denied]);

    let (run, asked) = put_to_sleep(&server, goal("g")).await;
    let waiting = server.steer(&run.id(), "later", false).await.unwrap();
    server.until_asleep(&run.id(), 2).await;
    server.cancel(&run.id()).await.ended(Outcome::Cancelled);
    assert!(!waiting.delivered().await);
    run.finish().await.ended(Outcome::Cancelled);
    assert_eq!(reason(server.approve(&asked, Decision::Allow).await), "APPROVAL_SETTLED");
}

#[tokio::test]
async fn a_caller_who_leaves_and_a_message_that_interrupts_each_cancel_it() {
    let (project, model) = (sleepy(""), writing().await);
    let server = serve(&project, &model).await;
    let id = put_to_sleep(&server, SpawnRequest { cancel_on_disconnect: true, ..goal("g") }).await.0.id();
    server.watch(&id, 0).await.finish().await.ended(Outcome::Cancelled);

    let (first, _) = put_to_sleep(&server, message("one")).await;
    let second = server.spawn(SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..message("two") }).await;
    assert_eq!(first.finish().await.ended(Outcome::Cancelled).code(), "interrupted_by_message");
    second.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn its_timers_wake_it_also_on_the_next_server() {
    let (project, model) = (sleepy("approval_s: 4"), writing().await);
    let server = serve(&project, &model).await;
    let budget = Some(Budget { timeout_s: Some(3.0), ..Budget::default() });
    let ids = [server.spawn(goal("g")).await.id(), server.spawn(SpawnRequest { budget, ..goal("g") }).await.id()];
    // On a slow machine the deadline may come first, which ends the run just the same.
    until("both runs sleep", async || {
        let has_ended = server.runs().await.iter().any(|run| run.state() == RunState::Ended);
        (has_ended || ids.iter().all(|id| server.sleeps_of(id) > 0)).then_some(())
    })
    .await;
    server.stop().await;

    let server = serve(&project, &model).await;
    assert_eq!(server.watch(&ids[0], 0).await.finish().await.statuses("solo"), [ToolStatus::Denied]);
    assert_eq!(server.watch(&ids[1], 0).await.finish().await.ended(Outcome::Failed).code(), "budget_exceeded");
}

#[tokio::test]
async fn a_start_does_not_load_it_and_it_wakes_on_the_config_that_it_began_with() {
    let (project, model) = (sleepy(""), writing().await);
    let server = serve(&project, &model).await;
    let (mut run, asked) = put_to_sleep(&server, goal("g")).await;
    server.terminate().await;
    assert_eq!(reason(run.drain().await), "SHUTTING_DOWN");
    server.exited().await;

    project.write("agents/solo/AGENT.md", "---\nkind: llm\n---\nI am changed.");
    serve(&project, &model).await.crash().await;
    let server = serve(&project, &model).await;
    server.approve(&asked, Decision::Allow).await.unwrap();
    let log = server.watch(&run.id(), 0).await.finish().await;
    assert_eq!(
        (log.statuses("solo"), log.paths("resumed"), log.paths("suspended")),
        (vec![ToolStatus::Ok], vec![], vec![])
    );
    assert_eq!(model.asked_by("solo").len(), 2);
}

#[tokio::test]
async fn it_gives_up_its_live_run_and_waits_for_another_when_it_is_woken() {
    let project = sleepy("live_runs: 1, queued_runs: 0");
    let gate = Gate::default();
    let project = project.agent("other", "kind: llm");
    let model =
        Model::playing([("solo", vec![calls([write("b.txt", "b")])]), ("other", vec![text("done").until(&gate)])])
            .await;
    let server = serve(&project, &model).await;
    let (run, asked) = put_to_sleep(&server, profile("solo")).await;
    let other = until("the place is free", async || server.client().spawn(profile("other")).await.ok()).await;
    model.holding(1).await;

    server.approve(&asked, Decision::Allow).await.unwrap();
    assert_eq!(server.get_run(&run.id()).await.last_seq, asked.seq + 1, "the answer is logged, and nothing more");
    gate.open();
    let (log, other) = (run.finish().await, Following::from(other).finish().await);
    let time = |event: &Event| event.time.map(|time| (time.seconds, time.nanos));
    assert!(time(&log.0[asked.seq as usize + 1]) >= time(other.0.last().unwrap()));
}

#[tokio::test]
async fn a_run_with_other_work_in_flight_stays_awake() {
    let header = format!("policy: {{ask: [write_file]}}\nbudget: {{max_parallel: 2}}\nlimits: {{{SOON_ASLEEP}}}");
    let project = Project::coders(&header, "backend: tools", &["solo", "busy", "server"]);
    let gate = Gate::default();
    let job = ("shell", json!({"command": "sleep 1000", "background": true, "timeout_s": 0.01}));
    let model = Model::playing([
        ("lead", vec![calls([delegate("solo"), delegate("busy")])]),
        ("solo", vec![calls([write("b.txt", "b")])]),
        ("busy", vec![text("done").until(&gate)]),
        ("server", vec![calls([job, write("b.txt", "b")])]),
    ])
    .await;
    let server = serve(&project, &model).await;
    let mut tree = server.spawn(profile("lead")).await;
    let mut with_job = server.spawn(profile("server")).await;
    tree.until("lead/solo approval_requested").await;
    with_job.until("server approval_requested").await;
    // By the time that later runs have slept, these two would have too.
    for _ in 0..3 {
        put_to_sleep(&server, profile("solo")).await;
    }
    assert_eq!((server.sleeps_of(&tree.id()), server.sleeps_of(&with_job.id())), (0, 0));
    gate.open();
    tree.until("lead/busy ended").await;
    server.until_asleep(&tree.id(), 1).await;
}

#[tokio::test]
async fn no_call_is_refused_or_lost_while_runs_fall_asleep() {
    let project = Project::solo("limits: {sleep_after_s: 0.001}");
    let model = Model::playing([("solo", vec![calls([ask_user("Which?")])])]).await;
    let server = serve(&project, &model).await;
    let pester = async |number: u64| {
        let mut run = server.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
        let asked = run.until("solo question_asked").await;
        let mut steers = Vec::new();
        let mut watchers = Vec::new();
        for round in 0..15 {
            tokio::time::sleep(std::time::Duration::from_millis((number + round) % 8)).await;
            let (steer, watcher) =
                tokio::join!(server.steer(&asked.run_id, "m", false), server.watch(&asked.run_id, 0));
            steers.push(steer.unwrap());
            watchers.push(watcher);
        }
        server.answer(&asked, "red").await.unwrap();
        let log = run.finish().await;
        for (steer, watcher) in steers.into_iter().zip(watchers) {
            assert!(steer.delivered().await && watcher.finish().await.0 == log.0);
        }
    };
    futures::future::join_all((0..4).map(pester)).await;
}

#[tokio::test]
async fn sleeping_runs_queues_and_quotas_have_metrics() {
    let header = format!(
        "limits: {{{SOON_ASLEEP}, live_runs: 1}}\nquotas: [{{per: label.customer, max_live_runs: 0, only: [none]}}]"
    );
    let project = Project::solo(&header);
    let gate = Gate::default();
    let model = Model::answering([calls([ask_user("Which?")]).until(&gate)]).await;
    let collector = Collector::start("http/protobuf").await;
    let mut command = project.telling_of_sleep(&model);
    let server = Server::start(collector.receives_from(&mut command).env("OTEL_METRIC_EXPORT_INTERVAL", "50")).await;
    for _ in 0..2 {
        server.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
    }
    gate.open();
    assert_eq!(reason(server.client().spawn(of_customer("none")).await), "QUOTA_EXCEEDED");
    eventually("both are counted", || collector.total("tenter.runs.sleeping").filter(|count| *count == 2)).await;
    for name in ["tenter.queue.wait", "tenter.quota.refusals", "tenter.quota.utilization"] {
        eventually(name, || collector.total(name).filter(|total| *total == 1)).await;
    }
}
