//! Queues in which principals take turns, and bounds on what one of them can take.

use crate::support::*;

const TOKENS: [(&str, &str); 2] = [("a", "principal: a"), ("b", "principal: b")];

fn batch(said: &str) -> SpawnRequest {
    SpawnRequest { priority: Priority::Batch.into(), ..goal(said) }
}

/// A model that holds each call until the test lets it go.
struct Stepped {
    model: Model,
    gates: std::sync::Arc<std::sync::Mutex<Vec<Gate>>>,
    released: usize,
}

impl Stepped {
    async fn start() -> Self {
        let gates = std::sync::Arc::<std::sync::Mutex<Vec<Gate>>>::default();
        let kept = gates.clone();
        let model = Model::start(move |_| text("done").until(kept.lock().unwrap().push_mut(Gate::default()))).await;
        Self { model, gates, released: 0 }
    }

    /// Frees `count` slots one by one, and returns the goals of the calls that take them.
    async fn next(&mut self, count: usize) -> Vec<String> {
        let mut goals = Vec::new();
        for _ in 0..count {
            let before = self.gates.lock().unwrap().len();
            self.gates.lock().unwrap()[self.released].open();
            self.released += 1;
            let asked = eventually("the next call", || self.model.asked().get(before).cloned()).await;
            goals.push(["nightly", "urgent"].into_iter().find(|word| asked.holds(word)).unwrap().to_owned());
        }
        goals
    }
}

#[tokio::test]
async fn behind_500_batch_calls_an_interactive_one_or_another_principals_is_among_the_next_8() {
    let project = Project::solo("limits: {model_calls: 8}");
    let mut stepped = Stepped::start().await;
    let server = project.serve_to(&stepped.model, &TOKENS).await;
    let (a, b) = (server.as_caller("a").await, server.as_caller("b").await);
    let _queued = futures::future::join_all((0..530).map(|_| a.spawn(batch("nightly")))).await;
    stepped.model.holding(8).await;
    for (caller, request) in [(&a, goal("urgent")), (&b, goal("urgent")), (&b, batch("urgent"))] {
        let mut run = caller.spawn(request).await;
        run.until("solo started").await;
        caller.get_run(&run.id()).await;
        assert!(stepped.next(8).await.contains(&"urgent".to_owned()));
    }
    assert_eq!(b.runs().await[0].priority(), Priority::Batch);
}

#[tokio::test]
async fn batch_work_is_not_starved() {
    let project = Project::solo("limits: {model_calls: 1}");
    let mut stepped = Stepped::start().await;
    let server = project.serve(&stepped.model).await;
    let _urgent = futures::future::join_all((0..40).map(|_| server.spawn(goal("urgent")))).await;
    let _nightly = futures::future::join_all((0..10).map(|_| server.spawn(batch("nightly")))).await;
    stepped.model.holding(1).await;
    let batch_calls = stepped.next(20).await.iter().filter(|goal| *goal == "nightly").count();
    assert!((3..=4).contains(&batch_calls), "{batch_calls} of 20");
}

#[tokio::test]
async fn principals_take_turns_at_live_runs_and_none_can_fill_the_queue() {
    let project = Project::solo("limits: {live_runs: 1, queued_runs: 12, queued_runs_per_principal: 10}");
    let mut stepped = Stepped::start().await;
    let server = project.serve_to(&stepped.model, &TOKENS).await;
    let (a, b) = (server.as_caller("a").await, server.as_caller("b").await);
    for _ in 0..11 {
        a.spawn(goal("nightly")).await;
    }
    let refusal = a.client().spawn(goal("nightly")).await.unwrap_err();
    assert!(refusal.message().contains("queued_runs_per_principal") && reason::<()>(Err(refusal)) == "TOO_MANY_RUNS");
    let run = b.spawn(goal("urgent")).await;
    b.get_run(&run.id()).await;
    stepped.model.holding(1).await;
    assert_eq!(stepped.next(3).await, ["nightly", "nightly", "urgent"]);
    a.spawn(goal("nightly")).await;
}

#[tokio::test]
async fn a_principals_streams_are_bounded_whosever_runs_they_show() {
    let project = Project::solo("limits: {watchers_per_principal: 2}");
    let model = Model::start(|_| held()).await;
    let server = project.serve_to(&model, &[("a", "principal: a"), ("ops", "principal: ops, may: [see_all]")]).await;
    let (a, ops) = (server.as_caller("a").await, server.as_caller("ops").await);
    let run = a.spawn(goal("g")).await;
    let watch = || WatchRequest { thread_id: run.id(), ..Default::default() };
    let of_ops = [ops.watch(&run.id(), 0).await, ops.watch(&run.id(), 0).await];
    assert_eq!(reason(ops.client().watch(watch()).await), "TOO_MANY_WATCHERS");
    let _second = a.watch(&run.id(), 0).await;
    assert_eq!(reason(a.client().spawn(goal("g")).await), "TOO_MANY_WATCHERS");
    drop(of_ops);
    until("a place is free", async || ops.client().watch(watch()).await.ok()).await;
    a.cancel(&run.id()).await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn one_principal_cannot_fill_the_server_by_waking_its_runs() {
    let limits = format!("limits: {{{SOON_ASLEEP}, live_runs: 1, queued_runs: 3, queued_runs_per_principal: 1}}");
    let project = Project::solo(&limits);
    let model = Model::start(|asked| if asked.holds("my answer") { held() } else { calls([ask_user("Which?")]) }).await;
    let server = project.serve_to(&model, &[("a", "principal: a"), ("b", "principal: b")]).await;
    let mut woken = Vec::new();
    let mut questions = Vec::new();
    for name in ["a", "a", "a", "a", "b"] {
        let caller = server.as_caller(name).await;
        let mut run = caller.spawn(SpawnRequest { interactive: true, ..goal("g") }).await;
        questions.push((caller, run.until("solo question_asked").await));
        server.until_asleep(&run.id(), 1).await;
    }
    for (caller, asked) in &questions {
        woken.push(caller.answer(asked, "my answer").await.is_ok());
    }
    assert_eq!(woken, [true, true, true, false, true]);
}
