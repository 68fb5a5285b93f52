//! A profile as a tool: its description, its arguments and its result.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject, ResourceContents, Tool};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::api::{ApiError, invalid};
use crate::proto::{Assignment, Outcome, Profile, SpawnRequest, ThreadResult, Value};
use crate::run_report::{Output, Report};

/// Where a result's `_meta` has the run's id, outcome and verdict.
const FACTS: &str = "tenter/run";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    goal: String,
    inputs: Option<BTreeMap<String, Json>>,
    variables: Option<BTreeMap<String, String>>,
    conversation_id: Option<String>,
}

fn object(json: Json) -> Arc<JsonObject> {
    Arc::new(if let Json::Object(fields) = json { fields } else { JsonObject::new() })
}

pub fn tool(profile: Profile) -> Tool {
    let reads = match &profile.inputs[..] {
        [] => String::new(),
        names => format!(" This agent reads: {}.", names.join(", ")),
    };
    let mut properties = json!({
        "goal": {"type": "string", "description": "What to do. The agent sees nothing else of your conversation."},
        "inputs": {
            "type": "object",
            "additionalProperties": {"type": "string"},
            "description": format!("Texts to work on, by name. A name has only letters, digits, _ and -.{reads}"),
        },
        "conversation_id": {
            "type": "string",
            "description": "Any name. Calls that share it are one conversation, which the agent remembers.",
        },
    });
    if !profile.variables.is_empty() {
        let named: JsonObject = profile.variables.into_iter().map(|name| (name, json!({"type": "string"}))).collect();
        properties["variables"] =
            json!({"type": "object", "properties": named, "description": "Values for the agent's instructions."});
    }
    let input =
        json!({"type": "object", "properties": properties, "required": ["goal"], "additionalProperties": false});
    let description =
        if profile.description.is_empty() { format!("Runs the agent {}.", profile.name) } else { profile.description };
    let tool = Tool::new(profile.name, description, object(input));
    match serde_json::from_str(&profile.output_schema_json) {
        Ok(schema) => tool.with_raw_output_schema(object(schema)),
        Err(_none) => tool,
    }
}

pub fn spawn_request(profile: &Profile, arguments: JsonObject) -> Result<SpawnRequest, ApiError> {
    let Arguments { goal, inputs, variables, conversation_id } =
        serde_path_to_error::deserialize(Json::Object(arguments)).map_err(|why| invalid("arguments", why))?;
    let value = |json| if let Json::String(text) = json { Value::text(text) } else { Value::json(json) };
    Ok(SpawnRequest {
        profile: profile.name.clone(),
        assignment: Some(Assignment { goal, ..Assignment::default() }),
        inputs: inputs.into_iter().flatten().map(|(name, json)| (name, value(json))).collect(),
        variables: variables.unwrap_or_default(),
        conversation_id: conversation_id.unwrap_or_default(),
        ..SpawnRequest::default()
    })
}

pub fn failure(why: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(why)])
}

/// The output, and then what the host says of it. Only the outcome `ok` is no error.
pub fn result(profile: &Profile, run_id: &str, ended: &ThreadResult, report: Report) -> CallToolResult {
    let has_schema = !profile.output_schema_json.is_empty();
    let has_output = match &report.output {
        Some(output) => !has_schema || matches!(output, Output::Json(_)),
        None => ended.output.is_none() && !has_schema,
    };
    let is_ok = ended.outcome() == Outcome::Ok && has_output;
    let output = report.output.as_ref().map(|output| content(run_id, output));
    let content = output.into_iter().chain([ContentBlock::text(report.remarks)]).collect();
    let mut result = if is_ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
    if let Some(Output::Json(json)) = report.output.filter(|_| is_ok && has_schema) {
        result.structured_content = Some(json);
    }
    result.meta = Some(MetaObject([(FACTS.to_owned(), report.facts)].into_iter().collect()));
    result
}

fn content(run_id: &str, output: &Output) -> ContentBlock {
    match output {
        Output::Text(text) => ContentBlock::text(text),
        Output::Json(json) => ContentBlock::text(json.to_string()),
        Output::File { media_type, data, .. } if media_type.starts_with("image/") => {
            ContentBlock::image(STANDARD.encode(data), media_type)
        }
        Output::File { media_type, data, .. } => {
            let file = ResourceContents::blob(STANDARD.encode(data), format!("tenter://runs/{run_id}/output"));
            ContentBlock::resource(file.with_mime_type(media_type))
        }
    }
}
