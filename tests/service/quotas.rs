//! Quotas, and the usage that they go by. Each of the mock's answers has 10 tokens in and 5 out.

use std::time::Duration;

use tonic_types::StatusExt;

use crate::support::*;

const PRICED: &str = "llm: {model: m, models: {m: {prices: {input: 1, output: 4}}}}";

async fn done() -> Model {
    keep_clear_of_midnight().await;
    Model::answering([text("done")]).await
}

/// Each row as its values, then its runs, calls and tokens.
fn rows(usage: &GetUsageResponse) -> Vec<String> {
    let row = |row: &UsageSum| {
        let values: Vec<_> = row.group.values().map(String::as_str).collect();
        format!("{} {} {} {}", values.join("/"), row.runs, row.llm_calls, row.input_tokens + row.output_tokens)
    };
    usage.rows.iter().map(row).collect()
}

/// Each quota as its value, then the tokens that are used and left.
fn quotas(usage: &GetUsageResponse) -> Vec<(&str, u64, u64)> {
    usage.quotas.iter().map(|quota| (&*quota.value, quota.tokens.unwrap().used, quota.tokens.unwrap().left)).collect()
}

#[tokio::test]
async fn a_spent_quota_refuses_spawns_also_after_its_runs_are_deleted_and_the_server_has_crashed() {
    let project = Project::solo("quotas: [{per: label.customer, window: day, max_tokens: 30}]");
    let model = done().await;
    let server = project.serve(&model).await;
    let source = server.run(of_customer("acme")).await;
    let second = server.run(of_customer("acme")).await;
    server.delete(second.id()).await.unwrap();
    server.crash().await;

    let server = project.serve(&model).await;
    let status = server.client().spawn(of_customer("acme")).await.unwrap_err();
    assert!(
        status.message().starts_with("the quota of 30 tokens per day for runs with the label `customer=acme` is spent")
    );
    assert_eq!(refused::<()>(Err(status.clone())), (Code::ResourceExhausted, "QUOTA_EXCEEDED".into(), String::new()));
    let resets = std::time::UNIX_EPOCH.elapsed().unwrap() + retry_delay::<()>(Err(status));
    assert!(resets.as_secs() % 86_400 < 120, "it is retried at midnight in UTC");
    assert_eq!(reason(server.fork(fork_at(source.id(), 2)).await), "QUOTA_EXCEEDED");
    assert_eq!(reason(server.rerun(rerun_of(source.id())).await), "QUOTA_EXCEEDED");

    server.run(of_customer("other")).await.ended(Outcome::Ok);
    server.run(goal("no label")).await.ended(Outcome::Ok);
    server.run(of_customer("")).await.ended(Outcome::Ok);
    assert_eq!(reason(server.client().spawn(goal("no label")).await), "QUOTA_EXCEEDED");
    assert_eq!(
        quotas(&server.usage(grouped_by(&[])).await.unwrap()),
        [("", 30, 0), ("acme", 30, 0), ("other", 15, 15)]
    );
}

#[tokio::test]
async fn twenty_chats_at_once_spend_one_allowance() {
    let project =
        Project::solo(&format!("{PRICED}\nquotas: [{{per: label.customer, window: month, max_cost_usd: 0.0001}}]"));
    let model = done().await;
    let server = project.serve(&model).await;
    let chat = async |_| Some(Following::from(server.client().spawn(of_customer("acme")).await.ok()?).finish().await);
    let logs: Vec<Log> = futures::future::join_all((0..20).map(chat)).await.into_iter().flatten().collect();
    // A call costs 30 micro-dollars, and the fourth begins with 10 left.
    assert_eq!(model.asked().len(), 4);
    for log in logs.iter().filter(|log| log.result().outcome() != Outcome::Ok) {
        assert_eq!((log.ended(Outcome::Failed).code(), log.paths("refused")), ("quota_exceeded", vec!["solo"]));
    }
    let left = server.usage(grouped_by(&[])).await.unwrap().quotas[0].cost_micro_usd.unwrap();
    assert_eq!(left, QuotaAmount { max: 100, used: 120, left: 0 });
}

