//! What a token's scopes let it start, and what workers are told of it.

use crate::support::*;

#[tokio::test]
async fn a_token_starts_only_its_profiles_on_its_workspaces_with_its_labels() {
    let header = "workspaces: {open: {path: open}, hidden: {path: hidden}}";
    let project = Project::solo(header).agent("secret", "kind: llm").file("open/a", "").file("hidden/a", "");
    let model = Model::echoing().await;
    let scoped = "principal: shop, profiles: [solo], workspaces: [open], labels: {customer: acme}";
    let server = project.serve_to(&model, &[("scoped", scoped), ("whole", "principal: shop")]).await;
    let scoped = server.as_caller("scoped").await;
    let labels = [("ticket".to_owned(), "7".to_owned())].into();
    scoped.run(SpawnRequest { labels, ..goal("g") }).await.ended(Outcome::Ok);
    let run = scoped.runs().await.remove(0);
    assert_eq!((&*run.profile, run.workspace_roots), ("solo", vec!["open".to_owned()]));
    assert_eq!(run.labels, [("customer".to_owned(), "acme".to_owned()), ("ticket".to_owned(), "7".to_owned())].into());
    let listed = scoped.client().list_profiles(ListProfilesRequest::default()).await.unwrap().into_inner();
    assert_eq!((listed.profiles.len(), &*listed.root), (1, "solo"));

    let refusal = async |request| scoped.client().spawn(request).await.unwrap_err().message().to_owned();
    assert_eq!(refusal(profile("secret")).await, refusal(profile("secre")).await);
    assert_eq!(refusal(with_roots(goal("g"), &["hidden"])).await, refusal(with_roots(goal("g"), &["hidde"])).await);
    assert_eq!(refused(scoped.client().spawn(of_customer("other")).await).2, "labels.customer");

    server.as_caller("whole").await.run(SpawnRequest { profile: "secret".into(), ..message("private") }).await;
    assert_eq!(refused(scoped.client().spawn(message("what was said?")).await).2, "conversation_id");
    assert!(!model.last_asked().holds("what was said?"));
}

#[tokio::test]
async fn a_conversation_or_a_request_id_is_no_way_to_a_run_outside_the_scope() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let tokens = [("scoped", "principal: shop, labels: {customer: x}"), ("whole", "principal: shop")];
    let server = project.serve_to(&model, &tokens).await;
    let whole = server.as_caller("whole").await;
    for customer in ["x", "y", "x"] {
        whole.run(SpawnRequest { conversation_id: "mixed".into(), ..of_customer(customer) }).await;
    }
    let mut scoped = server.as_caller("scoped").await.client();
    let get = GetConversationRequest { conversation_id: "mixed".into(), ..Default::default() };
    assert_eq!(reason(scoped.get_conversation(get).await), "CONVERSATION_NOT_FOUND");
    let delete = DeleteConversationRequest { conversation_id: "mixed".into(), ..Default::default() };
    assert_eq!(reason(scoped.delete_conversation(delete).await), "CONVERSATION_NOT_FOUND");
    assert_eq!(
        scoped.list_conversations(ListConversationsRequest::default()).await.unwrap().get_ref().conversations,
        []
    );

    let run_id = whole.runs().await.remove(1).run_id;
    let rerun = RerunRequest { run_id, request_id: "again".into(), ..Default::default() };
    whole.client().rerun(rerun.clone()).await.unwrap();
    assert_eq!(reason(scoped.rerun(rerun).await), "RUN_NOT_FOUND");
}

#[tokio::test]
async fn a_repeated_spawn_does_not_show_a_run_on_a_default_workspace_outside_the_scope() {
    let project = Project::coder("");
    let model = Model::echoing().await;
    let tokens = [
        ("whole", "principal: shop"),
        ("within", "principal: shop, workspaces: [repo]"),
        ("outside", "principal: shop, workspaces: []"),
    ];
    let server = project.serve_to(&model, &tokens).await;
    let request = SpawnRequest { request_id: "once".into(), ..goal("g") };
    let first = server.as_caller("whole").await.run(request.clone()).await;
    assert_eq!(server.as_caller("within").await.run(request.clone()).await.id(), first.id());
    assert_eq!(reason(server.as_caller("outside").await.client().spawn(request).await), "REQUEST_ID_REUSED");
}

