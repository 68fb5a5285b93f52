//! The runs of one conversation take turns, also across replicas.
//!
//! A new run takes the place after the last one, and the store lets only one run have a place. It starts once every run
//! with an earlier place has ended. Both facts are in the store, so no process has to remember a conversation.

use std::sync::Arc;
use std::time::Duration;

use super::Scheduler;
use super::root_options::RootOptions;
use super::waking::Purpose;
use crate::failure::{Category, Failure};
use crate::owner::Turn;
use crate::proto::WhenBusy;
use crate::run::{Command, INTERRUPTED_BY_MESSAGE, Run, RunId, ThreadNo};
use crate::runtime::Rejection;
use crate::store::{ConversationName, PlacedRun};
use crate::util::blocking::lock;

/// The most runs of one conversation that have not ended. Each that waits reads the list of them all.
pub const MAX_UNFINISHED: usize = 256;
/// A run asks the store whether another process's run has ended: soon if it is next and has just begun to wait.
const PAUSE_PER_RUN_AHEAD: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Where a new run goes in its conversation.
#[derive(Default)]
pub struct Place {
    pub number: u64,
    pub after: Option<RunId>,
    pub follows_unfinished: bool,
    /// An earlier run is unfinished, or has ended and its owner is still storing its files.
    pub must_wait: bool,
}

fn interruption() -> Command {
    let cause = Failure::new(Category::Cancelled, INTERRUPTED_BY_MESSAGE, "cancelled: a later message interrupted it");
    Command::Stop { thread: ThreadNo::ROOT, cause }
}

impl Scheduler {
    pub(super) async fn next_place(&self, name: &ConversationName, options: &RootOptions) -> Result<Place, Rejection> {
        let when_busy = options.when_busy;
        let newest = self.store().conversations().newest_runs(name).await?;
        let after = match &*options.after_run_id {
            "" if options.from_start => None,
            "" => newest.last().map(|last| last.id.clone()),
            named => {
                let named = RunId::new(named);
                let stored = self.stored_run(&name.principal, &named).await?;
                if stored.is_none_or(|run| run.conversation.as_ref() != Some(&name.id)) {
                    return Err(Rejection::NotInConversation);
                }
                Some(named)
            }
        };
        let unfinished = newest.iter().filter(|run| !run.has_ended).count();
        // An interrupt has a place to spare, since it is what clears a full conversation.
        let room = MAX_UNFINISHED + usize::from(when_busy == WhenBusy::Interrupt);
        if unfinished > 0 && when_busy == WhenBusy::Reject {
            return Err(Rejection::ConversationBusy);
        } else if unfinished >= room {
            return Err(Rejection::ConversationFull(MAX_UNFINISHED));
        }
        let must_wait = unfinished > 0 || after.as_ref().is_some_and(|after| self.is_live(after));
        Ok(Place {
            number: newest.last().map_or(1, |last| last.place + 1),
            after,
            follows_unfinished: unfinished > 0,
            must_wait,
        })
    }

    /// Resolves when the run's turn has come. `None` if it is of no conversation.
    pub(super) fn turn_of(self: &Arc<Self>, run: &Run) -> Option<Turn> {
        let conversation = run.conversation.as_ref()?;
        let name = ConversationName { principal: run.principal.clone(), id: conversation.id.clone() };
        Some(self.turn_at(name, conversation.place, conversation.after.clone()))
    }

    pub(super) fn turn_at(self: &Arc<Self>, name: ConversationName, place: u64, after: Option<RunId>) -> Turn {
        let this = self.clone();
        Box::pin(async move {
            this.until_earlier_runs_end(&name, place).await;
            // The owner of `after` may still be storing its files, which this run may start from.
            if let Some(live) = after.and_then(|after| this.live_run(&name.principal, &after)) {
                live.handle.inbox.closed().await;
            }
        })
    }

    async fn until_earlier_runs_end(self: &Arc<Self>, name: &ConversationName, place: u64) {
        let clock = &self.host.clock;
        let began = clock.now();
        loop {
            let Ok(mut runs) = self.store().conversations().newest_runs(name).await else {
                clock.sleep(LONGEST_PAUSE).await;
                continue;
            };
            runs.retain(|run| !run.has_ended);
            let interrupter = runs.iter().rfind(|run| run.interrupts).map_or(0, |run| run.place);
            // Newest first, so that none starts because the one before it has been stopped.
            for run in runs.iter().rev().filter(|run| run.place < interrupter) {
                self.interrupt(run).await;
            }
            runs.retain(|run| run.place < place);
            let pause = (PAUSE_PER_RUN_AHEAD * runs.len() as u32).max(clock.since(began) / 20).min(LONGEST_PAUSE);
            match runs.last().map(|nearest| self.live_run(&name.principal, &nearest.id)) {
                // This run has been told to stop, and must not start first.
                _ if place < interrupter => clock.sleep(LONGEST_PAUSE).await,
                None => return,
                Some(Some(live)) => live.handle.inbox.closed().await,
                Some(None) => clock.sleep(pause).await,
            }
        }
    }

    /// Another replica's run is left to its owner, which looks for such runs as it claims others.
    async fn interrupt(self: &Arc<Self>, run: &PlacedRun) {
        if run.is_parked {
            // After a refusal, the next look at the conversation tries again.
            let _ = self.stop_parked(&run.id, interruption()).await;
        } else {
            self.interrupt_if_here(&run.id).await;
        }
    }

    pub(super) async fn interrupt_if_here(self: &Arc<Self>, id: &RunId) {
        if !self.is_live(id) {
            // Both callers poll, so a wake that is refused is tried again.
            let _ = self.wake(None, id, Purpose::Stop).await;
        }
        if let Some(live) = lock(&self.live).get(id) {
            live.handle.tell(interruption());
        }
    }
}
