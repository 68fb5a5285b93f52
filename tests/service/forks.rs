//! Fork: going on from any moment of a run. The simulation forks at every event; these use real files, workers and stores.

use crate::support::*;

const CHILDREN: [&str; 3] = ["a", "b", "c"];

#[tokio::test]
async fn a_fork_amid_three_children_gives_each_its_files_as_they_were() {
    let project = Project::coders("budget: {max_parallel: 3}", "backend: tools", &CHILDREN);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(CHILDREN.map(delegate)),
        ("lead", _) => text("done"),
        (name, 1) => calls([write(&format!("{name}.md"), "early"), shell("echo made by a command > built.txt")]),
        (_, 2) if asked.holds("Look around.") => calls([shell("grep -r . --include='*.md' --include='*.txt' | sort")]),
        (name, 2) => calls([write(&format!("{name}.md"), "late"), shell("rm built.txt a.txt")]),
        _ => text("written"),
    })
    .await;
    let server = project.serve(&model).await;
    let source = server.run(goal("write")).await;
    project.write("repo/a.txt", "changed since\n");
    for name in CHILDREN {
        // Just after this child's first turn, wherever the other two are then.
        let path = format!("lead/{name}");
        let request = steered(fork_at(source.id(), source.seqs(&format!("{path} llm_call"))[1]), &path, "Look around.");
        server.fork(request).await.unwrap().finish().await;
        let seen = model.asked_by(name).into_iter().rfind(|asked| asked.holds("Look around.")).unwrap();
        let mut files = ["a.txt:one".to_owned(), "built.txt:made by a command".to_owned(), format!("{name}.md:early")];
        files.sort();
        assert_eq!(seen.last().replace("[exit code 0]", "").trim(), files.join("\n"));
    }
    assert_eq!(project.read("repo/a.txt"), "changed since\n");
}

#[tokio::test]
async fn a_run_that_is_still_going_is_forked_with_all_its_threads_and_goes_on_as_it_was() {
    let project = Project::coders("budget: {max_parallel: 3}", "backend: tools", &CHILDREN);
    let gate = Gate::default();
    let second_turn = gate.clone();
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(CHILDREN.map(delegate)),
        (name, 1) => calls([write(&format!("{name}.md"), name)]),
        (name, 2) if asked.holds("Go on.") => calls([write(&format!("{name}2.md"), "forked")]),
        (name, 2) if name != "lead" => text("written").until(&second_turn),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let mut source = server.spawn(goal("write")).await;
    while source.log.paths("llm_call").len() < 7 {
        source.next().await;
    }
    let steers = CHILDREN.map(|name| ForkSteer { path: format!("lead/{name}"), message: "Go on.".into() }).into();
    let request = ForkRequest { steers, ..fork_at(&source.id(), source.log.0.len() as u64) };
    let fork = server.fork(request).await.unwrap().finish().await;
    gate.open();
    let source = source.finish().await;
    assert!(source.paths("steered").is_empty());
    server.delete(source.id()).await.unwrap();
    for name in CHILDREN {
        let files = &fork.result_of(&format!("lead/{name}")).change.as_ref().unwrap().files;
        assert_eq!(
            files.iter().map(|file| file.path.clone()).collect::<Vec<_>>(),
            [format!("{name}.md"), format!("{name}2.md")]
        );
        let child = fork.0.iter().find(|event| event.path == format!("lead/{name}")).unwrap();
        assert!(server.patch(&child.thread_id).await.contains(&format!("+{name}\n")));
    }
}

