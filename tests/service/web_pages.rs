//! The guard against web pages, by the headers that browsers send. `tests/browser` tries it with a real one.

use reqwest::RequestBuilder;

use crate::support::*;

const APP: &str = "https://app.example.test";

async fn serve(flags: &[&str]) -> (Project, Model, Server) {
    let project = Project::solo("");
    project.write_tokens(&[("ops", "principal: ops")]);
    let model = Model::echoing().await;
    let server = Server::start(project.serving(&model).args(["--a2a", "--mcp"]).args(flags)).await;
    (project, model, server)
}

/// One request of each protocol that starts a run, and two that read.
fn every_way_in(server: &Server) -> Vec<RequestBuilder> {
    vec![
        server.streaming_rpc("Spawn", &json!({"assignment": {"goal": "g"}})),
        server.a2a("solo", "SendMessage", user_says("m", "g", json!({}))),
        server.mcp("", tool_call(1, "solo", json!({"goal": "g"}))),
        server.request("GET", &format!("{SERVICE}/WatchRuns")).header("accept", "text/event-stream"),
        server.request("GET", "/.well-known/agent-card.json"),
    ]
}

async fn assert_all(server: &Server, headers: &[(&str, &str)], refused_as: Option<&str>) {
    for request in every_way_in(server) {
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        match refused_as {
            Some(reason) => assert_eq!(refusal_of(request).await, (403, reason.to_owned()), "{headers:?}"),
            None => assert_eq!(sent(request).await.status(), 200, "{headers:?}"),
        }
    }
}

#[tokio::test]
async fn a_page_of_another_origin_starts_and_reads_nothing() {
    let (_project, _model, server) = serve(&["--allow-origin", APP]).await;
    let own = format!("http://{}", server.address);
    let others = ["null", "http://127.0.0.1:1", "http://app.example.test", "https://app.example.test.evil.test", ""];
    for origin in others {
        assert_all(&server, &[("origin", origin)], Some("ORIGIN_NOT_ALLOWED")).await;
    }
    assert_all(&server, &[("sec-fetch-site", "same-site")], Some("ORIGIN_NOT_ALLOWED")).await;
    assert_all(&server, &[("origin", &own), ("sec-fetch-site", "cross-site")], Some("ORIGIN_NOT_ALLOWED")).await;
    assert_eq!(server.runs().await, []);

    assert_all(&server, &[("origin", &own), ("sec-fetch-site", "same-origin")], None).await;
    assert_all(&server, &[("origin", APP), ("sec-fetch-site", "cross-site")], None).await;
}

#[tokio::test]
async fn only_an_allowed_origin_is_let_send_and_read_and_never_with_cookies() {
    let (_project, _model, server) = serve(&["--allow-origin", "HTTPS://App.Example.test:443/"]).await;
    let ask = |origin| {
        let request = server.request("OPTIONS", "/mcp").header("origin", origin);
        sent(request.header("access-control-request-headers", "authorization, content-type"))
    };
    let allowed = ask(APP).await;
    assert_eq!(allowed.status(), 204);
    assert_eq!(allowed.headers()["access-control-allow-origin"], APP);
    assert_eq!(allowed.headers()["access-control-allow-headers"], "authorization, content-type");
    assert!(!allowed.headers().contains_key("access-control-allow-credentials"));

    let refused = ask("https://evil.test").await;
    assert_eq!(refused.status(), 403);
    assert!(refused.headers().keys().all(|name| !name.as_str().starts_with("access-control")));
    assert_eq!(refused.headers()["x-frame-options"], "DENY");
}

#[tokio::test]
async fn what_a_form_can_post_is_refused() {
    let (_project, _model, server) = serve(&[]).await;
    for content_type in ["text/plain;charset=UTF-8", "application/x-www-form-urlencoded", "multipart/form-data", ""] {
        for path in ["/tenter.v1.AgentService/ListRuns", "/a2a/solo", "/mcp"] {
            let request = server.request("POST", path).header("content-type", content_type).body("{}");
            assert_eq!(refusal_of(request).await, (415, "UNSUPPORTED_MEDIA_TYPE".into()));
        }
    }
}

#[tokio::test]
async fn with_no_tokens_only_loopback_and_the_allowed_hosts_are_answered() {
    let (_project, _model, server) = serve(&["--allow-host", "Tenter.test,ported.test:8080"]).await;
    for host in ["evil.test", "localhost.evil.test", "127.0.0.1.evil.test", "0.0.0.0:50051", "ported.test:1"] {
        let origin = format!("http://{host}");
        assert_all(&server, &[("host", host), ("origin", &origin)], Some("HOST_NOT_ALLOWED")).await;
    }
    assert_eq!(server.runs().await, []);
    for host in ["LOCALHOST:1", "app.localhost", "[::1]:50051", "tenter.test:9", "ported.test:8080"] {
        assert_all(&server, &[("host", host)], None).await;
    }
}

#[tokio::test]
async fn with_tokens_any_host_is_answered_unless_some_are_listed() {
    for (flags, refused_as) in [(&[][..], None), (&["--allow-host", "tenter.test"], Some("HOST_NOT_ALLOWED"))] {
        let (_project, _model, server) = serve(&[&["--tokens", "tokens.yaml"], flags].concat()).await;
        assert_all(&server.as_caller("ops").await, &[("host", "other.test")], refused_as).await;
    }
}

#[tokio::test]
async fn native_grpc_is_answered_under_any_name_and_origin() {
    let (_project, _model, server) = serve(&[]).await;
    let endpoint = tonic::transport::Channel::from_shared(format!("http://{}", server.address)).unwrap();
    let channel = endpoint.origin("http://tenter.mesh.test".parse().unwrap()).connect_lazy();
    let mut request = tonic::Request::new(ListProfilesRequest::default());
    request.metadata_mut().insert("origin", APP.parse().unwrap());
    let listed = agent_service_client::AgentServiceClient::new(channel).list_profiles(request).await.unwrap();
    assert_eq!(listed.into_inner().root, "solo");
}

#[tokio::test]
async fn a_flag_that_names_no_origin_or_host_is_refused() {
    let project = Project::solo("");
    let origins = ["*", "app.test", "localhost:3000", "https://app.test/page", "https://*.app.test", "null"];
    let hosts = ["*", "https://tenter.test", "tenter.test:port"];
    for flag in origins.map(|one| ["--allow-origin", one]).into_iter().chain(hosts.map(|one| ["--allow-host", one])) {
        let refused = project.tenter(&["serve", ".", flag[0], flag[1]]).await;
        assert!(refused.code == 2 && refused.err.contains("such as"), "{flag:?}: {refused}");
    }
}
