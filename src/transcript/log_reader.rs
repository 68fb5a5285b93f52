//! Puts the messages of a logged call together again, by following its edits.

use tokio::sync::OnceCell;

use super::edit::{assistant, change, forget_state_signed_over, insert_user, mend_calls, next_tool_result};
use super::stored::{EarlierMessages, PastTurns};
use super::turn_log::{Turn, TurnLog};
use crate::model::{Message, Role};
use crate::proto::transcript_edit::Kind as Edit;
use crate::proto::{
    Answer, Detail, InsertedText, Kind, LlmCall, PromptSettings, Record, RecordedPrompt, StoredText, ToolStatus, Turns,
    Value, stored_text,
};
use crate::run::RunId;
use crate::runtime::{Rejection, values};
use crate::store::{Store, StoreError};

/// Edits are applied in chunks, so that tool output which a later edit drops is never all in memory at once.
const EDITS_AT_ONCE: usize = 64;
const NOT_MADE: &str = "The call was not made: the turn ended first.";

pub fn damaged(what: impl std::fmt::Display) -> Rejection {
    StoreError::Damaged(format!("the call's request cannot be put together: {what}")).into()
}

/// The turns of a conversation at one point of a run's log, without the instructions.
pub async fn read_turns(store: &dyn Store, run: &RunId, turns: Turns) -> Result<PastTurns, Rejection> {
    LogReader::new(store, run).turns(turns).await
}

pub struct LogReader<'a> {
    store: &'a dyn Store,
    run: &'a RunId,
    earlier: OnceCell<EarlierMessages>,
}

impl<'a> LogReader<'a> {
    pub fn new(store: &'a dyn Store, run: &'a RunId) -> Self {
        Self { store, run, earlier: OnceCell::new() }
    }

    /// The turns that the run started from.
    pub async fn earlier(&self) -> Result<&EarlierMessages, StoreError> {
        self.earlier.get_or_try_init(|| EarlierMessages::read(self.store, self.run)).await
    }

    /// `None` if that event is no model call.
    pub async fn call(&self, seq: u64) -> Result<Option<(LlmCall, RecordedPrompt)>, Rejection> {
        let Some(record) = self.store.read_at(self.run, &[seq]).await?.pop() else { return Ok(None) };
        let Some(Kind::LlmCall(call)) = record.event.and_then(|event| event.kind) else { return Ok(None) };
        match record.prompt {
            _ if record.has_unknown_fields => Err(Rejection::PromptTooNew),
            None => Err(Rejection::PromptOfFormat1),
            Some(prompt) => Ok(Some((call, *prompt))),
        }
    }

    /// The messages and the settings of the call `seq`, whose record has `prompt`.
    pub async fn request(&self, seq: u64, prompt: RecordedPrompt) -> Result<(Vec<Message>, PromptSettings), Rejection> {
        let (edits, settings) = self.edits_up_to(seq, prompt).await?;
        let mut messages = Vec::new();
        for edits in edits.chunks(EDITS_AT_ONCE) {
            self.apply(edits, &mut messages).await?;
        }
        Ok((messages, settings))
    }

    async fn turns(&self, Turns { of, before }: Turns) -> Result<PastTurns, Rejection> {
        let log = TurnLog::read(self.store, self.run, before).await?;
        let Some(turn) = log.last_turn_of(of) else {
            return Ok(self.earlier().await?.clone().into_turns());
        };
        let mut messages = self.through(turn).await?;
        // Within a run, turns pass only from one agent to another, which has other instructions.
        forget_state_signed_over(&mut messages, 0);
        Ok(PastTurns { messages, holder: String::new(), last_request: log.last_request, preamble_hash: String::new() })
    }

    /// The turn's request without the instructions, then its reply, and a result for each of the reply's calls.
    pub async fn through(&self, turn: &Turn) -> Result<Vec<Message>, Rejection> {
        let (_, mut prompt) = self.call(turn.call).await?.ok_or_else(|| damaged("a turn is missing"))?;
        if turn.reply.is_none() {
            // The steers of a call that was not answered were never delivered.
            prompt.steers.clear();
        }
        let (mut messages, _) = self.request(turn.call, prompt).await?;
        messages.retain(|message| message.role != Role::System);
        let Some(reply) = turn.reply else { return Ok(messages) };
        if turn.earlier_state_refused {
            messages.iter_mut().for_each(Message::forget_state);
        }

        let at = messages.len();
        self.apply(&[Edit::AppendEvent(reply)], &mut messages).await?;
        // Servers refuse an empty assistant message.
        if messages.pop_if(|reply| reply.text.trim().is_empty() && reply.tool_calls.is_empty()).is_some() {
            return Ok(messages);
        }
        for edit in mend_calls(&messages, at) {
            change(&mut messages, &edit);
        }
        for call in messages[at].tool_calls.clone() {
            match turn.results.get(&call.id) {
                Some(result) => self.apply(&[Edit::AppendEvent(*result)], &mut messages).await?,
                None => messages.push(next_tool_result(&messages, NOT_MADE.to_owned(), &[], true)),
            }
        }
        Ok(messages)
    }

