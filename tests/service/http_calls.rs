//! Calls in JSON, and streams of server-sent events.

use crate::support::*;

fn spawn() -> Json {
    json!({"assignment": {"goal": "g"}, "deltas": true})
}

fn ids(events: &[ServerEvent]) -> Vec<u64> {
    events.iter().filter_map(|event| event.id).collect()
}

async fn held_in_mid_answer(header: &str) -> (Project, Model, Gate) {
    let gate = Gate::default();
    (Project::solo(header), Model::answering([text("one two three").until(&gate)]).await, gate)
}

/// Spawns a run, and drops its stream once the model has been called. Returns the run's id.
async fn spawn_and_drop(server: &Server) -> String {
    let mut events = Reading::of(server.streaming_rpc("Spawn", &spawn())).await;
    let seen = events.through("/event/llmCall").await;
    assert_eq!(seen.len(), 3);
    seen[0]["event"]["runId"].as_str().unwrap().to_owned()
}

async fn resume(server: &Server, run: &str, last_seen: u64) -> Reading {
    let watch = server.streaming_rpc("Watch", &json!({"threadId": run, "deltas": true}));
    Reading::of(watch.header("last-event-id", last_seen)).await
}

#[tokio::test]
async fn a_watch_that_does_not_follow_ends_with_the_text_so_far() {
    let (project, model, _gate) = held_in_mid_answer("").await;
    let server = project.serve(&model).await;
    let run = spawn_and_drop(&server).await;
    text_of_deltas(&mut resume(&server, &run, 3).await, "one two three").await;

    let poll = async |after: u64, deltas: bool| {
        let request = WatchRequest { thread_id: run.clone(), after_seq: after, deltas, no_follow: true };
        let mut watch = Following::from(server.client().watch(request).await.unwrap());
        watch.drain().await.unwrap();
        (watch.log.0.len(), watch.deltas.iter().map(|delta| &*delta.text).collect::<String>())
    };
    assert_eq!(poll(0, true).await, (3, "one two three".to_owned()));
    assert_eq!(poll(3, true).await, (0, "one two three".to_owned()));
    assert_eq!(poll(0, false).await, (3, String::new()));
}

async fn text_of_deltas(events: &mut Reading, wanted: &str) {
    let mut text = String::new();
    while text != wanted {
        let delta = events.until("/delta").await;
        assert_eq!(delta["offset"].as_str().unwrap_or("0"), text.len().to_string());
        text += delta["text"].as_str().unwrap();
    }
}

#[tokio::test]
async fn each_event_has_its_seq_as_its_id_and_the_stream_says_that_it_has_ended() {
    let project = Project::solo("");
    let model = Model::answering([text("line\n\ndata: {}\n\nid: 99\n\n")]).await;
    let server = project.serve(&model).await;
    let events = Reading::of(server.streaming_rpc("Spawn", &spawn())).await.rest().await;
    assert_eq!(ids(&events), [1, 2, 3, 4, 5]);
    for event in &events {
        assert_eq!(event.id.map(|id| id.to_string()).as_deref(), event.data["event"]["seq"].as_str());
    }
    let [.., ended, end] = &events[..] else { unreachable!() };
    assert!(ended.data["event"]["ended"]["result"]["output"]["text"].as_str().unwrap().contains("id: 99"));
    assert_eq!((&*end.name, &end.data), ("end", &json!({})));
}

#[tokio::test]
async fn a_dropped_stream_resumes_with_the_text_so_far_and_no_gap_or_repeat() {
    let (project, model, gate) = held_in_mid_answer("").await;
    let server = project.serve(&model).await;
    let run = spawn_and_drop(&server).await;
    // The first watcher shows that all the text has come, so the second begins in mid-answer.
    text_of_deltas(&mut resume(&server, &run, 3).await, "one two three").await;
    let mut events = resume(&server, &run, 3).await;
    assert_eq!(events.event().await.unwrap().data["delta"]["text"], "one two three");
    gate.open();
    assert_eq!(ids(&events.rest().await), [4, 5]);
    assert!(ids(&resume(&server, &run, 5).await.rest().await).is_empty());
}

