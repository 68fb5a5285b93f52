//! What holds on each of the four model APIs, and the rules of each.

use crate::support::*;

const SCHEMA: &str = r#"{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#;

fn data(payload: Json) -> String {
    format!("data: {payload}\n\n")
}

async fn run_over(api: &str, header: &str, answers: Vec<Answer>) -> (Log, Model) {
    let model = Model::answering(answers).await;
    let log = Project::coder(header).serve_over(api, &model).await.run(goal("g")).await;
    (log, model)
}

/// The mocks check each signature. This checks that none was left out.
#[tokio::test]
async fn every_reply_goes_back_with_its_state_through_a_correction_and_a_crash() {
    for (api, sign_of_state) in [
        ("openai", "a thought"),
        ("responses", "\"encrypted_content\""),
        ("anthropic", "\"signature\""),
        ("gemini", "\"thoughtSignature\""),
    ] {
        let project = Project::coder("")
            .agent("solo", "kind: llm\nuse: [read_file]\noutput_schema: N")
            .file("schemas/N.json", SCHEMA);
        let gate = Gate::default();
        let held = gate.clone();
        let model = Model::start(move |asked| {
            match asked.turn() {
                1 => calls([read("a.txt"), read("absent.txt")]).saying("Let me look."),
                2 => text("It is one."),
                3 => calls([read("a.txt")]),
                _ => text(json!({"n": 1})).until(&held),
            }
            .thinking("a thought")
        })
        .await;
        let server = project.serve_over(api, &model).await;
        let id = server.spawn(goal("g")).await.id();
        model.holding(1).await;
        server.crash().await;
        gate.open();
        let server = project.serve_over(api, &model).await;
        let log = server.watch(&id, 0).await.finish().await;

        assert_eq!(log.ended(Outcome::Ok).json(), json!({"n": 1}), "{api}");
        let asked = model.asked();
        let sent = asked[4].raw.to_string();
        assert_eq!(asked[3].raw, asked[4].raw, "{api}");
        assert!(sent.matches(sign_of_state).count() == 3 && !sent.contains(STAND_IN), "{api}: {sent}");
        assert!(asked[4].holds("It is one.") && asked[4].holds("That answer was rejected"), "{api}");
        let prompt = server.prompt(&id, log.model_calls()[4].0).await.unwrap().to_string();
        assert!(prompt.contains("It is one.") && !prompt.contains(sign_of_state), "{api}: {prompt}");
    }
}

/// A large request is sent in pieces, and a piece is kept from turn to turn.
#[tokio::test]
async fn a_large_request_has_each_text_as_it_is_now() {
    let file = |number: usize| format!("file {number}\n{}", "\"quoted\" \\ \t é 😀\n".repeat(1500));
    for api in ["openai", "responses", "anthropic", "gemini"] {
        let header = "llm: {model: m, models: {m: {context_window: 100000}}}";
        let project = (1..=12).fold(Project::coder(header), |project, n| project.file(&format!("repo/{n}"), file(n)));
        let model = Model::start(|asked| match asked.turn() {
            turn @ ..=12 => calls([read(&turn.to_string())]),
            _ => text("done"),
        })
        .await;
        let server = project.serve_over(api, &model).await;
        let log = server.run(goal("g")).await;
        log.ended(Outcome::Ok);

        let asked = model.asked();
        assert_eq!(asked[7].tool_results(), Vec::from_iter((1..=7).map(file)), "{api}");
        let last = asked[12].tool_results();
        assert!(last[0].starts_with("[dropped to save room") && last[11] == file(12), "{api}");
    }
}

