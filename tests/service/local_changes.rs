//! What `tenter run` says of a change, and getting at it with no server.

use crate::support::*;

fn no_agents() -> Project {
    Project::empty().file("config/fabric.md", "---\n---\n").file("repo/a.txt", "one\n")
}

async fn run(project: &Project, model: &Model, flags: &[&str]) -> Output {
    output(project.command(&["run", "config", "g", "--workspace", "repo", "--llm-url", &model.url]).args(flags)).await
}

/// Runs the command that `done` ends a line with after `words`.
async fn follow_advice(project: &Project, done: &Output, words: &str) -> Output {
    let advice = done.err.split_once(words).unwrap_or_else(|| panic!("{done}")).1.lines().next().unwrap();
    project.tenter(&advice.split(' ').skip(1).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_config_with_no_agents_runs_and_the_merged_files_are_named() {
    let project = no_agents();
    let model = Model::playing([("", vec![calls([edit("a.txt", "one", "two"), write("b.txt", "")])])]).await;
    let done = run(&project, &model, &[]).await;
    assert!(done.code == 0 && done.err.contains("  modified  a.txt\n  added     b.txt\n"), "{done}");
    assert!(done.err.contains("calls edit_file: a.txt"), "{done}");
}

#[tokio::test]
async fn a_dry_run_can_be_accepted_with_its_checks_and_reverted_with_no_server() {
    let project = no_agents();
    let model = Model::playing([("", vec![calls([edit("a.txt", "one", "two")])])]).await;
    let done = run(&project, &model, &["--dry-run", "--data", "state", "--check", "test ! -e poison"]).await;
    project.write("repo/poison", "");
    let refused = follow_advice(&project, &done, "to merge it: ").await;
    assert!(refused.code == 1 && refused.out.contains("`test ! -e poison` fails"), "{refused}");

    std::fs::remove_file(project.path("repo/poison")).unwrap();
    assert_eq!(
        (follow_advice(&project, &done, "to merge it: ").await.code, project.read("repo/a.txt")),
        (0, "two\n".into())
    );
    let reverting = Output { err: done.err.replace("tenter accept", "tenter revert"), ..done };
    assert_eq!(
        (follow_advice(&project, &reverting, "to merge it: ").await.code, project.read("repo/a.txt")),
        (0, "one\n".into())
    );
}

#[tokio::test]
async fn the_patch_can_be_had_alone_whatever_the_answer_quotes() {
    let project = no_agents();
    let answer = text("I did this:\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-no\n+such");
    let model = Model::playing([("", vec![calls([edit("a.txt", "one", "two")]), answer])]).await;
    let piped = run(&project, &model, &["--dry-run", "--patch", "-"]).await;
    let filed = run(&project, &model, &["--dry-run", "--patch", "x.patch"]).await;
    assert!(piped.out == project.read("x.patch") && piped.err.contains("I did this") && !filed.out.contains("+two"));
    git(&project, &["apply", "../x.patch"]).await;
    assert_eq!(project.read("repo/a.txt"), "two\n");
}

#[tokio::test]
async fn after_a_conflict_the_last_line_says_so() {
    let project = no_agents();
    let file = project.path("repo/a.txt");
    let model = Model::start(move |asked| match asked.turn() {
        1 => calls([edit("a.txt", "one", "two")]),
        _ => std::fs::write(&file, "mine\n").map(|()| text("done")).unwrap(),
    })
    .await;
    let done = run(&project, &model, &[]).await;
    assert!(done.code == 1 && done.err.lines().last().unwrap().starts_with("conflict in"), "{done}");
}

#[tokio::test]
async fn ctrl_c_at_an_approval_gives_the_outcome_and_the_patch() {
    let project = Project::coder("policy: {ask: [shell]}");
    let model = Model::playing([("solo", vec![calls([edit("a.txt", "one", "two"), shell("true")])])]).await;
    let mut command = isolated("python3");
    command.arg(repository().join("tests/service/support/terminal.py")).arg(json!(["\u{3}"]).to_string());
    let done =
        output(command.arg(binary()).args(["run", ".", "g", "--llm-url", &model.url]).current_dir(project.path("")))
            .await;
    assert!(done.code == 130 && done.out.contains("+two") && done.out.contains("cancelled in"), "{done}");
}

#[tokio::test]
async fn a_supervisor_that_forgets_accept_is_reminded_once_and_the_change_can_still_be_had() {
    for (after_reminder, is_merged) in
        [(calls([accept("worker")]), true), (text("not wanted"), false), (refusal(), false)]
    {
        let project = no_agents();
        let model = Model::start(move |asked| match (asked.offered().contains(&"delegate"), asked.turn()) {
            (true, 1) => calls([delegate("worker")]),
            (true, 3) => after_reminder.clone(),
            (false, 1) => calls([write("b.txt", "work\n")]),
            _ => text("done"),
        })
        .await;
        let done = run(&project, &model, &[]).await;
        let reminders =
            model.last_asked().body.to_string().matches("have not accepted the change of default/worker").count();
        assert_eq!((done.code, reminders, project.has("repo/b.txt")), (0, 1, is_merged), "{done}");
        if !is_merged {
            assert!(follow_advice(&project, &done, "for the patch of default/worker: ").await.out.contains("+work"));
        }
    }
}

#[tokio::test]
async fn a_failed_check_is_run_once_on_the_base_and_both_are_told_how_that_went() {
    for (check, told) in
        [("grep one a.txt", "(it passed before the change)"), ("exit 3", "before the change too, with exit code 3")]
    {
        let project = no_agents();
        let model = Model::playing([("", vec![calls([edit("a.txt", "one", "two")])])]).await;
        let done = run(&project, &model, &["--check", check]).await;
        assert!(done.code == 1 && done.err.contains(told) && model.last_asked().last().contains(told), "{done}");
        assert_eq!(
            [": ", " without the change"].map(|kind| done.err.matches(&format!("calls check{kind}")).count()),
            [4, 1]
        );
    }
}

#[tokio::test]
async fn a_budget_that_lowers_that_of_default_is_warned_of_and_the_starter_config_has_none() {
    let linted = Project::solo("budget: {timeout_s: 3600}").tenter(&["lint", "."]).await;
    assert!(linted.code == 0 && linted.out.contains("built_in_budget_lowered"), "{linted}");

    let project = no_agents().file("config/fabric.md", "---\nbudget: {max_llm_calls: 1}\n---\n");
    let model = Model::start(|asked| if asked.turn() < 70 { calls([read("a.txt")]) } else { text("done") }).await;
    assert!(run(&project, &model, &[]).await.err.contains("raise `budget.max_llm_calls` in fabric.md"));

    std::fs::remove_dir_all(project.path("config")).unwrap();
    project.tenter(&["init", "config"]).await;
    assert_eq!(run(&project, &model, &["--profile", "default"]).await.code, 0);
}

#[tokio::test]
async fn a_servers_data_folder_gives_a_diff_and_is_not_taken_for_a_server() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("a.txt", "two\n")])])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    server.watch(&id, 0).await.finish().await;
    server.crash().await;

    let diff = project.tenter(&["diff", &id, "--data", ".tenter"]).await;
    assert!(diff.code == 0 && diff.out.contains("+two"), "{diff}");
    for command in ["accept", "revert"] {
        let refused = project.tenter(&[command, &id, "--data", ".tenter"]).await;
        assert!(refused.code == 2 && refused.err.contains("leave --data out"), "{refused}");
    }
}
