//! Puts a logged call's request together again. It reads only the records that the request refers to, and checks the
//! outcome against the call's hash.

use serde::Serialize;
use serde_json::value::RawValue;

use super::edit::{assistant, change, next_tool_result};
use super::hash::with_message;
use super::settings::Settings;
use crate::model::{ChatMessages, Message, Role};
use crate::proto::transcript_edit::Kind as Edit;
use crate::proto::{
    Answer, Detail, InsertedText, Kind, LlmCall, PromptSettings, Record, RecordedPrompt, StoredText, Value, stored_text,
};
use crate::run::{HashChain, RequestHash, RunId};
use crate::runtime::{Rejection, values};
use crate::store::{Store, StoreError};

/// Edits are applied in chunks, so that tool output which a later edit drops is never all in memory at once.
const EDITS_AT_ONCE: usize = 64;

/// The request of the `llm_call` numbered `seq`, as JSON in the shape of a Chat Completions request.
pub async fn read_prompt(store: &dyn Store, run: &RunId, seq: u64) -> Result<String, Rejection> {
    let log = LogReader { store, run };
    let (call, prompt) = log.call(seq).await?.ok_or(Rejection::CallNotFound(seq))?;
    let alternates_roles = prompt.alternates_roles;
    let (edits, settings) = log.edits_up_to(seq, prompt).await?;
    let settings = log.settings(settings).await?;
    let mut messages = Vec::new();
    for edits in edits.chunks(EDITS_AT_ONCE) {
        log.apply(edits, &mut messages).await?;
    }
    let size = messages.iter().map(|message| message.text.len()).sum();
    crate::util::blocking::if_large(size, move || document(&call, &messages, settings, alternates_roles)).await
}

fn damaged(what: impl std::fmt::Display) -> Rejection {
    StoreError::Damaged(format!("the call's request cannot be put together: {what}")).into()
}

struct LogReader<'a> {
    store: &'a dyn Store,
    run: &'a RunId,
}

impl LogReader<'_> {
    /// `None` if that event is no model call.
    async fn call(&self, seq: u64) -> Result<Option<(LlmCall, RecordedPrompt)>, Rejection> {
        let Some(record) = self.store.read_at(self.run, &[seq]).await?.pop() else { return Ok(None) };
        let Some(Kind::LlmCall(call)) = record.event.and_then(|event| event.kind) else { return Ok(None) };
        match record.prompt {
            _ if record.has_unknown_fields => Err(Rejection::PromptTooNew),
            None => Err(Rejection::PromptOfFormat1),
            Some(prompt) => Ok(Some((call, *prompt))),
        }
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

    async fn settings(&self, stored: PromptSettings) -> Result<Settings, Rejection> {
        let PromptSettings { temperature, reasoning, max_output_tokens, tools, response_format } = stored;
        let mut settings = Settings { temperature, reasoning, max_output_tokens, tools: None, response_format: None };
        if let Some(tools) = tools {
            settings.tools = Some(self.stored_text(&tools).await?);
        }
        if let Some(format) = response_format {
            settings.response_format = Some(self.stored_text(&format).await?);
        }
        Ok(settings)
    }

    async fn apply(&self, edits: &[Edit], messages: &mut Vec<Message>) -> Result<(), Rejection> {
        let event_in = |edit: &Edit| if let Edit::AppendEvent(seq) = edit { Some(*seq) } else { None };
        let mut seqs: Vec<u64> = edits.iter().filter_map(event_in).collect();
        seqs.sort_unstable();
        let records = self.store.read_at(self.run, &seqs).await?;
        for edit in edits {
            let appended = match edit {
                Edit::AppendSystem(text) => Message::new(Role::System, self.stored_text(text).await?),
                Edit::AppendUser(text) => Message::new(Role::User, self.stored_text(text).await?),
                Edit::AppendAssistant(text) => Message::new(Role::Assistant, self.stored_text(text).await?),
                Edit::AppendEvent(seq) => {
                    let record = records.iter().find(|record| record.seq() == *seq);
                    self.message_in(record.ok_or_else(|| damaged(format!("event {seq} is missing")))?, messages).await?
                }
                Edit::InsertUser(InsertedText { at, text: Some(text) }) if *at as usize <= messages.len() => {
                    messages.insert(*at as usize, Message::new(Role::User, self.stored_text(text).await?));
                    continue;
                }
                other => {
                    change(messages, other).ok_or_else(|| damaged("an edit does not fit the messages"))?;
                    continue;
                }
            };
            messages.push(appended);
        }
        Ok(())
    }

    /// The message that `record` adds to `earlier`, without any provider's opaque state.
    async fn message_in(&self, record: &Record, earlier: &[Message]) -> Result<Message, Rejection> {
        match (record.kind(), &record.detail) {
            (Some(Kind::Steered(steered)), _) => Ok(Message::new(Role::User, &steered.message)),
            (Some(Kind::ToolResult(result)), _) => {
                Ok(next_tool_result(earlier, self.text_of(&result.output).await?, &result.media))
            }
            (Some(Kind::LlmResult(result)), Some(Detail::Answer(answer))) => {
                let mut tool_calls = answer.tool_calls.clone();
                for call in &mut tool_calls {
                    call.extra.clear();
                }
                Ok(assistant(self.text_of(&result.text).await?, Answer { tool_calls, ..Answer::default() }))
            }
            _ => Err(damaged(format!("event {} holds no message", record.seq()))),
        }
    }

    async fn text_of(&self, value: &Option<Value>) -> Result<String, Rejection> {
        let value = values::resolve(self.store, value.clone().unwrap_or_default()).await?;
        Ok(value.as_str().unwrap_or_default().to_owned())
    }

    async fn stored_text(&self, stored: &StoredText) -> Result<String, Rejection> {
        match &stored.kind {
            Some(stored_text::Kind::Text(text)) => Ok(text.clone()),
            Some(stored_text::Kind::Key(key)) => {
                let value = self.store.value(self.run, key).await?;
                Ok(value
                    .as_ref()
                    .and_then(Value::as_str)
                    .ok_or_else(|| damaged(format!("{key} is missing")))?
                    .to_owned())
            }
            None => Err(damaged("a text is missing")),
        }
    }
}

#[derive(Serialize)]
struct Document<'a> {
    model: &'a str,
    messages: ChatMessages<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
}

fn document(
    call: &LlmCall,
    messages: &[Message],
    settings: Settings,
    alternates_roles: bool,
) -> Result<String, Rejection> {
    let hash =
        RequestHash { messages: messages.iter().fold(HashChain::default(), with_message), settings: settings.hash() };
    if hash.finish(&call.model, []) != call.request_hash {
        return Err(damaged("it does not have the hash that was logged"));
    }
    let raw = |json: Option<String>| json.map(RawValue::from_string).transpose().map_err(damaged);
    let document = Document {
        model: &call.model,
        messages: ChatMessages::to_show(messages, alternates_roles),
        tools: raw(settings.tools)?,
        response_format: raw(settings.response_format)?,
        temperature: settings.temperature,
        reasoning_effort: settings.reasoning,
        max_completion_tokens: settings.max_output_tokens,
    };
    serde_json::to_string(&document).map_err(damaged)
}
