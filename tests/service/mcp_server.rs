//! Tenter as an MCP server: what the official clients, which `tests/callers` uses, cannot be made to do or to see.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

async fn serve(project: &Project, model: &Model) -> Server {
    Server::start(project.serving(model).arg("--mcp")).await
}

fn solo(id: u32) -> Json {
    tool_call(id, "solo", json!({"goal": "g"}))
}

/// The call is made on `one`, and its question is answered and the next call cancelled on `other`.
async fn ask_and_cancel(one: &Server, other: &Server, model: &Model) {
    let session = other.mcp_session().await;
    let mut call = Reading::of(one.mcp(&session, solo(1))).await;
    let question = call.through("/params/requestedSchema").await.pop().unwrap();
    let reply = json!({"id": question["id"], "result": {"action": "accept", "content": {"answer": "Blue."}}});
    assert_eq!(sent(other.mcp(&session, reply)).await.status(), 202);
    assert_eq!(call.until("/result/content/0/text").await, "done");
    assert_eq!(model.results_of("solo"), ["Blue."]);

    let call = Reading::of(one.mcp(&session, solo(2))).await;
    model.holding(1).await;
    let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 2}});
    assert_eq!(sent(other.mcp(&session, cancel)).await.status(), 202);
    assert_eq!(one.runs().await[0].outcome(), Outcome::Cancelled);
    assert!(call.rest().await.iter().all(|event| event.data["result"].is_null()), "a cancelled call has no response");
}

async fn asking_then_held() -> Model {
    Model::answering([calls([ask_user("Which?")]), text("done"), held()]).await
}

#[tokio::test]
async fn a_session_asks_and_cancels() {
    let project = Project::solo("");
    let model = asking_then_held().await;
    let server = serve(&project, &model).await;
    ask_and_cancel(&server, &server, &model).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_session_is_served_by_any_replica() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let model = asking_then_held().await;
    let replica = async || Server::start(project.serving(&model).args(["--mcp", "--database", &postgres.url])).await;
    ask_and_cancel(&replica().await, &replica().await, &model).await;
}

#[tokio::test]
async fn a_client_that_fails_to_ask_its_user_cancels_the_run() {
    let project = Project::solo("");
    let model = asking_then_held().await;
    let server = serve(&project, &model).await;
    let session = server.mcp_session().await;
    let mut call = Reading::of(server.mcp(&session, solo(1))).await;
    let question = call.through("/params/requestedSchema").await.pop().unwrap();
    sent(server.mcp(&session, json!({"id": question["id"], "error": {"code": -32000, "message": "closed"}}))).await;
    assert_eq!(call.until("/result/_meta/tenter~1run/outcome").await, "cancelled");
    assert_eq!(model.asked().len(), 1);
}

