//! What spans and their events say. `spans` decides when each begins and ends.

use opentelemetry::global::BoxedSpan;
use opentelemetry::trace::{Span, Status};
use opentelemetry::{Array, KeyValue};
use serde_json::json;

use super::{content, names};
use crate::proto::{Detail, Error, Event, Kind, Outcome, StepStatus, ToolStatus, Value};

/// The attributes of a `chat` span that the log does not hold.
pub struct RequestFacts {
    pub provider: String,
    pub address: Option<(String, u16)>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub messages: Option<String>,
}

pub fn at_start(
    event: &Event,
    kind: &Kind,
    operation: &'static str,
    conversation: &str,
    captures_content: bool,
) -> Vec<KeyValue> {
    let mut all = vec![
        text(names::RUN_ID, &event.run_id),
        text(names::THREAD_ID, &event.thread_id),
        text(names::PATH, &event.path),
    ];
    all.extend((operation != names::RUN_STEP).then(|| KeyValue::new(names::OPERATION, operation)));
    all.extend(unless_empty(names::CONVERSATION_ID, conversation));
    match kind {
        Kind::Spawned(spawned) => {
            all.extend([text(names::AGENT_NAME, &spawned.profile), text(names::KIND, &spawned.kind)]);
            all.extend(unless_empty(names::SOURCE_RUN_ID, &spawned.source_run_id));
        }
        Kind::LlmCall(call) => {
            all.extend([text(names::REQUEST_MODEL, &call.model), KeyValue::new(names::REQUEST_STREAM, true)]);
            all.extend(call.compaction.then(|| KeyValue::new(names::COMPACTION, true)));
        }
        Kind::ToolCall(call) => {
            all.extend([text(names::TOOL_NAME, &call.name), text(names::TOOL_CALL_ID, &call.id)]);
            all.extend(
                captured(&call.arguments, captures_content).map(|arguments| bounded(names::TOOL_ARGUMENTS, arguments)),
            );
        }
        Kind::StepStarted(step) => {
            all.extend([text(names::STEP_ID, &step.id), text(names::COMPONENT, &step.component)])
        }
        _ => {}
    }
    all
}

pub fn describe_request(span: &mut BoxedSpan, facts: RequestFacts) {
    span.set_attribute(KeyValue::new(names::PROVIDER, facts.provider));
    if let Some((host, port)) = facts.address {
        span.set_attributes([KeyValue::new(names::SERVER_ADDRESS, host), count(names::SERVER_PORT, port.into())]);
    }
    span.set_attributes(facts.temperature.map(|value| KeyValue::new(names::REQUEST_TEMPERATURE, value)));
    span.set_attributes(facts.max_tokens.map(|cap| count(names::REQUEST_MAX_TOKENS, cap)));
    span.set_attributes(facts.messages.map(|messages| KeyValue::new(names::INPUT_MESSAGES, messages)));
}

pub fn describe_ending(span: &mut BoxedSpan, kind: &Kind, detail: Option<&Detail>, captures_content: bool) {
    let is_reused = match kind {
        Kind::LlmResult(result) => result.reused,
        Kind::ToolResult(result) => result.reused,
        Kind::StepEnded(step) => step.reused,
        _ => false,
    };
    span.set_attributes(is_reused.then(|| KeyValue::new(names::REUSED, true)));
    match kind {
        Kind::Ended(ended) => {
            let Some(result) = &ended.result else { return };
            let usage = result.usage.unwrap_or_default();
            span.set_attribute(KeyValue::new(names::OUTCOME, result.outcome().word()));
            span.set_attributes(tokens(usage.input_tokens, usage.output_tokens));
            fail(
                span,
                result.error.as_ref().filter(|_| matches!(result.outcome(), Outcome::Failed | Outcome::Rejected)),
            );
        }
        Kind::LlmResult(result) => {
            let reason = if result.finish_reason.is_empty() { "error" } else { &result.finish_reason };
            let reasons = Array::String(vec![reason.to_owned().into()]);
            span.set_attribute(KeyValue::new(names::FINISH_REASONS, opentelemetry::Value::Array(reasons)));
            span.set_attribute(count(names::ATTEMPTS, result.attempts.into()));
            span.set_attributes(tokens(result.input_tokens, result.output_tokens));
            let parts = [
                (names::CACHE_READ_TOKENS, result.cache_read_tokens),
                (names::CACHE_WRITE_TOKENS, result.cache_write_tokens),
                (names::COST, result.cost_micro_usd),
            ];
            span.set_attributes(
                parts.into_iter().filter(|(_, value)| *value > 0).map(|(name, value)| count(name, value)),
            );
            span.set_attributes(unless_empty(names::RESPONSE_ID, &result.response_id));
            span.set_attributes(unless_empty(names::RESPONSE_MODEL, &result.response_model));
            if captures_content {
                span.set_attributes(output_messages(captured(&result.text, captures_content), detail, reason));
            }
            fail(span, result.error.as_ref());
        }
        Kind::ToolResult(result) => {
            span.set_attributes(
                captured(&result.output, captures_content).map(|output| bounded(names::TOOL_RESULT, output)),
            );
            if result.status() != ToolStatus::Ok {
                span.set_attribute(KeyValue::new(names::ERROR_TYPE, result.status().word()));
                span.set_status(Status::error(""));
            }
        }
        Kind::StepEnded(step) => {
            span.set_attribute(KeyValue::new(names::STEP_STATUS, step.status().word()));
            fail(span, step.error.as_ref().filter(|_| step.status() == StepStatus::Failed));
        }
        _ => {}
    }
}

