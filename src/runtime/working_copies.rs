//! The working copies of one run. Snapshots, merges and writing tools on one copy take turns, through its lock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedMutexGuard, Semaphore};

use crate::run::{Run, ThreadId, ThreadNo};
use crate::util::blocking::{self, lock};
use crate::workspace::{
    CommandDir, FilesError, Repository, Sandbox, SkillFolders, TempFolder, Tree, WorkingCopy, Workspaces,
};

/// The most file operations that one run does at once, so that it cannot take the whole blocking pool.
const MAX_AT_WORK: usize = 8;

type Slot = tokio::sync::Mutex<Option<WorkingCopy>>;

pub struct WorkingCopies {
    slots: Mutex<HashMap<ThreadNo, Arc<Slot>>>,
    at_work: Semaphore,
    /// Held while a checkout that readers share is looked for or made.
    sharing: Arc<tokio::sync::Mutex<()>>,
}

impl Default for WorkingCopies {
    fn default() -> Self {
        Self { slots: Mutex::default(), at_work: Semaphore::new(MAX_AT_WORK), sharing: Arc::default() }
    }
}

/// What the log says of a thread's files, which is enough to open its working copy.
#[derive(Clone)]
pub struct CopyLocation {
    pub thread: ThreadId,
    roots: Vec<String>,
    base: String,
    tree: String,
    had_copy: bool,
}

impl CopyLocation {
    pub fn of(run: &Run, no: ThreadNo) -> Self {
        let thread = &run[no];
        let work = thread.work();
        let had_copy = work.has_copy && thread.ended.is_none();
        Self {
            thread: run.id.thread(no),
            roots: thread.assignment.roots().to_vec(),
            base: work.base.clone(),
            tree: work.merged.clone(),
            had_copy,
        }
    }
}

/// Sole use of a working copy, for as long as this is held.
pub struct LockedCopy {
    slot: OwnedMutexGuard<Option<WorkingCopy>>,
    working_copies: Arc<WorkingCopies>,
    workspaces: Arc<Workspaces>,
    location: CopyLocation,
}

impl WorkingCopies {
    pub async fn lock(self: &Arc<Self>, workspaces: &Arc<Workspaces>, location: CopyLocation) -> LockedCopy {
        let slot = lock(&self.slots).entry(location.thread.no).or_default().clone();
        LockedCopy {
            slot: slot.lock_owned().await,
            working_copies: self.clone(),
            workspaces: workspaces.clone(),
            location,
        }
    }

    /// Deletes an ended thread's copy, and keeps its files as a tree. A failure is only logged.
    pub async fn close(self: &Arc<Self>, workspaces: &Arc<Workspaces>, location: CopyLocation) {
        if let Err(error) = self.lock(workspaces, location).await.work(WorkingCopy::close).await {
            tracing::warn!("cannot keep the files of an ended thread: {error}");
        }
    }

    /// Deletes the copies of a run that has ended. The files of each are kept as a tree.
    pub fn clear_run(self: Arc<Self>, workspaces: Arc<Workspaces>, run: &Run) -> impl Future<Output = ()> + use<> {
        let id = Some(run.id.clone()).filter(|_| !run[ThreadNo::ROOT].assignment.roots().is_empty());
        let touched = run.thread_nos().filter(|no| run[*no].work().touched);
        let locations: Vec<_> = touched.map(|no| CopyLocation::of(run, no)).collect();
        async move {
            let Some(id) = id else { return };
            for location in locations {
                self.close(&workspaces, location).await;
            }
            blocking::always(move || workspaces.clear(id.as_str())).await;
        }
    }
}

impl LockedCopy {
    /// Runs `work` on the blocking pool, and returns its result with the copy still locked. Dropping the future tells
    /// `work` to stop.
    pub async fn work<T: Send + 'static>(
        mut self,
        work: impl FnOnce(&mut WorkingCopy, &Repository) -> Result<T, FilesError> + Send + 'static,
    ) -> Result<(T, Self), FilesError> {
        let working_copies = self.working_copies.clone();
        let workspaces = self.workspaces.clone();
        let _at_work = working_copies.at_work.acquire().await;
        workspaces.work(move |_, repository| Ok((work(self.working_copy(repository)?, repository)?, self))).await
    }

    /// The thread's files on disk. `keep_alive` is dropped once nothing is being written there.
    pub async fn dir(self, to_write: bool, keep_alive: impl Send + 'static) -> Result<(CommandDir, Self), FilesError> {
        let sharing = if to_write { None } else { Some(self.working_copies.sharing.clone().lock_owned().await) };
        self.work(move |working_copy, repository| {
            let _held = (sharing, keep_alive);
            if to_write { working_copy.dir_to_write(repository) } else { working_copy.dir_to_read(repository) }
        })
        .await
    }

    /// As [`Self::dir`], made ready for commands.
    pub async fn sandbox(
        self,
        to_write: bool,
        skills: SkillFolders,
        keep_alive: impl Clone + Send + 'static,
    ) -> Result<(Arc<Sandbox>, Self), FilesError> {
        let (dir, this) = self.dir(to_write, keep_alive.clone()).await?;
        if let Some(ready) = this.slot.as_ref().and_then(|working_copy| working_copy.sandbox_of(&dir)) {
            return Ok((ready, this));
        }
        let (histories, locks) = this.workspaces.histories(&this.location.roots).await?;
        this.work(move |working_copy, repository| {
            let _held = (locks, keep_alive);
            working_copy.prepare_sandbox(repository, dir, &histories, skills)
        })
        .await
    }

    /// A fresh copy of `tree` for one check, which dropping the `TempFolder` deletes.
    pub async fn throwaway(
        self,
        tree: Tree,
        keep_alive: impl Send + 'static,
    ) -> Result<(Arc<Sandbox>, TempFolder), FilesError> {
        let (histories, locks) = self.workspaces.histories(&self.location.roots).await?;
        let check_out = move |working_copy: &mut WorkingCopy, repository: &Repository| {
            let _held = (locks, keep_alive);
            working_copy.throwaway(repository, tree, &histories)
        };
        Ok(self.work(check_out).await?.0)
    }

    fn working_copy(&mut self, repository: &Repository) -> Result<&mut WorkingCopy, FilesError> {
        let CopyLocation { thread, roots, base, tree, had_copy } = &self.location;
        match &mut *self.slot {
            Some(working_copy) => Ok(working_copy),
            slot => {
                let workspaces = self.workspaces.clone();
                let mut working_copy = WorkingCopy::new(
                    workspaces,
                    thread.run.as_str(),
                    thread.no.0,
                    roots.clone(),
                    base.parse()?,
                    tree.parse()?,
                );
                working_copy.find_copy(repository, *had_copy)?;
                Ok(slot.insert(working_copy))
            }
        }
    }
}
