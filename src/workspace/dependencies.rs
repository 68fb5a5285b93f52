//! Finds what a project's commands need and git does not hold: its ignored dependency folders, and the stores in the user's
//! home from which its package manager takes them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::error::Result;
use super::folder::Folder;
use super::walk::{Found, Walk};
use crate::process::is_python_environment;

/// A Python environment is found under any name too. Build output is not among these, since a check must build the changed
/// code, and not pass on what was built from the user's.
const FOLDERS: [&str; 8] =
    ["node_modules", "bower_components", ".venv", "venv", ".tox", ".nox", ".pixi", "__pypackages__"];
/// These may hold the project's own files too, so only those of their subfolders count that are ignored.
const MIXED_FOLDERS: [&str; 2] = ["vendor", ".yarn"];
/// Files that an install writes among the sources, and without which the project does not run.
const GENERATED: [&str; 7] =
    ["_version.py", "__version__.py", "version.py", ".pnp.cjs", ".pnp.loader.mjs", "next-env.d.ts", "Cargo.lock"];
const TOOL_OUTPUT: [&str; 6] = ["__pycache__", "target", ".gradle", ".coverage", ".hypothesis", ".nyc_output"];
const GO_CACHE: &str = ".cache/go-build";
/// Each folder costs a mount.
const MAX_FOUND: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ecosystem {
    Cargo,
    Go,
    Gradle,
    Maven,
}

