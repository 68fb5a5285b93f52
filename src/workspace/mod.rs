//! Files. A thread works in a private copy, snapshots are git trees in a repository of Tenter's own, and the user's
//! folder and `.git` are only read until a change is accepted.
//!
//! A tree has one folder for each workspace root, so threads with different roots can be merged. Whatever takes a
//! [`Repository`] blocks, and runs inside [`Workspaces::work`]. A copy is only ever touched through a [`Folder`].

mod apply;
mod blobs;
mod command_dir;
mod commands;
mod confinement;
mod copies_folder;
mod copy_markers;
mod dependencies;
mod error;
mod folder;
mod git_in_copy;
mod history;
mod ignore_rules;
mod instructions;
mod layout;
mod left_out;
mod linked_folders;
mod locks;
mod output;
mod parallel;
mod patch;
mod preparation;
mod proxy;
mod repository;
mod root_prefix;
mod sandbox;
mod scratch;
mod snapshot;
mod tree_edit;
mod upkeep;
mod users_git;
mod walk;
mod working_copy;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::{Mutex, Semaphore};

use self::apply::FileModes;
pub use self::command_dir::CommandDir;
pub use self::commands::CommandLine;
pub use self::confinement::{CapKind, Confinement};
use self::copies_folder::CopiesFolder;
pub use self::error::FilesError;
use self::error::Result;
pub use self::folder::{Entry, Folder, MAX_PATH_BYTES};
pub use self::left_out::LeftOut;
pub use self::locks::FolderLock;
use self::locks::FolderLocks;
pub use self::output::Output;
pub use self::patch::Binaries;
pub use self::preparation::{Histories, SkillFolders};
pub use self::repository::{Delta, Merge, Repository, Tree};
pub use self::sandbox::Sandbox;
pub use self::scratch::TempFolder;
use self::snapshot::{Snapshot, SnapshotLimits};
pub use self::upkeep::back_up;
pub use self::walk::{Found, Walk};
pub use self::working_copy::WorkingCopy;
use crate::fabric::{Limits, Workspace};
use crate::util::blocking;

const REPOSITORY: &str = "trees.git";
/// The name of the caches' folder, which sits beside the runs' folders of copies.
const CACHES: &str = "caches";
/// The folder in a run's own that holds the objects which git in its copies borrows.
const GIT_OBJECTS: &str = "git-objects";
/// A quarter of Tokio's blocking pool, so that the store and parsers always find a thread there.
const MAX_THREADS: usize = 128;

pub struct Workspaces {
    configured: BTreeMap<String, Arc<Workspace>>,
    data: PathBuf,
    copies: CopiesFolder,
    pub limits: SnapshotLimits,
    pub confinement: Arc<Confinement>,
    /// The last snapshot of each workspace's own folder, so that the next one reads only what has changed.
    originals: BTreeMap<String, Arc<Mutex<Snapshot>>>,
    locks: FolderLocks,
    threads: Arc<Semaphore>,
    /// Set while a task waits for the repository to be idle, to sweep it of unused objects.
    sweep_is_due: AtomicBool,
}

impl Workspaces {
    /// The paths in `configured` are canonical, and `data` exists.
    pub fn new(configured: BTreeMap<String, Workspace>, data: &Path, limits: &Limits, sandboxed: bool) -> Result<Self> {
        let data = data.canonicalize()?;
        let confinement = Confinement::new(sandboxed, limits);
        let folders: Vec<&Path> = configured.values().map(|workspace| &*workspace.path).collect();
        // A server with no workspace is spared the fork that finds this out.
        let sees_host = !folders.is_empty() && !confinement.has_namespaces();
        let copies = CopiesFolder::choose(&data, &folders, sees_host)?;
        Ok(Self {
            originals: configured.keys().map(|root| (root.clone(), Arc::default())).collect(),
            configured: configured.into_iter().map(|(root, workspace)| (root, Arc::new(workspace))).collect(),
            data,
            copies,
            limits: SnapshotLimits { bytes: limits.snapshot_bytes, files: limits.snapshot_files.0 },
            confinement: Arc::new(confinement),
            locks: FolderLocks::default(),
            threads: Arc::new(Semaphore::new(MAX_THREADS)),
            sweep_is_due: AtomicBool::default(),
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.configured.keys().cloned().collect()
    }

    pub fn named(&self, root: &str) -> Result<&Arc<Workspace>> {
        self.configured
            .get(root)
            .ok_or_else(|| FilesError::Other(format!("the workspace `{root}` is no longer configured")))
    }

    fn caches_of(&self, root: &str) -> PathBuf {
        self.copies.path.join(CACHES).join(root)
    }

    /// Packs the history of each of `roots` that is to have one. The locks keep the packs until a sandbox has taken them.
    pub async fn histories(&self, roots: &[String]) -> Result<(Histories, Vec<FolderLock>)> {
        let mut histories = Histories::new();
        let mut locks = Vec::new();
        for (root, workspace) in &self.configured {
            if workspace.history == Some(true) && roots.contains(root) {
                let cache = self.copies.path.join(CACHES).join(".history").join(root);
                std::fs::create_dir_all(&cache)?;
                locks.push(self.locks.lock(&cache).await?);
                let packed = history::of(&workspace.path, &cache).await.map_err(|error| error.to_string());
                histories.extend(packed.transpose().map(|history| (root.clone(), history)));
            }
        }
        Ok((histories, locks))
    }

    /// Where commands see the skill `name`, whose files are in `folder`. `None` if they do not.
    pub fn place_of_skill(&self, name: &str, folder: &Path) -> Option<PathBuf> {
        // A folder that holds the data folder would show every run.
        (!self.data.starts_with(folder))
            .then(|| if self.confinement.has_namespaces() { layout::place_of_skill(name) } else { folder.to_owned() })
    }

    /// Runs `work` on the blocking pool. All waiting for locks happens before it takes a thread there. Dropping the
    /// future sets the repository's `cancel`.
    pub async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &Repository) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let thread = self.threads.clone().acquire_owned().await;
        let path = self.data.join(REPOSITORY);
        let unswept = Repository::keep_unswept(&path).await?;
        let this = self.clone();
        blocking::cancellable(move |cancel| {
            let _thread = thread;
            work(&this, &Repository::open(&path, unswept, cancel)?)
        })
        .await
    }

