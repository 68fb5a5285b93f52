//! A request as the Messages API spells it.

use serde::{Serialize, Serializer};
use serde_json::{Value as Json, json};

use crate::model::request::{Format, Message, ModelRequest, Role, ToolRequest, ToolSpec};

/// The default output cap, since the API requires one. Thinking counts against the cap, so it is then raised by the
/// thinking budget, or else by `ROOM_TO_THINK`.
const USUAL_OUTPUT_TOKENS: u64 = 8192;
const ROOM_TO_THINK: u64 = 23_808;
const LEAST_THINKING_BUDGET: u64 = 1024;

/// The JSON is made only while it is written, so a call in mid-stream holds no second copy of its conversation.
pub struct Body<'a>(pub &'a ModelRequest);

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        body(self.0).serialize(serializer)
    }
}

fn body(request: &ModelRequest) -> Json {
    let (instructions, turns): (Vec<&Message>, Vec<_>) =
        request.messages.iter().partition(|one| one.role == Role::System);
    let mut system: Vec<Json> = instructions.iter().flat_map(|message| text_block(&message.text)).collect();
    // The API's own structured output refuses many valid schemas, and the answer is validated anyway.
    if let Format::Schema(schema) = &request.format {
        system.extend(text_block(&format!("Answer with JSON alone. It must fit this JSON Schema:\n{schema}")));
    }
    // Merge consecutive turns of one side: tool results go in a user message, and the rest of that turn after them.
    let mut messages: Vec<(bool, Vec<Json>)> = Vec::new();
    for (is_models, blocks) in turns.iter().map(|turn| (turn.role == Role::Assistant, blocks_of(turn))) {
        match messages.last_mut() {
            Some((was_models, earlier)) if *was_models == is_models => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push((is_models, blocks)),
        }
    }
    // Set cache breakpoints. The instructions are shared by all threads of a profile. The conversation is cached only
    // if it has tools, since it is otherwise unlikely to be sent again.
    let last_turn = messages.last_mut().filter(|(is_models, _)| !is_models && !request.tools.is_empty());
    for end in system.last_mut().into_iter().chain(last_turn.and_then(|(_, blocks)| blocks.last_mut())) {
        end["cache_control"] = json!({"type": "ephemeral"});
    }
    let message =
        |(is_models, blocks)| json!({"role": if is_models { "assistant" } else { "user" }, "content": blocks});
    let messages: Json = messages.into_iter().map(message).collect();
    let mut body = json!({"model": request.model, "stream": true, "messages": messages});
    if !system.is_empty() {
        body["system"] = system.into();
    }
    if !request.tools.is_empty() {
        // Without eager streaming, the API holds a long argument back until it is whole, which looks like a stall.
        let tool = |ToolSpec { name, description, parameters, .. }: &ToolSpec| json!({"name": name, "description": description, "input_schema": parameters, "eager_input_streaming": true});
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    add_sampling(&mut body, request);
    body
}

fn add_sampling(body: &mut Json, request: &ModelRequest) {
    let effort = request.reasoning.as_deref().filter(|effort| *effort != "none");
    let budget = effort.and_then(|effort| effort.strip_prefix("budget_")?.parse::<u64>().ok());
    let room = effort.map_or(0, |_| budget.unwrap_or(ROOM_TO_THINK));
    let cap = request.max_output_tokens.unwrap_or(USUAL_OUTPUT_TOKENS.saturating_add(room));
    body["max_tokens"] = cap.into();
    match (effort, budget.map(|budget| budget.min(cap.saturating_sub(1)))) {
        (_, Some(budget @ LEAST_THINKING_BUDGET..)) => {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget})
        }
        (Some(effort), None) => {
            body["thinking"] = json!({"type": "adaptive"});
            body["output_config"] = json!({"effort": if effort == "minimal" { "low" } else { effort }});
        }
        // A model that thinks takes no temperature, and none takes one above 1.
        _ => {
            if let Some(temperature) = request.temperature {
                body["temperature"] = temperature.min(1.0).into();
            }
        }
    }
}

/// `None` for blank text, since the API refuses a blank block.
fn text_block(text: &str) -> Option<Json> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn blocks_of(message: &Message) -> Vec<Json> {
    if let Some(id) = &message.tool_call_id {
        return vec![json!({"type": "tool_result", "tool_use_id": id, "content": message.text})];
    }
    let mut calls = message.tool_calls.iter().map(|ToolRequest { id, name, arguments, .. }| {
        let input = serde_json::from_str(arguments).ok().filter(Json::is_object).unwrap_or_else(|| json!({}));
        json!({"type": "tool_use", "id": id, "name": name, "input": input})
    });
    let kept = message.reasoning.as_ref().filter(|reasoning| reasoning.field == BLOCKS);
    let Some(kept) = kept.and_then(|kept| serde_json::from_str::<Vec<Json>>(&kept.text).ok()) else {
        return text_block(&message.text).into_iter().chain(calls).collect();
    };
    let restored = |block: Json| match block["type"].as_str() {
        Some("tool_use") => calls.next(),
        Some("text") => text_block(block["text"].as_str().unwrap_or_default()),
        _ => Some(block),
    };
    kept.into_iter().filter_map(restored).collect()
}

/// The `Reasoning::field` which says that its text is a turn's content blocks, as JSON. Thinking must be sent back
/// unchanged and in position, so all blocks are kept, with a placeholder for each tool call.
pub const BLOCKS: &str = "anthropic_blocks";
