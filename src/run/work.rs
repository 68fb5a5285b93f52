//! How events about policy, approvals, files and verification change a run.

use std::sync::Arc;

use super::hosts::Hosts;
use super::ids::ThreadNo;
use super::state::{OpenKind, Phase, Run};
use super::work_state::{Approval, OpenTool, Permit, Question};
use crate::proto::{
    ApprovalSettled, Assignment, Change, ChangeSettled, ChangeState, Check, CheckResult, Decision, Detail, Kind,
    Network, Record, Sandbox, Value, Verification,
};

/// How many conflicts an event or a result lists.
pub(super) const MAX_CONFLICTS: usize = 100;

impl Change {
    pub(super) fn settle(&mut self, settled: &ChangeSettled) {
        self.state = settled.state;
        self.conflicts = settled.conflicts.clone();
        self.reason = settled.reason.clone();
    }

    pub fn settled_as(mut self, settled: &ChangeSettled) -> Self {
        self.settle(settled);
        self.conflicts.truncate(MAX_CONFLICTS);
        self
    }

    /// Whether it has ever reached its parent's files or the user's.
    pub fn was_merged(&self) -> bool {
        matches!(self.state(), ChangeState::Merged | ChangeState::Reverted)
    }
}

impl ApprovalSettled {
    /// Whether `other` would have the same effect, and so is only a repeat.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let arguments = |of: &Self| serde_json::from_str::<serde_json::Value>(&of.arguments).ok();
        self.decision == other.decision && arguments(self) == arguments(other)
    }
}

impl Run {
    /// The checks of the thread's own assignment, each with the thread whose model wrote it, if one did.
    pub fn checks_of(&self, no: ThreadNo) -> impl Iterator<Item = (Check, Option<ThreadNo>)> {
        let author = self[no].parent.filter(|_| self[no].checks_by_parent);
        self[no].assignment.checks.iter().map(move |check| (check.clone(), author))
    }

