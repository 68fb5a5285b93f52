//! Chat Completions, from a model that takes a temperature. Its call ids are the same in every turn, as some servers' are.

use serde_json::{Value as Json, json};

use super::answers::Step;
use super::asked::Asked;
use super::rules::*;

pub struct Chat;

fn data(delta: Option<Json>, finish: Option<&str>, usage: Json) -> String {
    let choices: Json =
        delta.iter().map(|delta| json!({"index": 0, "delta": delta, "finish_reason": finish})).collect();
    let mut chunk = json!({"id": "answer-1", "object": "chat.completion.chunk", "created": 1, "model": "mock-1"});
    chunk["choices"] = choices;
    chunk["usage"] = usage;
    format!("data: {chunk}\n\n")
}

impl Api for Chat {
    fn read(&self, Asked { raw, .. }: &Asked) -> Checked<Json> {
        let settings = "temperature reasoning_effort max_tokens max_completion_tokens response_format";
        only_fields(raw, &format!("model messages stream stream_options tools {settings}"))?;
        for message in list(&raw["messages"]) {
            only_fields(message, "role content tool_calls tool_call_id reasoning reasoning_content reasoning_details")?;
            require(message["role"] == "user" || message["content"].is_string(), "only a user's message has parts")?;
        }
        Ok(raw.clone())
    }

    fn write(&self, reply: &Reply) -> Vec<String> {
        let mut calls = 0..;
        let write = |step: &Step| match step {
            Step::Text(text) => data(Some(json!({"content": text})), None, Json::Null),
            Step::Call { name, arguments } => {
                let i = calls.next().unwrap();
                let function = json!({"name": name, "arguments": arguments});
                let call = json!({"index": i, "id": format!("id{i}"), "type": "function", "function": function});
                data(Some(json!({"tool_calls": [call]})), None, Json::Null)
            }
            Step::End(reason) => {
                let input = reply.input_tokens;
                let usage = json!({"prompt_tokens": input, "completion_tokens": 5, "total_tokens": input + 5});
                data(Some(json!({})), Some(reason), Json::Null) + &data(None, None, usage) + "data: [DONE]\n\n"
            }
        };
        let mut written: Vec<String> = reply.steps.iter().map(write).collect();
        if let Some(first) = written.first_mut() {
            let opening = chat_body(json!({"role": "assistant", "reasoning_content": reply.thought}));
            first.insert_str(0, &data(Some(opening), None, Json::Null));
        }
        written
    }

    fn overflow(&self, tokens: usize, window: usize) -> Json {
        let message = format!(
            "This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} tokens."
        );
        json!({"error": {"message": message, "type": "invalid_request_error", "code": "context_length_exceeded"}})
    }
}
