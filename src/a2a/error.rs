//! A2A's errors, and Tenter's refusals as those.

use serde_json::{Value as Json, json};

use crate::api::{ApiError, Code};

#[derive(Clone, Copy)]
pub enum Kind {
    NotJson,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    Internal,
    TaskNotFound,
    TaskNotCancelable,
    PushNotificationNotSupported,
    UnsupportedOperation,
    ContentTypeNotSupported,
    VersionNotSupported,
    /// JSON-RPC's code for a server's own errors. A2A has none for a bad token, a quota or an outage.
    Refused,
}

pub struct Error {
    kind: Kind,
    message: String,
    cause: Option<Box<ApiError>>,
}

impl Kind {
    pub fn because(self, why: impl std::fmt::Display) -> Error {
        Error { kind: self, message: crate::util::text::clip(&why.to_string(), 700), cause: None }
    }

    /// Only A2A's own errors have a reason.
    fn code_and_reason(self) -> (i32, Option<&'static str>) {
        match self {
            Self::NotJson => (-32700, None),
            Self::InvalidRequest => (-32600, None),
            Self::MethodNotFound => (-32601, None),
            Self::InvalidParams => (-32602, None),
            Self::Internal => (-32603, None),
            Self::Refused => (-32000, None),
            Self::TaskNotFound => (-32001, Some("TASK_NOT_FOUND")),
            Self::TaskNotCancelable => (-32002, Some("TASK_NOT_CANCELABLE")),
            Self::PushNotificationNotSupported => (-32003, Some("PUSH_NOTIFICATION_NOT_SUPPORTED")),
            Self::UnsupportedOperation => (-32004, Some("UNSUPPORTED_OPERATION")),
            Self::ContentTypeNotSupported => (-32005, Some("CONTENT_TYPE_NOT_SUPPORTED")),
            Self::VersionNotSupported => (-32009, Some("VERSION_NOT_SUPPORTED")),
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let kind = match (error.code, error.reason.as_deref()) {
            (_, Some("RUN_NOT_FOUND" | "THREAD_NOT_FOUND")) => Kind::TaskNotFound,
            (_, Some("UNSUPPORTED_MEDIA_TYPE")) => Kind::Refused,
            (Code::InvalidArgument | Code::NotFound | Code::AlreadyExists | Code::OutOfRange, _) => Kind::InvalidParams,
            (Code::FailedPrecondition, _) => Kind::UnsupportedOperation,
            (Code::Internal | Code::DataLoss | Code::Other(_), _) => Kind::Internal,
            _ => Kind::Refused,
        };
        Self { kind, message: error.message.clone(), cause: Some(Box::new(error)) }
    }
}

impl Error {
    /// For a failure to read the request's body. A body that is not JSON gets JSON-RPC's parse error.
    pub fn of_body(error: ApiError) -> Self {
        if error.reason.as_deref() == Some("INVALID_FIELD") {
            Kind::NotJson.because(error.message)
        } else {
            error.into()
        }
    }

    /// For a call that fails after its task has begun.
    pub(super) fn of_task(self, id: &str) -> Self {
        Self { message: format!("{}; that does not stop the task, {id}", self.message), ..self }
    }

    /// Set for a refusal that HTTP has a status for, which clients and proxies act on.
    pub fn refusal(&self) -> Option<&ApiError> {
        self.cause.as_deref().filter(|_| matches!(self.kind, Kind::Refused))
    }

    pub fn to_response(&self, id: &Json) -> Json {
        const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
        let (code, reason) = self.kind.code_and_reason();
        let of_a2a = reason.map(|reason| json!({"@type": ERROR_INFO, "reason": reason, "domain": "a2a-protocol.org"}));
        let of_tenter = self.cause.as_ref().map(|cause| {
            let mut info = cause.info_as_json();
            info["@type"] = ERROR_INFO.into();
            info
        });
        let data: Json = of_a2a.into_iter().chain(of_tenter).collect();
        json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": self.message, "data": data}})
    }
}
