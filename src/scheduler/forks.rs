//! Fork and Rerun: a new run from a copy of another's log, or from its Spawn.

use std::sync::Arc;

use super::Scheduler;
use super::root_options::RootOptions;
use super::sources::{UsableSource, root_in};
use super::spawning::{Scopes, SpawnOrder};
use super::streams::CallOptions;
use crate::owner::{LoadedConfig, Owner};
use crate::proto::{ForkSteer, Names, WhenBusy};
use crate::run::{Command, Phase, Refusal, Run, RunId};
use crate::runtime::{Admission, Claim, EventStream, Payer, ROOT, Rejection, Submission, View};
use crate::store::Receipt;
use crate::transcript::turns_of_source;
use crate::util::text::suggest;

/// A Fork or a Rerun that has passed validation.
pub struct SourceOrder {
    pub caller: CallOptions,
    pub source: RunId,
    /// The principal that the source must belong to.
    pub source_principal: Arc<str>,
    pub scopes: Scopes,
    pub live_tools: bool,
    /// Set for a Fork, as are any `steers`.
    pub at_seq: Option<u64>,
    pub steers: Vec<ForkSteer>,
}

impl Scheduler {
    /// The new run belongs to `principal`.
    pub async fn fork_or_rerun(
        self: &Arc<Self>,
        principal: &str,
        mut order: SourceOrder,
    ) -> Result<EventStream, Rejection> {
        let view = self.view_for(principal, &order.caller)?;
        let claim = match self.requests.admit(&*self.host.store, principal, order.caller.request.take()).await? {
            // A fork's receipt is at `forked`, and its stream begins with the copied events.
            Admission::Repeat(receipt) => return self.replay(principal, &Receipt { seq: 1, ..receipt }, view).await,
            Admission::First(claim) => claim,
        };
        self.check_ready()?;
        let source = self.read_source(&order.source_principal, &order.source, order.at_seq, order.live_tools).await?;
        match order.at_seq {
            Some(_) => self.fork(principal, order, source, claim, view).await,
            None => self.spawn_root(principal, self.spawn_again(order, source)?, claim, view).await,
        }
    }

    /// The source's Spawn, without its conversation and its `auto_accept`.
    fn spawn_again(
        &self,
        SourceOrder { caller, scopes, .. }: SourceOrder,
        UsableSource { derived, mut log }: UsableSource,
    ) -> Result<SpawnOrder, Rejection> {
        let (spawned, birth) = root_in(&mut log)?;
        let spawned = std::mem::take(spawned);
        let priority = spawned.priority();
        let mut assignment = spawned.assignment.unwrap_or_default();
        // Unset would now mean the only workspace, if one has been added since.
        assignment.workspace_roots.get_or_insert_with(Names::default);
        let definition = self.definition();
        let mut variables = spawned.variables;
        let declared = definition.variables();
        variables.retain(|name, _| declared.contains(name));
        Ok(SpawnOrder {
            caller,
            scopes,
            parent: None,
            profile: Some(spawned.profile),
            assignment,
            policy: spawned.policy,
            auto_accept: false,
            inputs: spawned.inputs,
            input_notes: std::mem::take(&mut birth.input_notes),
            session: spawned.session_id,
            labels: spawned.labels,
            budget: birth.asked_budget.unwrap_or_default(),
            root: RootOptions {
                interactive: spawned.interactive,
                variables,
                output_schema: spawned.output_schema,
                model: spawned.model,
                priority,
                ..RootOptions::default()
            },
            derived: Some(Box::new(derived)),
        })
    }

