//! The lines of a change: counting them, and writing them as a patch.
//!
//! Comparing two files takes memory for each of their lines. So a file that is too large for that is treated as binary,
//! and is streamed.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use git2::{Diff, DiffDelta, DiffOptions, Oid, Patch};

use super::blobs;
use super::error::Result;
use super::repository::{Delta, Repository, Tree};

const MAX_COMPARED_BYTES: u64 = 8 << 20;
const MAX_COMPARED_LINES: u64 = 400_000;
const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// What one line of a binary patch encodes.
const LINE_BYTES: usize = 52;

/// What a patch holds of a file that is binary, or too large to compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binaries {
    /// Its content, for `git apply`.
    Encoded,
    /// A line that says that it differs, for a reader.
    Named,
}

#[derive(Default)]
pub struct ChangeSize {
    /// Added and removed.
    pub lines: usize,
    /// Of the binary files that were added or modified.
    pub binary_bytes: u64,
}

impl Repository {
    /// The zero id stands for a file that is not there.
    fn blob_size(&self, blob: Oid) -> Result<u64> {
        if blob.is_zero() { Ok(0) } else { blobs::size_of(&self.git, blob) }
    }

    fn is_too_large(&self, blob: Oid) -> Result<bool> {
        let size = self.blob_size(blob)?;
        // A file has no more lines than bytes, so the size alone decides for most files.
        if size <= MAX_COMPARED_LINES || size > MAX_COMPARED_BYTES {
            return Ok(size > MAX_COMPARED_BYTES);
        }
        let lines = self.git.find_blob(blob)?.content().iter().filter(|byte| **byte == b'\n').count();
        Ok(lines as u64 > MAX_COMPARED_LINES)
    }

    /// Whether both versions of the file are small enough to compare line by line.
    pub fn can_compare(&self, delta: &Delta) -> Result<bool> {
        self.cancel.check()?;
        for version in delta.before.iter().chain(&delta.after) {
            if self.is_too_large(version.blob)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn can_compare_files(&self, delta: &DiffDelta) -> Result<bool> {
        self.cancel.check()?;
        Ok(!self.is_too_large(delta.old_file().id())? && !self.is_too_large(delta.new_file().id())?)
    }

    fn diff(&self, from: Tree, to: Tree, options: &mut DiffOptions) -> Result<Diff<'_>> {
        let options = options.old_prefix("a")?.new_prefix("b")?;
        Ok(self.git.diff_tree_to_tree(
            Some(&self.git.find_tree(from)?),
            Some(&self.git.find_tree(to)?),
            Some(options),
        )?)
    }

    /// The file's text before and after; a missing side is empty. Call it only if `can_compare` holds.
    pub fn texts_of(&self, delta: &Delta) -> Result<[String; 2]> {
        let text = |version: Option<blobs::Version>| {
            let blob = version.map(|version| self.git.find_blob(version.blob)).transpose()?;
            Ok::<_, git2::Error>(blob.map(|blob| String::from_utf8_lossy(blob.content()).into()).unwrap_or_default())
        };
        Ok([text(delta.before)?, text(delta.after)?])
    }

    /// Measures the change. Files that are too large to compare are not counted.
    pub fn size_of_change(&self, from: Tree, to: Tree) -> Result<ChangeSize> {
        let diff = self.diff(from, to, &mut DiffOptions::new())?;
        let mut size = ChangeSize::default();
        for (index, delta) in diff.deltas().enumerate() {
            if self.can_compare_files(&delta)?
                && let Some(patch) = Patch::from_diff(&diff, index)?
            {
                let (_, added, removed) = patch.line_stats()?;
                size.lines += added + removed;
                if patch.delta().flags().is_binary() && delta.new_file().exists() {
                    size.binary_bytes += self.blob_size(delta.new_file().id())?;
                }
            }
        }
        Ok(size)
    }

    pub fn write_patch(&self, from: Tree, to: Tree, binaries: Binaries, out: &mut impl Write) -> Result<()> {
        let compared = self.diff(from, to, DiffOptions::new().show_binary(binaries == Binaries::Encoded))?;
        // The same deltas, but libgit2 reads no content for these. `git apply` needs full object ids above a binary
        // patch.
        let unread = self.diff(from, to, DiffOptions::new().force_binary(true).id_abbrev(40))?;
        for (index, delta) in compared.deltas().enumerate() {
            let can_compare = self.can_compare_files(&delta)?;
            let Some(mut patch) = Patch::from_diff(if can_compare { &compared } else { &unread }, index)? else {
                continue;
            };
            let text = patch.to_buf()?;
            let before = delta.old_file().id();
            let after = delta.new_file().id();
            if before != after && (can_compare || binaries == Binaries::Named) {
                out.write_all(&text)?;
                continue;
            }
            // Drop the "Binary files" line. libgit2 writes it even if only the mode differs, and `git apply` then
            // refuses the whole patch.
            for line in text.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"Binary files ")) {
                out.write_all(line)?;
            }
            if before != after {
                writeln!(out, "GIT binary patch")?;
                self.write_literal(after, out)?;
                self.write_literal(before, out)?;
            }
        }
        Ok(())
    }

    /// One direction of a binary patch: the whole file, deflated, in base 85.
    fn write_literal(&self, blob: Oid, out: &mut impl Write) -> Result<()> {
        writeln!(out, "literal {}", self.blob_size(blob)?)?;
        let mut deflated = ZlibEncoder::new(Base85Lines { out, line: Vec::new() }, Compression::fast());
        if !blob.is_zero() {
            blobs::copy_out(&self.git, blob, &self.cancel, &mut deflated)?;
        }
        deflated.finish()?.end_line()?;
        Ok(writeln!(out)?)
    }
}

struct Base85Lines<'a, W> {
    out: &'a mut W,
    /// The bytes that are not written yet.
    line: Vec<u8>,
}

impl<W: Write> Base85Lines<'_, W> {
    fn end_line(&mut self) -> io::Result<()> {
        // A letter gives the number of bytes: A to Z, then a to z.
        let mut encoded = match self.line.len() as u8 {
            0 => return Ok(()),
            count @ 1..=26 => vec![b'A' + count - 1],
            count => vec![b'a' + count - 27],
        };
        self.line.resize(self.line.len().next_multiple_of(4), 0);
        for group in self.line.as_chunks::<4>().0 {
            let number = u32::from_be_bytes(*group);
            encoded.extend([4, 3, 2, 1, 0].map(|place| BASE85[(number / 85_u32.pow(place) % 85) as usize]));
        }
        encoded.push(b'\n');
        self.line.clear();
        self.out.write_all(&encoded)
    }
}

impl<W: Write> Write for Base85Lines<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(LINE_BYTES - self.line.len());
        self.line.extend_from_slice(&bytes[..taken]);
        if self.line.len() == LINE_BYTES {
            self.end_line()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
