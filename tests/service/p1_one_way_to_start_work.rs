//! P1: every agent run is a thread in one tree, spawned through one path, with a context of its own.

use crate::support::*;

fn child_of(parent: &str, profile: &str) -> SpawnRequest {
    SpawnRequest { parent_thread_id: parent.into(), profile: profile.into(), ..goal("added from outside") }
}

#[tokio::test]
async fn a_child_sees_nothing_of_its_parents_instructions_or_a_siblings_conversation() {
    for lead in ["backend: tools", "strategy: router"] {
        let project = Project::team("", lead, &["first", "second"]);
        project.write("agents/lead/AGENT.md", project.read("agents/lead/AGENT.md") + "PARENT-MARKER");
        let model = Model::start(|asked| match (asked.agent(), asked.turn(), asked.body.get("tools")) {
            ("lead", _, None) if asked.is_plan() => plan(&["a first", "b second"]),
            ("lead", 1, Some(_)) => calls([delegate("first")]),
            ("lead", 2, Some(_)) => calls([delegate("second")]),
            ("first", ..) => text("SIBLING-MARKER"),
            _ => text("done"),
        })
        .await;
        let labels = [("customer".to_owned(), "LABEL-MARKER".to_owned())].into();
        project.serve(&model).await.run(SpawnRequest { labels, ..goal("GOAL-MARKER") }).await.ended(Outcome::Ok);

        let lead = model.asked_by("lead").pop().unwrap();
        let second = model.asked_by("second").remove(0);
        assert!(["PARENT-MARKER", "SIBLING-MARKER", "GOAL-MARKER"].iter().all(|marker| lead.holds(marker)));
        assert!(!second.body.to_string().contains("MARKER"), "{second:#?}");
        assert!(!model.asked().iter().any(|asked| format!("{asked:?}").contains("LABEL-MARKER")));
    }
}

#[tokio::test]
async fn a_second_thread_of_one_profile_has_its_own_path_and_output() {
    let project = Project::team("", "synthesize: false", &["worker"]);
    let model =
        Model::start(|asked| if asked.is_plan() { plan(&["a worker", "b worker"]) } else { text(asked.last()) }).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("go")).await;
    assert_eq!(log.paths("spawned"), ["lead", "lead/worker", "lead/worker#2"]);
    assert_eq!(server.value(log.id(), "lead/worker").await.unwrap(), "task a");
    assert_eq!(server.value(log.id(), "lead/worker#2").await.unwrap(), "task b");
}

#[tokio::test]
async fn a_child_added_by_a_caller_is_part_of_the_tree_and_its_parent_hears_of_it() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let gate = Gate::default();
    let lead_gate = gate.clone();
    let model =
        Model::start(
            move |asked| {
                if asked.agent() == "lead" { text("all done").until(&lead_gate) } else { text("extra finding") }
            },
        )
        .await;
    let server = project.serve(&model).await;
    let run = server.spawn(SpawnRequest { labels: [("ticket".into(), "7".into())].into(), ..goal("go") }).await;
    model.holding(1).await;

    let inputs = [("memo".to_owned(), text_value("the memo"))].into();
    let child = server.spawn(SpawnRequest { inputs, ..child_of(&run.id(), "worker") }).await.rest().await;
    assert_eq!(
        child.briefs(),
        ["spawned", "started", "llm_call", "llm_result", "ended"].map(|kind| format!("lead/worker {kind}"))
    );
    assert!(model.asked_by("worker")[0].holds("the memo"));
    assert_eq!(server.get_run(&run.id()).await.threads[1].labels["ticket"], "7");

    gate.open();
    let log = run.finish().await;
    assert_eq!(log.ended(Outcome::Ok).child_outcomes(), [("lead/worker", Outcome::Ok)]);
    assert!(model.asked_by("lead")[1].last().contains("extra finding"));
}

#[tokio::test]
async fn a_caller_can_add_only_a_child_that_the_parent_could_have_spawned() {
    let project = Project::team("root: lead\nbudget: {max_delegations: 1}", "backend: tools", &["worker"])
        .agent("stranger", "kind: llm");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    run.until("lead started").await;

    assert_eq!(reason(server.client().spawn(child_of(&run.id(), "stranger")).await), "NOT_A_SUB_AGENT");
    let worker = server.spawn(child_of(&run.id(), "worker")).await;
    assert_eq!(reason(server.client().spawn(child_of(&worker.id(), "worker")).await), "PARENT_NOT_DELEGATING");
    assert_eq!(reason(server.client().spawn(child_of(&run.id(), "worker")).await), "BUDGET_EXCEEDED");
    server.cancel(&run.id()).await;
    assert_eq!(reason(server.client().spawn(child_of(&run.id(), "worker")).await), "THREAD_ENDED");
    assert_eq!(run.finish().await.paths("spawned"), ["lead", "lead/worker"]);
}

#[tokio::test]
async fn delegation_is_granted_by_sub_agents_alone() {
    let project = Project::team("root: lead", "backend: tools", &["worker"]).agent("stranger", "kind: llm");
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("stranger"), delegate("worker")]),
        ("worker", 1) => calls([delegate("stranger")]),
        _ => text("done"),
    })
    .await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(log.paths("spawned"), ["lead", "lead/worker"]);
    assert!(model.asked_by("lead")[1].tool_results()[0].contains("`stranger` is not allowed"));
    assert!(model.asked_by("worker").iter().all(|asked| asked.body.get("tools").is_none()));
}

#[tokio::test]
async fn a_supervisor_that_has_fallen_back_adopts_no_child() {
    let project = Project::team("", "backend: tools\nfallback: rules", &["worker"]);
    let model = Model::start(|asked| if asked.agent() == "lead" { refusal() } else { held() }).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    assert_eq!(reason(server.client().spawn(child_of(&run.id(), "worker")).await), "PARENT_NOT_DELEGATING");
}
