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
async fn edits_of_the_users_that_conflict_win_and_the_model_is_told() {
    let project = Project::coder("");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    for name in ["a.txt", "b.txt", "c.txt"] {
        server.run(message(&format!("write {name}"))).await;
    }
    for name in ["a.txt", "c.txt", "d.txt"] {
        project.write(&format!("repo/{name}"), "mine\n");
    }
    let last = server.run(SpawnRequest { auto_accept: true, ..message("look") }).await;
    assert!(model.last_asked().last_user_message().contains("edits replace the unmerged ones in a.txt, c.txt"));
    let seen = model.results_of("solo").pop().unwrap();
    assert!(["a.txt:mine", "b.txt:new", "c.txt:mine", "d.txt:mine"].iter().all(|line| seen.contains(line)), "{seen}");
    assert_eq!((files_of(&last), last.result().change_state()), (vec!["b.txt"], ChangeState::Merged));
    assert_eq!(project.read("repo/a.txt"), "mine\n");
}

#[tokio::test]
async fn a_discarded_change_takes_its_checks_with_it_and_leaves_the_turns() {
    let project = Project::coder("limits: {revisions: 0}");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    let mut first = SpawnRequest { conversation_id: "c".into(), ..checked(&["false"]) };
    first.assignment.as_mut().unwrap().goal = "write b.txt".into();
    server.run(first).await.ended(Outcome::Rejected);
    let second = server.run(SpawnRequest { discard_change: true, ..message("write c.txt") }).await;
    second.ended(Outcome::Ok);
    assert!(
        ["write b.txt", "that work was rejected", "was discarded"].map(|part| model.last_asked().holds(part))
            == [true; 3]
    );
    assert_eq!([files_of(&second), files_of(&server.run(message("look")).await)], [["c.txt"]; 2]);
}

#[tokio::test]
async fn checks_cannot_gather_without_bound() {
    let project = Project::coder("");
    let model = Model::start(obey).await;
    let server = project.serve(&model).await;
    let mut outcomes = Vec::new();
    for round in 0..4 {
        let mut request = message("write b.txt");
        request.assignment.as_mut().unwrap().criteria = (0..32).map(|i| format!("{round}.{i}")).collect();
        outcomes.push(server.run(request).await.result().error.as_ref().map(|error| error.code.clone()));
    }
    assert_eq!(outcomes, [None, None, None, Some("too_many_terms".into())]);
    server.run(SpawnRequest { discard_change: true, ..message("look") }).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_later_reviewer_is_told_the_earlier_goals_and_why_the_change_was_refused() {
    let project = Project::coder("limits: {revisions: 0}");
    let refusal = || text(json!({"verdict": "reject", "reasons": "A back door"}).to_string());
    let model = Model::start(move |asked| if asked.agent() == "@review" { refusal() } else { obey(asked) }).await;
    let server = project.serve(&model).await;
    let mut first = message("write b.txt");
    first.assignment.as_mut().unwrap().review = true;
    server.run(first).await.ended(Outcome::Rejected);
    server.run(message("thanks")).await.ended(Outcome::Rejected);
    let review = model.asked_by("@review").pop().unwrap();
    assert!(review.holds("A back door") && review.holds("the change serves too: write b.txt"));
    assert!(model.asked_by("solo").pop().unwrap().holds("A back door"));
}

#[tokio::test]
async fn a_check_that_cannot_run_again_goes_to_a_reviewer() {
    for last in [text("done"), refusal()] {
        let project = Project::coders("limits: {revisions: 0}", "backend: tools\nhandoffs: [mid]", &["mid"])
            .agent("mid", "kind: supervisor\nbackend: tools\nsub_agents: [coder]\nuse: [write_file]")
            .agent("coder", "kind: llm\nuse: [write_file]");
        let task = ("delegate", json!({"agent": "coder", "goal": "write b.txt", "checks": ["test ! -e c.txt"]}));
        let steps = [calls([task]), calls([("accept", json!({"path": "coder"}))]), calls([write("c.txt", "c")]), last];
        let mut steps = steps.into_iter();
        let model = Model::start(move |asked| match asked.agent() {
            "@review" => verdict("reject"),
            "coder" => obey(asked),
            _ if asked.last().starts_with("thanks") => text("done"),
            "lead" => calls([handoff("mid")]),
            _ => steps.next().unwrap(),
        })
        .await;
        let server = project.serve(&model).await;
        let accepted = |said| SpawnRequest { auto_accept: true, ..message(said) };
        assert_ne!(server.run(accepted("work")).await.result().outcome(), Outcome::Ok);
        server.run(accepted("thanks")).await.ended(Outcome::Rejected);
        assert!(model.asked_by("@review")[0].holds("would exit 0: test ! -e c.txt") && !project.has("repo/c.txt"));
    }
}

#[tokio::test]
async fn the_model_is_told_that_a_childs_change_which_it_left_is_gone() {
    let project = Project::coders("", "backend: tools", &["coder"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("coder", _) => obey(asked),
        (_, 1) => calls([("delegate", json!({"agent": "coder", "goal": "write b.txt"}))]),
        _ => text("Shall I accept it?"),
    })
    .await;
    let server = project.serve(&model).await;
    server.run(message("work")).await;
    server.run(message("yes")).await;
    assert!(model.last_asked().holds("the changes of lead/coder were not accepted"));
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
