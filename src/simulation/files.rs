//! The user's folder, which is real, and what may happen to it. All of a world's servers share one data folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::fabric::{Limits, Workspace};
use crate::proto::{ChangeState, Kind, Record};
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

    /// Checks that the folder holds exactly the root thread's change if that was merged, and is untouched otherwise.
    pub fn check(&self, log: &[Record]) -> Result<(), String> {
        let result = log.last().and_then(|record| record.event.as_ref()?.result());
        let merged = result.and_then(|result| result.change.as_ref()).filter(|it| it.state() == ChangeState::Merged);
        let listed: Vec<&str> = merged.iter().flat_map(|change| &change.files).map(|file| &*file.path).collect();
        let is_changed = |path: &&str| std::fs::read_to_string(self.repo().join(path)).unwrap() != AT_FIRST;
        let changed: Vec<&str> = PATHS.into_iter().filter(is_changed).collect();
        require!(changed == listed, "P8: {changed:?} changed in the folder, and the result says {listed:?}");
        let accepts = log.iter().filter(|record| matches!(record.kind(), Some(Kind::Accepting(_)))).count();
        require!(accepts == usize::from(merged.is_some()), "P9: the folder was written {accepts} times");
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
