//! Spawn, Steer, Cancel and Watch: each a command to a run's owner, then a view of its log.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::conversations::MAX_UNFINISHED;
use super::root_options::RootOptions;
use super::sources::Derived;
use super::{LiveRun, Scheduler};
use crate::failure::{Category, Failure};
use crate::owner::{LoadedConfig, Owner, Turn};
use crate::proto::{Assignment, Budget, Kind, Policy, Record, Value};
use crate::run::{Command, NewThread, Refusal, Run, RunId, SpawnedBy, ThreadId, ThreadNo, lower};
use crate::runtime::{
    Admission, Claim, Decided, EventStream, HISTORY_KEY, Rejection, RequestKey, Selection, Submission, ValueBatch, View,
};
use crate::store::{ConversationName, Receipt, StoreError};
use crate::util::blocking::lock;

/// What a call that starts a thread says of itself and of its stream, and not of the work.
#[derive(Clone, Default)]
pub struct Caller {
    pub request: Option<RequestKey>,
    pub traceparent: String,
    pub tracestate: String,
    pub deltas: bool,
    pub cancel_on_disconnect: bool,
}

/// A Spawn that has passed validation.
#[derive(Clone)]
pub struct SpawnOrder {
    pub caller: Caller,
    pub parent: Option<ThreadId>,
    pub profile: Option<String>,
    pub assignment: Assignment,
    pub policy: Option<Policy>,
    pub auto_accept: bool,
    /// The values themselves. Only a rerun has references among them, to values that it gets copies of.
    pub inputs: BTreeMap<String, Value>,
    /// How the tables among them were read.
    pub input_notes: Vec<String>,
    pub session: String,
    pub labels: BTreeMap<String, String>,
    pub budget: Budget,
    pub root: RootOptions,
    /// Set for the root of a rerun or a test case.
    pub derived: Option<Box<Derived>>,
}

impl SpawnOrder {
    fn conversation(&self, principal: &str) -> Option<ConversationName> {
        let id = &self.root.conversation_id;
        (!id.is_empty()).then(|| ConversationName { principal: principal.to_owned(), id: id.clone() })
    }
}

pub struct SteerOrder {
    pub request: Option<RequestKey>,
    pub thread: ThreadId,
    pub message: String,
    pub interrupt: bool,
}

impl Scheduler {
    fn view(&self, selection: Selection) -> Result<View, Rejection> {
        let permit = self.host.watchers.take(self.host.clock.now(), self.limits().stalled_send_s.duration());
        Ok(View {
            selection,
            deltas: false,
            follow: true,
            cancel_on_disconnect: false,
            permit: Some(permit.ok_or(Rejection::TooManyWatchers)?),
        })
    }

    pub(super) fn view_for(&self, caller: &Caller) -> Result<View, Rejection> {
        Ok(View {
            deltas: caller.deltas,
            cancel_on_disconnect: caller.cancel_on_disconnect,
            ..self.view(Selection::All)?
        })
    }

    pub async fn spawn(self: &Arc<Self>, principal: &str, order: SpawnOrder) -> Result<EventStream, Rejection> {
        if let Some(name) = order.conversation(principal) {
            let queue = self.spawn_queues.of(name);
            let _first_in_line = queue.front.lock().await;
            // Each refusal means that a run of another process has taken the place.
            for _ in 0..MAX_UNFINISHED {
                match Box::pin(self.try_to_spawn(principal, order.clone())).await {
                    Err(Rejection::Store(StoreError::Fenced)) => {}
                    other => return other,
                }
            }
        }
        self.try_to_spawn(principal, order).await
    }

    async fn try_to_spawn(self: &Arc<Self>, principal: &str, mut order: SpawnOrder) -> Result<EventStream, Rejection> {
        let view = self.view_for(&order.caller)?;
        let claim = match self.requests.admit(&*self.host.store, principal, order.caller.request.take()).await? {
            Admission::Repeat(receipt) => return self.replay(principal, &receipt, view).await,
            Admission::First(claim) => claim,
        };
        match order.parent.take() {
            None => self.spawn_root(principal, order, claim, view).await,
            Some(parent) => self.spawn_child(principal, parent, order, claim, view).await,
        }
    }

