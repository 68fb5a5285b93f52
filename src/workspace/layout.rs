//! Where commands see their files: in a root of their own, or where those lie on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::command_dir::{CommandDir, SEVERAL_ROOTS};
use super::dependencies::{Ecosystem, has_dependency_name, interpreter_of};
use super::error::Result;
use super::folder::Folder;
use super::scratch::remove_all;
use crate::fabric::Workspace;
use crate::process::{Mount, Namespaces, Source, as_on_host, is_python_environment};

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
    pub skills: BTreeMap<String, PathBuf>,
}

pub fn git_objects_of(root: &str) -> PathBuf {
    Path::new(OWN).join("git").join(root)
}

pub fn place_of_skill(name: &str) -> PathBuf {
    const ODD: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    Path::new(OWN).join("skills").join(utf8_percent_encode(name, ODD).to_string())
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
        skills,
    }
}

/// The user's own home, where that can be: paths in dependency folders often lead there.
fn place_of_home(workspaces: &[PathBuf]) -> PathBuf {
    let is_free = |home: &PathBuf| {
        let is_taken = [TEMPORARY, "/dev", "/run"].iter().map(Path::new).chain(workspaces.iter().map(PathBuf::as_path));
        (home == Path::new("/root") || home.components().count() > 2)
            && !{ is_taken }.any(|taken| home.starts_with(taken))
    };
    std::env::home_dir()
        .and_then(|home| home.canonicalize().ok())
        .filter(is_free)
        .unwrap_or(Path::new(OWN).join("home"))
}

/// The mounts of one sandbox, as they are gathered.
struct Mounts<'a> {
    private: &'a Path,
    all: Vec<Mount>,
    /// The host's paths that are shown where they are.
    readable: Vec<Mount>,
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
    let home = place_of_home(&originals);
    let mut mounts = Mounts { private, all: Vec::new(), readable: Vec::new() };
    mounts.add(TEMPORARY, Source::Writable(private.join("tmp")));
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
    let mut skill_places = BTreeMap::new();
    for (name, folder) in skills {
        mounts.add(place_of_skill(name), Source::ReadOnly(folder.clone()));
        skill_places.insert(name.clone(), place_of_skill(name));
    }

    let empty = private.join("empty");
    fs::create_dir_all(&empty)?;
    let namespaces = Namespaces::new(&mounts.all, &mounts.readable, &originals, &empty)?;
    for (place, why) in &namespaces.shortfalls {
        remarks.push(format!("commands cannot write {}, or do not see it: {why}", place.display()));
        skill_places.retain(|_, shown| shown != place);
    }
    Ok(Layout {
        namespaces: Some(namespaces),
        home,
        temporary: TEMPORARY.into(),
        start,
        readable: Vec::new(),
        writable: originals,
        skills: skill_places,
    })
}

impl Mounts<'_> {
    fn add(&mut self, at: impl Into<PathBuf>, source: Source) {
        self.all.push(Mount { at: at.into(), source });
    }

    fn add_layered(&mut self, at: PathBuf, folder: PathBuf) -> Result<()> {
        let name = hex::encode(&Sha256::digest(at.as_os_str().as_encoded_bytes())[..8]);
        let layer = self.private.join("layers").join(name);
        // What an earlier mount left here would keep the kernel from making another.
        remove_all(&layer.join("work"));
        fs::create_dir_all(layer.join("work")).and_then(|()| fs::create_dir_all(layer.join("upper")))?;
        self.add(at, Source::Layered { folder, layer });
        Ok(())
    }

    fn add_root(&mut self, root: &RootToShow, place: &Path) -> Result<()> {
        // A copy that was made without namespaces has links there.
        for inside in root.workspace.kept_apart() {
            if root.folder.entry(&inside).is_ok_and(|entry| entry.is_link()) {
                root.folder.remove_file(&inside)?;
            }
        }
        for inside in &root.dependencies {
            let Ok(source) = root.workspace.path.join(inside).canonicalize() else { continue };
            self.readable.extend(as_on_host(interpreter_of(&source), Source::ReadOnly));
            // Any other folder that `share` names may hold data that changes while a command runs.
            match source.is_dir() && (has_dependency_name(inside) || is_python_environment(&source)) {
                true => self.add_layered(place.join(inside), source)?,
                false => self.add(place.join(inside), Source::Live(source)),
            }
        }
        let outside = root.workspace.share.iter().filter(|shared| shared.is_absolute());
        self.readable.extend(as_on_host(outside.cloned(), Source::Live));
        for (inside, cache) in &root.caches {
            self.add(place.join(inside), Source::Writable(cache.clone()));
        }
        self.add(git_objects_of(&root.name), Source::ReadOnly(root.git_objects.clone()));
        Ok(())
    }
}
