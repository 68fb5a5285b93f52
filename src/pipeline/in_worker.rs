//! A component whose code is in a worker.

use async_trait::async_trait;
use serde_json::Value as Json;

use super::component::{Component, StepCall, StepOutput};
use crate::context::Context;
use crate::fabric::{ModelRole, WorkerPool};
use crate::failure::Failure;
use crate::prompting::ModelChoice;
use crate::proto::call::Work;
use crate::proto::{Call, ComponentWork};

pub struct WorkerComponent {
    pool: String,
    name: String,
    params: Json,
    result_fields: Vec<String>,
}

impl WorkerComponent {
    pub fn new(pool: &str, offers: &WorkerPool, name: &str) -> Self {
        let announced = offers.announced.as_ref();
        Self {
            pool: pool.to_owned(),
            name: name.to_owned(),
            params: announced.and_then(|known| known.params.get(name).cloned()).unwrap_or_default(),
            result_fields: announced.and_then(|known| known.result_fields.get(name).cloned()).unwrap_or_default(),
        }
    }
}

#[async_trait]
impl Component for WorkerComponent {
    fn params(&self) -> Json {
        self.params.clone()
    }

    async fn run(&self, cx: &Context, step: &StepCall) -> Result<StepOutput, Failure> {
        let call = Call {
            name: self.name.clone(),
            goal: step.objective.clone(),
            inputs: step.inputs.iter().map(|(port, data)| data.to_wire(port)).collect(),
            work: Some(Work::Component(ComponentWork { params: step.params.to_string() })),
            ..Call::default()
        };
        let returned =
            cx.workers().call(&self.pool, call, ModelChoice::of(cx, ModelRole::Interpreter).request()).await?;
        let outputs = returned.published.into_iter().collect();
        let description = Some(returned.description);
        Ok(StepOutput { outputs, description, ..StepOutput::new(returned.output.as_output()) })
    }

    /// Always true: after a restart, the log decides whether the worker's call was sent and may be sent again.
    fn repeatable(&self) -> bool {
        true
    }

    fn result_fields(&self) -> Vec<String> {
        self.result_fields.clone()
    }
}
