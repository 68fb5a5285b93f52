//! A request as the Responses API spells it.

use serde_json::{Value as Json, json};

use crate::model::request::{Attachment, Format, Message, Role, ToolRequest, ToolSpec};
use crate::model::wire_request::{Thinking, WireRequest};

/// The `Reasoning::field` which says that its text is a turn's output items, as JSON. A function call's item lacks what
/// the message's call holds.
pub const ITEMS: &str = "responses_items";
/// The API refuses a lower cap. A budget's is enforced on the stream as well.
const LEAST_CAP: u64 = 16;

pub fn body(wire: WireRequest) -> Json {
    let request = wire.request;
    let mut body = json!({"model": request.model, "stream": true, "store": false});
    if !wire.quirks.no_extras {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    body["input"] = request.messages.iter().flat_map(|message| items_of(wire, message)).collect();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    if let Some(thinking) = wire.thinking() {
        body["reasoning"] = json!({"effort": effort(thinking)});
    }
    if let Some(temperature) = wire.temperature() {
        body["temperature"] = temperature.into();
    }
    if let Some(cap) = request.max_output_tokens {
        body["max_output_tokens"] = cap.max(LEAST_CAP).into();
    }
    match wire.format() {
        Format::Text => {}
        Format::Json => body["text"] = json!({"format": {"type": "json_object"}}),
        Format::Schema(schema) => {
            body["text"] =
                json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
    }
    body
}

/// The API has no budgets, so one becomes the nearest level.
fn effort(thinking: Thinking<'_>) -> &str {
    match thinking {
        Thinking::Off => "none",
        Thinking::Level(level) => level,
        Thinking::Budget(..4096) => "low",
        Thinking::Budget(..16_384) => "medium",
        Thinking::Budget(_) => "high",
    }
}

/// Strict mode, which is the default, would make every argument required.
fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Json {
    json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
}

fn items_of(wire: WireRequest, message: &Message) -> Vec<Json> {
    if let Some(id) = &message.tool_call_id {
        let mut item = json!({"type": "function_call_output", "call_id": ToolRequest::portable_id(id)});
        item["output"] = content_of(wire, message);
        return vec![item];
    }
    let mut calls = message.tool_calls.iter();
    if let Some(mut items) = wire.stored_parts(message, ITEMS) {
        for (item, call) in items.iter_mut().filter(|item| item["type"] == "function_call").zip(&mut calls) {
            fill_in(item, call);
        }
        return items;
    }
    let mut items = Vec::new();
    if message.role != Role::Assistant || !message.text.is_empty() {
        items.push_mut(json!({"type": "message", "role": message.role.as_str()}))["content"] =
            content_of(wire, message);
    }
    for call in calls {
        fill_in(items.push_mut(json!({"type": "function_call"})), call);
    }
    items
}

fn fill_in(item: &mut Json, call: &ToolRequest) {
    item["call_id"] = ToolRequest::portable_id(&call.id).into();
    item["name"] = call.name.as_str().into();
    item["arguments"] = call.arguments.as_str().into();
}

fn content_of(wire: WireRequest, message: &Message) -> Json {
    let text = wire.long_texts.text_of(message);
    if message.attachments.is_empty() {
        return text.into();
    }
    let text = json!({"type": "input_text", "text": text});
    [text].into_iter().chain(message.attachments.iter().map(part)).collect()
}

fn part(attachment: &Attachment) -> Json {
    match attachment.is_pdf() {
        true => json!({"type": "input_file", "filename": attachment.pdf_name(), "file_data": attachment.data_url()}),
        false => json!({"type": "input_image", "detail": "auto", "image_url": attachment.data_url()}),
    }
}
