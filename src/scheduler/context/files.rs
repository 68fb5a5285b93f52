//! A thread's files: opening them, working on them, merging children's, and the steps of their verification.

use std::sync::Arc;

use super::step::Step;
use super::{Child, Context, stopped};
use crate::fabric::REVIEWER;
use crate::failure::{ACCEPT_INTERRUPTED, Category, Failure};
use crate::proto::{
    Assignment, Budget, Change, ChangeSettled, ChangeState, Check, Kind, ThreadResult, Value, Verification,
};
use crate::run::{Command, NO_FILES, Origin, Run, ThreadNo, Work};
use crate::scheduler::accept::{Log, accept_root};
use crate::scheduler::desks::{Turn, Whereabouts};
use crate::scheduler::handle::Submission;
use crate::scheduler::journal::{Logged, StepKind};
use crate::workspace::{Desk, FilesError, Merge, Repository, Site};

/// What verification starts from.
pub struct Standing {
    pub work: Work,
    /// The assignment's checks and then merged children's, each with the thread whose model wrote it.
    pub own_checks: Vec<(Check, Option<ThreadNo>)>,
}

/// All that the host's reviewer has to go by.
pub struct ReviewOrder {
    pub goal: String,
    /// The files that it is shown. `None` marks the review of a call, which approves no files.
    pub tree: Option<String>,
    /// A hash by which its verdict is found again. Empty for the review of a call.
    pub subject: String,
    pub inputs: Vec<(String, Value)>,
    /// Of values that are on the blackboard already.
    pub input_keys: Vec<String>,
}

impl Context {
    pub(crate) fn assignment(&self) -> &Assignment {
        &self.thread.assignment
    }

    async fn turn_at(&self, no: ThreadNo) -> Result<Turn, Failure> {
        let place = self.inspect(move |run, _| Whereabouts::of(run, no)).await?;
        Ok(self.thread.owner.desks.turn(&self.thread.host.workspaces, place).await)
    }

    pub(crate) async fn turn(&self) -> Result<Turn, Failure> {
        self.turn_at(self.no()).await
    }

