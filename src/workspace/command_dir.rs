//! Checked-out files, as a command or a file tool is given them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dependencies::{has_dependency_name, holds_only_dependencies};
use super::folder::Folder;
use super::root_prefix::root_prefix;
use crate::fabric::Workspace;

#[derive(Clone, Debug)]
pub struct CommandDir {
    /// The copy's top folder, which has a subfolder for each root. It was opened before any command ran there.
    pub(super) copy: Arc<Folder>,
    pub(super) copy_path: PathBuf,
    pub roots: Vec<(String, Arc<Workspace>)>,
}

impl CommandDir {
    /// The root that paths are relative to. Empty for the whole copy.
    pub(super) fn only_root(&self) -> &str {
        if let [(only, _)] = &self.roots[..] { only } else { "" }
    }

    /// Opens the folder that paths are relative to.
    pub fn folder(&self) -> io::Result<Folder> {
        open_root(&self.copy, self.only_root())
    }

    /// `path` as file tools name it. A command prints absolute paths, and a model passes those on.
    pub fn relative(&self, path: &Path) -> PathBuf {
        let places = self.roots.iter().flat_map(|(root, workspace)| {
            let start = root_prefix(root, &self.roots);
            [workspace.path.clone(), self.copy_path.join(root), Path::new(SEVERAL_ROOTS).join(root)]
                .map(|at| (at, start))
        });
        let below = places.filter_map(|(at, start)| Some(start.join(path.strip_prefix(at).ok()?)));
        below.min_by_key(|path| path.components().count()).unwrap_or_else(|| path.to_owned())
    }

    /// Each workspace that `path` may lie in, with the path relative to it.
    fn within<'a>(&self, path: &'a Path) -> impl Iterator<Item = (&Workspace, &'a Path)> {
        self.roots.iter().filter_map(move |(root, workspace)| {
            Some((&**workspace, path.strip_prefix(root_prefix(root, &self.roots)).ok()?))
        })
    }

    /// Whether the user's own folder has something at `path`. No link is followed.
    pub fn user_has(&self, path: &Path) -> bool {
        self.within(path)
            .any(|(workspace, inside)| Folder::open(&workspace.path).and_then(|top| top.entry(inside)).is_ok())
    }

    /// The folder at or above `path` whose files are not in the copy, though commands may see them.
    pub fn only_for_commands<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folder = self.folder().ok()?;
        path.ancestors().find(|above| {
            self.within(above).any(|(workspace, inside)| {
                // An empty folder is where commands have the user's.
                let is_covered = || {
                    (holds_only_dependencies(inside) && folder.entry(above).is_err()) || folder.is_empty_folder(above)
                };
                workspace.kept_apart().iter().any(|apart| apart == inside)
                    || (has_dependency_name(inside) && is_covered() && workspace.path.join(inside).is_dir())
            })
        })
    }
}

/// Where commands in namespaces see a copy that has not just one root.
pub(super) const SEVERAL_ROOTS: &str = "/workspaces";

pub(super) fn open_root(copy: &Folder, root: &str) -> io::Result<Folder> {
    copy.folder(root).map_err(|error| match copy.entry(root) {
        Ok(entry) if entry.is_folder() => error,
        _ => io::Error::other(format!("a command has removed or replaced the workspace's folder `{root}`")),
    })
}
