//! A thread's files: opening them, working on them, and merging changes.

use std::sync::Arc;

use futures::FutureExt;

use super::children::Child;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use super::tool_outcome::ToolOutcome;
use super::{Context, stopped};
use crate::failure::{ACCEPT_INTERRUPTED, Category, Failure};
use crate::proto::{ChangeSettled, ChangeState, Detail, Event, FilesOpened, Kind, Record};
use crate::run::{Command, Run, ThreadNo};
use crate::runtime::{CopyLocation, LockedCopy, Log, accept_root};
use crate::workspace::{CommandDir, FilesError, LeftOut, Merge, Repository, Sandbox, TempFolder, WorkingCopy};

/// Where the files that a thread starts from are to be found.
enum StartingFiles {
    /// The log has them from before a restart, or from the source of a fork.
    AlreadyOpened,
    UnderReview(String),
    OfParent(ThreadNo),
    OfUser,
}

impl StartingFiles {
    fn of(run: &Run, no: ThreadNo) -> Self {
        let thread = &run[no];
        if !thread.work().base.is_empty() {
            return Self::AlreadyOpened;
        }
        match thread.reviews.clone().filter(|tree| !tree.is_empty()) {
            Some(tree) => Self::UnderReview(tree),
            None => thread.parent.map_or(Self::OfUser, Self::OfParent),
        }
    }
}

/// A thread's files.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn files(&self) -> Files<'_> {
        Files { cx: self }
    }
}

