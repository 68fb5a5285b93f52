//! The only way that a run's state changes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::conversation::EARLIER_TURNS;
use super::decide::{CUT_BY_RESTART, SUPERSEDED};
use super::ids::ThreadNo;
use super::keys;
use super::place::InConversation;
use super::source::SourceState;
use super::state::{
    Children, Delegation, Entry, Ledger, Moment, Open, OpenKind, PendingSteer, Phase, Run, SteerText, Thread,
    ThreadExtras,
};
use super::work_state::OpenTool;
use crate::failure::Failure;
use crate::proto::{
    Birth, Detail, Error, Event, Kind, LlmCall, LlmResult, PolicySource, Record, Reservation, Skipped, Spawned,
    Steered, ThreadResult, Value,
};

/// A record that cannot follow those before it.
#[derive(Debug, thiserror::Error)]
#[error("event {0} of the log is missing or damaged")]
pub struct CorruptLog(pub u64);

impl Run {
    pub fn apply(&mut self, record: &Record) -> Result<(), CorruptLog> {
        let seq = self.last_seq + 1;
        let event = record.event.as_ref().filter(|event| event.seq == seq).ok_or(CorruptLog(seq))?;
        if self.too_new.is_none() {
            self.too_new = record.why_too_new();
        }
        // Once an event from a newer build is skipped, later ones may fail to apply. They are skipped too, so that the
        // run can still be shown.
        let may_skip = self.too_new.is_some() || (event.kind.is_none() && record.may_skip_unknown_parts());
        if self.change(record, event).is_none() && (!may_skip || self.threads.is_empty()) {
            return Err(CorruptLog(seq));
        }
        self.note_reuse(record);
        self.outline_events.extend(event.kind.as_ref().is_some_and(is_in_outline).then_some(seq));
        self.last_seq = seq;
        Ok(())
    }

