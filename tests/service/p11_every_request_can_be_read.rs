//! P11. GetPrompt gives each request as its model got it, and a result says what the files were after its call.

use crate::support::*;

/// Runs `request` to its end, and returns its requests once they have been checked against the model's.
async fn prompts_of(project: &Project, model: &Model, request: SpawnRequest) -> Vec<Json> {
    let server = project.serve(model).await;
    let log = server.run(request).await;
    log.ended(Outcome::Ok);
    server.check_prompts(&log, 0, model).await
}

fn holds(prompt: &Json, text: &str) -> bool {
    prompt["messages"].to_string().contains(text)
}

#[tokio::test]
async fn a_conversation_with_tools_is_read_as_it_was_sent() {
    let turns = vec![
        calls([read("a.txt"), shell("seq 3")]),
        calls([("read_file", json!("{broken")), ("list_files", json!(""))]),
    ];
    let history = vec![HistoryMessage { role: Role::Assistant.into(), text: "said before ".repeat(100) }];
    let project = Project::coder("llm: {max_output_tokens: 900}");
    let model = Model::playing([("solo", [vec![text("unused")], turns].concat())]).await;
    let prompts = prompts_of(&project, &model, SpawnRequest { history, ..goal("g") }).await;
    assert_eq!(prompts.len(), 3);
    assert_eq!(prompts[2]["max_completion_tokens"], 900);
}

#[tokio::test]
async fn a_correction_stays_in_later_requests() {
    let schema = json!({"type": "object", "required": ["n"]}).to_string();
    let project = Project::new("").agent("solo", "kind: llm\noutput_schema: N").file("schemas/N.json", schema);
    let mut answers = vec![text(json!({"n": 1})), text(json!({"second": 2})), text("the first, in prose")];
    let model = Model::start(move |_| answers.pop().unwrap()).await;
    let prompts = prompts_of(&project, &model, goal("g")).await;
    assert_eq!(prompts.iter().map(|prompt| holds(prompt, "in prose")).collect::<Vec<_>>(), [false, true, true]);
    assert_ne!(prompts[0]["response_format"], prompts[1]["response_format"]);
}