#[tokio::test]
async fn calls_run_side_by_side_while_a_quota_has_room_for_them_all() {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 20000}]");
    let gate = Gate::default();
    let model = Model::answering([text("done").until(&gate)]).await;
    let server = project.serve(&model).await;
    let runs = futures::future::join_all((0..10).map(|_| server.spawn(goal("g")))).await;
    // Each reserves its input and 4,096 tokens.
    model.holding(5).await;
    server.cancel(&runs[9].id()).await;
    gate.open();
    for run in runs.into_iter().take(9) {
        run.finish().await.ended(Outcome::Ok);
    }
    assert_eq!(model.most_open(), 5);
}

#[tokio::test]
async fn an_answer_that_runs_on_is_cut_off_once_the_quota_is_gone() {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 6000}]");
    let model = Model::answering([text("word ".repeat(50_000))]).await;
    let server = project.serve(&model).await;
    assert_eq!(server.run(goal("g")).await.ended(Outcome::Failed).code(), "quota_exceeded");
    assert!(server.usage(grouped_by(&[])).await.unwrap().quotas[0].tokens.unwrap().used < 12_000);
}

#[tokio::test]
async fn a_correction_is_not_asked_for_once_the_answer_before_it_has_spent_the_quota() {
    keep_clear_of_midnight().await;
    let project = Project::new("quotas: [{per: principal, window: day, max_tokens: 50000}]")
        .agent("solo", "kind: llm\noutput_schema: N")
        .file("schemas/N.json", r#"{"type": "object"}"#);
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 49_990}});
    let costly =
        stream([chunk(json!({"content": "No JSON."}), Some("stop")), format!("data: {usage}\n\ndata: [DONE]\n\n")]);
    let model = Model::start(move |_| costly.clone()).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert_eq!((log.result().code(), model.asked().len()), ("quota_exceeded", 1));
}

#[tokio::test]
async fn a_review_counts_and_a_fork_or_a_rerun_pays_only_for_its_own_calls() {
    let project = Project::solo(PRICED);
    let model = Model::playing([("@review", vec![verdict("approve")])]).await;
    let server = project.serve(&model).await;
    let mut request = goal("g");
    request.assignment.as_mut().unwrap().review = true;
    let source = server.run(request).await;
    let mut logged = UsageSum::default();
    source.add_to(&mut logged);
    assert_eq!((logged.llm_calls, logged.cost_micro_usd), (2, 60));
    assert_eq!(server.usage(grouped_by(&[])).await.unwrap().total.unwrap(), logged);

    server.rerun(rerun_of(source.id())).await.unwrap().finish().await;
    server.fork(fork_at(source.id(), source.seqs("solo/@review llm_call")[0])).await.unwrap().finish().await;
    let total = server.usage(grouped_by(&[])).await.unwrap().total.unwrap();
    assert_eq!((total.runs, total.llm_calls, total.cost_micro_usd, model.asked().len()), (3, 3, 90, 3));
}

#[tokio::test]
async fn live_runs_are_bounded_and_a_sleeping_one_does_not_count() {
    let project =
        Project::solo(&format!("limits: {{{SOON_ASLEEP}}}\nquotas: [{{per: label.customer, max_live_runs: 3}}]"));
    let model =
        Model::start(|asked| if asked.offered().is_empty() { held() } else { calls([ask_user("Which?")]) }).await;
    let server = Server::start(&mut project.telling_of_sleep(&model)).await;
    let asleep = server.spawn(SpawnRequest { interactive: true, ..of_customer("acme") }).await.id();
    server.until_asleep(&asleep, 1).await;

    let spawn = async |_| server.client().spawn(of_customer("acme")).await;
    let (admitted, refused): (Vec<_>, Vec<_>) =
        futures::future::join_all((0..12).map(spawn)).await.into_iter().partition(Result::is_ok);
    assert_eq!(admitted.len(), 3);
    assert!(refused.into_iter().all(|refusal| retry_delay(refusal) == Duration::from_secs(1)));
    server.spawn(of_customer("other")).await;
    assert_eq!(server.usage(grouped_by(&[])).await.unwrap().quotas[0].live_runs.unwrap().used, 3);

    server.cancel(&server.runs().await[1].run_id).await;
    server.spawn(of_customer("acme")).await;
    let facts = spawn(0).await.unwrap_err().get_details_error_info().unwrap().metadata;
    assert_eq!(json!(facts), json!({"per": "label.customer", "value": "acme", "limit": "max_live_runs"}));
    let logged = || server.log.lock().unwrap().matches("a quota refuses work").count();
    eventually("the refusals are logged", || (logged() > 0).then_some(())).await;
}