    /// The thread does not end before `work` has, even if it is cancelled.
    pub(crate) async fn at_desk<T: Send + 'static>(
        &self,
        turn: Turn,
        work: impl FnOnce(&mut Desk, &Repository) -> Result<T, FilesError> + Send + 'static,
    ) -> Result<(T, Turn), Failure> {
        let alive = self.thread.clone();
        Ok(turn.work(move |desk, repository| work(desk, repository).inspect(|_| drop(alive))).await?)
    }

    /// The thread's files on disk, which nothing else touches while the turn is held.
    pub(crate) async fn site(&self, to_write: bool) -> Result<(Site, Turn), Failure> {
        Ok(self.turn().await?.site(to_write, self.thread.clone()).await?)
    }

    /// Fixes the files that the thread starts from: its parent's as they are now, or for a root the user's.
    pub(crate) async fn open_files(&self) -> Result<(), Failure> {
        let (roots, files) = (self.assignment().roots().to_vec(), self.thread.host.workspaces.clone());
        let (run, began_in) = (self.thread.id.run.clone(), self.inspect(|run, _| run.repository.clone()).await?);
        // Another data folder may hold an older copy of the same thread's, from before an earlier takeover.
        if self.thread.host.repository_identity().await? != began_in {
            return Err(Failure::cannot_resume("the run's files are in a data folder that this server does not have"));
        }
        let read = |run: &Run, no: ThreadNo| {
            (run[no].work().base.is_empty(), run[no].parent, run[no].reviews.clone().filter(|tree| !tree.is_empty()))
        };
        let tree = match self.inspect(read).await? {
            (false, ..) => return self.find_files_again().await,
            (_, _, Some(shown)) => shown,
            (_, None, _) => {
                let (tree, left_out) = files.snapshot_originals(run.as_str(), &roots).await?;
                left_out.into_iter().for_each(|note| self.note(note));
                tree.to_string()
            }
            (_, Some(parent), _) => {
                let of_parent = move |desk: &mut Desk, repository: &Repository| desk.share(repository, &roots);
                self.at_desk(self.turn_at(parent).await?, of_parent).await?.0.to_string()
            }
        };
        self.commit(Command::OpenFiles { thread: self.no(), tree }, self.shelf()).await.map(drop)
    }

    /// After a restart. A thread never goes on against other files than those that the log speaks of.
    async fn find_files_again(&self) -> Result<(), Failure> {
        let gone = |why: Failure| Failure::cannot_resume(why.message());
        self.at_desk(self.turn().await?, |desk, repository| desk.confirm(repository)).await.map(drop).map_err(gone)
    }

    /// Merges exactly the tree that was verified, or changes nothing. A merge that a restart cut off comes out the
    /// same when it is made again.
    pub(crate) async fn accept(&self, key: &str, child: &Child) -> Result<ChangeSettled, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::ChangeSettled(settled) => Some(settled),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::Merge, read).await? {
            Step::Finished(settled) => return Ok(settled),
            Step::ToDo { key, .. } => key,
        };
        self.before_new_work().await?;
        let (author, turn) =
            (*Child::numbers(std::slice::from_ref(child)).first().ok_or_else(stopped)?, self.turn().await?);
        let change = self.inspect(move |run, _| run.acceptable(author).cloned()).await?;
        let change = change.map_err(|refusal| Failure::new(Category::Acceptance, "not_acceptable", refusal))?;
        if change.state() == ChangeState::Merged {
            return Ok(ChangeSettled { state: change.state, ..ChangeSettled::default() });
        }
        // The turn is held until the merge is logged, so that merges are logged in the order that they were made.
        let (merge, _turn) = self
            .at_desk(turn, move |desk, repository| desk.merge(repository, change.base.parse()?, change.tree.parse()?))
            .await?;
        let settled = match merge {
            Merge::Clean(tree) => {
                ChangeSettled { state: ChangeState::Merged.into(), tree: tree.to_string(), ..ChangeSettled::default() }
            }
            Merge::Conflicts(conflicts) => {
                ChangeSettled { state: ChangeState::Conflict.into(), conflicts, ..ChangeSettled::default() }
            }
        };
        self.commit(Command::SettleChange { author, key, settled: settled.clone() }, self.shelf())
            .await
            .map(|_| settled)
    }

    /// For a root that was spawned with `auto_accept`. With `unless_mail` it first hears any steer that waits.
    pub(crate) async fn accept_own_change(&self, unless_mail: bool) -> Result<(), Failure> {
        let is_due = move |run: &Run, no: ThreadNo| {
            let (thread, work) = (&run[no], run[no].work());
            let has_news = unless_mail && (thread.has_mail() || !thread.family.uncollected.is_empty());
            let has_passed = work.verification.as_ref().is_some_and(|verified| verified.verdict().passes());
            // A policy that forbids it is found by the attempt, and so is noted.
            work.accepting.is_some()
                || (thread.auto_accept && work.accepted.is_none() && !has_news && has_passed && work.frozen.is_some())
        };
        if !self.is_root() || !self.inspect(is_due).await? {
            return Ok(());
        }
        self.before_new_work().await?;
        if let Err(rejection) = accept_root(self.thread.host.clone(), Log::Live(self.thread.owner.clone())).await {
            if self.inspect(|run, no| run[no].work().accepting.is_some()).await? {
                let message = format!("the folder is partly written; Accept or a restart finishes it: {rejection}");
                return Err(Failure::new(Category::Acceptance, ACCEPT_INTERRUPTED, message));
            }
            self.note(format!("the change was not accepted: {rejection}"));
        }
        Ok(())
    }

    /// Whether there is anything to verify that has not been. With `unless_mail`, not while the model has more to hear.
    pub(crate) async fn awaits_verification(&self, unless_mail: bool) -> Result<bool, Failure> {
        if self.assignment().roots().is_empty() && !self.assignment().asks_for_verification() {
            return Ok(false);
        }
        let awaits = move |run: &Run, no: ThreadNo| {
            let thread = &run[no];
            let has_news = unless_mail && (thread.has_mail() || !thread.family.uncollected.is_empty());
            thread.needs_verification() && !has_news && (unless_mail || thread.work().verification.is_none())
        };
        self.inspect(awaits).await
    }

    pub(crate) async fn standing(&self) -> Result<Standing, Failure> {
        let read = |run: &Run, no: ThreadNo| Standing {
            work: run[no].work().clone(),
            own_checks: run.checks_of(no).collect(),
        };
        self.inspect(read).await
    }

    /// The id and the result of a reviewer that has judged `subject`, for this thread or another.
    pub(crate) async fn earlier_review(&self, subject: String) -> Result<Option<(String, Arc<ThreadResult>)>, Failure> {
        let find = move |run: &Run, _| {
            run.reviewer_of(&subject).map(|(no, result)| (run.id.thread(no).to_string(), result.clone()))
        };
        self.inspect(find).await
    }

    /// Logs the change that `freeze` finds, and returns the same on replay.
    pub(crate) async fn begin_verifying(
        &self,
        key: &str,
        freeze: impl Future<Output = Result<Option<Change>, Failure>>,
    ) -> Result<Option<Change>, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Verifying(verifying) => Some(verifying.change),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::Freeze, read).await? {
            Step::Finished(change) => return Ok(change),
            Step::ToDo { key, .. } => key,
        };
        let change = freeze.await?;
        self.commit(Command::BeginVerifying { thread: self.no(), key, change: change.clone() }, self.shelf())
            .await
            .map(|_| change)
    }

    /// Logs the verdict that `verify` comes to, and returns the same on replay.
    pub(crate) async fn settle_verdict(
        &self,
        key: &str,
        verify: impl Future<Output = Result<Verification, Failure>>,
    ) -> Result<Verification, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Verified(verification) => Some(verification),
            _ => None,
        };
        let key = match self.keyed_step(key, StepKind::Verdict, read).await? {
            Step::Finished(verification) => return Ok(*verification),
            Step::ToDo { key, .. } => key,
        };
        let verification = verify.await?;
        self.commit(Command::Verify { thread: self.no(), key, verification: verification.clone() }, self.shelf())
            .await
            .map(|_| verification)
    }

    /// Returns the reviewer's id too.
    pub(crate) async fn spawn_reviewer(&self, key: &str, order: ReviewOrder) -> Result<(String, Child), Failure> {
        let ReviewOrder { goal, tree, subject, inputs, input_keys } = order;
        let found =
            |record: &crate::proto::Record| Some((record.event.as_ref()?.thread_id.clone(), Child::logged(record)?));
        let key = match self.keyed_step(key, StepKind::Child, |logged| found(&logged.record)).await? {
            Step::Finished(reviewer) => return Ok(reviewer),
            Step::ToDo { key, .. } => key,
        };
        let (origin, assignment) =
            (Origin::Review { parent: self.no(), key }, Assignment { goal, ..Assignment::default() });
        let mut new =
            self.thread.roster.new_thread(origin, REVIEWER, assignment, Budget::default()).ok_or_else(stopped)?;
        let mut shelf = self.shelf();
        new.spawned.inputs = shelf.many(inputs);
        new.spawned.input_keys = input_keys;
        new.birth.reviews =
            Some(tree.map(|tree| if tree.is_empty() { NO_FILES.to_owned() } else { tree }).unwrap_or_default());
        new.birth.review_subject = subject;
        let submission = Submission { values: shelf.stored, ..Command::Spawn(Box::new(new)).into() };
        self.submit(submission, move |decided| found(decided.records.first()?)).await?.ok_or_else(stopped)
    }
}
