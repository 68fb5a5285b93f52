//! The keyed step, on which everything that a behaviour does is built: look the key up in the log, and only if it is
//! not there do the work and log it.
//!
//! After a restart nothing new begins until replay has reached every logged step, in this thread and then in all the
//! others. A replay that takes other steps than the log has diverged, and its run is parked.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::FutureExt;

use super::journal::{Found, Logged, StepKind};
use super::{Context, stopped};
use crate::failure::{Category, Failure};
use crate::proto::Record;
use crate::run::{Command, Refusal, keys};
use crate::runtime::{Decided, OwnerMessage, Submission, ValueBatch};
use crate::util::blocking::lock;

/// How long replay may make no progress before a skipped step counts as a divergence. Code outside this crate may run
/// steps concurrently, so another branch may be about to reach that step.
const WAIT_FOR_OTHER_BRANCH: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Where a keyed step stands.
pub enum Step<T> {
    /// Its result is in the log.
    Finished(T),
    ToDo {
        /// The full key, including the context's scope.
        key: String,
        /// The `seq` of the event that began the step, if a restart cut it off.
        begun: Option<u64>,
    },
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::ThreadEnded => stopped(),
            unexpected => Self::new(Category::Execution, "internal", format!("a step was refused: {unexpected}")),
        }
    }
}

pub fn last_seq(decided: Decided<'_>) -> u64 {
    decided.records.last().map_or(0, Record::seq)
}

impl Context {
    /// Looks `key` up in the log. `read` takes what the caller needs from a logged result.
    pub(super) async fn keyed_step<T>(
        &self,
        key: &str,
        kind: StepKind,
        read: impl FnOnce(Logged) -> Option<T>,
    ) -> Result<Step<T>, Failure> {
        let key = self.full_key(key);
        if !self.thread.is_resumed {
            return Ok(Step::ToDo { key, begun: None });
        }
        let found = lock(&self.thread.journal).take(&key, kind);
        let step = match found {
            Ok(Found::Nothing) => return Ok(Step::ToDo { key, begun: None }),
            Ok(Found::Begun(seq)) => Step::ToDo { key, begun: Some(seq) },
            Ok(Found::Finished(logged)) => Step::Finished(read(*logged).ok_or_else(|| self.unreadable_step(&key))?),
            Err(logged) => {
                return Err(
                    self.diverge(format!("its step `{key}` is a {kind:?} in this build, and a {logged:?} in the log"))
                );
            }
        };
        // Anything after the last logged step is new work, even plain code in the behaviour, so wait for the other
        // threads.
        if lock(&self.thread.journal).unreplayed_count() == 0 {
            self.until_run_has_replayed().await;
        }
        Ok(step)
    }

    /// Await this before any work that is not in the log. It waits for the run's replay to end, and fails if this
    /// thread has skipped a logged step.
    pub(super) async fn before_new_work(&self) -> Result<(), Failure> {
        if self.thread.is_resumed { self.check_replay().boxed().await } else { Ok(()) }
    }

    async fn check_replay(&self) -> Result<(), Failure> {
        let clock = &self.thread.host.clock;
        let mut left = usize::MAX;
        let mut since = clock.now();
        while !self.thread.has_diverged.load(Relaxed) {
            let passed_over = lock(&self.thread.journal).passed_over(&self.scope).map(str::to_owned);
            let Some(key) = passed_over else {
                self.until_run_has_replayed().await;
                return Ok(());
            };
            let now_left = lock(&self.thread.journal).unreplayed_count();
            if now_left < left {
                left = now_left;
                since = clock.now();
            }
            let may_have_branches = keys::is_chosen(&key) || !lock(&self.thread.chosen_keys).is_empty();
            if !may_have_branches || clock.since(since) >= WAIT_FOR_OTHER_BRANCH {
                return Err(self.diverge(format!("its log has the step `{key}`, which this build does not come to")));
            }
            clock.sleep(LOOK_EVERY).await;
        }
        Err(stopped())
    }

