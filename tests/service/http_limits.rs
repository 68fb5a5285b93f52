//! Oversized, slow and malformed HTTP requests, on every path that reads a body.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

const PATHS: [&str; 3] = ["/tenter.v1.AgentService/GetRun", "/a2a/solo", "/mcp"];

async fn serve(header: &str) -> (Project, Model, Server) {
    let project = Project::solo(header);
    let model = Model::echoing().await;
    let server = Server::start(project.serving(&model).args(["--a2a", "--mcp"])).await;
    (project, model, server)
}

fn head(path: &str, more: &str) -> String {
    format!("POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{more}\r\n\r\n")
}

#[track_caller]
fn assert_refused(answer: &str, status: u16, reason: &str) {
    assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.contains(reason), "{answer}");
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_read() {
    let (_project, _model, server) = serve("limits: {request_bytes: 100000}").await;
    for path in PATHS {
        assert_refused(&server.exchange(head(path, "content-length: 100001")).await, 413, "limits.request_bytes");
        let chunks = format!("ffff\r\n{}\r\n", " ".repeat(0xffff)).repeat(2);
        assert_refused(&server.exchange(head(path, "transfer-encoding: chunked") + &chunks).await, 413, "TOO_LARGE");
    }
}

#[tokio::test]
async fn a_stranger_is_refused_before_its_body_is_read() {
    let project = Project::solo("");
    project.write_tokens(&[("ops", "principal: ops")]);
    let model = Model::echoing().await;
    let server = Server::start(project.serving(&model).args(["--a2a", "--mcp", "--tokens", "tokens.yaml"])).await;
    for path in PATHS {
        let answer = server.exchange(head(path, "content-length: 100000")).await;
        assert_refused(&answer, 401, "www-authenticate: Bearer");
    }
}

#[tokio::test]
async fn json_of_countless_small_values_is_refused() {
    let (_project, _model, server) = serve("").await;
    let body = format!("{{\"history\": [{}{{}}]}}", "{},".repeat(600_000));
    for path in PATHS {
        let request = server.request("POST", path).header("content-type", "application/json").body(body.clone());
        assert_eq!(refusal_of(request).await, (413, "REQUEST_TOO_LARGE".into()), "{path}");
    }
}

#[tokio::test]
async fn a_request_that_stops_in_its_head_or_its_body_is_told_so() {
    let (_project, _model, server) = serve("limits: {stalled_send_s: 0.2}").await;
    for begun in ["P", "POST /mcp HTTP/1.1\r\nhost: loc"] {
        assert_refused(&server.exchange(begun).await, 408, "REQUEST_TOO_SLOW");
    }
    for path in PATHS {
        assert_refused(&server.exchange(head(path, "content-length: 9") + "{").await, 408, "REQUEST_TOO_SLOW");
    }
}

#[tokio::test]
async fn an_upload_that_trickles_gives_way_to_others() {
    let (_project, _model, server) = serve("limits: {buffer_bytes: 1000000}").await;
    let large = json!({"runId": "x".repeat(200_000)});
    let is_refused = async || refusal_of(server.rpc("GetRun", &large)).await.1 == "REQUEST_BUFFERS_FULL";
    let (mut answer, mut upload) = tokio::net::TcpStream::connect(&server.address).await.unwrap().into_split();
    upload.write_all((head("/mcp", "content-length: 900000") + &" ".repeat(400_000)).as_bytes()).await.unwrap();
    // The upload may itself be refused, if it meets one of the other requests on its way in.
    let mut said = String::new();
    let trickle = until("the upload is refused", async || {
        let _ = upload.write_all(b" ").await;
        is_refused().await;
        None::<()>
    });
    tokio::select! {
        _ = answer.read_to_string(&mut said) => {}
        () = trickle => {}
    }
    assert!(said.starts_with("HTTP/1.1 503 "), "{said}");
    assert!(!is_refused().await);
}

#[tokio::test]
async fn what_a_waiting_call_keeps_of_its_request_is_bounded() {
    let (_project, _model, server) = serve("").await;
    let mut call = tool_call(1, "solo", json!({"goal": "g"}));
    call["params"]["_meta"]["padding"] = "x".repeat(20_000).into();
    assert_eq!(refusal_of(server.mcp("", call)).await.0, 413);
    assert_eq!(refusal_of(server.post("/a2a/solo", &json!({"id": "x".repeat(20_000)}))).await.0, 413);
    let parts = vec![json!({"text": "g", "filename": "x"}); 129];
    let crowded = answer_to(server.a2a("solo", "SendMessage", user_says("m", "", json!({"parts": parts})))).await;
    assert!(crowded["error"]["message"].as_str().unwrap().contains("at most 128"));
}

#[tokio::test]
async fn a_large_answer_that_has_no_room_is_refused_in_words() {
    let project = Project::solo("limits: {buffer_bytes: 1000000}");
    let model = Model::start(|_| text("x".repeat(300_000))).await;
    let server = Server::start(project.serving(&model).arg("--a2a")).await;
    let run = server.run(with_input("a", text_value("x".repeat(8 << 20)))).await;
    // A value's stream holds all the room until it is read, or has stalled for a second.
    let get_value =
        async || server.client().get_value(GetValueRequest { run_id: run.id().into(), key: "a".into() }).await;
    let refused = until("a refusal", async || {
        let _unread = get_value().await;
        let response = sent(server.a2a("solo", "GetTask", json!({"id": run.id()}))).await;
        (response.status() != 200).then_some(response)
    })
    .await;
    assert_eq!(refused.status(), 503);
    assert_eq!(body_of(refused).await["error"]["data"][0]["reason"], "STREAM_BUFFERS_FULL");
}

