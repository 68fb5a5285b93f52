//! P4: each steer is either in a request that the model answered, or reported undelivered.

use futures::StreamExt;

use crate::support::*;

#[tokio::test]
async fn over_hundreds_of_races_delivered_is_true_exactly_when_an_answered_request_held_the_message() {
    // An `llm` thread takes another turn for a steer, a router does not, and some requests fail.
    let project = Project::team("", "", &["solo"]);
    let model = Model::start(|asked| match asked.agent() {
        _ if asked.holds("doomed") => refusal(),
        "lead" if asked.is_plan() => plan(&["a solo"]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let race = async |round: usize| {
        let profile = if round.is_multiple_of(2) { "solo" } else { "lead" };
        let mut run = server.spawn(SpawnRequest { profile: profile.into(), ..goal("go") }).await;
        for _ in 0..(round / 2) % if profile == "solo" { 4 } else { 12 } {
            run.next().await;
        }
        let message = format!("steer <{round}>{}", if round.is_multiple_of(7) { " doomed" } else { "" });
        let delivered = match server.steer(&run.id(), &message, false).await {
            Ok(steer) => Some(steer.delivered().await),
            refusal => (assert_eq!(reason(refusal), "THREAD_ENDED"), None).1,
        };
        run.finish().await;
        assert!(
            profile == "lead" || message.contains("doomed") || delivered != Some(false),
            "an llm thread ended with mail"
        );
        (message, delivered)
    };
    let outcomes: Vec<_> = futures::stream::iter(0..600).map(race).buffer_unordered(8).collect().await;

    let asked = model.asked();
    for (message, delivered) in &outcomes {
        assert_eq!(
            *delivered == Some(true),
            asked.iter().any(|asked| asked.answered && asked.holds(message)),
            "{message}"
        );
    }
    for seen in [Some(true), Some(false)] {
        assert!(outcomes.iter().any(|(_, delivered)| *delivered == seen), "the races never came out as {seen:?}");
    }
}

#[tokio::test]
async fn an_llm_thread_with_mail_takes_another_turn() {
    let project = Project::solo("");
    let gate = Gate::default();
    let first = text("first answer").until(&gate);
    let model = Model::start(move |asked| if asked.turn() == 1 { first.clone() } else { text("second answer") }).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    let steers =
        [server.steer(&run.id(), "one", false).await.unwrap(), server.steer(&run.id(), "two", false).await.unwrap()];
    gate.open();
    for steer in steers {
        assert!(steer.delivered().await);
    }
    assert_eq!(run.finish().await.ended(Outcome::Ok).summary, "second answer");
    assert_eq!(
        (1..5).map(|i| model.asked()[1].content(i).to_owned()).collect::<Vec<_>>(),
        ["go", "first answer", "one", "two"]
    );
}

#[tokio::test]
async fn an_interrupt_abandons_the_stream_and_leaves_no_half_call_in_the_history() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let stuck = calls([("delegate", json!("{\"agent"))]).until(&Gate::default());
    let model =
        Model::start(move |asked| if asked.holds("never mind") { text("as you wish") } else { stuck.clone() }).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    assert!(server.steer(&run.id(), "never mind", true).await.unwrap().delivered().await);

    let log = run.finish().await;
    assert_eq!((log.ended(Outcome::Ok).usage.unwrap().llm_calls, log.paths("tool_call").len()), (2, 0));
    assert_eq!(model.asked()[1].messages().len(), 3);
    assert_eq!(model.still_connected(), 0);
}

#[tokio::test]
async fn a_steer_makes_a_blocked_delegate_return_and_comes_after_its_result() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let gate = Gate::default();
    let work = text("the finding").until(&gate);
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("worker", _) => work.clone(),
        (_, 1) => calls([delegate("worker")]),
        (_, 2) => calls([("wait", json!({}))]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    assert!(server.steer(&run.id(), "how is it going?", false).await.unwrap().delivered().await);
    let steered = model.asked_by("lead").remove(1);
    assert_eq!(
        (steered.content(3), steered.last()),
        (r#"{"path":"lead/worker","state":"still running"}"#, "how is it going?")
    );

    gate.open();
    run.finish().await.ended(Outcome::Ok);
    assert!(model.asked_by("lead")[2].last().contains("the finding"));
}

#[tokio::test]
async fn a_steer_that_no_request_can_carry_is_undelivered_and_the_answer_is_kept() {
    let project = Project::solo("budget: {max_llm_calls: 1}");
    let gate = Gate::default();
    let answer = text("the only answer").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    let steer = server.steer(&run.id(), "more", false).await.unwrap();
    gate.open();
    assert!(!steer.delivered().await);
    assert_eq!(written(&run.finish().await.ended(Outcome::Partial).output), "the only answer");
}

#[tokio::test]
async fn a_repeated_steer_is_one_steer_and_a_full_inbox_refuses() {
    let project = Project::solo("limits: {inbox_messages: 1}");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let run = server.spawn(goal("go")).await;
    model.holding(1).await;
    let request =
        SteerRequest { request_id: "s1".into(), thread_id: run.id(), message: "hello".into(), interrupt: false };
    let steer = async |request: &SteerRequest| server.client().steer(request.clone()).await.map(Following::from);
    let first = steer(&request).await.unwrap();
    let again = steer(&request).await.unwrap();
    assert_eq!(reason(steer(&SteerRequest { message: "other".into(), ..request.clone() }).await), "REQUEST_ID_REUSED");
    assert_eq!(reason(server.steer(&run.id(), "one too many", false).await), "INBOX_FULL");

    server.cancel(&run.id()).await;
    assert_eq!(first.rest().await, again.rest().await);
    assert!(!steer(&request).await.unwrap().delivered().await, "it replays after the run has ended");
    assert_eq!(run.finish().await.paths("steered").len(), 1);
}
