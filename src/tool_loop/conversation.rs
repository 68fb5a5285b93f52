//! The one conversation loop: ask, run the tools that the model calls, and end on a valid answer that has passed
//! verification, with no steer or child's result waiting.
//!
//! Every call in the history has exactly one result after it, in the order that the model asked.

use super::built_in::LOAD_SKILL;
use super::calls::run_all;
use super::delegation::{judge, outstanding};
use super::tool_set::ToolSet;
use crate::acceptance;
use crate::context::{Conclusion, Context, LoggedReply, ToolOutcome};
use crate::data::Data;
use crate::fabric::ModelRole;
use crate::failure::{Category, Failure};
use crate::model::{Role, ToolRequest, portable_name};
use crate::prompting::{
    AnswerRules, ModelChoice, ModelTurn, OpeningMessages, Prompt, Sources, memory_section, unsent_call,
};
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
    /// A valid answer that the model is being asked to mend, and how many steers it had read by then. It stands if
    /// nothing better comes.
    flawed: Option<(Data, usize)>,
    /// The name and arguments of the last failing call, and how many times in a row it has failed.
    failing: Option<(String, String, usize)>,
    /// How many times a failed verification has been sent back to the model.
    revisions: usize,
}

/// What follows a valid answer.
enum AfterAnswer {
    End,
    /// Verification failed, and the model gets this feedback and another turn.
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
        // An answer from before a steer may no longer be what is wanted.
        let is_current =
            |(_, steers): &(Data, usize)| *steers == conversation.prompt.steers.len() && !cx.has_unread_steer();
        match (conversation.flawed.take().filter(is_current), conversation.answered) {
            _ if failure.ends_thread() => Err(failure),
            (Some((answer, _)), _) => Box::pin(self.conclusion_of(cx, answer)).await,
            (None, Some(answered)) => Ok(answered.partial(failure)),
            (None, None) => Err(failure),
        }
    }

    async fn conclusion_of(&self, cx: &Context, answer: Data) -> Result<Conclusion, Failure> {
        self.rules.note_any_flaw(cx, &answer);
        let conclusion = Conclusion::ok(answer);
        if self.delegation.is_some() { judge(cx, conclusion).await } else { Ok(conclusion) }
    }

    fn read_answer(&self, cx: &Context, conversation: &Conversation, said: &str) -> Result<Data, Failure> {
        let answer = self.rules.read(cx, said, conversation.sources.as_ref(), &conversation.prompt.steers);
        // A schema may ask for an answer that looks just like a call.
        let is_asked_for = answer.as_ref().is_ok_and(|answer| self.rules.names_all_fields_of(answer));
        match unsent_call(said, &conversation.tools.specs) {
            Some(slip) if cx.reads_strictly() && !is_asked_for => Err(slip),
            _ => answer,
        }
    }

    async fn open(&self, cx: &Context) -> Result<Conversation, Failure> {
        let OpeningMessages { history, text, media, mut sources } =
            OpeningMessages::new(cx, cx.input_keys(), self.rules.grounded).await?;
        let choice = ModelChoice::of(cx, self.role);
        let memory = memory_section(cx).await?;
        if let Some(sources) = &mut sources {
            sources.add_text(&memory);
        }
        let tools = self.delegation.cloned().unwrap_or_default().for_thread(cx).await?;
        let prompt = Prompt::new(&choice, self.system, history, text + &memory).showing(media);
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
            flawed: None,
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
        let reply = match conversation.prompt.next_turn(cx, &keys::turn(turn)).await? {
            ModelTurn::Replied(reply) => reply,
            ModelTurn::Slipped(slip) => return conversation.prompt.correct(None, slip).map(|()| None),
        };
        if reply.message.tool_calls.is_empty() || conversation.tools.specs.is_empty() {
            Box::pin(self.try_to_end(cx, conversation, reply, turn)).await
        } else {
            Box::pin(conversation.use_tools(cx, reply, turn)).await.map(|()| None)
        }
    }

    async fn try_to_end(
        &self,
        cx: &Context,
        conversation: &mut Conversation,
        reply: LoggedReply,
        turn: u32,
    ) -> Result<Option<Box<Conclusion>>, Failure> {
        let said = &reply.message.text;
        let mut wrong = None;
        let mut news = String::new();
        match self.read_answer(cx, conversation, said) {
            Err(failure) => wrong = Some(failure),
            Ok(answer) => {
                conversation.answered = Some(Box::new(Conclusion::ok(answer.clone())));
                if let Some(flaw) = self.rules.flaw_in(cx, &answer).filter(|_| conversation.prompt.can_correct()) {
                    conversation.flawed = Some((answer, conversation.prompt.steers.len()));
                    return conversation.prompt.correct(Some(reply), flaw).map(|()| None);
                }
                conversation.flawed = None;
                let conclusion = self.conclusion_of(cx, answer).await?;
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
        // An invalid answer written before the model saw its children's results costs no correction attempt.
        if let Some(wrong) = wrong.filter(|_| news.is_empty()) {
            return conversation.prompt.correct(Some(reply), wrong).map(|()| None);
        }
        let transcript = &mut conversation.prompt.transcript;
        if said.trim().is_empty() {
            transcript.append(Role::Assistant, "(waiting)");
        } else if reply.message.tool_calls.is_empty() {
            transcript.append_logged(reply.seq, reply.message);
        } else {
            // The model was offered no tools, so its calls get no results and must stay out of the transcript.
            transcript.append(Role::Assistant, said);
        }
        if !news.is_empty() {
            conversation.add_source(&news);
            conversation.prompt.transcript.append(Role::User, news);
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
        let end = keys::end(turn);
        let verify = keys::verify(turn);
        // On replay the run's state is ahead of this turn, so the log says what was done here.
        let went_on = cx.has_logged(&end);
        if acceptance::has_begun(cx, &verify) || (!went_on && cx.verification().is_due(true).await?) {
            let verification = Box::pin(acceptance::verify(cx, &verify, conclusion)).await?;
            let passes = verification.verdict().passes();
            let next = if self.has_children { keys::outstanding(turn) } else { keys::turn(turn + 1) };
            let may_revise = !self.tools.specs.is_empty() && self.revisions < cx.limits().revisions;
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

    /// Adds text that the model was shown to the sources of the grounding check.
    fn add_source(&mut self, text: &str) {
        if let Some(sources) = &mut self.sources {
            sources.add_text(text);
        }
    }

    async fn use_tools(&mut self, cx: &Context, reply: LoggedReply, turn: u32) -> Result<(), Failure> {
        let mut calls = reply.message.tool_calls.clone();
        self.append_calls(reply);
        // The answer no longer covers all that was done.
        self.flawed = None;
        for call in calls.iter_mut().filter(|call| call.arguments.trim().is_empty()) {
            call.arguments = "{}".to_owned();
        }
        let outcomes = run_all(cx, &self.tools, &calls, turn).await?;
        // The longest streak of identical failing calls that this turn has added to, and the tool's name.
        let mut worst = (0, "");
        for (call, outcome) in calls.iter().zip(outcomes) {
            let times = self.count_failure(call, outcome.status);
            if times > worst.0 {
                worst = (times, &call.name);
            }
            self.add_source(&outcome.text);
            self.append_result(call, outcome);
        }
        if cx.reads_strictly() {
            self.prompt.reset_corrections();
        }
        if let (times @ 1.., name) = worst
            && !cx.takes_step(&keys::turn(turn + 1), times < cx.limits().repeated_failures.0)
        {
            let message = format!("the model made the same failing call of `{name}` {times} times in a row");
            return Err(Failure::new(Category::LlmOutput, "repeated_failures", message));
        }
        Ok(())
    }

    /// Appends the reply to the transcript. A name that is not valid is mended and arguments that are not a JSON object
    /// are emptied, since a server would refuse every later request that held them. The call's result tells the model
    /// what was wrong.
    fn append_calls(&mut self, reply: LoggedReply) {
        let is_object = |json: &str| serde_json::from_str::<serde_json::Value>(json).is_ok_and(|json| json.is_object());
        let faults = |call: &ToolRequest| (portable_name(&call.name) != call.name, !is_object(&call.arguments));
        let faults: Vec<(bool, bool)> = reply.message.tool_calls.iter().map(faults).collect();
        let transcript = &mut self.prompt.transcript;
        let at = transcript.messages().len();
        transcript.append_logged(reply.seq, reply.message);
        for (call, (has_bad_name, has_bad_arguments)) in faults.into_iter().enumerate() {
            if has_bad_name {
                transcript.mend_name(at, call);
            }
            if has_bad_arguments {
                transcript.clear_arguments(at, call);
            }
        }
    }

    /// A skill's instructions are kept through every compaction, once.
    fn append_result(&mut self, call: &ToolRequest, outcome: ToolOutcome) {
        let transcript = &mut self.prompt.transcript;
        let is_ok = outcome.status == ToolStatus::Ok;
        let is_new = || !transcript.messages().iter().any(|message| message.is_kept && message.text == outcome.text);
        let is_new_skill = is_ok && call.name == LOAD_SKILL && is_new();
        transcript.append_tool_result(outcome.seq, outcome.text, &outcome.media, !is_ok);
        if is_new_skill {
            transcript.keep_last();
        }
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
