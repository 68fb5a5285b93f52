//! The model client against servers that misbehave, and how an endpoint, key and model are chosen.

use crate::support::*;

fn in_turn(answers: Vec<Answer>) -> impl FnMut(&Asked) -> Answer {
    let mut answers = answers.into_iter();
    move |_| answers.next().unwrap()
}

#[tokio::test]
async fn transient_failures_are_retried_as_one_call_and_a_fragment_never_passes_as_the_answer() {
    let model = Model::start(in_turn(vec![
        status(503, "busy"),
        stream([chunk(json!({"content": "a fragm"}), None)]),
        status(400, "again, please").header("x-should-retry", "true").header("retry-after-ms", "1"),
        text("whole"),
    ]))
    .await;
    let project = Project::solo("budget: {max_llm_calls: 1}");
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { deltas: true, ..goal("go") }).await;
    let Some(Kind::LlmResult(result)) = run.until("solo llm_result").await.kind else { panic!() };
    assert_eq!((written(&result.text), result.attempts, &*result.response_model), ("whole", 4, "mock-1"));
    assert_eq!(
        run.deltas.iter().map(|delta| (delta.attempt, &*delta.text)).collect::<Vec<_>>(),
        [(2, "a fragm"), (4, "whole")]
    );
    run.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_model_that_is_slow_or_talks_nonsense_fails_its_thread_with_the_cause() {
    let cut_call =
        std::fs::read_to_string(repository().join("tests/wire/llama-tool-call-cut-by-max-tokens.sse")).unwrap();
    let cases = [
        (held(), "timeout", "stalled"),
        (stream([": keep-alive\n\n".into(), "\n".into()]).until(&Gate::default()), "timeout", "sent nothing"),
        (status(500, "on fire"), "http_error", "on fire"),
        (status(302, "moved").header("location", "/elsewhere"), "http_error", "302"),
        (status(200, "<html>a login page</html>"), "bad_response", "a login page"),
        (status(200, r#"{"error": {"message": "no credit"}}"#), "stream_error", "no credit"),
        (
            stream(["data: {\"error\": {\"message\": \"blocked\", \"code\": 403}}\n\n".into()]),
            "stream_error",
            "blocked",
        ),
        (stream(["data: [DONE]\n\n".into()]), "bad_response", "no answer"),
        (stream(["data: ".into(), "x".repeat(200_000)]), "reply_too_large", "model_reply_bytes"),
        (text("long ".repeat(30_000)), "reply_too_large", "model_reply_bytes"),
        (stream([ending("stop")]), "empty_output", "empty"),
        (stream([cut_call]), "truncated", "cut off"),
        (calls(vec![delegate("x"); 129]), "too_many_tool_calls", "128"),
    ];
    let project =
        Project::team("limits: {retry_s: 0.1, model_reply_bytes: 100000}", "backend: rules", &["good", "bad"]);
    let impatient =
        Project::team("limits: {retry_s: 0.1, stall_s: 0.2, first_token_s: 1.5}", "backend: rules", &["good", "bad"]);
    for (answer, code, cause) in cases {
        let model = Model::start(move |asked| if asked.agent() == "bad" { answer.clone() } else { text("kept") }).await;
        let server = if code == "timeout" { impatient.serve(&model).await } else { project.serve(&model).await };
        let log = server.run(goal("go")).await;
        let error = log.result_of("lead/bad").error.clone().unwrap();
        assert!(error.code == code && error.message.contains(cause), "{code}: {error:?}");
        assert_eq!(log.ended(Outcome::Partial).json()["outputs"], json!({"lead/good": {"text": "kept"}}));
        server.crash().await;
    }
}

#[tokio::test]
async fn an_absent_model_fails_with_the_settings_or_the_address_to_check() {
    let project = Project::solo("limits: {connect_retry_s: 0.5}");
    let unset = project.tenter(&["run", ".", "go"]).await;
    assert!(
        unset.code == 1
            && ["--llm-url", "llm.base_url", "OPENAI_BASE_URL"].iter().all(|setting| unset.err.contains(setting)),
        "{unset}"
    );

    // Bound and never listening, so it refuses connections and nobody else can take the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap();
    let down = project.tenter(&["run", ".", "go", "--llm-url", &format!("http://user:hunter2@{address}/v1")]).await;
    assert!(
        down.code == 1 && down.err.contains(&format!("no answer from the model server at http://{address}")),
        "{down}"
    );
    assert!(!down.err.contains("hunter2"));
    assert_eq!(project.tenter(&["run", ".", "go", "--llm-url", "localhost:11434"]).await.code, 2);
}

#[tokio::test]
async fn the_flag_beats_the_file_which_beats_the_environment() {
    let start = async |name: &'static str| {
        Model::start(move |asked| text(format!("{name} {:?}", asked.headers.get("authorization")))).await
    };
    let flag = start("flag").await;
    let file = start("file").await;
    let openai = start("openai").await;
    let litellm = start("litellm").await;
    let environment = [
        ("OPENAI_BASE_URL", &*openai.url),
        ("OPENAI_API_KEY", "k1"),
        ("LITELLM_BASE_URL", &litellm.url),
        ("LITELLM_API_KEY", "k2"),
        ("MY_URL", &file.url),
        ("MY_KEY", "k3"),
    ];
    let answer = async |header: &str, environment: &[(&str, &str)], flags: &[&str]| {
        let project = Project::solo(header);
        output(project.command(&["run", ".", "go"]).args(flags).envs(environment.iter().copied())).await.out
    };
    let in_file = "llm:\n  base_url: ${MY_URL}/\n  api_key: ${MY_KEY}";
    assert_eq!(answer(in_file, &environment, &["--llm-url", &flag.url]).await, "flag Some(\"Bearer k3\")\n");
    assert_eq!(answer(in_file, &environment, &[]).await, "file Some(\"Bearer k3\")\n");
    assert_eq!(answer("", &environment, &[]).await, "openai Some(\"Bearer k1\")\n");
    assert_eq!(answer("", &environment[1..], &[]).await, "litellm Some(\"Bearer k2\")\n");
    assert_eq!(answer("", &environment[..1], &[]).await, "openai None\n");
}

#[tokio::test]
async fn one_model_serves_every_role_unless_something_more_specific_names_another() {
    let model = Model::start(|_| text("done")).await;
    for (llm, flags, expected) in [
        ("{}", &[][..], ["local-writer", "own", "local-planner"]),
        ("{model: one}", &[], ["one", "own", "one"]),
        ("{model: one, planner_model: big}", &[], ["one", "own", "big"]),
        ("{model: one, planner_model: big}", &["--model", "all"], ["all", "all", "all"]),
    ] {
        let project = Project::team(&format!("llm: {llm}"), "strategy: sequential", &["a", "b"])
            .agent("b", "kind: llm\nmodel: own");
        assert_eq!(output(project.command(&["run", ".", "go", "--llm-url", &model.url]).args(flags)).await.code, 0);
        assert_eq!(
            model.asked().iter().rev().take(3).rev().map(|asked| asked.body["model"].clone()).collect::<Vec<_>>(),
            expected
        );
    }
}

#[tokio::test]
async fn a_key_is_in_no_output_span_or_stored_byte_even_when_the_server_quotes_it() {
    const KEY: &str = "sk-planted-secret";
    let project = Project::solo(&format!("llm: {{api_key: {KEY}, modle: typo}}"));
    let model = Model::start(in_turn(vec![
        status(500, format!("bad key {KEY}")),
        stream([format!("data: {}{KEY}\n\n", "x".repeat(190))]),
    ]))
    .await;
    let run = output(
        project
            .command(&["run", ".", "go", "--llm-url", &model.url, "--otel", "--out", "report"])
            .env("TENTER_LOG", "trace"),
    )
    .await;
    assert_eq!(model.asked()[0].headers["authorization"], format!("Bearer {KEY}"));
    assert!(
        run.err.contains("bad key [redacted]")
            && run.err.contains("unknown key `modle`")
            && !run.to_string().contains("sk-plant"),
        "{run}"
    );
    for file in walkdir::WalkDir::new(project.path(""))
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file() && file.file_name() != "fabric.md")
    {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(KEY), "{file:?}");
    }
}

