//! The one conversation loop: ask, run the tools that the model calls, and end on a valid answer that has passed
//! verification, with no mail waiting.
//!
//! Every call in the history has exactly one result after it, in the order that the model asked.

use super::calls::run_all;
use super::delegation::{judge, outstanding};
use super::tool_set::ToolSet;
use crate::acceptance;
use crate::context::{Conclusion, Context};
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure};
use crate::model::{Message, Role, ToolRequest};
use crate::prompting::{AnswerRules, ModelChoice, OpeningMessages, Prompt, Sources, memory_section};
use crate::proto::{Outcome, ToolStatus};
use crate::run::keys;

pub struct ToolLoop<'a> {
    pub system: &'a str,
    pub role: ModelRole,
    pub rules: &'a AnswerRules,
    /// A supervisor's tools for its children.
    pub delegation: Option<&'a ToolSet>,
}

struct Conversation {
    prompt: Prompt,
    tools: ToolSet,
    has_children: bool,
    sources: Option<Sources>,
    /// The last valid answer, which is kept if a later turn fails.
    answered: Option<Box<Conclusion>>,
    /// The last failing call, and how often in a row it has failed.
    failing: Option<(String, String, usize)>,
    /// How many verdicts have been sent back.
    revisions: usize,
}

/// What follows a valid answer.
enum AfterAnswer {
    End,
    /// With what the host's verification found wrong.
    Revise(String),
    /// A steer or a child's result waits.
    HearMore,
}

impl ToolLoop<'_> {
    pub async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let mut conversation = Box::pin(self.open(cx)).await?;
        let mut turn = 0;
        let failure = loop {
            turn += 1;
            match self.take_turn(cx, &mut conversation, turn).await {
                Ok(None) => {}
                Ok(Some(conclusion)) => return Ok(*conclusion),
                Err(failure) => break failure,
            }
        };
        match conversation.answered {
            Some(answered) if !failure.ends_thread() => Ok(answered.partial(failure)),
            _ => Err(failure),
        }
    }

    async fn open(&self, cx: &Context) -> Result<Conversation, Failure> {
        let OpeningMessages { history, text, mut sources } =
            OpeningMessages::new(cx, cx.input_keys(), self.rules.grounded).await?;
        let (choice, memory) = (ModelChoice::of(cx, self.role), memory_section(cx).await?);
        sources.iter_mut().for_each(|sources| sources.add_text(&memory));
        let tools = self.delegation.cloned().unwrap_or_default().for_thread(cx).await?;
        let prompt = Prompt::new(&choice, self.system, history, text + &memory);
        // With tools there is no JSON mode: some servers never call a tool when they are also asked for JSON.
        let prompt = if tools.specs.is_empty() {
            self.rules.apply(prompt, &choice)
        } else {
            prompt.offering(tools.specs.clone())
        };
        Ok(Conversation {
            prompt,
            tools,
            has_children: self.delegation.is_some(),
            sources,
            answered: None,
            failing: None,
            revisions: 0,
        })
    }

    /// Returns the thread's conclusion if this turn was its last.
    async fn take_turn(
        &self,
        cx: &Context,
        conversation: &mut Conversation,
        turn: u32,
    ) -> Result<Option<Box<Conclusion>>, Failure> {
        let reply = match conversation.prompt.once_within_window(cx, &keys::turn(turn)).await? {
            Ok(reply) => reply,
            Err(cut) => return conversation.prompt.correct("", cut).map(|()| None),
        };
        if reply.tool_calls.is_empty() || conversation.prompt.request.tools.is_empty() {
            Box::pin(self.try_to_end(cx, conversation, reply.text, turn)).await
        } else {
            Box::pin(conversation.use_tools(cx, reply, turn)).await.map(|()| None)
        }
    }

    async fn try_to_end(
        &self,
        cx: &Context,
        conversation: &mut Conversation,
        said: String,
        turn: u32,
    ) -> Result<Option<Box<Conclusion>>, Failure> {
        let (mut wrong, mut news) = (None, String::new());
        match self.rules.read(&said, conversation.sources.as_ref(), &conversation.prompt.steers) {
            Err(failure) => wrong = Some(failure),
            Ok(answer) => {
                let mut conclusion = Conclusion::ok(answer);
                conversation.answered = Some(Box::new(conclusion.clone()));
                if conversation.has_children {
                    conclusion = judge(cx, conclusion).await?;
                }
                match conversation.end_or_revise(cx, &conclusion, turn).await? {
                    AfterAnswer::End => return Ok(Some(Box::new(Conclusion { is_final: true, ..conclusion }))),
                    AfterAnswer::Revise(feedback) => news = feedback,
                    AfterAnswer::HearMore => {}
                }
                conversation.prompt.reset_corrections();
            }
        }
        if conversation.has_children {
            news += &outstanding(cx, &keys::outstanding(turn)).await?;
        }
        // An answer written before the news is moot, so it costs no attempt.
        if let Some(wrong) = wrong.filter(|_| news.is_empty()) {
            return conversation.prompt.correct(&said, wrong).map(|()| None);
        }
        let said = if said.trim().is_empty() { "(waiting)".to_owned() } else { said };
        conversation.prompt.request.messages.push(Message::new(Role::Assistant, said));
        if !news.is_empty() {
            conversation.hear(Message::new(Role::User, news));
        }
        Ok(None)
    }
}