#[tokio::test]
async fn a_new_call_does_not_wait_behind_a_question_that_its_client_gave_up_on() {
    let project = Project::solo("");
    let model = asking_then_held().await;
    let server = serve(&project, &model).await;
    let call = async || {
        let mut call = tool_call(1, "solo", json!({"goal": "g", "conversation_id": "c"}));
        call["params"]["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
            "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        });
        let request = server.mcp("", call).header("mcp-protocol-version", "2026-07-28");
        Reading::of(request.header("mcp-method", "tools/call").header("mcp-name", "solo")).await.until("/result").await
    };
    assert_eq!(call().await["resultType"], "input_required");
    assert_eq!(call().await["content"][0]["text"], "done");
    assert_eq!(server.runs().await[1].outcome(), Outcome::Cancelled);
}

#[tokio::test]
async fn a_caller_that_goes_away_cancels_its_run() {
    let project = Project::solo("");
    let model = Model::answering([held()]).await;
    let server = serve(&project, &model).await;
    let call = Reading::of(server.mcp("", solo(1))).await;
    model.holding(1).await;
    drop(call);
    server.watch(&server.runs().await[0].run_id, 0).await.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_server_that_stops_tells_the_caller_and_leaves_the_run_to_the_next() {
    let project = Project::solo("limits: {drain_s: 0.01}");
    let model = Model::answering([held(), text("done")]).await;
    let server = serve(&project, &model).await;
    let mut call = Reading::of(server.mcp("", solo(1))).await;
    model.holding(1).await;
    let run = server.runs().await.remove(0).run_id;
    server.stop().await;
    let result = call.until("/result").await;
    assert!(result["isError"] == true && result["content"][0]["text"].as_str().unwrap().contains(&run), "{result}");
    serve(&project, &model).await.watch(&run, 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn work_that_fails_its_check_is_an_error_whatever_the_agent_says() {
    let project = Project::coder("acceptance: {checks: ['false']}");
    let model =
        Model::start(
            |asked| if asked.follows_a_call() { text("All tests pass.") } else { calls([write("b.txt", "b")]) },
        )
        .await;
    let server = serve(&project, &model).await;
    let result = Reading::of(server.mcp("", solo(1))).await.until("/result").await;
    assert_eq!((&result["isError"], &result["_meta"]["tenter/run"]["verdict"]), (&json!(true), &json!("failed")));
    assert!(result.to_string().contains("The check `false` exited 1."), "{result}");
}

#[tokio::test]
async fn wrong_arguments_are_a_result_that_the_calling_model_can_read() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = serve(&project, &model).await;
    for (arguments, wanted) in
        [(json!({}), "goal"), (json!({"goal": ""}), "goal"), (json!({"goal": "g", "gaol": 1}), "gaol")]
    {
        let result = Reading::of(server.mcp("", tool_call(1, "solo", arguments))).await.until("/result").await;
        assert!(result["isError"] == true && result.to_string().contains(wanted), "{result}");
    }
    for name in ["none", ""] {
        let unknown =
            Reading::of(server.mcp("", tool_call(1, name, json!({"goal": "g"})))).await.until("/error/code").await;
        assert_eq!(unknown, -32602);
    }
    assert_eq!(server.runs().await, []);
}

#[tokio::test]
async fn a_client_with_no_token_is_told_who_issues_them() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let issuer = Issuer::start().await;
    let server = Server::start(project.serving(&model).arg("--mcp").args(issuer.flags())).await;
    let refused = sent(server.mcp("", solo(1))).await;
    let challenge = refused.headers()["www-authenticate"].to_str().unwrap();
    let path = challenge.split('"').nth(1).unwrap().strip_prefix(&format!("http://{}", server.address)).unwrap();
    assert_eq!(answer_to(server.request("GET", path)).await["authorization_servers"][0], issuer.flags()[1]);
}

/// Makes one call of `tenter mcp`, and closes its input after the result.
async fn call_on_stdio(project: &Project, model: &Model, flags: &[&str]) -> Json {
    let mut command = project.command(&["mcp", ".", "--llm-url", &model.url]);
    let mut process = command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = process.stdin.take().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let hello = json!({"id": 0, "method": "initialize", "params": hello});
    for mut message in [hello, json!({"method": "notifications/initialized"}), solo(1)] {
        message["jsonrpc"] = json!("2.0");
        input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }
    loop {
        let message: Json = serde_json::from_str(&soon("a line", lines.next_line()).await.unwrap().unwrap()).unwrap();
        if message["id"] == 1 {
            drop(input);
            assert!(soon("an exit", process.wait()).await.unwrap().success());
            return message["result"].clone();
        }
    }
}

#[tokio::test]
async fn a_change_reaches_the_folder_only_by_accept_or_with_auto_accept() {
    let project = Project::coder("");
    let model =
        Model::answering([calls([write("b.txt", "b")]), text("done"), calls([write("c.txt", "c")]), text("done")])
            .await;
    let left = call_on_stdio(&project, &model, &[]).await;
    let run = left["_meta"]["tenter/run"]["runId"].as_str().unwrap();
    assert!(!project.has("repo/b.txt") && left.to_string().contains(&format!("tenter accept {run}")), "{left}");
    assert_eq!(project.tenter(&["accept", run, "--data", ".tenter"]).await.code, 0);
    call_on_stdio(&project, &model, &["--auto-accept"]).await;
    assert!(project.has("repo/b.txt") && project.has("repo/c.txt"));
}

#[tokio::test]
async fn only_the_profiles_that_are_named_are_tools() {
    let project = Project::solo("").agent("other", "kind: llm");
    let model = Model::echoing().await;
    assert_eq!(call_on_stdio(&project, &model, &["--profile", "other"]).await, Json::Null);
    assert_eq!(call_on_stdio(&project, &model, &["--profile", "solo"]).await["isError"], false);
    assert_eq!(project.tenter(&["mcp", ".", "--profile", "none"]).await.code, 2);
}

#[tokio::test]
async fn a_state_that_is_refused_cancels_nothing() {
    let project = Project::team("", "backend: tools", &["child"]);
    let gate = Gate::default();
    let model =
        Model::playing([("lead", vec![calls([delegate("child")])]), ("child", vec![text("done").until(&gate)])]).await;
    let server = serve(&project, &model).await;
    let mut run = server.spawn(goal("g")).await;
    for state in [run.until("lead/child llm_call").await.thread_id, run.id()] {
        let mut call = tool_call(1, "child", json!({}));
        call["params"]["requestState"] = state.into();
        assert_eq!(Reading::of(server.mcp("", call)).await.until("/error/code").await, -32602);
    }
    gate.open();
    assert_eq!(run.finish().await.result_of("lead/child").outcome(), Outcome::Ok);
}

#[tokio::test]
async fn a_call_that_needs_an_approver_whom_nobody_can_be_fails_at_once() {
    let project = Project::coder("policy: {ask: [read_file]}");
    let model = Model::answering([calls([read("a.txt")])]).await;
    let result = call_on_stdio(&project, &model, &[]).await;
    assert!(result["isError"] == true && result.to_string().contains("--listen"), "{result}");
    assert!(project.tenter(&["runs", "--data", ".tenter"]).await.out.contains("cancelled"));

    let exposed = project.tenter(&["mcp", ".", "--listen", "0.0.0.0:0"]).await;
    assert!(exposed.code == 2 && exposed.err.contains("beyond this machine"), "{exposed}");
}