#[tokio::test]
async fn a_fork_stands_alone_and_outlives_its_source() {
    let project = Project::solo("");
    let long = "a long input ".repeat(2000);
    let model =
        Model::start(|asked| text(if asked.holds("Once more.") { "second".into() } else { "first ".repeat(3000) }))
            .await;
    let server = project.serve(&model).await;
    let source = server.run(with_input("notes", text_value(&long))).await;
    let request = steered(fork_at(source.id(), source.0.len() as u64), "", "Once more.");
    let request = ForkRequest { request_id: "once".into(), ..request };
    let fork = server.fork(request.clone()).await.unwrap().finish().await;
    assert_eq!(server.watch(source.id(), 0).await.finish().await, source);
    server.delete(source.id()).await.unwrap();

    assert_eq!(written(&fork.ended(Outcome::Ok).output), "second");
    assert_eq!(server.value(fork.id(), "notes").await.unwrap(), long);
    for (call, _) in fork.model_calls() {
        server.prompt(fork.id(), call).await.unwrap();
    }
    let run = server.get_run(fork.id()).await.run.unwrap();
    assert_eq!((&*run.source_run_id, run.source_seq + 1), (source.id(), fork.seqs("solo forked")[0]));
    assert_eq!(server.fork(request.clone()).await.unwrap().finish().await, fork, "a repeat starts nothing");
    assert_eq!(reason(server.fork(ForkRequest { at_seq: 1, ..request }).await), "REQUEST_ID_REUSED");
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn no_effect_is_repeated_unasked_and_no_approval_is_replayed() {
    let project = Project::payer();
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([pay(if asked.holds("Pay more.") { 900 } else { 500 })]),
        _ => text(asked.last()),
    })
    .await;
    let server = project.serve(&model).await;
    let effects = server.effects().await;
    let mut source = server.spawn(goal("pay")).await;
    server.approve(&source.until("solo approval_requested").await, Decision::Allow).await.unwrap();
    let source = source.finish().await;

    for at_seq in 1..=source.0.len() as u64 {
        let fork = server.fork(fork_at(source.id(), at_seq)).await.unwrap().finish().await;
        assert_eq!(fork.ended(Outcome::Ok).output, source.result().output, "at {at_seq}");
    }
    let pay_more = steered(fork_at(source.id(), 2), "solo", "Pay more.");
    let denied = server.fork(pay_more.clone()).await.unwrap().finish().await;
    assert_eq!(denied.statuses("solo"), [ToolStatus::Denied]);
    denied.result().assert_notes("for want of `live_tools`");
    assert_eq!(effects.lock().unwrap().len(), 1);

    let mut live = server.fork(ForkRequest { live_tools: true, ..pay_more }).await.unwrap();
    server.approve(&live.until("solo approval_requested").await, Decision::Allow).await.unwrap();
    assert_eq!(live.finish().await.statuses("solo"), [ToolStatus::Ok]);
    assert_eq!(effects.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_call_that_the_source_has_in_flight_is_not_made_again() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model = Model::playing([("solo", vec![calls([pay(500)])])]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let mut source = server.spawn(goal("pay")).await;
    let call = worker.call().await;
    let at_seq = source.until("solo tool_dispatched").await.seq;
    let request = ForkRequest { live_tools: true, ..fork_at(&source.id(), at_seq) };
    assert_eq!(server.fork(request).await.unwrap().finish().await.statuses("solo"), [ToolStatus::Unknown]);
    worker.answer(&call, json!("paid"));
    assert_eq!(source.finish().await.statuses("solo"), [ToolStatus::Ok]);
}

#[tokio::test]
async fn a_fork_is_bound_by_todays_policy_and_is_verified_but_never_merged_unasked() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "b"), shell("touch c.txt")])])]).await;
    let server = project.serve(&model).await;
    let source = server.run(checked(&["test -f b.txt"])).await;
    std::fs::remove_file(project.path("repo/b.txt")).unwrap();

    project.set_header(&format!("{WORKSPACE}\npolicy: {{tools: ['!shell']}}"));
    server.reload().await;
    let fork = server.fork(fork_at(source.id(), source.seqs("solo llm_result")[0])).await.unwrap().finish().await;
    assert_eq!(fork.statuses("solo")[..2], [ToolStatus::Ok, ToolStatus::Denied]);
    assert_eq!((fork.result().change_state(), fork.result().verified().0), (ChangeState::Pending, Verdict::Verified));
    assert!(!project.has("repo/b.txt"));
    assert_eq!(server.accept(&fork).await.unwrap().state(), ChangeState::Merged);
    assert_eq!(project.read("repo/b.txt"), "b");
}