#[tokio::test]
async fn the_default_temperature_goes_only_to_chat_completions() {
    for api in APIS {
        let (_, model) = run_over(api, "", vec![text("done")]).await;
        assert_eq!(model.asked()[0].raw.to_string().contains("temperature"), api == "openai", "{api}");

        let model = Model::answering([text("done")]).await.lenient();
        Project::solo("llm: {temperature: 0.1}").serve_over(api, &model).await.run(goal("g")).await;
        assert!(model.asked()[0].raw.to_string().contains(r#""temperature":0.1"#), "{api}");
    }
}

#[tokio::test]
async fn a_failed_tools_result_is_marked_where_the_api_has_a_way() {
    for (api, mark) in [("anthropic", r#""is_error":true"#), ("gemini", r#""response":{"error":"#)] {
        let (_, model) = run_over(api, "", vec![calls([read("a.txt"), read("absent")]), text("done")]).await;
        assert_eq!(model.asked()[1].raw.to_string().matches(mark).count(), 1, "{api}");
    }
}

#[tokio::test]
async fn a_cut_answer_never_passes_as_whole_and_a_cut_call_never_runs() {
    for api in APIS {
        let call = Step::Call { name: "write_file".into(), arguments: write("half.txt", "").1.to_string() };
        for (answer, code) in [
            (cut("half of it"), "truncated"),
            (steps([call, Step::End("length")]), "truncated"),
            (steps([Step::Text("half of it".into()), Step::End("content_filter")]), "content_filter"),
        ] {
            let (log, _) = run_over(api, "", vec![answer]).await;
            assert_eq!((log.ended(Outcome::Failed).code(), log.paths("tool_call").len()), (code, 0), "{api}");
        }
        let (log, _) = run_over(api, "", vec![steps([Step::Text("half of it".into())]), text("whole")]).await;
        assert_eq!(written(&log.ended(Outcome::Ok).output), "whole", "{api}");
    }
}

#[tokio::test]
async fn each_vendors_word_for_a_cut_answer_is_known() {
    let chat = |reason| ("openai", stream([chunk(json!({"content": "half"}), None), ending(reason)]));
    let gemini = |reason: &str| {
        let candidate = json!({"content": {"parts": [{"text": "half"}]}, "finishReason": reason});
        ("gemini", stream([data(json!({"candidates": [candidate]}))]))
    };
    let incomplete = json!({"status": "incomplete", "incomplete_details": {"reason": "reasoning_deadline_exceeded"}});
    let failed = json!({"status": "failed", "error": {"code": "server_error", "message": "m"}});
    let responses = |kind: &str, response: Json| {
        let half = data(json!({"type": "response.output_text.delta", "delta": "half"}));
        ("responses", stream([half, data(json!({"type": kind, "response": response}))]))
    };
    let anthropic = |reason: &str| {
        ("anthropic", status(200, json!({"content": [{"type": "text", "text": "half"}], "stop_reason": reason})))
    };
    let unfinished = |state: &str| {
        let message = json!({"type": "message", "content": [{"type": "output_text", "text": "half"}]});
        ("responses", status(200, json!({"status": state, "output": [message]})))
    };
    let anthropics =
        ["model_context_window_exceeded", "pause_turn", "schema_enforcement_failed", "server_timeout", "compaction"];
    let cases =
        ["model_length", "insufficient_system_resource", "abort", "network_error", "content_filter: X", "sensitive"]
            .map(chat)
            .into_iter();
    let cases = cases.chain(["RECITATION", "OTHER", "NOT_INVENTED_YET", "CONTINUATION"].map(gemini)).chain([
        responses("response.incomplete", incomplete),
        responses("response.failed", failed),
        ("responses", stream([data(json!({"type": "error", "code": "server_error", "message": "m"}))])),
        ("gemini", stream([data(json!({"promptFeedback": {"blockReason": "SAFETY"}}))])),
    ]);
    let cases = cases.chain(anthropics.map(anthropic)).chain(["in_progress", "queued"].map(unfinished));
    for (i, (api, answer)) in cases.enumerate() {
        let (log, _) = run_over(api, "limits: {retry_s: 0.01}", vec![answer]).await;
        assert!(log.ended(Outcome::Failed).output.is_none(), "{i}");
    }
}

#[tokio::test]
async fn a_refusal_is_reported_as_one_and_not_asked_again() {
    let refused = json!({"type": "response.refusal.delta", "delta": "I can't help."});
    let completed = json!({"type": "response.completed", "response": {"status": "completed"}});
    for (api, answer) in [
        (
            "openai",
            stream([
                chunk(json!({"refusal": "I can't "}), None),
                chunk(json!({"refusal": "help."}), None),
                ending("stop"),
            ]),
        ),
        ("responses", stream([data(refused), data(completed)])),
    ] {
        let (log, model) = run_over(api, "", vec![answer]).await;
        let result = log.ended(Outcome::Failed);
        assert!(result.code() == "refusal" && result.summary.contains("I can't help."), "{result:?}");
        assert_eq!(model.asked().len(), 1);
    }
}

#[tokio::test]
async fn an_emoji_that_is_split_over_two_chunks_is_read() {
    let piece = |escaped: &str| format!("data: {{\"choices\": [{{\"delta\": {{\"content\": \"{escaped}\"}}}}]}}\n\n");
    let answer = stream([piece(r"yes \ud83d"), piece(r"\ude00, and \udc00"), ending("stop")]);
    let (log, _) = run_over("openai", "", vec![answer]).await;
    assert_eq!(written(&log.ended(Outcome::Ok).output), "yes 😀, and \u{fffd}");
}

#[tokio::test]
async fn cached_and_reasoning_tokens_are_counted_once() {
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "ok"}]});
    let of_responses = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 45}, "total_tokens": 150,
    });
    let of_gemini = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 45});
    let candidate =
        json!({"content": {"parts": [{"text": "hm", "thought": true}, {"text": "ok"}]}, "finishReason": "STOP"});
    for (api, body, written_to_cache) in [
        ("responses", json!({"status": "completed", "output": [message], "usage": of_responses}), 30),
        ("gemini", json!([{"candidates": [candidate], "usageMetadata": of_gemini}]), 0),
    ] {
        let (log, _) = run_over(api, "", vec![status(200, body)]).await;
        let result = log.model_results()[0];
        let counts = (result.input_tokens, result.output_tokens, result.cache_read_tokens, result.cache_write_tokens);
        assert_eq!((written(&result.text), counts), ("ok", (100, 50, 60, written_to_cache)), "{api}");
    }
}

