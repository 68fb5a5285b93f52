//! P7: a charge counts against the thread and every ancestor before the work starts.

use crate::support::*;

fn within(budget: Budget) -> SpawnRequest {
    SpawnRequest { budget: Some(budget), ..goal("go") }
}

/// Two supervisors under a third, all of which would delegate for ever.
async fn greedy(header: &str, middle: &str) -> (Project, Model) {
    let project = Project::team(header, "backend: tools", &["middle"])
        .agent("middle", &format!("kind: supervisor\nbackend: tools\nsub_agents: [leaf]\n{middle}"))
        .agent("leaf", "kind: llm");
    let model = Model::start(|asked| match asked.agent() {
        "lead" if asked.turn() == 1 => calls(vec![delegate("middle"); 2]),
        "middle" if !asked.holds("has run out") => calls(vec![delegate("leaf"); 3]),
        _ => text("done"),
    });
    (project, model.await)
}

#[tokio::test]
async fn one_ledger_counts_every_call_in_the_tree_exactly() {
    let (project, model) = greedy("budget: {max_llm_calls: 11, max_parallel: 4}", "").await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!((model.asked().len(), log.result().usage.unwrap().llm_calls), (11, 11));
    assert_eq!(log.ended(Outcome::Partial).causes(), ["budget.max_llm_calls budget_exceeded"]);
}

#[tokio::test]
async fn total_spawns_are_capped_however_many_the_models_ask_for() {
    for (limit, threads) in
        [("budget: {max_agent_runs: 7}", 7), ("budget: {max_delegations: 4}", 5), ("limits: {threads_per_run: 6}", 6)]
    {
        let (project, model) = greedy(limit, "").await;
        let log = project.serve(&model).await.run(goal("go")).await;
        assert_eq!(log.paths("spawned").len(), threads, "{limit}");
        log.ended(Outcome::Partial);
    }
}

#[tokio::test]
async fn a_childs_allowance_is_the_least_of_its_own_cap_and_what_each_ancestor_has_left() {
    let (project, model) = greedy("", "budget: {max_delegations: 4}").await;
    let server = project.serve(&model).await;
    let leaves =
        |log: &Log| ["lead/middle", "lead/middle#2"].map(|path| log.result_of(path).usage.unwrap().delegations);
    assert_eq!(leaves(&server.run(goal("go")).await), [4, 4], "one child's limit does not stop its sibling");
    assert_eq!(leaves(&server.run(within(Budget { max_delegations: Some(7), ..Budget::default() })).await), [4, 1]);
    assert_eq!(leaves(&server.run(within(Budget { max_depth: Some(1), ..Budget::default() })).await), [0, 0]);
}

#[tokio::test]
async fn a_spawn_or_a_delegation_can_lower_a_budget_and_never_raise_it() {
    let project = Project::team("budget: {max_llm_calls: 3}", "backend: tools", &["worker"]);
    let with_calls =
        |calls: u32| ("delegate", json!({"agent": "worker", "goal": "work", "budget": {"max_llm_calls": calls}}));
    let model =
        Model::start(
            move |asked| if asked.agent() == "lead" { calls([0, 99, 99, 99].map(with_calls)) } else { text("done") },
        )
        .await;
    let log = project.serve(&model).await.run(within(Budget { max_llm_calls: Some(99), ..Budget::default() })).await;
    let outcomes: Vec<_> = log.result().children.iter().map(ChildOutcome::outcome).collect();
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Ok, Outcome::Ok, Outcome::Failed]);
    assert_eq!(model.asked().len(), 3);
}

