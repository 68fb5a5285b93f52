//! ListRuns by profile, outcome, config and time, and what it shows of a live run.

use crate::support::*;

async fn listed(server: &Server, request: ListRunsRequest) -> Vec<String> {
    let runs = server.client().list_runs(request).await.unwrap().into_inner().runs;
    runs.into_iter().rev().map(|run| run.run_id).collect()
}

/// Three runs: of `good`, of `bad`, which fails, and of `good` again after a change of the config.
async fn three_runs() -> (Project, Server, Vec<Run>) {
    let project = Project::new("").agent("good", "kind: llm").agent("bad", "kind: llm");
    let model = Model::start(|asked| if asked.agent() == "bad" { refusal() } else { text("done") }).await;
    let server = project.serve(&model).await;
    server.run(profile("good")).await;
    server.run(profile("bad")).await;
    project.write("agents/good/AGENT.md", project.read("agents/good/AGENT.md") + "Be brief.");
    server.reload().await;
    server.run(profile("good")).await;
    let runs = server.runs().await.into_iter().rev().collect();
    (project, server, runs)
}

#[tokio::test]
async fn each_filter_narrows_the_list() {
    let (_project, server, runs) = three_runs().await;
    let all = ListRunsRequest::default;
    let cases = [
        (ListRunsRequest { profile: "good".into(), ..all() }, vec![0, 2]),
        (ListRunsRequest { outcome: Outcome::Failed.into(), ..all() }, vec![1]),
        (ListRunsRequest { config_hash: runs[0].config_hash.clone(), ..all() }, vec![0, 1]),
        (ListRunsRequest { config_hash: runs[2].config_hash.to_uppercase(), ..all() }, vec![2]),
        (ListRunsRequest { spawned_after: runs[0].spawn_time, ..all() }, vec![1, 2]),
        (ListRunsRequest { spawned_before: runs[2].spawn_time, ..all() }, vec![0, 1]),
        (ListRunsRequest { spawned_after: runs[0].spawn_time, outcome: Outcome::Ok.into(), ..all() }, vec![2]),
    ];
    for (request, wanted) in cases {
        let wanted: Vec<_> = wanted.into_iter().map(|i: usize| runs[i].run_id.clone()).collect();
        assert_eq!(listed(&server, request.clone()).await, wanted, "{request:?}");
    }
}

#[tokio::test]
async fn the_command_line_has_the_filters() {
    let (project, server, runs) = three_runs().await;
    let filters = [
        "--profile",
        "good",
        "--outcome",
        "ok",
        "--config-hash",
        &runs[0].config_hash,
        "--spawned-after",
        "2020-01-01",
    ];
    let shown = project.tenter(&[&["runs", "--server", &server.address][..], &filters].concat()).await;
    let is_shown: Vec<bool> = runs.iter().map(|run| shown.out.contains(&run.run_id)).collect();
    assert_eq!(is_shown, [true, false, false], "{shown}");
}

#[tokio::test]
async fn a_filter_that_could_match_nothing_is_refused() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    let all = ListRunsRequest::default;
    let no_time = Some(prost_types::Timestamp { seconds: 0, nanos: -1 });
    let cases = [
        (ListRunsRequest { config_hash: "abcd".into(), ..all() }, "config_hash"),
        (ListRunsRequest { outcome: 99, ..all() }, "outcome"),
        (ListRunsRequest { spawned_after: no_time, ..all() }, "spawned_after"),
    ];
    for (request, field) in cases {
        assert_eq!(refused(server.client().list_runs(request).await).2, field);
    }
}

#[tokio::test]
async fn a_run_is_listed_with_the_call_that_its_first_commit_holds() {
    let model = Model::start(|_| held()).await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    let _run = server.spawn(goal("go")).await;
    model.holding(1).await;
    assert_eq!(server.runs().await[0].usage.unwrap().llm_calls, 1);
}

#[tokio::test]
async fn a_live_run_is_listed_with_its_usage_so_far() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([read("a.txt")]), held()])]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    model.holding(1).await;
    let usage = server.runs().await[0].usage.unwrap();
    assert_eq!(usage.llm_calls, 2);
    assert_eq!(Some(usage), server.get_run(&id).await.run.unwrap().usage);
}
