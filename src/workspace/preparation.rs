//! Prepares a copy's sandbox, before the first command.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::command_dir::{CommandDir, open_root};
use super::confinement::Confinement;
use super::dependencies::{Dependencies, Ecosystem, cargo_sources, outermost};
use super::error::Result;
use super::folder::{Folder, if_there};
use super::git_in_copy::{self, GitInCopy};
use super::history::History;
use super::layout::{self, Layout, RootToShow};
use super::linked_folders;
use super::repository::{Repository, Tree};
use super::sandbox::Sandbox;
use super::snapshot::SnapshotLimits;
use super::users_git::outer_rules;
use super::walk::Walk;
use crate::process::{in_home, system_and_toolchains};
use crate::util::blocking::Cancel;

/// Each root's history, or why it could not be packed.
pub type Histories = BTreeMap<String, std::result::Result<History, String>>;
/// The folders of the skills that have files beside their `SKILL.md`, by the skill's name.
pub type SkillFolders = BTreeMap<String, PathBuf>;

/// What a sandbox is prepared from.
pub struct Preparation<'a> {
    pub dir: CommandDir,
    pub confinement: &'a Arc<Confinement>,
    pub limits: SnapshotLimits,
    pub data_folder: &'a Path,
    /// The folder beside the copy that gets the commands' home and temporary folder.
    pub private: PathBuf,
    pub set_up_mark: Option<PathBuf>,
    /// The tree that git shows as the last commit.
    pub base: Tree,
    pub histories: &'a Histories,
    /// It gets a folder of git objects for each root.
    pub git_objects: PathBuf,
    /// For each root, the folder that holds its caches.
    pub caches: Vec<PathBuf>,
    pub skills: SkillFolders,
    pub is_for_check: bool,
}

impl Preparation<'_> {
    pub fn prepare(self, repository: &Repository) -> Result<Sandbox> {
        let mut remarks = Vec::new();
        let mut roots = Vec::new();
        let mut ecosystems = BTreeSet::new();
        let is_first_use = !self.private.join("home").exists();
        for folder in ["home", "tmp"] {
            fs::create_dir_all(self.private.join(folder))?;
        }
        for index in 0..self.dir.roots.len() {
            let (root, found) = self.prepare_root(repository, index, &mut remarks)?;
            roots.push(root);
            ecosystems.extend(found);
        }

        let mut env: BTreeMap<String, OsString> = BTreeMap::new();
        let layout = if self.confinement.has_namespaces() {
            if is_first_use
                && ecosystems.contains(&Ecosystem::Cargo)
                && let Some(sources) = cargo_sources()
            {
                fs::create_dir_all(self.private.join("home/.cargo"))?;
                fs::write(self.private.join("home/.cargo/config.toml"), sources)?;
            }
            layout::in_namespaces(&self.dir, &self.private, &roots, &ecosystems, &self.skills, &mut remarks)?
        } else {
            for root in &roots {
                linked_folders::link(root, &self.private, &repository.cancel)?;
            }
            env.insert("PYTHONPATH".to_owned(), linked_folders::redirect_python(&roots, &self.private)?.into());
            // If a command deletes the copy's `.git`, git must not find the user's above it.
            env.insert("GIT_CEILING_DIRECTORIES".to_owned(), self.dir.copy_path.with_file_name("").into());
            layout::on_host(&self.dir, &self.private, &roots, self.skills)
        };
        env.extend(usual_variables(&layout));
        for (name, value) in self.dir.roots.iter().flat_map(|(_, workspace)| &workspace.env) {
            let mut value = OsString::from(value);
            // A workspace's PYTHONPATH adds to the one that leads Python to the copy, and must not replace it.
            if name == "PYTHONPATH"
                && let Some(earlier) = env.get(name)
            {
                value.push(":");
                value.push(earlier);
            }
            env.insert(name.clone(), value);
        }
        let sandbox = Sandbox {
            dir: self.dir,
            confinement: self.confinement.clone(),
            private: self.private,
            layout,
            env,
            set_up_mark: self.set_up_mark,
            disk_bytes_at_first: OnceLock::new(),
            dependencies: roots.iter().flat_map(RootToShow::named_dependencies).collect(),
            remarks: Mutex::new(remarks),
        };
        if sandbox.setup().is_empty() {
            sandbox.install_git();
        }
        Ok(sandbox)
    }

    fn prepare_root(
        &self,
        repository: &Repository,
        index: usize,
        remarks: &mut Vec<String>,
    ) -> Result<(RootToShow, BTreeSet<Ecosystem>)> {
        let (name, workspace) = &self.dir.roots[index];
        let mut optional = OptionalSteps { remarks, cancel: &repository.cancel };
        let folder = open_root(&self.dir.copy, name)?;
        let base = repository.root_of(self.base, name)?;
        let outer_rules = &optional.or_remark(outer_rules(&workspace.path), "read the ignore rules")?;
        let mut passed_over = workspace.kept_apart();
        passed_over.extend(self.data_folder.strip_prefix(&workspace.path).map(Path::to_owned));
        let walk = Walk { is_original: true, apart: &passed_over, outer_rules, ..self.limits.walk(&repository.cancel) };
        let Dependencies { folders, generated, links_to_itself, ecosystems } =
            optional.or_remark(Dependencies::find(&workspace.path, &walk), "find dependency folders")?;

        let base_tree = repository.git.find_tree(base)?;
        let is_tracked = |path: &Path| base_tree.get_path(path).is_ok();
        // Showing a folder would bring back the one above it, which the change may have deleted.
        let is_orphan =
            |path: &Path| path.parent().is_some_and(|above| is_tracked(above) && folder.entry(above).is_err());
        let can_show = |path: &&PathBuf| !is_tracked(path) && !is_orphan(path);
        // A set-up command makes the project's dependency folders itself, and could not replace a mount.
        let wanted = |path: &&PathBuf| workspace.setup.is_none() && can_show(path);
        let mut dependencies: Vec<PathBuf> = folders.iter().filter(wanted).cloned().collect();
        if !self.confinement.has_namespaces() && !dependencies.is_empty() {
            let names: Vec<_> = dependencies.drain(..).take(5).map(|path| format!("`{}`", path.display())).collect();
            let names = names.join(", ");
            optional
                .remarks
                .push(format!("without namespaces, commands see {names} only if workspaces.{name}.share lists it"));
        }
        if self.confinement.has_namespaces() {
            // The copy covers what the server's PATH names in the workspace, such as an active virtual environment.
            let inside = |path: PathBuf| Some(path.canonicalize().ok()?.strip_prefix(&workspace.path).ok()?.to_owned());
            let programs: Vec<PathBuf> = system_and_toolchains().into_iter().filter_map(inside).collect();
            dependencies.extend(programs.iter().filter(|path| path.file_name().is_some() && can_show(path)).cloned());
        } else if self.is_for_check {
            linked_folders::turn_links(&links_to_itself, &workspace.path, &folder, &self.dir.copy_path.join(name))?;
        }
        for file in generated.iter().filter(wanted) {
            optional.or_remark(copy_in(&workspace.path, file, &folder), &format!("copy {}", file.display()))?;
        }

        let history = match self.histories.get(name) {
            Some(Err(why)) => {
                optional.remarks.push(format!("git has no history of `{name}`: {why}"));
                None
            }
            Some(Ok(history)) => Some(history),
            None => None,
        };
        let objects = self.git_objects.join(name);
        let objects_seen_at =
            if self.confinement.has_namespaces() { layout::git_objects_of(name) } else { objects.clone() };
        let mut apart = workspace.kept_apart();
        apart.extend(dependencies.iter().cloned());
        let git = GitInCopy {
            base,
            history,
            objects: &objects,
            objects_seen_at: &objects_seen_at,
            apart: &apart,
            outer_rules,
        };
        optional.or_remark(git.make(repository, &git_in_copy::folder_for(&self.private, name)), "set up git")?;

        dependencies.extend(workspace.shared_inside().map(Path::to_owned));
        let caches = make_caches(&self.caches[index], &workspace.caches)?;
        let root = RootToShow {
            name: name.clone(),
            workspace: workspace.clone(),
            folder,
            copy_path: self.dir.copy_path.join(name),
            dependencies: outermost(dependencies),
            caches,
            git_objects: objects,
        };
        Ok((root, ecosystems))
    }
}

