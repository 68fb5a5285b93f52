//! Which logs this build may replay.

use crate::proto::{Detail, Record};

/// The version of the rules by which threads take their steps. Each thread's `Birth` records the version that it
/// follows. Release 0.1.0 has version 0. From 1, answers are read more strictly (see `Context::reads_strictly`).
///
/// A new step needs no new engine (see `Context::takes_step`). Raise it when a step that is already in logs changes its
/// meaning, and keep the old meaning for the threads of older engines.
pub const ENGINE: u32 = 1;

impl Record {
    /// Whether the newer build that wrote this record allows this build to ignore the parts that it does not know.
    pub(super) fn may_skip_unknown_parts(&self) -> bool {
        self.replayable_from_engine.is_some_and(|oldest| oldest <= ENGINE)
    }

    /// Why this build must not act on a run that holds this record, if it must not.
    pub(super) fn why_too_new(&self) -> Option<String> {
        let engine = match &self.detail {
            Some(Detail::Birth(birth)) => birth.engine,
            _ => 0,
        };
        let what = match engine.max(self.replayable_from_engine.unwrap_or(0)) {
            needed if needed > ENGINE => format!("needs engine {needed}, and this build has {ENGINE}"),
            _ if !self.has_unknown_fields || self.may_skip_unknown_parts() => return None,
            _ if self.kind().is_none() => "is of a kind that this build does not know".to_owned(),
            _ => "has a field that this build does not know".to_owned(),
        };
        Some(format!("event {} {what}; a newer build wrote it", self.seq()))
    }
}
