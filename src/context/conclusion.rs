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
}

impl Conclusion {
    pub(crate) fn new(summary: impl Into<String>, output: Value) -> Self {
        Self {
            outcome: Outcome::Ok,
            summary: summary.into(),
            output: Some(output),
            artifacts: BTreeMap::new(),
            error: None,
            is_final: false,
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
