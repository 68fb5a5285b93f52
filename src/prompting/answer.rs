//! What an agent's final answer must be: text or JSON that fits its schema, and grounded if that is asked for.

use std::sync::Arc;

use serde_json::Value as Json;

use super::extract::{json_in, text_in};
use super::grounding::Sources;
use super::prompt::{ModelChoice, Prompt};
use crate::data::Data;
use crate::fabric::OutputSchema;
use crate::failure::{Category, Failure};

#[derive(Clone)]
pub struct AnswerRules {
    pub schema: Option<Arc<OutputSchema>>,
    pub grounded: bool,
}

impl AnswerRules {
    /// `system`, followed by the instruction to answer in the schema if there is one.
    pub fn instruct(&self, system: String) -> String {
        match &self.schema {
            Some(schema) => format!(
                "{system}\n\nGive your final answer as JSON alone. It must fit this JSON Schema:\n{}",
                schema.json
            ),
            None => system,
        }
    }

    /// Asks for JSON mode if there is a schema and it allows an object.
    pub fn apply(&self, prompt: Prompt, choice: &ModelChoice) -> Prompt {
        // A server's JSON mode allows only objects.
        match self.schema.as_ref().filter(|schema| schema.json.get("type").is_none_or(|kind| kind == "object")) {
            Some(schema) => prompt.for_json(choice, Some(Arc::new(schema.json.clone()))),
            None => prompt,
        }
    }

    pub fn read(&self, reply: &str, sources: Option<&Sources>, steers: &[String]) -> Result<Data, Failure> {
        let written = match &self.schema {
            None => Json::from(text_in(reply)?),
            Some(_) => crate::data::parse_json(text_in(reply)?).or_else(|_| json_in(reply))?,
        };
        // What the model wrote is checked, and not the defaults that the schema adds.
        let grounded = sources.map(|sources| sources.check_with(steers, &written));
        let answer = match &self.schema {
            None => Data::from(written),
            Some(schema) => {
                let unfit = |details| Failure::of(Category::LlmOutput, "the answer does not fit the schema", details);
                Data::Json(Arc::new(schema.complete(written).map_err(unfit)?))
            }
        };
        grounded.transpose().map(|_| answer)
    }
}
