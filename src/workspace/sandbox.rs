//! All that the commands on one copy share: a home, a temporary folder, dependencies, git and, where there are any,
//! namespaces.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::command_dir::{CommandDir, open_root};
use super::confinement::Confinement;
use super::git_in_copy;
use super::layout::Layout;
use crate::util::blocking::lock;

pub struct Sandbox {
    pub(super) dir: CommandDir,
    pub(super) confinement: Arc<Confinement>,
    /// It lies beside the copy. Commands are given some of its subfolders, and never the folder itself.
    pub(super) private: PathBuf,
    pub(super) layout: Layout,
    pub(super) env: BTreeMap<String, OsString>,
    /// A marker file that says that the set-up commands have run. `None` for a copy that needs none.
    pub(super) set_up_mark: Option<PathBuf>,
    /// What the copy and `private` took before the first command, if that was measured.
    pub(super) disk_bytes_at_first: OnceLock<u64>,
    /// The user's folders that are shown in the copy, each below its root's name.
    pub dependencies: Vec<PathBuf>,
    pub(super) remarks: Mutex<Vec<String>>,
}

impl Sandbox {
    /// What commands lack that they were meant to have. Each is returned once.
    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.remarks))
    }

    /// The set-up commands that have yet to run, each with its root.
    pub fn setup(&self) -> Vec<(String, String)> {
        if self.set_up_mark.as_ref().is_none_or(|mark| mark.exists()) {
            return Vec::new();
        }
        let roots = self.dir.roots.iter();
        roots.filter_map(|(root, workspace)| Some((workspace.setup.clone()?, root.clone()))).collect()
    }

    /// Gives each root its `.git`, unless it has one. That waits for the set-up commands, which may make their own.
    pub(super) fn install_git(&self) {
        for (root, _) in &self.dir.roots {
            let made = git_in_copy::folder_for(&self.private, root);
            if let Err(error) = open_root(&self.dir.copy, root).and_then(|copy| git_in_copy::install(&made, &copy)) {
                lock(&self.remarks).push(format!("cannot set up git for commands: {error}"));
            }
        }
    }

    pub fn mark_as_set_up(&self) -> std::io::Result<()> {
        self.install_git();
        if let Some(mark) = &self.set_up_mark {
            fs::write(mark, "")?;
        }
        Ok(())
    }
}
