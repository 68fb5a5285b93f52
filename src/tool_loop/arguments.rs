//! A model's arguments, checked against the schema that it was shown.

use serde::de::DeserializeOwned;

use crate::data::{parse_json, shape};
use crate::failure::{Category, Failure};
use crate::model::{ToolRequest, ToolSpec};

/// The error is for the model to read.
pub fn arguments<T: DeserializeOwned>(spec: &ToolSpec, request: &ToolRequest) -> Result<T, Failure> {
    let unreadable = |error: Failure| {
        Failure::new(Category::LlmOutput, "json_decode", format!("the arguments: {}", error.message()))
    };
    let mut given = parse_json(&request.arguments).map_err(unreadable)?;
    // Models write null for an argument that they mean to leave out.
    given.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    shape::parse(given, &spec.parameters)
        .map_err(|details| Failure::of(Category::LlmOutput, "the arguments are not valid", details))
}