#[tokio::test]
async fn messages_that_wait_in_a_conversation_are_no_further_live_runs() {
    let project = Project::solo(&format!("limits: {{{SOON_ASLEEP}}}\nquotas: [{{per: principal, max_live_runs: 1}}]"));
    let model =
        Model::start(|asked| if asked.offered().is_empty() { held() } else { calls([ask_user("Which?")]) }).await;
    let server = Server::start(&mut project.telling_of_sleep(&model)).await;
    let asleep = server.spawn(SpawnRequest { interactive: true, ..message("first") }).await;
    server.until_asleep(&asleep.id(), 1).await;
    let second = server.spawn(message("second")).await;
    for text in ["third", "fourth"] {
        server.spawn(message(text)).await;
    }
    server.cancel(&second.id()).await.ended(Outcome::Cancelled);
    server.spawn(goal("another user's")).await;
    assert_eq!(reason(server.client().spawn(goal("one too many")).await), "QUOTA_EXCEEDED");
    server.spawn(SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..message("never mind") }).await;
    asleep.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn attempts_that_fail_after_they_were_billed_stay_within_the_quota() {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 40000}]");
    let model = Model::start(|_| stream([chunk(json!({"content": "word ".repeat(2400)}), None)])).await;
    let server = project.serve(&model).await;
    let runs = futures::future::join_all((0..6).map(|_| server.spawn(goal("g")))).await;
    for run in runs {
        assert_eq!(run.finish().await.ended(Outcome::Failed).code(), "quota_exceeded");
    }
    // An attempt is about 3,000 tokens.
    let used = quotas(&server.usage(grouped_by(&[])).await.unwrap())[0].1;
    assert!((40_000..50_000).contains(&used), "{used}");
}

#[tokio::test]
async fn one_dropped_stream_does_not_fail_a_call_that_takes_most_of_a_quota() {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 12000}]");
    let model = Model::answering([stream([chunk(json!({"content": "word"}), None)]), text("done")]).await;
    project.serve(&model).await.run(goal(&"word ".repeat(5600))).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn calls_that_wait_for_their_own_quota_hold_none_of_a_shared_one() {
    keep_clear_of_midnight().await;
    let project = Project::solo(
        "quotas: [{per: principal, window: day, max_tokens: 4000, only: [a]}, {per: label.team, window: day, max_tokens: 20000}]",
    );
    let model = Model::start(|asked| if asked.holds("slow") { held() } else { text("done") }).await;
    let server = project.serve_to(&model, &[("a", "principal: a"), ("b", "principal: b")]).await;
    let a = server.as_caller("a").await;
    for _ in 0..12 {
        a.spawn(goal("slow")).await.until("solo started").await;
    }
    server.as_caller("b").await.run(goal("quick")).await.ended(Outcome::Ok);
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn principals_take_turns_at_a_quota_that_they_share() {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: label.team, window: day, max_tokens: 4000}]");
    let gate = Gate::default();
    let model = Model::answering([text("done").until(&gate)]).await;
    let server = project.serve_to(&model, &[("a", "principal: a"), ("b", "principal: b")]).await;
    let a = server.as_caller("a").await;
    for _ in 0..30 {
        a.spawn(goal("bulk")).await.until("solo started").await;
    }
    let mut run = server.as_caller("b").await.spawn(goal("urgent")).await;
    run.until("solo started").await;
    gate.open();
    run.finish().await.ended(Outcome::Ok);
    assert!(model.asked().iter().take(15).any(|asked| asked.holds("urgent")));
}

