//! Every refusal is a standard code and one `ErrorInfo`, whose reason programs can rely on.

use std::collections::HashMap;
use std::time::Duration;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::run::Refusal;
use crate::runtime::Rejection;
use crate::store::StoreError;
use crate::util::text::first_bytes;
use crate::workers::NotAdmitted;

const DOMAIN: &str = "tenter";
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A status travels in headers, twice, and clients refuse more than 8 KiB of those.
const MESSAGE_BYTES: usize = 700;

pub fn refused(code: Code, reason: &str, field: Option<&str>, message: impl std::fmt::Display) -> Status {
    let metadata: HashMap<String, String> =
        field.map(|field| ("field".into(), first_bytes(field, 200).into())).into_iter().collect();
    let mut details = ErrorDetails::with_error_info(reason, DOMAIN, metadata);
    if matches!(reason, "TOO_MANY_RUNS" | "TOO_MANY_WATCHERS" | "REQUEST_BUFFERS_FULL") {
        details.set_retry_info(Some(RETRY_DELAY));
    }
    Status::with_error_details(code, first_bytes(&message.to_string(), MESSAGE_BYTES), details)
}

pub fn invalid(field: &str, why: impl std::fmt::Display) -> Status {
    refused(Code::InvalidArgument, "INVALID_FIELD", Some(field), format!("{}: {why}", first_bytes(field, 200)))
}

pub fn too_large(field: &str, size: usize, max: usize, unit: &str) -> Status {
    let message = format!("{}: it has {size} {unit}, and the limit is {max}", first_bytes(field, 200));
    refused(Code::InvalidArgument, "FIELD_TOO_LARGE", Some(field), message)
}

impl From<Rejection> for Status {
    fn from(rejection: Rejection) -> Self {
        let (code, reason, field) = match &rejection {
            Rejection::RunNotFound => (Code::NotFound, "RUN_NOT_FOUND", None),
            Rejection::RunNotEnded => (Code::FailedPrecondition, "RUN_NOT_ENDED", None),
            Rejection::Store(StoreError::Damaged(_)) => (Code::DataLoss, "STORE_DAMAGED", None),
            Rejection::Parked(_) => (Code::FailedPrecondition, "RUN_PARKED", None),
            Rejection::NoChange => (Code::FailedPrecondition, "NO_CHANGE", None),
            Rejection::Refused(Refusal::UnknownApproval) => (Code::NotFound, "APPROVAL_NOT_FOUND", Some("approval_id")),
            Rejection::Refused(Refusal::ApprovalSettled) => (Code::FailedPrecondition, "APPROVAL_SETTLED", None),
            Rejection::Refused(Refusal::NotAcceptable(_)) => (Code::FailedPrecondition, "NOT_ACCEPTABLE", None),
            Rejection::Refused(Refusal::UnknownWorkspace(_)) => {
                (Code::FailedPrecondition, "UNKNOWN_WORKSPACE", Some("assignment.workspace_roots"))
            }
            Rejection::Refused(Refusal::ChecksCannotRun(_)) => {
                (Code::FailedPrecondition, "CHECKS_CANNOT_RUN", Some("assignment.checks"))
            }
            Rejection::Refused(Refusal::NotSteerable) => (Code::FailedPrecondition, "REVIEWER_NOT_STEERABLE", None),
            Rejection::ValueNotFound(_) => (Code::NotFound, "VALUE_NOT_FOUND", None),
            Rejection::CallNotFound(_) => (Code::NotFound, "CALL_NOT_FOUND", Some("call")),
            Rejection::PromptNotRecorded(_) => (Code::FailedPrecondition, "PROMPT_NOT_RECORDED", None),
            Rejection::ProfileNotFound { .. } => (Code::NotFound, "PROFILE_NOT_FOUND", Some("profile")),
            Rejection::AmbiguousRoot(_) => (Code::FailedPrecondition, "AMBIGUOUS_ROOT", Some("profile")),
            Rejection::NotASubAgent { .. } => (Code::FailedPrecondition, "NOT_A_SUB_AGENT", Some("profile")),
            Rejection::RequestIdReused => (Code::AlreadyExists, "REQUEST_ID_REUSED", Some("request_id")),
            Rejection::CursorAhead(_) => (Code::OutOfRange, "CURSOR_AHEAD", Some("after_seq")),
            Rejection::TooManyRuns => (Code::ResourceExhausted, "TOO_MANY_RUNS", None),
            Rejection::TooManyWatchers => (Code::ResourceExhausted, "TOO_MANY_WATCHERS", None),
            Rejection::Stalled => (Code::Unavailable, "STREAM_STALLED", None),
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
            Rejection::Refused(Refusal::OutOfTurn | Refusal::TokensHeld | Refusal::Denied(_)) => {
                (Code::Internal, "INTERNAL", None)
            }
        };
        refused(code, reason, field, rejection)
    }
}

impl From<NotAdmitted> for Status {
    fn from(refusal: NotAdmitted) -> Self {
        match refusal {
            NotAdmitted::Invalid(field, why) => invalid(&field, why),
            NotAdmitted::Unknown(why) => refused(Code::NotFound, "UNKNOWN_WORKER", Some("announce.pool"), why),
            NotAdmitted::Mismatch(why) => refused(Code::FailedPrecondition, "WORKER_MISMATCH", None, why),
        }
    }
}
