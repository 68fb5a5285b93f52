//! Model servers as they really are, the Messages API, rate limits and prices.

use crate::support::*;

fn event(payload: Json) -> String {
    format!("event: {}\ndata: {payload}\n\n", payload["type"].as_str().unwrap())
}

/// Each block is its start, then its deltas.
fn message(blocks: &[&[Json]], stop_reason: &str) -> Vec<String> {
    let usage = json!({"input_tokens": 7, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1});
    let mut events =
        vec![json!({"type": "message_start", "message": {"id": "m", "usage": usage}}), json!({"type": "ping"})];
    for (index, block) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block[0]}));
        events.extend(
            block[1..].iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
    }
    let ending = |tokens| json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": tokens}});
    events.into_iter().chain([ending(4), ending(9), json!({"type": "message_stop"})]).map(event).collect()
}

fn saying(text: &str) -> Vec<String> {
    message(&[&[json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text})]], "end_turn")
}

#[tokio::test]
async fn anthropic_gets_its_thinking_back_untouched_also_after_a_crash_and_a_steer_after_the_results() {
    let prices = "{input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}";
    let header =
        format!("llm: {{api: anthropic, api_key: a-secret-key, model: m, models: {{m: {{prices: {prices}}}}}}}");
    let project = Project::new(&header).agent("solo", "kind: llm\nreasoning: high\nuse: [read_value]");
    let thinking = [
        json!({"type": "thinking", "thinking": ""}),
        json!({"type": "thinking_delta", "thinking": "hm"}),
        json!({"type": "signature_delta", "signature": "sig"}),
    ];
    let redacted = [json!({"type": "redacted_thinking", "data": "opaque"})];
    let call = [json!({"type": "tool_use", "id": "t1", "name": "read_value", "input": {}})];
    let model = Model::answering(vec![
        stream(message(&[&thinking, &call, &redacted], "tool_use")),
        stream(saying("x")).until(&Gate::default()),
        stream(saying("done")),
    ])
    .await
    .lenient();
    let server = project.serve(&model).await;
    let id = server.spawn(goal("g")).await.id();
    model.holding(1).await;
    server.steer(&id, "a steer", false).await.unwrap().next().await;
    server.crash().await;
    let server = project.serve(&model).await;
    let log = server.watch(&id, 0).await.finish().await;
    let prompt = server.prompt(&id, log.model_calls()[2].0).await.unwrap();
    let shown = json!({"id": "t1", "type": "function", "function": {"name": "read_value", "arguments": "{}"}});
    assert_eq!(prompt["messages"][2], json!({"role": "assistant", "content": "", "tool_calls": [shown]}));

    assert_eq!(written(&log.ended(Outcome::Ok).output), "done");
    let Asked { raw: body, headers, .. } = model.asked().pop().unwrap();
    let cached = json!({"type": "ephemeral"});
    assert_eq!(
        body["messages"][1]["content"],
        json!([{"type": "thinking", "thinking": "hm", "signature": "sig"}, call[0], redacted[0]])
    );
    assert_eq!(body["messages"][2]["content"][0]["tool_use_id"], "t1");
    assert_eq!(body["messages"][2]["content"][1], json!({"type": "text", "text": "a steer", "cache_control": cached}));
    assert_eq!((&body["system"][0]["cache_control"], &body["output_config"]["effort"]), (&cached, &json!("high")));
    assert!(body["thinking"]["type"] == "adaptive" && body["temperature"].is_null() && body["max_tokens"].is_u64());
    assert!(headers["x-api-key"] == "a-secret-key" && !headers.contains_key("authorization"));
    let Some(Kind::LlmResult(first)) = &log.0.iter().find(|event| brief(event) == "solo llm_result").unwrap().kind
    else {
        panic!()
    };
    assert_eq!((first.input_tokens, first.output_tokens, first.cost_micro_usd), (127, 9, 21 + 135 + 30 + 75));
}

#[tokio::test]
async fn anthropic_is_asked_again_when_it_is_overloaded_or_stops_short() {
    let project = Project::new("llm: {api: anthropic}").agent("solo", "kind: llm\nreasoning: budget_2000");
    let mut short = saying("half");
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error"}});
    short.pop();
    let model = Model::answering(vec![
        stream([event(overloaded.clone())]),
        status(529, overloaded),
        stream(short),
        stream(saying("whole")),
    ])
    .await;
    let log = project.serve(&model).await.run(goal("g")).await;

    assert_eq!((written(&log.ended(Outcome::Ok).output), log.result().usage.unwrap().llm_calls), ("whole", 1));
    assert_eq!(model.asked()[3].raw["thinking"], json!({"type": "enabled", "budget_tokens": 2000}));
}

#[tokio::test]
async fn each_way_that_servers_bend_the_protocol_gives_the_same_answer_and_usage() {
    let data = |payload: Json| format!("data: {payload}\n\n");
    let said = chunk(json!({"content": "ok"}), None);
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
    let whole = json!({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage});
    let answers = [
        stream([": OPENROUTER PROCESSING\n\n: keep-alive\n\n".into(), said.clone(), ending("stop")]),
        stream([data(json!({"choices": [], "id": "", "model": "", "obfuscation": "x"})), said.clone(), ending("stop")]),
        stream([said.clone(), data(json!({"choices": [{"delta": null, "finish_reason": "stop"}], "usage": usage}))]),
        stream([
            chunk(json!({"content": null, "tool_calls": null, "reasoning": "hm"}), None),
            said.clone(),
            ending("stop"),
        ]),
        stream([format!("{said}{}", ending("stop")).replace('\n', "\r\n")]),
        status(200, format!("\n\n\n{whole}")),
    ];
    let project = Project::solo("");
    let model = Model::answering(answers.clone()).await;
    let server = project.serve(&model).await;
    for i in 0..answers.len() {
        let log = server.run(goal("g")).await;
        assert_eq!(
            (written(&log.ended(Outcome::Ok).output), log.result().usage.unwrap().input_tokens),
            ("ok", 10),
            "{i}"
        );
    }
    assert_eq!(model.asked().len(), answers.len());
}