    pub(super) async fn spawn_root(
        self: &Arc<Self>,
        principal: &str,
        mut order: SpawnOrder,
        claim: Option<Claim>,
        view: View,
    ) -> Result<EventStream, Rejection> {
        let config = self.config();
        let profile = match (order.profile.take(), &config.profiles.definition.roots()[..]) {
            (Some(named), _) => named,
            (None, [only]) => (*only).to_owned(),
            (None, several) => return Err(Rejection::AmbiguousRoot(several.join(", "))),
        };
        let asked_budget = Some(order.budget).filter(|budget| *budget != Budget::default());
        let ceiling = Budget { timeout_s: Some(self.limits().run_s.0), ..Budget::default() };
        order.budget = lower(order.budget, lower(config.profiles.definition.budget_from(&profile).into(), ceiling));
        order.assignment.choose_roots(&self.host.workspaces.names(), false)?;
        let operator_checks =
            !order.assignment.roots().is_empty() && !config.profiles.definition.acceptance.checks.is_empty();
        self.host.refuse_if_no_commands(operator_checks || !order.assignment.checks.is_empty())?;
        order.root.check(&config.profiles.definition, &profile, &self.settings().models.aliases())?;
        let (place, turn) = self.join_conversation(principal, &mut order).await?;
        let mut run = Run::new(self.host.ids.run_id(), self.host.bounds());
        let derived = order.derived.take();
        run.id.adopt_values(order.inputs.values_mut());
        let (mut root, values) = prepare(&config, &run.id, SpawnedBy::Root, &profile, order).await?;
        root.birth.principal = principal.to_owned();
        root.birth.place_in_conversation = place;
        root.birth.pin = config.pin.hash.clone();
        root.birth.host_policy = Some(Policy::clone(&self.settings().policy));
        root.birth.asked_budget = asked_budget;
        if root.spawned.assignment.as_ref().is_some_and(|assignment| !assignment.roots().is_empty()) {
            root.birth.repository = self.repository_identity().await?;
        }
        let mut with = Submission::default();
        let mut kept_for = None;
        if let Some(derived) = derived {
            derived.add_to(&mut root.spawned, &mut root.birth);
            kept_for = Box::pin(self.keep_files(&derived, &run.id)).await?;
            with = derived.hand_to(&mut run);
        }
        with.values.extend(values.stored);
        with.claim = claim;
        let host = self.host.clone();
        self.start_run(kept_for, config.clone(), view, || Ok(Owner::begin(host, config, run, root, with, turn)?)).await
    }

    /// Admits a new run, whose owner `begin` makes, and returns once its first commit is on disk. `kept_for` is its id, if
    /// files have been kept for it already.
    pub(super) async fn start_run(
        self: &Arc<Self>,
        kept_for: Option<RunId>,
        config: Arc<LoadedConfig>,
        view: View,
        begin: impl FnOnce() -> Result<Box<Owner>, Rejection>,
    ) -> Result<EventStream, Rejection> {
        let admit = || {
            // Checked under the lock, so that a drain suspends every run that was admitted.
            let mut live = lock(&self.live);
            self.check_ready()?;
            if live.len() >= self.limits().live_runs.0 + self.limits().queued_runs {
                return Err(Rejection::TooManyRuns);
            }
            let owner = begin()?;
            let listing = self.enlist(&mut live, &owner, config);
            Ok((owner, listing))
        };
        let (mut owner, listing) = match admit() {
            Ok(admitted) => admitted,
            Err(refused) => {
                if let Some(id) = kept_for {
                    Box::pin(self.forget_files(vec![id])).await;
                }
                return Err(refused);
            }
        };
        let events = EventStream::new(self.host.clone(), &owner.run, Some(&owner.handle), ThreadNo::ROOT, 0, view);
        let (committed, outcome) = oneshot::channel();
        let this = self.clone();
        tokio::spawn(async move {
            let first = owner.commit_first().await;
            let exists = first.is_ok();
            let _ = committed.send(first);
            if exists {
                this.work_or_park(&mut owner).await;
            }
            drop(listing);
        });
        outcome.await.map_err(|_| Rejection::ShuttingDown)??;
        Ok(events)
    }

    /// Settles which run the order goes on from. Returns its place, and what it must wait for.
    async fn join_conversation(
        self: &Arc<Self>,
        principal: &str,
        order: &mut SpawnOrder,
    ) -> Result<(u64, Option<Turn>), Rejection> {
        let Some(name) = order.conversation(principal) else { return Ok((0, None)) };
        let place = self.next_place(&name, &order.root).await?;
        if place.after.is_some() && order.inputs.contains_key(HISTORY_KEY) {
            let why = "only a conversation's first run takes one".to_owned();
            return Err(Rejection::InvalidField { field: HISTORY_KEY.to_owned(), why });
        }
        order.root.after_run_id = place.after.as_ref().map(RunId::to_string).unwrap_or_default();
        Ok((place.number, place.must_wait.then(|| self.turn_at(name, place.number, place.after))))
    }

