//! Checked-out files, as a command or a file tool is given them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::folder::Folder;

#[derive(Clone, Debug)]
pub struct CommandDir {
    /// The copy's top folder, which has a subfolder for each root. It was opened before any command ran there.
    pub(super) copy: Arc<Folder>,
    pub(super) copy_path: PathBuf,
    pub roots: Vec<String>,
    /// The root that paths are relative to. Empty for the whole copy.
    pub(super) root: String,
    /// Folders outside the copy that commands may read.
    pub(super) shared: Vec<PathBuf>,
    pub(super) caches: Vec<PathBuf>,
    pub(super) env: BTreeMap<String, String>,
    /// Commands to run before any other, each with its root.
    pub setup: Vec<(String, String)>,
    /// A marker file, written once `setup` has run. It lies outside the copy, where no command can replace it.
    pub set_up_mark: PathBuf,
}

impl CommandDir {
    /// Opens the folder that paths are relative to.
    pub fn folder(&self) -> io::Result<Folder> {
        open_root(&self.copy, &self.root)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.copy_path.join(&self.root)
    }

    pub fn in_root(&self, root: &str) -> Self {
        Self { root: root.to_owned(), ..self.clone() }
    }
}

pub(super) fn open_root(copy: &Folder, root: &str) -> io::Result<Folder> {
    copy.folder(root).map_err(|error| match copy.entry(root) {
        Ok(entry) if entry.is_folder() => error,
        _ => io::Error::other(format!("a command has removed or replaced the workspace's folder `{root}`")),
    })
}
