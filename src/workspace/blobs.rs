//! Streams files into the repository and out of it, so that the server's memory use does not grow with a file's size.
//!
//! libgit2 holds or maps an object whole, and is slow to write many. So they are written and read here, in git's format for
//! a loose object: `blob <size>\0` and the content, deflated, at a path made of their SHA-1.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use git2::{ObjectType, Oid};
use sha1::{Digest, Sha1};

use super::error::{FilesError, Result};
use super::folder::{Folder, if_there};
use crate::util::blocking::Cancel;

pub const EXECUTABLE: u32 = 0o100_755;
pub const REGULAR: u32 = 0o100_644;
pub const LINK: u32 = 0o120_000;
/// The start of the name of an object that is still being written.
pub const PARTIAL: &str = "tmp_";
/// Up to this size a file is simply read whole.
const SMALL_BYTES: u64 = 1 << 20;
const PIECE_BYTES: usize = 64 << 10;

/// A file's content and mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub blob: Oid,
    pub mode: u32,
}

/// Whether a file that is looked at is also put into the repository.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Content,
    OnlyHash,
}

/// Calls `take` with each piece of `from`, and returns how many bytes there were.
pub fn each_piece(
    mut from: impl Read,
    cancel: &Cancel,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<u64> {
    let mut piece = vec![0; PIECE_BYTES];
    let mut total = 0;
    while let count @ 1.. = from.read(&mut piece)? {
        cancel.check()?;
        take(&piece[..count])?;
        total += count as u64;
    }
    Ok(total)
}

/// A folder of loose objects. Unlike a handle of libgit2's, threads can share it.
pub struct Objects<'a> {
    pub folder: PathBuf,
    pub cancel: &'a Cancel,
}

pub fn size_of(git: &git2::Repository, blob: Oid) -> Result<u64> {
    Ok(git.odb()?.read_header(blob)?.0 as u64)
}

/// Writes the content of `blob` to `out`.
pub fn copy_out(git: &git2::Repository, blob: Oid, cancel: &Cancel, out: &mut impl Write) -> Result<()> {
    let Ok(loose) = File::open(Objects::of(git, cancel).path_of(blob)) else {
        // Tenter packs nothing, but an operator may have run `git gc`.
        return Ok(out.write_all(git.find_blob(blob)?.content())?);
    };
    let mut inflated = BufReader::with_capacity(PIECE_BYTES, ZlibDecoder::new(loose));
    let mut header = Vec::new();
    inflated.by_ref().take(32).read_until(0, &mut header)?;
    let mut size = 0;
    while let piece @ [_, ..] = inflated.fill_buf()? {
        cancel.check()?;
        out.write_all(piece)?;
        let count = piece.len();
        inflated.consume(count);
        size += count as u64;
    }
    if header == header_for(size) { Ok(()) } else { Err(FilesError::Other(format!("the object {blob} is damaged"))) }
}

fn header_for(size: u64) -> Vec<u8> {
    format!("blob {size}\0").into_bytes()
}

impl<'a> Objects<'a> {
    pub fn of(git: &git2::Repository, cancel: &'a Cancel) -> Self {
        Self { folder: git.path().join("objects"), cancel }
    }

    pub fn path_of(&self, object: Oid) -> PathBuf {
        let name = object.to_string();
        self.folder.join(&name[..2]).join(&name[2..])
    }

    /// Hashes an object that is held whole, and stores it if `keep` says so.
    pub fn small(&self, kind: ObjectType, content: &[u8], keep: Keep) -> Result<Oid> {
        let whole = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let object = Oid::from_bytes(&Sha1::digest(&whole))?;
        if keep == Keep::Content && !self.path_of(object).exists() {
            self.store(object, |out| Ok(out.write_all(&whole).map(|()| object)?))?;
        }
        Ok(object)
    }

    /// Stores what `write` writes, under the hash that it returns. That is nearly always `expected`, so the file is begun
    /// in the folder of that: threads that all used one folder would wait for each other.
    fn store(&self, expected: Oid, write: impl FnOnce(&mut dyn Write) -> Result<Oid>) -> Result<Oid> {
        let folder_of = |object| self.path_of(object).with_file_name("");
        let begin = || tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder_of(expected));
        let mut partial = begin().or_else(|_| std::fs::create_dir_all(folder_of(expected)).and_then(|()| begin()))?;
        let mut deflated = ZlibEncoder::new(BufWriter::new(&mut partial), Compression::fast());
        let object = write(&mut deflated)?;
        deflated.finish()?.flush()?;
        if object != expected {
            std::fs::create_dir_all(folder_of(object))?;
        }
        partial.persist(self.path_of(object)).map_err(io::Error::from)?;
        Ok(object)
    }

    /// Hashes the file or link that is at `path` now. `None` if there is neither.
    pub(super) fn version_at(&self, folder: &Folder, path: &Path, keep: Keep) -> Result<Option<Version>> {
        let small = |content: &[u8]| self.small(ObjectType::Blob, content, keep);
        let Some(folder) = if_there(folder.folder(path.parent().unwrap_or(Path::new(""))))? else { return Ok(None) };
        let path = Path::new(path.file_name().unwrap_or_default());
        let file = match if_there(folder.entry(path))? {
            Some(entry) if entry.is_link() => {
                return Ok(Some(Version { blob: small(folder.read_link(path)?.as_bytes())?, mode: LINK }));
            }
            Some(entry) if entry.is_file() => folder.open_file(path)?,
            _ => return Ok(None),
        };
        let found = file.metadata()?;
        let blob = if found.len() <= SMALL_BYTES {
            let mut content = Vec::with_capacity(found.len() as usize);
            file.take(found.len()).read_to_end(&mut content)?;
            small(&content)?
        } else {
            self.large(&file, found.len(), keep)?
        };
        Ok(Some(Version { blob, mode: if found.mode() & 0o100 == 0 { REGULAR } else { EXECUTABLE } }))
    }

    /// Hashes a large file, and stores it if `keep` says so. Hashing is much faster than deflating, so it comes first,
    /// to see whether the repository has the file already.
    fn large(&self, file: &File, size: u64, keep: Keep) -> Result<Oid> {
        let blob = self.write_object(file, size, &mut io::sink())?;
        if keep == Keep::OnlyHash || self.path_of(blob).exists() {
            return Ok(blob);
        }
        // Hash it again: the user may have saved the file meanwhile, and the object's name must match what is written.
        self.store(blob, |out| self.write_object(file, size, out))
    }

    /// Writes the header and the first `size` bytes of `file` to `out`, and returns their hash.
    fn write_object(&self, mut file: &File, size: u64, out: &mut dyn Write) -> Result<Oid> {
        file.rewind()?;
        let header = header_for(size);
        let mut hash = Sha1::new();
        let written = each_piece(header.chain(file.take(size)), self.cancel, |piece| {
            hash.update(piece);
            out.write_all(piece)
        })?;
        if written != header.len() as u64 + size {
            return Err(FilesError::Other("it became shorter while it was read".into()));
        }
        Ok(Oid::from_bytes(&hash.finalize())?)
    }
}
