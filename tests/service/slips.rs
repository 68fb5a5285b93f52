//! A model's slips. Each is read for what was meant or corrected, and none passes as the answer.

use crate::support::*;

async fn answer_with_schema(schema: Json, answers: Vec<Answer>, request: SpawnRequest) -> (Log, Model) {
    let project =
        Project::new("").agent("solo", "kind: llm\noutput_schema: S").file("schemas/S.json", schema.to_string());
    let model = Model::answering(answers).await;
    (project.serve(&model).await.run(request).await, model)
}

#[tokio::test]
async fn progress_resets_the_count_of_corrections() {
    let model = Model::start(|asked| match asked.turn() {
        5 | 25 => cut("I will now"),
        15 => text(""),
        ..30 => calls([write("b.txt", &asked.turn().to_string())]),
        _ => text("done"),
    })
    .await;
    let project = Project::coder("");
    project.serve(&model).await.run(checked(&[])).await.ended(Outcome::Ok);
    assert_eq!(project.read("repo/b.txt"), "29");
}

#[tokio::test]
async fn brackets_in_prose_before_the_answer_are_not_the_answer() {
    for prose in ["It is a string[], so:", "- [ ] check it\n- [ ] again\n", "As [2] says, it is"] {
        let said = text(format!("{prose} [\"a\", \"b\"]"));
        let (log, _) = answer_with_schema(json!({"type": "array"}), vec![said], goal("g")).await;
        assert_eq!(log.ended(Outcome::Ok).json(), json!(["a", "b"]), "{prose}");
    }
    let answers = vec![text("It should be a string[], I think."), text("[\"a\"]")];
    let (log, _) = answer_with_schema(json!({"type": "array"}), answers, goal("g")).await;
    assert_eq!(log.ended(Outcome::Ok).json(), json!(["a"]));
}

#[tokio::test]
async fn a_tool_call_that_was_not_made_is_asked_for_again() {
    let call = json!({"name": "write_file", "arguments": write("second.txt", "").1});
    let error = json!({"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}});
    let in_stream = stream([format!("data: {error}\n\n")]);
    for slip in [text(format!("<tool_call>{call}</tool_call>")), text(&call), status(400, &error), in_stream] {
        let model =
            Model::answering([calls([write("first.txt", "")]), slip, calls([write("second.txt", "")]), text("done")])
                .await;
        let project = Project::coder("");
        let log = project.serve(&model).await.run(checked(&[])).await;
        assert!(written(&log.ended(Outcome::Ok).output) == "done" && project.has("repo/second.txt"));
        assert!(model.asked()[2].last().contains("Make the call again"));
    }
}

#[tokio::test]
async fn a_model_that_only_ever_writes_calls_as_text_fails_and_merges_nothing() {
    let slip = text(json!({"name": "write_file", "arguments": write("second.txt", "").1}));
    let model = Model::answering([calls([write("first.txt", "")]), slip]).await;
    let project = Project::coder("");
    assert_eq!(project.serve(&model).await.run(checked(&[])).await.result().code(), "bad_tool_call");
    assert!(!project.has("repo/first.txt"));
}

#[tokio::test]
async fn a_call_with_a_name_that_is_not_valid_leaves_a_valid_history() {
    let names = ["files.read", "", "9 lives", &"long".repeat(30)];
    let model = Model::answering([calls(names.map(|name| (name, json!({})))), text("done")]).await;
    let project = Project::coder("");
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    log.ended(Outcome::Ok);
    assert!(model.results_of("solo")[0].contains("There is no tool `files.read`"));
    server.check_prompts(&log, 0, &model).await;
}

#[tokio::test]
async fn a_list_or_an_object_sent_as_a_string_of_json_is_read() {
    let arguments = json!({"agent": "a", "goal": "g", "inputs": "[\"text\"]", "budget": "{\"max_llm_calls\": 1}"});
    let model = Model::playing([("lead", vec![calls([("delegate", arguments)])])]).await;
    let project = Project::team("", "backend: tools", &["a"]);
    let log = project.serve(&model).await.run(with_input("text", text_value("the input"))).await;
    assert!(log.statuses("lead") == [ToolStatus::Ok] && model.asked_by("a")[0].holds("the input"));

    let delegations = json!([{"id": "d", "agent": "a", "instruction": "work"}]).to_string();
    let model = Model::playing([("lead", vec![text(json!({"delegations": delegations}))])]).await;
    Project::team("", "synthesize: false", &["a"]).serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
}

fn dated() -> Json {
    json!({"type": "object", "properties": {"due": {"type": "string", "format": "date"}}})
}

#[tokio::test]
async fn a_value_without_its_format_is_sent_back() {
    let answers = vec![text(json!({"due": "next tuesday"})), text(json!({"due": "2027-01-05"}))];
    let (log, model) = answer_with_schema(dated(), answers, goal("g")).await;
    assert_eq!((log.ended(Outcome::Ok).json(), log.result().notes.len()), (json!({"due": "2027-01-05"}), 0));
    assert!(model.asked()[1].last().contains("date"));
}

#[tokio::test]
async fn a_format_alone_never_changes_an_outcome() {
    let vague = text(json!({"due": "next tuesday"}));
    let one_call = SpawnRequest { budget: Some(Budget { max_llm_calls: Some(1), ..Budget::default() }), ..goal("g") };
    for (then, request) in
        [(vague.clone(), goal("g")), (text("no JSON"), goal("g")), (refusal(), goal("g")), (refusal(), one_call)]
    {
        let (log, _) = answer_with_schema(dated(), vec![vague.clone(), then], request).await;
        assert_eq!(log.ended(Outcome::Ok).json(), json!({"due": "next tuesday"}));
        log.result().assert_notes("did not mend the format of `due`");
    }
}

#[tokio::test]
async fn an_answer_from_before_a_steer_does_not_stand_as_ok() {
    for after_the_steer in [refusal(), text("no JSON")] {
        let gate = Gate::default();
        let model = Model::answering([text(json!({"due": "next tuesday"})).until(&gate), after_the_steer]).await;
        let project =
            Project::new("").agent("solo", "kind: llm\noutput_schema: S").file("schemas/S.json", dated().to_string());
        let server = project.serve(&model).await;
        let run = server.spawn(goal("g")).await;
        model.holding(1).await;
        server.steer(&run.id(), "make it the week after", false).await.unwrap().next().await;
        gate.open();
        run.finish().await.ended(Outcome::Partial);
    }
}

#[tokio::test]
async fn an_answer_that_its_schema_makes_look_like_a_call_is_an_answer() {
    let schema = json!({"type": "object", "properties": {"tool": {}, "args": {}}}).to_string();
    let project = Project::coder("")
        .agent("solo", "kind: llm\nuse: [read_file]\noutput_schema: S")
        .file("schemas/S.json", schema);
    let meant = json!({"tool": "read_file", "args": {}});
    let model = Model::answering([text(json!({"name": "read_file", "arguments": {}})), text(&meant)]).await;
    assert_eq!(project.serve(&model).await.run(goal("g")).await.ended(Outcome::Ok).json(), meant);
}
