//! The code behind a `SKILL.md` with `runtime: code`.

use async_trait::async_trait;
use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use crate::context::Context;
use crate::data::Data;
use crate::failure::Failure;
use crate::proto::Value;

/// The code of a skill. Its `SKILL.md` declares the ports, and Tenter checks them before and after each call.
#[async_trait]
pub trait Component: Send + Sync + 'static {
    /// The JSON Schema of its parameters: an object whose properties are those that the `SKILL.md` documents.
    /// Tenter checks a step's parameters against it, and fills in its defaults. Null leaves it all to the `SKILL.md`.
    fn params(&self) -> Json {
        json!({"type": "object"})
    }

    /// Does one step. A failure of the category `Params` or `Data` can be repaired. A cancel drops the future, so
    /// move long computations off the runtime's threads. It may ask a model through `cx`.
    async fn run(&self, cx: &Context, call: &StepCall) -> Result<StepOutput, Failure>;

    /// Whether a step that a restart cut off may be run again. If not, it fails with `outcome_unknown`, and a
    /// fork or a rerun takes its recorded result.
    fn repeatable(&self) -> bool {
        false
    }

    /// A result in words, for `interpret: rules`: a headline, then up to six findings.
    fn describe(&self, _result: &Json) -> Vec<String> {
        Vec::new()
    }

    /// The fields of its result, so that lint knows them in the `SKILL.md`.
    fn result_fields(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a [`Component`] is given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepCall {
    /// What the whole plan is for.
    pub objective: String,
    /// An object, with the defaults filled in.
    pub params: Json,
    pub(super) inputs: IndexMap<String, Data>,
}

impl StepCall {
    /// The value on a port, of the port's type. Only an optional port can have none.
    pub fn input(&self, port: &str) -> Option<&Data> {
        self.inputs.get(port)
    }

    /// A hash that tells a call of the component `name` from one with other parameters or inputs. It is made on a
    /// blocking thread, since an input can be a large table.
    pub(super) async fn fingerprint(call: Option<Self>, name: &str) -> String {
        let Some(Self { objective, params, inputs }) = call else { return String::new() };
        let name = name.to_owned();
        let hash = move || {
            let mut given = vec![(String::new(), Value::json(json!([objective, params])))];
            given.extend(inputs.into_iter().map(|(port, data)| (port, data.to_value())));
            crate::run::fingerprint(&name, given.iter().map(|(port, value)| (port.as_str(), value)))
        };
        crate::util::blocking::always(hash).await
    }
}

/// What a [`Component`] gives back.
#[derive(Clone, Debug, Default)]
pub struct StepOutput {
    pub(super) result: Map<String, Json>,
    pub(super) warnings: Vec<String>,
    /// If set, it is used in place of calling [`Component::describe`].
    pub(super) description: Option<Vec<String>>,
    pub(super) outputs: IndexMap<String, Data>,
}

impl StepOutput {
    /// The step's JSON result. Anything but an object is put under the key `value`.
    pub fn new(result: Json) -> Self {
        let result =
            if let Json::Object(fields) = result { fields } else { Map::from_iter([("value".to_owned(), result)]) };
        Self { result, ..Self::default() }
    }

    /// Adds to the result's `warnings`, which become caveats.
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Puts a value on one of the skill's output ports.
    pub fn publish(mut self, port: &str, value: impl Into<Data>) -> Self {
        self.outputs.insert(port.to_owned(), value.into());
        self
    }

    /// The result with all its warnings under `warnings`, which is the first key of every result.
    pub(super) fn whole_result(&self) -> Json {
        let own = self.result.get("warnings").and_then(Json::as_array).into_iter().flatten().filter_map(Json::as_str);
        let warnings: Json = own.chain(self.warnings.iter().map(String::as_str)).collect();
        let rest = self.result.clone().into_iter().filter(|(key, _)| key != "warnings");
        [("warnings".to_owned(), warnings)].into_iter().chain(rest).collect()
    }
}