#[tokio::test]
async fn a_policy_that_was_set_on_the_source_binds_a_fork_from_before_it() {
    let project = Project::coder("");
    let model = Model::start(|asked| if asked.turn() == 1 { calls([write("b.txt", "b")]) } else { held() }).await;
    let server = project.serve(&model).await;
    let source = server.spawn(goal("write")).await;
    model.holding(1).await;
    server.set_policy(&source.id(), read_only()).await;
    let mut fork = server.fork(fork_at(&source.id(), 2)).await.unwrap();
    fork.until("solo tool_result").await;
    assert_ne!(fork.log.statuses("solo"), [ToolStatus::Ok]);

    // Lifting the fork's own layer lifts none that it has from its source, for it or for any run made from it.
    server.set_policy(&fork.id(), Policy::default()).await;
    for next in [server.fork(fork_at(&fork.id(), 2)).await, server.rerun(rerun_of(&fork.id())).await] {
        let mut next = next.unwrap();
        next.until("solo tool_result").await;
        assert_ne!(next.log.statuses("solo"), [ToolStatus::Ok]);
    }
}

#[tokio::test]
async fn a_fork_survives_a_crash_and_still_repeats_no_effect() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let answers = [calls([pay(500)]), text("paid"), held(), calls([pay(500)]), text("paid again")];
    let model = Model::answering(answers).await;
    let server = project.serve(&model).await;
    server.effects().await;
    let source = server.run(goal("pay")).await;
    let fork = server.fork(fork_at(source.id(), 2)).await.unwrap().id();
    model.holding(1).await;
    server.delete(source.id()).await.unwrap();
    server.crash().await;

    let server = project.serve(&model).await;
    let effects = server.effects().await;
    let fork = server.watch(&fork, 0).await.finish().await;
    assert_eq!((written(&fork.ended(Outcome::Ok).output), fork.statuses("solo")), ("paid again", vec![ToolStatus::Ok]));
    assert!(effects.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_fork_has_its_conversation_so_far_and_does_not_join_it() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    let source = server.run(message("two")).await;
    server.run(message("three")).await;
    let said = server.said().await;
    for at_seq in 1..=source.seqs("solo llm_call")[0] {
        server.fork(steered(fork_at(source.id(), at_seq), "", "a steer")).await.unwrap().finish().await;
        let turns = model.last_asked().turns().join("\n");
        assert!(turns.starts_with("user: one\nassistant: re one\nuser: two") && turns.ends_with("a steer"), "{turns}");
    }
    assert_eq!(server.said().await, said);
}

#[tokio::test]
async fn a_request_that_cannot_be_met_says_why_and_starts_nothing() {
    let project = Project::team("", "strategy: sequential\nsynthesize: false", &["first", "second"]);
    let model = Model::answering([text("done")]).await;
    let server = project.serve(&model).await;
    let source = server.run(goal("the goal")).await;
    let at = |seq| fork_at(source.id(), seq);
    let late = source.seqs("lead/second llm_call")[0];
    for (request, code, why, field) in [
        (at(source.0.len() as u64 + 1), Code::OutOfRange, "SEQ_PAST_END", None),
        (at(0), Code::InvalidArgument, "INVALID_FIELD", Some("at_seq")),
        (steered(at(late), "lead/first", "m"), Code::FailedPrecondition, "THREAD_ENDED", Some("steers.0.path")),
        (steered(at(late), "lead/secnod", "m"), Code::NotFound, "THREAD_NOT_FOUND", Some("steers.0.path")),
        (steered(at(late), "lead", ""), Code::InvalidArgument, "INVALID_FIELD", Some("steers.0.message")),
    ] {
        let refusal = refused(server.fork(request).await);
        assert_eq!((refusal.0, &*refusal.1), (code, why));
        assert!(field.is_none_or(|field| field == refusal.2), "{refusal:?}");
    }
    let misspelt = server.fork(steered(at(late), "lead/secnod", "m")).await.err().unwrap();
    assert!(misspelt.message().contains("did you mean `lead/second`"), "{misspelt}");
    assert_eq!(server.runs().await.len(), 1);
}

