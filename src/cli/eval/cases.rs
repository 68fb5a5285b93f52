//! The file of cases. These types are its whole format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::data::shape::join;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CasesFile {
    #[serde(default)]
    pub defaults: Setting,
    pub judge_model: Option<String>,
    #[schemars(length(min = 1))]
    pub cases: Vec<Case>,
}

/// What holds for all the messages of a case. A case's own wins over the file's `defaults`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Setting {
    pub profile: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    /// Patterns of the tools whose approvals are given. Any other is denied.
    pub approve: Option<Vec<String>>,
    pub stubs: Vec<Stub>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Case {
    #[schemars(length(min = 1, max = 200))]
    pub name: String,
    /// Its `stubs` are those of `setting`. With a `conversation`, only its `expect` may be set.
    #[serde(flatten)]
    pub message: MessageTerms,
    #[serde(default)]
    pub conversation: Vec<Message>,
    #[serde(flatten)]
    pub setting: Setting,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Message {
    #[serde(flatten)]
    pub terms: MessageTerms,
    #[serde(default)]
    pub stubs: Vec<Stub>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MessageTerms {
    pub goal: Option<String>,
    pub inputs: BTreeMap<String, Input>,
    pub checks: Vec<String>,
    pub criteria: Vec<String>,
    pub output_schema: Option<Map<String, Json>>,
    /// For the agents' questions, in order. Without it they are not offered `ask_user`.
    pub answers: Option<Vec<String>>,
    pub expect: Expect,
}

/// Exactly one is set.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Input {
    pub file: Option<PathBuf>,
    pub text: Option<String>,
    pub json: Option<Json>,
}

/// Exactly one of `result`, `error` and `denied` is set.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Stub {
    pub tool: String,
    pub agent: Option<String>,
    #[serde(default)]
    pub arguments: Map<String, Json>,
    pub result: Option<Json>,
    pub error: Option<String>,
    pub denied: Option<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Expect {
    pub outcome: Option<Ending>,
    pub output: ExpectedOutput,
    pub tool_calls: ExpectedCalls,
    pub max_llm_calls: Option<u32>,
    pub max_tokens: Option<u64>,
    #[schemars(range(min = 0))]
    pub max_cost_usd: Option<f64>,
    #[schemars(length(min = 1))]
    pub rubric: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Ok,
    Partial,
    Failed,
    Rejected,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct ExpectedOutput {
    pub equals: Option<String>,
    #[schemars(inner(length(min = 1)))]
    pub contains: Vec<String>,
    #[schemars(inner(length(min = 1)))]
    pub excludes: Vec<String>,
    #[schemars(inner(length(min = 1)))]
    pub matches: Vec<String>,
    pub json: Option<Json>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct ExpectedCalls {
    pub exact: Option<Vec<CallPattern>>,
    pub in_order: Vec<CallPattern>,
    pub any_order: Vec<CallPattern>,
    pub never: Vec<CallPattern>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CallPattern {
    pub tool: String,
    pub agent: Option<String>,
    #[serde(default)]
    pub arguments: Map<String, Json>,
}

impl Ending {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
        }
    }
}

impl ExpectedCalls {
    pub fn lists(&self) -> [(&'static str, &[CallPattern]); 4] {
        let exact = self.exact.as_deref().unwrap_or_default();
        [("exact", exact), ("in_order", &self.in_order), ("any_order", &self.any_order), ("never", &self.never)]
    }
}

impl Case {
    /// Each message with its own stubs. A case with a `goal` has one.
    pub fn messages(&self) -> Vec<(&MessageTerms, &[Stub])> {
        match &self.conversation[..] {
            [] => vec![(&self.message, &[])],
            messages => messages.iter().map(|message| (&message.terms, &message.stubs[..])).collect(),
        }
    }
}

impl Setting {
    pub fn over(&self, defaults: &Self) -> Self {
        let merged = |usual: &BTreeMap<String, String>, own: &BTreeMap<_, _>| {
            usual.clone().into_iter().chain(own.clone()).collect()
        };
        Self {
            profile: self.profile.clone().or_else(|| defaults.profile.clone()),
            variables: merged(&defaults.variables, &self.variables),
            labels: merged(&defaults.labels, &self.labels),
            approve: self.approve.clone().or_else(|| defaults.approve.clone()),
            stubs: stubs_over(&self.stubs, &defaults.stubs),
        }
    }
}

/// `own`, and those of `usual` that are for other tools.
pub fn stubs_over(own: &[Stub], usual: &[Stub]) -> Vec<Stub> {
    own.iter().chain(usual.iter().filter(|stub| own.iter().all(|own| own.tool != stub.tool))).cloned().collect()
}

/// Writes out the short forms: one item for a list of them, and a text for a message, a call or an input's file.
pub fn expand_short_forms(file: &mut Json) {
    for case in items(file, "/cases") {
        expand_message(case);
        for message in items(case, "/conversation") {
            as_field(message, "goal");
            expand_message(message);
        }
    }
}

fn expand_message(message: &mut Json) {
    let inputs = message.get_mut("inputs").and_then(Json::as_object_mut);
    inputs.into_iter().flat_map(Map::values_mut).for_each(|input| as_field(input, "file"));
    for list in ["contains", "excludes", "matches"] {
        as_list(message, &format!("/expect/output/{list}"));
    }
    for list in ["exact", "in_order", "any_order", "never"] {
        let pointer = format!("/expect/tool_calls/{list}");
        as_list(message, &pointer);
        items(message, &pointer).for_each(|call| as_field(call, "tool"));
    }
}

fn items<'a>(json: &'a mut Json, pointer: &str) -> impl Iterator<Item = &'a mut Json> + use<'a> {
    json.pointer_mut(pointer).and_then(Json::as_array_mut).into_iter().flatten()
}

fn as_field(value: &mut Json, name: &str) {
    if !value.is_object() {
        *value = json!({name: value.take()});
    }
}

fn as_list(json: &mut Json, pointer: &str) {
    if let Some(one) = json.pointer_mut(pointer).filter(|value| !value.is_array() && !value.is_null()) {
        *one = json!([one.take()]);
    }
}

/// The dotted path of each key under an `expect` that has no value. It would hold for any run, and `contains: #1001` is one.
pub fn empty_expectations(json: &Json, loc: &str, is_expected: bool) -> Vec<String> {
    let inner: Vec<(String, &Json)> = match json {
        Json::Null if is_expected => return vec![loc.to_owned()],
        Json::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Json::Array(items) => items.iter().enumerate().map(|(i, item)| (i.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    // Within the user's own data, a null is a value.
    let is_data = |key: &str, value: &Json| {
        !value.is_null() && ["json", "arguments", "result", "inputs", "output_schema"].contains(&key)
    };
    let inner = inner.into_iter().filter(|(key, value)| !is_data(key, value));
    inner.flat_map(|(key, value)| empty_expectations(value, &join(loc, &key), is_expected || key == "expect")).collect()
}
