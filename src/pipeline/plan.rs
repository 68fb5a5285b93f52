//! A plan: steps, how they refer to each other, and the order that this gives them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::data::{Data, shape};
use crate::fabric::{MAX_PORTS, PortType, Step};
use crate::failure::{Category, Failure, detail};
use crate::proto::ErrorDetail;
use crate::util::order::dependencies_first;
use crate::util::text::suggest;

/// The most steps in a plan, counting those of nested pipelines. Twenty on each of eight levels would be billions.
pub const MAX_STEPS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// What the steps are for.
    #[schemars(length(min = 3))]
    pub objective: String,
    #[schemars(length(min = 1, max = 20))]
    pub steps: Vec<Step>,
    /// What to publish: a name, and `<step>.<port>`.
    #[serde(default)]
    pub outputs: IndexMap<String, String>,
}

/// `$inputs.<name>`, `<step>.<port>` or `$params.<name>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    Input(String),
    Output { step: String, port: String },
    Param(String),
}

impl Reference {
    pub fn parse(text: &str) -> Option<Self> {
        // Inputs are named by callers, who are not held to lower case.
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:\$(inputs|params)\.([\w#-]+)|(?:\$steps\.)?([a-z][a-z0-9_]*)\.([a-z][a-z0-9_]*))$")
                .expect("a valid pattern")
        });
        let found = FORM.captures(text)?;
        Some(match found.get(1).map(|head| head.as_str()) {
            Some("inputs") => Self::Input(found[2].to_owned()),
            Some(_) => Self::Param(found[2].to_owned()),
            None => Self::Output { step: found[3].to_owned(), port: found[4].to_owned() },
        })
    }
}

/// A value that a plan can refer to as `$inputs.<name>`.
#[derive(Clone, Debug)]
pub struct Input {
    pub kind: PortType,
    /// Absent when a pipeline is checked at load.
    pub data: Option<Data>,
    /// Another agent's output, as opposed to what the caller gave.
    pub from_agent: bool,
}

pub type Inputs = IndexMap<String, Input>;

impl Input {
    pub fn of(data: Data, from_agent: bool) -> Self {
        Self { kind: PortType::of(&data), data: Some(data), from_agent }
    }

    /// The value for a port of type `port`, or `None` if it does not fit. Another agent's text also fits a JSON port,
    /// as `{"text": ...}`.
    pub fn as_type(&self, port: PortType) -> Option<Data> {
        let data = self.data.as_ref()?;
        match port {
            _ if port.accepts(data) => Some(data.clone()),
            PortType::Json if self.from_agent && self.kind == PortType::Text => Some(data.as_output().into()),
            _ => None,
        }
    }

    pub fn suits(&self, port: PortType) -> bool {
        if self.data.is_some() { self.as_type(port).is_some() } else { port.suits(self.kind) }
    }

    /// The name of the only input that suits `port`, or `None` if there is none or several. The caller's inputs are
    /// preferred, so that the output of an agent that ran earlier does not make the choice ambiguous.
    pub fn only_for<'a>(port: PortType, inputs: impl Iterator<Item = (&'a String, &'a Self)>) -> Option<&'a String> {
        let suitable: Vec<_> = inputs.filter(|(_, input)| input.suits(port)).collect();
        let first_hand: Vec<_> = suitable.iter().copied().filter(|(_, input)| !input.from_agent).collect();
        match (&first_hand[..], &suitable[..]) {
            ([(name, _)], _) | ([], [(name, _)]) => Some(name),
            _ => None,
        }
    }
}

