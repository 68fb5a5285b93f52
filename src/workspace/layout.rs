//! Where commands see their files: in a root of their own, or where those lie on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::command_dir::{CommandDir, SEVERAL_ROOTS};
use super::dependencies::{Ecosystem, has_dependency_name, interpreter_of};
use super::error::Result;
use super::folder::Folder;
use super::scratch::remove_all;
use crate::fabric::Workspace;
use crate::process::{Mount, Namespaces, Source, as_on_host, is_python_environment};
use crate::util::text::short_hash;

/// What is below this is in the read-only root, so no command can rename a folder above it.
const OWN: &str = "/run/tenter";
const TEMPORARY: &str = "/tmp";

/// One root of a copy, and all that is shown with it.
pub struct RootToShow {
    pub name: String,
    pub workspace: Arc<Workspace>,
    pub folder: Folder,
    pub copy_path: PathBuf,
    /// The user's folders that are shown in the copy, relative to it.
    pub dependencies: Vec<PathBuf>,
    /// Each cache's place in the copy, and its folder.
    pub caches: Vec<(PathBuf, PathBuf)>,
    pub git_objects: PathBuf,
}

impl RootToShow {
    pub fn named_dependencies(&self) -> impl Iterator<Item = PathBuf> {
        self.dependencies.iter().map(|inside| Path::new(&self.name).join(inside))
    }
}

/// The paths are those that commands see.
pub struct Layout {
    pub namespaces: Option<Namespaces>,
    pub home: PathBuf,
    pub temporary: PathBuf,
    /// Where a command starts that is for no one root.
    pub start: PathBuf,
    /// Without namespaces, what a command may read beside its copy.
    pub readable: Vec<PathBuf>,
    /// What only a command that may change files can write, beside the folder that it starts in.
    pub writable: Vec<PathBuf>,
    /// For each skill, the paths that hold its files.
    pub skills: BTreeMap<String, Vec<PathBuf>>,
}

pub fn git_objects_of(root: &str) -> PathBuf {
    Path::new(OWN).join("git").join(root)
}

pub fn place_of_skill(name: &str) -> PathBuf {
    const ODD: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    Path::new(OWN).join("skills").join(utf8_percent_encode(name, ODD).to_string())
}

/// The entries of a skill's folder, but for links, which may lead anywhere, and for hidden ones such as `.env`.
fn parts_of_skill(folder: &Path) -> Vec<PathBuf> {
    let is_shown = |entry: &fs::DirEntry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir())
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter(is_shown).map(|entry| entry.path()).collect()
}

pub fn on_host(dir: &CommandDir, private: &Path, roots: &[RootToShow], skills: BTreeMap<String, PathBuf>) -> Layout {
    let caches: Vec<PathBuf> = roots.iter().flat_map(|root| &root.caches).map(|(_, cache)| cache.clone()).collect();
    let mut readable = [&caches[..], &[private.join("python")]].concat();
    for RootToShow { workspace, git_objects, .. } in roots {
        readable.extend(workspace.share.iter().map(|shared| workspace.path.join(shared)));
        readable.push(git_objects.clone());
    }
    Layout {
        namespaces: None,
        home: private.join("home"),
        temporary: private.join("tmp"),
        start: dir.copy_path.join(dir.only_root()),
        readable,
        writable: caches,
        skills: skills.into_iter().map(|(name, folder)| (name, parts_of_skill(&folder))).collect(),
    }
}

/// Where the home and the temporary folder are shown: at the usual places if those are free, since paths in dependency folders
/// often lead there. A shared folder must not lie below either, or Landlock would let commands write to the pipes in it.
fn places_of_scratch(workspaces: &[PathBuf], shared: &[Mount]) -> [PathBuf; 2] {
    let is_free = |place: &PathBuf| {
        !workspaces.iter().any(|workspace| place.starts_with(workspace))
            && !shared.iter().any(|mount| mount.at.starts_with(place))
    };
    let is_own_folder = |home: &PathBuf| {
        let is_below_other = [TEMPORARY, "/dev", "/run"].iter().any(|other| home.starts_with(other));
        !is_below_other && (home == Path::new("/root") || home.components().count() > 2)
    };
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).filter(is_own_folder);
    [(home, "home"), (Some(TEMPORARY.into()), "tmp")]
        .map(|(usual, name)| usual.filter(is_free).unwrap_or(Path::new(OWN).join(name)))
}

/// The mounts of one sandbox, as they are gathered.
struct Mounts<'a> {
    private: &'a Path,
    all: Vec<Mount>,
    /// The host's paths that are shown where they are.
    readable: Vec<Mount>,
    writable: Vec<PathBuf>,
}

