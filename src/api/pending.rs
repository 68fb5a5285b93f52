//! The calls with which people see what waits for them, and answer it.

use super::call::CallHeaders;
use super::caller::{CONVERSE, READ};
use super::error::{ApiError, invalid};
use super::paging::{PAGE_BYTES, Pager};
use super::service::Api;
use super::validate;
use crate::fabric::Right;
use crate::proto::{
    AnswerRequest, AnswerResponse, ApprovalSettled, ApproveRequest, ApproveResponse, Decision, ListPendingRequest,
    ListPendingResponse, Pending, QuestionSettled,
};
use crate::run::{Run, RunId};
use crate::runtime::Rejection;
use crate::store::RunQuery;

const ARGUMENTS_BYTES: usize = 256 << 10;

impl Api {
    pub async fn approve(&self, headers: &CallHeaders, request: ApproveRequest) -> Result<ApproveResponse, ApiError> {
        let caller = self.admit(headers, &[Right::Approve]).await?;
        let run = RunId::of_pending(&request.approval_id);
        let principal = self.principal_for(&caller, &[Right::Approve], run.as_ref().map_or("", RunId::as_str)).await?;
        if request.decision() == Decision::Unspecified {
            return Err(invalid("decision", "it must be DECISION_ALLOW or DECISION_DENY"));
        }
        let arguments = edited_arguments(&request)?;
        let ApproveRequest { approval_id, decision, reason, approver, .. } = request.clone();
        validate::required("approval_id", &approval_id, validate::REASON_BYTES)?;
        validate::at_most("reason", &reason, validate::REASON_BYTES)?;
        validate::at_most("approver", &approver, validate::REASON_BYTES)?;
        let approver = match approver.as_str() {
            _ if !caller.is_known => approver,
            "" => caller.principal.to_string(),
            named => format!("{}: {named}", caller.principal),
        };
        let answer = ApprovalSettled { approval_id, decision, reason, approver, arguments };
        let here = || async {
            Ok(ApproveResponse { settled: Some(self.scheduler.approve(&principal, answer.clone()).await?) })
        };
        let there = |owner| self.peers.approve(owner, headers, request.clone());
        self.here_or_at_owner(headers, run.as_ref(), here, there).await
    }

    pub async fn answer(&self, headers: &CallHeaders, request: AnswerRequest) -> Result<AnswerResponse, ApiError> {
        let run = RunId::of_pending(&request.question_id);
        let principal = self.acting_on(headers, CONVERSE, run.as_ref().map_or("", RunId::as_str)).await?;
        let (key, request) = validate::request_key("answer", request.request_id.clone(), request).await?;
        let AnswerRequest { question_id, text, .. } = request.clone();
        validate::required("question_id", &question_id, validate::REASON_BYTES)?;
        validate::required("text", &text, self.scheduler.limits().message_bytes)?;
        let answer = QuestionSettled { question_id, text, reason: String::new() };
        let here = || async {
            self.scheduler.answer(&principal, answer.clone(), key.clone()).await?;
            Ok(AnswerResponse { settled: Some(answer.clone()) })
        };
        let there = |owner| self.peers.answer(owner, headers, request.clone());
        self.here_or_at_owner(headers, run.as_ref(), here, there).await
    }

    pub async fn list_pending(
        &self,
        headers: &CallHeaders,
        mut request: ListPendingRequest,
    ) -> Result<ListPendingResponse, ApiError> {
        let caller = self.admit(headers, READ).await?;
        let size = std::mem::take(&mut request.page_size);
        let token = std::mem::take(&mut request.page_token);
        let pager = Pager::new(&request, size, &token, 50, 500)?;
        validate::labels(&request.labels)?;
        let after = pager.place_in_run()?;
        let mut query = RunQuery {
            principal: caller.principal_to_list(&request.principal)?,
            conversation: Some(request.conversation_id).filter(|id| !id.is_empty()),
            labels: request.labels,
            waits_for_person: true,
            // Ids are compared as text, and this is the first after that of the run in which the last page stopped.
            before: after.as_ref().map(|(run, _)| format!("{run} ")),
            limit: pager.size + 1,
            ..RunQuery::default()
        };
        let all = async_stream::try_stream! {
            loop {
                let runs = self.runs_in_scope(&caller, query.clone()).await?;
                for run in &runs {
                    let id = RunId::new(&run.run_id);
                    let after_call = after.as_ref().filter(|(run, _)| *run == id).map_or(0, |(_, call)| *call);
                    for pending in self.pending_in(&run.principal, &id, after_call).await? {
                        yield pending;
                    }
                }
                let Some(oldest) = runs.last().filter(|_| runs.len() == query.limit) else { break };
                query.before = Some(oldest.run_id.clone());
            }
        };
        let (pending, next_page_token) = pager.fill_from_runs::<_, Rejection>(all, |pending| &pending.run_id).await?;
        Ok(ListPendingResponse { pending, next_page_token })
    }

    /// The run's waiting calls, up to the first that no longer fits a page. That one shows the pager that more follow.
    async fn pending_in(&self, principal: &str, id: &RunId, after_call: u64) -> Result<Vec<(u64, Pending)>, Rejection> {
        let read = move |run: &Run| {
            let mut taken = Vec::new();
            let mut bytes = 0;
            for (call, pending) in run.pending_after(after_call) {
                bytes += prost::Message::encoded_len(&pending);
                taken.push((call, pending));
                if bytes > PAGE_BYTES && taken.len() > 1 {
                    break;
                }
            }
            taken
        };
        match self.scheduler.inspect(principal, id, read).await {
            Err(Rejection::RunNotFound) => Ok(Vec::new()),
            other => other,
        }
    }
}

/// The approver's arguments as they will run: compact, and with each key once. Empty if the call keeps the model's.
fn edited_arguments(request: &ApproveRequest) -> Result<String, ApiError> {
    if request.arguments.is_empty() {
        return Ok(String::new());
    } else if request.decision() != Decision::Allow {
        return Err(invalid("arguments", "only a call that is allowed takes any"));
    }
    validate::json_object("arguments", &request.arguments, ARGUMENTS_BYTES).map(|json| json.to_string())
}
