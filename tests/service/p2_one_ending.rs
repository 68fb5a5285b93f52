//! P2: a thread ends exactly once, after its children, and its parent gets that result exactly once.

use crate::support::*;

#[tokio::test]
async fn background_childrens_results_reach_the_parent_once_and_can_be_read_later() {
    let project = Project::team("budget: {max_parallel: 3}", "backend: tools", &["a", "b", "c"]);
    let gate = Gate::default();
    let children = gate.clone();
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(["a", "b", "c"].map(in_background)),
        ("lead", _) => text("I am finished"),
        (name, _) => text(format!("REPORT-{name}")).until(&children),
    })
    .await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("lead checkpoint").await;
    assert_eq!(server.get_run(&run.id()).await.threads[0].state(), ThreadState::Waiting);
    gate.open();
    let log = run.finish().await;

    log.ended(Outcome::Ok);
    let last = model.asked_by("lead").pop().unwrap().body.to_string();
    for (name, thread) in ["a", "b", "c"].iter().zip(&server.get_run(log.id()).await.threads[1..]) {
        assert_eq!(last.matches(&format!("REPORT-{name}")).count(), 1);
        assert_eq!(
            server.watch(&thread.thread_id, u64::MAX).await.rest().await.result().summary,
            format!("REPORT-{name}")
        );
    }
    assert_eq!(model.asked_by("lead").len(), 3, "waiting costs no model call");
}

#[tokio::test]
async fn stuck_children_time_out_alone_and_finished_results_are_durable_at_once() {
    let project = Project::team("budget: {max_parallel: 5}", "", &["quick", "stuck"])
        .agent("stuck", "kind: llm\nbudget: {timeout_s: 0.3}");
    let model = Model::start(|asked| match asked.agent() {
        "lead" if asked.is_plan() => plan(&["a stuck", "b quick", "c stuck", "d quick", "e stuck"]),
        "stuck" => held(),
        _ => text("finished"),
    })
    .await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("lead/quick ended").await;
    assert_eq!(server.value(&run.id(), "lead/quick").await.unwrap(), "finished");

    let log = run.finish().await;
    let outcomes: Vec<_> = log.ended(Outcome::Partial).children.iter().map(ChildOutcome::outcome).collect();
    assert_eq!(outcomes, [Outcome::Failed, Outcome::Ok, Outcome::Failed, Outcome::Ok, Outcome::Failed]);
    assert_eq!(log.result_of("lead/stuck#3").causes(), ["budget.timeout_s budget_exceeded"]);
}

#[tokio::test]
async fn a_parent_that_fails_stops_its_children_first_and_keeps_their_finished_work() {
    let project = Project::team("budget: {max_parallel: 2}", "backend: tools", &["quick", "slow"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([in_background("slow"), delegate("quick")]),
        ("lead", _) => refusal(),
        ("slow", _) => held(),
        _ => text("kept"),
    })
    .await;
    let server = project.serve(&model).await;
    let log = server.run(goal("go")).await;
    assert_eq!(log.paths("ended"), ["lead/quick", "lead/slow", "lead"]);
    assert_eq!(
        log.ended(Outcome::Partial).child_outcomes(),
        [("lead/slow", Outcome::Cancelled), ("lead/quick", Outcome::Ok)]
    );
    assert_eq!(log.result().code(), "http_error");
    assert_eq!(server.value(log.id(), "lead/quick").await.unwrap(), "kept");
}

#[tokio::test]
async fn a_supervisor_cannot_claim_success_over_a_child_that_failed() {
    let project = Project::team("", "backend: tools", &["good", "bad"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("good"), delegate("bad")]),
        ("bad", _) => refusal(),
        _ => text("Everything succeeded."),
    })
    .await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(log.ended(Outcome::Partial).causes(), ["sub_agents.bad failed"]);
}

#[tokio::test]
async fn a_tree_five_deep_finishes_with_one_model_slot() {
    let mut project = Project::new(
        "limits: {model_calls: 1}\nbudget: {max_parallel: 2, max_llm_calls: 200, max_agent_runs: 99, max_delegations: 99}",
    );
    for level in 0..5 {
        project = project.agent(
            &format!("level{level}"),
            &format!("kind: supervisor\nbackend: tools\nsub_agents: [level{}]", level + 1),
        );
    }
    let project = project.agent("level5", "kind: llm");
    let model = Model::start(|asked| match (asked.agent()[5..].parse::<u8>().unwrap(), asked.turn()) {
        (level @ ..5, 1) => calls(vec![delegate(&format!("level{}", level + 1)); 2]),
        _ => text("done"),
    })
    .await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(log.ended(Outcome::Ok).usage.unwrap().agent_runs, 63);
    assert_eq!(model.most_open(), 1);
}

#[tokio::test]
async fn an_answer_is_kept_when_the_extra_turn_for_a_steer_is_stopped() {
    let project = Project::solo("");
    let gate = Gate::default();
    let first = text("the answer").until(&gate);
    let model = Model::start(move |asked| if asked.turn() == 1 { first.clone() } else { held() }).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    server.steer(&run.id(), "more", false).await.unwrap();
    gate.open();
    model.until_asked(|asked| asked.holds("more")).await;
    assert_eq!(written(&server.cancel(&run.id()).await.ended(Outcome::Cancelled).output), "the answer");
}

#[tokio::test]
async fn a_delegate_and_a_wait_in_one_turn_bring_the_result_once() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let twice = ("delegate", json!({"agent": "worker", "goal": "x", "inputs": ["memo", "memo"]}));
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([twice.clone(), ("wait", json!({}))]),
        (name, _) => text(format!("REPORT-{name}")),
    })
    .await;
    project.serve(&model).await.run(with_input("memo", text_value("MEMO"))).await.ended(Outcome::Ok);
    assert_eq!(model.asked_by("lead")[1].body.to_string().matches("REPORT-worker").count(), 1);
    assert_eq!(model.asked_by("worker")[0].last().matches("MEMO").count(), 1);
}
