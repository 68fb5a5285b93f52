//! One skill of the catalogue: its parameters, the plan that it stands for, and what a planner is told of it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use super::component::Component;
use super::plan::{Inputs, Plan, Reference, each_string};
use crate::data::shape;
use crate::fabric::{OutputSchema, Param, Port, PortType, Skill};
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::{clip, suggest};

/// A skill as the catalogue holds it: a component or a pipeline, with its parameters' schema compiled.
pub struct Unit {
    pub skill: Arc<Skill>,
    pub code: Option<Arc<dyn Component>>,
    pub(super) params: OutputSchema,
    /// The type of each output port, `result` included.
    pub outputs: IndexMap<String, PortType>,
    /// Levels of pipelines in it: 0 for a component.
    pub(super) nesting: usize,
    /// The number of steps that running it takes: 1 for itself, plus all those nested in it.
    pub size: usize,
}

impl Unit {
    pub(super) fn is_offered(&self) -> bool {
        self.skill.enabled
            && self.skill.as_pipeline().is_none_or(|pipeline| pipeline.expose_as_component != Some(false))
    }

    /// Checks `given` and fills in its defaults. A null counts as not given. Errors' paths are relative to `params`.
    pub fn complete_params(&self, mut given: Map<String, Json>) -> Result<Json, Vec<ErrorDetail>> {
        given.retain(|name, value| !value.is_null() || !self.skill.params.contains_key(name));
        for (name, value) in &mut given {
            if let Some(text) = value.as_str().filter(|_| self.params.json["properties"][name]["type"] == "string") {
                *value = text.trim().into();
            }
        }
        self.params.complete(shape::parse(given.into(), &self.params.json)?)
    }

    /// The pipeline's plan, with each `$params.<name>` replaced. Bindings to optional inputs that are absent are
    /// removed.
    pub fn instantiate(&self, objective: &str, params: &Json, inputs: &Inputs) -> Plan {
        let (mut steps, outputs) = self
            .skill
            .as_pipeline()
            .map(|pipeline| (pipeline.steps.clone(), pipeline.outputs.clone()))
            .unwrap_or_default();
        for step in &mut steps {
            for value in step.params.values_mut() {
                each_string(value, "", &mut |text, _| {
                    if let Some(Reference::Param(name)) = text.as_str().and_then(Reference::parse) {
                        *text = params[name].clone();
                    }
                });
            }
            step.params.retain(|_, value| !value.is_null());
            let is_absent = |name: &str| {
                !inputs.contains_key(name) && self.skill.inputs.get(name).is_some_and(|port| !port.required)
            };
            step.inputs
                .retain(|_, text| !matches!(Reference::parse(text), Some(Reference::Input(name)) if is_absent(&name)));
        }
        // A plan's objective needs three characters.
        let objective = if objective.chars().nth(2).is_some() { objective.to_owned() } else { self.skill.title() };
        Plan { objective, steps, outputs }
    }

    /// The description of this skill that a planner is shown.
    pub fn card(&self) -> Json {
        let skill = &self.skill;
        let input = |(name, port): (&String, &Port)| {
            let about = if port.description.is_empty() { String::new() } else { format!(": {}", port.description) };
            (name.clone(), format!("{}{}{about}", port.kind().word(), if port.required { "" } else { " (optional)" }))
        };
        let mut card = json!({
            "name": skill.name,
            "domain": skill.domain,
            "description": skill.description,
            "when_to_use": skill.when_to_use().unwrap_or_else(|| skill.description.clone()),
            "params": self.params_card(),
            "inputs": skill.inputs.iter().map(input).collect::<Json>(),
            "outputs": self.outputs.iter().map(|(name, kind)| (name.as_str(), kind.word())).collect::<Json>(),
        });
        if let Some(avoid) = skill.avoid_when() {
            card["avoid_when"] = avoid.into();
        }
        card
    }

    pub(super) fn params_card(&self) -> Json {
        let param = |(name, param): (&String, &Param)| {
            let rule = &self.params.json["properties"][name];
            let required = self.params.json["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let mut card = json!({"type": rule.get("enum").or(rule.get("type")).unwrap_or(&json!("any")), "required": required, "doc": param.description});
            if !param.example.is_null() {
                card["example"] = param.example.clone();
            }
            (name.clone(), card)
        };
        self.skill.params.iter().map(param).collect()
    }

    pub(super) fn common_mistakes(&self) -> Option<String> {
        self.skill.section("common mistakes").map(|text| clip(&text, 1200))
    }
}

/// The schema of the parameters as the `SKILL.md` declares them.
pub(super) fn declared_params(skill: &Skill) -> Json {
    let rule = |(name, param): (&String, &Param)| {
        let mut rule = param.schema.clone().unwrap_or_default();
        rule.extend((!param.default.is_null()).then(|| ("default".to_owned(), param.default.clone())));
        (name.clone(), Json::from(rule))
    };
    let required: Vec<&String> =
        skill.params.iter().filter(|(_, param)| param.required).map(|(name, _)| name).collect();
    json!({"type": "object", "properties": skill.params.iter().map(rule).collect::<Json>(), "required": required, "additionalProperties": false})
}

/// The code's own schema, narrowed by any that the file adds.
pub(super) fn coded_params(skill: &Skill, schema: Json, wrong: &mut Vec<ErrorDetail>) -> Json {
    let mut schema: Map<String, Json> = serde_json::from_value(schema).unwrap_or_default();
    let mut coded: Map<String, Json> = schema.get("properties").and_then(Json::as_object).cloned().unwrap_or_default();
    for name in coded.keys().filter(|name| !skill.params.contains_key(*name)) {
        wrong.push(detail(
            "params",
            "undocumented_param",
            format!("the code takes the parameter `{name}`, which is not documented here"),
        ));
    }
    for (name, param) in &skill.params {
        match (coded.get_mut(name), &param.schema) {
            (Some(Json::Object(rule)), Some(narrower)) => {
                let of_code = rule.get("allOf").map_or(json!({}), |all| json!({"allOf": all}));
                rule.insert("allOf".into(), json!([narrower, of_code]));
            }
            (Some(_), _) => {}
            (None, _) => {
                let unknown = detail(
                    format!("params.{name}"),
                    "spec_only_param",
                    format!("the code takes no parameter `{name}`"),
                );
                wrong.push(unknown.hinting(suggest(name, coded.keys())));
            }
        }
    }
    schema.extend([("properties".to_owned(), coded.into()), ("additionalProperties".to_owned(), false.into())]);
    schema.into()
}
