//! Accept and Revert: merging an ended root's change into the user's folder, and taking it out again.

use std::sync::Arc;

use super::Scheduler;
use crate::proto::{Change, ChangeState};
use crate::run::{Refusal, Run, RunId};
use crate::runtime::{Log, ROOT, Rejection, accept_locked, lock_folders, revert_locked};
use crate::workspace::FolderLock;

impl Scheduler {
    pub async fn accept(&self, principal: &str, id: &RunId, tree: String) -> Result<Change, Rejection> {
        self.check_ready()?;
        let names_it = move |run: &Run| match run[ROOT].result().map(|result| &result.change) {
            None => Err("the run has not ended"),
            Some(Some(change)) if change.tree != tree && change.state() != ChangeState::Withheld => {
                Err("that is not its tree")
            }
            Some(_) => Ok(()),
        };
        self.inspect(principal, id, names_it).await?.map_err(|why| Refusal::NotAcceptable(why.into()))?;
        let (roots, locks) = self.lock_folders_of(principal, id).await?;
        // Until here, a caller who disconnects cancels the Accept. The rest is a task, so that it cannot stop half way.
        let accepting = tokio::spawn(accept_locked(self.host.clone(), Log::Ended(id.clone()), roots, locks));
        match accepting.await.map_err(|_| Rejection::ShuttingDown)?? {
            // The task found a Revert that had been cut off, and finished that instead.
            change if change.state() == ChangeState::Reverted => {
                Err(Refusal::NotAcceptable("it has been reverted".into()).into())
            }
            change => Ok(change),
        }
    }

    pub async fn revert(&self, principal: &str, id: &RunId) -> Result<Change, Rejection> {
        self.check_ready()?;
        if !self.inspect(principal, id, Run::has_ended).await? {
            return Err(Refusal::NotRevertible("the run has not ended".into()).into());
        }
        let reverted = async {
            let (roots, locks) = self.lock_folders_of(principal, id).await?;
            let reverting = tokio::spawn(revert_locked(self.host.clone(), id.clone(), roots, locks));
            reverting.await.map_err(|_| Rejection::ShuttingDown)?
        };
        // The steps that Revert shares with Accept refuse with `NotAcceptable`.
        reverted.await.map_err(|rejection| match rejection {
            Rejection::Refused(Refusal::NotAcceptable(why)) => Refusal::NotRevertible(why).into(),
            other => other,
        })
    }

    /// Waits for the turn of an ended run to write its folders.
    async fn lock_folders_of(
        &self,
        principal: &str,
        id: &RunId,
    ) -> Result<(Arc<[String]>, Vec<FolderLock>), Rejection> {
        // If the run has just ended, wait for its owner to exit: it would not see the events appended here.
        if let Some(live) = self.live_run(principal, id) {
            live.handle.inbox.closed().await;
        }
        let log = Log::Ended(id.clone());
        let mut health = self.health();
        tokio::select! {
            locked = lock_folders(&self.host, &log) => locked,
            _ = health.wait_for(|health| health.draining) => Err(Rejection::ShuttingDown),
        }
    }
}
