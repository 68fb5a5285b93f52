//! WatchRuns: runs as they change, in this process and in others.

use tonic::{Status, Streaming};

use crate::support::*;

struct Changes(Streaming<WatchRunsResponse>);

impl Changes {
    async fn of(server: &Server, filters: WatchRunsRequest) -> Self {
        let mut stream = server.client().watch_runs(filters).await.unwrap().into_inner();
        let first = soon("the first heartbeat", stream.message()).await.unwrap().unwrap();
        assert!(matches!(first.kind, Some(watch_runs_response::Kind::Heartbeat(_))));
        Self(stream)
    }

    async fn next(&mut self) -> Result<Run, Status> {
        let next = async {
            loop {
                if let Some(watch_runs_response::Kind::Run(run)) = self.0.message().await?.unwrap().kind {
                    return Ok(run);
                }
            }
        };
        soon("a change", next).await
    }

    async fn until(&mut self, wanted: impl Fn(&Run) -> bool) -> Run {
        loop {
            let run = self.next().await.unwrap();
            if wanted(&run) {
                return run;
            }
        }
    }
}

fn has_ended(run: &Run) -> bool {
    run.state() == RunState::Ended
}

#[tokio::test]
async fn a_run_is_sent_when_it_is_spawned_waits_for_a_person_goes_on_and_ends() {
    let project = Project::solo("");
    let model = Model::answering([calls([ask_user("Which?")]), text("done")]).await;
    let server = project.serve(&model).await;
    let mut changes = Changes::of(&server, WatchRunsRequest::default()).await;
    let mut run = server.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
    server.answer(&run.until("solo question_asked").await, "That one.").await.unwrap();
    for wanted in [(RunState::Running, 0), (RunState::Running, 1), (RunState::Running, 0), (RunState::Ended, 0)] {
        let changed = changes.next().await.unwrap();
        assert_eq!((&changed.run_id, (changed.state(), changed.pending_questions)), (&run.id(), wanted));
    }
}

#[tokio::test]
async fn each_filter_lets_through_just_the_runs_that_list_runs_gives() {
    let project = Project::solo("").agent("other", "kind: llm");
    let model = Model::start(|asked| if asked.holds("fail") { refusal() } else { text("done") }).await;
    let server = project.serve(&model).await;
    let first = server.get_run(server.run(profile("solo")).await.id()).await.run.unwrap();
    let all = WatchRunsRequest::default;
    let filters = [
        WatchRunsRequest { profile: "other".into(), ..all() },
        WatchRunsRequest { labels: of_customer("a").labels, ..all() },
        WatchRunsRequest { session_id: "s".into(), ..all() },
        WatchRunsRequest { conversation_id: "c".into(), ..all() },
        WatchRunsRequest { outcome: Outcome::Failed.into(), ..all() },
        WatchRunsRequest { state: RunState::Ended.into(), spawned_after: first.spawn_time, ..all() },
    ];
    let mut streams = Vec::new();
    for filter in &filters {
        streams.push(Changes::of(&server, filter.clone()).await);
    }
    let solo = || profile("solo");
    // The last matches every filter, so each stream is read to a known end.
    let spawns = [
        solo(),
        profile("other"),
        SpawnRequest { labels: of_customer("a").labels, session_id: "s".into(), ..solo() },
        SpawnRequest { labels: of_customer("b").labels, conversation_id: "c".into(), ..solo() },
        SpawnRequest {
            profile: "other".into(),
            labels: of_customer("a").labels,
            session_id: "s".into(),
            conversation_id: "c".into(),
            ..goal("fail")
        },
    ];
    let mut last = String::new();
    for spawn in spawns {
        last = server.run(spawn).await.id().to_owned();
    }
    for (filter, mut changes) in filters.into_iter().zip(streams) {
        let mut seen: Vec<Run> = Vec::new();
        while seen.first().is_none_or(|newest| newest.run_id != last) {
            seen.insert(0, changes.until(has_ended).await);
        }
        let WatchRunsRequest { profile, labels, session_id, conversation_id, outcome, state, spawned_after, .. } =
            filter;
        let list = ListRunsRequest {
            profile,
            labels,
            session_id,
            conversation_id,
            outcome,
            state,
            spawned_after,
            ..Default::default()
        };
        assert_eq!(seen, server.client().list_runs(list).await.unwrap().into_inner().runs);
    }
}

