//! One step: check its inputs, do its work, check what it published, and repair it once if that is allowed.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use serde_json::{Value as Json, json};

use super::check_inputs::{check_complete_rows, check_inputs};
use super::component::{StepCall, StepOutput};
use super::executor::Executor;
use super::plan::{Input, Inputs};
use super::unit::Unit;
use super::{prompt_step, repair};
use crate::context::{Context, StepOutcome};
use crate::fabric::PortType;
use crate::failure::{Category, Failure, detail, panicked};
use crate::proto::{ErrorDetail, StepStatus, Value};
use crate::run::keys;
use crate::util::text::clip;

impl Executor<'_> {
    pub(super) async fn perform(
        &self,
        cx: &Context,
        unit: &Unit,
        id: &str,
        mut call: StepCall,
        may_repair: bool,
    ) -> StepOutcome {
        let mut status = StepStatus::Ok;
        let mut attempt = self.attempt(cx, unit, id, &call).await;
        if let Err(failure) = &attempt
            && may_repair
            && (failure.is(Category::Params) || failure.is(Category::Data))
            && let Some(params) = repair::better_params(cx, unit, id, &call, failure).await
        {
            call.params = params;
            status = StepStatus::Repaired;
            attempt = self.attempt(&cx.scoped(keys::REPAIRED), unit, id, &call).await;
        }
        let params = Some(Value::json(&call.params));
        match attempt {
            Err(failure) => StepOutcome { params, ..StepOutcome::failed(failure) },
            Ok(output) => {
                let outputs = output.outputs.iter().map(|(port, data)| (port.clone(), data.to_value())).collect();
                let result = output.whole_result();
                let lines = output.description.or_else(|| Some(unit.code.as_ref()?.describe(&result)));
                let description = lines.iter().flatten().take(7).map(|line| clip(line, 1000)).collect();
                StepOutcome {
                    status,
                    params,
                    result: Some(Value::json(result)),
                    description,
                    ..StepOutcome::ok(outputs)
                }
            }
        }
    }

    async fn attempt(&self, cx: &Context, unit: &Unit, id: &str, call: &StepCall) -> Result<StepOutput, Failure> {
        check_inputs(unit, call)?;
        check_complete_rows(unit, call)?;
        let output = match (&unit.code, unit.skill.as_prompt()) {
            (Some(code), _) => AssertUnwindSafe(code.run(cx, call))
                .catch_unwind()
                .await
                .unwrap_or_else(|panic| Err(panicked(&*panic)))?,
            (_, Some(prompt)) => prompt_step::run(cx, &unit.skill, prompt, call).await?,
            _ if unit.skill.as_pipeline().is_some() => self.run_nested(cx, unit, id, call).await?,
            _ => {
                return Err(Failure::new(
                    Category::Spec,
                    "implementation_missing",
                    format!("no code is registered for `{}`", unit.skill.name),
                ));
            }
        };
        check_outputs(unit, &output)?;
        Ok(output)
    }

    async fn run_nested(&self, cx: &Context, unit: &Unit, id: &str, call: &StepCall) -> Result<StepOutput, Failure> {
        let inputs: Inputs =
            call.inputs.iter().map(|(name, data)| (name.clone(), Input::of(data.clone(), false))).collect();
        let plan = unit.instantiate(&call.objective, &call.params, &inputs);
        let ids: Vec<String> = plan.steps.iter().map(|step| step.id.clone()).collect();
        let valid = self.catalog.validate(plan, &inputs, &[]).map_err(|invalid| {
            let details = invalid.details().iter().map(|wrong| by_step_id(wrong, &ids).under("pipeline")).collect();
            Failure::of(Category::Data, format!("`{}` cannot run on these inputs", unit.skill.name), details)
        })?;

        let steps = self.run(cx, &valid, Some(id)).await?;
        let failures = steps.iter().filter_map(|step| {
            Some(step.error.as_ref()?.causes(3).into_iter().map(|cause| cause.under(format!("pipeline.{}", step.id))))
        });
        Failure::check(
            Category::Execution,
            format!("a step of `{}` did not succeed", unit.skill.name),
            failures.flatten().collect(),
        )?;

        let mut output = StepOutput::new(json!({
            "pipeline": unit.skill.name,
            "steps": steps.iter().map(|step| (&*step.id, step.status.word())).collect::<Json>(),
            "step_results": steps.iter().map(|step| (&*step.id, step.result.clone())).collect::<Json>(),
        }));
        output.warnings =
            steps.iter().flat_map(|step| step.warnings().map(|warning| format!("{}: {warning}", step.id))).collect();
        output.outputs = valid.published(&steps).into_iter().collect();
        Ok(output)
    }
}

fn check_outputs(unit: &Unit, output: &StepOutput) -> Result<(), Failure> {
    let mut wrong = Vec::new();
    for (port, data) in &output.outputs {
        let loc = format!("outputs.{port}");
        match unit.outputs.get(port).filter(|_| port != "result") {
            None => wrong.push(detail(loc, "undeclared_output", "the SKILL.md does not declare it")),
            Some(kind) if !kind.accepts(data) => {
                let message = format!("it must be {}, and is {}", kind.word(), PortType::of(data).word());
                wrong.push(detail(loc, "output_type_mismatch", message));
            }
            Some(_) => {}
        }
    }
    Failure::check(Category::Spec, format!("`{}` published what it may not", unit.skill.name), wrong)
}

/// `wrong` with the step's id in place of `steps.<position>` in its path. `ids` are in the plan's order.
fn by_step_id(wrong: &ErrorDetail, ids: &[String]) -> ErrorDetail {
    let mut steps = ids.iter().enumerate();
    let loc = steps.find_map(|(i, id)| Some(format!("{id}.{}", wrong.loc.strip_prefix(&format!("steps.{i}."))?)));
    ErrorDetail { loc: loc.unwrap_or_else(|| wrong.loc.clone()), ..wrong.clone() }
}
