//! `policy.hosts`: what a command reaches through the proxy. Every server here is the test's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// Answers each request with its first line, and counts its connections.
async fn echo_server() -> (u16, Arc<AtomicUsize>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, count) = (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default());
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            counted.fetch_add(1, SeqCst);
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") && client.read_buf(&mut head).await.unwrap() > 0 {}
            let line = String::from_utf8_lossy(&head).lines().next().unwrap().to_owned();
            client.write_all(format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{line}").as_bytes()).await.unwrap();
        }
    });
    (port, count)
}

fn curl(flags: &str, host: &str, port: u16) -> String {
    format!("curl -fsS --noproxy '' {flags} 'http://{host}:{port}/a?b'")
}

fn hosts(names: &[&str]) -> Policy {
    Policy { hosts: Some(Names { names: names.iter().map(|name| (*name).into()).collect() }), ..Policy::default() }
}

#[tokio::test]
async fn a_listed_host_is_reached_by_request_and_by_tunnel_and_no_other_is() {
    let ((listed, _), (other, reached)) = (echo_server().await, echo_server().await);
    let project = Project::coder(&format!("policy: {{network: all, hosts: ['LocalHost:{listed}']}}"));
    let by_python =
        format!("python3 -c 'import urllib.request as u; print(u.urlopen(\"http://localhost:{listed}/a?b\").read())'");
    let commands = [
        curl("", "localhost", listed),
        curl("--proxytunnel", "localhost", listed),
        by_python,
        curl("", "localhost", other),
        curl("--proxytunnel", "127.0.0.1", other),
        curl("--proxytunnel", "2130706433", other),
    ];
    let commands = commands.each_ref().map(String::as_str);
    let told = run_each(&project, Level::Namespaces, &commands).await;
    assert!(told[..3].iter().all(|told| told.contains("GET /a?b HTTP/1.1")), "{told:?}");
    assert!(told[3..].iter().all(|told| told.contains(&format!(":{other} is not among policy.hosts]"))), "{told:?}");

    let told = run_each(&project, Level::Landlock, &commands).await;
    assert!(!told.iter().any(|told| succeeded(told)), "{told:?}");
    assert_eq!(reached.load(SeqCst), 0);
}

#[tokio::test]
async fn a_wildcard_does_not_reach_the_hosts_loopback_and_no_caller_can_add_it() {
    let (port, reached) = echo_server().await;
    let project = Project::coder("policy: {network: all, hosts: ['*']}");
    let tries = calls([shell(&curl("", "localhost", port)), shell(&curl("--proxytunnel", "127.0.0.1", port))]);
    let model = Model::playing([("solo", vec![tries])]).await;
    let server = project.serve(&model).await;
    let log = server.run(SpawnRequest { policy: Some(hosts(&["localhost", "127.0.0.1"])), ..goal("g") }).await;

    assert!(model.results_of("solo").iter().all(|told| told.contains("policy.hosts must list as such")));
    assert_eq!(reached.load(SeqCst), 0);
    let layers =
        |event: &Event| if let Some(Kind::ToolDispatched(call)) = &event.kind { Some(call.hosts.len()) } else { None };
    assert_eq!(log.0.iter().find_map(layers), Some(2));
}

#[tokio::test]
async fn a_host_that_only_begins_like_the_loopback_leaves_a_command_its_own() {
    let project = Project::coder("policy: {network: all, hosts: [127.0.0.10, localhost.example.test]}");
    let model = Model::playing([("solo", vec![calls([shell("echo $no_proxy")])])]).await;
    project.serve(&model).await.run(goal("g")).await;
    assert!(model.results_of("solo")[0].contains("localhost,127.0.0.1"), "{:?}", model.results_of("solo"));
}

#[tokio::test]
async fn an_ancestors_hosts_bind_a_child_and_a_narrower_list_stops_its_command() {
    let (port, reached) = echo_server().await;
    let project = Project::coders("policy: {network: all}", "backend: tools\nhosts: [a.test, b.test]", &["hand"]);
    let work = calls([shell(&curl("", "127.0.0.1", port)), shell(STRAGGLER)]);
    let model = Model::playing([("lead", vec![calls([delegate("hand")])]), ("hand", vec![work])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    let mark = project.written_by(&run.until("lead/hand started").await.thread_id, "mark").await;

    server.set_policy(&run.id(), hosts(&["a.test"])).await;
    assert_eq!(run.finish().await.statuses("lead/hand"), [ToolStatus::Error, ToolStatus::Denied]);
    assert!(!is_marked_running(&mark) && reached.load(SeqCst) == 0);
}

#[tokio::test]
async fn a_pattern_that_can_fit_no_host_is_refused_and_a_list_with_no_network_is_warned_of() {
    let linted = Project::coder("policy: {hosts: ['https://example.org/']}").tenter(&["lint", "."]).await;
    assert!(
        linted.code == 1 && linted.out.contains("is not a host") && linted.out.contains("network: all"),
        "{linted}"
    );

    let server = Project::coder("");
    let server = server.serve_without_model().await;
    let request = SpawnRequest { policy: Some(hosts(&["10.0.0.0/8"])), ..goal("g") };
    assert_eq!(refused(server.client().spawn(request).await).2, "policy.hosts");
}
