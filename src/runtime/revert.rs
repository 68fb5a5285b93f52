//! Takes a merged change out of the user's folder, by the steps that brought it in: merge, log the intent, then write.

use std::sync::Arc;

use super::accept::{Log, Planned, ROOT, merge_with_folders, plan_writing, refuse_if_elsewhere, tree, write};
use super::host::Host;
use super::rejection::Rejection;
use crate::proto::{Change, ChangeState};
use crate::run::{Refusal, Run, RunId};
use crate::workspace::FolderLock;

/// Takes `roots` and `locks` from `lock_folders`. A conflict is not an error: the returned change is still merged.
pub async fn revert_locked(
    host: Arc<Host>,
    id: RunId,
    roots: Arc<[String]>,
    locks: Vec<FolderLock>,
) -> Result<Change, Rejection> {
    let log = Log::Ended(id.clone());
    let read = |run: &Run| {
        let work = run[ROOT].work();
        let begun = work.accepting.clone().filter(|begun| begun.reverts);
        Ok::<_, Refusal>((run.repository.clone(), run.revertible()?.clone(), begun, work.written.clone()))
    };
    let (repository, change, begun, written) = log.read(&host, read).await??;
    if change.state() == ChangeState::Reverted {
        return Ok(change);
    }
    refuse_if_elsewhere(&host, &repository).await?;
    let is_begun = begun.is_some();
    let planned = match begun {
        Some(begun) => Planned::Write(begun),
        None => {
            let written = written.ok_or(Refusal::OutOfTurn)?;
            match merge_with_folders(&host, &id, &roots, tree(&written.to)?, tree(&written.from)?).await? {
                Ok((now, merged)) => plan_writing(&host, &roots, now, merged, true).await?,
                Err(conflict) => conflict,
            }
        }
    };
    let _unbroken = host.drain_guard(&host.unowned).await;
    Ok(match planned {
        Planned::Write(reverting) => change.settled_as(&write(&host, &log, reverting, is_begun, roots, locks).await?),
        Planned::Conflict(conflict) => Change { state: ChangeState::Merged.into(), ..change.settled_as(&conflict) },
    })
}
