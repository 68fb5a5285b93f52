//! Rerun: the same Spawn under today's config, for the price of what changed.

use crate::support::*;

fn instruct(project: &Project, agent: &str, more: &str) {
    let file = format!("agents/{agent}/AGENT.md");
    project.write(&file, format!("{}{more}\n", project.read(&file)));
}

#[tokio::test]
async fn under_the_same_config_it_asks_no_model_and_has_no_effect() {
    let project = Project::payer().agent("lead", "kind: supervisor\nbackend: tools\nsub_agents: [solo, charger]");
    let project = project.agent("charger", "kind: function\nfunction: once");
    let parts =
        [("lead", vec![calls([delegate("solo"), delegate("charger")])]), ("solo", vec![calls([pay(500), pay(500)])])];
    let model = Model::playing(parts).await;
    let server = project.serve(&model).await;
    let effects = server.effects().await;
    let mut source = server.spawn(profile("lead")).await;
    while let Some(event) = source.next().await {
        if let Some(Kind::ApprovalRequested(_)) = event.kind {
            server.approve(&event, Decision::Allow).await.unwrap();
        }
    }
    let source = source.finish().await;
    let before = (model.asked().len(), effects.lock().unwrap().len());
    assert_eq!(before, (4, 3));

    let rerun = server.rerun(RerunRequest { live_tools: true, ..rerun_of(source.id()) }).await.unwrap().finish().await;
    server.delete(source.id()).await.unwrap();
    let again = server.rerun(rerun_of(rerun.id())).await.unwrap().finish().await;
    for log in [&rerun, &again] {
        let result = log.ended(Outcome::Ok);
        assert_eq!((&result.output, result.usage.unwrap().llm_calls), (&source.result().output, 0));
        assert!(log.paths("approval_requested").is_empty());
        result.assert_notes("3 calls that could have had an outside effect got a recorded result");
    }
    assert_eq!((model.asked().len(), effects.lock().unwrap().len()), before);
}

#[tokio::test]
async fn after_one_leaf_of_ten_agents_changes_only_it_and_what_its_answer_changes_are_paid_for() {
    let mut project = Project::new("").agent("lead", "kind: supervisor\nbackend: tools\nsub_agents: [a, b, c]");
    for mid in ["a", "b", "c"] {
        project = project.agent(mid, &format!("kind: supervisor\nbackend: tools\nsub_agents: [{mid}1, {mid}2]"));
        project = project.agent(&format!("{mid}1"), "kind: llm").agent(&format!("{mid}2"), "kind: llm");
    }
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(["a", "b", "c"].map(delegate)),
        (mid @ ("a" | "b" | "c"), 1) => calls([delegate(&format!("{mid}1")), delegate(&format!("{mid}2"))]),
        _ if asked.holds("Shout.") || asked.holds("LOUD") => text("LOUD"),
        _ => text("quiet"),
    })
    .await;
    let server = project.serve(&model).await;
    let source = server.run(goal("the goal")).await;
    assert_eq!((source.paths("spawned").len(), source.paid_paths().len()), (10, 14));

    instruct(&project, "b2", "Take care.");
    server.reload().await;
    let same_answer = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert_eq!(same_answer.paid_paths(), ["lead/b/b2"]);

    instruct(&project, "b2", "Shout.");
    server.reload().await;
    let other_answer = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert_eq!(other_answer.paid_paths(), ["lead/b/b2", "lead/b", "lead"]);
    assert_eq!((written(&other_answer.result().output), model.asked().len()), ("LOUD", 14 + 1 + 3));
}

#[tokio::test]
async fn a_call_with_other_arguments_is_denied() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([pay(500), pay(if asked.holds("Tip well.") { 90 } else { 10 })]),
        _ => text("paid"),
    })
    .await;
    let server = project.serve(&model).await;
    let effects = server.effects().await;
    let source = server.run(goal("pay")).await;
    instruct(&project, "solo", "Tip well.");
    server.reload().await;
    let rerun = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert_eq!((rerun.statuses("solo"), effects.lock().unwrap().len()), (vec![ToolStatus::Ok, ToolStatus::Denied], 2));
    server.rerun(RerunRequest { live_tools: true, ..rerun_of(source.id()) }).await.unwrap().finish().await;
    assert_eq!(effects.lock().unwrap().len(), 3);
}