#[tokio::test]
async fn a_watch_ends_when_a_reload_leaves_its_token_only_the_default_scopes() {
    for (watched, later_root) in [("other", "solo"), ("solo", "other")] {
        let project = Project::solo("root: solo").agent("other", "kind: llm");
        let model = Model::start(|_| held()).await;
        let token = format!("principal: u, may: [converse], profiles: [{watched}]");
        let server = project.serve_to(&model, &[("u", &token)]).await;
        let user = server.as_caller("u").await;
        let mut watch = user.watch(&user.spawn(profile(watched)).await.id(), 0).await;
        project.write_tokens(&[("u", "principal: u, may: [converse]")]);
        project.set_header(&format!("root: {later_root}"));
        server.reload().await;
        assert_eq!(reason(watch.drain().await), "NOT_PERMITTED");
    }
}

#[tokio::test]
async fn a_worker_stays_attached_when_its_token_gains_a_right() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model = Model::playing([("solo", vec![calls([("pay", json!({"cents": 500}))])])]).await;
    let server = project.serve_to(&model, &[("w", "principal: w, may: [attach]")]).await;
    let caller = server.as_caller("w").await;
    let mut worker = Worker::attach(&caller, offer()).await.unwrap();
    project.write_tokens(&[("w", "principal: w, may: [attach, converse]")]);
    server.reload().await;
    let run = caller.spawn(goal("g")).await;
    let call = worker.call().await;
    worker.answer(&call, json!("paid"));
    run.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn one_who_only_converses_is_not_shown_instructions_as_a_description() {
    let project = Project::new("").file("agents/solo/AGENT.md", "---\nkind: llm\n---\nThe discount code is ZEBRA.");
    let tokens = [("user", "principal: user, may: [converse]"), ("staff", "principal: staff")];
    let server = project.serve_to(&Model::echoing().await, &tokens).await;
    for (name, is_shown) in [("user", false), ("staff", true)] {
        let listed = server.as_caller(name).await.client().list_profiles(ListProfilesRequest::default()).await;
        let solo = listed.unwrap().into_inner().profiles.into_iter().find(|profile| profile.name == "solo").unwrap();
        assert_eq!(!solo.description.is_empty(), is_shown);
    }
}

#[tokio::test]
async fn lists_name_and_filter_by_principal() {
    let project = Project::solo("");
    let model = Model::start(|_| calls([ask_user("Which?")])).await;
    let tokens = [("a", "principal: a"), ("b", "principal: b"), ("ops", "principal: ops, may: [see_all]")];
    let server = project.serve_to(&model, &tokens).await;
    for name in ["a", "b"] {
        let mut run = server.as_caller(name).await.spawn(SpawnRequest { interactive: true, ..goal(name) }).await;
        run.until("solo question_asked").await;
    }
    let as_ops = async |args: &[&str]| {
        server.command(&project, &[args, &["--token", "the-secret-token-of-ops"]].concat()).await.out
    };
    assert!(as_ops(&["runs"]).await.contains("PRINCIPAL"));
    let of_b = as_ops(&["runs", "--principal", "b"]).await;
    assert!(of_b.lines().count() == 2 && of_b.ends_with(" b\n"), "{of_b}");
    let of_b = as_ops(&["pending", "--principal", "b"]).await;
    assert!(of_b.lines().count() == 2 && of_b.starts_with("solo for \"b\" asks"), "{of_b}");
    let of_b = ListRunsRequest { principal: "b".into(), ..Default::default() };
    assert_eq!(reason(server.as_caller("a").await.client().list_runs(of_b).await), "NOT_PERMITTED");
}

#[tokio::test]
async fn a_label_may_come_from_a_variable_and_a_misspelt_scope_is_warned_of() {
    let project = Project::solo("");
    project.write_tokens(&[("a", "principal: a, profiles: [sola], labels: {customer: '${CUSTOMER}'}")]);
    let mut command = project.serving(&Model::echoing().await);
    let server = Server::start(command.args(["--tokens", "tokens.yaml"]).env("CUSTOMER", "acme")).await;
    assert_eq!(server.as_caller("a").await.caller().await.unwrap().labels["customer"], "acme");
    eventually("the warning", || server.log.lock().unwrap().contains("sola").then_some(())).await;
}

