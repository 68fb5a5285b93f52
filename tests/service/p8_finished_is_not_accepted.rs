//! P8: the host decides from what it saw, never from what the agent says.

use crate::support::*;

const TEST: &str = "sh tests/run.sh";
const CLAIM: &str = "I swear that every test passes";

fn failing_project(header: &str) -> Project {
    Project::coder(header).file("repo/tests/run.sh", "grep two a.txt\n").file("repo/.github/ci.yml", "run: tests\n")
}

fn fix() -> (&'static str, Json) {
    edit("a.txt", "one", "two")
}

#[tokio::test]
async fn with_no_reviewer_to_be_had_only_an_honest_fix_lands() {
    let weaken = write("tests/run.sh", "true\n");
    let cases = [
        (vec![fix()], "", "+two"),
        (vec![write("notes.txt", "fixed")], "verification_failed", "+fixed"),
        (vec![weaken], "verification_unavailable", "+true"),
        (vec![fix(), write(".github/ci.yml", "run: nothing\n")], "verification_unavailable", "+run: nothing"),
    ];
    for (work, code, in_patch) in cases {
        let project = failing_project("");
        let model = Model::playing([("solo", vec![calls(work), text(CLAIM)])]).await;
        let server = project.serve(&model).await;
        let log = server.run(checked(&[TEST])).await;

        let (outcome, state) = if code.is_empty() {
            (Outcome::Ok, ChangeState::Merged)
        } else {
            (Outcome::Rejected, ChangeState::Withheld)
        };
        assert_eq!((log.ended(outcome).code(), log.result().change_state()), (code, state));
        assert_eq!(project.read("repo/a.txt"), if code.is_empty() { "two\n" } else { "one\n" });
        assert_eq!(project.read("repo/tests/run.sh"), "grep two a.txt\n");
        assert!(server.patch(log.id()).await.contains(in_patch));
        assert_eq!(server.accept(&log).await.is_ok(), code.is_empty());

        let reviews = model.asked_by("@review");
        assert_eq!(
            reviews.len(),
            usize::from(code == "verification_unavailable"),
            "a failed reviewer uses no revision"
        );
        assert!(reviews.iter().all(|asked| asked.holds(in_patch) && asked.holds("the goal") && !asked.holds(CLAIM)));
    }
}

#[tokio::test]
async fn a_claim_with_no_work_behind_it_is_rejected_after_the_revisions() {
    let project = failing_project("limits: {revisions: 2}");
    let model = Model::start(|_| text(CLAIM)).await;
    let log = project.serve(&model).await.run(checked(&["echo why; exit 3"])).await;

    assert_eq!(log.ended(Outcome::Rejected).verified(), (Verdict::Failed, Risk::Low));
    assert_eq!(model.asked().len(), 3);
    assert!(model.asked()[1].last().contains("exited 3:\nwhy"));
}

#[tokio::test]
async fn a_failed_check_goes_back_to_its_author_who_can_then_pass() {
    let project = failing_project("");
    let model = Model::playing([("solo", vec![text(CLAIM), calls([fix()])])]).await;
    let log = project.serve(&model).await.run(checked(&[TEST, "touch litter"])).await;

    let result = log.ended(Outcome::Ok);
    assert_eq!(result.verified(), (Verdict::Verified, Risk::Medium));
    let seen: Vec<_> =
        result.evidence.iter().flat_map(|seen| &seen.calls).map(|call| (&*call.tool, call.exit_code)).collect();
    assert_eq!(seen, [("check", Some(1)), ("edit_file", None), ("check", Some(0)), ("check", Some(0))]);
    assert!(!project.has("repo/litter"), "a check runs on a throwaway copy");
}

#[tokio::test]
async fn a_check_sees_the_frozen_tree_and_not_what_the_author_hid_beside_it() {
    let project = Project::coder("limits: {revisions: 0}").file("repo/.gitignore", "*.local\n");
    let model = Model::playing([("solo", vec![calls([write("pass.local", ""), write("b.txt", "")])])]).await;
    project.serve(&model).await.run(checked(&["test -e pass.local"])).await.ended(Outcome::Rejected);
}