#[tokio::test]
async fn the_text_of_a_call_that_is_over_is_not_sent_again() {
    let project = Project::solo("");
    let model = Model::answering([calls([ask_user("Which?")]).saying("Let me ask.")]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
    run.until("solo question_asked").await;
    let events = resume(&server, &run.id(), 1).await;
    server.cancel(&run.id()).await;
    assert!(events.rest().await.iter().all(|event| event.data["delta"].is_null()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL and traefik"]
async fn a_dropped_stream_resumes_through_a_proxy_and_on_another_replica() {
    let postgres = Postgres::start();
    let (project, model, gate) = held_in_mid_answer("").await;
    let [one, other] = replicas(&project, &model, &postgres).await;
    let proxy = Proxy::start(&[&one.address, &other.address]).await;
    let through_proxy = Server::at(&proxy.address).await;
    let run = spawn_and_drop(&through_proxy).await;
    let mut streams = Vec::new();
    for server in [&through_proxy, &through_proxy, &one, &other] {
        let mut events = resume(server, &run, 3).await;
        text_of_deltas(&mut events, "one two three").await;
        streams.push(events);
    }
    gate.open();
    for events in streams {
        assert_eq!(ids(&events.rest().await), [4, 5]);
    }
}

#[tokio::test]
async fn the_last_event_id_resumes_a_spawn_only_if_that_starts_no_second_run() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let resumed = |request: &Json| server.streaming_rpc("Spawn", request).header("last-event-id", 2);
    assert_eq!(refusal_of(resumed(&spawn())).await, (400, "INVALID_FIELD".into()));

    let repeatable = json!({"assignment": {"goal": "g"}, "requestId": "r"});
    Reading::of(server.streaming_rpc("Spawn", &repeatable)).await.rest().await;
    assert_eq!(ids(&Reading::of(resumed(&repeatable)).await.rest().await), [3, 4, 5]);
    assert_eq!(server.runs().await.len(), 1);
}

#[tokio::test]
async fn only_the_calls_that_watch_are_open_to_get() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let run = server.run(goal("g")).await;
    let get = |name: &str, message: Json| {
        let query: String = form_urlencoded::byte_serialize(message.to_string().as_bytes()).collect();
        server.request("GET", &format!("{SERVICE}/{name}?message={query}")).header("accept", "text/event-stream")
    };
    let events = Reading::of(get("Watch", json!({"threadId": run.id(), "afterSeq": 3}))).await.rest().await;
    assert_eq!(ids(&events), [4, 5]);
    assert_eq!(refusal_of(get("Spawn", spawn())).await, (405, "METHOD_NOT_ALLOWED".into()));
    assert_eq!(server.runs().await.len(), 1);
}

#[tokio::test]
async fn a_closed_connection_cancels_a_run_that_asked_for_that() {
    let (project, model, _gate) = held_in_mid_answer("").await;
    let server = project.serve(&model).await;
    let request = json!({"assignment": {"goal": "g"}, "cancelOnDisconnect": true});
    let run = Reading::of(server.streaming_rpc("Spawn", &request)).await.until("/event/runId").await;
    server.watch(run.as_str().unwrap(), 0).await.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_stream_that_the_server_ends_says_why() {
    let (project, model, _gate) = held_in_mid_answer("limits: {drain_s: 0.01}").await;
    let server = project.serve(&model).await;
    let run = spawn_and_drop(&server).await;
    let watch = server.streaming_rpc("Watch", &json!({"threadId": run}));
    let late = Reading::of(watch.header("connect-timeout-ms", 2000)).await.rest().await.pop().unwrap();
    assert_eq!((&*late.name, &late.data["error"]["code"]), ("end", &json!("deadline_exceeded")));

    let events = resume(&server, &run, 3).await;
    server.terminate().await;
    let end = events.rest().await.pop().unwrap();
    assert_eq!(reason::<()>(Err(status_in(&end.data["error"]))), "SHUTTING_DOWN");
    server.exited().await;
}

#[tokio::test]
async fn json_as_people_write_it_is_read() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let written = "\u{feff}{\r\n\"assignment\": {\"goal\": \"g\"},\r\n\"budget\": {\"timeout_s\": 1.50e2, \"maxTokens\": \"9000\"}}\r\n";
    let request = server.request("POST", &format!("{SERVICE}/Spawn")).header("accept", "*/*, Text/Event-Stream");
    let request = request.header("content-type", "Application/JSON; charset=UTF-8").body(written);
    let budget = Reading::of(request).await.until("/event/spawned/budget").await;
    assert_eq!((budget["timeoutS"].as_f64(), &budget["maxTokens"]), (Some(150.0), &json!("9000")));
}

#[tokio::test]
async fn a_value_larger_than_one_slice_arrives_whole() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = project.serve(&model).await;
    let large = "é\"\n".repeat(700_000);
    let request = json!({"assignment": {"goal": "g"}, "inputs": {"a": {"text": large}}});
    let run = Reading::of(server.streaming_rpc("Spawn", &request)).await.until("/event/runId").await;
    let pieces = Reading::of(server.streaming_rpc("GetValue", &json!({"runId": run, "key": "a"}))).await.rest().await;
    assert!(pieces.iter().filter_map(|piece| piece.data["piece"]["text"].as_str()).collect::<String>() == large);
}

#[tokio::test]
async fn a_refusal_that_passes_with_time_says_when_to_come_back() {
    let (project, model, _gate) = held_in_mid_answer("limits: {watchers: 1}").await;
    let server = project.serve(&model).await;
    let _open = server.spawn(goal("g")).await;
    let refused = sent(server.streaming_rpc("Spawn", &spawn())).await;
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (429, "1"));
}