#[tokio::test]
async fn usage_is_kept_by_a_label_with_no_quota_and_can_be_read_once_it_is_no_longer_named() {
    let project = Project::solo("usage: {labels: [customer]}");
    let model = done().await;
    let server = project.serve_to(&model, &[("x", "principal: p, labels: {customer: x}")]).await;
    let caller = server.as_caller("x").await;
    caller.run(goal("g")).await;
    project.set_header("");
    server.reload().await;
    caller.run(goal("g")).await;
    assert_eq!(rows(&caller.usage(grouped_by(&["label.customer"])).await.unwrap()), [" 1 1 15", "x 1 1 15"]);
}

#[tokio::test]
async fn a_token_for_one_customer_is_not_shown_the_quotas_of_principals() {
    let header =
        "quotas: [{per: principal, window: day, max_tokens: 100}, {per: label.customer, window: day, max_tokens: 50}]";
    let project = Project::solo(header);
    let model = done().await;
    let tokens = [("shop", "principal: shop"), ("x", "principal: admin, may: [see_all], labels: {customer: x}")];
    let server = project.serve_to(&model, &tokens).await;
    for customer in ["x", "y"] {
        server.as_caller("shop").await.run(of_customer(customer)).await;
    }
    for principal in ["", "shop"] {
        let request = GetUsageRequest { principal: principal.into(), ..grouped_by(&["principal"]) };
        let usage = server.as_caller("x").await.usage(request).await.unwrap();
        assert_eq!((rows(&usage), quotas(&usage)), (vec!["shop 1 1 15".to_owned()], vec![("x", 15, 35)]));
    }
}

#[tokio::test]
async fn a_reload_changes_quotas_for_runs_that_have_begun_and_finds_what_a_principal_has_used() {
    keep_clear_of_midnight().await;
    let project = Project::team("", "strategy: sequential\nsynthesize: false", &["first", "second"]);
    let gate = Gate::default();
    let model = Model::playing([("first", vec![text("done").until(&gate)])]).await;
    let server = project.serve(&model).await;
    server.run(profile("second")).await;
    let run = server.spawn(goal("g")).await;
    model.holding(1).await;
    project.set_header("quotas: [{per: principal, window: day, max_tokens: 30}]");
    server.reload().await;
    gate.open();
    assert_eq!(run.finish().await.result_of("lead/second").code(), "quota_exceeded");

    let tiers = "{per: principal, window: day, max_tokens: 30, except: ['def*']}, \
                 {per: principal, window: day, max_tokens: 45, only: [default]}";
    project.set_header(&format!("quotas: [{tiers}]"));
    server.reload().await;
    server.run(profile("second")).await.ended(Outcome::Ok);
    assert_eq!(reason(server.client().spawn(goal("g")).await), "QUOTA_EXCEEDED");
}

/// Starts ten runs under a quota that has room for one call at a time, and then reloads with `quota`.
async fn reloaded_while_nine_calls_wait(quota: &str, gate: &Gate) -> (Project, Model, Server, Vec<Following>) {
    keep_clear_of_midnight().await;
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 4000}]");
    let model = Model::answering([text("done").until(gate)]).await;
    let server = project.serve(&model).await;
    let mut runs = Vec::new();
    for _ in 0..10 {
        runs.push_mut(server.spawn(goal("g")).await).until("solo started").await;
    }
    model.holding(1).await;
    project.set_header(&format!("quotas: [{quota}]"));
    server.reload().await;
    (project, model, server, runs)
}

/// Another window is another account, as the next day is.
#[tokio::test]
async fn calls_that_wait_go_by_a_lower_quota_or_by_another_window() {
    for window in ["day", "month"] {
        let gate = Gate::default();
        let quota = format!("{{per: principal, window: {window}, max_tokens: 30}}");
        let (_project, model, _server, runs) = reloaded_while_nine_calls_wait(&quota, &gate).await;
        gate.open();
        let logs = futures::future::join_all(runs.into_iter().map(Following::finish)).await;
        let refused = logs.iter().filter(|log| !log.paths("refused").is_empty()).count();
        // Two calls spend it. The one in flight had reserved nothing in another window, so there a third may begin.
        let most = if window == "day" { 2 } else { 3 };
        assert!((2..=most).contains(&model.asked().len()), "{window}: {}", model.asked().len());
        assert_eq!(refused + model.asked().len(), 10);
    }
}