impl Conversation {
    async fn end_or_revise(
        &mut self,
        cx: &Context,
        conclusion: &Conclusion,
        turn: u32,
    ) -> Result<AfterAnswer, Failure> {
        let (end, verify) = (keys::end(turn), keys::verify(turn));
        // On replay the run's state is ahead of this turn, so the log says what was done here.
        let went_on = cx.has_logged(&end);
        if acceptance::has_begun(cx, &verify) || (!went_on && cx.verification().is_due(true).await?) {
            let verification = Box::pin(acceptance::verify(cx, &verify, conclusion)).await?;
            let passes = verification.verdict().passes();
            let next = if self.has_children { keys::outstanding(turn) } else { keys::turn(turn + 1) };
            let may_revise = !self.prompt.request.tools.is_empty() && self.revisions < cx.limits().revisions;
            match acceptance::feedback(&verification).filter(|_| cx.takes_step(&next, may_revise)) {
                Some(feedback) => {
                    self.revisions += 1;
                    return Ok(AfterAnswer::Revise(feedback));
                }
                None if !passes => return Ok(AfterAnswer::End),
                None if conclusion.outcome == Outcome::Ok && !went_on => {
                    Box::pin(cx.files().accept_own_change(true)).await?
                }
                None => {}
            }
        }
        let has_ended = cx.finish_unless_news(&end, conclusion.clone()).await?;
        Ok(if has_ended { AfterAnswer::End } else { AfterAnswer::HearMore })
    }

    fn hear(&mut self, message: Message) {
        self.sources.iter_mut().for_each(|sources| sources.add_text(&message.text));
        self.prompt.request.messages.push(message);
    }

    async fn use_tools(&mut self, cx: &Context, mut reply: Message, turn: u32) -> Result<(), Failure> {
        for call in reply.tool_calls.iter_mut().filter(|call| call.arguments.trim().is_empty()) {
            call.arguments = "{}".to_owned();
        }
        let outcomes = run_all(cx, &self.tools, &reply.tool_calls, turn).await?;
        let mut results = Vec::new();
        // The longest run of one failing call that this turn has added to, and that call's name.
        let mut worst = (0, String::new());
        for (call, outcome) in reply.tool_calls.iter_mut().zip(outcomes) {
            let times = self.count_failure(call, outcome.status);
            if times > worst.0 {
                worst = (times, call.name.clone());
            }
            // The model has been told; a server would refuse every later request that held the broken JSON.
            if !serde_json::from_str::<serde_json::Value>(&call.arguments).is_ok_and(|arguments| arguments.is_object())
            {
                call.arguments = "{}".to_owned();
            }
            results.push(Message { tool_call_id: Some(call.id.clone()), ..Message::new(Role::Tool, outcome.text) });
        }
        if let (times @ 1.., name) = worst
            && !cx.takes_step(&keys::turn(turn + 1), times < cx.limits().repeated_failures.0)
        {
            let message = format!("the model made the same failing call of `{name}` {times} times in a row");
            return Err(Failure::new(Category::LlmOutput, "repeated_failures", message));
        }
        self.prompt.request.messages.push(reply);
        results.into_iter().for_each(|result| self.hear(result));
        Ok(())
    }

    /// How often in a row this call has now failed.
    fn count_failure(&mut self, call: &ToolRequest, status: ToolStatus) -> usize {
        let same =
            self.failing.take().filter(|(name, arguments, _)| (name, arguments) == (&call.name, &call.arguments));
        if status == ToolStatus::Ok {
            return 0;
        }
        let times = same.map_or(1, |(_, _, times)| times + 1);
        self.failing = Some((call.name.clone(), call.arguments.clone(), times));
        times
    }
}