    async fn fork(
        self: &Arc<Self>,
        principal: &str,
        order: SourceOrder,
        UsableSource { derived, mut log }: UsableSource,
        claim: Option<Claim>,
        view: View,
    ) -> Result<EventStream, Rejection> {
        let source_seq = log.len() as u64;
        let (spawned, birth) = root_in(&mut log)?;
        derived.add_to(spawned, birth);
        spawned.source_seq = source_seq;
        spawned.auto_accept = false;
        spawned.conversation_id.clear();
        spawned.after_run_id.clear();
        spawned.discard_change = false;
        spawned.set_when_busy(WhenBusy::Unspecified);
        birth.place_in_conversation = 0;
        birth.principal = principal.to_owned();
        birth.pools = order.scopes.pools.clone().map(Names::from_iter);
        birth.caller_traceparent = order.caller.traceparent;
        birth.caller_tracestate = order.caller.tracestate;
        let mut assignment = spawned.assignment.clone().unwrap_or_default();
        if !assignment.roots().is_empty() {
            assignment.choose_roots(&self.workspaces_within(&order.scopes), false)?;
            birth.repository = self.repository_identity().await?;
        }

        let mut run = Run::new(self.host.ids.run_id(), self.host.bounds());
        for record in &mut log {
            run.id.adopt_record(record);
            run.apply(record)?;
        }
        let config = self.pinned_config(&run.pin).await?.map_err(Rejection::SourceNotUsable)?;
        check_resumable(&run, &config)?;
        let commands = steer_commands(&run, order.steers, self.limits().inbox_messages.0)?;

        let reserved = self.admit_under_quotas(Payer { principal, labels: &run[ROOT].labels }, true).await?;
        let kept_for = self.keep_files(&derived, &run.id).await?;
        let mut first = Submission { commands, claim, reserved, ..derived.hand_to(&mut run) };
        // The step that stores the earlier turns is in the copied log and will not run again, so they are stored here.
        let turns = run.transcript_since.and_then(|_| run.recording.as_ref()?.whole.earlier_turns.clone());
        first.earlier_turns = turns.map(|whole| Box::new(turns_of_source(whole, true).1));
        let host = self.host.clone();
        self.start_run(kept_for, config.clone(), view, || Owner::fork(host, config, run, log, first)).await
    }
}

/// Refuses a fork in which a thread could only end with `cannot_resume`, or would get files that it never had.
fn check_resumable(run: &Run, config: &LoadedConfig) -> Result<(), Rejection> {
    for no in run.live_subtree(ROOT).into_iter().filter(|no| !matches!(run[*no].phase, Phase::Stopping(_))) {
        let thread = &run[no];
        let no_files = thread.work().is_last_tree_stale.then(|| "its files were not recorded".to_owned());
        if let Some(why) = no_files.or_else(|| config.why_not_resumable(&thread.profile, &thread.behaviour_version)) {
            return Err(Rejection::SourceNotUsable(format!(
                "{} cannot go on from event {}: {why}",
                thread.path, run.last_seq
            )));
        }
    }
    Ok(())
}

fn steer_commands(run: &Run, steers: Vec<ForkSteer>, inbox_messages: usize) -> Result<Vec<Command>, Rejection> {
    let is_live = |no: &_| matches!(run[*no].phase, Phase::Queued | Phase::Working);
    let mut commands = Vec::new();
    for (i, ForkSteer { path, message }) in steers.into_iter().enumerate() {
        let found = run.thread_nos().find(|no| path.is_empty() || *run[*no].path == path);
        // After a handoff, a steer goes to the inbox of the child that has the transcript.
        let messages_for = |thread| {
            let holder = run.conversation_holder(thread);
            let is_for_holder = |sent: &&Command| matches!(sent, Command::Steer { thread: to, .. } if run.conversation_holder(*to) == holder);
            run[holder].inbox.len() + commands.iter().filter(is_for_holder).count()
        };
        let refusal = match found {
            None => Refusal::UnknownThread,
            Some(no) if !is_live(&no) => Refusal::ThreadEnded,
            Some(no) if run[no].reviews.is_some() => Refusal::NotSteerable,
            Some(no) if messages_for(no) >= inbox_messages => Refusal::InboxFull(inbox_messages),
            Some(thread) => {
                commands.push(Command::Steer { thread, key: String::new(), message, interrupt: false });
                continue;
            }
        };
        let named = found.map_or(&*path, |no| &*run[no].path);
        let mut why = format!("`{named}` after event {}: {refusal}", run.last_seq);
        if found.is_none() {
            why += &format!("; {}", suggest(&path, run.thread_nos().filter(is_live).map(|no| &*run[no].path)));
        }
        return Err(Rejection::NotSteered { field: format!("steers.{i}.path"), refusal, why });
    }
    Ok(commands)
}
