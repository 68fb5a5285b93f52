//! Gives a copy a `.git` of its own, in which the thread's base is the last commit. Tenter never reads it back.
//!
//! It borrows its objects from a folder that holds only what the run may see of that workspace, as hard links.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{ObjectType, Oid};

use super::blobs::{Keep, Objects};
use super::error::Result;
use super::folder::{Folder, if_there};
use super::history::{History, SHALLOW};
use super::ignore_rules::Rules;
use super::parallel::in_shares;
use super::repository::{Repository, Tree};
use super::scratch::remove_all;

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tlogAllRefUpdates = true\n[gc]\n\tauto = 0\n\
    [maintenance]\n\tauto = false\n[user]\n\tname = Tenter\n\temail = tenter@localhost\n";
/// Snapshots hold files as they are on disk. Git would call them changed if it converted them.
const ATTRIBUTES: &str = "* -text -filter -ident !eol !working-tree-encoding\n";

pub struct GitInCopy<'a> {
    pub base: Tree,
    pub history: Option<&'a History>,
    /// The folder of borrowed objects, and the path at which commands see it.
    pub objects: &'a Path,
    pub objects_seen_at: &'a Path,
    /// What git must not list as new, beside what the copy's own files ignore.
    pub apart: &'a [PathBuf],
    pub outer_rules: &'a [Rules],
}

/// Where a root's `.git` is made, in a sandbox's private folder.
pub fn folder_for(private: &Path, root: &str) -> PathBuf {
    private.join("git").join(root)
}

/// Does nothing to a copy that has a `.git`, or if none could be made.
pub fn install(made: &Path, copy: &Folder) -> io::Result<()> {
    if !made.join("index").exists() || if_there(copy.entry(".git"))?.is_some() {
        return Ok(());
    }
    match copy.move_in(made, ".git".as_ref()) {
        // Threads that only read share a copy, and another was quicker.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        moved => moved,
    }
}

impl GitInCopy<'_> {
    /// Makes the folder `aside`, for [`install`].
    pub fn make(&self, repository: &Repository, aside: &Path) -> Result<()> {
        self.lend_objects(repository)?;
        remove_all(aside);
        for folder in ["objects/info", "refs/heads", "info"] {
            fs::create_dir_all(aside.join(folder))?;
        }
        let head = match self.history {
            Some(history) if history.tree == self.base => history.head,
            _ => self.commit(&Objects { folder: aside.join("objects"), cancel: &repository.cancel })?,
        };
        fs::write(aside.join("refs/heads/main"), format!("{head}\n"))?;
        fs::write(aside.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(aside.join("config"), CONFIG)?;
        fs::write(aside.join("info/attributes"), ATTRIBUTES)?;
        fs::write(aside.join("info/exclude"), self.excluded())?;
        fs::write(aside.join("objects/info/alternates"), self.objects_seen_at.as_os_str().as_encoded_bytes())?;
        if let Some(shallow) = self.history.map(|history| history.folder.join(SHALLOW)).filter(|file| file.exists()) {
            fs::copy(shallow, aside.join(SHALLOW))?;
        }
        let mut index = git2::Index::open(&aside.join("index"))?;
        index.read_tree(&repository.git.find_tree(self.base)?)?;
        Ok(index.write()?)
    }

    fn commit(&self, objects: &Objects) -> Result<Oid> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let who = format!("Tenter <tenter@localhost> {now} +0000");
        let parent = self.history.map(|history| format!("parent {}\n", history.head)).unwrap_or_default();
        let text =
            format!("tree {}\n{parent}author {who}\ncommitter {who}\n\nThe files as this work began\n", self.base);
        objects.small(ObjectType::Commit, text.as_bytes(), Keep::Content)
    }

    /// Of the outer rules, only those that match by name mean the same here.
    fn excluded(&self) -> String {
        let outer = self.outer_rules.iter().rev().flat_map(|rules| rules.text.lines());
        let by_name = outer.filter(|line| !line.starts_with('#') && !line.trim_end_matches('/').contains('/'));
        let apart = self.apart.iter().map(|path| format!("/{}\n", path.display()));
        by_name.map(|line| format!("{line}\n")).chain(apart).collect()
    }

    /// Fills `self.objects` with hard links to the history's packs, and to the objects of `base` that those lack.
    fn lend_objects(&self, repository: &Repository) -> Result<()> {
        fs::create_dir_all(self.objects.join("pack"))?;
        if let Some(history) = self.history {
            for pack in fs::read_dir(history.folder.join("objects/pack"))? {
                let pack = pack?;
                link(&pack.path(), &self.objects.join("pack").join(pack.file_name()))?;
            }
        }
        let own = repository.objects();
        let lent = Objects { folder: self.objects.to_owned(), cancel: own.cancel };
        let packed = git2::Odb::new()?;
        if self.history.is_some_and(|history| !history.is_partial) {
            packed.add_disk_alternate(&self.objects.to_string_lossy())?;
        }
        // A tree is lent after all that it holds. So one that is there is whole, whichever thread has lent it.
        let is_whole = |tree| lent.path_of(tree).exists() || packed.exists_ext(tree, git2::OdbLookupFlags::NO_REFRESH);
        let mut trees = Vec::new();
        let mut blobs = Vec::new();
        let mut unseen = vec![self.base];
        while let Some(tree) = unseen.pop() {
            if !is_whole(tree) {
                trees.push(tree);
                for entry in &repository.git.find_tree(tree)? {
                    if entry.kind() == Some(ObjectType::Tree) {
                        unseen.push(entry.id());
                    } else {
                        blobs.push(entry.id());
                    }
                }
            }
        }
        let git_folder = repository.git.path();
        let lend = |objects: &[Oid]| -> Result<Vec<()>> {
            for &object in objects {
                own.cancel.check()?;
                if if_there(link(&own.path_of(object), &lent.path_of(object)))?.is_none() {
                    // Tenter packs nothing, but an operator may have run `git gc`.
                    let git = git2::Repository::open_bare(git_folder)?;
                    let database = git.odb()?;
                    let found = database.read(object)?;
                    lent.small(found.kind(), found.data(), Keep::Content)?;
                }
            }
            Ok(Vec::new())
        };
        in_shares(&blobs, lend)?;
        trees.reverse();
        lend(&trees).map(drop)
    }
}

/// Makes a hard link, and its folder if need be. It copies the file if `to` is on another disk.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    let linked = || fs::hard_link(from, to).or_else(|error| if to.exists() { Ok(()) } else { Err(error) });
    linked().or_else(|_| {
        let folder = to.parent().unwrap_or(to);
        fs::create_dir_all(folder)?;
        linked().or_else(|_| {
            let partial = tempfile::NamedTempFile::new_in(folder)?;
            fs::copy(from, &partial)?;
            Ok(partial.persist(to).map(drop)?)
        })
    })
}
