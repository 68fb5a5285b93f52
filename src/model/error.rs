//! How a model call can fail.

use std::time::Duration;

use crate::failure::{Category, Failure};

/// The error code for a request that is longer than the model's context window.
pub const CONTEXT_OVERFLOW: &str = "context_overflow";

/// Why an attempt failed, and whether another could succeed.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
pub struct ModelError {
    pub(crate) failure: Failure,
    pub(crate) retry: Retry,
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
}

impl ModelError {
    /// A failure that another attempt would only repeat.
    pub fn permanent(code: &str, message: impl std::fmt::Display) -> Self {
        Self { failure: Failure::new(Category::Dependency, code, message), retry: Retry::No }
    }

    /// A failure to retry with backoff, and no sooner than `after`.
    pub fn transient(code: &str, message: impl std::fmt::Display, after: Option<Duration>) -> Self {
        Self { retry: Retry::Yes(after), ..Self::permanent(code, message) }
    }
}
