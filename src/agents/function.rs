//! The kind `function`: one call of registered code, logged as a step.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::Setup;
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure};
use crate::keys;
use crate::prompting::Voice;
use crate::proto::{Call, FunctionWork, call::Work};
use crate::scheduler::{Behaviour, Conclusion, Context, StepOutcome, panicked};

const OUTPUT: &str = "output";

type Body = dyn Fn(Context, FunctionCall) -> BoxFuture<'static, Result<Data, Failure>> + Send + Sync;

/// The body of a `function` agent.
#[derive(Clone)]
pub struct Function {
    call: Arc<Body>,
    repeatable: bool,
}

/// What a [`Function`] is given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionCall {
    /// The thread's goal.
    pub goal: String,
    /// The thread's inputs, by blackboard key.
    pub inputs: Vec<(String, Data)>,
}

impl Function {
    /// What `call` returns is the thread's output. A cancel drops its future. If a restart cuts it off, it is not
    /// called again, and the thread fails with `outcome_unknown`.
    pub fn new<F>(call: impl Fn(FunctionCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Data, Failure>> + Send + 'static,
    {
        Self { call: Arc::new(move |_, given| call(given).boxed()), repeatable: false }
    }

    /// Says that calling it twice does no harm, so one that a restart cut off is called again.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub(super) fn in_worker(pool: &str, name: &str) -> Self {
        let (pool, name) = (pool.to_owned(), name.to_owned());
        let call = move |cx: Context, FunctionCall { goal, inputs }| {
            let (pool, inputs) = (pool.clone(), inputs.iter().map(|(key, data)| data.to_wire(key)).collect());
            let work = Some(Work::Function(FunctionWork {}));
            let call = Call { name: name.clone(), goal, inputs, work, ..Call::default() };
            let usual = Voice::of(&cx, ModelRole::Interpreter).request();
            async move { Ok(cx.call_worker(&pool, call, usual).await?.output) }.boxed()
        };
        // The log says whether it was sent, and whether it may be sent again.
        Self { call: Arc::new(call), repeatable: true }
    }

    pub(super) fn built_in() -> BTreeMap<String, Self> {
        let of_each_input = |show: fn(&Data) -> Json| {
            Self::new(move |call: FunctionCall| async move {
                Ok(call.inputs.iter().map(|(key, data)| (&**key, show(data))).collect::<Json>().into())
            })
        };
        let collect = of_each_input(|data| data.as_json().cloned().unwrap_or_else(|| data.render().into()));
        let describe = of_each_input(|data| data.describe().into());
        [("collect".to_owned(), collect.repeatable()), ("describe".to_owned(), describe.repeatable())].into()
    }
}

pub struct FunctionAgent {
    name: String,
    function: Function,
}

impl FunctionAgent {
    pub fn new(setup: &Setup) -> Result<Self, String> {
        let name = setup.profile.function.clone().unwrap_or_default();
        let function =
            setup.registry.functions.get(&name).cloned().ok_or_else(|| format!("there is no function `{name}`"))?;
        Ok(Self { name, function })
    }
}

#[async_trait]
impl Behaviour for FunctionAgent {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let call = FunctionCall { goal: cx.goal().to_owned(), inputs: cx.inputs().await? };
        let work = |cx| async {
            let called = AssertUnwindSafe(async { (self.function.call)(cx, call).await }).catch_unwind().await;
            match called
                .unwrap_or_else(|panic| Err(Failure::new(Category::Dependency, "panic", panicked(&*panic).message())))
            {
                Ok(output) => StepOutcome::ok([(OUTPUT.to_owned(), output.to_value())].into()),
                Err(failure) => StepOutcome::failed(failure),
            }
        };
        let mut outcome = cx.step(keys::FUNCTION_CALL, &self.name, self.function.repeatable, work).await?;
        match outcome.error {
            Some(failure) => Err(failure),
            None => Ok(Conclusion::ok(cx.data_of(outcome.outputs.remove(OUTPUT).unwrap_or_default()).await?)),
        }
    }
}
