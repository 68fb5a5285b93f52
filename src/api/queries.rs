//! The calls that read runs, and the one that says who is calling.

use futures::{StreamExt, TryStreamExt};

use super::call::{CallHeaders, Stream};
use super::caller::{Caller, READ, READ_ALL_OF};
use super::error::{ApiError, invalid};
use super::paging::Pager;
use super::service::Api;
use super::validate;
use crate::fabric::Grant;
use crate::proto::{
    GetCallerResponse, GetRunRequest, GetRunResponse, ListRunsRequest, ListRunsResponse, Names, Run, RunState, Thread,
    WatchRunsRequest, WatchRunsResponse,
};
use crate::run::ThreadNo;
use crate::store::RunQuery;

impl Api {
    pub async fn get_run(&self, headers: &CallHeaders, request: GetRunRequest) -> Result<GetRunResponse, ApiError> {
        let GetRunRequest { run_id, page_size, page_token } = request;
        let caller = self.admit(headers, READ).await?;
        let principal = self.principal_for(&caller, READ, &run_id).await?;
        let shows_policy = caller.may_any(READ_ALL_OF);
        let id = validate::run_id("run_id", &run_id)?;
        let pager = Pager::new(&run_id, page_size, &page_token, 1000, 1000)?;
        let page = move |run: &crate::run::Run| {
            let after = pager.after.as_deref().map(ThreadNo::in_id);
            let view = |no| Thread { policy: shows_policy.then(|| run.policy_in_force(no)), ..run.view(no) };
            let rest = run.thread_nos().filter(|no| Some(*no) > after).map(view);
            let (threads, next_page_token) = pager.fill(rest, |thread| &thread.thread_id);
            GetRunResponse { run: Some(run.summary()), threads, next_page_token, last_seq: run.last_seq }
        };
        Ok(self.scheduler.inspect(&principal, &id, page).await?)
    }

    pub async fn list_runs(
        &self,
        headers: &CallHeaders,
        mut request: ListRunsRequest,
    ) -> Result<ListRunsResponse, ApiError> {
        let caller = self.admit(headers, READ).await?;
        let size = std::mem::take(&mut request.page_size);
        let token = std::mem::take(&mut request.page_token);
        let pager = Pager::new(&request, size, &token, 50, 500)?;
        let query = RunQuery { before: pager.after.clone(), limit: pager.size + 1, ..filters(&caller, request)? };
        let (runs, next_page_token) = pager.fill(self.runs_in_scope(&caller, query).await?, |run| &run.run_id);
        Ok(ListRunsResponse { runs, next_page_token })
    }

    pub async fn watch_runs(
        &self,
        headers: CallHeaders,
        request: WatchRunsRequest,
    ) -> Result<Stream<WatchRunsResponse>, ApiError> {
        let unscoped = self.access.identify(&headers.authorization).await?;
        let caller = self.admit(&headers, READ).await?;
        let query = filters(&caller, request.into())?;
        let watcher = caller.principal.clone();
        let is_wanted = Box::new(move |run: &Run| query.matches(run) && caller.has_in_scope(run));
        let changes = self.scheduler.watch_runs(&watcher, is_wanted).await?;
        let changes = changes.map_ok(|kind| WatchRunsResponse { kind: Some(kind) }).err_into();
        Ok(self.guard(headers, unscoped, changes.boxed()))
    }

    pub async fn get_caller(&self, headers: &CallHeaders) -> Result<GetCallerResponse, ApiError> {
        let caller = self.admit(headers, &[]).await?;
        let Grant { principal, may, profiles, workspaces, pools, labels } = Grant::clone(&caller.grant);
        Ok(GetCallerResponse {
            principal,
            rights: may.into_iter().map(|right| right.word().to_owned()).collect(),
            profiles: profiles.map(Names::from_iter),
            workspaces: workspaces.map(Names::from_iter),
            pools: pools.map(Names::from_iter),
            labels,
            expire_time: caller.expires.map(Into::into),
            authenticated: caller.is_known,
        })
    }
}

fn filters(caller: &Caller, request: ListRunsRequest) -> Result<RunQuery, ApiError> {
    validate::labels(&request.labels)?;
    validate::at_most("profile", &request.profile, validate::ID_BYTES)?;
    let state = RunState::try_from(request.state).map_err(|unknown| invalid("state", unknown))?;
    Ok(RunQuery {
        principal: caller.principal_to_list(&request.principal)?,
        state: Some(state).filter(|state| *state != RunState::Unspecified),
        session: Some(request.session_id).filter(|session| !session.is_empty()),
        conversation: Some(request.conversation_id).filter(|id| !id.is_empty()),
        waits_for_person: false,
        pending_approval: request.pending_approval,
        labels: request.labels,
        profile: Some(request.profile).filter(|profile| !profile.is_empty()),
        outcome: validate::outcome_of_run(request.outcome)?,
        config_hash: validate::config_hash(&request.config_hash)?,
        spawned_after: validate::time("spawned_after", request.spawned_after)?,
        spawned_before: validate::time("spawned_before", request.spawned_before)?,
        ..RunQuery::default()
    })
}
