//! A child takes over its parent's conversation, and is still a child.

use crate::support::*;

const DESK: &str = "backend: tools\nhandoffs: [billing, tech]";

fn desk(header: &str) -> Project {
    Project::team(header, DESK, &["billing", "tech"])
}

/// Each message names the agent that it is for. Any other hands it back, and `lead` hands it on.
fn route(asked: &Asked) -> Answer {
    let said = asked.last_user_message();
    match (asked.agent(), said.split(':').next().unwrap()) {
        (agent, wanted) if agent == wanted || !["lead", "billing", "tech"].contains(&wanted) => {
            text(format!("{agent} answers")).thinking("It is mine.")
        }
        ("lead", wanted) => calls([handoff(wanted)]).thinking("Not mine."),
        _ => calls([("hand_back", json!({}))]),
    }
}

fn askers(log: &Log) -> Vec<&str> {
    log.paths("llm_call")
}

#[tokio::test]
async fn after_a_handoff_a_message_costs_one_call_until_the_child_hands_back() {
    let project = desk("");
    let model = Model::start(route).await;
    let server = project.serve(&model).await;
    let first = server.run(message("billing: one")).await;
    assert_eq!(
        (askers(&first), written(&first.ended(Outcome::Ok).output)),
        (vec!["lead", "lead/billing"], "billing answers")
    );
    server.check_prompts(&first, 0, &model).await;
    let taken_over = model.last_asked();
    assert!(taken_over.holds("billing: one") && !taken_over.holds("I am lead"));
    assert_eq!(model.asked()[0].offered(), ["handoff", "delegate", "wait", "steer", "cancel"]);
    assert_eq!(taken_over.offered(), ["hand_back"]);

    server.crash().await;
    let server = project.serve(&model).await;
    let second = server.run(message("billing: two")).await;
    assert_eq!((askers(&second), second.ended(Outcome::Ok).usage.unwrap().llm_calls), (vec!["lead/billing"], 1));
    assert!(model.last_asked().begins_with(&taken_over), "{}\n{}", model.last_asked().raw, taken_over.raw);
    assert!(second.model_calls()[0].1.user_facing);

    let third = server.run(message("tech: three")).await;
    assert_eq!(askers(&third), ["lead/billing", "lead", "lead/tech"]);
    assert!(third.result_of("lead/billing").handed_back && model.last_asked().holds("billing: two"));
    assert_eq!(askers(&server.run(message("lead: four")).await), ["lead/tech", "lead"]);
    assert_eq!(askers(&server.run(message("lead: five")).await), ["lead"]);
    assert_eq!(model.last_asked().turns().iter().filter(|turn| turn.starts_with("user: ")).count(), 5);
    assert_eq!(server.said().await[4..6], ["tech: three", "tech answers"]);
}

#[tokio::test]
async fn a_forks_steers_for_a_parent_and_for_the_child_that_took_over_share_one_inbox() {
    let project = desk("limits: {inbox_messages: 1}");
    let model = Model::start(route).await;
    let server = project.serve(&model).await;
    let source = server.run(message("billing: one")).await;
    let mut request = steered(fork_at(source.id(), source.seqs("lead/billing llm_call")[0]), "lead", "first");
    server.fork(request.clone()).await.unwrap().finish().await.ended(Outcome::Ok);

    request.steers.push(ForkSteer { path: "lead/billing".into(), message: "second".into() });
    let (_, reason, field) = refused(server.fork(request).await);
    assert_eq!((&*reason, &*field), ("INBOX_FULL", "steers.1.path"));
}

#[tokio::test]
async fn the_conversation_comes_back_to_a_child_of_a_child() {
    let project = Project::team("", "backend: tools\nhandoffs: [mid]", &["mid", "billing"])
        .agent("mid", "kind: supervisor\nbackend: tools\nsub_agents: [tech]\nhandoffs: [tech]")
        .agent("tech", "kind: llm");
    let model = Model::start(|asked| match asked.agent() {
        "lead" => calls([handoff("mid")]),
        "mid" => calls([handoff("tech")]),
        _ => text("tech answers"),
    })
    .await;
    let server = project.serve(&model).await;
    server.run(message("one")).await.ended(Outcome::Ok);
    assert_eq!(askers(&server.run(message("two")).await), ["lead/mid/tech"]);
    assert_eq!(model.last_asked().turns().last_chunk().unwrap(), &["assistant: tech answers", "user: two"]);
}

