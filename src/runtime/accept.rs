//! Brings a root's change into the user's folder: lock, merge, check again if need be, log the intent, then write.

use std::sync::Arc;

use super::commands::CommandOrder;
use super::handle::{Decided, RunHandle};
use super::host::Host;
use super::rejection::Rejection;
use super::slots::RunQueues;
use super::stored_runs;
use super::working_copies::{CopyLocation, WorkingCopies};
use crate::proto::{Accepting, Change, ChangeSettled, ChangeState, Check, Need};
use crate::run::{Command, Permit, Refusal, Run, RunId, ThreadNo};
use crate::store::{Append, Extras};
use crate::util::blocking;
use crate::workspace::{FilesError, FolderLock, Merge, Output, Repository, Tree, Workspaces};

pub const ROOT: ThreadNo = ThreadNo::ROOT;

/// How an Accept reaches the run's log: through the owner of a live run, or directly in the store. An ended run has no
/// owner, so concurrent writers are kept apart by the folder lock and by the `seq` that each append expects.
pub enum Log {
    Live(RunHandle),
    Ended(RunId),
}

/// What an Accept needs from the run's state.
struct Facts {
    change: Change,
    begun: Option<Accepting>,
    /// The checks that were run, each with the rights that its author has now, or why policy refuses it.
    checks: Vec<(Check, Result<Permit, String>)>,
    location: CopyLocation,
}

impl From<FilesError> for Rejection {
    fn from(error: FilesError) -> Self {
        Refusal::NotAcceptable(error.to_string()).into()
    }
}

impl Log {
    pub(super) async fn read<T: Send + 'static>(
        &self,
        host: &Host,
        read: impl FnOnce(&Run) -> T + Send + 'static,
    ) -> Result<T, Rejection> {
        match self {
            Self::Live(owner) => owner.inspect(read).await.map_err(|_| Rejection::ShuttingDown),
            Self::Ended(id) => Ok(read(&stored_runs::rebuild(host, id, drop).await?)),
        }
    }

    async fn settle(&self, host: &Host, settled: &ChangeSettled) -> Result<(), Rejection> {
        self.write(host, Command::SettleChange { author: ROOT, key: String::new(), settled: settled.clone() }).await
    }

    async fn write(&self, host: &Host, command: Command) -> Result<(), Rejection> {
        match self {
            Self::Live(owner) => {
                Ok(owner.submit(command.into(), |_: Decided| ()).await.map_err(|_| Rejection::ShuttingDown)??)
            }
            Self::Ended(id) => {
                let mut run = stored_runs::rebuild(host, id, drop).await?;
                let mut records = Vec::new();
                run.handle([command], host.clock.now(), &mut records)?;
                let append = Append {
                    run: id.clone(),
                    summary: Some(run.summary()),
                    usage: None,
                    principal: run.principal,
                    records,
                    extras: Extras::default(),
                };
                Ok(host.store.append(Arc::new(append)).await?)
            }
        }
    }
}

fn facts(run: &Run) -> Result<Facts, Refusal> {
    if let Some(why) = &run.too_new {
        return Err(Refusal::NotAcceptable(why.clone()));
    }
    let root = &run[ROOT];
    let work = root.work();
    // An Accept that has begun to write is finished, even if policy would now refuse it.
    let begun = work.frozen.as_ref().filter(|_| work.is_past_cancelling());
    let mut change = begun.map_or_else(|| run.acceptable(ROOT), Ok)?.clone();
    change.state = root.result().and_then(|result| result.change.as_ref()).map_or(change.state, |now| now.state);
    change.state = work.accepted.as_ref().map_or(change.state, |settled| settled.state);
    let with_permit = |check: Check| {
        let same = |(inherited, _): &&(Check, _)| inherited.command == check.command;
        let need = match work.inherited_checks.iter().find(same).and_then(|(_, author)| *author) {
            Some(author) => Need::of_tool("shell", author),
            None => Need { trusted: true, ..Need::of_tool("shell", ROOT) },
        };
        (check, run.permit(&need))
    };
    let passed = work.verification.iter().flat_map(|verification| &verification.checks);
    let checks = passed.filter_map(|result| result.check.clone()).map(with_permit).collect();
    Ok(Facts { change, begun: work.accepting.clone(), checks, location: CopyLocation::of(run, ROOT) })
}

