//! `Thread.policy`.

use crate::support::*;

fn layers(thread: &Thread) -> Vec<(PolicySource, &str)> {
    thread.policy.as_ref().unwrap().layers.iter().map(|layer| (layer.source(), &*layer.path)).collect()
}

fn rights(thread: &Thread) -> (Sandbox, Network) {
    thread.policy.as_ref().map(|policy| (policy.sandbox(), policy.network())).unwrap()
}

#[tokio::test]
async fn a_thread_shows_each_layer_that_binds_it_also_once_its_run_has_ended() {
    use PolicySource::*;
    let project = Project::team("policy: {ask: [shell], network: all}", "backend: tools", &["a"])
        .agent("a", "kind: llm\nnetwork: none");
    let gate = Gate::default();
    let model = Model::playing([("lead", vec![calls([delegate("a")])]), ("a", vec![text("x ").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let asking = Policy { ask: vec!["grep".into()], ..Policy::default() };
    let mut run = server.spawn(SpawnRequest { policy: Some(asking), ..goal("g") }).await;
    run.until("lead/a llm_call").await;
    let id = run.id();

    let threads = server.get_run(&id).await.threads;
    assert_eq!(layers(&threads[0]), [(Host, ""), (Spawn, "lead")]);
    assert_eq!(rights(&threads[0]), (Sandbox::WorkspaceWrite, Network::All));
    assert_eq!(threads[0].policy.as_ref().unwrap().layers[0].policy.as_ref().unwrap().ask, ["shell"]);

    server.set_policy(&id, read_only()).await;
    let check = |threads: Vec<Thread>| {
        assert_eq!(layers(&threads[1]), [(Host, ""), (Spawn, "lead"), (SetPolicy, "lead"), (Profile, "lead/a")]);
        assert_eq!(rights(&threads[1]), (Sandbox::ReadOnly, Network::None));
    };
    check(server.get_run(&id).await.threads);
    gate.open();
    run.finish().await;
    server.stop().await;
    check(project.serve(&model).await.get_run(&id).await.threads);
}

#[tokio::test]
async fn a_thread_that_has_ended_keeps_the_layers_that_it_had_then() {
    let project = Project::team("", "backend: tools", &["a"]);
    let gate = Gate::default();
    let model = Model::playing([("lead", vec![calls([delegate("a")]), text("x ").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    run.until("lead/a ended").await;
    let id = run.id();
    server.set_policy(&id, read_only()).await;

    let sandboxes = async |server: &Server| {
        server.get_run(&id).await.threads.iter().map(|thread| rights(thread).0).collect::<Vec<_>>()
    };
    assert_eq!(sandboxes(&server).await, [Sandbox::ReadOnly, Sandbox::WorkspaceWrite]);
    gate.open();
    run.finish().await;
    server.stop().await;
    assert_eq!(sandboxes(&project.serve(&model).await).await, [Sandbox::ReadOnly, Sandbox::WorkspaceWrite]);
}

#[tokio::test]
async fn the_hosts_policy_of_today_is_shown_only_on_threads_that_it_can_still_bind() {
    let project = Project::solo("");
    let model = Model::answering([text("done"), held()]).await;
    let server = project.serve(&model).await;
    let ended = server.run(goal("g")).await;
    let mut live = server.spawn(goal("g")).await;
    live.until("solo llm_call").await;
    project.set_header("policy: {sandbox: read_only}");
    server.reload().await;

    assert_eq!(rights(&server.get_run(ended.id()).await.threads[0]).0, Sandbox::WorkspaceWrite);
    assert_eq!(rights(&server.get_run(&live.id()).await.threads[0]).0, Sandbox::ReadOnly);
}

#[tokio::test]
async fn layers_past_their_bound_are_left_out_with_a_mark_and_still_count() {
    let project = Project::solo("");
    let server = project.serve(&Model::answering([held()]).await).await;
    let patterns: Vec<String> = (0..256).map(|n| format!("{n:0>250}*")).collect();
    let names = || Some(Names { names: patterns.clone() });
    let large = Policy { ask: patterns.clone(), skills: names(), mcp: names(), ..Policy::default() };
    let id = server.spawn(SpawnRequest { policy: Some(large.clone()), ..goal("g") }).await.id();
    server.set_policy(&id, Policy { sandbox: Sandbox::ReadOnly.into(), ..large }).await;

    let root = server.get_run(&id).await.threads.remove(0);
    assert_eq!(layers(&root).last(), Some(&(PolicySource::Spawn, "solo")));
    assert_eq!(rights(&root).0, Sandbox::ReadOnly);
    assert!(root.policy.unwrap().layers_cut);
}

#[tokio::test]
async fn one_who_only_converses_is_shown_no_policy() {
    let project = Project::solo("policy: {ask: [shell]}");
    let server = project.serve_to(&Model::playing([]).await, &[("user", "principal: user, may: [converse]")]).await;
    let user = server.as_caller("user").await;
    let log = user.run(goal("g")).await;
    assert_eq!(user.get_run(log.id()).await.threads[0].policy, None);
}
