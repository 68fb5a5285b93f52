//! The desks of one run. Snapshots, merges and writing tools on one desk take turns, through its lock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::run::{Run, ThreadId, ThreadNo};
use crate::util::blocking::{self, lock};
use crate::workspace::{Desk, FilesError, Repository, Site, Workspaces};

/// So that one run cannot take all the threads that the server has for files.
const MAX_AT_WORK: usize = 8;

type Slot = tokio::sync::Mutex<Option<Desk>>;

pub struct Desks {
    slots: Mutex<HashMap<ThreadNo, Arc<Slot>>>,
    at_work: Semaphore,
    /// Held while a checkout that readers share is looked for or made.
    sharing: Arc<tokio::sync::Mutex<()>>,
}

impl Default for Desks {
    fn default() -> Self {
        Self { slots: Mutex::default(), at_work: Semaphore::new(MAX_AT_WORK), sharing: Arc::default() }
    }
}

/// What the log says of a thread's files, which is enough to open its desk.
#[derive(Clone)]
pub struct Whereabouts {
    pub thread: ThreadId,
    roots: Vec<String>,
    tree: String,
    had_copy: bool,
}

impl Whereabouts {
    pub fn of(run: &Run, no: ThreadNo) -> Self {
        let (thread, work) = (&run[no], run[no].work());
        let had_copy = work.has_copy && thread.ended.is_none();
        Self {
            thread: run.id.thread(no),
            roots: thread.assignment.roots().to_vec(),
            tree: work.merged.clone(),
            had_copy,
        }
    }
}

/// A desk, for as long as this is held.
pub struct Turn {
    slot: OwnedMutexGuard<Option<Desk>>,
    desks: Arc<Desks>,
    host: Arc<Workspaces>,
    place: Whereabouts,
}

impl Desks {
    pub async fn turn(self: &Arc<Self>, host: &Arc<Workspaces>, place: Whereabouts) -> Turn {
        let slot = lock(&self.slots).entry(place.thread.no).or_default().clone();
        Turn { slot: slot.lock_owned().await, desks: self.clone(), host: host.clone(), place }
    }

    pub async fn close(self: &Arc<Self>, host: &Arc<Workspaces>, place: Whereabouts) {
        if let Err(error) = self.turn(host, place).await.work(Desk::close).await {
            tracing::warn!("cannot keep the files of an ended thread: {error}");
        }
    }

    /// Deletes the copies of a run that has ended. What each held stays, as a tree.
    pub fn clear_run(self: Arc<Self>, host: Arc<Workspaces>, run: &Run) -> impl Future<Output = ()> + use<> {
        let id = Some(run.id.clone()).filter(|_| !run[ThreadNo::ROOT].assignment.roots().is_empty());
        let touched = run.thread_nos().filter(|no| run[*no].work().touched);
        let places: Vec<_> = touched.map(|no| Whereabouts::of(run, no)).collect();
        async move {
            let Some(id) = id else { return };
            for place in places {
                self.close(&host, place).await;
            }
            blocking::always(move || host.clear(id.as_str())).await;
        }
    }
}

impl Turn {
    /// Runs `work` on the blocking pool, and gives the turn back. Dropping the future tells `work` to stop.
    pub async fn work<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut Desk, &Repository) -> Result<T, FilesError> + Send + 'static,
    ) -> Result<(T, Self), FilesError> {
        let (desks, host) = (self.desks.clone(), self.host.clone());
        let _at_work = desks.at_work.acquire().await;
        host.work(move |_, repository| Ok((work(self.desk(repository)?, repository)?, self))).await
    }

    /// The thread's files on disk. `keep_alive` is dropped once nothing is being written there.
    pub async fn site(self, to_write: bool, keep_alive: impl Send + 'static) -> Result<(Site, Self), FilesError> {
        let sharing = if to_write { None } else { Some(self.desks.sharing.clone().lock_owned().await) };
        self.work(move |desk, repository| {
            let _held = (sharing, keep_alive);
            if to_write { desk.site_to_write(repository) } else { desk.site_to_read(repository) }
        })
        .await
    }

    fn desk(&mut self, repository: &Repository) -> Result<&mut Desk, FilesError> {
        let Whereabouts { thread, roots, tree, had_copy } = &self.place;
        match &mut *self.slot {
            Some(desk) => Ok(desk),
            slot => {
                let mut desk =
                    Desk::new(self.host.clone(), thread.run.as_str(), thread.no.0, roots.clone(), tree.parse()?);
                desk.find_copy(repository, *had_copy)?;
                Ok(slot.insert(desk))
            }
        }
    }
}
