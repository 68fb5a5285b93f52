//! How a command ends: its exit code, and what it says of an error.

use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::terminal::tell;

/// The exit codes are part of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    NotOk = 1,
    BadUsage = 2,
    Interrupted = 130,
}

/// The user's arguments, files or config are at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

pub fn bad_usage(why: impl std::fmt::Display) -> anyhow::Error {
    BadUsage(why.to_string()).into()
}

/// Prints `error` to standard error, and returns the exit code for it.
pub fn explain(error: &anyhow::Error) -> Exit {
    if let Some(problems) = error.downcast_ref::<crate::Problems>() {
        tell(problems);
        return Exit::BadUsage;
    }
    if let Some(status) = error.downcast_ref::<Status>() {
        let reason = status.get_details_error_info().map(|info| info.reason).unwrap_or_default();
        let message = match status.message() {
            "" if status.code() == Code::Unimplemented => {
                "the server does not have this call; it may be of an earlier release"
            }
            "" => status.code().description(),
            message => message,
        };
        let hint = match reason.as_str() {
            "BAD_TOKEN" => " (this command takes its token from TENTER_TOKEN)",
            "APPROVAL_NOT_FOUND" | "QUESTION_NOT_FOUND" => " (`tenter pending` lists those that wait)",
            _ => "",
        };
        tell(format_args!("error: {message}{hint}"));
        let misused = status.code() == Code::InvalidArgument
            || ["PROFILE_NOT_FOUND", "AMBIGUOUS_ROOT", "UNKNOWN_WORKSPACE", "CHECKS_CANNOT_RUN", "REQUEST_TOO_LARGE"]
                .contains(&&*reason);
        return if misused { Exit::BadUsage } else { Exit::NotOk };
    }
    // A broken pipe means that the reader of our output, such as `head`, has exited. There is nobody to tell.
    if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
        tell(format_args!("error: {error:#}"));
    }
    if error.is::<BadUsage>() { Exit::BadUsage } else { Exit::NotOk }
}
