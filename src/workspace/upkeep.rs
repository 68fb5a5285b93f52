//! Freeing copies and trees that no run needs, and copying the repository while it is in use.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use git2::{ObjectType, Oid};
use walkdir::{DirEntry, WalkDir};

use super::blobs::PARTIAL;
use super::error::Result;
use super::locks::{POLL_PAUSE, was_free};
use super::repository::{IDENTITY, KEPT};
use super::scratch::{TempFolder, remove_all};
use super::{CACHES, GIT_OBJECTS, REPOSITORY, Workspaces};
use crate::util::blocking;

const SETTINGS: &str = "settings";

fn files_at(folder: PathBuf, depth: usize) -> impl Iterator<Item = std::result::Result<DirEntry, walkdir::Error>> {
    WalkDir::new(folder).min_depth(depth).max_depth(depth).into_iter()
}

/// The tree that a marker below `KEPT` is named after.
fn kept_tree(marker: std::result::Result<DirEntry, walkdir::Error>) -> Result<Oid> {
    Ok(marker.map_err(std::io::Error::from)?.file_name().to_string_lossy().parse::<Oid>()?)
}

impl Workspaces {
    /// The file in which a command that embeds the service may keep what a later one needs to merge the run's change. It is
    /// deleted with the run.
    pub fn settings_file(data: &Path, run: &str) -> PathBuf {
        data.join(SETTINGS).join(format!("{run}.json"))
    }

    /// Keeps for the run `new` every tree that is kept for `source`, so that either can be deleted without the other.
    pub async fn keep_trees_of(self: &Arc<Self>, source: String, new: String) -> Result<()> {
        self.work(move |_, repository| {
            for kept in files_at(repository.git.path().join(KEPT).join(source), 1) {
                repository.keep(&new, kept_tree(kept)?)?;
            }
            Ok(())
        })
        .await
    }

    /// Deletes a run's copies.
    pub fn clear(&self, run: &str) {
        remove_all(&self.copies.of_run(run));
    }

    /// Deletes what checks have left of a run that had ended before them.
    pub fn clear_after_checks(&self, run: &str) {
        let folder = self.copies.of_run(run);
        remove_all(&folder.join(GIT_OBJECTS));
        // It fails if a crash has left copies there, whose files are still to be kept.
        let _ = fs::remove_dir(folder);
    }

    /// Deletes the temporary folders of processes that have died, and lists the runs that have copies.
    pub fn clear_abandoned(&self) -> Vec<String> {
        if self.configured.is_empty() {
            return Vec::new();
        }
        for parent in [&self.copies.path, &self.data, &std::env::temp_dir()] {
            TempFolder::remove_abandoned(parent);
        }
        let folders = [&self.copies.path].into_iter().chain(&self.copies.former);
        let names = folders.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.into_string().ok()).filter(|name| name != CACHES).collect()
    }

    /// Frees the files of deleted runs. If the repository is in use, as by a backup, its objects are swept afterwards.
    pub async fn forget(self: &Arc<Self>, runs: Vec<String>) -> Result<()> {
        let this = self.clone();
        let had_files = blocking::always(move || this.delete_files_of(&runs)).await;
        if had_files && !self.try_to_sweep().await? && !self.sweep_is_due.swap(true, SeqCst) {
            tokio::spawn(self.clone().sweep_when_idle());
        }
        Ok(())
    }

    async fn sweep_when_idle(self: Arc<Self>) {
        // The flag is cleared during each try, so a run that is deleted meanwhile gets a sweep of its own.
        while self.sweep_is_due.swap(false, SeqCst) {
            match self.try_to_sweep().await {
                Ok(false) if !self.sweep_is_due.swap(true, SeqCst) => tokio::time::sleep(POLL_PAUSE).await,
                Ok(_) => break,
                Err(error) => {
                    tracing::warn!("cannot free the files of deleted runs: {error}");
                    break;
                }
            }
        }
    }

    /// Deletes the runs' copies, and the refs and markers that keep their trees. Returns whether any of the runs had
    /// files.
    fn delete_files_of(&self, runs: &[String]) -> bool {
        let path = self.data.join(REPOSITORY);
        let had_files: Vec<_> = runs.iter().filter(|run| path.join(KEPT).join(run).exists()).collect();
        for run in runs {
            remove_all(&Self::settings_file(&self.data, run));
        }
        for run in &had_files {
            self.clear(run);
            remove_all(&path.join("refs/threads").join(run));
            remove_all(&path.join(KEPT).join(run));
        }
        !had_files.is_empty()
    }

    /// False if the repository is in use.
    async fn try_to_sweep(&self) -> Result<bool> {
        let path = self.data.join(REPOSITORY);
        blocking::always(move || {
            let alone = File::open(path.join(IDENTITY))?;
            if was_free(alone.try_lock())? { sweep(&path).map(|()| true) } else { Ok(false) }
        })
        .await
    }
}

/// Deletes every object that no kept tree reaches. Tenter never packs them.
fn sweep(path: &Path) -> Result<()> {
    let repository = git2::Repository::open_bare(path)?;
    let mut reached = HashSet::new();
    let mut trees = files_at(path.join(KEPT), 2).map(kept_tree).collect::<Result<Vec<Oid>>>()?;
    while let Some(tree) = trees.pop() {
        if reached.insert(tree) {
            for entry in &repository.find_tree(tree)? {
                if entry.kind() == Some(ObjectType::Tree) {
                    trees.push(entry.id());
                } else {
                    reached.insert(entry.id());
                }
            }
        }
    }
    // A crash leaves the object that was being written, under a temporary name. Release 0.1.0 began those at the top.
    let partial = files_at(path.join("objects"), 1).flatten().filter(|entry| entry.file_type().is_file());
    let mut garbage: Vec<PathBuf> = partial.map(DirEntry::into_path).collect();
    for object in files_at(path.join("objects"), 2).flatten() {
        let name: String =
            object.path().strip_prefix(path.join("objects")).unwrap_or(path).to_string_lossy().replace('/', "");
        let is_unused = name.contains(PARTIAL) || name.parse::<Oid>().is_ok_and(|id| !reached.contains(&id));
        if is_unused {
            garbage.push(object.into_path());
        }
    }
    Ok(garbage.iter().try_for_each(fs::remove_file)?)
}

/// Copies the repository of `data`, and the saved settings, into the folder `into`. The objects go last, so that every
/// tree which the copied refs and markers name is in the backup.
pub fn back_up(data: &Path, into: &Path) -> Result<()> {
    let from = data.join(REPOSITORY);
    let Ok(unswept) = File::open(from.join(IDENTITY)) else { return Ok(()) };
    unswept.lock_shared()?;
    let repository = WalkDir::new(&from).sort_by_key(|entry| entry.file_name() == "objects");
    for entry in WalkDir::new(data.join(SETTINGS)).into_iter().chain(repository).flatten() {
        let copy = into.join(entry.path().strip_prefix(data).unwrap_or(entry.path()));
        let copied =
            if entry.file_type().is_dir() { fs::create_dir_all(copy) } else { fs::copy(entry.path(), copy).map(drop) };
        // A file may vanish meanwhile, if it is temporary or belongs to a run that is being deleted.
        copied.or_else(|error| if entry.path().exists() { Err(error) } else { Ok(()) })?;
    }
    Ok(())
}