    /// `None` if the record does not fit the state.
    fn change(&mut self, record: &Record, event: &Event) -> Option<()> {
        let no = ThreadNo::in_id(&event.thread_id);
        let at = Moment { seq: event.seq, time: event.at() };
        let open = |name: &String, kind| Open { began: at, key: record.key.clone(), name: name.clone(), kind };
        let kind = event.kind.as_ref()?;
        if !matches!(kind, Kind::Spawned(_)) {
            self.get(no)?;
        }
        match (kind, &record.detail) {
            (Kind::Spawned(spawned), Some(Detail::Birth(birth))) => {
                self.add_thread(no, &event.path, spawned, birth, record.position, at)?;
            }
            (Kind::Started(_), detail) => {
                if let Some(Detail::ShownLimits(limits)) = detail {
                    self[no].shown_limits = Some(*limits);
                }
                self.start(no, at);
            }
            (Kind::Skipped(skipped), _) => self.skip(no, skipped, record)?,
            (Kind::LlmCall(call), Some(Detail::Reservation(reservation))) => {
                let open = open(&call.model, OpenKind::Model(*reservation));
                self.charge_call(no, call, reservation, open, record.reuse.is_some());
            }
            (Kind::LlmResult(result), _) => self.settle_call(no, result, record)?,
            (Kind::ToolCall(call), _) => {
                let tool = OpenTool { arguments: call.arguments.clone().unwrap_or_default(), ..OpenTool::default() };
                self[no].open.push(open(&call.name, OpenKind::Tool(Box::new(tool))));
            }
            (Kind::ToolResult(result), _) => {
                let Open { name, kind: OpenKind::Tool(tool), .. } = self.close(no, result.call)? else { return None };
                self.observe_result(no, &tool, &name, result);
                self.observe_effect(record.seq(), &tool, &name, result);
            }
            (Kind::StepStarted(step), _) => self[no].open.push(open(&step.id, OpenKind::Step)),
            (Kind::StepEnded(step), _) => {
                let within = keys::within(&self.close(no, step.step)?.key, "");
                self.free_steers(no, |key| key.starts_with(&within));
                self[no].has_finished_work |= step.status().succeeded();
                self.note_error(no, step.error.as_ref(), record)?;
            }
            (Kind::Steered(steered), _) => {
                let Steered { message, interrupt } = steered.clone();
                self[no].inbox.push(PendingSteer {
                    seq: at.seq,
                    message,
                    held_by: None,
                    interrupts: interrupt,
                    kept_for: None,
                });
            }
            (Kind::SteerSettled(settled), _) => {
                let thread = &mut self[no];
                let settled_steers = thread.inbox.extract_if(.., |steer| steer.seq == settled.steer);
                thread.delivered.extend(
                    settled_steers
                        .filter(|_| settled.delivered())
                        .map(|steer| (at.seq, SteerText { seq: steer.seq, message: steer.message })),
                );
            }
            (Kind::Error(error), _) => {
                // The tool loop that would report a new child to the model is over, even if a fallback follows.
                self[no].adopts_children = false;
                self.note_error(no, Some(error), record)?;
            }
            (Kind::Checkpoint(_), Some(Detail::Verdict(offered))) => {
                self[no].offered = offered.output.clone().map(Box::new);
                self[no].has_finished_work |= offered.outcome().has_work();
            }
            (Kind::Refused(error), _) => {
                self.free_steers(no, |key| key == record.key);
                self.note_error(no, Some(error), record)?;
            }
            (Kind::Stopping(_), Some(Detail::Verdict(verdict))) => self.stop(no, verdict),
            (Kind::Ended(ended), _) => self.end(no, ended.result.as_deref()?, record, at),
            (Kind::Suspended(_), _) => self.suspended = true,
            (Kind::Resumed(resumed), _) => self.resume(resumed.after_outage),
            (Kind::Checkpoint(checkpoint), _) if checkpoint.name == EARLIER_TURNS => {
                self.transcript_since = Some(record.seq());
            }
            (Kind::Checkpoint(_), Some(Detail::Need(need))) => self.stand_in(no, record.reuse.as_ref()?, need)?,
            (Kind::Forked(forked), _) => self.apply_fork(forked, at)?,
            (Kind::Fallback(_) | Kind::Compacted(_) | Kind::Checkpoint(_), _) => {}
            _ => self.apply_to_work(no, record)?,
        }
        for child in &record.collected {
            self[no].children.uncollected.remove(&ThreadNo(*child));
        }
        if !record.key.is_empty() && matches!(kind, Kind::LlmResult(_) | Kind::ToolResult(_) | Kind::StepEnded(_)) {
            self.up_from(Some(no), |thread| thread.crashes = 0);
        }
        Some(())
    }

    /// Releases the steers that were kept for calls which will never be repeated, so that any call can take them.
    fn free_steers(&mut self, no: ThreadNo, is_over: impl Fn(&str) -> bool) {
        for steer in &mut self[no].inbox {
            steer.kept_for.take_if(|key| is_over(key));
        }
    }

    /// Changes the thread `next`, and each ancestor whose budget it spends from.
    fn up_from(&mut self, mut next: Option<ThreadNo>, mut change: impl FnMut(&mut Thread)) {
        while let Some(no) = next {
            change(&mut self[no]);
            next = self[no].payer();
        }
    }

