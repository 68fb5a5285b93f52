//! One run in the simulated world: what is on disk of it, and what the fakes have seen of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::sent::Sent;
use crate::proto::{EarlierTurns, Event, Kind, Outline, Record, Spawned};
use crate::run::{InConversation, RunId};

pub struct SeenRun {
    pub id: RunId,
    pub log: Vec<Record>,
    pub outline: Option<Outline>,
    pub values: BTreeMap<String, Vec<u8>>,
    /// With the run whose turns they add to.
    pub earlier_turns: Option<(Option<RunId>, EarlierTurns)>,
    pub parked_reason: Option<String>,
    pub wake_at: Option<SystemTime>,
    pub has_slept: bool,
    /// The lease that owns the run.
    pub owner: Option<u64>,
    /// Until the next crash, the servers read the step with this key under another key, as if their build had renamed
    /// it.
    pub renamed_key: Option<String>,
    /// The last `seq` that the renaming applies to. Records that the current servers log are read unchanged.
    pub renamed_through: u64,
    /// Model streams that are open, by the `seq` of their `llm_call`.
    pub streams: BTreeSet<u64>,
    /// The text of each request that the model answered in full, by the `seq` of its `llm_call`.
    pub answered: BTreeMap<u64, String>,
    /// Each request that reached the model, by the `seq` of its `llm_call`.
    pub received: BTreeMap<u64, serde_json::Value>,
    /// The last request of each step, by path and key.
    pub sent: BTreeMap<(String, String), Sent>,
    /// The thread's path for each call that the worker has not answered, by call id and attempt.
    pub worker_calls: BTreeMap<(String, u32), String>,
    /// Steers and answers that a caller was told are on disk.
    pub acknowledged: Vec<String>,
    /// The last event that the watcher saw.
    pub watched: u64,
}

impl SeenRun {
    pub fn new(id: RunId) -> Self {
        Self {
            id,
            log: Vec::new(),
            outline: None,
            values: BTreeMap::new(),
            earlier_turns: None,
            parked_reason: None,
            wake_at: None,
            has_slept: false,
            owner: None,
            renamed_key: None,
            renamed_through: 0,
            streams: BTreeSet::new(),
            answered: BTreeMap::new(),
            received: BTreeMap::new(),
            sent: BTreeMap::new(),
            worker_calls: BTreeMap::new(),
            acknowledged: Vec::new(),
            watched: 0,
        }
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = (&Event, &Kind)> {
        self.log.iter().filter_map(|record| record.event.as_ref().zip(record.kind()))
    }

    pub fn as_read(&self, record: &Record) -> Record {
        let is_renamed =
            self.renamed_key.as_ref() == Some(&record.key) && record.seq() <= self.renamed_through && !self.has_ended();
        Record { key: if is_renamed { format!("old-{}", record.key) } else { record.key.clone() }, ..record.clone() }
    }

    /// The root's `ended`.
    pub fn ended(&self) -> Option<&Event> {
        self.log.last()?.event.as_ref().filter(|event| event.result().is_some() && !event.path.contains('/'))
    }

    pub fn has_ended(&self) -> bool {
        self.ended().is_some()
    }

    /// Whether `max_live_runs` counts it.
    pub fn is_live(&self) -> bool {
        !self.has_ended() && self.wake_at.is_none() && self.parked_reason.is_none()
    }

    pub fn spawned(&self, path: &str) -> Option<&Spawned> {
        self.events().find_map(|(event, kind)| match kind {
            Kind::Spawned(spawned) if event.path == path => Some(&**spawned),
            _ => None,
        })
    }

    pub fn took_over(&self, path: &str) -> bool {
        self.spawned(path).is_some_and(|spawned| spawned.handoff)
    }

    pub fn root(&self) -> &Spawned {
        let Some(Kind::Spawned(root)) = self.log[0].kind() else { panic!("a log begins with `spawned`") };
        root
    }

    /// Whether it is a fork or a rerun.
    pub fn has_source(&self) -> bool {
        !self.root().source_run_id.is_empty()
    }

    pub fn goal(&self) -> &str {
        &self.root().assignment.as_ref().unwrap().goal
    }

    pub fn conversation(&self) -> Option<InConversation> {
        InConversation::begun_by(&self.log[0])
    }
}
