//! What a tool loop keeps from turn to turn, and the steps that change it.

use futures::FutureExt;

use super::built_in::LOAD_SKILL;
use super::calls::run_all;
use super::tool::Transfer;
use super::tool_set::ToolSet;
use crate::acceptance;
use crate::context::{Conclusion, Context, LoggedReply, ToolOutcome};
use crate::data::Data;
use crate::failure::{Category, Failure};
use crate::model::{Message, Role, ToolRequest};
use crate::prompting::{Prompt, Sources};
use crate::proto::{Outcome, ToolStatus};
use crate::run::keys;
use crate::util::text::clip;

pub struct LoopState {
    pub prompt: Prompt,
    pub tools: ToolSet,
    pub has_children: bool,
    pub sources: Option<Sources>,
    /// The last valid answer, which is kept if a later turn fails.
    pub answered: Option<Box<Conclusion>>,
    pub flawed: Option<FlawedAnswer>,
    failing: Option<FailingCall>,
    /// How many times a failed verification has been sent back to the model.
    revisions: usize,
    /// Whether the model has been reminded of its children's unmerged changes.
    was_reminded: bool,
    pub transfer: Option<Transfer>,
    /// An agent's name for each time that it has handed the conversation back, or could not take it.
    pub handed_back: Vec<String>,
    /// The hash of the instructions and tools that the earlier turns had. It is kept only until this thread's tools are
    /// set, and the two can be compared.
    pub earlier_preamble_hash: Option<String>,
}

/// A valid answer that the model is being asked to mend. It stands if nothing better comes.
pub struct FlawedAnswer {
    pub answer: Data,
    /// How many steers the model had read when it gave the answer.
    pub steers_read: usize,
}

/// The last tool call, if it failed.
struct FailingCall {
    name: String,
    arguments: String,
    times_in_a_row: usize,
}

/// What follows a valid answer.
pub enum AfterAnswer {
    End,
    /// Verification failed, and the model gets this feedback and another turn.
    Revise(String),
    /// A steer or a child's result waits.
    HearMore,
}

impl LoopState {
    pub fn new(prompt: Prompt, tools: ToolSet, sources: Option<Sources>) -> Self {
        Self {
            prompt,
            tools,
            has_children: false,
            sources,
            answered: None,
            flawed: None,
            failing: None,
            revisions: 0,
            was_reminded: false,
            transfer: None,
            handed_back: Vec::new(),
            earlier_preamble_hash: None,
        }
    }

    pub fn keep_flawed(&mut self, answer: Data) {
        self.flawed = Some(FlawedAnswer { answer, steers_read: self.prompt.steers.len() });
    }

    /// What a supervisor is told, once, if its answer would leave a child's change behind.
    pub async fn reminder(&mut self, cx: &Context, turn: u32) -> Result<Option<String>, Failure> {
        if self.was_reminded || !self.has_children || cx.assignment().roots().is_empty() {
            return Ok(None);
        }
        let left = cx.children().unaccepted().await?;
        let key = keys::reminder(turn);
        if !cx.takes_step(&key, !left.is_empty() && !cx.has_news().await?) {
            return Ok(None);
        }
        self.was_reminded = true;
        let text = format!(
            "You have not accepted the change of {}, so it will not be merged. Call `accept` if it is wanted. Then answer again.",
            clip(&left.join(", "), 2000)
        );
        cx.checkpoint(&key, "reminder", async { Ok((text, Vec::new())) }).await.map(Some)
    }

    pub async fn end_or_revise(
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
            if self.tools.has_background_work() {
                cx.note(
                    "a background command was still running at the answer, and what it wrote later is in no change",
                );
            }
            let verification = acceptance::verify(cx, &verify, conclusion).boxed().await?;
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
                    cx.files().accept_own_change(true).boxed().await?
                }
                None => {}
            }
        }
        if self.tools.has_background_work() && !cx.has_news().await? {
            self.tools.stop_background().await;
        }
        let has_ended = cx.finish_unless_news(&end, conclusion.clone()).await?;
        Ok(if has_ended { AfterAnswer::End } else { AfterAnswer::HearMore })
    }

    /// Adds text that the model was shown to the sources of the grounding check.
    pub fn add_source(&mut self, text: &str) {
        if let Some(sources) = &mut self.sources {
            sources.add_text(text);
        }
    }

    pub fn add_sources_in(&mut self, turns: &[Message]) {
        for message in turns {
            self.add_source(&message.text);
        }
    }

    /// Tells the model what the host has to say, if that is anything.
    pub fn add_news(&mut self, news: String) {
        if !news.is_empty() {
            self.add_source(&news);
            self.prompt.transcript.append(Role::User, news);
        }
    }

    pub async fn use_tools(&mut self, cx: &Context, reply: LoggedReply, turn: u32) -> Result<(), Failure> {
        let mut calls = reply.message.tool_calls.clone();
        self.prompt.transcript.append_calls(reply.seq, reply.message);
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
            if self.transfer.is_none() && outcome.status == ToolStatus::Ok {
                self.transfer = self.tools.named(&call.name).and_then(|tool| tool.transfer(call));
            }
            self.add_source(&outcome.text);
            self.append_result(call, outcome);
        }
        if cx.reads_strictly() {
            self.prompt.reset_corrections();
        }
        if let (times @ 1.., name) = worst
            && self.transfer.is_none()
            && !cx.takes_step(&keys::turn(turn + 1), times < cx.limits().repeated_failures.0)
        {
            let message = format!("the model made the same failing call of `{name}` {times} times in a row");
            return Err(Failure::new(Category::LlmOutput, "repeated_failures", message));
        }
        Ok(())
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
        let same = self.failing.take().filter(|last| last.name == call.name && last.arguments == call.arguments);
        if status == ToolStatus::Ok {
            return 0;
        }
        let times_in_a_row = same.map_or(1, |last| last.times_in_a_row + 1);
        self.failing = Some(FailingCall { name: call.name.clone(), arguments: call.arguments.clone(), times_in_a_row });
        times_in_a_row
    }
}
