//! What an operator does: reload, delete, back up, and watch.

use crate::support::*;

#[tokio::test]
async fn a_reload_with_a_bad_config_changes_nothing() {
    let project = Project::coder("");
    let server = project.serve_without_model().await;
    project.write("agents/new/AGENT.md", "---\nkind: lml\n---\nI am new.");
    assert!(server.reload().await.contains("not reloaded"));
    assert_eq!(reason(server.client().spawn(profile("new")).await), "PROFILE_NOT_FOUND");
}

#[tokio::test]
async fn a_reload_reaches_new_runs_and_the_policy_of_live_ones() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([shell("echo > begun; sleep 600")])])]).await;
    let server = project.serve(&model).await;
    let live = server.spawn(goal("g")).await;
    project.written_by(&live.id(), "begun").await;

    project.write("agents/new/AGENT.md", "---\nkind: llm\n---\nI am new.");
    project.write("fabric.md", format!("---\n{WORKSPACE}\npolicy: {{tools: ['!shell']}}\n---\n"));
    server.reload().await;
    server.run(profile("new")).await.ended(Outcome::Ok);
    assert_eq!(live.finish().await.statuses("solo"), [ToolStatus::Denied]);
}

fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

#[tokio::test]
async fn deleting_a_run_frees_only_what_it_stored() {
    let project = Project::coder("");
    // The goal has a space, since the noise is shown to the model too and can spell any short word.
    let model = Model::start(|asked| match asked.turn() {
        1 if asked.holds("never answer") => held(),
        1 if asked.holds("large") => calls([write("large.txt", &noise(1 << 20))]),
        1 => calls([write("small.txt", "small")]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let kept = server.run(goal("g")).await;
    let live = server.spawn(goal("never answer")).await;
    let large = SpawnRequest { request_id: "r".into(), ..with_input("large", text_value(noise(4 << 20))) };
    let gone = server.run(large.clone()).await;
    assert!(project.bytes_in(".tenter").len() > 5 << 20);

    assert_eq!(reason(server.delete(&live.id()).await), "RUN_NOT_ENDED");
    assert_eq!(project.tenter(&["delete", gone.id(), "--server", &server.address]).await.code, 0);
    assert!(project.bytes_in(".tenter").len() < 500 << 10, "{}", project.bytes_in(".tenter").len());
    assert_eq!(reason(server.delete(gone.id()).await), "RUN_NOT_FOUND");
    assert_eq!(server.accept(&kept).await.unwrap().state(), ChangeState::Merged);
    assert_ne!(server.run(large).await.id(), gone.id());
}

#[tokio::test]
async fn retention_deletes_ended_runs_and_never_a_live_one() {
    let project = Project::solo("limits: {retention_s: 0.2}");
    let model = Model::start(|asked| if asked.holds("hang") { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    let live = server.spawn(goal("hang")).await;
    server.run(goal("g")).await;
    let left = until("a run is deleted", async || Some(server.runs().await).filter(|runs| runs.len() == 1)).await;
    assert_eq!(left[0].run_id, live.id());
}

#[tokio::test]
async fn a_backup_of_a_live_server_opens_with_its_patches_and_resumes() {
    let project = Project::coder("");
    let gate = Gate::default();
    let waiting = text("late").until(&gate);
    let model = Model::start(move |asked| match asked.turn() {
        1 if asked.holds("wait") => waiting.clone(),
        1 => calls([write("b.txt", "new")]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let ended = server.run(goal("g")).await;
    let live = server.spawn(goal("wait")).await;
    model.holding(1).await;
    assert_eq!(project.tenter(&["backup", "copy"]).await.code, 0);
    assert_eq!(project.tenter(&["backup", "copy"]).await.code, 2);
    server.crash().await;
    gate.open();

    let restored = Server::start(project.serving(&model).args(["--data", "copy"])).await;
    assert_eq!(restored.watch(ended.id(), 0).await.finish().await, ended);
    assert!(restored.patch(ended.id()).await.contains("+new"));
    restored.watch(&live.id(), 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn metrics_count_what_the_server_does() {
    let project = Project::solo("limits: {model_calls: 1}");
    let model = Model::start(|asked| if asked.holds("hang") { held() } else { text("done") }).await;
    let collector = Collector::start("http/protobuf").await;
    let mut command = project.serving(&model);
    command.env("OTEL_METRIC_EXPORT_INTERVAL", "50");
    let server = Server::start(collector.receives_from(&mut command)).await;
    server.run(goal("g")).await;
    let _live = (server.spawn(goal("hang")).await, server.spawn(goal("hang")).await);

    for (name, expected) in [
        ("gen_ai.client.inference.duration", 1),
        ("gen_ai.client.inference.time_to_first_chunk", 1),
        ("gen_ai.client.inference.usage.input_tokens", 10),
        ("gen_ai.client.inference.usage.output_tokens", 5),
        ("gen_ai.invoke_agent.duration", 1),
        ("tenter.threads.live", 2),
        ("tenter.queue.depth", 1),
    ] {
        eventually(name, || collector.total(name).filter(|total| *total == expected)).await;
    }
    // A thread is live before its first commit, so that commit may come in a later export.
    eventually("four commits", || collector.total("tenter.commit.duration").filter(|total| *total >= 4)).await;
}

#[tokio::test]
async fn json_logs_carry_the_trace() {
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let collector = Collector::start("http/protobuf").await;
    let mut command = project.serving(&model);
    let server = Server::start(collector.receives_from(command.args(["--log-format", "json"]))).await;
    let log = server.run(goal("g")).await;
    server.until_logged("outcome").await;
    let lines: Vec<Json> = server.log.lock().unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ended = lines.iter().find(|line| line["run_id"] == log.id()).unwrap();
    assert_eq!((&ended["trace_id"], &ended["outcome"]), (&json!(log.0[0].trace_id), &json!("ok")));
}

#[tokio::test]
#[ignore = "needs traefik"]
async fn a_silent_run_streams_to_its_end_through_a_proxy() {
    let project = Project::solo("limits: {heartbeat_s: 0.3}");
    let gate = Gate::default();
    let model = Model::playing([("solo", vec![text("late").until(&gate)])]).await;
    let server = project.serve(&model).await;
    let proxy = Proxy::start(&[&server.address]).await;
    let mut run = Server::at(&proxy.address).await.spawn(goal("g")).await;
    // Three times the proxy's idle timeout.
    for _ in 0..10 {
        while !matches!(run.update().await.unwrap().unwrap(), update::Kind::Heartbeat(_)) {}
    }
    gate.open();
    run.finish().await.ended(Outcome::Ok);
}