pub fn tree(hash: &str) -> Result<Tree, FilesError> {
    Ok(hash.parse()?)
}

/// Refuses unless `repository` is the identity of this server's repository of snapshots.
pub async fn refuse_if_elsewhere(host: &Host, repository: &str) -> Result<(), Rejection> {
    if repository == host.repository_identity().await? {
        return Ok(());
    }
    Err(Refusal::NotAcceptable("its files are in a data folder that this server does not have".into()).into())
}

/// Locks the run's workspace folders, queueing behind earlier Accepts. Returns the roots' names and the locks.
pub async fn lock_folders(host: &Host, log: &Log) -> Result<(Arc<[String]>, Vec<FolderLock>), Rejection> {
    let roots: Arc<[String]> = log.read(host, |run| run[ROOT].assignment.roots().into()).await?;
    let locks = host.workspaces.lock_originals(&roots).await?;
    Ok((roots, locks))
}

pub async fn accept_root(host: Arc<Host>, log: Log) -> Result<Change, Rejection> {
    let (roots, locks) = lock_folders(&host, &log).await?;
    accept_locked(host, log, roots, locks).await
}

/// Takes `roots` and `locks` from `lock_folders`. A conflict is not an error: it is the state of the returned change.
pub async fn accept_locked(
    host: Arc<Host>,
    log: Log,
    roots: Arc<[String]>,
    locks: Vec<FolderLock>,
) -> Result<Change, Rejection> {
    let queues = if let Log::Live(owner) = &log { owner.queues.clone() } else { host.unowned.clone() };
    refuse_if_elsewhere(&host, &log.read(&host, |run| run.repository.clone()).await?).await?;
    let facts = log.read(&host, facts).await??;
    let planned = match facts.begun.clone() {
        Some(begun) => Planned::Write(begun),
        None if facts.change.state() == ChangeState::Merged => return Ok(facts.change),
        None => plan(&host, &queues, &roots, &facts).await?,
    };
    if let Log::Ended(id) = &log {
        let files = host.workspaces.clone();
        let id = id.clone();
        blocking::always(move || files.clear_after_checks(id.as_str())).await;
    }
    let _unbroken = host.drain_guard(&queues).await;
    let settled = match planned {
        Planned::Conflict(conflict) => {
            log.settle(&host, &conflict).await?;
            conflict
        }
        Planned::Write(accepting) => write(&host, &log, accepting, facts.begun.is_some(), roots, locks).await?,
    };
    Ok(facts.change.settled_as(&settled))
}

/// Logs the intent unless that `is_begun`, writes the user's folders, and logs what came of it.
pub(super) async fn write(
    host: &Host,
    log: &Log,
    accepting: Accepting,
    is_begun: bool,
    roots: Arc<[String]>,
    locks: Vec<FolderLock>,
) -> Result<ChangeSettled, Rejection> {
    if !is_begun {
        log.write(host, Command::BeginAccepting(accepting.clone())).await?;
    }
    let from = tree(&accepting.from)?;
    let to = tree(&accepting.to)?;
    let locks = Arc::new(locks);
    let held = locks.clone();
    let write = move |files: &Workspaces, repository: &Repository| {
        // The folders stay locked until the last write, even if nobody waits for it.
        let _locks = held;
        files.write_originals(repository, from, to, &roots, Some(&accepting.private_modes))
    };
    let conflicts = host.workspaces.work(write).await?;
    let state = if accepting.reverts { ChangeState::Reverted } else { ChangeState::Merged };
    let settled = ChangeSettled { state: state.into(), tree: accepting.to, conflicts, ..ChangeSettled::default() };
    log.settle(host, &settled).await.map(|()| settled)
}