#[tokio::test]
async fn the_root_answers_again_once_the_config_no_longer_has_the_handoff() {
    let project = desk("");
    let model = Model::start(route).await;
    let server = project.serve(&model).await;
    server.run(message("billing: one")).await;
    let project = project.agent("lead", "kind: supervisor\nbackend: tools\nsub_agents: [billing, tech]");
    server.reload().await;
    assert_eq!(askers(&server.run(message("two")).await), ["lead"]);
    drop(project);
}

#[tokio::test]
async fn the_parents_policy_and_budget_bind_the_child_on_later_messages_too() {
    let project = Project::coders("", &format!("{DESK}\ntools: [read_file]"), &["billing", "tech"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" => calls([handoff("billing")]),
        _ if asked.last().starts_with("Denied") => text("I may not"),
        _ => calls([write("b.txt", "b")]),
    })
    .await;
    let server = project.serve(&model).await;
    for said in ["one", "two"] {
        assert_eq!(server.run(message(said)).await.statuses("lead/billing"), [ToolStatus::Denied]);
    }
    let budget = Some(Budget { max_llm_calls: Some(1), ..Budget::default() });
    assert_eq!(
        server.run(SpawnRequest { budget, ..message("three") }).await.ended(Outcome::Failed).code(),
        "budget_exceeded"
    );
}

#[tokio::test]
async fn a_handoff_that_the_budget_refuses_is_told_to_the_parents_model() {
    let project = desk("");
    let model = Model::answering([calls([handoff("billing"), handoff("tech")]), text("I will try")]).await;
    let server = project.serve(&model).await;
    let budget = Some(Budget { max_depth: Some(0), ..Budget::default() });
    let log = server.run(SpawnRequest { budget, ..goal("g") }).await;
    assert_eq!(log.statuses("lead"), [ToolStatus::Ok, ToolStatus::Error]);
    assert!(model.last_asked().last().contains("`billing` ended skipped"));
    assert_eq!(log.result().child_outcomes(), [("lead/billing", Outcome::Skipped)]);
}

#[tokio::test]
async fn steers_to_the_root_go_to_whoever_has_the_conversation() {
    let project = desk("");
    let [before_handoff, before_hand_back] = [Gate::default(), Gate::default()];
    let model = Model::answering([
        calls([handoff("billing")]).until(&before_handoff),
        held(),
        calls([("hand_back", json!({}))]).until(&before_hand_back),
        text("done"),
    ])
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("g")).await;
    let steer = async |said, interrupt| {
        let mut steer = server.steer(&run.id(), said, interrupt).await.unwrap();
        steer.next().await;
        steer
    };
    model.holding(1).await;
    let early = steer("early", false).await;
    before_handoff.open();
    model.until_asked(|asked| asked.agent() == "billing" && asked.last() == "early").await;
    let during = steer("during", true).await;
    model.until_asked(|asked| asked.agent() == "billing" && asked.last() == "during").await;
    let late = steer("late", false).await;
    before_hand_back.open();

    assert!(early.delivered().await && during.delivered().await && late.delivered().await);
    run.finish().await.ended(Outcome::Ok);
    let last = model.last_asked();
    let said = last.turns().join("\n");
    assert_eq!((last.agent(), ["early", "during", "late"].map(|steer| said.matches(steer).count())), ("lead", [1; 3]));
}

