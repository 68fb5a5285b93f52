//! TLS, tokens, and principals who know nothing of each other.

use crate::support::*;

const TOKENS: &str = "tokens:
  - {principal: one, token: token-of-the-first, may: [call, approve]}
  - {principal: two, token: token-of-the-second, may: [call, approve]}
  - {principal: desk, token: token-of-the-approver, may: [approve, see_all]}
  - {principal: board, token: token-of-the-dashboard, may: [call, see_all]}
  - {principal: ops, token: token-of-the-operator, may: [call, control_all]}
  - {principal: pool, token: token-of-the-worker, may: [attach]}";

async fn serve(project: &Project, model: &Model) -> Server {
    project.write("tokens.yaml", TOKENS);
    Server::start(project.serving(model).args(["--tokens", "tokens.yaml"])).await
}

#[tokio::test]
async fn another_principals_run_is_not_found_by_any_call() {
    let project = Project::coder("policy: {ask: [write_file]}");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "b")]), text("a private answer")])]).await;
    let server = serve(&project, &model).await;
    let one = server.to("token-of-the-first").await;
    let two = server.to("token-of-the-second").await;
    let request =
        SpawnRequest { request_id: "same".into(), session_id: "same".into(), ..with_input("a", text_value("x")) };
    let mut run = one.spawn(request.clone()).await;
    let id = run.id();
    let asked = run.until("solo approval_requested").await;

    let try_everything = async || {
        let mut client = two.client();
        let id = || id.clone();
        let reference =
            value::Kind::Reference(Box::new(Reference { run_id: id(), key: "a".into(), ..Reference::default() }));
        let refusals = [
            refused(client.spawn(SpawnRequest { parent_thread_id: id(), ..profile("solo") }).await),
            refused(client.spawn(with_input("stolen", Value { kind: Some(reference) })).await),
            refused(two.steer(&id(), "m", false).await),
            refused(client.cancel(CancelRequest { thread_id: id(), ..Default::default() }).await),
            refused(client.watch(WatchRequest { thread_id: id(), ..Default::default() }).await),
            refused(client.set_policy(SetPolicyRequest { thread_id: id(), policy: None }).await),
            refused(two.approve(&asked, Decision::Deny).await),
            refused(client.accept(AcceptRequest { run_id: id(), tree: "t".into() }).await),
            refused(client.revert(RevertRequest { run_id: id() }).await),
            refused(client.get_change(GetChangeRequest { thread_id: id(), ..Default::default() }).await),
            refused(client.get_run(GetRunRequest { run_id: id(), ..Default::default() }).await),
            refused(two.value(&id(), "a").await),
            refused(two.prompt(&id(), 3).await),
            refused(two.delete(&id()).await),
            refused(two.fork(fork_at(&id(), 1)).await),
            refused(two.rerun(rerun_of(&id())).await),
        ];
        assert!(refusals.iter().all(|(code, ..)| *code == Code::NotFound), "{refusals:?}");
        assert_eq!(two.runs().await, []);
    };
    try_everything().await;
    let desk = server.to("token-of-the-approver").await;
    assert_eq!(desk.runs().await[0].principal, "one");
    assert_eq!(desk.approve(&asked, Decision::Allow).await.unwrap().approver, "desk: me");
    run.finish().await.ended(Outcome::Ok);
    try_everything().await;

    let mut own = two.spawn(request).await;
    own.until("solo approval_requested").await;
    assert_ne!(own.id(), id);
    assert!(!model.asked().last().unwrap().holds("a private answer"), "memory is a principal's own");
}

#[tokio::test]
async fn who_may_only_read_a_run_cannot_fork_it_and_a_fork_is_its_callers() {
    let project = Project::solo("");
    let model = Model::answering([text("an answer")]).await;
    let server = serve(&project, &model).await;
    let one = server.to("token-of-the-first").await;
    let source = one.run(goal("mine")).await;
    for token in ["token-of-the-approver", "token-of-the-dashboard"] {
        let reader = server.to(token).await;
        assert_eq!(reader.get_run(source.id()).await.threads.len(), 1);
        let refusals =
            [refused(reader.fork(fork_at(source.id(), 2)).await), refused(reader.rerun(rerun_of(source.id())).await)];
        assert!(
            refusals.iter().all(|(code, ..)| [Code::PermissionDenied, Code::NotFound].contains(code)),
            "{refusals:?}"
        );
    }
    let ops = server.to("token-of-the-operator").await;
    let fork = ops.fork(fork_at(source.id(), 2)).await.unwrap().finish().await;
    assert_eq!(ops.get_run(fork.id()).await.run.unwrap().principal, "ops");
    assert_eq!(one.runs().await.len(), 1);
}

