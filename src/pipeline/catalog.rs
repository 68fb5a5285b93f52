//! The skills that can run: each with its code, its parameters' schema and the types of its outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::component::Component;
use super::plan::{Input, Inputs, MAX_STEPS, Plan, Reference};
use super::unit::{Unit, coded_params, declared_params};
use crate::fabric::{OutputSchema, PipelineSpec, Port, PortType, Runtime, Skill, SkillBody, Step};
use crate::failure::{Category, Failure, detail};
use crate::proto::ErrorDetail;
use crate::util::order::dependencies_first;
use crate::util::text::suggest;

const MAX_NESTING: usize = 8;

pub type Components = BTreeMap<String, Arc<dyn Component>>;

#[derive(Default)]
pub struct Catalog {
    units: BTreeMap<String, Unit>,
    /// Each problem found, with the name of its skill.
    pub problems: Vec<(String, ErrorDetail)>,
    /// Skills that exist but are too broken to check a step against. A pipeline that uses one gets no second error.
    unusable: Vec<String>,
}

impl Catalog {
    pub fn new(skills: &BTreeMap<String, Arc<Skill>>, components: &Components, unreadable: Vec<String>) -> Self {
        let mut catalog = Self { unusable: unreadable, ..Self::default() };
        let order = loop {
            let inner = |name: &str| -> Vec<&str> {
                let steps = skills[name].as_pipeline().into_iter().flat_map(|pipeline| &pipeline.steps);
                let usable = |name: &&str| skills.contains_key(*name) && !catalog.is_unusable(name);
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
        let params = match OutputSchema::new(schema) {
            Ok(params) => params,
            Err(invalid) => {
                // The loader has already reported an invalid schema that the file itself declares.
                if code.is_some() {
                    wrong.push(invalid.under("params"));
                }
                return (None, wrong);
            }
        };
        let outputs = IndexMap::from([("result".to_owned(), PortType::Json)]);
        let mut unit = Unit { skill: skill.clone(), code, params, outputs, nesting: 0, size: 1 };
        match &skill.work {
            SkillBody::Component(spec) => {
                unit.outputs.extend(spec.outputs.iter().map(|(name, port)| (name.clone(), port.kind())))
            }
            SkillBody::Pipeline(pipeline) => wrong.extend(self.complete_pipeline(&mut unit, pipeline)),
        }
        let mut steps = skill.as_pipeline().into_iter().flat_map(|pipeline| &pipeline.steps);
        let is_whole = !steps.any(|step| self.is_unusable(&step.component));
        let within_bounds = unit.nesting <= MAX_NESTING && unit.size <= MAX_STEPS + 1;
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

        let declared =
            |(name, port): (&String, &Port)| (name.clone(), Input { kind: port.kind(), data: None, from_agent: false });
        let mut wrong = self.check_template(&plan, &unit.skill, &unit.skill.inputs.iter().map(declared).collect());
        if unit.nesting > MAX_NESTING {
            wrong.push(detail("steps", "too_deep", format!("pipelines nest more than {MAX_NESTING} levels deep here")));
        }
        wrong
    }

    fn output_type(&self, plan: &Plan, step: &str, port: &str) -> Option<PortType> {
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
        let of_step = |(step, written): (Step, &Step)| {
            let passed_on = |wrong: ErrorDetail| {
                let text = written.params.get(wrong.loc.split('.').next()?)?.as_str()?;
                let Reference::Param(name) = Reference::parse(text)? else { return None };
                Some(ErrorDetail { loc: name, ..wrong })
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
