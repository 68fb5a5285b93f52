//! Steps of a pipeline, and the one call of a `function` agent: logged when they begin and when they end.

use std::collections::BTreeMap;

use futures::FutureExt;

use super::Context;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use crate::failure::{Category, Failure, NO_LIVE_TOOLS, OUTCOME_UNKNOWN};
use crate::proto::{Kind, StepCode, StepEnded, StepStarted, StepStatus, Value};
use crate::run::{Command, NOT_LIVE, Run, keys};
use crate::runtime::Decided;
use crate::util::blocking::lock;

/// What a step runs, as far as that decides whether it may run twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Repeatable,
    Once,
    /// The step may always be entered again. The log then says whether the call was sent, and may be sent again.
    InWorker,
}

/// The failure of code that a fork or a rerun must not run.
pub(super) fn not_live(name: &str) -> Failure {
    Failure::new(Category::Execution, NO_LIVE_TOOLS, format!("`{name}` was not run: {NOT_LIVE}"))
}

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

    /// Runs `work` as a logged step with a span of its own. A step that a restart cut off is run again, unless its code
    /// may run only once. Then nobody knows whether it had its effect, and it fails with `outcome_unknown`.
    ///
    /// `fingerprint` tells this call of the code from others, so that a fork or a rerun finds its result.
    pub async fn run<F: Future<Output = StepOutcome>>(
        self,
        id: &str,
        component: &str,
        code: Code,
        fingerprint: impl Future<Output = String>,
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
        let repeatable = code != Code::Once;
        let fingerprint = if code == Code::Repeatable { None } else { Some(fingerprint.await) };
        let call = self.cx.for_call();
        let step = match begun {
            Some(step) => step,
            None => {
                self.cx.before_new_work().await?;
                if !repeatable {
                    call.hold_up_drain().await;
                }
                let step = StepStarted { id: id.to_owned(), component: component.to_owned(), parent: self.cx.step };
                let is_in_worker = code == Code::InWorker;
                let code = fingerprint.clone().map(|fingerprint| Box::new(StepCode { fingerprint, is_in_worker }));
                self.cx
                    .commit(Command::BeginStep { thread: self.cx.no(), key, step, code }, self.cx.value_batch())
                    .await?
            }
        };
        if let Some(fingerprint) = fingerprint.filter(|_| self.cx.thread.source.is_some())
            && let Some(outcome) = self.reuse(step, fingerprint).boxed().await?
        {
            return Ok(outcome);
        }
        let outcome = if !repeatable && self.cx.forbids_effects() {
            StepOutcome::failed(not_live(component))
        } else if begun.is_some() && !repeatable {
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
            reused: false,
        });
        self.cx.commit(Command::EndStep { thread: self.cx.no(), result }, values).await?;
        Ok(outcome)
    }

    /// Ends the open step with its recorded result, if there is one.
    async fn reuse(self, step: u64, fingerprint: String) -> Result<Option<StepOutcome>, Failure> {
        // A command counts as new work, and without a result the step may still have steps of its own to replay.
        let wanted = fingerprint.clone();
        if !self.cx.inspect(move |run: &Run, no| run.recorded_step(no, step, &wanted).is_some()).await? {
            return Ok(None);
        }
        let read = |decided: Decided| match decided.records.first()?.kind()? {
            Kind::StepEnded(ended) => Some(StepOutcome::logged(StepEnded::clone(ended))),
            _ => None,
        };
        self.cx.submit(Command::ReuseStep { thread: self.cx.no(), step, fingerprint }.into(), read).await
    }
}
