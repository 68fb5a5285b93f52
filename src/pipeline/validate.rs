//! Whether a plan can run, with all its mistakes at once. Nothing runs before its whole plan has passed.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::catalog::Catalog;
use super::constraints;
use super::plan::{Input, Inputs, MAX_STEPS, Plan, Reference, each_string};
use super::unit::Unit;
use crate::fabric::{PortType, Skill, Step};
use crate::failure::{Failure, detail};
use crate::proto::ErrorDetail;
use crate::util::text::suggest;

const COMPONENTS_WITH_ADVICE: usize = 3;

pub struct ValidPlan<'a> {
    pub plan: Plan,
    pub(super) order: Vec<usize>,
    /// In the plan's order.
    pub(super) steps: Vec<BoundStep<'a>>,
    pub(super) inputs: &'a Inputs,
}

pub(super) struct BoundStep<'a> {
    pub unit: &'a Unit,
    pub params: Json,
    pub bindings: IndexMap<String, Reference>,
}

struct Checker<'a, 'p> {
    catalog: &'a Catalog,
    plan: &'p Plan,
    inputs: &'p Inputs,
    /// The pipeline that is being checked at load, when its parameters have no values yet.
    template: Option<&'p Skill>,
    wrong: Vec<ErrorDetail>,
}

impl Catalog {
    /// `domains` limits the skills that the plan may use; none means no limit.
    pub fn validate<'a>(
        &'a self,
        plan: Plan,
        inputs: &'a Inputs,
        domains: &[String],
    ) -> Result<ValidPlan<'a>, Failure> {
        let order = plan.order().map_err(Plan::invalid)?;
        let mut checker = Checker { catalog: self, plan: &plan, inputs, template: None, wrong: Vec::new() };
        let steps = checker.check_all();
        let in_scope = || self.offered(domains).map(|unit| &unit.skill.name);
        for (i, step) in plan.steps.iter().enumerate() {
            if self.usable(&step.component).is_some() && !in_scope().any(|name| *name == step.component) {
                let outside = detail(
                    format!("steps.{i}.component"),
                    "component_out_of_scope",
                    format!("`{}` is not in your catalogue", step.component),
                );
                checker.wrong.push(outside.hinting(suggest(&step.component, in_scope())));
            }
        }
        match steps {
            Some(steps) if checker.wrong.is_empty() => Ok(ValidPlan { plan, order, steps, inputs }),
            _ => Err(Plan::invalid(self.with_advice(&plan, checker.wrong))),
        }
    }

    pub(super) fn check_template(&self, plan: &Plan, skill: &Skill, inputs: &Inputs) -> Vec<ErrorDetail> {
        let mut checker = Checker {
            catalog: self,
            plan,
            inputs,
            template: Some(skill),
            wrong: plan.order().err().unwrap_or_default(),
        };
        checker.check_all();
        checker.wrong
    }

    /// Adds each skill's own "common mistakes" to the first error about it.
    fn with_advice(&self, plan: &Plan, mut wrong: Vec<ErrorDetail>) -> Vec<ErrorDetail> {
        let mut advised = BTreeSet::new();
        for error in &mut wrong {
            let step = error
                .loc
                .strip_prefix("steps.")
                .and_then(|rest| plan.steps.get(rest.split('.').next()?.parse::<usize>().ok()?));
            if let Some(unit) = step.and_then(|step| self.usable(&step.component))
                && advised.len() < COMPONENTS_WITH_ADVICE
                && advised.insert(&unit.skill.name)
                && let Some(advice) = unit.common_mistakes()
            {
                *error = error
                    .clone()
                    .hinting(format!("{}\nCommon mistakes with `{}`:\n{advice}", error.hint, unit.skill.name).trim());
            }
        }
        wrong
    }
}