/// The steps of a preparation that commands can do without. One that fails adds a remark, and commands still run.
struct OptionalSteps<'a> {
    remarks: &'a mut Vec<String>,
    cancel: &'a Cancel,
}

impl OptionalSteps<'_> {
    fn or_remark<T: Default>(&mut self, tried: Result<T>, what: &str) -> Result<T> {
        self.cancel.check()?;
        Ok(tried
            .inspect_err(|error| self.remarks.push(format!("cannot {what} for commands: {error}")))
            .unwrap_or_default())
    }
}

/// Makes each of the `wanted` caches below `folder`. Returns each one's place in the copy, and its own folder.
fn make_caches(folder: &Path, wanted: &[PathBuf]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut caches = Vec::new();
    for inside in outermost(wanted.to_vec()) {
        fs::create_dir_all(folder)?;
        // Commands have written in the caches, so no link in one may be followed on the way to another.
        Folder::open(folder)?.make_folder(&inside)?;
        caches.push((inside.clone(), folder.join(inside)));
    }
    Ok(caches)
}

/// Copies one of the user's files, unless something is in its place or its folder is gone.
fn copy_in(workspace: &Path, file: &Path, copy: &Folder) -> Result<()> {
    let mut original = Folder::open(workspace)?.open_file(file)?;
    if if_there(copy.entry(file))?.is_none()
        && let Some(mut new) = if_there(copy.replace_file(file))?
    {
        std::io::copy(&mut original, &mut new)?;
    }
    Ok(())
}

fn usual_variables(layout: &Layout) -> BTreeMap<String, OsString> {
    // Java takes its home from /etc/passwd. And Maven refuses a file that came from a mirror which only the user's settings
    // name, unless it does not find its record of that.
    let home = layout.home.to_str().filter(|home| !home.contains(' ')).map(|home| format!("-Duser.home={home} "));
    let of_maven =
        "-Daether.enhancedLocalRepository.trackingFilename=_tenter -Daether.connector.http.useSystemProperties=true";
    let mut all: Vec<(&str, OsString)> = vec![
        ("HOME", layout.home.clone().into()),
        ("TMPDIR", layout.temporary.clone().into()),
        ("MAVEN_OPTS", (home.unwrap_or_default() + of_maven).into()),
        // Compiled Python would otherwise show up in the change of any project that does not ignore it.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ("npm_config_update_notifier", "false".into()),
    ];
    if std::env::var_os("RUSTUP_HOME").is_none() {
        all.extend(in_home(".rustup").map(|rustup| ("RUSTUP_HOME", rustup.into())));
    }
    all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
