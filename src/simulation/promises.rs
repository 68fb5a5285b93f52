//! Checks the guarantees (P1, P2, ...) against the log and what the fakes saw. None of it uses the run's own state.

use std::collections::{BTreeMap, BTreeSet};

use super::config::{INBOX, MODEL_SLOTS, cost_of, step_of};
use super::files::PATHS;
use super::people;
use super::runs::SeenRun;
use super::world::State;
use crate::model::ModelRequest;
use crate::proto::call::Work;
use crate::proto::{Budget, Call, Decision, Detail, Kind, Outcome, Policy, Record, Risk, Sandbox, ToolStatus, Usage};

/// Checks a request as it reaches the model. Returns the `seq` of its `llm_call`.
pub fn check_model_request(run: &mut SeenRun, request: &ModelRequest) -> Result<u64, String> {
    let path = &*request.path;
    let scope = step_of(request).map(|id| format!("step/{id}/")).unwrap_or_default();
    let is_its_call = |record: &&Record| {
        let is_of_thread = record.event.as_ref().is_some_and(|event| event.path == path);
        is_of_thread && record.key.starts_with(&scope) && matches!(record.kind(), Some(Kind::LlmCall(_)))
    };
    let logged = run.log.iter().rfind(is_its_call).map(Record::seq);
    let is_closed = |call| run.events().any(|(_, kind)| matches!(kind, Kind::LlmResult(end) if end.call == call));
    let call = logged.filter(|call| !is_closed(*call));
    let call = call.ok_or_else(|| format!("P5: {path} asked the model with no open call on disk"))?;
    let resumed = run.events().rfind(|(_, kind)| matches!(kind, Kind::Resumed(_))).map_or(0, |(event, _)| event.seq);
    let is_alone = run.streams.insert(call) && run.streams.first() > Some(&resumed);
    require!(is_alone, "P9: an earlier owner is still at work beside the call {call}");
    require!(run.streams.len() <= MODEL_SLOTS, "P10: too many model calls at once");
    let asked = request.messages.iter().flat_map(|message| &message.tool_calls).map(|call| &call.id);
    let pairs_up = asked.eq(request.messages.iter().flat_map(|message| &message.tool_call_id));
    require!(pairs_up, "P9: the calls and results of {path} do not pair up");
    Ok(call)
}

pub fn check_worker_call(state: &mut State, call: &Call) -> Result<(), String> {
    if call.name != "look" {
        let times = *state.effects.entry(call.call_id.clone()).and_modify(|times| *times += 1).or_insert(1);
        require!(times == 1, "P9: {} had its effect twice", call.call_id);
    }
    let run = state.run_mut(&call.run_id).unwrap();
    let may_act = call.name == "look" || !run.has_source() || run.root().live_tools;
    require!(may_act, "{} had an effect in a fork or a rerun, unasked", call.call_id);
    run.worker_calls.insert((call.call_id.clone(), call.attempt), call.path.clone());
    let Some(Work::Tool(work)) = &call.work else { return Ok(()) };
    let dispatched = |record: &Record| {
        matches!(&record.detail, Some(Detail::Need(need)) if need.tool == call.name)
            && record.event.as_ref().is_some_and(|event| event.path == call.path)
    };
    require!(run.log.iter().any(dispatched), "P6: {} ran with no dispatch on disk", call.call_id);
    require!(call.name != "wipe" || work.approver.is_some(), "P6: {} was not told its approver", call.call_id);
    people::check_arguments(run, work)
}

pub fn check_while_committing(run: &SeenRun, record: &Record) -> Result<(), String> {
    let ending = record.event.as_ref().and_then(|event| Some((&event.path, event.result()?)));
    let Some((path, result)) = ending else { return Ok(()) };
    let streams = run.events().any(|(event, _)| event.path == *path && run.streams.contains(&event.seq));
    require!(!streams, "P3: {path} ended with its model stream open");
    // A call that a policy or a restart cut off has been reported as unknown already.
    let was_cut_off = run.log.iter().zip(run.events()).any(|(record, (event, kind))| match kind {
        Kind::ToolResult(cut) => event.path == *path && cut.status() == ToolStatus::Unknown && !record.key.is_empty(),
        other => matches!(other, Kind::Resumed(_)),
    });
    let is_told = was_cut_off || result.notes.iter().any(|note| note.contains("did not confirm"));
    let works_on = run.worker_calls.values().any(|of| of == path);
    require!(!works_on || is_told, "P3: {path} ended while its worker went on, and did not say so");
    Ok(())
}

