//! One thread's files: a tree until it first writes, and from then on a copy of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command_dir::{CommandDir, open_root};
use super::copy_markers::{ORIGIN, SET_UP, beside, mark_as_complete, origin_of, remove_copy};
use super::error::{FilesError, Result};
use super::folder::{Folder, if_there};
use super::ignore_rules::Rules;
use super::left_out::LeftOut;
use super::preparation::{Histories, Preparation, SkillFolders};
use super::repository::{Merge, Repository, Tree};
use super::root_prefix::root_prefix;
use super::sandbox::Sandbox;
use super::scratch::{TempFolder, remove_all};
use super::snapshot::{NewFiles, Snapshot};
use super::users_git::outer_rules;
use super::walk::Walk;
use super::{GIT_OBJECTS, Workspaces, apply};

pub struct WorkingCopy {
    workspaces: Arc<Workspaces>,
    pub roots: Vec<String>,
    run: String,
    thread: u32,
    /// The files that the thread's change counts from.
    base: Tree,
    /// The thread's files, as long as it has no copy.
    tree: Tree,
    copy: Option<OwnCopy>,
    /// It is made for the first command, and again if the thread's files move to another copy.
    sandbox: Option<Arc<Sandbox>>,
    /// Ignored paths that the thread has made, as it names them.
    made_ignored: BTreeSet<PathBuf>,
    /// The file that a tool has just written.
    pub just_written: Option<PathBuf>,
}

struct OwnCopy {
    folder: Arc<Folder>,
    /// One for each root.
    snapshots: Vec<Snapshot>,
    /// For each root, the ignore rules from outside the user's folder.
    outer_rules: Vec<Vec<Rules>>,
}

/// Which of a workspace's two sets of caches a copy gets. No agent's command can write those of checks.
#[derive(Clone, Copy)]
enum Purpose {
    Work,
    Checks,
}

impl WorkingCopy {
    /// `tree` is what the log says that the thread's files were, before it wrote any.
    pub fn new(
        workspaces: Arc<Workspaces>,
        run: &str,
        thread: u32,
        roots: Vec<String>,
        base: Tree,
        tree: Tree,
    ) -> Self {
        Self {
            workspaces,
            roots,
            run: run.to_owned(),
            thread,
            base,
            tree,
            copy: None,
            sandbox: None,
            made_ignored: BTreeSet::new(),
            just_written: None,
        }
    }

    /// Makes `folder` the thread's own copy.
    fn set_copy(&mut self, folder: Folder, snapshots: Vec<Snapshot>) -> Result<()> {
        // A workspace that is gone has no rules, and its copy can still be closed.
        let configured = |root: &String| self.workspaces.named(root).ok().filter(|workspace| workspace.path.exists());
        let of_root = |root| configured(root).map_or_else(|| Ok(Vec::new()), |workspace| outer_rules(&workspace.path));
        let outer_rules = self.roots.iter().map(of_root).collect::<Result<_>>()?;
        self.copy = Some(OwnCopy { folder: Arc::new(folder), snapshots, outer_rules });
        Ok(())
    }

    /// Reopens a copy that was made before a restart. With `is_expected`, a missing copy is an error.
    pub fn find_copy(&mut self, repository: &Repository, is_expected: bool) -> Result<()> {
        let path = self.copy_path();
        match origin_of(&path)?.zip(if_there(Folder::open(&path))?) {
            Some((origin, folder)) => {
                let of_root = |root: &String| Snapshot::of_tree(repository, repository.root_of(origin, root)?);
                let snapshots = self.roots.iter().map(of_root).collect::<Result<_>>()?;
                self.set_copy(folder, snapshots)
            }
            None if is_expected => Err(FilesError::Other("the thread's copy of them is gone".into())),
            None => Ok(()),
        }
    }

    fn copy_path(&self) -> PathBuf {
        self.workspaces.copies.of_run(&self.run).join(self.thread.to_string())
    }

    /// The folder beside `copy` that has this thread's home, and the rest of its sandbox.
    fn private_beside(&self, copy: &Path) -> PathBuf {
        beside(copy, &format!(".private-{}", self.thread))
    }

    /// Fails if its tree or a workspace is not on this machine.
    pub fn confirm(&self, repository: &Repository) -> Result<()> {
        repository.git.find_tree(self.tree)?;
        self.roots.iter().try_for_each(|root| self.workspaces.named(root).map(drop))
    }

    /// Looks at every root, even after one that cannot be read, and returns the first error.
    fn refresh(&mut self, repository: &Repository, new_files: NewFiles) -> Result<()> {
        let Some(OwnCopy { folder, snapshots, outer_rules }) = &mut self.copy else { return Ok(()) };
        let limits = self.workspaces.limits;
        let mut outcome = Ok(());
        for ((root, snapshot), outer_rules) in self.roots.iter().zip(snapshots).zip(outer_rules) {
            let mut refresh = || {
                let apart = &self.workspaces.named(root)?.kept_apart();
                let walk = Walk { apart, outer_rules, ..limits.walk(&repository.cancel) };
                snapshot.refresh_copy(limits, repository, &walk, &open_root(folder, root)?, new_files)
            };
            outcome = outcome.and(refresh().map(drop));
        }
        outcome
    }

