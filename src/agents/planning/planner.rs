//! Planner backends written outside this crate, in Rust or in a worker.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value as Json, json};

use super::{carry_out, inputs, planned_by};
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context};
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::pipeline::{Catalog, Plan};
use crate::prompting::ModelChoice;
use crate::proto::call::Work;
use crate::proto::{Call, NamedData, PlannerWork, RejectedPlan};
use crate::run::keys;

/// A backend of the kind `planner`. It only writes the plan: Tenter validates, logs, runs and interprets it.
#[async_trait]
pub trait Planner: Send + Sync + 'static {
    /// Returns a plan: `{"objective", "steps": [{"id", "component", "params", "inputs"}], "outputs"}`. The plan is
    /// logged, so a restart does not ask again. If it is not valid this is called again, until it repeats a plan or
    /// `llm.max_correction_attempts` are used up.
    async fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Json, Failure>;

    /// The keys under `options` that it reads.
    fn options(&self) -> &[&str] {
        &[]
    }
}

/// What a [`Planner`] plans from. The objective is the context's goal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanRequest {
    /// What steps can refer to as `$inputs.<name>`.
    pub inputs: Vec<(String, Data)>,
    /// The skills in the profile's domains, as a model planner is shown them.
    pub catalog: Vec<Json>,
    /// The profile's `options`.
    pub options: Map<String, Json>,
    /// Its earlier plans, each with what was wrong with it.
    pub rejected: Vec<(Json, String)>,
}

pub struct CustomPlanner {
    name: String,
    planner: Arc<dyn Planner>,
    catalog: Arc<Catalog>,
}

impl CustomPlanner {
    pub fn new(setup: &Setup, name: &str, planner: Arc<dyn Planner>) -> Self {
        Self { name: name.to_owned(), planner, catalog: setup.catalog.clone() }
    }
}

#[async_trait]
impl Behaviour for CustomPlanner {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let inputs = inputs::gather(cx).await?;
        let domains = &cx.profile().domains;
        let mut request = PlanRequest {
            inputs: inputs.iter().filter_map(|(name, input)| Some((name.clone(), input.data.clone()?))).collect(),
            catalog: self.catalog.offered(domains).map(|unit| unit.card()).collect(),
            options: cx.profile().options.clone(),
            rejected: Vec::new(),
        };
        let valid = loop {
            let key = keys::attempt(keys::PLAN, request.rejected.len() + 1);
            let planning = async { Ok(self.planner.plan(&cx.scoped(&key), &request).await?.to_string()) };
            let plan = crate::data::parse_json(&cx.checkpoint_outcome(&key, "plan", planning).await?)?;
            let is_last = request.rejected.len() + 1 >= ModelChoice::of(cx, ModelRole::Planner).attempts as usize
                || request.rejected.iter().any(|(earlier, _)| *earlier == plan);
            match Plan::read(plan.clone()).and_then(|plan| self.catalog.validate(plan, &inputs, domains)) {
                Err(wrong) if !is_last => request.rejected.push((plan, wrong.feedback())),
                judged => break judged?,
            }
        };
        let feedback: Vec<String> = request.rejected.into_iter().map(|(_, feedback)| feedback).collect();
        carry_out(cx, &self.catalog, &valid, planned_by(&self.name, &valid, &feedback)).await
    }
}

pub struct WorkerPlanner {
    pub pool: String,
    pub name: String,
}

#[async_trait]
impl Planner for WorkerPlanner {
    async fn plan(&self, cx: &Context, request: &PlanRequest) -> Result<Json, Failure> {
        let input = |(name, data): &(String, Data)| NamedData { description: data.describe(), ..data.to_wire(name) };
        let rejected = |(plan, why): &(Json, String)| RejectedPlan { plan: plan.to_string(), feedback: why.clone() };
        let work = PlannerWork {
            catalog: json!(request.catalog).to_string(),
            plan_schema: Plan::schema().to_string(),
            options: json!(request.options).to_string(),
            instructions: cx.profile().instructions.clone(),
            rejected: request.rejected.iter().map(rejected).collect(),
        };
        let call = Call {
            name: self.name.clone(),
            goal: cx.goal().to_owned(),
            inputs: request.inputs.iter().map(input).collect(),
            work: Some(Work::Planner(work)),
            ..Call::default()
        };
        let usual = ModelChoice::of(cx, ModelRole::Planner).request();
        Ok(cx.for_call().workers().call(&self.pool, call, usual).await?.output.as_output())
    }
}
