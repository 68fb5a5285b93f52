//! Trees: building, comparing and merging them. There are no commits, branches or hooks.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{DiffOptions, MergeOptions};

use super::blobs::{LINK, Objects, Version};
use super::error::Result;
use super::locks::{POLL_PAUSE, was_free};
use super::scratch::TempFolder;
use super::tree_edit::{self, FOLDER};
use crate::util::blocking::{self, Cancel};

/// The hash of a git tree.
pub type Tree = git2::Oid;

/// The file that holds the repository's random id. It is also the lock: shared by users, exclusive for a sweep.
pub(super) const IDENTITY: &str = "identity";
/// The folder that protects trees from sweeps. It has a subfolder for each run, with an empty file named after each
/// tree that the run needs.
pub(super) const KEPT: &str = "kept";

/// An open handle on the snapshot repository. No sweep (garbage collection) runs while a handle is open, so a new tree
/// is safe until `keep` protects it.
pub struct Repository {
    pub(super) git: git2::Repository,
    /// Cancels the one piece of work that this handle was opened for.
    pub cancel: Cancel,
    /// The shared lock on `IDENTITY`, which keeps sweeps away.
    _unswept: File,
}

#[derive(Clone, Debug)]
pub struct Delta {
    pub path: PathBuf,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
}

pub enum Merge {
    Clean(Tree),
    Conflicts(Vec<String>),
}

impl Delta {
    pub fn how(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "modified",
        }
    }

    pub fn makes_link(&self) -> bool {
        self.after.is_some_and(|version| version.mode == LINK)
    }
}

impl Repository {
    /// Creates the repository if need be, and waits for any sweep to end. No sweep begins while the returned file is
    /// open.
    pub(super) async fn keep_unswept(path: &Path) -> Result<File> {
        if !path.exists() {
            let path = path.to_owned();
            blocking::always(move || Self::create(&path)).await?;
        }
        let lock = File::open(path.join(IDENTITY))?;
        while !was_free(lock.try_lock_shared())? {
            tokio::time::sleep(POLL_PAUSE).await;
        }
        Ok(lock)
    }

    /// Builds the repository in a temporary folder and renames it into place, since two threads or processes may race
    /// here.
    fn create(path: &Path) -> Result<()> {
        let aside = TempFolder::new_in(path.parent().unwrap_or(path))?;
        let fresh = aside.path().join("new");
        init_bare(&fresh)?;
        std::fs::create_dir_all(fresh.join("info"))?;
        // This overrides any `.gitattributes`, which could otherwise hide a diff or pick a side in a merge.
        std::fs::write(fresh.join("info/attributes"), "* !diff !merge !text !filter\n")?;
        std::fs::write(fresh.join(IDENTITY), uuid::Uuid::new_v4().simple().to_string())?;
        // The rename fails for whoever loses the race, and the winner's repository serves both.
        let _ = std::fs::rename(fresh, path);
        Ok(())
    }

    pub(super) fn open(path: &Path, unswept: File, cancel: Cancel) -> Result<Self> {
        Ok(Self { git: git2::Repository::open_bare(path)?, cancel, _unswept: unswept })
    }