pub(super) enum Planned {
    Write(Accepting),
    /// Nothing can be written, and this says why.
    Conflict(ChangeSettled),
}

fn conflict(conflicts: Vec<String>, reason: impl Into<String>) -> Planned {
    let state = ChangeState::Conflict.into();
    Planned::Conflict(ChangeSettled { state, conflicts, reason: reason.into(), ..ChangeSettled::default() })
}

/// Merges the step from `base` to `theirs` with the user's folders, as they are `now`.
pub(super) async fn merge_with_folders(
    host: &Host,
    run: &RunId,
    roots: &Arc<[String]>,
    now: Tree,
    base: Tree,
    theirs: Tree,
) -> Result<Result<Tree, Planned>, FilesError> {
    let run = run.clone();
    let roots = roots.clone();
    let merging = host.workspaces.work(move |_, repository| repository.merge(run.as_str(), base, now, theirs, &roots));
    let why = "the same lines were changed in the folder meanwhile, or a file that is too large to merge by lines";
    Ok(match merging.await? {
        Merge::Clean(merged) => Ok(merged),
        Merge::Conflicts(paths) => Err(conflict(paths, why)),
    })
}

/// Sees that the folders can be taken from `now` to `merged`, and that both trees would outlast a power cut.
pub(super) async fn plan_writing(
    host: &Host,
    roots: &Arc<[String]>,
    now: Tree,
    merged: Tree,
) -> Result<Planned, FilesError> {
    let roots = roots.clone();
    let look = move |files: &Workspaces, repository: &Repository| {
        files.sync_trees()?;
        let in_the_way = files.write_originals(repository, now, merged, &roots, None)?;
        if !in_the_way.is_empty() {
            return Ok(conflict(in_the_way, "other files are in the way, or their folders cannot be written"));
        }
        let private_modes = files.private_modes(repository, now, merged, &roots)?;
        Ok(Planned::Write(Accepting { from: now.to_string(), to: merged.to_string(), reverts: false, private_modes }))
    };
    host.workspaces.work(look).await
}

async fn plan(host: &Host, queues: &RunQueues, roots: &Arc<[String]>, facts: &Facts) -> Result<Planned, FilesError> {
    let theirs = tree(&facts.change.tree)?;
    let run = &facts.location.thread.run;
    let (now, _) = host.workspaces.snapshot_originals(run.as_str(), roots).await?;
    let merged = match merge_with_folders(host, run, roots, now, tree(&facts.change.base)?, theirs).await? {
        Ok(merged) => merged,
        Err(conflict) => return Ok(conflict),
    };
    for (check, permit) in facts.checks.iter().filter(|_| merged != theirs) {
        let command = &check.command;
        let order = match permit {
            Ok(permit) => CommandOrder::of_check(check, permit.clone(), host.limits.check_s),
            Err(why) => {
                return Ok(conflict(
                    Vec::new(),
                    format!("the folder has changed, and `{command}` cannot run again: {why}"),
                ));
            }
        };
        let _caches = host.workspaces.lock_check_caches(roots).await?;
        let locked = Arc::<WorkingCopies>::default().lock(&host.workspaces, facts.location.clone()).await;
        let (sandbox, copy) = locked.throwaway(merged, ()).await?;
        let _slot = host.command_slot(queues).await;
        let _unbroken = host.drain_guard(queues).await;
        let ended = order.run(&sandbox, &Output::new(host.limits.tool_output_bytes.0), std::future::pending()).await?;
        blocking::always(move || drop((sandbox, copy))).await;
        if ended.exit_code != Some(0) {
            let output = crate::util::text::last_bytes(&ended.output, 2000);
            return Ok(conflict(
                Vec::new(),
                format!("the folder has changed, and with those changes `{command}` fails:\n{output}"),
            ));
        }
    }
    plan_writing(host, roots, now, merged).await
}
