//! The rules for verifying and merging. No change is merged, and no thread ends OK, without the verification that it
//! needs.

use std::sync::Arc;

use super::decider::Decider;
use crate::failure::{Category, Failure};
use crate::proto::{
    Accepting, Assignment, Change, ChangeSettled, ChangeState, CheckResult, Kind, Outcome, Risk, ThreadResult, Verdict,
    Verification, Verifying,
};
use crate::run::command::Refusal;
use crate::run::ids::ThreadNo;
use crate::run::state::{Phase, Run, Thread};
use crate::run::work::MAX_CONFLICTS;

/// Stands in for the tree hash in `Thread::reviews` when the reviewed thread has no workspace. The reviewer of a tool
/// call has an empty string there instead.
pub const NO_FILES: &str = "none";

impl Run {
    /// The reviewer that has come to a verdict on this subject, if one has.
    pub fn reviewer_of(&self, subject: &str) -> Option<(ThreadNo, &Arc<ThreadResult>)> {
        let no = *self.reviewers.get(subject)?;
        self[no].result().filter(|result| result.outcome() == Outcome::Ok).map(|result| (no, result))
    }

    /// Whether the host spawned `reviewer`, and it approved exactly `author`'s files, for the same goal and criteria.
    fn has_approved(&self, reviewer: ThreadNo, author: ThreadNo) -> bool {
        let asked = |no: ThreadNo| (&self[no].work().base, &self[no].assignment.goal, &self[no].assignment.criteria);
        let work = self[author].work();
        let tree = work.frozen.as_ref().map_or(&work.base, |change| &change.tree);
        // Without a change it is the answer that is judged, which no other thread's review covers.
        let same_work = |parent| parent == author || (work.frozen.is_some() && asked(parent) == asked(author));
        self.get(reviewer).is_some_and(|reviewer| {
            reviewer.reviews.as_deref() == Some(if tree.is_empty() { NO_FILES } else { tree })
                && reviewer.parent.is_some_and(same_work)
                && reviewer.result().is_some_and(|result| result.approves())
        })
    }

    /// The change of `author`, if its parent may merge it now.
    pub fn acceptable(&self, author: ThreadNo) -> Result<&Change, Refusal> {
        let thread = &self[author];
        let refuse = |why: &str| Refusal::NotAcceptable(why.to_owned());
        let passed = thread.work().verification.as_ref().is_some_and(|verification| verification.verdict().passes());
        let change = match thread.result() {
            Some(result) => result.change.as_ref().ok_or_else(|| refuse("it changed no file"))?,
            // Only a root accepts its own change before it ends.
            None if thread.auto_accept && passed => {
                thread.work().frozen.as_ref().ok_or_else(|| refuse("it changed no file"))?
            }
            None => return Err(refuse("it has not ended")),
        };
        match change.state() {
            ChangeState::Withheld => Err(refuse("its change did not pass, or it did not finish")),
            ChangeState::Reverted => Err(refuse("it has been reverted")),
            ChangeState::Merged => Ok(change),
            _ => self.may_merge(author).map(|()| change).map_err(Refusal::NotAcceptable),
        }
    }

    /// The root's change, if it may be taken back now or has been.
    pub fn revertible(&self) -> Result<&Change, Refusal> {
        let root = &self[ThreadNo::ROOT];
        let refuse = |why: &str| Refusal::NotRevertible(why.to_owned());
        if let Some(why) = &self.too_new {
            return Err(refuse(why));
        }
        let result = root.result().ok_or_else(|| refuse("the run has not ended"))?;
        let change =
            result.change.as_ref().filter(|change| change.was_merged()).ok_or_else(|| refuse("it is not merged"))?;
        // A Revert that has begun to write is finished, even if policy would now refuse it.
        if change.state() == ChangeState::Merged && root.work().accepting.is_none() {
            self.may_merge(ThreadNo::ROOT).map_err(Refusal::NotRevertible)?;
        }
        Ok(change)
    }

    /// The paths of the thread's children whose changes it could merge, and has never tried to.
    pub fn unaccepted_children(&self, no: ThreadNo) -> Vec<String> {
        let is_pending =
            |child: &ThreadNo| self.acceptable(*child).is_ok_and(|change| change.state() == ChangeState::Pending);
        self[no].children.spawned().filter(is_pending).map(|child| self[child].path.to_string()).collect()
    }
}

impl ThreadResult {
    /// Whether this result of a reviewer has the verdict `approve`.
    pub fn approves(&self) -> bool {
        let output =
            self.output.as_ref().and_then(|output| serde_json::from_str::<serde_json::Value>(output.as_str()?).ok());
        self.outcome() == Outcome::Ok && output.is_some_and(|output| output["verdict"] == "approve")
    }
}

impl Thread {
    /// Whether the thread must be verified before it can end `ok`.
    pub fn needs_verification(&self) -> bool {
        self.reviews.is_none() && (self.work().touched || self.assignment.asks_for_verification())
    }
}

impl Assignment {
    /// Whether the assignment requires verification even if no file is touched.
    pub fn asks_for_verification(&self) -> bool {
        !self.checks.is_empty() || self.review || self.risk() == Risk::High
    }
}