    pub(super) async fn until_run_has_replayed(&self) {
        if self.is_replaying() {
            self.thread.owner.send(OwnerMessage::Replayed(self.no()));
            self.thread.signals.until(|signals| !signals.is_replaying).boxed().await;
        }
    }

    /// Whether the run's threads are still held back after a restart.
    pub(super) fn is_replaying(&self) -> bool {
        self.thread.signals.now().is_replaying
    }

    /// Parks the run, because this build cannot read the result that is logged for the step `key`.
    pub(crate) fn unreadable_step(&self, key: &str) -> Failure {
        self.diverge(format!("the logged result of its step `{key}` cannot be read"))
    }

    /// Tells the owner to park the run. The returned failure only unwinds the behaviour, and is never logged.
    fn diverge(&self, how: String) -> Failure {
        if !self.thread.has_diverged.swap(true, Relaxed) {
            let reason = format!("{} cannot be replayed: {how}", self.path());
            self.thread.owner.send(OwnerMessage::Diverged(self.no(), reason));
        }
        stopped()
    }

    /// Has the owner decide and commit something new. `read` sees the run right after the decision.
    pub(super) async fn try_submit<T: Send + 'static>(
        &self,
        submission: Submission,
        read: impl FnOnce(Decided<'_>) -> T + Send + 'static,
    ) -> Result<Result<T, Refusal>, Failure> {
        self.before_new_work().await?;
        if self.thread.is_resumed && !submission.commands.is_empty() {
            lock(&self.thread.journal).end_replay();
        }
        self.thread.owner.submit(submission, read).await.map_err(|_| stopped())
    }

    /// As `try_submit`, for a command that is refused only once the thread is being stopped.
    pub(super) async fn submit<T: Send + 'static>(
        &self,
        submission: Submission,
        read: impl FnOnce(Decided<'_>) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        Ok(self.try_submit(submission, read).await??)
    }

    /// Logs a step's result with the values that it refers to, and the thread's new notes. Returns the number of the
    /// last event that this wrote.
    pub(super) async fn commit(&self, command: Command, values: ValueBatch) -> Result<u64, Failure> {
        self.submit(self.with_new_notes(command, values), last_seq).await
    }

    pub(super) fn with_new_notes(&self, command: Command, values: ValueBatch) -> Submission {
        let notes = lock(&self.thread.notes).take_unlogged();
        Submission { values: values.stored, notes, ..command.into() }
    }

    pub(super) fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.scope)
    }

    /// Turns a key chosen outside this crate into one that cannot collide with Tenter's own. Using a key twice fails at
    /// once, and not only after a restart.
    pub(crate) fn own_key(&self, key: &str) -> Result<String, Failure> {
        if lock(&self.thread.chosen_keys).insert(self.full_key(key)) {
            Ok(keys::chosen(key))
        } else {
            Err(Failure::new(Category::Execution, "duplicate_key", format!("the step key `{key}` is used twice")))
        }
    }

    /// Whether the log has a result for the step `key` that replay has not taken yet.
    pub(crate) fn has_logged(&self, key: &str) -> bool {
        self.thread.is_resumed && lock(&self.thread.journal).has_finished(&self.full_key(key))
    }

    /// Whether the log has the step `key`, finished or not, and replay has not taken it yet.
    pub(crate) fn has_begun(&self, key: &str) -> bool {
        self.thread.is_resumed && lock(&self.thread.journal).has_begun(&self.full_key(key))
    }

    /// Whether to take the step `key` next. During replay the log decides: a step that was begun is taken, and one that
    /// was skipped is not. `wanted` counts only at the end of the log.
    ///
    /// So a limit, a policy or a new build can add or leave out a step without changing what has happened. Call this
    /// only while the thread has no other step in progress.
    pub(crate) fn takes_step(&self, key: &str, wanted: bool) -> bool {
        let journal = lock(&self.thread.journal);
        journal.has_begun(&self.full_key(key)) || (wanted && !journal.goes_on())
    }
}
