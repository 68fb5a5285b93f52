//! A2A: what its official client, which `tests/callers` uses, cannot be made to do or to see.

use crate::support::*;

async fn serve(project: &Project, model: &Model) -> Server {
    Server::start(project.serving(model).arg("--a2a")).await
}

async fn send(server: &Server, params: Json) -> Json {
    answer_to(server.a2a("solo", "SendMessage", params)).await
}

fn state(answer: &Json) -> &str {
    answer["result"]["task"]["status"]["state"].as_str().unwrap_or_else(|| panic!("{answer}"))
}

fn to_task(answer: &Json) -> Json {
    json!({"taskId": answer["result"]["task"]["id"]})
}

/// The artifact's text, as a client puts it together.
fn assembled(events: &[Json]) -> String {
    let mut text = String::new();
    for update in events.iter().filter_map(|event| event.pointer("/result/artifactUpdate")) {
        if update["append"] == false {
            text.clear();
        }
        text += update["artifact"]["parts"][0]["text"].as_str().unwrap();
    }
    text
}

#[tokio::test]
async fn a_repeated_message_starts_no_second_task() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = serve(&project, &model).await;
    let first = send(&server, user_says("m", "hello", json!({}))).await;
    assert_eq!(state(&first), "TASK_STATE_COMPLETED");
    assert_eq!(send(&server, user_says("m", "hello", json!({}))).await, first);
    let other = send(&server, user_says("m", "another", json!({}))).await;
    assert_eq!(other["error"]["data"][0]["reason"], "REQUEST_ID_REUSED");
    assert_eq!(model.asked().len(), 1);
}

#[tokio::test]
async fn a_repeated_answer_does_not_answer_the_next_question() {
    let project = Project::solo("");
    let model = Model::answering([calls([ask_user("First?")]), calls([ask_user("Second?")]), text("done")]).await;
    let server = serve(&project, &model).await;
    let task = to_task(&send(&server, user_says("m", "g", json!({}))).await);
    for _ in 0..2 {
        let asked = send(&server, user_says("a1", "one", task.clone())).await;
        assert_eq!(asked["result"]["task"]["status"]["message"]["parts"][0]["text"], "Second?");
    }
    let changed = send(&server, user_says("a1", "not one", task.clone())).await;
    assert_eq!(changed["error"]["data"][0]["reason"], "REQUEST_ID_REUSED");
    for _ in 0..2 {
        assert_eq!(state(&send(&server, user_says("a2", "two", task.clone())).await), "TASK_STATE_COMPLETED");
    }
    assert_eq!(model.results_of("solo"), ["one", "two"]);
    assert_eq!(send(&server, user_says("a3", "three", task)).await["error"]["code"], -32004);
}

#[tokio::test]
async fn an_answer_that_lacks_its_task_is_refused_and_not_queued_behind_the_question() {
    let project = Project::solo("");
    let model = Model::answering([calls([ask_user("Which?")])]).await;
    let server = serve(&project, &model).await;
    let in_context = |id, text| user_says(id, text, json!({"contextId": "c"}));
    let asked = send(&server, in_context("m", "g")).await;
    let refused = send(&server, in_context("a", "That one.")).await;
    assert!(refused["error"]["message"].as_str().unwrap().contains(asked["result"]["task"]["id"].as_str().unwrap()));
    assert_eq!(state(&send(&server, in_context("m", "g")).await), "TASK_STATE_INPUT_REQUIRED");
}

#[tokio::test]
async fn a_file_is_read_in_the_charset_that_its_type_names() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = serve(&project, &model).await;
    // `name\r\nRené\r\n` and `Zoë`.
    let table =
        json!({"raw": "bmFtZQ0KUmVu6Q0K", "filename": "Staff list.CSV", "mediaType": "text/csv; charset=windows-1252"});
    let note = json!({"raw": "Wm/r", "mediaType": "text/plain;Charset=\"ISO-8859-1\""});
    let ended = send(&server, user_says("m", "", json!({"parts": [{"text": "g"}, table, note]}))).await;
    assert_eq!(state(&ended), "TASK_STATE_COMPLETED");
    assert!(["Staff_list", "René", "Zoë"].iter().all(|shown| model.last_asked().holds(shown)));
}

