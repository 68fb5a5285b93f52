//! The steps of a thread's verification.

use std::sync::Arc;

use super::children::Child;
use super::journal::{Logged, StepKind};
use super::keyed_step::Step;
use super::{Context, stopped};
use crate::fabric::REVIEWER;
use crate::failure::Failure;
use crate::proto::{Assignment, Budget, Change, Check, Kind, Record, ThreadResult, Value, Verification};
use crate::run::{Command, NO_FILES, Run, SpawnedBy, ThreadNo, WorkState};
use crate::runtime::Submission;

/// What verification starts from.
pub struct VerificationState {
    pub work: WorkState,
    /// The assignment's checks, each with the thread whose model wrote it, if any. Merged children's are in `work`.
    pub own_checks: Vec<(Check, Option<ThreadNo>)>,
}

/// Everything that the host's reviewer is given.
pub struct ReviewOrder {
    pub goal: String,
    /// The tree hash of the files that the reviewer sees. `None` for the review of a tool call, which approves no
    /// files.
    pub tree: Option<String>,
    /// A hash of what is reviewed, under which the verdict can be looked up later. Empty for the review of a tool call.
    pub subject: String,
    pub inputs: Vec<(String, Value)>,
    /// The keys of further inputs, which are on the blackboard already.
    pub input_keys: Vec<String>,
}

/// The host's verification of a thread's work.
#[derive(Clone, Copy)]
pub struct VerificationSteps<'a> {
    cx: &'a Context,
}

impl Context {
    pub(crate) fn verification(&self) -> VerificationSteps<'_> {
        VerificationSteps { cx: self }
    }
}

impl VerificationSteps<'_> {
    /// Whether the thread's work needs verifying now. With `unless_news`, false while a steer or a child's result is
    /// unread. Without it, false if the work already has a verdict.
    pub async fn is_due(self, unless_news: bool) -> Result<bool, Failure> {
        if self.cx.assignment().roots().is_empty() && !self.cx.assignment().asks_for_verification() {
            return Ok(false);
        }
        let awaits = move |run: &Run, no: ThreadNo| {
            let thread = &run[no];
            let has_news = unless_news && thread.has_news();
            thread.needs_verification() && !has_news && (unless_news || thread.work().verification.is_none())
        };
        self.cx.inspect(awaits).await
    }

    pub async fn state(self) -> Result<VerificationState, Failure> {
        let read = |run: &Run, no: ThreadNo| VerificationState {
            work: run[no].work().clone(),
            own_checks: run.checks_of(no).collect(),
        };
        self.cx.inspect(read).await
    }

    /// The id and the result of a reviewer that has judged `subject`, for this thread or another.
    pub async fn earlier_review(self, subject: String) -> Result<Option<(String, Arc<ThreadResult>)>, Failure> {
        let find = move |run: &Run, _| {
            run.reviewer_of(&subject).map(|(no, result)| (run.id.thread(no).to_string(), result.clone()))
        };
        self.cx.inspect(find).await
    }

    /// Logs the change that `freeze` finds, and returns the same on replay.
    pub async fn begin_verifying(
        self,
        key: &str,
        freeze: impl Future<Output = Result<Option<Change>, Failure>>,
    ) -> Result<Option<Change>, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Verifying(verifying) => Some(verifying.change),
            _ => None,
        };
        let key = match self.cx.keyed_step(key, StepKind::Freeze, read).await? {
            Step::Finished(change) => return Ok(change),
            Step::ToDo { key, .. } => key,
        };
        let change = freeze.await?;
        let begin = Command::BeginVerifying { thread: self.cx.no(), key, change: change.clone() };
        self.cx.commit(begin, self.cx.value_batch()).await?;
        Ok(change)
    }

    /// Logs the verdict that `verify` comes to, and returns the same on replay.
    pub async fn settle_verdict(
        self,
        key: &str,
        verify: impl Future<Output = Result<Verification, Failure>>,
    ) -> Result<Verification, Failure> {
        let read = |logged: Logged| match logged.record.event?.kind? {
            Kind::Verified(verification) => Some(verification),
            _ => None,
        };
        let key = match self.cx.keyed_step(key, StepKind::Verdict, read).await? {
            Step::Finished(verification) => return Ok(*verification),
            Step::ToDo { key, .. } => key,
        };
        let verification = verify.await?;
        let settle = Command::Verify { thread: self.cx.no(), key, verification: verification.clone() };
        self.cx.commit(settle, self.cx.value_batch()).await?;
        Ok(verification)
    }

    /// Spawns the reviewer as a child, and returns its thread id along with it.
    pub async fn spawn_reviewer(self, key: &str, order: ReviewOrder) -> Result<(String, Child), Failure> {
        let ReviewOrder { goal, tree, subject, inputs, input_keys } = order;
        let found = |record: &Record| Some((record.event.as_ref()?.thread_id.clone(), Child::logged(record)?));
        let key = match self.cx.keyed_step(key, StepKind::Child, |logged| found(&logged.record)).await? {
            Step::Finished(reviewer) => return Ok(reviewer),
            Step::ToDo { key, .. } => key,
        };
        let origin = SpawnedBy::Review { parent: self.cx.no(), key };
        let assignment = Assignment { goal, ..Assignment::default() };
        let mut new =
            self.cx.thread.profiles.new_thread(origin, REVIEWER, assignment, Budget::default()).ok_or_else(stopped)?;
        let mut values = self.cx.value_batch();
        new.spawned.inputs = values.many(inputs);
        new.spawned.input_keys = input_keys;
        new.birth.reviews =
            Some(tree.map(|tree| if tree.is_empty() { NO_FILES.to_owned() } else { tree }).unwrap_or_default());
        new.birth.review_subject = subject;
        let submission = Submission { values: values.stored, ..Command::Spawn(Box::new(new)).into() };
        self.cx.submit(submission, move |decided| found(decided.records.first()?)).await?.ok_or_else(stopped)
    }
}
