//! The tool loop: the built-in tools, their errors, and staying within bounds.

use crate::support::*;

async fn results(project: &Project, turn: Answer) -> Vec<String> {
    let model = Model::playing([("solo", vec![turn])]).await;
    project.serve(&model).await.run(goal("g")).await;
    model.results_of("solo")
}

#[tokio::test]
async fn a_turns_calls_take_effect_in_the_order_asked() {
    let project = Project::coder("").file("repo/crlf.txt", "a\r\nb\r\nc\r\n");
    let turn = calls([
        write("src/b.py", "x = 1\ny = 2\n"),
        edit("src/b.py", "x = 1", "x = 3"),
        ("read_file", json!({"path": "./src/b.py", "offset": 2, "limit": null})),
        ("grep", json!({"pattern": "x = \\d", "glob": "*.py"})),
        ("list_files", json!({"path": "src"})),
        edit("crlf.txt", "a\nb", "a\nB"),
        read("crlf.txt"),
    ]);
    assert_eq!(
        results(&project, turn).await[2..],
        ["y = 2\n", "src/b.py:1:x = 3", "src/b.py", "Edited crlf.txt.", "a\r\nB\r\nc\r\n"]
    );
}

#[tokio::test]
async fn each_bad_call_gets_a_result_that_says_what_to_do() {
    let project = Project::coder("").file("secret", "s").file("repo/twice", "x x").file("repo/binary", b"\0\xff");
    std::os::unix::fs::symlink(project.path("secret"), project.path("repo/link")).unwrap();
    let cases = [
        (read("../secret"), "Use a relative path"),
        (read("/etc/passwd"), "Use a relative path"),
        (read("link"), "a link that leaves the workspace"),
        (write("link", "x"), "a link that leaves the workspace"),
        (read("absent"), "Use list_files"),
        (read("binary"), "is binary"),
        (shell("truncate -s 17M huge; mkfifo pipe"), "[exit code 0]"),
        (read("huge"), "Use shell, with head"),
        (read("pipe"), "not a regular file"),
        (edit("twice", "x", "y"), "2 times. Add the lines around it"),
        (edit("twice", "z", "y"), "copy the text exactly"),
        (("grep", json!({"pattern": "("})), "not a regular expression"),
        (("read_file", json!({"file": "a.txt"})), "path"),
        (("read_file", json!("{\"path\": ")), "the arguments"),
        (("read_fil", json!({})), "did you mean `read_file`"),
    ];
    for (told, (call, expected)) in
        results(&project, calls(cases.clone().map(|(call, _)| call))).await.iter().zip(cases)
    {
        assert!(told.contains(expected), "{call:?}: {told}");
    }
    assert_eq!(project.read("secret"), "s");
}

#[tokio::test]
async fn long_output_is_cut_and_the_rest_is_read_by_its_key() {
    let project = Project::coder("limits: {tool_shown_bytes: 1000}");
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([shell("seq 2000")]),
        2 => calls([("read_value", json!({"key": asked.last().split('`').nth(1).unwrap(), "offset": 3888}))]),
        _ => text("done"),
    })
    .await;
    project.serve(&model).await.run(goal("g")).await;

    let told = model.results_of("solo");
    assert!(
        told[0].len() < 1200 && told[0].starts_with("1\n2\n") && told[0].ends_with("2000\n\n[exit code 0]"),
        "{}",
        told[0]
    );
    assert!(told[1].starts_with("1000\n1001\n"), "{}", told[1]);
}

#[tokio::test]
async fn the_same_failing_call_again_and_again_fails_the_thread() {
    let project = Project::coder("limits: {repeated_failures: 3}");
    let model = Model::start(|_| calls([read("absent")])).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert_eq!((log.ended(Outcome::Failed).code(), model.asked().len()), ("repeated_failures", 3));
}

#[tokio::test]
async fn many_large_reports_shrink_to_the_window_with_no_model_call() {
    let project =
        Project::team("llm: {model: small, models: {small: {context_window: 8000}}}", "backend: tools", &["a"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("a", _) => text("x".repeat(20_000)),
        (_, 1) => calls(["a"; 8].map(delegate)),
        (_, 2..=4) => calls([delegate("a")]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;

    assert_eq!(log.ended(Outcome::Ok).usage.unwrap().llm_calls, 11 + 5);
    assert!(model.asked_by("lead").iter().all(|asked| asked.body.to_string().len() < 8000 * 4));
    assert_eq!(server.value(log.id(), "lead/a#3").await.unwrap().len(), 20_000);
}

#[tokio::test]
async fn a_request_that_the_server_finds_too_long_is_shrunk_and_sent_once_more() {
    let overflow = json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": "too long"}});
    let model = Model::start(move |asked| match asked.turn() {
        1 => calls([shell("seq 5000")]),
        _ if asked.last().len() > 15_000 => status(400, &overflow),
        _ => text("done"),
    })
    .await;
    Project::coder("").serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(model.asked().len(), 3);
}

#[tokio::test]
async fn an_alias_is_asked_at_its_own_endpoint() {
    let usual = Model::start(|_| text("a")).await;
    let other = Model::start(|_| text("b")).await;
    let llm = format!(
        "llm: {{base_url: '{}', api_key: usual-key, models: {{deep: {{name: real, base_url: '{}'}}}}}}",
        usual.url, other.url
    );
    let project = Project::new(&llm).agent("solo", "kind: llm\nmodel: deep\nreasoning: high");
    project.serve_without_model().await.run(goal("g")).await.ended(Outcome::Ok);

    let asked = other.asked().remove(0);
    assert_eq!((&asked.body["model"], &asked.body["reasoning_effort"]), (&json!("real"), &json!("high")));
    assert!(usual.asked().is_empty() && !asked.headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_misspelt_tool_in_a_policy_is_an_error() {
    let done = Project::solo("policy: {ask: [shel]}").tenter(&["agents", "."]).await;
    assert!(done.code == 1 && done.err.contains("did you mean `shell`?"), "{done}");
}

#[tokio::test]
async fn a_cut_output_names_read_value_only_to_an_agent_that_has_it() {
    for (uses, can_read_on) in [("read_file", false), ("read_file, read_value", true)] {
        let project = Project::coder("limits: {tool_shown_bytes: 1000}")
            .agent("solo", &format!("kind: llm\nuse: [{uses}]"))
            .file("repo/long.txt", "a line\n".repeat(400));
        let model = Model::playing([("solo", vec![calls([read("long.txt")])])]).await;
        let log = project.serve(&model).await.run(goal("g")).await;
        let is_noted = log.result().notes.iter().any(|note| note.contains("add `read_value` to its `use`"));
        assert_eq!((model.results_of("solo")[0].contains("read_value"), is_noted), (can_read_on, !can_read_on));
    }
}
