//! A change that one message leaves unmerged is where the next starts.

use crate::support::*;

/// `write NAME` writes that file, `hold NAME` does so and never answers, and anything else lists the files.
fn obey(asked: &Asked) -> Answer {
    let words: Vec<&str> = asked.last_user_message().lines().next().unwrap().split(' ').collect();
    match (&words[..], asked.follows_a_call()) {
        _ if asked.agent() == "@review" => verdict("approve"),
        (["write" | "hold", name], false) => calls([write(name, "new\n")]),
        (["hold", _], true) => held(),
        (_, false) => calls([shell("grep -r . . | sort")]),
        _ => text("done"),
    }
}

fn files_of(log: &Log) -> Vec<&str> {
    log.result().change.iter().flat_map(|change| &change.files).map(|file| &*file.path).collect()
}

#[tokio::test]
async fn the_next_message_starts_from_the_change_and_takes_over_its_checks_criteria_and_risk() {
    let project = Project::coder("");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    let mut first = message("write b.txt");
    let assignment = first.assignment.as_mut().unwrap();
    assignment.checks = vec![Check { command: "test -f b.txt".into(), ..Check::default() }];
    assignment.criteria = vec!["It is tidy".into()];
    assignment.set_risk(Risk::High);
    server.run(first).await.ended(Outcome::Ok);
    project.write("repo/a.txt", "the user's edit\n");

    let second = server.run(message("write c.txt")).await;
    let result = second.ended(Outcome::Ok);
    assert_eq!((files_of(&second), result.verified()), (vec!["b.txt", "c.txt"], (Verdict::Verified, Risk::High)));
    assert_eq!(result.verification.as_ref().unwrap().checks.len(), 1);
    let review = model.asked_by("@review").pop().unwrap();
    assert!(["It is tidy", "b/b.txt", "b/c.txt", "write b.txt"].iter().all(|part| review.holds(part)));

    assert_eq!(server.accept(&second).await.unwrap().state(), ChangeState::Merged);
    assert_eq!([project.read("repo/a.txt"), project.read("repo/b.txt")], ["the user's edit\n", "new\n"]);
    let third = server.run(message("write d.txt")).await;
    assert_eq!((files_of(&third), third.result().verified().1), (vec!["d.txt"], Risk::Medium));
}

#[tokio::test]
async fn a_change_that_failed_its_check_is_not_accepted_by_a_later_message() {
    let project = Project::coder("limits: {revisions: 0}");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    let mut first = SpawnRequest { conversation_id: "c".into(), ..checked(&["test -f c.txt"]) };
    first.assignment.as_mut().unwrap().goal = "write b.txt".into();
    server.run(first).await.ended(Outcome::Rejected);
    let accepted = |said| SpawnRequest { auto_accept: true, ..message(said) };
    server.run(accepted("look")).await.ended(Outcome::Rejected);
    assert!(!project.has("repo/b.txt"));
    server.run(accepted("write c.txt")).await.ended(Outcome::Ok);
    assert!(project.has("repo/b.txt") && project.has("repo/c.txt"));
}

#[tokio::test]
async fn an_interrupt_keeps_the_files_of_the_agent_that_had_the_conversation() {
    for root in ["lead", "coder"] {
        let project = Project::coders("", "backend: tools\nhandoffs: [coder]", &["coder"]);
        let model = Model::start(|asked| match asked.agent() {
            "lead" => calls([handoff("coder")]),
            _ if asked.last().contains("is now with") => calls([write("b.txt", "new\n")]),
            _ => obey(asked),
        })
        .await;
        let server = project.serve(&model).await;
        let to_root = |said| SpawnRequest { profile: root.into(), ..message(said) };
        let _held = server.spawn(to_root("hold b.txt")).await;
        model.holding(1).await;
        let second = server.run(SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..to_root("look") }).await;
        assert!(model.results_of("coder").pop().unwrap().contains("b.txt:new"));
        assert_eq!((files_of(&second), second.result().change_state()), (vec!["b.txt"], ChangeState::Pending));
    }
}

#[tokio::test]
async fn edits_of_the_users_that_conflict_are_noted_and_never_overwritten() {
    let project = Project::coder("");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    server.run(message("write a.txt")).await;
    project.write("repo/a.txt", "the user's edit\n");
    let second = server.run(SpawnRequest { auto_accept: true, ..message("look") }).await;
    second.result().assert_notes("conflict with the unmerged change in a.txt");
    assert_eq!(
        (second.result().change_state(), &*project.read("repo/a.txt")),
        (ChangeState::Conflict, "the user's edit\n")
    );
}

#[tokio::test]
async fn the_files_of_a_run_that_was_passed_over_are_left_behind() {
    let project = Project::coder("");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    let first = server.run(message("write b.txt")).await;
    server.run(message("write c.txt")).await;
    let edited = server.run(SpawnRequest { after_run_id: first.id().into(), ..message("write d.txt") }).await;
    assert_eq!(files_of(&edited), ["b.txt", "d.txt"]);
}

#[tokio::test]
async fn the_command_line_sets_criteria_risk_and_review() {
    for (flags, risk) in [(&["--review"][..], "RISK_MEDIUM"), (&["--risk", "HIGH"], "RISK_HIGH")] {
        let project = Project::coder("");
        let model = Model::start(obey).await;
        let run = ["run", ".", "write b.txt", "--criterion", "It is tidy", "--json", "--llm-url", &model.url];
        let done = project.tenter(&[&run, flags].concat()).await;
        assert!(done.code == 0 && done.out.contains(risk), "{done}");
        assert!(model.asked_by("@review")[0].holds("Criterion: It is tidy"));
    }
}
