//! The filters of `ListTasks`, as those of ListRuns.

use prost_types::Timestamp;
use serde::Deserialize;
use serde_json::Value as Json;

use super::error::{Error, Kind};
use super::task::State;
use crate::proto::{ListRunsRequest, Outcome, RunState};
use crate::run_report::Snapshot;
use crate::store::nanoseconds_of;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListParams {
    #[serde(alias = "context_id")]
    context_id: String,
    status: Json,
    #[serde(alias = "page_size")]
    page_size: Json,
    #[serde(alias = "page_token")]
    page_token: String,
    #[serde(alias = "status_timestamp_after")]
    status_timestamp_after: Option<String>,
    #[serde(alias = "include_artifacts")]
    pub include_artifacts: bool,
}

pub struct Listing {
    pub request: ListRunsRequest,
    state: Option<State>,
    since: Option<Timestamp>,
}

impl Listing {
    pub fn new(params: ListParams, profile: &str) -> Result<Self, Error> {
        let page_size = page_size_in(&params.page_size)?;
        let since = params.status_timestamp_after.map(|time| time.parse()).transpose();
        let since = since.map_err(|_| Kind::InvalidParams.because("statusTimestampAfter: it is no RFC 3339 time"))?;
        let state = state_named(&params.status)?;
        let mut request = ListRunsRequest {
            page_size,
            page_token: params.page_token,
            profile: profile.to_owned(),
            conversation_id: params.context_id,
            ..ListRunsRequest::default()
        };
        match state {
            Some(State::Submitted) => request.set_state(RunState::Queued),
            Some(State::Working | State::InputRequired) => request.set_state(RunState::Running),
            Some(State::AuthRequired) => request.pending_approval = true,
            Some(State::Completed) => request.set_outcome(Outcome::Ok),
            Some(State::Canceled) => request.set_outcome(Outcome::Cancelled),
            Some(State::Failed | State::Rejected) => request.set_state(RunState::Ended),
            None => {}
        }
        Ok(Self { request, state, since })
    }

    /// ListRuns has no filter for some of what A2A can ask, so a page may have fewer tasks than its size.
    pub fn shows(&self, task: &Snapshot) -> bool {
        self.state.is_none_or(|state| state == State::of(task))
            && self.since.map(nanoseconds_of) <= task.time.map(nanoseconds_of)
    }
}

fn page_size_in(given: &Json) -> Result<i32, Error> {
    if given.is_null() {
        return Ok(50);
    }
    // Proto JSON may write a number as a string.
    let size = given.to_string().trim_matches('"').parse::<i32>().ok().filter(|size| (1..=100).contains(size));
    size.ok_or_else(|| Kind::InvalidParams.because("pageSize: it must be from 1 to 100"))
}

fn state_named(given: &Json) -> Result<Option<State>, Error> {
    // The official JavaScript client sends `UNRECOGNIZED` for a filter that is not set.
    if given.is_null() || given == 0 || given == "UNRECOGNIZED" || given == "TASK_STATE_UNSPECIFIED" {
        return Ok(None);
    }
    let found = (1..).zip(State::NAMES).find(|(number, (_, name))| given == *number || given == name);
    found.map(|(_, (state, _))| Some(state)).ok_or_else(|| Kind::InvalidParams.because("status: it is no TaskState"))
}
