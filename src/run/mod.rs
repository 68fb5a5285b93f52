//! One run as a pure state machine: the tree of threads, their budgets, inboxes and the blackboard.
//!
//! [`decide`](decide::decide) turns a command into records or a refusal, and [`Run::apply`] is the only way
//! that state changes, live and in recovery alike. Nothing here does I/O or reads a clock.

mod apply;
mod arguments;
mod budget;
mod charges;
mod command;
mod conversation;
mod copy;
mod decide;
mod engine;
mod evidence;
mod hosts;
mod ids;
pub mod keys;
mod outline;
mod patterns;
mod place;
mod policy;
mod recorder;
mod recording;
mod request_hash;
mod rest;
mod reuse;
mod source;
mod state;
#[cfg(test)]
mod tests;
mod view;
mod work;
mod work_state;

use std::time::SystemTime;

pub use self::apply::CorruptLog;
pub use self::arguments::normalized_arguments;
pub use self::budget::{Allowance, MAX_OUTPUT_RESERVED, Prices, lower, tokens_in};
pub use self::command::{
    Command, Editing, EndedModelCall, ModelCallTerms, NewModelCall, NewThread, Refusal, SpawnedBy,
};
pub use self::conversation::{EARLIER_TURNS, INTERRUPTED_BY_MESSAGE};
pub use self::copy::fork_point;
use self::decide::decide;
pub use self::decide::{CUT_BY_RESTART, INTERRUPTED, NO_FILES, SUMMARY_CHARS, SUPERSEDED, WITHDRAWN};
pub use self::evidence::edit_notice;
pub use self::hosts::{Hosts, flaw_in_host_pattern};
pub use self::ids::{RunId, ThreadId, ThreadNo, is_within};
pub use self::patterns::{fits, lets_in, lets_in_either};
pub use self::place::InConversation;
pub use self::policy::ASK_USER;
pub use self::recorder::{IDEMPOTENT, MEMORY, OBSERVATION, Recorder, is_lasting};
pub use self::recording::{IndexedRecording, RECORDING_KEY, fingerprint, has_fields, includes, names_thread};
pub use self::request_hash::{HashChain, RequestHash};
pub use self::source::NOT_LIVE;
pub use self::state::{Bounds, Charge, Phase, Run, SteerText};
pub use self::work_state::{Permit, StandIn, WorkState};
use crate::proto::{Kind, Record};

impl Run {
    /// Decides and applies `commands` in order, and only then starts the queued children that may run. So children that
    /// are spawned together are all charged and logged before any starts. Records decided before a refusal stay in
    /// `log`.
    pub fn handle(
        &mut self,
        commands: impl IntoIterator<Item = Command>,
        now: SystemTime,
        log: &mut Vec<Record>,
    ) -> Result<(), Refusal> {
        let first = log.len();
        let handled = commands.into_iter().try_for_each(|command| self.step(command, now, log));
        self.start_queued(first, now, log)?;
        if let Some(last) = log[first..].last_mut() {
            last.ends_decision = true;
        }
        handled
    }

    /// Starts the threads that the records from `log[first]` on have queued or made room for. A reviewer starts at once,
    /// whatever its parent's `max_parallel` is.
    fn start_queued(&mut self, first: usize, now: SystemTime, log: &mut Vec<Record>) -> Result<(), Refusal> {
        let parents: Vec<ThreadNo> = log[first..]
            .iter()
            .filter(|record| matches!(record.kind(), Some(Kind::Spawned(_) | Kind::Ended(_))))
            .filter_map(|record| self[ThreadNo::of(record)].parent)
            .collect();
        let reviewers: Vec<ThreadNo> = log[first..]
            .iter()
            .filter(|record| matches!(record.kind(), Some(Kind::Spawned(_))))
            .map(ThreadNo::of)
            .filter(|no| self[*no].reviews.is_some())
            .collect();
        for thread in reviewers {
            self.step(Command::Start { thread }, now, log)?;
        }
        for parent in parents {
            while let Some(thread) = self.next_to_start(parent) {
                self.step(Command::Start { thread }, now, log)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, command: Command, now: SystemTime, log: &mut Vec<Record>) -> Result<(), Refusal> {
        for record in decide(self, command, now)? {
            let charge = self.charge_in(&record);
            self.new_charges.extend(charge);
            self.apply(&record).expect("decide makes only records that follow from the state");
            log.push(record);
        }
        Ok(())
    }
}
