//! Reads a log back: into the run's state, and into the finished steps that a resumed thread need not take again.

use std::collections::{BTreeMap, HashMap};

use super::{Host, Rejection};
use crate::proto::{Detail, Kind, Record, Reservation};
use crate::run::{Run, RunId, ThreadNo};
use crate::store::{PAGE_BYTES, StoreError};

/// What came of one keyed step.
#[derive(Debug)]
pub struct Logged {
    pub record: Record,
    /// The steers that a model call's request held.
    pub steers: Vec<String>,
}

/// What the log says of one thread's steps.
#[derive(Default)]
pub struct Journal {
    finished: HashMap<String, Logged>,
    /// The keys of calls and steps that were begun, each model call's with its reservation.
    begun: HashMap<String, Option<Reservation>>,
    pub notes: Vec<String>,
    /// The number of the last keyed record, or 0 once the thread has done anything new.
    last_seq: u64,
    /// The number of the latest record that the thread has come to again.
    replayed_seq: u64,
}

impl Journal {
    pub fn take(&mut self, key: &str) -> Option<Logged> {
        self.begun.remove(key);
        let logged = self.finished.remove(key)?;
        self.replayed_seq = self.replayed_seq.max(logged.record.seq());
        Some(logged)
    }

    pub fn has_finished(&self, key: &str) -> bool {
        self.finished.contains_key(key)
    }

    pub fn has_begun(&self, key: &str) -> bool {
        self.has_finished(key) || self.begun.contains_key(key)
    }

    pub fn reservation_of(&self, key: &str) -> Option<Reservation> {
        self.begun.get(key).copied().flatten()
    }

    /// Whether the log holds steps that were taken after all those that have been replayed.
    pub fn goes_on(&self) -> bool {
        self.last_seq > self.replayed_seq
    }

    pub fn end_replay(&mut self) {
        self.last_seq = 0;
    }
}

/// The state that the stored log leads to. Each record is also handed to `keep`.
pub async fn rebuild(host: &Host, id: &RunId, mut keep: impl FnMut(Record)) -> Result<Run, Rejection> {
    let mut run = Run::new(id.clone(), host.bounds());
    loop {
        let page = host.store.read(id, run.last_seq, PAGE_BYTES).await?;
        if page.is_empty() {
            break;
        }
        for record in page {
            run.apply(&record).map_err(|corrupt| StoreError::Damaged(corrupt.to_string()))?;
            keep(record);
        }
    }
    if run.last_seq == 0 { Err(Rejection::RunNotFound) } else { Ok(run) }
}

/// The journals of the threads that have not ended.
pub fn journals(run: &Run, log: Vec<Record>) -> BTreeMap<ThreadNo, Journal> {
    let mut journals: BTreeMap<ThreadNo, Journal> = BTreeMap::new();
    let (mut messages, mut carried) = (HashMap::new(), HashMap::new());
    for mut record in log {
        let thread = ThreadNo::of(&record);
        let (taker, steers) = match record.kind() {
            Some(Kind::Steered(steered)) => {
                messages.insert(record.seq(), steered.message.clone());
                (run[thread].parent, Vec::new())
            }
            Some(Kind::Spawned(_)) => (run[thread].parent, Vec::new()),
            Some(Kind::LlmCall(call)) => {
                carried.insert(record.seq(), call.steers.clone());
                (Some(thread), Vec::new())
            }
            Some(Kind::LlmResult(result)) => {
                let held = carried.remove(&result.call).filter(|_| result.error.is_none()).unwrap_or_default();
                (Some(thread), held.iter().filter_map(|seq| messages.remove(seq)).collect())
            }
            _ => (Some(thread), Vec::new()),
        };
        let Some(taker) = taker.filter(|taker| run[*taker].ended.is_none()) else { continue };
        let journal = journals.entry(taker).or_default();
        journal.notes.append(&mut record.notes);
        if record.key.is_empty() {
            continue;
        }
        journal.last_seq = record.seq();
        match (record.kind(), &record.detail) {
            (Some(Kind::LlmCall(_)), Some(Detail::Reservation(reservation))) => {
                journal.begun.insert(record.key, Some(*reservation));
            }
            (Some(Kind::ToolCall(_) | Kind::StepStarted(_)), _) => _ = journal.begun.insert(record.key, None),
            _ => _ = journal.finished.insert(record.key.clone(), Logged { record, steers }),
        }
    }
    journals
}
