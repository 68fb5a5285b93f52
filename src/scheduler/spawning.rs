//! Spawn: a new run with its first commit, or a child in a live one.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::oneshot;

use super::Scheduler;
use super::conversations::{MAX_UNFINISHED, Place};
use super::root_options::RootOptions;
use super::sources::Derived;
use super::streams::CallOptions;
use super::waking::Purpose;
use crate::owner::{LoadedConfig, Owner, Turn};
use crate::proto::{Assignment, Budget, Names, Policy, Value};
use crate::run::{Command, NewThread, Refusal, Run, RunId, SpawnedBy, ThreadId, ThreadNo, lower};
use crate::runtime::{
    Admission, Claim, EventStream, HISTORY_KEY, Payer, Rejection, Reserved, Submission, ValueBatch, View,
};
use crate::store::{ConversationName, Receipt, StoreError};
use crate::util::blocking::lock;

/// A Spawn that has passed validation.
#[derive(Clone)]
pub struct SpawnOrder {
    pub caller: CallOptions,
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
    pub scopes: Scopes,
    /// Set for the root of a rerun or a test case.
    pub derived: Option<Box<Derived>>,
}

impl SpawnOrder {
    fn conversation(&self, principal: &str) -> Option<ConversationName> {
        let id = &self.root.conversation_id;
        (!id.is_empty()).then(|| ConversationName { principal: principal.to_owned(), id: id.clone() })
    }
}

/// What a caller's token holds its new run to. `None` is no limit.
#[derive(Clone, Default)]
pub struct Scopes {
    pub workspaces: Option<Vec<String>>,
    pub pools: Option<Vec<String>>,
}

impl Scheduler {
    pub async fn spawn(self: &Arc<Self>, principal: &str, order: SpawnOrder) -> Result<EventStream, Rejection> {
        if let Some(parent) = &order.parent {
            let attempt = || self.try_to_spawn(principal, order.clone()).boxed();
            return self.while_awake(principal, &parent.run, Purpose::GoOn, attempt).await;
        }
        if let Some(name) = order.conversation(principal) {
            let _first_in_line = self.spawning.lock(name).await;
            // Each refusal means that a run of another process has taken the place.
            for _ in 0..MAX_UNFINISHED {
                match self.try_to_spawn(principal, order.clone()).boxed().await {
                    Err(Rejection::Store(StoreError::Fenced)) => {}
                    other => return other,
                }
            }
        }
        self.try_to_spawn(principal, order).await
    }

    async fn try_to_spawn(self: &Arc<Self>, principal: &str, mut order: SpawnOrder) -> Result<EventStream, Rejection> {
        let view = self.view_for(principal, &order.caller)?;
        let claim = match self.requests.admit(&*self.host.store, principal, order.caller.request.take()).await? {
            Admission::Repeat(receipt) => {
                self.check_repeat_is_within(&order.scopes, &receipt).boxed().await?;
                return self.replay(principal, &receipt, view).await;
            }
            Admission::First(claim) => claim,
        };
        match order.parent.take() {
            None => self.spawn_root(principal, order, claim, view).await,
            Some(parent) => self.spawn_child(principal, parent, order, claim, view).await,
        }
    }

