//! Names for runs and threads. A thread's id holds its run's, so no table maps one to the other.

use std::fmt;
use std::sync::Arc;

use crate::proto::Record;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(Arc<str>);

impl RunId {
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    /// The run that an approval's or a question's id names.
    pub fn of_pending(id: &str) -> Option<Self> {
        id.rsplit_once('-').map(|(run, _)| Self::new(run))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn thread(&self, no: ThreadNo) -> ThreadId {
        ThreadId { run: self.clone(), no }
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A thread's number, in the order of spawning. A child's number is always greater than its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadNo(pub u32);

impl ThreadNo {
    pub const ROOT: Self = Self(0);

    /// Reads the number from a thread id that Tenter wrote. It validates nothing; use `ThreadId::parse` for input.
    pub fn in_id(thread_id: &str) -> Self {
        Self(thread_id.rsplit_once('.').and_then(|(_, no)| no.parse().ok()).unwrap_or(0))
    }

    pub fn of(record: &Record) -> Self {
        record.event.as_ref().map_or(Self::ROOT, |event| Self::in_id(&event.thread_id))
    }
}

/// Written `<run>` for a root and `<run>.<number>` for any other thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadId {
    pub run: RunId,
    pub no: ThreadNo,
}

impl ThreadId {
    /// `None` for a string that Tenter cannot have written.
    pub fn parse(text: &str) -> Option<Self> {
        let run = text.split('.').next().filter(|run| !run.is_empty())?;
        Some(RunId::new(run).thread(ThreadNo::in_id(text))).filter(|id| id.to_string() == text)
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.no {
            ThreadNo::ROOT => self.run.fmt(out),
            ThreadNo(no) => write!(out, "{}.{no}", self.run),
        }
    }
}

/// Whether `path` is `ancestor` or lies below it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
