//! The one conversation loop: ask, run the tools that the model calls, and end on a valid answer that has passed
//! verification, with no steer or child's result waiting.
//!
//! Every call in the history has exactly one result after it, in the order that the model asked.

use futures::FutureExt;

use super::delegation::{DelegationTools, judge, outstanding};
use super::handoff::hand_over;
use super::opening::open;
use super::state::{AfterAnswer, FlawedAnswer, LoopState};
use super::tool::Transfer;
use crate::context::{Conclusion, Context, LoggedReply};
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::Failure;
use crate::model::Role;
use crate::prompting::{AnswerRules, ModelTurn, unsent_call};
use crate::run::keys;

pub struct ToolLoop<'a> {
    pub system: &'a str,
    pub role: ModelRole,
    pub rules: &'a AnswerRules,
    /// A supervisor's tools for its children.
    pub delegation: Option<&'a DelegationTools>,
}

impl ToolLoop<'_> {
    pub async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let mut state = open(cx, self.system, self.role, self.rules, self.delegation).boxed().await?;
        let concluded = self.take_turns(cx, &mut state).await;
        state.tools.stop_background().boxed().await;
        concluded
    }

    async fn take_turns(&self, cx: &Context, state: &mut LoopState) -> Result<Conclusion, Failure> {
        let mut turn = 0;
        let failure = loop {
            turn += 1;
            let taken = match state.transfer.take() {
                None => self.take_turn(cx, state, turn).await,
                Some(Transfer::To { agent, with_last_message }) => {
                    hand_over(cx, self.rules, state, agent, with_last_message, turn).boxed().await
                }
                Some(Transfer::Back) => {
                    return Ok(Conclusion { hands_back: true, ..Conclusion::without_output("handed back") });
                }
            };
            match taken {
                Ok(None) => {}
                Ok(Some(conclusion)) => return Ok(*conclusion),
                Err(failure) => break failure,
            }
        };
        // An answer from before a steer may no longer be what is wanted.
        let is_current =
            |flawed: &FlawedAnswer| flawed.steers_read == state.prompt.steers.len() && !cx.has_unread_steer();
        match (state.flawed.take().filter(is_current), state.answered.take()) {
            _ if failure.ends_thread() => Err(failure),
            (Some(flawed), _) => self.conclusion_of(cx, flawed.answer).boxed().await,
            (None, Some(answered)) => Ok(answered.partial(failure)),
            (None, None) => Err(failure),
        }
    }

    async fn conclusion_of(&self, cx: &Context, answer: Data) -> Result<Conclusion, Failure> {
        self.rules.note_any_flaw(cx, &answer);
        let conclusion = Conclusion::ok(answer);
        if self.delegation.is_some() { judge(cx, conclusion).await } else { Ok(conclusion) }
    }

    fn read_answer(&self, cx: &Context, state: &LoopState, said: &str) -> Result<Data, Failure> {
        let answer = self.rules.read(cx, said, state.sources.as_ref(), &state.prompt.steers);
        // A schema may ask for an answer that looks just like a call.
        let is_asked_for = || answer.as_ref().is_ok_and(|answer| self.rules.names_all_fields_of(answer));
        match unsent_call(said, &state.tools.specs) {
            Some(slip) if cx.reads_strictly() && !is_asked_for() => Err(slip),
            _ => answer,
        }
    }

    /// Returns the thread's conclusion if this turn was its last.
    async fn take_turn(
        &self,
        cx: &Context,
        state: &mut LoopState,
        turn: u32,
    ) -> Result<Option<Box<Conclusion>>, Failure> {
        let reply = match state.prompt.next_turn(cx, &keys::turn(turn)).await? {
            ModelTurn::Replied(reply) => reply,
            ModelTurn::Slipped(slip) => return state.prompt.correct(None, slip).map(|()| None),
        };
        if reply.message.tool_calls.is_empty() || state.tools.specs.is_empty() {
            self.try_to_end(cx, state, reply, turn).boxed().await
        } else {
            state.use_tools(cx, reply, turn).boxed().await.map(|()| None)
        }
    }

    async fn try_to_end(
        &self,
        cx: &Context,
        state: &mut LoopState,
        reply: LoggedReply,
        turn: u32,
    ) -> Result<Option<Box<Conclusion>>, Failure> {
        let said = &reply.message.text;
        let mut wrong = None;
        let mut news = String::new();
        match self.read_answer(cx, state, said) {
            Err(failure) => wrong = Some(failure),
            Ok(answer) => {
                state.answered = Some(Box::new(Conclusion::ok(answer.clone())));
                if let Some(flaw) = self.rules.flaw_in(cx, &answer).filter(|_| state.prompt.can_correct()) {
                    state.keep_flawed(answer);
                    return state.prompt.correct(Some(reply), flaw).map(|()| None);
                }
                if let Some(reminder) = state.reminder(cx, turn).boxed().await? {
                    state.keep_flawed(answer);
                    news = reminder;
                } else {
                    state.flawed = None;
                    let conclusion = self.conclusion_of(cx, answer).await?;
                    match state.end_or_revise(cx, &conclusion, turn).await? {
                        AfterAnswer::End => return Ok(Some(Box::new(Conclusion { is_final: true, ..conclusion }))),
                        AfterAnswer::Revise(feedback) => news = feedback,
                        AfterAnswer::HearMore => {}
                    }
                }
                state.prompt.reset_corrections();
            }
        }
        if state.has_children {
            news += &outstanding(cx, &keys::outstanding(turn)).await?;
        }
        // An invalid answer written before the model saw its children's results costs no correction attempt.
        if let Some(wrong) = wrong.filter(|_| news.is_empty()) {
            return state.prompt.correct(Some(reply), wrong).map(|()| None);
        }
        let transcript = &mut state.prompt.transcript;
        if said.trim().is_empty() {
            transcript.append(Role::Assistant, "(waiting)");
        } else if reply.message.tool_calls.is_empty() {
            transcript.append_logged(reply.seq, reply.message);
        } else {
            // The model was offered no tools, so its calls get no results and must stay out of the transcript.
            transcript.append(Role::Assistant, said);
        }
        state.add_news(news);
        Ok(None)
    }
}
