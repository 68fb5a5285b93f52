//! A run's state in memory. It holds only what is needed to decide commands; transcripts stay in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use super::ids::{RunId, ThreadNo, is_within};
use super::place::InConversation;
use super::recording::IndexedRecording;
use super::source::SourceState;
use super::work_state::{Approval, OpenTool, Question, WorkState};
use crate::failure::Failure;
use crate::proto::{
    Assignment, Budget, Error, NewMessage, Policy, PolicySource, Priority, Reservation, ShownLimits, ThreadResult,
    Usage, UsageSum, Value,
};

/// The server's limits that a run enforces itself.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The host's current policy. The policy that the run began with applies as well.
    pub policy: Arc<Policy>,
    pub threads: usize,
    pub inbox: usize,
    /// The size limits that a thread gets if it starts now.
    pub shown: ShownLimits,
}

#[derive(Debug)]
pub struct Run {
    pub id: RunId,
    pub principal: String,
    pub priority: Priority,
    /// The only pools that it may call, if its caller was held to some.
    pub pools: Option<Arc<[String]>>,
    /// The hash of the config that the run started with.
    pub pin: String,
    /// The identity of the repository that holds its files, if it has any.
    pub repository: String,
    pub session: String,
    pub conversation: Option<Box<InConversation>>,
    /// The `seq` of the checkpoint with which the root's tool loop took up earlier turns.
    pub transcript_since: Option<u64>,
    /// Set for a fork, a rerun or a test case.
    pub source: Option<Box<SourceState>>,
    /// Set when `source` is. It is stored beside the log, so the code that gives the run an owner must set it.
    pub recording: Option<Arc<IndexedRecording>>,
    pub is_interactive: bool,
    pub variables: Arc<BTreeMap<String, String>>,
    pub last_seq: u64,
    /// The names of the root's inputs.
    pub input_names: Arc<[String]>,
    pub approvals: BTreeMap<String, Approval>,
    pub questions: BTreeMap<String, Question>,
    /// Set if the log holds something from a newer build, and says what. Such a run can only be shown and stopped.
    pub too_new: Option<String>,
    /// Stored beside the log and not in it, so the code that loads the run must set it.
    pub parked_reason: Option<String>,
    /// Like `parked_reason`, it is set by the code that loads the run.
    pub is_asleep: bool,
    /// What the records that have been decided here cost, until the owner takes them into a commit.
    pub new_charges: Vec<Charge>,
    /// The numbers of the events about files and forks, for the run's outline.
    pub(super) outline_events: Vec<u64>,
    pub(super) pinned_policy: Policy,
    pub(super) bounds: Bounds,
    pub(super) threads: Vec<Thread>,
    pub(super) blackboard: BTreeMap<String, Entry>,
    /// The latest reviewer of each review subject, which is a hash of the reviewed work and of what was asked.
    pub(super) reviewers: BTreeMap<String, ThreadNo>,
    pub(super) deadlines: BTreeSet<(SystemTime, ThreadNo)>,
    /// The last server suspended the run in an orderly way, so the next resume does not count as a crash.
    pub(super) suspended: bool,
}

/// A new run, or a model call that has ended.
#[derive(Clone, Debug)]
pub struct Charge {
    pub time: SystemTime,
    pub model: String,
    pub used: UsageSum,
}

/// A value on the blackboard. Each key is written only once, since it is built from a thread's unique path.
#[derive(Debug)]
pub(super) struct Entry {
    pub seq: u64,
    pub value: Value,
}

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub seq: u64,
    pub time: SystemTime,
}

