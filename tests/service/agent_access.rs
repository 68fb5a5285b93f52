//! Every method of A2A and MCP, against other principals and with rights and scopes withheld.

use crate::support::*;

const TOKENS: [(&str, &str); 6] = [
    ("owner", "principal: owner"),
    ("stranger", "principal: stranger"),
    ("other-label", "principal: owner, labels: {customer: another}"),
    ("reader", "principal: owner, may: [see_all]"),
    ("worker", "principal: owner, may: [attach]"),
    ("end-user", "principal: end-user, may: [converse], profiles: [other]"),
];

async fn serve() -> (Project, Model, Server) {
    let project = Project::solo("").agent("other", "kind: llm");
    project.write_tokens(&TOKENS);
    let model = Model::playing([("solo", vec![calls([ask_user("Which?")])])]).await;
    let server = Server::start(project.serving(&model).args(["--a2a", "--mcp", "--tokens", "tokens.yaml"])).await;
    (project, model, server)
}

fn about_a_task(id: &str) -> [(&'static str, Json); 5] {
    [
        ("GetTask", json!({"id": id})),
        ("SubscribeToTask", json!({"id": id})),
        ("SendMessage", user_says("n", "t", json!({"taskId": id}))),
        ("SendStreamingMessage", user_says("n", "t", json!({"taskId": id}))),
        ("CancelTask", json!({"id": id})),
    ]
}

async fn assert_still_waits(server: &Server) {
    let runs = server.as_caller("owner").await.runs().await;
    assert_eq!(runs.iter().map(|run| run.pending_questions).collect::<Vec<_>>(), [1]);
}

#[tokio::test]
async fn no_a2a_method_reaches_past_a_tokens_principal_rights_or_scopes() {
    let (_project, _model, server) = serve().await;
    let start = ("SendMessage", user_says("m", "g", json!({})));
    let begun = answer_to(server.as_caller("owner").await.a2a("solo", start.0, start.1.clone())).await;
    let id = begun["result"]["task"]["id"].as_str().unwrap();

    for outsider in ["stranger", "other-label"] {
        let caller = server.as_caller(outsider).await;
        for ((method, params), (_, of_none)) in about_a_task(id).into_iter().zip(about_a_task(&"0".repeat(32))) {
            let answer = answer_to(caller.a2a("solo", method, params)).await;
            assert_eq!(answer["error"]["code"], -32001, "{outsider} {method}");
            assert_eq!(answer, answer_to(caller.a2a("solo", method, of_none)).await);
        }
        assert_eq!(answer_to(caller.a2a("solo", "ListTasks", json!({}))).await["result"]["tasks"], json!([]));
    }
    let others = [start.clone(), ("ListTasks", json!({})), ("GetExtendedAgentCard", json!({}))];
    for (method, params) in about_a_task(id).into_iter().chain(others) {
        let refusal = async |caller: &Server| refusal_of(caller.a2a("solo", method, params.clone())).await;
        assert_eq!(refusal(&server).await, (401, "BAD_TOKEN".into()), "{method}");
        assert_eq!(refusal(&server.as_caller("worker").await).await, (403, "NOT_PERMITTED".into()), "{method}");
        assert_eq!(refusal(&server.as_caller("end-user").await).await, (404, "PATH_NOT_FOUND".into()), "{method}");
        if method.starts_with("Send") || method == "CancelTask" {
            assert_eq!(refusal(&server.as_caller("reader").await).await, (403, "NOT_PERMITTED".into()), "{method}");
        }
    }
    assert_still_waits(&server).await;
    let allowed = answer_to(server.as_caller("end-user").await.a2a("other", start.0, start.1)).await;
    assert_eq!(allowed["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn a_card_tells_a_caller_with_no_token_nothing_of_the_config() {
    let (_project, _model, server) = serve().await;
    let card = async |caller: &Server, agent: &str| {
        let path = format!("/a2a/{agent}/.well-known/agent-card.json");
        answer_to(caller.request("GET", &path)).await.to_string().replace(&format!("/a2a/{agent}"), "")
    };
    assert_eq!(card(&server, "solo").await, card(&server, "none").await);
    assert!(card(&server.as_caller("owner").await, "solo").await.contains("Does solo work"));
    assert!(!card(&server.as_caller("end-user").await, "solo").await.contains("solo"));
}

#[tokio::test]
async fn no_mcp_message_reaches_past_a_tokens_principal_rights_or_scopes() {
    let (_project, _model, server) = serve().await;
    let owner = server.as_caller("owner").await;
    let session = owner.mcp_session().await;
    let start = tool_call(1, "solo", json!({"goal": "g"}));
    let mut call = Reading::of(owner.mcp(&session, start.clone())).await;
    let question = call.through("/params/requestedSchema").await.pop().unwrap();
    let reply = json!({"id": question["id"], "result": {"action": "decline"}});
    let cancel = json!({"method": "notifications/cancelled", "params": {"requestId": 1}});
    let list = json!({"id": 2, "method": "tools/list"});
    let mut resume = tool_call(3, "solo", json!({}));
    resume["params"]["requestState"] = owner.runs().await.remove(0).run_id.into();

    // Each has learnt the ids of the session, the question and the run, none of which gives access.
    for outsider in ["stranger", "other-label"] {
        let caller = server.as_caller(outsider).await;
        assert_eq!(refusal_of(caller.mcp(&session, reply.clone())).await, (400, "QUESTION_NOT_FOUND".into()));
        sent(caller.mcp(&session, cancel.clone())).await;
        assert_eq!(Reading::of(caller.mcp(&session, resume.clone())).await.until("/error/code").await, -32602);
    }
    for message in [&start, &reply, &cancel, &list] {
        assert_eq!(refusal_of(server.mcp(&session, message.clone())).await, (401, "BAD_TOKEN".into()));
    }
    let reader = server.as_caller("reader").await;
    for message in [reply, cancel] {
        assert_eq!(refusal_of(reader.mcp(&session, message)).await, (403, "NOT_PERMITTED".into()));
    }
    let refused = Reading::of(reader.mcp("", start.clone())).await.until("/result/content/0/text").await;
    assert!(refused.as_str().unwrap().contains("NOT_PERMITTED"));
    let mut of_worker = Reading::of(server.as_caller("worker").await.mcp("", list.clone())).await;
    assert_eq!(of_worker.until("/error/data/reason").await, "NOT_PERMITTED");

    let end_user = server.as_caller("end-user").await;
    let tools = Reading::of(end_user.mcp("", list)).await.until("/result/tools").await;
    assert_eq!(tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["other"]);
    assert_eq!(Reading::of(end_user.mcp("", start)).await.until("/error/code").await, -32602);
    assert_still_waits(&server).await;
}
