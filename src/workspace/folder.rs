//! The one way to touch a working copy, in which a command may have made any path a link, a pipe or a device.
//!
//! Every path is opened one component at a time from a folder's handle, so the kernel follows no link and nothing
//! outside the folder can be reached. Only regular files are opened, and opening never blocks.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};

/// The longest path that Linux takes. No pattern needs to be longer either.
pub const MAX_PATH_BYTES: usize = 4096;
/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
const OPEN_FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const NEVER_WAIT: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

#[derive(Debug)]
pub struct Folder(OwnedFd);

/// The metadata of what is at a path. For a link, it describes the link and not its target.
#[derive(Clone, Copy)]
pub struct Entry(pub fs::Stat);

impl Entry {
    fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.0.st_mode)
    }

    pub fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub fn is_link(&self) -> bool {
        self.kind() == FileType::Symlink
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn size(&self) -> u64 {
        self.0.st_size as u64
    }

    /// Its permissions.
    #[allow(clippy::unnecessary_cast, reason = "the type differs between platforms")]
    pub fn bits(&self) -> u32 {
        self.0.st_mode as u32 & 0o777
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn leaves_the_folder() -> io::Error {
    io::Error::new(ErrorKind::CrossesDevices, "it leads out of the folder")
}

/// Turns "nothing usable is at this path" into `None`. Any other error, such as a lack of descriptors, stays an error,
/// or else a file that could not be looked at would seem deleted.
pub fn if_there<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    let is_link = |error: &io::Error| error.raw_os_error() == Some(rustix::io::Errno::LOOP.raw_os_error());
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) || is_link(&error) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn names_in(path: &Path) -> io::Result<Vec<&OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| if let Component::Normal(name) = part { Ok(name) } else { Err(leaves_the_folder()) }).collect()
}