    /// A default workspace is not in the request, so another token may have sent the same request for another one.
    async fn check_repeat_is_within(&self, scopes: &Scopes, receipt: &Receipt) -> Result<(), Rejection> {
        let (Some(allowed), Some(thread)) = (&scopes.workspaces, ThreadId::parse(&receipt.thread_id)) else {
            return Ok(());
        };
        match self.summary_of(&thread.run).await? {
            Some(run) if !run.workspace_roots.iter().all(|root| allowed.contains(root)) => {
                Err(Rejection::RequestIdReused)
            }
            _ => Ok(()),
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
        order.assignment.choose_roots(&self.workspaces_within(&order.scopes), false)?;
        let operator_checks =
            !order.assignment.roots().is_empty() && !config.profiles.definition.acceptance.checks.is_empty();
        self.host.refuse_if_no_commands(operator_checks || !order.assignment.checks.is_empty())?;
        order.root.check(&config.profiles.definition, &profile, &self.settings().models.aliases())?;
        let pools = order.scopes.pools.take().map(Names::from_iter);
        let (place, turn) = self.join_conversation(principal, &mut order).await?;
        // A message that waits behind another does no work beside it, and may be the one that interrupts it.
        let adds_live_run = !place.follows_unfinished;
        let reserved = self.admit_under_quotas(Payer { principal, labels: &order.labels }, adds_live_run).await?;
        let mut run = Run::new(self.host.ids.run_id(), self.host.bounds());
        let derived = order.derived.take();
        run.id.adopt_values(order.inputs.values_mut());
        let (mut root, values) = prepare(&config, &run.id, SpawnedBy::Root, &profile, order).await?;
        root.birth.principal = principal.to_owned();
        root.birth.pools = pools;
        root.birth.place_in_conversation = place.number;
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
            kept_for = self.keep_files(&derived, &run.id).boxed().await?;
            with = derived.hand_to(&mut run);
        }
        with.values.extend(values.stored);
        with.claim = claim;
        with.reserved = reserved;
        let begin = || {
            let must_queue = turn.is_some() || !self.host.live_runs.has_free();
            let max_queued = self.limits().queued_runs_per_principal.filter(|_| must_queue);
            if max_queued.is_some_and(|max| self.host.queued_runs.of(principal) >= max) {
                return Err(Rejection::TooManyRunsOfPrincipal);
            }
            Ok(Owner::begin(self.host.clone(), config.clone(), run, root, with, turn)?)
        };
        self.start_run(kept_for, config.clone(), view, begin).await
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
            if live.len() >= self.max_runs() {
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
                    self.forget_files(vec![id]).boxed().await;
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
    ) -> Result<(Place, Option<Turn>), Rejection> {
        let Some(name) = order.conversation(principal) else { return Ok((Place::default(), None)) };
        let place = self.next_place(&name, &order.root).await?;
        if place.after.is_some() && order.inputs.contains_key(HISTORY_KEY) {
            let why = "only a conversation's first run takes one".to_owned();
            return Err(Rejection::InvalidField { field: HISTORY_KEY.to_owned(), why });
        }
        order.root.after_run_id = place.after.as_ref().map(RunId::to_string).unwrap_or_default();
        let turn = place.must_wait.then(|| self.turn_at(name, place.number, place.after.clone()));
        Ok((place, turn))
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
        let read = move |run: &Run, _: Option<&_>| {
            (run[no].profile.clone(), run[no].adopts_children, run[ThreadNo::ROOT].labels.clone())
        };
        let (profile, adopts, labels) = self.with_thread(principal, &parent, read).await?;
        let live = self.owner_of(principal, &parent).await?;
        if !adopts {
            return Err(Refusal::NotDelegating.into());
        }
        self.admit_under_quotas(Payer { principal, labels: &labels }, false).await?;
        let (new, values) =
            prepare(&live.config, &parent.run, SpawnedBy::Adopted { parent: no }, &child, order).await?;
        if !live.config.profiles.may_delegate(&profile, &child) {
            return Err(Rejection::NotASubAgent { parent: profile, child });
        }
        let submission = Submission { values: values.stored, claim, ..Command::Spawn(Box::new(new)).into() };
        self.command(principal, &parent, &live, submission, |_| view).await
    }

    /// Refuses a Spawn whose quota is spent. One that adds a live run must keep the reservation until its first commit.
    pub(super) async fn admit_under_quotas(
        &self,
        payer: Payer<'_>,
        adds_live_run: bool,
    ) -> Result<Option<Reserved>, Rejection> {
        let limits = payer.limits(&self.settings().quotas, self.now());
        if limits.is_empty() {
            return Ok(None);
        }
        self.check_ready()?;
        self.host.quotas.admit(payer.principal, limits, adds_live_run).boxed().await.map(Some)
    }

    pub(super) fn workspaces_within(&self, scopes: &Scopes) -> Vec<String> {
        let mut names = self.host.workspaces.names();
        names.retain(|name| scopes.workspaces.as_ref().is_none_or(|allowed| allowed.contains(name)));
        names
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