/// The paths are relative to the workspace.
#[derive(Debug, Default)]
pub struct Dependencies {
    pub folders: BTreeSet<PathBuf>,
    pub generated: BTreeSet<PathBuf>,
    /// Links that name a part of the workspace by its absolute path.
    pub links_to_itself: Vec<PathBuf>,
    pub ecosystems: BTreeSet<Ecosystem>,
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn holds_only_dependencies(path: &Path) -> bool {
    FOLDERS.contains(&name_of(path)) || name_of(path).ends_with(".egg-info")
}

/// Whether `path` is a dependency folder if it is ignored.
pub fn has_dependency_name(path: &Path) -> bool {
    holds_only_dependencies(path) || path.ancestors().take(2).any(|folder| MIXED_FOLDERS.contains(&name_of(folder)))
}

/// `paths` in order, without those that lie within another.
pub fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

/// Whether an ignored `path` is one that nobody would miss from a change.
pub fn is_made_by_tools(path: &Path) -> bool {
    let is_theirs = |path: &Path| {
        let name = name_of(path);
        holds_only_dependencies(path)
            || TOOL_OUTPUT.contains(&name)
            || (name.starts_with('.') && name.ends_with("cache"))
    };
    let is_compiled = path.extension().is_some_and(|ending| ["pyc", "o", "class"].iter().any(|known| ending == *known));
    is_compiled || GENERATED.contains(&name_of(path)) || path.ancestors().any(is_theirs)
}

impl Dependencies {
    /// `walk` is one of the user's own folder at `workspace`.
    pub fn find(workspace: &Path, walk: &Walk) -> Result<Self> {
        let mut found = Self::default();
        let is_dependency = |path: &Path| {
            let whole = workspace.join(path);
            path.file_name().is_some()
                && ((has_dependency_name(path) && whole.is_dir()) || is_python_environment(&whole))
        };
        walk.visit(&Folder::open(workspace)?, |path, what| {
            match what {
                Found::File(entry) if entry.is_link() => {
                    let is_to_itself =
                        workspace.join(path).read_link().is_ok_and(|target| target.starts_with(workspace));
                    found.links_to_itself.extend(is_to_itself.then(|| path.to_owned()));
                }
                Found::File(_) => found.ecosystems.extend(Ecosystem::of(name_of(path))),
                Found::Ignored(_) if found.folders.len() + found.generated.len() >= MAX_FOUND => {}
                Found::Ignored(entry) if entry.is_file() && GENERATED.contains(&name_of(path)) => {
                    found.generated.insert(path.to_owned());
                }
                Found::Ignored(entry) => {
                    // Some folders are not ignored themselves, but hold a rule that ignores all that is in them.
                    let parent =
                        path.parent().filter(|parent| holds_only_dependencies(parent) || name_of(path) == "pyvenv.cfg");
                    let mut candidates = parent.into_iter().chain((!entry.is_file()).then_some(path));
                    found.folders.extend(candidates.find(|folder| is_dependency(folder)).map(Path::to_owned));
                }
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }
}

impl Ecosystem {
    fn of(file_name: &str) -> Option<Self> {
        match file_name {
            "Cargo.toml" => Some(Self::Cargo),
            "go.mod" => Some(Self::Go),
            "build.gradle" | "build.gradle.kts" => Some(Self::Gradle),
            "pom.xml" => Some(Self::Maven),
            _ => None,
        }
    }

    /// Each store's place in a command's home, and the user's own. Settings lie beside these, and may hold credentials.
    pub fn stores(self) -> Vec<(PathBuf, PathBuf)> {
        let (usual, variable, parts): (_, _, &[&str]) = match self {
            Self::Cargo => (".cargo", "CARGO_HOME", &["registry", "git"]),
            Self::Go if std::env::var_os("GOMODCACHE").is_some() => ("go/pkg/mod", "GOMODCACHE", &[""]),
            Self::Go => ("go", "GOPATH", &["pkg/mod", "pkg/sumdb"]),
            Self::Gradle => (".gradle", "GRADLE_USER_HOME", &["caches/modules-2", "wrapper", "jdks"]),
            Self::Maven => (".m2", "MAVEN_USER_HOME", &["repository", "wrapper"]),
        };
        let mut stores: Vec<_> = parts
            .iter()
            .filter_map(|part| Some((Path::new(usual).join(part), users_folder(variable, usual)?.join(part))))
            .collect();
        if self == Self::Go {
            // Otherwise each check compiles the standard library. Go finds entries by content, so none can hide a change.
            stores.extend(users_folder("GOCACHE", GO_CACHE).map(|cache| (GO_CACHE.into(), cache)));
        }
        stores.into_iter().filter_map(|(place, own)| Some((place, own.canonicalize().ok()?))).collect()
    }
}

fn users_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).and_then(|paths| std::env::split_paths(&paths).next());
    named.filter(|path| path.is_absolute()).or_else(|| Some(std::env::home_dir()?.join(usual)))
}

/// The user's replacements for cargo's sources, as a config of their own. Cargo names the folders of its store after
/// them, so it finds no crate without. Any that may hold a credential is left out.
pub fn cargo_sources() -> Option<String> {
    let config: toml::Table =
        std::fs::read_to_string(users_folder("CARGO_HOME", ".cargo")?.join("config.toml")).ok()?.parse().ok()?;
    let mut kept = toml::Table::new();
    for (section, keys) in [("source", ["replace-with", "registry"]), ("registries", ["index", "protocol"])] {
        let Some(mut entries) = config.get(section).and_then(toml::Value::as_table).cloned() else { continue };
        for entry in entries.iter_mut().filter_map(|(_, entry)| entry.as_table_mut()) {
            entry.retain(|key, value| {
                keys.contains(&key) && value.as_str().is_some_and(|text| !text.contains(['@', '?']))
            });
        }
        entries.retain(|_, entry| entry.as_table().is_some_and(|entry| !entry.is_empty()));
        kept.insert(section.to_owned(), entries.into());
    }
    Some(kept.to_string())
}

/// The folders of the Python that `environment` was made from, which may lie anywhere.
pub fn interpreter_of(environment: &Path) -> Vec<PathBuf> {
    let program = environment.join("bin/python");
    let prefix_of = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    let is_python = |prefix: &PathBuf| {
        let mut libraries = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
        prefix.is_absolute() && libraries.any(|library| library.path().join("os.py").is_file())
    };
    // The way there may lead through a link, which must be shown too.
    let named = program.read_link().ok().into_iter().chain(program.canonicalize());
    named.filter_map(prefix_of).filter(is_python).flat_map(|prefix| [prefix.join("bin"), prefix.join("lib")]).collect()
}
