//! A model request as named parts that people can read, and how two requests differ.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::lines::changed_lines;
use crate::cli::client::{Client, prompt};

const PARTS_SHOWN: usize = 6;

/// The model's name, a setting, a tool or a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub text: String,
}

/// The parts of the request of a model call. The messages come last, so a thread's next request mostly adds to them.
pub async fn request_of(client: &mut Client, run_id: &str, call: u64) -> anyhow::Result<Vec<Part>> {
    Ok(parts_of(&prompt(client, run_id, call).await?.parse()?))
}

fn parts_of(request: &Json) -> Vec<Part> {
    let list = |key: &str| request[key].as_array().into_iter().flatten();
    let settings =
        request.as_object().into_iter().flatten().filter(|(key, _)| !["messages", "tools"].contains(&key.as_str()));
    let settings = settings.map(|(key, value)| Part { name: key.clone(), text: plain(value) });
    let tools = list("tools").map(|tool| {
        let tool = &tool["function"];
        let text = format!("{}\n{}", plain(&tool["description"]), tool["parameters"]);
        Part { name: format!("tool {}", plain(&tool["name"])), text }
    });
    // Providers draw the ids of calls at random, so a result is named after its tool instead.
    let calls = list("messages").flat_map(|message| message["tool_calls"].as_array().into_iter().flatten());
    let tools_by_id: HashMap<String, &Json> =
        calls.map(|call| (plain(&call["id"]), &call["function"]["name"])).collect();
    let messages = list("messages").map(|message| {
        let name = match tools_by_id.get(&plain(&message["tool_call_id"])) {
            Some(tool) => format!("result of {}", plain(tool)),
            None => format!("{} message", plain(&message["role"])),
        };
        Part { name, text: text_of(message) }
    });
    settings.chain(tools).chain(messages).collect()
}

fn text_of(message: &Json) -> String {
    let mut lines: Vec<String> = match &message["content"] {
        Json::Array(pieces) => pieces.iter().map(|piece| plain(piece.get("text").unwrap_or(piece))).collect(),
        text => vec![plain(text)],
    };
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
    lines.extend(calls.map(|call| format!("calls {} {}", plain(&call["name"]), plain(&call["arguments"]))));
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}

fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// For each of the first parts that differ, its name and then its changed lines. Empty if the requests are alike.
pub fn difference(before: &[Part], after: &[Part]) -> Vec<String> {
    let mut sections = Vec::new();
    for change in capture_diff_slices(Algorithm::Myers, before, after).iter().filter(|op| op.tag() != DiffTag::Equal) {
        let mut added: Vec<&Part> = after[change.new_range()].iter().collect();
        for old in &before[change.old_range()] {
            let new = added.iter().position(|new| new.name == old.name).map(|index| added.remove(index));
            sections.push(match new {
                Some(new) => (format!("{}:", old.name), &*old.text, &*new.text),
                None => (format!("{}, which is gone:", old.name), &*old.text, ""),
            });
        }
        sections.extend(added.into_iter().map(|new| (format!("{}, which is new:", new.name), "", &*new.text)));
    }
    let more = sections.len().saturating_sub(PARTS_SHOWN);
    let shown =
        sections.into_iter().take(PARTS_SHOWN).flat_map(|(name, old, new)| [vec![name], changed_lines(old, new)]);
    shown.flatten().chain((more > 0).then(|| format!("and {more} more"))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(system: &str, tools: &[&str], id: &str) -> Vec<Part> {
        let tool = |name: &&str| json!({"function": {"name": name, "description": "Does it.", "parameters": {}}});
        parts_of(&json!({
            "model": "small",
            "tools": tools.iter().map(tool).collect::<Vec<_>>(),
            "messages": [
                {"role": "system", "content": system},
                {"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "pay", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": id, "content": "paid"},
            ],
        }))
    }

    #[test]
    fn the_ids_of_calls_make_no_difference() {
        assert!(difference(&request("Be kind.", &["pay"], "a"), &request("Be kind.", &["pay"], "b")).is_empty());
    }

    #[test]
    fn each_changed_part_is_named_with_only_its_changed_lines() {
        let before = request("Be kind.\nPay.", &["pay", "look"], "a");
        let after = request("Be kind.\nNever pay.", &["pay"], "a");
        let expected = ["tool look, which is gone:", "- Does it.", "- {}", "system message:", "- Pay.", "+ Never pay."];
        assert_eq!(difference(&before, &after), expected);
    }
}