#[tokio::test]
async fn steers_are_read_where_the_model_got_them() {
    let project = Project::coder("");
    let model = Model::start(|asked| match asked.turn() {
        _ if !asked.holds("second steer") => held(),
        1 => calls([read("a.txt")]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("g")).await;
    model.holding(1).await;
    server.steer(&run.id(), "first steer", true).await.unwrap().next().await;
    model.until_asked(|asked| asked.holds("first steer")).await;
    server.steer(&run.id(), "second steer", true).await.unwrap().next().await;
    let prompts = server.check_prompts(&run.finish().await, 0, &model).await;
    assert_eq!(
        prompts.iter().map(|prompt| prompt["messages"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [2, 3, 4, 6]
    );
}

#[tokio::test]
async fn a_request_that_was_shrunk_is_read_shrunk() {
    let project = Project::coder("llm: {model: small, models: {small: {context_window: 6000}}}");
    let long = "é".repeat(600);
    let turns = vec![calls([write("b.txt", &long), shell("seq 2000")]), calls([shell("seq 2000"), shell("seq 4000")])];
    let prompts = prompts_of(&project, &Model::playing([("solo", turns)]).await, goal("g")).await;
    assert!(holds(&prompts[1], &long) && !holds(&prompts[2], &long));
    assert!(holds(&prompts[2], "[dropped to save room") && holds(&prompts[2], "[cut to save room]"));
}

#[tokio::test]
async fn the_requests_of_children_and_reviewers_are_read() {
    let project = Project::coders("", "backend: tools", &["a", "b"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("a"), delegate("b")]),
        ("@review", _) => verdict("approve"),
        _ => text("done"),
    })
    .await;
    let mut request = goal("g");
    request.assignment.as_mut().unwrap().review = true;
    assert_eq!(prompts_of(&project, &model, request).await.len(), 5);
}

#[tokio::test]
async fn the_requests_of_pipeline_steps_are_read() {
    let steps =
        "kind: pipeline\ninputs: {text: {type: text}}\nsteps: [{id: one, component: a}, {id: two, component: b}]";
    let project = Project::new("skill_dirs: [skills]").agent("runner", "kind: pipeline\npipeline: flow");
    let project = project.skill("flow", steps, "").prompt_skill("a").prompt_skill("b");
    let model = Model::start(|_| text(json!({"out": "made"}))).await;
    assert_eq!(prompts_of(&project, &model, with_input("report", text_value("words"))).await.len(), 2);
}

#[tokio::test]
async fn a_worker_that_sends_its_whole_conversation_has_it_stored_once() {
    let project = Project::new(POOL).agent("once", "kind: function\nfunction: once");
    let model = Model::start(|_| text("an answer")).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let run = server.spawn(profile("once")).await;
    let call = worker.call().await;
    for (key, texts) in [vec!["opening"], vec!["opening", "more"], vec!["opening", "other"]].into_iter().enumerate() {
        let messages =
            texts.iter().map(|text| HistoryMessage { role: Role::User.into(), text: text.to_string() }).collect();
        let asked = ModelCall {
            call_id: call.call_id.clone(),
            attempt: call.attempt,
            key: key.to_string(),
            messages,
            ..ModelCall::default()
        };
        worker.send(attach_request::Kind::ModelCall(ModelCall { temperature: Some(key as f64), ..asked }));
        worker.next().await.unwrap();
    }
    worker.answer(&call, json!(1));
    assert_eq!(server.check_prompts(&run.finish().await, 0, &model).await.len(), 3);
    assert_eq!(String::from_utf8_lossy(&project.stored_log().concat()).matches("opening").count(), 1);
}

#[tokio::test]
async fn a_request_is_read_the_same_after_a_crash_and_a_change_of_config() {
    let gate = Gate::default();
    let project = Project::coder("llm: {model: fast, models: {fast: {name: old}}}");
    let model = Model::playing([("solo", vec![calls([read("a.txt")]), calls([shell("echo hi")]).until(&gate)])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    model.holding(1).await;
    server.crash().await;

    project.write("fabric.md", project.read("fabric.md").replace("old", "new"));
    project.write("agents/solo/AGENT.md", project.read("agents/solo/AGENT.md") + "Other instructions.");
    gate.open();
    let server = project.serve(&model).await;
    let prompts = server.check_prompts(&server.watch(&id, 0).await.finish().await, 0, &model).await;
    assert_eq!(
        prompts.iter().map(|prompt| prompt["model"].as_str().unwrap()).collect::<Vec<_>>(),
        ["old", "old", "new", "new"]
    );
}

#[tokio::test]
async fn a_large_request_comes_in_pieces() {
    let history = (0..3)
        .map(|i| HistoryMessage { role: Role::User.into(), text: format!("{i}{}", "é\"".repeat(300_000)) })
        .collect();
    let model = Model::start(|_| text("done")).await;
    let prompts = prompts_of(&Project::solo(""), &model, SpawnRequest { history, ..goal("g") }).await;
    assert!(prompts[0].to_string().len() > 3 << 20);
}

#[tokio::test]
async fn what_a_turn_stores_does_not_grow_with_the_conversation() {
    let project = Project::coder("budget: {max_llm_calls: 100}");
    let model = Model::start(|asked| if asked.turn() < 30 { calls([read("a.txt")]) } else { text("done") }).await;
    project.serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
    let log = project.stored_log();
    let calls = log.iter().zip(decoded(&log)).filter(|(_, record)| record.is_request());
    let sizes: Vec<usize> = calls.map(|(encoded, _)| encoded.len()).collect();
    assert!(sizes[29] < sizes[1] + 16, "{sizes:?}");
}

#[tokio::test]
async fn equal_requests_have_equal_hashes_in_any_run() {
    let project = Project::coders("", "backend: tools", &["a"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("a")]),
        ("lead", 2) => calls([accept("a")]),
        // The mock uses the same id in each turn, so the server has to make one up.
        ("a", 1 | 2) => calls([write("a.txt", "two\n")]),
        ("@review", _) => verdict("approve"),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let hashes_of = async |mut request: SpawnRequest| {
        request.assignment.as_mut().unwrap().review = true;
        let log = server.run(request).await;
        log.model_calls().iter().map(|(_, call)| call.request_hash.clone()).collect::<Vec<_>>()
    };
    let first = hashes_of(goal("g")).await;
    let budget = Some(Budget { max_tokens: Some(90_000), ..Budget::default() });
    assert_eq!(hashes_of(SpawnRequest { budget, ..goal("g") }).await, first);
    assert_eq!(first.iter().collect::<std::collections::HashSet<_>>().len(), first.len());

    let other = hashes_of(goal("another goal")).await;
    let is_same: Vec<bool> = first.iter().zip(&other).map(|(one, other)| one == other).collect();
    assert_eq!(is_same, [false, true, true, true, false, false, false], "only the child was asked the same");
}

#[tokio::test]
async fn a_number_that_is_no_model_call_is_refused() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    assert_eq!(
        refused(server.prompt(log.id(), 0).await),
        (Code::InvalidArgument, "INVALID_FIELD".into(), "call".into())
    );
    for seq in [1, 1000, u64::MAX] {
        assert_eq!(reason(server.prompt(log.id(), seq).await), "CALL_NOT_FOUND");
    }
    assert_eq!(reason(server.prompt("absent", 3).await), "RUN_NOT_FOUND");
}

#[tokio::test]
async fn the_command_line_shows_a_request() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("clear \u{1b}[2J the screen")).await;
    let call = log.model_calls()[0].0;
    let shown = project.tenter(&["show", log.id(), "--prompt", &call.to_string(), "--server", &server.address]).await;
    assert_eq!(serde_json::from_str::<Json>(&shown.out).ok(), server.prompt(log.id(), call).await.ok(), "{shown}");
    assert!(!shown.out.contains('\u{1b}'));
}

fn trees_of(log: &Log, path: &str) -> Vec<String> {
    let of_path = log.0.iter().filter(|event| event.path == path);
    of_path
        .filter_map(
            |event| if let Some(Kind::ToolResult(result)) = &event.kind { Some(result.tree.clone()) } else { None },
        )
        .collect()
}

#[tokio::test]
async fn each_call_that_could_write_gives_the_tree_after_it() {
    let turn = [write("b.txt", "new"), read("a.txt"), shell("rm b.txt"), shell("true"), edit("a.txt", "one", "two")];
    let project = Project::coders("", "backend: tools", &["a"]);
    let model =
        Model::playing([("lead", vec![calls([delegate("a")]), calls([accept("a")])]), ("a", vec![calls(turn)])]).await;
    let log = project.serve(&model).await.run(goal("g")).await;

    let Change { base, tree: last, .. } = log.result_of("lead/a").change.clone().unwrap();
    let trees = trees_of(&log, "lead/a");
    assert!(trees[0].len() == 40 && trees[0] != base);
    assert_eq!(trees[1..], ["", &base, &base, &last]);
    assert_eq!(trees_of(&log, "lead"), ["", &last]);
}

#[tokio::test]
async fn the_same_files_have_the_same_tree_whatever_they_were_before() {
    let steps = [
        "mkdir -p d/e d.x && echo 1 > d/e/f && echo 2 > d/g && echo 3 > d.x/h",
        "rm -r d/e && echo 4 > d/e",
        "rm d/g && mkdir d/g && echo 5 > d/g/i",
        "chmod +x d/e && ln -sf ../a.txt d.x/h",
        "echo 6 > .gitmodules && echo 7 > git~1",
        "ln -sf a.txt .gitmodules",
        "rm -r d git~1",
        "rm .gitmodules && echo 8 > .gitmodules",
    ];
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls(steps.map(shell))])]).await;
    let stepwise = trees_of(&project.serve(&model).await.run(goal("g")).await, "solo");
    assert_eq!(stepwise.iter().map(String::len).collect::<Vec<_>>(), [40; 8]);

    for (last, tree) in stepwise.iter().enumerate() {
        let project = Project::coder("");
        let model = Model::playing([("solo", vec![calls([shell(&steps[..=last].join(" && "))])])]).await;
        let at_once = trees_of(&project.serve(&model).await.run(goal("g")).await, "solo");
        assert_eq!(&at_once[0], tree, "{}", steps[last]);
    }
}