fn captured(value: &Option<Value>, captures_content: bool) -> Option<&str> {
    value.as_ref().filter(|_| captures_content)?.as_str()
}

fn output_messages(answer: Option<&str>, detail: Option<&Detail>, finish_reason: &str) -> Option<KeyValue> {
    let calls = if let Some(Detail::Answer(answer)) = detail { &answer.tool_calls[..] } else { &[] };
    if answer.is_none() && calls.is_empty() {
        return None;
    }
    let calls = calls.iter().map(|call| content::call_part(&call.id, &call.name, &call.arguments));
    let mut message = content::message("assistant", answer.and_then(content::text_part).into_iter().chain(calls));
    message["finish_reason"] = if finish_reason == "tool_calls" { "tool_call" } else { finish_reason }.into();
    Some(KeyValue::new(names::OUTPUT_MESSAGES, json!([message]).to_string()))
}

/// The name and attributes of the span event that stands for `event`, if one does.
pub fn span_event(event: &Event, kind: &Kind) -> Option<(&'static str, Vec<KeyValue>)> {
    let cause = |error: &Error| {
        vec![
            text(names::ERROR_CATEGORY, &error.category),
            text(names::ERROR_TYPE, &error.code),
            text(names::DETAIL, &error.message),
        ]
    };
    Some(match kind {
        Kind::Spawned(child) => {
            let name = if child.handoff { names::HANDOFF } else { names::DELEGATE };
            (name, vec![text(names::AGENT_NAME, &child.profile), text(names::PATH, &event.path)])
        }
        Kind::QuestionAsked(asked) => (names::QUESTION, vec![text(names::QUESTION_ID, &asked.question_id)]),
        Kind::QuestionSettled(answer) => {
            let reason = unless_empty(names::DETAIL, &answer.reason);
            (names::ANSWER, [text(names::QUESTION_ID, &answer.question_id)].into_iter().chain(reason).collect())
        }
        Kind::Compacted(compacted) => (names::COMPACTED, vec![count(names::MESSAGES, compacted.messages.into())]),
        Kind::Fallback(to) if !to.model.is_empty() => {
            (names::FALLBACK, vec![text(names::MODEL_ALIAS, &to.model), text(names::DETAIL, &to.reason)])
        }
        Kind::Fallback(to) => {
            (names::FALLBACK, vec![text(names::BACKEND, &to.backend), text(names::DETAIL, &to.reason)])
        }
        Kind::Skipped(child) => {
            (names::SKIP, [vec![text(names::PATH, &child.path)], cause(child.error.as_ref()?)].concat())
        }
        Kind::Error(error) | Kind::Refused(error) => (names::ERROR, cause(error)),
        _ => return None,
    })
}

fn fail(span: &mut BoxedSpan, error: Option<&Error>) {
    if let Some(error) = error {
        span.set_attribute(text(names::ERROR_TYPE, &error.code));
        span.set_status(Status::error(error.message.clone()));
    }
}

fn text(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, value.to_owned())
}

fn bounded(name: &'static str, value: &str) -> KeyValue {
    KeyValue::new(name, content::bounded_text(value))
}

fn unless_empty(name: &'static str, value: &str) -> Option<KeyValue> {
    (!value.is_empty()).then(|| text(name, value))
}

fn count(name: &'static str, value: u64) -> KeyValue {
    KeyValue::new(name, i64::try_from(value).unwrap_or(i64::MAX))
}

fn tokens(input: u64, output: u64) -> [KeyValue; 2] {
    [count(names::INPUT_TOKENS, input), count(names::OUTPUT_TOKENS, output)]
}
