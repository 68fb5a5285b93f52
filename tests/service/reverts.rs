//! Revert takes a merged change back as safely as Accept made it.

use tonic::Status;

use crate::support::*;

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

async fn changing() -> Model {
    Model::playing([("solo", vec![calls([edit("a.txt", "1", "one"), write("new/b.txt", "b"), shell("rm c.txt")])])])
        .await
}

fn project() -> Project {
    Project::coder("").file("repo/a.txt", LINES).file("repo/c.txt", "c")
}

async fn revert(server: &Server, id: &str) -> Result<Change, Status> {
    Ok(server.client().revert(RevertRequest { run_id: id.into() }).await?.into_inner().change.unwrap())
}

#[tokio::test]
async fn it_keeps_the_users_later_edits_happens_once_and_is_final() {
    let (project, model) = (project(), changing().await);
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    assert_eq!(reason(revert(&server, log.id()).await), "NOT_REVERTIBLE");
    server.accept(&log).await.unwrap();
    project.write("repo/a.txt", project.read("repo/a.txt").replace('9', "nine"));

    assert_eq!(revert(&server, log.id()).await.unwrap().state(), ChangeState::Reverted);
    assert_eq!([project.read("repo/a.txt"), project.read("repo/c.txt")], [LINES.replace('9', "nine"), "c".into()]);
    assert!(!project.has("repo/new"));
    let shown = server.get_run(log.id()).await;
    assert_eq!(shown.threads[0].result.as_ref().unwrap().change_state(), ChangeState::Reverted);

    assert_eq!(revert(&server, log.id()).await.unwrap().state(), ChangeState::Reverted);
    assert_eq!(server.get_run(log.id()).await.last_seq, shown.last_seq);
    assert_eq!(reason(server.accept(&log).await), "NOT_ACCEPTABLE");
    assert!(server.patch(log.id()).await.contains("+one"));
}

#[tokio::test]
async fn a_conflict_changes_nothing_and_can_be_tried_again() {
    let (project, model) = (project(), changing().await);
    let server = project.serve(&model).await;
    let log = server.run(checked(&[])).await;
    project.write("repo/new/b.txt", "the user's work");

    let change = revert(&server, log.id()).await.unwrap();
    assert_eq!((change.state(), change.conflicts), (ChangeState::Merged, vec!["new/b.txt".to_owned()]));
    assert!(project.read("repo/a.txt").starts_with("one") && !project.has("repo/c.txt"));
    project.write("repo/new/b.txt", "b");
    assert_eq!(revert(&server, log.id()).await.unwrap().state(), ChangeState::Reverted);
}

#[tokio::test]
async fn a_policy_that_forbids_writing_forbids_it() {
    let (project, model) = (project(), changing().await);
    let server = project.serve(&model).await;
    let log = server.run(checked(&[])).await;
    project.set_header(&format!("{WORKSPACE}\npolicy: {{sandbox: read_only}}"));
    server.reload().await;
    assert_eq!(reason(revert(&server, log.id()).await), "NOT_REVERTIBLE");
}

#[tokio::test]
async fn one_that_a_crash_cut_off_is_finished_at_the_next_start() {
    let (project, model) = (project(), changing().await);
    let server = project.serve(&model).await;
    let log = server.run(checked(&[])).await;
    let is_last = format!("NEW.seq = {}", log.0.len() + 2);
    let refuse_last =
        format!("CREATE TRIGGER cut BEFORE INSERT ON events WHEN {is_last} BEGIN SELECT RAISE(FAIL, 'cut'); END");
    project.database().execute_batch(&refuse_last).unwrap();
    revert(&server, log.id()).await.unwrap_err();
    server.crash().await;
    project.database().execute_batch("DROP TRIGGER cut").unwrap();
    // As if the crash had come before this file was restored.
    std::fs::remove_file(project.path("repo/c.txt")).unwrap();

    let server = project.serve(&model).await;
    let state = async || server.get_run(log.id()).await.threads[0].result.as_ref().unwrap().change_state();
    until("it is reverted", async || (state().await == ChangeState::Reverted).then_some(())).await;
    assert_eq!([project.read("repo/a.txt"), project.read("repo/c.txt")], [LINES, "c"]);
}

#[tokio::test]
async fn the_next_message_does_not_start_from_a_reverted_change_and_its_model_is_told() {
    let (project, model) = (project(), changing().await);
    let server = project.serve(&model).await;
    let first = server.run(SpawnRequest { auto_accept: true, ..message("first") }).await;
    revert(&server, first.id()).await.unwrap();
    assert_eq!(server.run(message("second")).await.result().change, None);
    assert!(model.last_asked().last_user_message().contains("has taken the last merged change back"));
}

#[tokio::test]
async fn it_takes_back_files_that_are_ignored_by_now_and_restores_a_private_one_as_private() {
    use std::os::unix::fs::PermissionsExt;
    let (project, model) = (project(), changing().await);
    std::fs::set_permissions(project.path("repo/c.txt"), PermissionsExt::from_mode(0o600)).unwrap();
    let server = project.serve(&model).await;
    let log = server.run(checked(&[])).await;
    project.write("repo/.gitignore", "*.txt\n");

    assert_eq!(revert(&server, log.id()).await.unwrap().state(), ChangeState::Reverted);
    assert!(project.read("repo/a.txt") == LINES && !project.has("repo/new"));
    assert_eq!(project.path("repo/c.txt").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
