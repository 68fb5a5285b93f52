//! The calls that are answered with a thread's updates, wherever its run is.

use super::call::{CallHeaders, Stream, Verb};
use super::caller::Caller;
use super::cancel_on_drop::CancelOnDrop;
use super::error::{ApiError, Code};
use super::relay::started;
use super::service::Api;
use crate::proto::{CancelRequest, ForkRequest, RerunRequest, SpawnRequest, SteerRequest, Update, WatchRequest};
use crate::runtime::Rejection;

impl Api {
    pub async fn spawn(&self, headers: CallHeaders, request: SpawnRequest) -> Result<Stream<Update>, ApiError> {
        self.start(headers, Verb::Spawn(Box::new(request))).await
    }

    pub async fn fork(&self, headers: CallHeaders, request: ForkRequest) -> Result<Stream<Update>, ApiError> {
        self.start(headers, Verb::Fork(request)).await
    }

    pub async fn rerun(&self, headers: CallHeaders, request: RerunRequest) -> Result<Stream<Update>, ApiError> {
        self.start(headers, Verb::Rerun(request)).await
    }

    async fn start(&self, headers: CallHeaders, mut verb: Verb) -> Result<Stream<Update>, ApiError> {
        let expiring = self.caller_if_expiring(&headers).await?;
        let cancels_itself = (self.relays(&headers) || expiring.is_some()) && verb.take_cancel_on_disconnect();
        if !cancels_itself {
            return self.until_expiry(headers, expiring, verb).await;
        }
        // If this replica crashed or the token expired, the owner would take that for the caller disconnecting. So the
        // flag is not passed on, and this replica sends the cancel itself.
        let guard = CancelOnDrop::new(self, &headers, None);
        let api = self.clone();
        let open = async move { started(guard.until_end_of(api.until_expiry(headers, expiring, verb).await?)).await };
        // A separate task, so that the guard learns the thread's id even if the caller leaves before the first event.
        tokio::spawn(open).await.map_err(|_| Rejection::ShuttingDown)?
    }

    /// The caller, if it has a JWT.
    async fn caller_if_expiring(&self, headers: &CallHeaders) -> Result<Option<Caller>, ApiError> {
        if self.access.issuer().is_none() {
            return Ok(None);
        }
        Ok(Some(self.access.identify(&headers.authorization).await?).filter(|caller| caller.expires.is_some()))
    }

    /// A listed token's stream of its own command outlasts the token, so that rotating one breaks no call.
    async fn until_expiry(
        &self,
        headers: CallHeaders,
        expiring: Option<Caller>,
        verb: Verb,
    ) -> Result<Stream<Update>, ApiError> {
        let Some(caller) = expiring else { return self.wherever_it_runs(headers, verb).await };
        let updates = self.wherever_it_runs(headers.clone(), verb).await?;
        Ok(self.guard(headers, caller, updates))
    }

    pub(super) fn guard<T: Send + 'static>(
        &self,
        headers: CallHeaders,
        caller: Caller,
        updates: Stream<T>,
    ) -> Stream<T> {
        let api = self.clone();
        self.access.guard(headers, caller, move |caller| caller.with_default_scopes(|| api.root_profile()), updates)
    }

    pub async fn steer(&self, headers: CallHeaders, request: SteerRequest) -> Result<Stream<Update>, ApiError> {
        let expiring = self.caller_if_expiring(&headers).await?;
        self.until_expiry(headers, expiring, Verb::Steer(request)).await
    }

    pub async fn cancel(&self, headers: CallHeaders, request: CancelRequest) -> Result<Stream<Update>, ApiError> {
        if !self.relays(&headers) {
            return self.here(&headers, Verb::Cancel(request)).await;
        }
        // A cancel kills local work at once, but is lost if the lease expires before its commit. The guard then resends
        // it.
        let mut guard = CancelOnDrop::new(self, &headers, Some(request.clone()));
        let answer = self.wherever_it_runs(headers, Verb::Cancel(request)).await;
        if !matches!(&answer, Err(error) if error.code == Code::Unavailable) {
            guard.disarm();
        }
        answer
    }

    pub async fn watch(&self, headers: CallHeaders, request: WatchRequest) -> Result<Stream<Update>, ApiError> {
        let caller = self.access.identify(&headers.authorization).await?;
        let updates = self.wherever_it_runs(headers.clone(), Verb::Watch(request)).await?;
        Ok(self.guard(headers, caller, updates))
    }
}
