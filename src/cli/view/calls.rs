//! A tool call in a few words.

use serde_json::Value as Json;

use crate::proto::{ToolCall, Value};

/// The tool's name, with the command or the path that a built-in one is given. Other tools' arguments may be private.
pub fn brief(call: &ToolCall) -> String {
    let subject = match call.name.as_str() {
        "shell" | "check" => "command",
        "read_file" | "write_file" | "edit_file" => "path",
        _ => return call.name.clone(),
    };
    let arguments: Json =
        call.arguments.as_ref().and_then(Value::as_str).and_then(|json| json.parse().ok()).unwrap_or_default();
    let when = if arguments["on_base"] == true { " without the change" } else { "" };
    arguments[subject].as_str().map_or_else(|| call.name.clone(), |subject| format!("{}{when}: {subject}", call.name))
}
