//! Fork and Rerun, as this replica serves them. The new run is the caller's, whoever owns its source.

use super::call::CallHeaders;
use super::caller::{CALL, Caller};
use super::error::{ApiError, invalid, too_large};
use super::service::{Api, NOBODY};
use super::validate;
use crate::proto::{ForkRequest, RerunRequest};
use crate::runtime::{EventStream, Rejection};
use crate::scheduler::{self, SourceOrder};

const MAX_STEERS: usize = 32;

impl Api {
    pub(super) async fn fork_here(
        &self,
        headers: &CallHeaders,
        caller: &Caller,
        mut request: ForkRequest,
    ) -> Result<EventStream, ApiError> {
        let stream = validate::caller(headers, caller, &mut request.deltas, &mut request.cancel_on_disconnect);
        let mut order = self.order_for(caller, stream, &request.run_id, request.live_tools).await?;
        if request.at_seq == 0 {
            return Err(invalid("at_seq", "it is required, and events are numbered from 1"));
        } else if request.steers.len() > MAX_STEERS {
            return Err(too_large("steers", request.steers.len(), MAX_STEERS, "entries"));
        }
        for (i, steer) in request.steers.iter().enumerate() {
            validate::required(&format!("steers.{i}.message"), &steer.message, self.scheduler.limits().message_bytes)?;
        }
        let (key, request) = validate::request_key("fork", request.request_id.clone(), request).await?;
        order.caller.request = key;
        self.start_from_source(SourceOrder { at_seq: Some(request.at_seq), steers: request.steers, ..order }).await
    }

    pub(super) async fn rerun_here(
        &self,
        headers: &CallHeaders,
        caller: &Caller,
        mut request: RerunRequest,
    ) -> Result<EventStream, ApiError> {
        let stream = validate::caller(headers, caller, &mut request.deltas, &mut request.cancel_on_disconnect);
        let mut order = self.order_for(caller, stream, &request.run_id, request.live_tools).await?;
        order.caller.request = validate::request_key("rerun", request.request_id.clone(), request).await?.0;
        self.start_from_source(order).await
    }

    async fn order_for(
        &self,
        caller: &Caller,
        stream: scheduler::CallOptions,
        run_id: &str,
        live_tools: bool,
    ) -> Result<SourceOrder, ApiError> {
        let source = validate::run_id("run_id", run_id)?;
        let source_principal = self.principal_for(caller, CALL, run_id).await?;
        // Refused here, since a repeated request id would be answered before the source is looked for.
        if *source_principal == *NOBODY {
            return Err(Rejection::RunNotFound.into());
        }
        let scopes = caller.scopes();
        Ok(SourceOrder {
            caller: stream,
            source_principal,
            source,
            scopes,
            live_tools,
            at_seq: None,
            steers: Vec::new(),
        })
    }

    async fn start_from_source(&self, order: SourceOrder) -> Result<EventStream, ApiError> {
        let principal = order.caller.principal.clone();
        Ok(self.scheduler.fork_or_rerun(&principal, order).await?)
    }
}