    fn add_thread(
        &mut self,
        no: ThreadNo,
        path: &str,
        spawned: &Spawned,
        birth: &Birth,
        position: u32,
        at: Moment,
    ) -> Option<()> {
        let parent = (no != ThreadNo::ROOT).then(|| ThreadNo::in_id(&spawned.parent_thread_id));
        if no.0 as usize != self.threads.len() || parent.is_some_and(|parent| parent >= no) {
            return None;
        }
        let inherited = parent.filter(|_| spawned.labels.is_empty()).map(|parent| self[parent].labels.clone());
        let extras = ThreadExtras {
            output_schema: spawned.output_schema.clone(),
            model: spawned.model.clone(),
            handed_message: birth.handed_message.clone(),
            input_notes: birth.input_notes.clone(),
        };
        if parent.is_none() {
            self.source = SourceState::of(spawned, birth).map(Box::new);
        }
        let of_source = self.source.iter().flat_map(|source| &source.derivation.policies);
        let of_source = of_source.filter(|layer| layer.path == *path).flat_map(|layer| &layer.policy);
        let fixed_policies = (birth.ceiling.iter().map(|policy| (PolicySource::Profile, policy.clone())))
            .chain(spawned.policy.iter().map(|policy| (PolicySource::Spawn, policy.clone())))
            .chain(of_source.map(|policy| (PolicySource::SetPolicy, policy.clone())))
            .collect();
        // A first `push` would allocate room for four, and many runs have only one thread.
        self.threads.reserve_exact(usize::from(self.threads.is_empty()));
        self.threads.push(Thread {
            parent,
            path: path.into(),
            profile: spawned.profile.clone(),
            kind: spawned.kind.clone(),
            assignment: Arc::new(spawned.assignment.clone()?),
            checks_by_parent: birth.checks_by_parent,
            auto_accept: spawned.auto_accept,
            took_over: spawned.handoff,
            extras: (extras != ThreadExtras::default()).then(|| Box::new(extras)),
            reviews: birth.reviews.clone(),
            shown_limits: None,
            fixed_policies,
            live_policy: None,
            live_policies_at_end: Box::default(),
            work: None,
            input_keys: spawned.input_keys.clone(),
            labels: inherited.unwrap_or_else(|| Arc::new(spawned.labels.clone())),
            behaviour_version: birth.behaviour_version.clone(),
            engine: birth.engine,
            adopts_children: birth.adopts_children,
            phase: Phase::Queued,
            spawned: at,
            started: None,
            ended: None,
            ledger: Ledger { limits: spawned.budget.unwrap_or_default(), ..Ledger::default() },
            children: Children::default(),
            inbox: Vec::new(),
            delivered: Vec::new(),
            open: Vec::new(),
            cut_off: Vec::new(),
            turns: 0,
            crashes: 0,
            has_finished_work: false,
            offered: None,
            last_error: None,
            retrying: None,
        });
        for (key, value) in &spawned.inputs {
            self.write_value(key.clone(), value, at);
        }
        self.up_from(Some(no), |thread| thread.ledger.used.agent_runs += 1);
        self.up_from(self[no].payer(), |thread| thread.ledger.used.delegations += 1);
        match parent {
            Some(parent) => self.add_child(parent, no, spawned, birth, position),
            None => self.take_terms_of_root(spawned, birth),
        }
        Some(())
    }

    fn add_child(&mut self, parent: ThreadNo, no: ThreadNo, spawned: &Spawned, birth: &Birth, position: u32) {
        let children = &mut self[parent].children;
        children.live.insert(no);
        children.queued.insert(no);
        if birth.reviews.is_some() {
            // A reviewer is no delegation, but its path is numbered like any child's.
            children.count(&spawned.profile);
            if !birth.review_subject.is_empty() {
                self.reviewers.insert(birth.review_subject.clone(), no);
            }
            return;
        }
        children.add(&spawned.profile, position, Delegation::Spawned(no));
        // The answer of a child that takes over is the parent's own, so its model is not told of it.
        if spawned.handoff {
            self.pass_on_steers(parent, no);
        } else {
            children.uncollected.insert(no);
        }
    }

    /// The root's `spawned` also holds what applies to the whole run.
    fn take_terms_of_root(&mut self, spawned: &Spawned, birth: &Birth) {
        self.principal.clone_from(&birth.principal);
        self.priority = spawned.priority();
        self.pools = birth.pools.as_ref().map(|pools| pools.names.as_slice().into());
        self.repository.clone_from(&birth.repository);
        self.pin.clone_from(&birth.pin);
        self.pinned_policy = birth.host_policy.clone().unwrap_or_default();
        self.session.clone_from(&spawned.session_id);
        self.conversation = InConversation::of(spawned, birth).map(Box::new);
        self.is_interactive = spawned.interactive;
        self.variables = spawned.variables.clone().into();
        self.input_names = spawned.inputs.keys().cloned().collect();
    }

    fn write_value(&mut self, key: String, value: &Value, at: Moment) {
        self.blackboard.insert(key, Entry { seq: at.seq, value: value.clone() });
    }

