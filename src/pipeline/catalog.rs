//! The skills that can run: each with its code, its parameters' schema and the types of its outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use super::component::Component;
use super::plan::{Input, Inputs, Plan, Reference, each_string};
use crate::data::shape;
use crate::fabric::{OutputSchema, PipelineSpec, PortType, Runtime, Skill, SkillBody};
use crate::failure::{Category, Failure, detail};
use crate::proto::ErrorDetail;
use crate::util::order::dependencies_first;
use crate::util::text::{clip, suggest};

const MAX_NESTING: usize = 8;

pub type Components = BTreeMap<String, Arc<dyn Component>>;

/// A skill as the catalogue holds it: a component or a pipeline, with its parameters' schema compiled.
pub struct Unit {
    pub skill: Arc<Skill>,
    pub code: Option<Arc<dyn Component>>,
    params: OutputSchema,
    /// The type of each output port, `result` included.
    pub outputs: IndexMap<String, PortType>,
    /// Levels of pipelines in it: 0 for a component.
    nesting: usize,
    /// The number of steps that running it takes: 1 for itself, plus all those nested in it.
    pub size: usize,
}

#[derive(Default)]
pub struct Catalog {
    units: BTreeMap<String, Unit>,
    /// Each problem found, with the name of its skill.
    pub problems: Vec<(String, ErrorDetail)>,
    /// Skills that exist but are too broken to check a step against. A pipeline that uses one gets no second error.
    pub(super) unusable: Vec<String>,
}

impl Catalog {
    pub fn new(skills: &BTreeMap<String, Arc<Skill>>, components: &Components, unreadable: Vec<String>) -> Self {
        let mut catalog = Self { unusable: unreadable, ..Self::default() };
        let order = loop {
            let inner = |name: &str| -> Vec<&str> {
                let steps = skills[name].as_pipeline().into_iter().flat_map(|pipeline| &pipeline.steps);
                let usable = |name: &&str| {
                    skills.contains_key(*name) && !catalog.unusable.iter().any(|unusable| unusable == name)
                };
                steps.map(|step| step.component.as_str()).filter(usable).collect()
            };
            match dependencies_first(skills.keys().map(String::as_str), inner) {
                Ok(order) => break order,
                Err(cycle) => catalog.break_cycle(&cycle, skills),
            }
        };
        for name in order {
            let (unit, wrong) = catalog.unit_for(&skills[name], components.get(name));
            catalog.problems.extend(wrong.into_iter().map(|wrong| (name.to_owned(), wrong)));
            match unit {
                Some(unit) => drop(catalog.units.insert(name.to_owned(), unit)),
                None => catalog.unusable.push(name.to_owned()),
            }
        }
        catalog
    }

    fn break_cycle(&mut self, cycle: &[&str], skills: &BTreeMap<String, Arc<Skill>>) {
        let step = skills[cycle[0]]
            .as_pipeline()
            .and_then(|pipeline| pipeline.steps.iter().position(|step| step.component == cycle[1]));
        let message = format!("a pipeline cannot contain itself: {}", cycle.join(" -> "));
        self.problems.push((
            cycle[0].to_owned(),
            detail(format!("steps.{}.component", step.unwrap_or(0)), "unknown_component", message),
        ));
        self.unusable.extend(cycle.iter().map(|name| (*name).to_owned()));
    }

    fn unit_for(&self, skill: &Arc<Skill>, code: Option<&Arc<dyn Component>>) -> (Option<Unit>, Vec<ErrorDetail>) {
        let is_code = matches!(&skill.work, SkillBody::Component(spec) if spec.runtime == Runtime::Code);
        let code = code.filter(|_| is_code).cloned();
        let mut wrong = Vec::new();
        if is_code && code.is_none() && skill.enabled {
            let missing =
                detail("runtime", "implementation_missing", format!("no code is registered for `{}`", skill.name));
            wrong.push(missing.hinting("for a skill that asks a model, set `runtime: prompt`"));
        }
        let schema = match code.as_ref().map(|code| code.params()) {
            None | Some(Json::Null) => declared_params(skill),
            Some(coded) => coded_params(skill, coded, &mut wrong),
        };
        let Ok(params) =
            OutputSchema::new(schema).map_err(|invalid| wrong.extend(code.as_ref().map(|_| invalid.under("params"))))
        else {
            return (None, wrong);
        };
        let outputs = IndexMap::from([("result".to_owned(), PortType::Json)]);
        let mut unit = Unit { skill: skill.clone(), code, params, outputs, nesting: 0, size: 1 };
        match &skill.work {
            SkillBody::Component(spec) => {
                unit.outputs.extend(spec.outputs.iter().map(|(name, port)| (name.clone(), port.kind())))
            }
            SkillBody::Pipeline(pipeline) => wrong.extend(self.complete_pipeline(&mut unit, pipeline)),
        }
        let steps = skill.as_pipeline().into_iter().flat_map(|pipeline| &pipeline.steps);
        let is_whole = !steps.into_iter().any(|step| self.is_unusable(&step.component));
        let within_bounds = unit.nesting <= MAX_NESTING && unit.size <= super::plan::MAX_STEPS + 1;
        ((is_whole && within_bounds).then_some(unit), wrong)
    }

