//! The change that an earlier run of the conversation left unmerged. The next root starts from it, as its transcript
//! says that those files were written.

use std::sync::Arc;

use super::Context;
use crate::failure::{Category, Failure};
use crate::proto::{Assignment, Change, ChangeState, FilesOpened, TakenOver};
use crate::run::{Run, ThreadNo};
use crate::runtime::{CopyLocation, ROOT, Rejection, WorkingCopies, stored_runs};
use crate::store::StoreError;
use crate::util::text::clip;
use crate::workspace::{Repository, Tree, WorkingCopy};

/// The most checks, and the most criteria, that a change can gather from message to message.
const MAX_TERMS: usize = 64;
/// How many earlier goals a reviewer is shown, and how much of each.
const MAX_GOALS: usize = 16;
const GOAL_CHARS: usize = 2000;
const PATHS_CHARS: usize = 2000;

/// The files that a root starts from. `users` is the user's folder as it is now.
pub async fn take_over(cx: &Context, users: Tree) -> Result<(FilesOpened, TakenOver), Failure> {
    let mut opened = FilesOpened { tree: users.to_string(), ..FilesOpened::default() };
    let mut taken = TakenOver::default();
    let Some(earlier) = last_run_with_files(cx, &mut taken.notices).await? else { return Ok((opened, taken)) };
    if earlier[ROOT].work().accepted.as_ref().is_some_and(|settled| settled.state() == ChangeState::Reverted) {
        taken.notices.push("the user has taken the last merged change back, so its edits are gone".to_owned());
    }
    let Some((author, change)) = unmerged_in(&earlier) else { return Ok((opened, taken)) };
    if cx.inspect(|run, _| discards_change(run)).await? {
        taken.notices.push("the unmerged change of earlier messages was discarded, so its edits are gone".to_owned());
        return Ok((opened, taken));
    }

    let (tree, lost) = merge_with(cx, users, &earlier, author, change).await?;
    if !lost.is_empty() {
        let paths = clip(&lost.join(", "), PATHS_CHARS);
        taken.notices.push(format!("the user's newer edits replace the unmerged ones in {paths}"));
    }
    if tree != users {
        cx.note(format!("it started from the unmerged change of run {}", earlier.id));
        opened = FilesOpened { tree: tree.to_string(), base: opened.tree, from_run_id: earlier.id.to_string() };
        taken = TakenOver { notices: taken.notices, ..terms_of(cx, &earlier)? };
    }
    Ok((opened, taken))
}

fn discards_change(run: &Run) -> bool {
    run.conversation.as_ref().is_some_and(|conversation| conversation.discards_change)
}

/// The user's files with the change, and the paths in which the change gave way to them.
async fn merge_with(
    cx: &Context,
    users: Tree,
    earlier: &Run,
    author: ThreadNo,
    change: &Change,
) -> Result<(Tree, Vec<String>), Failure> {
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
        repository.merge_for_ours(run, base, users, repository.keep(run, tree)?, &working_copy.roots)
    };
    let locked = Arc::<WorkingCopies>::default().lock(&cx.host().workspaces, CopyLocation::of(earlier, author)).await;
    Ok(locked.work(merge).await?.0)
}

/// The newest run of the branch that opened the same workspaces.
async fn last_run_with_files(cx: &Context, notices: &mut Vec<String>) -> Result<Option<Run>, Failure> {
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
        if unmerged_in(&run).is_some() && notices.is_empty() {
            notices.push(format!("the unmerged change of run {id} is left out, since that had other workspaces"));
        }
        next = run.after().filter(|_| !discards_change(&run)).cloned();
    }
    Ok(None)
}

/// The root, and each child that had the conversation when its parent ended.
fn last_holders(run: &Run) -> impl Iterator<Item = ThreadNo> {
    std::iter::successors(Some(ROOT), |no| {
        let child = run[*no].children.spawned().filter(|child| run[*child].took_over).last();
        child.filter(|child| run[*child].result().is_some_and(|result| !result.handed_back))
    })
}

/// The files of a child that had the conversation at the end are newer than its parent's, unless they were merged.
fn unmerged_in(run: &Run) -> Option<(ThreadNo, &Change)> {
    let changes = last_holders(run).filter_map(|no| Some((no, run[no].result()?.change.as_ref()?)));
    changes.filter(|(_, change)| !change.was_merged()).last()
}

fn terms_of(cx: &Context, earlier: &Run) -> Result<TakenOver, Failure> {
    let Assignment { goal, checks, criteria, risk, review, .. } = Assignment::clone(&earlier[ROOT].assignment);
    let mut assignment = Assignment { checks, criteria, risk, review, ..Assignment::default() };
    let before = earlier[ROOT].work().taken_over.as_deref().cloned().unwrap_or_default();
    let mut taken = TakenOver { goals: before.goals, refusal: before.refusal, ..TakenOver::default() };
    taken.goals.push(clip(&goal, GOAL_CHARS));
    taken.goals.drain(..taken.goals.len().saturating_sub(MAX_GOALS));

    for work in last_holders(earlier).map(|no| earlier[no].work()) {
        if let Some(review) = work.verification.as_ref().and_then(|verified| verified.review.as_ref()) {
            taken.refusal = if review.approved { String::new() } else { review.reasons.clone() };
        }
        for (check, author) in work.inherited_checks.clone() {
            match author {
                None => assignment.checks.push(check),
                Some(ROOT) => taken.model_checks.push(check),
                // It may run only with its author's rights, and this run has no thread that has those.
                Some(author) => {
                    let path = &earlier[author].path;
                    cx.note(format!(
                        "the check `{}` of {path} cannot run again, so a reviewer judges it",
                        check.command
                    ));
                    assignment.criteria.push(format!("this command would exit 0: {}", check.command));
                    assignment.review = true;
                }
            }
        }
    }
    if (assignment.checks.len() + taken.model_checks.len()).max(assignment.criteria.len()) > MAX_TERMS {
        let message = format!("the unmerged change has over {MAX_TERMS} checks or criteria; accept it, or discard it");
        return Err(Failure::new(Category::Acceptance, "too_many_terms", message));
    }
    Ok(TakenOver { assignment: Some(assignment), ..taken })
}
