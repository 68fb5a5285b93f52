//! Why the scheduler refuses a caller. Nothing has changed when it does, except that an Accept may have begun to
//! write. Another Accept, or a restart, finishes that.

use std::time::Duration;

use crate::fabric::{Definition, REVIEWER};
use crate::run::Refusal;
use crate::store::StoreError;
use crate::util::text::suggest;

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("there is no such run")]
    RunNotFound,
    #[error("the run has not ended; cancel it first")]
    RunNotEnded,
    #[error("a later run of its conversation goes on from it; delete that first, or the whole conversation")]
    RunIsContinued,
    #[error("there is no such conversation")]
    ConversationNotFound,
    #[error("the conversation has no such run")]
    NotInConversation,
    #[error("a run of the conversation has not ended")]
    ConversationBusy,
    #[error("{0} runs of the conversation have not ended, which is its limit")]
    ConversationFull(usize),
    #[error("the arguments of this call cannot be edited; allow or deny it as it is")]
    NotEditable,
    /// A field of the request does not fit the config, or the run that it is about.
    #[error("{field}: {why}")]
    InvalidField { field: String, why: String },
    #[error("the run is parked until a build that can replay it is started: {0}")]
    Parked(String),
    #[error("the thread has not ended, or changed no file")]
    NoChange,
    #[error("the thread changed no file in that part of the log")]
    NoChangeThen,
    #[error("the log does not have the thread's files as they were at event {0}")]
    FilesNotRecorded(u64),
    #[error("there is no value `{0}`")]
    ValueNotFound(String),
    #[error("the run has no `llm_call` with the number {0}")]
    CallNotFound(u64),
    #[error("the call was logged by release 0.1.0, which stored no requests")]
    PromptOfFormat1,
    #[error("the call was logged in a form that only a newer build can read")]
    PromptTooNew,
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
    #[error("the run's log ends at {0}")]
    SeqPastEnd(u64),
    #[error("the run cannot be forked or rerun: {0}")]
    SourceNotUsable(String),
    #[error("the run's files are in a data folder that this server does not have; call the replica that ran it")]
    FilesElsewhere,
    /// One of a Fork's steers is refused.
    #[error("{field}: {why}")]
    NotSteered { field: String, refusal: Refusal, why: String },
    #[error("all of limits.live_runs are in use, and a fork cannot be queued")]
    NoRoomForFork,
    #[error("limits.live_runs and limits.queued_runs are both in use")]
    TooManyRuns,
    #[error("the principal has all the queued runs that limits.queued_runs_per_principal allows")]
    TooManyRunsOfPrincipal,
    #[error("the run sleeps, and so many others wait for limits.live_runs that there is no room to wake it")]
    NoRoomToWake,
    /// `retry_after` is how long it is until the quota has room again, or a guess at that.
    #[error("{message}")]
    QuotaExceeded { message: String, retry_after: Duration, quota: std::collections::BTreeMap<String, String> },
    #[error("the principal has all the open streams that limits.watchers_per_principal allows")]
    TooManyWatchersOfPrincipal,
    #[error("all of limits.watchers are in use")]
    TooManyWatchers,
    #[error("the stream was not read for limits.stalled_send_s, and another needed its place")]
    Stalled,
    #[error("runs changed faster than the stream was read; open it again, and list them")]
    MissedChanges,
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error("the run is not being worked on by this server")]
    OwnedElsewhere,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Rejection {
    /// Refuses a profile that no caller can start.
    pub fn check_profile(definition: &Definition, name: &str) -> Result<(), Self> {
        let startable = || definition.profiles.keys().filter(|name| *name != REVIEWER);
        if startable().any(|known| known == name) {
            return Ok(());
        }
        Err(Self::ProfileNotFound { name: name.to_owned(), hint: suggest(name, startable()) })
    }
}
