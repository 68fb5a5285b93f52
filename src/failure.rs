//! Why work failed: the one error type of behaviours, which reaches clients as `tenter.v1.Error`.
//!
//! A failure's size is capped when it is built, so any event that holds one fits in a gRPC message.

use std::fmt;

use serde_json::{Value as Json, json};

use crate::proto::{Error, ErrorDetail};
use crate::util::text::clip;

/// The code of work that was cut off, and may or may not have had its effect.
pub const OUTCOME_UNKNOWN: &str = "outcome_unknown";
/// How a model is told so. The reason follows.
pub const EFFECT_UNKNOWN: &str = "It may or may not have had its effect: ";

/// The code of a thread that has lost something which it needs to go on after a restart.
pub const CANNOT_RESUME: &str = "cannot_resume";
/// The code of a step that a fork or a rerun did not run, since it could have an outside effect.
pub const NO_LIVE_TOOLS: &str = "no_live_tools";
/// The code of a model call of a test case that may ask no model, and has no recorded answer.
pub const NOT_RECORDED: &str = "not_recorded";
/// The code of a root whose change is only partly written to the user's folder.
pub const ACCEPT_INTERRUPTED: &str = "accept_interrupted";
/// The code of a supervisor's error that only sums up its children's.
pub const CHILDREN_NOT_OK: &str = "children_not_ok";

const MAX_DETAILS: usize = 32;
const MAX_MESSAGE_CHARS: usize = 2000;
const MAX_DETAIL_CHARS: usize = 1300;
const DETAILS_IN_FEEDBACK: usize = 8;

/// The part of the system that a [`Failure`] blames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Category {
    /// Verification of finished work.
    Acceptance,
    /// An agent's definition, or a plan of delegations.
    Agent,
    /// A budget or a timeout.
    Budget,
    /// A cancel.
    Cancelled,
    /// The data on a port.
    Data,
    /// Something that the work relies on: a model server, a child, an earlier step.
    Dependency,
    /// A computation.
    Execution,
    /// A model's answer.
    LlmOutput,
    /// The parameters of a step or pipeline.
    Params,
    /// A plan of steps.
    Plan,
    /// A skill's definition, or code that breaks it.
    Spec,
}

impl Category {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Acceptance => "acceptance",
            Self::Agent => "agent",
            Self::Budget => "budget",
            Self::Cancelled => "cancelled",
            Self::Data => "data",
            Self::Dependency => "dependency",
            Self::Execution => "execution",
            Self::LlmOutput => "llm_output",
            Self::Params => "params",
            Self::Plan => "plan",
            Self::Spec => "spec",
        }
    }
}

/// Why a piece of work failed. It ends up in the thread's result.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure(Box<Error>);

impl Failure {
    /// `code` is a stable `snake_case` word that programs can match.
    pub fn new(category: Category, code: &str, message: impl fmt::Display) -> Self {
        let message = clip(&message.to_string(), MAX_MESSAGE_CHARS);
        Self(Box::new(Error { category: category.word().into(), code: clip(code, 80), message, details: Vec::new() }))
    }

    pub(crate) fn cancelled(message: impl fmt::Display) -> Self {
        Self::new(Category::Cancelled, "cancelled", message)
    }

    pub(crate) fn cannot_resume(why: impl fmt::Display) -> Self {
        Self::new(Category::Execution, CANNOT_RESUME, format!("cannot resume: {why}"))
    }