    async fn spawn_child(
        &self,
        principal: &str,
        parent: ThreadId,
        mut order: SpawnOrder,
        claim: Option<Claim>,
        view: View,
    ) -> Result<EventStream, Rejection> {
        self.check_ready()?;
        self.host.refuse_if_no_commands(!order.assignment.checks.is_empty())?;
        let child = order.profile.take().unwrap_or_default();
        let no = parent.no;
        let (profile, adopts) = self
            .with_thread(principal, &parent, move |run, _| (run[no].profile.clone(), run[no].adopts_children))
            .await?;
        let live = self.owner_of(principal, &parent).await?;
        if !adopts {
            return Err(Refusal::NotDelegating.into());
        }
        let (new, values) =
            prepare(&live.config, &parent.run, SpawnedBy::Adopted { parent: no }, &child, order).await?;
        if !live.config.profiles.may_delegate(&profile, &child) {
            return Err(Rejection::NotASubAgent { parent: profile, child });
        }
        let submission = Submission { values: values.stored, claim, ..Command::Spawn(Box::new(new)).into() };
        self.command(principal, &parent, &live, submission, |_| view).await
    }

    pub async fn steer(&self, principal: &str, order: SteerOrder) -> Result<EventStream, Rejection> {
        let view = self.view(Selection::All)?;
        let claim = match self.requests.admit(&*self.host.store, principal, order.request).await? {
            Admission::First(claim) => claim,
            Admission::Repeat(receipt) => {
                let view = View { selection: Selection::Steer(receipt.seq), ..view };
                return self.stream_from(principal, &order.thread, receipt.seq - 1, view).await;
            }
        };
        self.check_ready()?;
        let SteerOrder { thread, message, interrupt, .. } = order;
        let live = self.owner_of(principal, &thread).await?;
        let steer = Command::Steer { thread: thread.no, key: String::new(), message, interrupt };
        let view = move |seq| View { selection: Selection::Steer(seq), ..view };
        self.command(principal, &thread, &live, Submission { claim, ..steer.into() }, view).await
    }

    pub async fn cancel(
        self: &Arc<Self>,
        principal: &str,
        thread: ThreadId,
        reason: &str,
    ) -> Result<EventStream, Rejection> {
        // Takes no permit of `limits.watchers`, since no limit may block a cancel.
        let view = || View {
            selection: Selection::Endings,
            deltas: false,
            follow: true,
            cancel_on_disconnect: false,
            permit: None,
        };
        let no = thread.no;
        let message = if reason.is_empty() { "cancelled".to_owned() } else { format!("cancelled: {reason}") };
        let stop = || Command::Stop { thread: no, cause: Failure::new(Category::Cancelled, "cancelled", &message) };
        if let Some(live) = self.live_run(principal, &thread.run) {
            let host = self.host.clone();
            let handle = live.handle.clone();
            let read = move |Decided { run, records, .. }: Decided| {
                EventStream::new(
                    host,
                    run,
                    Some(&handle),
                    no,
                    records.first().map_or(run.last_seq, Record::seq),
                    view(),
                )
            };
            if let Ok(decided) = live.handle.submit(stop().into(), read).await {
                return Ok(decided?);
            }
        }
        let mut after = u64::MAX;
        let mut why = self.why_not_live(principal, &thread).await;
        if let Rejection::Parked(_) = why {
            after = self.stop_parked(&thread.run, stop()).await?;
            why = self.why_not_live(principal, &thread).await;
        }
        match why {
            Rejection::Refused(Refusal::ThreadEnded) => self.stream_from(principal, &thread, after, view()).await,
            other => Err(other),
        }
    }

    pub async fn watch(
        &self,
        principal: &str,
        thread: ThreadId,
        after: u64,
        deltas: bool,
        follow: bool,
    ) -> Result<EventStream, Rejection> {
        self.stream_from(principal, &thread, after, View { deltas, follow, ..self.view(Selection::All)? }).await
    }