    fn complete_pipeline(&self, unit: &mut Unit, pipeline: &PipelineSpec) -> Vec<ErrorDetail> {
        let plan =
            Plan { objective: unit.skill.title(), steps: pipeline.steps.clone(), outputs: pipeline.outputs.clone() };
        let inner = || plan.steps.iter().filter_map(|step| self.units.get(&step.component));
        unit.nesting = 1 + inner().map(|inner| inner.nesting).max().unwrap_or(0);
        unit.size += inner().map(|inner| inner.size).sum::<usize>();
        let type_of = |text: &String| match Reference::parse(text)? {
            Reference::Output { step, port } => self.output_type(&plan, &step, &port),
            _ => None,
        };
        unit.outputs
            .extend(plan.outputs.iter().map(|(name, text)| (name.clone(), type_of(text).unwrap_or(PortType::Any))));

        let declared = |(name, port): (&String, &crate::fabric::Port)| {
            (name.clone(), Input { kind: port.kind(), data: None, from_agent: false })
        };
        let mut wrong = self.check_template(&plan, &unit.skill, &unit.skill.inputs.iter().map(declared).collect());
        if unit.nesting > MAX_NESTING {
            wrong.push(detail("steps", "too_deep", format!("pipelines nest more than {MAX_NESTING} levels deep here")));
        }
        wrong
    }

    pub(super) fn output_type(&self, plan: &Plan, step: &str, port: &str) -> Option<PortType> {
        self.usable(&plan.steps[plan.position(step)?].component)?.outputs.get(port).copied()
    }

    /// The skill `name`, if a step may use it: it is enabled, and does not set `expose_as_component: false`.
    pub(super) fn usable(&self, name: &str) -> Option<&Unit> {
        self.units.get(name).filter(|unit| unit.is_offered())
    }

    /// The skills that a planner with these domains may use, in name order. No domains means all of them.
    pub fn offered<'a>(&'a self, domains: &'a [String]) -> impl Iterator<Item = &'a Unit> {
        let in_scope = |domain: &String| domains.is_empty() || domain == "core" || domains.contains(domain);
        self.units.values().filter(move |unit| unit.is_offered() && in_scope(&unit.skill.domain))
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Unit> {
        self.units.values().filter(|unit| unit.skill.enabled)
    }

    pub fn pipeline(&self, name: &str) -> Result<&Unit, Failure> {
        let pipelines = || self.enabled().filter(|unit| unit.skill.as_pipeline().is_some());
        pipelines().find(|unit| unit.skill.name == name).ok_or_else(|| {
            let unknown = detail("", "unknown_pipeline", format!("there is no pipeline `{name}`"));
            Failure::of(
                Category::Agent,
                unknown.msg.clone(),
                vec![unknown.hinting(suggest(name, pipelines().map(|unit| &unit.skill.name)))],
            )
        })
    }

    /// What is wrong with giving `pipeline` these parameters, for it or for the steps that it passes them to.
    pub fn check_params(&self, pipeline: &Unit, given: Map<String, Json>) -> Vec<ErrorDetail> {
        let plan = match pipeline.complete_params(given) {
            Ok(params) => pipeline.instantiate("", &params, &Inputs::new()),
            Err(wrong) => return wrong,
        };
        let written = pipeline.skill.as_pipeline().into_iter().flat_map(|pipeline| &pipeline.steps);
        let of_step = |(step, written): (crate::fabric::Step, &crate::fabric::Step)| {
            let passed_on = |wrong: ErrorDetail| match Reference::parse(
                written.params.get(wrong.loc.split('.').next()?)?.as_str()?,
            )? {
                Reference::Param(name) => Some(ErrorDetail { loc: name, ..wrong }),
                _ => None,
            };
            let wrong = self.usable(&step.component).and_then(|unit| unit.complete_params(step.params).err());
            wrong.into_iter().flatten().filter_map(passed_on).collect::<Vec<_>>()
        };
        plan.steps.into_iter().zip(written).flat_map(of_step).collect()
    }

    pub fn is_unusable(&self, name: &str) -> bool {
        self.unusable.iter().any(|unusable| unusable == name)
    }
}

fn declared_params(skill: &Skill) -> Json {
    let rule = |(name, param): (&String, &crate::fabric::Param)| {
        let mut rule = param.schema.clone().unwrap_or_default();
        rule.extend((!param.default.is_null()).then(|| ("default".to_owned(), param.default.clone())));
        (name.clone(), Json::from(rule))
    };
    let required: Vec<&String> =
        skill.params.iter().filter(|(_, param)| param.required).map(|(name, _)| name).collect();
    json!({"type": "object", "properties": skill.params.iter().map(rule).collect::<Json>(), "required": required, "additionalProperties": false})
}

/// The code's own schema, narrowed by any that the file adds.
fn coded_params(skill: &Skill, schema: Json, wrong: &mut Vec<ErrorDetail>) -> Json {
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
            (Some(Json::Object(rule)), Some(narrower)) => drop(rule.insert(
                "allOf".into(),
                json!([narrower, rule.get("allOf").map_or(json!({}), |all| json!({"allOf": all}))]),
            )),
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

impl Unit {
    fn is_offered(&self) -> bool {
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
        Plan {
            objective: if objective.chars().nth(2).is_some() { objective.to_owned() } else { self.skill.title() },
            steps,
            outputs,
        }
    }

    /// The description of this skill that a planner is shown.
    pub fn card(&self) -> Json {
        let skill = &self.skill;
        let input = |(name, port): (&String, &crate::fabric::Port)| {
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
        let param = |(name, param): (&String, &crate::fabric::Param)| {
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
