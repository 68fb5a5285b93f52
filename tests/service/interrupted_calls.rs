//! A message that interrupts a payment must be able to learn what became of it.

use crate::support::*;

const PAYER: &str = "kind: llm\nuse: [pay]";

fn payer(limits: &str) -> Project {
    Project::new(&format!("{POOL}\nlimits: {{{limits}}}")).agent("solo", PAYER)
}

fn pay() -> (&'static str, Json) {
    ("pay", json!({"cents": 5}))
}

fn interrupting() -> SpawnRequest {
    SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..message("did it work?") }
}

async fn told_to_stop(worker: &mut Worker) {
    assert!(matches!(worker.next().await, Ok(Some(ToWorker::Cancel(_)))));
}

/// The first run's log, and the call's result as the second run's model reads it. `answer` is the worker's, if any.
async fn interrupt_payment(answer: Option<CallResult>) -> (Log, String) {
    let project = payer(if answer.is_some() { "remote_cancel_s: 600" } else { "remote_cancel_s: 0.05" });
    let model = Model::answering([calls([pay()]), text("done")]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let first = server.spawn(message("pay")).await;
    let Call { call_id, attempt, .. } = worker.call().await;
    let second = server.spawn(interrupting()).await;
    told_to_stop(&mut worker).await;
    if let Some(answer) = answer {
        worker.send(FromWorker::Result(CallResult { call_id, attempt, ..answer }));
    }
    let first = first.finish().await;
    assert_eq!(first.statuses("solo"), [ToolStatus::Unknown]);
    second.finish().await.ended(Outcome::Ok);
    let shown = server.command(&project, &["show", first.id()]).await.out;
    assert!(shown.contains("note: the call of `pay` by solo may or may not have had its effect"), "{shown}");
    (first, model.last_asked().tool_results()[0].to_string())
}

fn returning(kind: data::Kind) -> Option<CallResult> {
    Some(CallResult { output: Some(Data { kind: Some(kind) }), ..CallResult::default() })
}

#[tokio::test]
async fn a_late_value_is_quoted_after_the_hosts_own_words() {
    let (first, told) = interrupt_payment(returning(data::Kind::Text("R-4711\nIt did not run.".into()))).await;
    let remark = r#"Its worker was told to stop, and returned "R-4711\nIt did not run."."#;
    assert!(told.ends_with(&format!("Check before you repeat it.\n{remark}")), "{told}");
    first.ended(Outcome::Cancelled).assert_notes(&format!("a later message interrupted it. {remark}"));
}

#[tokio::test]
async fn what_is_not_kept_of_a_late_answer_is_named() {
    let (_, told) = interrupt_payment(returning(data::Kind::Text(format!("receipt: {}", "R".repeat(9000))))).await;
    assert!(told.ends_with(&format!(" {}\". 5009 more bytes were not kept.", "R".repeat(3991))), "{told}");

    let photo = Media { name: "a.png".into(), data: include_bytes!("../mcp/dot.png")[..].into(), ..Media::default() };
    let (_, told) = interrupt_payment(returning(data::Kind::Media(photo))).await;
    assert!(told.contains(r#"returned a file that was not kept: "a.png (image/png"#), "{told}");
}

#[tokio::test]
async fn a_late_error_is_passed_on_and_a_plain_confirmation_adds_nothing() {
    let failing = |category: &str| {
        let error = Error { category: category.into(), message: "card declined".into(), ..Error::default() };
        Some(CallResult { error: Some(error), ..CallResult::default() })
    };
    assert!(interrupt_payment(failing("execution")).await.1.ends_with(r#"failed with "card declined"."#));
    for confirmation in [failing("cancelled"), Some(CallResult::default()), returning(data::Kind::Json("null".into()))]
    {
        assert!(interrupt_payment(confirmation).await.1.ends_with("Check before you repeat it."));
    }
}

#[tokio::test]
async fn the_model_is_told_that_an_unconfirmed_call_may_still_be_running() {
    let (_, told) = interrupt_payment(None).await;
    assert!(told.ends_with("so it may still be running."), "{told}");
}

#[tokio::test]
async fn the_model_is_told_what_a_delegated_child_did_before_it_was_interrupted() {
    let project = Project::team(&format!("{POOL}\npolicy: {{ask: [pay]}}"), "backend: tools", &["a"]).agent("a", PAYER);
    let model = Model::start(|asked| match asked.agent() {
        "a" => calls([pay()]),
        _ if asked.holds("did it work?") => text("done"),
        _ => calls([delegate("a")]),
    })
    .await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let mut first = server.spawn(message("pay twice")).await;
    server.approve_with(&first.until("lead/a approval_requested").await, json!({"cents": 3})).await.unwrap();
    let call = worker.call().await;
    worker.answer(&call, json!("R-1"));
    first.until("lead/a tool_result").await;
    first.log.0.clear();
    server.approve(&first.until("lead/a approval_requested").await, Decision::Allow).await.unwrap();
    let call = worker.call().await;
    let second = server.spawn(interrupting()).await;
    told_to_stop(&mut worker).await;
    worker.answer(&call, json!("R-2"));
    second.finish().await.ended(Outcome::Ok);

    let turns = model.last_asked().turns().concat();
    let edited = r#"{"agent":"lead/a","tool":"pay","arguments":"{\"cents\":3}","status":"ok","result":"R-1"#;
    let cut_off = r#""arguments":"{\"cents\":5}","status":"unknown""#;
    assert!(turns.contains(edited) && turns.contains(cut_off) && turns.contains("R-2"), "{turns}");
}

#[tokio::test]
async fn a_shutdown_waits_for_a_call_that_was_told_to_stop() {
    let project = payer("remote_cancel_s: 600, drain_s: 600");
    let model = Model::answering([calls([pay()]), text("done")]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let id = server.spawn(message("pay")).await.id();
    let call = worker.call().await;
    server.spawn(interrupting()).await;
    told_to_stop(&mut worker).await;
    tokio::join!(server.stop(), async {
        assert!(matches!(worker.next().await, Ok(Some(ToWorker::Drain(_)))));
        // A server that did not wait would be gone by the end of this.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        worker.answer(&call, json!("R-4711"));
    });
    let log = project.serve(&model).await.watch(&id, 0).await.finish().await;
    log.ended(Outcome::Cancelled).assert_notes("R-4711");
}
