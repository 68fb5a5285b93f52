//! A project's instructions for agents: `AGENTS.md` and `CLAUDE.md`, as one tree has them.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

use git2::{Oid, TreeWalkMode, TreeWalkResult};

use super::blobs::{self, LINK};
use super::error::Result;
use super::repository::{Repository, Tree};
use super::root_prefix::root_prefix;
use crate::util::text::first_bytes;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const IN_CLAUDE_FOLDER: &str = ".claude/CLAUDE.md";
/// For all the files of one workspace.
const SHOWN_BYTES: usize = 32 << 10;
const MAX_READ_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 50;

struct Reader<'a> {
    repository: &'a Repository,
    tree: git2::Tree<'a>,
    /// What the thread's paths in this root start with.
    prefix: &'a Path,
    /// One file is often a copy of the other, or a link to it.
    seen: HashSet<Oid>,
    room: usize,
    text: String,
}

impl Repository {
    /// The text for a model's instructions. Empty if the project has none.
    pub fn instructions(&self, tree: Tree, roots: &[String]) -> Result<String> {
        let mut text = String::new();
        for root in roots {
            let tree = self.git.find_tree(self.root_of(tree, root)?)?;
            let prefix = root_prefix(root, roots);
            let mut reader = Reader { repository: self, tree, prefix, seen: HashSet::new(), room: SHOWN_BYTES, text };
            reader.read_all()?;
            text = reader.text;
        }
        Ok(text)
    }
}

impl Reader<'_> {
    fn read_all(&mut self) -> Result<()> {
        let mut found = Vec::new();
        self.tree.walk(TreeWalkMode::PreOrder, |folder, entry| {
            let name = String::from_utf8_lossy(entry.name_bytes());
            if NAMES.iter().any(|known| name.eq_ignore_ascii_case(known)) {
                found.push(format!("{folder}{name}"));
            }
            TreeWalkResult::Ok
        })?;
        let (top, below): (Vec<String>, _) =
            found.into_iter().partition(|path| !path.contains('/') || path.eq_ignore_ascii_case(IN_CLAUDE_FOLDER));
        for path in top {
            self.read(path.as_ref())?;
        }
        if !below.is_empty() {
            let named = below.iter().take(MAX_FILES).map(|path| self.prefix.join(path).display().to_string());
            let more = if below.len() > MAX_FILES { ", and more" } else { "" };
            let names = named.collect::<Vec<_>>().join(", ");
            let _ = write!(self.text, "\n\nRead these too before you work in their folders: {names}{more}");
        }
        Ok(())
    }

    /// Adds the file, and those that it takes in with `@path`. A path that is not in the tree is just text.
    fn read(&mut self, path: &Path) -> Result<()> {
        let Ok(entry) = self.tree.get_path(path) else { return Ok(()) };
        if entry.kind() != Some(git2::ObjectType::Blob) || self.seen.len() >= MAX_FILES || !self.seen.insert(entry.id())
        {
            return Ok(());
        }
        let name = self.prefix.join(path);
        let name = name.display();
        if blobs::size_of(&self.repository.git, entry.id())? > MAX_READ_BYTES {
            let _ = write!(self.text, "\n\n{name} is too large to be shown here.");
            return Ok(());
        }
        let blob = self.repository.git.find_blob(entry.id())?;
        let content = String::from_utf8_lossy(blob.content()).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if entry.filemode() as u32 == LINK {
            return beside(path, &content).map_or(Ok(()), |target| self.read(&target));
        }
        if blob.is_binary() {
            let _ = write!(self.text, "\n\n{name} is not UTF-8 text, so it is not shown here.");
            return Ok(());
        }
        let content = content.trim();
        let shown = first_bytes(content, self.room);
        self.room -= shown.len();
        let rest = if shown.len() < content.len() { "\n[cut: read the file for the rest]" } else { "" };
        let _ = write!(self.text, "\n\nThe project's instructions in {name}:\n{shown}{rest}");
        let imports = content.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        for import in imports.filter_map(|import| beside(path, import.trim_end_matches(['.', ',', ';', ':', ')']))) {
            self.read(&import)?;
        }
        Ok(())
    }
}

/// Where `target` leads from the folder of `file`. `None` if that is outside the tree.
fn beside(file: &Path, target: &str) -> Option<PathBuf> {
    let mut path = file.parent()?.to_owned();
    for part in Path::new(target).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if path.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(path)
}
