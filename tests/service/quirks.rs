//! What one server or model refuses and others take. A setting that nobody asked for never fails a call.

use crate::support::*;

fn refused_with(message: &str) -> Answer {
    status(400, json!({"error": {"message": message, "type": "invalid_request_error"}}))
}

const NO_TEMPERATURE: &str = "Unsupported value: 'temperature' does not support 0.1 with this model.";
const USE_RESPONSES: &str = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. \
    To use function tools, use /v1/responses or set reasoning_effort to 'none'.";

#[tokio::test]
async fn a_field_that_nobody_asked_for_is_refused_only_once() {
    for (api, field, message) in [
        ("openai", "\"temperature\"", NO_TEMPERATURE),
        ("openai", "\"stream_options\"", "Unrecognized request argument supplied: stream_options"),
        ("openai", "\"response_format\"", "This response_format type is unavailable now"),
        ("openai", "\"max_completion_tokens\"", "max_completion_tokens: Extra inputs are not permitted"),
        ("responses", "\"include\"", "Encrypted content is not supported with this model."),
        ("anthropic", "\"cache_control\"", "system.0.cache_control: Extra inputs are not permitted"),
        ("gemini", "\"responseMimeType\"", "JSON mode is not enabled for this model"),
    ] {
        let has_field = move |asked: &Asked| asked.raw.to_string().contains(field);
        let model = Model::start(move |asked| if has_field(asked) { refused_with(message) } else { text("{}") }).await;
        let project = Project::new("llm: {max_output_tokens: 100}").agent("solo", "kind: llm\noutput_schema: Any");
        let project = project.file("schemas/Any.json", r#"{"type": "object"}"#);
        let server = project.serve_over(api, &model).await;
        for requests in [2, 1] {
            let log = server.run(goal("g")).await;
            assert_eq!(
                (log.ended(Outcome::Ok).usage.unwrap().llm_calls, log.model_results()[0].attempts),
                (1, requests),
                "{field}"
            );
        }
    }
}

#[tokio::test]
async fn a_temperature_that_the_config_sets_is_not_dropped() {
    let model = Model::answering([refused_with(NO_TEMPERATURE)]).await;
    let log = Project::solo("llm: {temperature: 0.1}").serve(&model).await.run(goal("g")).await;
    assert!(log.ended(Outcome::Failed).summary.contains("temperature") && model.asked().len() == 1);
}

#[tokio::test]
async fn a_word_in_an_unrelated_refusal_teaches_nothing() {
    let echo = refused_with(r#"bad input: {"temperature": 0.1}"#);
    let model = Model::answering([echo.clone(), echo, text("done")]).await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    server.run(goal("g")).await.ended(Outcome::Failed);
    server.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(model.asked()[2].raw["temperature"], 0.1);
}

#[tokio::test]
async fn a_model_that_names_responses_as_the_remedy_moves_there_unless_the_api_is_set() {
    let model = Model::start(|asked| match asked.turn() {
        _ if asked.target.ends_with("/chat/completions") => refused_with(USE_RESPONSES),
        1 => calls([read("a.txt")]),
        _ => text("done"),
    })
    .await;
    let project = Project::coder("");
    let log = project.serve(&model).await.run(goal("g")).await;
    log.result().assert_notes("asked for the Responses API");
    assert_eq!((log.ended(Outcome::Ok).usage.unwrap().llm_calls, model.asked().len()), (2, 3));
    project.serve_over("openai", &model).await.run(goal("g")).await.ended(Outcome::Failed);
}

#[tokio::test]
async fn a_server_that_refuses_schemas_gets_json_mode_again() {
    let model = Model::start(|asked| match asked.body["response_format"]["type"].as_str() {
        Some("json_schema") => refused_with("This response_format type is unavailable now"),
        Some(_) if asked.turn() == 1 => text("Sure, I will plan that."),
        Some(_) => plan(&["a worker"]),
        None => text("done"),
    })
    .await;
    Project::team("", "synthesize: false", &["worker"]).serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn an_older_model_is_given_a_budget_for_a_level_of_reasoning() {
    for (api, by_level, message, place) in [
        ("anthropic", "adaptive", "adaptive thinking is not supported on this model", "/thinking/budget_tokens"),
        (
            "gemini",
            "thinkingLevel",
            "Thinking level is not supported for this model.",
            "/generationConfig/thinkingConfig/thinkingBudget",
        ),
    ] {
        let answer = move |asked: &Asked| {
            if asked.raw.to_string().contains(by_level) { refused_with(message) } else { text("done") }
        };
        let model = Model::start(answer).await;
        let project = Project::new("").agent("solo", "kind: llm\nreasoning: low");
        project.serve_over(api, &model).await.run(goal("g")).await.ended(Outcome::Ok);
        assert_eq!(model.asked()[1].raw.pointer(place), Some(&json!(2048)));
    }
}

#[tokio::test]
async fn steers_during_a_tool_call_reach_a_server_with_a_strict_order_of_roles() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Model::start(move |asked| {
        let roles: Vec<&Json> = asked.messages().iter().map(|message| &message["role"]).collect();
        if roles.windows(2).any(|pair| pair[1] == "user" && (pair[0] == "user" || pair[0] == "tool")) {
            return status(500, json!({"error": {"message": "Conversation roles must alternate user/assistant/user"}}));
        }
        if asked.turn() == 1 { calls([read("a.txt")]).until(&held) } else { text("done") }
    })
    .await;
    let project = Project::coder("budget: {max_llm_calls: 2}");
    let server = project.serve(&model).await;
    let run = server.spawn(goal("g")).await;
    model.holding(1).await;
    let first = server.steer(&run.id(), "first steer", false).await.unwrap();
    let second = server.steer(&run.id(), "second steer", false).await.unwrap();
    gate.open();

    let log = run.finish().await;
    log.ended(Outcome::Ok);
    assert!(first.delivered().await && second.delivered().await);
    assert_eq!(model.asked()[2].last(), "first steer\n\nsecond steer");
    server.check_prompts(&log, 0, &model).await;
}

#[tokio::test]
async fn reasoning_content_is_on_every_assistant_turn_once_the_model_reasons() {
    let model = Model::answering([calls([read("a.txt")]).thinking("hm"), cut("lo"), text("done")]).await;
    let history = [(Role::User, "hi"), (Role::Assistant, "hello")]
        .map(|(role, text)| HistoryMessage { role: role.into(), text: text.into() });
    Project::coder("")
        .serve(&model)
        .await
        .run(SpawnRequest { history: history.into(), ..goal("g") })
        .await
        .ended(Outcome::Ok);
    let last = model.asked().pop().unwrap();
    let replies = last.messages().iter().filter(|message| message["role"] == "assistant");
    assert_eq!(replies.map(|reply| reply["reasoning_content"].clone()).collect::<Vec<_>>(), ["", "hm", ""]);
}

#[tokio::test]
async fn reasoning_details_go_back_whole() {
    let detail = |text: &str, signature: Option<&str>| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let encrypted = json!({"type": "reasoning.encrypted", "index": 1, "data": "opaque"});
    let piece = |detail: Json| chunk(json!({"reasoning": detail["text"], "reasoning_details": [detail]}), None);
    let call = json!({"index": 0, "id": "c", "function": {"name": "read_file", "arguments": "{}"}});
    let pieces =
        [detail("Let me ", None), detail("look.", None), detail("", Some("sig")), encrypted.clone()].map(piece);
    let first = stream(pieces.into_iter().chain([chunk(json!({"tool_calls": [call]}), None), ending("tool_calls")]));
    let model = Model::answering([first, text("done")]).await;
    Project::coder("").serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(
        model.asked()[1].messages()[2]["reasoning_details"],
        json!([detail("Let me look.", Some("sig")), encrypted])
    );
}

/// As after a move to another account, or an upgrade that words a tool differently.
#[tokio::test]
async fn state_that_the_server_no_longer_takes_is_left_out_from_then_on() {
    let mut answers = vec![
        text("done"),
        calls([read("a.txt")]).thinking("second thought"),
        refused_with("messages.1.content.0: Invalid `signature` in `thinking` block"),
        calls([read("a.txt")]).thinking("first thought"),
    ];
    let model = Model::start(move |_| answers.pop().unwrap()).await.lenient();
    Project::coder("").serve_over("anthropic", &model).await.run(goal("g")).await.ended(Outcome::Ok);
    let last = model.asked()[3].raw.to_string();
    assert!(last.contains("second thought") && !last.contains("first thought"), "{last}");
}

#[tokio::test]
async fn a_server_that_seems_to_cut_the_prompt_is_noted() {
    let usage = json!({"usage": {"prompt_tokens": 2048, "completion_tokens": 1}});
    let model =
        Model::answering([stream([chunk(json!({"content": "ok"}), Some("stop")), format!("data: {usage}\n\n")])]).await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    assert_eq!(server.run(goal(&"word ".repeat(2000))).await.ended(Outcome::Ok).notes, [""; 0]);
    server.run(goal(&"word ".repeat(10_000))).await.result().assert_notes("may have cut the prompt");
}

#[tokio::test]
async fn each_wording_of_an_overflow_is_known() {
    let wordings = [
        (400, "This model's maximum context length is 8192 tokens"),
        (400, "prompt is too long: 9000 tokens > 8192 maximum"),
        (400, "input length and `max_tokens` exceed context limit"),
        (400, "Your input exceeds the context window of this model."),
        (400, "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
        (400, "Input is too long for requested model."),
        (400, "Please reduce the length of the messages or completion."),
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        (400, "This model's maximum prompt length is 8192 but the request contains 9000 tokens."),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192"),
        (500, "the request exceeds the available context size"),
        (413, "<html>Request Entity Too Large</html>"),
    ];
    let throttled = status(429, "Too many tokens, please wait before trying again.");
    let model =
        Model::answering(wordings.iter().map(|(code, body)| status(*code, body)).chain([throttled, text("done")]))
            .await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    for (_, wording) in wordings {
        assert_eq!(server.run(goal("g")).await.ended(Outcome::Failed).code(), "context_overflow", "{wording}");
    }
    server.run(goal("g")).await.ended(Outcome::Ok);
}

/// As after a fallback from a model that gave neither.
#[tokio::test]
async fn a_server_that_wants_state_on_a_turn_without_any_gets_a_stand_in() {
    for (wanted, message) in [
        ("\"reasoning_content\"", "The reasoning_content in the thinking mode must be passed back to the API."),
        (STAND_IN, "Function call is missing a thought_signature in functionCall parts."),
    ] {
        let model = Model::start(move |asked| match asked.turn() {
            1 => calls([read("a.txt")]),
            _ if asked.raw.to_string().contains(wanted) => text("done"),
            _ => refused_with(message),
        })
        .await;
        Project::coder("").serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
    }
}
