//! Chains of models. No test here measures time: one that waited for `retry_s` or `first_token_s` would hang.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

const PATIENT: &str = "limits: {retry_s: 9000, connect_retry_s: 9000, first_token_s: 9000}";

/// `first` falls back to `second`. Each is the fields of an alias.
fn chain(first: &str, second: &str) -> Project {
    let models = format!("{{first: {{{first}, fallback: [second]}}, second: {{{second}}}}}");
    Project::coder(&format!("{PATIENT}\nllm: {{model: first, models: {models}}}"))
}

fn at(url: &str) -> String {
    format!("base_url: '{url}'")
}

fn soon_given_up(url: &str) -> String {
    format!("{}, fallback_after_s: 1", at(url))
}

fn models_asked(log: &Log) -> Vec<&str> {
    log.model_calls().into_iter().map(|(_, call)| &*call.model).collect()
}

#[tokio::test]
async fn a_dead_endpoint_is_waited_for_once() {
    let (_socket, refusing) = closed_port();
    // The kernel takes its connections, and nobody reads them.
    let frozen = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let frozen = format!("http://{}/v1", frozen.local_addr().unwrap());
    let failing = Model::answering([status(503, "overloaded").header("retry-after", "50")]).await;
    for dead in [&refusing, &frozen, &failing.url] {
        let backup = Model::playing([("solo", vec![calls([read("a.txt")])])]).await;
        let project = chain(&soon_given_up(dead), &at(&backup.url));
        let server = project.serve_without_model().await;

        let log = server.run(goal("g")).await;
        assert_eq!(
            (log.ended(Outcome::Ok).usage.unwrap().llm_calls, models_asked(&log)),
            (3, vec!["first", "second", "second"])
        );
        log.result().assert_notes("the model `second` took over from `first`");
        let names_second = |event: &&Event| matches!(&event.kind, Some(Kind::Fallback(to)) if to.model == "second");
        assert_eq!(log.0.iter().filter(names_second).count(), 2);
        assert_eq!(models_asked(&server.run(goal("g")).await), ["second", "second"]);
    }
}

#[tokio::test]
async fn a_failure_that_no_retry_can_mend_is_handed_over_at_once() {
    let backup = Model::answering([text("done")]).await;
    for failure in [status(401, "bad key"), status(429, "insufficient_quota"), status(400, "prompt is too long")] {
        let first = Model::answering([failure]).await;
        let project = chain(&format!("{}, fallback_after_s: 9000", at(&first.url)), &at(&backup.url));
        let log = project.serve_without_model().await.run(goal("g")).await;
        log.ended(Outcome::Ok).assert_notes("took over from `first`: the model server answered HTTP 4");
        assert_eq!(first.asked().len(), 1);
    }
}

#[tokio::test]
async fn a_slip_or_a_short_outage_stays_with_the_first_model() {
    let first = Model::answering([status(503, "a blip"), cut("too lo"), text("done")]).await;
    let project = chain(&format!("{}, fallback_after_s: 9000", at(&first.url)), &at(&closed_port().1));
    assert_eq!(models_asked(&project.serve_without_model().await.run(goal("g")).await), ["first", "first"]);
}

#[tokio::test]
async fn a_server_that_is_alive_and_slow_to_begin_is_waited_for() {
    let gate = Gate::default();
    let first = Model::answering([text("done").before_headers(&gate)]).await;
    let project = chain(&format!("{}, fallback_after_s: 4", at(&first.url)), &at(&closed_port().1));
    let server = project.serve_without_model().await;
    let run = server.spawn(goal("g")).await;
    first.until_probed(3).await;
    gate.open();
    assert_eq!(models_asked(&run.finish().await), ["first"]);
}

#[tokio::test]
async fn the_first_model_is_used_again_once_it_is_back() {
    let is_up = Arc::new(AtomicBool::new(false));
    let state = is_up.clone();
    let first = Model::start(move |_| if state.load(SeqCst) { text("first") } else { status(503, "down") }).await;
    let backup = Model::answering([text("second")]).await;
    let project = chain(&soon_given_up(&first.url), &at(&backup.url));
    let server = project.serve_without_model().await;
    assert_eq!(written(&server.run(goal("g")).await.result().output), "second");

    is_up.store(true, SeqCst);
    until("it is tried", async || (written(&server.run(goal("g")).await.result().output) == "first").then_some(()))
        .await;
    assert_eq!(models_asked(&server.run(goal("g")).await), ["first"]);
}

/// The first model fails the third turn only, so each model gets turns that the other wrote.
#[tokio::test]
async fn a_conversation_goes_from_any_api_to_any_other_and_back() {
    let work = |asked: &Asked| if asked.turn() < 5 { calls([read("a.txt")]).thinking("hm") } else { text("done") };
    let first = Model::start(move |asked| if asked.turn() == 3 { status(403, "not now") } else { work(asked) }).await;
    let second = Model::start(work).await;
    for (one, other) in APIS.into_iter().flat_map(|one| APIS.map(|other| (one, other))) {
        let project = chain(&format!("{}, api: {one}", at(&first.url)), &format!("{}, api: {other}", at(&second.url)));
        let log = project.serve_without_model().await.run(goal("g")).await;
        assert_eq!(models_asked(&log), ["first", "first", "first", "second", "first", "first"], "{one}, {other}");
        log.ended(Outcome::Ok);
        assert!(!second.asked().pop().unwrap().raw.to_string().contains("\"hm\""), "{one}, {other}");
    }
}

