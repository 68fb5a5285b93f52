//! The runs of a conversation take turns.

use crate::support::*;

fn when_busy(choice: WhenBusy, said: &str) -> SpawnRequest {
    SpawnRequest { when_busy: choice.into(), ..message(said) }
}

async fn holding_some() -> Model {
    Model::start(|asked| if asked.last().starts_with("hold") { held() } else { text("done") }).await
}

async fn fifty_messages_at_once(servers: &[&Server], model: &Model) {
    let send = async |number: usize| servers[number % servers.len()].run(message(&format!("message {number}"))).await;
    for log in futures::future::join_all((0..50).map(send)).await {
        log.ended(Outcome::Ok);
    }
    let asked = model.asked();
    assert_eq!((asked.len(), asked[49].turns().len(), model.most_open()), (50, 99, 1));
    assert!(asked.windows(2).all(|pair| pair[1].begins_with(&pair[0])));
    assert_eq!(servers[0].said().await.len(), 100);
}

#[tokio::test]
async fn fifty_messages_at_once_each_see_all_before_them_with_one_live_run() {
    let project = Project::solo("limits: {live_runs: 1}");
    let model = Model::echoing().await;
    fifty_messages_at_once(&[&project.serve(&model).await], &model).await;
}

#[tokio::test]
async fn a_message_waits_as_queued_and_a_repeat_of_it_starts_nothing() {
    let project = Project::solo("");
    let model = holding_some().await;
    let server = project.serve(&model).await;
    let first = server.spawn(message("hold")).await;
    model.holding(1).await;
    let given_up = server.spawn(message("never mind")).await;
    let request = SpawnRequest { request_id: "r".into(), ..message("three") };
    let waiting = server.spawn(request.clone()).await;
    assert_eq!(server.spawn(request).await.id(), waiting.id());

    server.cancel(&given_up.id()).await;
    assert_eq!(server.get_run(&waiting.id()).await.run.unwrap().state(), RunState::Queued);
    server.cancel(&first.id()).await;
    waiting.finish().await.ended(Outcome::Ok);
    assert!(model.last_asked().holds("never mind") && model.asked().len() == 2);
}

#[tokio::test]
async fn reject_refuses_a_message_only_while_the_conversation_is_busy() {
    let project = Project::solo("");
    let model = holding_some().await;
    let server = project.serve(&model).await;
    let first = server.spawn(when_busy(WhenBusy::Reject, "hold")).await;
    let (code, reason, _) = refused(server.client().spawn(when_busy(WhenBusy::Reject, "two")).await);
    assert_eq!((code, &*reason), (Code::FailedPrecondition, "CONVERSATION_BUSY"));
    server.cancel(&first.id()).await;
    server.run(when_busy(WhenBusy::Reject, "three")).await.ended(Outcome::Ok);
    assert_eq!(server.said().await, ["hold", "three", "done"]);
}

async fn interrupt_goes_on_from_what_was_done(one: &Server, other: &Server, model: &Model) {
    let mut live = one.spawn(SpawnRequest { deltas: true, ..message("hold") }).await;
    while live.deltas.is_empty() {
        live.update().await.unwrap();
    }
    let queued = one.spawn(message("also this")).await;
    other.run(when_busy(WhenBusy::Interrupt, "instead")).await.ended(Outcome::Ok);
    assert_eq!(live.finish().await.ended(Outcome::Cancelled).code(), "interrupted_by_message");
    assert_eq!(queued.finish().await.ended(Outcome::Cancelled).usage.unwrap().llm_calls, 0);
    let turns = model.last_asked().turns();
    assert!(turns[1].starts_with("assistant: begun \n[This turn ended here"), "{turns:?}");
    assert!(turns[1].ends_with("Its outcome: interrupted by a later message.]"), "{turns:?}");
    assert_eq!([&turns[0], &turns[2], &turns[4]], ["user: hold", "user: also this", "user: instead"]);
}

#[tokio::test]
async fn an_interrupt_cancels_all_before_it_and_goes_on_from_what_they_did() {
    let project = Project::solo("");
    let model = holding_some().await;
    let server = project.serve(&model).await;
    interrupt_goes_on_from_what_was_done(&server, &server, &model).await;
}

#[tokio::test]
async fn a_conversation_holds_at_most_256_unfinished_runs() {
    let project = Project::solo("");
    let model = holding_some().await;
    let server = project.serve(&model).await;
    for _ in 0..256 {
        server.spawn(message("hold")).await;
    }
    assert_eq!(reason(server.client().spawn(message("one more")).await), "CONVERSATION_FULL");
    server.run(when_busy(WhenBusy::Interrupt, "stop")).await.ended(Outcome::Ok);
}

mod on_replicas {
    use super::*;

    async fn two(project: &Project, model: &Model, postgres: &Postgres) -> (Server, Server) {
        let start = async || Server::start(project.serving(model).env("TENTER_DATABASE", &postgres.url)).await;
        tokio::join!(start(), start())
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn fifty_messages_through_two_run_one_at_a_time() {
        let postgres = Postgres::start();
        let project = Project::solo("");
        let model = Model::echoing().await;
        let (one, other) = two(&project, &model, &postgres).await;
        fifty_messages_at_once(&[&one, &other], &model).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn an_interrupt_reaches_the_runs_of_another() {
        let postgres = Postgres::start();
        let project = Project::solo("");
        let model = holding_some().await;
        let (one, other) = two(&project, &model, &postgres).await;
        interrupt_goes_on_from_what_was_done(&one, &other, &model).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_question_is_answered_through_another_which_goes_on_when_the_first_dies() {
        let postgres = Postgres::start();
        let project = Project::solo("limits: {lease_s: 3}");
        let model = Model::answering([calls([ask_user("Which order?")]), held(), text("done")]).await;
        let (one, other) = two(&project, &model, &postgres).await;
        let interactive = |said| SpawnRequest { interactive: true, ..message(said) };
        let asked = one.spawn(interactive("one")).await.until("solo question_asked").await;
        let waiting = one.spawn(interactive("two")).await.id();
        assert_eq!(other.pending().await[0].conversation_id, "c");
        other.answer(&asked, "R-4711").await.unwrap();
        model.holding(1).await;

        one.crash().await;
        other.watch(&waiting, 0).await.finish().await.ended(Outcome::Ok);
        assert_eq!((model.last_asked().tool_results(), model.last_asked().last()), (vec!["R-4711"], "two"));
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_delete_that_races_a_message_leaves_no_broken_chain() {
        let postgres = Postgres::start();
        let project = Project::solo("");
        let model = Model::echoing().await;
        let (one, other) = two(&project, &model, &postgres).await;
        for _ in 0..30 {
            one.run(message("before")).await.ended(Outcome::Ok);
            let (sent, _) = tokio::join!(one.spawn(message("racing")), other.delete_conversation());
            let _ = { sent }.drain().await;
        }
        let orphans = "SELECT count(*) FROM tenter_earlier_turns WHERE adds_to NOT IN (SELECT no FROM tenter_runs)";
        assert_eq!(postgres.sql(orphans), "0");
        assert!(one.runs().await.iter().all(|run| run.outcome() == Outcome::Ok));
    }
}
