//! One run's answers and tool results, as the file of recordings has them and as the runtime takes them.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::cli::client::{Client, text_of};
use crate::cli::compare::{Part, request_of};
use crate::cli::run_log::{RunLog, ToolCall};
use crate::proto::recording_entry::Kind;
use crate::proto::{self, LlmResult, Recording, RecordingEntry, ToolResult, ToolStatus, Usage, Value};

const STATUS_PREFIX: &str = "TOOL_STATUS_";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedRun {
    /// By thread, and then in order, so that recording again changes only what has changed.
    pub answers: Vec<RecordedAnswer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_results: Vec<RecordedResult>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedAnswer {
    pub path: String,
    pub request_hash: String,
    /// The request, which is kept only to say how another differs: so many parts of the thread's last one, and then these.
    request_keeps: usize,
    request_adds: Vec<Part>,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<RequestedCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    /// A refusal that the same request would get again.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Refusal>,
    finish_reason: String,
    /// The model that answered, in its server's words.
    #[serde(skip_serializing_if = "String::is_empty")]
    response_model: String,
    input_tokens: u64,
    output_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    cost_micro_usd: u64,
    /// The rest is as in the store's `Answer` and `RecordedAnswer`.
    #[serde(skip_serializing_if = "is_default")]
    prompt_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    earlier_state_refused: bool,
    #[serde(skip_serializing_if = "is_default")]
    is_of_fallback: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_cap: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct RequestedCall {
    id: String,
    name: String,
    arguments: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    extra: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reasoning {
    field: String,
    text: String,
    origin: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Refusal {
    category: String,
    code: String,
    message: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct RecordedResult {
    path: String,
    /// For readers. The call is found by `call_hash`.
    tool: String,
    call_hash: String,
    status: String,
    output: String,
    /// The rest is for commands, as in the store's `RecordedCall`.
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    tree_before: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tree_after: String,
    #[serde(skip_serializing_if = "is_default")]
    runs_again: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl RecordedRun {
    /// Takes from `recording` the answers, and the results of those calls that `keeps` accepts.
    pub async fn of(
        client: &mut Client,
        log: &RunLog,
        mut recording: Recording,
        keeps: impl Fn(&ToolCall) -> bool,
    ) -> anyhow::Result<Self> {
        let mut run = Self::default();
        let mut last_requests = HashMap::<String, Vec<Part>>::new();
        recording.entries.sort_by(|one, other| one.path.cmp(&other.path));
        for RecordingEntry { path, identity, began, kind } in recording.entries {
            match kind {
                Some(Kind::Answer(recorded)) => {
                    let request = request_of(client, log.run_id(), began).await?;
                    let last = last_requests.entry(path.clone()).or_default();
                    let request_keeps = last.iter().zip(&request).take_while(|(old, new)| old == new).count();
                    let request_adds = request[request_keeps..].to_vec();
                    *last = request;
                    let answer = RecordedAnswer::of(client, recorded).await?;
                    run.answers.push(RecordedAnswer {
                        path,
                        request_hash: identity,
                        request_keeps,
                        request_adds,
                        ..answer
                    });
                }
                // The file holds neither media nor the files that a command made.
                Some(Kind::Call(recorded)) if recorded.runs_again || !recorded.changes_files() => {
                    let result = recorded.result.unwrap_or_default();
                    let call = log.tool_calls.iter().find(|call| call.seq == began);
                    if result.media.is_empty() && call.is_none_or(&keeps) {
                        run.tool_results.push(RecordedResult {
                            path,
                            tool: call.map_or("check", |call| &call.tool).to_owned(),
                            call_hash: identity,
                            status: result.status().as_str_name().trim_start_matches(STATUS_PREFIX).to_lowercase(),
                            output: text_of(client, result.output.as_ref()).await?,
                            exit_code: result.exit_code,
                            tree_before: recorded.files,
                            tree_after: result.tree,
                            runs_again: recorded.runs_again,
                        });
                    }
                }
                _ => {}
            }
        }
        Ok(run)
    }

    /// Adds what `other` has for requests and calls that this run did not make.
    pub fn add_other_answers(&mut self, other: &Self) {
        let known: HashSet<String> = self.entries().map(|entry| entry.identity).collect();
        self.answers.extend(other.answers.iter().filter(|one| !known.contains(&one.request_hash)).cloned());
        self.tool_results.extend(other.tool_results.iter().filter(|one| !known.contains(&one.call_hash)).cloned());
    }

    pub fn entries(&self) -> impl Iterator<Item = RecordingEntry> {
        let answers = self.answers.iter().map(|one| (&one.path, &one.request_hash, Kind::Answer(one.to_proto())));
        let results = self.tool_results.iter().map(|one| (&one.path, &one.call_hash, Kind::Call(one.to_proto())));
        answers.chain(results).zip(1..).map(|((path, identity, kind), began)| RecordingEntry {
            path: path.clone(),
            identity: identity.clone(),
            began,
            kind: Some(kind),
        })
    }

    /// The requests that were recorded for the thread at `path`, in order.
    pub fn requests_at(&self, path: &str) -> impl Iterator<Item = Vec<Part>> {
        self.answers.iter().filter(move |answer| answer.path == path).scan(Vec::new(), |request, answer| {
            request.truncate(answer.request_keeps);
            request.extend(answer.request_adds.iter().cloned());
            Some(request.clone())
        })
    }
}

impl RecordedAnswer {
    async fn of(client: &mut Client, recorded: proto::RecordedAnswer) -> anyhow::Result<Self> {
        let result = recorded.result.unwrap_or_default();
        let usage = result.reused_usage.unwrap_or_default();
        let answer = recorded.answer.unwrap_or_default();
        let call = |proto::RequestedCall { id, name, arguments, extra }| RequestedCall { id, name, arguments, extra };
        Ok(Self {
            text: text_of(client, result.text.as_ref()).await?,
            tool_calls: answer.tool_calls.into_iter().map(call).collect(),
            reasoning: answer.reasoning.map(|proto::Reasoning { field, text, origin }| Reasoning {
                field,
                text,
                origin,
            }),
            output_cap: recorded.output_cap.filter(|_| result.error.is_some()),
            error: result.error.map(|proto::Error { category, code, message, .. }| Refusal { category, code, message }),
            finish_reason: result.finish_reason,
            response_model: result.response_model,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost_micro_usd: usage.cost_micro_usd,
            prompt_tokens: answer.prompt_tokens,
            earlier_state_refused: answer.earlier_state_refused,
            is_of_fallback: recorded.is_of_fallback,
            ..Self::default()
        })
    }

    fn to_proto(&self) -> proto::RecordedAnswer {
        let Self { input_tokens, output_tokens, cost_micro_usd, prompt_tokens, earlier_state_refused, .. } = *self;
        let call = |RequestedCall { id, name, arguments, extra }| proto::RequestedCall { id, name, arguments, extra };
        let answer = proto::Answer {
            tool_calls: self.tool_calls.iter().cloned().map(call).collect(),
            reasoning: self.reasoning.clone().map(|Reasoning { field, text, origin }| proto::Reasoning {
                field,
                text,
                origin,
            }),
            prompt_tokens,
            earlier_state_refused,
        };
        let error =
            |Refusal { category, code, message }| proto::Error { category, code, message, ..proto::Error::default() };
        let result = LlmResult {
            text: Some(Value::text(&self.text)),
            error: self.error.clone().map(error),
            finish_reason: self.finish_reason.clone(),
            response_model: self.response_model.clone(),
            reused: true,
            reused_usage: Some(Usage { llm_calls: 1, input_tokens, output_tokens, cost_micro_usd, ..Usage::default() }),
            ..LlmResult::default()
        };
        proto::RecordedAnswer {
            answer: self.error.is_none().then_some(answer),
            result: Some(result),
            is_of_fallback: self.is_of_fallback,
            output_cap: self.output_cap,
        }
    }
}

impl RecordedResult {
    fn to_proto(&self) -> proto::RecordedCall {
        let status = ToolStatus::from_str_name(&format!("{STATUS_PREFIX}{}", self.status.to_uppercase()));
        let result = ToolResult {
            status: status.unwrap_or(ToolStatus::Error).into(),
            output: Some(Value::text(&self.output)),
            exit_code: self.exit_code,
            tree: self.tree_after.clone(),
            reused: true,
            ..ToolResult::default()
        };
        proto::RecordedCall {
            result: Some(result),
            files: self.tree_before.clone(),
            runs_again: self.runs_again,
            was_refused: status == Some(ToolStatus::Denied),
            edited_arguments: String::new(),
        }
    }
}