    /// A failure that takes its code from the first of `details`.
    pub(crate) fn of(category: Category, message: impl fmt::Display, details: Vec<ErrorDetail>) -> Self {
        Self::new(category, details.first().map_or("invalid", |first| &first.r#type), message).with(details)
    }

    /// `Ok` if there are no `details`.
    pub(crate) fn check(category: Category, message: impl fmt::Display, details: Vec<ErrorDetail>) -> Result<(), Self> {
        if details.is_empty() { Ok(()) } else { Err(Self::of(category, message, details)) }
    }

    pub(crate) fn with(mut self, details: impl IntoIterator<Item = ErrorDetail>) -> Self {
        let room = MAX_DETAILS.saturating_sub(self.0.details.len());
        self.0.details.extend(details.into_iter().take(room));
        self
    }

    /// Whether it is of this category.
    pub fn is(&self, category: Category) -> bool {
        self.0.category == category.word()
    }

    /// The stable word for what went wrong.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn details(&self) -> &[ErrorDetail] {
        &self.0.details
    }

    /// The first `max` details, or the failure itself as one detail if it has none.
    pub(crate) fn causes(&self, max: usize) -> Vec<ErrorDetail> {
        match self.details() {
            [] => vec![detail("", self.code(), self.message())],
            details => details.iter().take(max).cloned().collect(),
        }
    }

    /// Whether no fallback or repair may get around this failure: it is a spent budget, a cancel, or work that must not
    /// be repeated.
    pub(crate) fn is_final(&self) -> bool {
        self.is(Category::Budget) || [OUTCOME_UNKNOWN, NO_LIVE_TOOLS].contains(&self.code()) || self.ends_thread()
    }

    /// Whether the thread must end with this failure, and not as partial with an earlier answer.
    pub(crate) fn ends_thread(&self) -> bool {
        self.is(Category::Cancelled) || self.code() == ACCEPT_INTERRUPTED
    }

    /// What a model is shown so that it can correct itself.
    pub(crate) fn feedback(&self) -> String {
        let entry = |detail: &ErrorDetail| {
            let fields = [("loc", &detail.loc), ("type", &detail.r#type), ("msg", &detail.msg), ("hint", &detail.hint)];
            Json::from_iter(fields.into_iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| (key, &**text)))
        };
        let errors: Json = self.details().iter().take(DETAILS_IN_FEEDBACK).map(entry).collect();
        let mut feedback = json!({"error_category": self.0.category, "code": self.0.code, "message": self.0.message, "errors": errors});
        if self.details().len() > DETAILS_IN_FEEDBACK {
            feedback["omitted_errors"] = json!(self.details().len() - DETAILS_IN_FEEDBACK);
        }
        format!("{feedback:#}")
    }

    /// Converts a worker's error. Its size is capped here, and it cannot pose as a cancel.
    pub(crate) fn from_outside(Error { category, code, message, details }: Error) -> Self {
        use Category::*;
        let known = [Budget, Data, Dependency, LlmOutput, Params, Plan, Spec];
        let category = known.into_iter().find(|known| known.word() == category).unwrap_or(Execution);
        let bounded = |cause: ErrorDetail| detail(cause.loc, &clip(&cause.r#type, 80), cause.msg).hinting(cause.hint);
        Self::new(category, if code.is_empty() { "worker_exception" } else { &code }, message)
            .with(details.into_iter().map(bounded))
    }

    pub(crate) fn from_proto(error: Error) -> Self {
        Self(Box::new(error))
    }

    pub(crate) fn into_proto(self) -> Error {
        *self.0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.0.category, self.0.message)
    }
}

impl std::error::Error for Failure {}

/// The message of the innermost source of `error`, which is the one that says what happened.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// One cause of a failure, at the dotted place `loc`.
pub(crate) fn detail(loc: impl fmt::Display, code: &str, message: impl fmt::Display) -> ErrorDetail {
    ErrorDetail {
        loc: clip(&loc.to_string(), 300),
        r#type: code.to_owned(),
        msg: clip(&message.to_string(), MAX_DETAIL_CHARS),
        hint: String::new(),
    }
}

impl ErrorDetail {
    pub fn hinting(self, hint: impl fmt::Display) -> Self {
        Self { hint: clip(&hint.to_string(), MAX_DETAIL_CHARS), ..self }
    }

    /// The same detail, with `outer` put before its `loc`.
    pub fn under(self, outer: impl fmt::Display) -> Self {
        let loc = if self.loc.is_empty() { outer.to_string() } else { clip(&format!("{outer}.{}", self.loc), 300) };
        Self { loc, ..self }
    }
}

pub fn panicked(panic: &(dyn std::any::Any + Send)) -> Failure {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Failure::new(
        Category::Execution,
        "panic",
        format!("the agent's code panicked: {}", message.unwrap_or("no message")),
    )
}
