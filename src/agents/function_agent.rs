//! The kind `function`: one call of registered code, logged as a step.

use std::panic::AssertUnwindSafe;

use async_trait::async_trait;
use futures::FutureExt;

use super::backend::Setup;
use super::function::Function;
use crate::context::{Behaviour, Conclusion, Context, StepOutcome};
use crate::failure::{Category, Failure, panicked};
use crate::proto::Value;
use crate::run::{fingerprint, keys};

const OUTPUT: &str = "output";

pub struct FunctionAgent {
    name: String,
    function: Function,
}

impl FunctionAgent {
    pub fn new(setup: &Setup) -> Result<Self, String> {
        let name = setup.profile.function.clone().unwrap_or_default();
        let function = setup.functions.get(&name).cloned().ok_or_else(|| format!("there is no function `{name}`"))?;
        Ok(Self { name, function })
    }
}

#[async_trait]
impl Behaviour for FunctionAgent {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let inputs = cx.blackboard().look_up(cx.input_keys()).await?;
        let goal = Value::text(cx.goal());
        let given = inputs.iter().map(|(key, value)| (key.as_str(), value)).chain([("", &goal)]);
        let fingerprint = async { fingerprint(&self.name, given) };
        let work = |cx| async {
            let called =
                AssertUnwindSafe(async { (self.function.call)(cx, inputs.clone()).await }).catch_unwind().await;
            match called
                .unwrap_or_else(|panic| Err(Failure::new(Category::Dependency, "panic", panicked(&*panic).message())))
            {
                Ok(output) => StepOutcome::ok([(OUTPUT.to_owned(), output)].into()),
                Err(failure) => StepOutcome::failed(failure),
            }
        };
        let mut outcome =
            cx.steps().run(keys::FUNCTION_CALL, &self.name, self.function.code, fingerprint, work).await?;
        match outcome.error {
            Some(failure) => Err(failure),
            None => {
                let output = cx.resolve(outcome.outputs.remove(OUTPUT).unwrap_or_default()).await?;
                Ok(Conclusion::new(cx.blackboard().stored(output.clone()).await?.summary(), output))
            }
        }
    }
}
