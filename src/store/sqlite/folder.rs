//! Who may use a data folder: one server, and any number of `tenter run` processes beside it.
//!
//! Each process holds a lock on a file of its own. The kernel drops it when the process dies, which is how a
//! server tells an orphaned run from one that a live `tenter run` is working on.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub const DATABASE: &str = "tenter.db";
/// The subfolder with each process's lock file.
const OWNERS: &str = "owners";

/// How a process uses a data folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Excludes other servers, and resumes orphaned runs.
    Server,
    /// Works only on the runs that it starts.
    Guest,
}

pub struct Folder {
    path: PathBuf,
    pub owner: String,
    pub role: Role,
    _locks: Vec<File>,
}

/// Makes the folder if need be. For a server, it returns the lock that keeps other servers out.
pub fn prepare(path: &Path, role: Role) -> io::Result<Option<File>> {
    make_private_folder(path)?;
    fs::create_dir_all(path.join(OWNERS))?;
    if role == Role::Guest {
        return Ok(None);
    }
    let taken = || io::Error::other("another server is using it; give this one its own with --data");
    try_lock(&path.join("server.lock"))?.ok_or_else(taken).map(Some)
}

/// Held while the database is set up, since SQLite does not wait for another process that is switching it to WAL.
pub fn setup_lock(path: &Path) -> io::Result<File> {
    let file = File::create(path.join("setup.lock"))?;
    file.lock()?;
    Ok(file)
}

/// How many processes have entered the folder and are still alive.
pub fn live_processes(path: &Path) -> io::Result<usize> {
    let mut count = 0;
    for entry in fs::read_dir(path.join(OWNERS))? {
        count += usize::from(is_locked(&entry?.path()));
    }
    Ok(count)
}

/// A file that has vanished belonged to a process that exited.
fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl Folder {
    pub fn is_alive(&self, owner: &str) -> bool {
        is_locked(&self.path.join(OWNERS).join(owner))
    }

    pub fn enter(path: &Path, server_lock: Option<File>) -> io::Result<Self> {
        let owner = uuid::Uuid::now_v7().simple().to_string();
        let own_lock = try_lock(&path.join(OWNERS).join(&owner))?;
        let role = if server_lock.is_some() { Role::Server } else { Role::Guest };
        Ok(Self { path: path.to_owned(), owner, role, _locks: server_lock.into_iter().chain(own_lock).collect() })
    }

    pub fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    /// Whether `owner` has died. If so its file is removed.
    pub fn forget_if_dead(&self, owner: &str) -> io::Result<bool> {
        let path = self.path.join(OWNERS).join(owner);
        let dead = try_lock(&path)?.is_some();
        if dead {
            fs::remove_file(path)?;
        }
        Ok(dead)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A file left behind is harmless: unlocked, it already says that its owner is gone.
        let _ = fs::remove_file(self.path.join(OWNERS).join(&self.owner));
    }
}

/// Creates a folder that only this user can open and that git ignores. An existing folder is left as it is.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    if !path.exists() {
        // The folder will hold prompts, answers and copies of files.
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).recursive(true).create(path)?;
        fs::write(path.join(".gitignore"), "*\n")?;
    }
    Ok(())
}

fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::create(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
