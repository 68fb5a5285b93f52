//! Converts between [`ApiError`] and a gRPC status, which carries the reason in an `ErrorInfo`.

use std::collections::HashMap;

use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};

use crate::api::{ApiError, Code, DOMAIN, FIELD};
use crate::failure::root_cause;

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let code = match error.code {
            Code::InvalidArgument => tonic::Code::InvalidArgument,
            Code::NotFound => tonic::Code::NotFound,
            Code::AlreadyExists => tonic::Code::AlreadyExists,
            Code::PermissionDenied => tonic::Code::PermissionDenied,
            Code::ResourceExhausted => tonic::Code::ResourceExhausted,
            Code::FailedPrecondition => tonic::Code::FailedPrecondition,
            Code::OutOfRange => tonic::Code::OutOfRange,
            Code::Internal => tonic::Code::Internal,
            Code::Unavailable => tonic::Code::Unavailable,
            Code::DataLoss => tonic::Code::DataLoss,
            Code::Unauthenticated => tonic::Code::Unauthenticated,
            Code::DeadlineExceeded => tonic::Code::DeadlineExceeded,
            Code::Unimplemented => tonic::Code::Unimplemented,
            Code::Other(number) => tonic::Code::from_i32(number),
        };
        let retry_delay = error.retry_delay;
        let metadata = HashMap::from_iter(error.metadata_with_field());
        let Some(reason) = error.reason else { return Self::new(code, error.message) };
        let mut details = ErrorDetails::with_error_info(reason, DOMAIN, metadata);
        if retry_delay.is_some() {
            details.set_retry_info(retry_delay);
        }
        Self::with_error_details(code, error.message, details)
    }
}

impl From<Status> for ApiError {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            tonic::Code::InvalidArgument => Code::InvalidArgument,
            tonic::Code::NotFound => Code::NotFound,
            tonic::Code::AlreadyExists => Code::AlreadyExists,
            tonic::Code::PermissionDenied => Code::PermissionDenied,
            tonic::Code::ResourceExhausted => Code::ResourceExhausted,
            tonic::Code::FailedPrecondition => Code::FailedPrecondition,
            tonic::Code::OutOfRange => Code::OutOfRange,
            tonic::Code::Internal => Code::Internal,
            tonic::Code::Unavailable => Code::Unavailable,
            tonic::Code::DataLoss => Code::DataLoss,
            tonic::Code::Unauthenticated => Code::Unauthenticated,
            tonic::Code::DeadlineExceeded => Code::DeadlineExceeded,
            tonic::Code::Unimplemented => Code::Unimplemented,
            other => Code::Other(other.into()),
        };
        let Some(mut info) = status.get_details_error_info() else {
            let cause = std::error::Error::source(&status).map(|_| root_cause(&status));
            return Self {
                code,
                reason: None,
                field: None,
                metadata: Default::default(),
                retry_delay: None,
                message: cause.unwrap_or_else(|| status.message().to_owned()),
            };
        };
        Self {
            code,
            field: info.metadata.remove(FIELD),
            metadata: info.metadata.into_iter().collect(),
            reason: Some(info.reason),
            retry_delay: status.get_details_retry_info().and_then(|retry| retry.retry_delay),
            message: status.message().to_owned(),
        }
    }
}

/// A refusal that the transport makes itself, before the request reaches `api`.
pub fn refused(code: Code, reason: &str, field: Option<&str>, message: impl std::fmt::Display) -> Status {
    crate::api::refused(code, reason, field, message).into()
}

pub fn invalid(field: &str, why: impl std::fmt::Display) -> Status {
    crate::api::invalid(field, why).into()
}
