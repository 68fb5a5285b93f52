//! Makes a tree from another and a list of changes. It reads and writes only the folders that change.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{IndexEntry, IndexTime, ObjectType, Oid};

use super::blobs::{Keep, Objects, Version};
use super::error::Result;

pub const FOLDER: u32 = 0o040_000;

/// A path within the tree at hand, and its new version. `None` removes the file.
type Edit<'a> = (&'a [u8], Option<Version>);

/// See `Repository::edited`.
pub fn edited(
    git: &git2::Repository,
    objects: &Objects,
    base: Oid,
    removed: &[&Path],
    written: &[(&Path, Version)],
) -> Result<(Oid, BTreeSet<PathBuf>)> {
    let mut edits: Vec<Edit> = removed.iter().map(|path| (path.as_os_str().as_bytes(), None)).collect();
    let mut refused = BTreeSet::new();
    for &(path, version) in written {
        objects.cancel.check()?;
        let is_refused = is_refused(path, version)?;
        if is_refused {
            refused.insert(path.to_owned());
        }
        // Any older entry goes too: git allows some names for a file but refuses them for a link.
        edits.push((path.as_os_str().as_bytes(), Some(version).filter(|_| !is_refused)));
    }
    if edits.is_empty() {
        return Ok((base, refused));
    }
    let tree = apply(git, objects, Some(base), edits)?;
    Ok((tree.map_or_else(|| objects.small(ObjectType::Tree, &[], Keep::Content), Ok)?, refused))
}

/// Asks libgit2, which has the rules, by adding the path to an index of its own.
fn is_refused(path: &Path, Version { blob: id, mode }: Version) -> Result<bool> {
    let never = IndexTime::new(0, 0);
    let entry = IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().to_vec(),
    };
    match git2::Index::new()?.add(&entry) {
        Err(error) if error.class() == git2::ErrorClass::Index => Ok(true),
        added => Ok(added.map(|()| false)?),
    }
}

/// `None` stands for a folder that has no files.
fn apply(git: &git2::Repository, objects: &Objects, base: Option<Oid>, edits: Vec<Edit>) -> Result<Option<Oid>> {
    objects.cancel.check()?;
    // A folder's key ends in a slash, which gives git's order.
    let key_of_folder = |name: &[u8]| [name, b"/"].concat();
    let mut entries: BTreeMap<Vec<u8>, (u32, Oid)> = BTreeMap::new();
    for entry in base.map(|base| git.find_tree(base)).transpose()?.iter().flatten() {
        let mode = entry.filemode() as u32;
        let key = if mode == FOLDER { key_of_folder(entry.name_bytes()) } else { entry.name_bytes().to_vec() };
        entries.insert(key, (mode, entry.id()));
    }
    let mut below: BTreeMap<&[u8], Vec<Edit>> = BTreeMap::new();
    for (path, version) in edits {
        match (path.iter().position(|byte| *byte == b'/'), version) {
            (Some(slash), _) => below.entry(&path[..slash]).or_default().push((&path[slash + 1..], version)),
            (None, None) => _ = entries.remove(path),
            (None, Some(Version { blob, mode })) => {
                entries.remove(&key_of_folder(path));
                entries.insert(path.to_vec(), (mode, blob));
            }
        }
    }
    for (name, edits) in below {
        let key = key_of_folder(name);
        let earlier = entries.remove(&key).map(|(_, tree)| tree);
        if let Some(tree) = apply(git, objects, earlier, edits)? {
            entries.remove(name);
            entries.insert(key, (FOLDER, tree));
        }
    }
    let mut content = Vec::new();
    for (key, (mode, object)) in &entries {
        let name = key.strip_suffix(b"/").unwrap_or(key);
        content.extend([format!("{mode:o} ").as_bytes(), name, b"\0", object.as_bytes()].concat());
    }
    (!entries.is_empty()).then(|| objects.small(ObjectType::Tree, &content, Keep::Content)).transpose()
}
