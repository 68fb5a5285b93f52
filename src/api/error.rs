//! Every refusal has a standard code and a reason that programs can rely on.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::run::Refusal;
use crate::runtime::Rejection;
use crate::store::StoreError;
use crate::util::text::first_bytes;
use crate::workers::NotAdmitted;

/// The domain of every `ErrorInfo`.
pub const DOMAIN: &str = "tenter";
/// The key in an `ErrorInfo`'s metadata that names the field at fault.
pub const FIELD: &str = "field";
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// gRPC sends an error's message in headers, twice, and clients refuse more than 8 KiB of headers.
const MESSAGE_BYTES: usize = 700;
/// A field's name can hold a caller's own text, such as the key of a label.
const FIELD_NAME_BYTES: usize = 200;

/// The codes of `google.rpc.Code` that Tenter gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
    /// Any other code, by number. These come only from a peer or a failed connection.
    Other(i32),
}

/// Why a call is refused, or its stream has broken.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub code: Code,
    /// `None` for the failure of a connection.
    pub reason: Option<String>,
    /// The request's field that is at fault.
    pub field: Option<String>,
    /// Other facts for a program to read.
    pub metadata: BTreeMap<String, String>,
    pub message: String,
    /// How long a caller should wait before it asks again, where waiting helps.
    pub retry_delay: Option<Duration>,
}

impl ApiError {
    /// Its `google.rpc.ErrorInfo`, for the protocols that write JSON.
    pub fn info_as_json(&self) -> serde_json::Value {
        serde_json::json!({"reason": self.reason, "domain": DOMAIN, "metadata": self.metadata_with_field()})
    }

    pub fn metadata_with_field(&self) -> BTreeMap<String, String> {
        self.field.clone().map(|field| (FIELD.to_owned(), field)).into_iter().chain(self.metadata.clone()).collect()
    }
}

pub fn refused(code: Code, reason: &str, field: Option<&str>, message: impl std::fmt::Display) -> ApiError {
    let is_busy = matches!(
        reason,
        "TOO_MANY_RUNS" | "TOO_MANY_WATCHERS" | "CONVERSATION_FULL" | "REQUEST_BUFFERS_FULL" | "ISSUER_UNAVAILABLE"
    );
    ApiError {
        code,
        retry_delay: is_busy.then_some(RETRY_DELAY),
        reason: Some(reason.to_owned()),
        field: field.map(|field| first_bytes(field, FIELD_NAME_BYTES).to_owned()),
        metadata: BTreeMap::new(),
        message: first_bytes(&message.to_string(), MESSAGE_BYTES).to_owned(),
    }
}

pub fn invalid(field: &str, why: impl std::fmt::Display) -> ApiError {
    refused(
        Code::InvalidArgument,
        "INVALID_FIELD",
        Some(field),
        format!("{}: {why}", first_bytes(field, FIELD_NAME_BYTES)),
    )
}

pub fn too_large(field: &str, size: usize, max: usize, unit: &str) -> ApiError {
    let message = format!("{}: it has {size} {unit}, and the limit is {max}", first_bytes(field, FIELD_NAME_BYTES));
    refused(Code::InvalidArgument, "FIELD_TOO_LARGE", Some(field), message)
}

/// Refuses a field that release 0.1.0 lacks. A replica of that release would ignore it, and do something else.
pub fn needs_format_2(field: &str) -> ApiError {
    let message = format!("{field}: this works once the last replica of the earlier release has stopped");
    refused(Code::Unavailable, "STORE_UNAVAILABLE", Some(field), message)
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Rejection::from(error).into()
    }
}

