//! P10: every limit holds just past its edge, and no run starves another. `docs/guarantees.md` lists where each of
//! the other limits is tested.

use crate::support::*;

#[tokio::test]
async fn a_huge_run_takes_turns_with_a_small_one() {
    let header = "limits: {model_calls: 1}\nbudget: {max_parallel: 60, max_delegations: 60, max_agent_runs: 99, max_llm_calls: 99}";
    let project = Project::team(header, "backend: tools", &["many", "small"]);
    let gate = Gate::default();
    let model =
        Model::playing([("lead", vec![calls(vec![delegate("many"); 60])]), ("many", vec![text("x").until(&gate)])])
            .await;
    let server = project.serve(&model).await;
    let huge = server.spawn(profile("lead")).await;
    model.holding(1).await;
    let small = server.spawn(profile("small")).await;
    gate.open();
    small.finish().await.ended(Outcome::Ok);
    huge.finish().await.ended(Outcome::Ok);
    assert!(model.asked().iter().position(|asked| asked.agent() == "small").unwrap() < 20);
}

#[tokio::test]
async fn sizes_hold_at_their_limit_and_are_refused_one_past_it() {
    let project = Project::solo(
        "limits: {message_bytes: 1000, value_bytes: 2000, request_bytes: 10000, inbox_messages: 2, watchers: 4}",
    );
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let spawn = async |request| server.client().spawn(request).await;
    let nested = |levels| with_input("a", json_value("[".repeat(levels) + &"]".repeat(levels)));

    assert_eq!(reason(spawn(goal(&"g".repeat(1001))).await), "FIELD_TOO_LARGE");
    assert_eq!(reason(spawn(with_input("a", text_value("v".repeat(2001)))).await), "FIELD_TOO_LARGE");
    assert_eq!(reason(spawn(goal(&"g".repeat(10_001))).await), "REQUEST_TOO_LARGE");
    assert_eq!(reason(spawn(nested(65)).await), "INVALID_FIELD");
    assert_eq!(server.runs().await, []);
    let mut at_limits = SpawnRequest { inputs: nested(64).inputs, ..goal(&"g".repeat(1000)) };
    at_limits.inputs.insert("b".into(), text_value("v".repeat(2000)));
    let run = server.spawn(at_limits).await;
    model.holding(1).await;

    assert_eq!(reason(server.steer(&run.id(), &"m".repeat(1001), false).await), "FIELD_TOO_LARGE");
    let _waiting =
        (server.steer(&run.id(), "m", false).await.unwrap(), server.steer(&run.id(), "m", false).await.unwrap());
    assert_eq!(reason(server.steer(&run.id(), "m", false).await), "INBOX_FULL");
    let _fourth = server.watch(&run.id(), 0).await;
    assert_eq!(reason(spawn(goal("g")).await), "TOO_MANY_WATCHERS");
    server.cancel(&run.id()).await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_reply_or_a_tree_that_grows_past_its_limit_is_stopped() {
    let header = "limits: {model_reply_bytes: 1000, tool_calls_per_turn: 3, threads_per_run: 3}";
    let project = Project::team(header, "backend: tools", &["a"]);
    let model =
        Model::start(|asked| match asked.content(1).split_whitespace().find_map(|word| word.parse::<usize>().ok()) {
            Some(count @ ..10) if asked.turn() == 1 => calls(vec![delegate("a"); count]),
            Some(bytes @ 10..) => text("x".repeat(bytes)),
            _ => text("done"),
        })
        .await;
    let server = project.serve(&model).await;
    for (size, code) in [("1000", ""), ("1001", "reply_too_large"), ("2", ""), ("4", "too_many_tool_calls")] {
        assert_eq!(server.run(goal(&format!(" {size} "))).await.result().code(), code, "{size}");
    }
    let log = server.run(goal(" 3 ")).await;
    assert_eq!((log.paths("spawned").len(), log.paths("skipped").len()), (3, 1));
}

#[tokio::test]
async fn each_field_of_a_spawn_is_refused_just_past_its_bound() {
    fn asking(assignment: Assignment) -> SpawnRequest {
        SpawnRequest { assignment: Some(Assignment { goal: "g".into(), ..assignment }), ..goal("g") }
    }
    fn words(count: usize) -> impl Iterator<Item = String> {
        (0..count).map(|i| format!("w{i}"))
    }
    type Sized = fn(usize) -> SpawnRequest;
    let said = HistoryMessage { role: Role::User.into(), text: "t".into() };
    let bounds: [(usize, Sized); 7] = [
        (128, |n| SpawnRequest { inputs: words(n).map(|name| (name, text_value("v"))).collect(), ..goal("g") }),
        (64, |n| SpawnRequest { labels: words(n).map(|key| (key, "v".into())).collect(), ..goal("g") }),
        (128, |n| SpawnRequest { session_id: "s".repeat(n), ..goal("g") }),
        (32, |n| asking(Assignment { criteria: words(n).collect(), ..Assignment::default() })),
        (4096, |n| asking(Assignment { criteria: vec!["c".repeat(n)], ..Assignment::default() })),
        (16, |n| checked(&vec!["true"; n])),
        (256, |n| SpawnRequest { policy: Some(Policy { ask: words(n).collect(), ..Policy::default() }), ..goal("g") }),
    ];
    let history = |n| SpawnRequest { history: vec![said.clone(); n], ..goal("g") };
    let edges = bounds.map(|(most, sized)| (sized(most), sized(most + 1)));
    let project = Project::coder("");
    let server = project.serve_without_model().await;
    for (at, past) in edges.into_iter().chain([(history(10_000), history(10_001))]) {
        server.run(at).await;
        assert_eq!(reason(server.client().spawn(past).await), "FIELD_TOO_LARGE");
    }
}

#[tokio::test]
async fn a_command_is_bounded_in_output_and_time() {
    let project = Project::coder("limits: {tool_output_bytes: 1000, check_s: 0.2, revisions: 0}");
    let turns = vec![calls([shell("head -c 100000 /dev/zero | tr '\\0' x")]), text("done")];
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let log = server.run(checked(&["sleep 600"])).await;
    assert!(log.ended(Outcome::Rejected).error.as_ref().unwrap().message.contains("did not run to its end"));
    assert!((500..1300).contains(&model.results_of("solo")[0].len()));
}

#[tokio::test]
async fn a_command_over_the_limit_waits_for_another_to_end() {
    let project = Project::coder("limits: {commands: 1}");
    let model = Model::playing([("solo", vec![calls([shell("touch began; sleep 600")])])]).await;
    let collector = Collector::start("http/protobuf").await;
    let mut command = project.serving(&model);
    let server = Server::start(collector.receives_from(command.env("OTEL_METRIC_EXPORT_INTERVAL", "50"))).await;
    let first = server.spawn(goal("g")).await.id();
    project.written_by(&first, "began").await;
    let mut second = server.spawn(goal("g")).await;
    second.until("solo tool_call").await;
    let is_queued = || (collector.total("tenter.queue.depth") == Some(1)).then_some(());
    eventually("the second command waits", is_queued).await;
    assert!(!project.copy_of(&second.id()).join("began").exists());
    server.cancel(&first).await;
    project.written_by(&second.id(), "began").await;
}

#[tokio::test]
async fn a_workspace_is_bounded_in_bytes() {
    let model = Model::start(|_| text("done")).await;
    let small = Project::coder("limits: {snapshot_bytes: 3}");
    let log = small.serve(&model).await.run(goal("g")).await;
    assert!(log.ended(Outcome::Failed).summary.contains("limits.snapshot_bytes"));
}

#[tokio::test]
async fn a_run_that_outlasts_its_time_ends_partial() {
    let project = Project::team("limits: {run_s: 3}", "strategy: sequential", &["quick", "slow"]);
    let model = Model::playing([("slow", vec![held()])]).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert_eq!(log.ended(Outcome::Partial).causes(), ["budget.timeout_s budget_exceeded"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_request_past_the_default_limit_is_refused_without_being_held_in_memory() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    server.leave_room_for(64);

    let huge = with_input("a", text_value("x".repeat(128 << 20)));
    assert_eq!(reason(server.client().spawn(huge).await), "REQUEST_TOO_LARGE");
    assert!(server.is_serving("").await);
}