    /// All the edits that lead from no messages to the request of the call `seq`, and the settings that it had.
    async fn edits_up_to(
        &self,
        mut seq: u64,
        mut prompt: RecordedPrompt,
    ) -> Result<(Vec<Edit>, PromptSettings), Rejection> {
        let mut newest_first: Vec<Edit> = prompt.steers.iter().rev().copied().map(Edit::AppendEvent).collect();
        let mut settings = None;
        loop {
            newest_first.extend(prompt.edits.into_iter().rev().filter_map(|edit| edit.kind));
            settings = settings.or(prompt.settings);
            if prompt.follows == 0 {
                newest_first.reverse();
                return Ok((newest_first, *settings.unwrap_or_default()));
            }
            let earlier = self.call(prompt.follows).await?.filter(|_| prompt.follows < seq);
            seq = prompt.follows;
            prompt = earlier.ok_or_else(|| damaged(format!("event {seq} is no earlier call")))?.1;
        }
    }

    async fn apply(&self, edits: &[Edit], messages: &mut Vec<Message>) -> Result<(), Rejection> {
        let event_in = |edit: &Edit| if let Edit::AppendEvent(seq) = edit { Some(*seq) } else { None };
        let mut seqs: Vec<u64> = edits.iter().filter_map(event_in).collect();
        seqs.sort_unstable();
        let records = if seqs.is_empty() { Vec::new() } else { self.store.read_at(self.run, &seqs).await? };
        for edit in edits {
            match edit {
                Edit::AppendSystem(text) => messages.push(Message::new(Role::System, self.stored_text(text).await?)),
                Edit::AppendUser(text) => messages.push(Message::new(Role::User, self.stored_text(text).await?)),
                Edit::AppendAssistant(text) => {
                    messages.push(Message::new(Role::Assistant, self.stored_text(text).await?));
                }
                Edit::AppendEvent(seq) => {
                    let record = records.iter().find(|record| record.seq() == *seq);
                    let record = record.ok_or_else(|| damaged(format!("event {seq} is missing")))?;
                    messages.push(self.message_in(record, messages).await?);
                }
                Edit::AppendTurns(turns) => messages.extend(Box::pin(self.turns(*turns)).await?.messages),
                Edit::InsertUser(InsertedText { at, text: Some(text) }) if *at as usize <= messages.len() => {
                    insert_user(messages, *at as usize, self.stored_text(text).await?);
                }
                other => {
                    change(messages, other).ok_or_else(|| damaged("an edit does not fit the messages"))?;
                }
            }
        }
        Ok(())
    }

    /// The message that `record` adds to `earlier`.
    async fn message_in(&self, record: &Record, earlier: &[Message]) -> Result<Message, Rejection> {
        match (record.kind(), &record.detail) {
            (Some(Kind::Steered(steered)), _) => {
                Ok(Message { is_kept: true, ..Message::new(Role::User, &steered.message) })
            }
            (Some(Kind::ToolResult(result)), _) => {
                let is_error = result.status() != ToolStatus::Ok;
                Ok(next_tool_result(earlier, self.text_of(&result.output).await?, &result.media, is_error))
            }
            (Some(Kind::LlmResult(result)), Some(Detail::Answer(answer))) => {
                Ok(assistant(self.text_of(&result.text).await?, Answer::clone(answer)))
            }
            _ => Err(damaged(format!("event {} holds no message", record.seq()))),
        }
    }

    pub async fn text_of(&self, value: &Option<Value>) -> Result<String, Rejection> {
        let value = values::resolve(self.store, value.clone().unwrap_or_default()).await?;
        Ok(value.as_str().unwrap_or_default().to_owned())
    }

    pub async fn stored_text(&self, stored: &StoredText) -> Result<String, Rejection> {
        match &stored.kind {
            Some(stored_text::Kind::Text(text)) => Ok(text.clone()),
            Some(stored_text::Kind::Key(key)) => {
                let value = self.store.value(self.run, key).await?;
                let text = value.as_ref().and_then(Value::as_str);
                Ok(text.ok_or_else(|| damaged(format!("{key} is missing")))?.to_owned())
            }
            None => Err(damaged("a text is missing")),
        }
    }
}
