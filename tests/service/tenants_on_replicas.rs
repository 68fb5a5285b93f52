//! Quotas and sleeping runs that several replicas share.

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_hundred_runs_on_three_replicas_overshoot_a_quota_only_by_calls_in_flight() {
    const QUOTA: u64 = 6000;
    keep_clear_of_midnight().await;
    let postgres = Postgres::start();
    let header = format!(
        "limits: {{lease_s: 3}}\nllm: {{max_output_tokens: 20}}
quotas: [{{per: label.customer, window: day, max_tokens: {QUOTA}}}]"
    );
    let project = Project::team(&header, "strategy: sequential\nsynthesize: false", &["a", "b", "c", "d"]);
    // The first calls are held until all runs have begun, and again from the hundredth until a replica is dead.
    let (all_begun, killed) = (Gate::default(), Gate::default());
    let gates = (all_begun.clone(), killed.clone());
    let mut count = 0;
    let model = Model::start(move |_| {
        count += 1;
        text("done").until(if count < 100 { &gates.0 } else { &gates.1 })
    })
    .await;
    let [first, second, third] = replicas(&project, &model, &postgres).await;
    let spawn = async |n: usize| [&first, &second, &third][n % 3].spawn(of_customer("acme")).await.id();
    let ids = futures::future::join_all((0..200).map(spawn)).await;
    all_begun.open();
    eventually("calls are in flight", || (model.asked().len() > 110).then_some(())).await;
    first.crash().await;
    killed.open();

    let mut logged = UsageSum::default();
    let mut cut_off = 0;
    for id in &ids {
        let log = second.watch(id, 0).await.finish().await;
        assert!(log.result().outcome() == Outcome::Ok || !log.paths("refused").is_empty(), "{:?}", log.result());
        log.add_to(&mut logged);
        cut_off +=
            log.model_results().iter().filter(|call| call.error.is_some()).map(|call| call.input_tokens).sum::<u64>();
    }
    let usage = third.usage(grouped_by(&[])).await.unwrap();
    let used = logged.input_tokens + logged.output_tokens;
    assert_eq!((usage.total.unwrap(), usage.quotas[0].tokens.unwrap().used), (logged, used));
    // No call here uses more than it reserves. So beyond the last, only those that died with their replica overshoot.
    assert!((QUOTA..QUOTA + 15 + cut_off).contains(&used), "{used}, of which {cut_off} were cut off");
    assert_eq!(reason(third.client().spawn(of_customer("acme")).await), "QUOTA_EXCEEDED");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn replicas_together_admit_only_so_many_live_runs() {
    let postgres = Postgres::start();
    let project = Project::solo("quotas: [{per: principal, max_live_runs: 25}]");
    let model = Model::start(|_| held()).await;
    let servers: [Server; 3] = replicas(&project, &model, &postgres).await;
    let spawn = async |n: usize| servers[n % 3].client().spawn(goal("g")).await;
    let outcomes = soon("all are answered", futures::future::join_all((0..90).map(spawn))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 25);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn any_replica_wakes_a_run_and_the_watchers_on_the_others_follow() {
    let postgres = Postgres::start();
    let project = Project::solo(&format!("limits: {{{SOON_ASLEEP}, lease_s: 3}}"));
    let model = Model::playing([("solo", vec![calls([ask_user("One?")]), calls([ask_user("Two?")])])]).await;
    let [first, second, third] = replicas(&project, &model, &postgres).await;
    let mut run = first.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
    let asked = run.until("solo question_asked").await;
    first.until_asleep(&run.id(), 1).await;
    let watcher = third.watch(&run.id(), 0).await;

    second.answer(&asked, "one").await.unwrap();
    second.until_asleep(&run.id(), 1).await;
    second.crash().await;
    while run.log.paths("question_asked").len() < 2 {
        run.next().await;
    }
    let asked = run.log.0.last().unwrap().clone();
    let (one, other) = tokio::join!(first.answer(&asked, "two"), third.answer(&asked, "two"));
    assert_eq!(one.unwrap(), other.unwrap());
    let log = run.finish().await;
    assert_eq!((watcher.finish().await.0, log.paths("resumed")), (log.0.clone(), vec![]));
    assert_eq!(model.results_of("solo"), ["one", "two"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_run_with_files_is_woken_where_they_are() {
    let postgres = Postgres::start();
    let project = Project::coder(&format!("policy: {{ask: [write_file]}}\nlimits: {{{SOON_ASLEEP}}}"));
    let model = Model::playing([("solo", vec![calls([write("b.txt", "b")])])]).await;
    let [owner, other] = replicas(&project, &model, &postgres).await;
    let mut run = owner.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;
    owner.until_asleep(&run.id(), 1).await;
    other.approve(&asked, Decision::Allow).await.unwrap();
    assert_eq!(run.finish().await.statuses("solo"), [ToolStatus::Ok]);

    let mut run = owner.spawn(message("one")).await;
    run.until("solo approval_requested").await;
    owner.until_asleep(&run.id(), 1).await;
    other.spawn(SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..message("two") }).await;
    assert_eq!(run.finish().await.ended(Outcome::Cancelled).code(), "interrupted_by_message");
}