#[tokio::test]
async fn a_fork_of_a_fork_still_knows_the_effects_of_the_first_run() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model =
        Model::start(|asked| if asked.turn() == 1 && !asked.holds("Wait.") { calls([pay(500)]) } else { text("done") })
            .await;
    let server = project.serve(&model).await;
    let effects = server.effects().await;
    let source = server.run(goal("pay")).await;
    let idle = server.fork(steered(fork_at(source.id(), 2), "", "Wait.")).await.unwrap().finish().await;
    let again = server.fork(ForkRequest { live_tools: true, ..fork_at(idle.id(), 2) }).await.unwrap().finish().await;
    assert_eq!((again.statuses("solo"), effects.lock().unwrap().len()), (vec![ToolStatus::Ok], 1));
}

#[tokio::test]
async fn a_cancelled_run_goes_on_from_its_last_event_and_is_not_charged_for_the_call_that_was_in_flight() {
    let project = Project::solo("");
    let model = Model::answering([held(), text("done")]).await;
    let server = project.serve(&model).await;
    let source = server.spawn(goal("the goal")).await;
    model.holding(1).await;
    server.cancel(&source.id()).await;
    let source = source.finish().await;
    let fork = server.fork(fork_at(source.id(), source.0.len() as u64)).await.unwrap().finish().await;
    let usage = fork.ended(Outcome::Ok).usage.unwrap();
    assert_eq!((usage.llm_calls, usage.input_tokens), (1, 10));
}

#[tokio::test]
async fn a_run_with_no_answer_notes_its_own_commands_that_had_the_network() {
    let model = Model::playing([("solo", vec![calls([shell("exit 1")]), status(400, "no")])]).await;
    let has_note = |log: &Log| log.ended(Outcome::Failed).notes.iter().any(|note| note.contains("calls of `shell`"));
    let offline = Project::coder("");
    assert!(!has_note(&offline.serve(&model).await.run(goal("g")).await));

    let online = Project::coder("policy: {network: all}");
    let server = online.serve(&model).await;
    let source = server.run(goal("g")).await;
    assert!(has_note(&source));
    let after_it = source.0.iter().find(|event| matches!(event.kind, Some(Kind::ToolResult(_)))).unwrap().seq;
    for seq in [2, after_it] {
        assert!(!has_note(&server.fork(fork_at(source.id(), seq)).await.unwrap().finish().await), "{seq}");
    }
}

#[tokio::test]
async fn a_command_that_has_the_network_or_no_sandbox_is_not_run_again() {
    for (header, flags) in [("policy: {network: all}", &[][..]), ("", &["--no-sandbox"])] {
        let project = Project::coder(header);
        let model = Model::start(|asked| match asked.turn() {
            1 => calls([shell(if asked.holds("Another.") { "date" } else { "date +%s%N > b.txt" })]),
            2 if asked.holds("Another.") => calls([write("b.txt", "b")]),
            _ => text("done"),
        })
        .await;
        let server = Server::start(project.serving(&model).args(flags)).await;
        let source = server.run(SpawnRequest { auto_accept: false, ..checked(&["test -f b.txt"]) }).await;
        let fork = server.fork(fork_at(source.id(), 2)).await.unwrap().finish().await;
        assert_eq!(server.patch(fork.id()).await, server.patch(source.id()).await);

        let other = server.fork(steered(fork_at(source.id(), 2), "", "Another.")).await.unwrap().finish().await;
        assert_eq!(other.statuses("solo")[0], ToolStatus::Denied);
        if flags.is_empty() {
            other.result().assert_notes("1 check with no recorded result ran without the network");
        }
    }
}
