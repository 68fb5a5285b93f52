//! Reads what a server sends before the MCP library does. The library passes over a message that it cannot parse, and
//! the call would then wait for an answer that has come.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::data::mend_json;

/// One message may hold a few images.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// The code of the error that stands in for an answer that was lost or unreadable. It is outside JSON-RPC's own range.
pub const NO_ANSWER: i32 = -31_999;
pub const INTERNAL_ERROR: i32 = -32_603;

/// The message that a server meant. `None` if it is not JSON.
pub fn read(text: &str) -> Option<Json> {
    let mut message: Json = serde_json::from_str(&mend_json(text)).ok()?;
    if message.get("id").is_some() && message.get("method").is_none() {
        message = mended_response(message);
    }
    if let Some(Json::Array(tools)) = message.pointer_mut("/result/tools") {
        // Only what Tenter uses is kept, so that one tool's odd field does not cost the whole list.
        tools.retain(|tool| tool["name"].is_string());
        for tool in tools {
            let schema = Some(tool["inputSchema"].take()).filter(Json::is_object).unwrap_or_else(|| json!({}));
            *tool = json!({"name": tool["name"], "description": tool["description"].as_str(), "inputSchema": schema});
        }
    }
    Some(message)
}

/// A response with either a result that is an object, or an error that has a code and a message.
fn mended_response(mut sent: Json) -> Json {
    let id = sent["id"].take();
    let as_text = |value: Json| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        json!([{"type": "text", "text": text}])
    };
    let mut response = json!({"jsonrpc": "2.0", "id": id});
    match (sent["error"].take(), sent["result"].take()) {
        (Json::Null, Json::Null) => return no_answer(&id, "its answer has no result"),
        (Json::Null, Json::Object(mut result)) => {
            if let Some(content) = result.get_mut("content").filter(|content| !content.is_array() && !content.is_null())
            {
                *content = as_text(content.take());
            }
            response["result"] = result.into();
        }
        (Json::Null, plain) => response["result"] = json!({"content": as_text(plain)}),
        (error, _) => {
            let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok()).unwrap_or(INTERNAL_ERROR);
            let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
            response["error"] = json!({"code": code, "message": message, "data": error["data"]});
        }
    }
    response
}

/// The id of the request that an unreadable `text` seems to answer.
pub fn id_in(text: &str) -> Option<Json> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"^\s*\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+)|"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2.0")?\s*\}\s*$"#,
        )
        .expect("a valid pattern")
    });
    let found = ID.captures(text)?;
    found.get(1).or(found.get(2))?.as_str().parse().ok()
}

pub fn no_answer(id: &Json, why: &str) -> Json {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": NO_ANSWER, "message": why}})
}
