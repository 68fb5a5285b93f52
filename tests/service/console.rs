//! Serving the console's files. What the page does is tested in a browser, in clients/console.

use std::io::Read;

use crate::support::*;

fn serving(project: &Project, flags: &[&str]) -> tokio::process::Command {
    project.command(&[&["serve", ".", "--listen", "127.0.0.1:0"], flags].concat())
}

#[tokio::test]
async fn the_page_needs_no_token_and_may_load_only_from_its_server() {
    let project = Project::solo("");
    let server = project.serve_to(&Model::playing([]).await, &[("owner", "principal: owner")]).await;
    server.until_logged(&format!("console at http://{}/", server.address)).await;

    let page = sent(server.request("GET", "/")).await;
    assert_eq!(page.headers()["content-type"], "text/html; charset=utf-8");
    assert_eq!(page.headers()["x-frame-options"], "DENY");
    let policy = page.headers()["content-security-policy"].to_str().unwrap().to_owned();
    let sources = policy.split(';').flat_map(|directive| directive.split_whitespace().skip(1));
    let allowed = ["'none'", "'self'", "'script'", "blob:"];
    assert!(
        policy.starts_with("default-src 'none'") && sources.into_iter().all(|one| allowed.contains(&one)),
        "{policy}"
    );
    assert!(page.text().await.unwrap().contains("./console.js"));
    assert_eq!(refusal_of(server.rpc("ListRuns", &json!({}))).await.1, "BAD_TOKEN");
}

#[tokio::test]
async fn a_file_is_compressed_for_those_who_ask_and_not_sent_to_those_who_have_it() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    let script = |header, value: &str| sent(server.request("GET", "/console.js").header(header, value));
    let built = std::fs::read(repository().join("clients/console/dist/console.js")).unwrap();

    for refusing in ["identity", "br, gzip;q=0", "gzip; Q=0.0"] {
        assert_eq!(script("accept-encoding", refusing).await.bytes().await.unwrap(), built, "{refusing}");
    }
    let compressed = script("accept-encoding", "br, GZIP;q=0.5").await;
    assert_eq!(compressed.headers()["content-encoding"], "gzip");
    let etag = compressed.headers()["etag"].to_str().unwrap().to_owned();
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(&*compressed.bytes().await.unwrap()).read_to_end(&mut unpacked).unwrap();
    assert_eq!(unpacked, built);

    for current in [&format!("\"older\", {etag}"), etag.trim_start_matches("W/"), "*"] {
        assert_eq!(script("if-none-match", current).await.status(), 304, "{current}");
    }
    assert_eq!(script("if-none-match", "\"older\"").await.status(), 200);
}

#[tokio::test]
async fn the_guard_holds_for_the_page_and_only_its_files_are_served() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    let rebound = server.request("GET", "/").header("host", "rebound.example");
    assert_eq!(refusal_of(rebound).await, (403, "HOST_NOT_ALLOWED".into()));
    assert_eq!(refusal_of(server.post("/", &json!({}))).await.0, 405);
    assert_eq!(refusal_of(server.request("GET", "/console.js.map")).await.0, 404);
}

#[tokio::test]
async fn no_console_switches_it_off() {
    let project = Project::solo("");
    let server = Server::start(&mut serving(&project, &["--no-console"])).await;
    for path in ["/", "/console.js"] {
        assert_eq!(refusal_of(server.request("GET", path)).await, (404, "PATH_NOT_FOUND".into()));
    }
    assert!(!server.log.lock().unwrap().contains("console at"));

    let both = output(&mut serving(&project, &["--no-console", "--open"])).await;
    assert!(both.code == 2 && both.err.contains("--open needs the console"), "{both}");
}

#[tokio::test]
async fn open_gives_the_address_to_the_browser_and_serves_on_without_one() {
    let project = Project::solo("").file("browser", "#!/bin/sh\necho \"$@\" > opening && mv opening opened\n");
    output(isolated("chmod").arg("+x").arg(project.path("browser"))).await;
    let server = Server::start(serving(&project, &["--open"]).env("BROWSER", project.path("browser"))).await;
    eventually("the browser starts", || project.has("opened").then_some(())).await;
    assert_eq!(project.read("opened"), format!("http://{}/\n", server.address));
    server.stop().await;

    let server = Server::start(serving(&project, &["--open"]).env("BROWSER", project.path("missing"))).await;
    server.until_logged("did not open the console").await;
    assert!(server.is_serving("").await);
}