#[tokio::test]
async fn a_file_that_one_calls_tree_held_can_still_be_ignored() {
    let turns = vec![calls([shell("mkdir out && echo built > out/x")]), calls([write(".gitignore", "out/\n")])];
    let project = Project::coder("");
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let patch = server.patch(server.run(goal("g")).await.id()).await;
    assert!(patch.contains(".gitignore") && !patch.contains("built"), "{patch}");
}

#[tokio::test]
async fn an_ignored_file_that_was_there_stays_when_one_call_removes_it_and_another_writes_it() {
    let turns = vec![calls([write(".gitignore", "a.txt\n"), shell("rm a.txt"), shell("echo again > a.txt")])];
    let project = Project::coder("");
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let patch = server.patch(server.run(goal("g")).await.id()).await;
    assert!(patch.contains("+again"), "{patch}");
}

#[tokio::test]
async fn the_versions_that_are_kept_for_trees_are_bounded() {
    let rewrite = |letter: &str| write("b.txt", &letter.repeat(600));
    let project = Project::coder("limits: {snapshot_bytes: 1000}");
    let model = Model::playing([("solo", vec![calls(["a", "b", "c", "d"].map(rewrite))])]).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    assert_eq!(trees_of(&log, "solo").iter().map(String::len).collect::<Vec<_>>(), [40, 40, 0, 0]);
    log.ended(Outcome::Ok).assert_notes("have passed limits.snapshot_bytes");
    assert!(server.patch(log.id()).await.contains("+ddd"));
}