    /// The files as they were when they could last be read.
    pub fn last_seen(&self, repository: &Repository) -> Result<Tree> {
        let Some(copy) = &self.copy else { return Ok(self.tree) };
        let trees = self.roots.iter().zip(&copy.snapshots).filter_map(|(root, seen)| Some((root.as_str(), seen.tree?)));
        repository.keep(&self.run, repository.of_roots(trees)?)
    }

    /// Snapshots the thread's files, and returns their tree.
    pub fn current(&mut self, repository: &Repository) -> Result<Tree> {
        self.refresh(repository, NewFiles::Track)?;
        self.last_seen(repository)
    }

    /// As [`Self::current`], but the new files that it finds do not become tracked, so it does not affect later trees.
    pub fn peek(&mut self, repository: &Repository) -> Result<Tree> {
        self.refresh(repository, NewFiles::LeaveUntracked)?;
        self.last_seen(repository)
    }

    /// Each root's snapshot, with what the thread's paths in that root start with.
    fn snapshots(&self) -> impl Iterator<Item = (&Path, &Snapshot)> {
        let prefixes = self.roots.iter().map(|root| root_prefix(root, &self.roots));
        prefixes.zip(self.copy.iter().flat_map(|copy| &copy.snapshots))
    }

    fn is_in_tree(&self, path: &Path) -> bool {
        self.snapshots().any(|(prefix, seen)| path.strip_prefix(prefix).is_ok_and(|inside| seen.has(inside)))
    }

    /// The ignored paths that the last snapshot has found, and that no earlier call has returned.
    pub fn newly_ignored(&mut self) -> Vec<PathBuf> {
        let written = self.just_written.take().filter(|path| !self.is_in_tree(path));
        let found = self.snapshots().flat_map(|(prefix, seen)| seen.ignored.iter().map(|path| prefix.join(path)));
        let mut new: Vec<PathBuf> = found.filter(|path| !self.made_ignored.contains(path)).collect();
        new.extend(written.filter(|written| !new.iter().any(|path| written.starts_with(path))));
        self.made_ignored.extend(new.iter().cloned());
        new
    }