#[tokio::test]
async fn the_callers_traceparent_is_the_parent_of_the_spans() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let collector = Collector::start("http/protobuf").await;
    let server = Server::start(collector.receives_from(&mut project.serving(&model))).await;
    let parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    Reading::of(server.streaming_rpc("Spawn", &spawn()).header("traceparent", parent)).await.rest().await;
    server.stop().await;
    let lineages = collector.lineages();
    assert!(lineages.len() == 2 && lineages.iter().all(|one| one.starts_with("b7ad6b7169203331")), "{lineages:?}");
}

#[tokio::test]
async fn the_health_paths_need_no_token_and_tell_a_drain_from_death() {
    let (project, model, gate) = held_in_mid_answer("").await;
    let server = project.serve_to(&model, &[("ops", "principal: ops")]).await;
    let probe = async |path| sent(server.request("GET", path).header("host", "10.1.2.3:50051")).await.status().as_u16();
    assert_eq!([probe("/livez").await, probe("/readyz").await, probe("/healthz").await], [200; 3]);

    let _run = server.as_caller("ops").await.spawn(goal("g")).await;
    model.holding(1).await;
    server.terminate().await;
    server.until_ready(false).await;
    assert_eq!([probe("/livez").await, probe("/readyz").await, probe("/healthz").await], [200, 503, 503]);
    gate.open();
    server.exited().await;
}

#[tokio::test]
#[ignore = "needs curl"]
async fn curl_is_served_over_tls_in_both_versions_of_http() {
    let project = Project::solo("");
    project.certify("own");
    let model = Model::echoing().await;
    let tls = ["--tls-cert", "own.pem", "--tls-key", "own.key", "--a2a"];
    let server = Server::start(project.serving(&model).args(tls)).await;
    let curl = async |flags: &[&str], path: &str| {
        let mut curl = isolated("curl");
        curl.current_dir(project.path("")).args(["-sS", "--cacert", "own-ca.pem", "-w", "%{http_version}"]).args(flags);
        output(curl.arg(format!("https://{}{path}", server.address))).await.out
    };
    for (flag, version) in [("--http2", "2"), ("--http1.1", "1.1"), ("--no-alpn", "1.1")] {
        let flags = [flag, "-H", "accept: text/event-stream", "--json", r#"{"assignment": {"goal": "g"}}"#];
        let out = curl(&flags, &format!("{SERVICE}/Spawn")).await;
        assert!(out.contains("OUTCOME_OK") && out.ends_with(&format!("event: end\ndata: {{}}\n\n{version}")), "{out}");
    }
    assert!(curl(&[], "/.well-known/agent-card.json").await.contains(&format!("https://{}/a2a/solo", server.address)));
}