    pub fn pending_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals.values().filter(|approval| approval.settled.is_none())
    }

    pub fn pending_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.values().filter(|question| question.answered.is_none())
    }

    pub fn open_tool(&self, no: ThreadNo, call: u64) -> Option<&OpenTool> {
        if let OpenKind::Tool(tool) = &self[no].open_at(call)?.kind { Some(tool) } else { None }
    }

    pub(super) fn open_tool_mut(&mut self, no: ThreadNo, call: u64) -> Option<&mut OpenTool> {
        let open = self[no].open.iter_mut().find(|open| open.began.seq == call)?;
        if let OpenKind::Tool(tool) = &mut open.kind { Some(tool) } else { None }
    }

    /// The part of `apply` for policy, approvals, files and verification.
    pub(super) fn apply_to_work(&mut self, no: ThreadNo, record: &Record) -> Option<()> {
        match (record.kind()?, &record.detail) {
            (Kind::PolicySet(policy), _) => self[no].live_policy = Some(policy.clone().into()),
            (Kind::ApprovalRequested(request), detail) => {
                let tool = self.open_tool_mut(no, request.call)?;
                tool.approval_id = Some(request.approval_id.clone());
                // Release 0.1.0 logged only the start of the arguments.
                let request = request.clone().showing(&tool.arguments);
                let schema = if let Some(Detail::ToolSchema(schema)) = detail { Some(schema.clone()) } else { None };
                let approval = Approval { thread: no, request, settled: None, schema };
                self.approvals.insert(approval.request.approval_id.clone(), approval);
            }
            (Kind::ApprovalSettled(settled), _) => {
                let approval = self.approvals.get_mut(&settled.approval_id)?;
                approval.settled = Some(settled.clone());
                approval.request.arguments = String::new();
                approval.schema = None;
                if !settled.arguments.is_empty() {
                    let call = approval.request.call;
                    let tool = self.open_tool_mut(no, call)?;
                    tool.models_arguments =
                        Some(std::mem::replace(&mut tool.arguments, Value::json(&settled.arguments)));
                }
            }
            (Kind::QuestionAsked(asked), _) => {
                self.open_tool_mut(no, asked.call)?.question_id = Some(asked.question_id.clone());
                let question = Question { thread: no, asked: asked.as_ref().clone(), answered: None };
                self.questions.insert(asked.question_id.clone(), question);
            }
            (Kind::QuestionSettled(answer), _) => {
                self.questions.get_mut(&answer.question_id)?.answered = Some(answer.clone());
            }
            (Kind::ToolDispatched(granted), Some(Detail::Need(need))) => {
                let may_write = granted.sandbox() == Sandbox::WorkspaceWrite;
                let has_network = granted.network() == Network::All;
                let permit =
                    Permit { must_ask: false, may_write, has_network, hosts: Hosts::of_layers(&granted.hosts) };
                self.open_tool_mut(no, granted.call)?.dispatched = Some((need.clone(), permit));
                if need.may_change_files && may_write {
                    self[no].work_mut().touch();
                }
            }
            (Kind::FilesOpened(opened), detail) => {
                let work = self[no].work_mut();
                work.base = opened.tree.clone();
                work.merged = opened.tree.clone();
                work.saw_tree(&opened.tree);
                if let Some(Detail::TakenOver(earlier)) = detail {
                    work.taken_over = Some(earlier.clone().into());
                    if let Some(terms) = &earlier.assignment {
                        work.base = opened.base.clone();
                        self.take_over_change(no, terms, &earlier.model_checks);
                    }
                }
            }
            (Kind::Verifying(verifying), _) => {
                let work = self[no].work_mut();
                work.verifying = true;
                let tree = verifying.change.as_ref().map_or(&work.base, |change| &change.tree).clone();
                work.saw_tree(&tree);
                work.frozen = verifying.change.clone();
                work.verification = None;
                work.accepted = None;
            }
            (Kind::Verified(verification), _) => {
                let work = self[no].work_mut();
                work.verifying = false;
                work.verification = Some(Verification::clone(verification));
                let on_base = |result: &CheckResult| result.check.clone().zip(result.base_exit_code);
                work.on_base.extend(verification.checks.iter().filter_map(on_base));
            }
            (Kind::Accepting(accepting), _) => {
                self[no].work_mut().accepting = Some(accepting.clone());
                self.drop_deadline(no);
            }
            (Kind::ChangeSettled(settled), _) => self.settle_change(no, settled)?,
            _ => return None,
        }
        Some(())
    }

    /// The thread starts with an earlier run's change, so its work must pass all that this change had to.
    fn take_over_change(&mut self, no: ThreadNo, terms: &Assignment, model_checks: &[Check]) {
        fn add_new<T: Clone + PartialEq>(own: &mut Vec<T>, more: &[T]) {
            let new: Vec<T> = more.iter().filter(|item| !own.contains(item)).cloned().collect();
            own.extend(new);
        }
        let own = Arc::make_mut(&mut self[no].assignment);
        add_new(&mut own.checks, &terms.checks);
        add_new(&mut own.criteria, &terms.criteria);
        own.risk = own.risk.max(terms.risk);
        own.review |= terms.review;
        let work = self[no].work_mut();
        work.inherited_checks.extend(model_checks.iter().map(|check| (check.clone(), Some(no))));
        work.touch();
    }

    fn settle_change(&mut self, no: ThreadNo, settled: &ChangeSettled) -> Option<()> {
        let author = ThreadNo::in_id(&settled.thread_id);
        if let Phase::Ended(result) = &mut self.threads.get_mut(author.0 as usize)?.phase {
            Arc::make_mut(result).change.as_mut()?.settle(settled);
        }
        if author == no {
            let work = self[no].work_mut();
            work.written = work.accepting.take().map(Box::new);
            work.accepted = Some(settled.clone());
        } else if settled.state() == ChangeState::Merged {
            // A check names no root if its thread had only one, and the parent may have more.
            let only_root = self[author].assignment.roots().first().cloned().unwrap_or_default();
            let rooted = |(check, by): (Check, _)| {
                (if check.root.is_empty() { Check { root: only_root.clone(), ..check } } else { check }, by)
            };
            let checks: Vec<_> =
                self.checks_of(author).chain(self[author].work().inherited_checks.clone()).map(rooted).collect();
            let work = self[no].work_mut();
            work.touch();
            work.merged.clone_from(&settled.tree);
            work.saw_tree(&settled.tree);
            for check in checks {
                if !work.inherited_checks.contains(&check) {
                    work.inherited_checks.push(check);
                }
            }
        }
        Some(())
    }

    /// The answer of the person who approved the call, if one did.
    pub fn approval_of(&self, tool: &OpenTool) -> Option<&ApprovalSettled> {
        let settled = self.approvals[tool.approval_id.as_ref()?].settled.as_ref();
        settled.filter(|settled| settled.decision() == Decision::Allow)
    }

    /// The arguments that an approver has put in place of the model's.
    pub fn edited_arguments(&self, no: ThreadNo, call: u64) -> Option<&str> {
        Some(&*self.approval_of(self.open_tool(no, call)?)?.arguments).filter(|edited| !edited.is_empty())
    }
}