    pub(super) fn deadline_of(&self, no: ThreadNo) -> Option<(SystemTime, ThreadNo)> {
        let timeout = Duration::try_from_secs_f64(self[no].ledger.limits.timeout_s?).ok()?;
        let start = self[no].started?;
        Some((start.time.checked_add(timeout)?.checked_add(self.pause_since(start.seq))?, no))
    }

    fn start(&mut self, no: ThreadNo, at: Moment) {
        self[no].phase = Phase::Working;
        self[no].started = Some(at);
        let deadline = self.deadline_of(no);
        self.deadlines.extend(deadline);
        if let Some(parent) = self[no].parent {
            let beside_others = u32::from(self[parent].children.working() > 0);
            self.up_from(Some(parent), |thread| thread.ledger.side_branches += beside_others);
            self[parent].children.queued.remove(&no);
        }
    }

    fn skip(&mut self, parent: ThreadNo, skipped: &Skipped, record: &Record) -> Option<()> {
        let result = Arc::new(ThreadResult::skipped(Failure::from_proto(skipped.error.clone()?)));
        let delegation = Delegation::Skipped { path: skipped.path.clone(), result };
        self[parent].children.add(&skipped.profile, record.position, delegation);
        self.note_error(parent, skipped.error.as_ref(), record)
    }

    fn note_error(&mut self, no: ThreadNo, error: Option<&Error>, record: &Record) -> Option<()> {
        let Some(error) = error else { return Some(()) };
        self[no].last_error = Some(Box::new(error.clone()));
        if let Some(owner) = record.exhausted {
            let ledger = &mut self.threads.get_mut(owner as usize)?.ledger;
            ledger.exhausted.get_or_insert_with(|| Failure::from_proto(error.clone()));
        }
        Some(())
    }

    fn charge_call(&mut self, no: ThreadNo, call: &LlmCall, reservation: &Reservation, open: Open, is_reused: bool) {
        let counted = u32::from(!call.repeat);
        self.up_from(Some(no), |thread| {
            thread.ledger.used.llm_calls += if is_reused { 0 } else { counted };
            thread.ledger.reserved += reservation.input_tokens + reservation.output_tokens;
            thread.ledger.reserved_cost = thread.ledger.reserved_cost.saturating_add(cost_of(reservation));
        });
        let thread = &mut self[no];
        thread.turns += if call.compaction { 0 } else { counted };
        thread.cut_off.retain(|key| *key != open.key);
        for steer in thread.inbox.iter_mut().filter(|steer| call.steers.contains(&steer.seq)) {
            steer.held_by = Some(open.began.seq);
        }
        // A first `push` would allocate room for four, and many threads only ever have one call open.
        thread.open.reserve_exact(usize::from(thread.open.is_empty()));
        thread.open.push(open);
    }

    fn settle_call(&mut self, no: ThreadNo, result: &LlmResult, record: &Record) -> Option<()> {
        let Open { key, kind: OpenKind::Model(reservation), .. } = self.close(no, result.call)? else { return None };
        self.up_from(Some(no), |Thread { ledger, .. }| {
            ledger.reserved -= reservation.input_tokens + reservation.output_tokens;
            ledger.reserved_cost = ledger.reserved_cost.saturating_sub(cost_of(&reservation));
            ledger.used.cost_micro_usd = ledger.used.cost_micro_usd.saturating_add(result.cost_micro_usd);
            ledger.used.input_tokens = ledger.used.input_tokens.saturating_add(result.input_tokens);
            ledger.used.output_tokens = ledger.used.output_tokens.saturating_add(result.output_tokens);
            ledger.reused = ledger.reused.plus(result.reused_usage.unwrap_or_default());
        });
        self[no].retrying.take_if(|retrying| retrying.0 == result.call);
        if let Some(error) = &result.error {
            let is_made_again = [CUT_BY_RESTART, SUPERSEDED].contains(&error.code.as_str());
            let thread = &mut self[no];
            for steer in thread.inbox.iter_mut().filter(|steer| steer.held_by == Some(result.call)) {
                steer.held_by = None;
                steer.kept_for = is_made_again.then(|| key.clone());
            }
            if is_made_again {
                thread.cut_off.push(key);
            }
        }
        self.note_error(no, result.error.as_ref(), record)
    }

