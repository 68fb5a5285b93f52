//! What an agent's final answer must be: text or JSON that fits its schema, and grounded if that is asked for.

use std::sync::Arc;

use serde_json::Value as Json;

use super::extract::{json_that_fits, text_in};
use super::grounding::Sources;
use super::model_choice::ModelChoice;
use super::prompt::Prompt;
use crate::context::Context;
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

    pub fn read(
        &self,
        cx: &Context,
        reply: &str,
        sources: Option<&Sources>,
        steers: &[String],
    ) -> Result<Data, Failure> {
        let written = match &self.schema {
            None => Json::from(text_in(reply)?),
            Some(schema) => crate::data::parse_json(text_in(reply)?)
                .or_else(|_| json_that_fits(cx, reply, |json| schema.complete(json.clone()).is_ok()))?,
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

    /// Whether there is a schema, and it names every field at the top of `answer`, or of its items.
    pub fn names_all_fields_of(&self, answer: &Data) -> bool {
        let (Some(schema), Some(json)) = (&self.schema, answer.as_json()) else { return false };
        let schema = schema.json.to_string();
        let objects =
            json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice).iter().filter_map(Json::as_object);
        objects.flat_map(|fields| fields.keys()).all(|name| schema.contains(&Json::from(name.as_str()).to_string()))
    }

    /// The values of a valid answer that do not have their schema's `format`. The model is asked to mend them, but they
    /// never fail an answer. Up to draft 7 a format is part of a schema's rules, so there no valid answer has any.
    pub fn flaw_in(&self, cx: &Context, answer: &Data) -> Option<Failure> {
        let details = self.schema.as_ref().filter(|_| cx.reads_strictly())?.format_mismatches(answer.as_json()?);
        Failure::check(Category::LlmOutput, "a value does not have the schema's format", details).err()
    }

    /// Says in the result's notes if a flaw is left in the answer that stands.
    pub fn note_any_flaw(&self, cx: &Context, answer: &Data) {
        for wrong in self.flaw_in(cx, answer).iter().flat_map(|flaw| flaw.causes(1)) {
            cx.note(format!("the model did not mend the format of `{}`: {}", wrong.loc, wrong.msg));
        }
    }
}
