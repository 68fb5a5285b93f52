//! MCP servers that are built on the official Python and TypeScript SDKs. They need `tests/mcp/setup`, which the test
//! command runs.

use ToolStatus::{Error, Ok as Done, Unknown};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::support::*;

fn command_of(sdk: &str) -> [String; 2] {
    let file = |name: &str| repository().join("tests/mcp").join(name).display().to_string();
    if sdk == "python" {
        [file(".venv/bin/python"), file("official.py")]
    } else {
        ["node".into(), file("official.mjs")]
    }
}

async fn listen(project: &Project, sdk: &str, mode: &str, port: u16) -> Child {
    let [program, script] = command_of(sdk);
    let mut command = isolated(program);
    command.args([&script, mode]).arg(project.path("calls.txt")).arg(port.to_string());
    let mut process = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut said = BufReader::new(process.stdout.as_mut().unwrap()).lines();
    assert_eq!(soon("it listens", said.next_line()).await.unwrap().unwrap(), format!("port {port}"));
    process
}

fn project_for(sdk: &str, mode: &str, port: u16) -> Project {
    let [program, script] = command_of(sdk);
    let transport = match mode.starts_with("http") {
        true => format!("url: 'http://127.0.0.1:{port}/mcp'"),
        false => format!("command: '{program}', args: ['{script}', {mode}, calls.txt]"),
    };
    Project::new(&format!("mcp: {{s: {{{transport}, harmless: ['*']}}}}")).agent("solo", "kind: llm\nuse: [mcp__s__*]")
}

fn add() -> Answer {
    calls([("mcp__s__add", json!({"a": 2, "b": 40}))])
}

#[tokio::test]
#[ignore = "needs tests/mcp/setup"]
async fn every_tool_works_in_each_revision_and_transport() {
    let of_python = ["stdio", "http", "stdio-legacy"].map(|mode| ("python", mode));
    let of_typescript =
        ["stdio", "http", "stdio-modern", "http-modern", "http-legacy"].map(|mode| ("typescript", mode));
    for ((sdk, mode), api) in of_python.into_iter().chain(of_typescript).zip(APIS.into_iter().cycle()) {
        let port = free_port();
        let project = project_for(sdk, mode, port);
        let _process = if mode.starts_with("http") { Some(listen(&project, sdk, mode, port).await) } else { None };
        let model = Model::start(|asked| {
            let long = asked.offered().into_iter().find(|name| name.contains("long_")).unwrap();
            let turn = [
                ("mcp__s__add", json!({"a": 2, "b": 40})),
                ("mcp__s__weather", json!({})),
                ("mcp__s__refuse", json!({})),
                ("mcp__s__tags", json!({"names": "[\"a\", \"b\"]"})),
                ("mcp__s__picture", json!({})),
                ("mcp__s__report", json!({})),
                ("mcp__s__either", json!({"name": "n"})),
                ("mcp__s__bare", json!({})),
                ("mcp__s__loose", json!({"values": [1]})),
                (long, json!({})),
            ];
            if asked.turn() == 1 { calls(turn) } else { text("done") }
        })
        .await;
        let log = project.serve_over(api, &model).await.run(goal("g")).await;

        let at = format!("{sdk}, {mode}: {:?}", log.result());
        assert_eq!(log.statuses("solo"), [Done, Done, Error, Done, Done, Done, Done, Done, Done, Done], "{at}");
        let last = model.asked().pop().unwrap();
        assert_eq!(
            last.tool_results()[..4],
            ["42", "Mild.\n{\"celsius\":14}", "No such depot\n{\"known\":[\"north\"]}", "a+b"],
            "{at}"
        );
        let kinds: Vec<&str> = last.files().iter().map(|url| url.split(';').next().unwrap()).collect();
        assert_eq!(kinds, ["data:image/png", "data:application/pdf"], "{at}");
    }
}

