//! The calls that change a run and have one answer.

use super::call::CallHeaders;
use super::error::{ApiError, invalid};
use super::service::{Api, CALL};
use super::validate;
use crate::fabric::Right;
use crate::proto::{
    AcceptRequest, AcceptResponse, ApprovalSettled, ApproveRequest, ApproveResponse, Decision, DeleteRunRequest,
    DeleteRunResponse, SetPolicyRequest, SetPolicyResponse,
};
use crate::run::RunId;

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

    pub async fn approve(&self, headers: &CallHeaders, request: ApproveRequest) -> Result<ApproveResponse, ApiError> {
        let caller = self.access.admit(headers, &[Right::Approve])?;
        let run = RunId::of_approval(&request.approval_id);
        let principal = self.acting_on(headers, &[Right::Approve], run.as_ref().map_or("", RunId::as_str)).await?;
        if request.decision() == Decision::Unspecified {
            return Err(invalid("decision", "it must be DECISION_ALLOW or DECISION_DENY"));
        }
        let ApproveRequest { approval_id, decision, reason, approver } = request.clone();
        validate::required("approval_id", &approval_id, validate::REASON_BYTES)?;
        validate::at_most("reason", &reason, validate::REASON_BYTES)?;
        validate::at_most("approver", &approver, validate::REASON_BYTES)?;
        let approver = match approver.as_str() {
            _ if !caller.is_known => approver,
            "" => caller.principal.to_string(),
            named => format!("{}: {named}", caller.principal),
        };
        let answer = ApprovalSettled { approval_id, decision, reason, approver };
        let here = || async {
            Ok(ApproveResponse { settled: Some(self.scheduler.approve(&principal, answer.clone()).await?) })
        };
        let there = |owner| self.peers.approve(owner, headers, request.clone());
        self.here_or_at_owner(headers, run.as_ref(), here, there).await
    }

    pub async fn accept(&self, headers: &CallHeaders, request: AcceptRequest) -> Result<AcceptResponse, ApiError> {
        let AcceptRequest { run_id, tree } = request;
        let principal = self.acting_on(headers, CALL, &run_id).await?;
        let change = self.scheduler.accept(&principal, &validate::run_id("run_id", &run_id)?, tree).await?;
        Ok(AcceptResponse { change: Some(change) })
    }

    pub async fn delete_run(
        &self,
        headers: &CallHeaders,
        request: DeleteRunRequest,
    ) -> Result<DeleteRunResponse, ApiError> {
        let DeleteRunRequest { run_id } = request;
        let principal = self.acting_on(headers, CALL, &run_id).await?;
        self.scheduler.delete_run(&principal, &validate::run_id("run_id", &run_id)?).await?;
        Ok(DeleteRunResponse {})
    }
}
