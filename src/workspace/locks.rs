//! Locks on folders, between tasks and between processes. Waiting for one takes no thread.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;

use crate::util::blocking;

/// File locks are polled, since the kernel cannot wake an async task when one is released.
pub const POLL_PAUSE: Duration = Duration::from_millis(50);

/// A queue for each folder, so that only the first task in it asks the kernel.
#[derive(Default)]
pub struct FolderLocks(Mutex<HashMap<PathBuf, Arc<tokio::sync::Mutex<()>>>>);

pub struct FolderLock {
    _file: File,
    _first_in_queue: Arc<OwnedMutexGuard<()>>,
}

impl FolderLocks {
    /// Waits for an exclusive lock on `folder`. Nothing is written to the folder.
    pub async fn lock(&self, folder: &Path) -> io::Result<FolderLock> {
        let queue = blocking::lock(&self.0).entry(folder.to_owned()).or_default().clone();
        let first = Arc::new(queue.lock_owned().await);
        loop {
            // The blocking call keeps the queue locked even if this future is dropped, so a folder that hangs ties up
            // only one thread.
            let folder = folder.to_owned();
            let first = first.clone();
            let try_once = move || {
                let file = File::open(folder)?;
                let is_locked = was_free(file.try_lock())?;
                io::Result::Ok(is_locked.then_some(FolderLock { _file: file, _first_in_queue: first }))
            };
            match blocking::always(try_once).await? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(POLL_PAUSE).await,
            }
        }
    }
}

/// Whether a `try_lock` got the lock. A lock that is held elsewhere is `Ok(false)` and not an error.
pub fn was_free(tried: Result<(), TryLockError>) -> io::Result<bool> {
    match tried {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