    /// Notes on the files that are in the copy but were left out of its last snapshot.
    pub fn left_out(&mut self) -> Result<Vec<String>> {
        // Called for its effect: it brings `made_ignored` up to date.
        self.newly_ignored();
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
        let mut ignored = LeftOut::default();
        let top = open_root(&copy.folder, if let [only] = &self.roots[..] { only } else { "" })?;
        let is_ignored_still = |path: &&PathBuf| {
            let lies_in_ignored =
                |(prefix, seen): (&Path, &Snapshot)| seen.ignored.iter().any(|top| path.starts_with(prefix.join(top)));
            top.entry(path).is_ok_and(|entry| {
                if entry.is_folder() { self.snapshots().any(lies_in_ignored) } else { !self.is_in_tree(path) }
            })
        };
        for path in self.made_ignored.iter().filter(is_ignored_still) {
            ignored.add(path, "is ignored");
        }
        notes.extend(ignored.list().map(|ignored| format!("left out of the change: {ignored}")));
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
            let (folder, snapshots) = self.make_copy(repository, &path)?;
            self.set_copy(folder, snapshots)?;
        }
        self.dir_to_read(repository)
    }

    /// Returns files to read. Threads with no copy of their own share one checkout of each tree, so two threads of a
    /// run must not call this at once.
    pub fn dir_to_read(&self, repository: &Repository) -> Result<CommandDir> {
        if let Some(copy) = &self.copy {
            return self.dir_at(self.copy_path(), copy.folder.clone());
        }
        let path = self.copy_path().with_file_name(format!("read-{}-{}", self.tree, self.roots.join("+")));
        let folder = match origin_of(&path)? {
            Some(_) => Folder::open(&path)?,
            None => self.make_copy(repository, &path)?.0,
        };
        self.dir_at(path, Arc::new(folder))
    }

    /// The sandbox that has been prepared for `dir`, if one has.
    pub fn sandbox_of(&self, dir: &CommandDir) -> Option<Arc<Sandbox>> {
        self.sandbox.clone().filter(|sandbox| sandbox.dir.copy_path == dir.copy_path)
    }

    /// `dir` must be the thread's current one.
    pub fn prepare_sandbox(
        &mut self,
        repository: &Repository,
        dir: CommandDir,
        histories: &Histories,
        mut skills: SkillFolders,
    ) -> Result<Arc<Sandbox>> {
        skills.retain(|name, folder| self.workspaces.place_of_skill(name, folder).is_some());
        let preparation = self.preparation(dir, histories, Purpose::Work);
        let set_up_mark = preparation.set_up_mark.clone().filter(|_| self.copy.is_some());
        let sandbox = Arc::new(Preparation { skills, set_up_mark, ..preparation }.prepare(repository)?);
        Ok(self.sandbox.insert(sandbox).clone())
    }

    /// Checks `tree` out for one check. Dropping the returned `TempFolder` deletes the copy.
    pub fn throwaway(
        &self,
        repository: &Repository,
        tree: Tree,
        histories: &Histories,
    ) -> Result<(Arc<Sandbox>, TempFolder)> {
        std::fs::create_dir_all(&self.workspaces.copies.path)?;
        let temporary = TempFolder::new_in(&self.workspaces.copies.path)?;
        let path = temporary.path().join("check");
        let folder = self.check_out(repository, tree, &path)?.0;
        let preparation = self.preparation(self.dir_at(path, Arc::new(folder))?, histories, Purpose::Checks);
        Ok((Arc::new(preparation.prepare(repository)?), temporary))
    }

    fn preparation<'a>(&'a self, dir: CommandDir, histories: &'a Histories, purpose: Purpose) -> Preparation<'a> {
        let set = match purpose {
            Purpose::Work => "work",
            Purpose::Checks => "checks",
        };
        Preparation {
            confinement: &self.workspaces.confinement,
            limits: self.workspaces.limits,
            data_folder: &self.workspaces.data,
            private: self.private_beside(&dir.copy_path),
            set_up_mark: Some(beside(&dir.copy_path, SET_UP)),
            base: self.base,
            histories,
            git_objects: self.workspaces.copies.of_run(&self.run).join(GIT_OBJECTS),
            caches: self.roots.iter().map(|root| self.workspaces.caches_of(root).join(set)).collect(),
            skills: SkillFolders::new(),
            is_for_check: matches!(purpose, Purpose::Checks),
            dir,
        }
    }

    fn make_copy(&self, repository: &Repository, path: &Path) -> Result<(Folder, Vec<Snapshot>)> {
        remove_copy(path);
        let made = self.check_out(repository, self.tree, path)?;
        mark_as_complete(path, self.tree)?;
        Ok(made)
    }

    /// Also returns each root's snapshot.
    fn check_out(&self, repository: &Repository, tree: Tree, path: &Path) -> Result<(Folder, Vec<Snapshot>)> {
        std::fs::create_dir_all(path)?;
        let copy = Folder::open(path)?;
        let of_root = |root: &String| {
            let tree = repository.root_of(tree, root)?;
            Ok(Snapshot::of_checkout(tree, apply::check_out(repository, tree, &copy.make_folder(root.as_ref())?)?))
        };
        let snapshots = self.roots.iter().map(of_root).collect::<Result<_>>()?;
        Ok((copy, snapshots))
    }

    fn dir_at(&self, copy_path: PathBuf, copy: Arc<Folder>) -> Result<CommandDir> {
        let roots = self.roots.iter().map(|root| Ok((root.clone(), self.workspaces.named(root)?.clone())));
        Ok(CommandDir { copy, copy_path, roots: roots.collect::<Result<_>>()? })
    }

    /// Merges the change from `base` to `theirs` into the thread's files. The merge is three-way, and all or nothing.
    pub fn merge(&mut self, repository: &Repository, base: Tree, theirs: Tree) -> Result<Merge> {
        let ours = self.current(repository)?;
        let merged = match repository.merge(&self.run, base, ours, theirs, &self.roots)? {
            Merge::Clean(merged) => merged,
            conflicts => return Ok(conflicts),
        };
        if let Some(copy) = &self.copy {
            // The dry run comes first, so that a conflict leaves every file as it was.
            for mode in [apply::Mode::DryRun, apply::Mode::Write] {
                let folder_of = |root: &str| Ok(open_root(&copy.folder, root)?);
                let in_the_way = apply::apply_to_roots(
                    repository,
                    ours,
                    merged,
                    &self.roots,
                    folder_of,
                    mode,
                    &apply::FileModes::new(),
                )?;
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
        self.sandbox = None;
        let kept_as = format!("refs/threads/{}/{}", self.run, self.thread);
        if self.copy.is_none() {
            return Ok(repository.git.refname_to_id(&kept_as).unwrap_or(self.tree));
        }
        if let Err(error) = self.refresh(repository, NewFiles::Track) {
            repository.cancel.check()?;
            tracing::warn!(run_id = self.run, self.thread, "an ended thread's patch lacks its last changes: {error}");
        }
        self.tree = self.last_seen(repository)?;
        repository.git.reference(&kept_as, self.tree, true, "")?;
        self.copy = None;
        remove_copy(&self.copy_path());
        remove_all(&self.private_beside(&self.copy_path()));
        Ok(self.tree)
    }
}