impl From<Rejection> for ApiError {
    fn from(rejection: Rejection) -> Self {
        let (code, reason, field) = match &rejection {
            Rejection::RunNotFound => (Code::NotFound, "RUN_NOT_FOUND", None),
            Rejection::RunNotEnded => (Code::FailedPrecondition, "RUN_NOT_ENDED", None),
            Rejection::RunIsContinued => (Code::FailedPrecondition, "RUN_IS_CONTINUED", None),
            Rejection::ConversationNotFound => (Code::NotFound, "CONVERSATION_NOT_FOUND", Some("conversation_id")),
            Rejection::NotInConversation => (Code::NotFound, "RUN_NOT_FOUND", Some("after_run_id")),
            Rejection::ConversationBusy => (Code::FailedPrecondition, "CONVERSATION_BUSY", None),
            Rejection::ConversationFull(_) => (Code::ResourceExhausted, "CONVERSATION_FULL", None),
            Rejection::NotEditable => (Code::FailedPrecondition, "ARGUMENTS_NOT_EDITABLE", Some("arguments")),
            Rejection::InvalidField { field, .. } => (Code::InvalidArgument, "INVALID_FIELD", Some(field.as_str())),
            Rejection::Refused(Refusal::UnknownQuestion) => (Code::NotFound, "QUESTION_NOT_FOUND", Some("question_id")),
            Rejection::Refused(Refusal::QuestionSettled) => (Code::FailedPrecondition, "QUESTION_SETTLED", None),
            Rejection::Store(StoreError::Damaged(_)) => (Code::DataLoss, "STORE_DAMAGED", None),
            Rejection::Parked(_) => (Code::FailedPrecondition, "RUN_PARKED", None),
            Rejection::NoChange | Rejection::NoChangeThen => (Code::FailedPrecondition, "NO_CHANGE", None),
            Rejection::FilesNotRecorded(_) => (Code::FailedPrecondition, "FILES_NOT_RECORDED", None),
            Rejection::Refused(Refusal::UnknownApproval) => (Code::NotFound, "APPROVAL_NOT_FOUND", Some("approval_id")),
            Rejection::Refused(Refusal::ApprovalSettled) => (Code::FailedPrecondition, "APPROVAL_SETTLED", None),
            Rejection::Refused(Refusal::NotAcceptable(_)) => (Code::FailedPrecondition, "NOT_ACCEPTABLE", None),
            Rejection::Refused(Refusal::NotRevertible(_)) => (Code::FailedPrecondition, "NOT_REVERTIBLE", None),
            Rejection::Refused(Refusal::UnknownWorkspace(_)) => {
                (Code::FailedPrecondition, "UNKNOWN_WORKSPACE", Some("assignment.workspace_roots"))
            }
            Rejection::Refused(Refusal::ChecksCannotRun(_)) => {
                (Code::FailedPrecondition, "CHECKS_CANNOT_RUN", Some("assignment.checks"))
            }
            Rejection::Refused(Refusal::NotSteerable) => (Code::FailedPrecondition, "REVIEWER_NOT_STEERABLE", None),
            Rejection::ValueNotFound(_) => (Code::NotFound, "VALUE_NOT_FOUND", None),
            Rejection::CallNotFound(_) => (Code::NotFound, "CALL_NOT_FOUND", Some("call")),
            Rejection::PromptOfFormat1 | Rejection::PromptTooNew => {
                (Code::FailedPrecondition, "PROMPT_NOT_RECORDED", None)
            }
            Rejection::ProfileNotFound { .. } => (Code::NotFound, "PROFILE_NOT_FOUND", Some("profile")),
            Rejection::AmbiguousRoot(_) => (Code::FailedPrecondition, "AMBIGUOUS_ROOT", Some("profile")),
            Rejection::NotASubAgent { .. } => (Code::FailedPrecondition, "NOT_A_SUB_AGENT", Some("profile")),
            Rejection::RequestIdReused => (Code::AlreadyExists, "REQUEST_ID_REUSED", Some("request_id")),
            Rejection::CursorAhead(_) => (Code::OutOfRange, "CURSOR_AHEAD", Some("after_seq")),
            Rejection::SeqPastEnd(_) => (Code::OutOfRange, "SEQ_PAST_END", Some("at_seq")),
            Rejection::SourceNotUsable(_) => (Code::FailedPrecondition, "SOURCE_NOT_USABLE", Some("run_id")),
            Rejection::FilesElsewhere => (Code::FailedPrecondition, "FILES_ELSEWHERE", None),
            Rejection::NotSteered { field, refusal, .. } => {
                let Self { code, reason, .. } = Rejection::Refused(refusal.clone()).into();
                return refused(code, &reason.unwrap_or_default(), Some(field), &rejection);
            }
            Rejection::TooManyRuns
            | Rejection::TooManyRunsOfPrincipal
            | Rejection::NoRoomForFork
            | Rejection::NoRoomToWake => (Code::ResourceExhausted, "TOO_MANY_RUNS", None),
            Rejection::TooManyWatchers | Rejection::TooManyWatchersOfPrincipal => {
                (Code::ResourceExhausted, "TOO_MANY_WATCHERS", None)
            }
            Rejection::QuotaExceeded { retry_after, quota, .. } => {
                let error = refused(Code::ResourceExhausted, "QUOTA_EXCEEDED", None, &rejection);
                return Self { retry_delay: Some(*retry_after), metadata: quota.clone(), ..error };
            }
            Rejection::Stalled | Rejection::MissedChanges => (Code::Unavailable, "STREAM_STALLED", None),
            Rejection::ShuttingDown => (Code::Unavailable, "SHUTTING_DOWN", None),
            Rejection::OwnedElsewhere | Rejection::Store(StoreError::Fenced | StoreError::RequestSeen) => {
                (Code::Unavailable, "RUN_OWNED_ELSEWHERE", None)
            }
            Rejection::Store(StoreError::Unavailable(_)) => (Code::Unavailable, "STORE_UNAVAILABLE", None),
            Rejection::Refused(Refusal::UnknownThread) => (Code::NotFound, "THREAD_NOT_FOUND", None),
            Rejection::Refused(Refusal::ThreadEnded) => (Code::FailedPrecondition, "THREAD_ENDED", None),
            Rejection::Refused(Refusal::NotDelegating) => {
                (Code::FailedPrecondition, "PARENT_NOT_DELEGATING", Some("parent_thread_id"))
            }
            Rejection::Refused(Refusal::InboxFull(_)) => (Code::ResourceExhausted, "INBOX_FULL", None),
            Rejection::Refused(Refusal::OverBudget(_)) => (Code::ResourceExhausted, "BUDGET_EXCEEDED", None),
            Rejection::Refused(
                Refusal::OutOfTurn | Refusal::TokensHeld | Refusal::Denied(_) | Refusal::ArgumentsEdited(_),
            ) => (Code::Internal, "INTERNAL", None),
        };
        refused(code, reason, field, &rejection)
    }
}

impl From<NotAdmitted> for ApiError {
    fn from(refusal: NotAdmitted) -> Self {
        match refusal {
            NotAdmitted::Invalid(field, why) => invalid(&field, why),
            NotAdmitted::Unknown(why) => refused(Code::NotFound, "UNKNOWN_WORKER", Some("announce.pool"), why),
            NotAdmitted::Mismatch(why) => refused(Code::FailedPrecondition, "WORKER_MISMATCH", None, why),
        }
    }
}
