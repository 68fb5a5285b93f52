//! Putting a model's question to a person, and waiting for the answer.

use std::time::SystemTime;

use super::dispatch::DispatchedCall;
use super::tool_calls::ToolCalls;
use crate::failure::Failure;
use crate::proto::{QuestionAsked, QuestionSettled};
use crate::run::{Command, Refusal};
use crate::runtime::Decided;

impl ToolCalls<'_> {
    /// Asks, unless the call did so before a restart, and holds no resources while it waits. The inner error is why
    /// nobody answered.
    pub async fn ask_user(
        self,
        dispatched: &DispatchedCall,
        question: QuestionAsked,
    ) -> Result<Result<String, String>, Failure> {
        let cx = self.cx;
        let no = cx.no();
        let call = question.call;
        loop {
            let changed = cx.thread.owner.authority_changed.notified();
            let patience = cx.limits().question_s.duration();
            let ask = Command::Ask { thread: no, question: Box::new(question.clone()), patience };
            let read = move |Decided { run, .. }: Decided| {
                Some(run.questions[run.open_tool(no, call)?.question_id.as_ref()?].clone())
            };
            let state = match cx.try_submit(ask.into(), read).await? {
                Ok(state) => state.ok_or(Refusal::OutOfTurn)?,
                Err(Refusal::Denied(why)) => return Ok(Err(why)),
                Err(refusal) => return Err(refusal.into()),
            };
            if let Some(QuestionSettled { text, reason, .. }) = state.answered {
                return Ok(if reason.is_empty() { Ok(text) } else { Err(reason) });
            }
            cx.release_drain();
            let expiry = state.asked.expire_time.and_then(|time| SystemTime::try_from(time).ok());
            let clock = &cx.host().clock;
            let wait = expiry.and_then(|expiry| expiry.duration_since(clock.now()).ok()).unwrap_or_default();
            let reason = tokio::select! {
                biased;
                why = self.until_forbidden(dispatched) => why?,
                () = changed => continue,
                () = clock.sleep(wait) => "it expired".to_owned(),
            };
            let unanswered = QuestionSettled { question_id: state.asked.question_id, text: String::new(), reason };
            cx.thread.owner.tell(Command::SettleQuestion(unanswered));
        }
    }
}
