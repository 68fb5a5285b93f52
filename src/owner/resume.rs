//! Resuming a run from its log.
//!
//! Its threads first replay their steps, while nothing is committed and callers wait. So a run that turns out not to be
//! replayable is parked just as it was found.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::loaded_config::LoadedConfig;
use super::{Owner, Turn};
use crate::context::journal;
use crate::proto::Record;
use crate::run::{Command, Phase, Run, ThreadNo};
use crate::runtime::{Host, OwnerMessage};

/// How long the run waits for all its threads to replay, since code outside this crate may take any time between two
/// steps. Then the others go on, but a slow thread still does nothing new before it has replayed its own log.
const LONGEST_REPLAY: Duration = Duration::from_secs(10);

/// Why a run gets a new owner.
#[derive(Clone, Copy)]
pub enum Resumption {
    /// Its last owner stopped, or was lost. `after_outage` is as in the event `resumed`.
    Restart {
        after_outage: bool,
    },
    Wake,
}

impl Owner {
    /// `log` is the run's whole log.
    pub fn resume(
        host: Arc<Host>,
        config: Arc<LoadedConfig>,
        run: Run,
        log: Vec<Record>,
        why: Resumption,
        turn: Option<Turn>,
    ) -> Box<Self> {
        let mut owner = Self::new(host, config, run, turn);
        owner.spans.restore(&log);
        owner.journals = journal::journals(&owner.run, log);
        match why {
            Resumption::Restart { after_outage } => owner.order(Command::Resume { after_outage }),
            Resumption::Wake => owner.queue_unless_it_has_a_slot(),
        }
        owner.take_up_threads();
        owner
    }

    /// Has each thread that was at work go on, unless it cannot.
    pub(super) fn take_up_threads(&mut self) {
        for no in self.run.thread_nos() {
            let thread = &self.run[no];
            if matches!(thread.phase, Phase::Working | Phase::Queued) {
                let obstacle = self.config.why_not_resumable(&thread.profile, &thread.behaviour_version);
                self.order(Command::CheckResumable { thread: no, obstacle });
            }
            if matches!(self.run[no].phase, Phase::Working) {
                self.batch.launches.push(no);
            }
        }
        self.end_halted_threads();
        if self.live_slot.is_some() && matches!(self.run[ThreadNo::ROOT].phase, Phase::Queued) {
            self.order(Command::Start { thread: ThreadNo::ROOT });
        }
    }

    /// Stops threads of a parked run with `command`, and replays nothing. Unless that ends the run, it stays parked.
    pub fn stop_parked(host: Arc<Host>, run: Run, log: &[Record], command: Command, reason: String) -> Box<Self> {
        let mut owner = Self::new(host, Arc::default(), run, None);
        owner.spans.restore(log);
        owner.suspended = true;
        owner.parked_reason = Some(reason);
        owner.order(command);
        owner.end_halted_threads();
        owner
    }

    fn end_halted_threads(&mut self) {
        for thread in self.run.thread_nos().rev() {
            self.end_if_halted(thread);
        }
    }

    /// Runs the threads that have logged steps up to the end of their logs. False if the owner must leave with nothing
    /// written.
    pub(super) async fn replay(&mut self) -> bool {
        let mut replaying = self.launch_replays();
        let mut time_up = self.host.clock.sleep(LONGEST_REPLAY);
        let mut postponed = Vec::new();
        while !replaying.is_empty() {
            let message = tokio::select! {
                biased;
                Some(message) = self.inbox.recv() => message,
                () = &mut time_up => break,
            };
            match message {
                OwnerMessage::Replayed(thread) => drop(replaying.remove(&thread)),
                OwnerMessage::Diverged(_, reason) => self.parked_reason = Some(reason),
                OwnerMessage::Suspend | OwnerMessage::Abandon => self.abandoned = true,
                // Safe to answer before the commit, since the thread can do nothing new until after it.
                OwnerMessage::Inspect(read) => read(&self.run)(),
                OwnerMessage::AwaitEnd(thread, waiter) => match self.run[thread].result() {
                    Some(result) => drop(waiter.send(result.clone())),
                    None => postponed.push(OwnerMessage::AwaitEnd(thread, waiter)),
                },
                other => postponed.push(other),
            }
            if self.abandoned || self.parked_reason.is_some() {
                self.tasks.clear();
                // Dropping these tells their senders that the owner has gone, and the run must be parked by then.
                self.unanswered = postponed;
                return false;
            }
        }
        // A woken run takes commands at once, but its threads do nothing new until it has one of `limits.live_runs`.
        if self.queue_place.is_none() {
            self.end_replay();
        }
        for message in postponed {
            self.receive(message);
        }
        true
    }

    pub(super) fn end_replay(&mut self) {
        for task in self.tasks.values() {
            let signals = task.signals.clone();
            self.batch.effects.push(Box::new(move || signals.end_replay()));
        }
    }

    fn launch_replays(&mut self) -> BTreeSet<ThreadNo> {
        let has_steps = self.journals.iter().filter(|(_, journal)| journal.unreplayed_count() > 0);
        for no in has_steps.map(|(no, _)| *no).collect::<Vec<_>>() {
            self.launch(no, true);
        }
        self.tasks.keys().copied().collect()
    }

    /// Starts to park the run when a thread diverges after others have gone on. As in a drain, the run is suspended
    /// once their effects in flight are logged.
    pub(super) fn begin_parking(&mut self, diverged: ThreadNo, reason: String) {
        self.tasks.remove(&diverged);
        if self.parked_reason.is_some() {
            return;
        }
        self.parked_reason = Some(reason);
        let at_rest = self.handle.queues.drain.clone().write_owned();
        let host = self.host.clone();
        let handle = self.handle.clone();
        tokio::spawn(async move {
            let _no_new_effects = host.clock.within(host.limits.drain_s.duration(), at_rest).await;
            handle.send(OwnerMessage::Suspend);
            handle.inbox.closed().await;
        });
    }
}
