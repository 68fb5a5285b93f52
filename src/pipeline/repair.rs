//! Has a model correct the parameters of a step that failed on them.

use serde_json::{Value as Json, json};

use super::check_inputs::check_inputs;
use super::component::StepCall;
use super::unit::Unit;
use crate::context::Context;
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure, detail};
use crate::model::Message;
use crate::prompting::{ModelChoice, Prompt, json_in};
use crate::run::keys;

const SYSTEM: &str = "A step of a data pipeline failed. Correct its parameters, changing as little as you can. Use only \
                      parameters and columns that exist. Answer with JSON alone: {\"params\": {the complete set}}.";

/// Returns corrected parameters, or `None` if there are none, and then the step keeps its own error.
/// A failure of the repair itself is only noted, so it fails no other step.
pub async fn better_params(cx: &Context, unit: &Unit, id: &str, call: &StepCall, failure: &Failure) -> Option<Json> {
    if unit.skill.params.is_empty() {
        return None;
    }
    let situation = json!({
        "component": unit.skill.name,
        "accepts": unit.params_card(),
        "inputs": call.inputs.iter().map(|(port, data)| (port.as_str(), data.describe())).collect::<Json>(),
        "params": call.params,
        "common_mistakes": unit.common_mistakes(),
    });
    let read = |reply: &Message| {
        let wrong = |details| Failure::of(Category::Params, "the parameters are not valid", details);
        let Some(Json::Object(given)) = json_in(cx, &reply.text)?.get_mut("params").map(Json::take) else {
            return Err(wrong(vec![detail("params", "missing", "`params` is required, and must be an object")]));
        };
        if given.is_empty() {
            return Ok(None);
        }
        let params = unit
            .complete_params(given)
            .map_err(|details| wrong(details.into_iter().map(|cause| cause.under("params")).collect()))?;
        check_inputs(unit, &StepCall { params: params.clone(), ..call.clone() }).map(|()| Some(params))
    };
    let choice = ModelChoice::of(cx, ModelRole::Repair);
    let prompt =
        Prompt::new(&choice, SYSTEM, Vec::new(), format!("{situation}\n\nThe failure:\n{}", failure.feedback()));
    match prompt.for_json(&choice, None).until_valid(cx, keys::REPAIR, read).await {
        Ok(answered) => answered.value.filter(|params| *params != call.params),
        Err(unrepaired) => {
            cx.note(format!("the step `{id}` could not be repaired: {}", unrepaired.message()));
            None
        }
    }
}
