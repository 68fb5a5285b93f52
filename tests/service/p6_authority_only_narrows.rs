//! P6: a call may do what the host, every ancestor and the thread's own profile all allow at that moment.

use ToolStatus::{Denied, Error, Ok as Done};

use crate::support::*;

/// `lead` over `middle` over `hand`, who has every tool.
fn three_levels(header: &str, lead: &str) -> Project {
    Project::coders(header, &format!("backend: tools\n{lead}"), &["middle"])
        .agent("middle", "kind: supervisor\nbackend: tools\nsub_agents: [hand]")
        .agent("hand", ALL_TOOLS)
}

async fn passing_down(hand: Vec<Answer>) -> Model {
    let through = |child| vec![calls([delegate(child)]), calls([accept(child)])];
    Model::playing([("lead", through("middle")), ("middle", through("hand")), ("hand", hand)]).await
}

fn only(tools: &[&str]) -> Policy {
    Policy { tools: Some(Names { names: tools.iter().map(|tool| (*tool).into()).collect() }), ..Policy::default() }
}

#[tokio::test]
async fn a_read_only_ancestor_stops_a_grandchild_from_writing_by_tool_or_shell() {
    let project = three_levels("", "sandbox: read_only");
    let tries = [write("b.txt", "x"), edit("a.txt", "one", "two"), shell("echo x > a.txt"), shell("cat a.txt")];
    let model = passing_down(vec![calls(tries)]).await;
    let log = project.serve(&model).await.run(checked(&[])).await;

    assert_eq!(log.statuses("lead/middle/hand"), [Denied, Denied, Error, Done]);
    let told = model.results_of("hand");
    assert_eq!(told[0], "Denied: the policy of lead does not allow writing.");
    assert!(told[2].contains("Read-only file system") && told[3].starts_with("one"), "{told:?}");
    assert_eq!((&log.result().change, project.read("repo/a.txt")), (&None, "one\n".into()));
}

#[tokio::test]
async fn a_check_that_a_model_wrote_has_only_that_models_rights() {
    let with_check = calls([("delegate", json!({"agent": "hand", "goal": "g", "checks": ["touch b.txt"]}))]);
    let parts = [("lead", vec![calls([delegate("middle")])]), ("middle", vec![with_check])];

    let project = three_levels("", "sandbox: read_only");
    let model = Model::playing(parts.clone()).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    let hand = log.result_of("lead/middle/hand");
    assert_eq!(hand.outcome(), Outcome::Rejected);
    assert!(hand.error.as_ref().unwrap().message.contains("Read-only file system"), "{hand:#?}");

    let project = three_levels("", "tools: ['!shell']");
    let model = Model::playing(parts).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert_eq!(log.paths("skipped"), ["lead/middle"]);
    assert!(model.results_of("middle")[0].contains("could never run") && model.asked_by("hand").is_empty());
}

#[tokio::test]
async fn a_lean_coordinator_has_capable_workers() {
    let project = three_levels("", "");
    let model = passing_down(vec![calls([write("b.txt", "new")])]).await;
    project.serve(&model).await.run(checked(&[])).await.ended(Outcome::Ok);

    assert_eq!(model.asked_by("lead")[0].offered(), ["delegate", "wait", "steer", "cancel", "accept"]);
    assert_eq!(project.read("repo/b.txt"), "new");
}

#[tokio::test]
async fn set_policy_lifts_no_other_restriction() {
    let project = three_levels("policy: {tools: ['!grep']}", "tools: ['!shell']\nuse: []");
    let tries = [("grep", json!({"pattern": "o"})), shell("true"), write("b", ""), read("a.txt")];
    let gate = Gate::default();
    let model = passing_down(vec![calls(tries).until(&gate)]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { policy: Some(only(&["!write_file"])), ..goal("g") }).await;
    for thread in [run.id(), run.until("lead/middle/hand llm_call").await.thread_id] {
        server.set_policy(&thread, only(&["*"])).await;
    }
    gate.open();

    assert_eq!(run.finish().await.statuses("lead/middle/hand"), [Denied, Denied, Denied, Done]);
}

#[tokio::test]
async fn set_policy_stops_a_running_command_that_it_forbids() {
    for narrower in [only(&["read_*"]), read_only()] {
        let project = three_levels("", "");
        let model = passing_down(vec![calls([shell(STRAGGLER)])]).await;
        let server = project.serve(&model).await;
        let mut run = server.spawn(goal("g")).await;
        let mark = project.written_by(&run.until("lead/middle/hand started").await.thread_id, "mark").await;
        assert!(is_marked_running(&mark));

        server.set_policy(&run.id(), narrower).await;
        run.until("lead/middle/hand tool_result").await;
        assert!(!is_marked_running(&mark));
        assert_eq!(run.finish().await.statuses("lead/middle/hand"), [Denied]);
    }
}

