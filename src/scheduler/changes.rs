//! Accept, Revert and GetChange: what a caller may do with an ended thread's change.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;

use super::Scheduler;
use crate::proto::{Change, ChangeState};
use crate::run::{Refusal, Run, RunId, ThreadId};
use crate::runtime::{
    CopyLocation, Log, ROOT, Rejection, RunHandle, accept_locked, lock_folders, refuse_if_elsewhere, revert_locked,
    tree,
};
use crate::workspace::{Binaries, FolderLock};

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
            // It has finished a Revert that had been cut off.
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
        // The steps that it shares with Accept refuse in the words of that.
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

    /// The thread's change as a patch, in an unnamed temporary file, since it can be as large as the workspace.
    pub async fn patch(&self, principal: &str, thread: &ThreadId) -> Result<File, Rejection> {
        let no = thread.no;
        let find = move |run: &Run, live: Option<&RunHandle>| {
            let change = run[no].result()?.change.as_ref()?;
            Some((
                run.repository.clone(),
                run[no].work().base.clone(),
                change.tree.clone(),
                CopyLocation::of(run, no),
                live.map(|owner| owner.working_copies.clone()),
            ))
        };
        let (repository, base, frozen, location, working_copies) =
            self.with_thread(principal, thread, find).await?.ok_or(Rejection::NoChange)?;
        refuse_if_elsewhere(&self.host, &repository).await?;
        let mut spool = self.host.workspaces.spool()?;
        let locked = working_copies.unwrap_or_default().lock(&self.host.workspaces, location).await;
        let written = locked.work(move |working_copy, repository| {
            let last = if frozen.is_empty() { working_copy.close(repository)? } else { tree(&frozen)? };
            let from = repository.as_seen(tree(&base)?, &working_copy.roots)?;
            let to = repository.as_seen(last, &working_copy.roots)?;
            let mut out = BufWriter::new(&mut spool);
            repository.write_patch(from, to, Binaries::Encoded, &mut out)?;
            out.flush()?;
            drop(out);
            spool.rewind()?;
            Ok(spool)
        });
        Ok(written.await.map_err(|error| crate::store::StoreError::Unavailable(error.to_string()))?.0)
    }
}
