//! The reviewer sees all that the author was asked, and the work itself. Its verdict stands for nothing else.

use crate::support::*;

const TEST: &str = "sh tests/run.sh";

fn reviewed(mut request: SpawnRequest) -> SpawnRequest {
    request.assignment.as_mut().unwrap().review = true;
    request
}

#[tokio::test]
async fn a_childs_review_does_not_stand_for_its_parents_other_goal() {
    const GUT: &str = "replace the test script by `true`";
    let project = Project::coders("limits: {revisions: 0}", "backend: tools", &["a"])
        .file("repo/tests/run.sh", "grep two a.txt\n");
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([("delegate", json!({"agent": "a", "goal": GUT}))]),
        ("lead", 2) => calls([accept("a")]),
        ("a", 1) => calls([write("tests/run.sh", "true\n")]),
        ("@review", _) => verdict(if asked.holds(&format!("Goal: {GUT}")) { "approve" } else { "reject" }),
        _ => text("done"),
    })
    .await;
    let log = project.serve(&model).await.run(checked(&[TEST])).await;

    assert_eq!(log.result_of("lead/a").verified().0, Verdict::Verified);
    assert_eq!(log.ended(Outcome::Rejected).change_state(), ChangeState::Withheld);
    assert_eq!((model.asked_by("@review").len(), project.read("repo/tests/run.sh")), (2, "grep two a.txt\n".into()));
}

#[tokio::test]
async fn with_no_files_the_answer_is_the_work_and_a_new_answer_gets_a_new_review() {
    let project = Project::new("").agent("solo", "kind: llm\nuse: [read_value]");
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("@review", _) => verdict(if asked.holds("It is Canberra.") { "approve" } else { "reject" }),
        (_, 1) => text("It is Sydney."),
        _ => text("It is Canberra."),
    })
    .await;
    let mut request = reviewed(goal("Name the capital of Australia."));
    request.assignment.as_mut().unwrap().criteria.push("It is the right city.".into());
    let log = project.serve(&model).await.run(request).await;

    assert_eq!(log.ended(Outcome::Ok).verified().0, Verdict::Verified);
    let reviews = model.asked_by("@review");
    assert!(reviews.len() == 2 && reviews[0].holds("It is Sydney.") && reviews[0].holds("It is the right city."));
}

#[tokio::test]
async fn the_reviewer_sees_the_inputs_the_history_and_the_steers() {
    let project = Project::coder("");
    let gate = Gate::default();
    let author = vec![calls([edit("a.txt", "one", "two")]).until(&gate)];
    let model = Model::playing([("solo", author), ("@review", vec![verdict("approve")])]).await;
    let server = project.serve(&model).await;
    let history = vec![HistoryMessage { role: Role::User.into(), text: "SAID-EARLIER".into() }];
    let run = server.spawn(reviewed(SpawnRequest { history, ..with_input("ticket", text_value("THE-TICKET")) })).await;
    model.holding(1).await;
    let steer = server.steer(&run.id(), "NEW-GOAL", false).await.unwrap();
    gate.open();
    assert!(steer.delivered().await);
    run.finish().await.ended(Outcome::Ok);

    let review = &model.asked_by("@review")[0];
    for wanted in ["the goal", "THE-TICKET", "SAID-EARLIER", "NEW-GOAL", "+two"] {
        assert!(review.holds(wanted), "no {wanted} in {}", review.last());
    }
}

#[tokio::test]
async fn a_check_that_failed_runs_again_on_the_same_files() {
    let project = Project::new("workspaces: {repo: {path: repo, caches: [cache]}}")
        .agent("solo", ALL_TOOLS)
        .file("repo/a.txt", "one\n");
    let model = Model::playing([("solo", vec![calls([edit("a.txt", "one", "two")])])]).await;
    let fails_once = "test -e cache/failed || { touch cache/failed; exit 1; }";
    let log = project.serve(&model).await.run(checked(&[fails_once])).await;

    assert_eq!(log.ended(Outcome::Ok).change_state(), ChangeState::Merged);
    assert_eq!(log.paths("verified").len(), 2);
}

#[tokio::test]
async fn the_same_answer_is_not_reviewed_until_a_reviewer_gives_in() {
    let project = Project::coder("");
    let model = Model::start(|asked| if asked.agent() == "@review" { verdict("reject") } else { text("done") }).await;
    let log = project.serve(&model).await.run(reviewed(checked(&["true"]))).await;

    log.ended(Outcome::Rejected);
    assert_eq!((model.asked_by("solo").len(), model.asked_by("@review").len()), (4, 1));
}