pub fn in_namespaces(
    dir: &CommandDir,
    private: &Path,
    roots: &[RootToShow],
    ecosystems: &BTreeSet<Ecosystem>,
    skills: &BTreeMap<String, PathBuf>,
    remarks: &mut Vec<String>,
) -> Result<Layout> {
    let originals: Vec<PathBuf> = roots.iter().map(|root| root.workspace.path.clone()).collect();
    let shared = roots.iter().flat_map(|root| &root.workspace.share).filter(|shared| shared.is_absolute());
    let shared = as_on_host(shared.cloned(), Source::Live);
    let [home, temporary] = places_of_scratch(&originals, &shared);
    let mut mounts = Mounts { private, all: Vec::new(), readable: shared, writable: originals.clone() };
    mounts.add(&temporary, Source::Writable(private.join("tmp")));
    mounts.add(&home, Source::Writable(private.join("home")));
    for (place, store) in ecosystems.iter().flat_map(|ecosystem| ecosystem.stores()) {
        mounts.add_layered(home.join(place), store)?;
    }
    let start = if let [only] = &originals[..] { only.clone() } else { SEVERAL_ROOTS.into() };
    mounts.add(&start, Source::Writable(dir.copy_path.join(dir.only_root())));
    for root in roots {
        let place = if roots.len() == 1 { start.clone() } else { start.join(&root.name) };
        mounts.add_root(root, &place)?;
        if roots.len() > 1 {
            mounts.add(&root.workspace.path, Source::Again(place));
        }
    }
    // A command could otherwise rename a folder above the copy, and work on in another. A mount cannot be renamed.
    let above = originals.iter().flat_map(|original| original.ancestors().skip(1));
    let in_scratch = above.filter(|above| {
        above.parent().is_some_and(|parent| parent.starts_with(&home) || parent.starts_with(&temporary))
    });
    for above in in_scratch.collect::<BTreeSet<_>>() {
        mounts.add(above, Source::Again(above.to_owned()));
    }
    let mut skill_places = BTreeMap::new();
    for (name, folder) in skills {
        for part in parts_of_skill(folder) {
            mounts.add(place_of_skill(name).join(part.file_name().unwrap_or_default()), Source::ReadOnly(part));
            skill_places.insert(name.clone(), vec![place_of_skill(name)]);
        }
    }

    let empty = private.join("empty");
    fs::create_dir_all(&empty)?;
    let namespaces = Namespaces::new(&mounts.all, &mounts.readable, &originals, &empty)?;
    for (place, why) in &namespaces.shortfalls {
        remarks.push(format!("commands cannot write {}, or do not see it: {why}", place.display()));
    }
    Ok(Layout {
        namespaces: Some(namespaces),
        home,
        temporary,
        start,
        readable: Vec::new(),
        writable: mounts.writable,
        skills: skill_places,
    })
}

impl Mounts<'_> {
    fn add(&mut self, at: impl Into<PathBuf>, source: Source) {
        self.all.push(Mount { at: at.into(), source });
    }

    fn add_layered(&mut self, at: PathBuf, folder: PathBuf) -> Result<()> {
        let name = short_hash(at.as_os_str().as_encoded_bytes());
        let layer = self.private.join("layers").join(name);
        // What an earlier mount left here would keep the kernel from making another.
        remove_all(&layer.join("work"));
        fs::create_dir_all(layer.join("work")).and_then(|()| fs::create_dir_all(layer.join("upper")))?;
        self.add(at, Source::Layered { folder, layer });
        Ok(())
    }

    /// Shows `source` in the read-only root, with a link to it at `at`. Returns where it is.
    fn add_linked(&mut self, at: PathBuf, source: Source) -> PathBuf {
        let place = Path::new(OWN).join("linked").join(self.all.len().to_string());
        self.add(at, Source::Link(place.clone()));
        self.add(&place, source);
        place
    }

    fn add_root(&mut self, root: &RootToShow, place: &Path) -> Result<()> {
        // Links from before a restart may lead elsewhere.
        for inside in root.workspace.kept_apart() {
            if root.folder.entry(&inside).is_ok_and(|entry| entry.is_link()) {
                root.folder.remove_file(&inside)?;
            }
        }
        for inside in &root.dependencies {
            let Ok(source) = root.workspace.path.join(inside).canonicalize() else { continue };
            self.readable.extend(as_on_host(interpreter_of(&source), Source::ReadOnly));
            // A folder that only `share` names may hold data that changes while a command runs.
            let is_data = root.workspace.shared_inside().any(|shared| shared == inside)
                && !(has_dependency_name(inside) || is_python_environment(&source))
                && !root.caches.iter().any(|(cache, _)| cache.starts_with(inside));
            if is_data || !source.is_dir() {
                self.add_linked(place.join(inside), Source::Live(source));
            } else {
                self.add_layered(place.join(inside), source)?;
            }
        }
        for (inside, cache) in &root.caches {
            if root.dependencies.iter().any(|folder| inside.starts_with(folder)) {
                self.add(place.join(inside), Source::Writable(cache.clone()));
            } else {
                // Unlike a mount, a link lets a command delete the folder, as `cargo clean` does.
                let shown = self.add_linked(place.join(inside), Source::Writable(cache.clone()));
                self.writable.push(shown);
            }
        }
        self.add(git_objects_of(&root.name), Source::ReadOnly(root.git_objects.clone()));
        Ok(())
    }
}