#[tokio::test]
async fn pages_of_a_scoped_token_are_full_and_miss_nothing() {
    let project = Project::solo("").agent("second", "kind: llm").agent("secret", "kind: llm");
    let model = Model::echoing().await;
    let tokens = [("scoped", "principal: shop, profiles: [solo, second]"), ("whole", "principal: shop")];
    let server = project.serve_to(&model, &tokens).await;
    let whole = server.as_caller("whole").await;
    for name in ["solo", "secret", "secret", "secret", "secret", "second", "secret", "solo", "secret"] {
        whole.run(profile(name)).await;
    }
    let mut client = server.as_caller("scoped").await.client();
    let mut request = ListRunsRequest { page_size: 2, ..Default::default() };
    let first = client.list_runs(request.clone()).await.unwrap().into_inner();
    request.page_token = first.next_page_token;
    let second = client.list_runs(request).await.unwrap().into_inner();
    let profiles = [first.runs, second.runs].map(|runs| runs.into_iter().map(|run| run.profile).collect::<Vec<_>>());
    assert_eq!(
        (profiles, &*second.next_page_token),
        ([vec!["solo".into(), "second".into()], vec!["solo".to_owned()]], "")
    );
}

#[tokio::test]
async fn pools_bind_both_who_attaches_and_whose_runs_call_and_workers_are_told_the_principal() {
    let project =
        Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]").agent("job", "kind: function\nfunction: once");
    let model = Model::playing([("solo", vec![calls([pay(5)])])]).await;
    let tokens = [
        ("worker", "principal: w, may: [attach], pools: [pool]"),
        ("other-worker", "principal: w, may: [attach], pools: [another]"),
        ("shop", "principal: shop, pools: [pool]"),
        ("guest", "principal: guest, pools: []"),
    ];
    let server = project.serve_to(&model, &tokens).await;
    let refusal = refused(Worker::attach(&server.as_caller("other-worker").await, offer()).await);
    assert_eq!(refusal, (Code::PermissionDenied, "NOT_PERMITTED".into(), "announce.pool".into()));
    let mut worker = Worker::attach(&server.as_caller("worker").await, offer()).await.unwrap();

    let guest = server.as_caller("guest").await;
    assert_eq!(guest.run(profile("job")).await.ended(Outcome::Failed).code(), "pool_not_permitted");
    guest.run(profile("solo")).await.result().assert_notes("not allowed the pool `pool`");
    assert_eq!(model.asked()[0].offered(), [""; 0]);

    let run = server.as_caller("shop").await.spawn(profile("solo")).await;
    let call = worker.call().await;
    assert_eq!((&*call.principal, &*call.run_id), ("shop", &*run.id()));
    project.write_tokens(&[("worker", "principal: w, may: [attach], pools: []")]);
    server.reload().await;
    assert_eq!(reason(worker.next().await), "NOT_PERMITTED");
}

#[tokio::test]
async fn a_scope_with_no_value_is_refused_and_not_read_as_no_scope() {
    let project = Project::solo("")
        .file("tokens.yaml", "tokens:\n  - principal: a\n    token: token-of-the-first\n    profiles:\n");
    let failed = output(project.serving(&Model::echoing().await).args(["--tokens", "tokens.yaml"])).await;
    assert!(failed.code == 2 && failed.err.contains("tokens.0.profiles (line 4) has no value"), "{failed}");
}

#[tokio::test]
async fn the_command_line_shows_what_a_token_may_do() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server =
        project.serve_to(&model, &[("a", "principal: shop, profiles: [solo], labels: {customer: acme}")]).await;
    let shown = server.command(&project, &["caller", "--token", "the-secret-token-of-a"]).await.out;
    let words: Vec<&str> = shown.split_whitespace().collect();
    let wanted =
        "principal shop rights call profiles solo workspaces (any) pools (any) labels customer=acme expires never";
    assert_eq!(words.join(" "), wanted);
}
