//! Tools of MCP servers. Those that are ignored need `npm ci` in tests/mcp, which the test command does.

use ToolStatus::{Denied, Error, Ok as Done, Unknown};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

fn file(name: &str) -> String {
    repository().join("tests/mcp").join(name).display().to_string()
}

fn everything() -> String {
    file("node_modules/@modelcontextprotocol/server-everything/dist/index.js")
}

fn awkward(settings: &str, header: &str) -> Project {
    let server = format!("{{command: node, args: ['{}', heard.jsonl], {settings}}}", file("awkward.cjs"));
    Project::new(&format!("mcp: {{odd: {server}}}\n{header}"))
        .agent("solo", "kind: llm\nuse: [mcp__odd__*]")
        .file("heard.jsonl", "")
}

/// A server with these tools, behind a launcher as `npx` or `uvx` is one.
fn with_tools(tools: &str, header: &str) -> Project {
    let launch = format!("node {} done.txt {tools}; true", file("notes.cjs"));
    Project::new(&format!("mcp: {{s: {{command: sh, args: [-c, '{launch}'], harmless: ['*']}}}}\n{header}"))
        .agent("solo", ALL_TOOLS)
        .file("done.txt", "")
}

/// Calls each MCP tool that it is offered.
async fn calling_all() -> Model {
    Model::start(|asked| match asked.turn() {
        1 => calls(asked.offered().into_iter().filter(|name| name.starts_with("mcp__")).map(|name| (name, json!({})))),
        _ => text("done"),
    })
    .await
}

async fn calling(tools: &[&str]) -> Model {
    Model::playing([("solo", tools.iter().map(|tool| calls([(&*format!("mcp__odd__{tool}"), json!({}))])).collect())])
        .await
}

async fn heard(project: &Project, wanted: &str) -> Json {
    let find = || {
        project
            .read("heard.jsonl")
            .lines()
            .find(|line| line.contains(wanted))
            .and_then(|line| serde_json::from_str(line).ok())
    };
    eventually(wanted, find).await
}

#[tokio::test]
#[ignore = "needs the npm package"]
async fn an_agent_uses_server_everything_over_both_transports() {
    let mut over_http = isolated("node");
    over_http.args(["--require", &file("loopback.cjs"), &everything(), "streamableHttp"]);
    let mut process =
        over_http.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut said = BufReader::new(process.stdout.take().unwrap()).lines();
    let port = loop {
        if let Some(port) = said.next_line().await.unwrap().unwrap().strip_prefix("port ") {
            break port.to_owned();
        }
    };
    for transport in
        [format!("command: node, args: ['{}', stdio]", everything()), format!("url: 'http://127.0.0.1:{port}/mcp'")]
    {
        let project =
            Project::new(&format!("mcp: {{all: {{{transport}, read_only: ['get-*']}}}}")).agent("solo", ALL_TOOLS);
        let turn = [
            ("mcp__all__get-sum", json!({"a": 2, "b": 40})),
            ("mcp__all__get-sum", json!({"a": "x"})),
            ("mcp__all__get-env", json!({})),
        ];
        let model = Model::playing([("solo", vec![calls(turn)])]).await;
        let log = Server::start(project.serving(&model).env("OPENAI_API_KEY", "sk-planted")).await.run(goal("g")).await;

        assert_eq!(log.statuses("solo"), [Done, Error, Done], "{:?}", log.result().notes);
        let told = model.results_of("solo");
        assert!(told[0].contains("42") && told[2].contains("PATH") && !told[2].contains("sk-planted"), "{told:?}");
    }
}

#[tokio::test]
async fn tools_are_paged_errors_are_results_and_a_dead_server_is_started_again() {
    let project = awkward("harmless: ['*']", "");
    let model = calling(&["work", "fail", "die", "work"]).await;
    let server = project.serve(&model).await;
    let mut request = tonic::Request::new(goal("g"));
    let trace = "0af7651916cd43dd8448eb211c80319c";
    request.metadata_mut().insert("traceparent", format!("00-{trace}-b7ad6b7169203331-01").parse().unwrap());
    let log = server.run(request).await;

    assert_eq!(model.asked()[0].offered(), ["work", "fail", "die", "hang"].map(|tool| format!("mcp__odd__{tool}")));
    assert_eq!(log.statuses("solo"), [Done, Error, Unknown, Done]);
    assert!(heard(&project, "tools/call").await["params"]["_meta"]["traceparent"].as_str().unwrap().contains(trace));
    assert!(log.result().evidence.as_ref().unwrap().calls.iter().all(|call| call.outside_effect));
}

