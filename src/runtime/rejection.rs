//! Why the scheduler refuses a caller. Nothing has changed when it does.

use crate::run::Refusal;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("there is no such run")]
    RunNotFound,
    #[error("the run has not ended; cancel it first")]
    RunNotEnded,
    #[error("the run is parked until a build that can replay it is started: {0}")]
    Parked(String),
    #[error("the thread has not ended, or changed no file")]
    NoChange,
    #[error("there is no value `{0}`")]
    ValueNotFound(String),
    #[error("event {0} of the run is no `llm_call`")]
    CallNotFound(u64),
    #[error("the call was logged {0}")]
    PromptNotRecorded(&'static str),
    #[error("there is no profile `{name}`; {hint}")]
    ProfileNotFound { name: String, hint: String },
    #[error("the config has several roots ({0}); name one as the profile, or set `root` in fabric.md")]
    AmbiguousRoot(String),
    #[error("`{child}` is not one of the sub_agents of `{parent}`")]
    NotASubAgent { parent: String, child: String },
    #[error("the request id has been used for a different request")]
    RequestIdReused,
    #[error("the log ends at {0}")]
    CursorAhead(u64),
    #[error("limits.live_runs and limits.queued_runs are both in use")]
    TooManyRuns,
    #[error("all of limits.watchers are in use")]
    TooManyWatchers,
    #[error("the stream was not read for limits.stalled_send_s, and another needed its place")]
    Stalled,
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error("the run is not being worked on by this server")]
    OwnedElsewhere,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}
