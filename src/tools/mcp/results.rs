//! What a model is shown of a tool's result.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::ErrorData;
use serde_json::Value as Json;

use super::messages::NO_ANSWER;
use crate::data::{Media, media_type_of, parse_json};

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
        let structured = &result["structuredContent"];
        if !structured.is_null() && !is_repeated(structured, &texts, &result["content"]) {
            texts.push(without_files(structured).to_string());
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

/// The protocol asks servers to repeat structured content as text, and many wrap a plain value in one field.
fn is_repeated(structured: &Json, texts: &[String], content: &Json) -> bool {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let says = |text: &String, value: &Json| value == text || parse_json(text).is_ok_and(|json| json == *value);
    let lists =
        |items: &Vec<Json>| items.len() == texts.len() && texts.iter().zip(items).all(|(text, item)| says(text, item));
    let is_said = |value: &Json| value == content || texts.iter().any(|text| says(text, value));
    is_said(structured)
        || wrapped.is_some_and(|value| is_said(value) || (!texts.is_empty() && value.as_array().is_some_and(lists)))
}

/// Structured content may hold a file again, and its base64 is of no use to a model.
fn without_files(structured: &Json) -> Json {
    let is_file = |text: &str| {
        text.get(..24)
            .and_then(|start| STANDARD.decode(start).ok())
            .is_some_and(|start| media_type_of(&start).is_some())
    };
    match structured {
        Json::String(text) if is_file(text) => format!("[a file, as {} bytes of base64]", text.len()).into(),
        Json::Array(items) => items.iter().map(without_files).collect(),
        Json::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), without_files(value))).collect(),
        other => other.clone(),
    }
}