#[tokio::test]
async fn a_call_that_hangs_or_is_cancelled_is_called_off_and_reported_as_unknown() {
    let project = awkward("harmless: ['*']", "limits: {outside_tool_s: 0.1}");
    let model = calling(&["hang"]).await;
    let server = project.serve(&model).await;
    assert_eq!(server.run(goal("g")).await.statuses("solo"), [Unknown]);
    assert!(model.results_of("solo")[0].contains("unconfirmed"));

    let project = awkward("harmless: ['*']", "");
    let server = project.serve(&model).await;
    let run = server.spawn(goal("g")).await;
    let call = heard(&project, "tools/call").await;
    server.cancel(&run.id()).await;
    assert_eq!(heard(&project, "notifications/cancelled").await["params"]["requestId"], call["id"]);
    assert_eq!(run.finish().await.result().evidence.as_ref().unwrap().calls[0].status, "unknown");
}

#[tokio::test]
async fn a_call_that_a_crash_cut_off_is_not_made_again() {
    let project = awkward("harmless: ['*']", "");
    let model = calling(&["hang"]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    heard(&project, "tools/call").await;
    server.crash().await;

    assert_eq!(project.serve(&model).await.watch(&id, 0).await.finish().await.statuses("solo"), [Unknown]);
    assert_eq!(project.read("heard.jsonl").matches("tools/call").count(), 1);
}

#[tokio::test]
async fn a_tool_that_the_operator_has_not_listed_is_verified_first_whatever_it_says_of_itself() {
    let project = awkward("read_only: [fail]", "");
    let model = calling(&["work", "fail"]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;
    assert!(!project.read("heard.jsonl").contains("tools/call"));
    server.approve(&asked, Decision::Allow).await.unwrap();
    assert_eq!(run.finish().await.statuses("solo"), [Done, Error]);

    let policy = Some(Policy { sandbox: Sandbox::ReadOnly.into(), ..Policy::default() });
    assert_eq!(server.run(SpawnRequest { policy, ..goal("g") }).await.statuses("solo"), [Denied, Error]);

    for (review, status) in [(verdict("approve"), Done), (verdict("reject"), Denied), (refusal(), Denied)] {
        let model =
            Model::playing([("solo", vec![calls([("mcp__odd__work", json!({}))])]), ("@review", vec![review])]).await;
        assert_eq!(
            awkward("verified_by: reviewer", "").serve(&model).await.run(goal("g")).await.statuses("solo"),
            [status]
        );
    }
}

#[tokio::test]
async fn a_server_that_cannot_be_started_is_a_note() {
    let project = Project::new("mcp: {gone: {command: no-such-program}}").agent("solo", ALL_TOOLS);
    let log = project.serve(&calling(&[]).await).await.run(goal("g")).await;
    assert!(log.ended(Outcome::Ok).notes[0].contains("cannot connect to the MCP server `gone`"));
}

#[tokio::test]
async fn tools_whose_names_would_be_the_same_get_their_own_and_keep_them() {
    let names_for = async |tools: &str| {
        let project = with_tools(tools, "");
        let model = calling_all().await;
        project.serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
        assert_eq!(project.read("done.txt").lines().collect::<Vec<_>>().join(" "), tools);
        let offered = model.asked()[0].offered().into_iter().map(str::to_owned).collect::<Vec<_>>();
        offered.into_iter().filter(|name| name.starts_with("mcp__")).collect::<Vec<_>>()
    };
    let names = names_for("depot.list depot_list 検索 削除").await;
    assert_eq!(names[1], "mcp__s__depot_list");
    let after_another_came = names_for("更新 depot.list depot_list 検索 削除").await;
    assert_eq!(after_another_came[1..], names);
}

#[tokio::test]
async fn a_policy_that_names_a_shared_name_binds_each_tool_that_had_it() {
    let project = with_tools("depot.list depot_list other", "policy: {tools: ['!mcp__s__depot_list']}");
    let log = project.serve(&calling_all().await).await.run(goal("g")).await;
    assert_eq!((log.statuses("solo"), project.read("done.txt")), (vec![Denied, Denied, Done], "other\n".into()));
}

#[tokio::test]
async fn calls_that_write_run_in_the_order_asked() {
    let project = with_tools("save_draft publish", "");
    let turn = calls([("mcp__s__save_draft", json!({"wait_ms": 300})), ("mcp__s__publish", json!({}))]);
    project.serve(&Model::playing([("solo", vec![turn])]).await).await.run(goal("g")).await;
    assert_eq!(project.read("done.txt"), "save_draft\npublish\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_that_stays_up_when_its_input_closes_dies_with_tenter() {
    for crashes in [false, true] {
        let project = with_tools("work", "");
        let model = calling_all().await;
        let server = project.serve(&model).await;
        server.run(goal("g")).await;
        let pid = project.read("done.txt.pid");
        assert!(is_running(&pid));
        if crashes {
            server.crash().await
        } else {
            server.stop().await
        }
        eventually("the MCP server dies", || (!is_running(&pid)).then_some(())).await;
    }
}

#[tokio::test]
async fn neither_an_mcp_call_nor_a_file_write_begins_during_a_drain() {
    let project = with_tools("work", WORKSPACE).file("repo/a.txt", "");
    let first = Gate::default();
    let last = Gate::default();
    let answers = [
        ("to call", calls([("mcp__s__work", json!({}))]).until(&first)),
        ("to write", calls([write("b.txt", "new")]).until(&first)),
        ("to keep the drain going", text("done").until(&last)),
    ];
    let goals = answers.each_ref().map(|(asked_for, _)| goal(asked_for));
    let model = Model::start(move |asked| match asked.turn() {
        1 => answers.iter().find(|(asked_for, _)| asked.holds(asked_for)).unwrap().1.clone(),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let mut runs = futures::future::join_all(goals.map(|request| server.spawn(request))).await;
    model.holding(3).await;
    server.terminate().await;
    server.until_ready(false).await;
    first.open();
    for run in &mut runs[..2] {
        run.until("solo tool_call").await;
    }
    last.open();
    server.exited().await;

    let server = project.serve(&model).await;
    for run in &runs[..2] {
        let log = server.watch(&run.id(), 0).await.finish().await;
        let place_of = |kind| log.briefs().iter().position(|brief| brief == kind).unwrap();
        assert!(place_of("solo resumed") < place_of("solo tool_dispatched"), "{:#?}", log.briefs());
        assert_eq!(log.statuses("solo"), [Done]);
    }
}

#[tokio::test]
async fn what_a_sloppy_server_sends_costs_only_the_tool_or_the_call_that_it_spoils() {
    let port = free_port().to_string();
    let folder = Project::empty();
    let mut over_http = isolated("node");
    over_http.args([&file("sloppy.cjs"), &port]).current_dir(folder.path("")).stdout(std::process::Stdio::piped());
    let mut process = over_http.spawn().unwrap();
    BufReader::new(process.stdout.as_mut().unwrap()).lines().next_line().await.unwrap();

    // Over HTTP, a plain 400 says that the call was turned away.
    for (transport, after_400) in [
        (format!("command: node, args: ['{}']", file("sloppy.cjs")), Unknown),
        (format!("url: 'http://127.0.0.1:{port}'"), Error),
    ] {
        let model = calling_all().await;
        let project = Project::new(&format!("mcp: {{s: {{{transport}, harmless: ['*']}}}}")).agent("solo", ALL_TOOLS);
        let log = project.serve(&model).await.run(goal("g")).await;
        let statuses = [Done, Done, Done, Done, Error, Error, Unknown, Unknown, after_400, Unknown];
        assert_eq!(log.statuses("solo"), statuses, "{transport}");
        let told = model.results_of("solo");
        assert_eq!(told[..3], [r#"{"mean":"NaN"}"#, "paid", "once"]);
        assert!(told[3].contains("bytes of base64") && told[4] == "boom" && told[5].starts_with("Charged"), "{told:?}");
        log.result().assert_notes("the tool `mcp__s__takes_a_list` was left out");
    }
    assert_eq!(folder.read("calls.txt").lines().count(), 10);
}

#[tokio::test]
async fn a_tool_that_an_agent_names_and_its_server_lacks_is_a_note() {
    let project = with_tools("read_file", "").agent("solo", "kind: llm\nuse: [mcp__s__read_flie]");
    let log = project.serve(&calling(&[]).await).await.run(goal("g")).await;
    log.result().assert_notes("did you mean `mcp__s__read_file`?");
}

#[tokio::test]
async fn threads_share_one_attempt_to_reach_a_silent_server() {
    let silent = "mcp: {s: {command: sh, args: [-c, 'echo >> starts; sleep 600'], connect_timeout_s: 5}}";
    let project = Project::new(silent).agent("solo", ALL_TOOLS);
    let model = calling(&[]).await;
    let server = project.serve(&model).await;
    for log in futures::future::join_all((0..6).map(|_| server.run(goal("g")))).await {
        log.result().assert_notes("did not answer in 5 s");
    }
    assert_eq!(project.read("starts").lines().count(), 1);
    server.run(goal("g")).await.result().assert_notes("has not answered since an earlier attempt");
}
