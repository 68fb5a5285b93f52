//! Steps of a pipeline, and the one call of a `function` agent: logged when they begin and when they end.

use std::collections::BTreeMap;

use super::Context;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use crate::failure::{Category, Failure, OUTCOME_UNKNOWN};
use crate::proto::{Kind, StepEnded, StepStarted, StepStatus, Value};
use crate::run::{Command, keys};
use crate::util::blocking::lock;

#[derive(Clone, Debug)]
pub struct StepOutcome {
    pub status: StepStatus,
    pub params: Option<Value>,
    pub result: Option<Value>,
    pub outputs: BTreeMap<String, Value>,
    pub description: Vec<String>,
    pub error: Option<Failure>,
}

impl StepOutcome {
    pub fn ok(outputs: BTreeMap<String, Value>) -> Self {
        Self { status: StepStatus::Ok, params: None, result: None, outputs, description: Vec::new(), error: None }
    }

    fn logged(ended: StepEnded) -> Self {
        let status = ended.status();
        let StepEnded { params, result, outputs, description, error, .. } = ended;
        Self { status, params, result, outputs, description, error: error.map(Failure::from_proto) }
    }

    pub fn failed(error: Failure) -> Self {
        Self { status: StepStatus::Failed, error: Some(error), ..Self::ok(BTreeMap::new()) }
    }
}

/// The steps of a thread's pipeline.
#[derive(Clone, Copy)]
pub struct PipelineSteps<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn steps(&self) -> PipelineSteps<'_> {
        PipelineSteps { cx: self }
    }
}

impl PipelineSteps<'_> {
    /// Declares the pipeline's steps up front, so that replay may reach them in a different order than the log has.
    pub fn expect(self, ids: &[String]) {
        if self.cx.thread.is_resumed {
            for id in ids {
                lock(&self.cx.thread.journal).expect_branch(self.cx.full_key(&keys::step(id)));
            }
        }
    }

    /// Runs `work` as a logged step with a span of its own. A step that a restart cut off is run again if it is
    /// `repeatable`. Otherwise nobody knows whether it had its effect, and it fails with `outcome_unknown`.
    pub async fn run<F: Future<Output = StepOutcome>>(
        self,
        id: &str,
        component: &str,
        repeatable: bool,
        work: impl FnOnce(Context) -> F,
    ) -> Result<StepOutcome, Failure> {
        let name = keys::step(id);
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::StepEnded(ended) => Some(StepOutcome::logged(*ended)),
            _ => None,
        };
        let (key, begun) = match self.cx.keyed_step(&name, StepKind::PipelineStep, read).await? {
            Step::Finished(outcome) => return Ok(outcome),
            Step::ToDo { key, begun } => (key, begun),
        };
        let call = self.cx.for_call();
        let step = match begun {
            Some(step) => step,
            None => {
                self.cx.before_new_work().await?;
                if !repeatable {
                    call.hold_up_drain().await;
                }
                let step = StepStarted { id: id.to_owned(), component: component.to_owned(), parent: self.cx.step };
                self.cx.commit(Command::BeginStep { thread: self.cx.no(), key, step }, self.cx.value_batch()).await?
            }
        };
        let outcome = if begun.is_some() && !repeatable {
            let message =
                format!("a restart cut `{component}` off; it may or may not have had its effect, and is not run again");
            StepOutcome::failed(Failure::new(Category::Execution, OUTCOME_UNKNOWN, message))
        } else {
            // A step with nested steps in the log must replay those first. Any other step is new work.
            if !lock(&self.cx.thread.journal).has_unreplayed_within(&self.cx.full_key(&name)) {
                self.cx.before_new_work().await?;
            }
            work(call.within(&name, step)).await
        };

        let mut values = self.cx.value_batch();
        let result = Box::new(StepEnded {
            step,
            id: id.to_owned(),
            status: outcome.status.into(),
            result: outcome.result.clone().map(|result| values.one(result)),
            params: outcome.params.clone().map(|params| values.one(params)),
            outputs: values.many(outcome.outputs.clone()),
            description: outcome.description.clone(),
            error: outcome.error.clone().map(Failure::into_proto),
        });
        self.cx.commit(Command::EndStep { thread: self.cx.no(), result }, values).await?;
        Ok(outcome)
    }
}
