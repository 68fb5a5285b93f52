//! Several replicas on one PostgreSQL.

use tokio::process::Command;

use crate::support::*;

const SHORT_LEASE: &str = "limits: {lease_s: 3}";

fn replica(project: &Project, model: &Model, postgres: &Postgres) -> Command {
    let mut command = project.serving(model);
    command.env("TENTER_DATABASE", &postgres.url);
    command
}

/// They start together, on an empty database.
async fn two(project: &Project, model: &Model, postgres: &Postgres) -> (Server, Server) {
    let [mut one, mut other] = [(); 2].map(|()| replica(project, model, postgres));
    tokio::join!(Server::start(&mut one), Server::start(&mut other))
}

/// `quick` answers at once, and `slow` when the gate is open.
async fn quick_then_slow(header: &str) -> (Project, Model, Gate) {
    let gate = Gate::default();
    let model = Model::playing([("slow", vec![text("slowly ").until(&gate)])]).await;
    (Project::team(header, "strategy: sequential\nsynthesize: false", &["quick", "slow"]), model, gate)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_tests_of_the_sqlite_store_pass_on_postgres() {
    // These reach into the SQLite file, or are about a restart that waits for model calls.
    const OF_SQLITE: [&str; 7] = [
        "a_threads_first_model_call_shares_the_commit",
        "nobody_hears_of_an_event_until_it_is_on_disk",
        "while_commits_fail_nothing_starts",
        "a_read_that_waits_for_a_commit",
        "a_crash_after_any_event_repeats_no_call",
        "a_drain_lets_calls_in_flight_finish",
        "a_data_folder_has_one_server",
    ];
    // The store does not see how a call arrives, so every RPC is tried over gRPC alone.
    const OTHER_TRANSPORTS: [&str; 3] = ["scopes_over_connect", "scopes_over_grpc_web", "scopes_over_json"];
    let postgres = Postgres::start();
    postgres.sql("CREATE SEQUENCE databases_made");
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.args("p1_ p2_ p3_ p4_ p5_ p6_ p7_ p8_ p9_ p10_ p11_ p12_ recorded_runs:: approvals:: contract:: conversations:: conversation_files:: conversation_queue:: forks:: reruns:: handoffs:: questions:: quotas:: scopes:: sleeping:: every_rpc:: listing:: memory:: policy_in_force:: restarts:: reviews:: step_patches:: table_rows:: workers:: workspaces:: columns_that_a_later another_principal retention_ under_load".split(' '));
    let skipped = OF_SQLITE.into_iter().chain(OTHER_TRANSPORTS);
    tests.args(skipped.flat_map(|name| ["--skip", name])).env(SHARED_POSTGRES, &postgres.url);
    // Not a pipe: reading one to its end would wait for every process that a test has left behind.
    let report = std::fs::File::create(postgres.home.path("report")).unwrap();
    tests.stdin(std::process::Stdio::null()).stdout(report.try_clone().unwrap()).stderr(report);
    let status = tokio::task::spawn_blocking(move || tests.status().unwrap()).await.unwrap();
    assert!(status.success(), "{}", postgres.home.read("report"));
    assert!(postgres.sql("SELECT last_value FROM databases_made").parse::<u32>().unwrap() > 80);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_is_watched_and_steered_through_another_replica_while_its_owner_is_killed() {
    let postgres = Postgres::start();
    let (project, model, gate) = quick_then_slow(SHORT_LEASE).await;
    let (owner, other) = two(&project, &model, &postgres).await;
    let id = owner.spawn(goal("g")).await.id();
    let request = WatchRequest { thread_id: id, deltas: true, ..WatchRequest::default() };
    let mut watch = Following::from(other.client().watch(request).await.unwrap());
    let slow = watch.until("lead/slow llm_call").await.thread_id;
    model.holding(1).await;
    let mut before = other.steer(&slow, "before", true).await.unwrap();
    before.next().await;
    while !watch.deltas.iter().any(|delta| delta.call > before.log.0[0].seq) {
        watch.update().await.unwrap();
    }

    owner.crash().await;
    let between = other.steer(&slow, "between", false).await.unwrap();
    gate.open();
    assert!(before.delivered().await && between.delivered().await);
    assert_eq!(watch.finish().await.ended(Outcome::Ok).usage.unwrap().agent_runs, 3);
    assert_eq!(model.asked_by("quick").len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_that_both_find_the_database_empty_both_start() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let until_waiting = async |event: &str, count: &str| {
        let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'");
        eventually(event, || (postgres.sql(&sql) == count).then_some(())).await;
    };
    let hold_lock = "SELECT pg_advisory_lock(hashtext('tenter schema')), pg_sleep(600)";
    let mut psql = Command::new("psql");
    psql.args([&postgres.url, "-Xqc", hold_lock]).stderr(std::process::Stdio::null()).kill_on_drop(true);
    let _holder = psql.spawn().unwrap();
    until_waiting("PgSleep", "1").await;
    let release_lock = async {
        until_waiting("advisory", "2").await;
        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    };

    let ((one, other), ()) = tokio::join!(two(&project, &model, &postgres), release_lock);
    for replica in [one, other] {
        replica.run(goal("g")).await.ended(Outcome::Ok);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_wakes_after_its_lease_commits_and_starts_nothing() {
    let postgres = Postgres::start();
    let gate = Gate::default();
    let project = Project::team(SHORT_LEASE, "strategy: sequential\nsynthesize: false", &["first", "second"]);
    let model = Model::playing([("first", vec![text("x").until(&gate)]), ("second", vec![held()])]).await;
    let (frozen, other) = two(&project, &model, &postgres).await;
    let mut run = frozen.spawn(goal("g")).await;
    model.holding(1).await;
    frozen.signal("STOP").await;
    // Its answer is waiting for it when it wakes.
    gate.open();
    model.until_asked(|asked| asked.agent() == "second").await;
    let taken_over = other.get_run(&run.id()).await.last_seq;

    frozen.signal("CONT").await;
    run.until("lead/second llm_call").await;
    frozen.until_ready(true).await;
    assert_eq!((frozen.get_run(&run.id()).await.last_seq, model.asked().len()), (taken_over, 3));
    frozen.cancel(&run.id()).await;
    run.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_draining_replica_hands_over_without_waiting_for_its_lease_or_its_model() {
    let postgres = Postgres::start();
    let (project, model, gate) = quick_then_slow("limits: {lease_s: 600, drain_s: 600}").await;
    let (leaving, other) = two(&project, &model, &postgres).await;
    let id = leaving.spawn(goal("g")).await.id();
    model.holding(1).await;
    leaving.stop().await;
    gate.open();
    let log = other.watch(&id, 0).await.finish().await;
    assert_eq!((log.result().outcome(), log.paths("suspended").len()), (Outcome::Ok, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn one_request_id_at_two_replicas_makes_one_run() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let (one, other) = two(&project, &model, &postgres).await;
    for i in 0..20 {
        let request = SpawnRequest { request_id: format!("a zero \0 byte {i}"), ..goal("g") };
        let (here, there) = tokio::join!(one.run(request.clone()), other.run(request));
        assert_eq!(here, there);
    }
    assert_eq!((one.runs().await.len(), model.asked().len()), (20, 20));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn policy_approval_acceptance_and_a_disconnect_work_through_any_replica() {
    let postgres = Postgres::start();
    let project = Project::coder("policy: {ask: [write_file]}");
    let model = Model::playing([("solo", vec![calls([write("b.txt", "new")])])]).await;
    let (owner, other) = two(&project, &model, &postgres).await;
    let mut run = owner.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;
    other.set_policy(&run.id(), Policy::default()).await;
    other.approve(&asked, Decision::Allow).await.unwrap();
    let log = run.finish().await;
    assert_eq!(other.accept(&log).await.unwrap().state(), ChangeState::Merged);
    other.delete(log.id()).await.unwrap();
    assert_eq!(postgres.sql("SELECT count(*) FROM tenter_events"), "0");

    let request = SpawnRequest { request_id: "r".into(), ..goal("g") };
    let run = owner.spawn(request.clone()).await;
    drop(other.spawn(SpawnRequest { cancel_on_disconnect: true, ..request }).await);
    run.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_with_files_resumes_only_where_its_files_are() {
    for (data, outcome, code) in [(".tenter", Outcome::Ok, ""), ("elsewhere", Outcome::Failed, "cannot_resume")] {
        let postgres = Postgres::start();
        let project = Project::coder("");
        let gate = Gate::default();
        let model = Model::playing([("solo", vec![calls([write("b.txt", "new")]), text("done").until(&gate)])]).await;
        let owner = Server::start(&mut replica(&project, &model, &postgres)).await;
        let other = Server::start(replica(&project, &model, &postgres).args(["--data", data])).await;
        let id = owner.spawn(checked(&["grep new b.txt"])).await.id();
        model.holding(1).await;
        owner.stop().await;
        gate.open();
        assert_eq!(other.watch(&id, 0).await.finish().await.ended(outcome).code(), code);
        assert_eq!(project.has("repo/b.txt"), code.is_empty());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn while_the_database_is_away_nothing_starts_and_then_all_goes_on() {
    for lease_s in [600, 2] {
        let postgres = Postgres::start();
        let (project, model, gate) = quick_then_slow(&format!("limits: {{lease_s: {lease_s}}}")).await;
        let server = Server::start(&mut replica(&project, &model, &postgres)).await;
        let doomed = server.spawn(goal("g")).await.id();
        let patient = server.spawn(goal("g")).await.id();
        model.holding(2).await;
        postgres.control("stop");
        assert_eq!(reason(server.client().spawn(goal("g")).await), "STORE_UNAVAILABLE");
        server.until_ready(false).await;
        assert!(server.is_serving("liveness").await);

        let mut client = server.client();
        let request = CancelRequest { thread_id: doomed.clone(), ..Default::default() };
        let _ = tokio::join!(client.cancel(request), async {
            // A lease that runs out stops the other run's call too.
            model.holding(usize::from(lease_s == 600)).await;
            postgres.control("start");
        });
        server.until_ready(true).await;
        server.watch(&doomed, 0).await.finish().await.ended(Outcome::Cancelled);
        gate.open();
        server.watch(&patient, 0).await.finish().await.ended(Outcome::Ok);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn outages_of_the_database_do_not_count_as_crashes() {
    let postgres = Postgres::start();
    let (project, model, gate) = quick_then_slow("limits: {lease_s: 1}").await;
    let server = Server::start(&mut replica(&project, &model, &postgres)).await;
    let id = server.spawn(goal("g")).await.id();
    for _ in 0..4 {
        model.holding(1).await;
        postgres.control("stop");
        model.holding(0).await;
        postgres.control("start");
    }
    server.until_ready(true).await;
    gate.open();
    server.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn start_up_names_what_is_wrong_with_the_database_and_never_the_password() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let serving = |url: &str| project.command(&["serve", ".", "--listen", "127.0.0.1:0", "--database", url]);
    let verified =
        |ca: std::path::PathBuf| format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url, ca.display());
    let server = Server::start(&mut serving(&verified(postgres.home.path("db-ca.pem")))).await;
    assert_eq!(
        postgres.sql(
            "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'tenter'"
        ),
        "t"
    );
    server.stop().await;
    postgres.sql("UPDATE tenter_format SET version = 99");
    project.certify("other");
    for (url, cause) in [
        (postgres.url.replace("postgres://", "mysql://"), "must be a URL like"),
        (postgres.url.replace("tenter:", "tenter:wrong-"), "password authentication failed"),
        (postgres.url.replace("tenter:", "tenter:a?"), "password authentication failed"),
        (format!("{}x", postgres.url), "does not exist"),
        (verified(project.path("other-ca.pem")), "certificate"),
        (postgres.url.clone(), "format version 99"),
    ] {
        let failed = output(&mut serving(&url)).await;
        assert!(
            failed.code == 2 && failed.err.contains(cause) && !failed.err.contains(DATABASE_PASSWORD),
            "{url}: {failed}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_reach_each_other_over_tls_with_the_callers_token() {
    for authority in ["--tls-client-ca", "--tls-peer-ca"] {
        let postgres = Postgres::start();
        let (project, model, _gate) = quick_then_slow("").await;
        project.certify("own");
        project.write("tokens.yaml", "tokens: [{principal: one, token: token-of-the-first}]");
        let flags =
            ["--tls-cert", "own.pem", "--tls-key", "own.key", authority, "own-ca.pem", "--tokens", "tokens.yaml"];
        let start = async || Server::start(replica(&project, &model, &postgres).args(flags)).await;
        let at = async |server: &Server, args: &[&str]| {
            let mut command = project.command(args);
            command.env("TENTER_SERVER", format!("https://{}", server.address));
            output(command.env("TENTER_TOKEN", "token-of-the-first").args(AS_CERTIFIED)).await
        };
        let owner = start().await;
        let other = start().await;
        let id = at(&owner, &["spawn", "g", "--detach"]).await.out;
        model.holding(1).await;
        assert_eq!(at(&other, &["cancel", id.trim()]).await.code, 0);
        model.holding(0).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_replica_forks_a_run_unless_another_has_its_files() {
    let postgres = Postgres::start();
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![text("first")])]).await;
    let one = Server::start(replica(&project, &model, &postgres).args(["--data", "one"])).await;
    let other = Server::start(replica(&project, &model, &postgres).args(["--data", "other"])).await;
    let without_files = one.run(with_roots(goal("talk"), &[])).await;
    other.fork(fork_at(without_files.id(), 2)).await.unwrap().finish().await.ended(Outcome::Ok);

    let model = Model::playing([("solo", vec![calls([write("b.txt", "b")])])]).await;
    one.stop().await;
    let one = Server::start(replica(&project, &model, &postgres).args(["--data", "one"])).await;
    let with_files = one.run(goal("write")).await;
    assert_eq!(reason(other.fork(fork_at(with_files.id(), 2)).await), "FILES_ELSEWHERE");
    assert_eq!(reason(other.rerun(rerun_of(with_files.id())).await), "FILES_ELSEWHERE");
    let rerun = one.rerun(rerun_of(with_files.id())).await.unwrap().finish().await;
    assert_eq!(one.patch(rerun.id()).await, one.patch(with_files.id()).await);
}