#[derive(Debug)]
pub struct Thread {
    pub parent: Option<ThreadNo>,
    pub path: Arc<str>,
    pub profile: String,
    pub kind: String,
    /// Its `workspace_roots` are already resolved, with defaults filled in.
    pub assignment: Arc<Assignment>,
    /// The parent's model wrote this thread's checks.
    pub checks_by_parent: bool,
    pub auto_accept: bool,
    /// It has its parent's transcript, by a handoff.
    pub took_over: bool,
    /// Boxed, since most threads have none.
    pub extras: Option<Box<ThreadExtras>>,
    /// Set only if this thread is a reviewer that the host spawned: the hash of the tree under review. It is `NO_FILES`
    /// for work with no workspace, and empty for the review of a tool call.
    pub reviews: Option<String>,
    /// The size limits that applied when the thread started.
    pub shown_limits: Option<ShownLimits>,
    /// The policies from the profile, the Spawn request and the run's source. SetPolicy cannot loosen them.
    pub(super) fixed_policies: Vec<(PolicySource, Policy)>,
    pub(super) live_policy: Option<Arc<Policy>>,
    /// Once it has ended: the `live_policy` that each thread of its lineage had then.
    pub(super) live_policies_at_end: Box<[(ThreadNo, Arc<Policy>)]>,
    /// Boxed, since most threads have none.
    pub(super) work: Option<Box<WorkState>>,
    pub input_keys: Vec<String>,
    pub labels: Arc<BTreeMap<String, String>>,
    pub behaviour_version: String,
    pub engine: u32,
    pub adopts_children: bool,
    pub phase: Phase,
    pub spawned: Moment,
    pub started: Option<Moment>,
    pub ended: Option<Moment>,
    pub ledger: Ledger,
    pub children: Children,
    pub inbox: Vec<PendingSteer>,
    /// The steers that its model has read, each with the `seq` of its `steer_settled`. Emptied when the thread ends.
    pub delivered: Vec<(u64, SteerText)>,
    pub open: Vec<Open>,
    /// Keys of model calls that a restart cut off. They are already counted, so a repeat is not counted as a call.
    pub cut_off: Vec<String>,
    /// How many model calls this thread has made, not counting its descendants'.
    pub turns: u32,
    /// Server crashes since this thread or a descendant last finished a call, a step or a child.
    pub crashes: u32,
    /// A child or a step has finished, so a later failure leaves the thread partial.
    pub has_finished_work: bool,
    /// The answer that the thread would have ended with, had no steer or child's result come. It becomes the output if
    /// the thread ends without another.
    pub offered: Option<Box<Value>>,
    pub last_error: Option<Box<Error>>,
    /// The open model call that is being retried, and why. It is only shown, so it is not logged.
    pub retrying: Option<Box<(u64, Error)>>,
}

/// What a Spawn or a handoff gives one thread, beyond its assignment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadExtras {
    /// These two replace the profile's, unless they are empty.
    pub output_schema: String,
    pub model: String,
    pub handed_message: Option<NewMessage>,
    /// How the tables among its inputs were read.
    pub input_notes: Vec<String>,
}

#[derive(Debug)]
pub enum Phase {
    Queued,
    Working,
    /// It will end with this result, once its work has halted and its children have ended.
    Stopping(Arc<ThreadResult>),
    Ended(Arc<ThreadResult>),
}

/// A thread's children.
#[derive(Debug, Default)]
pub struct Children {
    /// Each delegation, with its position in the plan.
    pub delegations: Vec<(u32, Delegation)>,
    pub live: BTreeSet<ThreadNo>,
    pub queued: BTreeSet<ThreadNo>,
    /// Children whose results the thread's model has not been given.
    pub uncollected: BTreeSet<ThreadNo>,
    pub count_by_profile: BTreeMap<String, u32>,
}

#[derive(Debug)]
pub enum Delegation {
    Spawned(ThreadNo),
    Skipped { path: String, result: Arc<ThreadResult> },
}

impl Children {
    pub fn working(&self) -> usize {
        self.live.len() - self.queued.len()
    }

    pub fn spawned(&self) -> impl Iterator<Item = ThreadNo> {
        self.delegations.iter().filter_map(|(_, delegation)| match delegation {
            Delegation::Spawned(no) => Some(*no),
            Delegation::Skipped { .. } => None,
        })
    }
}

/// A steer that is not yet logged as delivered or as not delivered.
#[derive(Debug)]
pub struct PendingSteer {
    pub seq: u64,
    pub message: String,
    /// The `seq` of the open model call whose request includes this steer.
    pub held_by: Option<u64>,
    pub interrupts: bool,
    /// The key of the call that included this steer when a restart cut it off. The repeat of that call gets the steer
    /// again, so that its request is the same.
    pub kept_for: Option<String>,
}

/// A call or step that has begun and has no result yet.
#[derive(Debug)]
pub struct Open {
    pub began: Moment,
    pub key: String,
    /// The name of the model or tool, or the id of the step.
    pub name: String,
    pub kind: OpenKind,
}

