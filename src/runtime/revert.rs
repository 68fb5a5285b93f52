//! Takes a merged change out of the user's folder, by the steps that brought it in: merge, log the intent, then write.

use std::sync::Arc;

use super::accept::{Log, Planned, ROOT, merge_with_folders, plan_writing, refuse_if_elsewhere, tree, write};
use super::host::Host;
use super::rejection::Rejection;
use crate::proto::{Accepting, Change, ChangeState};
use crate::run::{Refusal, Run, RunId};
use crate::workspace::{FilesError, FolderLock};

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
        None => plan(&host, &id, &roots, *written.ok_or(Refusal::OutOfTurn)?).await?,
    };
    let _unbroken = host.drain_guard(&host.unowned).await;
    Ok(match planned {
        Planned::Write(reverting) => change.settled_as(&write(&host, &log, reverting, is_begun, roots, locks).await?),
        Planned::Conflict(conflict) => Change { state: ChangeState::Merged.into(), ..change.settled_as(&conflict) },
    })
}

async fn plan(host: &Host, run: &RunId, roots: &Arc<[String]>, written: Accepting) -> Result<Planned, FilesError> {
    let before = tree(&written.from)?;
    let after = tree(&written.to)?;
    let (now, _) = host.workspaces.snapshot_originals_with(run.as_str(), roots, Some([before, after])).await?;
    let planned = match merge_with_folders(host, run, roots, now, after, before).await? {
        Ok(merged) => plan_writing(host, roots, now, merged).await?,
        Err(conflict) => conflict,
    };
    Ok(match planned {
        Planned::Write(back) => {
            Planned::Write(Accepting { reverts: true, private_modes: written.private_modes, ..back })
        }
        conflict => conflict,
    })
}