    pub(super) async fn replay(
        &self,
        principal: &str,
        receipt: &Receipt,
        view: View,
    ) -> Result<EventStream, Rejection> {
        let thread = ThreadId::parse(&receipt.thread_id).ok_or(Refusal::UnknownThread)?;
        self.stream_from(principal, &thread, receipt.seq - 1, view).await
    }

    async fn stream_from(
        &self,
        principal: &str,
        thread: &ThreadId,
        after: u64,
        view: View,
    ) -> Result<EventStream, Rejection> {
        let host = self.host.clone();
        let no = thread.no;
        let open = move |run: &Run, live: Option<&_>| match after > run.last_seq && run[no].ended.is_none() {
            true => Err(Rejection::CursorAhead(run.last_seq)),
            false => Ok(EventStream::new(host, run, live, no, after, view)),
        };
        self.with_thread(principal, thread, open).await?
    }

    /// Submits a command, and streams from its first event on: the child that it spawns, or else `thread`. A steer can
    /// move between a thread and those that take over from it, which are all in its subtree.
    async fn command(
        &self,
        principal: &str,
        thread: &ThreadId,
        live: &LiveRun,
        submission: Submission,
        view: impl FnOnce(u64) -> View + Send + 'static,
    ) -> Result<EventStream, Rejection> {
        let host = self.host.clone();
        let handle = live.handle.clone();
        let no = thread.no;
        let read = move |Decided { run, records, .. }: Decided| {
            let first = records.first().ok_or(Refusal::OutOfTurn)?;
            let shown = if matches!(first.kind(), Some(Kind::Spawned(_))) { ThreadNo::of(first) } else { no };
            Ok(EventStream::new(host, run, Some(&handle), shown, first.seq() - 1, view(first.seq())))
        };
        match live.handle.submit(submission, read).await {
            Ok(decided) => decided?,
            Err(_gone) => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub(super) async fn owner_of(&self, principal: &str, thread: &ThreadId) -> Result<LiveRun, Rejection> {
        match self.live_run(principal, &thread.run) {
            Some(live) => Ok(live),
            None => Err(self.why_not_live(principal, thread).await),
        }
    }

    pub(super) async fn why_not_live(&self, principal: &str, thread: &ThreadId) -> Rejection {
        let no = thread.no;
        let read = move |run: &Run, _: Option<&_>| (run[no].ended.is_some(), run.parked_reason.clone());
        match self.with_thread(principal, thread, read).await {
            Ok((true, _)) => Refusal::ThreadEnded.into(),
            Ok((false, Some(reason))) => Rejection::Parked(reason),
            Ok((false, None)) if self.host.is_draining() => Rejection::ShuttingDown,
            Ok((false, None)) => Rejection::OwnedElsewhere,
            Err(rejection) => rejection,
        }
    }

    pub(super) fn check_ready(&self) -> Result<(), Rejection> {
        match *self.host.health.borrow() {
            crate::runtime::Health { draining: true, .. } => Err(Rejection::ShuttingDown),
            crate::runtime::Health { stuck_commits: 1.., .. } => {
                Err(StoreError::Unavailable("commits are failing".into()).into())
            }
            crate::runtime::Health { lease_lost: true, .. } => {
                Err(StoreError::Unavailable("it cannot be reached".into()).into())
            }
            _ => Ok(()),
        }
    }
}

async fn prepare(
    config: &Arc<LoadedConfig>,
    run: &RunId,
    origin: SpawnedBy,
    profile: &str,
    order: SpawnOrder,
) -> Result<(NewThread, ValueBatch), Rejection> {
    Rejection::check_profile(&config.profiles.definition, profile)?;
    let mut new =
        config.profiles.new_thread(origin, profile, order.assignment, order.budget).ok_or(Refusal::OutOfTurn)?;
    new.spawned.policy = order.policy;
    new.spawned.auto_accept = order.auto_accept;
    new.spawned.labels = order.labels;
    new.spawned.session_id = order.session;
    order.root.add_to(&mut new.spawned);
    new.birth.input_notes = order.input_notes;
    new.birth.caller_traceparent = order.caller.traceparent;
    new.birth.caller_tracestate = order.caller.tracestate;

    let mut values = ValueBatch::new(run);
    let bytes = order.inputs.values().map(Value::size).sum();
    let (inputs, values) = crate::util::blocking::if_large(bytes, move || (values.many(order.inputs), values)).await;
    new.spawned.inputs = inputs;
    Ok((new, values))
}
