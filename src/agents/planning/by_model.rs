//! The planner backends `fabric` and `pydantic_ai`: a model writes the plan, and corrects it until it is valid.

use std::fmt::Write;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value as Json;

use super::{carry_out, inputs, planned_by};
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context};
use crate::data::unquote_nested;
use crate::fabric::{ModelRole, OutputMode};
use crate::failure::Failure;
use crate::model::{Format, Message, ToolSpec};
use crate::pipeline::{Catalog, Inputs, Plan};
use crate::prompting::{ModelChoice, OpeningMessages, Prompt, json_in, memory_section};
use crate::run::keys;
use crate::util::text::counted;

const RULES: &str = r#"You design a pipeline that meets the objective. You do none of its work yourself.
- Use only components from the catalogue, in as few steps as will do and at most 20.
- `params` are plain values. Name only columns that the inputs have.
- `inputs` binds a port to "$inputs.<name>" or to another step's output, "<step id>.<port>". A port that you leave out gets the input of its name, or else the only input of its type.
- `outputs` names what the reader should get.
The plan has this shape:
{"objective": "...", "steps": [{"id": "first", "component": "...", "params": {}, "inputs": {}, "depends_on": [], "rationale": "..."}], "outputs": {"name": "<step id>.<port>"}}"#;
const PLAN_TOOL: &str = "submit_plan";

#[derive(Clone, Copy)]
pub enum PlanBy {
    Fabric,
    /// In the mode that `llm.pydantic_ai_output_mode` names.
    PydanticAi,
}

pub struct ModelPlanner {
    catalog: Arc<Catalog>,
    system: String,
    cards: String,
    schema: Arc<Json>,
    mode: OutputMode,
    name: &'static str,
}

impl ModelPlanner {
    pub fn new(setup: &Setup, by: PlanBy) -> Self {
        let offered = || setup.catalog.offered(&setup.profile.domains);
        let mut schema = Plan::schema().clone();
        schema["properties"]["steps"]["items"]["properties"]["component"]["enum"] =
            offered().map(|unit| &*unit.skill.name).collect();
        let (name, mode) = match by {
            PlanBy::Fabric => ("llm", OutputMode::Prompted),
            PlanBy::PydanticAi => ("pydantic_ai", setup.definition.llm.pydantic_ai_output_mode),
        };
        let mut system = match (by, mode) {
            (_, OutputMode::Tool) => format!("{RULES}\nHand it in by calling `{PLAN_TOOL}`."),
            (PlanBy::PydanticAi, OutputMode::Prompted) => {
                format!("{RULES}\nAnswer with JSON alone. It must fit this JSON Schema:\n{schema}")
            }
            _ => format!("{RULES}\nAnswer with JSON alone."),
        };
        if !setup.profile.instructions.is_empty() {
            let _ = write!(system, "\n\nWhere the rules above leave a choice:\n{}", setup.profile.instructions);
        }
        let cards = offered().map(|unit| unit.card()).collect::<Json>().to_string();
        Self { catalog: setup.catalog.clone(), system, cards, schema: Arc::new(schema), mode, name }
    }

    async fn prompt(&self, cx: &Context, inputs: &Inputs) -> Result<Prompt, Failure> {
        let OpeningMessages { history, text, .. } = OpeningMessages::without_inputs(cx, false).await?;
        let mut user = format!("Objective: {text}\n\nInputs:{}", if inputs.is_empty() { " none" } else { "" });
        for (name, input) in inputs {
            let _ = write!(
                user,
                "\n$inputs.{name} ({}): {}",
                input.kind.word(),
                input.data.iter().map(|data| data.describe()).collect::<String>()
            );
        }
        let _ = write!(user, "\n\nCatalogue:\n{}{}", self.cards, memory_section(cx).await?);
        let choice = ModelChoice::of(cx, ModelRole::Planner);
        let prompt = Prompt::new(&choice, &self.system, history, user);
        Ok(match self.mode {
            OutputMode::Prompted => prompt.for_json(&choice, Some(self.schema.clone())),
            OutputMode::Native => prompt.answering_in(Format::Schema(self.schema.clone())),
            OutputMode::Tool => {
                prompt.offering(Arc::new([ToolSpec::new(PLAN_TOOL, "Hand in the plan.", Json::clone(&self.schema))]))
            }
        })
    }
}

#[async_trait]
impl Behaviour for ModelPlanner {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let inputs = inputs::gather(cx).await?;
        let read = |reply: &Message| {
            let written = reply.tool_calls.first().map_or(&reply.text, |call| &call.arguments);
            let mut written = json_in(cx, written)?;
            unquote_nested(&mut written, &self.schema);
            self.catalog.validate(Plan::read(written)?, &inputs, &cx.profile().domains)
        };
        let planned = self.prompt(cx, &inputs).await?.until_valid(cx, keys::PLAN, read).await?;
        if !planned.rejected.is_empty() {
            cx.note(format!("the plan needed {}", counted(planned.rejected.len(), "correction")));
        }
        carry_out(cx, &self.catalog, &planned.value, planned_by(self.name, &planned.value, &planned.rejected)).await
    }
}
