//! The Responses API, from a model that reasons before every reply and takes no temperature. It stores nothing.

use serde_json::{Value as Json, json};

use super::answers::Step;
use super::asked::Asked;
use super::rules::*;

pub struct Responses;

/// What all the ids of one response have in common, as in `fc_<mark>_1`.
fn mark_of(id: &Json) -> &str {
    string(id).split('_').nth(1).unwrap_or_default()
}

fn encrypted(model: &Json, mark: &str, summary: &Json) -> String {
    signature(&json!([model, mark, summary]))
}

fn text_and_files(content: &Json) -> (String, Vec<Json>) {
    let text = content
        .as_str()
        .map_or_else(|| list(content).iter().map(|part| string(&part["text"])).collect(), str::to_owned);
    let urls = list(content).iter().filter_map(|part| part["image_url"].as_str().or(part["file_data"].as_str()));
    (text, urls.map(chat_file).collect())
}

fn read_input(raw: &Json) -> Checked<Vec<Json>> {
    let mut messages = Vec::new();
    let mut reasoned = "";
    let input = list(&raw["input"]);
    for (i, item) in input.iter().enumerate() {
        require(item.as_object().unwrap().values().all(|value| !value.is_null()), "a field is null")?;
        if item["id"].is_string() && item["type"] != "reasoning" {
            require(mark_of(&item["id"]) == reasoned, "an item was provided without its required reasoning item")?;
        }
        match string(&item["type"]) {
            "reasoning" => {
                reasoned = mark_of(&item["id"]);
                require(item["summary"].is_array(), "reasoning has no summary")?;
                require(
                    item["encrypted_content"] == encrypted(&raw["model"], reasoned, &item["summary"]),
                    "invalid_encrypted_content",
                )?;
                let next = input.get(i + 1).map(|next| mark_of(&next["id"]));
                require(next == Some(reasoned), "reasoning was provided without its required following item")?;
            }
            "message" => {
                require(item["id"].is_null() || item["phase"].is_string(), "a message has lost its phase")?;
                let (text, files) = text_and_files(&item["content"]);
                messages.push(chat_message(string(&item["role"]), &text, files));
            }
            "function_call" => {
                require(is_plain(string(&item["call_id"])), "a call's id is not valid")?;
                add_call(&mut messages, &item["call_id"], &item["name"], string(&item["arguments"]));
            }
            "function_call_output" => {
                let (text, files) = text_and_files(&item["output"]);
                messages.push(chat_result(&item["call_id"], &text, files));
            }
            other => return Err(format!("there is no item of the type {other}")),
        }
    }
    Ok(messages)
}

/// Numbers the events, and keeps the finished items for the last one.
struct Writer<'a> {
    reply: &'a Reply<'a>,
    mark: String,
    bytes: String,
    events: usize,
    output: Vec<Json>,
    /// Of the message that is being written.
    text: Option<String>,
}

