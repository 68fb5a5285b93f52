//! The rules. Every invariant of a run is a refusal here, so no behaviour or caller can break one.

mod acceptance;
mod authority;
mod calls;
mod endings;
mod spawning;

use std::time::SystemTime;

pub use acceptance::NO_FILES;
pub use authority::WITHDRAWN;
pub use calls::{CUT_BY_RESTART, INTERRUPTED};
pub use endings::SUMMARY_CHARS;

use super::state::Thread;
use super::{Command, Phase, Refusal, Run, ThreadNo};
use crate::proto::{Checkpoint, Detail, Event, FilesOpened, Kind, Record, Started, Steered, Suspended};

/// The records that `command` leads to. It changes nothing.
pub fn decide(run: &Run, command: Command, now: SystemTime) -> Result<Vec<Record>, Refusal> {
    let mut draft = Draft { run, now, records: Vec::new() };
    match command {
        Command::Spawn(new) => draft.spawn(*new)?,
        Command::Skip { parent, key, position, profile, reason } => {
            draft.working(parent)?;
            draft.skip(parent, key, position, profile, reason);
        }
        Command::Start { thread } => match draft.thread(thread)?.phase {
            Phase::Queued => {
                draft.log(thread, Kind::Started(Started {})).detail = Some(Detail::ShownLimits(run.bounds.shown));
            }
            _ => return Err(Refusal::OutOfTurn),
        },
        Command::BeginModelCall { thread, key, model, prices, input_tokens, step, terms } => {
            draft.begin_model_call(thread, key, (model, prices), input_tokens, step, terms)?;
        }
        Command::EndModelCall { thread, result, answer } => draft.end_model_call(thread, result, answer)?,
        Command::BeginTool { thread, key, call } => draft.begin(thread, key, Kind::ToolCall(call))?,
        Command::EndTool { thread, result, collected } => {
            draft.withdraw_approval(thread, result.call, authority::CALL_ENDED);
            draft.close(thread, result.call, Kind::ToolResult(result))?.collected = numbers(collected);
        }
        Command::BeginStep { thread, key, step } => draft.begin(thread, key, Kind::StepStarted(step))?,
        Command::EndStep { thread, result } => drop(draft.close(thread, result.step, Kind::StepEnded(result))?),
        Command::Steer { thread, key, message, interrupt } => {
            let Thread { phase: Phase::Queued | Phase::Working, inbox, .. } = draft.thread(thread)? else {
                return Err(Refusal::ThreadEnded);
            };
            if run[thread].reviews.is_some() {
                return Err(Refusal::NotSteerable);
            }
            if inbox.len() >= run.bounds.inbox {
                return Err(Refusal::InboxFull(run.bounds.inbox));
            }
            draft.log(thread, Kind::Steered(Steered { message, interrupt })).key = key;
            if interrupt {
                draft.withdraw_for_interrupt(thread);
            }
        }
        Command::Report { thread, key, event } => {
            draft.working(thread)?;
            if !matches!(event, Kind::Error(_) | Kind::Fallback(_)) {
                return Err(Refusal::OutOfTurn);
            }
            draft.log(thread, event).key = key;
        }
        Command::Checkpoint { thread, key, name, observed, collected } => {
            draft.working(thread)?;
            let record = draft.checkpoint(thread, key, name);
            record.detail = Some(Detail::Observed(observed));
            record.collected = numbers(collected);
        }
        Command::Dispatch { thread, call, need, patience, ready_for } => {
            draft.dispatch(thread, call, need, patience, ready_for)?;
        }
        Command::SettleApproval(answer) => draft.settle_approval(answer)?,
        Command::SetPolicy { thread, policy } => match draft.thread(thread)?.phase {
            Phase::Queued | Phase::Working => drop(draft.log(thread, Kind::PolicySet(policy))),
            _ => return Err(Refusal::ThreadEnded),
        },
        Command::OpenFiles { thread, tree } => {
            if draft.working(thread)?.work().base.is_empty() {
                draft.log(thread, Kind::FilesOpened(FilesOpened { tree }));
            }
        }
        Command::BeginVerifying { thread, key, change } => draft.begin_verifying(thread, key, change)?,
        Command::Verify { thread, key, verification } => draft.verify(thread, key, verification)?,
        Command::BeginAccepting(accepting) => draft.begin_accepting(accepting)?,
        Command::SettleChange { author, key, settled } => draft.settle_change(author, key, settled)?,
        Command::Finish { thread, result, artifacts, unless_mail } => {
            draft.finish(thread, result, artifacts, unless_mail)?;
        }
        Command::Stop { thread, cause } => draft.stop(thread, cause)?,
        Command::Expire { thread } => draft.expire(thread)?,
        Command::CancelUnconfirmed { thread, name } => draft.cancel_unconfirmed(thread, &name)?,
        Command::End { thread } => draft.end_stopped(thread)?,
        Command::Suspend | Command::Resume { .. } if run.has_ended() => return Err(Refusal::ThreadEnded),
        Command::Suspend => drop(draft.log(ThreadNo::ROOT, Kind::Suspended(Suspended {}))),
        Command::Resume { after_outage } => draft.resume(after_outage),
        Command::CheckResumable { thread, obstacle } => draft.check_resumable(thread, obstacle)?,
    }
    Ok(draft.records)
}

fn numbers(threads: Vec<ThreadNo>) -> Vec<u32> {
    threads.into_iter().map(|no| no.0).collect()
}

/// The records of one decision, numbered as they are added.
struct Draft<'a> {
    run: &'a Run,
    now: SystemTime,
    records: Vec<Record>,
}

impl<'a> Draft<'a> {
    fn thread(&self, no: ThreadNo) -> Result<&'a Thread, Refusal> {
        self.run.get(no).ok_or(Refusal::UnknownThread)
    }

    /// Only a working thread may begin anything, which is why nothing that races a cancel escapes it.
    fn working(&self, no: ThreadNo) -> Result<&'a Thread, Refusal> {
        let thread = self.thread(no)?;
        match thread.phase {
            Phase::Working => Ok(thread),
            Phase::Queued => Err(Refusal::OutOfTurn),
            Phase::Stopping(_) | Phase::Ended(_) => Err(Refusal::ThreadEnded),
        }
    }

    fn log(&mut self, thread: ThreadNo, kind: Kind) -> &mut Record {
        self.log_at(thread, self.run[thread].path.to_string(), kind)
    }

    fn log_at(&mut self, thread: ThreadNo, path: String, kind: Kind) -> &mut Record {
        let event = Event {
            seq: self.run.last_seq + self.records.len() as u64 + 1,
            time: Some(self.now.into()),
            run_id: self.run.id.to_string(),
            thread_id: self.run.id.thread(thread).to_string(),
            path,
            kind: Some(kind),
            ..Event::default()
        };
        self.records.push_mut(Record { event: Some(event), ..Record::default() })
    }

    fn checkpoint(&mut self, thread: ThreadNo, key: String, name: &str) -> &mut Record {
        let record = self.log(thread, Kind::Checkpoint(Checkpoint { name: name.to_owned() }));
        record.key = key;
        record
    }
}
