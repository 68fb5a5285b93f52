//! Runs that share a session remember each other, path by path.

use crate::support::*;

fn in_session(session: &str, asked: &str) -> SpawnRequest {
    SpawnRequest { session_id: session.into(), ..goal(asked) }
}

#[tokio::test]
async fn a_second_run_of_a_session_sees_the_first_after_a_restart_and_no_other_run_does() {
    let project = Project::team("", "", &["worker"]);
    let model = Model::start(|asked| {
        if asked.is_plan() { plan(&["a worker", "b worker"]) } else { text(format!("{} SAID", asked.agent())) }
    })
    .await;
    let server = project.serve(&model).await;
    server.run(in_session("one", "FIRST question")).await;
    server.run(goal("FIRST question with no session")).await;
    server.crash().await;

    let server = project.serve(&model).await;
    for (session, remembers) in [("one", true), ("two", false), ("", false)] {
        let before = model.asked().len();
        server.run(in_session(session, "second question")).await;
        let lead = &model.asked()[before];
        let worker = &model.asked()[before + 1];
        assert_eq!(lead.holds("lead | asked: FIRST question | ok: lead SAID"), remembers, "{}", lead.last());
        assert_eq!(
            worker.holds("lead/worker | asked: task b | ok: worker SAID"),
            remembers,
            "`worker#2` is remembered as `worker`"
        );
        assert!(!worker.holds("FIRST") && !lead.holds("no session"));
    }
}

#[tokio::test]
async fn memory_keeps_the_last_three_runs_across_invocations_of_the_command() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    for n in 1..=5 {
        assert_eq!(
            project
                .tenter(&["run", ".", &format!("question-{n}"), "--session", "s", "--llm-url", &model.url])
                .await
                .code,
            0
        );
    }
    let last = model.asked().pop().unwrap();
    assert_eq!([1, 2, 3, 4].map(|n| last.holds(&format!("question-{n}"))), [false, true, true, true]);
}

#[tokio::test]
async fn a_resumed_thread_sees_the_memory_that_it_saw_before_the_crash() {
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last().starts_with("slow") { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    let slow = server.spawn(in_session("s", "slow")).await;
    model.holding(1).await;
    server.run(in_session("s", "meanwhile")).await;
    server.crash().await;

    let model = Model::start(|_| text("done")).await;
    project.serve(&model).await.watch(&slow.id(), 0).await.finish().await;
    assert_eq!(model.asked()[0].last(), "slow");
}
