//! The Messages API, from a model that thinks unasked, signs its thinking over all before it, and takes no temperature.

use serde_json::{Value as Json, json};

use super::answers::Step;
use super::asked::Asked;
use super::rules::*;

pub struct Messages;

fn model_of(asked: &Asked) -> &str {
    let in_path = || asked.target.rsplit('/').next().unwrap().trim_end_matches(":streamRawPredict");
    asked.raw["model"].as_str().unwrap_or_else(in_path)
}

/// The signature of all that comes before each message, and then of the whole request. Cache breakpoints may move.
fn histories(asked: &Asked) -> Vec<String> {
    let blocks = |content: &Json| -> Json {
        let mut blocks = list(content).to_vec();
        blocks.iter_mut().for_each(|block| drop(block.as_object_mut().unwrap().shift_remove("cache_control")));
        blocks.into()
    };
    let mut signed = vec![signature(&json!([model_of(asked), blocks(&asked.raw["system"]), asked.raw["tools"]]))];
    for message in list(&asked.raw["messages"]) {
        signed.push(signature(&json!([signed.last(), blocks(&message["content"])])));
    }
    signed
}

fn file_in(block: &Json) -> Option<Json> {
    let source = block.get("source")?;
    Some(chat_file(&format!("data:{};base64,{}", string(&source["media_type"]), string(&source["data"]))))
}

fn read_user(blocks: &[Json], messages: &mut Vec<Json>) -> Checked<()> {
    let results = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
    for result in &blocks[..results] {
        let content = &result["content"];
        let text = content.as_str().unwrap_or(string(&content[0]["text"]));
        messages.push(chat_result(&result["tool_use_id"], text, list(content).iter().filter_map(file_in).collect()));
    }
    for said in blocks[results..].chunk_by(|_, next| next["type"] != "text") {
        require(said.iter().all(|block| block["type"] != "tool_result"), "results must come first")?;
        messages.push(chat_message("user", string(&said[0]["text"]), said.iter().filter_map(file_in).collect()));
    }
    Ok(())
}

fn read_assistant(blocks: &[Json], history: &str, is_last: bool, messages: &mut Vec<Json>) -> Checked<()> {
    for block in blocks {
        match string(&block["type"]) {
            "thinking" => {
                let expected = signature(&json!([history, block["thinking"]]));
                require(block["signature"] == expected, "Invalid `signature` in `thinking` block")?;
            }
            "text" => messages.push(chat_message("assistant", string(&block["text"]), Vec::new())),
            "tool_use" => {
                require(is_plain(string(&block["id"])), "a call's id has other characters")?;
                let must_think = is_last && string(&block["id"]).contains(history);
                require(!must_think || blocks[0]["type"] == "thinking", "the last turn's thinking is lost")?;
                add_call(messages, &block["id"], &block["name"], &block["input"].to_string());
            }
            other => return Err(format!("an assistant has no block of the type {other}")),
        }
    }
    Ok(())
}

impl Api for Messages {
    fn read(&self, asked: &Asked) -> Checked<Json> {
        let raw = &asked.raw;
        let is_vertex = asked.target.ends_with(":streamRawPredict");
        let own = if is_vertex { "anthropic_version" } else { "model" };
        only_fields(raw, &format!("{own} stream messages system tools max_tokens thinking output_config"))?;
        require(raw[own].is_string() && (is_vertex || asked.headers.contains_key("anthropic-version")), "no version")?;
        require(
            raw["max_tokens"].as_u64() > raw["thinking"]["budget_tokens"].as_u64().or(Some(0)),
            "max_tokens is too low",
        )?;
        require(raw.to_string().matches("\"cache_control\"").count() <= 4, "too many cache breakpoints")?;

        let system: Vec<&str> = list(&raw["system"]).iter().map(|block| string(&block["text"])).collect();
        let mut messages: Vec<Json> =
            system.first().map(|text| chat_message("system", text, Vec::new())).into_iter().collect();
        let sent = list(&raw["messages"]);
        for (i, (message, history)) in sent.iter().zip(histories(asked)).enumerate() {
            let blocks = list(&message["content"]);
            let is_blank = |block: &Json| block["type"] == "text" && string(&block["text"]).trim().is_empty();
            require(!blocks.is_empty() && !blocks.iter().any(is_blank), "a message or a block is empty")?;
            match string(&message["role"]) {
                "user" => read_user(blocks, &mut messages)?,
                _ => read_assistant(blocks, &history, i + 2 == sent.len(), &mut messages)?,
            }
        }
        let tools = list(&raw["tools"])
            .iter()
            .map(|tool| chat_tool(&tool["name"], &tool["description"], &tool["input_schema"]));
        // The caps that Tenter sends unasked are not shown, so that tests read the same on every API.
        let cap = raw["max_tokens"].as_u64().filter(|cap| *cap < 8192);
        Ok(chat_body(json!({
            "model": model_of(asked),
            "messages": messages,
            "tools": tools.collect::<Json>(),
            "max_completion_tokens": cap,
            "reasoning_effort": raw["output_config"]["effort"],
        })))
    }

    fn write(&self, reply: &Reply) -> Vec<String> {
        let history = histories(reply.to).pop().unwrap();
        let thought = reply.thought.unwrap_or_default();
        let start = |index: usize, block: Json| {
            named_event(json!({"type": "content_block_start", "index": index, "content_block": block}))
        };
        let delta = |index: usize, delta: Json| {
            named_event(json!({"type": "content_block_delta", "index": index, "delta": delta}))
        };
        let stop = |index: usize| named_event(json!({"type": "content_block_stop", "index": index}));
        let usage = json!({"input_tokens": reply.input_tokens, "output_tokens": 0});
        let head = json!({"id": "answer-1", "type": "message", "role": "assistant", "model": "mock-1", "content": [], "usage": usage});
        let mut pending = [
            named_event(json!({"type": "message_start", "message": head})),
            start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            named_event(json!({"type": "ping"})),
            delta(0, json!({"type": "thinking_delta", "thinking": thought})),
            delta(0, json!({"type": "signature_delta", "signature": signature(&json!([history, thought]))})),
        ]
        .concat();
        let mut index = 0;
        let mut in_text = false;
        let write = |step: &Step| {
            let mut bytes = std::mem::take(&mut pending);
            if !in_text || !matches!(step, Step::Text(_)) {
                bytes += &stop(index);
                index += 1;
            }
            match step {
                Step::Text(text) => {
                    if !in_text {
                        bytes += &start(index, json!({"type": "text", "text": ""}));
                    }
                    bytes += &delta(index, json!({"type": "text_delta", "text": text}));
                }
                Step::Call { name, arguments } => {
                    bytes += &start(
                        index,
                        json!({"type": "tool_use", "id": format!("toolu_{history}_{index}"), "name": name, "input": {}}),
                    );
                    bytes += &delta(index, json!({"type": "input_json_delta", "partial_json": arguments}));
                }
                Step::End(reason) => {
                    let reason = match *reason {
                        "tool_calls" => "tool_use",
                        "length" => "max_tokens",
                        "content_filter" => "refusal",
                        _ => "end_turn",
                    };
                    bytes += &named_event(
                        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}),
                    );
                    bytes += &named_event(json!({"type": "message_stop"}));
                }
            }
            in_text = matches!(step, Step::Text(_));
            bytes
        };
        reply.steps.iter().map(write).collect()
    }

    fn overflow(&self, tokens: usize, window: usize) -> Json {
        let message = format!("prompt is too long: {tokens} tokens > {window} maximum");
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    }
}
