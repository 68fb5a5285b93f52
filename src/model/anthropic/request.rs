//! A request as the Messages API spells it.

use serde_json::{Value as Json, json};

use crate::model::request::{Attachment, Format, Message, Role, ToolRequest, ToolSpec};
use crate::model::wire_request::{Thinking, WireRequest};
use crate::proto::Reasoning;
use crate::run::tokens_in;

/// The `Reasoning::field` which says that its text is a turn's content blocks, as JSON. Thinking must be sent back
/// unchanged and in position, so all blocks are kept, with a placeholder for each tool call.
pub const BLOCKS: &str = "anthropic_blocks";

/// The API requires a cap on output, which thinking counts against. It starts low enough for every model, and goes up
/// a step each time that it cuts an answer.
const CAPS: [u64; 3] = [8192, 32_000, 64_000];
const LEAST_THINKING_BUDGET: u64 = 1024;

/// Whether this state is refused once anything before it has changed.
pub fn is_signed_over_history(state: &Reasoning) -> bool {
    state.field == BLOCKS
}

pub fn default_cap(wire: WireRequest) -> u64 {
    let step = |start: usize| CAPS[(start + usize::from(wire.quirks.cap_raises)).min(CAPS.len() - 1)];
    let cap = match wire.thinking() {
        Some(Thinking::Level(_)) => step(1),
        Some(Thinking::Budget(tokens)) => step(0).saturating_add(tokens),
        Some(Thinking::Off) | None => step(0),
    };
    // Some servers refuse a cap that does not fit in the window beside the prompt. The estimate of that may be low.
    let left = |window: u64| window.saturating_sub(tokens_in(wire.request.size()) * 9 / 8).max(window / 16);
    let windows = wire.request.context_window.into_iter().chain(wire.quirks.context_window);
    windows.map(left).chain(wire.quirks.max_cap).chain(wire.allowance).fold(cap, u64::min).max(1)
}

pub fn body(wire: WireRequest) -> Json {
    let request = wire.request;
    let (instructions, turns): (Vec<&Message>, Vec<_>) =
        request.messages.iter().partition(|one| one.role == Role::System);
    let mut system: Vec<Json> =
        instructions.iter().flat_map(|message| text_block(&wire.long_texts.text_of(message))).collect();
    // The API's own structured output refuses many valid schemas, and the answer is validated anyway. An optional
    // schema comes with a correction, and changing the instructions then would void the signatures of earlier thinking.
    if let (Format::Schema(schema), false) = (&request.format, request.format_is_optional) {
        system.extend(text_block(&format!("Answer with JSON alone. It must fit this JSON Schema:\n{schema}")));
    }
    // Merge consecutive turns of one side: tool results go in a user message, and the rest of that turn after them.
    let mut messages: Vec<(bool, Vec<Json>)> = Vec::new();
    for (is_assistant, blocks) in turns.iter().map(|turn| (turn.role == Role::Assistant, blocks_of(wire, turn))) {
        match messages.last_mut() {
            Some((was_assistant, earlier)) if *was_assistant == is_assistant => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push((is_assistant, blocks)),
        }
    }
    // Set cache breakpoints. The instructions are shared by all threads of a profile. The conversation is cached only
    // if it is likely to be sent again, as it is with tools.
    let last_turn = messages.last_mut().filter(|(is_assistant, _)| !is_assistant && request.is_likely_sent_again());
    let ends = system.last_mut().into_iter().chain(last_turn.and_then(|(_, blocks)| blocks.last_mut()));
    for end in ends.filter(|_| !wire.quirks.no_extras) {
        end["cache_control"] = json!({"type": "ephemeral"});
    }
    let message = |(is_assistant, blocks): (bool, Vec<Json>)| {
        Json::from_iter([
            ("role", Json::from(if is_assistant { "assistant" } else { "user" })),
            ("content", blocks.into()),
        ])
    };
    let mut body = match wire.is_vertex {
        true => json!({"anthropic_version": "vertex-2023-10-16", "stream": true}),
        false => json!({"model": request.model, "stream": true}),
    };
    body["messages"] = messages.into_iter().map(message).collect();
    if !system.is_empty() {
        body["system"] = system.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(|spec| tool(wire, spec)).collect();
    }
    add_sampling(&mut body, wire);
    body
}

fn tool(wire: WireRequest, ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Json {
    let mut tool = json!({"name": name, "description": description, "input_schema": parameters});
    if !wire.quirks.no_extras {
        // Without this, the API holds a long argument back until it is whole, which looks like a stall.
        tool["eager_input_streaming"] = true.into();
    }
    tool
}

fn add_sampling(body: &mut Json, wire: WireRequest) {
    let cap = wire.request.max_output_tokens.unwrap_or_else(|| default_cap(wire));
    body["max_tokens"] = cap.into();
    match wire.thinking() {
        Some(Thinking::Budget(tokens)) if tokens.min(cap.saturating_sub(1)) >= LEAST_THINKING_BUDGET => {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens.min(cap - 1)});
        }
        Some(Thinking::Level(effort)) => {
            body["thinking"] = json!({"type": "adaptive"});
            body["output_config"] = json!({"effort": if effort == "minimal" { "low" } else { effort }});
        }
        // A model that thinks takes no temperature, and none takes one above 1.
        _ => {
            if let Some(temperature) = wire.temperature() {
                body["temperature"] = temperature.min(1.0).into();
            }
        }
    }
}

/// `None` for blank text, since the API refuses a blank block.
fn text_block(text: &str) -> Option<Json> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn media_block(attachment: &Attachment) -> Json {
    let mut block = json!({
        "type": if attachment.is_pdf() { "document" } else { "image" },
        "source": {"type": "base64", "media_type": attachment.reference.media_type},
    });
    block["source"]["data"] = attachment.base64().into();
    block
}

fn tool_use_block(call: &ToolRequest) -> Json {
    let id = ToolRequest::portable_id(&call.id);
    json!({"type": "tool_use", "id": id, "name": call.name, "input": call.arguments_object()})
}

fn blocks_of(wire: WireRequest, message: &Message) -> Vec<Json> {
    let text = wire.long_texts.text_of(message);
    let content = || text_block(&text).into_iter().chain(message.attachments.iter().map(media_block));
    if let Some(id) = &message.tool_call_id {
        let mut result = json!({"type": "tool_result", "tool_use_id": ToolRequest::portable_id(id)});
        result["content"] = if message.attachments.is_empty() { Json::from(&*text) } else { content().collect() };
        if message.is_error {
            result["is_error"] = true.into();
        }
        return vec![result];
    }
    let mut calls = message.tool_calls.iter().map(tool_use_block);
    let Some(kept) = wire.stored_parts(message, BLOCKS) else { return content().chain(calls).collect() };
    let restored = |block: Json| match block["type"].as_str() {
        Some("tool_use") => calls.next(),
        Some("text") => text_block(block["text"].as_str().unwrap_or_default()),
        _ => Some(block),
    };
    kept.into_iter().filter_map(restored).collect()
}
