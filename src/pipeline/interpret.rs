//! Puts the result of each step that succeeded into words, by the component's rules or by a model.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::executor::FinishedStep;
use crate::context::Context;
use crate::data::shape;
use crate::fabric::{Interpret, ModelRole};
use crate::failure::{Category, Failure};
use crate::model::Message;
use crate::prompting::{ModelChoice, Prompt, Sources, bounded, json_in};
use crate::proto::{Fallback, StepStatus};
use crate::run::keys;
use crate::util::text::clip;

const SYSTEM: &str = "Explain the result of one step of an analysis to the person who asked for it. Use only numbers that \
                      the result holds. Answer with JSON alone: {\"headline\": one sentence, \"findings\": [1 to 6 sentences], \
                      \"caveats\": [up to 8], \"confidence\": \"high\", \"medium\" or \"low\"}.";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Reading {
    #[schemars(length(min = 3, max = 240))]
    headline: String,
    #[schemars(length(min = 1, max = 6))]
    findings: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 8))]
    caveats: Vec<String>,
    confidence: Confidence,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Confidence {
    High,
    Medium,
    Low,
}

/// Returns the interpretations in the plan's order, and the failure that stopped the model being asked, if any, such as
/// a budget that ran out. Rules interpret the steps from that one on.
pub async fn interpret(
    cx: &Context,
    objective: &str,
    steps: &[FinishedStep<'_>],
) -> Result<(Vec<Json>, Option<Failure>), Failure> {
    let mut interpretations = Vec::new();
    let mut exhausted = None;
    let how = cx.profile().interpret;
    for step in steps.iter().filter(|step| step.status.succeeded() && how != Interpret::None) {
        let asked =
            if how == Interpret::Llm && exhausted.is_none() { Some(step.by_model(cx, objective).await) } else { None };
        let (reading, source) = match asked {
            Some(Ok(reading)) => (reading, "llm"),
            Some(Err(failure)) => {
                cx.note(format!(
                    "rules interpreted the step `{}`, since the model did not: {}",
                    step.id,
                    failure.message()
                ));
                let fallback = Fallback {
                    backend: "rules".into(),
                    reason: failure.to_string(),
                    step_id: step.id.clone(),
                    ..Fallback::default()
                };
                cx.report_fallback(&keys::interpret_fallback(&step.id), fallback).await?;
                exhausted = Some(failure).filter(Failure::is_final);
                (step.by_rules(), "rules")
            }
            None => (step.by_rules(), "rules"),
        };
        let Reading { headline, findings, caveats, confidence } = reading;
        interpretations.push(json!({
            "step_id": step.id, "headline": headline, "findings": findings, "caveats": caveats, "confidence": confidence, "source": source,
        }));
    }
    Ok((interpretations, exhausted))
}

impl FinishedStep<'_> {
    pub(super) fn warnings(&self) -> impl Iterator<Item = &str> {
        self.result["warnings"].as_array().into_iter().flatten().filter_map(Json::as_str)
    }

    fn by_rules(&self) -> Reading {
        let of_prompt =
            self.result["text"].as_str().filter(|_| self.unit.skill.as_prompt().is_some()).unwrap_or_default();
        let first_lines =
            || of_prompt.lines().map(str::trim).filter(|line| !line.is_empty()).take(6).map(str::to_owned).collect();
        let mut lines = self.unit.code.as_ref().map_or_else(first_lines, |_| self.description.clone()).into_iter();
        let headline = lines.next().filter(|line| line.chars().nth(2).is_some());
        let mut findings: Vec<String> = lines.take(6).collect();
        if findings.is_empty() {
            findings.push(format!("The full result is in `results.{}`.", self.id));
        }
        let repaired = (self.status == StepStatus::Repaired).then_some("a model corrected the step's parameters");
        let caveats: Vec<String> = repaired.into_iter().chain(self.warnings()).take(8).map(str::to_owned).collect();
        let confidence = match caveats.len() {
            0 => Confidence::High,
            1 | 2 => Confidence::Medium,
            _ => Confidence::Low,
        };
        Reading {
            headline: clip(&headline.unwrap_or_else(|| format!("{} finished", self.unit.skill.title())), 240),
            findings,
            caveats,
            confidence,
        }
    }

    async fn by_model(&self, cx: &Context, objective: &str) -> Result<Reading, Failure> {
        static SCHEMA: LazyLock<Arc<Json>> = LazyLock::new(|| Arc::new(shape::schema_of::<Reading>()));
        let skill = &self.unit.skill;
        let focus =
            || skill.llm.as_ref().map(|hints| hints.interpretation_focus.join("; ")).filter(|focus| !focus.is_empty());
        let guidance = skill.section("interpreting").map(|text| clip(&text, 1500)).or_else(focus);
        let user = format!(
            "Objective: {objective}\nStep: {} ({}, \"{}\")\nHow to read it: {}\nParameters: {}\nResult: {}",
            self.id,
            skill.name,
            skill.title(),
            guidance.as_deref().unwrap_or("say what the result shows, and how far it can be trusted"),
            self.params,
            bounded(cx, cx.path(), self.result.to_string(), cx.shown_limits().child_result_bytes as usize),
        );
        let mut sources = Sources::default();
        [&self.result, &self.params].into_iter().for_each(|source| sources.add_json(source));
        let read = |reply: &Message, steers: &[String]| {
            let invalid = |details| Failure::of(Category::LlmOutput, "the interpretation is not valid", details);
            let reading: Reading = shape::parse(json_in(cx, &reply.text)?, &SCHEMA).map_err(invalid)?;
            sources.check_with(steers, &json!(reading)).map(|()| reading)
        };
        let choice = ModelChoice::of(cx, ModelRole::Interpreter);
        let prompt = Prompt::new(&choice, SYSTEM, Vec::new(), user).for_json(&choice, Some(SCHEMA.clone()));
        Ok(prompt.until_grounded(cx, &keys::interpret(&self.id), read).await?.value)
    }
}
