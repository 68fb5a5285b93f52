//! A model's questions to a person. Each is logged once, and settled once.

use std::time::Duration;

use super::authority::WITHDRAWN;
use super::decider::Decider;
use crate::proto::{Kind, QuestionAsked, QuestionSettled};
use crate::run::command::Refusal;
use crate::run::ids::ThreadNo;

impl Decider<'_> {
    /// Logs nothing if the call has asked already, as it may have before a restart.
    pub(super) fn ask(&mut self, no: ThreadNo, question: QuestionAsked, patience: Duration) -> Result<(), Refusal> {
        let thread = self.working(no)?;
        if self.run.open_tool(no, question.call).ok_or(Refusal::OutOfTurn)?.question_id.is_some() {
            return Ok(());
        }
        if thread.unread_steers().any(|steer| steer.interrupts) {
            return Err(Refusal::Denied(WITHDRAWN.to_owned()));
        }
        let question = QuestionAsked {
            question_id: self.pending_id("q", question.call),
            expire_time: Some(self.expiry(no, patience)),
            ..question
        };
        self.log(no, Kind::QuestionAsked(Box::new(question)));
        Ok(())
    }

    pub(super) fn settle_question(&mut self, answer: QuestionSettled) -> Result<(), Refusal> {
        let question = self.run.questions.get(&answer.question_id).ok_or(Refusal::UnknownQuestion)?;
        // An answer with a `reason` is no person's: it says why the question gets none.
        let is_late = answer.reason.is_empty() && self.has_passed(question.asked.expire_time);
        match &question.answered {
            Some(earlier) if *earlier == answer => Ok(()),
            None if !is_late => {
                self.log(question.thread, Kind::QuestionSettled(answer));
                Ok(())
            }
            _ => Err(Refusal::QuestionSettled),
        }
    }

    /// Settles the call's question with no answer, if it has one that waits.
    pub(super) fn withdraw_question(&mut self, no: ThreadNo, call: u64, reason: &str) {
        let asked = self.run.open_tool(no, call).and_then(|tool| tool.question_id.clone());
        if let Some(question_id) = asked.filter(|id| self.run.questions[id].answered.is_none()) {
            let unanswered = QuestionSettled { question_id, text: String::new(), reason: reason.to_owned() };
            self.log(no, Kind::QuestionSettled(unanswered));
        }
    }
}