#[tokio::test]
async fn a_card_has_the_address_that_the_caller_used_and_is_never_another_agents() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = serve(&project, &model).await;
    let proxy = [("proto", "https"), ("host", "agents.test"), ("port", "8443"), ("prefix", "/tenter/")];
    let request = server.request("GET", "/.well-known/agent-card.json");
    let request =
        proxy.iter().fold(request, |request, (name, value)| request.header(format!("x-forwarded-{name}"), *value));
    assert_eq!(answer_to(request).await["supportedInterfaces"][0]["url"], "https://agents.test:8443/tenter/a2a/solo");
    // Where a client ends up that was given `/a2a/other` with no slash.
    assert_eq!(refusal_of(server.request("GET", "/a2a/.well-known/agent-card.json")).await.0, 404);
}

#[tokio::test]
async fn null_is_read_as_unset_and_a_number_may_be_a_string() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = serve(&project, &model).await;
    let parts = json!([{"text": "g", "raw": null, "filename": null}, {"data": {"kept": null}}]);
    let message = user_says("m", "", json!({"parts": parts, "taskId": null, "contextId": null, "metadata": null}));
    assert_eq!(state(&send(&server, message).await), "TASK_STATE_COMPLETED");
    assert!(model.last_asked().holds("kept"));
    for params in [Json::Null, json!({"pageSize": "1", "status": null})] {
        let listed = answer_to(server.a2a("solo", "ListTasks", params)).await;
        assert_eq!(listed["result"]["tasks"].as_array().map(Vec::len), Some(1), "{listed}");
    }
}

