//! Commands that go on after their call, until their thread ends.

use crate::support::*;

fn start(command: &str) -> (&'static str, Json) {
    ("shell", json!({"command": command, "background": true, "timeout_s": 0.01}))
}

fn job_in(asked: &Asked) -> u64 {
    asked.tool_results()[0].rsplit_once("as job ").unwrap().1.trim_end_matches(']').parse().unwrap()
}

#[tokio::test]
async fn a_later_command_reaches_a_server_whose_output_can_be_read_and_which_can_be_stopped() {
    let project = Project::coder("");
    let fetch = "until curl -fs localhost:8000/a.txt; do sleep 0.05; done";
    let model = Model::start(move |asked| match asked.turn() {
        1 => calls([start("python3 -um http.server 8000 --bind 127.0.0.1"), shell(fetch)]),
        2 => calls([
            ("shell", json!({"job": job_in(asked), "stop": true})),
            shell("curl -fs localhost:8000"),
            ("shell", json!({"job": job_in(asked)})),
            ("shell", json!({"command": "echo no; exit 3", "background": true, "timeout_s": 100})),
            ("shell", json!({})),
        ]),
        _ => text("done"),
    })
    .await;
    project.serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);

    let told = model.results_of("solo");
    assert_eq!(told[1], "one\n\n[exit code 0]");
    assert!(told[2].contains("GET /a.txt") && told[2].ends_with("[stopped]") && told[3] == "[exit code 7]", "{told:?}");
    assert!(
        told[4].starts_with("There is no job")
            && told[5] == "no\n\n[exit code 3]"
            && told[6].starts_with("Give either")
    );
}

#[tokio::test]
async fn none_outlives_an_answer_a_failure_a_cancel_a_narrower_policy_or_the_server() {
    for (level, ending) in
        SANDBOXES.into_iter().flat_map(|level| ["answer", "fail", "cancel", "policy", "crash"].map(|how| (level, how)))
    {
        let project = Project::coder("");
        let gate = Gate::default();
        let last = if ending == "fail" { refusal().before_headers(&gate) } else { text("done").until(&gate) };
        let model = Model::playing([("solo", vec![calls([start(STRAGGLER)]), last])]).await;
        let server = Server::start(level.of(&mut project.serving(&model))).await;
        let run = server.spawn(goal("g")).await;
        let mark = project.written_by(&run.id(), "mark").await;
        model.until_asked(|asked| asked.turn() == 2).await;
        assert!(is_marked_running(&mark));

        match ending {
            "cancel" => drop(server.cancel(&run.id()).await),
            "policy" => server.set_policy(&run.id(), read_only()).await,
            "crash" => server.signal("KILL").await,
            _ => {
                gate.open();
                let log = run.finish().await;
                assert_eq!(log.result().notes.iter().any(|note| note.contains("still running")), ending == "answer");
            }
        }
        if ["policy", "crash"].contains(&ending) {
            eventually("it dies", || (!is_marked_running(&mark)).then_some(())).await;
        }
        assert!(!is_marked_running(&mark), "{level:?} {ending}");
    }
}

#[tokio::test]
async fn their_number_has_a_bound_and_they_take_no_slot_from_other_commands() {
    let project = Project::coder("limits: {background_commands: 2, commands: 1}");
    let (told, _) = play_turn(
        &project,
        calls([start("sleep 600"), start("sleep 600"), start("sleep 600"), shell("true")]),
        |server| server,
    )
    .await;
    assert!(
        told[1].contains("still running") && told[2].contains("limits.background_commands") && succeeded(&told[3]),
        "{told:?}"
    );
}

#[tokio::test]
async fn output_is_streamed_while_a_command_runs_to_those_who_ask_for_deltas() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([shell("echo begun; sleep 600")])])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { deltas: true, ..goal("g") }).await;
    let call = run.until("solo tool_call").await.seq;
    let output = loop {
        if let update::Kind::CommandOutput(output) = run.update().await.unwrap().unwrap() {
            break output;
        }
    };
    assert_eq!((&output.data[..], output.call, output.offset), (&b"begun\n"[..], call, 0));
    assert!(run.deltas.iter().all(|delta| !delta.text.contains("begun")));
    server.cancel(&run.id()).await;
}
