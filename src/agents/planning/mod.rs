//! The kinds `pipeline` and `planner`. They differ in where the plan comes from, and share all that follows.

mod by_model;
mod inputs;
mod pipeline;
mod planner;

use serde_json::{Map, Value as Json, json};

pub use self::by_model::{ModelPlanner, PlanBy};
pub use self::pipeline::{PipelineAgent, pipeline_of};
pub use self::planner::{CustomPlanner, PlanRequest, Planner, WorkerPlanner};
use crate::context::{Conclusion, Context};
use crate::failure::{Category, Failure};
use crate::pipeline::{Catalog, Executor, FinishedStep, ValidPlan, interpret};
use crate::util::text::counted;

const HEADLINES_IN_SUMMARY: usize = 4;
const CAUSES_PER_STEP: usize = 3;

/// The fields of a planner's output that describe the plan. `carry_out` adds the results.
fn planned_by(planner: &str, valid: &ValidPlan, rejected: &[String]) -> Json {
    json!({"planner": planner, "plan": valid.plan, "rejected_plans": rejected})
}

/// Runs the plan, and adds what came of it to `output`.
async fn carry_out(
    cx: &Context,
    catalog: &Catalog,
    valid: &ValidPlan<'_>,
    mut output: Json,
) -> Result<Conclusion, Failure> {
    let options = cx.profile().known_options();
    let executor = Executor::new(catalog, cx, options.repair, options.fail_policy.as_deref() == Some("fail_fast"));
    let steps = executor.run(cx, valid, None).await?;
    let (interpretations, exhausted) = interpret(cx, &valid.plan.objective, &steps).await?;

    let (good, bad): (Vec<&FinishedStep>, Vec<_>) = steps.iter().partition(|step| step.status.succeeded());
    let headlines: Vec<&str> =
        interpretations.iter().filter_map(|read| read["headline"].as_str()).take(HEADLINES_IN_SUMMARY).collect();
    let summary = if headlines.is_empty() {
        format!("{} of {} succeeded", good.len(), counted(steps.len(), "step"))
    } else {
        headlines.join(" | ")
    };
    let failures = || bad.iter().filter_map(|step| Some((&step.id, step.error.as_ref()?)));
    output["steps"] = steps.iter().map(|step| (&*step.id, step.status.word())).collect();
    output["results"] = good.iter().map(|step| (&*step.id, step.result.clone())).collect();
    output["interpretations"] = interpretations.into();
    output["failures"] =
        failures().map(|(id, error)| (id.clone(), error.feedback().into())).collect::<Map<_, _>>().into();

    let mut conclusion = Conclusion::ok(output).with_summary(summary);
    for (name, data) in valid.published(&steps) {
        conclusion = conclusion.with_artifact(&name, data);
    }
    let causes = failures().flat_map(|(id, error)| {
        error.causes(CAUSES_PER_STEP).into_iter().map(move |cause| cause.under(format!("steps.{id}")))
    });
    let error = Failure::new(
        Category::Dependency,
        "steps_not_ok",
        format!("{} of {} did not succeed", bad.len(), counted(steps.len(), "step")),
    );
    Ok(match exhausted {
        _ if good.is_empty() => conclusion.failed(error.with(causes)),
        _ if !bad.is_empty() => conclusion.partial(error.with(causes)),
        Some(exhausted) => conclusion.partial(exhausted),
        None => conclusion,
    })
}