#[tokio::test]
async fn a_caller_hears_only_of_the_runs_that_it_may_list() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let tokens = [
        ("owner", "principal: owner"),
        ("stranger", "principal: stranger"),
        ("scoped", "principal: owner, labels: {customer: b}"),
        ("admin", "principal: admin, may: [see_all]"),
    ];
    let server = project.serve_to(&model, &tokens).await;
    let watching = async |name| Changes::of(&server.as_caller(name).await, WatchRunsRequest::default()).await;
    let mut admin = watching("admin").await;
    let outsiders = [("stranger", watching("stranger").await), ("scoped", watching("scoped").await)];
    let hidden = server.as_caller("owner").await.run(of_customer("a")).await;
    assert_eq!(admin.next().await.unwrap().run_id, hidden.id());
    for (name, mut changes) in outsiders {
        let own = server.as_caller(name).await.run(goal("g")).await;
        assert_eq!(changes.next().await.unwrap().run_id, own.id(), "{name}");
    }
    let of_owner = WatchRunsRequest { principal: "owner".into(), ..WatchRunsRequest::default() };
    assert_eq!(reason(server.as_caller("stranger").await.client().watch_runs(of_owner).await), "NOT_PERMITTED");
}

#[tokio::test]
async fn a_stream_ends_when_its_token_is_withdrawn_or_the_server_drains() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve_to(&model, &[("gone", "principal: a"), ("kept", "principal: a")]).await;
    let mut gone = Changes::of(&server.as_caller("gone").await, WatchRunsRequest::default()).await;
    let mut kept = Changes::of(&server.as_caller("kept").await, WatchRunsRequest::default()).await;
    project.write_tokens(&[("kept", "principal: a")]);
    server.reload().await;
    assert_eq!(reason(gone.next().await), "BAD_TOKEN");
    server.terminate().await;
    assert_eq!(reason(kept.next().await), "SHUTTING_DOWN");
}

#[tokio::test]
async fn a_caller_that_falls_behind_is_told_so_and_given_no_silent_gap() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let endpoint = tonic::transport::Channel::from_shared(format!("http://{}", server.address)).unwrap();
    let channel = endpoint.initial_stream_window_size(65_535).connect_lazy();
    let mut slow = Server::at(&server.address).await;
    slow.channel = channel;
    let mut changes = Changes::of(&slow, WatchRunsRequest::default()).await;
    let labels = (0..64).map(|n| (n.to_string(), "x".repeat(1000))).collect();
    let large = SpawnRequest { labels, ..goal("g") };
    for _ in 0..20 {
        server.run(large.clone()).await;
    }
    let broken = loop {
        if let Err(status) = changes.next().await {
            break status;
        }
    };
    assert_eq!(reason::<()>(Err(broken)), "STREAM_STALLED");
}

#[tokio::test]
async fn the_runs_of_a_command_beside_the_server_are_sent_too() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let run = async |goal| assert_eq!(project.tenter(&["run", ".", goal, "--llm-url", &model.url]).await.code, 0);
    run("before").await;
    let mut changes = Changes::of(&server, WatchRunsRequest::default()).await;
    for goal in ["first", "second"] {
        run(goal).await;
        let ended = changes.until(has_ended).await;
        assert_eq!(ended.goal, goal);
        server.delete(&ended.run_id).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_ending_on_every_replica_is_sent_once() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let model = Model::echoing().await;
    let servers: [Server; 3] = replicas(&project, &model, &postgres).await;
    servers[1].run(goal("before")).await;
    let mut changes = Changes::of(&servers[0], WatchRunsRequest::default()).await;
    let runs = futures::future::join_all((0..90).map(|n| servers[n % 3].run(goal("g")))).await;
    let mut unseen: std::collections::BTreeSet<&str> = runs.iter().map(Log::id).collect();
    while !unseen.is_empty() {
        assert!(unseen.remove(&*changes.until(has_ended).await.run_id));
    }
    servers[2].run(goal("last")).await;
    assert_eq!(changes.until(has_ended).await.goal, "last");
}