#[tokio::test]
async fn a_change_is_merged_only_if_policy_allows_writing_at_that_moment() {
    let project = Project::coders("", "backend: tools", &["a"]);
    let gate = Gate::default();
    let lead = vec![calls([delegate("a")]), calls([accept("a")]).until(&gate)];
    let model = Model::playing([("lead", lead), ("a", vec![calls([write("b.txt", "x")])])]).await;
    let server = project.serve(&model).await;
    let run = server.spawn(checked(&[])).await;
    model.holding(1).await;
    server.set_policy(&run.id(), read_only()).await;
    gate.open();

    assert_eq!(run.finish().await.statuses("lead"), [Done, Error]);
    assert!(!project.has("repo/b.txt"));
}

#[tokio::test]
async fn after_a_restart_the_stricter_of_the_pinned_and_the_current_policy_holds() {
    let project = Project::coder("policy: {tools: ['!shell']}");
    let gate = Gate::default();
    let model =
        Model::playing([("solo", vec![calls([shell("true"), write("b", ""), read("a.txt")]).until(&gate)])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    model.holding(1).await;
    server.crash().await;

    project.write("fabric.md", format!("---\n{WORKSPACE}\npolicy: {{tools: ['!write_file']}}\n---\n"));
    gate.open();
    let server = project.serve(&model).await;
    assert_eq!(server.watch(&id, 0).await.finish().await.statuses("solo"), [Denied, Denied, Done]);
}

#[tokio::test]
async fn an_approval_from_three_levels_down_is_seen_at_the_root_and_survives_a_restart() {
    let project = three_levels("policy: {ask: [write_file]}", "");
    let model = passing_down(vec![calls([write("b.txt", "new")])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(checked(&[])).await;
    let asked = run.until("lead/middle/hand approval_requested").await;
    server.crash().await;

    let server = project.serve(&model).await;
    let hand = server.get_run(&run.id()).await.threads.remove(2);
    assert_eq!((hand.state(), &*hand.approvals[0].tool), (ThreadState::Waiting, "write_file"));
    let waiting =
        server.client().list_runs(ListRunsRequest { pending_approval: true, ..ListRunsRequest::default() }).await;
    assert_eq!(waiting.unwrap().into_inner().runs[0].pending_approvals, 1);

    let url = format!("http://{}", server.address);
    let approved = project.tenter(&["approve", &hand.approvals[0].approval_id, "--server", &url]).await;
    assert_eq!(approved.code, 0, "{approved}");
    let log = server.watch(&run.id(), 0).await.finish().await;
    assert_eq!((log.paths("approval_requested").len(), project.read("repo/b.txt")), (1, "new".into()));
    assert_eq!(server.approve(&asked, Decision::Allow).await.unwrap().decision(), Decision::Allow);
    assert_eq!(reason(server.approve(&asked, Decision::Deny).await), "APPROVAL_SETTLED");
}

#[tokio::test]
async fn an_approval_that_nobody_answers_expires_as_a_denial() {
    let project = three_levels("policy: {ask: ['*']}\nlimits: {approval_s: 0.05}", "");
    let model = passing_down(vec![calls([write("b.txt", "new")])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(checked(&[])).await;
    let asked = run.until("lead/middle/hand approval_requested").await;

    assert_eq!(run.finish().await.statuses("lead/middle/hand"), [Denied]);
    assert!(model.results_of("hand")[0].contains("nobody answered in time"));
    assert_eq!(reason(server.approve(&asked, Decision::Allow).await), "APPROVAL_SETTLED");
}

#[tokio::test]
async fn a_denial_tells_the_model_why_and_an_approval_does_not_outrank_a_later_policy() {
    let project = Project::coder("policy: {ask: [shell]}");
    let model = Model::playing([("solo", vec![calls([shell("true")])])]).await;
    let server = project.serve(&model).await;

    let mut run = server.spawn(goal("g")).await;
    server.approve(&run.until("solo approval_requested").await, Decision::Deny).await.unwrap();
    run.finish().await;
    assert!(model.results_of("solo")[0].contains("my reason"));

    let mut run = server.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;
    server.set_policy(&run.id(), only(&[])).await;
    let _ = server.approve(&asked, Decision::Allow).await;
    assert_eq!(run.finish().await.statuses("solo"), [Denied]);
}
