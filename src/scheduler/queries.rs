//! Reading runs, from the owner while there is one and from the log when there is not. Both give the same answer.

use std::sync::{Arc, Mutex};

use super::Scheduler;
use crate::proto::{self, Value};
use crate::run::{RECORDING_KEY, Refusal, Run, RunId, ThreadId};
use crate::runtime::{Rejection, RunHandle, stored_runs, values};
use crate::store::{RunQuery, StoreError, StoredRun};
use crate::util::blocking::lock;

impl Scheduler {
    /// Another principal's run is not found, just as if it did not exist.
    pub async fn inspect<T: Send + 'static>(
        &self,
        principal: &str,
        id: &RunId,
        read: impl FnOnce(&Run) -> T + Clone + Send + 'static,
    ) -> Result<T, Rejection> {
        let read_again = read.clone();
        let mut health = self.health();
        // The commit that the owner's answer waits for may be the first to fail.
        tokio::select! {
            biased;
            _ = health.wait_for(|health| health.stuck_commits > 0) => {}
            answer = self.with_run(principal, id, |run, _| read(run)) => return answer,
        }
        Ok(read_again(&stored_runs::read_to_show(&self.host, principal, id).await?))
    }

    /// Calls `read` in the run's owner, or else on the stored run. It is kept in a shared slot, so that it can still be
    /// used on the stored run if the owner exits without calling it.
    async fn with_run<T: Send + 'static>(
        &self,
        principal: &str,
        id: &RunId,
        read: impl FnOnce(&Run, Option<&RunHandle>) -> T + Send + 'static,
    ) -> Result<T, Rejection> {
        let read = Arc::new(Mutex::new(Some(read)));
        // An owner answers only after its commit, so read the store instead while commits are failing.
        if let Some(live) = self.live_run(principal, id).filter(|_| self.host.health.borrow().stuck_commits == 0) {
            let read = read.clone();
            let handle = live.handle.clone();
            let answer = live.handle.inspect(move |run| lock(&read).take().map(|read| read(run, Some(&handle)))).await;
            if let Ok(Some(answer)) = answer {
                return Ok(answer);
            }
        }
        // If `read` is gone, the owner called it and then lost the run before it could commit.
        let read = lock(&read).take().ok_or(Rejection::OwnedElsewhere)?;
        Ok(read(&stored_runs::read_to_show(&self.host, principal, id).await?, None))
    }

    pub(super) async fn with_thread<T: Send + 'static>(
        &self,
        principal: &str,
        thread: &ThreadId,
        read: impl FnOnce(&Run, Option<&RunHandle>) -> T + Send + 'static,
    ) -> Result<T, Rejection> {
        let no = thread.no;
        match self.with_run(principal, &thread.run, move |run, live| run.get(no).map(|_| read(run, live))).await {
            Ok(Some(answer)) => Ok(answer),
            Ok(None) | Err(Rejection::RunNotFound) => Err(Refusal::UnknownThread.into()),
            Err(other) => Err(other),
        }
    }

    /// The run's row in the store. `None` also if it is another principal's.
    pub(super) async fn stored_run(&self, principal: &str, id: &RunId) -> Result<Option<StoredRun>, StoreError> {
        Ok(self.store().find(id).await?.filter(|stored| stored.principal == principal))
    }

    pub async fn principal_of(&self, id: &RunId) -> Result<Option<String>, Rejection> {
        let of_live = lock(&self.live).get(id).map(|live| live.principal.to_string());
        if of_live.is_some() { Ok(of_live) } else { Ok(self.store().find(id).await?.map(|stored| stored.principal)) }
    }

    /// The run as ListRuns shows it, but for its usage and whether it is parked.
    pub async fn summary_of(&self, id: &RunId) -> Result<Option<proto::Run>, Rejection> {
        let decode = |stored: StoredRun| prost::Message::decode(&*stored.summary).map_err(StoreError::from);
        Ok(self.store().find(id).await?.map(decode).transpose()?)
    }

    pub async fn list_runs(&self, query: RunQuery) -> Result<Vec<proto::Run>, Rejection> {
        Ok(self.host.store.list(query).await?)
    }

    /// The request of the `llm_call` numbered `call`, as JSON. Any replica can read it, since it comes from the store
    /// alone.
    pub async fn prompt(&self, principal: &str, run: &RunId, call: u64) -> Result<String, Rejection> {
        if self.principal_of(run).await?.is_none_or(|owner| owner != principal) {
            return Err(Rejection::RunNotFound);
        }
        let _slot = self.read_slot().await;
        crate::transcript::read_prompt(&*self.host.store, run, call).await
    }

    /// Looks `key` up on the blackboard, and then as the key of a `Reference`.
    pub async fn value(&self, principal: &str, run: &RunId, key: &str) -> Result<Value, Rejection> {
        let wanted = key.to_owned();
        let found = self.inspect(principal, run, move |run| run.value(&wanted).cloned()).await?;
        let _slot = self.read_slot().await;
        match found {
            Some(value) => Ok(values::resolve(&*self.host.store, value).await?),
            None if key == RECORDING_KEY => Err(Rejection::ValueNotFound(key.to_owned())),
            None => self.host.store.value(run, key).await?.ok_or_else(|| Rejection::ValueNotFound(key.to_owned())),
        }
    }
}
