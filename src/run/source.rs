//! What a fork, a rerun or a test case knows of where it comes from.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::ids::ThreadNo;
use crate::proto::{Birth, Derivation, Spawned};

/// The name of the checkpoint at which a tool call is looked up in the recording, and is not made.
pub const FROM_RECORDING: &str = "recording";
/// Why a call that could have an effect is not made.
pub const NOT_LIVE: &str = "it could have an outside effect, no result is recorded for it, and `live_tools` is off";

#[derive(Debug)]
pub struct SourceState {
    /// Empty for a test case.
    pub run_id: String,
    /// The last event that is a copy of the source's, or 0.
    pub seq: u64,
    pub live_tools: bool,
    pub derivation: Derivation,
    /// When the run was forked, if it is a fork.
    pub fork_time: Option<SystemTime>,
    /// The entries of the recording that have been taken.
    pub(super) used: BTreeSet<u32>,
    /// The same with the threads that took them. Each goes through the stubs by itself, so that threads do not race.
    pub(super) used_by: BTreeSet<(ThreadNo, u32)>,
    /// For each `forked` event: its `seq`, and how long after the copied events it came.
    pub(super) pauses: Vec<(u64, Duration)>,
    /// The calls and steps that could have had an outside effect, and got a recorded result or were denied.
    pub(super) reused_effects: usize,
    pub(super) denied_effects: usize,
    /// The checks that had no recorded result, and so ran without the network.
    pub(super) offline_checks: usize,
}

impl SourceState {
    pub(super) fn of(root: &Spawned, birth: &Birth) -> Option<Self> {
        Some(Self {
            derivation: birth.derivation.clone()?,
            run_id: root.source_run_id.clone(),
            seq: root.source_seq,
            live_tools: root.live_tools,
            fork_time: None,
            used: BTreeSet::new(),
            pauses: Vec::new(),
            reused_effects: 0,
            denied_effects: 0,
            offline_checks: 0,
            used_by: BTreeSet::new(),
        })
    }
}