#[derive(Clone, Debug)]
pub enum OpenKind {
    Model(Reservation),
    Tool(Box<OpenTool>),
    Step,
}

impl Run {
    pub fn new(id: RunId, bounds: Bounds) -> Self {
        Self {
            id,
            principal: String::new(),
            priority: Priority::Unspecified,
            pools: None,
            pin: String::new(),
            repository: String::new(),
            session: String::new(),
            conversation: None,
            transcript_since: None,
            source: None,
            recording: None,
            is_interactive: false,
            variables: Arc::default(),
            last_seq: 0,
            input_names: Arc::default(),
            approvals: BTreeMap::new(),
            questions: BTreeMap::new(),
            too_new: None,
            parked_reason: None,
            is_asleep: false,
            new_charges: Vec::new(),
            outline_events: Vec::new(),
            pinned_policy: Policy::default(),
            bounds,
            threads: Vec::new(),
            blackboard: BTreeMap::new(),
            reviewers: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            suspended: false,
        }
    }

    /// Replaces the server's limits and policy. They are not in the log, and a reload changes them.
    pub fn rebind(&mut self, bounds: Bounds) {
        self.bounds = bounds;
    }

    pub fn get(&self, no: ThreadNo) -> Option<&Thread> {
        self.threads.get(no.0 as usize)
    }

    /// Parents come before their children.
    pub fn thread_nos(&self) -> impl DoubleEndedIterator<Item = ThreadNo> + use<> {
        (0..self.threads.len() as u32).map(ThreadNo)
    }

    pub fn has_ended(&self) -> bool {
        self.get(ThreadNo::ROOT).is_some_and(|root| root.ended.is_some())
    }

    /// The thread, then each ancestor up to the root.
    pub(super) fn lineage(&self, thread: ThreadNo) -> impl Iterator<Item = ThreadNo> {
        std::iter::successors(Some(thread), |no| self[*no].parent)
    }

    /// The thread, then each ancestor whose budget it also spends from.
    pub(super) fn payers(&self, thread: ThreadNo) -> impl Iterator<Item = ThreadNo> {
        std::iter::successors(Some(thread), |no| self[*no].payer())
    }

    /// The thread and its descendants that have not ended, parents first.
    pub fn live_subtree(&self, thread: ThreadNo) -> Vec<ThreadNo> {
        let mut found = vec![thread];
        let mut next = 0;
        while let Some(no) = found.get(next).copied() {
            found.extend(&self[no].children.live);
            next += 1;
        }
        found
    }

    pub(super) fn next_to_start(&self, parent: ThreadNo) -> Option<ThreadNo> {
        let Thread { children, phase: Phase::Working, .. } = &self[parent] else { return None };
        let next = children.queued.iter().copied().find(|child| matches!(self[*child].phase, Phase::Queued));
        next.filter(|_| children.working() < self.max_parallel(parent))
    }

    pub fn max_parallel(&self, thread: ThreadNo) -> usize {
        let limits = self.lineage(thread).filter_map(|no| self[no].ledger.limits.max_parallel);
        limits.min().map_or(usize::MAX, |max| max as usize)
    }

    /// Paths and results of the delegations that are over, in the order that they were made.
    pub fn results_of_children(&self, thread: ThreadNo) -> Vec<(String, Arc<ThreadResult>)> {
        let result = |(_, delegation): &(u32, Delegation)| match delegation {
            Delegation::Spawned(no) => Some((self[*no].path.to_string(), self[*no].result()?.clone())),
            Delegation::Skipped { path, result } => Some((path.clone(), result.clone())),
        };
        self[thread].children.delegations.iter().filter_map(result).collect()
    }

    pub fn next_deadline(&self) -> Option<(SystemTime, ThreadNo)> {
        self.deadlines.first().copied()
    }

    /// The root's deadline, if it has one, has started and can still be stopped.
    pub fn own_deadline(&self) -> Option<SystemTime> {
        self.deadlines.iter().find(|(_, no)| *no == ThreadNo::ROOT).map(|(at, _)| *at)
    }

    pub fn value(&self, key: &str) -> Option<&Value> {
        self.blackboard.get(key).map(|entry| &entry.value)
    }

