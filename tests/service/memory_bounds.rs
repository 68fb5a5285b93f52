//! Memory is in proportion to the input, and bounded for the server. Each server here dies if it takes 1 GiB.

use crate::support::*;

const MIB: usize = 1 << 20;

async fn answering() -> Model {
    Model::start(|_| text("done")).await
}

/// After a first run, so that loading its code is not counted.
async fn warm_server(project: &Project, model: &Model) -> Server {
    let server = project.serve(model).await.capped_at_1_gib();
    server.run(goal("warm up")).await;
    server
}

/// `row` again and again between `start` and `end`, with spaces to make up exactly `bytes`.
fn filled(bytes: usize, start: &str, row: &str, end: &str) -> String {
    let rows = row.repeat((bytes - start.len() - end.len()) / row.len());
    format!("{start}{rows}{}{end}", " ".repeat(bytes - start.len() - rows.len() - end.len()))
}

fn json_of(bytes: usize) -> Value {
    json_value(filled(bytes, "[", "1,", "1]"))
}

fn csv_of(bytes: usize) -> Value {
    csv_value(&filled(bytes, "id,price,town\n", "17,2.50,Leeds\n", "18,3.10,York\n"))
}

#[tokio::test]
async fn json_and_tables_take_a_small_multiple_of_their_size() {
    let project = Project::solo("");
    let model = answering().await;
    for value in [json_of(6 * MIB), csv_of(6 * MIB)] {
        let server = warm_server(&project, &model).await;
        let (growth, log) = server.growth_in(server.run(with_input("a", value))).await;
        log.ended(Outcome::Ok);
        assert!(growth < 60, "{growth} MiB");
        server.stop().await;
    }
}

#[tokio::test]
async fn a_large_file_in_a_copy_is_streamed() {
    let project = Project::coder("");
    let writing = calls([shell("yes a line of text | head -c 250M > large.txt")]);
    let model = Model::start(move |asked| match asked.agent() {
        "@review" => verdict("approve"),
        _ if asked.turn() == 1 && asked.holds("the goal") => writing.clone(),
        _ => text("done"),
    })
    .await;
    let server = warm_server(&project, &model).await;
    let (growth, log) = server.growth_in(server.run(checked(&["test -s large.txt"]))).await;

    log.ended(Outcome::Ok);
    assert_eq!(project.path("repo/large.txt").metadata().unwrap().len(), 250 * MIB as u64);
    assert!(growth < 50, "{growth} MiB");
}

#[tokio::test]
async fn large_reads_of_one_turn_do_not_pile_up_before_a_slow_store() {
    let project = Project::coder("").file("repo/large.txt", "x".repeat(16 * MIB));
    let model = Model::playing([("solo", vec![calls(vec![read("large.txt"); 20])])]).await;
    let server = project.serve(&model).await.capped_at_1_gib();
    let read_all = async {
        let mut run = server.spawn(goal("g")).await;
        run.until("solo tool_result").await;
        let other_process = project.database();
        other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
        eventually("a commit fails", || server.log.lock().unwrap().contains("commit").then_some(())).await;
        drop(other_process);
        run.finish().await
    };
    let (growth, log) = server.growth_in(read_all).await;

    assert_eq!(log.statuses("solo"), [ToolStatus::Ok; 20]);
    assert!(growth < 220, "{growth} MiB");
}

#[tokio::test]
async fn a_wrong_leaf_deep_in_a_recursive_schema_is_corrected() {
    let operation = |name: &str| {
        let properties = json!({"of": {"$ref": "#/$defs/term"}, "op": {"const": name}});
        json!({"type": "object", "properties": properties, "required": ["of", "op"]})
    };
    let mut terms = ["sin", "cos", "tan", "log", "exp"].map(operation).to_vec();
    terms.push(json!({"type": "number"}));
    let part = json!({"type": ["object", "number"], "properties": {"of": {"$ref": "#/$defs/term"}}});
    let nested = |leaf: Json| (0..30).fold(leaf, |inner, _| json!({"of": inner, "op": "exp"}));
    for term in [json!({"anyOf": terms}), json!({"allOf": [{"$ref": "#/$defs/part"}, part]})] {
        let schema = json!({"$defs": {"term": term, "part": part}, "$ref": "#/$defs/term"}).to_string();
        let project =
            Project::new("").agent("solo", "kind: llm\noutput_schema: Term").file("schemas/Term.json", schema);
        let model = Model::playing([("solo", vec![text(nested(json!("one"))), text(nested(json!(1)))])]).await;
        let server = project.serve(&model).await.capped_at_1_gib();
        let (growth, log) = server.growth_in(server.run(goal("g"))).await;

        assert_eq!(log.ended(Outcome::Ok).json(), nested(json!(1)));
        assert!(growth < 50, "{growth} MiB");
    }
}

