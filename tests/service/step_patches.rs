//! Looking at a change before it is accepted: what a thread had changed at an event, and what one step changed.

use crate::support::*;

/// The patch's lines that add or remove text.
fn edits(patch: Result<String, tonic::Status>) -> Vec<String> {
    let is_edit = |line: &&str| line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---");
    patch.unwrap().lines().filter(is_edit).map(str::to_owned).collect()
}

#[tokio::test]
async fn each_step_has_its_patch_while_the_thread_works_and_after_a_restart() {
    let project = Project::coder("");
    let gate = Gate::default();
    let turns = vec![
        calls([edit("a.txt", "one", "two")]),
        calls([read("a.txt")]),
        calls([edit("a.txt", "two", "three")]),
        text("done ").until(&gate),
    ];
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    while run.log.seqs("solo tool_result").len() < 3 {
        run.next().await;
    }
    let [first, reading, last] = run.log.seqs("solo tool_result")[..] else { panic!("there are three calls") };
    let id = run.id();
    let check = async |server: &Server| {
        assert_eq!(edits(server.patch_between(&id, 0, first).await), ["-one", "+two"]);
        assert_eq!(edits(server.patch_between(&id, last - 1, last).await), ["-two", "+three"]);
        assert_eq!(edits(server.patch_between(&id, 0, last).await), ["-one", "+three"]);
        assert_eq!(edits(server.patch_between(&id, 1, last).await), ["-one", "+three"]);
        assert_eq!(reason(server.patch_between(&id, reading - 1, reading).await), "NO_CHANGE");
        assert_eq!(reason(server.patch_between(&id, 0, 1).await), "NO_CHANGE");
    };
    check(&server).await;
    assert_eq!(reason(server.patch_between(&id, 0, 0).await), "NO_CHANGE");

    gate.open();
    run.finish().await;
    server.stop().await;
    let server = project.serve(&model).await;
    check(&server).await;
    let (after, at) = ((last - 1).to_string(), last.to_string());
    let printed = project.tenter(&["diff", &id, "--after", &after, "--at", &at, "--server", &server.address]).await;
    assert_eq!(edits(Ok(printed.out)), ["-two", "+three"]);
}

#[tokio::test]
async fn a_merge_is_a_step_of_the_parent_and_a_childs_edit_is_not() {
    let project = Project::coders("", "backend: tools", &["a"]);
    let lead = vec![calls([delegate("a")]), calls([accept("a")])];
    let model = Model::playing([("lead", lead), ("a", vec![calls([edit("a.txt", "one", "two")])])]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    let (edited, merged) = (log.seqs("lead/a tool_result")[0], log.seqs("lead change_settled")[0]);

    assert_eq!(edits(server.patch_between(&format!("{}.1", log.id()), 0, edited).await), ["-one", "+two"]);
    assert_eq!(reason(server.patch_between(log.id(), 0, edited).await), "NO_CHANGE");
    assert_eq!(edits(server.patch_between(log.id(), merged - 1, merged).await), ["-one", "+two"]);
}

#[tokio::test]
async fn a_list_of_runs_says_which_change_waits_to_be_accepted() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "new")])])]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    assert_eq!(server.runs().await[0].change_state(), ChangeState::Pending);
    server.accept(&log).await.unwrap();
    assert_eq!(server.runs().await[0].change_state(), ChangeState::Merged);
}

#[tokio::test]
async fn numbers_that_make_no_span_are_refused() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "new")])])]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;

    for (after_seq, at_seq) in [(3, 0), (3, 3), (4, 3)] {
        assert_eq!(refused(server.patch_between(log.id(), after_seq, at_seq).await).2, "after_seq");
    }
    assert_eq!(reason(server.patch_between(log.id(), 0, u64::MAX).await), "SEQ_PAST_END");
    assert_eq!(reason(server.patch_between(&format!("{}.7", log.id()), 0, 2).await), "THREAD_NOT_FOUND");
}

#[tokio::test]
async fn a_step_whose_files_were_not_recorded_is_not_shown_as_no_change() {
    let project = Project::coder("limits: {snapshot_bytes: 1000}");
    let versions = ["a", "b", "c", "d"].map(|letter| calls([write("b.txt", &letter.repeat(600))]));
    let model = Model::playing([("solo", versions.into())]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    let last = log.seqs("solo tool_result")[3];

    assert_eq!(reason(server.patch_between(log.id(), last - 1, last).await), "FILES_NOT_RECORDED");
    assert_eq!(reason(server.patch_between(log.id(), 0, last).await), "FILES_NOT_RECORDED");
}
