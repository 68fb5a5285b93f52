//! Every RPC, as the descriptors list them, over each transport, against other principals and with each right and scope withheld.

use std::collections::BTreeSet;

use tonic::Status;
use tonic_types::StatusExt;

use crate::support::*;

const RIGHTS: [&str; 6] = ["call", "converse", "approve", "attach", "see_all", "control_all"];
const READ: &[&str] = &["call", "converse", "approve", "see_all", "control_all"];
const READ_ALL_OF: &[&str] = &["call", "approve", "see_all", "control_all"];
const CONVERSE: &[&str] = &["call", "converse"];
const CALL: &[&str] = &["call"];
const SECRET: &str = "the-private-customer";

/// What a request has to do with the run of the test.
#[derive(Clone, Copy, PartialEq)]
enum About {
    /// It names the run. A stranger is answered just as if that did not exist.
    TheRun,
    /// Its answer shows the run to those who reach it, and to nobody else.
    AllRuns,
    NoRun,
}

/// Each RPC, a request, and the rights of which it needs one. In the requests, `RUN` is the run's id, and `APPROVAL`,
/// `QUESTION` and `CALL` are the numbers of its calls.
fn table() -> Vec<(&'static str, Json, &'static [&'static str], About)> {
    use About::*;
    let goal = json!({"goal": "g"});
    let reference = json!({"a": {"reference": {"run_id": "RUN", "key": "a"}}});
    vec![
        ("Spawn", json!({"assignment": goal, "profile": "solo"}), CONVERSE, NoRun),
        ("Spawn", json!({"assignment": goal, "profile": "other", "parent_thread_id": "RUN"}), CALL, TheRun),
        ("Spawn", json!({"assignment": goal, "profile": "other", "inputs": reference}), CONVERSE, TheRun),
        ("Watch", json!({"thread_id": "RUN"}), READ, TheRun),
        ("Fork", json!({"run_id": "RUN", "at_seq": 2}), CALL, TheRun),
        ("Rerun", json!({"run_id": "RUN"}), CALL, TheRun),
        ("SetPolicy", json!({"thread_id": "RUN"}), CALL, TheRun),
        ("ListPending", json!({}), READ, AllRuns),
        ("Accept", json!({"run_id": "RUN", "tree": "t"}), CALL, TheRun),
        ("Revert", json!({"run_id": "RUN"}), CALL, TheRun),
        ("GetChange", json!({"thread_id": "RUN"}), READ_ALL_OF, TheRun),
        ("GetChange", json!({"thread_id": "RUN", "at_seq": 2}), READ_ALL_OF, TheRun),
        ("GetRun", json!({"run_id": "RUN"}), READ, TheRun),
        ("ListRuns", json!({}), READ, AllRuns),
        ("ListRuns", json!({"labels": {"customer": SECRET}, "profile": "solo"}), READ, AllRuns),
        ("WatchRuns", json!({}), READ, NoRun),
        ("DeleteRun", json!({"run_id": "RUN"}), CONVERSE, TheRun),
        ("GetConversation", json!({"conversation_id": "CHAT"}), READ, TheRun),
        ("ListConversations", json!({}), READ, AllRuns),
        ("DeleteConversation", json!({"conversation_id": "CHAT"}), CONVERSE, TheRun),
        ("GetValue", json!({"run_id": "RUN", "key": "a"}), READ, TheRun),
        ("GetTable", json!({"run_id": "RUN", "key": "a"}), READ, TheRun),
        ("GetPrompt", json!({"run_id": "RUN", "call": "CALL"}), READ_ALL_OF, TheRun),
        ("ListProfiles", json!({}), READ, NoRun),
        ("GetUsage", json!({"group_by": ["label.customer"]}), READ, AllRuns),
        ("GetCaller", json!({}), &RIGHTS, NoRun),
        ("Attach", json!({"announce": {"pool": "pool"}}), &["attach"], NoRun),
        // These change the run, so they come last.
        ("Steer", json!({"thread_id": "RUN", "message": "m"}), CONVERSE, TheRun),
        ("Approve", json!({"approval_id": "RUN-APPROVAL", "decision": "DECISION_DENY"}), &["approve"], TheRun),
        ("Answer", json!({"question_id": "RUN-qQUESTION", "text": "t"}), CONVERSE, TheRun),
        ("Cancel", json!({"thread_id": "RUN"}), CONVERSE, TheRun),
    ]
}

/// The first message of the answer as text, or the refusal's code, reason and message.
async fn call(server: &Server, over: Transport, name: &str, request: &str) -> Result<String, (Code, String, String)> {
    let parts =
        |status: Status| (status.code(), status.get_details_error_info().unwrap().reason, status.message().to_owned());
    server.call(over, name, request).await.map_err(parts)
}

fn tokens() -> Vec<(String, String)> {
    let all = "may: [call, approve, see_all, control_all]";
    let mut tokens = vec![
        ("stranger".to_owned(), "principal: stranger, may: [call, approve, attach]".to_owned()),
        ("owner".to_owned(), "principal: owner".to_owned()),
    ];
    for (name, scope) in [("profiles", "[other]"), ("workspaces", "[]"), ("labels", "{customer: another}")] {
        tokens.push((format!("own-{name}"), format!("principal: owner, may: [call, approve], {name}: {scope}")));
        tokens.push((format!("all-{name}"), format!("principal: admin, {all}, {name}: {scope}")));
    }
    let in_scope =
        format!("principal: owner, profiles: [solo, other], workspaces: [repo], labels: {{customer: {SECRET}}}");
    let rows = table().into_iter().enumerate();
    let without = rows.map(|(row, (_, _, needed, _))| {
        let others: Vec<_> = RIGHTS.into_iter().filter(|right| !needed.contains(right)).collect();
        (format!("without-{row}"), format!("{in_scope}, may: [{}]", others.join(", ")))
    });
    let only = RIGHTS.map(|right| (format!("only-{right}"), format!("{in_scope}, may: [{right}]")));
    tokens.extend(without.chain(only));
    tokens
}

#[test]
fn the_table_has_every_rpc() {
    let described: BTreeSet<String> = methods().iter().map(|method| method.name().to_owned()).collect();
    assert_eq!(table().iter().map(|(name, ..)| (*name).to_owned()).collect::<BTreeSet<_>>(), described);
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_grpc() {
    try_every_rpc(Transport::Grpc).await;
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_json_and_events() {
    try_every_rpc(Transport::Json).await;
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_connect_with_json() {
    try_every_rpc(Transport::ConnectJson).await;
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_connect_with_proto() {
    try_every_rpc(Transport::ConnectProto).await;
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_grpc_web() {
    try_every_rpc(Transport::GrpcWeb).await;
}

#[tokio::test]
async fn no_rpc_reaches_past_a_tokens_principal_rights_or_scopes_over_grpc_web_text() {
    try_every_rpc(Transport::GrpcWebText).await;
}

async fn try_every_rpc(over: Transport) {
    let header = format!(
        "policy: {{ask: [read_file]}}\nworkers: {{pool: {{}}}}\nlimits: {{{SOON_ASLEEP}}}
quotas: [{{per: label.customer, max_live_runs: 100}}]"
    );
    let project = Project::coder(&header).agent("other", "kind: llm");
    let model = Model::playing([("solo", vec![calls([read("a.txt"), ask_user("Which?")])])]).await;
    let tokens = tokens();
    let server =
        project.serve_to(&model, &tokens.iter().map(|(name, rest)| (&**name, &**rest)).collect::<Vec<_>>()).await;
    let request = SpawnRequest {
        profile: "solo".into(),
        conversation_id: "chat".into(),
        interactive: true,
        inputs: [("a".to_owned(), text_value("x"))].into(),
        ..of_customer(SECRET)
    };
    let mut run = server.as_caller("owner").await.spawn(request).await;
    run.until("solo approval_requested").await;
    run.until("solo question_asked").await;
    let id = run.id();
    server.until_asleep(&id, 1).await;
    let (model_call, tool_calls) = (run.log.seqs("solo llm_call")[0], run.log.seqs("solo tool_call"));
    let filled = |request: &Json, run: &str, chat: &str| {
        let numbers = [("APPROVAL", tool_calls[0]), ("QUESTION", tool_calls[1]), ("CALL", model_call)];
        let named = request.to_string().replace("RUN", run).replace("CHAT", chat);
        numbers.iter().fold(named, |text, (name, number)| text.replace(name, &number.to_string()))
    };
    let shows_the_run = |answer: &str| answer.contains(&id) || answer.contains(SECRET);

    let outsiders = tokens
        .iter()
        .map(|(name, _)| name)
        .filter(|name| ["str", "own-", "all-"].iter().any(|start| name.starts_with(start)));
    for outsider in outsiders {
        let caller = server.as_caller(outsider).await;
        for (name, request, _, about) in table().into_iter().filter(|(.., about)| *about != About::NoRun) {
            let answer = call(&caller, over, name, &filled(&request, &id, "chat")).await;
            if about == About::TheRun {
                let of_none = call(&caller, over, name, &filled(&request, &"0".repeat(32), "no-chat")).await;
                assert!(
                    answer == of_none && matches!(answer, Err((Code::NotFound, ..))),
                    "{outsider} {name}: {answer:?}"
                );
            } else if (name, &**outsider) == ("GetUsage", "all-workspaces") {
                assert_eq!(answer.unwrap_err().1, "NOT_PERMITTED");
            } else if (name, &**outsider) != ("GetUsage", "own-workspaces") {
                // Usage is not kept by workspace, so that token sees all of its own principal's.
                assert!(!shows_the_run(&answer.unwrap()), "{outsider} {name}");
            }
        }
    }
    assert_eq!(server.sleeps_of(&id), 1, "no outsider has woken it");

    for (row, (name, request, needed, about)) in table().into_iter().enumerate() {
        let mut request = filled(&request, &id, "chat");
        if name == "GetUsage" {
            // These tokens have `workspaces`.
            request.insert_str(1, r#""principal": "owner", "#);
        }
        if name == "Attach" && over != Transport::Grpc {
            let refusal = call(&server.as_caller("only-attach").await, over, name, &request).await.unwrap_err();
            assert_eq!(refusal.1, "NOT_SUPPORTED");
            continue;
        }
        assert_eq!(call(&server, over, name, &request).await.unwrap_err().1, "BAD_TOKEN", "{name}");
        let answer = call(&server.as_caller(&format!("without-{row}")).await, over, name, &request).await;
        assert!(name == "GetCaller" || matches!(answer, Err((Code::PermissionDenied, ..))), "{name}: {answer:?}");
        for right in needed {
            match call(&server.as_caller(&format!("only-{right}")).await, over, name, &request).await {
                Ok(answer) => assert!(about != About::AllRuns || shows_the_run(&answer), "{name} with {right}"),
                Err(refusal) => assert_eq!(refusal.0, Code::FailedPrecondition, "{name} with {right}: {refusal:?}"),
            }
        }
    }
}
