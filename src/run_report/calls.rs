//! Calls of the API whose streams or pages are read for one answer.

use futures::TryStreamExt;

use crate::api::{Api, ApiError, CallHeaders};
use crate::proto::update::Kind;
use crate::proto::{CancelRequest, ListProfilesRequest, ListRunsRequest, Profile, RunState, SpawnRequest};
use crate::runtime::Rejection;

/// Returns the run's id, and leaves the run to go on.
pub async fn start_run(api: &Api, headers: &CallHeaders, spawn: SpawnRequest) -> Result<String, ApiError> {
    match api.spawn(headers.clone(), spawn).await?.try_next().await?.and_then(|update| update.kind) {
        Some(Kind::Event(spawned)) => Ok(spawned.run_id),
        _ => Err(Rejection::RunNotFound.into()),
    }
}

/// Returns once the run has ended.
pub async fn cancel_run(api: &Api, headers: &CallHeaders, run_id: &str, reason: &str) -> Result<(), ApiError> {
    let request = CancelRequest { thread_id: run_id.to_owned(), reason: reason.to_owned() };
    api.cancel(headers.clone(), request).await?.try_for_each(async |_| Ok(())).await
}

/// The run of the caller's conversation that waits for an answer, and that a new message would be queued behind.
pub async fn run_that_asks(
    api: &Api,
    headers: &CallHeaders,
    conversation_id: &str,
) -> Result<Option<String>, ApiError> {
    if conversation_id.is_empty() {
        return Ok(None);
    }
    let request = ListRunsRequest {
        conversation_id: conversation_id.to_owned(),
        state: RunState::Running.into(),
        principal: api.get_caller(headers).await?.principal,
        ..ListRunsRequest::default()
    };
    let runs = api.list_runs(headers, request).await?.runs;
    Ok(runs.into_iter().find(|run| run.pending_questions > 0).map(|run| run.run_id))
}

/// All that the caller may start, and the name of its default one, which may be empty.
pub async fn profiles(api: &Api, headers: &CallHeaders) -> Result<(Vec<Profile>, String), ApiError> {
    let mut all = Vec::new();
    let mut page_token = String::new();
    loop {
        let page = api.list_profiles(headers, ListProfilesRequest { page_token, page_size: 0 }).await?;
        all.extend(page.profiles);
        if page.next_page_token.is_empty() {
            return Ok((all, page.root));
        }
        page_token = page.next_page_token;
    }
}

/// An empty `name` stands for the caller's default.
pub async fn find_profile(api: &Api, headers: &CallHeaders, name: &str) -> Result<Option<Profile>, ApiError> {
    let (all, root) = profiles(api, headers).await?;
    let name = if name.is_empty() { &root } else { name };
    Ok(all.into_iter().find(|profile| profile.name == name))
}
