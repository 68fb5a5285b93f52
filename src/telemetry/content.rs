//! Prompts and answers in spans, in the form of the GenAI conventions. Each attribute has a bound, since a collector
//! refuses a batch that is too large, and every span in it is lost. GetPrompt has the whole of a request.

use serde_json::{Value as Json, json};

use crate::util::text::{first_bytes, last_bytes};

/// For one text, such as an answer or a tool's result.
const TEXT_BYTES: usize = 8 << 10;
/// For the messages of one request, or the parts of one message.
const LIST_BYTES: usize = 64 << 10;
/// The instructions and the goal, which are shown even if turns after them are not.
const OPENING_MESSAGES: usize = 2;

/// `text`, or if that is long, its start and its end.
pub fn bounded_text(text: &str) -> String {
    if text.len() <= TEXT_BYTES {
        return text.to_owned();
    }
    let start = first_bytes(text, TEXT_BYTES / 2);
    let end = last_bytes(text, TEXT_BYTES / 2);
    format!("{start}\n[cut: {} bytes]\n{end}", text.len() - start.len() - end.len())
}

pub fn text_part(text: &str) -> Option<Json> {
    (!text.is_empty()).then(|| json!({"type": "text", "content": bounded_text(text)}))
}

pub fn call_part(id: &str, name: &str, arguments: &str) -> Json {
    let arguments = bounded_text(arguments);
    let arguments = serde_json::from_str(&arguments).unwrap_or(Json::String(arguments));
    json!({"type": "tool_call", "id": id, "name": first_bytes(name, 200), "arguments": arguments})
}

pub fn result_part(id: &str, text: &str) -> Json {
    json!({"type": "tool_call_response", "id": id, "response": bounded_text(text)})
}

/// An image or a PDF, by the key that GetValue reads it with.
pub fn file_part(media_type: &str, key: &str) -> Json {
    let modality = if media_type.starts_with("image/") { "image" } else { "document" };
    json!({"type": "file", "modality": modality, "mime_type": media_type, "file_id": key})
}

pub fn message(role: &str, parts: impl Iterator<Item = Json>) -> Json {
    let mut parts = parts.peekable();
    let mut room = LIST_BYTES / 4;
    let mut shown = Vec::new();
    while let Some(part) = parts.next_if(|_| room > 0) {
        room = room.saturating_sub(part.to_string().len());
        shown.push(part);
    }
    if parts.peek().is_some() {
        shown.extend(text_part(&format!("[cut: {} more parts]", parts.count())));
    }
    json!({"role": role, "parts": shown})
}

/// The opening messages and as many of the newest as fit. `show` is called only for those.
pub fn messages<T>(all: &[T], show: impl Fn(&T) -> Json) -> String {
    let (opening, turns) = all.split_at(OPENING_MESSAGES.min(all.len()));
    let mut shown: Vec<String> = opening.iter().map(|message| show(message).to_string()).collect();
    let mut size: usize = shown.iter().map(String::len).sum();
    let fits = |message: &String| {
        size += message.len();
        size <= LIST_BYTES
    };
    let newest: Vec<String> = turns.iter().rev().map(|message| show(message).to_string()).take_while(fits).collect();
    if newest.len() < turns.len() {
        let notice = text_part(&format!("[cut: {} messages]", turns.len() - newest.len()));
        shown.push(message("system", notice.into_iter()).to_string());
    }
    shown.extend(newest.into_iter().rev());
    format!("[{}]", shown.join(","))
}