#[tokio::test]
async fn http2_is_recognised_by_a_preface_that_comes_in_pieces() {
    let (_project, _model, server) = serve("").await;
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let mut socket = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    socket.write_all(&preface[..2]).await.unwrap();
    sent(server.request("GET", "/livez")).await;
    socket.write_all(&preface[2..]).await.unwrap();
    let mut frame = [0; 9];
    soon("the server's settings", socket.read_exact(&mut frame)).await.unwrap();
    assert_eq!(frame[3], 4, "{frame:?}");
}

#[tokio::test]
async fn head_over_http2_has_no_body() {
    let (_project, _model, server) = serve("").await;
    let client = reqwest::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let response = sent(client.head(format!("http://{}/healthz", server.address))).await;
    assert_eq!((response.status().as_u16(), response.bytes().await.unwrap().len()), (200, 0));
}

#[tokio::test]
async fn an_idle_connection_outlasts_the_wait_for_a_head() {
    let (_project, _model, server) = serve("limits: {stalled_send_s: 0.2}").await;
    let mut socket = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    socket.write_all(b"GET /livez HTTP/1.1\r\nhost: localhost\r\n\r\n").await.unwrap();
    // Once these two have been timed out, the first connection has been idle for longer than that wait.
    for _ in 0..2 {
        server.exchange("GET").await;
    }
    socket.write_all(b"GET /livez HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").await.unwrap();
    let mut answers = String::new();
    soon("both answers", socket.read_to_string(&mut answers)).await.unwrap();
    assert_eq!(answers.matches("200 OK").count(), 2, "{answers}");
}

#[tokio::test]
async fn what_is_not_http_is_refused() {
    let (_project, _model, server) = serve("").await;
    assert_refused(&server.exchange(b"\x16\x03\x01\x02\x00 hello\r\n\r\n").await, 400, "");
    assert_refused(&server.exchange(head("/mcp", &format!("x: {}", "y".repeat(200_000)))).await, 431, "");
    assert_refused(&server.exchange(head("/mcp", "content-length: 1\r\ncontent-length: 2")).await, 400, "");
    assert_refused(&server.exchange(head(PATHS[0], "transfer-encoding: chunked") + "xyz\r\n").await, 400, "chunks");
    assert_refused(&server.exchange("GET /mcp HTTP/1.0\r\n\r\n").await.replace("1.0", "1.1"), 400, "host");
}

#[tokio::test]
async fn a_malformed_call_is_told_what_is_wrong_and_starts_nothing() {
    let (_project, _model, server) = serve("").await;
    let goal = r#"{"assignment": {"goal": "g"}"#;
    let two = [framed(b""), framed(b"")].concat();
    let cases: [(&str, &str, Vec<u8>, &str); 14] = [
        ("Spawn", "application/json", format!("{goal}, \"polcy\": {{}}}}").into(), "polcy"),
        (
            "Spawn",
            "application/json",
            format!("{goal}, \"budget\": {{\"maxTokens\": -1}}}}").into(),
            "budget.maxTokens",
        ),
        (
            "Spawn",
            "application/json",
            format!("{goal}, \"priority\": \"HIGH\"}}").into(),
            "its values are PRIORITY_BATCH",
        ),
        (
            "Spawn",
            "application/json",
            format!("{goal}, \"inputs\": {{\"a\": \"x\"}}}}").into(),
            "its fields are text, json",
        ),
        ("Spawn", "application/json", goal.into(), "not JSON"),
        ("Spawn", "application/json", "[".repeat(1000).into(), "not JSON"),
        ("Spawn", "application/json", b"{\"profile\": \"\xe9\"}".into(), "UTF-8"),
        ("Spawn", "application/connect+proto", two, "one message"),
        ("Spawn", "application/connect+proto", vec![0, 0, 0, 0, 9, 1], "one message"),
        ("Spawn", "application/grpc", framed(b""), "needs HTTP/2"),
        ("Spawn", "application/xml", Vec::new(), "content type"),
        ("GetRun", "application/proto", vec![0xff; 9], "INVALID_FIELD"),
        ("GetRun", "application/connect+json", framed(b"{}"), "one answer"),
        ("Spwan", "application/json", "{}".into(), "has Spawn, Steer"),
    ];
    for (name, content_type, body, wanted) in cases {
        let request = server.request("POST", &format!("{SERVICE}/{name}")).header("accept", "text/event-stream");
        let answer = sent(request.header("content-type", content_type).body(body)).await.text().await.unwrap();
        assert!(answer.contains(wanted), "{wanted}: {answer}");
    }
    assert_eq!(refusal_of(server.rpc("Spawn", &json!({}))).await, (415, "UNSUPPORTED_MEDIA_TYPE".into()));
    let packed = server.rpc("GetRun", &json!({})).header("content-encoding", "gzip");
    assert_eq!(refusal_of(packed).await, (501, "NOT_SUPPORTED".into()));
    assert_eq!(server.runs().await, []);
}

#[tokio::test]
async fn a_protocol_that_is_off_names_its_flag() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    for (path, flag) in [("/mcp", "--mcp"), ("/a2a/solo", "--a2a"), ("/.well-known/agent-card.json", "--a2a")] {
        let response = sent(server.post(path, &json!({}))).await;
        assert_eq!(response.status(), 404);
        assert!(body_of(response).await["message"].as_str().unwrap().contains(flag));
    }
}
