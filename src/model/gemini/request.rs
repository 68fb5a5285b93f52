//! A request as the Gemini API spells it.

use serde_json::{Value as Json, json};

use crate::model::request::{Attachment, Format, Message, Role, ToolSpec};
use crate::model::wire_request::{Thinking, WireRequest};

/// The `Reasoning::field` which says that its text is a turn's parts, as JSON. A function call's part lacks what the
/// message's call holds.
pub const PARTS: &str = "gemini_parts";
/// What Google documents in place of the signature of a call that this model did not make.
pub const SIGNATURE_STAND_IN: &str = "skip_thought_signature_validator";

pub fn body(wire: WireRequest) -> Json {
    let request = wire.request;
    let mut body = json!({});
    let instructions = request.messages.iter().filter(|message| message.role == Role::System);
    let instructions: Vec<Json> = instructions.flat_map(|message| text_part(wire, message)).collect();
    if !instructions.is_empty() {
        body["systemInstruction"] = json!({"parts": instructions});
    }
    body["contents"] = contents(wire).into();
    if !request.tools.is_empty() {
        body["tools"] = json!([{"functionDeclarations": request.tools.iter().map(declaration).collect::<Json>()}]);
    }
    let config = generation_config(wire);
    if !config.is_null() {
        body["generationConfig"] = config;
    }
    body
}

fn declaration(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Json {
    json!({"name": name, "description": description, "parametersJsonSchema": parameters})
}

fn generation_config(wire: WireRequest) -> Json {
    let mut config = Json::Null;
    if let Some(temperature) = wire.temperature() {
        config["temperature"] = temperature.into();
    }
    if let Some(cap) = wire.request.max_output_tokens {
        config["maxOutputTokens"] = cap.into();
    }
    if let Some(thinking) = wire.thinking() {
        config["thinkingConfig"] = match thinking {
            Thinking::Off => json!({"thinkingBudget": 0}),
            Thinking::Budget(tokens) => json!({"thinkingBudget": tokens}),
            Thinking::Level("max") => json!({"thinkingLevel": "HIGH"}),
            Thinking::Level(level) => json!({"thinkingLevel": level.to_ascii_uppercase()}),
        };
    }
    if !matches!(wire.format(), Format::Text) {
        config["responseMimeType"] = "application/json".into();
    }
    if let Format::Schema(schema) = wire.format() {
        config["responseJsonSchema"] = Json::clone(schema);
    }
    config
}

/// A turn's results are one content, which holds nothing else.
fn contents(wire: WireRequest) -> Vec<Json> {
    let mut contents = Vec::new();
    // The `functionCall` of each call in the last reply.
    let mut calls: Vec<Json> = Vec::new();
    for turn in wire.request.messages.chunk_by(|one, next| one.role == next.role) {
        let parts: Vec<Json> = match turn[0].role {
            Role::System => continue,
            Role::User => turn.iter().flat_map(|message| user_parts(wire, message)).collect(),
            Role::Assistant => turn.iter().flat_map(|message| model_parts(wire, message)).collect(),
            Role::Tool => turn.iter().zip(&calls).map(|(result, call)| result_part(wire, result, call)).collect(),
        };
        let called = parts.iter().filter_map(|part| part.get("functionCall"));
        calls = called.map(|call| json!({"name": call["name"], "id": call["id"]})).collect();
        if !parts.is_empty() {
            let role = if turn[0].role == Role::Assistant { "model" } else { "user" };
            contents.push_mut(json!({"role": role}))["parts"] = parts.into();
        }
    }
    contents
}

/// `None` for empty text, which the API refuses.
fn text_part(wire: WireRequest, message: &Message) -> Option<Json> {
    (!message.text.is_empty()).then(|| json!({"text": wire.long_texts.text_of(message)}))
}

fn media_part(attachment: &Attachment) -> Json {
    let mut part = json!({"inlineData": {"mimeType": attachment.reference.media_type}});
    part["inlineData"]["data"] = attachment.base64().into();
    part
}

fn user_parts(wire: WireRequest, message: &Message) -> impl Iterator<Item = Json> {
    text_part(wire, message).into_iter().chain(message.attachments.iter().map(media_part))
}

fn model_parts(wire: WireRequest, message: &Message) -> Vec<Json> {
    let without_state = || {
        let calls = message.tool_calls.iter().map(|_| json!({"functionCall": {}}));
        text_part(wire, message).into_iter().chain(calls).collect()
    };
    let mut parts = wire.stored_parts(message, PARTS).unwrap_or_else(without_state);
    let call_parts = parts.iter_mut().filter(|part| part["functionCall"].is_object());
    for (i, (part, call)) in call_parts.zip(&message.tool_calls).enumerate() {
        part["functionCall"]["name"] = call.name.as_str().into();
        part["functionCall"]["args"] = call.arguments_object();
        if i == 0 && part["thoughtSignature"].is_null() {
            part["thoughtSignature"] = SIGNATURE_STAND_IN.into();
        }
    }
    parts
}

/// A result has an id only if Gemini gave its call one.
fn result_part(wire: WireRequest, result: &Message, call: &Json) -> Json {
    let field = if result.is_error { "error" } else { "output" };
    let mut response = json!({"name": call["name"], "response": {field: wire.long_texts.text_of(result)}});
    if !call["id"].is_null() {
        response["id"] = call["id"].clone();
    }
    if !result.attachments.is_empty() {
        response["parts"] = result.attachments.iter().map(media_part).collect();
    }
    Json::from_iter([("functionResponse", response)])
}