#[tokio::test]
async fn commentary_is_no_part_of_a_final_answer() {
    let message =
        |phase: &str| json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": phase}]});
    let response = json!({"status": "completed", "output": [message("commentary"), message("final_answer")]});
    let (log, _) = run_over("responses", "", vec![status(200, response)]).await;
    assert_eq!(written(&log.ended(Outcome::Ok).output), "final_answer");
}

#[tokio::test]
async fn an_id_that_gemini_gives_a_call_comes_back_on_its_result() {
    let call = json!({"functionCall": {"id": "own-id", "name": "read_file", "args": {"path": "a.txt"}}, "thoughtSignature": STAND_IN});
    let first = stream([data(json!({"candidates": [{"content": {"parts": [call]}, "finishReason": "STOP"}]}))]);
    let (_, model) = run_over("gemini", "", vec![first, text("done")]).await;
    let contents = &model.asked()[1].raw["contents"];
    assert_eq!(
        (&contents[1]["parts"][0], &contents[2]["parts"][0]["functionResponse"]["id"]),
        (&call, &json!("own-id"))
    );
}

#[tokio::test]
async fn reasoning_is_asked_for_in_each_apis_own_words() {
    for (api, reasoning, place, expected) in [
        ("responses", "high", "/reasoning/effort", json!("high")),
        ("responses", "budget_2000", "/reasoning/effort", json!("low")),
        ("anthropic", "high", "/output_config/effort", json!("high")),
        ("gemini", "high", "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        ("gemini", "budget_2000", "/generationConfig/thinkingConfig/thinkingBudget", json!(2000)),
    ] {
        let model = Model::answering([text("done")]).await;
        let project = Project::new("").agent("solo", &format!("kind: llm\nreasoning: {reasoning}"));
        project.serve_over(api, &model).await.run(goal("g")).await.ended(Outcome::Ok);
        assert_eq!(model.asked()[0].raw.pointer(place), Some(&expected), "{api}");
    }
}

#[tokio::test]
async fn anthropics_cap_is_raised_after_a_cut_and_lowered_to_what_the_model_allows() {
    let model = Model::start(|asked| match asked.raw["max_tokens"].as_u64().unwrap() {
        ..=8192 => cut("I thought for so long"),
        20_001.. => {
            status(400, json!({"error": {"message": "max_tokens: 32000 > 20000, which is the maximum allowed"}}))
        }
        _ => text("done"),
    })
    .await;
    let project = Project::solo("");
    let server = project.serve_over("anthropic", &model).await;
    for _ in 0..2 {
        assert_eq!(server.run(goal("g")).await.ended(Outcome::Ok).usage.unwrap().llm_calls, 1);
    }
    let caps: Vec<Json> = model.asked().iter().map(|asked| asked.raw["max_tokens"].clone()).collect();
    assert_eq!(caps, [8192, 32_000, 20_000, 20_000]);
}

#[tokio::test]
async fn pings_are_a_sign_of_life() {
    // The pings go on for longer than the timeout, and each comes well within it.
    let gates: Vec<Gate> = (0..30).map(|_| Gate::default()).collect();
    let ping = "event: ping\ndata: {\"type\": \"ping\"}\n\n";
    let answer = gates.iter().fold(text("done"), |answer, gate| answer.after(ping, gate));
    let model = Model::answering([answer]).await;
    let project = Project::solo("llm: {timeout_s: 4}");
    let server = project.serve_over("anthropic", &model).await;
    let run = server.spawn(goal("g")).await;
    for gate in gates.iter().rev() {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        gate.open();
    }
    assert_eq!(run.finish().await.model_results()[0].attempts, 1);
}

#[tokio::test]
async fn a_spend_limit_is_not_waited_out() {
    let of_anthropic = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    for (api, error) in [("anthropic", of_anthropic), ("responses", json!({"code": "insufficient_quota"}))] {
        let (log, model) = run_over(api, "", vec![status(429, json!({"error": error}))]).await;
        assert_eq!((log.ended(Outcome::Failed).code(), model.asked().len()), ("http_error", 1), "{api}");
    }
}

#[tokio::test]
async fn a_retry_delay_in_the_body_of_googles_error_is_taken() {
    let info = json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "437.5s"});
    let model = Model::answering([status(429, json!({"error": {"code": 429, "details": [info]}}))]).await;
    let project = Project::solo("");
    let server = project.serve_over("gemini", &model).await;
    let _run = server.spawn(goal("g")).await;
    server.until_logged("wait=437.5s").await;
}