    /// A random id that only this repository and its backups have.
    pub fn identity(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.git.path().join(IDENTITY))?)
    }

    /// Protects `tree` from sweeps until the run is deleted, and returns it.
    pub fn keep(&self, run: &str, tree: Tree) -> Result<Tree> {
        let folder = self.git.path().join(KEPT).join(run);
        std::fs::create_dir_all(&folder).and_then(|()| File::create(folder.join(tree.to_string())))?;
        Ok(tree)
    }

    /// Returns `base` with these changes, and the paths that git refuses to hold, such as `git~1`, which is `.git` on
    /// Windows. Only the folders that change are written again.
    pub(super) fn edited(
        &self,
        base: Tree,
        removed: &[&Path],
        written: &[(&Path, Version)],
    ) -> Result<(Tree, BTreeSet<PathBuf>)> {
        tree_edit::edited(&self.git, &self.objects(), base, removed, written)
    }

    pub(super) fn objects(&self) -> Objects<'_> {
        Objects::of(&self.git, &self.cancel)
    }

    pub fn count_files(&self, tree: Tree) -> Result<usize> {
        Ok(self.deltas(self.empty()?, tree)?.len())
    }

    /// The files of `tree` at or below `path`.
    pub fn files_below(&self, tree: Tree, path: &Path) -> Result<Vec<PathBuf>> {
        let Ok(entry) = self.git.find_tree(tree)?.get_path(path) else { return Ok(Vec::new()) };
        if entry.filemode() as u32 != FOLDER {
            return Ok(vec![path.to_owned()]);
        }
        Ok(self.deltas(self.empty()?, entry.id())?.into_iter().map(|delta| path.join(delta.path)).collect())
    }

    /// Joins the roots' trees into one, with a folder for each. An empty root is left out, as git leaves out empty
    /// folders.
    pub(super) fn of_roots<'a>(&self, roots: impl IntoIterator<Item = (&'a str, Tree)>) -> Result<Tree> {
        let mut whole = self.git.treebuilder(None)?;
        let empty = self.empty()?;
        for (name, tree) in roots.into_iter().filter(|(_, tree)| *tree != empty) {
            whole.insert(name, tree, FOLDER as i32)?;
        }
        Ok(whole.write()?)
    }

    pub(super) fn empty(&self) -> Result<Tree> {
        Ok(self.git.treebuilder(None)?.write()?)
    }

    pub(super) fn root_of(&self, tree: Tree, root: &str) -> Result<Tree> {
        self.git.find_tree(tree)?.get_name(root).map_or_else(|| self.empty(), |entry| Ok(entry.id()))
    }

    /// `tree` without the workspace roots that are not in `roots`.
    pub fn only(&self, tree: Tree, roots: &[String]) -> Result<Tree> {
        self.of_roots(
            roots.iter().map(|root| Ok((root.as_str(), self.root_of(tree, root)?))).collect::<Result<Vec<_>>>()?,
        )
    }

    /// `tree` as a thread with these `roots` sees it: with a single root, paths do not start with the root's name.
    pub fn as_seen(&self, tree: Tree, roots: &[String]) -> Result<Tree> {
        if let [only] = roots { self.root_of(tree, only) } else { Ok(tree) }
    }

    /// The deltas within one root, with paths that are relative to it.
    pub(super) fn deltas_in(&self, root: &str, from: Tree, to: Tree) -> Result<Vec<Delta>> {
        self.deltas(self.root_of(from, root)?, self.root_of(to, root)?)
    }

    pub fn deltas(&self, from: Tree, to: Tree) -> Result<Vec<Delta>> {
        let from = self.git.find_tree(from)?;
        let to = self.git.find_tree(to)?;
        let diff =
            self.git.diff_tree_to_tree(Some(&from), Some(&to), Some(DiffOptions::new().include_typechange(true)))?;
        let version =
            |file: git2::DiffFile| file.exists().then(|| Version { blob: file.id(), mode: file.mode().into() });
        let delta = |delta: git2::DiffDelta| {
            Some(Delta {
                path: delta.new_file().path()?.to_owned(),
                before: version(delta.old_file()),
                after: version(delta.new_file()),
            })
        };
        Ok(diff.deltas().filter_map(delta).collect())
    }

    /// A merge in which `ours` wins: each file that conflicts loses all that `theirs` did to it. Also returns their paths.
    pub fn merge_for_ours(
        &self,
        run: &str,
        base: Tree,
        ours: Tree,
        mut theirs: Tree,
        roots: &[String],
    ) -> Result<(Tree, Vec<String>)> {
        let mut lost = Vec::new();
        loop {
            let conflicts = match self.merge(run, base, ours, theirs, roots)? {
                Merge::Clean(merged) => return Ok((merged, lost)),
                Merge::Conflicts(paths) => BTreeSet::from_iter(paths),
            };
            let deltas = self.deltas(base, theirs)?;
            let is_in_conflict = |delta: &&Delta| conflicts.contains(&name_of(&delta.path, roots));
            let mut undone: Vec<&Delta> = deltas.iter().filter(is_in_conflict).collect();
            // After a rename, a conflict may have a path that only `ours` knows.
            if undone.is_empty() {
                undone = deltas.iter().collect();
            }
            lost.extend(undone.iter().map(|delta| name_of(&delta.path, roots)));
            let removed: Vec<&Path> = undone.iter().filter(|one| one.before.is_none()).map(|one| &*one.path).collect();
            let restored: Vec<_> = undone.iter().filter_map(|one| Some((&*one.path, one.before?))).collect();
            let rest = self.edited(theirs, &removed, &restored)?.0;
            if rest == theirs {
                return Ok((ours, lost));
            }
            theirs = self.keep(run, rest)?;
        }
    }

    /// A three-way merge. Conflicting paths are given as a thread with these `roots` names them.
    pub fn merge(&self, run: &str, base: Tree, ours: Tree, theirs: Tree, roots: &[String]) -> Result<Merge> {
        if ours == base {
            return Ok(Merge::Clean(theirs));
        }
        let named = |path: &Path| name_of(path, roots);

        // Large files are checked here first, since libgit2 would load them whole to merge lines or to detect renames.
        let our_deltas = self.deltas(base, ours)?;
        let their_deltas = self.deltas(base, theirs)?;
        let mut large = BTreeSet::new();
        let mut large_may_be_renamed = false;
        for delta in our_deltas.iter().chain(&their_deltas) {
            if !self.can_compare(delta)? {
                large.insert(&delta.path);
                large_may_be_renamed |= delta.before.is_none() || delta.after.is_none();
            }
        }
        let our_large: BTreeMap<_, _> = our_deltas
            .iter()
            .filter(|delta| large.contains(&delta.path))
            .map(|delta| (&delta.path, delta.after))
            .collect();
        let differs = |delta: &&Delta| our_large.get(&delta.path).is_some_and(|ours| *ours != delta.after);
        let changed_by_both: Vec<String> =
            their_deltas.iter().filter(differs).map(|delta| named(&delta.path)).collect();
        if !changed_by_both.is_empty() {
            return Ok(Merge::Conflicts(changed_by_both));
        }

        let mut options = MergeOptions::new();
        options.find_renames(!large_may_be_renamed);
        let [base, ours, theirs] = [base, ours, theirs].map(|tree| self.git.find_tree(tree));
        let mut index = self.git.merge_trees(&base?, &ours?, &theirs?, Some(&options))?;
        if !index.has_conflicts() {
            return Ok(Merge::Clean(self.keep(run, index.write_tree_to(&self.git)?)?));
        }
        let entries =
            index.conflicts()?.flatten().filter_map(|conflict| conflict.our.or(conflict.their).or(conflict.ancestor));
        Ok(Merge::Conflicts(entries.map(|entry| named(OsStr::from_bytes(&entry.path).as_ref())).collect()))
    }
}

/// Creates a bare repository that takes nothing from the user's git templates.
pub(super) fn init_bare(path: &Path) -> Result<()> {
    git2::Repository::init_opts(path, git2::RepositoryInitOptions::new().bare(true).external_template(false))?;
    Ok(())
}

/// `path` as a thread with these `roots` names it.
fn name_of(path: &Path, roots: &[String]) -> String {
    path.iter().skip(usize::from(roots.len() == 1)).collect::<PathBuf>().display().to_string()
}
