//! An ended run's outline: the few events from which it can be shown, however long its log is.
//!
//! A run that is built from one has its threads, results, blackboard and changes. It has no approvals or verifications,
//! so nothing may be decided on it.

use super::apply::CorruptLog;
use super::ids::ThreadNo;
use super::state::Run;
use crate::proto::{Outline, Record};

impl Run {
    /// `None` until the run has ended, and for a run that this build could not read whole.
    pub fn outline(&self) -> Option<Outline> {
        if !self.has_ended() || self.too_new.is_some() {
            return None;
        }
        let mut outline = Outline { seqs: self.outline_events.clone(), ..Outline::default() };
        for no in self.thread_nos() {
            let thread = &self[no];
            outline.seqs.extend([Some(thread.spawned), thread.started, thread.ended].iter().flatten().map(|at| at.seq));
            outline.last_errors.extend(thread.last_error.as_deref().map(|error| (no.0, error.clone())));
        }
        outline.seqs.sort_unstable();
        Some(outline)
    }

    /// Rebuilds an ended run in `self`, which must be empty. `records` are those that `outline` names. The log's later
    /// records can be applied afterwards.
    pub fn apply_outline(&mut self, outline: Outline, records: &[Record]) -> Result<(), CorruptLog> {
        for (i, seq) in outline.seqs.into_iter().enumerate() {
            self.last_seq = seq.saturating_sub(1);
            self.apply(records.get(i).ok_or(CorruptLog(seq))?)?;
        }
        for (no, thread) in (0..).map(ThreadNo).zip(&mut self.threads) {
            thread.last_error = outline.last_errors.get(&no.0).cloned().map(Box::new);
            thread.ledger.used = thread.result().and_then(|result| result.usage).unwrap_or_default();
        }
        if self.threads.is_empty() { Err(CorruptLog(1)) } else { Ok(()) }
    }
}
