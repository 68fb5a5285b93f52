//! Checks what can be checked of one skill alone: its ports, its parameters' schemas and its template.

use std::sync::LazyLock;

use regex::Regex;

use super::port::{MAX_PORTS, PortType};
use super::problem::Problem;
use super::schema::OutputSchema;
use super::skill::{ComponentSpec, NAME, Runtime, Skill, SkillBody};
use super::source::Source;
use super::template::{Part, parts};
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::did_you_mean;

pub(super) fn frontmatter_mistakes(skill: &Skill) -> Vec<ErrorDetail> {
    let mut wrong = name_mistakes("inputs", skill.inputs.keys());
    match &skill.work {
        SkillBody::Pipeline(pipeline) => wrong.extend(name_mistakes("outputs", pipeline.outputs.keys())),
        SkillBody::Component(component) => wrong.extend(component_mistakes(component)),
    }
    for (name, port) in &skill.inputs {
        wrong.extend(port.mistakes().into_iter().map(|mistake| mistake.under(format!("inputs.{name}"))));
    }
    for (name, schema) in skill.params.iter().filter_map(|(name, param)| Some((name, param.schema.clone()?))) {
        if let Err(invalid) = OutputSchema::new(schema.into()) {
            wrong.push(invalid.under(format!("params.{name}.schema")));
        }
    }
    wrong
}

/// `group` is `inputs` or `outputs`.
fn name_mistakes<'a>(group: &str, names: impl ExactSizeIterator<Item = &'a String>) -> Vec<ErrorDetail> {
    static VALID: LazyLock<Regex> = LazyLock::new(|| Regex::new(NAME).expect("a valid pattern"));
    let mut wrong = Vec::new();
    if names.len() > MAX_PORTS {
        wrong.push(detail(group, "too_long", format!("must have at most {MAX_PORTS} entries")));
    }
    for name in names {
        if !VALID.is_match(name) || name.len() > 100 {
            wrong.push(detail(format!("{group}.{name}"), "invalid_name", format!("a port's name must match {NAME}")));
        } else if group == "outputs" && name == "result" {
            let message = "every step has the output `result`, so it cannot be declared";
            wrong.push(detail("outputs.result", "reserved_port", message));
        }
    }
    wrong
}

fn component_mistakes(component: &ComponentSpec) -> Vec<ErrorDetail> {
    let mut wrong = name_mistakes("outputs", component.outputs.keys());
    for (name, port) in &component.outputs {
        wrong.extend(port.mistakes().into_iter().map(|mistake| mistake.under(format!("outputs.{name}"))));
        if component.runtime == Runtime::Prompt && matches!(port.kind(), PortType::Dataframe | PortType::Series) {
            let message = "a prompt can give only text, json, number or any";
            wrong.push(detail(format!("outputs.{name}.type"), "prompt_output_type", message));
        }
    }
    if component.runtime == Runtime::Code && component.prompt.is_some() {
        wrong.push(detail("prompt", "value_error", "`prompt` goes only with `runtime: prompt`"));
    }
    wrong
}

pub(super) fn template_problems(skill: &Skill, source: &Source) -> Vec<Problem> {
    let Some(template) = skill.section("instructions") else {
        let missing = detail("runtime", "missing_instructions", "a prompt skill needs a section `## Instructions`");
        return vec![source.problem(missing)];
    };
    let known = || {
        let params = skill.params.keys().map(|name| format!("{{params.{name}}}"));
        let inputs = skill.inputs.keys().map(|name| format!("{{inputs.{name}}}"));
        params.chain(inputs).chain(["{objective}".to_owned()])
    };
    let mut problems = Vec::new();
    let mut offset = 0;
    for (part, written) in parts(&template) {
        let is_known = match part {
            Part::Text(_) | Part::Objective(_) => true,
            Part::Param(name, _) => skill.params.contains_key(name),
            Part::Input(name, _) => skill.inputs.contains_key(name),
            Part::Unknown => false,
        };
        if !is_known && problems.len() < 20 {
            let hint = did_you_mean(written, known());
            let unknown = detail("", "unknown_placeholder", format!("`{written}` is not a placeholder"));
            let unknown = unknown.hinting(hint.as_deref().unwrap_or("write a brace that is just text as `{{` or `}}`"));
            problems.push(source.problem_in_body(&template, offset..offset + written.len(), unknown));
        }
        offset += written.len();
    }
    problems
}
