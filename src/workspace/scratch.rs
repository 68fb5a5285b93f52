//! Deleting folders that commands have written to, and temporary ones that a crash left behind.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::folder::Folder;

const TEMPORARY: &str = "tenter-tmp-";

/// A private folder that is deleted on drop. It is locked until then, so an unlocked one was left by a dead process.
pub struct TempFolder {
    path: PathBuf,
    _lock: File,
}

impl TempFolder {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        loop {
            let mut builder = tempfile::Builder::new();
            let path =
                builder.prefix(TEMPORARY).permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)?.keep();
            // Another process's `remove_abandoned` may delete the folder before it is locked. If so, make a new one.
            match File::open(&path) {
                Ok(lock) if !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) && path.exists() => {
                    return Ok(Self { path, _lock: lock });
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Deletes this user's temporary folders in `parent` whose processes are gone.
    pub fn remove_abandoned(parent: &Path) {
        let is_ours = |entry: &fs::DirEntry| {
            entry.file_name().as_encoded_bytes().starts_with(TEMPORARY.as_bytes())
                && entry
                    .metadata()
                    .is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
        };
        for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_ours) {
            if let Ok(lock) = File::open(entry.path())
                && lock.try_lock().is_ok()
            {
                remove_all(&entry.path());
            }
        }
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        remove_all(&self.path);
    }
}

/// Deletes a folder of Tenter's own, with whatever a command made in it.
pub fn remove_all(path: &Path) {
    let remove = || {
        if !path.symlink_metadata()?.is_dir() {
            return fs::remove_file(path);
        }
        fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
        Folder::open(path)?.empty()?;
        fs::remove_dir(path)
    };
    if let Err(error) = remove()
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}