#[tokio::test]
async fn reasoning_and_signatures_go_back_with_the_tool_calls_that_they_came_with() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let call = json!({"function": {"name": "wait", "arguments": {}}, "extra_content": {"google": {"thought_signature": "sig"}}});
    let first = stream([chunk(json!({"reasoning_content": "", "tool_calls": [call]}), None), ending("stop")]);
    let model = Model::start(in_turn(vec![first, text("done")])).await;
    project.serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    let echoed = model.asked()[1].messages()[2].clone();
    assert_eq!(
        (&echoed["reasoning_content"], &echoed["tool_calls"][0]["extra_content"]),
        (&json!(""), &call["extra_content"])
    );
}

#[tokio::test]
async fn a_script_gives_each_thread_its_own_kind_of_reply() {
    let script = "replies:
  - {path: lead, turn: 1, tool_calls: [{name: delegate, arguments: {agent: a, goal: one}}, {name: delegate, arguments: {agent: a, goal: two}},
                                       {name: delegate, arguments: {agent: b, goal: three}}]}
  - {path: 'lead/a#2', fail: {status: 400, message: scripted trouble}}
  - {path: '*/a', text: word by word, word_ms: 1, pause_ms: 1}
  - {path: lead, json: {the: end}}";
    let project =
        Project::team("llm: {script: replies.yaml}", "backend: tools", &["a", "b"]).file("replies.yaml", script);
    let server = project.serve_without_model().await;
    let mut run = server.spawn(SpawnRequest { deltas: true, ..goal("go") }).await;
    run.drain().await.unwrap();
    assert_eq!(
        run.deltas.iter().filter(|delta| delta.path == "lead/a").map(|delta| &*delta.text).collect::<String>(),
        "word by word"
    );
    assert_eq!(
        ["lead/a", "lead/a#2", "lead/b"].map(|path| run.log.result_of(path).code()),
        ["", "http_error", "no_scripted_reply"]
    );
    assert_eq!(run.log.ended(Outcome::Partial).summary, r#"{"the":"end"}"#);
}

#[tokio::test]
async fn a_model_that_runs_on_in_prose_is_cut_off_and_then_held_to_the_schema() {
    let project = Project::team("llm: {max_output_tokens: 50}", "synthesize: false", &["worker"]);
    let model = Model::start(|asked| match asked.body["response_format"]["type"].as_str() {
        Some("json_object") => text("and on ".repeat(1000)),
        Some(_) => plan(&["a worker"]),
        None => text("done"),
    })
    .await;
    project.serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    let retry = model.asked().remove(1);
    let agent = &retry.body["response_format"]["json_schema"]["schema"]["properties"]["delegations"]["items"]["properties"]
        ["agent"];
    assert_eq!((&retry.body["max_completion_tokens"], &agent["enum"]), (&json!(50), &json!(["worker"])));
}
