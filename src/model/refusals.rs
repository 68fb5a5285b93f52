//! What a server's error means. Each vendor has its own words, and few have codes. No error contains a key.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value as Json;

use super::error::{BAD_TOOL_CALL, CONTEXT_OVERFLOW, ModelError, Refusal, Retry};
use crate::util::secrets::Secrets;
use crate::util::text::{first_chars, one_line};

const OVERFLOW_SIGNS: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed context limit",
    "exceed_context_size",
    "exceeded max context length",
    "exceeds the available context size",
    "exceeds the context window",
    "exceeds the maximum allowed input length",
    "exceeds the maximum number of tokens",
    "input is too long",
    "input length exceeds",
    "input token count",
    "input tokens exceed",
    "input too long",
    "`inputs` tokens + `max_new_tokens`",
    "longer than the maximum model length",
    "longer than the model's context length",
    "maximum context length",
    "maximum context limit",
    "maximum input length",
    "maximum prompt length",
    "prompt is too long",
    "prompt: length",
    "reduce the length of the messages",
    "request payload size exceeds",
    "request_too_large",
    "too many input tokens",
    "too many tokens",
    "while limit is",
];
/// A 429 with one of these does not pass by waiting.
const SPENT_SIGNS: &[&str] = &[
    "billing_hard_limit",
    "credit_balance",
    "exceeded_current_quota",
    "insufficient_quota",
    "perday",
    "spend limit",
    "spend_limit",
    "spending cap",
    "spending limit",
    "usage limit",
    "usage_limit",
];
const BAD_CALL_SIGNS: &[&str] = &["tool_use_failed", "error parsing tool call", "failed to parse tool call"];
/// A stated wait up to this long shows that a limit passes, whatever it is called.
const SHORT_WAIT: Duration = Duration::from_secs(120);
/// A smaller number in a refusal is not a window.
const SMALLEST_WINDOW: u64 = 256;

pub fn unreadable(secrets: &Secrets, payload: &str, error: &serde_json::Error) -> ModelError {
    let why = secrets.redact(&error.to_string());
    let sent = secrets.redact(payload);
    let message = format!("the model server sent something unreadable ({why}): {}", first_chars(&sent, 200));
    ModelError::permanent("bad_response", message)
}

/// Parses a payload, unless it reports an error.
pub fn parse(secrets: &Secrets, payload: &str) -> Result<Json, ModelError> {
    let json: Json = serde_json::from_str(payload).map_err(|error| unreadable(secrets, payload, &error))?;
    if json["error"].is_null() { Ok(json) } else { Err(reported(secrets, &json["error"])) }
}

pub fn no_answer() -> ModelError {
    ModelError::permanent("bad_response", "the model server's reply holds no answer")
}

/// An error that the server put in the body of an HTTP 200 response.
pub fn reported(secrets: &Secrets, error: &Json) -> ModelError {
    let whole = secrets.redact(&error.to_string());
    let said = error["message"].as_str().map_or_else(|| whole.clone(), |message| secrets.redact(message));
    let by_word = |field: &str| match error[field].as_str()? {
        "rate_limit_error" | "rate_limit_exceeded" => Some(429),
        "server_error" | "server_is_overloaded" | "overloaded_error" | "api_error" | "timeout_error" => Some(500),
        word => word.parse().ok(),
    };
    let status = error["code"].as_u64().or_else(|| by_word("code")).or_else(|| by_word("type")).unwrap_or(400);
    let refusal = Refusal { status, text: whole.to_lowercase() };
    classify("stream_error", format!("the model server reported: {said}"), refusal, None, None)
}

/// A response whose status is no success. `body` has been redacted, and `via` names any proxy.
pub fn answered(status: StatusCode, headers: &HeaderMap, body: &str, via: &str) -> ModelError {
    let after = retry_after(headers, SystemTime::now());
    let advice = headers.get("x-should-retry").map(|advice| advice == "true");
    let message = format!("the model server{via} answered HTTP {status}: {}", first_chars(&one_line(body), 500));
    let refusal = Refusal { status: status.as_u16().into(), text: body.to_lowercase() };
    classify("http_error", message, refusal, advice, after)
}

/// `advice` is the server's `x-should-retry`, which overrides the status.
fn classify(
    code: &str,
    message: String,
    refusal: Refusal,
    advice: Option<bool>,
    after: Option<Duration>,
) -> ModelError {
    let status = refusal.status;
    // A server that is busy can speak of too many tokens too.
    let is_busy = matches!(status, 429 | 503 | 529) || refusal.mentions(&["please wait"]);
    let is_spent = refusal.mentions(SPENT_SIGNS) && after.is_none_or(|wait| wait > SHORT_WAIT);
    let error = if status == 413 || (!is_busy && refusal.mentions(OVERFLOW_SIGNS)) {
        ModelError::permanent(CONTEXT_OVERFLOW, message)
    } else if refusal.mentions(BAD_CALL_SIGNS) {
        ModelError::of_answer(BAD_TOOL_CALL, format!("the tool call could not be read: {message}"))
    } else {
        let is_transient =
            matches!(status, 408 | 409 | 429) || (matches!(status, 500..600) && !matches!(status, 501 | 505));
        let after = after.or_else(|| retry_delay(&refusal.text));
        let retry = match !is_spent && advice.unwrap_or(is_transient) {
            true if status == 429 => Retry::RateLimited(after),
            true => Retry::Yes(after),
            false => Retry::No,
        };
        ModelError { retry, ..ModelError::permanent(code, message) }
    };
    ModelError { refusal: Some(Box::new(refusal)), ..error }
}

impl Refusal {
    /// Whether the server blames the request. llama.cpp answers 500 for what a model or its template does not take.
    pub fn blames_request(&self) -> bool {
        matches!(self.status, 400 | 404 | 415 | 422)
            || (self.status == 500 && self.mentions(&["not supported", "unsupported", "jinja", "template", "role"]))
    }

    pub fn blames_media(&self) -> bool {
        static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
            let words = r"images?|pdfs?|documents?|media|mime|mimetype|(multi-?)?modal(ity|ities)?|vision";
            let fields = r"input_file|file_data|[`']file[`']|content must be a string|content(\[\]\.| )(type|part)|type: sequence";
            Regex::new(&format!("(^|[^a-z])({words})([^a-z]|$)|{fields}")).expect("a valid pattern")
        });
        self.blames_request() && SIGNS.is_match(&self.text)
    }

    /// The size of the context window, if an overflow names it.
    pub fn stated_window(&self) -> Option<u64> {
        static STATED: LazyLock<Regex> = LazyLock::new(|| {
            let before = r#"n_ctx\\*": ?|(?:context|prompt|model) (?:length|limit|size)(?: is| of)? \(?|allowed \(|limit (?:of|is) |\d(?: tokens)? (?:>|\\u003e) "#;
            Regex::new(&format!(r"(?:{before})(\d[\d,]*)")).expect("a valid pattern")
        });
        let stated = STATED.captures(&self.text)?[1].replace(',', "").parse().ok()?;
        Some(stated).filter(|window| *window >= SMALLEST_WINDOW && self.status != 413)
    }
}

/// The delay in the `RetryInfo` of one of Google's errors.
fn retry_delay(text: &str) -> Option<Duration> {
    let seconds = text.split_once("retrydelay")?.1.trim_start_matches(['"', ':', ' ', '\\']).split_once('s')?.0;
    Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
}

pub(super) fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let span = |name: &str, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(now).ok();
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(date)
}