impl<'a> Checker<'a, '_> {
    fn check_all(&mut self) -> Option<Vec<BoundStep<'a>>> {
        let plan = self.plan;
        let steps: Vec<_> =
            plan.steps.iter().enumerate().map(|(i, step)| self.check_step(&format!("steps.{i}"), step)).collect();
        for (name, text) in &plan.outputs {
            if let Some(Reference::Output { step, port }) = Reference::parse(text) {
                self.source_type(&format!("outputs.{name}"), &step, &port);
            }
        }
        let size: usize =
            plan.steps.iter().filter_map(|step| self.catalog.usable(&step.component)).map(|unit| unit.size).sum();
        if size > MAX_STEPS {
            self.wrong.push(detail(
                "steps",
                "too_many_steps",
                format!("with its nested pipelines this comes to more than {MAX_STEPS} steps"),
            ));
        }
        steps.into_iter().collect()
    }

    fn check_step(&mut self, loc: &str, step: &Step) -> Option<BoundStep<'a>> {
        let Some(unit) = self.catalog.usable(&step.component) else {
            if self.template.is_none() || !self.catalog.is_unusable(&step.component) {
                let unknown = detail(
                    format!("{loc}.component"),
                    "unknown_component",
                    format!("there is no component `{}`", step.component),
                );
                self.wrong.push(
                    unknown.hinting(suggest(&step.component, self.catalog.offered(&[]).map(|unit| &unit.skill.name))),
                );
            }
            return None;
        };
        let params = self.check_params(&format!("{loc}.params"), step, unit);
        let bindings = self.bind(loc, step, unit);
        let params = params?;
        for (name, port) in &unit.skill.inputs {
            match bindings.get(name) {
                None if port.required && !step.inputs.contains_key(name) => {
                    let unbound = detail(
                        format!("{loc}.inputs.{name}"),
                        "port_unbound",
                        format!("the {} port `{name}` has no input", port.kind().word()),
                    );
                    let suitable = self
                        .inputs
                        .iter()
                        .filter(|(_, input)| input.suits(port.kind()))
                        .map(|(name, _)| format!("$inputs.{name}"));
                    self.wrong.push(
                        unbound.hinting(format!("bind it to `<step>.<port>` or an input; {}", suggest("", suitable))),
                    );
                }
                Some(Reference::Input(input)) => {
                    let data = self.inputs.get(input).and_then(|input| input.as_type(port.kind()));
                    let unmet =
                        data.iter().flat_map(|data| constraints::unmet_before_running(name, port, data, &params));
                    self.wrong.extend(unmet.map(|unmet| unmet.under(loc)));
                }
                _ => {}
            }
        }
        Some(BoundStep { unit, params, bindings })
    }

    /// The step's parameters with their defaults. `None` if they are wrong, or are not known until the pipeline is run.
    fn check_params(&mut self, loc: &str, step: &Step, unit: &Unit) -> Option<Json> {
        let mut deferred = false;
        let before = self.wrong.len();
        each_string(&mut step.params.clone().into(), loc, &mut |text, loc| {
            let text = text.as_str().unwrap_or_default();
            let is_reference = match (Reference::parse(text), self.template) {
                (Some(Reference::Param(name)), Some(template)) => {
                    deferred = true;
                    let unknown = detail(loc, "unknown_param", format!("the pipeline has no parameter `{name}`"));
                    self.wrong.extend(
                        (!template.params.contains_key(&name))
                            .then(|| unknown.hinting(suggest(&name, template.params.keys()))),
                    );
                    false
                }
                (Some(Reference::Output { step, .. }), _) => self.plan.position(&step).is_some(),
                (reference, _) => reference.is_some(),
            };
            if is_reference || text.starts_with("$steps.") {
                let misplaced =
                    detail(loc, "ref_in_param", format!("`{text}` is a reference, and parameters are plain values"));
                self.wrong.push(misplaced.hinting("pass data through `inputs`"));
            }
        });
        let is_about_a_name =
            |wrong: &ErrorDetail| ["extra_forbidden", "missing"].contains(&&*wrong.r#type) && !wrong.loc.contains('.');
        let params = unit.complete_params(step.params.clone()).map_err(|wrong| {
            self.wrong.extend(
                wrong.into_iter().filter(|wrong| !deferred || is_about_a_name(wrong)).map(|wrong| wrong.under(loc)),
            );
        });
        params.ok().filter(|_| !deferred && self.wrong.len() == before)
    }

    fn bind(&mut self, loc: &str, step: &Step, unit: &Unit) -> IndexMap<String, Reference> {
        let ports = &unit.skill.inputs;
        for name in step.inputs.keys().filter(|name| !ports.contains_key(*name)) {
            let unknown = detail(
                format!("{loc}.inputs.{name}"),
                "unknown_port",
                format!("`{}` has no port `{name}`", step.component),
            );
            self.wrong.push(unknown.hinting(suggest(name, ports.keys())));
        }
        let mut bindings = IndexMap::new();
        for (name, port) in ports {
            let by_type = || Input::only_for(port.kind(), self.inputs.iter()).filter(|_| port.required);
            let automatic = || {
                self.inputs.get_key_value(name).map(|(name, _)| name).or_else(by_type).cloned().map(Reference::Input)
            };
            let Some(reference) = step.inputs.get(name).map_or_else(automatic, |text| Reference::parse(text)) else {
                continue;
            };
            self.check_source(&format!("{loc}.inputs.{name}"), &reference, port.kind());
            bindings.insert(name.clone(), reference);
        }
        bindings
    }

    fn check_source(&mut self, loc: &str, reference: &Reference, wanted: PortType) {
        let unsuited = match reference {
            Reference::Param(_) => {
                return self.wrong.push(detail(loc, "param_ref_not_allowed", "a port takes data, and not a parameter"));
            }
            Reference::Input(name) => match self.inputs.get(name) {
                Some(input) => Some(input.kind).filter(|_| !input.suits(wanted)),
                None => {
                    let unknown = detail(loc, "unknown_input", format!("there is no input `{name}`"));
                    return self.wrong.push(unknown.hinting(suggest(name, self.inputs.keys())));
                }
            },
            Reference::Output { step, port } => self.source_type(loc, step, port).filter(|given| !wanted.suits(*given)),
        };
        let mismatch = |given: PortType| {
            detail(loc, "type_mismatch", format!("the port takes {}, and this is {}", wanted.word(), given.word()))
        };
        self.wrong.extend(unsuited.map(mismatch));
    }

    /// The type of the output `port` of `step`, or `None`. An unknown port is reported here; an unknown step or
    /// component is reported where it is named.
    fn source_type(&mut self, loc: &str, step: &str, port: &str) -> Option<PortType> {
        let outputs = &self.catalog.usable(&self.plan.steps[self.plan.position(step)?].component)?.outputs;
        if !outputs.contains_key(port) {
            self.wrong.push(
                detail(loc, "unknown_output", format!("the step `{step}` has no output `{port}`"))
                    .hinting(suggest(port, outputs.keys())),
            );
        }
        outputs.get(port).copied()
    }
}