#[tokio::test]
async fn a_token_gives_only_its_rights_and_can_be_revoked() {
    let project = Project::solo(POOL);
    let model = Model::start(|_| text("done")).await;
    let server = serve(&project, &model).await;
    let caller = server.to("token-of-the-first").await;
    let worker = server.to("token-of-the-worker").await;
    for stranger in [&server, &server.to("token-of-nobody-known").await] {
        assert_eq!(reason(stranger.client().spawn(goal("g")).await), "BAD_TOKEN");
        assert_eq!(reason(Worker::attach(stranger, offer()).await), "BAD_TOKEN");
        assert!(stranger.is_serving("").await);
    }
    assert_eq!(reason(worker.client().list_runs(ListRunsRequest::default()).await), "NOT_PERMITTED");
    assert_eq!(reason(server.to("token-of-the-approver").await.client().spawn(goal("g")).await), "NOT_PERMITTED");
    assert_eq!(reason(Worker::attach(&caller, offer()).await), "NOT_PERMITTED");
    assert!(Worker::attach(&worker, offer()).await.is_ok());
    caller.run(goal("g")).await.ended(Outcome::Ok);

    project.write("tokens.yaml", "tokens: [{principal: one, token-of-the-first: oops}]");
    assert!(server.reload().await.contains("not reloaded"));
    assert_eq!(caller.runs().await.len(), 1);
    project.write("tokens.yaml", TOKENS.replace("token-of-the-first", "a-new-token-of-the-first"));
    server.reload().await;
    assert_eq!(reason(caller.client().spawn(goal("g")).await), "BAD_TOKEN");
    assert_eq!(server.to("a-new-token-of-the-first").await.runs().await.len(), 1);
    let stored = String::from_utf8_lossy(&project.bytes_in(".tenter")).into_owned();
    assert!(!server.log.lock().unwrap().contains("token-of") && !stored.contains("token-of"));
}

#[tokio::test]
async fn seeing_all_runs_is_not_controlling_them_and_revoking_a_token_closes_its_streams() {
    let project = Project::solo(POOL);
    let model = Model::start(|_| held()).await;
    let server = serve(&project, &model).await;
    let id = server.to("token-of-the-first").await.spawn(goal("g")).await.id();
    let board = server.to("token-of-the-dashboard").await;
    let pool = server.to("token-of-the-worker").await;
    let request = WatchRequest { thread_id: id.clone(), ..Default::default() };
    let mut watch = board.client().watch(request).await.unwrap().into_inner();
    let mut worker = Worker::attach(&pool, offer()).await.unwrap();
    assert_eq!(reason(board.steer(&id, "m", false).await), "THREAD_NOT_FOUND");

    project.write("tokens.yaml", TOKENS.replace("of-the-worker", "of-a-new-worker").replace("call, see_all", "call"));
    server.reload().await;
    assert_eq!(reason(worker.next().await), "BAD_TOKEN");
    let closed = async {
        while watch.message().await?.is_some() {}
        Ok(())
    };
    assert_eq!(reason(soon("the watch's end", closed).await), "NOT_PERMITTED");
    server.to("token-of-the-operator").await.cancel(&id).await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn mutual_tls_lets_in_only_certified_callers_and_takes_new_certificates_on_reload() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    project.certify("own");
    project.certify("other");
    let server = Server::start(project.serving(&model).args(MUTUAL_TLS)).await;
    let url = format!("https://{}", server.address);
    let spawn =
        async |flags: &[&str]| output(project.command(&["spawn", "g", "--server", &url]).args(flags)).await.code;
    let _stalled = tokio::net::TcpStream::connect(&server.address).await.unwrap();

    assert_eq!(spawn(&AS_CERTIFIED).await, 0);
    assert_eq!(spawn(&["--ca", "own-ca.pem"]).await, 1);
    assert_eq!(spawn(&["--ca", "own-ca.pem", "--client-cert", "other.pem", "--client-key", "other.key"]).await, 1);
    assert!(server.client().spawn(goal("g")).await.is_err(), "plain text");
    project.certify("own");
    assert_eq!(spawn(&AS_CERTIFIED).await, 1);
    server.reload().await;
    assert_eq!(spawn(&AS_CERTIFIED).await, 0);
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn a_tokens_file_with_a_missing_dash_or_an_unfilled_variable_is_refused_with_the_line() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let entry = "tokens:\n  - principal: ops\n    may: [call, control_all]\n    token:";
    let serving = || {
        let mut command = project.serving(&model);
        command.args(["--tokens", "tokens.yaml"]);
        command
    };
    for (rest, why) in [
        ("token-of-the-operator\n    principal: shop\n    token: token-of-the-shop", "line 5 repeats a key"),
        ("${TOKEN_OF_THE_SHOP}", "(line 4) names the variable TOKEN_OF_THE_SHOP, which is not set"),
        ("$TOKEN_OF_THE_SHOP", "(line 4) is a placeholder"),
    ] {
        project.write("tokens.yaml", format!("{entry} {rest}\n"));
        let failed = output(&mut serving()).await;
        assert!(failed.code == 2 && failed.err.contains(why) && !failed.err.contains("token-of"), "{failed}");
    }

    project.write("tokens.yaml", format!("{entry} ${{TOKEN_OF_THE_SHOP}}\n"));
    let server = Server::start(serving().env("TOKEN_OF_THE_SHOP", "token-of-the-shop")).await;
    server.to("token-of-the-shop").await.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(reason(server.to("${TOKEN_OF_THE_SHOP}").await.client().spawn(goal("g")).await), "BAD_TOKEN");
}
