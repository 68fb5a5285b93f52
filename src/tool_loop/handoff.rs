//! A turn that a child takes in its parent's place. The child is an ordinary one, inside the parent's policy and budget.

use super::delegation::{judge, outstanding, result_merged};
use super::state::{AfterAnswer, LoopState};
use super::tool::Transfer;
use crate::context::{Child, Conclusion, Context};
use crate::failure::{Category, Failure};
use crate::model::Role;
use crate::prompting::AnswerRules;
use crate::proto::{Outcome, ThreadResult};
use crate::run::keys;

/// An agent that has handed one message back this often is not given it again.
const MAX_HAND_BACKS: usize = 2;

/// Has `agent` go on with the conversation. Returns the thread's conclusion if that agent's work ends the thread.
pub async fn hand_over(
    cx: &Context,
    rules: &AnswerRules,
    state: &mut LoopState,
    agent: String,
    with_last_message: bool,
    turn: u32,
) -> Result<Option<Box<Conclusion>>, Failure> {
    if state.handed_back.iter().filter(|earlier| **earlier == agent).count() >= MAX_HAND_BACKS {
        state.add_news(format!(
            "The agent `{agent}` did not take over, since it keeps handing back. Answer without it."
        ));
        return Ok(None);
    }
    let message = state.prompt.transcript.messages().last().filter(|_| with_last_message);
    let schema = rules.schema.as_ref().map(|schema| &schema.json);
    let child = cx.children().hand_off(&keys::handoff(turn), &agent, message, schema).await?;
    let (_, result) = result_merged(cx, child.clone()).await?;
    for note in &result.notes {
        cx.note(note);
    }

    if child.was_skipped() || result.handed_back {
        if !child.was_skipped() {
            take_back(cx, state, &child).await?;
        }
        if let Some(error) = &result.error {
            let news = format!("The agent `{agent}` ended {}: {}", result.outcome().word(), error.message);
            cx.note(&news);
            state.prompt.transcript.append(Role::User, format!("{news}\nGo on without it."));
        }
        state.handed_back.push(agent);
        return Ok(None);
    }
    if result.outcome() != Outcome::Ok {
        return Ok(Some(Box::new(conclusion_of(&result))));
    }
    if let Some(unfit) = mismatch(cx, rules, &result).await? {
        take_back(cx, state, &child).await?;
        let feedback = format!("That answer was rejected:\n{}\nGive the whole answer yourself.", unfit.feedback());
        state.prompt.transcript.append(Role::User, feedback);
        return Ok(None);
    }

    let conclusion = judge(cx, conclusion_of(&result)).await?;
    state.answered = Some(Box::new(conclusion.clone()));
    let feedback = match state.end_or_revise(cx, &conclusion, turn).await? {
        AfterAnswer::End => return Ok(Some(Box::new(Conclusion { is_final: true, ..conclusion }))),
        AfterAnswer::Revise(feedback) => feedback,
        AfterAnswer::HearMore => String::new(),
    };
    // Feedback and steers are for the agent that answered. The results of other children are for the parent's model.
    let results = outstanding(cx, &keys::outstanding(turn)).await?;
    take_back(cx, state, &child).await?;
    if results.is_empty() {
        state.transfer = Some(Transfer::To { agent, with_last_message: !feedback.is_empty() });
    }
    state.add_news(feedback + &results);
    Ok(None)
}

/// Brings the parent's transcript up to where `child` left it.
async fn take_back(cx: &Context, state: &mut LoopState, child: &Child) -> Result<(), Failure> {
    let turns = cx.children().turns_left_by(child).await?;
    let past = cx.conversation().turns(turns).await?;
    state.add_sources_in(&past.messages);
    state.prompt.go_on_from(turns, past);
    // The steers that the thread had read are among those turns.
    state.prompt.terms.is_opening = false;
    state.prompt.keep_goal(cx.goal());
    state.flawed = None;
    Ok(())
}

fn conclusion_of(child: &ThreadResult) -> Conclusion {
    Conclusion {
        outcome: child.outcome(),
        output: child.output.clone(),
        error: child.error.clone().map(Failure::from_proto),
        ..Conclusion::without_output(&child.summary)
    }
}

/// A child that has a schema of its own answers in that, and the parent's must hold too.
async fn mismatch(cx: &Context, rules: &AnswerRules, child: &ThreadResult) -> Result<Option<Failure>, Failure> {
    let Some(schema) = &rules.schema else { return Ok(None) };
    let answer = cx.blackboard().data_of(child.output.clone().unwrap_or_default()).await?;
    let json = answer.as_json().cloned().unwrap_or_else(|| answer.render().into());
    Ok(Failure::check(Category::LlmOutput, "the answer does not fit the schema", schema.mismatches(&json)).err())
}