    fn close(&mut self, no: ThreadNo, began: u64) -> Option<Open> {
        let open = &mut self[no].open;
        open.iter().position(|open| open.began.seq == began).map(|index| open.remove(index))
    }

    fn stop(&mut self, target: ThreadNo, verdict: &ThreadResult) {
        let reason = verdict.error.as_ref().map_or("it finished", |error| &error.message);
        let cause = Failure::cancelled(format!("{} stopped: {reason}", self[target].path));
        let cancelled = Arc::new(ThreadResult::stopped_by(cause));
        for no in self.live_subtree(target) {
            if matches!(self[no].phase, Phase::Stopping(_)) {
                continue;
            }
            self[no].phase = Phase::Stopping(if no == target { Arc::new(verdict.clone()) } else { cancelled.clone() });
            self.drop_deadline(no);
        }
    }

    pub(super) fn drop_deadline(&mut self, no: ThreadNo) {
        if let Some(deadline) = self.deadline_of(no) {
            self.deadlines.remove(&deadline);
        }
    }

    fn end(&mut self, no: ThreadNo, result: &ThreadResult, record: &Record, at: Moment) {
        self.drop_deadline(no);
        let live_policies =
            self.lineage(no).filter_map(|above| Some((above, self[above].live_policy.clone()?))).collect();
        let thread = &mut self[no];
        thread.live_policies_at_end = live_policies;
        thread.phase = Phase::Ended(Arc::new(result.clone()));
        thread.ended = Some(at);
        let path = thread.path.clone();
        let parent = thread.parent;
        let had_started = thread.started.is_some();
        let is_own_work = thread.reviews.is_none();
        let mut delivered = std::mem::take(&mut thread.delivered);
        if let Some(parent) = parent.filter(|_| thread.took_over) {
            self[parent].delivered.append(&mut delivered);
            self.pass_on_steers(no, parent);
        }
        if let Some(output) = &result.output {
            self.write_value(path.to_string(), output, at);
        }
        if let Some(Detail::Artifacts(artifacts)) = &record.detail {
            for (name, value) in &artifacts.values {
                self.write_value(format!("{path}.{name}"), value, at);
            }
        }
        let beside_others = u32::from(had_started && parent.is_some_and(|parent| self[parent].children.working() > 1));
        self.up_from(parent, |thread| {
            thread.ledger.side_branches = thread.ledger.side_branches.saturating_sub(beside_others);
            thread.crashes = 0;
        });
        if let Some(parent) = parent.map(|parent| &mut self[parent]) {
            parent.children.live.remove(&no);
            parent.children.queued.remove(&no);
            parent.has_finished_work |= result.outcome().has_work() && is_own_work;
        }
    }

    fn resume(&mut self, after_outage: bool) {
        if !std::mem::take(&mut self.suspended) && !after_outage {
            for thread in self.threads.iter_mut().filter(|thread| matches!(thread.phase, Phase::Working)) {
                thread.crashes += 1;
            }
        }
        // A thread that waits for a person can make no progress, and is no cause of a crash.
        let approving = self.pending_approvals().map(|approval| approval.thread);
        for no in approving.chain(self.pending_questions().map(|question| question.thread)).collect::<Vec<_>>() {
            self.up_from(Some(no), |thread| thread.crashes = 0);
        }
    }
}

fn cost_of(reservation: &Reservation) -> u64 {
    reservation.input_cost.saturating_add(reservation.output_cost)
}

impl Children {
    fn add(&mut self, profile: &str, position: u32, delegation: Delegation) {
        self.count(profile);
        self.delegations.push((position, delegation));
    }

    fn count(&mut self, profile: &str) {
        *self.count_by_profile.entry(profile.to_owned()).or_default() += 1;
    }
}

/// These go into the run's outline, along with each thread's `spawned`, `started` and `ended`.
fn is_in_outline(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::FilesOpened(_) | Kind::Accepting(_) | Kind::ChangeSettled(_) | Kind::Forked(_) | Kind::PolicySet(_)
    )
}
