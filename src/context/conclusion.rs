//! What a behaviour returns.

use std::collections::BTreeMap;

use crate::failure::Failure;
use crate::proto::{Outcome, Value};

/// What a behaviour says of its work. The host adds the usage and the children's real outcomes.
#[derive(Clone, Debug)]
pub struct Conclusion {
    pub(crate) outcome: Outcome,
    pub(crate) summary: String,
    pub(crate) output: Option<Value>,
    pub(crate) artifacts: BTreeMap<String, Value>,
    pub(crate) error: Option<Failure>,
    /// Set if the behaviour has already had its work verified, so that this becomes the thread's result unchanged.
    pub(crate) is_final: bool,
    /// The thread gives its parent's conversation back, and has no answer.
    pub(crate) hands_back: bool,
}

impl Conclusion {
    pub(crate) fn new(summary: impl Into<String>, output: Value) -> Self {
        Self { output: Some(output), ..Self::without_output(summary) }
    }

    pub(crate) fn without_output(summary: impl Into<String>) -> Self {
        Self {
            outcome: Outcome::Ok,
            summary: summary.into(),
            output: None,
            artifacts: BTreeMap::new(),
            error: None,
            is_final: false,
            hands_back: false,
        }
    }

    /// The same work, marked as unfinished for this reason.
    pub fn partial(self, reason: Failure) -> Self {
        Self { outcome: Outcome::Partial, error: Some(reason), ..self }
    }

    pub(crate) fn failed(self, reason: Failure) -> Self {
        Self { outcome: Outcome::Failed, error: Some(reason), ..self }
    }
}
