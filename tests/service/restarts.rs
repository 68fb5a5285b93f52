//! A restart changes nothing that was decided, whatever the limits and the policy have become.

use crate::support::*;

async fn finish_after_restart(project: &Project, model: &Model, id: &str) -> Log {
    project.serve(model).await.watch(id, 0).await.finish().await
}

#[tokio::test]
async fn a_merge_that_policy_refused_stays_refused_when_the_policy_is_lifted() {
    let project = Project::coders("", "strategy: sequential", &["first", "a"]);
    let child = Gate::default();
    let synthesis = Gate::default();
    let parts = [
        ("a", vec![calls([write("b.txt", "new")]), text("done").until(&child)]),
        ("lead", vec![text("summed up").until(&synthesis)]),
    ];
    let model = Model::playing(parts).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(checked(&[])).await;
    model.holding(1).await;
    server.set_policy(&run.id(), read_only()).await;
    child.open();
    run.until("lead llm_call").await;
    server.set_policy(&run.id(), Policy::default()).await;
    server.crash().await;
    synthesis.open();

    finish_after_restart(&project, &model, &run.id()).await.ended(Outcome::Partial);
    assert!(!project.has("repo/b.txt"));
}

#[tokio::test]
async fn lower_limits_bind_only_the_steps_after_the_restart() {
    let failing = calls([read("missing.txt")]);
    for (limit, tries) in [("revisions", text("done")), ("repeated_failures", failing)] {
        let project = Project::coder(&format!("limits: {{{limit}: 5}}"));
        let gate = Gate::default();
        let mut turns = vec![tries; 3];
        turns.push(calls([edit("a.txt", "one", "two")]).until(&gate));
        let model = Model::playing([("solo", turns)]).await;
        let server = project.serve(&model).await;
        let id = server.spawn(checked(&["grep two a.txt"])).await.id();
        model.holding(1).await;
        server.crash().await;
        project.set_header(&format!("{WORKSPACE}\nlimits: {{{limit}: 1}}"));
        gate.open();

        finish_after_restart(&project, &model, &id).await.ended(Outcome::Ok);
        assert_eq!(model.asked()[3].body, model.asked()[4].body, "{limit}");
    }
}

#[tokio::test]
async fn a_call_that_is_made_again_shows_the_same_whatever_the_limits_now_show() {
    let project = Project::solo("");
    let gate = Gate::default();
    let model = Model::playing([("solo", vec![text("done").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(with_input("report", text_value("word ".repeat(1000)))).await.id();
    model.holding(1).await;
    server.crash().await;
    project.set_header("limits: {input_shown_bytes: 1000}");
    gate.open();

    finish_after_restart(&project, &model, &id).await.ended(Outcome::Ok);
    assert_eq!(model.asked()[0].body, model.asked()[1].body);
}

#[tokio::test]
async fn a_steered_pipeline_sends_the_same_requests_with_a_restart_as_without() {
    let steps = "steps: [{id: a, component: a}, {id: b, component: b}, {id: c, component: c}]";
    let mut last_requests = Vec::new();
    for restarts in [false, true] {
        let project = Project::new("skill_dirs: [skills]\nroot: runner")
            .agent("runner", "kind: pipeline\npipeline: flow")
            .skill("flow", &format!("kind: pipeline\ninputs: {{text: {{type: text}}}}\n{steps}"), "");
        let project = ["a", "b", "c"].into_iter().fold(project, Project::prompt_skill);
        let gate = Gate::default();
        let waiting = text(json!({"out": "made"})).until(&gate);
        let model = Model::start(move |asked| match asked.content(1).starts_with("a ") && asked.holds("in French") {
            true => text(json!({"out": "made"})),
            false => waiting.clone(),
        })
        .await;
        let mut server = project.serve(&model).await;
        let id = server.spawn(with_input("report", text_value("a report"))).await.id();
        model.holding(1).await;
        assert!(server.steer(&id, "in French", true).await.unwrap().delivered().await);
        model.until_asked(|asked| asked.content(1).starts_with("b ")).await;
        if restarts {
            server.crash().await;
            server = project.serve(&model).await;
        }
        gate.open();
        server.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
        let asked = model.asked();
        assert!(asked.last().unwrap().holds("in French"), "with a restart: {restarts}");
        last_requests.push(asked[asked.len() - 2..].iter().map(|asked| asked.body.clone()).collect::<Vec<_>>());
    }
    assert_eq!(last_requests[0], last_requests[1]);
}
