//! The schemas of tools' arguments, and a model's arguments checked against them.

use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::data::{parse_json, shape, unquote_nested};
use crate::failure::{Category, Failure};
use crate::model::{ToolRequest, ToolSpec};

/// Parses a call's arguments and checks them against the tool's schema. The error is for the model to read.
pub fn arguments<T: DeserializeOwned>(spec: &ToolSpec, request: &ToolRequest) -> Result<T, Failure> {
    let unreadable = |error: Failure| {
        Failure::new(Category::LlmOutput, "json_decode", format!("the arguments: {}", error.message()))
    };
    let mut given = parse_json(&request.arguments).map_err(unreadable)?;
    unquote_nested(&mut given, &spec.parameters);
    // Models write null for an argument that they mean to leave out.
    if let Some(fields) = given.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    shape::parse(given, &spec.parameters)
        .map_err(|details| Failure::of(Category::LlmOutput, "the arguments are not valid", details))
}

/// As [`arguments`], but a number that fits the schema and is too large for its field is reported as out of range.
pub fn arguments_in_range<T: DeserializeOwned>(spec: &ToolSpec, request: &ToolRequest) -> Result<T, Failure> {
    let out_of_range = |_| Failure::new(Category::LlmOutput, "out_of_range", "A number is out of range.");
    serde_json::from_value(arguments(spec, request)?).map_err(out_of_range)
}

/// The spec of a tool that takes just these `properties`.
pub fn spec_of(name: &str, description: impl Into<String>, required: &[&str], properties: Json) -> ToolSpec {
    ToolSpec::new(name, description, object_of(required, properties))
}

pub fn object_of(required: &[&str], properties: Json) -> Json {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn text(description: &str) -> Json {
    json!({"type": "string", "description": description})
}

pub fn whole_number(minimum: u32, description: &str) -> Json {
    json!({"type": "integer", "minimum": minimum, "description": description})
}

pub fn flag(description: &str) -> Json {
    json!({"type": "boolean", "description": description})
}