    /// A thread sees the blackboard as it was when it started, plus what its own subtree wrote. So what it
    /// reads does not depend on how fast other branches ran, and reading needs no logged step.
    pub fn value_for(&self, reader: ThreadNo, key: &str) -> Option<&Value> {
        let Thread { started, path, .. } = &self[reader];
        let entry = self.blackboard.get(key)?;
        // A reviewer sees only the inputs that the host gave it, and so never the author's own report of its work.
        if self[reader].reviews.is_some() {
            return self[reader].input_keys.iter().any(|given| given == key).then_some(&entry.value);
        }
        (started.is_some_and(|start| entry.seq < start.seq) || is_within(key, path)).then_some(&entry.value)
    }

    /// The blackboard keys that `reader` could see when it started.
    pub fn keys_at_start(&self, reader: ThreadNo) -> Vec<String> {
        if self[reader].reviews.is_some() {
            return self[reader].input_keys.clone();
        }
        let start = self[reader].started.map_or(0, |start| start.seq);
        self.blackboard.iter().filter(|(_, entry)| entry.seq < start).map(|(key, _)| key.clone()).collect()
    }
}

impl Thread {
    pub fn work(&self) -> &WorkState {
        static NONE: LazyLock<WorkState> = LazyLock::new(WorkState::default);
        self.work.as_deref().unwrap_or(&NONE)
    }

    pub(super) fn work_mut(&mut self) -> &mut WorkState {
        self.work.get_or_insert_default()
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = &Policy> {
        self.fixed_policies.iter().map(|(_, policy)| policy).chain(self.live_policy.as_deref())
    }

    /// The parent, if this thread also spends from its budget. A reviewer does not: the host pays for it.
    pub(super) fn payer(&self) -> Option<ThreadNo> {
        self.parent.filter(|_| self.reviews.is_none())
    }

    pub fn result(&self) -> Option<&Arc<ThreadResult>> {
        match &self.phase {
            Phase::Ended(result) => Some(result),
            _ => None,
        }
    }

    /// Whether a steer or a child's result waits for the thread's model.
    pub fn has_news(&self) -> bool {
        self.has_unread_steer() || !self.children.uncollected.is_empty()
    }

    /// Whether the inbox has a steer that no open model call includes.
    pub fn has_unread_steer(&self) -> bool {
        self.unread_steers().next().is_some()
    }

    pub fn unread_steers(&self) -> impl DoubleEndedIterator<Item = &PendingSteer> {
        self.inbox.iter().filter(|steer| steer.held_by.is_none())
    }

    /// The steers that were delivered before the event numbered `seq`.
    pub fn delivered_before(&self, seq: u64) -> impl Iterator<Item = &SteerText> {
        self.delivered.iter().filter(move |(settled, _)| *settled < seq).map(|(_, steer)| steer)
    }

    pub fn open_at(&self, seq: u64) -> Option<&Open> {
        self.open.iter().find(|open| open.began.seq == seq)
    }
}

/// A steer, as a request shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SteerText {
    /// The `seq` of its `steered` event.
    pub seq: u64,
    pub message: String,
}

impl Index<ThreadNo> for Run {
    type Output = Thread;

    fn index(&self, no: ThreadNo) -> &Thread {
        &self.threads[no.0 as usize]
    }
}

impl IndexMut<ThreadNo> for Run {
    fn index_mut(&mut self, no: ThreadNo) -> &mut Thread {
        &mut self.threads[no.0 as usize]
    }
}

/// One thread's limits, and what its subtree has taken from them.
#[derive(Debug, Default)]
pub struct Ledger {
    pub limits: Budget,
    pub used: Usage,
    /// What its reused answers took in the source.
    pub reused: Usage,
    /// Tokens and micro-dollars held for calls in flight.
    pub reserved: u64,
    pub reserved_cost: u64,
    /// How many branches of the subtree are working, minus one. Each may be about to call a model, so what is left of
    /// the budget is divided among them.
    pub side_branches: u32,
    /// The first refusal for running out of this budget. From then on the subtree starts no more children.
    pub exhausted: Option<Failure>,
}

impl Ledger {
    /// What counts against the limits. Reused answers do, so that a rerun stops where a new run would.
    pub fn spent(&self) -> Usage {
        self.used.plus(self.reused)
    }
}