#[tokio::test]
async fn copies_of_an_answer_that_overlap_are_all_taken_as_one() {
    let project = Project::solo("");
    let model = Model::answering([calls([ask_user("Which?")]), text("done")]).await;
    let server = serve(&project, &model).await;
    let task = to_task(&send(&server, user_says("m", "g", json!({}))).await);
    for answer in futures::future::join_all((0..24).map(|_| send(&server, user_says("a", "one", task.clone())))).await {
        assert_eq!(state(&answer), "TASK_STATE_COMPLETED");
    }
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn no_message_settles_an_approval() {
    let project = Project::coder("policy: {ask: [read_file]}");
    let model = Model::answering([calls([read("a.txt")]), text("done"), text("done")]).await;
    let server = serve(&project, &model).await;
    let waiting = send(&server, user_says("m", "g", json!({}))).await;
    assert_eq!(state(&waiting), "TASK_STATE_AUTH_REQUIRED");
    let pressed = send(&server, user_says("y", "Yes, I approve.", to_task(&waiting))).await;
    assert_eq!(state(&pressed), "TASK_STATE_AUTH_REQUIRED");

    let id = waiting["result"]["task"]["id"].as_str().unwrap();
    let mut events = Reading::of(server.a2a("solo", "SubscribeToTask", json!({"id": id}))).await;
    let asked = server.watch(id, 0).await.until("solo approval_requested").await;
    server.approve(&asked, Decision::Allow).await.unwrap();
    assert_eq!(events.until("/result/statusUpdate/metadata/tenter/outcome").await, "ok");
}

#[tokio::test]
async fn the_streamed_artifact_ends_as_the_output_and_has_nothing_of_the_children() {
    let project = Project::team("", "backend: tools", &["child"]);
    let gate = Gate::default();
    let lead = vec![calls([delegate("child")]).saying("Let me see."), text("The answer.").until(&gate)];
    let model = Model::playing([("lead", lead), ("child", vec![text("private words")])]).await;
    let server = serve(&project, &model).await;
    let mut events = Reading::of(server.a2a("lead", "SendStreamingMessage", user_says("m", "g", json!({})))).await;
    let mut seen = Vec::new();
    while assembled(&seen) != "The answer." {
        seen.extend(events.through("/result/artifactUpdate").await);
    }
    gate.open();
    seen.extend(events.rest().await.into_iter().map(|event| event.data));
    assert_eq!(assembled(&seen), "The answer.");
    assert!(!json!(seen).to_string().contains("private"));
}

#[tokio::test]
async fn the_draft_of_a_task_that_is_cancelled_is_taken_back() {
    let project = Project::solo("");
    let model = Model::answering([held()]).await;
    let server = serve(&project, &model).await;
    let mut events = Reading::of(server.a2a("solo", "SendStreamingMessage", user_says("m", "g", json!({})))).await;
    let mut seen = events.through("/result/artifactUpdate").await;
    let cancelled = answer_to(server.a2a("solo", "CancelTask", json!({"id": seen[0]["result"]["task"]["id"]}))).await;
    assert_eq!(cancelled["result"]["status"]["state"], "TASK_STATE_CANCELED");
    seen.extend(events.rest().await.into_iter().map(|event| event.data));
    assert_eq!(assembled(&seen), "");
}

#[tokio::test]
async fn work_that_fails_its_check_is_a_failed_task() {
    let project = Project::coder("acceptance: {checks: ['false']}");
    let model =
        Model::start(
            |asked| if asked.follows_a_call() { text("All tests pass.") } else { calls([write("b.txt", "b")]) },
        )
        .await;
    let server = serve(&project, &model).await;
    let ended = send(&server, user_says("m", "g", json!({}))).await;
    assert_eq!(state(&ended), "TASK_STATE_FAILED");
    let facts = &ended["result"]["task"]["metadata"]["tenter"];
    assert_eq!([&facts["outcome"], &facts["verdict"], &facts["change"]["state"]], ["rejected", "failed", "withheld"]);
}

#[tokio::test]
async fn an_output_too_large_for_an_event_arrives_whole() {
    let project = Project::solo("");
    let long = "x".repeat(300_000);
    let model = Model::answering([text(&long)]).await;
    let server = serve(&project, &model).await;
    let ended = send(&server, user_says("m", "g", json!({}))).await;
    assert!(ended["result"]["task"]["artifacts"][0]["parts"][0]["text"] == long);
}

#[tokio::test]
async fn a_request_that_is_wrong_gets_the_error_that_the_specification_names() {
    let project = Project::solo("").agent("other", "kind: llm");
    let model = Model::echoing().await;
    let server = serve(&project, &model).await;
    let done = send(&server, user_says("m", "g", json!({}))).await["result"]["task"]["id"].clone();
    let with_part = |part: Json| user_says("n", "", json!({"parts": [{"text": "g"}, part]}));
    let mut pushed = user_says("n", "g", json!({}));
    pushed["configuration"] = json!({"taskPushNotificationConfig": {"url": "http://127.0.0.1:1"}});
    let cases = [
        (server.request("POST", "/a2a/solo").header("content-type", "application/json").body("{"), -32700),
        (server.post("/a2a/solo", &json!([])), -32600),
        (server.post("/a2a/solo", &json!({"jsonrpc": "2.0", "id": 1, "method": "message/send"})), -32009),
        (server.a2a("solo", "tasks/get", json!({})), -32601),
        (server.a2a("solo", "SendMessage", json!({})), -32602),
        (server.a2a("solo", "SendMessage", user_says("", "g", json!({}))), -32602),
        (server.a2a("solo", "SendMessage", user_says("n", "g", json!({"role": "ROLE_AGENT"}))), -32602),
        (server.a2a("solo", "SendMessage", user_says("n", "g", json!({"taskId": done, "contextId": "c"}))), -32602),
        (server.a2a("solo", "ListTasks", json!({"pageSize": 0})), -32602),
        (server.a2a("solo", "GetTask", json!({"id": "none"})), -32001),
        (server.a2a("other", "GetTask", json!({"id": done})), -32001),
        (server.a2a("solo", "CancelTask", json!({"id": done})), -32002),
        (server.a2a("solo", "SendMessage", pushed), -32003),
        (server.a2a("solo", "SubscribeToTask", json!({"id": done})), -32004),
        (server.a2a("solo", "SendMessage", with_part(json!({"url": "http://127.0.0.1:1/a.txt"}))), -32005),
        (server.a2a("solo", "SendMessage", with_part(json!({"raw": "AAAA", "mediaType": "audio/wav"}))), -32005),
    ];
    for (case, (request, code)) in cases.into_iter().enumerate() {
        let answer = answer_to(request).await;
        assert_eq!(answer["error"]["code"], code, "case {case}: {answer}");
    }
    assert_eq!(server.runs().await.len(), 1);
}
