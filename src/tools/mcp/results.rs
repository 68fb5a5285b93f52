//! What a model is shown of a tool's result.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::ErrorData;
use serde_json::Value as Json;

use super::messages::NO_ANSWER;
use crate::data::{Media, parse_json};

pub enum McpOutcome {
    Ok(String, Vec<Media>),
    Error(String),
    /// It was sent and no answer came, so it may or may not have had its effect.
    Unknown(String),
}

impl McpOutcome {
    pub(super) fn of_result(result: &Json) -> Self {
        if result["resultType"] == "input_required" {
            return Self::Error("the server asked for input from a person, which Tenter cannot give it".to_owned());
        }
        let mut texts = Vec::new();
        let mut media = Vec::new();
        let is_error = result["isError"] == true;
        for part in result["content"].as_array().into_iter().flatten() {
            match (part["text"].as_str().or(part["resource"]["text"].as_str()), media_in(part)) {
                (Some(text), _) => texts.push(text.to_owned()),
                (None, Some(file)) if !is_error => media.push(file),
                (None, _) => texts.push(placeholder(part)),
            }
        }
        if let Some(structured) =
            result.get("structuredContent").filter(|json| !json.is_null() && !is_repeated(json, &texts))
        {
            texts.push(structured.to_string());
        }
        let text = if texts.is_empty() && media.is_empty() { "(no content)".to_owned() } else { texts.join("\n") };
        if is_error { Self::Error(text) } else { Self::Ok(text, media) }
    }

    pub(super) fn of_error(error: &ErrorData) -> Self {
        match &error.data {
            _ if error.code.0 == NO_ANSWER => Self::Unknown(error.message.to_string()),
            Some(data) if !data.is_null() => Self::Error(format!("{}\n{data}", error.message)),
            _ => Self::Error(error.message.to_string()),
        }
    }
}

fn media_in(part: &Json) -> Option<Media> {
    let encoded = part["data"].as_str().or(part["resource"]["blob"].as_str())?;
    let name = part["resource"]["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).unwrap_or_default();
    Media::new(name, STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok()?).ok()
}

fn placeholder(part: &Json) -> String {
    let field = |name: &str| part[name].as_str().or(part["resource"][name].as_str());
    let words: Vec<&str> = ["type", "mimeType", "uri"].into_iter().filter_map(field).collect();
    format!("[{}{}]", words.join(" "), if part["type"] == "resource_link" { "" } else { " not shown" })
}

/// The protocol asks servers to repeat structured content as text, and the Python SDK wraps a plain value in `result`.
fn is_repeated(structured: &Json, texts: &[String]) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get("result"));
    let says = |text: &String, value: &Json| value == text || parse_json(text).is_ok_and(|json| json == *value);
    let lists =
        |items: &Vec<Json>| items.len() == texts.len() && texts.iter().zip(items).all(|(text, item)| says(text, item));
    let is_said = |value: &Json| texts.iter().any(|text| says(text, value));
    is_said(structured)
        || wrapped.is_some_and(|value| is_said(value) || (!texts.is_empty() && value.as_array().is_some_and(lists)))
}
