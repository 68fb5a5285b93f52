//! Where the turns of a conversation are in a run's log. This is all that is needed to go on from any point of it, so a
//! run that is cancelled or crashes has nothing more to write.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::outside_calls::OutsideCalls;
use crate::fabric::without_ordinals;
use crate::proto::{ChangeState, Detail, Event, Kind, Outcome, Record, RequestSize, Spawned, Value};
use crate::run::{EARLIER_TURNS, RunId, ThreadNo};
use crate::store::{PAGE_BYTES, Store, StoreError};

/// One model call, and what came of it.
#[derive(Default)]
pub struct Turn {
    /// The `seq` of its `llm_call`.
    pub call: u64,
    /// The `seq` of its `llm_result`, if it was answered.
    pub reply: Option<u64>,
    /// What had arrived of an answer that was cut off.
    pub unfinished: Option<Value>,
    pub earlier_state_refused: bool,
    /// The `seq` of each `tool_result`, by the id of its call.
    pub results: HashMap<String, u64>,
    /// The ids of the reply's calls that have begun, by `seq`.
    call_ids: HashMap<u64, String>,
}

#[derive(Default)]
pub struct TurnLog {
    /// The root's `spawned` and `ended` events.
    pub spawned: Event,
    pub ended: Option<Event>,
    pub has_earlier_turns: bool,
    /// The path, without ordinals, of the last agent to have the root's conversation, if the log shows one.
    pub holder: Option<String>,
    /// The size of the last request of the root's conversation that was answered.
    pub last_request: Option<RequestSize>,
    /// The hash of the instructions and tools in the last turn of the root's conversation.
    pub preamble_hash: Option<String>,
    /// The path of each delegated child whose change was not merged, by its id.
    pub unmerged: BTreeMap<String, String>,
    /// The calls of the threads whose turns are not in the root's conversation.
    pub outside_calls: OutsideCalls,
    /// Each conversation's last turn, by the thread that began the conversation.
    last_turns: BTreeMap<u32, Turn>,
    /// For each thread that has taken a turn: the thread that began its conversation.
    starters: HashMap<ThreadNo, u32>,
    /// The children that have taken over the root's conversation.
    holders: HashSet<ThreadNo>,
    /// The other children of the root and of `holders`.
    delegated: HashSet<ThreadNo>,
    /// The estimate for the last request of the root's conversation. It goes into `last_request` once that is answered.
    estimated_tokens: u64,
}

impl TurnLog {
    /// Reads the events before the one numbered `before`.
    pub async fn read(store: &dyn Store, run: &RunId, before: u64) -> Result<Self, StoreError> {
        let mut log = Self::default();
        let mut seq = 0;
        while seq + 1 < before && log.ended.is_none() {
            let page = store.read(run, seq, PAGE_BYTES).await?;
            let Some(last) = page.last() else { break };
            seq = last.seq();
            for record in page.into_iter().filter(|record| record.seq() < before) {
                log.add(record);
            }
        }
        Ok(log)
    }

    pub fn last_turn_of(&self, starter: u32) -> Option<&Turn> {
        self.last_turns.get(&starter)
    }

    fn add_child(&mut self, no: ThreadNo, path: &str, child: &Spawned) {
        let parent = ThreadNo::in_id(&child.parent_thread_id);
        if parent != ThreadNo::ROOT && !self.holders.contains(&parent) {
            return;
        }
        if child.handoff {
            self.holders.insert(no);
            self.holder = Some(without_ordinals(path));
        } else {
            self.delegated.insert(no);
        }
    }

    fn end_child(&mut self, no: ThreadNo, ended: Event) {
        let Some(result) = ended.result() else { return };
        // An agent that fails would get every later message too, and could never hand it back.
        if self.holders.contains(&no) && (result.handed_back || result.outcome() == Outcome::Failed) {
            self.holder = ended.path.rsplit_once('/').map(|(parent, _)| without_ordinals(parent));
        } else if self.delegated.remove(&no) && result.change.is_some() {
            self.unmerged.insert(ended.thread_id, ended.path);
        }
    }

    fn add(&mut self, record: Record) {
        let thread = ThreadNo::of(&record);
        if thread != ThreadNo::ROOT && !self.holders.contains(&thread) {
            self.outside_calls.add(&record);
        }
        let Some(event) = record.event else { return };
        let turn = self.starters.get(&thread).and_then(|starter| self.last_turns.get_mut(starter));
        match (&event.kind, turn) {
            (Some(Kind::Spawned(_)), _) if thread == ThreadNo::ROOT => self.spawned = event,
            (Some(Kind::Ended(_)), _) if thread == ThreadNo::ROOT => self.ended = Some(event),
            (Some(Kind::Checkpoint(checkpoint)), _) => self.has_earlier_turns |= checkpoint.name == EARLIER_TURNS,
            (Some(Kind::Spawned(child)), _) => self.add_child(thread, &event.path, child),
            (Some(Kind::Ended(_)), _) => self.end_child(thread, event),
            (Some(Kind::ChangeSettled(settled)), _) if settled.state() == ChangeState::Merged => {
                self.unmerged.remove(&settled.thread_id);
            }
            (Some(Kind::LlmCall(_)), _) => {
                let Some((starter, prompt)) = record.prompt.and_then(|it| Some((it.turn_of?, it))) else { return };
                self.starters.insert(thread, starter);
                self.last_turns.insert(starter, Turn { call: event.seq, ..Turn::default() });
                if starter == ThreadNo::ROOT.0
                    && let Some(Detail::Reservation(reservation)) = record.detail
                {
                    self.holder = Some(without_ordinals(&event.path));
                    self.preamble_hash = Some(prompt.preamble_hash);
                    self.estimated_tokens = reservation.input_tokens;
                }
            }
            (Some(Kind::LlmResult(result)), Some(turn)) if result.call == turn.call => match record.detail {
                Some(Detail::Answer(answer)) => {
                    turn.reply = Some(event.seq);
                    turn.earlier_state_refused = answer.earlier_state_refused;
                    if self.starters[&thread] == ThreadNo::ROOT.0 {
                        let counted_tokens = answer.prompt_tokens;
                        self.last_request =
                            Some(RequestSize { estimated_tokens: self.estimated_tokens, counted_tokens });
                    }
                }
                _ => turn.unfinished.clone_from(&result.text),
            },
            (Some(Kind::ToolCall(call)), Some(turn)) => {
                turn.call_ids.insert(event.seq, call.id.clone());
            }
            (Some(Kind::ToolResult(result)), Some(turn)) => {
                // The host's checks are logged as calls too, later, and one could have the same id.
                if let Some(id) = turn.call_ids.remove(&result.call) {
                    turn.results.entry(id).or_insert(event.seq);
                }
            }
            _ => {}
        }
    }
}