#[derive(Default)]
struct Thread<'a> {
    budget: Budget,
    /// All that counts against the budget, and the part of it that had recorded answers.
    used: Usage,
    reused: Usage,
    fixed_policies: Vec<&'a Policy>,
    live_policy: Option<&'a Policy>,
    needs_review: bool,
    has_risky_change: bool,
    /// Whether the thread's last verification passed.
    has_passed: bool,
    is_approved: bool,
    is_working: bool,
    is_stopping: bool,
    has_ended: bool,
    open: BTreeSet<u64>,
    inbox: BTreeMap<u64, &'a str>,
}

impl Thread<'_> {
    fn may_be_merged(&self) -> bool {
        self.has_passed && (self.is_approved || !(self.needs_review || self.has_risky_change))
    }
}

fn parent_of(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(parent, _)| parent)
}

pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| parent_of(path))
}

/// The threads whose budgets `path` is charged to: itself and its ancestors. A reviewer is not charged to its
/// ancestors.
fn payers(path: &str) -> impl Iterator<Item = &str> {
    lineage(path).take(if path.contains("@review") { 1 } else { usize::MAX })
}

type Threads<'a> = BTreeMap<&'a str, Thread<'a>>;

pub fn check(state: &State, run: &SeenRun) -> Result<(), String> {
    let mut source_layers = BTreeMap::new();
    for (event, kind) in state.run(&run.root().source_run_id).into_iter().flat_map(SeenRun::events) {
        if let Kind::PolicySet(policy) = kind {
            source_layers.insert(&*event.path, &**policy);
        }
    }
    let mut threads = Threads::new();
    let mut answered_keys = BTreeSet::new();
    for ((record, (event, kind)), seq) in run.log.iter().zip(run.events()).zip(1..) {
        let path = &*event.path;
        require!(event.seq == seq, "P5: event {seq} is missing");
        if let (Kind::Spawned(spawned), Some(Detail::Birth(birth))) = (kind, &record.detail) {
            let parent = parent_of(path).and_then(|parent| threads.get(parent));
            require!(parent.map_or(seq == 1, |parent| parent.is_working), "P1: {path} has no working parent");
            let assignment = spawned.assignment.as_ref().unwrap();
            let thread = Thread {
                budget: spawned.budget.unwrap_or_default(),
                fixed_policies: birth.ceiling.iter().chain(&spawned.policy).collect(),
                needs_review: assignment.review || assignment.risk() == Risk::High,
                ..Thread::default()
            };
            require!(threads.insert(path, thread).is_none(), "P1: {path} was spawned twice");
            if spawned.handoff {
                pass_on_steers(&mut threads, parent_of(path).unwrap(), path);
            }
        }
        require!(
            threads.get(path).is_some_and(|thread| !thread.has_ended),
            "P2: event {seq} is outside the life of {path}"
        );
        if let Kind::Spawned(_) | Kind::Started(_) | Kind::LlmCall(_) | Kind::ToolDispatched(_) = kind {
            require!(!lineage(path).any(|above| threads[above].is_stopping), "P3: event {seq} escaped a cancel");
        }
        if matches!(kind, Kind::LlmResult(_) | Kind::ToolResult(_) | Kind::StepEnded(_)) && !record.key.is_empty() {
            require!(answered_keys.insert((path, &record.key)), "P9: {path} took the step {} twice", record.key);
        }
        if matches!(kind, Kind::Ended(_)) && run.took_over(path) {
            pass_on_steers(&mut threads, path, parent_of(path).unwrap());
        }
        check_budgets(&mut threads, path, kind)?;
        check_authority(run, &threads, &source_layers, path, record)?;
        check_life(run, &mut threads, event)?;
    }
    require!(run.has_ended() && run.watched == run.log.len() as u64, "P5: the watcher missed the end");
    for message in &run.acknowledged {
        let is_logged = run.events().any(|(_, kind)| match kind {
            Kind::Steered(steer) => steer.message == *message,
            Kind::QuestionSettled(answer) => answer.text == *message,
            _ => false,
        });
        require!(is_logged, "P4: {message} was acknowledged and lost");
    }
    people::check_questions(run)
}