#[tokio::test]
async fn memory_earlier_turns_steers_and_answers_come_again_at_the_same_points() {
    let project = Project::solo("");
    let gate = Gate::default();
    let slow = gate.clone();
    let model = Model::start(move |asked| match asked.last_user_message() {
        said if said.starts_with("two") && !asked.follows_a_call() => calls([ask_user("Which?")]).until(&slow),
        said => text(format!("re {said}")),
    })
    .await;
    let server = project.serve(&model).await;
    let in_session = |request| SpawnRequest { session_id: "s".into(), interactive: true, ..request };
    server.run(in_session(goal("remember this"))).await;
    server.run(in_session(message("one"))).await;
    let mut source = server.spawn(in_session(message("two"))).await;
    model.holding(1).await;
    server.steer(&source.id(), "a steer", false).await.unwrap();
    gate.open();
    server.answer(&source.until("solo question_asked").await, "the red one").await.unwrap();
    let source = source.finish().await;
    server.run(in_session(message("three"))).await;
    let (asked, said) = (model.asked().len(), server.said().await);

    let rerun = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    let hashes = |log: &Log| log.model_calls().iter().map(|(_, call)| call.request_hash.clone()).collect::<Vec<_>>();
    assert_eq!((hashes(&rerun), model.asked().len()), (hashes(&source), asked));
    assert!(rerun.paths("question_asked").is_empty());
    assert_eq!(server.said().await, said);
}

#[tokio::test]
async fn it_starts_from_the_same_files_runs_its_commands_again_and_merges_nothing() {
    let project = Project::coder("");
    let turns = vec![calls([shell("cat a.txt > b.txt; date +%s%N")]), calls([read("b.txt")])];
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let source = server.run(checked(&["grep one b.txt && date +%s%N"])).await;
    std::fs::remove_file(project.path("repo/b.txt")).unwrap();
    project.write("repo/a.txt", "changed since\n");

    let rerun = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert!(rerun.paid_paths().is_empty(), "the times in the output make no new request");
    assert_eq!(rerun.paths("tool_dispatched").len(), 3);
    assert_eq!((rerun.result().change_state(), rerun.result().verified().0), (ChangeState::Pending, Verdict::Verified));
    assert_eq!(server.patch(rerun.id()).await, server.patch(source.id()).await);
    assert!(!project.has("repo/b.txt"));
}

#[tokio::test]
async fn recorded_answers_count_against_todays_budget_and_a_passing_failure_is_asked_again() {
    let project = Project::coder("");
    let model = Model::answering([calls([read("a.txt")]), refusal(), text("done")]).await;
    let server = project.serve(&model).await;
    let source = server.run(goal("read")).await;
    source.ended(Outcome::Failed);
    let rerun = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert_eq!((written(&rerun.ended(Outcome::Ok).output), rerun.paid_paths().len()), ("done", 1));

    project.set_header(&format!("{WORKSPACE}\nbudget: {{max_llm_calls: 1}}"));
    server.reload().await;
    let poor = server.rerun(rerun_of(rerun.id())).await.unwrap().finish().await;
    assert_eq!((poor.result().code(), model.asked().len()), ("budget_exceeded", 3));
}

#[tokio::test]
async fn a_reviewer_is_shown_a_refused_and_an_edited_call_as_they_were() {
    let project = Project::payer();
    let model =
        Model::playing([("solo", vec![calls([pay(500), pay(900)])]), ("@review", vec![verdict("approve")])]).await;
    let server = project.serve(&model).await;
    server.effects().await;
    let mut request = goal("pay");
    request.assignment.as_mut().unwrap().review = true;
    let mut source = server.spawn(request).await;
    while let Some(event) = source.next().await {
        match &event.kind {
            Some(Kind::ApprovalRequested(asked)) if asked.arguments.contains("500") => {
                drop(server.approve(&event, Decision::Deny).await.unwrap())
            }
            Some(Kind::ApprovalRequested(_)) => drop(server.approve_with(&event, json!({"cents": 700})).await.unwrap()),
            _ => {}
        }
    }
    let mut last = source.finish().await;
    for _ in 0..2 {
        last = server.rerun(rerun_of(last.id())).await.unwrap().finish().await;
        let calls = &last.result().evidence.as_ref().unwrap().calls;
        assert!(matches!(&calls[..], [only] if only.reused && only.arguments.contains("700")), "{calls:?}");
        assert!(last.paid_paths().is_empty());
    }
}