impl Files<'_> {
    async fn lock_copy_of(self, no: ThreadNo) -> Result<LockedCopy, Failure> {
        let location = self.cx.inspect(move |run, _| CopyLocation::of(run, no)).await?;
        Ok(self.cx.thread.owner.working_copies.lock(&self.cx.thread.host.workspaces, location).await)
    }

    pub async fn lock_copy(self) -> Result<LockedCopy, Failure> {
        self.lock_copy_of(self.cx.no()).await
    }

    /// Runs blocking `work` on the locked copy. The thread does not end before `work` does, even if it is cancelled.
    pub async fn with_copy<T: Send + 'static>(
        self,
        locked: LockedCopy,
        work: impl FnOnce(&mut WorkingCopy, &Repository) -> Result<T, FilesError> + Send + 'static,
    ) -> Result<(T, LockedCopy), Failure> {
        let alive = self.cx.thread.clone();
        Ok(locked.work(move |working_copy, repository| work(working_copy, repository).inspect(|_| drop(alive))).await?)
    }

    /// The thread's files on disk, which nothing else touches while the lock is held.
    pub async fn command_dir(self, to_write: bool) -> Result<(CommandDir, LockedCopy), Failure> {
        Ok(self.lock_copy().await?.dir(to_write, self.cx.thread.clone()).await?)
    }

    /// As [`Self::command_dir`], made ready for commands.
    pub async fn sandbox(self, to_write: bool) -> Result<(Arc<Sandbox>, LockedCopy), Failure> {
        let skills = self.cx.host().settings().skill_folders.clone();
        Ok(self.lock_copy().await?.sandbox(to_write, skills, self.cx.thread.clone()).await?)
    }

    /// A fresh copy of `tree` for one check.
    pub async fn throwaway(self, tree: &str) -> Result<(Arc<Sandbox>, TempFolder), Failure> {
        Ok(self.lock_copy().await?.throwaway(crate::runtime::tree(tree)?, self.cx.thread.clone()).await?)
    }

    /// Adds the hash of the thread's files to the outcome of a call that could change them, and tells the model of new files
    /// that are ignored. The call has had its effect, so files that cannot be read do not fail it.
    pub async fn look_after_call(self, outcome: &mut ToolOutcome) -> Result<(), Failure> {
        if self.cx.assignment().roots().is_empty() {
            return Ok(());
        }
        let look = |working_copy: &mut WorkingCopy, repository: &Repository| {
            let tree = working_copy.peek(repository)?;
            let mut ignored = LeftOut::default();
            working_copy.newly_ignored().iter().for_each(|path| ignored.add(path, "is ignored"));
            Ok((tree, ignored.list()))
        };
        match self.with_copy(self.lock_copy().await?, look).await {
            Ok(((tree, ignored), _)) => {
                outcome.tree = tree.to_string();
                if let Some(ignored) = ignored {
                    outcome.remark(&format!("Neither the checks nor the user will get what git ignores: {ignored}."));
                }
            }
            Err(failure) if failure.is(Category::Cancelled) => return Err(failure),
            Err(failure) => self.cx.note(format!("a tool call's result has no tree: {}", failure.message())),
        }
        Ok(())
    }

    /// The project's instructions, as the user's files had them when the run began. So no agent can instruct another, or its
    /// reviewer, by writing them.
    pub async fn instructions(self) -> Result<String, Failure> {
        let roots = self.cx.assignment().roots().to_vec();
        if roots.is_empty() {
            return Ok(String::new());
        }
        let base = self.cx.inspect(|run, _| run[ThreadNo::ROOT].work().base.clone()).await?;
        let files = &self.cx.thread.host.workspaces;
        Ok(files.work(move |_, repository| repository.instructions(base.parse()?, &roots)).await?)
    }

    /// Logs the snapshot that the thread starts from: its parent's current files, or for a root the user's. A reviewer
    /// starts from the tree under review.
    pub async fn open(self) -> Result<(), Failure> {
        let roots = self.cx.assignment().roots().to_vec();
        let began_in = self.cx.inspect(|run, _| run.repository.clone()).await?;
        // A different data folder may hold a stale copy of this thread's files, left from before an earlier takeover.
        if self.cx.thread.host.repository_identity().await? != began_in {
            return Err(Failure::cannot_resume("the run's files are in a data folder that this server does not have"));
        }
        let tree = match self.cx.inspect(StartingFiles::of).await? {
            StartingFiles::AlreadyOpened => return self.find_files_again().await,
            StartingFiles::UnderReview(tree) => tree,
            StartingFiles::OfUser => return self.open_as_root(&roots).boxed().await,
            StartingFiles::OfParent(parent) => {
                let of_parent = move |working_copy: &mut WorkingCopy, repository: &Repository| {
                    working_copy.share(repository, &roots)
                };
                self.with_copy(self.lock_copy_of(parent).await?, of_parent).await?.0.to_string()
            }
        };
        let opened = FilesOpened { tree, ..FilesOpened::default() };
        let open = Command::OpenFiles { thread: self.cx.no(), opened, taken_over: None };
        self.cx.commit(open, self.cx.value_batch()).await.map(drop)
    }

    /// What a root's model must be told about files that are not as its transcript left them.
    pub async fn notices(self) -> Result<Vec<String>, Failure> {
        if self.cx.assignment().roots().is_empty() {
            return Ok(Vec::new());
        }
        let read = |run: &Run, no: ThreadNo| run[no].work().taken_over.as_ref().map(|taken| taken.notices.clone());
        Ok(self.cx.inspect(read).await?.unwrap_or_default())
    }

    /// A root starts from the user's files, with any change that its conversation left unmerged. The root of a fork or a
    /// rerun starts from those of its source.
    async fn open_as_root(self, roots: &[String]) -> Result<(), Failure> {
        let cx = self.cx;
        let (opened, taken_over, notes) = match cx.recorded(|recording| recording.files.clone()).await? {
            Some(Record {
                event: Some(Event { kind: Some(Kind::FilesOpened(opened)), .. }), detail, notes, ..
            }) => (opened, if let Some(Detail::TakenOver(taken)) = detail { Some(taken) } else { None }, notes),
            _ => {
                let (users, left_out) =
                    cx.host().workspaces.snapshot_originals(cx.thread.id.run.as_str(), roots).await?;
                left_out.into_iter().for_each(|note| cx.note(note));
                let (opened, taken) = super::earlier_change::take_over(cx, users).await?;
                let notices = taken.notices.clone();
                (opened, cx.conversation().after().map(|_| Box::new(taken)), notices)
            }
        };
        notes.into_iter().for_each(|note| cx.note(note));
        let widens = taken_over.is_some();
        cx.commit(Command::OpenFiles { thread: cx.no(), opened, taken_over }, cx.value_batch()).await?;
        if widens {
            let wider = cx.inspect(|run, no| run[no].assignment.clone()).await?;
            cx.thread.wider_assignment.get_or_init(|| wider);
        }
        Ok(())
    }

    /// Checks after a restart that the thread's files are still there. It must never resume on other files than those
    /// that the log refers to.
    async fn find_files_again(self) -> Result<(), Failure> {
        let gone = |why: Failure| Failure::cannot_resume(why.message());
        self.with_copy(self.lock_copy().await?, |working_copy, repository| working_copy.confirm(repository))
            .await
            .map(drop)
            .map_err(gone)
    }

    /// Merges exactly the tree that was verified, or changes nothing. A merge that a restart cut off comes out the
    /// same when it is made again.
    pub async fn accept(self, key: &str, child: &Child) -> Result<ChangeSettled, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::ChangeSettled(settled) => Some(settled),
            _ => None,
        };
        let key = match self.cx.keyed_step(key, StepKind::Merge, read).await? {
            Step::Finished(settled) => return Ok(settled),
            Step::ToDo { key, .. } => key,
        };
        self.cx.before_new_work().await?;
        let author = *Child::numbers(std::slice::from_ref(child)).first().ok_or_else(stopped)?;
        let locked = self.lock_copy().await?;
        let change = self.cx.inspect(move |run, _| run.acceptable(author).cloned()).await?;
        let change = change.map_err(|refusal| Failure::new(Category::Acceptance, "not_acceptable", refusal))?;
        if change.state() == ChangeState::Merged {
            return Ok(ChangeSettled { state: change.state, ..ChangeSettled::default() });
        }
        // The lock is held until the merge is logged, so that merges are logged in the order that they were made.
        let (merge, _locked) = self
            .with_copy(locked, move |working_copy, repository| {
                working_copy.merge(repository, change.base.parse()?, change.tree.parse()?)
            })
            .await?;
        let settled = match merge {
            Merge::Clean(tree) => {
                ChangeSettled { state: ChangeState::Merged.into(), tree: tree.to_string(), ..ChangeSettled::default() }
            }
            Merge::Conflicts(conflicts) => {
                ChangeSettled { state: ChangeState::Conflict.into(), conflicts, ..ChangeSettled::default() }
            }
        };
        self.cx.commit(Command::SettleChange { author, key, settled: settled.clone() }, self.cx.value_batch()).await?;
        Ok(settled)
    }

    /// Writes a root's change to the user's folder, if it was spawned with `auto_accept` and has passed verification.
    /// With `unless_news`, no accept begins while a steer or a child's result is unread.
    pub async fn accept_own_change(self, unless_news: bool) -> Result<(), Failure> {
        let is_due = move |run: &Run, no: ThreadNo| {
            let thread = &run[no];
            let work = thread.work();
            let has_news = unless_news && thread.has_news();
            let has_passed = work.verification.as_ref().is_some_and(|verified| verified.verdict().passes());
            // The policy is not checked here. If it forbids the accept, the attempt below fails and leaves a note.
            work.accepting.is_some()
                || (thread.auto_accept && work.accepted.is_none() && !has_news && has_passed && work.frozen.is_some())
        };
        if !self.cx.is_root() || !self.cx.inspect(is_due).await? {
            return Ok(());
        }
        self.cx.before_new_work().await?;
        if let Err(rejection) = accept_root(self.cx.thread.host.clone(), Log::Live(self.cx.thread.owner.clone())).await
        {
            if self.cx.inspect(|run, no| run[no].work().accepting.is_some()).await? {
                let message = format!("the folder is partly written; Accept or a restart finishes it: {rejection}");
                return Err(Failure::new(Category::Acceptance, ACCEPT_INTERRUPTED, message));
            }
            self.cx.note(format!("the change was not accepted: {rejection}"));
        }
        Ok(())
    }
}