#[tokio::test]
async fn calls_that_wait_begin_once_their_quota_is_raised() {
    let quota = "{per: principal, window: day, max_tokens: 1000000}";
    let (_project, model, _server, _runs) = reloaded_while_nine_calls_wait(quota, &Gate::default()).await;
    model.holding(10).await;
    assert_eq!(model.asked().len(), 10);
}

#[tokio::test]
async fn a_model_with_no_prices_is_not_called_under_a_quota_on_cost() {
    let project = Project::solo("quotas: [{per: principal, window: day, max_cost_usd: 5}]");
    let model = done().await;
    let server = project.serve(&model).await;
    assert_eq!(server.run(goal("g")).await.ended(Outcome::Failed).code(), "no_price");
    assert!(model.asked().is_empty() && project.tenter(&["lint", ".", "--strict"]).await.code == 1);
}

#[tokio::test]
async fn a_command_on_a_servers_data_folder_shares_its_quota() {
    let project = Project::solo("quotas: [{per: principal, window: day, max_tokens: 40}]");
    let model = done().await;
    let mut serving = project.serving(&model);
    let server = Server::start(serving.env_remove("TENTER_DATABASE")).await;
    server.run(goal("g")).await.ended(Outcome::Ok);
    let run = async || project.tenter(&["run", ".", "g", "--llm-url", &model.url]).await;
    assert_eq!(run().await.code, 0);
    server.run(goal("g")).await.ended(Outcome::Ok);
    let refused = run().await;
    assert!(refused.code == 1 && refused.err.contains("the quota of 40 tokens per day"), "{refused}");
}

