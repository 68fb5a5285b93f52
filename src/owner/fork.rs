//! The owner of a new fork. Once its first commit is on disk, it goes on as a resumed run does.

use std::sync::Arc;

use super::Owner;
use super::loaded_config::LoadedConfig;
use crate::context::journal;
use crate::proto::Record;
use crate::run::{Command, Run};
use crate::runtime::{Host, Rejection, Submission};

impl Owner {
    /// `run` is what `copied` leads to. `first` has the fork's steers, and all that must be stored with it.
    pub fn fork(
        host: Arc<Host>,
        config: Arc<LoadedConfig>,
        run: Run,
        mut copied: Vec<Record>,
        mut first: Submission,
    ) -> Result<Box<Self>, Rejection> {
        let mut owner = Self::new(host, config, run, None);
        // Its threads are at work already, so it cannot wait in the queue.
        if owner.live_slot.is_none() {
            return Err(Rejection::NoRoomForFork);
        }
        let last = copied.last().and_then(|record| record.event.as_ref());
        first.commands.insert(0, Command::Fork { source_time: last.map_or(std::time::UNIX_EPOCH, |event| event.at()) });
        owner.spans.take_over(&mut copied, owner.host.clock.now());
        owner.journals = journal::journals(&owner.run, copied.clone());
        owner.batch.records = copied;
        owner.batch.extras.pin = Some(owner.config.pin.clone());
        owner.submit(first)?;
        Ok(owner)
    }
}