#[tokio::test]
async fn a_budget_that_runs_out_keeps_the_finished_children_and_ends_partial() {
    let project = Project::team("budget: {max_llm_calls: 2}", "strategy: sequential", &["a", "b", "c", "d"]);
    let model = Model::start(|asked| text(format!("from {}", asked.agent()))).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    let output = log.ended(Outcome::Partial).json();
    assert_eq!(output["delegations"], json!({"lead/a": "ok", "lead/b": "ok", "lead/c": "failed", "lead/d": "skipped"}));
    assert_eq!(output["outputs"], json!({"lead/a": {"text": "from a"}, "lead/b": {"text": "from b"}}));
    assert!(log.result().notes[0].starts_with("no synthesis"));
    assert_eq!(log.paths("error").len(), 0);
}

#[tokio::test]
async fn tokens_are_reserved_before_a_call_and_its_output_is_capped() {
    let project = Project::solo("");
    let model = Model::start(|_| text("word ".repeat(5000))).await;
    let server = project.serve(&model).await;
    let tokens = |most| within(Budget { max_tokens: Some(most), ..Budget::default() });

    let refused = server.run(tokens(2)).await;
    assert_eq!((refused.paths("refused").len(), model.asked().len()), (1, 0));

    // This mock ignores the cap, as some servers do.
    let cut = server.run(tokens(100)).await;
    assert_eq!(model.asked()[0].body["max_completion_tokens"], 97);
    assert_eq!(cut.ended(Outcome::Failed).causes(), ["budget.max_tokens budget_exceeded"]);
    assert!(cut.result().usage.unwrap().output_tokens < 150);

    let usage = server.run(tokens(1_000_000)).await.ended(Outcome::Ok).usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens), (10, 5), "the server's own count settles the reservation");
    assert!(model.asked()[1].body.get("max_completion_tokens").is_none());
}

