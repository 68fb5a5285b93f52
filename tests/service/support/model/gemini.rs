//! The Gemini API, from a model that signs the first call of each turn, and the end of each answer. Its calls have no ids.

use serde_json::{Value as Json, json};

use super::answers::Step;
use super::asked::Asked;
use super::rules::*;

pub const STAND_IN: &str = "skip_thought_signature_validator";

pub struct Gemini;

fn model_of(asked: &Asked) -> &str {
    asked.target.rsplit('/').next().unwrap().split(':').next().unwrap()
}

/// Vertex and the public API do not take each other's signatures.
fn sign(asked: &Asked, part: &Json) -> String {
    signature(&json!([
        asked.target.contains("/publishers/"),
        model_of(asked),
        part["text"],
        part["functionCall"].is_object()
    ]))
}

fn file_in(part: &Json) -> Option<Json> {
    let file = part.get("inlineData")?;
    Some(chat_file(&format!("data:{};base64,{}", string(&file["mimeType"]), string(&file["data"]))))
}

fn read_model(asked: &Asked, parts: &[Json], messages: &mut Vec<Json>) -> Checked<()> {
    for part in parts {
        let given = &part["thoughtSignature"];
        require(given.is_null() || given == STAND_IN || *given == sign(asked, part), "Corrupted thought signature")?;
    }
    let said = parts.iter().filter(|part| part["thought"] != true).map(|part| string(&part["text"]));
    let turn = messages.len();
    messages.push(chat_message("assistant", &said.collect::<String>(), Vec::new()));
    for (i, part) in parts.iter().filter(|part| part["functionCall"].is_object()).enumerate() {
        require(i > 0 || part["thoughtSignature"].is_string(), "a function call is missing a thought_signature")?;
        let call = &part["functionCall"];
        require(
            string(&call["name"]).starts_with(|first: char| first.is_alphabetic() || first == '_'),
            "a name starts wrongly",
        )?;
        add_call(messages, &format!("{turn}-{i}").into(), &call["name"], &call["args"].to_string());
    }
    Ok(())
}

fn read_results(parts: &[Json], messages: &mut Vec<Json>) -> Checked<()> {
    let calls = messages.last().map(|reply| list(&reply["tool_calls"]).to_vec()).unwrap_or_default();
    require(calls.len() == parts.len(), "the number of responses is not that of the calls")?;
    for (call, result) in calls.iter().zip(parts.iter().map(|part| &part["functionResponse"])) {
        require(result["name"] == call["function"]["name"], "a response has not its call's name")?;
        let text =
            result["response"]["output"].as_str().or(result["response"]["error"].as_str()).ok_or("no response")?;
        messages.push(chat_result(&call["id"], text, list(&result["parts"]).iter().filter_map(file_in).collect()));
    }
    Ok(())
}

impl Api for Gemini {
    fn read(&self, asked: &Asked) -> Checked<Json> {
        let raw = &asked.raw;
        require(asked.target.ends_with("alt=sse"), "it would not stream events")?;
        only_fields(raw, "systemInstruction contents tools generationConfig")?;
        let config = &raw["generationConfig"];
        if !config.is_null() {
            only_fields(config, "maxOutputTokens thinkingConfig responseMimeType responseJsonSchema")?;
        }
        let instructions = list(&raw["systemInstruction"]["parts"]).iter();
        let mut messages: Vec<Json> =
            instructions.map(|part| chat_message("system", string(&part["text"]), Vec::new())).collect();
        for content in list(&raw["contents"]) {
            let parts = list(&content["parts"]);
            require(
                !parts.is_empty() && parts.iter().all(|part| *part != json!({"text": ""})),
                "a content or a part is empty",
            )?;
            match string(&content["role"]) {
                "model" => read_model(asked, parts, &mut messages)?,
                "user" if parts.iter().any(|part| part["functionResponse"].is_object()) => {
                    read_results(parts, &mut messages)?
                }
                "user" => messages.extend(parts.chunk_by(|_, next| next["text"].is_null()).map(|said| {
                    chat_message("user", string(&said[0]["text"]), said.iter().filter_map(file_in).collect())
                })),
                other => return Err(format!("there is no role {other}")),
            }
        }
        let tools = list(&raw["tools"][0]["functionDeclarations"]).iter();
        Ok(chat_body(json!({
            "model": model_of(asked),
            "messages": messages,
            "tools": tools.map(|tool| chat_tool(&tool["name"], &tool["description"], &tool["parametersJsonSchema"])).collect::<Json>(),
            "max_completion_tokens": config["maxOutputTokens"],
            "reasoning_effort": config["thinkingConfig"]["thinkingLevel"].as_str().map(str::to_lowercase),
            "response_format": match config.get("responseJsonSchema") {
                Some(schema) => json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
                None => config.get("responseMimeType").map_or(Json::Null, |_| json!({"type": "json_object"})),
            },
        })))
    }

    fn write(&self, reply: &Reply) -> Vec<String> {
        let signed = |mut part: Json| {
            part["thoughtSignature"] = sign(reply.to, &part).into();
            part
        };
        let mut thought = reply.thought.map(|text| json!({"text": text, "thought": true}));
        let mut has_called = false;
        let mut is_malformed = false;
        let write = |step: &Step| {
            let mut usage = json!({"promptTokenCount": reply.input_tokens, "totalTokenCount": reply.input_tokens});
            let mut candidate = json!({"content": {"role": "model"}});
            let part = match step {
                Step::Text(text) => json!({"text": text}),
                Step::Call { name, arguments } => match serde_json::from_str(arguments) {
                    Ok(Json::Object(args)) => {
                        let part = json!({"functionCall": {"name": name, "args": args}});
                        if std::mem::replace(&mut has_called, true) { part } else { signed(part) }
                    }
                    // This API parses the arguments itself.
                    _ => {
                        is_malformed = true;
                        json!({"text": ""})
                    }
                },
                Step::End(reason) => {
                    candidate["finishReason"] = match *reason {
                        "length" => "MAX_TOKENS",
                        "content_filter" => "SAFETY",
                        _ if is_malformed => "MALFORMED_FUNCTION_CALL",
                        _ => "STOP",
                    }
                    .into();
                    usage["candidatesTokenCount"] = 3.into();
                    usage["thoughtsTokenCount"] = 2.into();
                    usage["totalTokenCount"] = (reply.input_tokens + 5).into();
                    if has_called { json!({"text": ""}) } else { signed(json!({"text": ""})) }
                }
            };
            candidate["content"]["parts"] = thought.take().into_iter().chain([part]).collect();
            let chunk = json!({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "mock-1", "responseId": "answer-1"});
            format!("data: {chunk}\r\n\r\n")
        };
        reply.steps.iter().map(write).collect()
    }

    fn overflow(&self, tokens: usize, window: usize) -> Json {
        let message =
            format!("The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).");
        json!({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})
    }
}