#[tokio::test]
async fn a_value_that_is_larger_than_the_bound_is_served_to_a_lone_reader() {
    let project = Project::solo("limits: {buffer_bytes: 4000000}");
    let model = answering().await;
    let server = project.serve(&model).await;
    let log = server.run(with_input("a", text_value("x".repeat(5 * MIB)))).await;
    assert_eq!(server.value(log.id(), "a").await.unwrap().len(), 5 * MIB);
}

#[tokio::test]
async fn an_upload_that_stalls_gives_way_to_one_that_needs_its_room() {
    let project = Project::solo("");
    let model = answering().await;
    let server = project.serve(&model).await;
    let socket = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let head = tonic::codegen::http::Request::post(format!("http://{}/tenter.v1.AgentService/Spawn", server.address));
    let head = head.header("content-type", "application/grpc").body(()).unwrap();
    let (ending, mut upload) = client.send_request(head, false).unwrap();
    let announces_128_mib = [0, 8, 0, 0, 0];
    upload.send_data(announces_128_mib.to_vec().into(), false).unwrap();
    // The upload must hold its room before another request comes, or it is the one refused. HTTP/2 lets a client send
    // only 1 MiB ahead of what the server has read, so the upload is counted by the time that 4 MiB have gone.
    let mut unsent = 4 * MIB;
    while unsent > 0 {
        upload.reserve_capacity(unsent);
        let allowed = std::future::poll_fn(|cx| upload.poll_capacity(cx));
        let allowed = soon("the server reads the upload", allowed).await.unwrap().unwrap();
        upload.send_data(vec![0; allowed].into(), false).unwrap();
        unsent -= allowed;
    }

    let send = async || server.client().spawn(with_input("a", text_value("x".repeat(MIB)))).await;
    assert_eq!(reason(send().await), "REQUEST_BUFFERS_FULL");
    until("room", async || send().await.ok()).await;
    assert_eq!(
        reason::<()>(Err(tonic::Status::from_header_map(ending.await.unwrap().headers()).unwrap())),
        "STREAM_STALLED"
    );
}

#[tokio::test]
async fn streams_that_nobody_reads_share_one_bound_and_can_be_resumed() {
    let header = "limits: {buffer_bytes: 32000000}\nbudget: {max_parallel: 8}";
    let project = Project::team(header, "backend: tools", &["a"]);
    let model =
        Model::playing([("lead", vec![calls(vec![delegate("a"); 20])]), ("a", vec![text("x".repeat(200_000))])]).await;
    let server = project.serve(&model).await.capped_at_1_gib();
    let log = server.run(goal("g")).await;

    let open_all = async {
        let mut unread = Vec::new();
        for _ in 0..300 {
            let channel = tonic::transport::Channel::from_shared(format!("http://{}", server.address)).unwrap();
            let channel = channel.initial_stream_window_size(65_535).connect().await.unwrap();
            let request = WatchRequest { thread_id: log.id().into(), ..WatchRequest::default() };
            unread.extend(agent_service_client::AgentServiceClient::new(channel).watch(request).await);
        }
        // As a client does: it asks again from the last event that it saw.
        let mut seen = Log::default();
        until("a reader gets the whole log", async || {
            let mut reader = server.watch(log.id(), seen.0.len() as u64).await;
            let ending = reader.drain().await;
            seen.0.append(&mut reader.log.0);
            ending.ok()
        })
        .await;
        assert!(seen == log);
        unread
    };
    let (growth, unread) = server.growth_in(open_all).await;
    assert!(growth < 100, "{growth} MiB");

    let mut closed = 0;
    for mut stream in unread.into_iter().map(Following::from).take(30) {
        if let Err(status) = stream.drain().await {
            assert_eq!(status.code(), Code::Unavailable, "{status}");
            closed += 1;
        }
        assert!(log.0.starts_with(&stream.log.0));
    }
    assert!(closed > 0);
}

