//! How a router or a sequential supervisor ends: with its children's outputs, or with one answer merged from them.

use serde_json::{Map, Value as Json, json};

use crate::agents::backend::Setup;
use crate::context::{Conclusion, Context};
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure};
use crate::model::Message;
use crate::prompting::{AnswerRules, ModelChoice, OpeningMessages, Prompt, bounded, share_of_results};
use crate::proto::Error;
use crate::run::keys;
use crate::tool_loop::{ChildReport, judged_by};

const MERGE: &str = "The agents you delegated to have finished. Write one answer to the request from their results. \
                     Use only facts and numbers that those results hold, and say so if any of them did not end ok.";

pub struct Synthesis {
    system: String,
    rules: AnswerRules,
}

impl Synthesis {
    pub fn if_wanted(setup: &Setup) -> Option<Self> {
        setup.profile.synthesize.then(|| {
            let rules = setup.answer_rules(true);
            Self { system: rules.instruct(format!("{}\n\n{MERGE}", setup.profile.system_prompt())), rules }
        })
    }

    async fn merge(
        &self,
        cx: &Context,
        children: &[ChildReport],
        outputs: &Map<String, Json>,
    ) -> Result<Data, Failure> {
        let OpeningMessages { history, text, mut sources, .. } =
            OpeningMessages::without_inputs(cx, self.rules.grounded).await?;
        let mut digest = Map::new();
        let share = share_of_results(cx, outputs.len());
        for (path, result) in children {
            let mut entry = json!({"status": result.outcome().word(), "summary": result.summary});
            if let Some(error) = &result.error {
                entry["error"] = error.message.as_str().into();
            }
            if let Some(output) = outputs.get(path) {
                if let Some(sources) = &mut sources {
                    sources.add_json(output);
                }
                let written = output.to_string();
                entry["output"] =
                    if written.len() <= share { output.clone() } else { bounded(cx, path, written, share).into() };
            }
            digest.insert(path.clone(), entry);
        }
        let digest = Json::from(digest);
        if let Some(sources) = &mut sources {
            sources.add_json(&digest);
        }

        let choice = ModelChoice::of(cx, ModelRole::Planner);
        let prompt = Prompt::new(&choice, &self.system, history, format!("{text}\n\nResults:\n{digest}"));
        let mut prompt = self.rules.apply(prompt, &choice);
        prompt.terms.is_dispensable = true;
        let read = |reply: &Message, steers: &[String]| self.rules.read(cx, &reply.text, sources.as_ref(), steers);
        let answer =
            prompt.until_flawless(cx, keys::SYNTHESIS, read, |answer| self.rules.flaw_in(cx, answer)).await?.value;
        self.rules.note_any_flaw(cx, &answer);
        Ok(answer)
    }
}

/// Builds the supervisor's conclusion from `children`, which are in plan order. If the synthesis fails, their outputs
/// are returned unmerged.
pub async fn conclude(
    cx: &Context,
    synthesis: Option<&Synthesis>,
    strategy: &str,
    rationale: &str,
    children: &[ChildReport],
) -> Result<Conclusion, Failure> {
    let mut outputs = Map::new();
    for (path, result) in children {
        if let Some(output) = result.output.clone() {
            outputs.insert(path.clone(), cx.blackboard().data_of(output).await?.as_output());
        }
    }
    let statuses: Json = children.iter().map(|(path, result)| (path.as_str(), result.outcome().word())).collect();
    let mut output = json!({"strategy": strategy, "rationale": rationale, "delegations": statuses});
    let finished: Vec<&str> =
        children.iter().filter(|(_, result)| result.outcome().has_work()).map(|(_, result)| &*result.summary).collect();

    let mut failure = None;
    if let Some(synthesis) = synthesis.filter(|_| !finished.is_empty()) {
        match synthesis.merge(cx, children, &outputs).await {
            // With a schema the answer is the output, so that an OK output always fits it.
            Ok(answer) if synthesis.rules.schema.is_some() => return Ok(judged_by(children, Conclusion::ok(answer))),
            Ok(answer) => {
                output["answer"] = answer.as_output();
                return Ok(judged_by(children, Conclusion::ok(output).with_summary(answer.summary())));
            }
            Err(why) => failure = Some(why),
        }
    }

    output["outputs"] = outputs.into();
    let summary = if finished.is_empty() { "no delegation succeeded".to_owned() } else { finished.join(" | ") };
    let mut conclusion = Conclusion::ok(output).with_summary(summary);
    if let Some(failure) = failure {
        report_no_synthesis(cx, &failure).await?;
        conclusion = conclusion.partial(failure);
    }
    Ok(judged_by(children, conclusion))
}

async fn report_no_synthesis(cx: &Context, failure: &Failure) -> Result<(), Failure> {
    cx.note(format!("no synthesis: {}", failure.message()));
    if !failure.is(Category::Budget) {
        let error = Error { message: format!("synthesis: {}", failure.message()), ..failure.clone().into_proto() };
        cx.report_error(keys::SYNTHESIS_ERROR, error).await?;
    }
    Ok(())
}