#[tokio::test]
async fn comments_are_no_progress_and_a_servers_advice_on_retrying_is_taken() {
    let project = Project::solo("llm: {timeout_s: 0.2, max_tokens_field: max_tokens, max_output_tokens: 50}");
    let model = Model::answering(vec![
        stream([": keep-alive\n\n".into(), String::from(":")]).until(&Gate::default()),
        status(400, "odd").header("x-should-retry", "true"),
        status(200, json!({"error": {"code": "502", "message": "upstream"}})),
        status(500, "final").header("x-should-retry", "false"),
    ])
    .await;
    let log = project.serve(&model).await.run(goal("g")).await;
    assert!(log.ended(Outcome::Failed).summary.contains("final"));
    assert!(model.asked()[0].body["max_tokens"] == 50 && model.asked()[0].body["max_completion_tokens"].is_null());
}

#[tokio::test]
async fn a_rate_limit_holds_back_every_run_on_that_endpoint_and_no_other() {
    let limited = Model::answering(vec![status(429, "slow down").header("retry-after", "500"), text("done")]).await;
    let other = Model::answering(vec![text("done")]).await;
    let aliases =
        format!("{{a: {{base_url: '{0}'}}, b: {{base_url: '{0}'}}, c: {{base_url: '{1}'}}}}", limited.url, other.url);
    let project = Project::new(&format!("llm: {{models: {aliases}}}"));
    let project =
        ["a", "b", "c"].iter().fold(project, |project, name| project.agent(name, &format!("kind: llm\nmodel: {name}")));
    let server = project.serve_without_model().await;
    let _first = server.spawn(profile("a")).await;
    eventually("the refusal", || server.log.lock().unwrap().contains("will be retried").then_some(())).await;

    let second = server.spawn(profile("b")).await;
    server.run(profile("c")).await.ended(Outcome::Ok);
    assert_eq!(server.cancel(&second.id()).await.result().usage.unwrap().llm_calls, 0);
    assert_eq!(limited.asked().len(), 1);
}

#[tokio::test]
async fn a_cost_budget_caps_the_output_ends_the_run_and_needs_a_price() {
    let header = "llm: {models: {priced: {prices: {input: 1, output: 100}}}}\nbudget: {max_cost_usd: 0.0014}";
    let project =
        Project::new(header).agent("solo", "kind: llm\nmodel: priced\nuse: [read_value]").agent("free", "kind: llm");
    let model = Model::start(|asked| calls([("read_value", json!({"key": asked.turn().to_string()}))])).await;
    let server = project.serve(&model).await;

    let log = server.run(profile("solo")).await;
    assert_eq!(log.ended(Outcome::Failed).causes(), ["budget.max_cost_usd budget_exceeded"]);
    assert!((1020..=1400 + 500).contains(&log.result().usage.unwrap().cost_micro_usd));
    assert!(model.asked()[0].body["max_completion_tokens"].as_u64().unwrap() < 14);
    assert_eq!(server.run(profile("free")).await.ended(Outcome::Failed).code(), "no_price");
    assert!(model.asked_by("free").is_empty());
}

#[tokio::test]
async fn all_that_is_billed_is_charged_however_a_server_reports_it() {
    let reasoning = |tokens| json!({"reasoning_tokens": tokens});
    let reports = [
        (json!({"total_tokens": 8060}), (10, 8050)),
        (json!({"total_tokens": 8060, "completion_tokens_details": reasoning(8000)}), (10, 8050)),
        (json!({"completion_tokens_details": reasoning(8000)}), (10, 8050)),
        (json!({"total_tokens": 60, "completion_tokens_details": reasoning(40)}), (10, 50)),
        (json!({"total_tokens": 70.0, "completion_tokens_details": {"reasoning_tokens": -1}}), (10, 60)),
        (json!({"total_tokens": 60, "prompt_tokens": null}), (10, 50)),
        (json!({"total_tokens": 60, "cache_creation_input_tokens": 3000}), (3010, 50)),
        (json!({"prompt_tokens_details": {"cache_write_tokens": 3000}}), (3010, 50)),
    ];
    let answer = |(more, _): &(Json, _)| {
        let mut usage = json!({"prompt_tokens": 10, "completion_tokens": 50});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        stream([chunk(json!({"content": "ok"}), Some("stop")), format!("data: {}\n\n", json!({"usage": usage}))])
    };
    let project = Project::solo("llm: {model: m, models: {m: {prices: {input: 1, output: 10}}}}");
    let server = project.serve(&Model::answering(reports.iter().map(answer)).await).await;
    for (report, (input, output)) in reports {
        let used = server.run(goal("g")).await.ended(Outcome::Ok).usage.unwrap();
        assert_eq!((used.input_tokens, used.output_tokens), (input, output), "{report}");
        assert!(used.cost_micro_usd >= input + 10 * output, "{report}");
    }
}

#[tokio::test]
async fn a_key_that_a_server_quotes_with_escapes_is_redacted() {
    let project = Project::solo("llm: {api_key: planted/secret+key}");
    let model = Model::answering(vec![status(401, r#"{"details": ["bad key planted\/secret\u002bkey"]}"#)]).await;
    let run = project.tenter(&["run", ".", "go", "--llm-url", &model.url]).await;
    assert!(run.err.contains("bad key [redacted]") && !run.to_string().contains("planted"), "{run}");
}
