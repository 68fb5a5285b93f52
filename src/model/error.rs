//! How a model call can fail.

use std::time::Duration;

use crate::failure::{Category, Failure};

/// The error code for a request that is longer than the model's context window.
pub const CONTEXT_OVERFLOW: &str = "context_overflow";
/// The request holds an image or a PDF that the model does not take.
pub const MEDIA_REFUSED: &str = "media_refused";
/// The answer was cut off at the output limit.
pub const TRUNCATED: &str = "truncated";
/// The model tried to call a tool, and the call could not be read.
pub const BAD_TOOL_CALL: &str = "bad_tool_call";
/// No endpoint is set.
pub const NO_MODEL: &str = "no_llm_backend";
/// A vendor's key is not set.
pub const NO_KEY: &str = "no_api_key";
pub const KEY_COMMAND_FAILED: &str = "api_key_command_failed";

/// Whether the server refused the request for its length or its media, so that it may take a smaller one.
pub fn asks_for_less(failure: &Failure) -> bool {
    [CONTEXT_OVERFLOW, MEDIA_REFUSED].contains(&failure.code())
}

/// Why an attempt failed, and whether another could succeed.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
pub struct ModelError {
    pub(crate) failure: Failure,
    pub(crate) retry: Retry,
    /// Set if the server said why.
    pub(super) refusal: Option<Box<Refusal>>,
}

/// What a server answered in place of a reply.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u64,
    /// In lower case, with no key in it.
    pub text: String,
}

impl Refusal {
    pub fn mentions(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.text.contains(sign))
    }

    /// Some vendors answer 400 for a bad key or no credit. A 403 may also be a filter's verdict on this one request.
    fn blames_account(&self) -> bool {
        const SIGNS: &[&str] = &[
            "accessdenied",
            "api_key_invalid",
            "credit balance",
            "invalid_api_key",
            "model_not_found",
            "permission_denied",
            "permission_error",
        ];
        matches!(self.status, 401 | 402 | 404 | 429) || self.mentions(SIGNS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    No,
    /// The connection failed. That is more often a wrong address than an outage, so retries use the limit
    /// `connect_retry_s`.
    Unreached,
    /// Retry, no sooner than the wait that the server asked for, if it did.
    Yes(Option<Duration>),
    /// As `Yes`, but the wait applies to every call to that endpoint.
    RateLimited(Option<Duration>),
    /// The cause is mended, so retry at once.
    Now,
    /// The server needs the messages in another shape. What a model saw is on record, so that takes a new call.
    AsNewCall,
}

impl ModelError {
    pub(crate) fn of(failure: Failure) -> Self {
        Self { failure, retry: Retry::No, refusal: None }
    }

    /// A failure that another attempt would only repeat.
    pub fn permanent(code: &str, message: impl std::fmt::Display) -> Self {
        Self::of(Failure::new(Category::Dependency, code, message))
    }

    /// Whether the cause is the key, the account or the model's name, and not this request.
    pub(crate) fn would_meet_any_request(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.blames_account())
            || [NO_MODEL, NO_KEY, KEY_COMMAND_FAILED].contains(&self.failure.code())
    }

    pub(crate) fn with_retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// A failure that is the model's doing, and not its server's.
    pub(super) fn of_answer(code: &str, message: impl std::fmt::Display) -> Self {
        Self::of(Failure::new(Category::LlmOutput, code, message))
    }

    /// A failure to retry with backoff, and no sooner than `after`.
    pub fn transient(code: &str, message: impl std::fmt::Display, after: Option<Duration>) -> Self {
        Self { retry: Retry::Yes(after), ..Self::permanent(code, message) }
    }
}
