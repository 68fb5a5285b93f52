//! What a person is promised: each question is settled once, and an answer or an edit arrives as it was given.

use std::collections::BTreeMap;

use super::runs::SeenRun;
use crate::proto::{Decision, Kind, ToolStatus, ToolWork};

pub fn check_questions(run: &SeenRun) -> Result<(), String> {
    let mut waiting = BTreeMap::new();
    let mut answers = BTreeMap::new();
    for (event, kind) in run.events() {
        match kind {
            Kind::QuestionAsked(asked) => {
                let is_new = waiting.insert(&asked.question_id, asked.call).is_none();
                require!(is_new && !answers.contains_key(&asked.call), "P9: {} was asked twice", asked.question_id);
            }
            Kind::QuestionSettled(answer) => {
                let call = waiting.remove(&answer.question_id).ok_or("P2: a question was settled twice")?;
                // A fork withdraws the question that waited, and asks it again.
                if !answer.reason.contains("forked") {
                    answers.insert(call, &*answer.text);
                }
            }
            Kind::ToolResult(result) => {
                require!(!waiting.values().any(|call| *call == result.call), "P2: a question outlived its call");
                let told = result.output.as_ref().and_then(|output| output.as_str());
                let answer = answers.get(&result.call).filter(|_| result.status() == ToolStatus::Ok);
                require!(answer.is_none_or(|text| told == Some(text)), "{} is not the answer {answer:?}", event.seq);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The simulated approvers go by the number of the approval that they settle, and the model's own arguments are empty.
pub fn check_arguments(run: &SeenRun, work: &ToolWork) -> Result<(), String> {
    let mut expected = "{}";
    if let Some(approver) = &work.approver {
        let allowed = run.events().find_map(|(_, kind)| match kind {
            Kind::ApprovalSettled(settled) if settled.approver == *approver => Some(settled),
            _ => None,
        });
        let allowed = allowed.filter(|settled| settled.decision() == Decision::Allow);
        let edited = &allowed.ok_or("P6: a worker was told of an approval that is not on disk")?.arguments;
        expected = if edited.is_empty() { expected } else { edited };
    }
    require!(work.arguments == expected, "P6: a call ran with {}, and not with {expected}", work.arguments);
    Ok(())
}