#[tokio::test]
async fn usage_is_summed_as_asked_and_shown_only_to_those_whose_it_is() {
    let header = "llm: {model: m}\nquotas: [{per: principal, window: day, max_tokens: 100}, {per: label.customer, window: month, max_tokens: 50}]";
    let project = Project::solo(header).agent("other", "kind: llm\nmodel: n");
    let model = done().await;
    let tokens = [
        ("a", "principal: a"),
        ("b", "principal: b, labels: {customer: y}"),
        ("ops", "principal: ops, may: [see_all]"),
    ];
    let server = project.serve_to(&model, &tokens).await;
    let (a, b, ops) = (server.as_caller("a").await, server.as_caller("b").await, server.as_caller("ops").await);
    assert_eq!(quotas(&b.usage(grouped_by(&[])).await.unwrap()), [("b", 0, 100), ("y", 0, 50)]);
    for (caller, name, customer) in [(&a, "solo", "x"), (&a, "other", "x"), (&b, "solo", "y")] {
        caller.run(SpawnRequest { profile: name.into(), ..of_customer(customer) }).await;
    }

    let sums = async |names| rows(&ops.usage(grouped_by(names)).await.unwrap());
    assert_eq!(sums(&["principal", "profile"]).await, ["a/other 1 1 15", "a/solo 1 1 15", "b/solo 1 1 15"]);
    assert_eq!(sums(&["model"]).await, [" 3 0 0", "m 0 2 30", "n 0 1 15"]);
    assert_eq!(sums(&["label.customer"]).await, ["x 2 2 30", "y 1 1 15"]);
    assert!(sums(&["month"]).await[0].ends_with("-01T00:00:00Z 3 3 45"));
    let own = a.usage(grouped_by(&["principal"])).await.unwrap();
    assert_eq!((rows(&own), quotas(&own)), (vec!["a 2 2 30".to_owned()], vec![("a", 30, 70), ("x", 30, 20)]));
    let of_y = GetUsageRequest { labels: of_customer("y").labels, ..Default::default() };
    assert_eq!(quotas(&a.usage(of_y.clone()).await.unwrap()), [("a", 30, 70)]);
    assert_eq!(ops.usage(of_y).await.unwrap().total.unwrap().runs, 1);
    assert_eq!(reason(a.usage(GetUsageRequest { principal: "b".into(), ..Default::default() }).await), "NOT_PERMITTED");

    let at = |seconds| Some(prost_types::Timestamp { seconds: seconds_from_now(seconds), nanos: 0 });
    let past = ops.usage(GetUsageRequest { end_time: at(-7200), ..Default::default() }).await.unwrap();
    assert_eq!((past.total.unwrap().runs, past.end_time.unwrap().seconds % 3600), (0, 0));
    for (request, field) in [
        (grouped_by(&["label.team"]), "group_by"),
        (grouped_by(&["models"]), "group_by"),
        (GetUsageRequest { start_time: at(0), end_time: at(-1), ..Default::default() }, "end_time"),
        (GetUsageRequest { labels: [("team".into(), "t".into())].into(), ..Default::default() }, "labels.team"),
    ] {
        assert_eq!(refused(ops.usage(request).await), (Code::InvalidArgument, "INVALID_FIELD".into(), field.into()));
    }

    let whole = ops.usage(grouped_by(&["model"])).await.unwrap();
    let mut request = GetUsageRequest { page_size: 2, ..grouped_by(&["model"]) };
    let mut joined = GetUsageResponse { rows: Vec::new(), quotas: Vec::new(), ..whole.clone() };
    for _ in 0..4 {
        let page = ops.usage(request.clone()).await.unwrap();
        joined.rows.extend(page.rows);
        joined.quotas.extend(page.quotas);
        request.page_token = page.next_page_token;
    }
    assert_eq!((joined, &*request.page_token), (whole, ""));

    let shown =
        server.command(&project, &["usage", "--group-by", "profile", "--token", "the-secret-token-of-a"]).await.out;
    let lines: Vec<String> = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(lines[1..4], ["other 1 1 10 5 $0.000000", "solo 1 1 10 5 $0.000000", "total 2 2 20 10 $0.000000"]);
    assert!(lines[6].starts_with("principal a 100 tokens per day 30 70 20"), "{shown}");
}

#[tokio::test]
async fn the_command_line_says_when_it_has_summed_a_wider_range_than_was_asked_for() {
    let project = Project::solo("");
    let server = project.serve(&done().await).await;
    let remark =
        async |start, end| server.command(&project, &["usage", "--start-time", start, "--end-time", end]).await.err;
    let said = remark("2026-01-01T00:00:00+05:30", "2026-02-01T00:00:00+05:30").await;
    assert!(said.contains("from 2025-12-31T18:00:00Z until 2026-01-31T19:00:00Z"), "{said}");
    assert_eq!(remark("2026-01-01T00:00:00+01:00", "2026-02-01T00:00:00+01:00").await, "");
}

#[tokio::test]
async fn a_quota_that_is_written_wrongly_is_refused_with_its_place() {
    for (quota, words) in [
        ("{per: customer, window: day, max_tokens: 1}", "such as `label.customer`"),
        ("{per: principal, max_tokens: 1}", "needs a `window`"),
        ("{per: principal, window: day}", "limits nothing"),
        ("{per: principal, window: week, max_tokens: 1}", "month"),
        ("{per: principal, window: day, max_token: 1}", "max_tokens"),
        ("{per: principal, window: day, max_cost_usd: -1}", "max_cost_usd"),
        ("{per: principal, window: day, max_tokens: 1, max_cost_usd: }", "`max_cost_usd` has no value"),
        ("{per: principal, max_live_runs: 1, only: }", "`only` has no value"),
    ] {
        let failed = Project::solo(&format!("quotas:\n  - {quota}")).tenter(&["lint", "."]).await;
        let said = format!("{}{}", failed.out, failed.err);
        assert!(failed.code != 0 && said.contains(words) && said.contains("fabric.md:3"), "{quota}: {failed}");
        assert!(!quota.contains("week") || !said.contains("needs a `window`"), "{failed}");
    }
}
