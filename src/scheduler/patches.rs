//! GetChange. A patch is written to an unnamed temporary file, since it can be as large as the workspace.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::sync::Arc;

use super::Scheduler;
use crate::run::{Run, ThreadId, ThreadNo};
use crate::runtime::{CopyLocation, Rejection, RunHandle, WorkingCopies, refuse_if_elsewhere, stored_runs, tree};
use crate::store::StoreError;
use crate::workspace::{Binaries, FilesError, Repository, Tree};

/// Where to find the change of a thread that has ended.
struct EndedChange {
    repository: String,
    base: String,
    /// The tree that was verified. If this is empty, the change is still only in the thread's working copy.
    frozen: String,
    location: CopyLocation,
    /// Set while the run has an owner.
    working_copies: Option<Arc<WorkingCopies>>,
}

impl Scheduler {
    /// The whole change of a thread that has ended.
    pub async fn patch(&self, principal: &str, thread: &ThreadId) -> Result<File, Rejection> {
        let no = thread.no;
        let find = move |run: &Run, live: Option<&RunHandle>| {
            let change = run[no].result()?.change.as_ref()?;
            Some(EndedChange {
                repository: run.repository.clone(),
                base: run[no].work().base.clone(),
                frozen: change.tree.clone(),
                location: CopyLocation::of(run, no),
                working_copies: live.map(|owner| owner.working_copies.clone()),
            })
        };
        let EndedChange { repository, base, frozen, location, working_copies } =
            self.with_thread(principal, thread, find).await?.ok_or(Rejection::NoChange)?;
        refuse_if_elsewhere(&self.host, &repository).await?;
        let spool = self.host.workspaces.spool()?;
        let locked = working_copies.unwrap_or_default().lock(&self.host.workspaces, location).await;
        let written = locked.work(move |working_copy, repository| {
            let last = if frozen.is_empty() { working_copy.close(repository)? } else { tree(&frozen)? };
            write_patch(repository, tree(&base)?, last, &working_copy.roots, spool)
        });
        Ok(written.await.map_err(unavailable)?.0)
    }

    /// What changed in a thread's files after the event `after_seq`, up to `at_seq`. It reads only trees that the log
    /// names, so it never waits for a command that is working on the copy.
    pub async fn patch_between(
        &self,
        principal: &str,
        thread: &ThreadId,
        after_seq: u64,
        at_seq: u64,
    ) -> Result<File, Rejection> {
        let no = thread.no;
        let last_seq = self.with_thread(principal, thread, |run, _| run.last_seq).await?;
        if at_seq > last_seq {
            return Err(Rejection::SeqPastEnd(last_seq));
        }
        let slot = self.read_slot().await;
        let mut run = Run::new(thread.run.clone(), self.host.bounds());
        stored_runs::read_up_to(&self.host, &mut run, after_seq).await?;
        let before = files_of(&run, no)?;
        stored_runs::read_up_to(&self.host, &mut run, at_seq).await?;
        drop(slot);
        let after = files_of(&run, no)?.ok_or(Rejection::NoChangeThen)?;
        let before = before.unwrap_or_else(|| run[no].work().base.clone());
        if before == after {
            return Err(Rejection::NoChangeThen);
        }
        refuse_if_elsewhere(&self.host, &run.repository).await?;
        let roots = run[no].assignment.roots().to_vec();
        let spool = self.host.workspaces.spool()?;
        let write =
            move |_: &_, repository: &Repository| write_patch(repository, tree(&before)?, tree(&after)?, &roots, spool);
        self.host.workspaces.work(write).await.map_err(unavailable)
    }
}

/// The tree of a thread's files at the run's last event. `None` until the thread has opened any.
fn files_of(run: &Run, no: ThreadNo) -> Result<Option<String>, Rejection> {
    let Some(work) = run.get(no).map(|thread| thread.work()) else { return Ok(None) };
    if work.is_last_tree_stale {
        return Err(Rejection::FilesNotRecorded(run.last_seq));
    }
    Ok(Some(work.last_tree.clone()).filter(|tree| !tree.is_empty()))
}

fn write_patch(
    repository: &Repository,
    from: Tree,
    to: Tree,
    roots: &[String],
    mut spool: File,
) -> Result<File, FilesError> {
    let mut out = BufWriter::new(&mut spool);
    repository.write_patch(
        repository.as_seen(from, roots)?,
        repository.as_seen(to, roots)?,
        Binaries::Encoded,
        &mut out,
    )?;
    out.flush()?;
    drop(out);
    spool.rewind()?;
    Ok(spool)
}

fn unavailable(error: FilesError) -> Rejection {
    StoreError::Unavailable(error.to_string()).into()
}