impl Writer<'_> {
    fn event(&mut self, kind: &str, mut fields: Json) {
        fields["type"] = format!("response.{kind}").into();
        fields["sequence_number"] = self.events.into();
        self.events += 1;
        self.bytes += &named_event(fields);
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}_{}_{}", self.mark, self.output.len())
    }

    fn add(&mut self, item: Json) {
        self.event("output_item.added", json!({"output_index": self.output.len(), "item": item}));
    }

    fn finish(&mut self, item: Json) {
        self.event("output_item.done", json!({"output_index": self.output.len(), "item": item}));
        self.output.push(item);
    }

    fn response(&self, status: &str) -> Json {
        json!({
            "id": "answer-1", "object": "response", "created_at": 1, "model": "mock-1", "status": status, "error": null,
            "output": self.output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        })
    }

    fn begin(&mut self) {
        self.event("created", json!({"response": self.response("in_progress")}));
        let summary: Json =
            self.reply.thought.iter().map(|text| json!({"type": "summary_text", "text": text})).collect();
        let mut item = json!({"type": "reasoning", "id": self.id("rs"), "summary": [], "status": null});
        self.add(item.clone());
        let raw = &self.reply.to.raw;
        if raw["include"] == json!(["reasoning.encrypted_content"]) {
            item["encrypted_content"] = encrypted(&raw["model"], &self.mark, &summary).into();
        }
        item["summary"] = summary;
        self.finish(item);
    }

    fn message(&self, status: &str, content: Json) -> Json {
        let has_calls = self.reply.steps.iter().any(|step| matches!(step, Step::Call { .. }));
        let phase = if has_calls { "commentary" } else { "final_answer" };
        json!({"type": "message", "id": self.id("msg"), "role": "assistant", "status": status, "phase": phase, "content": content})
    }

    fn say(&mut self, piece: &str) {
        let place = json!({"item_id": self.id("msg"), "output_index": self.output.len(), "content_index": 0});
        if self.text.is_none() {
            self.add(self.message("in_progress", json!([])));
            let mut added = place.clone();
            added["part"] = json!({"type": "output_text", "text": "", "annotations": []});
            self.event("content_part.added", added);
        }
        self.text.get_or_insert_default().push_str(piece);
        let mut delta = place;
        delta["delta"] = piece.into();
        delta["logprobs"] = json!([]);
        self.event("output_text.delta", delta);
    }

    fn end_text(&mut self) {
        if let Some(text) = self.text.take() {
            self.finish(self.message("completed", json!([{"type": "output_text", "text": text, "annotations": []}])));
        }
    }

    fn call(&mut self, name: &str, arguments: &str) {
        self.end_text();
        let mut item = json!({"type": "function_call", "id": self.id("fc"), "call_id": self.id("call"), "name": name, "arguments": ""});
        self.add(item.clone());
        let delta = json!({"item_id": item["id"], "output_index": self.output.len(), "delta": arguments});
        self.event("function_call_arguments.delta", delta);
        item["arguments"] = arguments.into();
        self.finish(item);
    }

    fn end(&mut self, reason: &str) {
        self.end_text();
        let status = if ["stop", "tool_calls"].contains(&reason) { "completed" } else { "incomplete" };
        let mut response = self.response(status);
        if status == "incomplete" {
            response["incomplete_details"] = json!({"reason": reason.replace("length", "max_output_tokens")});
        }
        let input = self.reply.input_tokens;
        response["usage"] = json!({
            "input_tokens": input, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2}, "total_tokens": input + 5,
        });
        self.event(status, json!({"response": response}));
    }
}

impl Api for Responses {
    fn read(&self, Asked { raw, .. }: &Asked) -> Checked<Json> {
        only_fields(raw, "model input stream store include tools reasoning max_output_tokens text")?;
        require(raw["store"] == false, "the conversation would be stored")?;
        require(raw["max_output_tokens"].as_u64().is_none_or(|cap| cap >= 16), "max_output_tokens is below 16")?;
        let tools = list(&raw["tools"]);
        require(tools.iter().all(|tool| tool["strict"] == false), "strict mode would refuse the schemas")?;
        let format = &raw["text"]["format"];
        Ok(chat_body(json!({
            "model": raw["model"],
            "messages": read_input(raw)?,
            "tools": tools.iter().map(|tool| chat_tool(&tool["name"], &tool["description"], &tool["parameters"])).collect::<Json>(),
            "max_completion_tokens": raw["max_output_tokens"],
            "reasoning_effort": raw["reasoning"]["effort"],
            "response_format": match format.get("schema") {
                Some(schema) => json!({"type": "json_schema", "json_schema": {"name": format["name"], "schema": schema}}),
                None => format.clone(),
            },
        })))
    }

    fn write(&self, reply: &Reply) -> Vec<String> {
        let mark = signature(&reply.to.raw["input"]);
        let mut writer = Writer { reply, mark, bytes: String::new(), events: 0, output: Vec::new(), text: None };
        writer.begin();
        let write = |step: &Step| {
            match step {
                Step::Text(text) => writer.say(text),
                Step::Call { name, arguments } => writer.call(name, arguments),
                Step::End(reason) => writer.end(reason),
            }
            std::mem::take(&mut writer.bytes)
        };
        reply.steps.iter().map(write).collect()
    }

    fn overflow(&self, _: usize, _: usize) -> Json {
        let message = "Your input exceeds the context window of this model. Please adjust your input and try again.";
        json!({"error": {"message": message, "type": "invalid_request_error", "param": "input", "code": "context_length_exceeded"}})
    }
}