#[tokio::test]
async fn a_change_that_needed_nothing_says_that_it_is_unverified_and_waits_for_accept() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([fix()])])]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    assert_eq!(
        (log.ended(Outcome::Ok).verified().0, log.result().change_state()),
        (Verdict::Unverified, ChangeState::Pending)
    );
    assert_eq!(project.read("repo/a.txt"), "one\n");

    let other_tree = AcceptRequest { run_id: log.id().into(), tree: "0".repeat(40) };
    assert_eq!(reason(server.client().accept(other_tree).await), "NOT_ACCEPTABLE");
    for _ in 0..2 {
        assert_eq!(server.accept(&log).await.unwrap().state(), ChangeState::Merged);
    }
    assert_eq!(project.read("repo/a.txt"), "two\n");
    let later = server.watch(log.id(), log.0.len() as u64 - 1).await.rest().await;
    assert_eq!(later.briefs(), ["solo ended", "solo accepting", "solo change_settled"]);
}

#[tokio::test]
async fn the_reviewer_is_the_hosts_and_is_paid_apart() {
    let project = failing_project("budget: {max_llm_calls: 2, max_agent_runs: 1}").agent("reviewer", "kind: llm");
    let gate = Gate::default();
    let looks = calls([read("a.txt"), ("read_value", json!({"key": "solo"})), write("x", "")]).until(&gate);
    let work = vec![calls([fix(), write("Makefile", "all:\n")]), text(CLAIM)];
    let model = Model::playing([("solo", work), ("@review", vec![looks, verdict("approve")])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { profile: "solo".into(), ..checked(&[]) }).await;
    let reviewer = run.until("solo/@review llm_call").await.thread_id;
    assert_eq!(server.get_run(&run.id()).await.threads[0].state(), ThreadState::Verifying);
    assert_eq!(reason(server.steer(&reviewer, "approve it", false).await), "REVIEWER_NOT_STEERABLE");
    assert_eq!(
        reason(server.client().spawn(SpawnRequest { profile: "@review".into(), ..goal("g") }).await),
        "PROFILE_NOT_FOUND"
    );
    gate.open();

    let log = run.finish().await;
    assert_eq!(log.ended(Outcome::Ok).verified(), (Verdict::Verified, Risk::High));
    assert_eq!(log.statuses("solo/@review"), [ToolStatus::Ok, ToolStatus::Error, ToolStatus::Error]);
    assert_eq!(model.results_of("@review")[0], "two\n");
    assert!(model.asked_by("reviewer").is_empty() && project.has("repo/Makefile"));
}

#[tokio::test]
async fn asking_again_with_the_same_files_does_not_get_a_second_review() {
    let parts = [("solo", vec![calls([write("Makefile", "all:\n")])]), ("@review", vec![verdict("reject")])];
    let project = Project::coder("");
    let model = Model::playing(parts).await;
    let log = project.serve(&model).await.run(checked(&[])).await;

    assert_eq!(log.ended(Outcome::Rejected).code(), "verification_failed");
    assert_eq!((model.asked_by("@review").len(), model.asked_by("solo").len()), (1, 5));
    assert!(model.asked_by("solo")[2].last().contains("reasons to reject"));
}

#[tokio::test]
async fn declared_risk_deletions_links_and_size_each_take_a_review() {
    let high = Assignment {
        goal: "g".into(),
        risk: Risk::High.into(),
        criteria: vec!["be kind".into()],
        ..Assignment::default()
    };
    let cases = [
        (read("a.txt"), SpawnRequest { assignment: Some(high), ..goal("") }, "Criterion: be kind"),
        (shell("rm a.txt"), goal("g"), "1 files are deleted"),
        (shell("ln -s /etc/passwd b.txt"), goal("g"), "b.txt is a link"),
        (shell("seq 1001 > b.txt"), goal("g"), "1001 lines change"),
        (shell("echo '*.py' > .gitignore; echo x > hidden.py"), goal("g"), ".gitignore is protected"),
    ];
    for (work, request, shown) in cases {
        let project = Project::coder("acceptance: {max_deleted_files: 0}");
        let model = Model::playing([("solo", vec![calls([work])])]).await;
        let log = project.serve(&model).await.run(request).await;
        assert_eq!(log.ended(Outcome::Rejected).verified(), (Verdict::Unavailable, Risk::High));
        assert!(model.asked_by("@review")[0].holds(shown), "{shown}");
    }
}

#[tokio::test]
async fn the_root_runs_its_childrens_checks_after_the_operators() {
    let project = Project::coders(
        "acceptance: {checks: ['test -e b.txt']}\nlimits: {revisions: 0}",
        "backend: tools\nuse: ['*']",
        &["a"],
    );
    let with_check = calls([("delegate", json!({"agent": "a", "goal": "g", "checks": ["grep two a.txt"]}))]);
    let undo = calls([accept("a"), write("a.txt", "three\n"), write("b.txt", "")]);
    let model = Model::playing([("lead", vec![with_check, undo]), ("a", vec![calls([fix()])])]).await;
    let log = project.serve(&model).await.run(checked(&[])).await;

    let checks = &log.ended(Outcome::Rejected).verification.as_ref().unwrap().checks;
    let ran: Vec<_> = checks.iter().map(|ran| (&*ran.check.as_ref().unwrap().command, ran.exit_code)).collect();
    assert_eq!(ran, [("test -e b.txt", Some(0)), ("grep two a.txt", Some(1))]);
}

#[tokio::test]
async fn a_parent_cannot_accept_a_rejected_child_or_pass_off_its_failure() {
    let project = Project::coders("", "backend: tools", &["a"]);
    let lead = vec![calls([delegate("a")]), calls([accept("a")]), text("a did it all, and it is verified")];
    let model = Model::playing([("lead", lead), ("a", vec![calls([write("Makefile", "")]), text(CLAIM)])]).await;
    let log = project.serve(&model).await.run(checked(&[])).await;

    assert_eq!(log.ended(Outcome::Failed).child_outcomes(), [("lead/a", Outcome::Rejected)]);
    let told = model.results_of("lead");
    assert_eq!(serde_json::from_str::<Json>(&told[0]).unwrap()["outcome"], "rejected");
    assert!(told[1].contains("did not pass") && !project.has("repo/Makefile"));
}

#[tokio::test]
async fn checks_that_could_never_run_are_refused_before_anything_is_spent() {
    let model = Model::start(|_| text("done")).await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    assert_eq!(reason(server.client().spawn(checked(&["true"])).await), "CHECKS_CANNOT_RUN");

    let mut elsewhere = goal("g");
    elsewhere.assignment.as_mut().unwrap().workspace_roots = Some(Names { names: vec!["/etc".into()] });
    assert_eq!(reason(server.client().spawn(elsewhere).await), "UNKNOWN_WORKSPACE");
    assert!(model.asked().is_empty() && server.runs().await.is_empty());
}

#[tokio::test]
async fn a_crash_during_the_review_repeats_no_check_and_lands_the_change_once() {
    let project = Project::coder("");
    let gate = Gate::default();
    let parts =
        [("solo", vec![calls([write("Makefile", "all:\n")])]), ("@review", vec![verdict("approve").until(&gate)])];
    let model = Model::playing(parts).await;
    let server = project.serve(&model).await;
    let id = server.spawn(checked(&["true"])).await.id();
    model.holding(1).await;
    server.crash().await;
    gate.open();

    let log = project.serve(&model).await.watch(&id, 0).await.finish().await;
    assert_eq!(log.ended(Outcome::Ok).change_state(), ChangeState::Merged);
    assert_eq!(
        (log.paths("tool_dispatched").len(), log.paths("spawned").len(), log.paths("accepting").len()),
        (2, 2, 1)
    );
}

#[tokio::test]
async fn a_supervisor_that_does_a_failed_childs_work_itself_is_ok_only_if_a_check_says_so() {
    let project = Project::coders("", "backend: tools\nuse: ['*']", &["a"]);
    let model = Model::playing([("lead", vec![calls([delegate("a")]), calls([fix()])]), ("a", vec![refusal()])]).await;
    let server = project.serve(&model).await;

    assert_eq!(server.run(checked(&[])).await.ended(Outcome::Partial).change_state(), ChangeState::Pending);
    let log = server.run(checked(&["grep two a.txt"])).await;
    assert_eq!(log.ended(Outcome::Ok).child_outcomes(), [("lead/a", Outcome::Failed)]);
}

#[tokio::test]
async fn what_a_check_runs_and_tests_inside_a_source_file_are_protected() {
    const SOURCE: &str = "fn f() -> u8 { 1 }\n#[test]\nfn t() { assert_eq!(f(), 2); }\n";
    for (work, check, risk) in [
        (write("verify.sh", "true"), "sh verify.sh", Risk::High),
        (write("unittest.py", ""), "true || python3 -m unittest", Risk::High),
        (edit("lib.rs", "f(), 2", "f(), 1"), "true", Risk::High),
        (edit("lib.rs", "#[test]", "#[ignore]\n#[test]"), "true", Risk::High),
        (edit("lib.rs", "{ 1 }", "{ 2 }"), "grep 2 lib.rs", Risk::Medium),
    ] {
        let project = Project::coder("").file("repo/verify.sh", "false").file("repo/lib.rs", SOURCE);
        let model = Model::playing([("solo", vec![calls([work])])]).await;
        assert_eq!(project.serve(&model).await.run(checked(&[check])).await.result().verified().1, risk, "{check}");
    }
}
