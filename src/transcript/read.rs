//! Puts a logged call's request together again. It reads only the records that the request refers to, and checks the
//! outcome against the call's hash.

use serde::Serialize;
use serde_json::value::RawValue;

use super::hash::with_message;
use super::log_reader::{LogReader, damaged};
use super::settings::Settings;
use crate::model::{ChatMessages, Message};
use crate::proto::{LlmCall, PromptSettings};
use crate::run::{HashChain, RequestHash, RunId};
use crate::runtime::Rejection;
use crate::store::Store;

/// The request of the `llm_call` numbered `seq`, as JSON in the shape of a Chat Completions request.
pub async fn read_prompt(store: &dyn Store, run: &RunId, seq: u64) -> Result<String, Rejection> {
    let log = LogReader::new(store, run);
    let (call, prompt) = log.call(seq).await?.ok_or(Rejection::CallNotFound(seq))?;
    let alternates_roles = prompt.alternates_roles;
    let (messages, settings) = log.request(seq, prompt).await?;
    let settings = read_settings(&log, settings).await?;
    let size = messages.iter().map(|message| message.text.len()).sum();
    crate::util::blocking::if_large(size, move || document(&call, &messages, settings, alternates_roles)).await
}

async fn read_settings(log: &LogReader<'_>, stored: PromptSettings) -> Result<Settings, Rejection> {
    let PromptSettings { temperature, reasoning, max_output_tokens, tools, response_format } = stored;
    let mut settings = Settings { temperature, reasoning, max_output_tokens, tools: None, response_format: None };
    if let Some(tools) = tools {
        settings.tools = Some(log.stored_text(&tools).await?);
    }
    if let Some(format) = response_format {
        settings.response_format = Some(log.stored_text(&format).await?);
    }
    Ok(settings)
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