fn if_regular(opened: OwnedFd) -> io::Result<File> {
    match Entry(fs::fstat(&opened)?).is_file() {
        true => Ok(opened.into()),
        false => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

impl Folder {
    /// `path` must be one that no command can change.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, OPEN_FOLDER, Mode::empty())?))
    }

    fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(fs::openat(self, name, OPEN_FOLDER | OFlags::NOFOLLOW, Mode::empty())?))
    }

    /// An empty path gives this folder again.
    pub fn folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        self.at(path.as_ref(), Self::child)
    }

    /// Opens the folder at `path`, first creating it and its parents if need be.
    pub fn make_folder(&self, path: &Path) -> io::Result<Self> {
        let mut folder = self.child(".".as_ref())?;
        for name in names_in(path)? {
            match fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => folder = folder.child(name)?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(folder)
    }

    /// Calls `act` with the parent folder of `path`, and the last component of `path`.
    fn at<T, E: Into<io::Error>>(&self, path: &Path, act: impl FnOnce(&Self, &OsStr) -> Result<T, E>) -> io::Result<T> {
        let mut names = names_in(path)?;
        let last = names.pop().unwrap_or(".".as_ref());
        let mut parent: Option<Self> = None;
        for name in names {
            parent = Some(parent.as_ref().unwrap_or(self).child(name)?);
        }
        act(parent.as_ref().unwrap_or(self), last).map_err(Into::into)
    }

    pub fn entry(&self, path: impl AsRef<Path>) -> io::Result<Entry> {
        self.at(path.as_ref(), Self::entry_named)
    }

    /// `name` must be one that [`Self::names`] could list.
    pub(super) fn entry_named(&self, name: &OsStr) -> io::Result<Entry> {
        Ok(Entry(fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    /// Whether `path` is a folder with nothing in it.
    pub fn is_empty_folder(&self, path: &Path) -> bool {
        self.folder(path).and_then(|folder| folder.names()).is_ok_and(|mut names| names.next().is_none())
    }

    /// Lists the folder's entries, unsorted and lazily, since there may be millions.
    pub fn names(&self) -> io::Result<impl Iterator<Item = io::Result<OsString>> + use<>> {
        let name = |entry: fs::DirEntry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned();
        let names = fs::Dir::read_from(self)?.map(move |entry| Ok(name(entry?)));
        Ok(names.filter(|name| !matches!(name, Ok(name) if name == "." || name == "..")))
    }

    fn open_with(&self, path: &Path, flags: OFlags, permissions: Mode) -> io::Result<File> {
        let flags = flags | NEVER_WAIT | OFlags::NOFOLLOW;
        if_regular(self.at(path, |folder, name| fs::openat(folder, name, flags, permissions))?)
    }

    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        self.open_with(path.as_ref(), OFlags::RDONLY, Mode::empty())
    }

    /// Only for the user's own folder, whose links the user made.
    pub fn open_file_through_links(&self, path: impl AsRef<Path>) -> io::Result<File> {
        if_regular(fs::openat(self, path.as_ref(), OFlags::RDONLY | NEVER_WAIT, Mode::empty())?)
    }

    /// Fails if anything is there.
    pub fn create_file(&self, path: &Path, permissions: Mode) -> io::Result<File> {
        self.open_with(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, permissions)
    }

    /// Creates the file, or empties the one that is there.
    pub fn replace_file(&self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC, Mode::from_raw_mode(0o666))
    }

    pub fn read_link(&self, path: &Path) -> io::Result<OsString> {
        let target = self.at(path, |folder, name| fs::readlinkat(folder, name, Vec::new()))?;
        Ok(OsString::from_vec(target.into_bytes()))
    }

    pub fn make_link(&self, path: &Path, target: &OsStr) -> io::Result<()> {
        self.at(path, |folder, name| fs::symlinkat(target, folder, name))
    }

    pub fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.at(path, |folder, name| fs::unlinkat(folder, name, AtFlags::empty()))
    }

    /// Fails unless it is empty.
    pub fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.at(path, |folder, name| fs::unlinkat(folder, name, AtFlags::REMOVEDIR))
    }

    /// Gives the entry at `path` another name in the same folder.
    pub fn rename(&self, path: &Path, new_name: &OsStr) -> io::Result<()> {
        self.at(path, |folder, name| fs::renameat(folder, name, folder, new_name))
    }

    /// Moves `from`, which must be a path that no command can change, to `path`.
    pub(super) fn move_in(&self, from: &Path, path: &Path) -> io::Result<()> {
        self.at(path, |folder, name| fs::renameat(fs::CWD, from, folder, name))
    }

    pub fn is_writable(&self) -> bool {
        fs::accessat(self, ".", fs::Access::WRITE_OK, AtFlags::EACCESS).is_ok()
    }

    /// Resolves the links in `path`, which need not exist. A path that leads out of this folder fails with
    /// `ErrorKind::CrossesDevices`.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let parts = |path: &Path| path.components().map(|part| part.as_os_str().to_owned()).collect::<VecDeque<_>>();
        let mut rest = parts(path);
        let mut resolved = PathBuf::new();
        let mut links = 0;
        while let Some(name) = rest.pop_front() {
            match name.as_bytes() {
                b"." => continue,
                b".." if resolved.pop() => continue,
                b".." | b"/" => return Err(leaves_the_folder()),
                _ => resolved.push(name),
            }
            if if_there(self.entry(&resolved))?.is_some_and(|entry| entry.is_link()) {
                links += 1;
                if links > MAX_LINKS {
                    return Err(rustix::io::Errno::LOOP.into());
                }
                let mut target = parts(self.read_link(&resolved)?.as_ref());
                target.append(&mut rest);
                rest = target;
                resolved.pop();
            }
        }
        Ok(resolved)
    }

    /// Removes all that is in the folder, however deep or read-only. No command may be at work there.
    ///
    /// Subfolders are moved up to the top before their parent is removed, so depth costs neither stack nor descriptors.
    pub fn empty(&self) -> io::Result<()> {
        let unlock = |parent: &Self, name: &OsStr| fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty());
        let mut found_any = true;
        while std::mem::take(&mut found_any) {
            for name in self.names()? {
                found_any = true;
                let name = name?;
                if !self.entry(&name)?.is_folder() {
                    self.remove_file(name.as_ref())?;
                    continue;
                }
                unlock(self, &name)?;
                let folder = self.child(&name)?;
                for inner in folder.names()? {
                    let inner = inner?;
                    if folder.entry(&inner)?.is_folder() {
                        unlock(&folder, &inner)?;
                        fs::renameat(&folder, &inner, self, uuid::Uuid::new_v4().to_string())?;
                    } else {
                        folder.remove_file(inner.as_ref())?;
                    }
                }
                self.remove_folder(name.as_ref())?;
            }
        }
        Ok(())
    }
}