    /// Snapshots the user's folders into one tree. Also returns notes on the files that were left out.
    pub async fn snapshot_originals(self: &Arc<Self>, run: &str, roots: &[String]) -> Result<(Tree, Vec<String>)> {
        self.snapshot_originals_with(run, roots, None).await
    }

    /// The same, with the files in which the two trees of `change` differ, even if they are ignored by now.
    pub async fn snapshot_originals_with(
        self: &Arc<Self>,
        run: &str,
        roots: &[String],
        change: Option<[Tree; 2]>,
    ) -> Result<(Tree, Vec<String>)> {
        let mut trees = Vec::new();
        let mut notes = Vec::new();
        // One at a time, so that a run which waits for one folder holds no other.
        for root in roots {
            self.named(root)?;
            let mut snapshot = self.originals[root].clone().lock_owned().await;
            let run = run.to_owned();
            let name = root.clone();
            let look = move |this: &Self, repository: &Repository| {
                let changed = change.map(|[from, to]| repository.deltas_in(&name, from, to)).transpose()?;
                let also = changed.into_iter().flatten().map(|delta| delta.path.into()).collect();
                let tree = snapshot.refresh_original(this.limits, repository, this.named(&name)?, &this.data, also)?;
                Ok((repository.keep(&run, tree)?, snapshot.left_out.list()))
            };
            let (tree, left_out) = self.work(look).await?;
            trees.push((root.clone(), tree));
            notes.extend(left_out.map(|left_out| format!("left out of the copy of `{root}`: {left_out}")));
        }
        let run = run.to_owned();
        let join = move |_: &Self, repository: &Repository| {
            repository.keep(&run, repository.of_roots(trees.iter().map(|(root, tree)| (root.as_str(), *tree)))?)
        };
        Ok((self.work(join).await?, notes))
    }

    /// Locks the user's folders against other accepts, in this process or another. Waiters in this process get the
    /// locks in the order that they asked.
    pub async fn lock_originals(&self, roots: &[String]) -> Result<Vec<FolderLock>> {
        let mut paths = roots.iter().map(|root| Ok(&self.named(root)?.path)).collect::<Result<Vec<_>>>()?;
        paths.sort();
        paths.dedup();
        let mut locks = Vec::new();
        for path in paths {
            locks.push(self.locks.lock(path).await?);
        }
        Ok(locks)
    }

    /// Returns the paths in the user's folders that conflict with the change, such as files that match neither `from`
    /// nor `to`. If `write` is set, the other changed files are updated to `to`, and a new one gets its mode from that.
    pub fn write_originals(
        &self,
        repository: &Repository,
        from: Tree,
        to: Tree,
        roots: &[String],
        write: Option<&FileModes>,
    ) -> Result<Vec<String>> {
        let mode = if write.is_some() { apply::Mode::Durable } else { apply::Mode::DryRun };
        let folder_of = |root: &str| Ok(Folder::open(&self.named(root)?.path)?);
        apply::apply_to_roots(repository, from, to, roots, folder_of, mode, write.unwrap_or(&FileModes::new()))
    }

    /// The modes of the private files that the step from `from` to `to` deletes, so that they can come back as private.
    pub fn private_modes(&self, repository: &Repository, from: Tree, to: Tree, roots: &[String]) -> Result<FileModes> {
        let mut modes = FileModes::new();
        for root in roots {
            modes.extend(apply::private_modes(repository, from, to, root, &Folder::open(&self.named(root)?.path)?)?);
        }
        Ok(modes)
    }

    /// An anonymous temporary file, for data that is too large to hold in memory.
    pub fn spool(&self) -> Result<File> {
        Ok(tempfile::tempfile_in(&self.data)?)
    }

    /// Flushes the data folder to disk. Trees are written without a sync each, but one that recovery must finish
    /// applying has to survive a power cut too.
    pub fn sync_trees(&self) -> Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::syncfs(File::open(&self.data)?).map_err(std::io::Error::from)?;
        Ok(())
    }

    /// Locks the caches that checks use; call it before the files are checked out. Build tools trust file times, so a
    /// check that shared its caches with another could pass on the other's build output.
    pub async fn lock_check_caches(&self, roots: &[String]) -> Result<Vec<FolderLock>> {
        let mut locks = Vec::new();
        for root in roots.iter().filter(|root| self.named(root).is_ok_and(|workspace| !workspace.caches.is_empty())) {
            let folder = self.caches_of(root);
            std::fs::create_dir_all(&folder)?;
            locks.push(self.locks.lock(&folder).await?);
        }
        Ok(locks)
    }
}
