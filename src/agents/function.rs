//! The code of `function` agents: in Rust, in a worker, or built in.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value as Json;

use crate::context::{Code, Context};
use crate::data::{Data, Stored};
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::prompting::ModelChoice;
use crate::proto::call::Work;
use crate::proto::{Call, FunctionWork, Value};

/// A function's code. It gets the inputs as they are stored, and loads or parses only what it needs.
type Body = dyn Fn(Context, Vec<(String, Value)>) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync;

/// The body of a `function` agent.
#[derive(Clone)]
pub struct Function {
    pub(super) call: Arc<Body>,
    pub(super) code: Code,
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
        let call = Arc::new(call);
        let body = move |cx: Context, stored: Vec<(String, Value)>| {
            let call = call.clone();
            async move {
                let mut inputs = Vec::new();
                for (key, value) in stored {
                    inputs.push((key, cx.blackboard().data_of(value).await?));
                }
                Ok(call(FunctionCall { goal: cx.goal().to_owned(), inputs }).await?.to_value())
            }
            .boxed()
        };
        Self { call: Arc::new(body), code: Code::Once }
    }

    /// Marks the function as safe to call twice, so a call that a restart cut off is made again, and so is one in a
    /// fork or a rerun.
    pub fn repeatable(self) -> Self {
        Self { code: Code::Repeatable, ..self }
    }

    pub(super) fn in_worker(pool: &str, name: &str) -> Self {
        let pool = pool.to_owned();
        let name = name.to_owned();
        let call = move |cx: Context, stored: Vec<(String, Value)>| {
            let pool = pool.clone();
            let name = name.clone();
            async move {
                let work = Some(Work::Function(FunctionWork {}));
                let mut call = Call { name, goal: cx.goal().to_owned(), work, ..Call::default() };
                for (key, value) in stored {
                    call.inputs.push(cx.blackboard().stored(value).await?.into_wire(&key));
                }
                let usual = ModelChoice::of(&cx, ModelRole::Interpreter).request();
                Ok(cx.workers().call(&pool, call, usual).await?.output.to_value())
            }
            .boxed()
        };
        Self { call: Arc::new(call), code: Code::InWorker }
    }

    pub(super) fn built_in() -> BTreeMap<String, Self> {
        let collect = Self::of_each_input(Stored::into_json_text);
        let describe = Self::of_each_input(|input| Json::from(input.describe()).to_string());
        [("collect".to_owned(), collect), ("describe".to_owned(), describe)].into()
    }

    /// A function whose output is a JSON object, with what `as_json` writes for each input under that input's key.
    fn of_each_input(as_json: fn(Stored) -> String) -> Self {
        let call = move |cx: Context, stored: Vec<(String, Value)>| {
            async move {
                let mut fields = Vec::new();
                for (key, value) in stored.into_iter().collect::<indexmap::IndexMap<_, _>>() {
                    fields.push(format!("{}:{}", Json::from(key), as_json(cx.blackboard().stored(value).await?)));
                }
                Ok(Value::json(format_args!("{{{}}}", fields.join(","))))
            }
            .boxed()
        };
        Self { call: Arc::new(call), code: Code::Repeatable }
    }
}
