//! Which rule decides each command.

use std::time::SystemTime;

use super::authority::CALL_ENDED;
use super::decider::Decider;
use crate::proto::{Detail, Kind, Record, Reuse, ShownLimits, Started, Steered, Suspended};
use crate::run::command::{Command, Refusal};
use crate::run::ids::ThreadNo;
use crate::run::state::{Phase, Run};

/// The records that `command` leads to. It changes nothing.
pub fn decide(run: &Run, command: Command, now: SystemTime) -> Result<Vec<Record>, Refusal> {
    let mut decider = Decider { run, now, records: Vec::new() };
    match command {
        Command::Spawn(new) => decider.spawn(*new)?,
        Command::Skip { parent, key, position, profile, reason } => {
            decider.working(parent)?;
            decider.skip(parent, key, position, profile, reason);
        }
        Command::Start { thread } => match decider.thread(thread)?.phase {
            Phase::Queued => {
                let limits = ShownLimits { may_ask_user: run.may_ask_user(thread), ..run.bounds.shown };
                decider.log(thread, Kind::Started(Started {})).detail = Some(Detail::ShownLimits(limits));
            }
            _ => return Err(Refusal::OutOfTurn),
        },
        Command::BeginModelCall(call) => decider.begin_model_call(*call)?,
        Command::EndModelCall(call) => decider.end_model_call(*call)?,
        Command::RefuseModelCall { thread, key, cause } => {
            decider.working(thread)?;
            decider.log(thread, Kind::Refused(cause.into_proto())).key = key;
        }
        Command::ReuseModelCall { call, fallbacks } => decider.reuse_model_call(*call, fallbacks)?,
        Command::ReuseStep { thread, step, fingerprint } => decider.reuse_step(thread, step, &fingerprint)?,
        Command::RepeatSteer { thread, entry } => decider.repeat_steer(thread, entry)?,
        Command::Fork { source_time } => decider.fork(source_time),
        Command::BeginTool { thread, key, call } => drop(decider.begin(thread, key, Kind::ToolCall(call))?),
        Command::EndTool { thread, result, collected, entry } => {
            decider.withdraw(thread, result.call, CALL_ENDED);
            let record = decider.close(thread, result.call, Kind::ToolResult(result))?;
            record.collected = numbers(collected);
            record.reuse = entry.map(|_| Reuse { entry, ..Reuse::default() });
        }
        Command::BeginStep { thread, key, step, code } => {
            decider.begin(thread, key, Kind::StepStarted(step))?.step_code = code
        }
        Command::EndStep { thread, result } => drop(decider.close(thread, result.step, Kind::StepEnded(result))?),
        Command::Steer { thread, key, message, interrupt } => {
            decider.steer(thread, key, Steered { message, interrupt })?
        }
        Command::Report { thread, key, event } => {
            decider.working(thread)?;
            if !matches!(event, Kind::Error(_) | Kind::Fallback(_) | Kind::Compacted(_)) {
                return Err(Refusal::OutOfTurn);
            }
            decider.log(thread, event).key = key;
        }
        Command::Checkpoint { thread, key, name, observed, collected } => {
            decider.working(thread)?;
            let record = decider.checkpoint(thread, key, name);
            record.detail = Some(Detail::Observed(observed));
            record.collected = numbers(collected);
        }
        Command::Dispatch { thread, call, need, patience, ready_for, editing } => {
            decider.dispatch(thread, call, need, patience, ready_for, &editing)?;
        }
        Command::SettleApproval(answer) => decider.settle_approval(answer)?,
        Command::Ask { thread, question, patience } => decider.ask(thread, *question, patience)?,
        Command::SettleQuestion(answer) => decider.settle_question(answer)?,
        Command::SetPolicy { thread, policy } => match decider.thread(thread)?.phase {
            Phase::Queued | Phase::Working => drop(decider.log(thread, Kind::PolicySet(policy))),
            _ => return Err(Refusal::ThreadEnded),
        },
        Command::OpenFiles { thread, opened, taken_over } => {
            if decider.working(thread)?.work().base.is_empty() {
                decider.log(thread, Kind::FilesOpened(opened)).detail = taken_over.map(Detail::TakenOver);
            }
        }
        Command::BeginVerifying { thread, key, change } => decider.begin_verifying(thread, key, change)?,
        Command::Verify { thread, key, verification } => decider.verify(thread, key, verification)?,
        Command::BeginAccepting(accepting) => decider.begin_accepting(accepting)?,
        Command::SettleChange { author, key, settled } => decider.settle_change(author, key, settled)?,
        Command::Finish { thread, result, artifacts, unless_news } => {
            decider.finish(thread, result, artifacts, unless_news)?;
        }
        Command::Stop { thread, cause } => decider.stop(thread, cause)?,
        Command::Expire { thread } => decider.expire(thread)?,
        Command::CancelUnconfirmed { thread, name } => decider.cancel_unconfirmed(thread, &name)?,
        Command::CutOffTool { thread, call, remark } => decider.cut_off_tool(thread, call, &remark)?,
        Command::End { thread } => decider.end_stopped(thread)?,
        Command::Suspend | Command::Resume { .. } if run.has_ended() => return Err(Refusal::ThreadEnded),
        Command::Suspend => drop(decider.log(ThreadNo::ROOT, Kind::Suspended(Suspended {}))),
        Command::Resume { after_outage } => decider.resume(after_outage),
        Command::CheckResumable { thread, obstacle } => decider.check_resumable(thread, obstacle)?,
    }
    Ok(decider.records)
}

fn numbers(threads: Vec<ThreadNo>) -> Vec<u32> {
    threads.into_iter().map(|no| no.0).collect()
}