impl Decider<'_> {
    pub(super) fn begin_verifying(&mut self, no: ThreadNo, key: String, change: Option<Change>) -> Result<(), Refusal> {
        self.working(no)?;
        self.log(no, Kind::Verifying(Box::new(Verifying { change }))).key = key;
        Ok(())
    }

    pub(super) fn verify(&mut self, no: ThreadNo, key: String, verification: Verification) -> Result<(), Refusal> {
        let thread = self.working(no)?;
        let needs_review = verification.risk() == Risk::High || thread.assignment.review;
        let ran = |command: &String| {
            verification.checks.iter().any(|result| {
                result.exit_code == Some(0) && result.check.as_ref().is_some_and(|check| check.command == *command)
            })
        };
        let reviewer = verification.review.as_ref().map(|review| ThreadNo::in_id(&review.thread_id));
        let is_earned = thread.work().verifying
            && verification.risk >= thread.assignment.risk
            && thread.assignment.checks.iter().all(|check| ran(&check.command))
            && (!needs_review || reviewer.is_some_and(|reviewer| self.run.has_approved(reviewer, no)));
        if verification.verdict().passes() && !is_earned {
            return Err(Refusal::OutOfTurn);
        }
        self.log(no, Kind::Verified(Box::new(verification))).key = key;
        Ok(())
    }

    pub(super) fn begin_accepting(&mut self, accepting: Accepting) -> Result<(), Refusal> {
        if !self.run.has_ended() {
            self.working(ThreadNo::ROOT)?;
        }
        if accepting.reverts { self.run.revertible() } else { self.run.acceptable(ThreadNo::ROOT) }?;
        self.log(ThreadNo::ROOT, Kind::Accepting(accepting));
        Ok(())
    }

    pub(super) fn settle_change(
        &mut self,
        author: ThreadNo,
        key: String,
        mut settled: ChangeSettled,
    ) -> Result<(), Refusal> {
        let into = self.thread(author)?.parent.unwrap_or(author);
        let was_begun = into == author && self.run[author].work().accepting.is_some();
        let is_written = matches!(settled.state(), ChangeState::Merged | ChangeState::Reverted);
        if is_written && into == author && !was_begun {
            return Err(Refusal::OutOfTurn);
        }
        if into != author {
            self.working(into)?;
            if settled.state() == ChangeState::Merged {
                self.run.acceptable(author)?;
            }
        }
        settled.thread_id = self.run.id.thread(author).to_string();
        settled.conflicts.truncate(MAX_CONFLICTS);
        self.log(into, Kind::ChangeSettled(settled)).key = key;
        Ok(())
    }

    /// Overwrites the verification, evidence and change in `result` with what the log shows, whatever the behaviour
    /// claimed. Work that needed verification and did not pass becomes `rejected`.
    pub(super) fn attest(&self, thread: &Thread, result: &mut ThreadResult) {
        let work = thread.work();
        let verdict = work.verification.as_ref().map(Verification::verdict);
        let finished = !matches!(thread.phase, Phase::Stopping(_)) && result.outcome().has_work();
        let rejection = match verdict {
            Some(Verdict::Failed) => Some(("verification_failed", "the work did not pass verification")),
            Some(Verdict::Unavailable) => Some(("verification_unavailable", "the work could not be verified")),
            None if thread.needs_verification() && result.outcome() == Outcome::Ok => {
                Some(("verification_unavailable", "the work was not verified"))
            }
            _ => None,
        };
        if let Some((code, message)) = rejection.filter(|_| result.outcome().has_work()) {
            let cause = work
                .verification
                .as_ref()
                .and_then(Verification::cause)
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default();
            result.set_outcome(Outcome::Rejected);
            result.error = Some(Failure::new(Category::Acceptance, code, format!("{message}{cause}")).into_proto());
        }
        let unverified = || Verification { verdict: Verdict::Unverified.into(), ..Verification::default() };
        result.verification = Some(work.verification.clone().unwrap_or_else(unverified));
        result.evidence = (work.evidence.call_count > 0).then(|| work.evidence.clone());
        result.change = work.frozen.clone().or_else(|| (work.touched && verdict.is_none()).then(Change::default));
        if let Some(change) = &mut result.change {
            change.set_state(if finished && verdict.is_some_and(Verdict::passes) {
                ChangeState::Pending
            } else {
                ChangeState::Withheld
            });
            if let Some(settled) = &work.accepted {
                change.settle(settled);
            }
        }
    }
}

impl Verification {
    /// Why the verification did not pass: the first failed check, or else the reviewer's reasons.
    pub fn cause(&self) -> Option<String> {
        let failed = self.checks.iter().find(|result| result.exit_code != Some(0)).map(|result| {
            let command = result.check.as_ref().map_or("", |check| &check.command);
            let how =
                result.exit_code.map_or_else(|| "did not run to its end".to_owned(), |code| format!("exited {code}"));
            format!("the check `{command}` {how}{}:\n{}", result.on_base(), result.output)
        });
        failed.or_else(|| {
            self.review
                .as_ref()
                .filter(|review| !review.approved)
                .map(|review| format!("the review: {}", review.reasons))
        })
    }
}

impl CheckResult {
    /// What the same check did before the change, as a remark in brackets. Empty if that is not known.
    pub fn on_base(&self) -> String {
        match self.base_exit_code {
            None => String::new(),
            Some(0) => " (it passed before the change)".to_owned(),
            Some(code) => format!(" (it failed before the change too, with exit code {code})"),
        }
    }
}
