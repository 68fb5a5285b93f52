//! The records of one decision, as they are added.

use std::time::SystemTime;

use crate::proto::{Checkpoint, Event, Kind, Record};
use crate::run::command::Refusal;
use crate::run::ids::ThreadNo;
use crate::run::state::{Phase, Run, Thread};

/// The records of one decision, numbered as they are added.
pub struct Decider<'a> {
    pub run: &'a Run,
    pub now: SystemTime,
    pub records: Vec<Record>,
}

impl<'a> Decider<'a> {
    pub fn thread(&self, no: ThreadNo) -> Result<&'a Thread, Refusal> {
        self.run.get(no).ok_or(Refusal::UnknownThread)
    }

    /// Only a working thread may begin anything, which is why nothing that races a cancel escapes it.
    pub fn working(&self, no: ThreadNo) -> Result<&'a Thread, Refusal> {
        let thread = self.thread(no)?;
        match thread.phase {
            Phase::Working => Ok(thread),
            Phase::Queued => Err(Refusal::OutOfTurn),
            Phase::Stopping(_) | Phase::Ended(_) => Err(Refusal::ThreadEnded),
        }
    }

    pub fn has_passed(&self, time: Option<prost_types::Timestamp>) -> bool {
        time.and_then(|time| SystemTime::try_from(time).ok()).is_some_and(|time| time <= self.now)
    }

    pub fn log(&mut self, thread: ThreadNo, kind: Kind) -> &mut Record {
        self.log_at(thread, self.run[thread].path.to_string(), kind)
    }

    pub fn log_at(&mut self, thread: ThreadNo, path: String, kind: Kind) -> &mut Record {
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

    pub fn checkpoint(&mut self, thread: ThreadNo, key: String, name: &str) -> &mut Record {
        let record = self.log(thread, Kind::Checkpoint(Checkpoint { name: name.to_owned() }));
        record.key = key;
        record
    }
}
