//! One thread's files: a tree until it first writes, and from then on a copy of its own.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command_dir::{CommandDir, open_root};
use super::error::{FilesError, Result};
use super::folder::{Folder, if_there};
use super::repository::{Merge, Repository, Tree};
use super::scratch::{TempFolder, remove_all};
use super::snapshot::{LeftOut, Look, Snapshot};
use super::{Workspaces, apply};

/// The suffixes of two marker files that sit beside a copy. `ORIGIN` says that the copy is complete, and holds the hash
/// of the tree that it was made from. `SET_UP` says that the set-up commands have run.
///
/// A copy that release 0.1.0 made has the markers inside it, under exactly these names, which no root can have.
const ORIGIN: &str = ".origin";
const SET_UP: &str = ".set-up";

pub struct WorkingCopy {
    host: Arc<Workspaces>,
    pub roots: Vec<String>,
    run: String,
    thread: u32,
    /// The thread's files, as long as it has no copy.
    tree: Tree,
    copy: Option<OwnCopy>,
}

struct OwnCopy {
    folder: Arc<Folder>,
    /// One for each root.
    snapshots: Vec<Snapshot>,
}

/// Which of a workspace's two sets of caches a copy gets. No agent's command can write those of checks.
#[derive(Clone, Copy)]
enum Purpose {
    Work,
    Checks,
}