#[tokio::test]
async fn an_answer_that_ends_in_no_known_way_gets_a_note() {
    let said = chunk(json!({"content": "perhaps half"}), None);
    let chat = |end: String| ("openai", stream([said.clone(), end]));
    let anthropic = |reason: Json| {
        (
            "anthropic",
            status(200, json!({"content": [{"type": "text", "text": "perhaps half"}], "stop_reason": reason})),
        )
    };
    for (api, answer) in [
        chat("data: [DONE]\n\n".to_owned()),
        chat(ending("not_invented_yet")),
        anthropic(Json::Null),
        anthropic("not_invented_yet".into()),
    ] {
        let (log, _) = run_over(api, "", vec![answer]).await;
        log.ended(Outcome::Ok).assert_notes("did not say that an answer was whole");
    }
}

#[tokio::test]
async fn a_raised_cap_stays_within_the_budget() {
    let model = Model::start(|asked| {
        let usage = json!({"input_tokens": 10, "output_tokens": asked.raw["max_tokens"]});
        status(200, json!({"content": [], "stop_reason": "max_tokens", "usage": usage}))
    })
    .await;
    let log = Project::solo("budget: {max_tokens: 9000}").serve_over("anthropic", &model).await.run(goal("g")).await;
    assert!(log.ended(Outcome::Failed).usage.unwrap().output_tokens <= 9000);
}

#[tokio::test]
async fn a_server_that_is_only_busy_is_asked_again_whatever_words_it_uses() {
    for (code, words) in [(503, "Too many tokens"), (429, "Usage limit reached")] {
        let (log, _) = run_over("openai", "", vec![status(code, words).header("retry-after", "0"), text("done")]).await;
        log.ended(Outcome::Ok);
    }
}

#[tokio::test]
async fn an_answer_that_ends_for_a_tool_call_and_has_none_is_asked_for_again() {
    for api in ["openai", "anthropic"] {
        let lost_call = steps([Step::Text("Now I will write b.txt.".into()), Step::End("tool_calls")]);
        let (log, model) = run_over(api, "", vec![lost_call, text("done")]).await;
        assert_eq!((written(&log.ended(Outcome::Ok).output), model.asked().len()), ("done", 2), "{api}");
    }
}

#[tokio::test]
async fn anthropics_cap_is_raised_twice_at_most() {
    let (log, model) = run_over("anthropic", "llm: {max_correction_attempts: 1}", vec![cut("so long")]).await;
    let caps: Vec<Json> = model.asked().iter().map(|asked| asked.raw["max_tokens"].clone()).collect();
    assert_eq!((log.ended(Outcome::Failed).code(), caps), ("truncated", [8192, 32_000, 64_000].map(Json::from).into()));
}

#[tokio::test]
async fn anthropics_cap_is_lowered_to_fit_in_the_window_beside_the_prompt() {
    let model = Model::start(|asked| match asked.raw["max_tokens"].as_u64().unwrap() {
        cap @ 8192.. => status(400, format!("input length and `max_tokens` exceed context limit: 9 + {cap} > 8192")),
        _ => text("done"),
    })
    .await;
    let log = Project::solo("").serve_over("anthropic", &model).await.run(goal("g")).await;
    assert_eq!((log.ended(Outcome::Ok).usage.unwrap().llm_calls, model.asked().len()), (1, 2));
}