#[tokio::test]
async fn parallel_calls_share_a_small_token_budget() {
    let project = Project::team("budget: {max_parallel: 3, max_tokens: 1500}", "synthesize: false", &["worker"]);
    let gate = Gate::default();
    let work = text("done").until(&gate);
    let model = Model::start(
        move |asked| if asked.is_plan() { plan(&["a worker", "b worker", "c worker"]) } else { work.clone() },
    )
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(3).await;
    let caps: u64 =
        model.asked_by("worker").iter().map(|asked| asked.body["max_completion_tokens"].as_u64().unwrap()).sum();
    assert!(caps <= 1500, "together they may write {caps}");
    gate.open();
    run.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_timeout_stops_the_subtree_and_keeps_what_had_finished() {
    let project = Project::team("", "backend: rules", &["quick", "stuck"]);
    let model = Model::start(|asked| if asked.agent() == "quick" { text("done") } else { held() }).await;
    let log = project.serve(&model).await.run(within(Budget { timeout_s: Some(3.0), ..Budget::default() })).await;
    assert_eq!(
        log.ended(Outcome::Partial).child_outcomes(),
        [("lead/quick", Outcome::Ok), ("lead/stuck", Outcome::Cancelled)]
    );
    assert_eq!(log.result().causes(), ["budget.timeout_s budget_exceeded"]);
    assert_eq!(model.still_connected(), 0);
}

#[tokio::test]
async fn open_streams_peak_at_exactly_max_parallel_and_everything_keeps_plan_order() {
    const IDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    for lead in ["strategy: router", "backend: tools"] {
        let project = Project::team("budget: {max_parallel: 3}", lead, &IDS);
        let gates = IDS.map(|_| Gate::default());
        let children = gates.clone();
        let model = Model::start(move |asked| {
            match (IDS.iter().position(|id| *id == asked.agent()), asked.body.get("tools")) {
                (Some(child), _) => text(format!("RESULT-{}", IDS[child])).until(&children[child]),
                _ if asked.is_plan() => plan(&["a a", "b b", "c c", "d d", "e e", "f f"]),
                (_, Some(_)) if asked.turn() == 1 => calls(IDS.map(delegate)),
                _ => text("done"),
            }
        })
        .await;
        let server = project.serve(&model).await;
        let mut run = server.spawn(goal("go")).await;
        for (child, open) in [(2, 3), (3, 3), (1, 3), (5, 3), (4, 2), (0, 1)] {
            model.holding(open).await;
            gates[child].open();
            run.until(&format!("lead/{} ended", IDS[child])).await;
        }
        let log = run.finish().await;
        let paths = IDS.map(|id| format!("lead/{id}"));
        assert_eq!(model.most_open(), 3);
        assert_eq!(log.paths("spawned")[1..], paths);
        assert_eq!(log.paths("started")[1..], paths);
        assert!(
            log.briefs().windows(6).any(|wave| wave.iter().all(|brief| brief.ends_with("spawned"))),
            "a wave is logged whole"
        );
        assert_eq!(log.result().children.iter().map(|child| &child.path).collect::<Vec<_>>(), paths.each_ref());
        let last = model.asked_by("lead").pop().unwrap().body.to_string();
        assert!(IDS.map(|id| last.find(&format!("RESULT-{id}")).unwrap()).is_sorted());
    }
}

#[tokio::test]
async fn supervisors_that_only_wait_take_no_share_of_the_tokens() {
    let over = |child: &str| format!("kind: supervisor\nbackend: rules\nsub_agents: [{child}]");
    let project = Project::new("budget: {max_tokens: 1000}")
        .agent("a", &over("b"))
        .agent("b", &over("c"))
        .agent("c", &over("solo"));
    let model = Model::start(|_| text("done")).await;
    project.agent("solo", "kind: llm").serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    assert_eq!(model.asked()[0].body["max_completion_tokens"], 997);
}

#[tokio::test]
async fn a_call_waits_for_tokens_that_others_only_hold() {
    let project = Project::team("budget: {max_parallel: 4, max_tokens: 2500}", "synthesize: false", &["worker"]);
    let model = Model::start(|asked| {
        if asked.is_plan() { plan(&["a worker", "b worker", "c worker", "d worker"]) } else { text("done") }
    })
    .await;
    project.serve(&model).await.run(with_input("text", text_value("x".repeat(4000)))).await.ended(Outcome::Ok);
    assert!(model.most_open() <= 2);
}

#[tokio::test]
async fn retries_spend_from_the_same_allowance() {
    let project = Project::solo("budget: {max_tokens: 500}");
    let model = Model::start(|_| steps(vec![Step::Text("word".into()); 300])).await;
    let usage = project.serve(&model).await.run(goal("go")).await.ended(Outcome::Failed).usage.unwrap();
    assert!(usage.output_tokens <= 500 && model.asked().len() == 2, "{usage:?}");
}

/// A run whose prompt is about 30,000 tokens, against a model that drops its first `drops` streams.
async fn run_with_dropped_streams(prices: &str, max_cost_usd: f64, drops: usize) -> (Log, usize) {
    let llm = format!("llm: {{model: m, models: {{m: {{prices: {prices}}}}}}}");
    let project = Project::solo(&format!("{llm}\nbudget: {{max_cost_usd: {max_cost_usd}}}"));
    let dropped = std::iter::repeat_n(steps([Step::Text("word".into())]), drops);
    let model = Model::answering(dropped.chain([text("done")])).await;
    // On this API a dropped stream has no token counts, so its input is charged as estimated.
    let log = project.serve_over("openai", &model).await.run(goal(&"word ".repeat(24_000))).await;
    (log, model.asked().len())
}

#[tokio::test]
async fn a_retry_is_made_if_the_money_for_it_is_there() {
    let (log, requests) = run_with_dropped_streams("{input: 3, output: 15}", 0.5, 1).await;
    assert_eq!((log.result().outcome(), requests), (Outcome::Ok, 2));
}

#[tokio::test]
async fn no_retry_is_made_that_the_money_does_not_cover() {
    let (log, requests) = run_with_dropped_streams("{input: 1, output: 0}", 0.07, 4).await;
    assert!(log.ended(Outcome::Failed).usage.unwrap().cost_micro_usd <= 70_000 && requests == 2, "{requests}");
    log.result().assert_notes("the budget has no room for another attempt");
}