#[tokio::test]
async fn large_requests_in_flight_share_one_bound_and_keep_no_small_one_out() {
    let project = Project::solo("");
    let model = answering().await;
    let server = warm_server(&project, &model).await;
    let request = with_input("a", text_value("x".repeat(60 * MIB)));
    let send = async || Server::at(&server.address).await.client().spawn(request.clone()).await.map(Following::from);
    let (large, small) = tokio::join!(futures::future::join_all((0..12).map(|_| send())), server.run(goal("g")));

    small.ended(Outcome::Ok);
    let (served, turned_away): (Vec<_>, Vec<_>) = large.into_iter().partition(Result::is_ok);
    assert!(!served.is_empty() && !turned_away.is_empty());
    for refusal in turned_away {
        assert_eq!(refused(refusal), (Code::Unavailable, "REQUEST_BUFFERS_FULL".into(), String::new()));
    }
    for run in served {
        run.unwrap().finish().await.ended(Outcome::Ok);
    }
    send().await.unwrap().finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn under_the_cap_a_spawn_is_served_at_each_default_limit_and_refused_past_it() {
    let project = Project::solo("");
    let model = answering().await;
    let server = warm_server(&project, &model).await;
    let text_of = |bytes| text_value("x".repeat(bytes));
    for value_of in [text_of as fn(usize) -> Value, json_of, csv_of] {
        assert_eq!(reason(server.client().spawn(with_input("a", value_of(64 * MIB + 1))).await), "FIELD_TOO_LARGE");
    }
    // A table of that size takes a debug build minutes, so `benches/memory.py` has it.
    for value_of in [text_of as fn(usize) -> Value, json_of] {
        server.run(with_input("a", value_of(64 * MIB))).await.ended(Outcome::Ok);
    }

    assert_eq!(reason(server.client().spawn(goal(&"g".repeat(MIB + 1))).await), "FIELD_TOO_LARGE");
    server.run(goal(&"g".repeat(MIB))).await.ended(Outcome::Ok);

    let request_of = |bytes: usize| {
        let mut request = with_input("a", text_of(64 * MIB));
        request.inputs.insert("b".into(), text_of(63 * MIB));
        let missing = bytes - prost::Message::encoded_len(&request);
        request.inputs.insert("b".into(), text_of(63 * MIB + missing));
        request
    };
    assert_eq!(reason(server.client().spawn(request_of(128 * MIB + 1)).await), "REQUEST_TOO_LARGE");
    server.run(request_of(128 * MIB)).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn under_the_cap_a_reply_a_commands_output_and_a_copy_hold_at_their_default_limits() {
    let project = Project::coder("");
    let reply_of = |bytes: usize| {
        let pieces = (0..bytes).step_by(MIB / 4).map(|at| "x".repeat((bytes - at).min(MIB / 4)));
        stream(pieces.map(|piece| chunk(json!({"content": piece}), None)).chain([ending("stop")]))
    };
    let model = Model::start(move |asked| match (asked.content(1), asked.turn()) {
        ("at the limit", _) => reply_of(8 * MIB),
        ("past the limit", _) => reply_of(8 * MIB + 1),
        ("warm up", _) | (_, 2..) => text("done"),
        (command, _) => calls([shell(command)]),
    })
    .await;
    let server = warm_server(&project, &model).await;

    server.run(goal("at the limit")).await.ended(Outcome::Ok);
    assert_eq!(server.run(goal("past the limit")).await.ended(Outcome::Failed).code(), "reply_too_large");
    let log = server.run(goal("yes | head -c 1100M")).await;
    assert_eq!(log.statuses("solo"), [ToolStatus::Ok]);
    let log = server.run(goal("truncate -s 1G $(seq 11)")).await;
    assert!(log.result().error.as_ref().unwrap().message.contains("limits.snapshot_bytes"), "{:?}", log.result());
}
