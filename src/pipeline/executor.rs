//! Runs a valid plan. Independent steps run together. A failed step skips only its dependents, unless `fail_fast` is
//! set.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use indexmap::IndexMap;
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::catalog::Catalog;
use super::component::StepCall;
use super::plan::Reference;
use super::unit::Unit;
use super::validate::ValidPlan;
use crate::context::{Code, Context, StepOutcome};
use crate::data::Data;
use crate::failure::{Category, Failure, detail};
use crate::proto::StepStatus;

const UPSTREAM_FAILED: &str = "upstream_failed";

pub struct Executor<'a> {
    pub(super) catalog: &'a Catalog,
    /// Shared with nested pipelines, so that `max_parallel` holds for the whole thread.
    slots: Semaphore,
    repair: bool,
    fail_fast: bool,
}

/// A step that is over, as the log has it.
pub struct FinishedStep<'a> {
    pub id: String,
    pub(super) unit: &'a Unit,
    pub status: StepStatus,
    pub(super) params: Json,
    /// Null unless it succeeded.
    pub result: Json,
    outputs: BTreeMap<String, Data>,
    pub(super) description: Vec<String>,
    pub error: Option<Failure>,
}

impl FinishedStep<'_> {
    fn output(&self, port: &str) -> Option<Data> {
        if port == "result" {
            self.status.succeeded().then(|| self.result.clone().into())
        } else {
            self.outputs.get(port).cloned()
        }
    }
}

impl ValidPlan<'_> {
    /// The plan's outputs by name. An output that its step did not produce is left out.
    pub fn published(&self, steps: &[FinishedStep]) -> Vec<(String, Data)> {
        let value = |text: &String| match Reference::parse(text)? {
            Reference::Output { step, port } => steps[self.plan.position(&step)?].output(&port),
            _ => None,
        };
        self.plan.outputs.iter().filter_map(|(name, text)| Some((name.clone(), value(text)?))).collect()
    }

    fn call_for(&self, position: usize, done: &[Option<FinishedStep>]) -> Result<StepCall, Failure> {
        let step = &self.steps[position];
        let mut inputs = IndexMap::new();
        for (name, reference) in &step.bindings {
            let port = &step.unit.skill.inputs[name];
            let data = match reference {
                Reference::Input(input) => self.inputs.get(input).and_then(|input| input.as_type(port.kind())),
                Reference::Output { step, port } => {
                    self.plan.position(step).and_then(|source| done[source].as_ref()?.output(port))
                }
                Reference::Param(_) => None,
            };
            let missing = || {
                detail(
                    format!("inputs.{name}"),
                    "missing_artifact",
                    "the step that it is bound to did not publish that output",
                )
            };
            inputs.insert(
                name.clone(),
                data.ok_or_else(|| Failure::of(Category::Dependency, "an input is missing", vec![missing()]))?,
            );
        }
        Ok(StepCall { objective: self.plan.objective.clone(), params: step.params.clone(), inputs })
    }
}

impl<'a> Executor<'a> {
    pub fn new(catalog: &'a Catalog, cx: &Context, repair: bool, fail_fast: bool) -> Self {
        Self { catalog, slots: Semaphore::new(cx.max_parallel().min(Semaphore::MAX_PERMITS)), repair, fail_fast }
    }