impl Plan {
    pub fn schema() -> &'static Json {
        static SCHEMA: LazyLock<Json> = LazyLock::new(shape::schema_of::<Plan>);
        &SCHEMA
    }

    pub fn read(json: Json) -> Result<Self, Failure> {
        shape::parse(json, Self::schema()).map_err(Self::invalid)
    }

    pub(super) fn invalid(details: Vec<ErrorDetail>) -> Failure {
        Failure::of(Category::Plan, "the plan is not valid", details)
    }

    pub(super) fn position(&self, id: &str) -> Option<usize> {
        self.steps.iter().position(|step| step.id == id)
    }

    /// The positions of the steps that the step at `position` waits for, sorted by their ids.
    pub(super) fn needs(&self, position: usize) -> Vec<usize> {
        let step = &self.steps[position];
        let sources = step.inputs.values().filter_map(|text| match Reference::parse(text)? {
            Reference::Output { step, .. } => Some(step),
            _ => None,
        });
        let ids: BTreeSet<String> = sources.chain(step.depends_on.iter().cloned()).collect();
        ids.iter().filter_map(|id| self.position(id)).collect()
    }

    /// The order to run the steps in, or all that is wrong with how they refer to each other.
    pub(super) fn order(&self) -> Result<Vec<usize>, Vec<ErrorDetail>> {
        let mut wrong = Vec::new();
        let unknown_step = |loc: String, id: &str, own: Option<&str>| match self.position(id) {
            _ if own == Some(id) => Some(detail(loc, "value_error", "a step cannot depend on itself")),
            None => Some(
                detail(loc, "value_error", format!("there is no step `{id}`"))
                    .hinting(suggest(id, self.steps.iter().map(|step| &step.id))),
            ),
            Some(_) => None,
        };
        for (i, step) in self.steps.iter().enumerate() {
            if self.position(&step.id) != Some(i) {
                wrong.push(detail(
                    format!("steps.{i}.id"),
                    "value_error",
                    format!("two steps have the id `{}`", step.id),
                ));
            }
            let waits = step.depends_on.iter().enumerate();
            wrong.extend(
                waits.filter_map(|(n, id)| unknown_step(format!("steps.{i}.depends_on.{n}"), id, Some(&step.id))),
            );
            wrong.extend(step.inputs.iter().filter_map(|(port, text)| {
                let loc = format!("steps.{i}.inputs.{port}");
                match Reference::parse(text) {
                    Some(Reference::Output { step: source, .. }) => unknown_step(loc, &source, Some(&step.id)),
                    Some(_) => None,
                    None => Some(
                        detail(loc, "value_error", format!("`{text}` is not a reference"))
                            .hinting("write `$inputs.<name>` or `<step>.<port>`"),
                    ),
                }
            }));
        }
        for (i, (name, text)) in self.outputs.iter().enumerate() {
            let loc = format!("outputs.{name}");
            // The name becomes part of a blackboard key.
            let is_plain =
                (1..=100).contains(&name.len()) && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
            wrong.extend(match Reference::parse(text) {
                _ if i == MAX_PORTS => {
                    Some(detail("outputs", "too_long", format!("must have at most {MAX_PORTS} entries")))
                }
                _ if !is_plain => Some(detail(loc, "value_error", "an output's name is letters, digits, `_` and `-`")),
                Some(Reference::Output { step, .. }) => unknown_step(loc, &step, None),
                _ => Some(detail(loc, "value_error", format!("`{text}` is not `<step>.<port>`"))),
            });
        }
        if !wrong.is_empty() {
            return Err(wrong);
        }
        dependencies_first(0..self.steps.len(), |position| self.needs(position)).map_err(|cycle| {
            let ids: Vec<&str> = cycle.iter().map(|position| &*self.steps[*position].id).collect();
            vec![detail(
                format!("steps.{}.id", cycle[0]),
                "value_error",
                format!("the steps form a cycle: {}", ids.join(" -> ")),
            )]
        })
    }
}

/// Calls `visit` on each string in `value`, at any depth, with its dotted path.
pub(super) fn each_string(value: &mut Json, loc: &str, visit: &mut impl FnMut(&mut Json, &str)) {
    match value {
        Json::String(_) => visit(value, loc),
        Json::Array(items) => {
            items.iter_mut().enumerate().for_each(|(i, item)| each_string(item, &shape::join(loc, i), visit))
        }
        Json::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| each_string(field, &shape::join(loc, key), visit))
        }
        _ => {}
    }
}