#[tokio::test]
#[ignore = "needs tests/mcp/setup"]
async fn a_restarted_server_gets_a_new_session_and_each_call_once() {
    for (sdk, mode) in [("python", "http"), ("typescript", "http"), ("typescript", "http-modern")] {
        let port = free_port();
        let project = project_for(sdk, mode, port);
        let mut process = listen(&project, sdk, mode, port).await;
        let gate = Gate::default();
        let model = Model::playing([("solo", vec![add(), add().until(&gate)])]).await;
        let server = project.serve(&model).await;
        let run = server.spawn(goal("g")).await;
        model.holding(1).await;
        process.kill().await.unwrap();
        let mut process = listen(&project, sdk, mode, port).await;
        gate.open();
        assert_eq!(run.finish().await.statuses("solo"), [Done, Done], "{sdk}, {mode}");

        process.kill().await.unwrap();
        let _process = listen(&project, sdk, mode, port).await;
        assert_eq!(server.run(goal("g")).await.statuses("solo"), [Done, Done], "{sdk}, {mode}");
        assert_eq!(project.read("calls.txt"), "add\n".repeat(4));
    }
}

#[tokio::test]
#[ignore = "needs tests/mcp/setup"]
async fn a_server_that_dies_leaves_the_call_in_flight_unknown_and_the_next_not_made() {
    for (sdk, mode) in [("python", "http"), ("typescript", "http"), ("typescript", "http-modern")] {
        let port = free_port();
        let project = project_for(sdk, mode, port).file("calls.txt", "");
        let mut process = listen(&project, sdk, mode, port).await;
        let gate = Gate::default();
        let model = Model::playing([("solo", vec![calls([("mcp__s__hang", json!({}))]), add().until(&gate)])]).await;
        let server = project.serve(&model).await;
        let run = server.spawn(goal("g")).await;
        eventually("the call begins", || project.read("calls.txt").contains("hang").then_some(())).await;
        process.kill().await.unwrap();
        gate.open();
        assert_eq!(run.finish().await.statuses("solo"), [Unknown, Error], "{sdk}, {mode}");
    }
}

/// The Python SDK cannot write such a result in a session, and ends the stream with none.
#[tokio::test]
#[ignore = "needs tests/mcp/setup"]
async fn half_an_emoji_in_a_result_is_read_or_reported_at_once() {
    for (sdk, mode, status) in [
        ("typescript", "stdio", Done),
        ("typescript", "http", Done),
        ("typescript", "http-modern", Done),
        ("python", "http", Unknown),
    ] {
        let port = free_port();
        let project = project_for(sdk, mode, port);
        let _process = if mode.starts_with("http") { Some(listen(&project, sdk, mode, port).await) } else { None };
        let model = Model::playing([("solo", vec![calls([("mcp__s__half_emoji", json!({}))]), add()])]).await;
        assert_eq!(project.serve(&model).await.run(goal("g")).await.statuses("solo"), [status, Done], "{sdk}, {mode}");
        assert!(status == Unknown || model.results_of("solo")[0] == "Cut \u{fffd}");
    }
}

#[tokio::test]
#[ignore = "needs tests/mcp/setup"]
async fn no_fork_rerun_or_replayed_case_calls_a_tool_again() {
    let project = project_for("python", "stdio", 0);
    let model = Model::start(|asked| if asked.turn() == 1 { add() } else { text(asked.last()) }).await;
    let server = project.serve(&model).await;
    let source = server.run(goal("add")).await;
    let once = project.read("calls.txt");
    let rerun = server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    assert!(rerun.paid_paths().is_empty());
    for at_seq in 1..=source.0.len() as u64 {
        let fork = server.fork(fork_at(source.id(), at_seq)).await.unwrap().finish().await;
        assert_eq!(fork.result().output, source.result().output);
    }
    assert_eq!(project.read("calls.txt"), once);

    let expect = "{output: {contains: '42'}, tool_calls: {never: mcp__s__ad}}";
    project.write("cases.yaml", format!("cases: [{{name: adds, goal: add, expect: {expect}}}]"));
    let recorded =
        project.tenter(&["eval", ".", "cases.yaml", "--record", "--live-tools", "--llm-url", &model.url]).await;
    assert!(recorded.code == 0 && recorded.out.contains("did you mean `mcp__s__add`"), "{recorded}");
    let twice = project.read("calls.txt");
    assert_eq!(project.tenter(&["eval", ".", "cases.yaml"]).await.code, 0);
    assert!(twice != once && project.read("calls.txt") == twice);
}