    /// Runs the plan, and returns its steps in the plan's order. `outer` is the id of the step that it is nested in.
    pub fn run<'r>(
        &'r self,
        cx: &'r Context,
        valid: &'r ValidPlan<'r>,
        outer: Option<&'r str>,
    ) -> BoxFuture<'r, Result<Vec<FinishedStep<'r>>, Failure>> {
        Box::pin(async move {
            let ids: Vec<String> = valid.plan.steps.iter().map(|step| full_id(outer, &step.id)).collect();
            cx.steps().expect(&ids);
            let mut done: Vec<Option<FinishedStep>> = valid.steps.iter().map(|_| None).collect();
            let mut waiting = valid.order.clone();
            let mut running = FuturesUnordered::new();
            loop {
                while running.len() < cx.max_parallel()
                    && let Some(ready) =
                        waiting.iter().position(|step| valid.plan.needs(*step).iter().all(|need| done[*need].is_some()))
                {
                    let position = waiting.remove(ready);
                    let call = self
                        .reason_to_skip(valid, position, &done, outer)
                        .map_or_else(|| valid.call_for(position, &done), Err);
                    running.push(async move { (position, self.finish(cx, valid, position, call, outer).await) });
                }
                let Some((position, finished)) = running.next().await else {
                    return Ok(done.into_iter().flatten().collect());
                };
                done[position] = Some(finished?);
            }
        })
    }

    fn reason_to_skip(
        &self,
        valid: &ValidPlan,
        position: usize,
        done: &[Option<FinishedStep>],
        outer: Option<&str>,
    ) -> Option<Failure> {
        let watched =
            if self.fail_fast && outer.is_none() { (0..done.len()).collect() } else { valid.plan.needs(position) };
        let failed =
            watched.into_iter().filter_map(|step| done[step].as_ref()).find(|step| !step.status.succeeded())?;
        let message = format!("the step `{}` did not succeed", failed.id);
        Some(Failure::of(Category::Dependency, &message, vec![detail("", UPSTREAM_FAILED, &message)]))
    }

    async fn finish<'r>(
        &'r self,
        cx: &Context,
        valid: &ValidPlan<'r>,
        position: usize,
        call: Result<StepCall, Failure>,
        outer: Option<&str>,
    ) -> Result<FinishedStep<'r>, Failure> {
        let id = &valid.plan.steps[position].id;
        let unit = valid.steps[position].unit;
        let full_id = full_id(outer, id);
        // A pipeline only waits for its own steps, so it holds no slot.
        let _slot = if unit.skill.as_pipeline().is_none() { self.slots.acquire().await.ok() } else { None };
        let is_in_worker = cx.definition().workers.values().any(|pool| pool.components.contains(&unit.skill.name));
        let code = match &unit.code {
            Some(_) if call.is_ok() && is_in_worker => Code::InWorker,
            Some(code) if call.is_ok() && !code.repeatable() => Code::Once,
            _ => Code::Repeatable,
        };
        let to_hash = call.as_ref().ok().filter(|_| code != Code::Repeatable).cloned();
        let fingerprint = StepCall::fingerprint(to_hash, &unit.skill.name);
        let work = |cx: Context| {
            let full_id = &full_id;
            async move {
                match call {
                    Ok(call) => self.perform(&cx, unit, full_id, call, self.repair && outer.is_none()).await,
                    Err(reason) if reason.code() == UPSTREAM_FAILED => {
                        StepOutcome { status: StepStatus::Skipped, ..StepOutcome::failed(reason) }
                    }
                    Err(reason) => StepOutcome::failed(reason),
                }
            }
        };
        let StepOutcome { status, params, result, outputs: stored, description, error } =
            cx.steps().run(&full_id, &unit.skill.name, code, fingerprint, work).await?;

        let json_of = async |value| match value {
            Some(value) => cx.blackboard().data_of(value).await.map(|data| data.as_json().cloned().unwrap_or_default()),
            None => Ok(Json::Null),
        };
        let mut outputs = BTreeMap::new();
        for (port, value) in stored {
            outputs.insert(port, cx.blackboard().data_of(value).await?);
        }
        Ok(FinishedStep {
            id: id.clone(),
            unit,
            status,
            params: json_of(params).await?,
            result: json_of(result).await?,
            outputs,
            description,
            error,
        })
    }
}

fn full_id(outer: Option<&str>, id: &str) -> String {
    outer.map_or_else(|| id.to_owned(), |outer| format!("{outer}.{id}"))
}
