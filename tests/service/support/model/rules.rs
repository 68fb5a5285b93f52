//! What the mocks of the four APIs share.

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::answers::Step;
use super::asked::Asked;

/// The error names the rule that a request breaks.
pub type Checked<T> = Result<T, String>;

pub trait Api: Sync {
    /// Checks a request by this API's own rules, and puts it in the shape of Chat Completions.
    fn read(&self, asked: &Asked) -> Checked<Json>;

    /// The bytes of each step.
    fn write(&self, reply: &Reply) -> Vec<String>;

    /// The vendor's words for a prompt that is too long.
    fn overflow(&self, tokens: usize, window: usize) -> Json;
}

pub struct Reply<'a> {
    pub to: &'a Asked,
    pub steps: &'a [Step],
    pub thought: Option<&'a str>,
    pub input_tokens: usize,
}

pub fn require(holds: bool, rule: impl ToString) -> Checked<()> {
    if holds { Ok(()) } else { Err(rule.to_string()) }
}

pub fn only_fields(object: &Json, known: &str) -> Checked<()> {
    let unknown =
        object.as_object().ok_or("not an object")?.keys().find(|key| !known.split(' ').any(|one| one == *key));
    unknown.map_or(Ok(()), |key| Err(format!("unknown field {key}")))
}

pub fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

/// 16 characters, which are valid base64 too.
pub fn signature(signed: &Json) -> String {
    hex::encode(&Sha256::digest(signed.to_string())[..8])
}

pub fn named_event(payload: Json) -> String {
    format!("event: {}\ndata: {payload}\n\n", string(&payload["type"]))
}

/// A tenth denser than Tenter guesses, as code and JSON are. A file counts as 1,000.
pub fn tokens_in(request: &Json) -> usize {
    fn bytes_in(json: &Json) -> usize {
        match json {
            Json::String(text) if text.len() > 5000 && !text.contains([' ', '\n']) => 3600,
            Json::String(text) => text.len(),
            Json::Array(items) => items.iter().map(bytes_in).sum(),
            Json::Object(fields) => fields.values().map(bytes_in).sum(),
            _ => 0,
        }
    }
    bytes_in(request) * 10 / 36
}

pub fn chat_message(role: &str, text: &str, files: Vec<Json>) -> Json {
    let parts = [json!({"type": "text", "text": text})].into_iter().chain(files.clone());
    json!({"role": role, "content": if files.is_empty() { text.into() } else { parts.collect::<Json>() }})
}

pub fn chat_file(data_url: &str) -> Json {
    match data_url.starts_with("data:application/pdf;base64,") {
        true => json!({"type": "file", "file": {"file_data": data_url}}),
        false => json!({"type": "image_url", "image_url": {"url": data_url}}),
    }
}

pub fn chat_result(id: &Json, text: &str, files: Vec<Json>) -> Json {
    let mut result = chat_message("tool", text, files);
    result["tool_call_id"] = id.clone();
    result
}

/// Adds a call to the assistant message at the end of `messages`, or to a new one.
pub fn add_call(messages: &mut Vec<Json>, id: &Json, name: &Json, arguments: &str) {
    if messages.last().is_none_or(|last| last["role"] != "assistant") {
        messages.push(chat_message("assistant", "", Vec::new()));
    }
    let calls = &mut messages.last_mut().unwrap()["tool_calls"];
    let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
    *calls = list(calls).iter().cloned().chain([call]).collect();
}

pub fn chat_tool(name: &Json, description: &Json, parameters: &Json) -> Json {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
}

/// Leaves out what is null or an empty list.
pub fn chat_body(mut body: Json) -> Json {
    body.as_object_mut().unwrap().retain(|_, value| !value.is_null() && *value != json!([]));
    body
}

/// The rules that hold on every API, for a request in the shape of Chat Completions.
pub fn check_conversation(body: &Json) -> Checked<()> {
    let mut names = Vec::new();
    for tool in list(&body["tools"]).iter().map(|tool| &tool["function"]) {
        check_name(&tool["name"])?;
        check_schema(&tool["parameters"]).map_err(|rule| format!("the schema of {}: {rule}", tool["name"]))?;
        require(!names.contains(&&tool["name"]), "two tools have one name")?;
        names.push(&tool["name"]);
    }
    let messages = list(&body["messages"]);
    require(messages.last().is_some_and(|last| last["role"] != "assistant"), "it does not end with the user's side")?;
    let mut awaited = Vec::new();
    let mut used = std::collections::HashSet::new();
    for message in messages {
        let is_in_order = if message["role"] == "tool" {
            awaited.pop() == Some(&message["tool_call_id"])
        } else {
            awaited.is_empty()
        };
        require(is_in_order, "calls and results do not pair up")?;
        let calls = list(&message["tool_calls"]);
        let is_empty = message["role"] == "assistant" && calls.is_empty() && message["content"] == "";
        require(!is_empty, "an assistant message is empty")?;
        for call in calls.iter().rev() {
            check_name(&call["function"]["name"])?;
            let arguments = serde_json::from_str::<Json>(string(&call["function"]["arguments"]));
            require(arguments.is_ok_and(|arguments| arguments.is_object()), "arguments are no object")?;
            require(
                !string(&call["id"]).is_empty() && used.insert(string(&call["id"])),
                "a call's id is empty or used",
            )?;
            awaited.push(&call["id"]);
        }
    }
    require(awaited.is_empty(), "a call has no result")?;
    let speaks_of_json =
        || messages.iter().any(|message| message["content"].to_string().to_lowercase().contains("json"));
    require(
        body["response_format"]["type"] != "json_object" || speaks_of_json(),
        "JSON mode needs the word in a message",
    )
}

pub fn is_plain(word: &str) -> bool {
    (1..=64).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn check_name(name: &Json) -> Checked<()> {
    require(is_plain(string(name)), format_args!("{name} is no valid name of a tool"))
}

fn check_schema(schema: &Json) -> Checked<()> {
    fn has_items(json: &Json) -> bool {
        match json {
            Json::Object(fields) => {
                (json["type"] != "array" || json["items"].is_object()) && fields.values().all(has_items)
            }
            Json::Array(items) => items.iter().all(has_items),
            _ => true,
        }
    }
    require(schema["type"] == "object" && schema["properties"].is_object(), "it is no object with properties")?;
    require(
        ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|key| schema[key].is_null()),
        "it has a choice at its top",
    )?;
    require(has_items(schema), "an array has no items")
}
