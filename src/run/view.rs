//! A run as `GetRun`, `ListRuns` and `ListPending` show it.

use super::ids::ThreadNo;
use super::state::{Moment, OpenKind, Phase, Run};
use crate::proto::pending::Kind as PendingKind;
use crate::proto::wait::On;
use crate::proto::{self, Pending, RunState, Steered, ThreadState, Wait};
use crate::util::text::{cut, first_chars};

const GOAL_CHARS: usize = 200;
const MAX_WAITS: usize = 200;
const MAX_STEERS: usize = 32;
const STEER_CHARS: usize = 2000;

impl Run {
    pub fn summary(&self) -> proto::Run {
        let root = &self[ThreadNo::ROOT];
        let state = match (root.started, root.ended) {
            _ if self.parked_reason.is_some() => RunState::Parked,
            // An unfinished Accept counts as running, so that a restart finds the run and finishes the writes.
            _ if root.work().accepting.is_some() => RunState::Running,
            (_, Some(_)) => RunState::Ended,
            (Some(_), None) => RunState::Running,
            (None, None) => RunState::Queued,
        };
        let source = self.source.as_ref();
        proto::Run {
            run_id: self.id.to_string(),
            principal: self.principal.clone(),
            profile: root.profile.clone(),
            goal: first_chars(&root.assignment.goal, GOAL_CHARS).to_owned(),
            state: state.into(),
            outcome: root.result().map_or(0, |result| result.outcome),
            change_state: root.result().and_then(|result| result.change.as_ref()).map_or(0, |change| change.state),
            usage: Some(root.ledger.used),
            config_hash: self.pin.clone(),
            parked_reason: self.parked_reason.clone().unwrap_or_default(),
            labels: root.labels.as_ref().clone(),
            session_id: self.session.clone(),
            pending_approvals: self.pending_approvals().count() as u32,
            pending_questions: self.pending_questions().count() as u32,
            conversation_id: self.conversation_id(),
            after_run_id: self.after().map(ToString::to_string).unwrap_or_default(),
            source_run_id: source.map(|source| source.run_id.clone()).unwrap_or_default(),
            priority: self.priority.into(),
            workspace_roots: root.assignment.roots().to_vec(),
            source_seq: source.map_or(0, |source| source.seq),
            spawn_time: Some(source.and_then(|source| source.fork_time).unwrap_or(root.spawned.time).into()),
            end_time: root.ended.map(|end| end.time.into()),
        }
    }

    /// Without its `policy`, which not every caller may see.
    pub fn view(&self, no: ThreadNo) -> proto::Thread {
        let thread = &self[no];
        let calls_model = thread.open.iter().any(|open| matches!(open.kind, OpenKind::Model(_)));
        let approvals: Vec<_> = self
            .pending_approvals()
            .filter(|approval| approval.thread == no)
            .map(|approval| approval.request.clone())
            .collect();
        let questions = self.pending_questions().filter(|question| question.thread == no);
        let questions: Vec<_> = questions.map(|question| question.asked.clone()).collect();
        let waits_for_person = !approvals.is_empty() || !questions.is_empty();
        let state = match thread.phase {
            Phase::Queued => ThreadState::Queued,
            Phase::Ended(_) => ThreadState::Ended,
            _ if thread.work().verifying => ThreadState::Verifying,
            _ if calls_model || (thread.children.live.is_empty() && !waits_for_person) => ThreadState::Running,
            _ => ThreadState::Waiting,
        };
        proto::Thread {
            thread_id: self.id.thread(no).to_string(),
            parent_thread_id: thread.parent.map(|parent| self.id.thread(parent).to_string()).unwrap_or_default(),
            path: thread.path.to_string(),
            profile: thread.profile.clone(),
            kind: thread.kind.clone(),
            goal: first_chars(&thread.assignment.goal, GOAL_CHARS).to_owned(),
            state: state.into(),
            approvals,
            questions,
            policy: None,
            unread_steers: self.shown_steers(no),
            waiting_on: self.waits(no),
            last_error: thread.retrying.as_deref().map(|(_, error)| error).or(thread.last_error.as_deref()).cloned(),
            usage: Some(thread.ledger.used),
            result: thread.result().map(|result| result.as_ref().clone()),
            labels: thread.labels.as_ref().clone(),
            spawn_time: Some(thread.spawned.time.into()),
            start_time: thread.started.map(|start| start.time.into()),
            end_time: thread.ended.map(|end| end.time.into()),
        }
    }

    fn conversation_id(&self) -> String {
        self.conversation.as_ref().map(|conversation| conversation.id.clone()).unwrap_or_default()
    }

    fn shown_steers(&self, no: ThreadNo) -> Vec<Steered> {
        let older = self[no].unread_steers().count().saturating_sub(MAX_STEERS);
        let newest = self[no].unread_steers().skip(older);
        newest.map(|steer| Steered { message: cut(&steer.message, STEER_CHARS), interrupt: steer.interrupts }).collect()
    }

    /// The calls that wait for a person and come after the event `after`, in order, each with its `seq`.
    pub fn pending_after(&self, after: u64) -> impl Iterator<Item = (u64, Pending)> {
        let approvals = self.pending_approvals().map(|approval| (approval.request.call, approval.thread));
        let questions = self.pending_questions().map(|question| (question.asked.call, question.thread));
        let mut calls: Vec<_> = approvals.chain(questions).filter(|(call, _)| *call > after).collect();
        calls.sort_unstable();
        calls.into_iter().filter_map(|(call, no)| Some((call, self.pending(no, call)?)))
    }

    fn pending(&self, no: ThreadNo, call: u64) -> Option<Pending> {
        let tool = self.open_tool(no, call)?;
        // A call that needs approval asks its question only once it has that.
        let kind = match &tool.question_id {
            Some(id) => PendingKind::Question(self.questions[id].asked.clone()),
            None => {
                let request = self.approvals[tool.approval_id.as_ref()?].request.clone();
                PendingKind::Approval(request.showing_whole(&tool.arguments))
            }
        };
        Some(Pending {
            run_id: self.id.to_string(),
            thread_id: self.id.thread(no).to_string(),
            path: self[no].path.to_string(),
            kind: Some(kind),
            arguments: Some(tool.arguments.clone()),
            unread_steers: self.shown_steers(no),
            call_time: Some(self[no].open_at(call)?.began.time.into()),
            conversation_id: self.conversation_id(),
            labels: self[no].labels.as_ref().clone(),
            principal: self.principal.clone(),
        })
    }

    /// Has the thread's view show why its model call `call` is being retried.
    pub fn show_retry(&mut self, no: ThreadNo, call: u64, cause: proto::Error) {
        if self[no].open_at(call).is_some() {
            self[no].retrying = Some(Box::new((call, cause)));
        }
    }

    fn waits(&self, no: ThreadNo) -> Vec<Wait> {
        let calls = self[no].open.iter().map(|open| match open.kind {
            OpenKind::Model(_) => (open.began, On::Model(open.name.clone())),
            OpenKind::Tool(_) => (open.began, On::Tool(open.name.clone())),
            OpenKind::Step => (open.began, On::Step(open.name.clone())),
        });
        let children = self[no].children.live.iter().take(MAX_WAITS).map(|child| &self[*child]);
        let mut waits: Vec<(Moment, On)> =
            calls.chain(children.map(|child| (child.spawned, On::Child(child.path.to_string())))).collect();
        waits.sort_by_key(|(since, _)| since.seq);
        waits
            .into_iter()
            .take(MAX_WAITS)
            .map(|(since, on)| Wait { on: Some(on), since: Some(since.time.into()) })
            .collect()
    }
}