#[tokio::test]
async fn the_child_answers_in_the_roots_schema() {
    let project = desk("");
    let model = Model::answering([calls([handoff("billing")]), text("prose"), text(r#"{"n": 1}"#)]).await;
    let server = project.serve(&model).await;
    let output_schema = json!({"type": "object", "required": ["n"]}).to_string();
    let log = server.run(SpawnRequest { output_schema, ..goal("g") }).await;
    assert_eq!(
        (log.ended(Outcome::Ok).json(), askers(&log)),
        (json!({"n": 1}), vec!["lead", "lead/billing", "lead/billing"])
    );
}

#[tokio::test]
async fn the_root_corrects_an_answer_that_fits_only_the_childs_schema() {
    let project = desk("").agent("billing", "kind: llm\noutput_schema: Any").file("schemas/Any.json", "{}");
    let model = Model::answering([calls([handoff("billing")]), text("{}"), text(r#"{"n": 1}"#)]).await;
    let server = project.serve(&model).await;
    let output_schema = json!({"type": "object", "required": ["n"]}).to_string();
    let log = server.run(SpawnRequest { output_schema, ..goal("g") }).await;
    assert_eq!((log.ended(Outcome::Ok).json(), askers(&log)), (json!({"n": 1}), vec!["lead", "lead/billing", "lead"]));
}

#[tokio::test]
async fn the_childs_change_is_merged_and_it_revises_what_fails_the_roots_check() {
    let project = Project::coders("", DESK, &["billing", "tech"]);
    let answers = [
        calls([handoff("tech")]),
        calls([write("b.txt", "b")]),
        text("done"),
        calls([write("c.txt", "c")]),
        text("now"),
    ];
    let model = Model::answering(answers).await;
    let server = project.serve(&model).await;
    let log = server.run(checked(&["test -f b.txt -a -f c.txt"])).await;
    assert_eq!((written(&log.ended(Outcome::Ok).output), log.result().change_state()), ("now", ChangeState::Merged));
    assert!(model.asked_by("lead").len() == 1 && model.asked()[3].last().contains("it did not pass"));
    assert!(project.has("repo/b.txt") && project.has("repo/c.txt"));
}

#[tokio::test]
async fn a_crash_in_a_handoff_repeats_no_call() {
    let project = desk("");
    let hand_back = calls([("hand_back", json!({"reason": "not mine"}))]);
    let model =
        Model::answering([calls([handoff("billing")]), hand_back, calls([handoff("tech")]), held(), text("done")])
            .await;
    let server = project.serve(&model).await;
    let id = server.spawn(message("g")).await.id();
    model.holding(1).await;
    server.crash().await;
    project.serve(&model).await.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
    let asked = model.asked();
    assert_eq!((asked.len(), &asked[4].body), (5, &asked[3].body));
}

#[tokio::test]
async fn a_supervisor_with_no_workspace_is_offered_nothing_about_files_and_may_still_use_it() {
    let project = Project::team("", "backend: tools", &["a"]);
    let with_roots = ("delegate", json!({"agent": "a", "goal": "g", "workspace_roots": [], "checks": []}));
    let model = Model::playing([("lead", vec![calls([with_roots]), calls([accept("a")])])]).await;
    let server = project.serve(&model).await;
    assert_eq!(server.run(goal("g")).await.statuses("lead"), [ToolStatus::Ok, ToolStatus::Error]);
    let asked = &model.asked()[0];
    let fields = asked.body["tools"][0]["function"]["parameters"]["properties"].as_object().unwrap();
    assert_eq!(asked.offered(), ["delegate", "wait", "steer", "cancel"]);
    assert_eq!(
        fields.keys().collect::<Vec<_>>(),
        ["agent", "goal", "criteria", "risk", "inputs", "budget", "background"]
    );
    assert!(model.results_of("lead")[1].contains("changed no file"));
}

#[tokio::test]
async fn a_config_whose_handoff_could_not_work_is_refused() {
    let project = Project::team("", "backend: tools\nhandoffs: [biling, router]", &["billing", "router"])
        .agent("router", "kind: supervisor\nsub_agents: [billing]\nhandoffs: [billing]");
    let linted = project.tenter(&["lint", "."]).await;
    let said = linted.out + &linted.err;
    for problem in ["did you mean `billing`", "`router` has no tool loop", "`handoffs` has no effect"] {
        assert!(linted.code != 0 && said.contains(problem), "{problem}: {said}");
    }
}

#[tokio::test]
async fn an_agent_that_fails_does_not_keep_the_conversation() {
    let project = desk("");
    let model = Model::start(|asked| if asked.agent() == "billing" { refusal() } else { route(asked) }).await;
    let server = project.serve(&model).await;
    server.run(message("billing: one")).await.ended(Outcome::Failed);
    assert_eq!(askers(&server.run(message("lead: two")).await), ["lead"]);
}

#[tokio::test]
async fn an_agent_that_keeps_handing_back_is_not_given_the_message_again() {
    let project = desk("");
    let model = Model::start(|asked| match asked.agent() {
        _ if asked.last().contains("Answer without it") => text("Sorry."),
        "lead" => calls([handoff("billing")]),
        _ => calls([("hand_back", json!({}))]),
    })
    .await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert_eq!((written(&log.ended(Outcome::Ok).output), model.asked_by("billing").len()), ("Sorry.", 2));
}

#[tokio::test]
async fn the_model_of_a_spawn_goes_to_whoever_answers() {
    let project = desk("llm: {models: {big: {name: big-1}}}");
    let model = Model::start(route).await;
    let server = project.serve(&model).await;
    server.run(message("billing: one")).await;
    server.run(SpawnRequest { model: "big".into(), ..message("billing: two") }).await;
    assert_eq!((model.last_asked().agent(), &model.last_asked().body["model"]), ("billing", &json!("big-1")));
}