#[tokio::test]
async fn vertex_does_not_get_the_public_apis_signatures() {
    let public = Model::answering([calls([read("a.txt")]), status(403, "not now")]).await;
    let vertex = Model::answering([text("done")]).await;
    let on_vertex = at(&format!("{}/projects/p/locations/l/publishers/google", vertex.url));
    let project =
        chain(&format!("{}, api: gemini, name: m", at(&public.url)), &format!("{on_vertex}, api: gemini, name: m"));
    project.serve_without_model().await.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(vertex.asked()[0].raw["contents"][1]["parts"][0]["thoughtSignature"], STAND_IN);
}

#[tokio::test]
async fn a_restart_repeats_no_call_of_a_chain_even_if_the_chain_is_gone() {
    let first = Model::start(|asked| if asked.turn() == 1 { status(403, "not now") } else { held() }).await;
    let backup = Model::answering([calls([write("b.txt", "once")])]).await;
    let project = chain(&at(&first.url), &at(&backup.url));
    let server = project.serve_without_model().await;
    let id = server.spawn(goal("g")).await.id();
    first.holding(1).await;
    server.crash().await;

    let later = Model::answering([text("done")]).await;
    project.set_header(WORKSPACE);
    let log = project.serve(&later).await.watch(&id, 0).await.finish().await;
    log.result().assert_notes("the model `second` took over");
    assert_eq!((log.statuses("solo").len(), later.asked().len(), later.asked()[0].turn()), (1, 1, 2));
}

#[tokio::test]
async fn each_model_of_a_chain_is_charged_at_its_own_price_and_within_the_budget() {
    let first = Model::answering([status(403, "not now")]).await;
    let backup = Model::answering([text("done")]).await;
    let priced = |url: &str, price: u32| format!("{}, prices: {{input: {price}, output: {price}}}", at(url));
    let project = chain(&priced(&first.url, 1), &priced(&backup.url, 100));
    let server = project.serve_without_model().await;
    assert_eq!(server.run(goal("g")).await.ended(Outcome::Ok).usage.unwrap().cost_micro_usd, 1500);

    let budget = Some(Budget { max_llm_calls: Some(1), ..Budget::default() });
    assert_eq!(server.run(SpawnRequest { budget, ..goal("g") }).await.ended(Outcome::Failed).code(), "budget_exceeded");
    assert_eq!(backup.asked().len(), 1);
}

#[tokio::test]
async fn a_model_with_a_bad_key_is_not_asked_at_every_turn() {
    for refusal in [
        status(401, "bad key"),
        status(400, r#"{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}"#),
        status(400, "Your credit balance is too low to access the API."),
        status(403, r#"{"error": {"type": "permission_error"}}"#),
    ] {
        let first = Model::answering([refusal]).await;
        let backup = Model::playing([("solo", vec![calls([read("a.txt")])])]).await;
        let project = chain(&format!("{}, fallback_after_s: 9000", at(&first.url)), &at(&backup.url));
        let log = project.serve_without_model().await.run(goal("g")).await;
        assert_eq!(models_asked(&log), ["first", "second", "second"]);
    }
}

#[tokio::test]
async fn one_models_rate_limit_does_not_hold_up_its_fallback_on_the_same_endpoint() {
    let limited = status(429, "rate limit").header("retry-after", "5000");
    let model = Model::start(move |asked| if asked.raw["model"] == "first" { limited.clone() } else { text("done") });
    let model = model.await;
    let log = chain(&soon_given_up(&model.url), &at(&model.url)).serve_without_model().await.run(goal("g")).await;
    assert_eq!(models_asked(&log), ["first", "second"]);
}

/// The second server takes any length, as one does that cuts a prompt in silence.
#[tokio::test]
async fn a_fallback_is_sent_no_more_than_its_window() {
    for refusal in [status(401, "bad key"), status(403, "not now")] {
        let work = |asked: &Asked| if asked.turn() < 12 { calls([read("page.txt")]) } else { text("done") };
        let first = Model::start(move |asked| if asked.turn() < 9 { work(asked) } else { refusal.clone() }).await;
        let second = Model::start(work).await;
        let project = chain(&at(&first.url), &format!("{}, context_window: 5000", at(&second.url)))
            .file("repo/page.txt", "a line of a page\n".repeat(241));
        let log = project.serve_without_model().await.run(goal("g")).await;
        log.ended(Outcome::Ok).assert_notes("to fit the model's context window");
        let sizes: Vec<usize> = second.asked().iter().map(|asked| asked.body["messages"].to_string().len()).collect();
        assert!(sizes.len() == 4 && sizes.iter().all(|bytes| *bytes < 20_000), "{sizes:?}");
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_made_shorter_goes_to_the_next_model() {
    let first = Model::answering([text(""), status(400, "prompt is too long")]).await;
    let backup = Model::answering([text("done")]).await;
    chain(&at(&first.url), &at(&backup.url)).serve_without_model().await.run(goal("g")).await.ended(Outcome::Ok);
}
