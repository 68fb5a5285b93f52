//! The change that an earlier run of the conversation left unmerged. The next root starts from it, as its transcript
//! says that those files were written.

use std::sync::Arc;

use super::Context;
use crate::failure::{Category, Failure};
use crate::proto::{Assignment, Change, ChangeState, FilesOpened, TakenOver};
use crate::run::{Run, ThreadNo};
use crate::runtime::{CopyLocation, ROOT, Rejection, WorkingCopies, stored_runs};
use crate::store::StoreError;
use crate::workspace::{Merge, Repository, Tree, WorkingCopy};

/// The files that a root starts from, where they are not just the user's. `users` is the user's folder as it is now.
pub async fn take_over(cx: &Context, users: Tree) -> Result<Option<(FilesOpened, TakenOver)>, Failure> {
    let Some(earlier) = last_run_with_files(cx).await? else { return Ok(None) };
    let Some((author, change)) = unmerged_in(&earlier) else { return Ok(None) };
    if earlier.repository != cx.host().repository_identity().await? {
        let message = format!("the unmerged change of run {} is in a data folder that this server lacks", earlier.id);
        return Err(Failure::new(Category::Dependency, "files_elsewhere", message));
    }

    let run = cx.thread.id.run.clone();
    let base = earlier[ROOT].work().base.clone();
    let frozen = change.tree.clone();
    let merge = move |working_copy: &mut WorkingCopy, repository: &Repository| {
        let run = run.as_str();
        let base = repository.keep(run, base.parse()?)?;
        // A thread that was stopped has no frozen tree.
        let tree = if frozen.is_empty() { working_copy.close(repository)? } else { frozen.parse()? };
        let tree = repository.keep(run, tree)?;
        Ok((base, tree, repository.merge(run, base, users, tree, &working_copy.roots)?))
    };
    let locked = Arc::<WorkingCopies>::default().lock(&cx.host().workspaces, CopyLocation::of(&earlier, author)).await;
    let (base, tree) = match locked.work(merge).await?.0 {
        (_, _, Merge::Clean(merged)) if merged == users => return Ok(None),
        (_, _, Merge::Clean(merged)) => (users, merged),
        (base, tree, Merge::Conflicts(paths)) => {
            cx.note(format!(
                "the folder's newer edits conflict with the unmerged change in {}, so the run does not see them",
                paths.join(", ")
            ));
            (base, tree)
        }
    };
    cx.note(format!("it started from the unmerged change of run {}", earlier.id));
    let opened = FilesOpened { tree: tree.to_string(), base: base.to_string(), from_run_id: earlier.id.to_string() };
    Ok(Some((opened, terms_of(cx, &earlier))))
}

/// The newest run of the branch that opened the same workspaces.
async fn last_run_with_files(cx: &Context) -> Result<Option<Run>, Failure> {
    let mut next = cx.conversation().after().cloned();
    while let Some(id) = next {
        let rebuild = || async {
            stored_runs::rebuild(cx.host(), &id, drop).await.map_err(|rejection| match rejection {
                Rejection::Store(error) => error,
                other => StoreError::Damaged(other.to_string()),
            })
        };
        let run = cx.read_store(rebuild).await?;
        if run[ROOT].assignment.roots() == cx.assignment().roots() && !run[ROOT].work().base.is_empty() {
            return Ok(Some(run));
        }
        if unmerged_in(&run).is_some() {
            cx.note(format!("it does not start from the unmerged change of run {id}, which had other workspaces"));
        }
        next = run.after().cloned();
    }
    Ok(None)
}

/// The files of a child that had the conversation at the end are newer than its parent's, unless they were merged.
fn unmerged_in(run: &Run) -> Option<(ThreadNo, &Change)> {
    let last_holder = |no: &ThreadNo| {
        let child = run[*no].children.spawned().filter(|child| run[*child].took_over).last();
        child.filter(|child| run[*child].result().is_some_and(|result| !result.handed_back))
    };
    let holders = std::iter::successors(Some(ROOT), last_holder);
    let changes = holders.filter_map(|no| Some((no, run[no].result()?.change.as_ref()?)));
    changes.filter(|(_, change)| change.state() != ChangeState::Merged).last()
}

fn terms_of(cx: &Context, earlier: &Run) -> TakenOver {
    let Assignment { checks, criteria, risk, review, .. } = Assignment::clone(&earlier[ROOT].assignment);
    let mut assignment = Assignment { checks, criteria, risk, review, ..Assignment::default() };
    let mut model_checks = Vec::new();
    for (check, author) in earlier[ROOT].work().inherited_checks.clone() {
        match author {
            None => assignment.checks.push(check),
            Some(ROOT) => model_checks.push(check),
            // It may run only with its author's rights, and this run has no thread that has those.
            Some(author) => {
                cx.note(format!("the check `{}` of {} is not run again", check.command, earlier[author].path));
            }
        }
    }
    TakenOver { assignment: Some(assignment), model_checks }
}