fn pass_on_steers(threads: &mut Threads, from: &str, to: &str) {
    let mut unread = std::mem::take(&mut threads.get_mut(from).unwrap().inbox);
    threads.get_mut(to).unwrap().inbox.append(&mut unread);
}

fn check_budgets(threads: &mut Threads, path: &str, kind: &Kind) -> Result<(), String> {
    if let (Kind::Started(_), Some(parent), false) = (kind, parent_of(path), path.contains("@review")) {
        let beside =
            threads.iter().filter(|(other, thread)| parent_of(other) == Some(parent) && thread.is_working).count();
        let max = lineage(parent).filter_map(|above| threads[above].budget.max_parallel).min();
        require!(max.is_none_or(|max| beside < max as usize), "P7: {parent} has too many children at work");
    }
    for (levels, payer) in (0..).zip(payers(path)) {
        let Thread { budget, used, reused, .. } = threads.get_mut(payer).unwrap();
        let within = |used: u32, max: Option<u32>| max.is_none_or(|max| used <= max);
        match kind {
            Kind::Spawned(_) => {
                used.agent_runs += 1;
                // Every thread but the payer itself is a delegation.
                used.delegations = used.agent_runs - 1;
                let fits =
                    within(used.agent_runs, budget.max_agent_runs) && within(used.delegations, budget.max_delegations);
                require!(fits && within(levels, budget.max_depth), "P7: {path} does not fit the budget of {payer}");
            }
            Kind::LlmCall(call) => {
                used.llm_calls += u32::from(!call.repeat);
                let has_tokens = budget.max_tokens.is_none_or(|max| used.tokens() < max);
                let has_money = budget.max_cost_micro_usd.is_none_or(|max| used.cost_micro_usd < max);
                let fits = within(used.llm_calls, budget.max_llm_calls) && has_tokens && has_money;
                require!(fits, "P7: a call of {path} does not fit the budget of {payer}");
            }
            Kind::LlmResult(result) if result.reused => {
                let then = result.reused_usage.unwrap();
                *used = used.plus(Usage { llm_calls: 0, ..then });
                *reused = reused.plus(then);
            }
            Kind::LlmResult(result) => {
                used.input_tokens += result.input_tokens;
                used.output_tokens += result.output_tokens;
                used.cost_micro_usd += cost_of(result);
            }
            Kind::Ended(ended) if levels == 0 => {
                require!(
                    ended.result.as_ref().unwrap().usage.unwrap().plus(*reused) == *used,
                    "P7: the usage of {path} is not the log's"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_authority(
    run: &SeenRun,
    threads: &Threads,
    source_layers: &BTreeMap<&str, &Policy>,
    path: &str,
    record: &Record,
) -> Result<(), String> {
    let (Some(Kind::ToolDispatched(dispatched)), Some(Detail::Need(need))) = (record.kind(), &record.detail) else {
        return Ok(());
    };
    let tool = &need.tool;
    let mut must_ask = need.tool == "wipe";
    let is_own = record.seq() > run.root().source_seq;
    let of_source = |above: &str| source_layers.get(above).copied().filter(|_| is_own);
    let layers =
        |above| threads[above].fixed_policies.iter().copied().chain(threads[above].live_policy).chain(of_source(above));
    for layer in lineage(path).flat_map(layers) {
        let is_listed = layer.tools.as_ref().is_none_or(|tools| tools.names.contains(tool));
        require!(
            is_listed && (["look", "read_file", "ask_user"].contains(&&**tool) || layer.sandbox() != Sandbox::ReadOnly),
            "P6: {path} may not {tool}"
        );
        must_ask |= layer.ask.contains(tool);
    }
    // No approval from before a fork counts after it.
    let before = run.events().take(record.seq() as usize).map(|(_, kind)| kind).collect::<Vec<_>>();
    let since_fork = before.rsplit(|kind| matches!(kind, Kind::Forked(_))).next().unwrap();
    let is_for_call = |id: &String| {
        since_fork.iter().any(|kind| matches!(kind, Kind::ApprovalRequested(asked) if asked.approval_id == *id && asked.call == dispatched.call))
    };
    let is_approved = since_fork.iter().any(|kind| {
        matches!(kind, Kind::ApprovalSettled(settled) if settled.decision() == Decision::Allow && is_for_call(&settled.approval_id))
    });
    require!(!must_ask || is_approved, "P6: {path} did {tool} without asking");
    Ok(())
}

fn check_life<'a>(run: &SeenRun, threads: &mut Threads<'a>, event: &'a crate::proto::Event) -> Result<(), String> {
    let path = &*event.path;
    let seq = event.seq;
    let has_live_child = threads.iter().any(|(other, thread)| parent_of(other) == Some(path) && !thread.has_ended);
    let thread = threads.get_mut(path).unwrap();
    match event.kind.as_ref().unwrap() {
        Kind::Started(_) => thread.is_working = true,
        Kind::Stopping(_) => thread.is_stopping = true,
        Kind::PolicySet(policy) => thread.live_policy = Some(policy),
        Kind::Verifying(verifying) => {
            let mut files = verifying.change.iter().flat_map(|change| &change.files);
            thread.has_risky_change = files.any(|file| file.path == PATHS[2]);
            thread.has_passed = false;
            thread.is_approved = false;
        }
        Kind::Verified(verification) => {
            let approves = |reviewer: &str| {
                let result = run.events().find_map(|(end, _)| end.result().filter(|_| end.thread_id == reviewer));
                result.and_then(|result| result.output.as_ref()?.as_str()).is_some_and(|says| says.contains("approve"))
            };
            thread.has_passed = verification.verdict().passes();
            thread.is_approved = verification.review.as_ref().is_some_and(|review| approves(&review.thread_id));
        }
        Kind::Accepting(_) => require!(thread.may_be_merged(), "P8: the folder was written without a verification"),
        Kind::ChangeSettled(settled) => {
            let (author, _) = run.events().find(|(event, _)| event.thread_id == settled.thread_id).unwrap();
            require!(threads[&*author.path].may_be_merged(), "P8: the change of {} was not verified", author.path);
        }
        Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_) => drop(thread.open.insert(seq)),
        Kind::LlmResult(result) => require!(thread.open.remove(&result.call), "P2: a call has two results"),
        Kind::ToolResult(result) => require!(thread.open.remove(&result.call), "P2: a call has two results"),
        Kind::StepEnded(result) => require!(thread.open.remove(&result.step), "P2: a step has two results"),
        Kind::Steered(steer) => {
            thread.inbox.insert(seq, &steer.message);
            require!(thread.inbox.len() <= INBOX, "P10: the inbox of {path} is over its limit");
        }
        Kind::SteerSettled(settled) => {
            let message = thread.inbox.remove(&settled.steer).ok_or("P4: a steer was settled twice")?;
            // A summary of the sender's turns quotes its call of `steer`, and that is not the steer being heard.
            let as_argument = format!(r#""message":"{message}""#);
            let holds_it = |request: &String| request.replace(&as_argument, "").contains(message);
            let was_heard = run.events().any(|(_, kind)| match kind {
                Kind::LlmResult(result) if result.error.is_none() => holds_it(&run.answered[&result.call]),
                _ => false,
            });
            require!(settled.delivered == Some(was_heard), "P4: what is said of {message} is not so");
        }
        Kind::Ended(ended) => {
            let result = ended.result.as_ref().unwrap();
            require!(!has_live_child && thread.open.is_empty(), "P2: {path} ended before its children or calls");
            require!(thread.inbox.is_empty(), "P4: {path} ended with a steer unsettled");
            let is_earned = result.outcome() != Outcome::Ok || !thread.needs_review || thread.is_approved;
            require!(is_earned, "P8: {path} ended OK with no approving review");
            thread.has_ended = true;
            thread.is_working = false;
            let children = threads.keys().filter(|other| parent_of(other) == Some(path) && !other.contains("@review"));
            for child in children {
                let listed = result.children.iter().filter(|listed| listed.path == *child).count();
                require!(listed == 1, "P2: {path} has the result of {child} {listed} times");
            }
        }
        _ => {}
    }
    Ok(())
}