fn beside(copy: &Path, ending: &str) -> PathBuf {
    let mut path = copy.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

/// The tree that the copy was made from, or `None` if the copy is missing or incomplete.
fn origin_of(copy: &Path) -> Result<Option<Tree>> {
    if let Some(origin) = if_there(std::fs::read_to_string(beside(copy, ORIGIN)))? {
        return Ok(origin.parse().ok());
    }
    let Some(folder) = if_there(Folder::open(copy))? else { return Ok(None) };
    let Some(file) = if_there(folder.open_file(ORIGIN))? else { return Ok(None) };
    let origin = std::io::read_to_string(file.take(100))?;
    if if_there(folder.entry(SET_UP))?.is_some() {
        std::fs::write(beside(copy, SET_UP), "")?;
    }
    std::fs::write(beside(copy, ORIGIN), &origin)?;
    Ok(origin.parse().ok())
}

fn remove_copy(copy: &Path) {
    // Remove the markers first, so that half a copy never passes for a complete one.
    for path in [beside(copy, ORIGIN), beside(copy, SET_UP), copy.to_owned()] {
        remove_all(&path);
    }
}

impl WorkingCopy {
    /// `tree` is what the log says that the thread's files were, before it wrote any.
    pub fn new(host: Arc<Workspaces>, run: &str, thread: u32, roots: Vec<String>, tree: Tree) -> Self {
        Self { host, roots, run: run.to_owned(), thread, tree, copy: None }
    }

    /// Reopens a copy that was made before a restart. With `is_expected`, a missing copy is an error.
    pub fn find_copy(&mut self, repository: &Repository, is_expected: bool) -> Result<()> {
        let path = self.copy_path();
        match origin_of(&path)?.zip(if_there(Folder::open(&path))?) {
            Some((origin, folder)) => {
                let of_root = |root: &String| Snapshot::of_tree(repository, repository.root_of(origin, root)?, None);
                let snapshots = self.roots.iter().map(of_root).collect::<Result<_>>()?;
                self.copy = Some(OwnCopy { folder: Arc::new(folder), snapshots });
                Ok(())
            }
            None if is_expected => Err(FilesError::Other("the thread's copy of them is gone".into())),
            None => Ok(()),
        }
    }

    fn copy_path(&self) -> PathBuf {
        self.host.scratch.join(&self.run).join(self.thread.to_string())
    }

    /// Fails if its tree or a workspace is not on this machine.
    pub fn confirm(&self, repository: &Repository) -> Result<()> {
        repository.git.find_tree(self.tree)?;
        self.roots.iter().try_for_each(|root| self.host.named(root).map(drop))
    }

    /// Looks at every root, even after one that cannot be read, and returns the first error.
    fn refresh(&mut self, repository: &Repository, look: Look) -> Result<()> {
        let Some(OwnCopy { folder, snapshots }) = &mut self.copy else { return Ok(()) };
        let mut outcome = Ok(());
        for (root, snapshot) in self.roots.iter().zip(snapshots) {
            let mut refresh = || {
                snapshot.refresh_copy(
                    self.host.limits,
                    repository,
                    self.host.named(root)?,
                    &open_root(folder, root)?,
                    look,
                )
            };
            outcome = outcome.and(refresh().map(drop));
        }
        outcome
    }

    /// The files as they were when they could last be read.
    fn last_seen(&self, repository: &Repository) -> Result<Tree> {
        let Some(copy) = &self.copy else { return Ok(self.tree) };
        let trees = self.roots.iter().zip(&copy.snapshots).filter_map(|(root, seen)| Some((root.as_str(), seen.tree?)));
        repository.keep(&self.run, repository.of_roots(trees)?)
    }

    /// Snapshots the thread's files, and returns their tree.
    pub fn current(&mut self, repository: &Repository) -> Result<Tree> {
        self.refresh(repository, Look::Tracking)?;
        self.last_seen(repository)
    }

    /// As [`Self::current`], but the new files that it finds do not become tracked, so it does not affect later trees.
    pub fn peek(&mut self, repository: &Repository) -> Result<Tree> {
        self.refresh(repository, Look::Passing)?;
        self.last_seen(repository)
    }

    /// Notes on the files that are in the copy but were left out of its last snapshot.
    pub fn left_out(&self) -> Result<Vec<String>> {
        let Some(copy) = &self.copy else { return Ok(Vec::new()) };
        let of_root = |(root, seen): (&String, &Snapshot)| {
            Some(format!("left out of the change to `{root}`: {}", seen.left_out.list()?))
        };
        let mut notes: Vec<String> = self.roots.iter().zip(&copy.snapshots).filter_map(of_root).collect();
        let mut outside_roots = LeftOut::default();
        for name in copy.folder.names()? {
            let name = name?;
            if name != ORIGIN && name != SET_UP && !self.roots.iter().any(|root| name == **root) {
                outside_roots.add(name.as_ref(), "is in none of the workspaces");
            }
        }
        notes.extend(outside_roots.list().map(|outside_roots| format!("left out of the change: {outside_roots}")));
        Ok(notes)
    }

    /// Snapshots the thread's files for a child that has only these `roots`.
    pub fn share(&mut self, repository: &Repository, roots: &[String]) -> Result<Tree> {
        let whole = self.current(repository)?;
        repository.keep(&self.run, repository.only(whole, roots)?)
    }

    /// Returns the thread's own copy, making it if need be.
    pub fn dir_to_write(&mut self, repository: &Repository) -> Result<CommandDir> {
        let path = self.copy_path();
        if self.copy.is_none() {
            let folder = self.make_copy(repository, &path)?;
            let of_root = |root: &String| {
                Snapshot::of_tree(repository, repository.root_of(self.tree, root)?, Some(&folder.folder(root)?))
            };
            let snapshots = self.roots.iter().map(of_root).collect::<Result<_>>()?;
            self.copy = Some(OwnCopy { folder: Arc::new(folder), snapshots });
        }
        self.dir_to_read(repository)
    }

    /// Returns files to read. Threads with no copy of their own share one checkout of each tree, so two threads of a
    /// run must not call this at once.
    pub fn dir_to_read(&self, repository: &Repository) -> Result<CommandDir> {
        if let Some(copy) = &self.copy {
            return self.dir_at(self.copy_path(), copy.folder.clone(), Purpose::Work);
        }
        let path = self.copy_path().with_file_name(format!("read-{}-{}", self.tree, self.roots.join("+")));
        let folder = match origin_of(&path)? {
            Some(_) => Folder::open(&path)?,
            None => self.make_copy(repository, &path)?,
        };
        Ok(CommandDir { setup: Vec::new(), ..self.dir_at(path, Arc::new(folder), Purpose::Work)? })
    }

    /// Checks `tree` out for one check. Dropping the returned `TempFolder` deletes the copy.
    pub fn throwaway(&self, repository: &Repository, tree: Tree, root: &str) -> Result<(CommandDir, TempFolder)> {
        std::fs::create_dir_all(&self.host.scratch)?;
        let temporary = TempFolder::new_in(&self.host.scratch)?;
        let path = temporary.path().join("check");
        let folder = self.check_out(repository, tree, &path, Purpose::Checks)?;
        let dir = self.dir_at(path, Arc::new(folder), Purpose::Checks)?;
        Ok((if root.is_empty() { dir } else { dir.in_root(root) }, temporary))
    }

    fn cache(&self, root: &str, purpose: Purpose, inside: &Path) -> PathBuf {
        let set = match purpose {
            Purpose::Work => "work",
            Purpose::Checks => "checks",
        };
        self.host.caches_of(root).join(set).join(inside)
    }

    fn make_copy(&self, repository: &Repository, path: &Path) -> Result<Folder> {
        remove_copy(path);
        let folder = self.check_out(repository, self.tree, path, Purpose::Work)?;
        // Write the marker by a rename, so that a crash cannot leave it empty.
        let partial = beside(path, ".partial");
        std::fs::write(&partial, self.tree.to_string())?;
        std::fs::rename(partial, beside(path, ORIGIN))?;
        Ok(folder)
    }

    fn check_out(&self, repository: &Repository, tree: Tree, path: &Path, purpose: Purpose) -> Result<Folder> {
        std::fs::create_dir_all(path)?;
        let copy = Folder::open(path)?;
        for root in &self.roots {
            let workspace = self.host.named(root)?;
            let folder = copy.make_folder(root.as_ref())?;
            apply::check_out(repository, repository.root_of(tree, root)?, &folder)?;
            let link = |inside: &Path, target: PathBuf| {
                folder.make_folder(inside.parent().unwrap_or(Path::new("")))?;
                folder.make_link(inside, target.as_os_str())
            };
            for shared in workspace.share.iter().filter(|shared| shared.is_relative()) {
                link(shared, workspace.path.join(shared))?;
            }
            for inside in &workspace.caches {
                let cache = self.cache(root, purpose, inside);
                std::fs::create_dir_all(&cache)?;
                link(inside, cache)?;
            }
        }
        Ok(copy)
    }

    fn dir_at(&self, copy_path: PathBuf, copy: Arc<Folder>, purpose: Purpose) -> Result<CommandDir> {
        let mut dir = CommandDir {
            set_up_mark: beside(&copy_path, SET_UP),
            copy,
            copy_path,
            roots: self.roots.clone(),
            root: if let [only] = &self.roots[..] { only.clone() } else { String::new() },
            shared: Vec::new(),
            caches: Vec::new(),
            env: Default::default(),
            setup: Vec::new(),
        };
        for root in &self.roots {
            let workspace = self.host.named(root)?;
            dir.shared.extend(workspace.share.iter().map(|shared| workspace.path.join(shared)));
            dir.caches.extend(workspace.caches.iter().map(|inside| self.cache(root, purpose, inside)));
            dir.env.extend(workspace.env.clone());
            dir.setup.extend(workspace.setup.clone().map(|command| (command, root.clone())));
        }
        Ok(dir)
    }

    /// Merges the change from `base` to `theirs` into the thread's files. The merge is three-way, and all or nothing.
    pub fn merge(&mut self, repository: &Repository, base: Tree, theirs: Tree) -> Result<Merge> {
        let ours = self.current(repository)?;
        let merged = match repository.merge(&self.run, base, ours, theirs, &self.roots)? {
            Merge::Clean(merged) => merged,
            conflicts => return Ok(conflicts),
        };
        if let Some(copy) = &self.copy {
            for mode in [apply::Mode::Look, apply::Mode::Write] {
                let folder_of = |root: &str| Ok(open_root(&copy.folder, root)?);
                let in_the_way = apply::apply_to_roots(repository, ours, merged, &self.roots, folder_of, mode)?;
                if !in_the_way.is_empty() {
                    return Ok(Merge::Conflicts(in_the_way));
                }
            }
        }
        self.tree = merged;
        Ok(Merge::Clean(merged))
    }

    /// Deletes the copy of a thread that has ended. Its last files are kept as a tree, which is returned.
    pub fn close(&mut self, repository: &Repository) -> Result<Tree> {
        let kept_as = format!("refs/threads/{}/{}", self.run, self.thread);
        if self.copy.is_none() {
            return Ok(repository.git.refname_to_id(&kept_as).unwrap_or(self.tree));
        }
        if let Err(error) = self.refresh(repository, Look::Tracking) {
            repository.cancel.check()?;
            tracing::warn!(run_id = self.run, self.thread, "an ended thread's patch lacks its last changes: {error}");
        }
        self.tree = self.last_seen(repository)?;
        repository.git.reference(&kept_as, self.tree, true, "")?;
        self.copy = None;
        remove_copy(&self.copy_path());
        Ok(self.tree)
    }
}
