//! The user's folder, which is real, and what may happen to it. All of a world's servers share one data folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::runs::SeenRun;
use crate::fabric::{Limits, Workspace};
use crate::proto::{ChangeState, Kind};
use crate::workspace::Workspaces;

pub const ROOT: &str = "repo";
/// The workspace's files. A change to the last one is of high risk, since it is an existing test.
pub const PATHS: [&str; 3] = ["a.txt", "b.txt", "tests/check.txt"];
const AT_FIRST: &str = "as it was\n";

pub struct UserFolder(tempfile::TempDir);

impl UserFolder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir_all(folder.repo().join("tests")).unwrap();
        for path in PATHS {
            std::fs::write(folder.repo().join(path), AT_FIRST).unwrap();
        }
        folder
    }

    fn repo(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(ROOT)
    }

    /// Checks that the folder holds exactly those root threads' changes that were merged.
    pub fn check(&self, runs: &[SeenRun]) -> Result<(), String> {
        let mut listed = BTreeSet::new();
        for run in runs {
            let change = run.ended().and_then(|ended| ended.result()?.change.as_ref());
            let merged = change.filter(|change| change.state() == ChangeState::Merged);
            listed.extend(merged.iter().flat_map(|change| &change.files).map(|file| &*file.path));
            let accepts = run.events().filter(|(_, kind)| matches!(kind, Kind::Accepting(_))).count();
            require!(accepts == usize::from(merged.is_some()), "P9: the folder was written {accepts} times");
        }
        let is_changed = |path: &&str| std::fs::read_to_string(self.repo().join(path)).unwrap() != AT_FIRST;
        let changed: BTreeSet<&str> = PATHS.into_iter().filter(is_changed).collect();
        require!(changed == listed, "P8: {changed:?} changed in the folder, and the result says {listed:?}");
        Ok(())
    }
}

pub fn workspaces(folder: Option<&UserFolder>, limits: &Limits) -> Workspaces {
    let Some(folder) = folder else {
        return Workspaces::new(BTreeMap::new(), &std::env::temp_dir(), limits, false).unwrap();
    };
    let configured = [(ROOT.to_owned(), Workspace { path: folder.repo(), ..Workspace::default() })];
    Workspaces::new(configured.into(), folder.0.path(), limits, false).unwrap()
}
