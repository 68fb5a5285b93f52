//! Where a run stands, kept up to date by its events.

use std::collections::BTreeMap;

use prost_types::Timestamp;

use crate::api::{Api, ApiError, CallHeaders, Stream};
use crate::proto::{
    ApprovalRequested, Event, GetRunRequest, Kind, QuestionAsked, Run, RunState, ThreadResult, Update, WatchRequest,
};

pub struct Snapshot {
    pub run: Run,
    /// The root's, once it has ended.
    pub result: Option<ThreadResult>,
    /// Both are keyed by the `seq` of their calls, so the first has waited longest.
    pub questions: BTreeMap<u64, QuestionAsked>,
    pub approvals: BTreeMap<u64, ApprovalRequested>,
    pub last_seq: u64,
    /// When it ended, or else the time of the latest event that this has seen.
    pub time: Option<Timestamp>,
}

impl Snapshot {
    pub async fn read(api: &Api, headers: &CallHeaders, run_id: &str) -> Result<Self, ApiError> {
        let page =
            |page_token| api.get_run(headers, GetRunRequest { run_id: run_id.to_owned(), page_token, page_size: 0 });
        let mut found = page(String::new()).await?;
        let run = found.run.unwrap_or_default();
        let root = found.threads.first();
        let mut snapshot = Self {
            result: root.and_then(|root| root.result.clone()),
            questions: BTreeMap::new(),
            approvals: BTreeMap::new(),
            last_seq: found.last_seq,
            time: run.end_time.or(root.and_then(|root| root.start_time)).or(run.spawn_time),
            run,
        };
        let waits = snapshot.run.pending_approvals + snapshot.run.pending_questions;
        loop {
            for thread in found.threads {
                snapshot.questions.extend(thread.questions.into_iter().map(|asked| (asked.call, asked)));
                snapshot.approvals.extend(thread.approvals.into_iter().map(|asked| (asked.call, asked)));
            }
            if found.next_page_token.is_empty() || waits == 0 {
                return Ok(snapshot);
            }
            found = page(found.next_page_token).await?;
        }
    }

    /// The updates from here on. Give each event to [`apply`](Self::apply).
    pub async fn watch(&self, api: &Api, headers: &CallHeaders, deltas: bool) -> Result<Stream<Update>, ApiError> {
        let thread_id = self.run.run_id.clone();
        api.watch(headers.clone(), WatchRequest { thread_id, after_seq: self.last_seq, deltas, no_follow: false }).await
    }

    pub fn apply(&mut self, event: &Event) {
        self.last_seq = event.seq;
        self.time = event.time;
        let is_of_root = event.thread_id == self.run.run_id;
        match &event.kind {
            Some(Kind::Started(_)) if is_of_root => self.run.set_state(RunState::Running),
            Some(Kind::Ended(_)) if is_of_root => self.result = event.result().cloned(),
            Some(Kind::QuestionAsked(asked)) => drop(self.questions.insert(asked.call, QuestionAsked::clone(asked))),
            Some(Kind::ApprovalRequested(asked)) => drop(self.approvals.insert(asked.call, asked.clone())),
            Some(Kind::QuestionSettled(done)) => {
                self.questions.retain(|_, asked| asked.question_id != done.question_id)
            }
            Some(Kind::ApprovalSettled(done)) => {
                self.approvals.retain(|_, asked| asked.approval_id != done.approval_id)
            }
            _ => {}
        }
    }
}
