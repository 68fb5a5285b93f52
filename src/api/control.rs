//! The calls that change a run and have one answer.

use super::call::CallHeaders;
use super::caller::{CALL, CONVERSE};
use super::error::ApiError;
use super::service::Api;
use super::validate;
use crate::proto::{
    AcceptRequest, AcceptResponse, DeleteRunRequest, DeleteRunResponse, RevertRequest, RevertResponse,
    SetPolicyRequest, SetPolicyResponse,
};
use crate::store::Receipt;

impl Api {
    pub async fn set_policy(
        &self,
        headers: &CallHeaders,
        request: SetPolicyRequest,
    ) -> Result<SetPolicyResponse, ApiError> {
        let principal = self.acting_on(headers, CALL, &request.thread_id).await?;
        let thread = validate::thread_id("thread_id", &request.thread_id)?;
        let policy = validate::policy(request.policy.clone().unwrap_or_default())?;
        let here = || async {
            Ok(SetPolicyResponse { seq: self.scheduler.set_policy(&principal, &thread, policy.clone()).await? })
        };
        let there = |owner| self.peers.set_policy(owner, headers, request.clone());
        self.here_or_at_owner(headers, Some(&thread.run), here, there).await
    }

    /// The thread and the `seq` of the event that a call with this `request_id` has led to, for a protocol whose callers
    /// name a request and not what it did. A repeat of that call would tell the same. `run` may be empty.
    pub async fn outcome_of_request(
        &self,
        headers: &CallHeaders,
        run: &str,
        request_id: &str,
    ) -> Result<Option<Receipt>, ApiError> {
        let principal = self.acting_on(headers, CONVERSE, run).await?;
        Ok(self.scheduler.store().receipt(&principal, request_id).await?)
    }

    pub async fn accept(&self, headers: &CallHeaders, request: AcceptRequest) -> Result<AcceptResponse, ApiError> {
        let AcceptRequest { run_id, tree } = request;
        let principal = self.acting_on(headers, CALL, &run_id).await?;
        let change = self.scheduler.accept(&principal, &validate::run_id("run_id", &run_id)?, tree).await?;
        Ok(AcceptResponse { change: Some(change) })
    }

    pub async fn revert(&self, headers: &CallHeaders, request: RevertRequest) -> Result<RevertResponse, ApiError> {
        let RevertRequest { run_id } = request;
        let principal = self.acting_on(headers, CALL, &run_id).await?;
        let change = self.scheduler.revert(&principal, &validate::run_id("run_id", &run_id)?).await?;
        Ok(RevertResponse { change: Some(change) })
    }

    pub async fn delete_run(
        &self,
        headers: &CallHeaders,
        request: DeleteRunRequest,
    ) -> Result<DeleteRunResponse, ApiError> {
        let DeleteRunRequest { run_id } = request;
        let principal = self.acting_on(headers, CONVERSE, &run_id).await?;
        self.scheduler.delete_run(&principal, &validate::run_id("run_id", &run_id)?).await?;
        Ok(DeleteRunResponse {})
    }
}
